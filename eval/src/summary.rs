//! What a report needs of one run, in a form that can be kept until the next report.

use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use vali_elem::{CallRef, Element, End, Rounds, Site, View};
use vali_model::{CallId, Program, Rank};

use crate::events::horizon;
use crate::{Events, Finding, Layouts, Observed, Run, findings};

/// A site's position in [`Summary::sites`], and its rank.
type Name = (u32, Option<Rank>);
/// The ends of a sync edge, and their iterations.
type Rival = (Name, Name, u32, u32);

#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// Each site's call and callers. Functions go by their fingerprints, since ids change with the program.
    sites: Vec<Vec<(u64, CallId)>>,
    jobs: Vec<(Observed<Name>, Vec<Rival>)>,
    /// Those that its traces show. A run of a build that has since changed has none.
    pub findings: Vec<Finding>,
    /// A warning for each trace whose outline could be read, but not the rest.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Summary {
    /// A hash of all that a run's summary depends on. `None` unless its traces are outlines.
    pub fn key(run: &Run, layouts: &Layouts, view: &View) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (&run.id, run.ranks, run.ending, view.ranks.is_some(), view.context, horizon(view)).hash(&mut hasher);
        for job in &run.jobs {
            job.traces.len().hash(&mut hasher);
            job.units().into_iter().for_each(|unit| layouts.digest(unit).hash(&mut hasher));
            for trace in &job.traces {
                (trace.unread.as_ref()?.fingerprint, &trace.races).hash(&mut hasher);
            }
        }
        // The sanitizer's reports may name any file of the program.
        if run.traces().any(|trace| !trace.races.is_empty()) {
            layouts.program.images.iter().for_each(|image| image.units.hash(&mut hasher));
            layouts.program.files.iter().for_each(|file| file.hash(&mut hasher));
        }
        Some(hasher.finish())
    }

    /// Reads the run's traces, where they are outlines.
    pub fn of(run: &Run, layouts: &Layouts, view: &View) -> Summary {
        let mut warnings = Vec::new();
        let whole = run.read_whole(&mut warnings);
        let run = whole.as_ref().unwrap_or(run);
        let jobs = Events::of_runs(std::slice::from_ref(run), layouts, view);
        let is_stale = run.traces().any(|trace| layouts.is_stale(trace));
        let (findings, observed) = rayon::join(
            || if is_stale { Vec::new() } else { findings::all(run, layouts, &jobs) },
            || Vec::from_iter(jobs.iter().map(|events| (Observed::of(events), events.rivals()))),
        );

        let (mut sites, mut positions) = (Vec::new(), HashMap::default());
        let mut name = |End { site, rank }| {
            let position = *positions.entry(site).or_insert_with(|| {
                let calls = [site.call].into_iter().chain(site.callers());
                sites.push(
                    calls
                        .map(|own| (layouts.program.functions[own.function].fingerprint, own.call))
                        .collect(),
                );
                sites.len() as u32 - 1
            });
            (position, rank)
        };
        let mut named = Vec::new();
        for (observed, rivals) in observed {
            let rivals = Vec::from_iter(rivals.iter().filter_map(|(element, rounds)| match *element {
                Element::Message { send, receive, .. } => {
                    Some((name(send), name(receive), rounds.send.0, rounds.receive.0))
                }
                _ => None,
            }));
            named.extend(observed.renamed(|end| Some(name(end))).map(|observed| (observed, rivals)));
        }
        Summary { sites, jobs: named, findings, warnings }
    }

    /// The events of each of the run's jobs, and its findings. `None` if it is not this run's summary.
    pub fn recall<'a>(
        self,
        run: &'a Run,
        layouts: &'a Layouts<'a>,
    ) -> Option<(Vec<Events<'a>>, Vec<Finding>)> {
        let sites: Vec<Site> =
            self.sites.iter().map(|calls| site(layouts.program, calls)).collect::<Option<_>>()?;
        let end = |(position, rank): Name| Some(End { site: *sites.get(position as usize)?, rank });
        let rival = |(send, receive, sent, received): Rival| {
            let edge = Element::Message { send: end(send)?, receive: end(receive)?, def: None, used: None };
            Some((edge, Rounds::new(sent, received)))
        };
        let events = |(job, (observed, rivals)): (&'a _, (Observed<Name>, Vec<Rival>))| {
            let rivals = rivals.into_iter().map(rival).collect::<Option<_>>()?;
            Some(Events::recalled(job, layouts, observed.renamed(end)?, rivals))
        };
        let jobs: Vec<_> = run.jobs.iter().zip(self.jobs).map(events).collect::<Option<_>>()?;
        (jobs.len() == run.jobs.len()).then_some((jobs, self.findings))
    }
}

fn site(program: &Program, calls: &[(u64, CallId)]) -> Option<Site> {
    let resolve = |(fingerprint, call): &(u64, CallId)| {
        let function = program.with_fingerprint(*fingerprint)?;
        ((call.0 as usize) < program.functions[function].calls.len())
            .then_some(CallRef { function, call: *call })
    };
    let (call, callers) = calls.split_first()?;
    let mut site = Site { call: resolve(call)?, via: Default::default() };
    for (place, caller) in site.via.iter_mut().zip(callers) {
        *place = Some(resolve(caller)?);
    }
    Some(site)
}
