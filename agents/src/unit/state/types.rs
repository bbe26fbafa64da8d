//! The types, globals and functions of a recorded program, as plain data. Unlike those that the front end reads from
//! source, these have their layout in memory, and the template arguments that the program really uses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::memory::Image;
use crate::unit::build::exports::Export;

/// A position in [`ProgramTypes::types`].
pub type TypeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Type {
    /// In bytes. It is 0 where that is not known.
    pub size: u64,
    pub alignment: u64,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    Signed,
    Unsigned,
    Real,
}

#[derive(Clone, Debug, Default)]
pub enum Shape {
    /// Bytes whose meaning is not known, as with `void` or a union. They may hold pointers.
    #[default]
    Bytes,
    /// A class of the standard library that vali does not look into. Its own code uses it unseen, so it is kept whole.
    LibraryObject,
    /// Something that belongs to its process, such as a stream or a lock. A test leaves it as it finds it.
    Untouchable,
    Number(NumberKind),
    /// A pointer, a reference or a smart pointer. `offset` is where the address lies in it.
    Pointer {
        target: TypeId,
        offset: u64,
        is_reference: bool,
    },
    /// A `FILE *`.
    File,
    /// A handle of MPI's, with the name of its type after `MPI_`.
    Handle(&'static str),
    /// It has as many elements as its size has room for.
    Array(TypeId),
    Record(Record),
    Text,
    Container(Container),
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// It is `None` for a pair or a tuple, which the harness knows by itself.
    pub name: Option<String>,
    pub file: Option<Arc<PathBuf>>,
    /// They include those of its bases.
    pub fields: Vec<Field>,
    /// The offsets of its pointers to tables of virtual functions.
    pub virtual_tables: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: TypeId,
}

/// A container of libstdc++.
#[derive(Clone, Copy, Debug)]
pub struct Container {
    pub element: TypeId,
    pub links: Links,
    /// Whether it finds its elements by their keys, as maps and sets do.
    pub has_keys: bool,
}

/// How a container leads to its elements. Each variant has the offset in the container at which that way starts.
#[derive(Clone, Copy, Debug)]
pub enum Links {
    /// There lie the pointers to its first element and past its last.
    Vector(u64),
    /// There lies the header of a red-black tree.
    Tree(u64),
    /// There lies the pointer to the first node of a chain. A node has so many pointers before its element.
    Chain { offset: u64, pointers: u64 },
}

/// A variable with static storage.
#[derive(Clone, Debug)]
pub struct Global {
    /// Its name with namespaces and classes, or for a function's static variable its own name.
    pub name: String,
    pub ty: TypeId,
    /// Its declaration without `extern` and without its scope, if its type can be spelled.
    pub declaration: Option<String>,
    pub linkage: Linkage,
    pub is_const: bool,
    /// The file of its first declaration.
    pub file: Option<Arc<PathBuf>>,
    /// It is set for a static variable of a source.
    pub export: Option<Export>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    External,
    /// It is a static member, which its class declares.
    Member,
    File,
    Function,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// It is `this` for the object of a member function.
    pub name: Option<String>,
    pub ty: TypeId,
    /// The spelling of its type, or for a reference and for `this` of the type that it refers to.
    pub spelling: Option<String>,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Value,
    Reference,
    /// As an rvalue reference.
    Moved,
}

/// One compiled form of a function under test. A template has one for each set of arguments.
#[derive(Clone, Debug)]
pub struct Instance {
    /// The position of its function among those that were asked for.
    pub function: usize,
    pub code: Range<u64>,
    /// Its name with its template's arguments, and that name with its scope too.
    pub name: String,
    pub qualified_name: Option<String>,
    pub parameters: Vec<Parameter>,
    pub result: Option<TypeId>,
}

#[derive(Default)]
pub struct ProgramTypes {
    /// For each polymorphic class, by its name, the classes that start with it as their base.
    pub derived_classes: HashMap<String, Vec<TypeId>>,
    pub types: Vec<Type>,
    /// By their addresses.
    pub globals: BTreeMap<u64, Global>,
    /// The names and lengths of the symbols that another file can link to, by their addresses.
    pub symbols: BTreeMap<u64, (String, u64)>,
    /// The static functions of sources, by their addresses.
    pub static_functions: BTreeMap<u64, Export>,
    /// The bytes that the globals start with. Those that it lacks are zero.
    pub initial_data: Image,
    /// In the order of their addresses.
    pub instances: Vec<Instance>,
}

impl ProgramTypes {
    /// The class of an object that is declared as `base`, has `size` bytes, and has the table of virtual functions with
    /// the symbol `table`. It is `None` unless just one derived class fits.
    pub fn class_of_object(&self, base: TypeId, size: u64, table: &str) -> Option<(TypeId, &Record)> {
        let mut fitting = Vec::new();
        let mut classes = vec![base];
        while let Some(class) = classes.pop() {
            let Shape::Record(record @ Record { name: Some(name), .. }) = &self.types[class].shape else {
                continue;
            };
            classes.extend(self.derived_classes.get(name).into_iter().flatten());
            // A mangled name has each identifier after its length.
            let identifier = name.split('<').next()?.rsplit("::").next()?;
            if self.types[class].size == size && table.contains(&format!("{}{identifier}", identifier.len()))
            {
                fitting.push((class, record));
            }
        }
        fitting.pop().filter(|_| fitting.is_empty())
    }

    /// The global that holds `address`, with its own address.
    pub fn global_at(&self, address: u64) -> Option<(u64, &Global)> {
        let (start, global) = self.globals.range(..=address).next_back()?;
        (address < start + self.types[global.ty].size).then_some((*start, global))
    }

    /// The symbol that holds `address`, and how far into it that lies.
    pub fn symbol_at(&self, address: u64) -> Option<(&str, u64)> {
        let (start, (name, length)) = self.symbols.range(..=address).next_back()?;
        (address < start + (*length).max(1)).then_some((name, address - start))
    }
}
