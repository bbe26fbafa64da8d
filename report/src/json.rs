//! The layout of the JSON that `--format json` prints.

use anyhow::Result;
use serde::Serialize;

/// Indented JSON, with a final newline.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
