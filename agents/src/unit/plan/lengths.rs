//! Works out how long each buffer must be, once every value that a length may depend on has its name.

use super::{Draft, Purpose};
use crate::unit::infer::{Path, Polynomial, Role, SIZE};

const MARK: char = '\u{2}';
/// Lengths that depend on each other further than this are not known.
const MAX_DEPTH: usize = 6;
const ROOM: &str = "room";
const LENGTH: &str = "length";

/// How large the integers in a buffer get.
#[derive(Clone, Debug)]
pub enum Upper {
    Fixed(i64),
    Peer,
    /// Twice the length of these elements.
    Offset(Path),
    /// They pick from another buffer, and are among these elements.
    Index(Path),
}

/// Stands in statements for the number of `elements`.
pub fn length_of(elements: &str) -> String {
    format!("{MARK}L{elements}{MARK}")
}

/// Stands for the number of things that the index at `path` picks from.
pub fn lead_of(path: &str) -> String {
    format!("{MARK}I{path}{MARK}")
}

impl Draft<'_> {
    /// Whether code uses only the first of `elements`.
    pub(super) fn is_single(&self, elements: &str, is_record: bool) -> bool {
        let fact = self.usage.fact(elements);
        let is_one =
            fact.extent.as_ref().is_none_or(|extent| extent.as_constant().is_some_and(|own| own <= 1));
        is_one && !fact.is_unbounded && (is_record || !fact.escapes)
    }

    fn symbol(&self, symbol: &str, depth: usize) -> Option<Polynomial> {
        if depth > MAX_DEPTH {
            return None;
        }
        if let Some(container) = symbol.strip_suffix('#') {
            let elements = format!("{container}[]");
            return self.lengths.contains_key(&elements).then(|| self.length(&elements, depth + 1));
        }
        Some(match (self.names.get(symbol), self.uppers.get(symbol)) {
            _ if symbol == SIZE => Polynomial::symbol(SIZE),
            (Some(name), _) => Polynomial::symbol(name),
            (_, Some(Upper::Fixed(most))) => Polynomial::constant(*most),
            (_, Some(Upper::Peer)) => Polynomial::symbol(SIZE).shifted(-1),
            (_, Some(Upper::Offset(elements))) => self.length(elements, depth + 1).shifted(-1).scaled(2),
            (_, Some(Upper::Index(_))) => self.lead(symbol, depth + 1).shifted(-1),
            _ => return None,
        })
    }

    fn length(&self, elements: &str, depth: usize) -> Polynomial {
        let (fact, room) = (self.usage.fact(elements), Polynomial::symbol(ROOM));
        if let Some(Some(fixed)) = self.lengths.get(elements) {
            return Polynomial::constant(*fixed as i64);
        }
        if let Some(allocated) = &fact.allocated {
            return allocated.substituted(&mut |symbol| self.symbol(symbol, depth)).unwrap_or_default();
        }
        let own = format!("{}#", elements.trim_end_matches("[]"));
        if fact.extent.iter().flat_map(Polynomial::symbols).any(|symbol| *symbol == own)
            || self.usage.fact(&own).is_read
                && fact.extent.as_ref().is_none_or(|own| own.as_constant().is_some())
        {
            return Polynomial::symbol(LENGTH);
        }
        let known = fact
            .extent
            .as_ref()
            .and_then(|extent| extent.substituted(&mut |symbol| self.symbol(symbol, depth)));
        match known.map(|known| known.positive()) {
            Some(known) if fact.is_unbounded || fact.escapes || self.style.has_spare_capacity => {
                known.plus(&room)
            }
            Some(known) => known,
            None if self.usage.fact(&own).is_read => Polynomial::symbol(LENGTH),
            None => room,
        }
    }

    /// A length of what the index picks from, else one of its own buffer.
    fn lead(&self, index: &str, depth: usize) -> Polynomial {
        let own = match self.uppers.get(index) {
            Some(Upper::Index(elements)) => Some(elements),
            _ => None,
        };
        let picked = &self.usage.fact(index).indexes;
        if let Some(fixed) = picked.iter().filter_map(|own| self.lengths.get(own).copied().flatten()).min() {
            return Polynomial::constant(fixed as i64);
        }
        let extents =
            picked.iter().chain(own).filter_map(|elements| self.usage.fact(elements).extent.as_ref());
        let is_length = |symbol: &&String| {
            symbol.ends_with('#')
                || self.names.contains_key(*symbol) && self.usage.fact(symbol).roles.contains(&Role::Bound)
        };
        let first = extents
            .flat_map(Polynomial::symbols)
            .find(is_length)
            .or_else(|| self.names.keys().filter(is_length).min());
        first.and_then(|symbol| self.symbol(symbol, depth)).unwrap_or(Polynomial::constant(4))
    }

    fn resolved(&self, text: &str) -> String {
        let part = |(index, part): (usize, &str)| match part.split_at_checked(1).filter(|_| index % 2 == 1) {
            Some(("L", elements)) => self.length(elements, 0).to_string(),
            Some((_, index)) => Some(self.lead(index, 0).to_string())
                .map(|own| if own.contains(' ') { format!("({own})") } else { own })
                .unwrap_or_default(),
            None => part.into(),
        };
        text.split(MARK).enumerate().map(part).collect()
    }

    /// Puts the lengths in, and declares those that have inputs of their own.
    pub(super) fn resolve_lengths(&mut self) {
        self.buffers = self.buffers.iter().map(|line| self.resolved(line)).collect();
        for index in 0..self.inputs.len() {
            self.inputs[index].candidates =
                self.inputs[index].candidates.iter().map(|own| self.resolved(own)).collect();
        }
        for index in 0..self.observations.len() {
            self.observations[index].expression = self.resolved(&self.observations[index].expression);
        }
        let decides = self.usage.facts.iter().filter(|(path, _)| path.ends_with('#'));
        let compared =
            decides.clone().flat_map(|(_, fact)| &fact.literals).filter_map(|own| own.parse::<u16>().ok());
        let mut lengths = Vec::from(["6", "3", "1", "0", "2", "9", "4", "16", "7"].map(String::from));
        lengths
            .extend(compared.flat_map(|own| [u32::from(own), u32::from(own) + 1]).map(|own| own.to_string()));
        lengths.extend(self.usage.has_mpi().then(|| "2 + rank".into()));
        let rooms = Vec::from(["12", "64", "2048", "120000"].map(String::from));
        for (name, choices, purpose) in
            [(LENGTH, lengths, Purpose::Length), (ROOM, rooms, Purpose::UnknownCapacity)]
        {
            if self.buffers.iter().any(|line| crate::unit::cxx::mentions(line, name)) {
                let knob = self.knob(name, "int", choices, purpose, "");
                self.scalars.push(format!("const int {name} = {knob};"));
            }
        }
    }
}
