//! Prints results to standard output or a file, and warnings to standard error.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use vali_eval::ReportedFinding;
use vali_eval::text::printable;

/// A damaged store may have a warning for each of thousands of traces, so only this many are shown at a time.
const MAX_WARNINGS: usize = 10;

/// Writes `text` to `path`, or else to standard output. A reader that stops early, as `head` does, is no
/// error.
pub fn emit(text: &str, path: Option<&Path>) -> Result<()> {
    match path {
        Some(path) => std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display())),
        None => match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(error).context("cannot write to standard output")
            }
            _ => Ok(()),
        },
    }
}

pub fn warn(warnings: &[String]) {
    for warning in warnings.iter().take(MAX_WARNINGS) {
        vali::say(format!("vali: warning: {}", printable(warning)));
    }
    if warnings.len() > MAX_WARNINGS {
        vali::say(format!("vali: warning: and {} more", warnings.len() - MAX_WARNINGS));
    }
}

/// The findings in the style of a compiler's messages, or a line which says that there are none.
pub fn diagnostics(findings: &[ReportedFinding]) -> String {
    if findings.is_empty() {
        return "No findings.\n".into();
    }
    findings.iter().map(|finding| finding.diagnostic() + "\n").collect()
}

/// Makes the lines that are not indented bold, if standard output is a terminal with colours.
pub fn with_headings(text: String) -> String {
    if !vali::has_colour(&std::io::stdout()) {
        return text;
    }
    let is_heading = |line: &str| line.starts_with(char::is_alphanumeric);
    text.lines()
        .map(|line| if is_heading(line) { format!("\x1b[1m{line}\x1b[0m\n") } else { format!("{line}\n") })
        .collect()
}
