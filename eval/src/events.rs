//! Gives each send and receive of a job its site, rank and iteration.

use std::collections::HashSet;
use std::sync::OnceLock;

use foldhash::HashMap;
use rayon::prelude::*;
use vali_elem::{Element, End, Rounds, Side, Site, View};
use vali_model::Iteration;
use vali_runtime_shim::trace::{Chain, Peer, Trace};

use crate::{Choices, Covered, Job, Layouts, Observed, OperationRef, Pairing, Run};

/// ValiMPI's node-process-iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub side: Side,
    pub end: End,
    /// 0 with `MPI_PROC_NULL`, which takes no ordinal.
    pub iteration: Iteration,
}

impl Event {
    /// For a send, the sync edge that its message covers, at its iterations.
    pub fn taken_by(self, receive: Event) -> Covered {
        let element = Element::Message { send: self.end, receive: receive.end, def: None, used: None };
        (element, Rounds { send: self.iteration, receive: receive.iteration })
    }
}

/// A job, read in the terms of one program and view.
///
/// Those that a [`crate::Summary`] recalls have what was [observed](Events::observed) and their
/// [rivals](Events::rivals), but no single operations or pairs, as the outlines of their job have none.
pub struct Events<'a> {
    pub job: &'a Job,
    pub layouts: &'a Layouts<'a>,
    pub pairing: Pairing,
    /// The collectives, with their communicators' sizes.
    pub(crate) collectives: HashSet<(End, u32)>,
    /// For each trace.
    pub(crate) ranks: Vec<RankEvents>,
    pub(crate) horizon: u32,
    observed: OnceLock<Observed>,
    rivals: OnceLock<Vec<Covered>>,
}

#[derive(Default)]
pub(crate) struct RankEvents {
    /// The distinct sends and receives, and the last iteration of each.
    pub ends: Vec<(Side, End)>,
    pub counts: Vec<u32>,
    /// For each form of operation, its place in `ends`.
    pub of_form: Vec<Option<u32>>,
    /// For each operation.
    pub iterations: Vec<u32>,
}

/// No site is required at a later iteration.
pub(crate) fn horizon(view: &View) -> u32 {
    view.k.saturating_pow(view.max_depth).min(View::MAX_ITERATIONS)
}

fn end(trace: &Trace, chain: &Chain, side: Side, layouts: &Layouts, view: &View) -> Option<End> {
    let site: Site = layouts.site(trace, chain, view.context)?;
    let is_one = Side::of(site.call.get(layouts.program).mpi_function()?).any(|own| own == side);
    is_one.then_some(End { site, rank: view.owner(trace.rank) })
}

impl RankEvents {
    fn new(trace: &Trace, layouts: &Layouts, view: &View) -> RankEvents {
        let (operations, mut own) = (&trace.operations, RankEvents::default());
        let (mut by_chain, mut by_end) = (HashMap::default(), HashMap::default());
        // Only the forms that operations have in the end are looked up. Each has its end, and whether it counts.
        let mut forms = vec![None; operations.forms().len()];
        let iteration = |index: usize| {
            let (end, counts) = *forms[operations.form_id(index)].get_or_insert_with(|| {
                let form = operations.form(index);
                let side = if form.receive().is_some() { Side::Receive } else { Side::Send };
                let end = *by_chain.entry((form.chain, side)).or_insert_with(|| {
                    let key = (side, end(trace, &form.chain, side, layouts, view)?);
                    Some(*by_end.entry(key).or_insert_with(|| {
                        own.ends.push(key);
                        own.counts.push(0);
                        own.ends.len() as u32 - 1
                    }))
                });
                (end, form.peer != Peer::Nobody)
            });
            let Some(end) = end.filter(|_| counts) else { return 0 };
            own.counts[end as usize] += 1;
            own.counts[end as usize]
        };
        own.iterations = (0..operations.len()).map(iteration).collect();
        own.of_form = forms.into_iter().map(|form| form?.0).collect();
        own
    }
}

impl<'a> Events<'a> {
    pub fn new(job: &'a Job, layouts: &'a Layouts<'a>, view: &View) -> Self {
        let ranks = job.traces.par_iter().map(|trace| RankEvents::new(trace, layouts, view)).collect();
        let collectives = job.traces.iter().flat_map(|trace| {
            let calls = trace.collectives.forms().iter();
            calls.filter_map(move |own| {
                Some((end(trace, &own.chain, Side::Collective, layouts, view)?, own.size))
            })
        });
        let (pairing, collectives, (observed, rivals)) =
            (Pairing::new(job), collectives.collect(), Default::default());
        Events { job, layouts, pairing, collectives, ranks, horizon: horizon(view), observed, rivals }
    }

    pub(crate) fn recalled(
        job: &'a Job,
        layouts: &'a Layouts<'a>,
        observed: Observed,
        rivals: Vec<Covered>,
    ) -> Self {
        let (pairing, collectives, ranks, horizon) = Default::default();
        Events {
            job,
            layouts,
            pairing,
            collectives,
            ranks,
            horizon,
            observed: observed.into(),
            rivals: rivals.into(),
        }
    }

    pub fn observed(&self) -> &Observed {
        // Another task that this thread takes up meanwhile may ask too, so no lock is held.
        self.observed.get().unwrap_or_else(|| {
            let observed = Observed::of(self);
            self.observed.get_or_init(|| observed)
        })
    }

    /// The sync edges that other arrival orders would cover, at their iterations. Past the last that
    /// any site is required at, each edge has only its earliest.
    pub fn rivals(&self) -> &[Covered] {
        self.rivals.get_or_init(|| {
            let mut all = HashMap::<_, Rounds>::default();
            Choices::each_alternative(self, |alternative, _| {
                let Some((edge, rounds)) = alternative.covers() else { return };
                let within = Some(rounds).filter(|own| own.send.0.max(own.receive.0) <= self.horizon);
                let earliest = all.entry((edge, within)).or_insert(rounds);
                *earliest = std::cmp::min_by_key(*earliest, rounds, |own| (own.receive, own.send));
            });
            let mut all = Vec::from_iter(all.into_iter().map(|((edge, _), rounds)| (edge, rounds)));
            all.sort_unstable();
            all
        })
    }

    pub fn of_runs(runs: &'a [Run], layouts: &'a Layouts<'a>, view: &View) -> Vec<Self> {
        runs.par_iter().flat_map(|run| &run.jobs).map(|job| Events::new(job, layouts, view)).collect()
    }

    /// The jobs of each run, from what [`Events::of_runs`] gave.
    pub fn by_run<'j>(runs: &[Run], mut jobs: &'j [Self]) -> impl Iterator<Item = &'j [Self]> {
        runs.iter().map(move |run| jobs.split_off(..run.jobs.len()).unwrap_or_default())
    }

    /// Every site that ran in a job which counts in `view`.
    pub fn seen(jobs: &[Events], view: &View) -> HashSet<End> {
        let counted = jobs.iter().filter(|events| view.counts(events.job.size));
        counted.flat_map(|events| events.observed().ends()).collect()
    }

    /// `None` for a probe, and in code that is unmeasured or has changed.
    pub fn of(&self, operation: OperationRef) -> Option<Event> {
        let (trace, index) = (operation.trace as usize, operation.operation as usize);
        let own = &self.ranks[trace];
        let (side, end) = own.ends[own.of_form[self.job.traces[trace].operations.form_id(index)]? as usize];
        Some(Event { side, end, iteration: Iteration(own.iterations[index]) })
    }

    pub fn all(&self) -> impl Iterator<Item = (OperationRef, Event)> {
        let all = self.ranks.iter().enumerate().flat_map(|(trace, own)| {
            (0..own.iterations.len()).map(move |index| OperationRef::new(trace, index))
        });
        all.filter_map(|operation| Some((operation, self.of(operation)?)))
    }

    /// Whether it ran the very build that one of the program's images is. The analysis answers only for those.
    pub fn is_current(&self) -> bool {
        let units = self.job.units();
        self.layouts.program.images.iter().any(|image| !image.is_partial && image.units.is_superset(&units))
    }
}
