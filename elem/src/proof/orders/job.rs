//! The ranks of one job together: the states that they can be in at once, and the moves between those.

use std::collections::BTreeMap;
use std::rc::Rc;

use vali_model::{MpiConstants, Rank};

use super::mailbox::{Choice, Letter, Letters, Mailbox, Origin, Post};
use super::steps::{self, Purpose, Step};
use crate::proof::budget::{Attempt, Budget, Stop};
use crate::proof::ends::counted;
use crate::proof::machine::{Envelope, Machine, Reply, StateId};
use crate::proof::values::Int;
use crate::proof::{Map, Numbering, Set};
use crate::{End, Pcfg, Side};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Process {
    /// Its event, and the step of it that comes next.
    at: Option<(StateId, usize)>,
    iterations: BTreeMap<(Side, End), usize>,
    mailbox: Mailbox,
}

/// The number of each rank's [`Process`].
pub type World = Vec<u32>;

pub struct Job<'a> {
    pcfg: &'a Pcfg<'a>,
    mpi: MpiConstants,
    pub machines: Vec<Machine<'a>>,
    counts: bool,
    meets: bool,
    processes: Numbering<Process>,
    pub letters: Letters,
    steps: Map<(usize, StateId), Rc<[Step]>>,
    events: Map<(usize, StateId, Reply), Rc<[StateId]>>,
    /// The sends and posts that have been made, and the letters that each post has taken.
    pub made: Set<(Side, Origin)>,
    pub matched: Numbering<(Post, usize)>,
}

/// Peers mean nothing here unless they are ranks of the world.
fn is_numbered(envelope: &Envelope) -> Attempt<()> {
    envelope.comm.filter(|comm| comm.is_numbered).map(|_| ()).ok_or(Stop::Unbounded)
}

impl<'a> Job<'a> {
    /// Without `counts` iterations are not told apart, and without `meets` collectives order nothing.
    pub fn new(
        pcfg: &'a Pcfg<'a>,
        mpi: MpiConstants,
        machines: Vec<Machine<'a>>,
        counts: bool,
        meets: bool,
    ) -> Self {
        let (processes, letters, steps, events, made, matched) = Default::default();
        Job { pcfg, mpi, machines, counts, meets, processes, letters, steps, events, made, matched }
    }

    pub fn start(&mut self) -> World {
        let first = Process { at: Some((Machine::START, 0)), ..Process::default() };
        vec![self.processes.insert_full(first).0 as u32; self.machines.len()]
    }

    fn process(&self, world: &World, rank: usize) -> &Process {
        &self.processes[world[rank] as usize]
    }

    /// Stores a rank's new state, once the matches that are certain have been made.
    fn store(
        &mut self,
        world: &mut World,
        rank: usize,
        mut process: Process,
        budget: &mut Budget,
    ) -> Attempt<()> {
        loop {
            let mailbox = &process.mailbox;
            budget.spend(6 + process.iterations.len() + mailbox.size() * (1 + mailbox.posts.len()) / 2)?;
            let Some(choice) =
                mailbox.choices(&self.letters, self.mpi).into_iter().find(|choice| choice.is_certain)
            else {
                break;
            };
            self.matched.insert(process.mailbox.take(choice));
        }
        if process.at.is_none() {
            process.iterations.clear();
            process.mailbox.close();
        }
        world[rank] = self.processes.insert_full(process).0 as u32;
        Ok(())
    }

    fn steps(&mut self, rank: usize, state: StateId) -> Attempt<Rc<[Step]>> {
        if !self.steps.contains_key(&(rank, state)) {
            let size = self.machines.len() as u32;
            let steps = steps::of(self.machines[rank].acts(state), Rank(rank as u32), size, self.meets)?;
            self.steps.insert((rank, state), steps.into());
        }
        Ok(Rc::clone(&self.steps[&(rank, state)]))
    }

    fn next_events(
        &mut self,
        rank: usize,
        state: StateId,
        reply: Reply,
        budget: &mut Budget,
    ) -> Attempt<Rc<[StateId]>> {
        let key = (rank, state, reply);
        if !self.events.contains_key(&key) {
            let machine = &mut self.machines[rank];
            let (mut stack, mut seen, mut events) =
                (machine.after(state, &key.2, budget)?, Set::default(), Vec::new());
            while let Some(next) = stack.pop() {
                match seen.insert(next) {
                    true if machine.is_event(next) => events.push(next),
                    true => stack.extend(machine.after(next, &Reply::default(), budget)?),
                    false => {}
                }
            }
            self.events.insert(key.clone(), events.into());
        }
        Ok(Rc::clone(&self.events[&key]))
    }

    /// The ranks that can take a step of their own, those that are least ahead of the others first.
    pub fn ready(&mut self, world: &World, budget: &mut Budget) -> Attempt<Vec<usize>> {
        let (mut ahead, mut is_draining) = (vec![0; world.len()], vec![false; world.len()]);
        for letter in (0..world.len()).flat_map(|rank| &self.process(world, rank).mailbox.inbox) {
            let Letter { envelope, is_synchronous, .. } = &self.letters[*letter];
            let source = envelope.peer.bounds().0 as usize;
            (ahead[source], is_draining[source]) =
                (ahead[source] + 1, is_draining[source] || *is_synchronous);
        }
        budget.spend(8 + world.len() + ahead.iter().sum::<usize>())?;
        let mut ready = Vec::new();
        for rank in 0..world.len() {
            let Some((state, step)) = self.process(world, rank).at else { continue };
            let (steps, mailbox) = (self.steps(rank, state)?, &self.process(world, rank).mailbox);
            let is_blocked = match &steps[step] {
                Step::Await(completions) => mailbox.awaits(completions),
                Step::Drain => is_draining[rank],
                _ => false,
            };
            ready.extend((!is_blocked).then_some((ahead[rank] + mailbox.posts.len(), rank)));
        }
        ready.sort_unstable();
        Ok(ready.into_iter().map(|(_, rank)| rank).collect())
    }

    /// The worlds after a step of a rank that is [`Job::ready`].
    pub fn step(&mut self, world: &World, rank: usize, budget: &mut Budget) -> Attempt<Vec<World>> {
        let mut process = self.process(world, rank).clone();
        let Some((state, step)) = process.at else { return Ok(Vec::new()) };
        let (steps, mut reply, mut outcomes) = (self.steps(rank, state)?, Reply::default(), Vec::new());
        let mpi = self.mpi;
        let may_be =
            |envelopes: &[Envelope], peer: i64| envelopes.iter().any(|own| own.peer.overlaps(Int::of(peer)));
        match &steps[step] {
            Step::Send { purpose, envelopes, payload, is_synchronous } => {
                envelopes.iter().try_for_each(is_numbered)?;
                outcomes.extend(may_be(envelopes, mpi.proc_null).then(|| (world.clone(), process.clone())));
                let ranks = (0..world.len()).filter(|to| may_be(envelopes, *to as i64));
                let ways = match purpose {
                    Purpose::Collective => vec![Vec::from_iter(ranks)],
                    _ => ranks.map(|to| vec![to]).collect(),
                };
                // A send to no rank still runs, and ends the job.
                if ways.is_empty() && outcomes.is_empty() {
                    self.make(Side::Send, *purpose, state, &mut process);
                }
                for targets in ways {
                    let (mut world, mut process) = (world.clone(), process.clone());
                    let origin = self.make(Side::Send, *purpose, state, &mut process);
                    for to in targets {
                        let envelope = Envelope { peer: Int::of(rank as u32), ..envelopes[0] };
                        let letter = Letter {
                            origin,
                            envelope,
                            payload: payload.clone(),
                            is_synchronous: *is_synchronous,
                        };
                        let letter = self.letters.insert_full(letter).0;
                        let mut other = (to != rank).then(|| self.process(&world, to).clone());
                        other.as_mut().unwrap_or(&mut process).mailbox.deliver(letter, &self.letters);
                        other.map(|other| self.store(&mut world, to, other, budget)).transpose()?;
                    }
                    outcomes.push((world, process));
                }
            }
            Step::Post { purpose, envelopes, completion } => {
                envelopes.iter().try_for_each(is_numbered)?;
                if may_be(envelopes, mpi.proc_null) {
                    let mut skipped = process.clone();
                    skipped.mailbox.reuse(*completion);
                    outcomes.push((world.clone(), skipped));
                }
                if envelopes.iter().all(|own| own.peer != Int::of(mpi.proc_null)) {
                    let origin = self.make(Side::Receive, *purpose, state, &mut process);
                    for envelope in envelopes {
                        let post = Post { origin, envelope: *envelope, completion: *completion };
                        process.mailbox.post(post, &self.letters).then_some(()).ok_or(Stop::Unbounded)?;
                    }
                    outcomes.push((world.clone(), process));
                }
            }
            Step::Await(completions) => {
                reply =
                    process.mailbox.collect(completions).map_or(reply, |letter| self.letters[letter].reply());
                outcomes.push((world.clone(), process));
            }
            Step::Drain => outcomes.push((world.clone(), process)),
        }

        let mut onward = match step + 1 < steps.len() {
            true => vec![Some((state, step + 1))],
            false => {
                self.next_events(rank, state, reply, budget)?.iter().map(|next| Some((*next, 0))).collect()
            }
        };
        if onward.is_empty() || outcomes.is_empty() {
            onward = vec![None];
            outcomes.extend(outcomes.is_empty().then(|| (world.clone(), self.process(world, rank).clone())));
        }
        let mut worlds = Vec::new();
        for ((world, process), at) in
            outcomes.iter().flat_map(|outcome| onward.iter().map(move |at| (outcome, *at)))
        {
            let mut world = world.clone();
            self.store(&mut world, rank, Process { at, ..process.clone() }, budget)?;
            worlds.push(world);
        }
        Ok(worlds)
    }

    fn make(&mut self, side: Side, purpose: Purpose, state: StateId, process: &mut Process) -> Origin {
        let mut origin = Origin { purpose, state, iteration: 0 };
        if let Purpose::Transfer(end) = purpose {
            if self.counts && self.pcfg.iterations(&end.site) > 0 {
                let count = process.iterations.entry((side, end)).or_default();
                *count = (*count + 1).min(counted(self.pcfg, end));
                origin.iteration = *count;
            }
            self.made.insert((side, origin));
        }
        origin
    }

    /// The worlds after a receive has taken one of several letters that it may.
    pub fn choose(&mut self, world: &World, budget: &mut Budget) -> Attempt<Vec<World>> {
        let choices = |rank| {
            self.process(world, rank)
                .mailbox
                .choices(&self.letters, self.mpi)
                .into_iter()
                .map(move |own| (rank, own))
        };
        let all: Vec<(usize, Choice)> = (0..world.len()).flat_map(choices).collect();
        let make = |(rank, choice)| {
            let (mut world, mut process) = (world.clone(), self.process(world, rank).clone());
            self.matched.insert(process.mailbox.take(choice));
            self.store(&mut world, rank, process, budget).map(|()| world)
        };
        all.into_iter().map(make).collect()
    }
}
