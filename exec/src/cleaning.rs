//! Empties a store. Only files that vali wrote there are removed, each by its name, so generated tests are
//! safe even inside it, or if `VALI_DIR` names the wrong folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vali_runtime_shim::format::{self, env, store};
use walkdir::WalkDir;

use crate::store::{INPUT, MANIFEST, STALLED, entries};
use crate::{Store, campaign, gathering, inventory, moved, summaries};

#[derive(Default)]
pub struct Cleaned {
    pub files: usize,
    pub bytes: u64,
    /// What stands among runs and models, and is not vali's.
    pub left: Vec<PathBuf>,
}

fn is_hex(word: &str) -> bool {
    word.len() >= 14 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_of_run(name: &str) -> bool {
    match Vec::from_iter(name.split('.'))[..] {
        [
            id,
            format::EXTENSION | format::NAME | format::CTEST | format::WARNED | format::LOST | format::UNREAD,
        ]
        | [id, format::RACES, _] => is_hex(id),
        [_, STALLED] | ["run", moved::EXTENSION] => true,
        _ => [INPUT, MANIFEST, &env::SCHEDULE.to_lowercase(), &env::OUTCOMES.to_lowercase()]
            .contains(&name.trim_end_matches(".new")),
    }
}

fn is_model(name: &str) -> bool {
    name.split_once('.').is_some_and(|(hash, rest)| {
        is_hex(hash) && (["unit", moved::EXTENSION].contains(&rest) || is_hex(rest))
    })
}

impl Cleaned {
    /// For a folder that only vali writes in.
    fn remove(&mut self, folder: &Path, really: bool) -> Result<()> {
        let all = WalkDir::new(folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        all.filter(|own| own.is_file())
            .for_each(|own| (self.files, self.bytes) = (self.files + 1, self.bytes + own.len()));
        if really {
            fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        Ok(())
    }

    fn remove_file(&mut self, path: PathBuf, really: bool) -> Result<()> {
        let Ok(file) = path.symlink_metadata() else { return Ok(()) };
        if really {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        self.files += 1;
        self.bytes += file.len();
        Ok(())
    }

    fn empty(&mut self, folder: &Path, is_own: fn(&str) -> bool, really: bool) -> Result<()> {
        for path in entries(folder) {
            if name(&path) == gathering::FOLDER && folder.join(MANIFEST).exists() {
                self.remove(&path, really)?;
                continue;
            }
            if path.symlink_metadata().is_ok_and(|file| file.is_file()) && is_own(name(&path)) {
                self.remove_file(path, really)?;
            } else {
                self.left.push(path);
            }
        }
        // This fails for a folder that holds something else.
        let _ = really.then(|| fs::remove_dir(folder));
        Ok(())
    }
}

impl Store {
    /// Removes all runs, models and interrupted campaigns or, unless `really`, counts them. The store's own folder stays, since
    /// it marks where programs record.
    pub fn clean(&self, really: bool) -> Result<Cleaned> {
        let mut cleaned = Cleaned::default();
        for folder in entries(&self.runs()) {
            let id = name(&folder);
            let is_direct = id
                .strip_prefix(store::DIRECT)
                .is_some_and(|rest| rest.is_empty() || is_hex(&rest.replacen('-', "", 1)));
            match (is_hex(id) || is_direct) && folder.symlink_metadata().is_ok_and(|own| own.is_dir()) {
                true => cleaned.empty(&folder, is_of_run, really)?,
                false => cleaned.left.push(folder),
            }
        }
        let _ = really.then(|| fs::remove_dir(self.runs()));
        cleaned.empty(&self.path.join(store::MODELS), is_model, really)?;
        cleaned.remove_file(self.path.join(inventory::FILE), really)?;
        cleaned.empty(&self.path.join(summaries::FOLDER), summaries::is_summary, really)?;
        let campaigns = self.path.join(campaign::CAMPAIGNS);
        for folder in
            entries(&campaigns).into_iter().filter(|own| is_hex(name(own)) && campaign::is_left(own))
        {
            cleaned.remove(&folder, really)?;
        }
        let _ = really.then(|| fs::remove_dir(campaigns));
        Ok(cleaned)
    }
}
