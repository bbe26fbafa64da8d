//! Removes a store's runs, models, summaries, inventory and stopped campaigns, for `vali clean`. A language
//! model's cached replies stay.
//!
//! Only what vali wrote is removed: files that are known by their names, and the whole folders of stopped
//! campaigns and of unfinished gathering from nodes. So generated tests are safe even inside the store, and so
//! is everything else if `VALI_DIR` names the wrong folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vali_runtime_shim::format::{self, env, store};
use walkdir::WalkDir;

use super::layout::{
    CAMPAIGNS, INPUT, INVENTORY, MANIFEST, MODEL_EXTENSION, NODE_STAGING, STALLED, SUMMARIES, Store,
};
use super::{campaign_folder, moved, summaries};
use crate::system::files::{entries, is_partial_file};

/// What was removed, or would be.
#[derive(Default)]
pub struct CleanOutcome {
    pub files: usize,
    pub bytes: u64,
    /// The files and folders that stand among runs and models, and are not vali's.
    pub left: Vec<PathBuf>,
}

/// Whether a word looks like the id of a run, a process or a model.
fn is_id(word: &str) -> bool {
    word.len() >= 14 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether vali writes a file of this name in a run's folder.
fn is_run_file(name: &str) -> bool {
    match Vec::from_iter(name.split('.'))[..] {
        [
            id,
            format::EXTENSION | format::NAME | format::CTEST | format::WARNED | format::LOST | format::UNREAD,
        ]
        | [id, format::STACK | format::CRASH]
        | [id, format::RACES, _] => is_id(id),
        [_, STALLED] | ["run", moved::EXTENSION] => true,
        // `run.json.new` is the temporary file of an earlier release.
        _ => [INPUT, MANIFEST, &env::SCHEDULE.to_lowercase(), &env::OUTCOMES.to_lowercase()]
            .contains(&name.trim_end_matches(".new")),
    }
}

/// Whether vali writes a file of this name in the folder of models. The runtime's temporary files end in an
/// id.
fn is_model_file(name: &str) -> bool {
    name.split_once('.').is_some_and(|(hash, rest)| {
        is_id(hash) && ([MODEL_EXTENSION, moved::EXTENSION].contains(&rest) || is_id(rest))
    })
}

fn is_run_folder(folder: &Path) -> bool {
    let id = file_name(folder);
    let is_direct = id
        .strip_prefix(store::DIRECT)
        .is_some_and(|rest| rest.is_empty() || is_id(&rest.replacen('-', "", 1)));
    (is_id(id) || is_direct) && folder.symlink_metadata().is_ok_and(|entry| entry.is_dir())
}

struct Cleaner {
    /// Whether files are removed, or only counted.
    removes: bool,
    cleaned: CleanOutcome,
}

impl Cleaner {
    fn count(&mut self, file: &fs::Metadata) {
        self.cleaned.files += 1;
        self.cleaned.bytes += file.len();
    }

    /// Removes a folder in which only vali writes, with all that it holds.
    fn remove_folder(&mut self, folder: &Path) -> Result<()> {
        let contents = WalkDir::new(folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        for file in contents.filter(|entry| entry.is_file()) {
            self.count(&file);
        }
        if self.removes {
            fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        Ok(())
    }

    fn remove_file(&mut self, path: PathBuf) -> Result<()> {
        let Ok(file) = path.symlink_metadata() else { return Ok(()) };
        if self.removes {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.count(&file);
        Ok(())
    }

    /// Removes the files in `folder` whose names are vali's, and then the folder if nothing else is left.
    fn empty(&mut self, folder: &Path, is_written_by_vali: fn(&str) -> bool) -> Result<()> {
        for path in entries(folder) {
            let name = file_name(&path);
            let is_file = path.symlink_metadata().is_ok_and(|entry| entry.is_file());
            if name == NODE_STAGING && folder.join(MANIFEST).exists() {
                self.remove_folder(&path)?;
            } else if is_file && (is_written_by_vali(name) || is_partial_file(name)) {
                self.remove_file(path)?;
            } else {
                self.cleaned.left.push(path);
            }
        }
        self.remove_if_empty(folder);
        Ok(())
    }

    fn remove_if_empty(&self, folder: &Path) {
        if self.removes {
            // This fails for a folder that still holds something, which then has to stay.
            let _ = fs::remove_dir(folder);
        }
    }
}

impl Store {
    /// Removes all runs, models and interrupted campaigns or, unless `really`, counts them. The store's own
    /// folder stays, since it marks where programs record.
    pub fn clean(&self, really: bool) -> Result<CleanOutcome> {
        let mut cleaner = Cleaner { removes: really, cleaned: CleanOutcome::default() };
        for folder in entries(&self.runs()) {
            if is_run_folder(&folder) {
                cleaner.empty(&folder, is_run_file)?;
            } else {
                cleaner.cleaned.left.push(folder);
            }
        }
        cleaner.remove_if_empty(&self.runs());
        cleaner.empty(&self.models(), is_model_file)?;
        cleaner.remove_file(self.path.join(INVENTORY))?;
        cleaner.empty(&self.path.join(SUMMARIES), summaries::is_summary)?;
        let campaigns = self.path.join(CAMPAIGNS);
        for folder in entries(&campaigns) {
            if is_id(file_name(&folder)) && campaign_folder::is_abandoned(&folder) {
                cleaner.remove_folder(&folder)?;
            }
        }
        cleaner.remove_if_empty(&campaigns);
        Ok(cleaner.cleaned)
    }
}
