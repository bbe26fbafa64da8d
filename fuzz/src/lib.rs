//! Gives arbitrary bytes to each of vali's readers, and uses what it makes of them. `scripts/fuzz` runs
//! a target under libFuzzer, starting from its files in `seeds/`.

mod arguments;
mod pragmas;

/// Returns whether the reader found anything in the bytes.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: &[(&str, Target)] = &[("arguments", arguments::read), ("pragmas", pragmas::read)];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// A seed that its reader refuses would leave the fuzzer at the door.
    #[test]
    fn every_seed_gets_through_its_reader() {
        for (name, target) in super::TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            let seeds = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
            assert!(!seeds.is_empty() && !target(b""), "{name}");
            for seed in seeds {
                assert!(target(&fs::read(&seed).unwrap()), "{}", seed.display());
            }
        }
    }
}
