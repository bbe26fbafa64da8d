//! Which uses a def can reach within its function, given what assignments and tests say of its integers.

use std::collections::{BTreeMap, BTreeSet};

use vali_model::{DefId, EdgeId, Expr, Function, NodeId, Outcome, Slot, Table, UseId, UseKind, VarId, Watch};

use super::budget::{Attempt, Budget};
use super::values::{Int, implied};
use super::{Map, Set};
use crate::Flow;
use crate::ranks::reverse_postorder;

/// Any but plain locals are known only until the next call, or write to such a one.
pub type Known<'a> = BTreeMap<&'a Slot, Int>;

pub struct Paths<'a> {
    pub function: &'a Function,
    edges: Option<&'a [bool]>,
    order: Table<NodeId, usize>,
    /// The slots whose values get into tests.
    pub tested: Set<&'a Slot>,
    ending: Set<(VarId, NodeId)>,
}

/// Where control can get from the end of one node.
pub struct Reached<'a> {
    start: NodeId,
    pub entries: Map<NodeId, Known<'a>>,
    /// The edges that it may take, each with whether that is the very first.
    edges: Set<(EdgeId, bool)>,
}

fn evaluate(known: &Known, expr: &Expr) -> Int {
    match expr {
        Expr::Const(value) => Int::of(*value),
        Expr::Read(slot) => known.get(slot).copied().unwrap_or(Int::ANY),
        Expr::Binary(op, a, b) => Int::binary(*op, evaluate(known, a), evaluate(known, b)),
        Expr::Convert { bits, signed, value } => evaluate(known, value).converted(*bits, *signed),
        _ => Int::ANY,
    }
}

fn reads(expr: &Expr) -> Vec<&Slot> {
    let mut slots = Vec::new();
    expr.walk(&mut |part| slots.extend(if let Expr::Read(slot) = part { Some(slot) } else { None }));
    slots
}

/// Returns whether `old` changed.
fn absorb(old: &mut Known, new: &Known, widens: bool) -> bool {
    let mut is_changed = false;
    old.retain(|slot, own| {
        let new = new.get(slot).copied().unwrap_or(Int::ANY);
        let joined = if widens { own.widened(new) } else { own.hull(new) };
        is_changed |= std::mem::replace(own, joined) != joined;
        joined != Int::ANY
    });
    is_changed
}

impl<'a> Paths<'a> {
    /// `None` where threads or `longjmp` make ways that no edges show.
    pub fn new(function: &'a Function, edges: Option<&'a [bool]>) -> Option<Self> {
        let mut sources = Map::<&Slot, Vec<&Slot>>::default();
        for effect in function.nodes.iter().flat_map(|node| &node.effects) {
            sources.entry(&effect.slot).or_default().extend(reads(&effect.value));
        }
        let mut stack = Vec::from_iter(function.nodes.iter().flat_map(|node| &node.test).flat_map(reads));
        let mut tested = Set::default();
        while let Some(slot) = stack.pop() {
            let is_fixed = !matches!(slot, Slot::At(pointer) if !reads(pointer).is_empty());
            if is_fixed && tested.insert(slot) {
                stack.extend(sources.get(slot).into_iter().flatten());
            }
        }
        let ending =
            function.defs.iter().filter(|def| def.certain).map(|def| (def.variable, def.node)).collect();
        let is_plain = function.constructs.is_empty() && !function.returns_twice;
        is_plain.then(|| Paths { function, edges, order: reverse_postorder(function), tested, ending })
    }

    fn is_plain(&self, slot: &Slot) -> bool {
        matches!(slot, Slot::Local(slot) if self.function.escaped.binary_search(slot).is_err())
    }

    fn set(&self, known: &mut Known<'a>, slot: &'a Slot, value: Int) {
        match self.is_plain(slot) {
            true if value != Int::ANY && self.tested.contains(slot) => _ = known.insert(slot, value),
            true => _ = known.remove(slot),
            false => known.retain(|slot, _| self.is_plain(slot)),
        }
    }

    pub fn after_effects(&self, node: NodeId, mut known: Known<'a>) -> Known<'a> {
        for effect in &self.function.nodes[node].effects {
            let value = evaluate(&known, &effect.value);
            self.set(&mut known, &effect.slot, value);
        }
        known
    }

    pub fn after(&self, node: NodeId, known: Known<'a>) -> Known<'a> {
        let mut known = self.after_effects(node, known);
        if let Some(call) = self.function.nodes[node].call.map(|call| &self.function.calls[call]) {
            known.retain(|slot, _| self.is_plain(slot) && call.result.as_ref() != Some(slot));
        }
        known
    }

    fn along(&self, edge: EdgeId, known: &Known<'a>) -> Option<Known<'a>> {
        let (own, mut known) = (&self.function.edges[edge], known.clone());
        let node = &self.function.nodes[own.from];
        let Some(test) = &node.test else { return Some(known) };
        let outcomes = node.edges.iter().map(|edge| &self.function.edges[*edge].outcome);
        evaluate(&known, test).allows(&own.outcome, outcomes).then_some(())?;
        if matches!(own.outcome, Outcome::True | Outcome::False) {
            for (op, own, other) in implied(test, own.outcome == Outcome::True) {
                if let Expr::Read(slot) = own
                    && self.is_plain(slot)
                {
                    let narrowed = evaluate(&known, own).narrowed(op, evaluate(&known, other))?;
                    self.set(&mut known, slot, narrowed);
                }
            }
        }
        Some(known)
    }

    /// From the end of `start`, and no further than through a node for which `stops` holds.
    pub fn spread(
        &self,
        start: NodeId,
        known: Known<'a>,
        stops: impl Fn(NodeId) -> bool,
        budget: &mut Budget,
    ) -> Attempt<Reached<'a>> {
        let mut reached = Reached { start, entries: Map::default(), edges: Set::default() };
        let (mut pending, mut next) = (BTreeSet::new(), Some((start, known, true)));
        while let Some((node, known, is_first)) = next {
            budget.spend(1 + known.len() / 2)?;
            let edges = self.function.nodes[node]
                .edges
                .iter()
                .filter(|edge| self.edges.is_none_or(|all| all[edge.0 as usize]));
            for (edge, known) in edges.filter_map(|edge| Some((*edge, self.along(*edge, &known)?))) {
                reached.edges.insert((edge, is_first));
                let to = self.function.edges[edge].to;
                let is_changed = match reached.entries.get_mut(&to) {
                    _ if !is_first && stops(node) => false,
                    Some(old) => absorb(old, &known, self.order[to] <= self.order[node]),
                    None => reached.entries.insert(to, known).is_none(),
                };
                pending.extend(is_changed.then_some((self.order[to], to)));
            }
            next = pending
                .pop_first()
                .map(|(_, node)| (node, self.after(node, reached.entries[&node].clone()), false));
        }
        Ok(reached)
    }

    pub fn since_entry(&self, stops: impl Fn(NodeId) -> bool, budget: &mut Budget) -> Attempt<Reached<'a>> {
        let mut reached =
            self.spread(Function::ENTRY, self.after(Function::ENTRY, Known::new()), stops, budget)?;
        reached.entries.insert(Function::ENTRY, Known::new());
        Ok(reached)
    }

    /// From the end of `start` until `variable` is defined again.
    pub fn while_held(
        &self,
        variable: VarId,
        start: NodeId,
        known: Known<'a>,
        budget: &mut Budget,
    ) -> Attempt<Reached<'a>> {
        self.spread(start, known, |node| self.ending.contains(&(variable, node)), budget)
    }

    /// `None` if `all`, which is what the entry reaches, doesn't have the def.
    pub fn since_def(
        &self,
        all: &Reached<'a>,
        def: DefId,
        budget: &mut Budget,
    ) -> Attempt<Option<Reached<'a>>> {
        let def = &self.function.defs[def];
        let known = all.entries.get(&def.node).map(|known| self.after(def.node, known.clone()));
        known.map(|known| self.while_held(def.variable, def.node, known, budget)).transpose()
    }

    pub fn reaches(&self, reached: &Reached, used: UseId) -> bool {
        let used = &self.function.uses[used];
        match used.kind {
            UseKind::Predicate(edge) => {
                reached.edges.contains(&(edge, used.after_own_def && used.node == reached.start))
            }
            _ => reached.entries.contains_key(&used.node),
        }
    }
}

/// The pairs of `flow` that can't happen on any of `ways`, each of which is the edges that some ranks take.
pub fn contradicted(
    function: &Function,
    flow: &Flow,
    ways: &[&[bool]],
    budget: &mut Budget,
) -> Attempt<Set<(DefId, UseId)>> {
    let mut left = BTreeMap::<DefId, Vec<UseId>>::new();
    for (used, defs) in flow.reaching.entries() {
        defs.iter().for_each(|def| left.entry(*def).or_default().push(used));
    }
    for edges in ways {
        let Some(paths) = Paths::new(function, Some(edges)) else { return Ok(Set::default()) };
        let all = paths.since_entry(|_| false, budget)?;
        for (def, uses) in &mut left {
            let is_sole = |used: &UseId| matches!(function.uses[*used].watch, Watch::Sole(_));
            uses.retain(|used| !(is_sole(used) && paths.reaches(&all, *used)));
            if !uses.is_empty()
                && let Some(reached) = paths.since_def(&all, *def, budget)?
            {
                uses.retain(|used| !paths.reaches(&reached, *used));
            }
        }
    }
    Ok(left.into_iter().flat_map(|(def, uses)| uses.into_iter().map(move |used| (def, used))).collect())
}
