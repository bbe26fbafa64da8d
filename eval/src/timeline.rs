//! A job's sends, receives and collectives in an order in which they could have happened, for the HTML report.
//!
//! Traces have no clock, so time is logical: a step comes after the previous step of its rank, and a receive
//! after its send. The ranks of a collective share a time if they could all have been in it at once.

use foldhash::HashMap;
use rayon::prelude::*;
use vali_elem::CallRef;
use vali_model::Rank;
use vali_runtime_shim::trace::{Chain, Event, Operation, Peer, Pending, Trace};

use crate::findings::describe;
use crate::matching::collective_matching::{CollectiveCall, CollectiveMatching};
use crate::{Choices, DeadlockCheck, Events, FindingSite, OperationRef};

/// A job with more steps than this is abridged to about as many.
const MAX_STEPS: usize = 250_000;
/// How many steps are kept on each side of a finding's step.
const STEPS_AROUND_FINDING: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StepKind {
    Send,
    Receive,
    /// A receive that never completed. It stands at the end of its rank.
    Unanswered,
    Collective,
}

/// The position of a trace, and of a step in it.
pub type StepRef = (usize, usize);

/// A send as it was posted, a receive as it completed, or a collective call.
pub struct Step {
    pub kind: StepKind,
    /// The logical time, from 1.
    pub time: u32,
    /// `None` in unmeasured code.
    pub call: Option<CallRef>,
    /// Counted as [`FindingSite::iteration`] is.
    pub iteration: u32,
    /// For a receive, the send that it took, if that is known and on the timeline.
    pub from: Option<StepRef>,
    /// For a collective, the number that it shares with the matching calls of the other ranks.
    pub group: Option<usize>,
    /// Where it is in its trace.
    record: Pending,
}

/// A wildcard receive, and a message that it could have taken instead.
pub struct AlternativeMatch {
    pub send: StepRef,
    pub receive: StepRef,
    /// The message is known to differ from the one that was taken.
    pub differs: bool,
}

pub struct Timeline<'a> {
    events: &'a Events<'a>,
    /// The steps of each trace.
    pub steps: Vec<Vec<Step>>,
    /// How many steps the job has, with those that are left out.
    pub total: usize,
    step_of_operation: HashMap<OperationRef, StepRef>,
}

/// Numbers the executions of each site from 1. `calls` gives the id of each call's
/// [form](vali_runtime_shim::trace::Operations) in turn. For each form, `forms` gives its call and callers
/// and whether it receives, or `None` if its calls don't count and get 0.
fn iterations(
    forms: impl Iterator<Item = Option<(Chain, bool)>>,
    calls: impl Iterator<Item = usize>,
) -> Vec<u32> {
    let mut sites = HashMap::default();
    let mut site_number = |(chain, is_receive): (Chain, bool)| {
        let next = sites.len();
        *sites.entry((chain[0], chain[1], is_receive)).or_insert(next)
    };
    let site_of_form: Vec<Option<usize>> = forms.map(|form| form.map(&mut site_number)).collect();
    let mut counts = vec![0; site_of_form.len()];
    let mut next_iteration = |site: usize| {
        counts[site] += 1;
        counts[site]
    };
    calls.map(|form| site_of_form[form].map_or(0, &mut next_iteration)).collect()
}

/// The records of a trace that may be steps, in order.
fn records(trace: &Trace) -> impl Iterator<Item = (StepKind, Pending)> {
    let operations = &trace.operations;
    let happened = trace.events.iter().filter_map(|event| match event {
        Event::Posted(index) if operations.form(index).receive().is_none() => {
            Some((StepKind::Send, Pending::Operation(index)))
        }
        Event::Completed(index) => Some((StepKind::Receive, Pending::Operation(index))),
        Event::Collective(index) => Some((StepKind::Collective, Pending::Collective(index))),
        _ => None,
    });
    // A probe that doesn't block may find nothing, and is then not waiting.
    let is_waiting = |form: &Operation| {
        form.receive().is_some_and(|receive| receive.arrival.is_none() && (!receive.peeks || form.blocks))
    };
    happened
        .chain(operations.indices(is_waiting).map(|index| (StepKind::Unanswered, Pending::Operation(index))))
}

/// A trace's first and last `kept` steps and the steps around the findings' `sites`, without times. Also
/// gives how many steps the whole trace has.
fn steps_of(events: &Events, trace: &Trace, kept: usize, sites: &[&FindingSite]) -> (Vec<Step>, usize) {
    let Trace { operations, collectives, .. } = trace;
    let counted =
        |form: &Operation| (form.peer != Peer::Nobody).then_some((form.chain, form.receive().is_some()));
    let operation_iterations = iterations(
        operations.forms().iter().map(counted),
        (0..operations.len()).map(|index| operations.form_id(index)),
    );
    let collective_iterations = iterations(
        collectives.forms().iter().map(|form| Some((form.chain, false))),
        (0..collectives.len()).map(|index| collectives.form_id(index)),
    );
    let all_steps = || {
        records(trace).filter_map(|(kind, record)| match record {
            Pending::Operation(index) if operation_iterations[index] == 0 || operations.form(index).void => {
                None
            }
            Pending::Operation(index) => Some((kind, record, operation_iterations[index])),
            Pending::Collective(index) => Some((kind, record, collective_iterations[index])),
        })
    };
    let call = |record| events.layouts.call(trace, describe::call_number(trace, record));

    let sites: Vec<_> = sites.iter().filter(|site| site.rank == trace.rank).collect();
    let mut total = 0;
    let mut at_findings = Vec::new();
    for (_, record, iteration) in all_steps() {
        let line = || call(record).map(|call| call.get(events.layouts.program).place.line);
        if sites.iter().any(|site| site.iteration == Some(iteration) && Some(site.line) == line()) {
            at_findings.push(total);
        }
        total += 1;
    }
    let is_kept = |position: usize| {
        position < kept
            || total - position <= kept
            || at_findings.iter().any(|marked| position.abs_diff(*marked) <= STEPS_AROUND_FINDING)
    };
    let steps = all_steps().enumerate().filter(|(position, _)| is_kept(*position)).map(
        |(_, (kind, record, iteration))| Step {
            kind,
            time: 0,
            call: call(record),
            iteration,
            from: None,
            group: None,
            record,
        },
    );
    (steps.collect(), total)
}

/// What a step waits for before it gets its time. The rules are relaxed one by one when no rank can go on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WaitsFor {
    SendsAndCollectives,
    Sends,
    Nothing,
}

impl<'a> Timeline<'a> {
    /// The timeline of a job, whose `events` must not come from a [`crate::Summary`]. Of a long job, it has
    /// only each rank's start and end, and what is around the findings' `sites`.
    pub fn new(events: &'a Events<'a>, sites: &[&FindingSite]) -> Self {
        let traces = &events.job.traces;
        let length: usize = traces.iter().map(|trace| trace.operations.len() + trace.collectives.len()).sum();
        let kept = if length > MAX_STEPS {
            (MAX_STEPS / 2 / traces.len()).max(STEPS_AROUND_FINDING)
        } else {
            usize::MAX
        };
        let (mut steps, totals): (Vec<_>, Vec<_>) =
            traces.par_iter().map(|trace| steps_of(events, trace, kept, sites)).unzip();

        let collectives = CollectiveMatching::new(events.job);
        let mut step_of_operation = HashMap::default();
        let mut steps_of_group = HashMap::<usize, Vec<StepRef>>::default();
        for (trace, steps_of_trace) in steps.iter_mut().enumerate() {
            for (position, step) in steps_of_trace.iter_mut().enumerate() {
                match step.record {
                    Pending::Operation(index) => {
                        step_of_operation.insert(OperationRef::new(trace, index), (trace, position));
                    }
                    Pending::Collective(index) => {
                        let group = collectives.group_of(CollectiveCall { trace, index });
                        step.group = Some(group);
                        steps_of_group.entry(group).or_default().push((trace, position));
                    }
                }
            }
        }
        for (operation, (trace, position)) in &step_of_operation {
            let step = &mut steps[*trace][*position];
            let send = events.pairing.partner(*operation).filter(|_| step.kind == StepKind::Receive);
            step.from = send.and_then(|send| step_of_operation.get(&send).copied());
        }
        let mut timeline = Timeline { events, steps, total: totals.iter().sum(), step_of_operation };
        timeline.set_times(&steps_of_group);
        timeline
    }

    fn set_times(&mut self, steps_of_group: &HashMap<usize, Vec<StepRef>>) {
        // For each trace, its first step without a time, and the time of the step before that.
        let mut next = vec![0; self.steps.len()];
        let mut latest_time = vec![0; self.steps.len()];
        let mut waits_for = WaitsFor::SendsAndCollectives;
        loop {
            let mut moved = false;
            for trace in 0..self.steps.len() {
                while let Some(step) = self.steps[trace].get(next[trace]) {
                    let alone = [(trace, next[trace])];
                    let group = step.group.map_or(&alone[..], |group| &steps_of_group[&group]);
                    let sent_at = step.from.map(|(sender, position)| self.steps[sender][position].time);
                    let lacks_ranks = group.iter().rev().any(|(member, position)| next[*member] < *position);
                    if (lacks_ranks && waits_for == WaitsFor::SendsAndCollectives)
                        || (sent_at == Some(0) && waits_for != WaitsFor::Nothing)
                    {
                        break;
                    }
                    let together: Vec<StepRef> = group
                        .iter()
                        .copied()
                        .filter(|(member, position)| next[*member] == *position)
                        .collect();
                    let earlier = together.iter().map(|(member, _)| latest_time[*member]).chain(sent_at);
                    let time = 1 + earlier.max().unwrap_or(0);
                    for (member, position) in together {
                        self.steps[member][position].time = time;
                        latest_time[member] = time;
                        next[member] = position + 1;
                    }
                    moved = true;
                    waits_for = WaitsFor::SendsAndCollectives;
                }
            }
            if !moved {
                waits_for = match waits_for {
                    WaitsFor::SendsAndCollectives => WaitsFor::Sends,
                    WaitsFor::Sends => WaitsFor::Nothing,
                    WaitsFor::Nothing => return,
                };
            }
        }
    }

    /// A step in words, such as "MPI_Recv from any rank with tag 0".
    pub fn describe(&self, (trace, position): StepRef) -> String {
        describe::call_in_words(
            self.events.layouts,
            &self.events.job.traces[trace],
            self.steps[trace][position].record,
        )
    }

    /// The alternatives of wildcards whose two ends are both on the timeline.
    pub fn alternatives(&self) -> Vec<AlternativeMatch> {
        let mut alternatives = Vec::new();
        Choices::each_alternative(self.events, |alternative, operations| {
            let steps = operations.map(|operation| self.step_of_operation.get(&operation).copied());
            if let [Some(send), Some(receive)] = steps {
                alternatives.push(AlternativeMatch { send, receive, differs: alternative.differs });
            }
        });
        alternatives
    }

    /// For a deadlocked job, the step at which each rank is stuck, and the ranks that could release it.
    pub fn waits(&self) -> Vec<(StepRef, Vec<Rank>)> {
        let stuck_ranks = DeadlockCheck::of(self.events.job).into_iter().flat_map(|deadlock| deadlock.stuck);
        stuck_ranks
            .filter_map(|stuck| {
                let position =
                    self.steps[stuck.trace].iter().rposition(|step| Some(step.record) == stuck.on)?;
                Some(((stuck.trace, position), stuck.awaited))
            })
            .collect()
    }
}
