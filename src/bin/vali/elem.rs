//! `vali elem`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use vali_exec::element_id;
use vali_report::loops::Loops;
use vali_report::{Report, Scope, dot, json, text};

use crate::options::{self, ViewOptions};
use crate::output::{self, Format};
use crate::{evidence, explain};

/// List what the criteria require of a program, before any run
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali elem ./gcd -n 3 -k 2 \"master(0)\" \"worker(1,2)\"\n  vali elem ./gcd -n 3 --criterion all-edges-s\n  vali elem ./gcd -n 3 --explain ID\n  vali elem ./gcd -n 3 --format dot | dot -Tsvg > pcfg.svg"
)]
pub struct Elem {
    /// --explain can do without it, and then reads the recorded runs
    #[arg(required_unless_present = "explain")]
    program: Option<OsString>,
    /// Elements for each of this many ranks [default: ranks folded]
    #[arg(short = 'n', value_name = "RANKS", value_parser = options::ranks, allow_negative_numbers = true)]
    ranks: Option<u32>,
    #[command(flatten)]
    view: ViewOptions,
    /// Show how loops nest, and the depth of each MPI call
    #[arg(long)]
    loops: bool,
    /// Say why the element with this id is infeasible or waived, or else what would reach it
    #[arg(long, value_name = "ID", value_parser = element_id, conflicts_with = "loops")]
    explain: Option<u64>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Elem {
    pub fn run(self) -> Result<u8> {
        let (view, program) = (self.view.view(self.ranks)?, self.program.as_deref());
        let text = match self.explain {
            Some(id) => {
                ensure!(self.format != Format::Dot, "--explain comes as text or json");
                let explanation = explain::element(program, view, id)?;
                if self.format == Format::Json { json(&explanation)? } else { explanation.text() }
            }
            None => {
                evidence::before_runs(program.context("name a program")?, view, |scope| self.render(scope))?
            }
        };
        output::emit(&text, self.output.as_deref())?;
        Ok(0)
    }

    fn render(&self, scope: &Scope) -> Result<String> {
        let (pcfg, names, chosen) = (scope.evidence.pcfg, scope.names, &self.view.criteria);
        let report = || Report::of(scope, chosen, true, 0).inspect(|report| output::warn(&report.warnings));
        Ok(match (self.format, self.loops) {
            (Format::Text, true) => Loops::new(pcfg, names).text(),
            (Format::Json, true) => Loops::new(pcfg, names).json()?,
            (Format::Dot, true) => bail!("--loops comes as text or json"),
            (Format::Text, false) => text::elements(&report()?, chosen),
            (Format::Json, false) => report()?.json()?,
            (Format::Dot, false) if chosen.is_empty() => dot::pcfg(pcfg, names, None),
            (Format::Dot, false) => dot::automata(chosen),
        })
    }
}
