//! Runs as many trials at a time as the [capacity](super::capacity) allows, by starting some before they are
//! asked for.
//!
//! A search stays one sequence of requests, and only says which trials it expects to ask for next. Worker
//! threads run those trials and put their results in the [journal](super::journal). So `--jobs` changes how
//! soon a search has its results, and not their order.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tracing::debug;

use super::capacity::Capacity;
use super::journal::{Journal, TrialKey};
use crate::system::files::log_failure;
use crate::system::locks::locked;
use crate::system::signals::interrupted;
use crate::trials::context::TrialContext;
use crate::trials::execution::Concurrent;
use crate::trials::job_spec::JobSpec;
use crate::trials::result::TrialResult;

struct RunningTrial {
    key: TrialKey,
    /// The address of its [`TrialContext`]. A reference would keep the context's scratch folder alive.
    context: usize,
    weight: usize,
}

struct PrefetchedTrial {
    key: TrialKey,
    spec: JobSpec,
    weight: usize,
}

#[derive(Default)]
struct State {
    /// The trials that are likely to be asked for, and have not started.
    prefetched: VecDeque<PrefetchedTrial>,
    running: Vec<RunningTrial>,
    /// For each hash, how many trials have been asked for.
    asked: HashMap<u128, u32>,
    /// How many trials have been asked for and wait to start. They go before those that are only prefetched.
    urgent: usize,
    /// How many worker threads exist.
    workers: usize,
}

impl State {
    fn is_running(&self, key: TrialKey) -> bool {
        self.running.iter().any(|trial| trial.key == key)
    }

    fn has_room_for(&self, weight: usize, capacity: Capacity) -> bool {
        let running_weight: usize = self.running.iter().map(|trial| trial.weight).sum();
        self.running.len() < capacity.max_jobs && running_weight + weight <= capacity.max_weight
    }
}

pub struct Scheduler {
    pub capacity: Capacity,
    /// The threads of all ranks of the running trials.
    running_threads: AtomicUsize,
    pub journal: Option<Journal>,
    state: Mutex<State>,
    /// It is notified whenever a trial ends, and whenever the prefetched ones change.
    changed: Condvar,
}

fn address(context: &Arc<TrialContext>) -> usize {
    Arc::as_ptr(context).addr()
}

/// Counts a trial as running for as long as it exists, so that its place is freed even if the trial panics.
struct RunningGuard<'a> {
    scheduler: &'a Scheduler,
    key: TrialKey,
    threads: usize,
}

impl Drop for RunningGuard<'_> {
    fn drop(&mut self) {
        self.scheduler.running_threads.fetch_sub(self.threads, Relaxed);
        locked(&self.scheduler.state).running.retain(|trial| trial.key != self.key);
        self.scheduler.changed.notify_all();
    }
}

/// The key of the next trial with this `hash`. `count` is how many came before it, and goes up by one.
fn next_key(hash: u128, count: &mut u32) -> TrialKey {
    let key = TrialKey { hash, repetition: *count };
    *count += 1;
    key
}

impl Scheduler {
    pub fn new(capacity: Capacity, journal: Option<Journal>) -> Scheduler {
        Scheduler {
            capacity,
            running_threads: 0.into(),
            journal,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        must_wait: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed.wait_while(state, must_wait).unwrap_or_else(PoisonError::into_inner)
    }

    /// Marks the trial as running, and unlocks the state.
    fn start(
        &self,
        mut state: MutexGuard<'_, State>,
        key: TrialKey,
        spec: &JobSpec,
        weight: usize,
    ) -> RunningGuard<'_> {
        state.running.push(RunningTrial { key, context: address(&spec.context), weight });
        let threads = spec.threads_in_all();
        self.running_threads.fetch_add(threads, Relaxed);
        // The next prefetched trial may have room too.
        self.changed.notify_all();
        RunningGuard { scheduler: self, key, threads }
    }

    /// Has worker threads run these trials. They take the place of those that were prefetched before and have
    /// not started. Without a journal to hold the results, this does nothing.
    pub fn prefetch(self: &Arc<Self>, specs: impl Iterator<Item = JobSpec>) {
        let Some(journal) = &self.journal else { return };
        let hashed = Vec::from_iter(specs.map(|spec| (spec.hash(), self.capacity.weight(&spec), spec)));
        let mut state = locked(&self.state);
        state.prefetched.clear();
        // For each hash, how many trials will have been asked for by then.
        let mut counts = HashMap::new();
        for (hash, weight, spec) in hashed {
            let key =
                next_key(hash, counts.entry(hash).or_insert(state.asked.get(&hash).copied().unwrap_or(0)));
            journal.inherit_as(key, || spec.hash_with_time_limit());
            // A trial that has to run alone would only hold up the one that is asked for.
            let can_overlap = weight < self.capacity.max_weight;
            if can_overlap && !state.is_running(key) && !journal.has(key) {
                state.prefetched.push_back(PrefetchedTrial { key, spec, weight });
            }
        }
        for _ in 0..state.prefetched.len().min(self.capacity.max_jobs - state.workers) {
            let scheduler = Arc::clone(self);
            let worker = std::thread::Builder::new().spawn(move || scheduler.run_prefetched());
            if log_failure(worker, "fewer trials run at a time").is_some() {
                state.workers += 1;
            }
        }
        self.changed.notify_all();
    }

    /// The main function of a worker thread, which ends when nothing is left to prefetch.
    fn run_prefetched(&self) {
        loop {
            let is_full = |state: &mut State| {
                let next = state.prefetched.front();
                next.is_some_and(|next| state.urgent > 0 || !state.has_room_for(next.weight, self.capacity))
            };
            let mut state = self.wait_while(locked(&self.state), is_full);
            let Some(PrefetchedTrial { key, spec, weight }) =
                state.prefetched.pop_front().filter(|_| interrupted().is_none())
            else {
                state.workers -= 1;
                return;
            };
            let _running = self.start(state, key, &spec, weight);
            log_failure(
                self.execute(key, &spec, self.concurrent(weight, false)),
                "a prefetched trial will run again if it is asked for",
            );
            // The context's scratch folder goes with its last holder, which must not be this thread. So the
            // spec is dropped while the trial still counts as running, and `abandon` still waits.
            drop(spec);
        }
    }

    /// The jobs that may run beside a trial of this weight. Threads that ask for trials also do other work,
    /// such as compiling, so with several of them the running trials don't show the load.
    fn concurrent(&self, weight: usize, has_several_askers: bool) -> Concurrent<'_> {
        let follows_load = self.capacity.fills_cores() && !has_several_askers;
        Concurrent {
            jobs: self.capacity.jobs_of_weight(weight),
            threads: follows_load.then_some(&self.running_threads),
        }
    }

    /// Runs a trial and adds it to the journal. Without that entry a campaign only loses time, so a failure
    /// to write it stops nothing.
    fn execute(&self, key: TrialKey, spec: &JobSpec, concurrent: Concurrent) -> Result<TrialResult> {
        let result = spec.execute(concurrent)?;
        if let Some(journal) = self.journal.as_ref().filter(|_| !result.was_interrupted()) {
            log_failure(journal.add(key, &result), "a trial is not kept in the journal");
        }
        Ok(result)
    }

    /// The trial's result: from the journal, from the worker that is running it, or by running it now. Each
    /// call with an equal `spec` is a further repetition, and not a cached result. `has_several_askers` says
    /// that other threads may call this meanwhile, so the trial's time limits allow for a shared machine.
    pub fn obtain(&self, spec: &JobSpec, has_several_askers: bool) -> Result<TrialResult> {
        let hash = spec.hash();
        let mut state = locked(&self.state);
        let key = next_key(hash, state.asked.entry(hash).or_default());
        state.prefetched.retain(|trial| trial.key != key);
        self.changed.notify_all();
        let mut state = self.wait_while(state, |state| state.is_running(key));
        let has_ended = self.journal.as_ref().is_some_and(|journal| {
            journal.inherit_as(key, || spec.hash_with_time_limit());
            journal.has(key)
        });
        state.urgent += usize::from(!has_ended);
        drop(state);
        let kept = self
            .journal
            .as_ref()
            .filter(|_| has_ended)
            .and_then(|journal| journal.get(key, spec.limits.time));
        let result = match kept.filter(|_| interrupted().is_none()) {
            Some(result) => {
                debug!(
                    "run {} is taken from the campaign's journal: {:?}",
                    result.facts.run, result.facts.ending
                );
                result
            }
            None => {
                let weight = self.capacity.weight(spec);
                let mut state =
                    self.wait_while(locked(&self.state), |state| !state.has_room_for(weight, self.capacity));
                let is_alone = !has_several_askers && state.running.is_empty() && state.prefetched.is_empty();
                state.urgent -= usize::from(!has_ended);
                let _running = self.start(state, key, spec, weight);
                let alone = Concurrent { jobs: 1, threads: None };
                self.execute(
                    key,
                    spec,
                    if is_alone { alone } else { self.concurrent(weight, has_several_askers) },
                )?
            }
        };
        if let Some(journal) = &self.journal {
            journal.mark_used(key);
        }
        Ok(result)
    }

    /// Stops all trials of one context, and waits for them to end.
    pub fn abandon(&self, context: &Arc<TrialContext>) {
        context.is_abandoned.store(true, Relaxed);
        let mut state = locked(&self.state);
        state.prefetched.retain(|trial| !Arc::ptr_eq(&trial.spec.context, context));
        self.changed.notify_all();
        let has_running_trial =
            |state: &mut State| state.running.iter().any(|trial| trial.context == address(context));
        drop(self.wait_while(state, has_running_trial));
    }
}
