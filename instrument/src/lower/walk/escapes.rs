//! Escape analysis: finds the pointers that go where the model doesn't show, and lists them in
//! [`Memory::escaped_pointers`]. Proofs know no value behind such a pointer. It runs after the walk, and is
//! conservative: every use of a pointer lets it escape, unless the walk accounted for that use or it is known
//! to be harmless.

use vali_front::lexer::Span;
use vali_front::tree::{Dispatch, Kind, Tree, Type, UnaryOp};
use vali_front::{Definition, Source};
use vali_model::{BinaryOp, Expr, Memory, Slot};

use super::builder::Builder;
use crate::lower::syntax::type_effects;

/// Whether `parent` only reads or tests its child at `index`, or stands for the same memory itself.
fn is_harmless(source: &Source, parent: &Tree, index: usize) -> bool {
    let child = &parent.children[index];
    match &parent.kind {
        Kind::Cast => {
            let is_read = !parent.writable && !child.ty.points() && !child.shape.is_record;
            // A cast to `void` drops its operand. A designated initializer has no type either, but no
            // parenthesis.
            let is_dropped =
                parent.ty == Type::Void && source.token(source.token_from(parent.span.start)) == b"(";
            is_read || is_dropped || parent.ty == Type::Bool || parent.operand_of_trivial_cast().is_some()
        }
        Kind::Member { .. } => !parent.shape.fields.is_empty(),
        Kind::Subscript | Kind::Unary(UnaryOp::Deref) => child.points_to_followed() || child.ty.is_followed(),
        Kind::Unary(UnaryOp::Address) => parent.points_to_followed() && !child.shape.is_array,
        Kind::Binary(BinaryOp::Add | BinaryOp::Sub) => parent.ty != Type::Dependent,
        Kind::Binary(op) => op.compares(),
        Kind::Unary(UnaryOp::Not)
        | Kind::And
        | Kind::Or
        | Kind::If
        | Kind::While
        | Kind::Do
        | Kind::For { .. } => true,
        Kind::Compound | Kind::Label(_) | Kind::Case | Kind::Default | Kind::Declarations | Kind::Headed => {
            true
        }
        Kind::Conditional | Kind::Comma => index == 0,
        _ => false,
    }
}

impl Builder<'_> {
    /// Gives the function's [`Memory`], with all its escaped pointers.
    pub fn finish_memory(&mut self, definition: &Definition, body: &Tree) -> Memory {
        let source = self.context.source;
        for initializer in &definition.initializers {
            self.note_escape_of(initializer, false);
        }
        let mut stack: Vec<_> = definition.initializers.iter().chain([body]).collect();
        while let Some(tree) = stack.pop() {
            if !matches!(tree.kind, Kind::Inert(_)) {
                self.find_escapes_at(definition, tree);
                stack.extend(&tree.children);
            }
        }
        self.note_containers(body);
        for span in type_effects::find(source, &definition.span, body) {
            self.escape_names(&span);
        }
        // A function that `__attribute__((cleanup))` names gets a variable's address with no call in the
        // tree.
        let cleans_up = source.tokens_in(&body.span).any(|at| {
            matches!(source.token(at), b"cleanup" | b"__cleanup__") && source.token(at - 1) == b"("
        });
        if self.pointers.is_lost || cleans_up {
            for tree in
                body.all().filter(|tree| matches!(tree.kind, Kind::Variable(_) | Kind::Declaration { .. }))
            {
                self.note_escape_of(tree, true);
            }
        }
        let references = (0..).zip(&definition.parameters).filter(|(_, (variable, _))| variable.reference);
        let mut memory = std::mem::take(&mut self.pointers.memory);
        // An integer variable that has not escaped is safe whatever is done with it here.
        let is_safe = |slot: &u32| !self.variables.escaped.contains(slot);
        memory.escaped_pointers.retain(|pointer| {
            *pointer != Expr::Unknown && !matches!(pointer, Expr::Address(Slot::Local(slot)) if is_safe(slot))
        });
        memory.receivers.remove(&Expr::Unknown);
        memory.interiors.remove(&Expr::Unknown);
        Memory {
            references: references.map(|(slot, _)| slot).collect(),
            constructs: definition.is_constructor,
            ..memory
        }
    }

    /// Notes what escapes at the top of `parent`, through the way in which it uses its children.
    fn find_escapes_at(&mut self, definition: &Definition, parent: &Tree) {
        let source = self.context.source;
        self.escape_unseen(parent);
        self.escape_bindings(parent);
        self.escape_open_parameter(definition, parent);
        if let (Kind::Unary(UnaryOp::Address), [inner]) = (&parent.kind, &parent.children[..])
            && inner.shape.is_record
        {
            self.pointers
                .memory
                .embedded
                .extend(inner.bare().shape.fields.iter().map(|(key, _)| key.clone()));
        }
        if let Some(object) = indirect_receiver(source, parent) {
            self.receive_unseen(object);
        }
        // The last statement of a statement expression gives its value, which the model doesn't follow.
        if let (Kind::Statements, [block]) = (&parent.kind, &parent.children[..])
            && let Some(value) = block.children.last()
        {
            self.note_escape_of(value, false);
        }
        for (index, child) in parent.children.iter().enumerate() {
            let is_target = match parent.kind {
                Kind::Assign(_) | Kind::Unary(UnaryOp::Step { .. }) => index == 0,
                _ => matches!(parent.kind, Kind::Unary(UnaryOp::Address) | Kind::Assembly),
            };
            if !self.pointers.is_accounted_for(child) && !is_harmless(source, parent, index) {
                self.note_escape_of(child, is_target);
            }
        }
    }

    /// Marks as escaped every variable that is named in `span`, since code without a tree may change or call
    /// it.
    fn escape_names(&mut self, span: &Span) {
        let names = Vec::from_iter(self.context.source.names(span));
        for slot in Vec::from_iter(self.variables.slots_named(&names)) {
            self.variables.escaped.insert(slot);
            self.pointers.memory.escaped_pointers.insert(Expr::Address(Slot::Local(slot)));
        }
        self.exposed.extend(names);
    }

    /// Notes that a method of the user's gets `object`, by a call that the model doesn't show.
    pub(super) fn receive_unseen(&mut self, object: &Tree) {
        let pointer = self.object_pointer(object);
        self.pointers.memory.receivers.insert(pointer);
        self.pointers.account_for(object);
    }

    /// Marks as escaped what `tree` points to, and `tree` itself if it may be written. `is_target` says that
    /// it is used as an object, which C's trees don't show.
    fn note_escape_of(&mut self, tree: &Tree, is_target: bool) {
        let is_array_field = tree.shape.is_array && matches!(tree.kind, Kind::Member { .. });
        // What a template leaves open may be integers to its callers.
        let is_open = tree.ty == Type::Dependent || (is_array_field && self.context.is_cxx());
        let is_followed = tree.ty.is_followed() || tree.shape.target != 0 || is_open;
        if is_followed && (is_target || tree.writable) {
            let address = self.address(tree);
            self.pointers.memory.escaped_pointers.insert(address);
        }
        let pointer = match self.copied_value(tree) {
            Expr::Whole(slot) => slot.address(),
            pointer => pointer,
        };
        self.pointers.memory.escaped_pointers.insert(pointer);
    }

    /// Where the tree leaves code out, any variable that its tokens name may be used in any way.
    fn escape_unseen(&mut self, tree: &Tree) {
        let source = self.context.source;
        let is_placement_new = tree.kind == Kind::Operation && tree.ty.points() && !self.allocates(tree);
        if tree.kind == Kind::Hidden || is_placement_new {
            let names = Vec::from_iter(source.names(&tree.span));
            let slots = Vec::from_iter(self.variables.slots_named(&names));
            let escaped = slots.iter().map(|slot| Expr::Address(Slot::Local(*slot)));
            let this = self.storage(&Tree::this(0));
            self.pointers.memory.escaped_pointers.extend(escaped.chain(this.map(Expr::Read)));
            // `new (&x) int` writes `x`.
            let is_new = |at: &usize| source.token(*at) == b"new" && source.token(at + 1) == b"(";
            if let Some(new) = source.tokens_in(&tree.span).find(is_new) {
                let place = Vec::from_iter(source.names(&source.span_of(new + 1..source.closing(new + 1))));
                self.variables.escaped.extend(Vec::from_iter(self.variables.slots_named(&place)));
                self.exposed.extend(place);
            }
        }
    }

    /// Marks as escaped a parameter whose type a template leaves open. Its callers may know that it leads to
    /// integers, but the template's own model shows none of its writes to them.
    fn escape_open_parameter(&mut self, definition: &Definition, tree: &Tree) {
        let Kind::Variable(variable) = &tree.kind else { return };
        if !tree.ty.is_followed() && tree.ty != Type::Float && tree.shape.target == 0 {
            let slot = definition
                .parameters
                .iter()
                .position(|(parameter, _)| parameter.declared == variable.declared);
            self.pointers
                .memory
                .escaped_pointers
                .extend(slot.map(|slot| Expr::Address(Slot::Local(slot as u32))));
        }
    }

    /// Marks as escaped a declaration with structured bindings. Each is another name for a part of the
    /// object, and the model doesn't say which.
    fn escape_bindings(&mut self, tree: &Tree) {
        let is_declaration = |tree: &Tree| matches!(tree.kind, Kind::Declaration { .. });
        if is_declaration(tree) && tree.children.iter().any(is_declaration) {
            for part in [tree].into_iter().chain(&tree.children) {
                self.escape(part);
                self.note_escape_of(part, true);
            }
        }
    }
}

/// The object of a virtual call, of one through a pointer to a method, or of the destructor that `delete`
/// calls.
fn indirect_receiver<'t>(source: &Source, call: &'t Tree) -> Option<&'t Tree> {
    if let (Kind::Operation, [deleted]) = (&call.kind, &call.children[..]) {
        let first = source.token_from(call.span.start);
        return (source.token(first) == b"delete" && source.token(first + 1) != b"[").then_some(deleted);
    }
    let target = call.children.first().filter(|_| call.kind == Kind::Call)?.bare();
    match (&target.kind, &target.children[..]) {
        (Kind::Method(callee), [object]) if callee.dispatch == Dispatch::Virtual && !callee.foreign => {
            Some(object)
        }
        (Kind::Builtin, [object, method]) => {
            source.text(object.span.end..method.span.start).contains(&b'*').then_some(object)
        }
        _ => None,
    }
}
