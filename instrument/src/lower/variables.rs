//! Which variable an expression names, and the reads and writes of it.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use vali_model::{BinaryOp, Effect, Expr, Slot};

use super::Builder;
use super::blocks::{Access, AccessKind};
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp, Variable};

/// A variable: a declared one, or a field path from one. All of an array or a pointee is one variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    /// Indexes [`Variables::roots`].
    pub root: usize,
    pub fields: Vec<String>,
}

/// An object that an expression names.
#[derive(Clone)]
pub struct Named {
    pub path: Path,
    /// It is an element or a union member, so its fields are not variables of their own.
    part: bool,
}

impl Named {
    pub fn part(self) -> Named {
        Named { part: true, ..self }
    }
}

/// A declared variable, or a thread's private copy of one.
pub struct Root {
    pub name: String,
    pub has_value_on_entry: bool,
    /// It may be, or lead to, storage outside the function's frame.
    pub is_outside: bool,
    /// The OpenMP construct that declares it, or makes the copy.
    pub region: Option<usize>,
}

#[derive(Default)]
pub struct Variables {
    pub roots: Vec<Root>,
    pub slots: u32,
    pub escaped: BTreeSet<u32>,
    /// The parameters and locals in scope, for code of which only the tokens are known.
    pub visible: Vec<Tree>,
    /// The names that OpenMP constructs make private: each with where the construct starts, and its copy.
    pub copies: Vec<(String, usize, usize)>,
    /// A C++ reference is the object that it was bound to.
    pub aliases: HashMap<usize, Named>,
    root_of: HashMap<usize, usize>,
    slot_of: HashMap<usize, (u32, String)>,
    body: Span,
}

/// Tells a file's `static` from those of other files.
pub fn global_key(variable: &Variable, file: &str) -> String {
    let Variable { name, scope, .. } = variable;
    match variable.storage {
        Storage::Global { external: true } if scope.is_empty() => name.clone(),
        Storage::Global { external: true } => format!("{name}@{scope}"),
        _ => format!("{name}@{scope}{file}"),
    }
}

impl Variables {
    pub fn new(parameters: &[(Variable, Type)], body: &Span) -> Variables {
        let mut variables = Variables { body: body.clone(), ..Variables::default() };
        for (parameter, ty) in parameters {
            let slot = variables.new_slot();
            variables.slot_of.insert(parameter.declared, (slot, parameter.name.clone()));
            if !ty.is_followed() || parameter.reference {
                variables.escaped.insert(slot);
            }
            variables.visible.push(Tree::new(Kind::Variable(parameter.clone()), *ty, 0..0, Vec::new()));
        }
        variables
    }

    pub fn new_slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    /// A lambda's capture has none, since it may change between the lambda's statements.
    pub fn own_slot(&mut self, variable: &Variable) -> Option<u32> {
        let known = self.slot_of.get(&variable.declared).map(|(slot, _)| *slot);
        if known.is_some() || !self.body.contains(&variable.declared) {
            return known;
        }
        let slot = self.new_slot();
        self.slot_of.insert(variable.declared, (slot, variable.name.clone()));
        Some(slot)
    }

    /// The slots of the variables that have one of these names.
    pub fn named(&self, names: &[String]) -> impl Iterator<Item = u32> {
        self.slot_of.values().filter(|(_, name)| names.contains(name)).map(|(slot, _)| *slot)
    }

    pub fn name(&self, path: &Path) -> String {
        path.fields.iter().fold(self.roots[path.root].name.clone(), |name, field| format!("{name}.{field}"))
    }

    /// The innermost parameter or local of this name.
    pub fn find(&self, name: &str) -> Option<Tree> {
        let is_it = |tree: &&Tree| matches!(&tree.kind, Kind::Variable(variable) if variable.name == name);
        self.visible.iter().rfind(is_it).cloned()
    }
}

impl Builder<'_> {
    /// What a variable, or the declaration of one, stands for here.
    pub(super) fn variable(&mut self, tree: &Tree) -> Option<Named> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.kind else { return None };
        let whole = |root| Some(Named { path: Path { root, fields: Vec::new() }, part: false });
        let variables = &mut self.variables;
        let is_copied =
            |(name, start, _): &&(String, usize, usize)| *name == variable.name && variable.declared < *start;
        if let Some((.., copy)) = variables.copies.iter().rfind(is_copied) {
            return whole(*copy);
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
            variables.roots.push(Root {
                name: variable.name.clone(),
                has_value_on_entry: !is_local,
                is_outside: !is_automatic || variable.reference || tree.ty.points(),
                region: self.region.filter(|_| is_local && matches!(tree.kind, Kind::Declaration { .. })),
            });
            variables.roots.len() - 1
        }))
    }

    pub(super) fn path(&mut self, tree: &Tree) -> Option<Path> {
        self.variable(tree).map(|named| named.path)
    }

    /// The slot of an expression that is a followed variable, or a declaration of one.
    pub(super) fn slot(&mut self, tree: &Tree) -> Option<Slot> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.bare().kind else {
            return None;
        };
        if !tree.bare().ty.is_followed() || variable.volatile || variable.reference {
            return None;
        }
        match variable.storage {
            Storage::Automatic => self.variables.own_slot(variable).map(Slot::Local),
            Storage::Global { .. } => Some(Slot::Global(global_key(variable, self.context.path))),
            Storage::StaticLocal(_) | Storage::Foreign => None,
        }
    }

    /// From here on, code out of sight may change the variable that `tree` is.
    pub(super) fn escape(&mut self, tree: &Tree) {
        match (&tree.bare().kind, &tree.bare().children[..]) {
            // In C++ these are objects too.
            (Kind::Conditional, [_, operands @ ..]) | (Kind::Comma | Kind::Pack, operands)
                if tree.writable =>
            {
                operands.iter().for_each(|operand| self.escape(operand));
            }
            (Kind::Assign(_) | Kind::Unary(UnaryOp::Step { .. }), [target, ..]) if tree.writable => {
                self.escape(target)
            }
            _ => {
                let slot = self.slot(tree);
                self.forget(slot);
            }
        }
    }

    /// A reference may be bound to `tree`.
    pub(super) fn bind(&mut self, tree: &Tree) {
        if tree.writable {
            self.escape(tree);
        }
    }

    fn forget(&mut self, slot: Option<Slot>) {
        match slot {
            Some(Slot::Local(slot)) => _ = self.variables.escaped.insert(slot),
            Some(Slot::Global(key)) => self.exposed.extend(key.split('@').next().map(String::from)),
            Some(Slot::At(_)) | None => {}
        }
    }

    pub(super) fn set(&mut self, slot: Option<Slot>, value: Expr) {
        // Threads assign what a construct doesn't declare in any order, or assign copies of their own.
        let first_own = self.region.map_or(0, |region| self.regions[region].first_slot);
        if self.region.is_some() && !matches!(slot, Some(Slot::Local(slot)) if slot >= first_own) {
            self.forget(slot.clone());
        }
        self.block().effects.extend(slot.map(|slot| Effect { slot, value }));
    }

    pub(super) fn access(&mut self, path: Option<Path>, kind: AccessKind, offset: usize) {
        let Some(path) = path else { return };
        let (place, position) = (self.place(offset), self.block().accesses.len());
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
    pub(super) fn object(&mut self, tree: &Tree) -> Result<Option<Path>> {
        Ok(self.named(tree)?.map(|named| named.path))
    }

    pub(super) fn named(&mut self, tree: &Tree) -> Result<Option<Named>> {
        let part = Named::part;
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
                named.part |= in_union;
                if !named.part && !name.is_empty() && !name.contains(' ') {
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
                let start = self.probed;
                let named = self.named(base)?;
                let middle = self.probed;
                let value = self.value(index)?;
                self.pointers.remember(index, value);
                self.block().sealed |= start != middle && middle != self.probed;
                named.map(part)
            }
            (Kind::Unary(UnaryOp::Step { .. }), [pointer]) if tree.ty.points() => {
                self.assignment(tree, pointer, None)?.0.map(|path| Named { path, part: true })
            }
            (Kind::Conditional | Kind::Comma | Kind::Assign(_) | Kind::Unary(_), _) if tree.writable => {
                self.escape(tree);
                self.value(tree).map(|_| None)?
            }
            (Kind::CompoundLiteral, _) => {
                self.literals += 1;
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
