//! The options with which `report`, `runs` and `waive` choose the runs and the elements that count.

use anyhow::Result;
use clap::Args;
use vali::{Project, StoredRuns};
use vali_elem::View;

use crate::options::{self, ViewOptions};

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

    /// Checks the options, and then reads the chosen runs of `project`.
    pub fn load<'a>(&self, project: &'a Project) -> Result<StoredRuns<'a>> {
        self.view()?;
        let changes = self.changed_since.as_deref().map(vali::ChangedLines::since).transpose()?;
        let mut runs = project.load_runs(&self.runs)?;
        runs.changed_lines = changes;
        Ok(runs)
    }
}
