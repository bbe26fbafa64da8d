//! `vali report`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use vali_agents::program::{Case, cases_in};
use vali_agents::unit::Suite;
use vali_elem::Criterion;
use vali_exec::{Recordings, Store, Summaries, read_waivers};
use vali_model::Program;
use vali_report::{
    Baseline, Scope, cobertura, dot, html, lcov, markdown, missing_files_warning, not_measured_warnings,
    printable, text,
};

use crate::evidence::{self, Selection};
use crate::{options, output};

/// Where the page goes if standard output is a terminal.
const PAGE: &str = "vali-report.html";

/// Show what the recorded runs have covered, and what to cover next
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali report -n 3\n  vali report --format html --output coverage.html\n  vali report --changed-since origin/main --fail-under lines=80 --format markdown\n  vali report --criterion all-sync-events-loop --format json"
)]
pub struct Report {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Compare with an earlier store, which may be of another commit and checkout
    #[arg(long, value_name = "STORE", conflicts_with = "changed_since")]
    baseline: Option<PathBuf>,
    /// The generated tests that the page shows [default: vali-tests, if it is there]
    #[arg(long, value_name = "DIR")]
    tests: Option<PathBuf>,
    /// Exit with status 1 if a criterion is below a percentage; it may be repeated
    #[arg(long, value_name = "CRITERION=PERCENT", value_parser = threshold)]
    fail_under: Vec<(&'static Criterion, f64)>,
    /// Exit with status 1 if there is a finding
    #[arg(long)]
    fail_on_findings: bool,
    /// Exit with status 1 if an element that the baseline covers is now uncovered, or a finding is new
    #[arg(long, requires = "baseline")]
    fail_on_regression: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// One page that works offline
    Html,
    /// A summary for a pull request
    Markdown,
    /// Lines, branches and functions, for genhtml and coverage services
    Lcov,
    /// The same as Cobertura's XML, for GitLab and Jenkins
    Cobertura,
    /// The findings, for code scanning and editors
    Sarif,
    /// Graphviz: the PCFG or, with --criterion, that criterion's automata
    Dot,
}

fn threshold(text: &str) -> Result<(&'static Criterion, f64)> {
    let (name, percent) = text.split_once('=').context("it must be like lines=80")?;
    let percent =
        percent.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    Ok((options::criterion(name)?, percent.context("the percentage must be from 0 to 100")?))
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let baseline = self
            .baseline
            .as_deref()
            .map(|path| self.read_baseline(path).context("cannot read the baseline"))
            .transpose()?;
        self.selection.evaluate(|scope| {
            let chosen = &self.selection.view.criteria;
            let suggested = if chosen.is_empty() && self.format != Format::Html { 5 } else { 15 };
            let mut report = vali_report::Report::of(scope, chosen, self.format == Format::Json, suggested)?;
            report.baseline = baseline.map(|baseline| baseline.compare(scope, chosen));
            let text = self.render(scope, &mut report)?;
            let is_watched =
                self.format == Format::Html && self.output.is_none() && std::io::stdout().is_terminal();
            output::emit(&text, self.output.as_deref().or(is_watched.then_some(PAGE.as_ref())))?;
            output::warn(&report.warnings);
            // This is about the machine and not the store, so it stays out of the report itself.
            let exists = |file: &str| Path::new(file).exists() || vali_exec::read_source(file).is_some();
            output::warn(missing_files_warning(scope.names, exists).as_slice());
            match self.format {
                Format::Lcov | Format::Cobertura => output::warn(&not_measured_warnings(scope, true)),
                Format::Dot if !chosen.is_empty() => output::warn(&not_measured_warnings(scope, false)),
                _ => {}
            }
            if is_watched {
                vali::say(format!("vali: wrote {PAGE}; open it in a browser"));
            }
            Ok((self.fails(&report) | self.has_regressed(&report)).into())
        })
    }

    fn read_baseline(&self, path: &Path) -> Result<Baseline> {
        let store = Store::open(path)?;
        let recordings = Recordings::outlines(&store, false)?;
        output::warn(&recordings.warnings);
        // The comments of a file that has changed since are on other lines than its code was.
        let waivers = |program: &Program| {
            let mut all = read_waivers(program)?;
            all.retain(|waiver| !program.edited.contains(&*waiver.origin.0.to_string_lossy()));
            Ok(all)
        };
        let (summaries, view) = (&Summaries::of(&store, false), &self.selection.view()?);
        let unchanged = store.unchanged_sources()?;
        evidence::evaluate(recordings, summaries, view, &[], waivers, |scope| {
            Ok(Baseline::of(scope, &unchanged))
        })
    }

    fn render(&self, scope: &Scope, report: &mut vali_report::Report) -> Result<String> {
        let (evidence, chosen) = (scope.evidence, &self.selection.view.criteria);
        Ok(match self.format {
            Format::Text if self.output.is_none() => output::with_headings(text::coverage(report, chosen)),
            Format::Text => text::coverage(report, chosen),
            Format::Json => report.json()?,
            Format::Html => {
                let tests = self.generated_tests(&mut report.warnings)?;
                html::page(scope, report, chosen, &tests, &vali_exec::read_source)?
            }
            Format::Markdown => markdown::summary(scope, report, chosen),
            Format::Lcov => lcov::tracefile(scope),
            Format::Cobertura => cobertura::document(scope)?,
            Format::Sarif => report.sarif(),
            Format::Dot if chosen.is_empty() => {
                dot::pcfg(evidence.pcfg, scope.names, Some(evidence.coverage))
            }
            Format::Dot => dot::automata(chosen),
        })
    }

    fn generated_tests(&self, warnings: &mut Vec<String>) -> Result<Vec<html::Test>> {
        let folder = self.tests.as_deref().unwrap_or("vali-tests".as_ref());
        ensure!(folder.is_dir() || self.tests.is_none(), "there is no folder {}", folder.display());
        let mut tests = Vec::new();
        for path in if folder.is_dir() { cases_in(folder)? } else { Vec::new() } {
            match Case::read(&path) {
                Ok(case) => tests.push(html::Test::new(&path, case.purpose, &std::fs::read(&path)?)),
                Err(error) => warnings.push(format!("{error:#}")),
            }
        }
        let files = BTreeSet::from_iter(
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()),
        );
        for path in
            files.iter().filter(|path| path.is_file() && Suite::at(path).is_ok_and(|suite| !suite.is_empty()))
        {
            tests.push(html::Test::new(path, "Unit tests".into(), &std::fs::read(path)?));
        }
        Ok(tests)
    }

    fn has_regressed(&self, report: &vali_report::Report) -> bool {
        let Some(baseline) = report.baseline.as_ref().filter(|_| self.fail_on_regression) else {
            return false;
        };
        let new = baseline.new_findings.first().map(|finding| finding.line());
        let first = new.or_else(|| baseline.lost.first().map(|lost| printable(lost)));
        first.inspect(|first| vali::say(format!("vali: worse than the baseline: {first}"))).is_some()
    }

    fn fails(&self, report: &vali_report::Report) -> bool {
        let mut fails = self.fail_on_findings && !report.findings.is_empty();
        for (criterion, least) in &self.fail_under {
            match report.counts(criterion).and_then(|counts| Some((counts, counts.percentage()?))) {
                None => output::warn(&[format!(
                    "{} has no elements{}, so --fail-under says nothing of it",
                    criterion.name,
                    if report.counts(criterion).is_some_and(|own| own.all() > 0) {
                        " but infeasible or waived ones"
                    } else {
                        ""
                    }
                )]),
                Some((counts, percent)) if percent < *least => {
                    vali::say(format!(
                        "vali: {} is at {}, under {least}%",
                        criterion.name,
                        text::percentage(counts)
                    ));
                    fails = true;
                }
                Some(_) => {}
            }
        }
        fails
    }
}
