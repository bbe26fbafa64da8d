//! Keeps replies on disk, so that no question is paid for twice. A reply's *key* is JSON with all that
//! decides the reply, and has nothing to do with the API key. The reply's file is named after the key's hash,
//! and does not hold the prompt.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::debug;
use vali_exec::{FileAccess, write_atomically};
use xxhash_rust::xxh3::xxh3_128;

use crate::question::Reply;

const FORMAT: u32 = 1;

pub struct Cache {
    folder: PathBuf,
}

/// The contents of one file.
#[derive(Serialize, Deserialize)]
struct StoredReply {
    format: u32,
    text: String,
    is_cut_off: bool,
    /// A hash of the key and this reply, by which a damaged file is known.
    checksum: String,
}

fn digest(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

fn checksum(key: &Value, text: &str, is_cut_off: bool) -> String {
    digest(&format!("{key}{is_cut_off}{text}"))
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Cache> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Cache { folder: folder.into() })
    }

    fn path(&self, key: &Value) -> PathBuf {
        self.folder.join(digest(&key.to_string()) + ".json")
    }

    /// The reply for `key`. A file that is damaged, or has another format, counts as missing.
    pub fn get(&self, key: &Value) -> Option<Reply> {
        let path = self.path(key);
        let read = || {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                bytes => bytes?,
            };
            // The parser's error is not shown, since it may quote the file.
            let stored: StoredReply = serde_json::from_slice(&bytes).ok().context("it is damaged")?;
            ensure!(stored.format == FORMAT, "it has format {}", stored.format);
            ensure!(stored.checksum == checksum(key, &stored.text, stored.is_cut_off), "it is damaged");
            debug!("the model's reply is taken from {}", path.display());
            Ok(Some(Reply::written(stored.text, stored.is_cut_off)))
        };
        read().unwrap_or_else(|error| {
            debug!("the cached reply {} is skipped: {error}", path.display());
            None
        })
    }

    pub fn put(&self, key: &Value, text: &str, is_cut_off: bool) -> Result<()> {
        let checksum = checksum(key, text, is_cut_off);
        let stored =
            serde_json::to_vec(&StoredReply { format: FORMAT, text: text.into(), is_cut_off, checksum })?;
        fs::create_dir_all(&self.folder)
            .and_then(|()| write_atomically(&self.path(key), FileAccess::Private, &[&stored]))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_comes_back_only_for_its_key_and_only_undamaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(folder.path()).unwrap();
        let key = json!(["the prompt", 1]);
        cache.put(&key, "int a;", true).unwrap();
        assert_eq!(cache.get(&key), Some(Reply::CutOff("int a;".into())));
        assert_eq!(cache.get(&json!(["the prompt", 2])), None);

        let stored = fs::read_to_string(cache.path(&key)).unwrap();
        assert!(!stored.contains("the prompt"));
        fs::write(cache.path(&key), stored.replace("int a;", "int b;")).unwrap();
        assert_eq!(cache.get(&key), None);
    }
}
