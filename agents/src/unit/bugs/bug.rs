//! A bug in the function under test.

use vali_eval::Finding;

use crate::unit::oracle::RecordedCase;

pub struct Bug {
    pub finding: Finding,
    /// The test that fails for as long as the bug is there.
    pub recorded: RecordedCase,
}
