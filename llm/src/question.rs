//! What a caller asks a model, and what it gets back, apart from any server's wire format.

use serde::Serialize;

/// The job that a question gives the model. The user may name another model for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelRole {
    /// Completes a test's recipe: the description of what the test is to do.
    Recipe,
    /// Writes a test, or proposes inputs.
    Writer,
    /// Reviews a test that has passed.
    Critic,
}

/// A part of a prompt. Its field names are a part of the cache's key.
#[derive(Clone, Debug, Serialize)]
pub struct Section {
    pub text: String,
    /// Such sections are dropped, last first, while the server says that the prompt is too long.
    pub is_optional: bool,
}

impl Section {
    pub fn required(text: impl Into<String>) -> Section {
        Section { text: text.into(), is_optional: false }
    }

    pub fn optional(text: impl Into<String>) -> Section {
        Section { text: text.into(), is_optional: true }
    }
}

/// One prompt, with no earlier conversation.
#[derive(Clone, Debug)]
pub struct Question {
    pub role: ModelRole,
    /// The system message, which may be empty.
    pub system: String,
    /// The parts of the user message.
    pub sections: Vec<Section>,
    /// A JSON schema for the reply. Servers enforce it in part or not at all, so check what comes back.
    pub schema: Option<serde_json::Value>,
    /// The number of this reply among several to the same question. It is the seed, and a part of the cache's
    /// key.
    pub sample: u32,
    /// A cap on the reply's tokens, if it is to be below that of the settings.
    pub reply_tokens: Option<u32>,
}

/// How a question was answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Whole(String),
    /// The reply reached the cap on its tokens, or the end of the model's context.
    CutOff(String),
    /// The prompt doesn't fit, even without its optional sections.
    TooLong,
    /// The user's token budget does not allow a whole reply.
    OutOfBudget,
}

impl Reply {
    pub(crate) fn written(text: String, is_cut_off: bool) -> Reply {
        if is_cut_off { Reply::CutOff(text) } else { Reply::Whole(text) }
    }
}
