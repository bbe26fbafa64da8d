//! Walks the declarations of local variables, with their initializers, and brings the variables into scope.

use anyhow::Result;
use vali_front::tree::{Kind, Tree, Type};
use vali_model::Expr;

use super::builder::Builder;
use crate::ir::{AccessKind, NamedObject};

/// The variable of a declaration, and its structured bindings.
fn declared(tree: &Tree) -> impl Iterator<Item = &Tree> {
    [tree].into_iter().chain(&tree.children).filter(|part| matches!(part.kind, Kind::Declaration { .. }))
}

impl Builder<'_> {
    pub(super) fn declaration(&mut self, tree: &Tree) -> Result<()> {
        let Kind::Declaration { variable, initialized } = &tree.kind else { return Ok(()) };
        let initializer = tree.children.last().filter(|_| *initialized);
        if !variable.is_automatic() {
            return self.static_local(tree, initializer);
        }
        // The sizes of a variable-length array are evaluated, but no probe can go into a type.
        let source = self.context.source;
        let in_type = tree.children.len().saturating_sub((*initialized).into());
        let is_size = |part: &&Tree| {
            source.token(source.token_from(part.span.start) - 1) == b"["
                && !matches!(part.kind, Kind::Declaration { .. })
        };
        for size in tree.children[..in_type].iter().filter(is_size) {
            self.opaque(size)?;
        }

        let literals = self.compound_literals;
        self.begin_object(tree, initializer);
        let value = match initializer {
            Some(initializer) if variable.reference && initializer.ty != Type::Void => {
                self.escape_if_bindable(initializer);
                let object = self.named(initializer)?;
                self.add_line(variable.declared);
                self.initialize(tree, initializer);
                self.bind_reference(tree, object);
                return Ok(());
            }
            Some(initializer) => self.value_as(initializer, tree.ty)?,
            // In a template, the type may have a constructor that gives the variable a value.
            None if tree.ty == Type::Dependent => Expr::Unknown,
            None => {
                self.introduce(tree, AccessKind::Declare, Expr::Unknown);
                return Ok(());
            }
        };
        if let Some(initializer) = initializer.filter(|init| self.block().sealed && init.kind != Kind::List) {
            self.start_after(initializer, literals, None);
        }
        self.may_throw |=
            tree.ty == Type::Dependent && initializer.is_none_or(|init| init.kind == Kind::List);
        self.add_line(variable.declared);
        if let Some(initializer) = initializer {
            self.initialize(tree, initializer);
        }
        self.introduce(tree, AccessKind::Write, value);
        Ok(())
    }

    /// Brings a declaration's variables into scope, with a def of this kind.
    fn introduce(&mut self, tree: &Tree, kind: AccessKind, value: Expr) {
        let slot = self.slot(tree);
        self.add_effect(slot, value);
        for part in declared(tree) {
            let Kind::Declaration { variable, .. } = &part.kind else { continue };
            let path = self.path(part);
            self.add_access(path, kind, variable.declared);
            self.variables.make_visible(variable, part.ty);
        }
    }

    /// Declares a variable that gets its value from no expression: in a handler, or in a range-`for`.
    pub(super) fn declare_with_value(&mut self, tree: &Tree) {
        self.introduce(tree, AccessKind::Write, Expr::Unknown);
    }

    /// Binds the reference that `tree` declares to `object`. With no object it is bound to a temporary, and
    /// so is a variable of its own. Structured bindings are parts of the object.
    pub(super) fn bind_reference(&mut self, tree: &Tree, object: Option<NamedObject>) {
        let Some(object) = object else { return self.declare_with_value(tree) };
        for (index, part) in declared(tree).enumerate() {
            let Kind::Declaration { variable, .. } = &part.kind else { continue };
            self.variables
                .aliases
                .insert(variable.declared, if index == 0 { object.clone() } else { object.clone().part() });
            self.variables.make_visible(variable, part.ty);
        }
    }

    /// Walks a `static` or `extern` local. In C nothing runs here, but the initializer may hold addresses.
    fn static_local(&mut self, tree: &Tree, initializer: Option<&Tree>) -> Result<()> {
        let runs = |init: &&Tree| {
            self.context.is_cxx() && init.all().any(|part| matches!(part.kind, Kind::Call | Kind::Operation))
        };
        if let Some(initializer) = initializer.filter(runs) {
            self.opaque_initializer(initializer)?;
        }
        for part in tree.all() {
            match &part.kind {
                Kind::Function(callee) => _ = self.exposed.insert(callee.name.clone()),
                Kind::Variable(_) => self.escape(part),
                _ => {}
            }
        }
        Ok(())
    }
}
