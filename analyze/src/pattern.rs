//! One entry of the bug knowledge graph, as its TOML file has it.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use vali_eval::FindingKind;

use crate::condition::Condition;
use crate::construct::Selector;

pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Merely worth a test.
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standard {
    /// The document that `section` is of, such as `MPI 3.1`.
    pub document: String,
    pub section: String,
    /// Those in which the rule holds.
    pub versions: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub format: u32,
    /// Its file's name.
    #[serde(skip_deserializing)]
    pub id: String,
    #[serde(default)]
    pub topic: String,
    pub(super) constructs: Vec<Selector>,
    /// All must hold. The first fact among them says which line is shown.
    #[serde(default)]
    pub(super) when: Vec<Condition>,
    #[serde(default)]
    pub(super) unless: Vec<Condition>,
    pub bug: FindingKind,
    pub severity: Severity,
    pub description: String,
    pub strategy: String,
    pub standard: Option<Standard>,
    /// Code that it matches, and the same put right.
    pub faulty: Option<String>,
    pub correct: Option<String>,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.document, self.section)
    }
}

impl Pattern {
    pub(super) fn parse(id: &str, text: &str) -> Result<Pattern> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let explain = |error: toml::de::Error| {
            let before = error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start));
            let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
            anyhow!("{}{}", line.unwrap_or_default(), error.message().trim_end())
        };
        let Header { format } = toml::from_str(text).map_err(explain)?;
        ensure!(format == FORMAT, "it has format {format}, and this vali reads format {FORMAT}");
        let pattern = Pattern { id: id.into(), ..toml::from_str(text).map_err(explain)? };
        ensure!(!pattern.constructs.is_empty(), "`constructs` is empty, so it could never match");
        Ok(pattern)
    }
}
