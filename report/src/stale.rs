//! Lists the functions that have changed since runs entered them. Those runs no longer count for these functions,
//! and the report says so, since their coverage would otherwise seem to vanish.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Serialize;
use vali_eval::text::{and_more, count};
use vali_eval::{ChangedFunction, Evidence, Names};

/// How many functions the warning names.
const MAX_NAMED: usize = 3;

/// A function that has changed since some runs entered it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct StaleFunction {
    pub file: String,
    /// Where the function is now. It is absent if the function is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub function: String,
    /// The ids of the runs that no longer count for it.
    pub runs: Vec<String>,
}

pub(crate) fn functions(
    Evidence { pcfg, layouts, runs, .. }: &Evidence,
    names: &Names,
) -> Vec<StaleFunction> {
    let mut runs_by_function = BTreeMap::<&ChangedFunction, BTreeSet<&String>>::new();
    for run in *runs {
        let traces = run.jobs.iter().filter(|job| pcfg.view.counts(job.size)).flat_map(|job| &job.traces);
        for changed in traces.flat_map(|trace| layouts.stale_functions(trace)) {
            runs_by_function.entry(changed).or_default().insert(&run.id);
        }
    }
    let current_lines: HashMap<_, _> = pcfg
        .program
        .functions
        .iter()
        .map(|function| ((&function.files[0], &function.name), function.line))
        .collect();
    let stale = |(changed, runs): (&ChangedFunction, BTreeSet<&String>)| StaleFunction {
        file: names.path(&changed.file),
        line: current_lines.get(&(&changed.file, &changed.name)).copied(),
        function: changed.name.clone(),
        runs: runs.into_iter().cloned().collect(),
    };
    runs_by_function.into_iter().map(stale).collect()
}

pub(crate) fn warning(stale: &[StaleFunction]) -> Option<String> {
    if stale.is_empty() {
        return None;
    }
    let runs: BTreeSet<&String> = stale.iter().flat_map(|function| &function.runs).collect();
    let named: Vec<String> =
        stale.iter().take(MAX_NAMED).map(|stale| format!("`{}`", stale.function)).collect();
    Some(format!(
        "stale: {}{} changed after {} of an earlier build, so only later runs count there",
        named.join(", "),
        and_more(stale.len(), MAX_NAMED),
        count(runs.len(), "run")
    ))
}
