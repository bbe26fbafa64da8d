//! The options of the commands that run a *campaign*: many trial jobs, whose progress is kept so that an
//! interrupted command can resume.

use std::hash::Hash;
use std::io::IsTerminal;
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use vali_eval::Ending;
use vali_eval::text::{count, printable};
use vali_exec::{Campaign, CampaignStart, Concurrency, Confinement, Store, interrupted};

use crate::output;

#[derive(Args)]
pub struct CampaignOptions {
    /// Run this many MPI jobs at a time: on this host's cores or, with --launcher srun, wherever Slurm puts them [default: 1; for `gen` of a program, as many as keep this host's cores busy]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Start again, even if the same command was interrupted before
    #[arg(long)]
    fresh: bool,
    /// Let jobs change this folder too, for real; it may be repeated
    #[arg(long, value_name = "DIR")]
    writable: Vec<PathBuf>,
    /// Let jobs change any file and use the network, as where the machine can't confine them
    #[arg(long)]
    unconfined: bool,
}

/// A campaign that is under way. It ends when this is dropped.
pub struct Running(Campaign);

impl CampaignOptions {
    /// Starts or resumes a campaign. An interrupted campaign is resumed only if it had the same `purpose`.
    pub fn begin(&self, store: &Store, purpose: impl Hash) -> Result<Running> {
        self.begin_with_default(store, purpose, Concurrency::Jobs(1))
    }

    /// Like [`CampaignOptions::begin`], but without `--jobs` it runs as many jobs as keep the cores busy. Jobs
    /// that can change the same real files still run one at a time.
    pub fn begin_on_all_cores(&self, store: &Store, purpose: impl Hash) -> Result<Running> {
        let shares_files = self.unconfined || !self.writable.is_empty();
        self.begin_with_default(
            store,
            purpose,
            if shares_files { Concurrency::Jobs(1) } else { Concurrency::FillCores },
        )
    }

    fn begin_with_default(&self, store: &Store, purpose: impl Hash, default: Concurrency) -> Result<Running> {
        let concurrency = self.jobs.map_or(default, |jobs| Concurrency::Jobs(jobs.into()));
        let confinement = Confinement::new(&self.writable, self.unconfined)?;
        let (campaign, start) = Campaign::begin(store, purpose, concurrency, self.fresh, confinement)?;
        match start {
            CampaignStart::New => {}
            CampaignStart::Resumed(trials) => {
                vali::say(format!("vali: resuming after {}; --fresh starts again", count(trials, "job")));
            }
            CampaignStart::Outdated(file) => {
                vali::say(printable(&format!("vali: starting again, since {file} has changed")));
            }
            CampaignStart::NotResumable(reason) => output::warn(&[format!("{reason}; progress is not kept")]),
        }
        Ok(Running(campaign))
    }
}

impl Deref for Running {
    type Target = Campaign;

    fn deref(&self) -> &Campaign {
        &self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.has_unmonitored_ranks() {
            output::warn(&[
                "jobs were confined, but this kernel can't report what it refused them, so a finding \
                            or a new test may rest on a refused write"
                    .into(),
            ]);
        }
        // After a signal, a script gets only the one line that says so.
        if self.0.end() && (interrupted().is_none() || std::io::stderr().is_terminal()) {
            vali::say("vali: the same command resumes from here");
        }
    }
}

/// Tells an interruption from a failure. If `result` is an error and a signal has come, it prints
/// "interrupted" and gives `Ok(Err(status))`, with the exit status for that signal.
pub fn unless_interrupted<T>(result: Result<T>) -> Result<Result<T, u8>> {
    match (result, interrupted()) {
        (Err(_), Some(signal)) => {
            vali::say("vali: interrupted");
            Ok(Err(Ending::Interrupted(signal).status()))
        }
        (result, _) => result.map(Ok),
    }
}
