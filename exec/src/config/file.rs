//! Finds `vali.toml`, and words the errors in it as `PATH:LINE: MESSAGE`. Each reader parses its own keys
//! from the text.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};
use vali_model::decode_text;

pub(crate) const FILE_NAME: &str = "vali.toml";
/// How alike a misspelt word and a known one must be, from 0 to 1, for the known one to be suggested.
const MIN_LIKENESS: f64 = 0.8;

/// A `vali.toml` that has been read, but not parsed.
pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
}

impl ConfigFile {
    /// Reads the nearest `vali.toml` at or above the working folder, if there is one.
    pub fn locate() -> Result<Option<ConfigFile>> {
        let here = std::env::current_dir().unwrap_or_default();
        let Some(path) = here.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
        else {
            return Ok(None);
        };
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(ConfigFile { text: decode_text(&bytes).into(), path }))
    }

    /// A `vali.toml` in the working folder that is yet to be written.
    pub(crate) fn empty() -> ConfigFile {
        ConfigFile { path: std::env::current_dir().unwrap_or_default().join(FILE_NAME), text: String::new() }
    }

    /// An error that names the line of the byte at `offset`.
    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        anyhow!("{}:{line}: {}", self.path.display(), message.to_string().replace(char::is_control, " "))
    }

    /// Puts an error of the TOML parser on one line, with a suggestion for a misspelt key.
    pub fn explain(&self, error: &toml::de::Error) -> Error {
        // serde quotes an unknown field or variant, and then each that it knows.
        let quoted = Vec::from_iter(error.message().split('`').skip(1).step_by(2));
        let message = match (error.message().split_once(", expected"), quoted.split_first()) {
            (Some((head, _)), Some((word, known))) if head.starts_with("unknown ") => {
                format!("{head}; {}", spelling_hint(word, known))
            }
            _ => error.message().into(),
        };
        self.error(error.span().map_or(0, |span| span.start), message)
    }
}

/// What to say after an unknown `word`: the closest of those that are `known`, or else all of them.
pub fn spelling_hint(word: &str, known: &[&str]) -> String {
    let likeness = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase().replace('_', "-"), candidate);
    let closest = known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
    match closest.filter(|closest| likeness(closest) > MIN_LIKENESS) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if known.is_empty() => "there are none here".into(),
        None => format!("the choices are {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_close_word_is_suggested_and_otherwise_all_are_listed() {
        assert_eq!(spelling_hint("Max_Depht", &["ranks", "max-depth"]), "did you mean `max-depth`?");
        assert_eq!(spelling_hint("zzz", &["ranks", "k"]), "the choices are ranks, k");
        assert_eq!(spelling_hint("zzz", &[]), "there are none here");
    }
}
