//! Finds the pointers to fields that a function hands on, and the casts that may lead from a field back to
//! its struct, as `container_of` does. Where a program has both, proofs can't trust the struct's other
//! fields.
//!
//! ```c
//! struct item *item = (struct item *)((char *)link - offsetof(struct item, link));
//! ```

use vali_front::Source;
use vali_front::tree::{Kind, Tree, Type, UnaryOp};
use vali_model::BinaryOp;
use vali_model::libc::{self, Treatment};

use super::builder::Builder;

/// Whether `tree` makes a pointer to integers or a struct out of something else, or moves a pointer to
/// one by bytes.
fn reinterprets(source: &Source, tree: &Tree) -> bool {
    match (&tree.kind, &tree.children[..]) {
        // In a template, its type may not show that it leads to a struct.
        (Kind::Cast, _) if source.token(source.token_from(tree.span.start)) == b"reinterpret_cast" => true,
        (Kind::Cast, [.., operand]) if tree.operand_of_trivial_cast().is_none() => {
            let is_allocation = operand.bare().callee().is_some_and(|callee| {
                callee.foreign && matches!(&*callee.name, "malloc" | "calloc" | "realloc" | "aligned_alloc")
            });
            let is_object = tree.writable && tree.shape.is_record;
            let is_open = tree.ty == Type::Dependent && operand.ty.points();
            // The conversions that C++ makes by itself lead only to bases and to `void *`.
            let is_harmless = source.dialect.cxx > 0 && tree.span == operand.span;
            (tree.points_to_followed() || is_object || is_open)
                && !is_harmless
                && !is_allocation
                && !operand.is_literal()
        }
        (Kind::Binary(BinaryOp::Add | BinaryOp::Sub) | Kind::Subscript, [base, _]) => {
            base.ty.points() && !base.points_to_followed() && base.bare().shape.target != base.shape.target
        }
        (Kind::Binary(BinaryOp::Sub) | Kind::Assign(Some(BinaryOp::Sub)), _) => {
            // Only a pointer to bytes may step out of the field that it points to.
            tree.ty.points() && !tree.points_to_followed() && !tree.shape.has_reals
        }
        // Copying the bytes of a pointer converts it too.
        _ => tree.callee().is_some_and(|callee| callee.name == "bit_cast"),
    }
}

/// The member whose address `tree` is, or into which it points.
fn addressed_member(tree: &Tree) -> Option<&Tree> {
    let mut object = match (&tree.kind, &tree.children[..]) {
        (Kind::Unary(UnaryOp::Address), [object]) => object.bare(),
        _ if tree.shape.is_array || tree.writable => tree,
        _ => return None,
    };
    while object.kind == Kind::Subscript {
        object = Some(object.children.first()?.bare()).filter(|array| array.shape.is_array)?;
    }
    matches!(object.kind, Kind::Member { .. }).then_some(object)
}

/// Whether `call` is to a library function that neither returns its pointers nor hands them to a callback.
fn keeps_no_pointer(call: &Tree) -> bool {
    let Some(callee) = call.callee().filter(|callee| callee.foreign) else { return false };
    let has_callback = call.children[1..].iter().any(|operand| {
        operand.all().any(|part| matches!(&part.kind, Kind::Function(named) if !named.foreign))
    });
    let is_known = libc::treatment(&callee.name, 0) != Treatment::ByType;
    !has_callback && (is_known || !call.ty.points())
}

impl Builder<'_> {
    /// Fills in [`vali_model::Memory::interiors`] and [`vali_model::Memory::reinterprets`].
    pub(super) fn note_containers(&mut self, body: &Tree) {
        // Each tree, and whether its parent only uses it on the spot, so that no pointer is handed on.
        let mut stack = vec![(body, false)];
        while let Some((tree, is_used_in_place)) = stack.pop() {
            self.pointers.memory.reinterprets |= reinterprets(self.context.source, tree);
            if let Some(member) = addressed_member(tree).filter(|_| !is_used_in_place) {
                let containers: Vec<_> =
                    member.children.iter().map(|base| self.object_pointer(base)).collect();
                self.pointers.memory.interiors.extend(containers);
            }
            for (index, child) in tree.children.iter().enumerate() {
                let uses_child_in_place = match tree.kind {
                    Kind::Cast => {
                        is_used_in_place || (!tree.writable && !tree.ty.points() && !child.ty.points())
                    }
                    Kind::Call => keeps_no_pointer(tree),
                    Kind::Assign(_) => index == 0,
                    Kind::Subscript | Kind::Member { .. } | Kind::Method(_) | Kind::Unary(_) => true,
                    _ => false,
                };
                stack.push((child, uses_child_in_place));
            }
        }
    }
}
