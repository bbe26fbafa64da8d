//! A finished plan. Each of its inputs has *candidates*: the values worth trying, as C++ expressions.
//! `build::driver` compiles the plan with all candidates, for the search to run, and `emit` writes it as a
//! test with the candidates that one case has chosen.

use std::sync::Arc;

use vali_model::access_path::Step;

use super::input::InputParameter;
use super::placeholder::Placeholder;
use super::style::Style;
use crate::unit::infer::{InputRole, Usage};

/// The statement that starts to capture standard output.
pub const CAPTURE: &str = "vali::Output output;";
/// The observation of the captured output.
pub const PRINTED: &str = "output.text()";

/// The kind of an observed value, which decides how the driver reports it and which assertion checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Bool,
    /// A signed integer.
    Integer,
    Real,
    /// Any other number, or a container of numbers.
    Numbers,
    Text,
}

/// A C++ expression that a test can check after the call: a part of the return value, of what the call
/// printed, or of something that the call may change.
#[derive(Clone, Debug)]
pub struct Observation {
    pub expression: String,
    pub kind: ValueKind,
}

impl Observation {
    pub(super) fn new(expression: impl Into<String>, kind: ValueKind) -> Observation {
        Observation { expression: expression.into(), kind }
    }
}

/// One way to call a function. Its C++ holds placeholders for its inputs, which [`Plan::fill_inputs`] fills
/// in.
#[derive(Clone)]
pub struct Plan {
    /// The type that a template is instantiated with.
    pub template_argument: Option<String>,
    /// How the arguments are made, such as field by field or through the file's own functions.
    pub style: Style,
    pub inputs: Vec<InputParameter>,
    /// The statements that make the arguments.
    pub setup: Vec<String>,
    /// The call, as an expression.
    pub call: String,
    /// The declaration that takes the call's result, such as `const int result`. It is `None` for `void`.
    pub result: Option<String>,
    pub observations: Vec<Observation>,
    /// The statements that free objects, after the assertions.
    pub teardown: Vec<String>,
    /// The function can hand a request or another handle of MPI's to its caller, who may then complete it.
    pub shares_handles: bool,
    /// An argument, a field or a global is set to the number of the calling rank.
    pub is_given_rank: bool,
    /// What inference has found about the call, and about the calls that make its arguments.
    pub usage: Arc<Usage>,
}

impl Plan {
    /// `text` with each input's placeholder replaced by the `value` for that input's position.
    pub fn fill_inputs(text: &str, value: &dyn Fn(usize) -> String) -> String {
        Placeholder::Input.replace(text, value)
    }

    /// The call as a statement, which keeps its result, if any, in the variable `result`.
    pub fn call_statement(&self) -> String {
        match &self.result {
            Some(declaration) => format!("{declaration} = {};", self.call),
            None => format!("{};", self.call),
        }
    }

    pub fn has_mpi(&self) -> bool {
        self.usage.has_mpi()
    }

    /// Whether the function takes indices or offsets from an array.
    pub fn has_index_array(&self) -> bool {
        self.usage.facts.iter().any(|(path, fact)| {
            path.steps().contains(&Step::Elements)
                && (fact.has(InputRole::Index) || fact.has(InputRole::Start))
        })
    }

    /// The position of `expression` among the candidates of the input at position `input`. It is added if it
    /// is new, but the search does not try it.
    pub fn add_candidate(&mut self, input: usize, expression: &str) -> usize {
        let candidates = &mut self.inputs[input].candidates;
        candidates.iter().position(|candidate| candidate == expression).unwrap_or_else(|| {
            candidates.push(expression.into());
            candidates.len() - 1
        })
    }
}
