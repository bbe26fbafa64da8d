//! What each run's ranks sent and received, cut down to what can be drawn, with its findings in place.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;
use serde::Serialize;
use vali_eval::timeline::{Kind, Rival, Step, StepRef, Timeline};
use vali_eval::{Ending, Events, Finding, FindingKind, FindingSite, Run};
use vali_model::Rank;

use super::Files;
use crate::{Report, Scope};

const MAX_RUNS: usize = 64;
const MAX_LANES: usize = 32;
/// Of a longer run, its start and end are drawn, and what is around each finding.
const MAX_STEPS: usize = 2_000;
const AROUND: u32 = 8;

#[derive(Serialize)]
pub struct Drawn {
    /// Each rank, and how it ended.
    lanes: Vec<(Rank, &'static str)>,
    steps: Vec<Placed>,
    /// How many steps and ranks the run has.
    whole: [usize; 2],
    /// The columns before which something is left out.
    gaps: Vec<usize>,
    /// A send, and the wildcard that could have taken it.
    rivals: Vec<[usize; 2]>,
    /// A step that is stuck, and the ranks that it waits for.
    waits: Vec<(usize, Vec<Rank>)>,
    /// A finding, a rank, and the step if one can be told.
    marks: Vec<(usize, Rank, Option<usize>)>,
}

#[derive(Serialize)]
struct Placed {
    kind: &'static str,
    lane: usize,
    column: usize,
    what: String,
    iteration: u32,
    place: Option<(usize, u32)>,
    from: Option<usize>,
    meeting: Option<usize>,
}

fn main_job<'a>(run: &Run, jobs: &'a [Events<'a>]) -> Option<&'a Events<'a>> {
    jobs.iter().find(|events| run.job().is_some_and(|job| std::ptr::eq(job, events.job)))
}

/// For each run, how many messages each rank took from each.
pub fn traffic(scope: &Scope) -> Vec<Vec<(Rank, Rank, u64)>> {
    let count = |jobs: &[Events]| {
        let mut counts = BTreeMap::<_, u64>::new();
        let counted = jobs.iter().filter(|events| scope.evidence.pcfg.view.counts(events.job.size));
        for (from, to, count) in counted.flat_map(|events| &events.observed().traffic) {
            *counts.entry((*from, *to)).or_default() += count;
        }
        counts.into_iter().map(|((from, to), count)| (from, to, count)).collect()
    };
    Events::by_run(scope.evidence.runs, scope.evidence.jobs).map(count).collect()
}

/// By the run's position: those of findings first, and then the latest.
pub fn all(scope: &Scope, files: &Files, report: &Report) -> BTreeMap<usize, Drawn> {
    let runs = scope.evidence.runs;
    let mut chosen = Vec::from_iter(Events::by_run(runs, scope.evidence.jobs).enumerate());
    chosen.reverse();
    chosen.sort_by_key(|(run, _)| !report.findings.iter().any(|own| own.finding.run == runs[*run].id));
    chosen.truncate(MAX_RUNS);
    let drawn = |(position, jobs)| {
        let run: &Run = &runs[position];
        let findings =
            report.findings.iter().map(|own| &own.finding).enumerate().filter(|(_, own)| own.run == run.id);
        let events = main_job(run, jobs).filter(|_| !run.is_too_long())?;
        let whole = events.job.read_whole(&mut Vec::new());
        let read = whole.as_ref().map(|job| Events::new(job, events.layouts, &scope.evidence.pcfg.view));
        let events = read.as_ref().unwrap_or(events);
        let timeline =
            Timeline::abridged(events, &Vec::from_iter(findings.clone().flat_map(|(_, own)| &own.sites)));
        let drawing = Drawing { scope, files, events, rivals: timeline.rivals(), timeline };
        Some((position, drawing.draw(run, findings)))
    };
    let (long, short): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|(run, _)| runs[*run].is_long());
    let mut all: BTreeMap<_, _> = short.into_par_iter().filter_map(drawn).collect();
    all.extend(long.into_iter().filter_map(drawn));
    all
}

struct Drawing<'a> {
    scope: &'a Scope<'a>,
    files: &'a Files,
    events: &'a Events<'a>,
    timeline: Timeline<'a>,
    rivals: Vec<Rival>,
}

impl Drawing<'_> {
    fn step(&self, (trace, position): StepRef) -> &Step {
        &self.timeline.steps[trace][position]
    }

    fn place(&self, step: &Step) -> Option<(usize, u32)> {
        let call = step.call?;
        let place = call.get(self.scope.names.program).place;
        Some((self.files.at(self.scope, call.function, place), place.line))
    }

    /// The step of a finding's site, if just one fits. That of a race is the first whose rival matters.
    fn locate(&self, finding: &Finding, site: &FindingSite, stuck: &[StepRef]) -> Option<StepRef> {
        let (trace, place) =
            (self.events.job.position(site.rank)?, (self.files.position(&site.file), site.line));
        let fits = |own: &StepRef| {
            let step = self.step(*own);
            own.0 == trace
                && site.iteration.is_none_or(|wanted| wanted == step.iteration)
                && self.place(step) == Some(place)
        };
        match finding.kind {
            FindingKind::MessageRace => {
                let rivals = self.rivals.iter().filter(|rival| fits(&rival.receive));
                rivals.min_by_key(|rival| (!rival.differs, rival.receive)).map(|rival| rival.receive)
            }
            FindingKind::Deadlock if stuck.iter().any(|own| own.0 == trace) => {
                stuck.iter().copied().find(|own| own.0 == trace)
            }
            FindingKind::Crash | FindingKind::Timeout => None,
            _ => {
                let mut all =
                    (0..self.timeline.steps[trace].len()).map(|position| (trace, position)).filter(fits);
                all.next().filter(|_| all.next().is_none())
            }
        }
    }

    /// The traces and the times that are drawn.
    fn window(&self, marked: &[StepRef]) -> (Vec<usize>, Vec<u32>) {
        let mut lanes = BTreeSet::new();
        for trace in marked.iter().map(|own| own.0).chain(0..self.timeline.steps.len()) {
            lanes.extend((lanes.len() < MAX_LANES).then_some(trace));
        }
        let mut all =
            Vec::from_iter(lanes.iter().flat_map(|trace| &self.timeline.steps[*trace]).map(|step| step.time));
        all.sort_unstable();
        let marked = Vec::from_iter(marked.iter().take(MAX_LANES).map(|own| self.step(*own).time));
        let is_kept = |(index, time): &(usize, &u32)| {
            *index < MAX_STEPS * 3 / 4
                || all.len() - index <= MAX_STEPS / 4
                || marked.iter().any(|own| own.abs_diff(**time) <= AROUND)
        };
        let mut times = Vec::from_iter(all.iter().enumerate().filter(is_kept).map(|(_, time)| *time));
        times.dedup();
        (lanes.into_iter().collect(), times)
    }

    fn draw<'f>(&self, run: &Run, findings: impl Iterator<Item = (usize, &'f Finding)>) -> Drawn {
        let waits = if run.ending == Some(Ending::Stalled) { self.timeline.waits() } else { Vec::new() };
        let stuck = &Vec::from_iter(waits.iter().map(|(step, _)| *step));
        let sites = findings.flat_map(|(number, own)| {
            own.sites.iter().map(move |site| (number, site.rank, self.locate(own, site, stuck)))
        });
        let marks = BTreeSet::from_iter(sites);
        let (lanes, times) =
            self.window(&Vec::from_iter(marks.iter().filter_map(|mark| mark.2).chain(stuck.iter().copied())));

        let all = lanes.iter().enumerate().flat_map(|(lane, trace)| {
            (0..self.timeline.steps[*trace].len()).map(move |position| (lane, (*trace, position)))
        });
        let mut kept =
            Vec::from_iter(all.filter_map(|(lane, own)| {
                Some((times.binary_search(&self.step(own).time).ok()?, lane, own))
            }));
        kept.sort_unstable();
        let numbers = HashMap::<StepRef, usize>::from_iter(
            kept.iter().enumerate().map(|(number, own)| (own.2, number)),
        );
        let number = |step: StepRef| numbers.get(&step).copied();
        let placed = |(column, lane, own): (usize, usize, StepRef)| {
            let step = self.step(own);
            let kind = match step.kind {
                Kind::Send => "send",
                Kind::Receive => "receive",
                Kind::Unanswered => "unanswered",
                Kind::Collective => "collective",
            };
            let (what, place, from) =
                (self.timeline.describe(own), self.place(step), step.from.and_then(number));
            Placed { kind, lane, column, what, iteration: step.iteration, place, from, meeting: step.meeting }
        };
        let lane = |trace: &usize| {
            let trace = &self.events.job.traces[*trace];
            let header = &trace.header;
            let endings = [
                (header.crash().is_some(), "crashed"),
                (header.aborted(), "called MPI_Abort"),
                (header.finalized() || header.exited(), "finished"),
                (header.finalizing(), "in MPI_Finalize"),
                (header.blocked, "waiting in MPI"),
            ];
            (
                trace.rank,
                endings.into_iter().find(|(is_so, _)| *is_so).map_or("stopped", |(_, ending)| ending),
            )
        };
        Drawn {
            lanes: lanes.iter().map(lane).collect(),
            steps: kept.iter().copied().map(placed).collect(),
            whole: [self.timeline.total, self.timeline.steps.len()],
            gaps: (1..times.len()).filter(|column| times[*column] > times[column - 1] + 1).collect(),
            rivals: self
                .rivals
                .iter()
                .filter_map(|own| Some([number(own.send)?, number(own.receive)?]))
                .take(MAX_STEPS)
                .collect(),
            waits: waits.into_iter().filter_map(|(step, ranks)| Some((number(step)?, ranks))).collect(),
            marks: marks
                .into_iter()
                .map(|(finding, rank, step)| (finding, rank, step.and_then(number)))
                .collect(),
        }
    }
}
