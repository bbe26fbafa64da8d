//! `vali waive`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use vali_elem::{Selector, Waiver};
use vali_exec::{Addition, element_id, line_range};
use vali_report::{Chosen, Scope, printable, text};

use crate::evidence::{self, Selection};
use crate::output;

/// Write waivers to vali.toml for chosen uncovered elements, so that they no longer count
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali waive -n 3 --line gcd.c:11 --reason \"only on bad input\"\n  vali waive -n 3 --criterion all-sync-events-loop --function master --reason \"two rounds at most\"\n  vali waive --rule --function die --reason \"error path\""
)]
pub struct Waive {
    /// Why they need no test
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The element with this id; it may be repeated
    #[arg(long = "id", value_name = "ID", value_parser = element_id)]
    ids: Vec<u64>,
    /// The elements with an end in this file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The elements with an end on a line, or in a range such as gcd.c:10-11
    #[arg(long, value_name = "[FILE:]LINE", value_parser = place)]
    line: Option<(Option<PathBuf>, RangeInclusive<u32>)>,
    /// The elements with an end in this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Write the choice itself, which then holds in every view, instead of the ids of what is uncovered now
    #[arg(long, conflicts_with_all = ["ids", "changed_since"])]
    rule: bool,
    /// Choose among the elements of this program, as if nothing had run [default: those of the recorded runs]
    #[arg(long, value_name = "PROGRAM", conflicts_with_all = ["runs", "changed_since"])]
    program: Option<OsString>,
    /// Print the entries, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    selection: Selection,
}

fn place(text: &str) -> Result<(Option<PathBuf>, RangeInclusive<u32>)> {
    let (file, lines) =
        text.rsplit_once(':').map_or((None, text), |(file, lines)| (Some(file.into()), lines));
    Ok((file, line_range(lines)?))
}

impl Waive {
    pub fn run(self) -> Result<u8> {
        ensure!(!self.reason.trim().is_empty(), "a waiver needs a reason, and --reason is empty");
        let (file, lines) = self.line.clone().unzip();
        let file = file.flatten();
        ensure!(file.is_none() || self.file.is_none(), "--line names its file, so leave out --file");
        let selector = Selector {
            criteria: self.selection.view.criteria.clone(),
            // A path that exists is that very file. Any other is the end of one.
            file: file.or(self.file.clone()).map(|file| file.canonicalize().unwrap_or(file)),
            lines,
            function: self.function.clone(),
        };
        ensure!(selector.lines.is_none() || selector.file.is_some(), "--line needs a file, as in gcd.c:11");
        ensure!(selector.has_place() || !self.rule, "--rule needs --file, --line or --function");
        ensure!(
            selector.has_place() || !selector.criteria.is_empty() || !self.ids.is_empty(),
            "choose the elements with --id, --criterion, --file, --line or --function"
        );
        match &self.program {
            Some(program) => {
                evidence::before_runs(program, self.selection.view()?, |scope| self.write(scope, selector))
            }
            None => self.selection.evaluate(|scope| self.write(scope, selector)),
        }
    }

    fn write(&self, scope: &Scope, selector: Selector) -> Result<u8> {
        let (chosen, reason) = (Chosen::new(scope, &selector, &self.ids)?, self.reason.trim());
        if chosen.count == 0 {
            vali::say("vali: none of the chosen elements is uncovered, so there is nothing to waive");
            return Ok(0);
        }
        let (waivers, words) = match self.rule {
            true => {
                (vec![Waiver { reason: reason.into(), selector, ..Waiver::default() }], Default::default())
            }
            false => chosen.waivers(scope, reason)?,
        };
        let addition = Addition::new(&waivers, &|id| words[&id].clone())?;
        if self.dry_run {
            output::emit(&addition.text, None)?;
        } else {
            addition.write()?;
            let path = printable(&scope.names.path(&addition.path().to_string_lossy()));
            output::emit(
                &format!("Waived {} in {path}.\n", text::count(chosen.count as usize, "element")),
                None,
            )?;
        }
        Ok(0)
    }
}
