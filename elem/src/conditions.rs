//! What a run must do to reach an element. These conditions are needed along one chain of calls; they
//! may not be enough.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use vali_model::mpi::Role;
use vali_model::{
    DefId, EdgeId, Expr, FunctionId, Iteration, NodeId, Outcome, Place, Rank, Slot, UseId, UseKind,
};

use crate::calls::{CallGraph, Root};
use crate::guards::Guards;
use crate::{CallRef, Element, End, IterationPair, Pcfg, Side, Site};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// One of these outcomes must be taken. If it `is_settled`, the rank can take no other.
    Branch { function: FunctionId, edges: Vec<EdgeId>, is_settled: bool },
    /// The way leads through this call. With `has_others`, other calls would do too.
    Call { call: CallRef, has_others: bool },
    /// The loops around the site, outermost first, must get to it so many times between them.
    Trips { loops: Vec<(FunctionId, Place)>, times: Iteration },
    /// A wildcard receive must take the message of `send`, and not one of its rivals'.
    Sender { send: End, rivals: Vec<End> },
    /// None of the `others` may come between a def and its use.
    Unchanged { function: FunctionId, def: DefId, others: Vec<DefId> },
    /// A def must go on to one of these uses.
    Used { function: FunctionId, uses: Vec<UseId> },
}

/// One rank's part in reaching an element.
#[derive(Clone, Debug)]
pub struct Way {
    pub rank: Option<Rank>,
    /// Of a message, the end that it leads to.
    pub side: Option<Side>,
    /// `main`, or a function that only a pointer or unmeasured code enters.
    pub start: FunctionId,
    /// In the order of execution.
    pub conditions: Vec<Condition>,
}

/// For each function that a rank enters by direct calls, the last call of the shortest chain, and whether there are others.
type Callers = HashMap<FunctionId, Option<(CallRef, bool)>>;

/// It keeps what it has worked out, so that many elements can be asked about.
pub struct Conditions<'a> {
    pcfg: &'a Pcfg<'a>,
    guards: RefCell<HashMap<FunctionId, Guards>>,
    callers: RefCell<HashMap<Option<Rank>, Callers>>,
}

/// A way that is being put together, with the calls that it has made.
struct Route<'a> {
    all: &'a Conditions<'a>,
    way: Way,
    calls: Vec<CallRef>,
    function: FunctionId,
}

impl<'a> Conditions<'a> {
    pub fn new(pcfg: &'a Pcfg<'a>) -> Self {
        Conditions { pcfg, guards: RefCell::default(), callers: RefCell::default() }
    }

    /// A message has the ways of its sender and its receiver. Any other element has one.
    pub fn of(&self, element: &Element, rounds: IterationPair) -> Vec<Way> {
        let (program, functions) = (self.pcfg.program, &self.pcfg.program.functions);
        let to = |function, rank, node| self.enter(function, rank, &[], true).reach(node);
        let route = match *element {
            Element::Line { file, line, rank } => {
                let is_there = |id, place: &Place| place.line == line && program.file_of(id, *place) == file;
                let mut nodes = functions.entries().flat_map(|(id, function)| {
                    let own = function
                        .nodes
                        .entries()
                        .filter(move |(_, node)| node.lines.iter().any(|at| is_there(id, at)));
                    own.map(move |(node, _)| (id, node))
                });
                let Some((id, node)) = nodes.find(|(id, node)| self.reaches(*id, rank, *node)) else {
                    return Vec::new();
                };
                to(id, rank, node)
            }
            Element::Node { function, node, rank } => to(function, rank, node),
            Element::Edge { function, edge, rank } => {
                to(function, rank, functions[function].edges[edge].from).take(edge)
            }
            Element::Pair { function, used, def, rank } => {
                let rivals = self.pcfg.flow(function, rank).map_or(&[][..], |flow| &flow.reaching[used]);
                self.enter(function, rank, &[], true).define(def).apply(Some(used)).keep(def, rivals)
            }
            Element::Def { function, def, rank, across } => {
                let reaching =
                    self.pcfg.flow(function, rank).into_iter().flat_map(|flow| flow.reaching.entries());
                let mut uses =
                    Vec::from_iter(reaching.filter(|(_, defs)| defs.contains(&def)).map(|(used, _)| used));
                uses.retain(|used| {
                    !across || matches!(functions[function].uses[*used].kind, UseKind::Send(_))
                });
                self.enter(function, rank, &[], true)
                    .define(Some(def))
                    .add(Condition::Used { function, uses })
            }
            Element::Site { end, .. } | Element::Event { end, .. } | Element::Fill { end } => {
                self.enter_site(end).call(end.site.call, rounds.send.max(rounds.receive))
            }
            Element::Message { send, receive, def, used } => {
                let sender = self.enter_site(send).define(def).call(send.site.call, rounds.send);
                let receiver = self.enter_site(receive).call(receive.site.call, rounds.receive);
                return vec![
                    Way { side: Some(Side::Send), ..sender.keep(def, self.pcfg.sent_defs(send)).way },
                    Way { side: Some(Side::Receive), ..receiver.choose(send, receive).apply(used).way },
                ];
            }
            Element::Collective { site, .. } => {
                self.enter_site(End { site, rank: None }).call(site.call, Iteration(0))
            }
            Element::Construct { function, construct, rank, .. } => to(
                function,
                rank,
                functions[function].constructs[construct as usize].node.unwrap_or_default(),
            ),
        };
        vec![route.way]
    }

    /// No rank at all stands for any.
    fn reaches(&self, function: FunctionId, rank: Option<Rank>, node: NodeId) -> bool {
        self.pcfg.flow(function, rank).map_or(rank.is_none(), |flow| flow.nodes[node])
    }

    fn shortest_chains(&self, rank: Option<Rank>) -> Callers {
        let program = self.pcfg.program;
        let graphs = Vec::from_iter(program.images.iter().map(|image| CallGraph::new(program, image)));
        let mut roots = Vec::from_iter(graphs.iter().flat_map(|graph| &graph.roots));
        roots.sort_by_key(|(_, root)| *root != Root::Main);
        let mut callers = Callers::new();
        for (root, _) in roots {
            let mut queue = VecDeque::from_iter((!callers.contains_key(root)).then_some(*root));
            callers.entry(*root).or_default();
            while let Some(function) = queue.pop_front() {
                let calls = graphs.iter().filter_map(|graph| graph.callees.get(&function)).flatten();
                for (call, callee) in
                    calls.filter(|(call, _)| self.reaches(function, rank, call.get(program).node))
                {
                    queue.extend((!callers.contains_key(callee)).then_some(*callee));
                    if let Some((first, has_others)) = callers.entry(*callee).or_insert(Some((*call, false)))
                    {
                        *has_others |= first != call;
                    }
                }
            }
        }
        callers
    }

    fn enter_site(&self, End { site, rank }: End) -> Route<'_> {
        let via = Vec::from_iter(site.callers());
        self.enter(site.call.function, rank, &via, via.len() == self.pcfg.view.context)
    }

    /// To a function's entry, through the calls `via`, innermost first. Unless it `is_cut` short by
    /// `--context`, a site's chain starts where it ends, or at a call that leaves no site.
    fn enter(&self, function: FunctionId, rank: Option<Rank>, via: &[CallRef], is_cut: bool) -> Route<'_> {
        let mut chain = Vec::from_iter(via.iter().map(|call| (*call, false)));
        let mut start = via.last().map_or(function, |call| call.function);
        let mut callers = self.callers.borrow_mut();
        let callers = callers.entry(rank).or_insert_with(|| self.shortest_chains(rank));
        while let Some(Some((call, has_others))) = callers.get(&start) {
            if !is_cut && chain.len() == via.len() && !call.get(self.pcfg.program).unchained {
                break;
            }
            chain.push((*call, *has_others));
            start = call.function;
        }
        let way = Way { rank, side: None, start, conditions: Vec::new() };
        let mut route = Route { all: self, way, calls: Vec::new(), function };
        for (call, has_others) in chain.into_iter().rev() {
            route.function = call.function;
            route = route.reach(call.get(self.pcfg.program).node).add(Condition::Call { call, has_others });
            route.calls.push(call);
        }
        Route { function, ..route }
    }
}

impl Route<'_> {
    fn add(mut self, condition: Condition) -> Self {
        if !self.way.conditions.contains(&condition) {
            self.way.conditions.push(condition);
        }
        self
    }

    fn branch(self, edges: &[EdgeId]) -> Self {
        let (id, pcfg) = (self.function, self.all.pcfg);
        let (function, flow) = (&pcfg.program.functions[id], pcfg.flow(id, self.way.rank));
        let is_open = |edge: &EdgeId| flow.is_none_or(|flow| flow.edges[*edge]);
        let edges = Vec::from_iter(edges.iter().copied().filter(is_open));
        let siblings = edges.iter().flat_map(|edge| &function.nodes[function.edges[*edge].from].edges);
        let is_settled = siblings.copied().filter(is_open).all(|edge| edges.contains(&edge));
        if edges.is_empty() { self } else { self.add(Condition::Branch { function: id, edges, is_settled }) }
    }

    fn reach(self, node: NodeId) -> Self {
        let (all, id) = (self.all, self.function);
        let mut guards = all.guards.borrow_mut();
        let guards = guards.entry(id).or_insert_with(|| Guards::new(&all.pcfg.program.functions[id]));
        guards.of(node).into_iter().fold(self, Route::branch)
    }

    fn take(self, edge: EdgeId) -> Self {
        let outcome = &self.all.pcfg.program.functions[self.function].edges[edge].outcome;
        if *outcome == Outcome::Always { self } else { self.branch(&[edge]) }
    }

    fn define(self, def: Option<DefId>) -> Self {
        let function = &self.all.pcfg.program.functions[self.function];
        def.into_iter().fold(self, |route, def| route.reach(function.defs[def].node))
    }

    fn apply(self, used: Option<UseId>) -> Self {
        let function = &self.all.pcfg.program.functions[self.function];
        let Some(used) = used.map(|used| &function.uses[used]) else { return self };
        let route = self.reach(used.node);
        if let UseKind::Predicate(edge) = used.kind { route.take(edge) } else { route }
    }

    /// `reaching` are all the defs that can get to the use.
    fn keep(self, def: Option<DefId>, reaching: &[DefId]) -> Self {
        let (function, others) =
            (self.function, Vec::from_iter(reaching.iter().copied().filter(|own| Some(*own) != def)));
        match def.filter(|_| !others.is_empty()) {
            Some(def) => self.add(Condition::Unchanged { function, def, others }),
            None => self,
        }
    }

    fn call(self, call: CallRef, times: Iteration) -> Self {
        let program = self.all.pcfg.program;
        let around = |call: &CallRef| {
            let function = &program.functions[call.function];
            let inside = function.nodes[call.get(program).node].inside;
            let loops = std::iter::successors(inside, |own| function.loops[*own].parent);
            Vec::from_iter(loops.map(|own| (call.function, function.loops[own].place))).into_iter().rev()
        };
        let loops = Vec::from_iter(self.calls.iter().chain([&call]).flat_map(around));
        let route = self.reach(call.get(program).node);
        if times.0 > 1 { route.add(Condition::Trips { loops, times }) } else { route }
    }

    fn choose(self, send: End, receive: End) -> Self {
        if !self.is_wildcard(receive.site) {
            return self;
        }
        let pcfg = self.all.pcfg;
        let is_open = |send: End| {
            pcfg.open(&Element::Message { send, receive, def: None, used: None })
                .contains(IterationPair::default())
        };
        let senders = pcfg.sync_edges.iter().filter(|(_, to)| *to == receive).map(|(from, _)| *from);
        let rivals = senders
            .filter(|own| *own != send && (own.rank.is_none() || own.rank != send.rank) && is_open(*own));
        self.add(Condition::Sender { send, rivals: rivals.collect() })
    }

    /// Whether its source is `MPI_ANY_SOURCE`, there or as an argument that the way's calls hand down.
    fn is_wildcard(&self, site: Site) -> bool {
        let program = self.all.pcfg.program;
        let call = site.call.get(program);
        let source = call.mpi_function().and_then(|function| function.position(Role::Source));
        let mut source = source.and_then(|position| call.arguments.get(position));
        for caller in self.calls.iter().rev() {
            if let Some(Expr::Read(Slot::Local(slot))) = source {
                source = caller.get(program).arguments.get(*slot as usize);
            }
        }
        let mut constants = program.images.iter().filter_map(|image| image.mpi);
        constants.any(|mpi| source == Some(&Expr::Const(mpi.any_source)))
    }
}
