//! Says whether a run of the original program reaches the line of a mutant.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vali_eval::Run;
use vali_model::{Function, Node, Unit, UnitHash};

/// A set of source lines, by the absolute paths of their files.
#[derive(Default)]
pub struct Lines<'a>(BTreeMap<&'a str, BTreeSet<u32>>);

/// The lines of a program that count for coverage.
pub struct CountedLines<'a> {
    units: HashMap<UnitHash, &'a Unit>,
    all: Lines<'a>,
}

impl<'a> Lines<'a> {
    pub fn union<'sets>(sets: impl Iterator<Item = &'sets Lines<'a>>) -> Lines<'a>
    where
        'a: 'sets,
    {
        let mut union = Lines::default();
        for (file, lines) in sets.flat_map(|set| &set.0) {
            union.0.entry(file).or_default().extend(lines);
        }
        union
    }

    pub fn has_line_of(&self, function: &Function) -> bool {
        function.nodes.iter().flat_map(|node| &node.lines).any(|place| {
            self.0
                .get(function.files[place.file as usize].as_str())
                .is_some_and(|lines| lines.contains(&place.line))
        })
    }

    fn add_node(&mut self, function: &'a Function, node: &Node) {
        for place in &node.lines {
            self.0.entry(&function.files[place.file as usize]).or_default().insert(place.line);
        }
    }
}

impl<'a> CountedLines<'a> {
    pub fn of(units: &'a [(UnitHash, Unit)]) -> CountedLines<'a> {
        let mut all = Lines::default();
        for function in units.iter().flat_map(|(_, unit)| &unit.functions) {
            function.nodes.iter().for_each(|node| all.add_node(function, node));
        }
        CountedLines { units: units.iter().map(|(hash, unit)| (*hash, unit)).collect(), all }
    }

    /// Adds the lines that any rank of `run` has executed to `covered`.
    pub fn add_covered(&self, run: &Run, covered: &mut Lines<'a>) {
        for traced in run.traces().flat_map(|trace| &trace.units) {
            let Some(unit) = self.units.get(&traced.hash) else { continue };
            for (first_cell, function) in unit.numbered_functions() {
                let has_run =
                    |node: &&Node| traced.cells.get((first_cell + node.cell) as usize) == Some(&true);
                function.nodes.iter().filter(has_run).for_each(|node| covered.add_node(function, node));
            }
        }
    }

    /// Whether a run that has `covered` these lines may have executed the code at `line` of `file`.
    ///
    /// Some lines don't count for coverage, such as a directive or the rest of a long statement. Such a line
    /// goes with the counted line before it or with the one after it, so either is enough.
    pub fn is_reached(&self, covered: &Lines, file: &str, line: u32) -> bool {
        let (Some(counted), Some(covered)) = (self.all.0.get(file), covered.0.get(file)) else {
            return false;
        };
        let neighbours = [counted.range(..=line).next_back(), counted.range(line..).next()];
        neighbours.into_iter().flatten().any(|line| covered.contains(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(numbers: &[u32]) -> Lines<'static> {
        Lines([("/a.c", numbers.iter().copied().collect())].into())
    }

    #[test]
    fn a_line_that_does_not_count_is_reached_with_either_neighbour() {
        let counted = CountedLines { units: HashMap::new(), all: lines(&[2, 4, 6, 8]) };
        let reached = (1..=9).filter(|line| counted.is_reached(&lines(&[4]), "/a.c", *line));
        assert_eq!(Vec::from_iter(reached), [3, 4, 5]);
        assert!(!counted.is_reached(&lines(&[4]), "/b.c", 4));
    }
}
