//! One rank's memory, as the interpreter sees it. The [`ObjectTable`] numbers the objects, and a [`Store`]
//! holds the values that are known in one state. `slicing/aliases.rs` explains alias sets.
//!
//! ```c
//! peers[1].rank = 3;  // an exact object: the write replaces its value
//! peers[i].rank = 4;  // with `i` unknown, the write only ends the value of `rank` in every element
//! *p = 5;             // with `p` unknown, it ends the values in the alias set that `p` points to
//! ```

use vali_model::Expr;

use crate::proof::collections::{Interner, Map};
use crate::proof::slicing::{AliasSet, Need, ObjectRoot, Slice};
use crate::proof::values::{Communicator, Int};

/// The elements of an array from this index on are not told apart.
const MAX_INDEX: i64 = 256;
/// The slot under which a temporary is kept in its frame. No local has it, so it is always live.
const TEMPORARY_SLOT: u32 = u32::MAX;

/// The number of a variable, a field or an array element in an [`ObjectTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object(u32);

/// What is known of an object's value. Where nothing is, the object has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoredValue {
    Int(Int),
    Communicator(Communicator),
    Pointer(Object),
    /// The request of a receive, still in the object where the call that posted it left it.
    Request,
}

/// The array that an object is an element of. A scalar is an array of one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base<'a> {
    /// A variable or an allocation. A local comes with the depth of its frame, and any other with 0.
    Root(ObjectRoot<'a>, usize),
    Field(Object, &'a str),
    /// What this reference parameter is bound to, if that is no variable.
    Temporary(Object),
    /// No object of the program: it counts the communicators that were made from the communicator with this
    /// [`Communicator::lineage`].
    ChildCount(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Address<'a> {
    base: Base<'a>,
    /// `None` stands for any element.
    index: Option<i64>,
}

#[derive(Clone, Copy)]
struct ObjectInfo {
    /// `None` for a count of communicators, and for an object that the pointer analysis has not come across.
    set: Option<AliasSet>,
    /// Every index on the way to it is known, so it is one object and not any of several.
    is_exact: bool,
    /// The slice needs its value.
    is_needed: bool,
    /// For a local or a part of one, the depth of its frame and its slot there.
    local: Option<(usize, u32)>,
}

/// The values that are known in one state, sorted by object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Store(Vec<(Object, StoredValue)>);

/// The fields and indexes that lead from a struct to one of its values, innermost first.
type FieldPath<'a> = Vec<(&'a str, i64)>;

/// The known values in an object, for copying. The value of a scalar has an empty path.
pub type Contents<'a> = Vec<(FieldPath<'a>, StoredValue)>;

/// The objects that an MPI call writes, each with its new value if that is known.
pub type Outputs = Vec<(Object, Option<StoredValue>)>;

impl StoredValue {
    /// A value as an integer, which is any integer if the value is unknown or of another kind.
    pub fn int(value: Option<StoredValue>) -> Int {
        if let Some(StoredValue::Int(int)) = value { int } else { Int::ANY }
    }

    /// `None` for an integer of which nothing is known.
    pub fn of(int: Int) -> Option<StoredValue> {
        (int != Int::ANY).then_some(StoredValue::Int(int))
    }

    /// The value of a literal or a predefined communicator.
    pub fn constant(expr: &Expr) -> Option<StoredValue> {
        match expr {
            Expr::Const(value) => StoredValue::of(Int::of(*value)),
            Expr::CommWorld => Some(StoredValue::Communicator(Communicator::WORLD)),
            Expr::CommSelf => Some(StoredValue::Communicator(Communicator::SELF)),
            _ => None,
        }
    }
}

impl Store {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, object: Object) -> Option<StoredValue> {
        self.0.binary_search_by_key(&object, |entry| entry.0).ok().map(|position| self.0[position].1)
    }

    /// A store that covers both, with integers widened so that repeating this ends.
    pub fn widened(&self, new: &Store) -> Store {
        let widened = |&(object, old): &(Object, StoredValue)| match (old, new.get(object)?) {
            (StoredValue::Int(old), StoredValue::Int(new)) => {
                Some((object, StoredValue::of(old.widened(new))?))
            }
            (old, new) => (old == new).then_some((object, old)),
        };
        Store(self.0.iter().filter_map(widened).collect())
    }
}

/// The objects that one interpreter has come across.
pub struct ObjectTable<'a> {
    slice: &'a Slice<'a>,
    addresses: Interner<Address<'a>>,
    /// What is known about each object, by its number.
    infos: Vec<ObjectInfo>,
    /// Caches each alias set together with those of its fields, sorted.
    with_fields: Map<AliasSet, Vec<AliasSet>>,
}

impl<'a> ObjectTable<'a> {
    pub fn new(slice: &'a Slice<'a>) -> Self {
        ObjectTable { slice, addresses: Interner::default(), infos: Vec::new(), with_fields: Map::default() }
    }

    fn address(&self, object: Object) -> Address<'a> {
        self.addresses[object.0 as usize]
    }

    fn info(&self, object: Object) -> ObjectInfo {
        self.infos[object.0 as usize]
    }

    fn intern(&mut self, base: Base<'a>, index: Option<i64>) -> Object {
        let (number, is_new) = self.addresses.insert_full(Address { base, index });
        if is_new {
            let mut info = self.info_of_array(base);
            info.is_exact &= index.is_some();
            info.is_needed = matches!(base, Base::ChildCount(_))
                || info.set.is_some_and(|set| self.slice.needs(Need::Values(set)));
            self.infos.push(info);
        }
        Object(number as u32)
    }

    /// What all the elements of an array have in common.
    fn info_of_array(&self, base: Base<'a>) -> ObjectInfo {
        let aliases = self.slice.aliases;
        let exact = |set, local| ObjectInfo { set, is_exact: true, is_needed: false, local };
        match base {
            Base::Root(root @ ObjectRoot::Local(_, slot), depth) => {
                exact(aliases.root(root), Some((depth, slot)))
            }
            Base::Root(root, _) => exact(aliases.root(root), None),
            Base::Field(outer, key) => {
                let outer = self.info(outer);
                ObjectInfo { set: outer.set.and_then(|set| aliases.part(set, key)), ..outer }
            }
            Base::Temporary(parameter) => {
                let ObjectInfo { set, local, .. } = self.info(parameter);
                exact(
                    set.and_then(|set| aliases.pointee(set)),
                    local.map(|(depth, _)| (depth, TEMPORARY_SLOT)),
                )
            }
            Base::ChildCount(_) => exact(None, None),
        }
    }

    /// `depth` is that of a local's frame, and 0 for any other root.
    pub fn root(&mut self, root: ObjectRoot<'a>, depth: usize) -> Object {
        self.intern(Base::Root(root, depth), Some(0))
    }

    pub fn field(&mut self, outer: Object, key: &'a str) -> Object {
        self.intern(Base::Field(outer, key), Some(0))
    }

    /// The field of this name, whichever class its key names. It is `None` if the program never uses it.
    pub fn field_named(&mut self, outer: Object, name: &str) -> Option<Object> {
        let mut keys = self.slice.aliases.keys(self.info(outer).set?);
        keys.find(|key| key.rsplit(':').next() == Some(name)).map(|key| self.field(outer, key))
    }

    /// The temporary that a reference parameter is bound to.
    pub fn temporary(&mut self, parameter: Object) -> Object {
        self.intern(Base::Temporary(parameter), Some(0))
    }

    /// The counter of the communicators that were made from the one of this lineage.
    pub fn child_count(&mut self, lineage: u64) -> Object {
        self.intern(Base::ChildCount(lineage), Some(0))
    }

    /// The element that is `offset` places after `object` in its array. Without an offset it is any element.
    pub fn offset(&mut self, object: Object, offset: Option<i64>) -> Object {
        let Address { base, index } = self.address(object);
        let index = index.zip(offset).map(|(index, offset)| index.saturating_add(offset));
        self.intern(base, index.filter(|index| (-MAX_INDEX..MAX_INDEX).contains(index)))
    }

    pub fn is_exact(&self, object: Object) -> bool {
        self.info(object).is_exact
    }

    pub fn is_local(&self, object: Object) -> bool {
        self.info(object).local.is_some()
    }

    /// Whether two objects may be the same, given that an unknown index may be any.
    fn may_alias(&self, first: Object, second: Object) -> bool {
        let (first, second) = (self.address(first), self.address(second));
        let may_share_index = first.index == second.index || first.index.is_none() || second.index.is_none();
        may_share_index
            && match (first.base, second.base) {
                (Base::Field(first_outer, first_key), Base::Field(second_outer, second_key)) => {
                    first_key == second_key && self.may_alias(first_outer, second_outer)
                }
                (first, second) => first == second,
            }
    }

    /// An object, then the struct that it is a field of, and so on outwards.
    fn with_containers(&self, object: Object) -> impl Iterator<Item = Object> {
        std::iter::successors(Some(object), |inner| match self.address(*inner).base {
            Base::Field(outer, _) => Some(outer),
            _ => None,
        })
    }

    /// Ends the values of all that `object` may be or hold. Then it gets `value`, if it is exact and needed.
    pub fn write(&self, store: &mut Store, object: Object, value: Option<StoredValue>) {
        let ObjectInfo { is_exact, is_needed, set, .. } = self.info(object);
        if !is_needed && set.is_some_and(|set| !self.slice.follows(set)) {
            return;
        }
        let is_written = |other: Object| other == object || (!is_exact && self.may_alias(other, object));
        store.0.retain(|(stored, _)| !self.with_containers(*stored).any(is_written));
        if let Some(value) = value.filter(|_| is_exact && is_needed) {
            store.0.insert(store.0.partition_point(|(stored, _)| *stored < object), (object, value));
        }
    }

    /// Ends the values of all objects in `set` and of their fields, for a write that may go to any of them.
    pub fn forget(&mut self, store: &mut Store, set: Option<AliasSet>) {
        let Some(set) = set.filter(|set| self.slice.follows(*set)) else { return };
        let aliases = self.slice.aliases;
        let written =
            self.with_fields.entry(set).or_insert_with(|| aliases.with_fields(set).into_iter().collect());
        store.0.retain(|(stored, _)| {
            self.infos[stored.0 as usize].set.is_none_or(|set| written.binary_search(&set).is_err())
        });
    }

    /// Keeps the values for whose alias set `keeps` holds. The counts of communicators have no set.
    pub fn retain_sets(&self, store: &mut Store, keeps: impl Fn(Option<AliasSet>) -> bool) {
        store.0.retain(|(stored, _)| keeps(self.info(*stored).set));
    }

    /// Of the values of locals, keeps those for whose frame depth and slot `keeps` holds.
    pub fn retain_locals(&self, store: &mut Store, keeps: impl Fn(usize, u32) -> bool) {
        store.0.retain(|(stored, _)| self.info(*stored).local.is_none_or(|(depth, slot)| keeps(depth, slot)));
    }

    /// The known values in `object`. A request is left out, since a copy of one is not followed.
    pub fn contents(&self, store: &Store, object: Object) -> Contents<'a> {
        let with_path = |&(stored, value): &(Object, StoredValue)| {
            let levels = self.with_containers(stored).position(|container| container == object)?;
            let path =
                self.with_containers(stored).take(levels).filter_map(|field| match self.address(field) {
                    Address { base: Base::Field(_, key), index } => Some((key, index?)),
                    _ => None,
                });
            (value != StoredValue::Request).then(|| (path.collect(), value))
        };
        store.0.iter().filter_map(with_path).collect()
    }

    /// Replaces all the values in `object` by `contents`.
    pub fn fill(&mut self, store: &mut Store, object: Object, contents: Contents<'a>) {
        self.write(store, object, None);
        for (path, value) in contents {
            let mut field = object;
            for (key, index) in path.into_iter().rev() {
                field = self.intern(Base::Field(field, key), Some(index));
            }
            self.write(store, field, Some(value));
        }
    }
}
