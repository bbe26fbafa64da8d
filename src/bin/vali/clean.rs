//! `vali clean`.

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use vali_exec::Store;
use vali_report::printable;
use vali_report::text::count;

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
        let (files, size) = (count(cleaned.files, "file"), HumanBytes(cleaned.bytes));
        output::emit(
            &(printable(&format!("{verb} {files} ({size}) from {}", store.path.display())) + "\n"),
            None,
        )?;
        let left =
            cleaned.left.iter().map(|path| format!("{} is no part of a run, so it stays", path.display()));
        output::warn(&Vec::from_iter(left));
        Ok(0)
    }
}
