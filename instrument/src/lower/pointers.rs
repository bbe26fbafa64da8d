//! The objects that expressions name and the pointers that they give, as expressions of the model.
//!
//! Whatever is not understood here is [`Expr::Unknown`], and `leaks` then gives up on its operands.

use std::collections::{HashMap, HashSet};

use vali_model::{BinaryOp, Expr, Memory, Slot};

use super::Builder;
use super::expressions::{arithmetic, converted, unary};
use super::variables::global_key;
use vali_front::Definition;
use vali_front::tree::{Kind, Storage, Tree, Type, UnaryOp};

#[derive(Default)]
pub struct Pointers {
    pub memory: Memory,
    /// The values that the walk has found for subscripts and items of lists.
    values: HashMap<*const Tree, Expr>,
    /// Where each call leaves its result. For a reference, that is a pointer.
    pub results: HashMap<*const Tree, Slot>,
    /// The expressions whose pointer or object an effect, an argument or a result accounts for.
    taken: HashSet<*const Tree>,
    allocations: HashMap<*const Tree, u32>,
    /// The constructor call that comes next, and its object.
    pub constructing: Option<(*const Tree, Expr)>,
    has_this: bool,
    pub gives_object: bool,
    /// A pointer was too long to spell, so none of the function's can be trusted.
    pub is_lost: bool,
}

impl Pointers {
    pub fn new(definition: &Definition) -> Pointers {
        Pointers {
            has_this: !definition.is_lambda,
            gives_object: definition.gives_object,
            ..Pointers::default()
        }
    }

    pub fn remember(&mut self, tree: &Tree, value: Expr) {
        self.values.insert(tree, value);
    }

    pub fn take(&mut self, tree: &Tree) {
        self.taken.insert(tree);
    }

    pub fn has_taken(&self, tree: &Tree) -> bool {
        self.taken.contains(&(tree as *const Tree))
    }
}

pub fn offset(pointer: Expr, by: Expr) -> Expr {
    match (pointer, by) {
        (Expr::Unknown, _) => Expr::Unknown,
        (pointer, Expr::Const(0)) => pointer,
        (pointer, by) if by.depth() > Expr::MAX_DEPTH / 2 => offset(pointer, Expr::Unknown),
        (pointer, by) => Expr::Offset(Box::new(pointer), Box::new(by)),
    }
}

pub fn field(pointer: Expr, key: &str) -> Expr {
    if pointer == Expr::Unknown { pointer } else { Expr::Field(Box::new(pointer), key.into()) }
}

impl Builder<'_> {
    /// The slot of a variable of any type. That of a reference holds a pointer.
    pub(super) fn storage(&mut self, tree: &Tree) -> Option<Slot> {
        let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &tree.kind else { return None };
        if tree.ty.is_followed() && !variable.reference {
            return self.slot(tree);
        }
        let slot = match variable.storage {
            _ if variable.volatile || tree.ty == Type::Float => return None,
            Storage::Automatic if tree.is_this() && self.pointers.has_this => {
                *self.pointers.memory.this.get_or_insert_with(|| self.variables.new_slot())
            }
            Storage::Automatic => self.variables.own_slot(variable)?,
            Storage::Global { .. } if !variable.reference => {
                let key = global_key(variable, self.context.path);
                self.pointers.memory.globals.insert(key.clone());
                return Some(Slot::Global(key));
            }
            _ => return None,
        };
        self.variables.escaped.insert(slot);
        Some(Slot::Local(slot))
    }

    /// A pointer to the object that `tree` is. For an array, that is one to its first element.
    pub(super) fn address(&mut self, tree: &Tree) -> Expr {
        let address = match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(_), _) if tree.is_this() => Expr::Unknown,
            (Kind::Variable(variable) | Kind::Declaration { variable, .. }, _) => {
                let spell = if variable.reference { Expr::Read } else { Expr::Address };
                self.storage(tree).map_or(Expr::Unknown, spell)
            }
            (Kind::Cast, _) => tree.same_inside().map_or(Expr::Unknown, |inner| self.address(inner)),
            (Kind::Member { .. }, [base]) => match &tree.shape.fields[..] {
                [(key, _)] => field(self.object_pointer(base), key),
                _ => Expr::Unknown,
            },
            (Kind::Subscript | Kind::Unary(UnaryOp::Deref), [first, ..]) => {
                let element =
                    if tree.kind == Kind::Subscript { self.moved(tree) } else { self.pointer_value(first) };
                if tree.shape.is_array { field(element, "") } else { element }
            }
            (Kind::Assign(_) | Kind::Unary(UnaryOp::Step { postfix: false, .. }), [target, ..]) => {
                self.address(target)
            }
            (Kind::Call, _) => match self.result_of(tree) {
                Expr::Read(result) if tree.shape.is_record && !tree.writable => result.address(),
                pointer if tree.writable => pointer,
                _ => Expr::Unknown,
            },
            _ => Expr::Unknown,
        };
        self.bounded(address)
    }

    /// For what stands before `.` or `->`.
    pub(super) fn object_pointer(&mut self, tree: &Tree) -> Expr {
        if tree.ty.points() { self.pointer_value(tree) } else { self.address(tree) }
    }

    /// The value of a pointer, or of an array that decays to one.
    pub(super) fn pointer_value(&mut self, tree: &Tree) -> Expr {
        let value = match (&tree.kind, &tree.children[..]) {
            _ if !tree.leads_on() => Expr::Unknown,
            _ if tree.is_this() => self.storage(tree).map_or(Expr::Unknown, Expr::Read),
            (Kind::Variable(variable), _) if variable.layout.dimensions > 0 => self.address(tree),
            (Kind::Cast, [.., inner]) => match tree.same_inside() {
                Some(inner) => self.pointer_value(inner),
                None if inner
                    .callee()
                    .is_some_and(|to| to.foreign && matches!(&*to.name, "malloc" | "calloc")) =>
                {
                    self.allocation(inner)
                }
                None => Expr::Unknown,
            },
            (Kind::Operation, _) if self.allocates(tree) => self.allocation(tree),
            (Kind::Unary(UnaryOp::Address), [inner]) if !inner.ty.points() || !inner.shape.is_array => {
                self.address(inner)
            }
            (Kind::Binary(_), _) => self.moved(tree),
            (Kind::Unary(UnaryOp::Step { by, postfix }), [inner]) => {
                offset(self.load(inner), Expr::Const(if *postfix { -by } else { 0 }))
            }
            (Kind::Call, _) if !tree.writable => self.result_of(tree),
            (Kind::Member { .. } | Kind::Subscript | Kind::Unary(UnaryOp::Deref), _)
                if tree.shape.is_array =>
            {
                self.address(tree)
            }
            _ => self.load(tree),
        };
        self.bounded(value)
    }

    pub(super) fn load(&mut self, tree: &Tree) -> Expr {
        Slot::at(self.address(tree)).map_or(Expr::Unknown, Expr::Read)
    }

    /// What assigning or passing `tree` hands over, if it is a pointer or a struct.
    pub(super) fn handed_over(&mut self, tree: &Tree) -> Expr {
        match tree.shape.is_record {
            true => Slot::at(self.address(tree)).map_or(Expr::Unknown, Expr::Whole),
            false => self.pointer_value(tree),
        }
    }

    /// The value of an integer: what the walk found, or else what it is without calls and assignments.
    pub(super) fn integer(&mut self, tree: &Tree) -> Expr {
        let key: *const Tree = tree;
        match (&tree.kind, &tree.children[..]) {
            _ if !tree.ty.is_followed() => Expr::Unknown,
            (Kind::Call, _) if tree.writable => self.load(tree),
            (Kind::Call, _) => self.result_of(tree),
            _ if self.pointers.values.contains_key(&key) => self.pointers.values[&key].clone(),
            (Kind::Integer(value), _) => Expr::Const(*value),
            (Kind::Cast, [.., inner]) | (Kind::List, [inner]) => {
                converted(self.integer(inner), inner.ty, tree.ty)
            }
            // What it gives is not what its operand holds afterwards.
            (Kind::Assign(_) | Kind::Unary(UnaryOp::Step { .. }), _) => Expr::Unknown,
            (Kind::Binary(op), [a, b]) => arithmetic(*op, self.integer(a), self.integer(b), tree.ty),
            (Kind::Unary(op @ (UnaryOp::Minus | UnaryOp::Not)), [inner]) => {
                unary(*op, self.integer(inner), tree.ty)
            }
            _ => self.load(tree),
        }
    }

    /// Whether it is a `new` that is not told where to put its object.
    pub(super) fn allocates(&self, tree: &Tree) -> bool {
        let (source, first) = (self.context.source, self.context.source.token_from(tree.span.start));
        tree.kind == Kind::Operation && source.token(first) == b"new" && source.token(first + 1) != b"("
    }

    fn allocation(&mut self, tree: &Tree) -> Expr {
        let next = self.pointers.allocations.len() as u32;
        Expr::Fresh(*self.pointers.allocations.entry(tree).or_insert(next))
    }

    fn result_of(&self, call: &Tree) -> Expr {
        self.pointers.results.get(&(call as *const Tree)).cloned().map_or(Expr::Unknown, Expr::Read)
    }

    fn moved(&mut self, tree: &Tree) -> Expr {
        let Some((base, index)) = tree.base_and_index() else { return Expr::Unknown };
        let by = match self.integer(index) {
            by if tree.kind == Kind::Binary(BinaryOp::Sub) => Expr::binary(BinaryOp::Sub, Expr::Const(0), by),
            by => by,
        };
        offset(self.pointer_value(base), by)
    }

    fn bounded(&mut self, pointer: Expr) -> Expr {
        let is_too_long = pointer.depth() >= Expr::MAX_DEPTH;
        self.pointers.is_lost |= is_too_long;
        if is_too_long { Expr::Unknown } else { pointer }
    }
}
