//! From a store or a program to what reports are made of.

use std::collections::HashSet;
use std::ffi::OsStr;

use anyhow::{Result, bail};
use clap::Args;
use globset::Glob;
use vali_elem::{Pcfg, View, Waiver};
use vali_eval::{Coverage, Events, Layouts, Run};
use vali_exec::{
    Executable, Recordings, Store, Summaries, Summed, Suppressions, changed_lines, program_and_libraries,
    read_waivers,
};
use vali_model::Program;
use vali_report::{Changes, Evidence, Scope, findings_with, with_waivers};

use crate::options::{self, ViewOptions};
use crate::output;

#[derive(Args)]
pub struct Selection {
    /// Count runs of this many ranks, with elements for each rank [default: all runs, ranks folded]
    #[arg(short = 'n', value_name = "RANKS", value_parser = options::ranks, allow_negative_numbers = true)]
    ranks: Option<u32>,
    #[command(flatten)]
    pub view: ViewOptions,
    /// Count only the runs with this id or name, in which * and ? are wildcards; it may be repeated
    #[arg(long = "run", value_name = "RUN")]
    runs: Vec<String>,
    /// Count only the elements on lines that have changed since this git revision
    #[arg(long, value_name = "REV")]
    changed_since: Option<String>,
}

impl Selection {
    pub fn view(&self) -> Result<View> {
        self.view.view(self.ranks)
    }

    /// Evaluates the current store.
    pub fn evaluate<T>(&self, then: impl FnOnce(&Scope) -> Result<T>) -> Result<T> {
        let view = self.view()?;
        let changed = self
            .changed_since
            .as_deref()
            .map(|since| changed_lines(since).map(|lines| (since, lines)))
            .transpose()?;
        let store = Store::locate()?;
        let (recordings, summaries) = (Recordings::outlines(&store, true)?, &Summaries::of(&store, true));
        evaluate(recordings, summaries, &view, &self.runs, read_waivers, |scope| {
            let changes = changed
                .map(|(since, lines)| Changes::new(since, lines, scope.names, &vali_exec::read_source));
            then(&Scope { changes: changes.as_ref(), ..*scope })
        })
    }
}

/// Takes out the runs that no pattern names.
fn set_aside(runs: &mut Vec<Run>, patterns: &[String]) -> Result<Vec<Run>> {
    let matchers = Vec::from_iter(
        patterns.iter().map(|own| (own, Glob::new(own).ok().map(|glob| glob.compile_matcher()))),
    );
    let names = |(pattern, glob): &(&String, Option<globset::GlobMatcher>), run: &Run| {
        let mut labels = run.name.iter().chain([&run.id]);
        labels.any(|label| label == *pattern || glob.as_ref().is_some_and(|glob| glob.is_match(label)))
    };
    if let Some((pattern, _)) = matchers.iter().find(|own| !runs.iter().any(|run| names(own, run))) {
        bail!("there is no run `{pattern}`; `vali runs` lists them");
    }
    Ok(runs
        .extract_if(.., |run| !matchers.is_empty() && !matchers.iter().any(|own| names(own, run)))
        .collect())
}

/// The required elements are the same whichever runs `patterns` choose.
pub fn evaluate<T>(
    mut recordings: Recordings,
    summaries: &Summaries,
    view: &View,
    patterns: &[String],
    waivers: fn(&Program) -> Result<Vec<Waiver>>,
    then: impl FnOnce(&Scope) -> Result<T>,
) -> Result<T> {
    let program = recordings.program();
    summaries.keep_only(&recordings.runs);
    let others = set_aside(&mut recordings.runs, patterns)?;
    let Recordings { runs, units, warnings, .. } = &recordings;
    let layouts = &Layouts::new(&program, units.iter().map(|(hash, unit)| (*hash, unit)));
    let Summed { jobs, findings, warnings: unread } = summaries.sum(runs, layouts, view)?;
    let (jobs, warnings) = (&jobs, &[&warnings[..], &unread].concat());
    let mut seen = Events::seen(jobs, view);
    seen.extend(Events::seen(&summaries.sum(&others, layouts, view)?.jobs, view));
    let pcfg = &with_waivers(Pcfg::new(&program, view.clone(), &seen)?, waivers(&program)?);
    let (names, suppressions) = (&output::names(&program), Suppressions::locate()?);
    let findings =
        &names.findings(findings_with(runs, layouts, findings), |finding| suppressions.reason(finding));
    let evidence =
        &Evidence { pcfg, layouts, runs, jobs, coverage: &Coverage::of_all(pcfg, jobs), findings, warnings };
    then(&Scope { evidence, names, changes: None })
}

/// Evaluates a program as if nothing had run.
pub fn before_runs<T>(program: &OsStr, view: View, then: impl FnOnce(&Scope) -> Result<T>) -> Result<T> {
    let program = program_and_libraries(&Executable::open(program)?)?;
    let pcfg = &with_waivers(Pcfg::new(&program, view, &HashSet::new())?, read_waivers(&program)?);
    let (layouts, coverage) = (&Layouts::new(&program, []), &Coverage::default());
    let evidence = &Evidence { pcfg, layouts, runs: &[], jobs: &[], coverage, findings: &[], warnings: &[] };
    then(&Scope { evidence, names: &output::names(&program), changes: None })
}
