//! Tells a crash from a program's own refusal of an input that the search has made up.
//!
//! ```c
//! if (steps < 0) { fprintf(stderr, "steps must not be negative\n"); abort(); }   // a refusal
//! assert(steps != 0);                                                            // a crash
//! ```

use vali_eval::{Finding, FindingKind, Layouts, findings};

use super::inputs::{Edit, Source};
use super::planning::Planned;
use crate::program::runner::{Execution, Verdict};

/// How many lines before a call of `abort` may print its reason.
const LINES_BEFORE: usize = 3;

/// Whether the source has a sentence in quotes at or just before the place of a crash.
fn gives_reason(crash: &Finding) -> bool {
    let Some(site) = crash.sites.first() else { return false };
    let source = vali_exec::read_source(&site.file).unwrap_or_default();
    let source = vali_model::decode_text(&source);
    let lines: Vec<&str> = source.lines().take(site.line as usize).collect();
    // The lines of the statement before belong to it only if no block ends between them.
    let (last, before) = lines.split_last().unwrap_or((&"", &[]));
    let before = before.iter().rev().take(LINES_BEFORE).take_while(|line| !line.contains('}'));
    let is_guarded = last.trim_start().starts_with("if");
    let has_sentence = |line: &&str| line.split('"').skip(1).step_by(2).any(|quoted| quoted.contains(' '));
    has_sentence(last) || (!is_guarded && before.into_iter().any(has_sentence))
}

/// Whether the run of a made-up input ended in a crash that is no fault of the program.
pub fn is_refusal(planned: &Planned, execution: &Execution, layouts: &Layouts) -> bool {
    let Verdict::Faulty(finding) = &execution.verdict else { return false };
    // A probe is malformed on purpose, and so is a command that lacks one of its positional arguments.
    let drops_argument = |edit: &Edit| matches!(edit, Edit::Remove { key, .. } if key.is_positional() && key.source == Source::Arguments);
    if planned.purpose.is_probe() || planned.edits.iter().any(drops_argument) {
        return true;
    }
    let changes_form = planned.invocation.arguments.len() != planned.parent.invocation.arguments.len()
        && planned.edits.iter().all(|edit| !matches!(edit, Edit::Set { .. }));
    finding.kind == FindingKind::Crash
        && findings::is_deliberate_abort(&execution.run, layouts)
        && (changes_form || gives_reason(finding))
}
