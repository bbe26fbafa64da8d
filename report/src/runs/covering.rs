//! `vali runs --covering`: the runs that covered the element with an id, or the elements on a line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use vali_elem::{Criterion, IterationPair, criteria};
use vali_eval::text::{omitted, printable};
use vali_eval::{Attribution, ElementAt, ElementStatuses, Scope, Status, find_element};

use super::contributions::{FORMAT, chosen_or_all, label};
use crate::report::RunSummary;

const MAX_ELEMENTS: usize = 10_000;
/// How many elements the text shows, and how many runs of each.
const MAX_SHOWN_ELEMENTS: usize = 40;
const MAX_SHOWN_RUNS: usize = 8;

/// The elements that `--covering` names, each with the runs that covered it.
#[derive(Serialize, JsonSchema)]
pub struct Covering {
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    elements: Vec<ElementWithRuns>,
}

#[derive(Serialize, JsonSchema)]
struct ElementWithRuns {
    id: String,
    status: Status,
    /// Why the element is infeasible or waived.
    reason: Option<String>,
    /// The element as a sentence.
    description: String,
    runs: Vec<RunSummary>,
}

/// The argument of `--covering`.
enum Query<'a> {
    /// `required` is the element with this id, unless the view does not require it.
    Id { id: &'a str, required: Option<ElementAt> },
    /// `file` is the end of a path.
    Line { file: String, line: u32 },
}

impl<'a> Query<'a> {
    fn parse(text: &'a str, scope: &Scope) -> Result<Self> {
        if let Some((file, line)) = text.rsplit_once(':')
            && let Ok(line) = line.parse()
        {
            return Ok(Query::Line { file: scope.names.path(file.trim_start_matches("./")), line });
        }
        let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id, "`{text}` is neither FILE:LINE nor an element's id");
        let required = find_element(scope.evidence.pcfg, scope.names, u64::from_str_radix(text, 16)?);
        Ok(Query::Id { id: text, required })
    }

    /// The iterations at which an element of `criterion` matches. One may be given twice.
    fn matching_iterations(
        &self,
        scope: &Scope,
        criterion: &Criterion,
        statuses: &ElementStatuses,
    ) -> Vec<IterationPair> {
        let element = statuses.element;
        let covered = statuses.covered.iter().copied();
        match self {
            Query::Id { id, required } => {
                let required = required.filter(|(found, iterations)| {
                    *found == element && (*iterations != IterationPair::default()) == criterion.by_iteration
                });
                let covered = covered.filter(|iterations| scope.names.id(&element, *iterations) == *id);
                covered.chain(required.map(|(_, iterations)| iterations)).collect()
            }
            Query::Line { file, line } => {
                let ends = scope.names.ends(&element, IterationPair::default());
                if !ends.points().any(|point| point.line == *line && Path::new(&point.file).ends_with(file)) {
                    return Vec::new();
                }
                // An element may have a million million pairs of iterations, and one too many is enough to refuse.
                covered.chain(statuses.all().take(MAX_ELEMENTS + 1)).collect()
            }
        }
    }

    /// The matching elements of `criteria`, each with its status and reason. It stops once it has more than
    /// [`MAX_ELEMENTS`].
    fn find(&self, scope: &Scope, criteria: &[&Criterion]) -> BTreeMap<ElementAt, (Status, Option<String>)> {
        let mut found = BTreeMap::new();
        for criterion in criteria {
            scope.for_each_element(criterion, |statuses| {
                if found.len() > MAX_ELEMENTS {
                    return;
                }
                for iterations in self.matching_iterations(scope, criterion, &statuses) {
                    found.insert(
                        (statuses.element, iterations),
                        (statuses.status(iterations), scope.reason(&statuses, iterations)),
                    );
                }
            });
        }
        found
    }
}

impl Covering {
    /// `wanted` is an element's id or `FILE:LINE`. With no `chosen` criteria, an id is sought in all
    /// criteria, and a line only in `lines`.
    pub fn new(
        scope: &Scope,
        attribution: &Attribution,
        chosen: &[&Criterion],
        wanted: &str,
    ) -> Result<Covering> {
        let Scope { evidence, names, .. } = scope;
        let query = Query::parse(wanted, scope)?;
        let is_id = matches!(query, Query::Id { .. });
        let asked = if !is_id && chosen.is_empty() { vec![criteria::LINES] } else { chosen_or_all(chosen) };
        let found = query.find(scope, &asked);
        ensure!(
            !found.is_empty(),
            "there is no element {} {wanted} in this view",
            if is_id { "with the id" } else { "at" }
        );
        ensure!(
            found.len() <= MAX_ELEMENTS,
            "more than {MAX_ELEMENTS} elements are at {wanted}; lower -k or leave out -n"
        );

        let needs_callers = scope.sites_needing_callers();
        let mut elements = Vec::new();
        for ((element, iterations), (status, reason)) in found {
            let covering = attribution.runs(attribution.set(&(element, iterations)));
            let mut runs: Vec<_> =
                covering.map(|run| RunSummary::of(&evidence.runs[run], &evidence.pcfg.view)).collect();
            runs.reverse();
            let description = names.sentence(&element, iterations, status == Status::Covered, &needs_callers);
            elements.push(ElementWithRuns {
                id: names.id(&element, iterations),
                status,
                reason,
                description,
                runs,
            });
        }
        elements.sort_by_key(|element| element.status);
        Ok(Covering { format: FORMAT, elements })
    }

    pub fn text(&self) -> String {
        let shown = self.elements.iter().take(MAX_SHOWN_ELEMENTS).map(ElementWithRuns::text);
        shown.chain(rest_in_json(self.elements.len(), MAX_SHOWN_ELEMENTS)).map(|text| text + "\n").collect()
    }
}

fn rest_in_json(total: usize, shown: usize) -> Option<String> {
    omitted(total, shown).map(|more| format!("and {more} more, in --format json"))
}

impl ElementWithRuns {
    fn text(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(" [{}: {reason}]", self.status.name()));
        let mut text = printable(&format!("{}{}", self.description, reason.unwrap_or_default()));
        if !self.runs.is_empty() {
            text += " in:";
        }
        let runs = self.runs.iter().take(MAX_SHOWN_RUNS).map(|run| match &run.name {
            Some(_) => format!("{} ({})", label(run), run.id),
            None => run.id.clone(),
        });
        text.extend(
            runs.chain(rest_in_json(self.runs.len(), MAX_SHOWN_RUNS)).map(|run| format!("\n  {run}")),
        );
        text
    }
}
