//! Records calls of the functions under test. Each run is made once as a survey, and again to capture the calls that the
//! surveys have shown to be worth it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use vali_exec::Invocation;
use vali_model::interface::Form;
use vali_model::{Function, FunctionId};

use super::call_graph::CallGraph;
use super::choice::{self, Candidate};
use super::defaults::{OptionNames, guards_of};
use super::hooks::Hooks;
use super::log::{CallId, Log};
use super::memory::Snapshot;
use super::needs::Visibility;
use super::programs::{RecordedProgram, StateRequest};
use super::recorded_call::{CallSnapshots, MAX_STATE_BYTES, RecordedCall, Unrecordable};
use super::recorder::{RecordedRun, Recorder};
use super::set_up::{Miner, SetUp};
use super::survey::{ShallowCall, Subject, Survey, Surveyor};
use crate::unit::build::preamble::HomeUnit;

/// Through how many chains of callers a function's set-up is sought.
const MAX_CHAINS: usize = 3;
/// How often other calls are picked in place of those that gave no state.
const MAX_ROUNDS: usize = 3;
/// A call that is picked for variety may cost so many times as much as the costliest that is picked for its code.
const VARIETY_COST: u64 = 4;

pub struct CapturedCall {
    pub call: RecordedCall,
    /// How many calls of the function had come before it.
    pub number: u64,
    pub program: String,
    pub run: RecordedRun,
    /// The words of its invocation that the first invocation lacks.
    pub varied_words: Vec<String>,
    /// The function's basic blocks that the real call has run.
    pub blocks: BTreeSet<u64>,
}

/// What real runs have given for one function.
#[derive(Default)]
pub struct FunctionCalls {
    pub calls: Vec<CapturedCall>,
    /// It is `None` unless the function is in a header, and has calls.
    pub home_unit: Option<HomeUnit>,
    /// Why a call gave no state, with the step that would help.
    pub failure: Option<String>,
}

fn is_model_of((parsed, function): &Subject, model: &Function) -> bool {
    parsed.compilation.file == Path::new(&model.files[0]) && function.lines(parsed).contains(&model.line)
}

/// The calls of each of `functions`. A later program is tried only for those that the earlier ones never call, or
/// call only with changed defaults. Its own calls then take the place of those.
pub fn capture(
    request: &StateRequest,
    programs: &[RecordedProgram],
    functions: &[Subject],
    warnings: &mut Vec<String>,
) -> Result<Vec<FunctionCalls>> {
    let mut outcomes = Vec::from_iter(functions.iter().map(|_| FunctionCalls::default()));
    for program in programs {
        let is_open =
            |number: &usize| outcomes[*number].calls.iter().all(|call| !call.run.changed_defaults.is_empty());
        let open = (0..functions.len()).filter(is_open);
        let held = open.filter(|number| program.has(&|model| is_model_of(&functions[*number], model)));
        let hooks = held.filter_map(|number| {
            Some((number, Hooks::of(functions[number].0, functions[number].1, number)?))
        });
        let hooks = BTreeMap::from_iter(hooks);
        if hooks.is_empty() {
            continue;
        }
        let mut found = Vec::from_iter(functions.iter().map(|_| FunctionCalls::default()));
        if let Err(error) = record(request, program, functions, &hooks, &mut found) {
            ensure!(vali_exec::interrupted().is_none(), "interrupted");
            warnings.push(format!("no state is taken from the runs of {}: {error:#}", program.name()));
        }
        for (outcome, found) in outcomes.iter_mut().zip(found) {
            if !found.calls.is_empty() || outcome.calls.is_empty() && found.failure.is_some() {
                *outcome = found;
            }
        }
    }
    Ok(outcomes)
}

/// Records the functions of `hooks` in one program.
fn record(
    request: &StateRequest,
    program: &RecordedProgram,
    functions: &[Subject],
    hooks: &BTreeMap<usize, Hooks>,
    outcomes: &mut [FunctionCalls],
) -> Result<()> {
    let model = vali_exec::program_of(&program.units);
    let graph = CallGraph::new(&model);
    // Each function under test has its models, and then those of its lambdas.
    let models = BTreeMap::from_iter(hooks.keys().map(|number| {
        let matching =
            model.functions.entries().filter(|(_, function)| is_model_of(&functions[*number], function));
        let mut ids = Vec::from_iter(matching.map(|(id, _)| id));
        ids.sort_by_key(|id| model.functions[*id].line);
        (*number, ids)
    }));
    let guards = models.iter().filter_map(|(number, ids)| Some(guards_of(&graph, *ids.first()?, *number)));
    let guards = Vec::from_iter(guards.flatten());
    let is_protected = |name: &str| {
        request
            .keep
            .iter()
            .chain(request.never)
            .any(|word| word.trim_start_matches('-').replace('-', "_") == name)
    };

    (request.progress)(&format!("building {} with the recorder", program.name()));
    let recorder = Recorder::build(request, program, hooks, &OptionNames::of(&guards, is_protected))?;
    let invocations =
        program.invocations_for(request, &model, models.values().flatten().copied().collect())?;
    let Survey { runs, candidates, shallow_calls, refused_ranks } =
        Surveyor::survey(request, &recorder, functions, invocations, &guards)?;
    for (function, ranks) in refused_ranks {
        let advice = format!("its recorded calls need {ranks} ranks; allow that with -n {ranks}");
        outcomes[function].failure.get_or_insert(advice);
    }
    let session = Session { request, program, recorder, runs, functions };
    let set_ups = session.mine_set_ups(&graph, &models, shallow_calls);
    session.record(candidates, set_ups, outcomes)
}

/// The capturing of one program's calls.
struct Session<'a> {
    request: &'a StateRequest<'a>,
    program: &'a RecordedProgram,
    recorder: Recorder,
    runs: Vec<RecordedRun>,
    functions: &'a [Subject<'a>],
}

/// A call to capture.
struct Picked {
    /// The number of its function.
    function: usize,
    candidate: Candidate,
    set_up: Option<SetUp>,
}

/// Whether the ranks' calls have sent each other just the messages that they have received, as far as that is known.
fn is_balanced(by_rank: &BTreeMap<u32, Snapshot>) -> bool {
    let mut balance = HashMap::<_, i64>::new();
    for (rank, snapshot) in by_rank {
        let Some(messages) = &snapshot.messages else { return true };
        for message in messages {
            let (route, change) =
                if message.is_sent { ([*rank, message.peer], 1) } else { ([message.peer, *rank], -1) };
            *balance.entry((route, message.tag)).or_default() += change;
        }
    }
    balance.values().all(|difference| *difference == 0)
}

fn explain(cause: Unrecordable) -> String {
    match cause {
        Unrecordable::TooLarge => {
            format!(
                "its recorded calls use more than {} KiB of state; record a run on a smaller input",
                MAX_STATE_BYTES >> 10
            )
        }
        Unrecordable::OneSided => {
            "only some ranks call it, and no other rank can play its part; test its caller".into()
        }
        Unrecordable::Arguments => {
            "the arguments of its recorded calls can't be told apart; test its caller".into()
        }
    }
}

impl Session<'_> {
    /// For each function that has one, the call with the fewest callers whose set-up a test can hold.
    fn mine_set_ups(
        &self,
        graph: &CallGraph,
        models: &BTreeMap<usize, Vec<FunctionId>>,
        shallow_calls: BTreeMap<usize, Vec<ShallowCall>>,
    ) -> Vec<Picked> {
        (self.request.progress)("reading the callers");
        let mut miner = Miner::new(self.program, graph, &self.recorder.types);
        let of_function = |(function, mut calls): (usize, Vec<ShallowCall>)| {
            let (parsed, subject) = self.functions[function];
            let (model, visibility) =
                (*models[&function].first()?, Visibility { subject: &parsed.compilation.file });
            calls.sort_by_key(|call| call.places.len());
            calls.into_iter().take(MAX_CHAINS).find_map(
                |ShallowCall { mut candidate, communicates, places }| {
                    let invocation = &self.runs[candidate.run].invocation;
                    let set_up = miner
                        .set_up(model, &places, (candidate.run, invocation), visibility)
                        .inspect_err(|cause| {
                            tracing::debug!("a call of {} has no set-up: {cause}", subject.definition.name)
                        })
                        .ok()?;
                    if !communicates && !set_up.calls_mpi {
                        candidate.rank.get_or_insert(0);
                    } else if candidate.rank.is_some() || !self.request.ranks.contains(&invocation.ranks) {
                        return None;
                    }
                    Some(Picked { function, candidate, set_up: Some(set_up) })
                },
            )
        };
        shallow_calls.into_iter().filter_map(of_function).collect()
    }

    fn record(
        &self,
        mut candidates: BTreeMap<usize, Vec<Candidate>>,
        mut set_ups: Vec<Picked>,
        outcomes: &mut [FunctionCalls],
    ) -> Result<()> {
        let mut taken = BTreeMap::<usize, Vec<Candidate>>::new();
        for round in 0..MAX_ROUNDS {
            let mut picked = std::mem::take(&mut set_ups);
            for (function, left) in &mut candidates {
                let known = Vec::from_iter(taken.get(function).into_iter().flatten());
                let mut chosen = BTreeSet::from_iter(choice::choose(left, &known));
                if let Some(cost) =
                    chosen.iter().map(|position| left[*position].cost).max().filter(|_| round == 0)
                {
                    chosen.extend(choice::for_variety(left, cost.saturating_mul(VARIETY_COST)));
                }
                for position in chosen.into_iter().rev() {
                    let candidate = left.swap_remove(position);
                    picked.push(Picked { function: *function, candidate, set_up: None });
                }
            }
            for (position, run) in self.runs.iter().enumerate() {
                let calls = Vec::from_iter(picked.extract_if(.., |call| call.candidate.run == position));
                if calls.is_empty() {
                    continue;
                }
                (self.request.progress)(&format!(
                    "capturing calls in run {} of {}",
                    position + 1,
                    self.runs.len()
                ));
                let numbers =
                    calls.iter().map(|call| (call.candidate.instance, call.candidate.number)).collect();
                let log = self.recorder.run(run, Some(&numbers), None)?.log;
                for Picked { function, candidate, set_up } in calls {
                    let has_set_up = set_up.is_some();
                    match self.captured(&log, function, &candidate, set_up) {
                        Ok(captured) => {
                            let subject = &self.functions[function].0.compilation.file;
                            let home_unit = self
                                .recorder
                                .home_units
                                .get(&function)
                                .filter(|unit| unit.source != *subject);
                            outcomes[function].home_unit = home_unit.cloned();
                            outcomes[function].calls.extend(captured);
                            taken.entry(function).or_default().extend((!has_set_up).then_some(candidate));
                        }
                        Err(_) if has_set_up => {}
                        Err(cause) => {
                            tracing::debug!(
                                "call {} of function {function} has no state: {cause:?}",
                                candidate.number
                            );
                            outcomes[function].failure = Some(explain(cause));
                            // The like calls of the same run would fail too, unless they are much cheaper.
                            let is_alike =
                                |other: &Candidate| other.run == position && other.cost > candidate.cost / 2;
                            candidates.entry(function).or_default().retain(|other| !is_alike(other));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The call of `candidate` after `set_up`, or else that call with its state and its variations.
    fn captured(
        &self,
        log: &Log,
        function: usize,
        candidate: &Candidate,
        set_up: Option<SetUp>,
    ) -> Result<Vec<CapturedCall>, Unrecordable> {
        let Candidate { instance, number, .. } = *candidate;
        let run = &self.runs[candidate.run];
        let invocation = &run.invocation;
        let ranks = candidate.rank.map_or(0..invocation.ranks, |rank| rank..rank + 1);
        // The recorder logs nothing for a call that uses too much memory.
        let snapshots =
            ranks.map(|rank| Some((rank, log.snapshots.get(&CallId { instance, number, rank })?.clone())));
        let mut by_rank: BTreeMap<u32, Snapshot> =
            snapshots.collect::<Option<_>>().ok_or(Unrecordable::TooLarge)?;
        if !is_balanced(&by_rank) && set_up.is_none() {
            let messages = |rank: &u32| by_rank[rank].messages.as_ref().map_or(0, Vec::len);
            let busiest = by_rank.keys().copied().rev().max_by_key(messages);
            by_rank.retain(|rank, _| Some(*rank) == busiest);
        }
        let (parsed, subject) = self.functions[function];
        let snapshots = CallSnapshots {
            types: &self.recorder.types,
            visibility: Visibility { subject: &parsed.compilation.file },
            instance: &self.recorder.types.instances[instance],
            is_constructor: subject.callable.form == Form::Constructor,
            by_rank,
            job_size: invocation.ranks,
            set_up,
        };
        let captured = |call| CapturedCall {
            call,
            number,
            program: self.program.name(),
            run: run.clone(),
            varied_words: varied_words(invocation, &self.runs[0].invocation),
            blocks: candidate.blocks.clone(),
        };
        Ok(snapshots.into_calls()?.into_iter().map(captured).collect())
    }
}

/// The arguments of `invocation` that `given` lacks. A changed value comes with the option before it.
fn varied_words(invocation: &Invocation, given: &Invocation) -> Vec<String> {
    let words = &invocation.arguments;
    let mut varied = Vec::new();
    for (position, word) in words.iter().enumerate() {
        let option = position
            .checked_sub(1)
            .map(|before| &words[before])
            .filter(|before| before.starts_with('-') && !word.starts_with('-'));
        let is_given = match option {
            Some(option) => given.arguments.windows(2).any(|pair| pair[0] == *option && pair[1] == *word),
            None => given.arguments.contains(word),
        };
        if !is_given {
            varied.extend(option.filter(|option| varied.last() != Some(*option)).cloned());
            varied.push(word.clone());
        }
    }
    varied.extend(
        (invocation.files != given.files || invocation.stdin != given.stdin).then(|| "changed input".into()),
    );
    varied
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_value_is_named_with_its_option() {
        let invocation = |words: &str| Invocation {
            arguments: words.split(' ').map(String::from).collect(),
            ..Invocation::default()
        };
        assert_eq!(
            varied_words(&invocation("--nx 2 --ny 4 --code 2 -v"), &invocation("--nx 2 --ny 2")),
            ["--ny", "4", "--code", "2", "-v"]
        );
    }
}
