//! Findings as the user sees them: each once, with the command that reproduces it.

use rayon::prelude::*;
use serde::Serialize;

use crate::text::{count, printable};
use crate::{Events, Finding, FindingSite, Layouts, Names, Run, findings};

/// Of a finding's sites, in text.
const NOTES: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Reported {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many runs showed it.
    pub runs: usize,
    pub reproduce: String,
    /// Why the user has accepted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What `runs` show. Those of a build that has since changed are history, not findings.
pub fn findings_of(runs: &[Run], layouts: &Layouts, jobs: &[Events]) -> Vec<Finding> {
    let shown = current(runs, layouts).collect::<Vec<_>>().into_par_iter();
    findings_with(runs, layouts, shown.flat_map_iter(|run| findings::all(run, layouts, jobs)).collect())
}

/// The same, given what their traces have `shown`.
pub fn findings_with(runs: &[Run], layouts: &Layouts, shown: Vec<Finding>) -> Vec<Finding> {
    current(runs, layouts).flat_map(|run| run.findings.iter().cloned()).chain(shown).collect()
}

fn current<'a>(runs: &'a [Run], layouts: &Layouts) -> impl Iterator<Item = &'a Run> {
    runs.iter().filter(|run| !run.traces().any(|trace| layouts.is_stale(trace)))
}

impl Names<'_> {
    /// Merges repeats. `reason` is asked with absolute paths.
    pub fn findings(&self, all: Vec<Finding>, reason: impl Fn(&Finding) -> Option<String>) -> Vec<Reported> {
        let reported = |(mut finding, runs): (Finding, usize)| {
            let reason = reason(&finding);
            finding.sites.iter_mut().for_each(|site| site.file = self.path(&site.file));
            finding.case = finding.case.map(|case| self.path(&case));
            let reproduce = match &finding.case {
                Some(case) => format!("vali test {}", shlex::try_quote(case).unwrap_or_default()),
                None => format!("vali replay {}", finding.run),
            };
            Reported { finding, runs, reproduce, reason }
        };
        findings::merged(all).into_iter().map(reported).collect()
    }
}

impl Reported {
    fn head(&self) -> String {
        let Finding { kind, message, sites, .. } = &self.finding;
        let place = sites.first().map(|site| format!("{}:{}: ", site.file, site.line)).unwrap_or_default();
        printable(&format!("{place}{kind}: {message}"))
    }

    pub fn line(&self) -> String {
        format!("{} ({})", self.head(), printable(&self.reproduce))
    }

    /// Like a compiler's diagnostic, so that editors can jump to each line.
    pub fn diagnostic(&self) -> String {
        let mut lines = vec![self.head()];
        let sites = &self.finding.sites;
        for (_, site) in
            sites.iter().take(NOTES).enumerate().filter(|(index, site)| *index > 0 || !site.note.is_empty())
        {
            lines.push(printable(&format!("{}:{}: note: {}", site.file, site.line, site.full_note())));
        }
        lines.extend(
            sites
                .len()
                .checked_sub(NOTES + 1)
                .map(|more| format!("note: and {}", count(more + 1, "more place"))),
        );
        let seen = if self.runs > 1 { format!("seen in {} runs; ", self.runs) } else { String::new() };
        lines.push(printable(&format!("note: {seen}reproduce with: {}", self.reproduce)));
        lines.join("\n")
    }
}

impl FindingSite {
    /// Such as "rank 1 waits here, iteration 3".
    pub fn full_note(&self) -> String {
        let iteration =
            self.iteration.map(|iteration| format!(", iteration {iteration}")).unwrap_or_default();
        let note = if self.note.is_empty() { "is also involved here" } else { &self.note };
        format!("rank {} {note}{iteration}", self.rank)
    }
}
