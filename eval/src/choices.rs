//! What each wildcard receive took, and what else it could have taken.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use vali_elem::CallRef;
use vali_model::Rank;
use vali_runtime_shim::Schedule;
use vali_runtime_shim::trace::{Action, Operation, Peer, Trace};

use crate::causality::{self, Clock};
use crate::loose::{Loose, fits};
use crate::{Covered, Event, Events, OperationRef};

/// Only a job's first choices on each rank get alternatives, and only so many messages are looked through for each.
const MAX_CHOICES: usize = 2_000;
const MAX_LOOKAHEAD: usize = 1_000;

#[derive(Clone)]
struct Choice {
    rank: Rank,
    /// Among the wildcards of its rank.
    index: usize,
    source: Rank,
    receive: OperationRef,
    call: Option<CallRef>,
    event: Option<Event>,
    /// The clocks of its message's send and of its own completion.
    clocks: Option<(Clock, Clock)>,
}

/// Another message that a wildcard could have taken.
#[derive(Clone, Copy, Debug)]
pub struct Alternative {
    choice: usize,
    pub rank: Rank,
    /// The wildcard's place among those of its rank.
    pub index: usize,
    pub source: Rank,
    /// The send and the receive, where they are in measured code.
    pub send: Option<Event>,
    pub receive: Option<Event>,
    /// The send whose message the wildcard did take.
    pub displaced: Option<Event>,
    /// The two messages' contents differ. It is known only if the job logged digests.
    pub differs: bool,
}

impl Alternative {
    /// The sync edge that it would cover, at its iterations.
    pub fn covers(&self) -> Option<Covered> {
        Some(self.send?.taken_by(self.receive?))
    }
}

/// A wildcard at which two runs part ways.
#[derive(Clone, Copy)]
pub struct Difference {
    pub rank: Rank,
    /// The wildcard's place among those of its rank.
    pub index: usize,
    pub call: Option<CallRef>,
    pub sources: [Rank; 2],
}

#[derive(Clone, Default)]
pub struct Choices {
    choices: Vec<Choice>,
    pub alternatives: Vec<Alternative>,
    /// Wildcards that the job ended before completing, each with a sender that it may have taken.
    open: Vec<(Rank, usize, Rank)>,
    /// Some wildcards may have alternatives that are not listed.
    pub is_partial: bool,
}

impl Choice {
    /// `None` if it is not known what the wildcard took.
    fn new(events: &Events, receive: OperationRef, clocks: &HashMap<OperationRef, Clock>) -> Option<Choice> {
        let (trace, operation) = (&events.job.traces[receive.trace as usize], receive.get(events.job));
        let (index, source) = operation.receive()?.chosen()?;
        let send = events.pairing.partner(receive);
        // A probe is no event. It chooses for the receive that goes on to take its message.
        let event = events.of(receive).or_else(|| events.of(events.pairing.partner(send?)?));
        let call = events.layouts.call(trace, operation.chain[0]);
        let clocks = send.and_then(|send| Some((clocks.get(&send)?.clone(), clocks.get(&receive)?.clone())));
        Some(Choice { rank: trace.rank, index, source, receive, call, event, clocks })
    }
}

/// The first `most` wildcards of each rank that a schedule can force.
fn wildcards<'a>(events: &Events<'a>, most: usize) -> impl Iterator<Item = OperationRef> + use<'a> {
    events.job.traces.iter().enumerate().flat_map(move |(position, trace)| {
        trace.operations.choices().take(most).map(move |index| OperationRef::new(position, index))
    })
}

fn clocks(events: &Events) -> HashMap<OperationRef, Clock> {
    let has_any = wildcards(events, 1).next().is_some();
    if has_any { causality::clocks(events.job, &events.pairing) } else { HashMap::default() }
}

impl Choices {
    pub fn new(events: &Events) -> Choices {
        let (job, clocks) = (events.job, &clocks(events));
        let choices =
            Vec::from_iter(wildcards(events, usize::MAX).filter_map(|own| Choice::new(events, own, clocks)));
        let is_left_out = |trace: &Trace| {
            let is_free = |form: &Operation| {
                form.peer == Peer::Any && !form.void && form.receive().is_some_and(|own| own.choice.is_none())
            };
            let operations = &trace.operations;
            operations.indices(is_free).next().is_some()
                || operations.choices().skip(MAX_CHOICES).any(|index| !operations.form(index).void)
        };
        let is_partial = job.traces.iter().any(is_left_out)
            || choices
                .iter()
                .any(|choice| choice.clocks.is_none() && choice.receive.form(job).arrival().is_some());
        let mut alternatives = Vec::new();
        Choices::search(events, &choices, clocks, |alternative, _| alternatives.push(alternative));
        let mut found = Choices { choices, alternatives, open: Vec::new(), is_partial };
        found.add_open(events);
        found
    }

    /// Visits the same alternatives, each with its send and its wildcard, in memory that doesn't grow with the job.
    pub(crate) fn each_alternative(events: &Events, visit: impl FnMut(Alternative, [OperationRef; 2])) {
        let clocks = &clocks(events);
        let timed = wildcards(events, MAX_CHOICES).filter(|own| clocks.contains_key(own));
        let choices = Vec::from_iter(timed.filter_map(|own| Choice::new(events, own, clocks)));
        Choices::search(events, &choices, clocks, visit);
    }

    fn add_open(&mut self, events: &Events) {
        let (job, loose) = (events.job, Loose::new(events.job, &events.pairing));
        for receive in loose.receives() {
            let own = receive.get(job);
            let (Some(index), forced) = own.receive().map_or((None, None), |own| (own.choice, own.forced_to))
            else {
                continue;
            };
            let offers = loose.inbox(receive).iter().filter(|send| fits(own, send.get(job), send.rank(job)));
            let sources = BTreeSet::from_iter(
                offers.map(|send| send.rank(job)).filter(|source| forced != Some(*source)),
            );
            self.open.extend(sources.into_iter().map(|source| (receive.rank(job), index, source)));
        }
    }

    /// The schedules that settle a wildcard which the job left open.
    pub fn open_schedules(&self) -> impl Iterator<Item = Schedule> {
        self.open.iter().map(|&(rank, index, source)| {
            let mut schedule =
                schedule(self.choices.iter().filter(|choice| choice.rank != rank || choice.index < index));
            schedule.force(rank, index, source);
            schedule
        })
    }

    /// From each other rank, a wildcard could take only the first message that fits it and that no
    /// earlier receive took, and that only if its send did not have to wait for the wildcard.
    fn search(
        events: &Events,
        choices: &[Choice],
        clocks: &HashMap<OperationRef, Clock>,
        mut visit: impl FnMut(Alternative, [OperationRef; 2]),
    ) {
        let job = events.job;
        let mut inboxes = HashMap::<(u64, Rank), BTreeMap<Rank, (Vec<OperationRef>, usize)>>::default();
        // A send without a clock is no offer, and nor is any later one of its rank.
        let mut sends =
            Vec::from_iter(clocks.keys().copied().filter(|own| own.form(job).receive().is_none()));
        sends.sort_unstable_by_key(|send| (send.trace, send.operation));
        for send in sends {
            if let Operation { peer: Peer::Rank(to), comm, void: false, .. } = *send.form(job) {
                inboxes.entry((comm, to)).or_default().entry(send.rank(job)).or_default().0.push(send);
            }
        }
        let digest = |send: OperationRef| {
            if let Action::Send { digest, .. } = send.get(job).action {
                (digest, send.get(job).tag)
            } else {
                (0, None)
            }
        };
        for (position, choice) in choices.iter().enumerate().filter(|(_, choice)| choice.index < MAX_CHOICES)
        {
            let (wildcard, own) = (choice.receive.get(job), choice.receive.trace as usize);
            let Some((_, completed)) = &choice.clocks else { continue };
            let is_gone = |send: &OperationRef| {
                events.pairing.partner(*send).is_some_and(|taker| taker.operation < choice.receive.operation)
            };
            for (&source, (sends, first)) in
                inboxes.get_mut(&(wildcard.comm, choice.rank)).into_iter().flatten()
            {
                *first += sends[*first..].iter().take_while(|send| is_gone(send)).count();
                let is_next = |send: &&OperationRef| {
                    !is_gone(send) && wildcard.tag.is_none_or(|tag| send.get(job).tag == Some(tag))
                };
                let Some(&send) = sends[*first..].iter().take(MAX_LOOKAHEAD).find(is_next) else { continue };
                if source != choice.source && clocks.get(&send).is_some_and(|sent| sent[own] < completed[own])
                {
                    let taken = events.pairing.partner(choice.receive);
                    let differs = taken.is_some_and(|taken| digest(taken) != digest(send));
                    let displaced = taken.and_then(|taken| events.of(taken));
                    let operations = [send, choice.receive];
                    let (rank, index, send, receive) =
                        (choice.rank, choice.index, events.of(send), choice.event);
                    let choice = position;
                    visit(
                        Alternative { choice, rank, index, source, send, receive, displaced, differs },
                        operations,
                    );
                }
            }
        }
    }

    /// The schedule that repeats the job.
    pub fn schedule(&self) -> Schedule {
        schedule(self.choices.iter())
    }

    /// The schedule that takes `alternative`. It keeps the choices that don't depend on the changed one.
    pub fn schedule_for(&self, alternative: &Alternative) -> Schedule {
        let changed = &self.choices[alternative.choice];
        let own = changed.receive.trace as usize;
        let time = changed.clocks.as_ref().map_or(0, |(_, completed)| completed[own]);
        let is_independent = |choice: &&Choice| match &choice.clocks {
            Some((sent, _)) if choice.rank == changed.rank => {
                choice.index < changed.index && sent[own] < time
            }
            Some((_, completed)) => completed[own] < time,
            None => false,
        };
        let mut schedule = schedule(self.choices.iter().filter(is_independent));
        schedule.force(changed.rank, changed.index, alternative.source);
        schedule
    }

    /// A guess, not a derived schedule: `alternative`, and then its sender again for every later
    /// execution of the same receive. It holds the other senders back for as long as it can.
    pub fn schedule_favouring(&self, alternative: &Alternative) -> Schedule {
        let mut schedule = self.schedule_for(alternative);
        let end = |event: Option<Event>| event.map(|event| event.end);
        let later = self.choices[alternative.choice..].iter().take_while(|choice| {
            choice.rank == alternative.rank && end(choice.event) == end(alternative.receive)
        });
        later.for_each(|choice| schedule.force(choice.rank, choice.index, alternative.source));
        schedule
    }

    /// The wildcards that took another sender in `other`, the earliest first.
    pub fn differences(&self, other: &Choices) -> Vec<Difference> {
        let theirs: HashMap<_, _> =
            other.choices.iter().map(|choice| ((choice.rank, choice.index), choice.source)).collect();
        let with_theirs = self
            .choices
            .iter()
            .filter_map(|choice| Some((choice, *theirs.get(&(choice.rank, choice.index))?)));
        let mut differing = Vec::from_iter(with_theirs.filter(|(choice, source)| choice.source != *source));
        differing.sort_by_cached_key(|(choice, _)| {
            choice.clocks.as_ref().map_or(u64::MAX, |(_, at)| at.iter().map(|t| u64::from(*t)).sum())
        });
        let difference = |(choice, source): (&Choice, Rank)| Difference {
            rank: choice.rank,
            index: choice.index,
            call: choice.call,
            sources: [choice.source, source],
        };
        differing.into_iter().map(difference).collect()
    }

    pub fn first_difference(&self, other: &Choices) -> Option<Difference> {
        self.differences(other).into_iter().next()
    }
}

fn schedule<'a>(choices: impl Iterator<Item = &'a Choice>) -> Schedule {
    let mut schedule = Schedule::default();
    choices.for_each(|choice| schedule.force(choice.rank, choice.index, choice.source));
    schedule
}
