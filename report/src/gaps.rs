//! The gaps of a report: those in its scope, with their files named as in the rest of the report.

use vali_eval::gaps::{Gap, GapFinder};
use vali_eval::{ReadFile, Scope};

/// The gaps, the largest first. With `--changed-since`, only those whose own line has changed are listed.
pub fn gaps(scope: &Scope, read_file: ReadFile) -> Vec<Gap> {
    let mut gaps = GapFinder::new(scope.evidence.pcfg, read_file).find(scope.evidence.coverage);
    for gap in &mut gaps {
        gap.file = scope.names.path(&gap.file);
        for place in &mut gap.set_by {
            place.file = scope.names.path(&place.file);
        }
    }
    gaps.retain(|gap| scope.changes.is_none_or(|changes| changes.has(&gap.file, gap.line)));
    gaps
}
