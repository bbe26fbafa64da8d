//! `vali clean`: removes the recorded runs from the store, and says how much that freed.

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use vali_eval::text::{count, printable};
use vali_exec::Store;

use crate::output;

/// Forget all recorded runs and interrupted campaigns. Generated tests, and a language model's cached replies, stay
#[derive(Args)]
#[command(after_help = "Example:\n  vali clean && vali run -- ctest")]
pub struct Clean {
    /// Only say how much would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub fn run(self) -> Result<u8> {
        let store = Store::locate()?;
        let cleaned = store.clean(!self.dry_run)?;
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        let files = count(cleaned.files, "file");
        let line = format!("{verb} {files} ({}) from {}", HumanBytes(cleaned.bytes), store.path.display());
        output::emit(&(printable(&line) + "\n"), None)?;
        let warnings: Vec<String> = cleaned
            .left
            .iter()
            .map(|path| format!("{} is no part of a run, so it stays", path.display()))
            .collect();
        output::warn(&warnings);
        Ok(0)
    }
}
