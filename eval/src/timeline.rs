//! A job's sends, receives and collectives in an order in which they could have happened.
//!
//! Traces have no clock, so time is logical: a step comes after its rank's step before, and a receive
//! after its send. The ranks of a collective share a time if they could all have been in it at once.

use foldhash::HashMap;
use rayon::prelude::*;
use vali_elem::CallRef;
use vali_model::Rank;
use vali_runtime_shim::trace::{Chain, Event, Operation, Peer, Pending, Trace};

use crate::findings::sites;
use crate::meetings::Meetings;
use crate::{Choices, DeadlockCheck, Events, FindingSite, OperationRef};

/// A job with more steps than this is abridged to about as many.
const MAX_STEPS: usize = 250_000;
/// How many steps are kept on each side of a finding's.
const AROUND: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Send,
    Receive,
    /// A receive that never completed. It stands at the end of its rank.
    Unanswered,
    Collective,
}

/// The position of a trace, and of a step in it.
pub type StepRef = (usize, usize);

pub struct Step {
    pub kind: Kind,
    /// From 1.
    pub time: u32,
    /// `None` in unmeasured code.
    pub call: Option<CallRef>,
    /// As findings count it.
    pub iteration: u32,
    /// For a receive, the send that it took.
    pub from: Option<StepRef>,
    /// For a collective, what it shares with the other ranks' calls.
    pub meeting: Option<usize>,
    what: Pending,
}

/// A wildcard receive, and a message that it could have taken instead.
pub struct Rival {
    pub send: StepRef,
    pub receive: StepRef,
    /// Its contents are known to differ from those of the one that was taken.
    pub differs: bool,
}

pub struct Timeline<'a> {
    events: &'a Events<'a>,
    /// For each trace.
    pub steps: Vec<Vec<Step>>,
    /// How many steps the job has, with those that are left out.
    pub total: usize,
    operations: HashMap<OperationRef, StepRef>,
}

/// Gives each of the calls with these forms its iteration. A form is its call, caller and side, if it counts.
fn iterations(
    forms: impl Iterator<Item = Option<(Chain, bool)>>,
    calls: impl Iterator<Item = usize>,
) -> Vec<u32> {
    let mut sites = HashMap::default();
    let mut site = |(chain, side): (Chain, bool)| {
        let next = sites.len();
        *sites.entry((chain[0], chain[1], side)).or_insert(next)
    };
    let of_form = Vec::from_iter(forms.map(|form| form.map(&mut site)));
    let mut counts = vec![0; of_form.len()];
    let mut count = |site: usize| {
        counts[site] += 1;
        counts[site]
    };
    calls.map(|form| of_form[form].map_or(0, &mut count)).collect()
}

/// A trace's first and last `kept` steps and those around `sites`, and how many it has.
fn steps_of(events: &Events, trace: &Trace, kept: usize, sites: &[&FindingSite]) -> (Vec<Step>, usize) {
    let (operations, collectives) = (&trace.operations, &trace.collectives);
    let side = |own: &Operation| (own.peer != Peer::Nobody).then_some((own.chain, own.receive().is_some()));
    let of_operations = iterations(
        operations.forms().iter().map(side),
        (0..operations.len()).map(|own| operations.form_id(own)),
    );
    let of_collectives = iterations(
        collectives.forms().iter().map(|own| Some((own.chain, false))),
        (0..collectives.len()).map(|own| collectives.form_id(own)),
    );
    // A probe that doesn't block may find nothing.
    let is_open =
        |own: &Operation| own.receive().is_some_and(|r| r.arrival.is_none() && (!r.peeks || own.blocks));
    let all = || {
        let happened = trace.events.iter().filter_map(|event| match event {
            Event::Posted(index) if operations.form(index).receive().is_none() => {
                Some((Kind::Send, Pending::Operation(index)))
            }
            Event::Completed(index) => Some((Kind::Receive, Pending::Operation(index))),
            Event::Collective(index) => Some((Kind::Collective, Pending::Collective(index))),
            _ => None,
        });
        let open = operations.indices(is_open).map(|index| (Kind::Unanswered, Pending::Operation(index)));
        happened.chain(open).filter_map(|(kind, what)| match what {
            Pending::Operation(index) if of_operations[index] == 0 || operations.form(index).void => None,
            Pending::Operation(index) => Some((kind, what, of_operations[index])),
            Pending::Collective(index) => Some((kind, what, of_collectives[index])),
        })
    };
    let call = |what| events.layouts.call(trace, sites::chain(trace, what)[0]);
    let sites = Vec::from_iter(sites.iter().filter(|site| site.rank == trace.rank));
    let (mut total, mut marked) = (0, Vec::new());
    all().for_each(|(_, what, iteration)| {
        let line = || call(what).map(|call| call.get(events.layouts.program).place.line);
        if sites.iter().any(|site| site.iteration == Some(iteration) && Some(site.line) == line()) {
            marked.push(total);
        }
        total += 1;
    });
    let is_kept = |(position, _): &(usize, _)| {
        *position < kept
            || total - position <= kept
            || marked.iter().any(|own| position.abs_diff(*own) <= AROUND)
    };
    let step = |(_, (kind, what, iteration))| Step {
        kind,
        time: 0,
        call: call(what),
        iteration,
        from: None,
        meeting: None,
        what,
    };
    (all().enumerate().filter(is_kept).map(step).collect(), total)
}

impl<'a> Timeline<'a> {
    pub fn new(events: &'a Events<'a>) -> Self {
        Timeline::keeping(events, usize::MAX, &[])
    }

    /// Of a long job, only each rank's start and end, and what is around `sites`.
    pub fn abridged(events: &'a Events<'a>, sites: &[&FindingSite]) -> Self {
        let traces = &events.job.traces;
        let length: usize = traces.iter().map(|trace| trace.operations.len() + trace.collectives.len()).sum();
        let kept = if length > MAX_STEPS { (MAX_STEPS / 2 / traces.len()).max(AROUND) } else { usize::MAX };
        Timeline::keeping(events, kept, sites)
    }

    fn keeping(events: &'a Events<'a>, kept: usize, sites: &[&FindingSite]) -> Self {
        let (mut steps, totals): (Vec<_>, Vec<_>) =
            events.job.traces.par_iter().map(|trace| steps_of(events, trace, kept, sites)).unzip();
        let (meetings, mut operations) = (Meetings::new(events.job), HashMap::default());
        let mut attendees = HashMap::<usize, Vec<StepRef>>::default();
        for (trace, own) in steps.iter_mut().enumerate() {
            for (position, step) in own.iter_mut().enumerate() {
                match step.what {
                    Pending::Operation(index) => {
                        _ = operations.insert(OperationRef::new(trace, index), (trace, position))
                    }
                    Pending::Collective(index) => attendees
                        .entry(*step.meeting.insert(meetings.of((trace, index))))
                        .or_default()
                        .push((trace, position)),
                }
            }
        }
        for (operation, (trace, position)) in &operations {
            let step = &mut steps[*trace][*position];
            let send = events.pairing.partner(*operation).filter(|_| step.kind == Kind::Receive);
            step.from = send.and_then(|send| operations.get(&send).copied());
        }
        let mut timeline = Timeline { events, steps, total: totals.iter().sum(), operations };
        timeline.set_times(&attendees);
        timeline
    }

    fn set_times(&mut self, attendees: &HashMap<usize, Vec<StepRef>>) {
        let (mut next, mut clocks) = (vec![0; self.steps.len()], vec![0; self.steps.len()]);
        // Where all are stuck, a collective goes ahead without its latecomers. Failing that, any step does.
        let mut haste = 0;
        while haste <= 2 {
            let mut moved = false;
            for trace in 0..self.steps.len() {
                while let Some(step) = self.steps[trace].get(next[trace]) {
                    let all = step.meeting.map_or(&[][..], |meeting| &attendees[&meeting]);
                    let sent = step.from.map(|(from, position)| self.steps[from][position].time);
                    let is_early = all.iter().rev().any(|(own, position)| next[*own] < *position);
                    if (is_early && haste < 1) || (sent == Some(0) && haste < 2) {
                        break;
                    }
                    let mut together =
                        Vec::from_iter(all.iter().copied().filter(|(own, position)| next[*own] == *position));
                    together.extend(all.is_empty().then_some((trace, next[trace])));
                    let time =
                        1 + together.iter().map(|(own, _)| clocks[*own]).chain(sent).max().unwrap_or(0);
                    for (own, position) in together {
                        (self.steps[own][position].time, clocks[own], next[own]) = (time, time, position + 1);
                    }
                    (moved, haste) = (true, 0);
                }
            }
            haste += u8::from(!moved);
        }
    }

    /// Such as "MPI_Recv from any rank with tag 0".
    pub fn describe(&self, (trace, position): StepRef) -> String {
        sites::describe(self.events.layouts, &self.events.job.traces[trace], self.steps[trace][position].what)
    }

    pub fn rivals(&self) -> Vec<Rival> {
        let mut rivals = Vec::new();
        Choices::each_alternative(self.events, |own, operations| {
            if let [Some(send), Some(receive)] =
                operations.map(|operation| self.operations.get(&operation).copied())
            {
                rivals.push(Rival { send, receive, differs: own.differs });
            }
        });
        rivals
    }

    /// For a job that was stopped at a standstill: where each rank is stuck, and who could release it.
    pub fn waits(&self) -> Vec<(StepRef, Vec<Rank>)> {
        let stuck = DeadlockCheck::of(self.events.job).into_iter().flat_map(|standstill| standstill.stuck);
        stuck
            .filter_map(|own| {
                let position = self.steps[own.trace].iter().rposition(|step| Some(step.what) == own.on)?;
                Some(((own.trace, position), own.awaited))
            })
            .collect()
    }
}
