//! Turns DWARF entries into [`ProgramTypes`].
#![allow(non_upper_case_globals, reason = "DWARF's names")]

use std::collections::HashMap;

use addr2line::gimli::constants::*;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use vali_front::compile_db::is_source;

use super::debug_entries::{Entries, EntryId};
use super::hooks::ARGUMENTS_VARIABLE;
use super::types::{
    Container, Field, Global, Instance, Linkage, Links, NumberKind, Parameter, Passing, ProgramTypes, Record,
    Shape, Type, TypeId,
};
use crate::unit::build::exports::Export;

const HANDLES: [&str; 10] =
    ["Comm", "Datatype", "Op", "Request", "Group", "Info", "Win", "File", "Message", "Errhandler"];
/// The starts of the names of the types that are [`Shape::Untouchable`], besides those of streams.
const UNTOUCHABLE: [&str; 10] = [
    "MPI_Status",
    "omp_lock_t",
    "omp_nest_lock_t",
    "pthread_",
    "_IO_FILE",
    "std::mutex",
    "std::recursive_mutex",
    "std::thread",
    "std::locale",
    "std::ios_base",
];
const POINTER_SIZE: u64 = 8;

struct Converter<'a> {
    entries: &'a Entries,
    types: Vec<Type>,
    converted: HashMap<Option<EntryId>, TypeId>,
    /// The first definition of each record, by its name. A unit may have only its declaration.
    definitions: HashMap<String, EntryId>,
    /// For each record that has no name, the first typedef that stands for it.
    typedefs: HashMap<EntryId, EntryId>,
    /// For each record without a name that is the type of a field, the `decltype` of that field.
    field_types: HashMap<EntryId, String>,
}

/// The address and the export of the variable or function `id`, if it is static in a source and has a plain name.
fn export_of(entries: &Entries, id: EntryId, local_symbols: &HashMap<u64, &str>) -> Option<(u64, Export)> {
    let address = entries.0[id].addresses.as_ref()?.start;
    let symbol = (*local_symbols.get(&address)?).into();
    let is_member = entries.0[entries.declaration(id)].parent.is_some_and(|parent| entries.is_record(parent));
    let name = entries.qualified_name(id).filter(|name| !is_member && !name.contains(['<', ' ']))?;
    let file =
        entries.with_origins(id).find_map(|id| entries.0[id].file.clone()).filter(|file| is_source(file))?;
    Some((address, Export { file: file.to_path_buf(), name, symbol }))
}

pub fn read(entries: &Entries, program: &object::File) -> ProgramTypes {
    let mut converter = Converter::new(entries);
    let mut read = ProgramTypes::default();
    let local_symbols = program.symbols().filter(|symbol| symbol.is_local() && symbol.size() > 0);
    let local_symbols =
        local_symbols.filter_map(|symbol| Some((symbol.address(), symbol.name().ok()?))).collect();
    for id in (0..entries.0.len()).filter(|id| entries.is(*id, DW_TAG_subprogram)) {
        read.static_functions.extend(export_of(entries, id, &local_symbols));
    }
    for section in program.sections().filter(|section| section.kind() == SectionKind::Data) {
        read.initial_data.overwrite(section.address(), section.data().unwrap_or_default());
    }
    for (id, entry) in entries.0.iter().enumerate().filter(|(id, _)| entries.is(*id, DW_TAG_variable)) {
        if let Some(addresses) = &entry.addresses {
            let export = export_of(entries, id, &local_symbols).map(|(_, export)| export);
            read.globals
                .extend(converter.global(id).map(|global| (addresses.start, Global { export, ..global })));
        } else if let Some(number) = entries.name(id).and_then(|name| name.strip_prefix(ARGUMENTS_VARIABLE)) {
            read.instances.extend(number.parse().ok().and_then(|function| converter.instance(id, function)));
        }
    }
    // Each unit that uses an inline function describes the one copy that the linker has kept.
    read.instances.sort_by_key(|instance| instance.code.start);
    read.instances.dedup_by_key(|instance| instance.code.start);
    for symbol in program.symbols().filter(|symbol| symbol.is_global() && symbol.address() > 0) {
        // A symbol of a shared library has its version after an `@`.
        let name = symbol.name().ok().and_then(|name| name.split('@').next()).unwrap_or_default();
        if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && symbol.size() > 0 {
            read.symbols.insert(symbol.address(), (name.into(), symbol.size()));
        }
    }
    read.derived_classes = converter.derived_classes();
    ProgramTypes { types: converter.types, ..read }
}

impl<'a> Converter<'a> {
    fn new(entries: &'a Entries) -> Converter<'a> {
        let mut definitions = HashMap::new();
        let mut typedefs = HashMap::new();
        for (id, entry) in entries.0.iter().enumerate() {
            if entries.is_record(id)
                && !entry.is_declaration
                && let Some(name) = entries.qualified_name(id)
            {
                definitions.entry(name).or_insert(id);
            } else if let Some(target) = entry.ty.filter(|_| entries.is(id, DW_TAG_typedef)) {
                typedefs.entry(target).or_insert(id);
            }
        }
        Converter {
            entries,
            types: Vec::new(),
            converted: HashMap::new(),
            definitions,
            typedefs,
            field_types: HashMap::new(),
        }
    }

    /// Converts the classes that an object of a converted polymorphic class may really have. See
    /// [`ProgramTypes::derived_classes`].
    fn derived_classes(&mut self) -> HashMap<String, Vec<TypeId>> {
        let entries = self.entries;
        let mut by_base = HashMap::<String, Vec<EntryId>>::new();
        for &class in self.definitions.values() {
            let first =
                entries.children(class, DW_TAG_inheritance).find(|part| entries.0[*part].offset == Some(0));
            let base = first.and_then(|part| self.name_of(entries.resolved(entries.0[part].ty)?));
            base.into_iter().for_each(|base| by_base.entry(base).or_default().push(class));
        }
        let mut derived = HashMap::new();
        // Converting a class may add further types to the end of the list.
        let mut position = 0;
        while let Some(ty) = self.types.get(position) {
            position += 1;
            if let Shape::Record(Record { name: Some(name), virtual_tables, .. }) = &ty.shape
                && !virtual_tables.is_empty()
                && let Some((name, classes)) = by_base.remove_entry(name)
            {
                derived.insert(name, classes.into_iter().map(|class| self.convert(Some(class))).collect());
            }
        }
        derived
    }

    fn global(&mut self, id: EntryId) -> Option<Global> {
        let entries = self.entries;
        let plain_name = entries.name(id)?;
        let name = entries.qualified_name(id);
        let linkage = match entries.0[entries.declaration(id)].parent {
            _ if name.is_none() => Linkage::Function,
            Some(class) if entries.is_record(class) => Linkage::Member,
            _ if entries.with_origins(id).any(|id| entries.0[id].is_external) => Linkage::External,
            _ => Linkage::File,
        };
        let ty = entries.type_of(id);
        let is_same_object = |id: &EntryId| entries.is_alias(*id) || entries.is(*id, DW_TAG_array_type);
        let mut layers = std::iter::successors(ty, |id| entries.0[*id].ty).take_while(is_same_object);
        Some(Global {
            name: name.unwrap_or_else(|| plain_name.into()),
            ty: self.convert(ty),
            declaration: self.declare(ty, plain_name),
            linkage,
            is_const: layers.any(|id| entries.is(id, DW_TAG_const_type)),
            file: entries.with_origins(id).filter_map(|id| entries.0[id].file.clone()).last(),
            export: None,
        })
    }

    /// The instance that has the local variable `marker`.
    fn instance(&mut self, marker: EntryId, function: usize) -> Option<Instance> {
        let entries = self.entries;
        let mut scopes = std::iter::successors(Some(marker), |id| entries.0[*id].parent);
        let id = scopes.find(|id| entries.is(*id, DW_TAG_subprogram))?;
        let code = entries.0[id].addresses.clone()?;
        let parameters = entries.children(id, DW_TAG_formal_parameter).filter(|parameter| {
            entries.name(*parameter) == Some("this")
                || !entries.0[entries.declaration(*parameter)].is_artificial
        });
        Some(Instance {
            function,
            code,
            name: entries.name(id)?.into(),
            qualified_name: entries.qualified_name(id),
            parameters: parameters.map(|parameter| self.parameter(parameter)).collect(),
            result: entries.type_of(id).map(|ty| self.convert(Some(ty))),
        })
    }

    fn parameter(&mut self, id: EntryId) -> Parameter {
        let entries = self.entries;
        let name = entries.name(id).map(String::from);
        let ty = entries.type_of(id);
        let resolved = entries.resolved(ty);
        let passing = match resolved.and_then(|ty| entries.0[ty].tag) {
            Some(DW_TAG_rvalue_reference_type) => Passing::Moved,
            Some(DW_TAG_reference_type) => Passing::Reference,
            _ if name.as_deref() == Some("this") => Passing::Reference,
            _ => Passing::Value,
        };
        let spelled = if passing == Passing::Value { ty } else { resolved.and_then(|ty| entries.0[ty].ty) };
        let mut converted = self.convert(ty);
        if let (Passing::Reference, Shape::Pointer { target, .. }) = (passing, &self.types[converted].shape) {
            let shape = Shape::Pointer { target: *target, offset: 0, is_reference: true };
            converted = self.add(Type { shape, ..self.types[converted].clone() });
        }
        Parameter { name, ty: converted, spelling: self.declare(spelled, ""), passing }
    }

    /// The name by which a test can spell a record or an enumeration.
    fn name_of(&self, id: EntryId) -> Option<String> {
        let name = self
            .entries
            .qualified_name(id)
            .or_else(|| self.entries.qualified_name(*self.typedefs.get(&id)?))
            .or_else(|| self.field_types.get(&id).cloned())?;
        let name = name.replace("(anonymous namespace)::", "").replace("{anonymous}::", "");
        let is_local = !name.starts_with("decltype(")
            && ["<lambda", "(lambda", "<unnamed", "(unnamed", ")::"].iter().any(|mark| name.contains(mark));
        (!is_local).then_some(name)
    }

    /// The C++ that declares `declarator` to have the type `ty`.
    fn declare(&self, ty: Option<EntryId>, declarator: &str) -> Option<String> {
        let entries = self.entries;
        let named = |name: &str| Some(format!("{name} {declarator}").trim_end().to_owned());
        let Some(id) = ty else { return named("void") };
        let entry = &entries.0[id];
        let binds_tighter =
            entries.resolved(entry.ty).is_some_and(|inner| entries.is(inner, DW_TAG_array_type));
        match entry.tag? {
            DW_TAG_base_type if entries.name(id) == Some("_Bool") => named("bool"),
            DW_TAG_base_type => named(entries.name(id)?),
            DW_TAG_pointer_type if binds_tighter => self.declare(entry.ty, &format!("(*{declarator})")),
            DW_TAG_pointer_type => self.declare(entry.ty, &format!("*{declarator}")),
            DW_TAG_const_type if entries.is(entry.ty.unwrap_or(id), DW_TAG_pointer_type) => {
                self.declare(entry.ty, &format!("const {declarator}"))
            }
            DW_TAG_const_type => {
                Some(format!("const {}", self.declare(entry.ty, declarator)?.trim_start_matches("const ")))
            }
            DW_TAG_array_type => {
                let lengths =
                    entry.children.iter().map(|range| Some(format!("[{}]", entries.0[*range].length?)));
                self.declare(entry.ty, &format!("{declarator}{}", lengths.collect::<Option<String>>()?))
            }
            // A typedef inside a class is replaced, since its class has the longer name.
            DW_TAG_typedef if entry.parent.is_some_and(|scope| entries.is(scope, DW_TAG_compile_unit)) => {
                named(entries.name(id)?)
            }
            _ if entries.is_alias(id) => self.declare(entry.ty, declarator),
            _ => named(&self.name_of(id)?),
        }
    }

    fn add(&mut self, ty: Type) -> TypeId {
        self.types.push(ty);
        self.types.len() - 1
    }

    fn convert(&mut self, ty: Option<EntryId>) -> TypeId {
        let entries = self.entries;
        let mut ty = ty;
        while let Some(alias) = ty.filter(|id| entries.is_alias(*id) && self.special_shape(*id).is_none()) {
            ty = entries.0[alias].ty;
        }
        if let Some(declared) = ty.filter(|id| entries.0[*id].is_declaration) {
            ty =
                entries.qualified_name(declared).and_then(|name| self.definitions.get(&name).copied()).or(ty);
        }
        if let Some(known) = self.converted.get(&ty) {
            return *known;
        }
        // The type has its position and its size before its parts are converted, since those may point back to it.
        let size = self.size_of(ty);
        let converted = self.add(Type { size, alignment: self.alignment_of(ty), shape: Shape::Bytes });
        self.converted.insert(ty, converted);
        if let Some(id) = ty {
            self.types[converted].shape = self.special_shape(id).unwrap_or_else(|| self.shape(id));
        }
        converted
    }

    fn size_of(&self, ty: Option<EntryId>) -> u64 {
        let Some(id) = self.entries.resolved(ty) else { return 0 };
        let entry = &self.entries.0[id];
        let lengths = entry.children.iter().map(|range| self.entries.0[*range].length.unwrap_or(0));
        match entry.tag {
            Some(DW_TAG_array_type) => lengths.fold(self.size_of(entry.ty), u64::saturating_mul),
            Some(DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type) => POINTER_SIZE,
            _ => entry.size.unwrap_or(0),
        }
    }

    fn alignment_of(&self, ty: Option<EntryId>) -> u64 {
        let entries = self.entries;
        let Some(id) = entries.resolved(ty) else { return 1 };
        if entries.is(id, DW_TAG_array_type) {
            return self.alignment_of(entries.0[id].ty);
        }
        if !entries.is_record(id) {
            return self.size_of(ty).clamp(1, POINTER_SIZE);
        }
        let parts = entries.children(id, DW_TAG_member).chain(entries.children(id, DW_TAG_inheritance));
        let parts = parts.filter(|part| !entries.0[*part].is_declaration);
        parts.map(|part| self.alignment_of(entries.0[part].ty)).max().unwrap_or(1)
    }

    /// The shape of a typedef or a record that is known by its name alone.
    fn special_shape(&self, id: EntryId) -> Option<Shape> {
        let name = self.entries.qualified_name(id)?;
        let template = name.split('<').next()?;
        if let Some(handle) = HANDLES.iter().find(|handle| name.strip_prefix("MPI_") == Some(handle)) {
            return Some(Shape::Handle(handle));
        }
        let is_stream = name.starts_with("std::") && template.ends_with("stream");
        if is_stream || UNTOUCHABLE.iter().any(|start| name.starts_with(start)) {
            return Some(Shape::Untouchable);
        }
        (name.starts_with("std::__cxx11::basic_string<char,") && self.entries.is_record(id))
            .then_some(Shape::Text)
    }

    fn shape(&mut self, id: EntryId) -> Shape {
        let entries = self.entries;
        let entry = &entries.0[id];
        match entry.tag.unwrap_or(DW_TAG_null) {
            DW_TAG_base_type if entry.size.is_some_and(|size| size <= 8) => match entry.encoding {
                Some(DW_ATE_float) if entry.size >= Some(4) => Shape::Number(NumberKind::Real),
                Some(DW_ATE_signed | DW_ATE_signed_char) => Shape::Number(NumberKind::Signed),
                Some(DW_ATE_unsigned | DW_ATE_unsigned_char | DW_ATE_boolean) => {
                    Shape::Number(NumberKind::Unsigned)
                }
                _ => Shape::Bytes,
            },
            DW_TAG_enumeration_type => {
                let underlying = self.convert(entry.ty);
                self.types[underlying].shape.clone()
            }
            DW_TAG_pointer_type
                if entries.resolved(entry.ty).and_then(|to| entries.name(to)) == Some("_IO_FILE") =>
            {
                Shape::File
            }
            tag @ (DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type) => {
                Shape::Pointer {
                    target: self.convert(entry.ty),
                    offset: 0,
                    is_reference: tag != DW_TAG_pointer_type,
                }
            }
            DW_TAG_array_type => {
                let mut element = self.convert(entry.ty);
                for range in entry.children.iter().skip(1).rev() {
                    let Type { size, alignment, .. } = self.types[element];
                    let size = size.saturating_mul(entries.0[*range].length.unwrap_or(0));
                    element = self.add(Type { size, alignment, shape: Shape::Array(element) });
                }
                Shape::Array(element)
            }
            _ if !entries.is_record(id) || entry.is_declaration => Shape::Bytes,
            _ => match self.name_of(id) {
                Some(name) if name.starts_with("std::") => {
                    self.library_shape(id, &name).unwrap_or(Shape::LibraryObject)
                }
                Some(name) => {
                    let file = entries.inherited(id, |entry| entry.file.clone());
                    let mut record = Record { name: Some(name), file, ..Record::default() };
                    self.add_fields(id, 0, &mut record);
                    Shape::Record(record)
                }
                None => Shape::Bytes,
            },
        }
    }

    /// Adds the fields of a record that lies at `offset` in `record`. A field hides those of a base with its name.
    fn add_fields(&mut self, id: EntryId, offset: u64, record: &mut Record) {
        let entries = self.entries;
        for part in entries.children(id, DW_TAG_member).chain(entries.children(id, DW_TAG_inheritance)) {
            let entry = &entries.0[part];
            let Some(offset) = entry.offset.filter(|_| !entry.is_declaration).map(|inner| offset + inner)
            else {
                continue;
            };
            match entries.name(part) {
                Some(name) if entry.is_artificial && name.starts_with("_vptr") => {
                    record.virtual_tables.push(offset)
                }
                Some(name) if record.fields.iter().any(|field| field.name == name) => {}
                Some(name) => {
                    let unnamed = entries
                        .resolved(entry.ty)
                        .filter(|ty| entries.is_record(*ty) && self.name_of(*ty).is_none());
                    if let Some((unnamed, outer)) = unnamed.zip(record.name.as_ref()) {
                        self.field_types.insert(unnamed, format!("decltype({outer}::{name})"));
                    }
                    record.fields.push(Field { name: name.into(), offset, ty: self.convert(entry.ty) })
                }
                None => {
                    let inner = entries.resolved(entry.ty);
                    let defined = inner.filter(|inner| !entries.0[*inner].is_declaration);
                    let inner =
                        defined.or_else(|| self.definitions.get(&entries.qualified_name(inner?)?).copied());
                    // The fields of a library's class are not the user's to name.
                    let is_users =
                        |inner: &EntryId| !self.name_of(*inner).is_some_and(|name| name.starts_with("std::"));
                    if let Some(inner) = inner.filter(is_users) {
                        self.add_fields(inner, offset, record);
                    }
                }
            }
        }
    }

    /// The shape of one of libstdc++'s classes that the harness can fill.
    fn library_shape(&mut self, id: EntryId, name: &str) -> Option<Shape> {
        let entries = self.entries;
        let (template, arguments) = name.split_once('<')?;
        // A class inside a template, such as an iterator, has more after the template's arguments.
        if !name.ends_with('>')
            || arguments.contains(">::") && !entries.name(id)?.starts_with(template.rsplit("::").next()?)
        {
            return None;
        }
        let types =
            Vec::from_iter(entries.children(id, DW_TAG_template_type_parameter).map(|at| entries.0[at].ty));
        let offset_of = |member: &str| Some(entries.find_member(id, member)?.0);
        let links = match template.strip_prefix("std::")?.trim_start_matches("__cxx11::") {
            "vector" => Links::Vector(offset_of("_M_start").filter(|_| !arguments.starts_with("bool,"))?),
            "list" => Links::Chain { offset: offset_of("_M_next")?, pointers: 2 },
            "map" | "set" => Links::Tree(offset_of("_M_header")?),
            "unordered_map" | "unordered_set" => {
                Links::Chain { offset: offset_of("_M_before_begin")?, pointers: 1 }
            }
            "array" => return Some(Shape::Array(self.convert(*types.first()?))),
            "complex" => return Some(self.complex_shape(entries.0[id].size?)),
            "shared_ptr" => return Some(self.smart_pointer(*types.first()?, offset_of("_M_ptr")?)),
            "unique_ptr" if entries.0[id].size == Some(POINTER_SIZE) => {
                return Some(self.smart_pointer(*types.first()?, 0));
            }
            "pair" => {
                let mut record = Record::default();
                self.add_fields(id, 0, &mut record);
                return Some(Shape::Record(record));
            }
            "tuple" => {
                let mut record = Record::default();
                self.add_tuple_fields(id, 0, &mut record);
                return Some(Shape::Record(record));
            }
            _ => return None,
        };
        let mut element = self.convert(*types.first()?);
        if template.ends_with("map") {
            let mapped = self.convert(*types.get(1)?);
            element = self.pair(element, mapped);
        }
        let has_keys = template.ends_with("map") || template.ends_with("set");
        Some(Shape::Container(Container { element, links, has_keys }))
    }

    fn complex_shape(&mut self, size: u64) -> Shape {
        let shape = if size <= 16 { Shape::Number(NumberKind::Real) } else { Shape::Bytes };
        Shape::Array(self.add(Type { size: size / 2, alignment: size / 2, shape }))
    }

    fn smart_pointer(&mut self, target: Option<EntryId>, offset: u64) -> Shape {
        // `unique_ptr<T[]>` points to a `T`.
        let array =
            self.entries.resolved(target).filter(|target| self.entries.is(*target, DW_TAG_array_type));
        let target = self.convert(array.map_or(target, |array| self.entries.0[array].ty));
        Shape::Pointer { target, offset, is_reference: false }
    }

    /// An element of a map.
    fn pair(&mut self, first: TypeId, second: TypeId) -> TypeId {
        let offset = self.types[first].size.next_multiple_of(self.types[second].alignment);
        let fields = vec![
            Field { name: "first".into(), offset: 0, ty: first },
            Field { name: "second".into(), offset, ty: second },
        ];
        let shape = Shape::Record(Record { fields, ..Record::default() });
        self.add(Type { size: offset + self.types[second].size, alignment: POINTER_SIZE, shape })
    }

    /// Each element of a tuple is the one member of a base such as `_Head_base<2, int, false>`.
    fn add_tuple_fields(&mut self, id: EntryId, offset: u64, record: &mut Record) {
        let entries = self.entries;
        let position = entries.name(id).and_then(|name| name.strip_prefix("_Head_base<"));
        if let (Some(position), Some(member)) = (position, entries.children(id, DW_TAG_member).next()) {
            let name = position.chars().take_while(char::is_ascii_digit).collect();
            record.fields.push(Field { name, offset, ty: self.convert(entries.0[member].ty) });
        }
        for base in entries.children(id, DW_TAG_inheritance) {
            if let Some((start, inner)) = entries.0[base].offset.zip(entries.resolved(entries.0[base].ty)) {
                self.add_tuple_fields(inner, offset + start, record);
            }
        }
    }
}
