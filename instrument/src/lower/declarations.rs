//! The declarations of locals.

use anyhow::Result;
use vali_model::Expr;

use super::Builder;
use super::blocks::AccessKind;
use super::variables::Named;
use vali_front::tree::{Kind, Tree, Type};

/// The variable of a declaration, and its structured bindings.
fn declared(tree: &Tree) -> impl Iterator<Item = &Tree> {
    [tree].into_iter().chain(&tree.children).filter(|part| matches!(part.kind, Kind::Declaration { .. }))
}

impl Builder<'_> {
    pub(super) fn declaration(&mut self, tree: &Tree) -> Result<()> {
        let Kind::Declaration { variable, initialized } = &tree.kind else { return Ok(()) };
        let initializer = tree.children.last().filter(|_| *initialized);
        if !variable.is_automatic() {
            return self.lasting(tree, initializer);
        }
        let (source, in_type) =
            (self.context.source, tree.children.len().saturating_sub((*initialized).into()));
        let is_size = |part: &&Tree| {
            source.token(source.token_from(part.span.start) - 1) == b"["
                && !matches!(part.kind, Kind::Declaration { .. })
        };
        tree.children[..in_type].iter().filter(is_size).try_for_each(|size| self.opaque(size))?;

        let literals = self.literals;
        self.begin_object(tree, initializer);
        let value = match initializer {
            Some(initializer) if variable.reference && initializer.ty != Type::Void => {
                self.bind(initializer);
                let object = self.named(initializer)?;
                self.line(variable.declared);
                self.initialize(tree, initializer);
                self.refer(tree, object);
                return Ok(());
            }
            Some(initializer) => self.value_as(initializer, tree.ty)?,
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
        self.line(variable.declared);
        initializer.into_iter().for_each(|initializer| self.initialize(tree, initializer));
        self.introduce(tree, AccessKind::Write, value);
        Ok(())
    }

    /// Brings a declaration's variables into scope, with a def of this kind.
    fn introduce(&mut self, tree: &Tree, kind: AccessKind, value: Expr) {
        let slot = self.slot(tree);
        self.set(slot, value);
        for part in declared(tree) {
            let Kind::Declaration { variable, .. } = &part.kind else { continue };
            let path = self.path(part);
            self.access(path, kind, variable.declared);
            self.variables.visible.push(Tree::new(
                Kind::Variable(variable.clone()),
                part.ty,
                0..0,
                Vec::new(),
            ));
        }
    }

    /// For a variable that gets a value from no expression: in a handler, or in a range-`for`.
    pub(super) fn give_value(&mut self, tree: &Tree) {
        self.introduce(tree, AccessKind::Write, Expr::Unknown);
    }

    /// Binds a reference to `object`, or else to a temporary, which makes it a variable of its own.
    pub(super) fn refer(&mut self, tree: &Tree, object: Option<Named>) {
        let Some(object) = object else { return self.give_value(tree) };
        for (index, part) in declared(tree).enumerate() {
            let Kind::Declaration { variable, .. } = &part.kind else { continue };
            self.variables
                .aliases
                .insert(variable.declared, if index == 0 { object.clone() } else { object.clone().part() });
            self.variables.visible.push(Tree::new(
                Kind::Variable(variable.clone()),
                part.ty,
                0..0,
                Vec::new(),
            ));
        }
    }

    /// A `static` local. In C nothing runs here, but the initializer may hold addresses.
    fn lasting(&mut self, tree: &Tree, initializer: Option<&Tree>) -> Result<()> {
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
