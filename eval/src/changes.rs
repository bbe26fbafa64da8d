//! The lines that have changed since a revision, to which `--changed-since` narrows a report.
//!
//! A diff gives lines, but an element sits on one line of its statement, which may span several. So a change to
//! any line of a statement counts as a change to all of its lines.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::text::like_other_files;
use crate::{Names, ReadFile, statements};

const SOURCE_EXTENSIONS: [&str; 5] = ["c", "cc", "cpp", "cxx", "C"];

/// What has changed since a revision.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Changes {
    /// The revision, as the user named it.
    pub since: String,
    /// Changed C and C++ files that no recorded program holds.
    pub not_measured: Vec<String>,
    /// For each file by its name in reports, the changed lines as sorted ranges that don't touch.
    #[serde(skip)]
    lines: HashMap<String, Vec<Range<u32>>>,
}

/// Whether `change` is to one of `lines`. An empty change is a deletion ahead of the line at which it starts.
fn touches(change: &Range<u32>, lines: &Range<u32>) -> bool {
    lines.start < change.end && change.start < lines.end
}

/// The changed lines, with all lines of each statement in `text` that has changed. `changes` are in order.
fn whole_statements(changes: &[Range<u32>], text: &[u8]) -> Vec<Range<u32>> {
    let is_changed = |lines: &Range<u32>| {
        let first = changes.partition_point(|change| change.end <= lines.start);
        changes.get(first).is_some_and(|change| touches(change, lines))
    };
    let mut changed: Vec<Range<u32>> = changes.iter().filter(|change| !change.is_empty()).cloned().collect();
    for statement in statements::find(text) {
        if statement.lines.iter().chain(&statement.blocks).any(is_changed) {
            changed.extend(statement.lines);
        }
    }
    changed.sort_by_key(|lines| lines.start);
    let mut joined = Vec::<Range<u32>>::new();
    for lines in changed {
        match joined.last_mut() {
            Some(last) if lines.start <= last.end => last.end = last.end.max(lines.end),
            _ => joined.push(lines),
        }
    }
    joined
}

impl Changes {
    /// `lines` maps absolute paths to their changed lines, as sorted ranges with an empty one for each
    /// deletion. `read` gives a file as it is now.
    pub fn new(
        since: &str,
        lines: BTreeMap<String, Vec<Range<u32>>>,
        names: &Names,
        read: ReadFile,
    ) -> Changes {
        let mut changes = Changes { since: since.into(), not_measured: Vec::new(), lines: HashMap::new() };
        for (file, ranges) in lines {
            let is_source =
                file.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension));
            if names.program.files.binary_search(&file).is_ok() {
                let text = read(&file).unwrap_or_else(|| {
                    tracing::debug!("cannot read {file}, so its changes are not widened to whole statements");
                    Vec::new()
                });
                changes.lines.insert(names.path(&file), whole_statements(&ranges, &text));
            } else if is_source && ranges.iter().any(|range| !range.is_empty()) {
                changes.not_measured.push(names.path(&file));
            }
        }
        changes
    }

    /// Whether a line has changed. `file` is its name in reports.
    pub fn has(&self, file: &str, line: u32) -> bool {
        let Some(ranges) = self.lines.get(file) else { return false };
        ranges
            .get(ranges.partition_point(|range| range.end <= line))
            .is_some_and(|range| range.contains(&line))
    }

    /// The warning about changed files that are not measured, if there are any.
    pub fn warning(&self) -> Option<String> {
        let first = self.not_measured.first()?;
        let others = like_other_files(self.not_measured.len());
        Some(format!("{first}{others} has changed, but no recorded program has measured code from it"))
    }
}

#[cfg(test)]
mod tests {
    use super::whole_statements;

    #[test]
    fn a_deletion_changes_a_statement_only_from_inside_it() {
        let text = b"void f() {\n  a();\n  b(1,\n    2);\n  TRY({\n    c();\n  });\n}\n";
        let changed = |first: u32, end: u32| {
            Vec::from_iter(whole_statements(std::slice::from_ref(&(first..end)), text).into_iter().flatten())
        };
        assert_eq!(changed(4, 4), [3, 4]);
        assert_eq!(changed(3, 3), [0; 0]);
        assert_eq!(changed(5, 5), [0; 0]);
        assert_eq!(changed(4, 5), [3, 4]);
        // The preprocessor puts all the arguments of a macro on its first line.
        assert_eq!(changed(6, 7), [5, 6, 7]);
    }
}
