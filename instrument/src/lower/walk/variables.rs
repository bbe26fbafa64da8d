//! Works out which variable an expression names, and notes reads, writes and escapes of variables.
//! An expression such as `s.a[i].b` names the variable `s.a`; see [`VariablePath`].

use anyhow::Result;
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp};
use vali_model::{BinaryOp, Effect, Expr, Slot};

use super::builder::Builder;
use crate::ir::{Access, AccessKind, NamedObject, PrivateCopy, RootVariable, VariablePath, global_key};

impl Builder<'_> {
    /// The object that a variable, or the declaration of one, stands for here. A variable of a system
    /// header gives none.
    pub(super) fn variable(&mut self, tree: &Tree) -> Option<NamedObject> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.kind else { return None };
        let whole =
            |root| Some(NamedObject { path: VariablePath { root, fields: Vec::new() }, is_part: false });
        let variables = &mut self.variables;
        let is_its_copy =
            |copy: &&PrivateCopy| copy.name == variable.name && variable.declared < copy.construct_start;
        if let Some(copy) = variables.copies.iter().rfind(is_its_copy) {
            return whole(copy.root);
        }
        if let Some(named) = variables.aliases.get(&variable.declared) {
            return Some(named.clone());
        }
        if variable.storage == Storage::Foreign {
            return None;
        }
        let is_automatic = variable.storage == Storage::Automatic;
        let is_local = is_automatic && variables.body.contains(&variable.declared);
        whole(*variables.root_of.entry(variable.declared).or_insert_with(|| {
            variables.roots.push(RootVariable {
                name: variable.name.clone(),
                has_value_on_entry: !is_local,
                is_outside: !is_automatic || variable.reference || tree.ty.points(),
                region: self.region.filter(|_| is_local && matches!(tree.kind, Kind::Declaration { .. })),
            });
            variables.roots.len() - 1
        }))
    }

    pub(super) fn path(&mut self, tree: &Tree) -> Option<VariablePath> {
        self.variable(tree).map(|named| named.path)
    }

    /// The slot of an integer or handle variable, or of a declaration of one.
    pub(super) fn slot(&mut self, tree: &Tree) -> Option<Slot> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.bare().kind else {
            return None;
        };
        if !tree.bare().ty.is_followed() || variable.volatile || variable.reference {
            return None;
        }
        match variable.storage {
            Storage::Automatic => self.variables.local_slot(variable).map(Slot::Local),
            Storage::Global { .. } => Some(Slot::Global(global_key(variable, self.context.path))),
            Storage::StaticLocal(_) | Storage::Foreign => None,
        }
    }

    /// Notes that code out of the model's sight may change the variable `tree`, so its value is never known.
    pub(super) fn escape(&mut self, tree: &Tree) {
        match (&tree.bare().kind, &tree.bare().children[..]) {
            // In C++ these expressions are objects too, as in `&(c ? a : b)`.
            (Kind::Conditional, [_, operands @ ..]) | (Kind::Comma | Kind::Pack, operands)
                if tree.writable =>
            {
                for operand in operands {
                    self.escape(operand);
                }
            }
            (Kind::Assign(_) | Kind::Unary(UnaryOp::Step { .. }), [target, ..]) if tree.writable => {
                self.escape(target)
            }
            _ => {
                let slot = self.slot(tree);
                self.escape_slot(slot);
            }
        }
    }

    /// Lets `tree` escape if a non-`const` C++ reference could be bound to it.
    pub(super) fn escape_if_bindable(&mut self, tree: &Tree) {
        if tree.writable {
            self.escape(tree);
        }
    }

    fn escape_slot(&mut self, slot: Option<Slot>) {
        match slot {
            Some(Slot::Local(slot)) => _ = self.variables.escaped.insert(slot),
            Some(Slot::Global(key)) => self.exposed.extend(key.split('@').next().map(String::from)),
            Some(Slot::At(_)) | None => {}
        }
    }

    /// Notes that the current block assigns `value` to `slot`, if there is one.
    pub(super) fn add_effect(&mut self, slot: Option<Slot>, value: Expr) {
        // Threads assign a variable from outside their construct in any order, or assign private copies of
        // it, so such a variable escapes.
        let first_inner_slot = self.region.map_or(0, |region| self.regions[region].first_slot);
        if self.region.is_some() && !matches!(slot, Some(Slot::Local(slot)) if slot >= first_inner_slot) {
            self.escape_slot(slot.clone());
        }
        self.block().effects.extend(slot.map(|slot| Effect { slot, value }));
    }

    /// Notes an access to `path`, if there is one. Inside a condition, a read becomes a test.
    pub(super) fn add_access(&mut self, path: Option<VariablePath>, kind: AccessKind, offset: usize) {
        let Some(path) = path else { return };
        let place = self.place(offset);
        let position = self.block().accesses.len();
        let kind = match &mut self.predicate {
            Some(reads) if kind == AccessKind::Read => {
                reads.push((self.current, position));
                AccessKind::Test
            }
            _ => kind,
        };
        self.block().accesses.push(Access { path, kind, place });
    }

    /// The variable that an lvalue is part of, or that a pointer points into. Evaluates the subscripts
    /// and calls on the way, but doesn't count as a read of the variable itself.
    pub(super) fn object(&mut self, tree: &Tree) -> Result<Option<VariablePath>> {
        Ok(self.named(tree)?.map(|named| named.path))
    }

    /// As [`Self::object`], but it also says whether the object is only a part of the variable.
    pub(super) fn named(&mut self, tree: &Tree) -> Result<Option<NamedObject>> {
        let part = NamedObject::part;
        Ok(match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(_), _) => self.variable(tree),
            (Kind::Call, _) => self.call(tree)?.1,
            (Kind::Cast, [.., inner]) | (Kind::Unary(UnaryOp::Deref), [inner]) => self.named(inner)?,
            (Kind::Unary(UnaryOp::Address), [inner]) => {
                self.escape(inner);
                self.named(inner)?
            }
            (Kind::Unary(UnaryOp::Part), [inner]) => self.named(inner)?.map(part),
            (Kind::Member { name, in_union }, [base]) => self.named(base)?.map(|mut named| {
                named.is_part |= in_union;
                // An anonymous struct has no name, or a description with spaces in it.
                if !named.is_part && !name.is_empty() && !name.contains(' ') {
                    named.path.fields.push(name.clone());
                }
                named
            }),
            (Kind::Subscript | Kind::Binary(BinaryOp::Add | BinaryOp::Sub), [a, b])
                if tree.kind == Kind::Subscript || tree.ty.points() || is_open_pointer(tree, a) =>
            {
                let (base, index) = if b.ty.points() && a.ty != Type::Dependent && a.ty != Type::Other {
                    (b, a)
                } else {
                    (a, b)
                };
                let probed_at_start = self.probed_blocks;
                let named = self.named(base)?;
                let probed_after_base = self.probed_blocks;
                let value = self.value(index)?;
                self.pointers.remember(index, value);
                // If both operands hold probes, those may run in either order.
                self.block().sealed |=
                    probed_at_start != probed_after_base && probed_after_base != self.probed_blocks;
                named.map(part)
            }
            (Kind::Unary(UnaryOp::Step { .. }), [pointer]) if tree.ty.points() => {
                self.assignment(tree, pointer, None)?.0.map(|path| NamedObject { path, is_part: true })
            }
            (Kind::Conditional | Kind::Comma | Kind::Assign(_) | Kind::Unary(_), _) if tree.writable => {
                self.escape(tree);
                self.value(tree).map(|_| None)?
            }
            (Kind::CompoundLiteral, _) => {
                self.compound_literals += 1;
                self.value(tree)?;
                None
            }
            (Kind::Member { .. }, _) => None,
            _ => self.value(tree).map(|_| None)?,
        })
    }
}

/// Whether `sum` is pointer arithmetic on `base`, in a template that leaves its type open.
fn is_open_pointer(sum: &Tree, base: &Tree) -> bool {
    let gives_address = base.callee().is_some_and(|callee| matches!(&*callee.name, "data" | "begin" | "end"));
    sum.ty == Type::Dependent
        && (base.ty.points() || gives_address || base.kind == Kind::Unary(UnaryOp::Address))
}
