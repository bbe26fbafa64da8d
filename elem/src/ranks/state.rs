//! The abstract state of the rank inference at one point of one function, and how assignments, expressions
//! and branches act on it.

use std::collections::{BTreeMap, HashSet};

use vali_model::{BinaryOp, Effect, Expr, Function, Slot};

use super::globals::Globals;
use super::value::{AbstractValue, CommKind};
use crate::worklist::join_maps;

pub type GlobalValues<'a> = BTreeMap<&'a str, AbstractValue>;

/// The values of variables at one point. A variable that is not listed may have any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AbstractState<'a> {
    pub locals: BTreeMap<u32, AbstractValue>,
    pub globals: GlobalValues<'a>,
    /// On the way here, a branch went one way because of the rank. So what is assigned may depend on the
    /// rank.
    pub has_diverged: bool,
}

impl<'a> AbstractState<'a> {
    pub fn with_globals(globals: GlobalValues<'a>) -> Self {
        AbstractState { globals, ..AbstractState::default() }
    }

    pub fn size(&self) -> usize {
        self.locals.len() + self.globals.len()
    }

    /// Makes this state cover `new` too. Returns whether anything changed.
    pub fn join(&mut self, new: &Self, widen: bool) -> bool {
        let join = |old: AbstractValue, new: Option<AbstractValue>| {
            new.map_or(AbstractValue::UNKNOWN, |new| old.join(&new, widen))
        };
        let mut has_changed = new.has_diverged && !self.has_diverged;
        self.has_diverged |= new.has_diverged;
        has_changed |= join_maps(&mut self.locals, &new.locals, join, AbstractValue::is_unknown);
        has_changed |= join_maps(&mut self.globals, &new.globals, join, AbstractValue::is_unknown);
        has_changed
    }
}

/// Evaluates the expressions and assignments of one function.
pub struct Evaluator<'a> {
    globals: &'a Globals<'a>,
    /// The locals that may change out of sight, whose values are never stored.
    escaped: &'a [u32],
    /// The locals that are assigned in several places, and never from their own value. Such a flag may
    /// depend on the rank through the branches alone, as in `if (rank == 0) is_master = 1;`.
    flags: HashSet<u32>,
    /// No value is stored at all. This is the fallback for a function that takes too much work.
    pub ignores_values: bool,
}

fn flags_of(function: &Function) -> HashSet<u32> {
    let effects = || function.nodes.iter().flat_map(|node| &node.effects);
    let mut assigned = HashSet::new();
    let mut flags = HashSet::new();
    for Effect { slot, value } in effects() {
        if let Slot::Local(local) = slot
            && *value != Expr::Unknown
            && !assigned.insert(*local)
        {
            flags.insert(*local);
        }
    }
    for Effect { slot, value } in effects() {
        value.walk(&mut |part| {
            if let Expr::Read(read @ Slot::Local(counter)) = part
                && read == slot
            {
                flags.remove(counter);
            }
        });
    }
    flags
}

fn store<K: Ord>(values: &mut BTreeMap<K, AbstractValue>, key: K, value: AbstractValue) {
    if value.is_unknown() {
        values.remove(&key);
    } else {
        values.insert(key, value);
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(function: &'a Function, globals: &'a Globals<'a>, ignores_values: bool) -> Self {
        Evaluator { globals, escaped: &function.escaped, flags: flags_of(function), ignores_values }
    }

    pub fn assign(&self, state: &mut AbstractState<'a>, slot: &Slot, value: AbstractValue) {
        if self.ignores_values {
            return;
        }
        match slot {
            Slot::Local(slot) if self.escaped.binary_search(slot).is_err() => {
                store(&mut state.locals, *slot, value)
            }
            Slot::Local(_) | Slot::At(_) => {}
            Slot::Global(key) => {
                if let Some((key, _)) = self.globals.variable.get_key_value(key.as_str()) {
                    store(&mut state.globals, key, value.depending_on_rank(state.has_diverged));
                }
            }
        }
    }

    pub fn evaluate(&self, state: &AbstractState, expr: &Expr) -> AbstractValue {
        match expr {
            Expr::Const(value) => AbstractValue::exactly((*value).into()),
            Expr::CommWorld => AbstractValue::communicator(CommKind::World),
            Expr::CommSelf => AbstractValue::communicator(CommKind::SelfOnly),
            Expr::Read(Slot::Local(slot)) => {
                let value = state.locals.get(slot).copied().unwrap_or(AbstractValue::UNKNOWN);
                let is_set_by_rank =
                    state.has_diverged && value.constant().is_some() && self.flags.contains(slot);
                value.depending_on_rank(is_set_by_rank)
            }
            Expr::Read(Slot::Global(key)) => {
                let key = key.as_str();
                state
                    .globals
                    .get(key)
                    .or(self.globals.constant.get(key))
                    .copied()
                    .unwrap_or(AbstractValue::UNKNOWN)
            }
            Expr::Binary(op, left, right) => {
                AbstractValue::binary(*op, &self.evaluate(state, left), &self.evaluate(state, right))
            }
            Expr::Convert { bits, signed, value } => self.evaluate(state, value).convert(*bits, *signed),
            _ => AbstractValue::UNKNOWN,
        }
    }

    /// Narrows the variables that `test` compares, given that it came out as `holds`.
    pub fn assume(&self, state: &mut AbstractState<'a>, test: &Expr, holds: bool) {
        let (op, left, right) = match test {
            Expr::Binary(op, left, right) if op.compares() => (*op, &**left, &**right),
            _ => (BinaryOp::Ne, test, &Expr::Const(0)),
        };
        let op = if holds { op } else { op.negated() };
        for (op, subject, other) in [(op, left, right), (op.mirrored(), right, left)] {
            let old = self.evaluate(state, subject);
            let other = self.evaluate(state, other);
            match subject {
                Expr::Read(slot) if old.comm == CommKind::Unknown => {
                    // Unless the rank rules it out, an edge that the values contradict is still followed,
                    // with what its test promises.
                    let narrowed = old
                        .narrowed(op, &other)
                        .or(AbstractValue::UNKNOWN.narrowed(op, &other))
                        .unwrap_or(AbstractValue::UNKNOWN);
                    if narrowed != old {
                        self.assign(state, slot, narrowed);
                    }
                }
                Expr::Binary(inner, ..) if inner.compares() && other.constant() == Some(0) => match op {
                    BinaryOp::Eq | BinaryOp::Ne => self.assume(state, subject, op == BinaryOp::Ne),
                    _ => {}
                },
                _ => {}
            }
        }
    }
}
