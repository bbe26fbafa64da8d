//! The kinds of element that criteria are made of, and the listing of each.

use std::collections::{BTreeSet, HashSet};

use vali_model::mpi::Role;
use vali_model::{DefId, Expr, FunctionId, Load, NodeId, Outcome, Rank, UseId, UseKind};

use crate::{CallRef, Element, End, Flow, Pcfg, Side, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ElementKind {
    Lines,
    /// Nodes other than those that sites stand for.
    PlainNodes,
    Sites(Side),
    Branches,
    /// Control edges that are no branch outcome.
    PlainEdges,
    CUses,
    PUses,
    Defs,
    /// Each def, across a message where it can reach a use there.
    FarthestDefs,
    Events(Side),
    Fills,
    SyncEdges,
    SUses,
    SCUses,
    SPUses,
    Collectives,
    Constructs,
}

impl ElementKind {
    /// The family of an element that a run exercised. Defs have none: they follow from other elements.
    pub fn of(pcfg: &Pcfg, element: &Element) -> Option<ElementKind> {
        let functions = &pcfg.program.functions;
        let computes =
            |function: FunctionId, used: UseId| functions[function].uses[used].kind == UseKind::Computation;
        Some(match *element {
            Element::Line { .. } => ElementKind::Lines,
            Element::Node { function, node, rank } => {
                is_plain(pcfg, function, node, rank).then_some(ElementKind::PlainNodes)?
            }
            Element::Edge { function, edge, .. } if functions[function].edges[edge].unwatched => return None,
            Element::Edge { function, edge, .. }
                if functions[function].edges[edge].outcome == Outcome::Always =>
            {
                ElementKind::PlainEdges
            }
            Element::Edge { .. } => ElementKind::Branches,
            Element::Pair { function, used, .. } if computes(function, used) => ElementKind::CUses,
            Element::Pair { .. } => ElementKind::PUses,
            Element::Def { .. } => return None,
            Element::Site { side, .. } => ElementKind::Sites(side),
            Element::Event { side, .. } => ElementKind::Events(side),
            Element::Fill { .. } => ElementKind::Fills,
            Element::Message { def: None, .. } => ElementKind::SyncEdges,
            Element::Message { used: None, .. } => ElementKind::SUses,
            Element::Message { receive, used: Some(used), .. }
                if computes(receive.site.call.function, used) =>
            {
                ElementKind::SCUses
            }
            Element::Message { .. } => ElementKind::SPUses,
            Element::Collective { .. } => ElementKind::Collectives,
            Element::Construct { .. } => ElementKind::Constructs,
        })
    }

    /// Its required elements, in the order of the source. They are made as they are needed.
    pub fn list<'a>(self, pcfg: &'a Pcfg) -> Box<dyn Iterator<Item = Element> + 'a> {
        let functions = &pcfg.program.functions;
        let own = move |element: &Element| ElementKind::of(pcfg, element) == Some(self);
        let ends = |wanted: Side| {
            pcfg.ends
                .iter()
                .filter(move |((side, _), _)| *side == wanted)
                .map(|((_, end), talks)| (*end, *talks))
        };
        match self {
            ElementKind::Lines => Box::new(lines(pcfg).into_iter()),
            ElementKind::PlainNodes => Box::new(pcfg.flows().flat_map(move |(function, rank, flow)| {
                flow.nodes
                    .ids()
                    .filter(|node| flow.nodes[*node])
                    .map(move |node| Element::Node { function, node, rank })
                    .filter(own)
            })),
            ElementKind::Branches | ElementKind::PlainEdges => {
                Box::new(pcfg.flows().flat_map(move |(function, rank, flow)| {
                    flow.edges
                        .ids()
                        .filter(|edge| flow.edges[*edge])
                        .map(move |edge| Element::Edge { function, edge, rank })
                        .filter(own)
                }))
            }
            ElementKind::CUses | ElementKind::PUses => {
                Box::new(pcfg.flows().flat_map(move |(function, rank, flow)| {
                    let uses = flow.reaching.entries().filter(move |(id, _)| {
                        !matches!(functions[function].uses[*id].kind, UseKind::Send(_))
                    });
                    uses.flat_map(move |(used, defs)| {
                        defs.iter().map(move |def| Element::Pair { function, used, def: Some(*def), rank })
                    })
                    .filter(own)
                }))
            }
            ElementKind::Defs | ElementKind::FarthestDefs => {
                Box::new(defs(pcfg, self == ElementKind::FarthestDefs).into_iter())
            }
            ElementKind::Sites(side) => Box::new(ends(side).map(move |(end, _)| Element::Site { side, end })),
            ElementKind::Events(side) => Box::new(
                ends(side).filter(|(_, talks)| *talks).map(move |(end, _)| Element::Event { side, end }),
            ),
            ElementKind::Fills => {
                let fills =
                    ends(Side::Receive).filter(|(end, talks)| *talks && pcfg.has_buffer(end.site.call));
                Box::new(fills.map(|(end, _)| Element::Fill { end }))
            }
            ElementKind::SyncEdges => {
                Box::new(pcfg.sync_edges.iter().map(|&(send, receive)| Element::Message {
                    send,
                    receive,
                    def: None,
                    used: None,
                }))
            }
            ElementKind::SUses | ElementKind::SCUses | ElementKind::SPUses => Box::new(
                pcfg.sync_edges
                    .iter()
                    .flat_map(|(send, receive)| pcfg.elements_on(*send, *receive))
                    .filter(own),
            ),
            ElementKind::Constructs => {
                Box::new(pcfg.flows().flat_map(move |(id, rank, flow)| constructs(pcfg, id, rank, flow)))
            }
            ElementKind::Collectives => {
                let sites = BTreeSet::from_iter(ends(Side::Collective).map(|(end, _)| end.site));
                Box::new(
                    sites
                        .into_iter()
                        .flat_map(|site| Size::ALL.map(|size| Element::Collective { site, size })),
                )
            }
        }
    }
}

impl Pcfg<'_> {
    /// The elements that a message from `send` to `receive` may cover.
    pub fn elements_on(&self, send: End, receive: End) -> impl Iterator<Item = Element> {
        let uses = self.message_uses(receive);
        let with_def = move |def: &DefId| {
            [None].into_iter().chain(uses.iter().copied().map(Some)).map({
                let def = Some(*def);
                move |used| Element::Message { send, receive, def, used }
            })
        };
        [Element::Message { send, receive, def: None, used: None }]
            .into_iter()
            .chain(self.sent_defs(send).iter().flat_map(with_def))
    }

    pub fn sent_defs(&self, send: End) -> &[DefId] {
        self.flow(send.site.call.function, send.rank).map_or(&[], |flow| flow.sent_defs(send.site.call.call))
    }

    pub fn message_uses(&self, receive: End) -> &[UseId] {
        self.flow(receive.site.call.function, receive.rank)
            .map_or(&[], |flow| flow.message_uses(receive.site.call.call))
    }

    /// Whether a receive has room for data.
    pub fn has_buffer(&self, receive: CallRef) -> bool {
        let call = receive.get(self.program);
        let count = call.mpi_function().and_then(|function| function.position(Role::ReceiveCount));
        count.is_some_and(|index| call.arguments[index] != Expr::Const(0))
    }
}

fn is_plain(pcfg: &Pcfg, function: FunctionId, node: NodeId, rank: Option<Rank>) -> bool {
    let node = &pcfg.program.functions[function].nodes[node];
    !node.unwatched && !node.call.is_some_and(|call| pcfg.has_sites(CallRef { function, call }, rank))
}

/// A parallel construct is required to be nested only where the code puts it inside another.
fn constructs(pcfg: &Pcfg, function: FunctionId, rank: Option<Rank>, flow: &Flow) -> Vec<Element> {
    let all = &pcfg.program.functions[function].constructs;
    let mut elements = Vec::new();
    for (construct, own) in (0..).zip(all).filter(|(_, own)| own.node.is_some_and(|node| flow.nodes[node])) {
        let mut outer = std::iter::successors(own.parent, |outer| all[*outer as usize].parent);
        let is_nested =
            pcfg.runs_in_teams(function) || outer.any(|outer| all[outer as usize].directive.is("parallel"));
        let loads = own.loads.iter().filter(|load| is_nested || **load != Load::Nested);
        elements.extend(loads.map(|&load| Element::Construct { function, construct, load, rank }));
    }
    elements
}

fn lines(pcfg: &Pcfg) -> BTreeSet<Element> {
    let mut lines = BTreeSet::new();
    for (id, rank, flow) in pcfg.flows() {
        let reached = pcfg.program.functions[id].nodes.entries().filter(|(node, _)| flow.nodes[*node]);
        let places = reached.flat_map(|(_, node)| &node.lines);
        lines.extend(places.map(|place| Element::Line {
            file: pcfg.program.file_of(id, *place),
            line: place.line,
            rank,
        }));
    }
    lines
}

/// The defs that have a use. One that has none can't be covered, so it is no element.
fn defs(pcfg: &Pcfg, farthest: bool) -> BTreeSet<Element> {
    let (mut used, mut across) = (HashSet::new(), HashSet::new());
    for element in ElementKind::CUses.list(pcfg).chain(ElementKind::PUses.list(pcfg)) {
        if let Element::Pair { function, def: Some(def), rank, .. } = element {
            used.insert((function, def, rank));
        }
    }
    for &(send, receive) in &pcfg.sync_edges {
        let sent = pcfg.sent_defs(send).iter().map(|def| (send.site.call.function, *def, send.rank));
        used.extend(sent.clone());
        across.extend(sent.filter(|_| farthest && !pcfg.message_uses(receive).is_empty()));
    }
    used.into_iter()
        .map(|key @ (function, def, rank)| Element::Def {
            function,
            def,
            rank,
            across: across.contains(&key),
        })
        .collect()
}
