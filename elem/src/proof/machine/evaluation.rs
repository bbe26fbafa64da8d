//! What expressions give, and what assignments and tests do to the known values.

use vali_model::{BinaryOp, Expr, Slot};

use super::memory::{Contents, Object, Value};
use super::{Machine, Run};
use crate::proof::classes::{Cube, cubed};
use crate::proof::scene::Root;
use crate::proof::values::{Int, implied};

impl<'a> Machine<'a> {
    pub(super) fn value(&mut self, run: &Run, expr: &'a Expr) -> Option<Value> {
        match expr {
            Expr::Read(slot) => {
                run.cells.get(self.object(run, slot)?).filter(|value| *value != Value::Posted)
            }
            Expr::Binary(op, a, b) => Value::of(Int::binary(*op, self.int(run, a), self.int(run, b))),
            Expr::Convert { bits, signed, value } => {
                Value::of(self.int(run, value).converted(*bits, *signed))
            }
            Expr::Address(slot) => self.object(run, slot).map(Value::Pointer),
            Expr::Field(base, key) => {
                self.target(run, base).map(|outer| Value::Pointer(self.memory.field(outer, key)))
            }
            Expr::Offset(base, by) => {
                let (base, by) = (self.target(run, base)?, self.int(run, by).constant());
                Some(Value::Pointer(self.memory.moved(base, by)))
            }
            // An allocation that may run again names no single object.
            Expr::Fresh(number) => {
                let (scene, at) = (self.slice.scene, run.frame());
                let is_single =
                    scene.once.contains(&at.function) && scene.function(at.function).depth(at.node) == 0;
                is_single.then(|| Value::Pointer(self.memory.root(Root::Allocation(at.function, *number), 0)))
            }
            _ => Value::constant(expr),
        }
    }

    pub(super) fn int(&mut self, run: &Run, expr: &'a Expr) -> Int {
        Value::int(self.value(run, expr))
    }

    pub(super) fn target(&mut self, run: &Run, pointer: &'a Expr) -> Option<Object> {
        if let Value::Pointer(object) = self.value(run, pointer)? { Some(object) } else { None }
    }

    pub(super) fn object(&mut self, run: &Run, slot: &'a Slot) -> Option<Object> {
        match slot {
            Slot::Local(slot) => {
                Some(self.memory.root(Root::Local(run.frame().function, *slot), run.frames.len()))
            }
            Slot::Global(key) => Some(self.memory.root(Root::Global(key), 0)),
            Slot::At(pointer) => self.target(run, pointer),
        }
    }

    pub(super) fn contents(&mut self, run: &Run, expr: &'a Expr) -> Contents<'a> {
        match expr {
            Expr::Whole(slot) => {
                self.object(run, slot).map_or(Vec::new(), |own| self.memory.contents(&run.cells, own))
            }
            _ => self.value(run, expr).map(|value| (Vec::new(), value)).into_iter().collect(),
        }
    }

    pub(super) fn assign(&mut self, run: &mut Run, slot: &'a Slot, contents: Contents<'a>) {
        match self.object(run, slot) {
            Some(object) => self.memory.fill(&mut run.cells, object, contents),
            None => {
                let set = self.slice.aliases.object(run.frame().function, slot);
                self.memory.forget(&mut run.cells, set)
            }
        }
    }

    /// Narrows what `test` compares, given that it came out as `holds`. Returns whether it can.
    pub(super) fn assume(&mut self, run: &mut Run, test: &'a Expr, holds: bool) -> bool {
        for (op, own, other) in implied(test, holds) {
            let other = self.int(run, other);
            let (slot, value) = match (own, cubed(own)) {
                (Expr::Read(slot), _) => (slot, None),
                (_, Some(slot)) if op == BinaryOp::Eq && other == Int::Exact(self.class.size) => {
                    self.asks_for_cubes |= self.class.cube == Cube::Elsewhere;
                    let Cube::Of(side) = self.class.cube else { return false };
                    (slot, Some(Int::Exact(side)))
                }
                _ => continue,
            };
            let Some(object) = self.object(run, slot) else { continue };
            let old = run.cells.get(object);
            let is_wanted = value.is_some() || self.grain.narrows_memory || self.memory.is_local(object);
            if is_wanted && self.memory.is_exact(object) && matches!(old, None | Some(Value::Int(_))) {
                let Some(new) = value.or(Value::int(old).narrowed(op, other)) else { return false };
                self.memory.write(&mut run.cells, object, Value::of(new));
            }
        }
        true
    }
}
