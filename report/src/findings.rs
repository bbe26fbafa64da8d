//! Findings as reports give them: each once, with the command that reproduces it.

use rayon::prelude::*;
use serde::Serialize;
use vali_eval::{Events, Finding, FindingKind, FindingSite, Layouts, Run, findings};

use crate::sarif::{Entry, Level, Location, Log, Rule};
use crate::text::count;
use crate::{Names, Report, kinds, printable};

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
            lines.push(printable(&format!("{}:{}: note: {}", site.file, site.line, note(site))));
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

fn note(site: &FindingSite) -> String {
    let iteration = site.iteration.map(|iteration| format!(", iteration {iteration}")).unwrap_or_default();
    let note = if site.note.is_empty() { "is also involved here" } else { &site.note };
    format!("rank {} {note}{iteration}", site.rank)
}

impl Report {
    /// Its findings, the suppressed ones too.
    pub fn sarif(&self) -> String {
        let mut log = Log::default();
        // In a message, brackets make a link and braces a placeholder.
        let text = |text: &str| {
            printable(text).replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
        };
        for Reported { finding, reproduce, reason, .. } in self.findings.iter().chain(&self.suppressed) {
            let [description, help] = kinds::explained(finding.kind).map(String::from);
            let is_leak = matches!(finding.kind, FindingKind::RequestLeak | FindingKind::ResourceLeak);
            let location = |site: &FindingSite| Location {
                file: site.file.clone(),
                line: site.line,
                note: if site.note.is_empty() { format!("rank {}", site.rank) } else { text(&note(site)) },
            };
            let entry = Entry {
                level: if is_leak { Level::Warning } else { Level::Error },
                message: text(&format!("{}. Reproduce with: {reproduce}", finding.message)),
                locations: finding.sites.iter().map(location).collect(),
                suppressed: reason.clone(),
            };
            log.add(Rule { id: finding.kind.to_string(), description, help }, entry);
        }
        for note in &self.not_measured {
            let location = Location { file: note.file.clone(), line: note.line, note: String::new() };
            log.notify(text(&format!("not measured: {}", note.line())), Some(location));
        }
        self.warnings.iter().for_each(|warning| log.notify(text(warning), None));
        log.json()
    }
}
