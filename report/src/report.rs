//! The [`Report`] behind the text, Markdown, SARIF and HTML formats, which is also what `--format json` prints.
//!
//! Its JSON is a contract: add fields, but rename and drop none. `docs/schemas/report.json` is generated from these
//! types and their doc comments; see `tests/schemas.rs`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use vali_elem::{Criterion, Site, View, criteria};
use vali_eval::gaps::Gap;
use vali_eval::waivers::{self, AuditedWaiver};
use vali_eval::{
    Changes, Comparison, Ends, Evidence, MAX_LISTED, Names, ReportedFinding, Run, Scope,
    serialize_by_criterion, suggestions,
};
use vali_model::Program;

use crate::counts::{Counts, ListedElement};
use crate::json::json;
use crate::not_measured::{NotMeasured, not_measured};
use crate::stale::{self, StaleFunction};
use crate::warnings;

const FORMAT: u32 = 1;

/// The coverage and the findings of some runs, in one view of the program.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(title = "vali report --format json, and vali elem --format json")]
pub struct Report {
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    /// A site in `d` loops is required at its first `k^d` iterations.
    #[schemars(range(min = 1))]
    pub k: u32,
    /// The size of the jobs that count, or null if all count and their ranks are folded into one.
    pub ranks: Option<u32>,
    /// The most loops that count towards `d`.
    #[schemars(range(min = 1))]
    pub max_depth: u32,
    /// How many callers tell the sites of one MPI call apart.
    pub context: usize,
    /// How many steps the proofs of infeasibility were allowed.
    pub proof_budget: u64,
    pub runs: Vec<RunSummary>,
    /// The counts of every criterion, by its name.
    #[serde(serialize_with = "serialize_by_criterion")]
    #[schemars(with = "BTreeMap<String, Counts>")]
    pub criteria: Vec<(&'static Criterion, Counts)>,
    /// From `vali report`, the outcomes that were reached but never taken, and the functions that nothing calls.
    /// The one with the most uncovered code behind it comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps: Option<Vec<Gap>>,
    /// The uncovered elements that are most worth a test, in words.
    pub next: Vec<String>,
    /// The ends of each of `next`, which the HTML page links to.
    #[serde(skip)]
    pub(crate) next_ends: Vec<Ends>,
    pub findings: Vec<ReportedFinding>,
    /// The findings that the user has suppressed.
    pub suppressed: Vec<ReportedFinding>,
    pub functions: FunctionCounts,
    pub messages: MessageCounts,
    pub not_measured: Vec<NotMeasured>,
    pub stale: Vec<StaleFunction>,
    pub waivers: Vec<AuditedWaiver>,
    pub warnings: Vec<String>,
    /// With `--changed-since`, only the elements on changed lines count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// With `--baseline`, the comparison with that store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

/// How many of the program's functions have probes, and how many could not get them.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FunctionCounts {
    pub measured: usize,
    pub not_measured: usize,
}

/// The messages that were received in the runs which count.
#[derive(Debug, Serialize, JsonSchema)]
pub struct MessageCounts {
    pub paired: usize,
    /// These have no certain sender, so they cover no sync edge.
    pub unpaired: usize,
}

/// One recorded run.
#[derive(Debug, Serialize, JsonSchema)]
pub struct RunSummary {
    pub id: String,
    pub name: Option<String>,
    /// How many ranks were asked for.
    pub ranks: u32,
    /// How many ranks left a trace.
    pub ranks_reported: u32,
    /// The exit status. It is null for a job that vali did not start.
    pub exit: Option<u8>,
    /// Whether the run counts in this view.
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

impl FunctionCounts {
    fn of(program: &Program) -> FunctionCounts {
        // A function in a header is skipped once for each file that includes it.
        let skipped: BTreeSet<_> = (program.skipped.iter())
            .filter(|skipped| !skipped.part && skipped.function.is_some())
            .map(|skipped| (&skipped.file, skipped.line, &skipped.function))
            .collect();
        FunctionCounts { measured: program.functions.len(), not_measured: skipped.len() }
    }
}

impl MessageCounts {
    fn of(Evidence { pcfg, jobs, .. }: &Evidence) -> MessageCounts {
        let counted = || jobs.iter().filter(|events| pcfg.view.counts(events.job.size));
        MessageCounts {
            paired: counted().map(|events| events.communication().paired() as usize).sum(),
            unpaired: counted().map(|events| events.communication().unpaired).sum(),
        }
    }
}

/// The elements of a criterion that has `total` of them. It is an error if those are too many.
fn list_elements(
    scope: &Scope,
    criterion: &Criterion,
    total: u64,
    needs_callers: &dyn Fn(&Site) -> bool,
) -> Result<Vec<ListedElement>> {
    ensure!(
        total <= MAX_LISTED,
        "{criterion} has {total} elements, and at most {MAX_LISTED} can be listed; lower -k or leave out -n"
    );
    let mut elements = Vec::new();
    scope.for_each_element(criterion, |statuses| {
        elements.extend(
            statuses.all().map(|iterations| ListedElement::of(scope, &statuses, iterations, needs_callers)),
        );
    });
    Ok(elements)
}

impl Report {
    /// [`Report::of`] the whole program.
    pub fn new(
        evidence: &Evidence,
        names: &Names,
        chosen: &[&Criterion],
        lists_elements: bool,
        max_suggestions: usize,
    ) -> Result<Report> {
        Report::of(&Scope { evidence, names, changes: None }, chosen, lists_elements, max_suggestions)
    }

    /// Counts every criterion. The `chosen` ones give the suggestions and, with `lists_elements`, list their
    /// elements, which fails if they are too many. [`Report::gaps`] and [`Report::baseline`] are left for the
    /// caller to set.
    pub fn of(
        scope: &Scope,
        chosen: &[&Criterion],
        lists_elements: bool,
        max_suggestions: usize,
    ) -> Result<Report> {
        let Scope { evidence, names, changes } = *scope;
        let pcfg = evidence.pcfg;
        let needs_callers = scope.sites_needing_callers();
        let mut all_counts = Vec::new();
        for criterion in criteria::ALL {
            let mut counts = Counts::from(scope.tally(criterion));
            if lists_elements && chosen.contains(&criterion) {
                counts.elements = Some(list_elements(scope, criterion, counts.all(), &needs_callers)?);
            }
            all_counts.push((criterion, counts));
        }

        // A terminal shows only the first warnings, so the gravest come first. Proofs run on demand, so their limits
        // are known only now that every criterion has been counted.
        let mut warnings = warnings::of_unexpected_elements(scope, &all_counts);
        warnings.extend(pcfg.budget_warnings_so_far(&|function, place| names.at(function, place)));
        warnings.extend_from_slice(evidence.warnings);
        warnings.extend(warnings::of_runs_and_sources(evidence, names));
        let stale = stale::functions(evidence, names);
        warnings.extend(stale::warning(&stale));
        warnings.extend(changes.and_then(Changes::warning));
        let (waivers, waiver_warnings) = waivers::audit(evidence, names);
        warnings.extend(waiver_warnings);

        let next = suggestions::next(scope, chosen, max_suggestions);
        let (suppressed, findings) =
            evidence.findings.iter().cloned().partition(|finding| finding.reason.is_some());
        Ok(Report {
            format: FORMAT,
            k: pcfg.view.k,
            ranks: pcfg.view.ranks,
            max_depth: pcfg.view.max_depth,
            context: pcfg.view.context,
            proof_budget: pcfg.view.proof_budget,
            runs: evidence.runs.iter().map(|run| RunSummary::of(run, &pcfg.view)).collect(),
            criteria: all_counts,
            gaps: None,
            next: next
                .iter()
                .map(|(element, iterations)| names.sentence(element, *iterations, false, &needs_callers))
                .collect(),
            next_ends: next.iter().map(|(element, iterations)| names.ends(element, *iterations)).collect(),
            findings,
            suppressed,
            functions: FunctionCounts::of(pcfg.program),
            messages: MessageCounts::of(evidence),
            not_measured: not_measured(pcfg, names),
            stale,
            waivers,
            warnings,
            changes: changes.cloned(),
            baseline: None,
        })
    }

    pub fn counts(&self, criterion: &Criterion) -> Option<&Counts> {
        self.criteria.iter().find(|(listed, _)| *listed == criterion).map(|(_, counts)| counts)
    }

    /// The counts of the chosen criteria, or of all if none is chosen.
    pub(crate) fn shown(&self, chosen: &[&Criterion]) -> impl Iterator<Item = (&'static Criterion, &Counts)> {
        let all = self.criteria.iter().map(|(criterion, counts)| (*criterion, counts));
        all.filter(move |(criterion, _)| chosen.is_empty() || chosen.contains(criterion))
    }

    pub fn json(&self) -> Result<String> {
        json(self)
    }
}
