//! Learns from several runs of one input what every run of it must print and write.

use std::rc::Rc;

use super::files::{self, ExpectedFile, OtherFiles};
use super::masks::{Learner, Variant};
use super::results::Results;
use super::tolerance::{self, Tolerance};

/// A disguised run that prints more than this many lines fewer than any plain run has ended early.
const MAX_MISSING_LINES: usize = 2;

/// The results of runs of one input.
#[derive(Clone)]
pub struct Samples {
    /// Those of the first plain run, whose text the patterns keep.
    pub reference: Rc<Results>,
    /// Those of the other plain runs.
    pub plain: Vec<Rc<Results>>,
    /// Those of the runs in which the clocks and the machine gave other answers, each with whether it passed.
    pub disguised: Vec<(Rc<Results>, bool)>,
}

pub struct Expectation {
    /// The pattern of each rank's output.
    pub outputs: Vec<String>,
    pub files: Vec<ExpectedFile>,
    pub tolerance: Tolerance,
}

fn line_count(results: &Results) -> usize {
    results.outputs.iter().map(|output| output.lines().count()).sum()
}

impl Samples {
    pub fn of(reference: Results) -> Samples {
        Samples { reference: reference.into(), plain: Vec::new(), disguised: Vec::new() }
    }

    pub fn add(&mut self, other: Samples) {
        self.plain.push(other.reference);
        self.plain.extend(other.plain);
        self.disguised.extend(other.disguised);
    }

    /// The disguised runs that went the whole way. A program with a limit on its wall time stops early in a
    /// disguise, and its results then differ for that reason alone.
    fn complete_disguised(&self) -> impl Iterator<Item = &Results> {
        let fewest_lines = self
            .plain
            .iter()
            .map(|results| line_count(results))
            .fold(line_count(&self.reference), usize::min);
        let is_complete = move |results: &Results| line_count(results) + MAX_MISSING_LINES >= fewest_lines;
        self.disguised
            .iter()
            .filter(move |(results, has_passed)| *has_passed && is_complete(results))
            .map(|(results, _)| &**results)
    }

    pub fn has_complete_disguise(&self) -> bool {
        self.complete_disguised().next().is_some()
    }

    /// The tolerance is at least `least`, which is meant for results of about 1.
    pub fn expectation(&self, least: Tolerance) -> Expectation {
        let complete = self.plain.iter().map(|results| &**results).chain(self.complete_disguised());
        let mut others = Vec::from_iter(complete.map(|results| (results, false)));
        if !self.has_complete_disguise() {
            others.extend(self.disguised.iter().map(|(results, _)| (&**results, true)));
        }
        let scale = tolerance::scale(self.reference.texts());
        let mut learner = Learner { tolerance: least.at_scale(scale), scale };
        let mut outputs = Vec::new();
        for (rank, output) in self.reference.outputs.iter().enumerate() {
            let variants = others.iter().filter_map(|(results, is_partial)| {
                Some(Variant { text: results.outputs.get(rank)?, is_partial: *is_partial })
            });
            outputs.push(learner.pattern(output, &Vec::from_iter(variants)));
        }
        let other_files = others
            .iter()
            .map(|(results, is_partial)| OtherFiles { files: &results.files, is_partial: *is_partial });
        let files = files::learn(&mut learner, &self.reference.files, &Vec::from_iter(other_files));
        Expectation { outputs, files, tolerance: learner.tolerance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disguised_run_that_stops_early_gives_way_to_one_that_does_not() {
        let results = |output: &str| Results { outputs: vec![output.into()], ..Results::default() };
        let mut samples = Samples::of(results("a\nb\nc\nsum 6 in 0.0 s\n"));
        samples.disguised.push((results("sum 0 in 9999.0 s\n").into(), true));
        assert!(!samples.has_complete_disguise());
        samples.disguised.push((results("a\nb\nc\nsum 6 in 7.0 s\n").into(), true));
        assert_eq!(samples.expectation(Tolerance::default()).outputs, ["a\nb\nc\nsum 6 in [..] s\n"]);
    }
}
