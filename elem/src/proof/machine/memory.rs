//! The objects of one rank, and what is known of their values.

use vali_model::Expr;

use crate::proof::scene::{Alias, Need, Root, Slice};
use crate::proof::values::{Comm, Int};
use crate::proof::{Map, Numbering};

/// Later elements of an array are not told apart.
const MAX_INDEX: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Int(Int),
    Comm(Comm),
    Pointer(Object),
    /// The request of a receive, where the call that posted it left it.
    Posted,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base<'a> {
    /// With the depth of its frame, or 0.
    Root(Root<'a>, usize),
    Field(Object, &'a str),
    /// What a reference parameter is bound to, if that is no variable.
    Temporary(Object),
    /// How many communicators have been made from that of this lineage.
    Children(u64),
}

/// Every object is an element of an array, if only of one. The index may be unknown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Spelling<'a>(Base<'a>, Option<i64>);

#[derive(Clone, Copy)]
struct Traits {
    set: Option<Alias>,
    is_exact: bool,
    is_followed: bool,
    /// The depth of the frame that it is in, and its slot there.
    local: Option<(usize, u32)>,
}

/// The values that are known, by object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cells(Vec<(Object, Value)>);

/// The values in an object, each with the fields and indexes that lead to it.
pub type Contents<'a> = Vec<(Vec<(&'a str, i64)>, Value)>;

impl Value {
    pub fn int(value: Option<Value>) -> Int {
        if let Some(Value::Int(int)) = value { int } else { Int::ANY }
    }

    pub fn of(int: Int) -> Option<Value> {
        (int != Int::ANY).then_some(Value::Int(int))
    }

    pub fn constant(expr: &Expr) -> Option<Value> {
        match expr {
            Expr::Const(value) => Value::of(Int::of(*value)),
            Expr::CommWorld => Some(Value::Comm(Comm::WORLD)),
            Expr::CommSelf => Some(Value::Comm(Comm::OWN)),
            _ => None,
        }
    }
}

impl Cells {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, object: Object) -> Option<Value> {
        self.0.binary_search_by_key(&object, |cell| cell.0).ok().map(|index| self.0[index].1)
    }

    /// What holds in both, with bounds that settle.
    pub fn widened(&self, new: &Cells) -> Cells {
        let widened = |&(object, old): &(Object, Value)| match (old, new.get(object)?) {
            (Value::Int(old), Value::Int(new)) => Some((object, Value::of(old.widened(new))?)),
            (old, new) => (old == new).then_some((object, old)),
        };
        Cells(self.0.iter().filter_map(widened).collect())
    }
}

pub struct Memory<'a> {
    slice: &'a Slice<'a>,
    spellings: Numbering<Spelling<'a>>,
    traits: Vec<Traits>,
    within: Map<Alias, Vec<Alias>>,
}

impl<'a> Memory<'a> {
    pub fn new(slice: &'a Slice<'a>) -> Self {
        Memory { slice, spellings: Numbering::default(), traits: Vec::new(), within: Map::default() }
    }

    fn spelling(&self, object: Object) -> Spelling<'a> {
        self.spellings[object.0 as usize]
    }

    fn traits(&self, object: Object) -> Traits {
        self.traits[object.0 as usize]
    }

    fn object(&mut self, base: Base<'a>, index: Option<i64>) -> Object {
        let (number, is_new) = self.spellings.insert_full(Spelling(base, index));
        if is_new {
            let aliases = self.slice.aliases;
            let plain = |set, local| Traits { set, is_exact: true, is_followed: false, local };
            let inside = |outer: Traits, set: Option<Alias>| Traits { set, ..outer };
            let mut traits = match base {
                Base::Root(root @ Root::Local(_, slot), depth) => {
                    plain(aliases.root(root), Some((depth, slot)))
                }
                Base::Root(root, _) => plain(aliases.root(root), None),
                Base::Field(outer, key) => {
                    inside(self.traits(outer), self.traits(outer).set.and_then(|set| aliases.part(set, key)))
                }
                Base::Temporary(outer) => {
                    let Traits { set, local, .. } = self.traits(outer);
                    plain(set.and_then(|set| aliases.pointee(set)), local.map(|(depth, _)| (depth, u32::MAX)))
                }
                Base::Children(_) => plain(None, None),
            };
            traits.is_exact &= index.is_some();
            traits.is_followed = matches!(base, Base::Children(_))
                || traits.set.is_some_and(|set| self.slice.needs(Need::Values(set)));
            self.traits.push(traits);
        }
        Object(number as u32)
    }

    pub fn root(&mut self, root: Root<'a>, depth: usize) -> Object {
        self.object(Base::Root(root, depth), Some(0))
    }

    pub fn field(&mut self, outer: Object, key: &'a str) -> Object {
        self.object(Base::Field(outer, key), Some(0))
    }

    /// The field of this name, whichever class its key names.
    pub fn field_named(&mut self, outer: Object, name: &str) -> Option<Object> {
        let mut keys = self.slice.aliases.keys(self.traits(outer).set?);
        keys.find(|key| key.rsplit(':').next() == Some(name)).map(|key| self.field(outer, key))
    }

    pub fn temporary(&mut self, parameter: Object) -> Object {
        self.object(Base::Temporary(parameter), Some(0))
    }

    pub fn children(&mut self, lineage: u64) -> Object {
        self.object(Base::Children(lineage), Some(0))
    }

    pub fn moved(&mut self, object: Object, by: Option<i64>) -> Object {
        let Spelling(base, index) = self.spelling(object);
        let index = index.zip(by).map(|(index, by)| index.saturating_add(by));
        self.object(base, index.filter(|index| (-MAX_INDEX..MAX_INDEX).contains(index)))
    }

    pub fn is_exact(&self, object: Object) -> bool {
        self.traits(object).is_exact
    }

    pub fn is_local(&self, object: Object) -> bool {
        self.traits(object).local.is_some()
    }

    fn may_be(&self, a: Object, b: Object) -> bool {
        let (Spelling(a, i), Spelling(b, j)) = (self.spelling(a), self.spelling(b));
        (i == j || i.is_none() || j.is_none())
            && match (a, b) {
                (Base::Field(a, x), Base::Field(b, y)) => x == y && self.may_be(a, b),
                _ => a == b,
            }
    }

    /// An object, then those that it is a field of.
    fn outwards(&self, object: Object) -> impl Iterator<Item = Object> {
        let outer =
            |own: &Object| if let Base::Field(outer, _) = self.spelling(*own).0 { Some(outer) } else { None };
        std::iter::successors(Some(object), outer)
    }

    /// Ends the values of all that `object` may hold, then gives it `value`.
    pub fn write(&self, cells: &mut Cells, object: Object, value: Option<Value>) {
        let Traits { is_exact, is_followed, set, .. } = self.traits(object);
        if !is_followed && set.is_some_and(|set| !self.slice.holds(set)) {
            return;
        }
        let is_it = |own: Object| own == object || (!is_exact && self.may_be(own, object));
        cells.0.retain(|(cell, _)| !self.outwards(*cell).any(is_it));
        if let Some(value) = value.filter(|_| is_exact && is_followed) {
            cells.0.insert(cells.0.partition_point(|cell| cell.0 < object), (object, value));
        }
    }

    /// For a write to some object of `set`.
    pub fn forget(&mut self, cells: &mut Cells, set: Option<Alias>) {
        let Some(set) = set.filter(|set| self.slice.holds(*set)) else { return };
        let aliases = self.slice.aliases;
        let sets = self.within.entry(set).or_insert_with(|| aliases.within(set).into_iter().collect());
        let traits = &self.traits;
        cells.0.retain(|(cell, _)| {
            traits[cell.0 as usize].set.is_none_or(|own| sets.binary_search(&own).is_err())
        });
    }

    /// Keeps the cells for whose set `keeps` holds. Counts of communicators have no set.
    pub fn retain_sets(&self, cells: &mut Cells, keeps: impl Fn(Option<Alias>) -> bool) {
        cells.0.retain(|(cell, _)| keeps(self.traits(*cell).set));
    }

    /// Of the cells in frames, keeps those for whose depth and slot `keeps` holds.
    pub fn retain_locals(&self, cells: &mut Cells, keeps: impl Fn(usize, u32) -> bool) {
        cells.0.retain(|(cell, _)| self.traits(*cell).local.is_none_or(|(depth, slot)| keeps(depth, slot)));
    }

    pub fn contents(&self, cells: &Cells, object: Object) -> Contents<'a> {
        let inside = |&(cell, value): &(Object, Value)| {
            let steps = self.outwards(cell).take(self.outwards(cell).position(|own| own == object)?);
            let steps = steps.filter_map(|step| match self.spelling(step) {
                Spelling(Base::Field(_, key), index) => Some((key, index?)),
                _ => None,
            });
            (value != Value::Posted).then(|| (steps.collect(), value))
        };
        cells.0.iter().filter_map(inside).collect()
    }

    pub fn fill(&mut self, cells: &mut Cells, object: Object, contents: Contents<'a>) {
        self.write(cells, object, None);
        for (steps, value) in contents {
            let inner =
                |outer, (key, index): &(&'a str, i64)| self.object(Base::Field(outer, key), Some(*index));
            let cell = steps.iter().rev().fold(object, inner);
            self.write(cells, cell, Some(value));
        }
    }
}
