//! Learns from several runs of one input what every run of it must print and write.

use std::collections::HashSet;
use std::rc::Rc;

use super::files::{self, ExpectedFile, OtherFiles};
use super::masks::{Learner, Variant};
use super::results::Results;
use super::tokens::numbers;
use super::tolerance::{self, MAX_NOISE, Tolerance};

/// A disguised run that prints more than this many lines fewer than any plain run has ended early.
const MAX_MISSING_LINES: usize = 2;

/// The results of runs of one input.
#[derive(Clone)]
pub struct Samples {
    /// Those of the first plain run, whose text the patterns keep.
    pub reference: Rc<Results>,
    /// Those of the other runs that are trusted as much as that one.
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

/// The precise decimals in the ranks' output, without the digits that rounding may change. Tiny ones may be noise.
fn precise_numbers(results: &Results) -> HashSet<String> {
    let all = results.outputs.iter().flat_map(|output| numbers(output));
    let precise = all.filter(|number| number.is_precise() && number.value.abs() > MAX_NOISE);
    precise.map(|number| format!("{:.4e}", number.value)).collect()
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
    fn complete_disguised(&self) -> Vec<&Results> {
        let plain = || self.plain.iter().chain([&self.reference]).map(|results| &**results);
        let fewest_lines = plain().map(line_count).min().unwrap_or(0);
        let passed =
            self.disguised.iter().filter(|(_, has_passed)| *has_passed).map(|(results, _)| &**results);
        let mut complete = Vec::from_iter(passed);
        complete.retain(|results| line_count(results) + MAX_MISSING_LINES >= fewest_lines);
        if complete.len() < 2 {
            return complete;
        }
        // What depends on a clock changes in every disguise. So a run that alone loses a result took another path.
        let mut steady = precise_numbers(&self.reference);
        for numbers in self.plain.iter().map(|results| precise_numbers(results)) {
            steady.retain(|number| numbers.contains(number));
        }
        let kept = Vec::from_iter(
            complete.iter().map(|results| precise_numbers(results).intersection(&steady).count()),
        );
        let most_kept = kept.iter().copied().max();
        complete
            .into_iter()
            .zip(kept)
            .filter(|(_, kept)| Some(*kept) == most_kept)
            .map(|(results, _)| results)
            .collect()
    }

    /// The runs that went the whole way, starting with the reference.
    pub fn complete_runs(&self) -> Vec<&Results> {
        let plain = [&self.reference].into_iter().chain(&self.plain).map(|results| &**results);
        plain.chain(self.complete_disguised()).collect()
    }

    pub fn has_complete_disguise(&self) -> bool {
        !self.complete_disguised().is_empty()
    }

    /// The tolerance is at least `least`, which is meant for results of about 1.
    pub fn expectation(&self, least: Tolerance) -> Expectation {
        let complete_disguised = self.complete_disguised();
        let complete = self.plain.iter().map(|results| &**results).chain(complete_disguised.iter().copied());
        let mut others = Vec::from_iter(complete.map(|results| (results, false)));
        if complete_disguised.is_empty() {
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

    #[test]
    fn a_result_that_only_one_disguise_changes_stays_checked() {
        let results = |output: &str| Results { outputs: vec![output.into()], ..Results::default() };
        let mut samples = Samples::of(results("9 steps, e 1.23456 in 0.0 s"));
        let disguised = ["1 steps, e 7.65432 in 9999.0 s", "9 steps, e 1.23456 in 7.0 s"];
        samples.disguised.extend(disguised.map(|output| (results(output).into(), true)));
        assert_eq!(samples.expectation(Tolerance::default()).outputs, ["9 steps, e 1.23456 in [..] s\n"]);
    }
}
