//! Adds the effects that go through fields, arrays and pointers, such as `s.n = 3` or `int a[2] = {1, 2}`.
//!
//! A pointer that such an effect accounts for is marked, and `escapes` gives up on all others. No store is
//! noted inside an OpenMP construct, since threads make them in any order.

use vali_front::tree::{Callee, Dispatch, Kind, Tree, Type, UnaryOp};
use vali_front::{Definition, shapes};
use vali_model::{BinaryOp, Effect, Expr, Slot};

use super::builder::Builder;
use super::pointers::{field, offset};
use crate::lower::syntax::arithmetic::converted;

/// A longer array's initializer is not followed.
const MAX_ITEMS: u64 = 32;

impl Builder<'_> {
    /// Notes a store of `value` at `address`, and says whether it did. It does not if the address is unknown,
    /// or inside an OpenMP construct.
    pub(super) fn store(&mut self, address: Expr, value: Expr) -> bool {
        let Some(slot) = Slot::at(address).filter(|_| self.region.is_none()) else { return false };
        self.block().effects.push(Effect { slot, value });
        true
    }

    /// Notes the assignment `tree` to a `target` that is no plain integer variable. `value` is the new value
    /// if the target is an integer.
    pub(super) fn assign(&mut self, tree: &Tree, target: &Tree, operand: Option<&Tree>, value: Expr) {
        if !target.ty.is_followed() && target.shape.target == 0 {
            return;
        }
        // A C++ object may use the pointers in its fields out of sight, as when it is destroyed.
        let is_tracked = !self.context.is_cxx() || matches!(target.bare().kind, Kind::Variable(_));
        let assigned =
            operand.filter(|_| is_tracked && tree.kind == Kind::Assign(None) && !target.ty.is_followed());
        let value = match (&tree.kind, assigned, operand) {
            _ if target.ty.is_followed() => value,
            (_, Some(assigned), _) => self.copied_value(assigned),
            (Kind::Unary(UnaryOp::Step { by, .. }), ..) => offset(self.load(target), Expr::Const(*by)),
            (Kind::Assign(Some(BinaryOp::Add)), _, Some(by)) => offset(self.load(target), self.integer(by)),
            _ => Expr::Unknown,
        };
        let address = self.address(target);
        if self.store(address, value) {
            self.pointers.account_for(target);
            if let Some(assigned) = assigned {
                self.pointers.account_for(assigned);
            }
        }
    }

    /// Ends all earlier values in a struct or array that is being declared. Call it before walking the
    /// initializer.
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

    /// If `made` is a constructor call, notes that it builds the object at `address`.
    pub(super) fn expect_constructor(&mut self, made: Option<&Tree>, address: Expr) {
        let is_constructor = |made: &&Tree| {
            let is_class = |callee: &Callee| {
                !callee.name.starts_with("operator") && callee.dispatch == Dispatch::Implicit
            };
            made.shape.is_record && made.callee().is_some_and(is_class)
        };
        let made = made.map(Tree::bare).filter(is_constructor);
        self.pointers.constructing = made.map(|made| (made as *const Tree, address));
    }

    /// Notes what the initializer stores in a reference, pointer, struct or array. Call it after walking the
    /// initializer.
    pub(super) fn initialize(&mut self, declared: &Tree, initializer: &Tree) {
        let Kind::Declaration { variable, .. } = &declared.kind else { return };
        let is_stored = match () {
            _ if variable.reference => {
                let reference = self.storage(declared);
                let object = self.address(initializer);
                reference.is_some_and(|reference| self.store(reference.address(), object))
            }
            _ if declared.shape.target == 0 => false,
            _ if initializer.kind == Kind::List && (declared.shape.is_array || declared.shape.is_record) => {
                return self.store_list(declared, initializer, variable.layout.length);
            }
            _ if declared.shape.is_array || declared.shape.is_record && self.context.is_cxx() => false,
            _ => {
                let address = self.address(declared);
                let value = self.copied_value(initializer);
                self.store(address, value)
            }
        };
        if is_stored {
            self.pointers.account_for(initializer);
        }
    }

    /// Stores the integers of an initializer list. `length` is that of an array, whose missing items are 0.
    fn store_list(&mut self, declared: &Tree, list: &Tree, length: Option<u64>) {
        let source = self.context.source;
        let address = self.address(declared);
        let token = |item: &Tree, index: usize| source.token(source.token_from(item.span.start) + index);
        // clang gives a designated initializer, such as `.n = 1`, no type.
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
                    if let Some((key, ty)) = next.and_then(|next| fields.get(next)) {
                        stores.push((field(address.clone(), key), value, *ty));
                    }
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

    /// Notes the store of a constructor's member initializer `name(value)`, if the member is an integer. The
    /// tree holds only the value, so the name comes from the tokens ahead of it.
    pub(super) fn initialize_member(&mut self, definition: &Definition, value: &Tree) {
        let source = self.context.source;
        let first = self.context.source.token_from(value.span.start);
        let open = if value.kind == Kind::List { first } else { first.saturating_sub(1) };
        let name = String::from_utf8_lossy(source.token(open.saturating_sub(1)));
        let is_member = matches!(source.token(open), b"(" | b"{")
            && matches!(source.token(open.saturating_sub(2)), b":" | b",");
        if is_member && value.ty.is_followed() && !value.writable {
            let class = definition.name.split('<').next_back().filter(|name| !name.contains('>'));
            let class = class.and_then(|name| name.rsplit("::").next()).unwrap_or_default();
            let this = self.pointer_value(&Tree::this(0));
            let value = self.integer(value);
            self.store(field(this, &shapes::field_key(class, &name)), value);
        }
    }

    /// What `return returned;` gives the caller. `value` is its value as an integer.
    pub(super) fn returned_value(&mut self, returned: &Tree, value: Expr) -> Expr {
        let given = match () {
            _ if self.pointers.gives_object => self.address(returned),
            _ if returned.ty.is_followed() || returned.writable => return value,
            _ if returned.shape.is_record && self.context.is_cxx() => return value,
            _ => self.copied_value(returned),
        };
        self.pointers.account_for(returned);
        given
    }
}
