//! `vali runs --covering`: the runs that covered the element with an id, or the elements on a line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use vali_elem::{Criterion, Element, IterationPair, criteria};
use vali_eval::text::{omitted, printable};
use vali_eval::{Attribution, ElementAt, Scope, Status};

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
    Id(&'a str),
    /// `file` is the end of a path.
    Line {
        file: String,
        line: u32,
    },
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
        Ok(Query::Id(text))
    }

    /// Whether the element may match at some of its iterations.
    fn may_match(&self, scope: &Scope, element: &Element) -> bool {
        let Query::Line { file, line } = self else { return true };
        let ends = scope.names.ends(element, IterationPair::default());
        ends.points().any(|point| point.line == *line && Path::new(&point.file).ends_with(file))
    }

    /// The matching elements of `criteria`, each with its status and reason. It stops at one more than
    /// [`MAX_ELEMENTS`].
    fn find(&self, scope: &Scope, criteria: &[&Criterion]) -> BTreeMap<ElementAt, (Status, Option<String>)> {
        let mut found = BTreeMap::new();
        for criterion in criteria {
            scope.for_each_element(criterion, |statuses| {
                let element = statuses.element;
                if !self.may_match(scope, &element) {
                    return;
                }
                // An element may have a million million pairs of iterations. So besides the covered pairs,
                // only the first `MAX_ELEMENTS` uncovered ones are tried, and the infeasible and waived ones
                // among the first `MAX_ELEMENTS` of all.
                let covered = statuses.covered.iter().copied();
                let uncovered = statuses.uncovered().take(MAX_ELEMENTS);
                let left_out = statuses
                    .all()
                    .take(MAX_ELEMENTS)
                    .filter(|iterations| !statuses.status(*iterations).counts());
                let matching = covered.chain(uncovered).chain(left_out).filter(|iterations| match self {
                    Query::Id(id) => scope.names.id(&element, *iterations) == *id,
                    Query::Line { .. } => true,
                });
                for iterations in matching.take((MAX_ELEMENTS + 1).saturating_sub(found.len())) {
                    found.insert(
                        (element, iterations),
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
        let is_id = matches!(query, Query::Id(_));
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
