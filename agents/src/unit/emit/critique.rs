//! What the critic says of a test.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CritiqueCode {
    /// The model's reply was cut off, or held no test.
    ErrNoTest,
    /// It holds a preprocessor directive or assembly, or it hits the confinement.
    ErrForbidden,
    ErrCompile,
    ErrFails,
    /// It passes in some runs only.
    ErrUnstable,
    /// vali's checks find a fault in its run.
    ErrFinding,
    ErrRecipeRanks,
    ErrRecipeThreads,
    ErrTargetMissed,
    /// It kills no further mutant, and adds no coverage with an assertion.
    ErrNoValue,
    /// A bug's test passed, so only `vali test` shows the bug.
    WarnBugNotShown,
    WarnModelReview,
}

impl std::fmt::Display for CritiqueCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Critique {
    pub round: u32,
    pub code: CritiqueCode,
    /// From 0 to 1. What execution shows has 1.
    pub confidence: f32,
    pub message: String,
    /// The lines of the test that it is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    /// What was changed in the recipe or the test in answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

impl Critique {
    pub fn new(code: CritiqueCode, message: impl Into<String>) -> Critique {
        Critique {
            round: 1,
            code,
            confidence: 1.0,
            message: message.into(),
            lines: Vec::new(),
            revision: None,
        }
    }
}
