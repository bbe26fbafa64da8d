//! `vali gen` for a whole program. Given source files, it hands over to `units`, which generates unit tests.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use vali::{LoadedProgram, Project};
use vali_agents::Budget;
use vali_agents::program::{self, Generated, Progress, Request};
use vali_elem::{View, criteria};
use vali_eval::text::{count, printable};
use vali_exec::{Executable, Invocation, Launcher};
use vali_report::{Report, text};

use crate::generate_options::Generate;
use crate::{campaign, input, model_options, output, units};

/// How long a search takes if the user sets no limit.
const DEFAULT_BUDGET: Duration = Duration::from_secs(30);
/// The steps of the progress bar.
const BAR_LENGTH: u64 = 1000;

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
        self.generate_cases()
    }

    fn generate_cases(&self) -> Result<u8> {
        let executable = Executable::open(self.command[0].as_ref())?;
        let loaded = LoadedProgram::of_executable(&executable)?;
        if self.ranks.is_none() && loaded.program().images.iter().any(|image| image.mpi.is_some()) {
            bail!("say how many ranks {} takes, as -n 4 or -n 2..8", self.command[0]);
        }
        let ranks = self.ranks.clone().unwrap_or(1..=1);
        // With several rank counts, the elements of all ranks are folded together.
        let only_rank_count = (ranks.start() == ranks.end()).then_some(*ranks.start());
        let pcfg = loaded.pcfg(self.view.view(only_rank_count)?)?;
        let Project { store, suppressions, .. } = &Project::open()?;
        let model = self.model.client(store)?;
        let stdin = input::whole(self.job.stdin.as_deref())?;
        let campaign = self
            .campaign
            .begin_on_all_cores(store, ("gen", &self.command, &ranks, &stdin, &self.out, self.seed))?;
        let all_criteria = Vec::from_iter(criteria::ALL);
        let request = Request {
            campaign: &campaign,
            executable: &executable,
            launcher: Launcher::named_or_found(self.job.launcher.named()?, &executable, *ranks.end())?,
            folder: std::env::current_dir().context("cannot find the working folder")?,
            start: Invocation {
                ranks: *ranks.start(),
                threads: self.job.threads,
                arguments: self.command[1..].to_vec(),
                stdin,
                ..Invocation::default()
            },
            ranks,
            criteria: if self.view.criteria.is_empty() { &all_criteria } else { &self.view.criteria },
            budget: Budget::new(self.budget, self.max_runs, DEFAULT_BUDGET),
            timeout: self.job.timeout,
            memory: self.memory.map(|mebibytes| u64::from(mebibytes) << 20),
            seed: self.seed,
            out: self.out.clone(),
            name: self.job.name.clone(),
            store,
            suppressions,
            model: model.as_ref(),
            replies_per_question: self.model.candidates,
        };

        let style = ProgressStyle::with_template("{bar:30} {elapsed} {wide_msg}")?;
        let bar = ProgressBar::new(BAR_LENGTH).with_style(style).with_message("running the given invocation");
        bar.tick();
        let generated = program::generate(&request, &pcfg, loaded.layouts(), &mut |progress| {
            bar.set_message(format!("{}, {}", run_counts(&progress), count(progress.findings, "finding")));
            bar.set_position((request.budget.fraction(progress.spent) * BAR_LENGTH as f64) as u64);
        });
        bar.finish_and_clear();
        let generated = match campaign::unless_interrupted(generated)? {
            Ok(generated) => generated,
            Err(status) => return Ok(status),
        };
        output::warn(&generated.warnings);
        let proposals = model.map(|model| model_options::proposals(&model, &generated.progress));
        output::emit(
            &(proposals.unwrap_or_default() + &self.summary(&generated, &loaded, &pcfg.view)?),
            None,
        )?;
        Ok((!generated.findings.is_empty()).into())
    }

    /// What was tried and written, the coverage of the passing cases, and the findings.
    fn summary(&self, generated: &Generated, loaded: &LoadedProgram, view: &View) -> Result<String> {
        let criteria = &self.view.criteria;
        let evaluation = loaded.evaluate(&generated.runs, view)?;
        let mut report = Report::of(&evaluation.scope(), criteria, false, 0)?;
        if !generated.runs.is_empty() {
            report.warnings.retain(|warning| !generated.warnings.contains(warning));
            output::warn(&report.warnings);
        }
        let findings = vali::names(loaded.program()).findings(generated.findings.clone(), |_| None);
        Ok(format!(
            "{} in {} s.\nWrote {} to {}. The passing cases there cover:\n{}{}",
            run_counts(&generated.progress),
            generated.progress.spent.time.as_secs(),
            count(generated.cases.len(), "case"),
            printable(&self.out.to_string_lossy()),
            text::table(&report, criteria),
            output::diagnostics(&findings)
        ))
    }
}

fn run_counts(progress: &Progress) -> String {
    let Progress { runs, gains, rejected, discarded, .. } = progress;
    format!("{} ({gains} added coverage, {rejected} rejected, {discarded} discarded)", count(*runs, "run"))
}
