//! The language model of a request, and how the user wants it to be used.

use anyhow::Result;
use vali_llm::{Client, Question, Reply, json_in};

use super::run::jobs::Rules;

/// What the model is asked to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterMode {
    /// Test bodies. If none of them satisfies the critic, the inputs of a call, as with `Schema`.
    Auto,
    /// Test bodies.
    Body,
    /// The inputs of a call that vali has planned.
    Schema,
}

/// What the model that writes a test is told. The *analysis* is the uncovered elements and the likely bugs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompting {
    /// The code, the analysis, and a recipe that a model has completed.
    Recipe,
    /// The code and the analysis.
    Analysis,
    /// The function's code.
    FullCode,
    /// Only the function's signature.
    Signature,
    /// The code, and two examples.
    FewShot,
    /// The code, with no word of the harness or of declarations.
    Alone,
}

/// A language model, and how it is to be used.
pub struct Model<'a> {
    pub client: &'a Client,
    pub mode: WriterMode,
    pub prompting: Prompting,
    /// How many replies the model gives to each question.
    pub replies_per_question: u32,
    /// Whether only the model's tests are wanted, with no search after them.
    pub is_alone: bool,
}

impl Model<'_> {
    /// Fails early if the user insists on bodies, and this machine can't isolate the model's code.
    pub(super) fn check_isolation(&self, rules: &Rules) -> Result<()> {
        if self.mode == WriterMode::Body && !rules.trusts_model {
            vali_exec::check_untrusted_isolation()
        } else {
            Ok(())
        }
    }

    /// The JSON in the reply, if there is a whole reply that holds any.
    pub(super) fn ask_for_json(&self, question: &Question) -> Result<Option<serde_json::Value>> {
        Ok(self.ask(question)?.ok().as_deref().and_then(json_in))
    }

    /// The inner error says why there is no whole reply.
    pub(super) fn ask(&self, question: &Question) -> Result<Result<String, NoWholeReply>> {
        Ok(match self.client.ask_while(question, &|| vali_exec::interrupted().is_none())? {
            Reply::Whole(text) => Ok(text),
            Reply::CutOff(start) => Err(NoWholeReply::CutOff(start)),
            Reply::TooLong => Err(NoWholeReply::Final("a prompt was too long for the model")),
            Reply::OutOfBudget => Err(NoWholeReply::Final("the token budget ran out")),
        })
    }
}

pub(super) enum NoWholeReply {
    /// The reply reached its limit after this text.
    CutOff(String),
    /// Asking again would not help, for this reason.
    Final(&'static str),
}
