//! The ranks of one job together: the states that they can be in at once, and the moves between those states.
//! A move is one step of one rank (see `steps.rs`), or one match that could have gone otherwise, as that of a
//! wildcard receive could. A match that is certain is made at once, and is no move. Each rank's interpreter
//! says which event (an MPI call that involves other ranks) comes next, given what was received.

use std::collections::BTreeMap;
use std::rc::Rc;

use vali_model::{MpiConstants, Rank};

use super::mailbox::{Mailbox, Message, MessageId, Messages, Origin, PostedReceive};
use super::steps::{self, Purpose, RankStep};
use crate::proof::budget::{Attempt, Budget, GiveUp};
use crate::proof::collections::{Interner, Map, Set};
use crate::proof::interpreter::{Completion, Envelope, Interpreter, Payload, Received, StateId};
use crate::proof::iteration_set::counted_iterations;
use crate::proof::values::Int;
use crate::{End, Graph, Side};

/// Where a rank is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Position {
    /// The interpreter's state at the rank's current event.
    event: StateId,
    /// The step of that event that comes next.
    step: usize,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct RankState {
    /// `None` once the rank has ended.
    position: Option<Position>,
    /// How often each site in a loop has run, capped at its [`counted_iterations`].
    iterations: BTreeMap<(Side, End), usize>,
    mailbox: Mailbox,
}

/// For each rank, the number of its [`RankState`].
pub type JobState = Vec<u32>;

/// One way in which a step can turn out. The state of the rank that takes the step is not yet in `job`.
#[derive(Clone)]
struct StepResult {
    job: JobState,
    mover: RankState,
}

/// What a search keeps track of. Leaving either out is sound, and proves less.
#[derive(Clone, Copy)]
pub struct Detail {
    /// The iterations of each send and receive are told apart.
    pub counts_iterations: bool,
    /// A collective makes ranks wait for each other. Otherwise it is skipped.
    pub orders_by_collectives: bool,
}

/// Makes the moves of one search, and notes every send, receive and match that they have.
pub struct JobModel<'a> {
    graph: &'a Graph<'a>,
    mpi: MpiConstants,
    /// The interpreter of each rank.
    pub interpreters: Vec<Interpreter<'a>>,
    detail: Detail,
    rank_states: Interner<RankState>,
    pub messages: Messages,
    /// Caches the steps of each rank's events.
    steps: Map<(usize, StateId), Rc<[RankStep]>>,
    /// Caches the events that may follow each rank's event, given what that received.
    next_events: Map<(usize, StateId, Received), Rc<[StateId]>>,
    /// The sends and receives that have run in any state so far.
    pub executed: Set<(Side, Origin)>,
    /// The matches that have been made in any state so far.
    pub matched: Interner<(PostedReceive, MessageId)>,
}

/// Fails unless all peers are ranks of the world, since a message can't be delivered otherwise.
fn require_world_ranks(envelopes: &[Envelope]) -> Attempt<()> {
    let are_known = envelopes.iter().all(|envelope| envelope.comm.is_some_and(|comm| comm.has_world_ranks));
    if are_known { Ok(()) } else { Err(GiveUp::Unsupported) }
}

fn may_name(envelopes: &[Envelope], peer: i64) -> bool {
    envelopes.iter().any(|envelope| envelope.peer.overlaps(Int::of(peer)))
}

impl<'a> JobModel<'a> {
    pub fn new(
        graph: &'a Graph<'a>,
        mpi: MpiConstants,
        interpreters: Vec<Interpreter<'a>>,
        detail: Detail,
    ) -> Self {
        JobModel {
            graph,
            mpi,
            interpreters,
            detail,
            rank_states: Interner::default(),
            messages: Messages::default(),
            steps: Map::default(),
            next_events: Map::default(),
            executed: Set::default(),
            matched: Interner::default(),
        }
    }

    /// The state in which every rank is at the start of `main`.
    pub fn start(&mut self) -> JobState {
        let position = Some(Position { event: Interpreter::START, step: 0 });
        let (number, _) = self.rank_states.insert_full(RankState { position, ..RankState::default() });
        vec![number as u32; self.interpreters.len()]
    }

    fn rank_state(&self, job: &JobState, rank: usize) -> &RankState {
        &self.rank_states[job[rank] as usize]
    }

    /// Puts a rank's new state into `job`, after making the matches in it that are certain.
    fn update(
        &mut self,
        job: &mut JobState,
        rank: usize,
        mut state: RankState,
        budget: &mut Budget,
    ) -> Attempt<()> {
        loop {
            let mailbox = &state.mailbox;
            budget.spend(6 + state.iterations.len() + mailbox.size() * (1 + mailbox.posted.len()) / 2)?;
            let matches = mailbox.possible_matches(&self.messages, self.mpi);
            let Some(certain) = matches.into_iter().find(|candidate| candidate.is_certain) else { break };
            self.matched.insert(state.mailbox.make_match(certain));
        }
        if state.position.is_none() {
            state.iterations.clear();
            state.mailbox.close();
        }
        job[rank] = self.rank_states.insert_full(state).0 as u32;
        Ok(())
    }

    fn steps_of(&mut self, rank: usize, event: StateId) -> Attempt<Rc<[RankStep]>> {
        if !self.steps.contains_key(&(rank, event)) {
            let size = self.interpreters.len() as u32;
            let actions = self.interpreters[rank].actions(event);
            let steps = steps::of(actions, Rank(rank as u32), size, self.detail.orders_by_collectives)?;
            self.steps.insert((rank, event), steps.into());
        }
        Ok(Rc::clone(&self.steps[&(rank, event)]))
    }

    /// The events that a rank may come to next, through any states that are no events.
    fn events_after(
        &mut self,
        rank: usize,
        event: StateId,
        received: Received,
        budget: &mut Budget,
    ) -> Attempt<Rc<[StateId]>> {
        let key = (rank, event, received);
        if let Some(events) = self.next_events.get(&key) {
            return Ok(Rc::clone(events));
        }
        let interpreter = &mut self.interpreters[rank];
        let mut stack = interpreter.successors(event, &key.2, budget)?;
        let mut seen = Set::default();
        let mut events = Vec::new();
        while let Some(state) = stack.pop() {
            if !seen.insert(state) {
                continue;
            }
            if interpreter.is_event(state) {
                events.push(state);
            } else {
                stack.extend(interpreter.successors(state, &Received::default(), budget)?);
            }
        }
        Ok(Rc::clone(self.next_events.entry(key).or_insert(events.into())))
    }

    /// The ranks that have not ended and are not blocked. Those with the fewest open messages and receives
    /// come first, which keeps the mailboxes short.
    pub fn ready_ranks(&mut self, job: &JobState, budget: &mut Budget) -> Attempt<Vec<usize>> {
        let mut untaken_messages = vec![0; job.len()];
        let mut has_untaken_synchronous = vec![false; job.len()];
        for id in (0..job.len()).flat_map(|rank| &self.rank_state(job, rank).mailbox.inbox) {
            let message = &self.messages[*id];
            let source = message.envelope.peer.bounds().0 as usize;
            untaken_messages[source] += 1;
            has_untaken_synchronous[source] |= message.is_synchronous;
        }
        budget.spend(8 + job.len() + untaken_messages.iter().sum::<usize>())?;
        let mut ready = Vec::new();
        for rank in 0..job.len() {
            let Some(Position { event, step }) = self.rank_state(job, rank).position else { continue };
            let steps = self.steps_of(rank, event)?;
            let mailbox = &self.rank_state(job, rank).mailbox;
            let is_blocked = match &steps[step] {
                RankStep::Wait(completions) => mailbox.blocks(completions),
                RankStep::WaitUntilTaken => has_untaken_synchronous[rank],
                RankStep::Send { .. } | RankStep::Post { .. } => false,
            };
            if !is_blocked {
                ready.push((untaken_messages[rank] + mailbox.posted.len(), rank));
            }
        }
        ready.sort_unstable();
        Ok(ready.into_iter().map(|(_, rank)| rank).collect())
    }

    /// The states after the next step of a rank that is ready.
    pub fn after_step(&mut self, job: &JobState, rank: usize, budget: &mut Budget) -> Attempt<Vec<JobState>> {
        let Some(Position { event, step }) = self.rank_state(job, rank).position else {
            return Ok(Vec::new());
        };
        let steps = self.steps_of(rank, event)?;
        let mut before = StepResult { job: job.clone(), mover: self.rank_state(job, rank).clone() };
        let mut received = Received::default();
        let mut results = match &steps[step] {
            RankStep::Send { purpose, envelopes, payload, is_synchronous } => {
                let origin = Origin { purpose: *purpose, state: event, iteration: 0 };
                self.send(before, rank, origin, envelopes, (payload, *is_synchronous), budget)?
            }
            RankStep::Post { purpose, envelopes, completion } => {
                let origin = Origin { purpose: *purpose, state: event, iteration: 0 };
                self.post(before, origin, envelopes, *completion)?
            }
            RankStep::Wait(completions) => {
                if let Some(message) = before.mover.mailbox.finish_wait(completions) {
                    received = self.messages[message].received();
                }
                vec![before]
            }
            RankStep::WaitUntilTaken => vec![before],
        };

        let mut positions = vec![Some(Position { event, step: step + 1 })];
        if step + 1 == steps.len() {
            let events = self.events_after(rank, event, received, budget)?;
            positions = events.iter().map(|&event| Some(Position { event, step: 0 })).collect();
        }
        // The rank ends if no event follows, or if its step is an error, such as a send to no rank.
        if positions.is_empty() || results.is_empty() {
            positions = vec![None];
        }
        if results.is_empty() {
            results.push(StepResult { job: job.clone(), mover: self.rank_state(job, rank).clone() });
        }
        let mut successors = Vec::new();
        for result in &results {
            for &position in &positions {
                let mut successor = result.job.clone();
                self.update(&mut successor, rank, RankState { position, ..result.mover.clone() }, budget)?;
                successors.push(successor);
            }
        }
        Ok(successors)
    }

    /// The results of a send by `rank`: one for each rank that its peer may be, `MPI_PROC_NULL` included.
    fn send(
        &mut self,
        mut before: StepResult,
        rank: usize,
        origin: Origin,
        envelopes: &[Envelope],
        (payload, is_synchronous): (&Payload, bool),
        budget: &mut Budget,
    ) -> Attempt<Vec<StepResult>> {
        require_world_ranks(envelopes)?;
        let mut results = Vec::new();
        if may_name(envelopes, self.mpi.proc_null) {
            results.push(before.clone());
        }
        let peers = (0..before.job.len()).filter(|peer| may_name(envelopes, *peer as i64));
        // A collective goes to all of its peers, and any other send to one of them.
        let alternatives: Vec<Vec<usize>> = match origin.purpose {
            Purpose::Collective => vec![peers.collect()],
            _ => peers.map(|peer| vec![peer]).collect(),
        };
        // A send to no rank still runs, before it ends the job.
        if alternatives.is_empty() && results.is_empty() {
            self.count_execution(Side::Send, origin, &mut before.mover);
        }
        for receivers in alternatives {
            let mut result = before.clone();
            let origin = self.count_execution(Side::Send, origin, &mut result.mover);
            for receiver in receivers {
                let envelope = Envelope { peer: Int::of(rank as u32), ..envelopes[0] };
                let message = Message { origin, envelope, payload: payload.clone(), is_synchronous };
                let (message, _) = self.messages.insert_full(message);
                if receiver == rank {
                    result.mover.mailbox.deliver(message, &self.messages);
                } else {
                    let mut state = self.rank_state(&result.job, receiver).clone();
                    state.mailbox.deliver(message, &self.messages);
                    self.update(&mut result.job, receiver, state, budget)?;
                }
            }
            results.push(result);
        }
        Ok(results)
    }

    /// The results of posting a receive: one result if its source may be `MPI_PROC_NULL`, and one if its
    /// source may be anything else.
    fn post(
        &mut self,
        mut result: StepResult,
        origin: Origin,
        envelopes: &[Envelope],
        completion: Completion,
    ) -> Attempt<Vec<StepResult>> {
        require_world_ranks(envelopes)?;
        let mut results = Vec::new();
        if may_name(envelopes, self.mpi.proc_null) {
            let mut skipped = result.clone();
            skipped.mover.mailbox.overwrite_request(completion);
            results.push(skipped);
        }
        if envelopes.iter().all(|envelope| envelope.peer != Int::of(self.mpi.proc_null)) {
            let origin = self.count_execution(Side::Receive, origin, &mut result.mover);
            for &envelope in envelopes {
                result.mover.mailbox.post(PostedReceive { origin, envelope, completion }, &self.messages)?;
            }
            results.push(result);
        }
        Ok(results)
    }

    /// Notes that a rank runs a send or receive. Gives `origin` with its iteration filled in.
    fn count_execution(&mut self, side: Side, mut origin: Origin, state: &mut RankState) -> Origin {
        if let Purpose::Transfer(end) = origin.purpose {
            if self.detail.counts_iterations && self.graph.iterations(&end.site) > 0 {
                let count = state.iterations.entry((side, end)).or_default();
                *count = (*count + 1).min(counted_iterations(self.graph, end));
                origin.iteration = *count;
            }
            self.executed.insert((side, origin));
        }
        origin
    }

    /// The states after any one receive has taken one of the messages that it may.
    pub fn after_any_match(&mut self, job: &JobState, budget: &mut Budget) -> Attempt<Vec<JobState>> {
        let mut successors = Vec::new();
        for rank in 0..job.len() {
            for chosen in self.rank_state(job, rank).mailbox.possible_matches(&self.messages, self.mpi) {
                let mut state = self.rank_state(job, rank).clone();
                self.matched.insert(state.mailbox.make_match(chosen));
                let mut successor = job.clone();
                self.update(&mut successor, rank, state, budget)?;
                successors.push(successor);
            }
        }
        Ok(successors)
    }
}
