//! The effects, arguments and results that go through fields, arrays and pointers.
//!
//! What is noted here is `taken`. Inside an OpenMP construct no store is, since threads make them in any order.

use vali_model::mpi::{self, MpiFunction, Role};
use vali_model::{BinaryOp, Effect, Expr, Slot};

use super::Builder;
use super::expressions::{constant, converted};
use super::library::{self, Treatment};
use super::pointers::{field, offset};
use vali_front::tree::{Callee, Dispatch, Kind, Storage, Tree, Type, UnaryOp};
use vali_front::{Definition, shapes};

/// A longer array's initializer is not followed.
const MAX_ITEMS: u64 = 32;

impl Builder<'_> {
    /// Returns whether `address` is known.
    fn store(&mut self, address: Expr, value: Expr) -> bool {
        let slot = Slot::at(address).filter(|_| self.region.is_none());
        slot.map(|slot| self.block().effects.push(Effect { slot, value })).is_some()
    }

    /// An assignment to what is no integer variable. `value` is the new value if it is an integer.
    pub(super) fn assign(&mut self, tree: &Tree, target: &Tree, operand: Option<&Tree>, value: Expr) {
        if !target.ty.is_followed() && target.shape.target == 0 {
            return;
        }
        // A C++ object may use the pointers in its fields out of sight, as when it is destroyed.
        let is_kept = !self.context.is_cxx() || matches!(target.bare().kind, Kind::Variable(_));
        let given =
            operand.filter(|_| is_kept && tree.kind == Kind::Assign(None) && !target.ty.is_followed());
        let value = match (&tree.kind, given, operand) {
            _ if target.ty.is_followed() => value,
            (_, Some(given), _) => self.handed_over(given),
            (Kind::Unary(UnaryOp::Step { by, .. }), ..) => offset(self.load(target), Expr::Const(*by)),
            (Kind::Assign(Some(BinaryOp::Add)), _, Some(by)) => offset(self.load(target), self.integer(by)),
            _ => Expr::Unknown,
        };
        let address = self.address(target);
        if self.store(address, value) {
            [target].into_iter().chain(given).for_each(|tree| self.pointers.take(tree));
        }
    }

    /// Ahead of the initializer of a variable that is no integer.
    pub(super) fn begin_object(&mut self, declared: &Tree, initializer: Option<&Tree>) {
        let Kind::Declaration { variable, .. } = &declared.kind else { return };
        if !variable.reference
            && declared.shape.target != 0
            && (declared.shape.is_record || declared.shape.is_array)
        {
            let address = self.address(declared);
            self.store(offset(address.clone(), Expr::Unknown), Expr::Unknown);
            self.expect_constructor(initializer.filter(|_| declared.shape.is_record), address);
        }
    }

    /// If `made` is a constructor call, it is for the object at `address`.
    pub(super) fn expect_constructor(&mut self, made: Option<&Tree>, address: Expr) {
        let is_constructor = |made: &&Tree| {
            let class = |to: &Callee| !to.name.starts_with("operator") && to.dispatch == Dispatch::Implicit;
            made.shape.is_record && made.callee().is_some_and(class)
        };
        let made = made.map(Tree::bare).filter(is_constructor);
        self.pointers.constructing = made.map(|made| (made as *const Tree, address));
    }

    /// Once the initializer of such a variable has been walked.
    pub(super) fn initialize(&mut self, declared: &Tree, initializer: &Tree) {
        let Kind::Declaration { variable, .. } = &declared.kind else { return };
        let is_stored = match () {
            _ if variable.reference => {
                let (own, object) = (self.storage(declared), self.address(initializer));
                own.is_some_and(|own| self.store(own.address(), object))
            }
            _ if declared.shape.target == 0 => false,
            _ if initializer.kind == Kind::List && (declared.shape.is_array || declared.shape.is_record) => {
                return self.fill(declared, initializer, variable.layout.length);
            }
            _ if declared.shape.is_array || declared.shape.is_record && self.context.is_cxx() => false,
            _ => {
                let (address, value) = (self.address(declared), self.handed_over(initializer));
                self.store(address, value)
            }
        };
        if is_stored {
            self.pointers.take(initializer);
        }
    }

    fn fill(&mut self, declared: &Tree, list: &Tree, length: Option<u64>) {
        let (source, address) = (self.context.source, self.address(declared));
        let token = |item: &Tree, index: usize| source.token(source.token_from(item.span.start) + index);
        let is_designated = |item: &Tree| item.ty == Type::Void;
        let mut stores = Vec::new();
        match (&list.shape.fields[..], length) {
            ([(_, ty)], Some(length @ ..=MAX_ITEMS)) if list.shape.is_array => {
                let items = (0..length as i64).map(|index| (index, list.children.get(index as usize)));
                let items = items.filter(|_| !list.children.iter().any(is_designated));
                stores.extend(
                    items.map(|(index, item)| (offset(address.clone(), Expr::Const(index)), item, *ty)),
                );
            }
            (fields, _) if list.shape.is_record => {
                let mut next = Some(0);
                for item in &list.children {
                    if is_designated(item) {
                        let is_named = |(key, _): &(String, Type)| {
                            key.rsplit(':').next().map(str::as_bytes) == Some(token(item, 1))
                        };
                        let is_plain = token(item, 0) == b"." && token(item, 2) == b"=";
                        next = fields.iter().position(is_named).filter(|_| is_plain);
                    }
                    let value = if is_designated(item) { item.children.last() } else { Some(item) };
                    let own = next.and_then(|next| fields.get(next));
                    stores.extend(own.map(|(key, ty)| (field(address.clone(), key), value, *ty)));
                    next = next.map(|next| next + 1);
                }
            }
            _ => {}
        }
        for (address, item, ty) in stores.into_iter().filter(|(.., ty)| ty.is_followed()) {
            let value = item.map_or(Expr::Const(0), |item| converted(self.integer(item), item.ty, ty));
            self.store(address, value);
        }
    }

    /// A constructor's `name(value)`, for an integer.
    pub(super) fn initialize_member(&mut self, definition: &Definition, value: &Tree) {
        let (source, first) = (self.context.source, self.context.source.token_from(value.span.start));
        let open = if value.kind == Kind::List { first } else { first.saturating_sub(1) };
        let name = String::from_utf8_lossy(source.token(open.saturating_sub(1)));
        let is_member = matches!(source.token(open), b"(" | b"{")
            && matches!(source.token(open.saturating_sub(2)), b":" | b",");
        if is_member && value.ty.is_followed() && !value.writable {
            let class = definition.name.split('<').next_back().filter(|name| !name.contains('>'));
            let class = class.and_then(|name| name.rsplit("::").next()).unwrap_or_default();
            let (this, value) = (self.pointer_value(&Tree::this(0)), self.integer(value));
            self.store(field(this, &shapes::field_key(class, &name)), value);
        }
    }

    /// What a `return` gives, where `value` is what it would as an integer.
    pub(super) fn result(&mut self, returned: &Tree, value: Expr) -> Expr {
        let given = match () {
            _ if self.pointers.gives_object => self.address(returned),
            _ if returned.ty.is_followed() || returned.writable => return value,
            _ if returned.shape.is_record && self.context.is_cxx() => return value,
            _ => self.handed_over(returned),
        };
        self.pointers.take(returned);
        given
    }

    /// Gives a function of the user's its pointers, structs and references. Returns its object.
    pub(super) fn pass(&mut self, call: &Tree, object: Option<&Tree>, values: &mut [Expr]) -> Option<Expr> {
        let hides_references = call.callee().is_some_and(|callee| callee.hides_references);
        for (operand, value) in call.children[1..].iter().zip(values) {
            match () {
                _ if operand.writable && !operand.shape.is_record && !operand.shape.is_array => {
                    *value = self.load(operand)
                }
                _ if operand.shape.target != 0 || operand.leads_on() => *value = self.handed_over(operand),
                // A reference would be bound to a converted copy.
                _ if self.context.is_cxx()
                    && operand.bare().ty != operand.ty
                    && matches!(value, Expr::Read(_)) =>
                {
                    *value = Expr::binary(BinaryOp::Add, std::mem::take(value), Expr::Const(0))
                }
                _ => {}
            }
            if !(hides_references && operand.writable) {
                self.pointers.take(operand);
            }
        }
        object.inspect(|object| self.pointers.take(object));
        object.map(|object| self.object_pointer(object))
    }

    /// Gives an MPI function its pointers. Returns whether it moves `int`s as `MPI_INT`.
    pub(super) fn pass_to_mpi(
        &mut self,
        function: &MpiFunction,
        operands: &[Tree],
        values: &mut [Expr],
    ) -> bool {
        let typed = |index: usize| function.parameters[index].c_type;
        let datatypes =
            || (0..operands.len()).filter(|index| typed(*index) == "MPI_Datatype").map(|i| &operands[i]);
        let is_predefined = datatypes().all(|datatype| {
            datatype
                .all()
                .all(|part| !matches!(&part.kind, Kind::Variable(own) if own.storage != Storage::Foreign))
                && !datatype.all().any(|part| part.kind == Kind::Call)
        });
        let mut moves_ints = datatypes().all(|datatype| self.context.is_int(datatype));
        for index in (0..operands.len()).filter(|index| typed(*index).ends_with('*')) {
            let is_buffer = typed(index).ends_with("void *");
            let pointer = if is_buffer { untyped(&operands[index]) } else { &operands[index] };
            let is_one = is_predefined && operands.get(index + 1).and_then(constant) == Some(1);
            let is_scattered = function.is_collective()
                && !matches!(function.name, "MPI_Bcast" | "MPI_Allreduce" | "MPI_Reduce");
            let is_one = is_one && !is_scattered;
            let spills = is_buffer && !is_one && enclosing(pointer).is_some();
            moves_ints &= !is_buffer || (pointer.shape.has_ints && !spills);
            // A buffer that is filled while the program goes on has no value to rely on.
            let role = function.parameters[index].role;
            let is_filled_later = function.position(Role::NewRequest).is_some()
                && matches!(
                    role,
                    Role::ReceiveBuffer | Role::ReplaceBuffer | Role::Outcome | Role::InOut | Role::Result
                );
            values[index] = if spills { self.spilled(pointer) } else { self.pointer_value(pointer) };
            if self.region.is_some() && !typed(index).starts_with("const") || is_filled_later {
                self.pointers.memory.leaks.insert(values[index].clone());
            }
            self.pointers.take(pointer);
        }
        moves_ints && function.kind != mpi::Kind::Local
    }

    /// A library function that keeps no pointer only ends the values that it may overwrite.
    pub(super) fn pass_to_library(&mut self, call: &Tree, name: &str) {
        if name == "realloc" || call.ty.points() && self.discarded != call.span {
            return;
        }
        for (index, operand) in call.children[1..].iter().enumerate() {
            let pointer = untyped(operand);
            let is_understood = match library::treatment(name, index, true) {
                _ if !pointer.leads_on() || pointer.writable => false,
                Treatment::ByType => false,
                // It may copy the pointers that it reads.
                Treatment::Reads => pointer.shape.has_ints,
                Treatment::Ignores => true,
                Treatment::Writes | Treatment::ReadsAndWrites => {
                    let spills = !name.contains("scanf") && enclosing(pointer).is_some();
                    let start = if spills { self.spilled(pointer) } else { self.pointer_value(pointer) };
                    (pointer.shape.has_ints || !self.context.is_cxx() || name.starts_with("mem"))
                        && self.store(offset(start, Expr::Unknown), Expr::Unknown)
                }
            };
            if is_understood {
                self.pointers.take(pointer);
            }
        }
    }

    /// Programs do hand over the address of one field to fill those after it too.
    fn spilled(&mut self, pointer: &Tree) -> Expr {
        enclosing(pointer).map_or(Expr::Unknown, |record| self.object_pointer(record))
    }
}

/// A pointer before its conversion to `void *` or `char *`.
fn untyped(tree: &Tree) -> &Tree {
    match (&tree.kind, tree.children.last()) {
        (Kind::Cast, Some(inner)) if !tree.leads_on() && inner.ty.points() => untyped(inner),
        _ => tree,
    }
}

/// For `&s.field` and `&p->field`, `s` or `p`.
fn enclosing(pointer: &Tree) -> Option<&Tree> {
    let member =
        pointer.bare().children.first().filter(|_| pointer.bare().kind == Kind::Unary(UnaryOp::Address))?;
    let is_scalar = matches!(member.bare().kind, Kind::Member { .. }) && !member.shape.is_record;
    member.bare().children.first().filter(|_| is_scalar)
}
