//! `vali merge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use vali_exec::Store;
use vali_model::{Move, Moves};
use vali_report::printable;
use vali_report::text::count;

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
        let store =
            self.output.map_or_else(Store::locate, |path| Ok(Store { path: std::path::absolute(path)? }))?;
        let moves = Some(Moves(self.map)).filter(|moves| !moves.0.is_empty());
        for (path, other) in self.stores.iter().map(|path| path.display()).zip(&others) {
            let merged =
                store.merge(other, moves.as_ref()).with_context(|| format!("cannot merge {path}"))?;
            let mut line = format!("{path}: added {}", count(merged.added, "run"));
            if merged.joined > 0 {
                line += &format!(", and {} of runs that were there", count(merged.joined, "rank"));
            }
            if merged.known > 0 {
                line += &format!(", had {} already", merged.known);
            }
            line.extend(merged.moves.0.iter().map(|own| format!("; {} is now {}", own.from, own.to)));
            output::emit(&(printable(&line) + "\n"), None)?;
            output::warn(&Vec::from_iter(merged.warnings.iter().map(|warning| format!("{path}: {warning}"))));
        }
        Ok(0)
    }
}
