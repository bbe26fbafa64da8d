//! Works out how long each buffer must be, once every value that a length may depend on has its name.
//! Inference gives a length in terms of access paths, such as `p0:[].n + 1` for the member `n` of what
//! parameter 0 points to. This file spells that in C++: `m.n + 1`.

use vali_model::access_path::{AccessPath, Root};

use super::builder::{DeferredLength, ElementLimit, PlanBuilder, untracked};
use super::input::{Candidate, Purpose, shared};
use super::placeholder::Placeholder;
use crate::unit::cxx::mentions;
use crate::unit::infer::{InputRole, Polynomial, RANK_COUNT};

/// Lengths that depend on each other further than this are taken to be unknown.
const MAX_DEPTH: usize = 6;
/// The variable for the length of all buffers whose needed length is unknown.
const UNKNOWN_CAPACITY: &str = "room";
/// The variable for the length of all containers that the code asks for their size.
const CONTAINER_LENGTH: &str = "length";
/// How many things an index picks from, where nothing says.
const DEFAULT_INDEX_RANGE: i64 = 4;

/// A polynomial in the variables of a test.
type Length = Polynomial<String>;

fn variable(name: &str) -> Length {
    Polynomial::symbol(name.into())
}

/// The path of the length of the container that holds `elements`. Nested containers all take the length of
/// the outermost container.
fn container_length(elements: &AccessPath) -> AccessPath {
    match elements.parent() {
        Some(container) if elements.is_elements() => container_length(&container),
        _ => elements.length(),
    }
}

impl PlanBuilder<'_> {
    /// Replaces every length's placeholder, and adds the inputs for the lengths that the search chooses.
    pub fn resolve_lengths(&mut self) {
        let lengths: Vec<String> = self.deferred_lengths.iter().map(|length| self.spell(length)).collect();
        let candidates = self.inputs.iter_mut().flat_map(|input| &mut input.candidates);
        let observed = self.observations.iter_mut().map(|observation| &mut observation.expression);
        for text in self.late_statements.iter_mut().chain(candidates).chain(observed) {
            *text = Placeholder::Length.replace(text, |number| lengths[number].clone());
        }
        self.declare_if_used(CONTAINER_LENGTH, self.container_lengths(), Purpose::Length);
        self.declare_if_used(UNKNOWN_CAPACITY, shared([12, 64, 2048, 120_000]), Purpose::UnknownCapacity);
    }

    fn declare_if_used(&mut self, name: &str, candidates: Vec<Candidate>, purpose: Purpose) {
        if self.late_statements.iter().any(|statement| mentions(statement, name)) {
            let input = self.add_input(name, "int", candidates, purpose, &untracked());
            self.early_statements.push(format!("const int {name} = {input};"));
        }
    }

    /// Small lengths, and those at and just above each number that a container's size is compared with.
    fn container_lengths(&self) -> Vec<Candidate> {
        let mut candidates = shared([6, 3, 1, 0, 2, 9, 4, 16, 7]);
        let lengths = self.usage.facts.iter().filter(|(path, _)| path.is_length());
        for compared in
            lengths.flat_map(|(_, fact)| &fact.literals).filter_map(|text| text.parse::<u16>().ok())
        {
            candidates.extend(shared([u32::from(compared), u32::from(compared) + 1]));
        }
        if self.usage.has_mpi() {
            candidates.push(Candidate::per_rank("2 + rank"));
        }
        candidates
    }

    fn spell(&self, length: &DeferredLength) -> String {
        match length {
            DeferredLength::Elements(elements) => self.buffer_length(elements, 0).to_string(),
            DeferredLength::IndexRange(index) => {
                // It is an operand of `%`.
                let range = self.index_range(index, 0).to_string();
                if range.contains(' ') { format!("({range})") } else { range }
            }
        }
    }

    /// The largest value that the test gives to the integer at `path`, or `None` if the test doesn't set it.
    fn largest_value(&self, path: &AccessPath, depth: usize) -> Option<Length> {
        if depth > MAX_DEPTH {
            return None;
        }
        if path.is_length() {
            let elements = path.parent()?.elements();
            return self.buffers.contains_key(&elements).then(|| self.buffer_length(&elements, depth + 1));
        }
        if *path.root() == Root::RankCount {
            return Some(variable(RANK_COUNT));
        }
        if let Some(name) = self.value_names.get(path) {
            return Some(variable(name));
        }
        Some(match self.element_limits.get(path)? {
            ElementLimit::AtMost(limit) => Polynomial::constant(*limit),
            ElementLimit::Peer => variable(RANK_COUNT).shifted(-1),
            ElementLimit::Offset(array) => self.buffer_length(array, depth + 1).shifted(-1).scaled(2),
            ElementLimit::Index(_) => self.index_range(path, depth + 1).shifted(-1),
        })
    }

    /// The number of `elements`: in a buffer that the test makes, or in a block that the code allocates.
    fn buffer_length(&self, elements: &AccessPath, depth: usize) -> Length {
        if let Some(Some(fixed)) = self.buffers.get(elements) {
            return Polynomial::constant(*fixed as i64);
        }
        let fact = self.usage.fact(elements);
        let in_variables =
            |length: &Polynomial<AccessPath>| length.substituted(|path| self.largest_value(path, depth));
        if let Some(allocated) = &fact.allocated {
            return in_variables(allocated).unwrap_or_default();
        }
        // Code that goes by a container's size works with any, so the search may choose it.
        let size = container_length(elements);
        let asks_size = self.usage.fact(&size).is_read;
        let is_indexed_by_size = fact.extent.iter().flat_map(Polynomial::symbols).any(|path| *path == size);
        let has_variable_extent = fact.extent.as_ref().is_some_and(|extent| extent.as_constant().is_none());
        if is_indexed_by_size || asks_size && !has_variable_extent {
            return variable(CONTAINER_LENGTH);
        }
        let may_need_more = fact.is_unbounded || fact.escapes || self.style.has_spare_capacity;
        match fact.extent.as_ref().and_then(in_variables).map(|needed| needed.without_negative_terms()) {
            Some(needed) if may_need_more => needed.plus(&variable(UNKNOWN_CAPACITY)),
            Some(needed) => needed,
            None if asks_size => variable(CONTAINER_LENGTH),
            None => variable(UNKNOWN_CAPACITY),
        }
    }

    /// How many things the index at `index` picks from. If it indexes an array of fixed length, that is the
    /// answer. Otherwise the guess is a length that bounds the indexed buffer, or else the array of indices,
    /// or else any loop.
    fn index_range(&self, index: &AccessPath, depth: usize) -> Length {
        let indexed = &self.usage.fact(index).indexes;
        if let Some(fixed) = indexed.iter().filter_map(|elements| *self.buffers.get(elements)?).min() {
            return Polynomial::constant(fixed as i64);
        }
        let holder = match self.element_limits.get(index) {
            Some(ElementLimit::Index(array)) => Some(array),
            _ => None,
        };
        let extents =
            indexed.iter().chain(holder).filter_map(|elements| self.usage.fact(elements).extent.as_ref());
        let is_length = |path: &&AccessPath| {
            path.is_length()
                || self.value_names.contains_key(path) && self.usage.fact(path).has(InputRole::Bound)
        };
        let length = extents
            .flat_map(Polynomial::symbols)
            .find(is_length)
            .or_else(|| self.value_names.keys().filter(is_length).min());
        length
            .and_then(|path| self.largest_value(path, depth))
            .unwrap_or(Polynomial::constant(DEFAULT_INDEX_RANGE))
    }
}
