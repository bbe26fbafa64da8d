//! Fuzz targets. Each gives arbitrary bytes to one of vali's readers, and then uses the result as vali would.
//! An error is fine, and a panic is a failure. `scripts/fuzz` runs a target under libFuzzer, from its files in `seeds/`.

mod arguments;
mod models;
mod pragmas;
mod reports;
mod seeds;
mod traces;

/// Returns whether the reader accepted the bytes and found something in them.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: &[(&str, Target)] = &[
    ("arguments", arguments::read),
    ("models", models::read),
    ("pragmas", pragmas::read),
    ("traces", traces::read),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeds::seeds;

    /// A seed that its reader refuses would teach the fuzzer nothing about the code behind the first checks.
    #[test]
    fn every_seed_gets_through_its_reader() {
        for (name, target) in TARGETS {
            let seeds = seeds(name);
            assert!(!seeds.is_empty() && !target(b""), "{name}");
            for (path, bytes) in seeds {
                assert!(target(&bytes), "{}", path.display());
            }
        }
    }

    #[test]
    fn a_model_with_an_index_out_of_range_is_refused() {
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
            let (offset, _) = model
                .match_indices(&key)
                .find(|(offset, _)| model.as_bytes()[offset + key.len()].is_ascii_digit())
                .unwrap();
            let (before, rest) = model.split_at(offset + key.len());
            let edited =
                format!("{before}99999{}", rest.trim_start_matches(|digit: char| digit.is_ascii_digit()));
            let error = vali_model::blob::from_json(edited.as_bytes()).unwrap_err().to_string();
            assert!(error.ends_with("is inconsistent"), "{key} {error}");
        }
    }
}
