//! What a program does on one input: how it ends, what each rank prints, and which files it writes.
//!
//! Runs under one schedule are merged, so that only what repeats is expected by a case or is taken as a
//! sign of a message race.

use anyhow::Result;
use vali_eval::{FindingKind, Schedule};
use vali_exec::{Invocation, JobSpec};
use vali_model::excerpt;

use super::expected::expectation::{Expectation, Samples};
use super::expected::files::{self, ExpectedFile, FileMismatch};
use super::expected::pattern::{self, Mismatch};
use super::expected::results::{Contents, Results};
use super::expected::tolerance::Tolerance;
use super::runner::{DISGUISE_COUNT, Execution, Runner, Verdict};
use crate::engine::races::{Behaviour, Observed, Rerun};

/// A search keeps a behaviour for thousands of inputs. So a file that has more bytes than this is kept only
/// from a run with a wildcard, where it may show a race.
const MAX_KEPT_LENGTH: u64 = 4 << 10;

#[derive(Clone)]
pub struct ProgramBehaviour {
    /// It is `None` if some runs passed and others did not, or if a run did not end by itself.
    end: Option<End>,
    pub(super) samples: Samples,
    /// Whether the first run was disguised.
    is_disguised: bool,
    /// The id of the first run.
    pub first_run: String,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Exit(u8),
    Crash,
    Deadlock,
}

impl ProgramBehaviour {
    pub fn of(execution: &Execution) -> ProgramBehaviour {
        let end = match &execution.verdict {
            Verdict::Ended(status) => Some(End::Exit(*status)),
            Verdict::Faulty(finding) if finding.kind == FindingKind::Crash => Some(End::Crash),
            Verdict::Faulty(_) => Some(End::Deadlock),
            _ => None,
        };
        let max_length = if execution.choices.schedule().is_empty() { MAX_KEPT_LENGTH } else { u64::MAX };
        ProgramBehaviour {
            end,
            samples: Samples::of(execution.results_up_to(max_length)),
            is_disguised: false,
            first_run: execution.run.id.clone(),
        }
    }

    pub fn always_passes(&self) -> bool {
        self.end == Some(End::Exit(0))
    }
}

impl Behaviour for ProgramBehaviour {
    fn merge(&mut self, again: ProgramBehaviour) {
        // Ways of failing are not told apart, since a launcher reports whichever rank it saw fail first.
        if again.end.is_none() || self.always_passes() != again.always_passes() {
            self.end = None;
        }
        if again.is_disguised {
            self.samples.disguised.push((again.samples.reference, true));
        } else {
            self.samples.add(again.samples);
        }
    }

    fn contrast(&self, other: &ProgramBehaviour) -> Option<[String; 2]> {
        let ends = [self.end?, other.end?];
        if self.always_passes() != other.always_passes() {
            return Some(ends.map(|end| match end {
                End::Exit(status) => format!("the program exits with status {status}"),
                End::Crash => "the program crashes".into(),
                End::Deadlock => "the program deadlocks".into(),
            }));
        }
        // The output of a failed job is cut off wherever its ranks were stopped.
        if !self.always_passes() {
            return None;
        }
        contrast_results([&self.samples, &other.samples])
    }

    fn is_conclusive(&self) -> bool {
        self.end.is_some()
    }
}

/// The first output or file in which neither side fits what the other side's runs have in common, in words.
///
/// Every run of one side must depart from the other side at the same line. In a long report of timings, some
/// line that looks steady in four runs will differ in a fifth, but it is another line each time.
fn contrast_results(sides: [&Samples; 2]) -> Option<[String; 2]> {
    if sides[0].reference == sides[1].reference {
        return None;
    }
    let expectations = sides.map(|side| side.expectation(Tolerance::LOOSE));
    let steady_contrast = |first: usize, second: usize| {
        let expected = [&expectations[first], &expectations[second]];
        let runs = sides[second].complete_runs();
        let mut contrasts = runs.iter().map(|run| contrast_runs(expected, [&sides[first].reference, run]));
        let words = contrasts.next()??;
        contrasts.all(|other| other.is_some_and(|other| other[0] == words[0])).then_some(words)
    };
    steady_contrast(0, 1).filter(|_| steady_contrast(1, 0).is_some())
}

/// The same for one run of each side.
fn contrast_runs(expectations: [&Expectation; 2], [one, other]: [&Results; 2]) -> Option<[String; 2]> {
    let tolerance = expectations[0].tolerance.max(expectations[1].tolerance);
    for (rank, outputs) in one.outputs.iter().zip(&other.outputs).enumerate() {
        if let Some(mismatch) = pattern::mismatch(&expectations[0].outputs[rank], outputs.1, tolerance)
            && pattern::mismatch(&expectations[1].outputs[rank], outputs.0, tolerance).is_some()
        {
            return Some(both_lines(&mismatch, &format!("rank {rank} prints")));
        }
    }
    let forwards = contrast_files(expectations[0], [one, other], tolerance);
    let backwards = contrast_files(expectations[1], [other, one], tolerance);
    // A file that only one side writes is expected by that side alone.
    match (forwards, backwards) {
        (Some((words, _)), Some(_)) | (Some((words, true)), None) => Some(words),
        (None, Some(([of_other, of_one], true))) => Some([of_one, of_other]),
        _ => None,
    }
}

/// How the files of `other` depart from what is `expected` of `one`, in words, and whether a file is missing.
fn contrast_files(
    expected: &Expectation,
    [one, other]: [&Results; 2],
    tolerance: Tolerance,
) -> Option<([String; 2], bool)> {
    let contrast = |file: &ExpectedFile| {
        let (path, mismatch) = file.mismatch(&other.files, tolerance)?;
        let words = match (&mismatch, one.files.get(path), other.files.get(path)) {
            (FileMismatch::Missing, ..) => {
                ["writes", "does not write"].map(|verb| format!("the program {verb} {path}"))
            }
            (FileMismatch::Line(mismatch), ..) => both_lines(mismatch, &format!("{path} has")),
            (FileMismatch::Length { expected, found }, ..) => {
                [expected, found].map(|length| format!("{path} has {length} bytes"))
            }
            (_, Some(Contents::Binary(one)), Some(Contents::Binary(other)))
                if !files::differ_by_rounding(one, other) =>
            {
                [one, other].map(|bytes| format!("{path} has the digest {}", files::digest(bytes)))
            }
            _ => return None,
        };
        Some((words, mismatch == FileMismatch::Missing))
    };
    expected.files.iter().find_map(contrast)
}

/// The two lines of a mismatch, each after `subject`, which is like `rank 0 prints`.
fn both_lines(mismatch: &Mismatch, subject: &str) -> [String; 2] {
    [mismatch.expected, mismatch.found.map(|(_, line)| line)].map(|line| match line {
        Some(line) => format!("{subject} {:?}", excerpt(line)),
        None => format!("{subject} no more"),
    })
}

impl From<&Execution> for Observed<ProgramBehaviour> {
    fn from(execution: &Execution) -> Self {
        Observed { choices: execution.choices.clone(), behaviour: ProgramBehaviour::of(execution) }
    }
}

/// An invocation that the engine may run again under other schedules. Those runs are not recorded.
pub struct Reruns<'a> {
    pub runner: &'a Runner<'a>,
    pub invocation: &'a Invocation,
}

impl Reruns<'_> {
    /// The first repetitions are disguised. A timing then varies under one schedule, even if it is printed with few
    /// digits, and so it is not taken for a result that depends on the schedule.
    fn repeated_job(&self, schedule: &Schedule, repetition: usize) -> JobSpec {
        if repetition < DISGUISE_COUNT {
            self.runner.disguised_job(self.invocation, schedule, self.runner.limits, repetition)
        } else {
            self.runner.job(self.invocation, schedule)
        }
    }
}

impl Rerun for Reruns<'_> {
    type Behaviour = ProgramBehaviour;

    fn run(&mut self, schedule: &Schedule, is_guess: bool) -> Result<ProgramBehaviour> {
        let job = if is_guess {
            self.runner.job_for_guess(self.invocation, schedule)
        } else {
            self.runner.job(self.invocation, schedule)
        };
        Ok(ProgramBehaviour::of(&self.runner.perform(&job, None)?))
    }

    fn repeat(&mut self, schedule: &Schedule, repetition: usize) -> Result<ProgramBehaviour> {
        let execution = self.runner.perform(&self.repeated_job(schedule, repetition), None)?;
        let is_disguised = repetition < DISGUISE_COUNT;
        // The disguise itself may have made the run fail.
        if is_disguised && !execution.has_passed() {
            return self.run(schedule, false);
        }
        Ok(ProgramBehaviour { is_disguised, ..ProgramBehaviour::of(&execution) })
    }

    fn prefetch(&self, repeats: &[(&Schedule, usize)]) {
        let jobs = || repeats.iter().map(|(schedule, repetition)| self.repeated_job(schedule, *repetition));
        self.runner.trials.campaign.prefetch(jobs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs that each print one text and write another to `out`.
    fn side(runs: &[[&str; 2]]) -> Samples {
        let mut all = runs.iter().map(|[output, file]| {
            let files = [("out".to_owned(), Contents::Text(file.to_string()))].into();
            Samples::of(Results { outputs: vec![output.to_string()], files })
        });
        let mut samples = all.next().unwrap();
        all.for_each(|other| samples.add(other));
        samples
    }

    #[test]
    fn a_line_that_only_some_runs_of_a_schedule_print_is_no_difference() {
        let first = side(&[["", "cpu\nwall"], ["", "cpu\nwall"]]);
        assert_eq!(contrast_results([&first, &side(&[["", "wall\nslow"], ["", "cpu\nwall\nslow"]])]), None);
        assert!(contrast_results([&first, &side(&[["", "wall\nslow"], ["", "wall\nslow"]])]).is_some());
    }

    #[test]
    fn a_file_that_depends_on_the_schedule_is_a_difference_and_a_timing_is_not() {
        let first = side(&[["took 0.0", "last 1"], ["took 7.3", "last 1"]]);
        assert_eq!(contrast_results([&first, &side(&[["took 0.1", "last 1"]])]), None);
        let words = contrast_results([&first, &side(&[["took 0.1", "last 2"]])]);
        assert_eq!(words.unwrap(), ["out has \"last 1\"", "out has \"last 2\""]);
    }
}
