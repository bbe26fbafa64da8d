//! Asks git which lines have changed since a revision, so that a report can show the coverage of those alone.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::system::commands::logged_output;

/// Runs git in `folder`, and returns its standard output.
fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .args(["-c", "core.quotePath=true"])
        .args(arguments)
        .env_remove("GIT_DIFF_OPTS");
    let output = logged_output(&mut command).context("cannot run git")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "git says: {}", complaint.lines().next().unwrap_or_default());
    Ok(output.stdout)
}

/// The lines of the working tree that were added or changed since it parted from `revision`, by absolute
/// path. All lines of a file that git doesn't track yet are new. A deletion is an empty range, at the line
/// that follows it.
pub fn changed_lines(revision: &str) -> Result<BTreeMap<String, Vec<Range<u32>>>> {
    let top = git(Path::new("."), &["rev-parse", "--show-toplevel"]).context("cannot find the repository")?;
    let top = Path::new(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)));
    let line_from_git =
        |arguments: &[&str]| git(top, arguments).map(|out| String::from_utf8_lossy(&out).trim().to_owned());
    let commit =
        line_from_git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .ok()
            .with_context(|| {
                format!("git knows no revision `{revision}`; in a shallow clone, fetch it first")
            })?;
    // A shallow clone may have both commits and none of the history between them.
    let base = line_from_git(&["merge-base", &commit, "HEAD"]).unwrap_or(commit);
    let options = "diff --unified=0 --inter-hunk-context=0 --no-color --no-ext-diff --no-textconv --find-renames \
                   --ignore-cr-at-eol --submodule=diff --src-prefix=a/ --dst-prefix=b/";
    let arguments: Vec<_> = options.split(' ').chain([&*base, "--"]).collect();
    let mut changed = added_lines(&git(top, &arguments)?);
    let untracked = git(top, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let names = untracked.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    changed.extend(names.map(|name| (name.to_vec(), Vec::from([1..u32::MAX; 1]))));
    let absolute = |name: &[u8]| top.join(OsStr::from_bytes(name)).to_string_lossy().into();
    Ok(changed.into_iter().map(|(name, ranges)| (absolute(&name), ranges)).collect())
}

/// The added lines of each file in a diff without context.
fn added_lines(diff: &[u8]) -> BTreeMap<Vec<u8>, Vec<Range<u32>>> {
    let mut changed = BTreeMap::<_, Vec<_>>::new();
    let mut file = Vec::new();
    let mut in_header = false;
    for line in diff.split(|byte| *byte == b'\n') {
        if line.starts_with(b"diff --git ") {
            in_header = true;
        } else if let Some(name) = line.strip_prefix(b"+++ ").filter(|_| in_header) {
            // The name starts with `b/`.
            file = unquoted(name.strip_suffix(b"\t").unwrap_or(name)).into_iter().skip(2).collect();
        } else if line.starts_with(b"@@ ") {
            in_header = false;
            if let Some(range) = hunk_lines(&String::from_utf8_lossy(line)) {
                changed.entry(file.clone()).or_default().push(range);
            }
        }
    }
    changed
}

/// The lines of the new file that a hunk's header gives. For `@@ -1,2 +3,4 @@` they are `3..7`.
fn hunk_lines(header: &str) -> Option<Range<u32>> {
    let new = header.split(' ').nth(2)?.strip_prefix('+')?;
    let (first, count) = new.split_once(',').unwrap_or((new, "1"));
    let first: u32 = first.parse().ok()?;
    match count.parse().ok()? {
        // For a deletion, git gives the line before it.
        0 => first.checked_add(1).map(|next| next..next),
        count => Some(first..first.checked_add(count)?),
    }
}

/// Undoes git's quoting of an unusual file name, which is that of a C string: `"\303\251.c"` is `é.c`.
fn unquoted(name: &[u8]) -> Vec<u8> {
    let Some(inner) = name.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")) else {
        return name.into();
    };
    let mut bytes = inner.iter().copied();
    let mut plain = Vec::new();
    while let Some(byte) = bytes.next() {
        let escaped = if byte == b'\\' { bytes.next() } else { None };
        plain.push(match escaped {
            None => byte,
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first & 7, |sum, digit| sum << 3 | digit & 7)
            }
            // `\a` to `\r` stand for the bytes 7 to 13.
            Some(letter) => {
                b"abtnvfr".iter().position(|known| *known == letter).map_or(letter, |index| 7 + index as u8)
            }
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    #[test]
    fn added_text_that_looks_like_a_header_is_not_one() {
        let diff = b"diff --git x\n+++ \"b/\\303\\251 \\\"\\t.c\"\t\n@@ -1 +1,2 @@\n+++ b/other.c\n+x\n@@ -7 +7,0 @@\n@@ -9 +9 @@ f\n";
        assert_eq!(super::added_lines(diff), [("é \"\t.c".into(), vec![1..3, 8..8, 9..10])].into());
    }
}
