//! What each proof leaves of an element.

use vali_model::{DefId, FunctionId, Image, Rank, UseId, UseKind};

use super::open::{IterationSet, Times};
use super::talk::Talk;
use crate::{Element, End, Pcfg, Side, Site};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Uncalled(Side, End, FunctionId),
    Unreached(Side, End),
    Trips(Side, End),
    /// No envelope of the send fits one of the receive.
    Strangers,
    /// They fit at other iterations.
    Envelopes,
    Overtaking,
    Phases,
    Def(DefId),
    Use(UseId),
    Orders,
}

pub fn ends_of(element: &Element) -> Vec<(Side, End)> {
    match *element {
        Element::Site { side, end } | Element::Event { side, end } if side != Side::Collective => {
            vec![(side, end)]
        }
        Element::Fill { end } => vec![(Side::Receive, end)],
        Element::Message { send, receive, .. } => vec![(Side::Send, send), (Side::Receive, receive)],
        _ => Vec::new(),
    }
}

pub fn has_site(image: &Image, site: &Site) -> bool {
    site.callers().chain([site.call]).all(|call| image.functions.contains(&call.function))
}

fn of_side(side: Side, times: Times) -> IterationSet {
    if side == Side::Send {
        IterationSet::product(times, Times::ANY)
    } else {
        IterationSet::product(Times::ANY, times)
    }
}

impl Talk {
    /// The simplest first.
    pub fn limits(&self, element: &Element) -> Vec<(Cause, IterationSet)> {
        let (ends, mut limits) = (ends_of(element), Vec::new());
        for &(side, end) in &ends {
            if let Some(function) = self.uncalled.get(&end) {
                return vec![(Cause::Uncalled(side, end, *function), IterationSet::none())];
            } else if self.shown.contains(&end) && !self.ends.contains_key(&(side, end)) {
                return vec![(Cause::Unreached(side, end), IterationSet::none())];
            }
        }
        if matches!(element, Element::Site { .. }) {
            return limits;
        }
        let shown = Vec::from_iter(
            ends.iter().filter(|(_, end)| self.shown.contains(end)).map(|key| (*key, &self.ends[key])),
        );
        let is_whole = shown.len() == ends.len();
        let edge = match (element, &self.edges) {
            (Element::Message { send, receive, .. }, Some(edges)) if is_whole => {
                Some(edges.get(&(*send, *receive)))
            }
            _ => None,
        };
        if edge.is_some_and(|stages| stages.is_none())
            && shown.iter().all(|(_, reach)| reach.times.ordinals != 0)
        {
            return vec![(Cause::Strangers, IterationSet::none())];
        }
        limits.extend(
            shown.iter().map(|((side, end), reach)| (Cause::Trips(*side, *end), of_side(*side, reach.times))),
        );
        let causes = [Cause::Envelopes, Cause::Overtaking, Cause::Phases];
        limits.extend(edge.flatten().into_iter().flat_map(|stages| causes.into_iter().zip(stages.clone())));
        if let Element::Message { def, used, .. } = element {
            for ((side, _), reach) in &shown {
                let own = match side {
                    Side::Send => def.map(|def| (Cause::Def(def), reach.by_def.get(&def))),
                    _ => used.map(|used| (Cause::Use(used), reach.by_use.get(&used))),
                };
                let open = |ordinals: Option<&u64>| {
                    of_side(*side, Times { ordinals: ordinals.copied().unwrap_or(0), ..Times::ANY })
                };
                limits.extend(own.map(|(cause, ordinals)| (cause, open(ordinals))));
            }
        }
        let orders = self.orders.as_ref().filter(|_| is_whole);
        limits.extend(
            orders.map(|orders| {
                (Cause::Orders, orders.get(element).cloned().unwrap_or_else(IterationSet::none))
            }),
        );
        limits
    }
}

impl Pcfg<'_> {
    /// The part of a message's def and use that no path within their functions allows.
    pub(super) fn contradiction(&self, element: &Element) -> Option<Cause> {
        let Element::Message { send, receive, def, used } = *element else { return None };
        let (from, to) = (send.site.call, receive.site.call);
        let is_unsent = |def: &DefId| {
            let uses = self.program.functions[from.function].uses.entries();
            let mut own = uses.filter(|(_, own)| own.kind == UseKind::Send(from.call));
            own.all(|(own, _)| self.is_closed(from.function, send.rank, *def, own))
        };
        let is_unused = |used: &UseId| {
            let defs = self.flow(to.function, receive.rank).map_or(&[][..], |flow| &flow.reaching[*used]);
            let mut own = defs
                .iter()
                .filter(|def| self.program.functions[to.function].defs[**def].carries.contains(&to.call));
            own.all(|def| self.is_closed(to.function, receive.rank, *def, *used))
        };
        let has_any = |end: End| {
            self.contradicted(end.site.call.function, end.rank).is_some_and(|pairs| !pairs.is_empty())
        };
        let def = def.filter(|_| has_any(send)).filter(is_unsent).map(Cause::Def);
        def.or_else(|| used.filter(|_| has_any(receive)).filter(is_unused).map(Cause::Use))
    }

    pub(super) fn is_closed(
        &self,
        function: FunctionId,
        rank: Option<Rank>,
        def: DefId,
        used: UseId,
    ) -> bool {
        self.contradicted(function, rank).is_some_and(|pairs| pairs.contains(&(def, used)))
    }

    /// Whether any of the elements that would cover a def is open.
    pub(super) fn has_open_use(
        &self,
        function: FunctionId,
        rank: Option<Rank>,
        def: DefId,
        across: bool,
    ) -> bool {
        let (Some(flow), own) = (self.flow(function, rank), &self.program.functions[function]) else {
            return true;
        };
        let uses = || flow.reaching.entries().filter(|(_, defs)| defs.contains(&def)).map(|(used, _)| used);
        let is_sent = |used: &UseId| matches!(own.uses[*used].kind, UseKind::Send(_));
        if !across
            && (self.contradicted(function, rank).is_none()
                || uses().any(|used| !is_sent(&used) && !self.is_closed(function, rank, def, used)))
        {
            return true;
        }
        let edges = self
            .edges_from(function)
            .filter(|(send, _)| send.rank == rank && self.sent_defs(*send).contains(&def));
        let carries = |element: &Element| matches!(element, Element::Message { def: own, used, .. } if *own == Some(def) && used.is_some() == across);
        edges
            .flat_map(|(send, receive)| self.elements_on(send, receive))
            .filter(carries)
            .any(|element| !self.open(&element).is_empty())
    }
}
