//! `vali replay`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use vali_exec::{Store, Suppressions};

use crate::input;
use crate::job::Job;
use crate::options::{self, LauncherOption};

/// Run a recorded job again, with the same wildcard matches and outcomes of tests and probes
#[derive(Args)]
#[command(after_help = "Examples:\n  vali replay 6b2e61f3a90c41\n  vali replay nightly -- valgrind ./solver")]
pub struct Replay {
    /// A run's id, or its --name
    run: String,
    /// The file that the program reads as standard input [default: what the run was given]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    #[command(flatten)]
    launcher: LauncherOption,
    /// Run this in the place of the recorded command, from the working folder
    #[arg(value_name = "PROGRAM", last = true)]
    command: Vec<OsString>,
}

impl Replay {
    pub fn run(self) -> Result<u8> {
        let (store, suppressions) = (Store::locate()?, Suppressions::locate()?);
        let (run, mut origin) = store.find(&self.run)?;
        let recorded = run.job().with_context(|| format!("the run `{}` has no traces", self.run))?;
        let stdin = self.stdin.or(origin.input).as_deref().map(input::open).transpose()?;
        if !self.command.is_empty() {
            origin.command = self.command;
            origin.setting.folder =
                std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into());
        }
        origin.setting.launcher = self.launcher.launcher.or(origin.setting.launcher);
        let job = Job {
            command: &origin.command,
            ranks: Some(run.ranks),
            setting: origin.setting,
            name: None,
            stdin,
            timeout: self.timeout,
            check_buffers: true,
            node_dir: None,
            repeats: Some(recorded),
        };
        job.record(&store, &suppressions)
    }
}
