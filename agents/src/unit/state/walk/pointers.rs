//! Follows a pointer: to a global or a symbol, to memory that another pointer owns, or to a region of its own.

use std::ops::Range;

use super::{Keep, MAX_DEPTH, Moment, Walker};
use crate::unit::state::ownership::Fitness;
use crate::unit::state::types::{Record, Shape, TypeId};
use crate::unit::state::value::{Key, Value, bytes_word};

/// How far an array on the stack may reach, and how much of it is kept if it was passed to MPI.
const MAX_LOOSE_BYTES: u64 = 256 << 10;
const PASSED_LOOSE_BYTES: u64 = 128;

impl Walker<'_> {
    pub(super) fn symbol(&mut self, address: u64) -> Option<Value> {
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
            global.clone().filter(|(_, global)| self.visibility.global(types, global).is_some())
        {
            return self.alias(address, region, false);
        }
        if let Some(export) = types.static_functions.get(&address) {
            let needs = Some(&mut self.shared.needs).filter(|_| self.moment == Moment::Before)?;
            needs.exports.insert(export.clone());
            needs.symbols.insert(export.alias());
            return Some(Value::word(format!("&{}", export.alias())));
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
