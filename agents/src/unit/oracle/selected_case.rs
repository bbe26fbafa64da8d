//! A recorded case that is to become a test, with the mutants that it is credited with.

use std::collections::BTreeSet;

use super::recorded_case::RecordedCase;

pub struct SelectedCase {
    pub recorded: RecordedCase,
    /// The ids of the mutants that it is the first to kill.
    pub kills: BTreeSet<String>,
    /// Whether one of its assertions has failed on a mutant, as opposed to the mutant crashing or hanging.
    pub has_killing_assertion: bool,
}

impl From<RecordedCase> for SelectedCase {
    fn from(recorded: RecordedCase) -> SelectedCase {
        SelectedCase { recorded, kills: BTreeSet::new(), has_killing_assertion: false }
    }
}
