//! `vali runs`: lists the recorded runs, and says which of them cover what.

use anyhow::Result;
use clap::{Args, ValueEnum};
use vali::Project;
use vali_eval::{Attribution, Evidence};
use vali_report::runs::{self, Covering};
use vali_report::{json, not_measured_warnings};

use crate::output;
use crate::selection::Selection;

/// List the recorded runs, with what each one adds and the fewest that keep the coverage
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali runs\n  vali runs --covering gcd.c:34\n  vali runs --smallest --criterion lines --criterion all-edges-s"
)]
pub struct Runs {
    #[command(flatten)]
    selection: Selection,
    /// Say which runs covered a line, or an element by its id. With --criterion, that criterion's elements on the line
    #[arg(long, value_name = "FILE:LINE|ID")]
    covering: Option<String>,
    /// Print only the names of the fewest runs that keep the coverage
    #[arg(long, conflicts_with = "covering")]
    smallest: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Runs {
    pub fn run(self) -> Result<u8> {
        let project = Project::open()?;
        let stored = self.selection.load(&project)?;
        let evaluation = stored.evaluate(&self.selection.view()?)?;
        let scope = &evaluation.scope();
        let Evidence { pcfg, runs, jobs, warnings, .. } = *scope.evidence;
        let attribution = &Attribution::new(pcfg, runs, jobs);
        let criteria = &self.selection.view.criteria;
        let listing = || runs::Runs::new(scope, attribution, criteria);
        let text = match (&self.covering, self.format) {
            (Some(wanted), Format::Text) => Covering::new(scope, attribution, criteria, wanted)?.text(),
            (Some(wanted), Format::Json) => json(&Covering::new(scope, attribution, criteria, wanted)?)?,
            (None, Format::Text) if self.smallest => listing().smallest(),
            (None, Format::Text) => listing().text(),
            (None, Format::Json) => json(&listing())?,
        };
        output::emit(&text, None)?;
        output::warn(warnings);
        output::warn(&not_measured_warnings(scope, false));
        Ok(0)
    }
}
