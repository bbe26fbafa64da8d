//! `vali merge`: adds the runs of other stores to one store, and prints a line for each.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use vali_eval::text::{count, printable};
use vali_exec::{MergeOutcome, Store};
use vali_model::{Move, Moves};

use crate::output;

/// Add the runs of other stores to this one, wherever their checkouts were
#[derive(Args)]
#[command(after_help = "Examples:\n  vali merge shards/*\n  vali merge --map /builds/app=. nightly/.vali")]
pub struct Merge {
    /// Stores, or folders that hold one as .vali
    #[arg(value_name = "STORE", required = true)]
    stores: Vec<PathBuf>,
    /// What was in the folder FROM is now in TO; it may be repeated [default: found by the sources' contents]
    #[arg(long, value_name = "FROM=TO", value_parser = mapping)]
    map: Vec<Move>,
    /// The store to add them to [default: the current one]
    #[arg(long, value_name = "STORE")]
    output: Option<PathBuf>,
}

/// Parses `FROM=TO`. The folder `TO` need not exist.
fn mapping(text: &str) -> Result<Move> {
    let (from, to) = text.split_once('=').context("it must be like /builds/app=.")?;
    let to = Path::new(to).canonicalize().or_else(|_| std::path::absolute(to))?;
    let [from, to] = [from, &to.to_string_lossy()].map(|folder| folder.trim_end_matches('/').to_owned());
    ensure!(from.starts_with('/') && !to.is_empty(), "FROM must be an absolute path, and neither may be /");
    Ok(Move { from, to })
}

impl Merge {
    pub fn run(self) -> Result<u8> {
        let others = self.stores.iter().map(|path| Store::open(path)).collect::<Result<Vec<_>>>()?;
        let store = match self.output {
            Some(path) => Store { path: std::path::absolute(path)? },
            None => Store::locate()?,
        };
        let moves = (!self.map.is_empty()).then_some(Moves(self.map));
        for (path, other) in self.stores.iter().map(|path| path.display()).zip(&others) {
            let merged =
                store.merge(other, moves.as_ref()).with_context(|| format!("cannot merge {path}"))?;
            output::emit(&(printable(&format!("{path}: {}", summary(&merged))) + "\n"), None)?;
            let warnings: Vec<String> =
                merged.warnings.iter().map(|warning| format!("{path}: {warning}")).collect();
            output::warn(&warnings);
        }
        Ok(0)
    }
}

/// Such as `added 2 runs, had 1 already; /builds/app is now /home/me/app`.
fn summary(merged: &MergeOutcome) -> String {
    let mut line = format!("added {}", count(merged.added, "run"));
    if merged.joined > 0 {
        line += &format!(", and {} of runs that were there", count(merged.joined, "rank"));
    }
    if merged.known > 0 {
        line += &format!(", had {} already", merged.known);
    }
    for Move { from, to } in &merged.moves.0 {
        line += &format!("; {from} is now {to}");
    }
    line
}
