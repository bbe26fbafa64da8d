//! How a function uses its inputs: which are lengths, indices, peers and buffers, and how long those must be.
//!
//! It is a guess from one pass over the code. Execution decides whether the arguments made from it are valid.

mod bound;
mod library;
mod statements;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vali_front::{Definition, Parsed};

pub use bound::{Polynomial, Range};
pub use walk::{Value, Walker};

/// Names an object: a root, then `.field` for a member and `[]` for what a pointer or container holds.
/// A container's length is its path and `#`.
pub type Path = String;

/// The symbol for the number of ranks.
pub const SIZE: &str = "size";
/// The most threads that tests ask for.
pub const MOST_THREADS: i64 = 4;

pub fn global(name: &str) -> Path {
    format!("::{name}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It ends a loop, or sizes an allocation.
    Bound,
    /// It starts a loop, or places a block of a collective.
    Start,
    Index,
    /// Of a message.
    Count,
    Destination,
    Source,
    /// A peer is computed from it.
    InPeer,
    Root,
    Tag,
    Threads,
    Divisor,
    /// A function of C's takes it as a string.
    Text,
    /// A stream that is read from.
    Input,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Free,
    Delete,
    DeleteArray,
}

#[derive(Clone, Debug, Default)]
pub struct Fact {
    pub is_read: bool,
    pub is_written: bool,
    /// Code that is out of sight gets it.
    pub escapes: bool,
    /// For an element: how many there must be, as far as that is known.
    pub extent: Option<Polynomial>,
    pub is_unbounded: bool,
    /// For an element of a block that the code allocates: how many there are.
    pub allocated: Option<Polynomial>,
    pub release: Option<Release>,
    /// The words in the types that a `void *` to it is cast to, in order.
    pub cast_to: Vec<String>,
    pub roles: BTreeSet<Role>,
    /// The elements that it picks, as an index.
    pub indexes: BTreeSet<Path>,
    /// The literals that it is compared with.
    pub literals: BTreeSet<String>,
    /// The lines of the conditions that it decides.
    pub decides: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Usage {
    pub facts: BTreeMap<Path, Fact>,
    /// Where each pointer that was assigned points in the end.
    pub pointers: HashMap<Path, Path>,
    /// The functions out of sight that are called, by name.
    pub calls: BTreeSet<String>,
    /// Inputs that one variable stands for in turn.
    twins: BTreeSet<(Path, Path)>,
    pub has_openmp: bool,
    pub throws: bool,
    /// A condition or a peer depends on the rank that MPI gives.
    pub asks_rank: bool,
}

impl Fact {
    fn take_in(&mut self, other: &Fact) {
        self.is_read |= other.is_read;
        self.is_written |= other.is_written;
        self.escapes |= other.escapes;
        self.is_unbounded |= other.is_unbounded;
        self.extent = self.extent.take().or(other.extent.clone());
        self.roles.extend(&other.roles);
        self.indexes.extend(other.indexes.iter().cloned());
        self.literals.extend(other.literals.iter().cloned());
        self.decides.extend(&other.decides);
    }
}

impl Usage {
    /// Call it when the walk is over.
    pub fn join_twins(&mut self) {
        for (first, second) in std::mem::take(&mut self.twins) {
            let is_inside = |rest: &&str| rest.chars().next().is_none_or(|next| ".[#".contains(next));
            let own = self.facts.iter().filter_map(|(path, fact)| {
                Some((format!("{second}{}", path.strip_prefix(&first).filter(is_inside)?), fact.clone()))
            });
            Vec::from_iter(own)
                .into_iter()
                .for_each(|(path, fact)| self.facts.entry(path).or_default().take_in(&fact));
        }
    }

    pub fn fact(&self, path: &str) -> &Fact {
        static NONE: std::sync::LazyLock<Fact> = std::sync::LazyLock::new(Fact::default);
        self.facts.get(path).unwrap_or(&NONE)
    }

    /// Those of `path` and of everything in it or behind it.
    pub fn within<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Fact> {
        let own = self.facts.range(path.to_owned()..).take_while(move |(own, _)| own.starts_with(path));
        own.filter(|(own, _)| own[path.len()..].chars().next().is_none_or(|next| ".[#".contains(next)))
            .map(|(_, fact)| fact)
    }

    pub fn calls_any(&self, names: &[&str]) -> Option<&str> {
        self.calls.iter().map(String::as_str).find(|name| names.contains(name))
    }

    pub fn has_mpi(&self) -> bool {
        self.calls.iter().any(|name| name.starts_with("MPI_"))
    }
}

/// The definitions in sight, by key. Those of the first file come first.
pub struct Code<'a>(HashMap<&'a str, (&'a Parsed, &'a Definition)>);

impl<'a> Code<'a> {
    pub fn new(files: &[&'a Parsed]) -> Code<'a> {
        let all = files
            .iter()
            .rev()
            .flat_map(|file| file.functions.iter().map(move |own| (&*own.key, (*file, own))));
        Code(all.collect())
    }

    pub fn get(&self, key: &str) -> Option<(&'a Parsed, &'a Definition)> {
        // A call in a template has only a name and a number of arguments.
        let open = || {
            let (name, count) = key.split_once('/')?;
            let fits = |own: &Definition| {
                own.name.rsplit("::").next() == Some(name) && count.parse() == Ok(own.parameters.len())
            };
            self.0.values().filter(|(_, own)| fits(own)).min_by_key(|(_, own)| own.offset).copied()
        };
        self.0.get(key).copied().or_else(open)
    }
}
