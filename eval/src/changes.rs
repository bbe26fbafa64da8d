//! The lines that have changed since a revision, to which a report can be narrowed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Serialize;

use crate::text::count;
use crate::{Names, statements};

const SOURCES: [&str; 5] = ["c", "cc", "cpp", "cxx", "C"];

#[derive(Clone, Debug, Serialize)]
pub struct Changes {
    pub since: String,
    /// Changed C and C++ files that no recorded program holds.
    pub not_measured: Vec<String>,
    /// By a file's name in reports, in order.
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
    let mut all = Vec::from_iter(changes.iter().filter(|change| !change.is_empty()).cloned());
    for statement in statements::find(text) {
        if statement.lines.iter().chain(&statement.blocks).any(is_changed) {
            all.extend(statement.lines);
        }
    }
    all.sort_by_key(|lines| lines.start);
    let mut joined = Vec::<Range<u32>>::new();
    for lines in all {
        match joined.last_mut() {
            Some(last) if lines.start <= last.end => last.end = last.end.max(lines.end),
            _ => joined.push(lines),
        }
    }
    joined
}

impl Changes {
    /// `lines` has absolute paths, and an empty range for each deletion. `read` gives a file as it is now.
    pub fn new(
        since: &str,
        lines: BTreeMap<String, Vec<Range<u32>>>,
        names: &Names,
        read: &dyn Fn(&str) -> Option<Vec<u8>>,
    ) -> Changes {
        let mut changes = Changes { since: since.into(), not_measured: Vec::new(), lines: HashMap::new() };
        for (file, ranges) in lines {
            let is_source = file.rsplit_once('.').is_some_and(|(_, extension)| SOURCES.contains(&extension));
            if names.program.files.binary_search(&file).is_ok() {
                let text = read(&file).unwrap_or_default();
                changes.lines.insert(names.path(&file), whole_statements(&ranges, &text));
            } else if is_source && ranges.iter().any(|range| !range.is_empty()) {
                changes.not_measured.push(names.path(&file));
            }
        }
        changes
    }

    pub fn has(&self, file: &str, line: u32) -> bool {
        self.lines.get(file).is_some_and(|ranges| {
            ranges
                .get(ranges.partition_point(|range| range.end <= line))
                .is_some_and(|own| own.contains(&line))
        })
    }

    pub fn warning(&self) -> Option<String> {
        let first = self.not_measured.first()?;
        let others = match self.not_measured.len() - 1 {
            0 => String::new(),
            others => format!(" (like {})", count(others, "other file")),
        };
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
