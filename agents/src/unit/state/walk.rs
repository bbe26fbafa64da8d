//! Walks from a call's arguments and globals through a snapshot, led by their types, and keeps what the call has used.
//!
//! The walk of the image from before the call gives the values that a test loads. That of the image from after it gives
//! a *shape*, in which `?3` marks each number that the call has written, and the [results](super::results) themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use indexmap::IndexSet;

use super::containers::{self, Elements};
use super::memory::{Communicator, Image, Snapshot};
use super::needs::{Needs, Visibility};
use super::ownership::{Fitness, OF_CONTAINER, Ownership};
use super::results::Numbers;
use super::types::{Container, NumberKind, ProgramTypes, Record, Shape, Type, TypeId};
use super::value::{Key, Value, bytes_word, real_word};
use crate::unit::cxx::is_keyword;

/// The limits past which a call has too much state for a test.
const MAX_VALUES: usize = 600_000;
const MAX_DEPTH: usize = 1_000;
/// An array that the call has not touched itself may have been read by a library. It is kept if it is no longer than this.
const MAX_UNTOUCHED_BYTES: u64 = 8 << 10;
/// How far an array on the stack may reach, and how much of it is kept if it was passed to MPI.
const MAX_LOOSE_BYTES: u64 = 256 << 10;
const PASSED_LOOSE_BYTES: u64 = 128;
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

    /// The name of the predefined handle in an `int` or a pointer. The type of a template's argument, as in
    /// `vector<MPI_Request>`, does not show that it is a handle. MPICH's null handles are common numbers, apart from
    /// that of a request.
    fn undeclared_handle(&self, range: Range<u64>, shape: &Shape) -> Option<&'a str> {
        let size = range.end - range.start;
        let is_integer = size == 4 && matches!(shape, Shape::Number(NumberKind::Signed));
        let is_pointer = size == WORD && matches!(shape, Shape::Pointer { .. });
        let bits = (is_integer || is_pointer).then(|| self.image.bits(range.start, size))??;
        let name = self.snapshot.predefined_handles.get(&bits)?;
        let is_unusual = bits >> 30 > 0 || name == "MPI_REQUEST_NULL" && bits >> 24 > 0;
        (is_pointer || is_unusual).then_some(name)
    }

    fn handle(&mut self, range: Range<u64>, kind: &str) -> Value {
        let bits = self.image.bits(range.start, range.end - range.start).unwrap_or(0);
        if let Some(name) = self.snapshot.predefined_handles.get(&bits) {
            return Value::word(name);
        }
        if let Some(communicator) = self.snapshot.communicators.get(&bits).filter(|_| kind == "Comm") {
            return Value::word(format!(
                "comm:{}",
                self.shared.communicators.insert_full(communicator.clone()).0
            ));
        }
        if let Some(datatype) = self.snapshot.datatypes.get(&bits).filter(|_| kind == "Datatype") {
            return Value::word(format!("type:{}", self.shared.datatypes.insert_full(datatype.clone()).0));
        }
        if self.snapshot.accesses.has_read(range) && !["Comm", "Request"].contains(&kind) {
            self.shared.lacks.insert(format!("an MPI_{kind} that was made before the call"));
        }
        Value::word(format!("MPI_{}_NULL", kind.to_uppercase()))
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

    /// The end of the C string at the start of `range`, after its zero byte. It is the start if there is no string.
    fn end_of_string(&self, range: Range<u64>) -> u64 {
        let is_text = |at: &u64| {
            matches!(self.image.bytes(*at, 1), Some([b'\t' | b'\n' | b'\r' | b' '..=0xA4 | 0xA6..]))
        };
        let end = range.clone().find(|at| !is_text(at));
        end.filter(|end| *end > range.start && self.image.bytes(*end, 1) == Some(&[0]))
            .map_or(range.start, |end| end + 1)
    }

    /// Whether a word among bytes is taken for a pointer. No number that programs use lies among the same values.
    fn is_pointer(&self, word: u64) -> bool {
        let is_in_program = self.types.global_at(word).is_some() || self.types.symbol_at(word).is_some();
        self.image.block_at(word).is_some()
            || is_in_program
            || word >> 32 > 0 && self.image.bytes(word, 1).is_some()
    }

    /// The runs of bytes and the pointers in `range`, by their offsets from `origin`. A short string can look like a
    /// pointer, and is taken for a string if `is_text` says that the bytes are declared as characters.
    fn bytes(&mut self, range: Range<u64>, origin: u64, keep: Keep, is_text: bool) -> Vec<(Key, Value)> {
        let key = |address: u64| Key::Index(address as i64 - origin as i64);
        let mut items = Vec::new();
        for target in self.ownership.targets_in(range.clone()).to_vec() {
            let label = self.ownership.take_label(target);
            items.extend(label.map(|_| (key(target), Value { label, ..Value::word("_") })));
        }
        let string = if self.is_before() { origin..self.end_of_string(origin..range.end) } else { 0..0 };
        let passed = self.first_passed(range.clone()).filter(|_| self.is_before()).unwrap_or(u64::MAX);
        for part in Vec::from_iter(self.image.parts_of(range)) {
            let mut runs = Vec::<Range<u64>>::new();
            let mut at = part.start;
            while at < part.end && !self.is_too_large {
                let word = self
                    .image
                    .word(at)
                    .filter(|word| at % WORD == 0 && at + WORD <= part.end && self.is_pointer(*word));
                if let Some(pointer) = word.filter(|_| !(is_text && string.contains(&at))) {
                    let is_followed = keep == Keep::Deep || self.is_used(at..at + WORD);
                    let value = is_followed
                        .then(|| self.within("[]", |walker| walker.pointer(pointer, None, false, keep)));
                    items.extend(value.flatten().map(|value| (key(at), value)));
                    at += WORD;
                    continue;
                }
                if string.contains(&at)
                    || self.keeps(at..at + 1, if at >= passed { Keep::Whole } else { keep })
                {
                    match runs.last_mut().filter(|run| run.end == at) {
                        Some(run) => run.end += 1,
                        None => runs.push(at..at + 1),
                    }
                }
                at += 1;
            }
            for run in runs {
                let bytes = self.image.bytes(run.start, run.end - run.start).unwrap_or_default();
                if self.is_before() {
                    items.push((key(run.start), Value::word(bytes_word(bytes))));
                } else {
                    let marks = self.within("[]", |walker| {
                        Vec::from_iter(run.clone().map(|at| walker.number(at..at + 1, NumberKind::Unsigned)))
                    });
                    items.extend(run.zip(marks).filter_map(|(at, mark)| Some((key(at), mark?))));
                }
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

    fn symbol(&mut self, address: u64) -> Option<Value> {
        let (name, offset) = self.types.symbol_at(address)?;
        self.shared.needs.symbols.insert(name.into());
        Some(Value::word(if offset > 0 { format!("&{name}+{offset}") } else { format!("&{name}") }))
    }

    fn alias(&mut self, address: u64, region: Range<u64>, is_bytes: bool) -> Option<Value> {
        let alias = self.is_before().then(|| self.ownership.alias(address, region, is_bytes))?;
        Some(Value::word(if alias.offset > 0 {
            format!("*{}+{}", alias.label, alias.offset)
        } else {
            format!("*{}", alias.label)
        }))
    }

    /// The memory behind a pointer to the stack or to a constant, whose length only its use can show.
    fn loose_region(
        &mut self,
        address: u64,
        element: Option<TypeId>,
        size: u64,
        is_single: bool,
    ) -> Range<u64> {
        let limit = self
            .ownership
            .loose_limit(address, element.filter(|_| !is_single))
            .min(address.saturating_add(MAX_LOOSE_BYTES));
        if is_single {
            return address..address + size;
        }
        let used_end = self.snapshot.accesses.last_used(address..limit).map_or(address, |last| last + 1);
        let passed_end = self
            .first_passed(address..address + size)
            .map_or(address, |_| limit.min(address + PASSED_LOOSE_BYTES));
        let string_end =
            if element.is_none() { self.end_of_string(address..address + MAX_LOOSE_BYTES) } else { address };
        address
            ..address + (used_end.max(passed_end).max(string_end) - address).next_multiple_of(size).max(size)
    }

    /// Says in `object` which derived class it has, since the test knows only the type of the pointer to it.
    fn name_class(&mut self, class: &Record, object: &mut Value) {
        let Some(name) = class.name.as_ref().filter(|_| object.word == "{") else { return };
        object.items.insert(
            0,
            (Key::Field("class:".into()), Value::word(bytes_word(name.replace(' ', "").as_bytes()))),
        );
        self.shared.needs.records.entry(name.clone()).or_default();
        self.shared.needs.files.extend(class.file.as_deref().cloned());
    }

    /// The value of a pointer to `address`. A `target` of `None` is not known. `is_single` says that it can't lead to an array.
    pub fn pointer(
        &mut self,
        address: u64,
        target: Option<TypeId>,
        is_single: bool,
        keep: Keep,
    ) -> Option<Value> {
        // Addresses this small or this large are markers, such as a null pointer or MPI_IN_PLACE.
        if address < 4096 || address >> 56 > 0 {
            return self.is_before().then(|| Value::word("null"));
        }
        let types = self.types;
        let global = types
            .global_at(address)
            .map(|(start, global)| (start..start + types.types[global.ty].size, global));
        if let Some((region, _)) =
            global.clone().filter(|(_, global)| self.visibility.has_global(types, global))
        {
            return self.alias(address, region, false);
        }
        let is_as_linked = |ty: TypeId| matches!(types.types[ty].shape, Shape::Untouchable);
        if global.as_ref().is_none_or(|(_, global)| is_as_linked(global.ty))
            && types.symbol_at(address).is_some()
        {
            return self.is_before().then(|| self.symbol(address))?;
        }

        let block = self.image.block_at(address);
        let declared_size = target.map_or(0, |target| types.types[target].size);
        // An object that is longer than its polymorphic class is of a derived class.
        let is_derived = target.zip(block).is_some_and(|(target, (start, block))| {
            let is_polymorphic = matches!(&types.types[target].shape, Shape::Record(record) if !record.virtual_tables.is_empty());
            is_polymorphic && block.allocator == "new" && start + block.length > address + declared_size
        });
        let class = target.zip(block).filter(|_| is_derived).and_then(|(base, (start, block))| {
            let (table, _) = types.symbol_at(self.image.word(address)?)?;
            let class = types.class_of_object(base, start + block.length - address, table);
            class.filter(|(_, record)| self.visibility.has_record(record))
        });
        let declared = target.filter(|target| !self.is_bytes(*target) && !is_derived);
        let element = class.map(|(class, _)| class).or(declared);
        let size = element.map_or(1, |element| types.types[element].size);
        let known =
            block.map(|(start, block)| start..start + block.length).or(global.map(|(region, _)| region));
        let (region, tie_break) = match known {
            Some(region) => (region.clone(), u64::from(region.start == address)),
            None => {
                let region =
                    self.loose_region(address, element, declared_size.max(1), is_single && declared_size > 0);
                (region.clone(), region.end - region.start)
            }
        };
        let fitness: Fitness = (element.map_or(0, |_| size), tie_break);
        if let Err((owned, (owner_size, _))) = self.ownership.claim(region.clone(), fitness) {
            return self.alias(address, owned, owner_size == 0);
        }

        let (leading, following) = ((address - region.start) / size, (region.end - address) / size);
        let range = address - leading * size..address + following * size;
        let keep = if keep == Keep::Deep {
            keep
        } else if is_derived && class.is_none() && self.is_before() {
            Keep::Whole
        } else {
            Keep::Used
        };
        let keep = self.keep_of_array(range.clone(), element, keep);
        self.depth += 1;
        let mut items = match element {
            _ if self.depth > MAX_DEPTH => Vec::new(),
            Some(element) => {
                self.elements(range, address, element, keep, if leading + following > 1 { "[]" } else { "" })
            }
            None => self.bytes(range, address, keep, target.is_some_and(|target| self.is_character(target))),
        };
        self.depth -= 1;
        if let Some(((_, record), (_, object))) = class.zip(items.first_mut()) {
            self.name_class(record, object);
        }
        let suffix = if element.is_some() { "[" } else { "bytes[" };
        if !self.is_before() {
            let arrow = if block.is_some_and(|(_, block)| !block.is_new) { "=>" } else { "->" };
            return (!items.is_empty()).then(|| Value::list(format!("{arrow}{suffix}"), items));
        }
        let allocator = block.map_or("malloc", |(_, block)| block.allocator);
        let separator = if element.is_some() { "" } else { ":" };
        Some(Value::list(format!("{allocator}:{}:{leading}{separator}{suffix}", leading + following), items))
    }
}
