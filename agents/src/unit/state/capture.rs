//! Records calls of the functions under test. Each invocation runs once as a survey, and again to capture the calls that
//! the surveys have shown to be worth it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use vali_exec::Invocation;
use vali_front::Parsed;
use vali_model::Function;
use vali_model::interface::Form;

use super::choice::{self, Candidate};
use super::hooks::Hooks;
use super::log::{CallId, Log};
use super::memory::Snapshot;
use super::needs::Visibility;
use super::programs::{RecordedProgram, StateRequest};
use super::recorded_call::{CallSnapshots, MAX_STATE_BYTES, RecordedCall, Unrecordable};
use super::recorder::Recorder;
use crate::unit::build::file_under_test::FunctionUnderTest;
use crate::unit::build::preamble::HomeUnit;

/// How often other calls are picked in place of those that gave no state.
const MAX_ROUNDS: usize = 3;
/// A call that is picked for variety may cost so many times as much as the costliest that is picked for its code.
const VARIETY_COST: u64 = 4;

pub struct CapturedCall {
    pub call: RecordedCall,
    /// How many calls of the function had come before it.
    pub number: u64,
    pub program: String,
    pub invocation: Invocation,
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

type Subject<'a> = (&'a Parsed, FunctionUnderTest<'a>);

/// The calls of each of `functions`. A later program is tried only for those that the earlier ones never call.
pub fn capture(
    request: &StateRequest,
    programs: &[RecordedProgram],
    functions: &[Subject],
    warnings: &mut Vec<String>,
) -> Result<Vec<FunctionCalls>> {
    let mut outcomes = Vec::from_iter(functions.iter().map(|_| FunctionCalls::default()));
    for program in programs {
        let is_same = |(parsed, function): &Subject, model: &Function| {
            parsed.compilation.file == Path::new(&model.files[0])
                && function.lines(parsed).contains(&model.line)
        };
        let open = (0..functions.len()).filter(|number| outcomes[*number].calls.is_empty());
        let held = open.filter(|number| program.has(&|model| is_same(&functions[*number], model)));
        let hooks = held.filter_map(|number| {
            Some((number, Hooks::of(functions[number].0, functions[number].1, number)?))
        });
        let hooks = BTreeMap::from_iter(hooks);
        if hooks.is_empty() {
            continue;
        }
        let is_wanted = |model: &Function| hooks.keys().any(|number| is_same(&functions[*number], model));
        let mut record = || {
            (request.progress)(&format!("building {} with the recorder", program.name()));
            let recorder = Recorder::build(request, program, &hooks)?;
            let invocations = program.invocations_for(request, &is_wanted)?;
            Session { request, program, recorder, invocations, functions }.record(&mut outcomes)
        };
        if let Err(error) = record() {
            ensure!(vali_exec::interrupted().is_none(), "interrupted");
            warnings.push(format!("no state is taken from the runs of {}: {error:#}", program.name()));
        }
    }
    Ok(outcomes)
}

/// The recording of one program.
struct Session<'a> {
    request: &'a StateRequest<'a>,
    program: &'a RecordedProgram,
    recorder: Recorder,
    invocations: Vec<Invocation>,
    functions: &'a [Subject<'a>],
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
    /// The candidates of each function, by its number.
    fn survey(&self, outcomes: &mut [FunctionCalls]) -> Result<BTreeMap<usize, Vec<Candidate>>> {
        let line_at = self.recorder.line_finder()?;
        let mut places = HashMap::new();
        let mut candidates = BTreeMap::<usize, Vec<Candidate>>::new();
        for (position, invocation) in self.invocations.iter().enumerate() {
            (self.request.progress)(&format!(
                "surveying the calls of run {} of {}",
                position + 1,
                self.invocations.len()
            ));
            let Log { surveyed, paths, .. } = self.recorder.run(invocation, None)?;
            let surveyed = Vec::from_iter(surveyed);
            for ranks in surveyed.chunk_by(|(a, _), (b, _)| (a.instance, a.number) == (b.instance, b.number))
            {
                let CallId { instance, number, .. } = ranks[0].0;
                let Some(function) =
                    self.recorder.types.instances.get(instance).map(|instance| instance.function)
                else {
                    continue;
                };
                let (parsed, subject) = self.functions[function];
                let subject_lines = subject.lines(parsed);
                let communicates = ranks.iter().any(|(_, call)| call.services.other_ranks);
                if communicates && !self.request.ranks.contains(&invocation.ranks) {
                    let advice = format!(
                        "its recorded calls need {0} ranks; allow that with -n {0}",
                        invocation.ranks
                    );
                    outcomes[function].failure.get_or_insert(advice);
                    continue;
                }
                let is_joint = communicates && ranks.len() == invocation.ranks as usize;
                for group in ranks.chunks(if is_joint { ranks.len() } else { 1 }) {
                    let mut candidate = Candidate {
                        invocation: position,
                        instance,
                        number,
                        rank: (!is_joint).then_some(group[0].0.rank),
                        ranks: if communicates { invocation.ranks } else { 1 },
                        cost: group.iter().map(|(_, call)| call.accesses).sum(),
                        distinct_values: group.iter().map(|(_, call)| call.distinct_values).sum(),
                        ..Candidate::default()
                    };
                    for block in group.iter().filter_map(|(_, call)| paths.get(&call.path)).flatten() {
                        if let Some((file, line)) = places.entry(*block).or_insert_with(|| line_at(*block))
                            && subject_lines.contains(line)
                            && *file == parsed.compilation.file
                        {
                            candidate.lines.insert(*line);
                            candidate.blocks.insert(*block);
                        }
                    }
                    candidates.entry(function).or_default().push(candidate);
                }
            }
        }
        Ok(candidates)
    }

    fn record(&self, outcomes: &mut [FunctionCalls]) -> Result<()> {
        let mut candidates = self.survey(outcomes)?;
        let mut taken = BTreeMap::<usize, Vec<Candidate>>::new();
        for round in 0..MAX_ROUNDS {
            let mut picked = BTreeMap::<usize, Vec<(usize, Candidate)>>::new();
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
                    picked.entry(candidate.invocation).or_default().push((*function, candidate));
                }
            }
            for (position, calls) in picked {
                (self.request.progress)(&format!(
                    "capturing calls in run {} of {}",
                    position + 1,
                    self.invocations.len()
                ));
                let numbers = calls.iter().map(|(_, call)| (call.instance, call.number)).collect();
                let mut log = self.recorder.run(&self.invocations[position], Some(&numbers))?;
                for (function, candidate) in calls {
                    match self.captured(&mut log, function, &candidate) {
                        Ok(captured) => {
                            let subject = &self.functions[function].0.compilation.file;
                            let home_unit = self
                                .recorder
                                .home_units
                                .get(&function)
                                .filter(|unit| unit.source != *subject);
                            outcomes[function].home_unit = home_unit.cloned();
                            outcomes[function].calls.extend(captured);
                            taken.entry(function).or_default().push(candidate);
                        }
                        Err(cause) => {
                            tracing::debug!(
                                "call {} of function {function} has no state: {cause:?}",
                                candidate.number
                            );
                            outcomes[function].failure = Some(explain(cause));
                            // The like calls of the same run would fail too, unless they are much cheaper.
                            let is_alike = |other: &Candidate| {
                                other.invocation == position && other.cost > candidate.cost / 2
                            };
                            candidates.entry(function).or_default().retain(|other| !is_alike(other));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The call of `candidate`, and its variations.
    fn captured(
        &self,
        log: &mut Log,
        function: usize,
        candidate: &Candidate,
    ) -> Result<Vec<CapturedCall>, Unrecordable> {
        let Candidate { instance, number, .. } = *candidate;
        let invocation = &self.invocations[candidate.invocation];
        let ranks = candidate.rank.map_or(0..invocation.ranks, |rank| rank..rank + 1);
        // The recorder logs nothing for a call that uses too much memory.
        let snapshots =
            ranks.map(|rank| Some((rank, log.snapshots.remove(&CallId { instance, number, rank })?)));
        let mut by_rank: BTreeMap<u32, Snapshot> =
            snapshots.collect::<Option<_>>().ok_or(Unrecordable::TooLarge)?;
        if !is_balanced(&by_rank) {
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
        };
        let captured = |call| CapturedCall {
            call,
            number,
            program: self.program.name(),
            invocation: invocation.clone(),
            varied_words: varied_words(invocation, &self.invocations[0]),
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
