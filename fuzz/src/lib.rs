//! Gives arbitrary bytes to each of vali's readers, and uses what it makes of them. `scripts/fuzz` runs
//! a target under libFuzzer, starting from its files in `seeds/`.

mod arguments;
mod models;
mod pragmas;
mod reports;
mod traces;

use std::fs;
use std::path::{Path, PathBuf};

/// Returns whether the reader found anything in the bytes.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: &[(&str, Target)] = &[
    ("arguments", arguments::read),
    ("models", models::read),
    ("pragmas", pragmas::read),
    ("traces", traces::read),
];

/// A target's seeds, in the order of their names.
fn seeds(target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target));
    let mut paths = Vec::from_iter(entries.into_iter().flatten().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A seed that its reader refuses would leave the fuzzer at the door.
    #[test]
    fn every_seed_gets_through_its_reader() {
        for (name, target) in TARGETS {
            let seeds = seeds(name);
            assert!(!seeds.is_empty() && !target(b""), "{name}");
            seeds.iter().for_each(|(path, bytes)| assert!(target(bytes), "{}", path.display()));
        }
    }

    #[test]
    fn a_model_whose_numbers_name_nothing_is_refused() {
        let model = include_str!("../seeds/models/hybrid.json");
        for key in [
            "file",
            "cell",
            "to",
            "from",
            "node",
            "variable",
            "inside",
            "depth",
            "Local",
            "Sole",
            "parameters",
        ] {
            let key = format!("\"{key}\":");
            let (at, _) = model
                .match_indices(&key)
                .find(|(at, _)| model.as_bytes()[at + key.len()].is_ascii_digit())
                .unwrap();
            let (before, rest) = model.split_at(at + key.len());
            let edited =
                format!("{before}99999{}", rest.trim_start_matches(|own: char| own.is_ascii_digit()));
            let error = vali_model::blob::from_json(edited.as_bytes()).unwrap_err().to_string();
            assert!(error.ends_with("is inconsistent"), "{key} {error}");
        }
    }
}
