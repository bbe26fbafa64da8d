//! Runs trials ahead of their turn, in the slots that `--jobs` gives.
//!
//! A search stays one sequence of questions, and only says which it expects to ask next. So the number of
//! slots changes how soon it has its answers, and nothing else.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::journal::{Journal, Key};
use crate::trial::{Finished, JobSpec, Site};
use crate::{interrupted, locked};

#[derive(Default)]
struct State {
    expected: VecDeque<(Key, JobSpec)>,
    /// Each with the address of its site.
    running: Vec<(Key, usize)>,
    /// For each hash, how many trials have been asked for.
    asked: HashMap<u128, u32>,
    /// The trials that have been asked for and have no slot yet. They go first.
    urgent: usize,
    workers: usize,
}

pub struct Slots {
    pub count: usize,
    pub journal: Option<Journal>,
    state: Mutex<State>,
    changed: Condvar,
}

fn address(site: &Arc<Site>) -> usize {
    Arc::as_ptr(site).addr()
}

/// Frees a slot, even if its trial panics.
struct Taken<'a>(&'a Slots, Key);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        locked(&self.0.state).running.retain(|(key, _)| *key != self.1);
        self.0.changed.notify_all();
    }
}

impl Slots {
    pub fn new(count: usize, journal: Option<Journal>) -> Slots {
        Slots { count, journal, state: Mutex::default(), changed: Condvar::new() }
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        is_early: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed.wait_while(state, is_early).unwrap_or_else(PoisonError::into_inner)
    }

    /// These take the place of those that were expected before and have not started.
    pub fn expect(self: &Arc<Self>, orders: impl Iterator<Item = JobSpec>) {
        let Some(journal) = &self.journal else { return };
        let hashed = Vec::from_iter(orders.map(|order| (order.hash(), order)));
        let (mut state, mut repeats) = (locked(&self.state), HashMap::new());
        state.expected.clear();
        for (hash, order) in hashed {
            let ordinal = repeats.entry(hash).or_insert(state.asked.get(&hash).copied().unwrap_or(0));
            let key = (hash, std::mem::replace(ordinal, *ordinal + 1));
            if state.running.iter().all(|(own, _)| *own != key) && !journal.has(key) {
                state.expected.push_back((key, order));
            }
        }
        for _ in 0..state.expected.len().min(self.count - state.workers) {
            let slots = Arc::clone(self);
            state.workers += usize::from(std::thread::Builder::new().spawn(move || slots.work()).is_ok());
        }
        self.changed.notify_all();
    }

    fn work(&self) {
        loop {
            let is_full = |state: &mut State| {
                !state.expected.is_empty() && state.running.len() + state.urgent >= self.count
            };
            let mut state = self.wait(locked(&self.state), is_full);
            let Some((key, order)) = state.expected.pop_front().filter(|_| interrupted().is_none()) else {
                state.workers -= 1;
                return;
            };
            state.running.push((key, address(&order.site)));
            drop(state);
            let _slot = Taken(self, key);
            // One that fails is run again if it is asked for, and gives its error then.
            let _ = self.execute(key, &order, self.count);
            // The site's scratch folder goes with its last holder, which must not be this thread.
            drop(order);
        }
    }

    /// Without its journal a campaign only loses time, so a failure to write there stops nothing.
    fn execute(&self, key: Key, order: &JobSpec, crowd: usize) -> Result<Finished> {
        let finished = order.execute(crowd)?;
        if let Some(journal) = self.journal.as_ref().filter(|_| !finished.is_cut_short()) {
            let _ = journal.add(key, &finished);
        }
        Ok(finished)
    }

    /// From the journal, from the slot that is running it, or by running it now. With `is_crowded`, other
    /// threads ask too.
    pub fn obtain(&self, order: &JobSpec, is_crowded: bool) -> Result<Finished> {
        let (hash, mut state) = (order.hash(), locked(&self.state));
        let ordinal = state.asked.entry(hash).or_default();
        let key = (hash, std::mem::replace(ordinal, *ordinal + 1));
        state.expected.retain(|(own, _)| *own != key);
        let mut state = self.wait(state, |state| state.running.iter().any(|(own, _)| *own == key));
        let has_ended = self.journal.as_ref().is_some_and(|journal| journal.has(key));
        state.urgent += usize::from(!has_ended);
        drop(state);
        let kept = self.journal.as_ref().filter(|_| has_ended).and_then(|journal| journal.get(key));
        let finished = match kept.filter(|_| interrupted().is_none()) {
            Some(finished) => finished,
            None => {
                let mut state = self.wait(locked(&self.state), |state| state.running.len() >= self.count);
                let is_alone = !is_crowded && state.running.is_empty() && state.expected.is_empty();
                state.urgent -= usize::from(!has_ended);
                state.running.push((key, address(&order.site)));
                drop(state);
                let _slot = Taken(self, key);
                self.execute(key, order, if is_alone { 1 } else { self.count })?
            }
        };
        self.journal.iter().for_each(|journal| journal.settle(key));
        Ok(finished)
    }

    /// Stops a site's trials, and waits for them to end.
    pub fn abandon(&self, site: &Arc<Site>) {
        site.abandon();
        let mut state = locked(&self.state);
        state.expected.retain(|(_, order)| !Arc::ptr_eq(&order.site, site));
        self.changed.notify_all();
        drop(self.wait(state, |state| state.running.iter().any(|(_, own)| *own == address(site))));
    }
}
