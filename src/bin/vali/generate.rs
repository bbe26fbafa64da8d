//! `vali gen`.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use vali_agents::program::{Generated, Progress, Request};
use vali_elem::{Pcfg, criteria};
use vali_eval::{Coverage, Ending, Events, Layouts};
use vali_exec::{Executable, Invocation, Launcher, Store, Suppressions, program_of, read_waivers};
use vali_report::{Evidence, Report, printable, text, with_waivers};

use crate::campaign::CampaignOptions;
use crate::model_options::{self, ModelOptions};
use crate::options::{self, JobOptions, ViewOptions};
use crate::units::{self, UnitOptions};
use crate::{input, output};

const BUDGET: Duration = Duration::from_secs(30);

/// Write the missing tests: unit tests for source files, or cases from one invocation of a program
#[derive(Args)]
#[command(
    override_usage = "vali gen [OPTIONS] FILE... [-- COMPILER FLAGS]\n       vali gen [OPTIONS] [ROLE]... -- PROGRAM [ARGUMENTS]",
    after_help = "Examples:\n  vali gen src/halo.c -p build\n  echo 8 3 2 | vali gen -n 3 -- ./gcd\n  vali gen -n 2..8 --budget 120 -- ./solver -size 40"
)]
pub struct Generate {
    /// The rank count, or a range such as 2..8 to search, both ends included
    #[arg(short = 'n', value_name = "RANKS", value_parser = range, allow_negative_numbers = true)]
    pub ranks: Option<RangeInclusive<u32>>,
    #[command(flatten)]
    pub job: JobOptions,
    #[command(flatten)]
    pub campaign: CampaignOptions,
    /// The folder for the tests. Those that are there already stay
    #[arg(long, value_name = "DIR", default_value = "vali-tests")]
    pub out: PathBuf,
    /// How long to search [default: 30; for unit tests, 60 for each function]
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds, allow_negative_numbers = true)]
    pub budget: Option<Duration>,
    /// For the search's random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Discard a candidate that uses more memory [default: 2048, or four times what the given invocation uses]
    #[arg(long, value_name = "MIB")]
    pub memory: Option<u32>,
    #[command(flatten)]
    pub view: ViewOptions,
    #[command(flatten)]
    pub model: ModelOptions,
    #[command(flatten)]
    pub units: UnitOptions,
    /// The program and its arguments or, after source files, more flags for their compiler and linker
    #[arg(value_name = "PROGRAM", last = true)]
    pub command: Vec<String>,
}

fn range(text: &str) -> Result<RangeInclusive<u32>, String> {
    let (low, high) =
        text.split_once("..").map_or((text, text), |(low, high)| (low, high.trim_start_matches('=')));
    Some(options::ranks(low)?..=options::ranks(high)?)
        .filter(|range| !range.is_empty())
        .ok_or_else(|| "the lower count comes first".into())
}

impl Generate {
    pub fn run(mut self) -> Result<u8> {
        let files = self.view.take_sources();
        if !files.is_empty() {
            ensure!(
                self.job.stdin.is_none() && self.job.name.is_none(),
                "--stdin and --name are for programs, not for source files"
            );
            return units::generate(&self, files);
        }
        ensure!(
            !self.command.is_empty(),
            "name source files, or a program after `--`; see `vali gen --help`"
        );
        ensure!(
            !self.units.need_sources(),
            "--function, --recipe and --format need source files; see `vali gen --help`"
        );
        let budget = self.budget.unwrap_or(BUDGET);
        let executable = Executable::open(self.command[0].as_ref())?;
        let units = executable.units()?;
        let program = program_of(&units);
        let ranks = match self.ranks.clone() {
            None if program.images.iter().any(|image| image.mpi.is_some()) => {
                bail!("say how many ranks {} takes, as -n 4 or -n 2..8", self.command[0])
            }
            ranks => ranks.unwrap_or(1..=1),
        };
        let view = self.view.view(Some(*ranks.start()).filter(|low| low == ranks.end()))?;
        let pcfg = with_waivers(Pcfg::new(&program, view, &HashSet::new())?, read_waivers(&program)?);
        let layouts = Layouts::new(&program, units.iter().map(|(hash, unit)| (*hash, unit)));
        let all = Vec::from_iter(criteria::ALL);
        let store = Store::locate()?;
        let model = self.model.client(&store)?;
        let stdin = input::whole(self.job.stdin.as_deref())?;
        let campaign =
            self.campaign.begin(&store, ("gen", &self.command, &ranks, &stdin, &self.out, self.seed))?;
        let request = Request {
            campaign: &campaign,
            executable: &executable,
            launcher: self
                .job
                .launcher
                .named()?
                .map_or_else(|| Launcher::find(&executable, *ranks.end()), Ok)?,
            folder: std::env::current_dir().context("cannot find the working folder")?,
            start: Invocation {
                ranks: *ranks.start(),
                threads: self.job.threads,
                arguments: self.command[1..].to_vec(),
                stdin,
            },
            ranks,
            criteria: if self.view.criteria.is_empty() { &all } else { &self.view.criteria },
            budget,
            timeout: self.job.timeout,
            memory: self.memory.map(|mebibytes| u64::from(mebibytes) << 20),
            seed: self.seed,
            out: self.out.clone(),
            name: self.job.name.clone(),
            store: &store,
            suppressions: &Suppressions::locate()?,
            model: model.as_ref(),
            candidates: self.model.candidates,
        };

        let style = ProgressStyle::with_template("{bar:30} {elapsed} {wide_msg}")?;
        let bar = ProgressBar::new(budget.as_millis() as u64)
            .with_style(style)
            .with_message("running the given invocation");
        bar.tick();
        let generated = vali_agents::program::generate(&request, &pcfg, &layouts, &mut |progress| {
            bar.set_message(format!("{}, {}", tried(&progress), text::count(progress.findings, "finding")));
            bar.set_position(progress.elapsed.as_millis() as u64);
        });
        bar.finish_and_clear();
        if let (Err(_), Some(signal)) = (&generated, vali_exec::interrupted()) {
            vali::say("vali: interrupted");
            return Ok(Ending::Interrupted(signal).status());
        }
        let generated = generated?;
        output::warn(&generated.warnings);
        let proposals = model.map(|model| model_options::proposals(&model, &generated.progress));
        output::emit(&(proposals.unwrap_or_default() + &self.summary(&generated, &pcfg, &layouts)?), None)?;
        Ok((!generated.findings.is_empty()).into())
    }

    fn summary(&self, generated: &Generated, pcfg: &Pcfg, layouts: &Layouts) -> Result<String> {
        let (names, chosen) = (output::names(pcfg.program), &self.view.criteria);
        let jobs = Events::of_runs(&generated.runs, layouts, &pcfg.view);
        let with_seen = Pcfg::new(pcfg.program, pcfg.view.clone(), &Events::seen(&jobs, &pcfg.view))?;
        let pcfg = &with_waivers(with_seen, pcfg.waivers.all.clone());
        let coverage = &Coverage::of_all(pcfg, &jobs);
        let report = Report::new(
            &Evidence {
                pcfg,
                layouts,
                runs: &generated.runs,
                jobs: &jobs,
                coverage,
                findings: &[],
                warnings: &[],
            },
            &names,
            chosen,
            false,
            0,
        )?;
        if !generated.runs.is_empty() {
            let new = report.warnings.iter().filter(|warning| !generated.warnings.contains(warning));
            output::warn(&Vec::from_iter(new.cloned()));
        }
        let (progress, out) = (&generated.progress, printable(&self.out.to_string_lossy()));
        let mut summary = format!("{} in {} s.\n", tried(progress), progress.elapsed.as_secs());
        summary += &format!(
            "Wrote {} to {out}. The passing cases there cover:\n{}",
            text::count(generated.cases.len(), "case"),
            text::table(&report, chosen)
        );
        Ok(summary + &output::diagnostics(&names.findings(generated.findings.clone(), |_| None)))
    }
}

fn tried(progress: &Progress) -> String {
    let Progress { runs, gains, rejected, discarded, .. } = progress;
    format!(
        "{} ({gains} added coverage, {rejected} rejected, {discarded} discarded)",
        text::count(*runs, "run")
    )
}
