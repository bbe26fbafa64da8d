//! The values at one point of one function, and how expressions and branches act on them.

use std::collections::{BTreeMap, HashSet};

use vali_model::{BinaryOp, Effect, Expr, Function, Slot};

use super::globals::Globals;
use super::value::{Comm, Value};

pub type GlobalValues<'a> = BTreeMap<&'a str, Value>;

/// What is not in it is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State<'a> {
    pub locals: BTreeMap<u32, Value>,
    pub globals: GlobalValues<'a>,
    /// A branch has gone one way because of the rank.
    pub diverged: bool,
}

impl State<'_> {
    pub fn size(&self) -> usize {
        self.locals.len() + self.globals.len()
    }

    /// Returns whether anything changed.
    pub fn absorb(&mut self, new: &Self, widen: bool) -> bool {
        fn absorb<K: Ord>(old: &mut BTreeMap<K, Value>, new: &BTreeMap<K, Value>, widen: bool) -> bool {
            let mut changed = false;
            old.retain(|key, value| {
                let joined = new.get(key).map_or(Value::UNKNOWN, |new| value.join(new, widen));
                changed |= std::mem::replace(value, joined) != joined;
                !joined.says_nothing()
            });
            changed
        }
        let diverges = new.diverged && !std::mem::replace(&mut self.diverged, true);
        absorb(&mut self.locals, &new.locals, widen)
            | absorb(&mut self.globals, &new.globals, widen)
            | diverges
    }
}

/// The rules for one function's slots.
pub struct Scope<'a> {
    globals: &'a Globals<'a>,
    escaped: &'a [u32],
    /// Locals that are given several values, none of them from their own: flags whose value may depend on the way that the rank took.
    reassigned: HashSet<u32>,
    /// Follow nothing.
    blind: bool,
}

impl<'a> Scope<'a> {
    pub fn new(function: &'a Function, globals: &'a Globals<'a>, blind: bool) -> Self {
        let mut once = HashSet::new();
        let assigned =
            function.nodes.iter().flat_map(|node| &node.effects).filter_map(|effect| match effect.slot {
                Slot::Local(slot) if effect.value != Expr::Unknown => Some(slot),
                _ => None,
            });
        let mut reassigned = HashSet::from_iter(assigned.filter(|slot| !once.insert(*slot)));
        for Effect { slot, value } in function.nodes.iter().flat_map(|node| &node.effects) {
            value.walk(&mut |part| match part {
                Expr::Read(own @ Slot::Local(counter)) if own == slot => _ = reassigned.remove(counter),
                _ => {}
            });
        }
        Scope { globals, escaped: &function.escaped, reassigned, blind }
    }

    pub fn set(&self, state: &mut State<'a>, slot: &Slot, value: Value) {
        fn put<K: Ord>(values: &mut BTreeMap<K, Value>, key: K, value: Value) {
            _ = if value.says_nothing() { values.remove(&key) } else { values.insert(key, value) };
        }
        match slot {
            _ if self.blind => {}
            Slot::Local(slot) if self.escaped.binary_search(slot).is_err() => {
                put(&mut state.locals, *slot, value)
            }
            Slot::Local(_) | Slot::At(_) => {}
            Slot::Global(key) => {
                if let Some((key, _)) = self.globals.variable.get_key_value(key.as_str()) {
                    put(&mut state.globals, key, value.ranked_if(state.diverged));
                }
            }
        }
    }

    pub fn evaluate(&self, state: &State, expr: &Expr) -> Value {
        match expr {
            Expr::Const(value) => Value::exactly((*value).into()),
            Expr::CommWorld => Value::communicator(Comm::World),
            Expr::CommSelf => Value::communicator(Comm::OwnRank),
            Expr::Read(Slot::Local(slot)) => {
                let mut value = state.locals.get(slot).copied().unwrap_or(Value::UNKNOWN);
                value.ranked |=
                    state.diverged && value.constant().is_some() && self.reassigned.contains(slot);
                value
            }
            Expr::Read(Slot::Global(key)) => {
                let key = key.as_str();
                state.globals.get(key).or(self.globals.constant.get(key)).copied().unwrap_or(Value::UNKNOWN)
            }
            Expr::Binary(op, a, b) => Value::binary(*op, &self.evaluate(state, a), &self.evaluate(state, b)),
            Expr::Convert { bits, signed, value } => self.evaluate(state, value).convert(*bits, *signed),
            _ => Value::UNKNOWN,
        }
    }

    /// Narrows the variables that `test` compares, given that it came out as `holds`.
    pub fn assume(&self, state: &mut State<'a>, test: &Expr, holds: bool) {
        let (op, a, b) = match test {
            Expr::Binary(op, a, b) if op.compares() => (*op, &**a, &**b),
            _ => (BinaryOp::Ne, test, &Expr::Const(0)),
        };
        let op = if holds { op } else { op.negated() };
        for (op, own, other) in [(op, a, b), (op.mirrored(), b, a)] {
            let (old, other) = (self.evaluate(state, own), self.evaluate(state, other));
            match own {
                Expr::Read(slot) if old.comm == Comm::Unknown => {
                    // A way that can't be taken is still followed, with what its test promises.
                    let narrowed = old
                        .narrowed(op, &other)
                        .or(Value::UNKNOWN.narrowed(op, &other))
                        .unwrap_or(Value::UNKNOWN);
                    if narrowed != old {
                        self.set(state, slot, narrowed);
                    }
                }
                Expr::Binary(inner, ..) if inner.compares() && other.constant() == Some(0) => match op {
                    BinaryOp::Eq | BinaryOp::Ne => self.assume(state, own, op == BinaryOp::Ne),
                    _ => {}
                },
                _ => {}
            }
        }
    }
}
