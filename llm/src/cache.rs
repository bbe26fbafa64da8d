//! Replies on disk, one file each, so that no question is paid for twice.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use crate::Reply;

const FORMAT: u32 = 1;

pub struct Cache {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    text: String,
    is_cut_off: bool,
    /// Of the question and this reply, to tell a damaged entry.
    checksum: String,
}

fn digest(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

fn checksum(question: &Value, text: &str, is_cut_off: bool) -> String {
    digest(&format!("{question}{is_cut_off}{text}"))
}

impl Cache {
    pub fn open(folder: &Path) -> Result<Cache> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Cache { folder: folder.into() })
    }

    fn path(&self, question: &Value) -> PathBuf {
        self.folder.join(digest(&question.to_string()) + ".json")
    }

    /// `question` is all that decides the reply. A damaged entry, or one of another format, is none.
    pub fn get(&self, question: &Value) -> Option<Reply> {
        let entry: Entry = serde_json::from_slice(&fs::read(self.path(question)).ok()?).ok()?;
        (entry.format == FORMAT && entry.checksum == checksum(question, &entry.text, entry.is_cut_off))
            .then(|| Reply::written(entry.text, entry.is_cut_off))
    }

    pub fn put(&self, question: &Value, text: &str, is_cut_off: bool) -> Result<()> {
        let checksum = checksum(question, text, is_cut_off);
        let entry = serde_json::to_vec(&Entry { format: FORMAT, text: text.into(), is_cut_off, checksum })?;
        let write = || -> std::io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&entry)?;
            file.persist(self.path(question))?;
            Ok(())
        };
        write().with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}
