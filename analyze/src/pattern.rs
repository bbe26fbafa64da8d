//! One bug pattern, as its TOML file has it: the constructs that it applies to, the conditions under which
//! they are a bug, and what to tell the user. `docs/analysis.md` describes the file.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use vali_eval::FindingKind;

use crate::condition::Condition;
use crate::construct::Selector;

/// The version of pattern files and of their exports.
pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The code is merely worth a test. The higher severities are likely bugs.
    Low,
    Medium,
    High,
}

/// The part of a standard that a pattern's rule comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standard {
    /// The standard and its version, such as `MPI 3.1`.
    pub document: String,
    pub section: String,
    /// The versions of the standard in which the rule holds.
    pub versions: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub format: u32,
    /// The name of its file, without `.toml`.
    #[serde(skip_deserializing)]
    pub id: String,
    #[serde(default)]
    pub topic: String,
    pub(super) constructs: Vec<Selector>,
    /// The conditions that must all hold. The first fact among them decides how many matches a construct has,
    /// and which lines they point at. Without a fact, there is one match, at the construct.
    #[serde(default)]
    pub(super) when: Vec<Condition>,
    /// The conditions of which none may hold.
    #[serde(default)]
    pub(super) unless: Vec<Condition>,
    pub bug: FindingKind,
    pub severity: Severity,
    pub description: String,
    /// How to test for the bug.
    pub strategy: String,
    pub standard: Option<Standard>,
    /// An example that the pattern matches, on the line that is marked `/* here */`.
    pub faulty: Option<String>,
    /// The faulty example, put right.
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
        let explain = |error: toml::de::Error| {
            let before = error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start));
            let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
            anyhow!("{}{}", line.unwrap_or_default(), error.message().trim_end())
        };
        // The format is checked first, since a file of another format may have keys that are unknown here.
        let Header { format } = toml::from_str(text).map_err(explain)?;
        ensure!(format == FORMAT, "it has format {format}, and this vali reads format {FORMAT}");
        let pattern = Pattern { id: id.into(), ..toml::from_str(text).map_err(explain)? };
        ensure!(!pattern.constructs.is_empty(), "`constructs` is empty, so it could never match");
        Ok(pattern)
    }
}
