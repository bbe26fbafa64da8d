//! The findings that the user has accepted, each with a reason: in a `[[suppress]]` table of `vali.toml`, or
//! in a comment.
//!
//! ```c
//! MPI_Recv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status); // vali: ignore message-race: the sum commutes
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use vali_eval::{Finding, FindingKind, FindingSite};
use vali_model::decode_text;

use super::file::ConfigFile;
use crate::system::files::log_failure;

const COMMENT_MARK: &str = "vali: ignore ";

/// One `[[suppress]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuppressTable {
    kind: FindingKind,
    /// The end of a path. An entry with neither this nor `line` is for every finding of its kind.
    file: Option<PathBuf>,
    line: Option<u32>,
    reason: toml::Spanned<String>,
}

/// The suppressions in `vali.toml`. Those in comments are looked up when a finding needs them.
#[derive(Default, Deserialize)]
pub struct Suppressions {
    #[serde(default)]
    suppress: Vec<SuppressTable>,
}

impl Suppressions {
    /// Reads them from the nearest `vali.toml` at or above the working folder.
    pub fn locate() -> Result<Suppressions> {
        match ConfigFile::locate()? {
            Some(file) => Suppressions::parse(&file),
            None => Ok(Suppressions::default()),
        }
    }

    fn parse(file: &ConfigFile) -> Result<Suppressions> {
        let suppressions: Suppressions = toml::from_str(&file.text).map_err(|error| file.explain(&error))?;
        match suppressions.suppress.iter().find(|entry| entry.reason.get_ref().trim().is_empty()) {
            Some(entry) => Err(file.error(entry.reason.span().start, "each [[suppress]] needs a reason")),
            None => Ok(suppressions),
        }
    }

    /// Why `finding` is accepted, if it is.
    pub fn reason(&self, finding: &Finding) -> Option<String> {
        let is_at = |entry: &SuppressTable, site: &FindingSite| {
            entry.file.as_ref().is_none_or(|file| Path::new(&site.file).ends_with(file))
                && entry.line.is_none_or(|line| line == site.line)
        };
        let fits = |entry: &&SuppressTable| {
            let is_general = entry.file.is_none() && entry.line.is_none();
            entry.kind == finding.kind && (is_general || finding.sites.iter().any(|site| is_at(entry, site)))
        };
        let listed = self.suppress.iter().find(fits).map(|entry| entry.reason.get_ref().clone());
        listed.or_else(|| finding.sites.iter().find_map(|site| reason_in_comment(finding.kind, site)))
    }
}

/// The reason in `vali: ignore KIND: REASON`, which is on the line that the finding points at, or alone in a
/// comment on the line above.
fn reason_in_comment(kind: FindingKind, site: &FindingSite) -> Option<String> {
    let bytes = log_failure(fs::read(&site.file), format_args!("no suppression is read from {}", site.file))?;
    let text = decode_text(&bytes);
    let line = |number: u32| text.lines().nth(number.checked_sub(1)? as usize);
    let above = line(site.line.checked_sub(1)?).filter(|above| above.trim_start().starts_with('/'));
    let reason = |line: &str| {
        let reason = line.split_once(&format!("{COMMENT_MARK}{kind}:"))?.1.split("*/").next()?.trim();
        (!reason.is_empty()).then(|| reason.to_owned())
    };
    line(site.line).into_iter().chain(above).find_map(reason)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Suppressions> {
        Suppressions::parse(&ConfigFile { path: "vali.toml".into(), text: text.into() })
    }

    fn finding(kind: &str, file: &str, line: u32) -> Finding {
        let sites = json!([{ "file": file, "line": line, "rank": 0 }]);
        serde_json::from_value(json!({ "kind": kind, "message": "", "run": "", "sites": sites })).unwrap()
    }

    #[test]
    fn a_table_needs_the_kind_the_line_and_whole_parts_of_the_path_to_match() {
        let suppressions =
            parse("[[suppress]]\nkind = 'deadlock'\nfile = 'src/a.c'\nline = 3\nreason = 'known'").unwrap();
        let reason = |kind, file, line| suppressions.reason(&finding(kind, file, line));
        assert_eq!(reason("deadlock", "/absent/src/a.c", 3).as_deref(), Some("known"));
        assert_eq!(reason("crash", "/absent/src/a.c", 3), None);
        assert_eq!(reason("deadlock", "/absent/src/a.c", 4), None);
        assert_eq!(reason("deadlock", "/absent/mysrc/a.c", 3), None);
    }

    #[test]
    fn a_table_with_a_blank_reason_is_an_error_at_that_line() {
        let error = parse("[[suppress]]\nkind = 'crash'\nreason = ' '").err().unwrap();
        assert_eq!(error.to_string(), "vali.toml:3: each [[suppress]] needs a reason");
    }

    #[test]
    fn a_comment_counts_on_its_line_and_on_the_next_only_if_it_stands_alone() {
        let source = tempfile::NamedTempFile::new().unwrap();
        let text =
            "\u{feff}/* vali: ignore crash: above */\nf();\ng(); // vali: ignore crash: beside\nh();\n";
        fs::write(&source, text).unwrap();
        let reason =
            |line| Suppressions::default().reason(&finding("crash", source.path().to_str().unwrap(), line));
        assert_eq!([2, 3, 4].map(reason), [Some("above".into()), Some("beside".into()), None]);
    }
}
