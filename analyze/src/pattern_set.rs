//! The patterns to match: the built-in ones from `patterns/`, and those that the user adds. Users know this
//! set as the bug knowledge graph, which `vali analyze --export` prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::pattern::{FORMAT, Pattern};

/// The name and text of each file in `patterns/`, listed by `build.rs`.
const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/patterns.rs"));

#[derive(Clone, Debug)]
pub struct PatternSet {
    patterns: BTreeMap<String, Pattern>,
}

/// The pattern files in a folder, by name, or `path` itself if it is no folder.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files: Vec<PathBuf> = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    ensure!(!files.is_empty(), "{} holds no patterns: their files end in .toml", path.display());
    Ok(files)
}

impl PatternSet {
    /// The built-in patterns, and those in these files and folders. A pattern replaces an earlier one of
    /// the same name.
    pub fn load(paths: &[PathBuf]) -> Result<PatternSet> {
        let mut patterns = BTreeMap::new();
        for (id, text) in BUILT_IN {
            let pattern =
                Pattern::parse(id, text).with_context(|| format!("the pattern {id} is not valid"))?;
            patterns.insert(pattern.id.clone(), pattern);
        }
        for path in paths {
            for file in files_in(path)? {
                let bytes =
                    std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
                let id = file.file_stem().unwrap_or_default().to_string_lossy();
                let pattern = Pattern::parse(&id, &vali_model::decode_text(&bytes))
                    .with_context(|| format!("{} is not a valid pattern", file.display()))?;
                patterns.insert(pattern.id.clone(), pattern);
            }
        }
        Ok(PatternSet { patterns })
    }

    /// The patterns, in the order of their names.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.patterns.values()
    }

    /// All patterns as one JSON document.
    pub fn json(&self) -> String {
        let patterns: Vec<&Pattern> = self.patterns().collect();
        format!("{:#}\n", json!({ "format": FORMAT, "patterns": patterns }))
    }

    /// JSON Lines: a (construct, bug pattern, strategy) triplet for each construct of each pattern.
    pub fn triplets(&self) -> String {
        let mut lines = String::new();
        for pattern in self.patterns() {
            for construct in &pattern.constructs {
                let triplet = json!({
                    "format": FORMAT,
                    "construct": construct.text(),
                    "bug_pattern": {
                        "id": pattern.id,
                        "when": pattern.when,
                        "unless": pattern.unless,
                        "bug": pattern.bug,
                        "severity": pattern.severity,
                        "description": pattern.description,
                        "standard": pattern.standard,
                        "faulty": pattern.faulty,
                        "correct": pattern.correct,
                    },
                    "test_strategy": pattern.strategy,
                });
                lines += &format!("{triplet}\n");
            }
        }
        lines
    }
}
