//! `vali.toml`: finding it, and saying what is wrong with it.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};

pub(crate) const FILE: &str = "vali.toml";

pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
}

impl ConfigFile {
    /// The nearest one at or above the working folder.
    pub fn locate() -> Result<Option<ConfigFile>> {
        let here = std::env::current_dir().unwrap_or_default();
        let Some(path) = here.ancestors().map(|folder| folder.join(FILE)).find(|path| path.is_file()) else {
            return Ok(None);
        };
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(ConfigFile {
            text: String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into(),
            path,
        }))
    }

    /// One that is yet to be written, in the working folder.
    pub(crate) fn empty() -> ConfigFile {
        ConfigFile { path: std::env::current_dir().unwrap_or_default().join(FILE), text: String::new() }
    }

    /// An error about the line of this byte.
    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        anyhow!("{}:{line}: {}", self.path.display(), message.to_string().replace(char::is_control, " "))
    }

    pub fn explain(&self, error: &toml::de::Error) -> Error {
        // serde quotes an unknown field or variant, and then each that it knows.
        let quoted = Vec::from_iter(error.message().split('`').skip(1).step_by(2));
        let message = match (error.message().split_once(", expected"), quoted.split_first()) {
            (Some((head, _)), Some((word, known))) if head.starts_with("unknown ") => {
                format!("{head}; {}", hint(word, known))
            }
            _ => error.message().into(),
        };
        self.error(error.span().map_or(0, |span| span.start), message)
    }
}

/// What to say after an unknown `word`: the closest of those that are `known`, or else all of them.
pub fn hint(word: &str, known: &[&str]) -> String {
    let likeness = |own: &str| strsim::jaro_winkler(&word.to_lowercase().replace('_', "-"), own);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|own| likeness(own) > 0.8) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if known.is_empty() => "there are none here".into(),
        None => format!("the choices are {}", known.join(", ")),
    }
}
