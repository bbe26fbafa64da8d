//! Walks from a call's arguments and globals through a snapshot, led by their types, and keeps what the call has used.
//!
//! The walk of the image from before the call gives the values that a test loads. That of the image from after it gives
//! a *shape*, in which `?3` marks each number that the call has written, and the [results](super::results) themselves.

mod bytes;
mod handles;
mod pointers;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use indexmap::IndexSet;

use super::containers::{self, Elements};
use super::memory::{Communicator, Image, Snapshot};
use super::needs::{Needs, Visibility};
use super::ownership::{OF_CONTAINER, Ownership};
use super::results::Numbers;
use super::types::{Container, NumberKind, ProgramTypes, Record, Shape, Type, TypeId};
use super::value::{Key, Value, bytes_word, real_word};
use crate::unit::cxx::is_keyword;

/// The limits past which a call has too much state for a test.
const MAX_VALUES: usize = 600_000;
const MAX_DEPTH: usize = 1_000;
/// An array that the call has not touched itself may have been read by a library. It is kept if it is no longer than this.
const MAX_UNTOUCHED_BYTES: u64 = 8 << 10;
const WORD: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

/// Which parts of a value are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// Only those behind its pointers. The value is the function's own copy of an argument, so it is no result.
    Targets,
    Used,
    Whole,
    /// The whole value, and the whole of all that it points to.
    Deep,
}

/// What all ranks of one call share.
#[derive(Default)]
pub struct Shared {
    /// The paths of the results. A result's number is its position.
    pub paths: IndexSet<String>,
    pub communicators: IndexSet<Communicator>,
    /// The descriptions of derived datatypes.
    pub datatypes: IndexSet<String>,
    pub needs: Needs,
    /// What the call uses that a test can't bring back, such as "an MPI_Win that was made before the call".
    pub lacks: BTreeSet<String>,
}

pub struct Walker<'a> {
    types: &'a ProgramTypes,
    visibility: Visibility<'a>,
    snapshot: &'a Snapshot,
    moment: Moment,
    image: &'a Image,
    pub shared: &'a mut Shared,
    pub ownership: Ownership,
    /// By their numbers.
    pub results: BTreeMap<usize, Numbers>,
    pub is_too_large: bool,
    path: String,
    values: usize,
    depth: usize,
}

impl<'a> Walker<'a> {
    pub fn new(
        types: &'a ProgramTypes,
        visibility: Visibility<'a>,
        snapshot: &'a Snapshot,
        moment: Moment,
        shared: &'a mut Shared,
    ) -> Walker<'a> {
        Walker {
            types,
            visibility,
            snapshot,
            moment,
            image: if moment == Moment::Before { &snapshot.before } else { &snapshot.after },
            shared,
            ownership: Ownership::default(),
            results: BTreeMap::new(),
            is_too_large: false,
            path: String::new(),
            values: 0,
            depth: 0,
        }
    }

    pub fn start_walk(&mut self) {
        self.results.clear();
        self.values = 0;
    }

    /// Does `work` with `step` added to the path.
    pub fn within<T>(&mut self, step: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path += step;
        let result = work(self);
        self.path.truncate(self.path.len() - step.len());
        result
    }

    fn is_before(&self) -> bool {
        self.moment == Moment::Before
    }

    fn is_new(&self, address: u64) -> bool {
        self.image.block_at(address).is_some_and(|(_, block)| block.is_new)
    }

    fn first_passed(&self, range: Range<u64>) -> Option<u64> {
        self.snapshot.accesses.passed.range(range.start..range.end.max(range.start)).next().copied()
    }

    /// Whether the call has had anything to do with these bytes.
    pub fn is_used(&self, range: Range<u64>) -> bool {
        self.snapshot.accesses.last_used(range.clone()).is_some()
            || self.first_passed(range.clone()).is_some()
            || self.snapshot.has_changed(range.clone())
            || self.is_new(range.start)
    }

    /// Whether these bytes of a global were as the program starts with them, and the call has left them so.
    pub fn is_as_at_start(&self, range: Range<u64>) -> bool {
        let is_initial = |part: Range<u64>| {
            let bytes = self.snapshot.before.bytes(part.start, part.end - part.start).unwrap_or_default();
            match self.types.initial_data.bytes(part.start, part.end - part.start) {
                Some(initial) => bytes == initial,
                None => bytes.iter().all(|byte| *byte == 0),
            }
        };
        !self.is_written(range.clone()) && self.snapshot.before.parts_of(range).all(is_initial)
    }

    fn is_written(&self, range: Range<u64>) -> bool {
        self.snapshot.accesses.has_written(range.clone())
            || self.snapshot.has_changed(range.clone())
            || self.is_new(range.start)
    }

    /// Whether the call has written zero to this number.
    fn is_cleared(&self, range: Range<u64>) -> bool {
        self.snapshot.after.bits(range.start, range.end - range.start) == Some(0)
            && self.snapshot.accesses.has_written(range)
    }

    /// Whether a number or a run of bytes belongs in the walk's outcome.
    fn keeps(&self, range: Range<u64>, keep: Keep) -> bool {
        let is_wanted = match self.moment {
            _ if keep != Keep::Used => keep >= Keep::Whole,
            Moment::Before => {
                self.snapshot.accesses.has_read(range.clone()) || self.first_passed(range.clone()).is_some()
            }
            Moment::After => self.is_written(range.clone()),
        };
        is_wanted && !self.image.is_unset(range.start, range.end - range.start)
    }

    /// The value of type `ty` at `address`, or `None` if nothing of it is kept.
    pub fn value(&mut self, address: u64, ty: TypeId, keep: Keep) -> Option<Value> {
        self.values += 1;
        self.is_too_large |= self.values > MAX_VALUES || self.depth > MAX_DEPTH;
        if self.is_too_large {
            return None;
        }
        let label = self.ownership.take_label(address);
        self.depth += 1;
        let value = self.unlabelled_value(address, ty, keep);
        self.depth -= 1;
        match value {
            Some(value) => Some(Value { label: label.or(value.label), ..value }),
            None => label.map(|_| Value { label, ..Value::word("_") }),
        }
    }

    fn unlabelled_value(&mut self, address: u64, ty: TypeId, keep: Keep) -> Option<Value> {
        let types = self.types;
        let range = address..address.checked_add(types.types[ty].size)?;
        let is_used = || keep != Keep::Used || self.is_used(range.clone());
        let list =
            |word: &str, items: Vec<(Key, Value)>| (!items.is_empty()).then(|| Value::list(word, items));
        let shape = &types.types[ty].shape;
        if let Some(name) = self.undeclared_handle(range.clone(), shape) {
            return (self.is_before() && is_used()).then(|| Value::word(name));
        }
        match shape {
            Shape::Untouchable => None,
            Shape::Number(kind) if self.keeps(range.clone(), keep) => self.number(range, *kind),
            // A test starts from zeroed memory, in which it would not notice that the function fails to clear a number.
            Shape::Number(_) if self.is_before() && self.is_cleared(range.clone()) => Some(Value::word("1")),
            Shape::Handle(kind) if self.is_before() && is_used() => Some(self.handle(range, kind)),
            Shape::File if self.is_before() && self.keeps(range.clone(), keep) => {
                Some(Value::word(if self.image.word(address)? == 0 { "null" } else { "stdout" }))
            }
            Shape::Number(_) | Shape::Handle(_) | Shape::File => None,
            &Shape::Pointer { target, offset, is_reference } => {
                let slot = address + offset..address + offset + WORD;
                let is_followed = if self.is_before() { self.keeps(slot.clone(), keep) } else { is_used() };
                let pointer = self
                    .image
                    .word(slot.start)
                    .filter(|_| is_followed && !self.image.is_unset(slot.start, WORD))?;
                self.pointer(pointer, Some(target), is_reference, keep)
            }
            Shape::Array(element) if self.is_bytes(*element) => {
                list("bytes[", self.bytes(range, address, keep, self.is_character(*element)))
            }
            Shape::Array(element) => list("[", self.elements(range, address, *element, keep, "[]")),
            Shape::Record(record) if self.visibility.has_record(record) => {
                list("{", self.fields(address, record, keep))
            }
            Shape::LibraryObject if self.is_before() && is_used() => {
                list("bytes[", self.bytes(range, address, Keep::Deep, false))
            }
            Shape::LibraryObject => None,
            Shape::Bytes | Shape::Record(_) => list("bytes[", self.bytes(range, address, keep, false)),
            Shape::Text => self.text(range, keep),
            Shape::Container(container) if is_used() && keep > Keep::Targets => {
                self.container(range, *container, keep)
            }
            Shape::Container(_) => None,
        }
    }

    fn is_character(&self, ty: TypeId) -> bool {
        matches!(self.types.types[ty], Type { size: 1, shape: Shape::Number(_), .. })
    }

    /// Whether a list of this type is kept as bytes. One of characters is, since it may hold data of any type.
    fn is_bytes(&self, element: TypeId) -> bool {
        let element = &self.types.types[element];
        match &element.shape {
            Shape::Bytes => true,
            Shape::Number(_) => element.size == 1,
            Shape::Record(record) => element.size == 0 || !self.visibility.has_record(record),
            _ => element.size == 0,
        }
    }

    /// The result at the current path, and the word that marks one of its numbers.
    fn result(&mut self) -> (&mut Numbers, String) {
        let paths = &mut self.shared.paths;
        let number = paths.get_index_of(&self.path).unwrap_or_else(|| paths.insert_full(self.path.clone()).0);
        (self.results.entry(number).or_default(), format!("?{number}"))
    }

    fn number(&mut self, range: Range<u64>, kind: NumberKind) -> Option<Value> {
        let size = range.end - range.start;
        let bits = self.image.bits(range.start, size).filter(|_| size > 0)?;
        let spare_bits = 64 - 8 * size;
        let whole = if kind == NumberKind::Signed {
            i128::from((bits << spare_bits) as i64 >> spare_bits)
        } else {
            bits.into()
        };
        let float = f32::from_bits(bits as u32);
        let real = if size == 4 { float.into() } else { f64::from_bits(bits) };
        if self.is_before() {
            return Some(match kind {
                NumberKind::Real if size == 4 => Value::real(real_word(float)),
                NumberKind::Real => Value::real(real_word(real)),
                _ => Value::word(whole.to_string()),
            });
        }
        if kind == NumberKind::Real && !real.is_finite() {
            return None;
        }
        let (result, mark) = self.result();
        if kind == NumberKind::Real {
            result.add_real(real, size == 4)
        } else {
            result.add_whole(whole)
        }
        Some(Value::word(mark))
    }

    fn fields(&mut self, address: u64, record: &Record, keep: Keep) -> Vec<(Key, Value)> {
        let mut items = Vec::new();
        let virtual_tables = if self.is_before() { &record.virtual_tables[..] } else { &[] };
        for offset in virtual_tables {
            let table = self.image.word(address + offset).and_then(|table| self.symbol(table));
            items.extend(table.map(|table| (Key::Field(format!("vptr:{offset}")), table)));
        }
        for field in record.fields.iter().filter(|field| !is_keyword(&field.name)) {
            let step = format!(".{}", field.name);
            let Some(value) =
                self.within(&step, |walker| walker.value(address + field.offset, field.ty, keep))
            else {
                continue;
            };
            items.push((Key::Field(field.name.clone()), value));
            if let Some(name) = &record.name {
                let needs = &mut self.shared.needs;
                if !needs.records.contains_key(name) {
                    needs.files.extend(record.file.as_deref().cloned());
                }
                needs.records.entry(name.clone()).or_default().insert((field.offset, field.name.clone()));
            }
        }
        items
    }

    /// The elements in `range`, by their indices from `origin`. `step` is what they add to the path.
    fn elements(
        &mut self,
        range: Range<u64>,
        origin: u64,
        element: TypeId,
        keep: Keep,
        step: &str,
    ) -> Vec<(Key, Value)> {
        let size = self.types.types[element].size;
        let is_plain = matches!(self.types.types[element].shape, Shape::Number(_) | Shape::Handle(_));
        let passed =
            self.first_passed(range.clone()).filter(|_| is_plain && self.is_before()).unwrap_or(u64::MAX);
        let start_of = |address: u64| address - (address - range.start) % size;
        let parts = self
            .image
            .parts_of(range.clone())
            .flat_map(|part| (start_of(part.start)..part.end).step_by(size as usize));
        let targets = BTreeSet::from_iter(
            self.ownership.targets_in(range.clone()).iter().map(|target| start_of(*target)),
        );
        let mut starts =
            Vec::from_iter(parts.chain(targets.iter().copied()).filter(|start| start + size <= range.end));
        starts.sort_unstable();
        starts.dedup();
        let mut items = Vec::new();
        for start in starts {
            let keep = if start >= passed { keep.max(Keep::Whole) } else { keep };
            if keep >= Keep::Whole
                || size == range.end - range.start
                || targets.contains(&start)
                || self.is_used(start..start + size)
            {
                let value = self.within(step, |walker| walker.value(start, element, keep));
                items.extend(
                    value.map(|value| (Key::Index((start as i64 - origin as i64) / size as i64), value)),
                );
            }
        }
        items
    }

    /// The word that opens a container in a shape. The container's size is a result if the call may have changed it.
    fn size_word(&mut self, container: Range<u64>, length: u64, keep: Keep) -> String {
        if self.is_before() {
            return format!("size:{length}");
        }
        if keep < Keep::Whole && !self.is_written(container) {
            return "size".into();
        }
        self.within(".size()", |walker| {
            let (result, mark) = walker.result();
            result.add_whole(length.into());
            format!("size{mark}")
        })
    }

    /// A library's own code reads and writes a string, unseen. So it is always kept, and is a result if it has changed.
    fn text(&mut self, range: Range<u64>, keep: Keep) -> Option<Value> {
        let characters = containers::characters(self.image, range.start)?;
        let length = characters.end - characters.start;
        let bytes = self.image.bytes(characters.start, length)?;
        if self.is_before() {
            return Some(Value::word(bytes_word(bytes)));
        }
        if keep == Keep::Targets
            || keep == Keep::Used && !self.is_written(range.clone()) && !self.is_written(characters.clone())
        {
            return None;
        }
        let word = self.size_word(range, length, Keep::Whole);
        Some(Value::list(
            word + ":bytes[",
            self.bytes(characters.clone(), characters.start, Keep::Whole, true),
        ))
    }

    fn container(&mut self, range: Range<u64>, container: Container, keep: Keep) -> Option<Value> {
        let element = container.element;
        let size = self.types.types[element].size.max(1);
        let Some(elements) = containers::elements(self.image, range.start, container) else {
            self.is_too_large |= self.is_before() && self.snapshot.accesses.has_read(range);
            return None;
        };
        let inner_keep = if keep == Keep::Deep { keep } else { Keep::Used };
        let (length, suffix, items) = match elements {
            Elements::Adjacent(storage) => {
                let length = (storage.end - storage.start) / size;
                let block =
                    self.image.block_at(storage.start).map(|(start, block)| start..start + block.length);
                if let Some(block) = block.filter(|_| length > 0) {
                    self.ownership.claim(block, OF_CONTAINER).ok()?;
                }
                let keep = self.keep_of_array(storage.clone(), Some(element), inner_keep);
                if size == 1 && self.is_bytes(element) {
                    (length, ":bytes[", self.bytes(storage.clone(), storage.start, keep, true))
                } else {
                    (length, "[", self.elements(storage.clone(), storage.start, element, keep, "[]"))
                }
            }
            Elements::Apart(addresses) => {
                let keep = if self.is_before() && container.has_keys { Keep::Whole } else { inner_keep };
                let mut items = Vec::new();
                for (index, address) in (0..).zip(&addresses) {
                    if let Some((start, block)) = self.image.block_at(*address) {
                        self.ownership.claim(start..start + block.length, OF_CONTAINER).ok()?;
                    }
                    let value = self.within("[]", |walker| walker.value(*address, element, keep));
                    items.extend(value.map(|value| (Key::Index(index), value)));
                }
                (addresses.len() as u64, "[", items)
            }
        };
        let word = self.size_word(range, length, keep);
        (word != "size" || !items.is_empty()).then(|| Value::list(word + suffix, items))
    }

    /// What is kept of a whole array behind a pointer. An element of `None` is a byte.
    fn keep_of_array(&self, range: Range<u64>, element: Option<TypeId>, keep: Keep) -> Keep {
        let has_numbers =
            element.is_none_or(|element| matches!(self.types.types[element].shape, Shape::Number(_)));
        let is_untouched = range.end - range.start <= MAX_UNTOUCHED_BYTES && !self.is_used(range);
        if self.is_before() && has_numbers && is_untouched { keep.max(Keep::Whole) } else { keep }
    }
}
