//! The bug knowledge graph: vali's own patterns, and the user's.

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

fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut files = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    ensure!(!files.is_empty(), "{} holds no patterns: their files end in .toml", path.display());
    Ok(files)
}

impl PatternSet {
    /// With the patterns in these files and folders. One replaces an earlier one of its name.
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
                let pattern = Pattern::parse(&id, &String::from_utf8_lossy(&bytes))
                    .with_context(|| format!("{} is not a valid pattern", file.display()))?;
                patterns.insert(pattern.id.clone(), pattern);
            }
        }
        Ok(PatternSet { patterns })
    }

    /// By name.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.patterns.values()
    }

    pub fn json(&self) -> String {
        format!("{:#}\n", json!({ "format": FORMAT, "patterns": Vec::from_iter(self.patterns()) }))
    }

    /// JSON Lines: a (construct, bug pattern, strategy) triplet for each construct of each pattern.
    pub fn triplets(&self) -> String {
        let all =
            self.patterns().flat_map(|pattern| pattern.constructs.iter().map(move |own| (pattern, own)));
        String::from_iter(all.map(|(pattern, construct)| {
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
            format!("{triplet}\n")
        }))
    }
}
