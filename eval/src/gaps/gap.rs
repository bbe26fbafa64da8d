//! A [`Gap`], as the search uses it and as the JSON report prints it.

use schemars::JsonSchema;
use serde::Serialize;
use vali_model::{EdgeId, FunctionId};

/// A branch outcome that was reached but never taken, or a function that nothing measured calls and no run entered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Gap {
    /// The id of the outcome, or of the function's first node, with ranks folded together.
    pub id: String,
    pub file: String,
    pub line: u32,
    pub function: String,
    /// The source text of the test. It is null for a function, and where the source is missing or has changed.
    pub condition: Option<String>,
    /// Such as `true`, `false`, `case 'e'` or `default`. It is null for a function.
    pub outcome: Option<String>,
    pub unlocks: Unlocks,
    /// Where the condition's variables get another value, the likeliest place first.
    pub set_by: Vec<SetBy>,
    /// The edge of the outcome, or `None` for a function.
    #[serde(skip)]
    pub branch: Option<(FunctionId, EdgeId)>,
}

/// How much uncovered code lies behind a gap. Code behind several gaps counts for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Unlocks {
    pub lines: usize,
    pub functions: usize,
    pub sends: usize,
    pub receives: usize,
    pub collectives: usize,
}

/// A place where a variable gets a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct SetBy {
    pub file: String,
    pub line: u32,
    /// The test that guards the place or, if there is none, the code there.
    pub text: String,
}

impl std::ops::AddAssign for Unlocks {
    fn add_assign(&mut self, other: Unlocks) {
        self.lines += other.lines;
        self.functions += other.functions;
        self.sends += other.sends;
        self.receives += other.receives;
        self.collectives += other.collectives;
    }
}
