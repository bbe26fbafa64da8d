//! The result model behind every format. Its JSON is a contract: add fields, but rename and drop none.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::Serialize;
use vali_elem::{Criterion, Rounds, Site, View, criteria};
use vali_eval::waivers::{self, Audited};
use vali_eval::{Ends, Evidence, MAX_LISTED, Row, Run, Status, Tally, by_name, suggestions};

use crate::notes::{self, NotMeasured};
use crate::stale::{self, Stale};
use crate::{Changes, Comparison, Names, Reported, Scope, unexpected};

const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    format: u32,
    pub k: u32,
    pub ranks: Option<u32>,
    pub max_depth: u32,
    pub context: usize,
    pub proof_budget: u64,
    pub runs: Vec<RunSummary>,
    #[serde(serialize_with = "by_name")]
    pub criteria: Vec<(&'static str, Counts)>,
    /// The uncovered elements that are most worth a test, in words.
    pub next: Vec<String>,
    #[serde(skip)]
    pub(crate) next_ends: Vec<Ends>,
    pub findings: Vec<Reported>,
    /// Those that the user has accepted.
    pub suppressed: Vec<Reported>,
    pub functions: Functions,
    pub messages: Messages,
    pub not_measured: Vec<NotMeasured>,
    pub stale: Vec<Stale>,
    pub waivers: Vec<Audited>,
    pub warnings: Vec<String>,
    /// Only the elements on these lines count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

#[derive(Debug, Serialize)]
pub struct Functions {
    pub measured: usize,
    pub not_measured: usize,
}

/// The messages that were received in the runs which count.
#[derive(Debug, Serialize)]
pub struct Messages {
    pub paired: usize,
    pub unpaired: usize,
}

#[derive(Debug, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub name: Option<String>,
    pub ranks: u32,
    pub ranks_reported: u32,
    /// Unknown for a job that vali did not start.
    pub exit: Option<u8>,
    /// Whether it counts in this view.
    pub counted: bool,
}

impl RunSummary {
    pub(crate) fn of(run: &Run, view: &View) -> RunSummary {
        RunSummary {
            id: run.id.clone(),
            name: run.name.clone(),
            ranks: run.ranks,
            ranks_reported: run.ranks_reported(),
            exit: run.ending.map(|ending| ending.status()),
            counted: run.jobs.iter().any(|job| view.counts(job.size)),
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub covered: u64,
    pub uncovered: u64,
    pub infeasible: u64,
    pub waived: u64,
    pub unexpected: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elements: Option<Vec<Listed>>,
}

impl Counts {
    /// Those that the percentage is of.
    pub fn total(&self) -> u64 {
        self.covered.saturating_add(self.uncovered)
    }

    /// With the infeasible and the waived.
    pub fn all(&self) -> u64 {
        self.total().saturating_add(self.infeasible).saturating_add(self.waived)
    }

    /// `None` with no elements.
    pub fn percentage(&self) -> Option<f64> {
        (self.total() > 0).then(|| 100.0 * self.covered as f64 / self.total() as f64)
    }
}

/// From whether each element is covered.
impl FromIterator<bool> for Counts {
    fn from_iter<I: IntoIterator<Item = bool>>(elements: I) -> Counts {
        let mut counts = Counts::default();
        elements
            .into_iter()
            .for_each(|covered| *if covered { &mut counts.covered } else { &mut counts.uncovered } += 1);
        counts
    }
}

impl From<Tally> for Counts {
    fn from(Tally { covered, uncovered, infeasible, waived, unexpected }: Tally) -> Counts {
        Counts { covered, uncovered, infeasible, waived, unexpected, elements: None }
    }
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    pub status: Status,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unexpected: bool,
    pub description: String,
    #[serde(flatten)]
    pub ends: Ends,
}

impl Listed {
    pub(crate) fn of(scope: &Scope, row: &Row, rounds: Rounds, is_shared: &dyn Fn(&Site) -> bool) -> Listed {
        let (names, status) = (scope.names, row.status(rounds));
        Listed {
            id: names.id(&row.element, rounds),
            status,
            reason: scope.reason(row, rounds),
            unexpected: row.is_unexpected(rounds),
            description: names.sentence(&row.element, rounds, status == Status::Covered, is_shared),
            ends: names.ends(&row.element, rounds),
        }
    }
}

impl Report {
    /// [`Report::of`] the whole program.
    pub fn new(
        evidence: &Evidence,
        names: &Names,
        chosen: &[&Criterion],
        lists: bool,
        suggested: usize,
    ) -> Result<Report> {
        Report::of(&Scope { evidence, names, changes: None }, chosen, lists, suggested)
    }

    /// Suggests `suggested` elements from `chosen`, and with `lists`, lists all of theirs.
    pub fn of(scope: &Scope, chosen: &[&Criterion], lists: bool, suggested: usize) -> Result<Report> {
        let Scope { evidence, names, changes } = *scope;
        let Evidence { pcfg, runs, jobs, .. } = *evidence;
        let is_shared = scope.shared_sites();

        let mut all = Vec::new();
        for criterion in criteria::ALL {
            let mut counts = Counts::from(scope.tally(criterion));
            if lists && chosen.contains(&criterion) {
                let total = counts.all();
                ensure!(
                    total <= MAX_LISTED,
                    "{} has {total} elements, and at most {MAX_LISTED} can be listed; lower -k or leave out -n",
                    criterion.name
                );
                let elements = counts.elements.insert(Vec::new());
                scope.rows(criterion, |row| {
                    elements.extend(row.all().map(|rounds| Listed::of(scope, &row, rounds, &is_shared)));
                });
            }
            all.push((criterion.name, counts));
        }

        // A terminal shows only the first warnings.
        let mut warnings = unexpected::warnings(scope, &all);
        warnings.extend(pcfg.proof_limits(&|function, place| names.at(function, place)));
        warnings.extend([evidence.warnings, &notes::warnings(pcfg, runs, jobs, names)].concat());
        let stale = stale::functions(evidence, names);
        warnings.extend(stale::warning(&stale));
        warnings.extend(changes.and_then(Changes::warning));
        let (waivers, complaints) = waivers::audit(evidence, names);
        warnings.extend(complaints);
        let next = suggestions::next(scope, chosen, suggested);
        let counted = || jobs.iter().filter(|events| pcfg.view.counts(events.job.size));
        let whole = pcfg.program.skipped.iter().filter(|skipped| !skipped.part && skipped.function.is_some());
        let skipped =
            BTreeSet::from_iter(whole.map(|skipped| (&skipped.file, skipped.line, &skipped.function)));
        let (suppressed, findings) =
            evidence.findings.iter().cloned().partition(|finding| finding.reason.is_some());
        Ok(Report {
            format: FORMAT,
            k: pcfg.view.k,
            ranks: pcfg.view.ranks,
            max_depth: pcfg.view.max_depth,
            context: pcfg.view.context,
            proof_budget: pcfg.view.proof_budget,
            runs: runs.iter().map(|run| RunSummary::of(run, &pcfg.view)).collect(),
            criteria: all,
            next: next
                .iter()
                .map(|(element, rounds)| names.sentence(element, *rounds, false, &is_shared))
                .collect(),
            next_ends: next.iter().map(|(element, rounds)| names.ends(element, *rounds)).collect(),
            findings,
            suppressed,
            functions: Functions { measured: pcfg.program.functions.len(), not_measured: skipped.len() },
            messages: Messages {
                paired: counted().map(|events| events.observed().paired() as usize).sum(),
                unpaired: counted().map(|events| events.observed().unpaired).sum(),
            },
            not_measured: notes::not_measured(pcfg, names),
            stale,
            waivers,
            warnings,
            changes: changes.cloned(),
            baseline: None,
        })
    }

    pub fn counts(&self, criterion: &Criterion) -> Option<&Counts> {
        self.criteria.iter().find(|(name, _)| *name == criterion.name).map(|(_, counts)| counts)
    }

    /// The chosen criteria, or all.
    pub(crate) fn shown(&self, chosen: &[&Criterion]) -> impl Iterator<Item = (&'static str, &Counts)> {
        let is_shown =
            |name: &str| chosen.is_empty() || chosen.iter().any(|criterion| criterion.name == name);
        self.criteria.iter().map(|(name, counts)| (*name, counts)).filter(move |(name, _)| is_shown(name))
    }

    pub fn json(&self) -> Result<String> {
        json(self)
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
