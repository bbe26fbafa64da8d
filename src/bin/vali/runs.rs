//! `vali runs`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use vali_eval::Attribution;
use vali_report::runs::{self, Covering};
use vali_report::{Evidence, json, not_measured_warnings};

use crate::evidence::Selection;
use crate::output;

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
        self.selection.evaluate(|scope| {
            let Evidence { pcfg, runs, jobs, warnings, .. } = *scope.evidence;
            let (attribution, chosen) = (&Attribution::new(pcfg, runs, jobs), &self.selection.view.criteria);
            let all = || runs::Runs::new(scope, attribution, chosen);
            let text = match (&self.covering, self.format) {
                (Some(wanted), Format::Text) => Covering::new(scope, attribution, chosen, wanted)?.text(),
                (Some(wanted), Format::Json) => json(&Covering::new(scope, attribution, chosen, wanted)?)?,
                (None, Format::Text) if self.smallest => all().smallest(),
                (None, Format::Text) => all().text(),
                (None, Format::Json) => json(&all())?,
            };
            output::emit(&text, None)?;
            output::warn(warnings);
            output::warn(&not_measured_warnings(scope, false));
            Ok(0)
        })
    }
}
