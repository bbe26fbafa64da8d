//! How the interpreter evaluates expressions, and what assignments and tests do to the known values.
//! A result of `None` means that nothing is known.

use vali_model::{BinaryOp, Expr, Slot};

use super::memory::{Contents, Object, StoredValue};
use super::states::{Execution, Frame, Interpreter};
use crate::proof::rank_classes::{Cube, cubed_variable};
use crate::proof::slicing::ObjectRoot;
use crate::proof::values::{Communicator, Int, implied_comparisons};

impl<'a> Interpreter<'a> {
    pub(super) fn value(&mut self, execution: &Execution, expr: &'a Expr) -> Option<StoredValue> {
        match expr {
            // A copy of a request is not followed, so a wait for the copy waits for nothing.
            Expr::Read(slot) => execution
                .store
                .get(self.object(execution, slot)?)
                .filter(|value| *value != StoredValue::Request),
            Expr::Binary(op, left, right) => {
                StoredValue::of(Int::binary(*op, self.int(execution, left), self.int(execution, right)))
            }
            Expr::Convert { bits, signed, value } => {
                StoredValue::of(self.int(execution, value).converted(*bits, *signed))
            }
            Expr::Address(slot) => self.object(execution, slot).map(StoredValue::Pointer),
            Expr::Field(base, key) => {
                let outer = self.target(execution, base)?;
                Some(StoredValue::Pointer(self.objects.field(outer, key)))
            }
            Expr::Offset(base, offset) => {
                let base = self.target(execution, base)?;
                let offset = self.int(execution, offset).constant();
                Some(StoredValue::Pointer(self.objects.offset(base, offset)))
            }
            // An allocation that may run again names no single object.
            Expr::Fresh(number) => {
                let Frame { function, node } = execution.frame();
                let facts = self.slice.facts;
                let runs_once =
                    facts.entered_once.contains(&function) && facts.function(function).depth(node) == 0;
                runs_once.then(|| {
                    StoredValue::Pointer(self.objects.root(ObjectRoot::Allocation(function, *number), 0))
                })
            }
            _ => StoredValue::constant(expr),
        }
    }

    pub(super) fn int(&mut self, execution: &Execution, expr: &'a Expr) -> Int {
        StoredValue::int(self.value(execution, expr))
    }

    pub(super) fn communicator(&mut self, execution: &Execution, expr: &'a Expr) -> Option<Communicator> {
        if let StoredValue::Communicator(comm) = self.value(execution, expr)? { Some(comm) } else { None }
    }

    /// The object that `pointer` points to.
    pub(super) fn target(&mut self, execution: &Execution, pointer: &'a Expr) -> Option<Object> {
        if let StoredValue::Pointer(object) = self.value(execution, pointer)? { Some(object) } else { None }
    }

    /// The `count` elements of an array from `pointer` on, or none if the pointer is not known.
    pub(super) fn elements(&mut self, execution: &Execution, pointer: &'a Expr, count: i64) -> Vec<Object> {
        let Some(first) = self.target(execution, pointer) else { return Vec::new() };
        (0..count).map(|index| self.objects.offset(first, Some(index))).collect()
    }

    /// The object that `slot` names.
    pub(super) fn object(&mut self, execution: &Execution, slot: &'a Slot) -> Option<Object> {
        match slot {
            Slot::Local(slot) => Some(
                self.objects
                    .root(ObjectRoot::Local(execution.frame().function, *slot), execution.frames.len()),
            ),
            Slot::Global(key) => Some(self.objects.root(ObjectRoot::Global(key), 0)),
            Slot::At(pointer) => self.target(execution, pointer),
        }
    }

    /// What an assignment of `expr` copies: one value, or the known fields of a struct.
    pub(super) fn contents(&mut self, execution: &Execution, expr: &'a Expr) -> Contents<'a> {
        let contents = match expr {
            Expr::Whole(slot) => {
                self.object(execution, slot).map(|whole| self.objects.contents(&execution.store, whole))
            }
            _ => self.value(execution, expr).map(|value| vec![(Vec::new(), value)]),
        };
        contents.unwrap_or_default()
    }

    /// A write through an unknown pointer ends the values of every object that the pointer may point to.
    pub(super) fn assign(&mut self, execution: &mut Execution, slot: &'a Slot, contents: Contents<'a>) {
        match self.object(execution, slot) {
            Some(object) => self.objects.fill(&mut execution.store, object, contents),
            None => {
                let set = self.slice.aliases.object(execution.frame().function, slot);
                self.objects.forget(&mut execution.store, set)
            }
        }
    }

    /// Narrows the variables that `test` compares, given that it came out as `holds`. Returns whether it can
    /// come out so. A check that the job's size is a cube can pass only in a class of [`Cube::Of`].
    pub(super) fn assume(&mut self, execution: &mut Execution, test: &'a Expr, holds: bool) -> bool {
        for (op, subject, other) in implied_comparisons(test, holds) {
            let other = self.int(execution, other);
            let (slot, cube_side) = match (subject, cubed_variable(subject)) {
                (Expr::Read(slot), _) => (slot, None),
                // After `side * side * side == size`, the variable is the side of the class's cube.
                (_, Some(slot)) if op == BinaryOp::Eq && other == Int::Exact(self.class.size) => {
                    self.needs_cube_classes |= self.class.cube == Cube::AnalysedSeparately;
                    let Cube::Of(side) = self.class.cube else { return false };
                    (slot, Some(Int::Exact(side)))
                }
                _ => continue,
            };
            let Some(object) = self.object(execution, slot) else { continue };
            let old = execution.store.get(object);
            let is_worth_it =
                cube_side.is_some() || self.precision.narrows_memory || self.objects.is_local(object);
            if is_worth_it && self.objects.is_exact(object) && matches!(old, None | Some(StoredValue::Int(_)))
            {
                let Some(new) = cube_side.or(StoredValue::int(old).narrowed(op, other)) else { return false };
                self.objects.write(&mut execution.store, object, StoredValue::of(new));
            }
        }
        true
    }
}
