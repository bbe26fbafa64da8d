//! Runs a program with the recorder, to list the calls of the functions under test: first with each given invocation, and
//! then with changed defaults.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use vali_exec::Invocation;
use vali_front::Parsed;

use super::choice::Candidate;
use super::defaults::{CoveredLines, DefaultSearch, Guard};
use super::log::{CallId, Log};
use super::programs::StateRequest;
use super::recorder::{RecordedRun, Recorder};
use crate::unit::build::file_under_test::FunctionUnderTest;

/// So many changes of defaults are tried at most, in so much time.
const MAX_TRIALS: usize = 64;
const MAX_TRIAL_TIME: Duration = Duration::from_secs(90);

/// A function under test, with its file.
pub type Subject<'a> = (&'a Parsed, FunctionUnderTest<'a>);

/// A call that is close to `main`, so that it may have a set-up.
pub struct ShallowCall {
    /// Its `rank` is `None` if all ranks make it from the same place.
    pub candidate: Candidate,
    pub communicates: bool,
    /// The file and the line of the call in each caller, from `main` on.
    pub places: Vec<(PathBuf, u32)>,
}

/// What the kept runs have shown. Each map is by the number of the function.
#[derive(Default)]
pub struct Survey {
    pub runs: Vec<RecordedRun>,
    pub candidates: BTreeMap<usize, Vec<Candidate>>,
    /// The first call through each chain of callers.
    pub shallow_calls: BTreeMap<usize, Vec<ShallowCall>>,
    /// A rank count that a call needs, and that the request doesn't allow.
    pub refused_ranks: BTreeMap<usize, u32>,
}

pub struct Surveyor<'a> {
    request: &'a StateRequest<'a>,
    recorder: &'a Recorder,
    functions: &'a [Subject<'a>],
    line_at: &'a dyn Fn(u64) -> Option<(PathBuf, u32)>,
    /// The line of each basic block that has been looked up.
    block_lines: HashMap<u64, Option<(PathBuf, u32)>>,
}

impl Survey {
    fn covered_lines(&self) -> CoveredLines {
        let lines = |calls: &Vec<Candidate>| calls.iter().flat_map(|call| &call.lines).copied().collect();
        self.candidates.iter().map(|(function, calls)| (*function, lines(calls))).collect()
    }

    /// A measure of all that the calls have done.
    fn total_cost(&self) -> u64 {
        self.candidates.values().flatten().map(|call| call.cost + call.blocks.len() as u64).sum()
    }

    fn add(&mut self, run: RecordedRun, of_run: Survey) {
        for (function, calls) in of_run.candidates {
            self.candidates.entry(function).or_default().extend(calls);
        }
        for (function, calls) in of_run.shallow_calls.into_iter().filter(|_| run.changed_defaults.is_empty())
        {
            let known = self.shallow_calls.entry(function).or_default();
            for call in calls {
                if known.iter().all(|other| other.places != call.places) {
                    known.push(call);
                }
            }
        }
        for (function, ranks) in of_run.refused_ranks {
            self.refused_ranks.entry(function).or_insert(ranks);
        }
        self.runs.push(run);
    }
}

impl<'a> Surveyor<'a> {
    pub fn survey(
        request: &StateRequest,
        recorder: &Recorder,
        functions: &[Subject],
        invocations: Vec<Invocation>,
        guards: &[Guard],
    ) -> Result<Survey> {
        let line_at = &recorder.line_finder()?;
        let mut surveyor = Surveyor { request, recorder, functions, line_at, block_lines: HashMap::new() };
        let mut search = DefaultSearch::new(guards, &recorder.defaults);
        let mut survey = Survey::default();
        // The duration and the total cost of each kept run.
        let mut efforts = Vec::new();
        let count = invocations.len();
        for (position, invocation) in invocations.into_iter().enumerate() {
            (request.progress)(&format!("surveying the calls of run {} of {count}", position + 1));
            let run = RecordedRun { invocation, changed_defaults: Vec::new() };
            let logged = recorder.run(&run, None, None)?;
            let of_run = surveyor.calls_in(logged.log, &run, position);
            search.keep(of_run.covered_lines(), Vec::new());
            efforts.push((logged.elapsed, of_run.total_cost()));
            survey.add(run, of_run);
        }

        let start = Instant::now();
        for _ in (0..MAX_TRIALS).take_while(|_| start.elapsed() < MAX_TRIAL_TIME) {
            let Some((base, changed_defaults)) = search.next_trial() else { break };
            let invocation = survey.runs[base].invocation.clone();
            let mut run = RecordedRun { invocation, changed_defaults: changed_defaults.clone() };
            (request.progress)(&format!("trying {}", run.changes_in_words()));
            let (base_duration, base_cost) = efforts[base];
            // Another default may keep the program from ending.
            let time_limit = Some(Duration::from_secs(2) + 4 * base_duration);
            let mut logged = recorder.run(&run, None, time_limit)?;
            if let Some(with_arrays) =
                search.with_filled_arrays(&changed_defaults).filter(|_| !logged.has_passed)
            {
                run.changed_defaults = with_arrays;
                logged = recorder.run(&run, None, time_limit)?;
            }
            let of_run = surveyor.calls_in(logged.log, &run, survey.runs.len());
            let covered = of_run.covered_lines();
            let is_kept = logged.has_passed && search.is_new(&covered);
            tracing::debug!(
                "the run with {} is {}",
                run.changes_in_words(),
                if is_kept { "kept" } else { "of no use" }
            );
            if is_kept {
                search.keep(covered, run.changed_defaults.clone());
                efforts.push((logged.elapsed, of_run.total_cost()));
                survey.add(run, of_run);
            } else {
                search.discard(base, &changed_defaults, of_run.total_cost() == base_cost);
            }
        }
        Ok(survey)
    }

    /// Adds the basic blocks of `function` among `blocks` to `candidate`, with their lines. A block is known by the
    /// instruction after its hook, since gcc gives the hook of the block after a branch the last line of that branch.
    fn add_blocks(&mut self, candidate: &mut Candidate, function: usize, blocks: &[u64]) {
        let (parsed, subject) = self.functions[function];
        let subject_lines = subject.lines(parsed);
        for block in blocks {
            if let Some((file, line)) =
                self.block_lines.entry(*block).or_insert_with(|| (self.line_at)(*block))
                && subject_lines.contains(line)
                && *file == parsed.compilation.file
            {
                candidate.lines.insert(*line);
                candidate.blocks.insert(*block);
            }
        }
    }

    /// The calls in the log of `run`, which has `position` among the kept runs.
    fn calls_in(&mut self, Log { surveyed, paths, .. }: Log, run: &RecordedRun, position: usize) -> Survey {
        let job_size = run.invocation.ranks;
        let mut survey = Survey::default();
        let mut chains = HashSet::new();
        let surveyed = Vec::from_iter(surveyed);
        for ranks in surveyed.chunk_by(|(a, _), (b, _)| (a.instance, a.number) == (b.instance, b.number)) {
            let (CallId { instance, number, rank: first_rank }, first) = &ranks[0];
            let Some(function) =
                self.recorder.types.instances.get(*instance).map(|instance| instance.function)
            else {
                continue;
            };
            let communicates = ranks.iter().any(|(_, call)| call.services.other_ranks);
            if communicates && !self.request.ranks.contains(&job_size) {
                survey.refused_ranks.insert(function, job_size);
                continue;
            }
            let call =
                Candidate { run: position, instance: *instance, number: *number, ..Candidate::default() };
            let is_on_all = ranks.len() == job_size as usize;
            if !first.callers.is_empty() && chains.insert(first.callers.clone()) {
                let is_alike = is_on_all && ranks.iter().all(|(_, other)| other.callers == first.callers);
                let candidate = Candidate { rank: (!is_alike).then_some(*first_rank), ..call.clone() };
                let places =
                    first.callers.iter().map(|address| (self.line_at)(*address - 1)).collect::<Option<_>>();
                let shallow = places.map(|places| ShallowCall { candidate, communicates, places });
                survey.shallow_calls.entry(function).or_default().extend(shallow);
            }
            let is_joint = communicates && is_on_all;
            for group in ranks.chunks(if is_joint { ranks.len() } else { 1 }) {
                let mut candidate = Candidate {
                    rank: (!is_joint).then_some(group[0].0.rank),
                    ranks: if communicates { job_size } else { 1 },
                    cost: group.iter().map(|(_, call)| call.accesses).sum(),
                    distinct_values: group.iter().map(|(_, call)| call.distinct_values).sum(),
                    has_changed_defaults: !run.changed_defaults.is_empty(),
                    ..call.clone()
                };
                for blocks in group.iter().filter_map(|(_, call)| paths.get(&call.path)) {
                    self.add_blocks(&mut candidate, function, blocks);
                }
                survey.candidates.entry(function).or_default().push(candidate);
            }
        }
        survey
    }
}
