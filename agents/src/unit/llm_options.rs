//! The language model of a request, and how the user wants it to be used.

use anyhow::Result;
use vali_llm::{Client, Question, Reply};

use super::run::jobs::Rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterMode {
    /// Bodies, and inputs where no body converges.
    Auto,
    Body,
    Schema,
}

/// What the writer is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompting {
    /// The code, the analysis, and a recipe that a model has completed.
    Recipe,
    /// The code and the analysis.
    Analysis,
    FullCode,
    Signature,
    /// The code, and two examples.
    FewShot,
    /// The code, with no word of the harness or of declarations.
    Alone,
}

pub struct Model<'a> {
    pub client: &'a Client,
    pub mode: WriterMode,
    pub prompting: Prompting,
    pub candidates: u32,
    /// No search follows it.
    pub is_alone: bool,
}

impl Model<'_> {
    pub(super) fn check(&self, rules: &Rules) -> Result<()> {
        if self.mode == WriterMode::Body && !rules.trusts_model { vali_exec::check_jail() } else { Ok(()) }
    }

    /// The inner error says why there is no whole reply.
    pub(super) fn ask(&self, question: &Question) -> Result<Result<String, Silence>> {
        Ok(match self.client.ask_while(question, &|| vali_exec::interrupted().is_none())? {
            Reply::Whole(text) => Ok(text),
            Reply::CutOff(start) => Err(Silence::CutOff(start)),
            Reply::TooLong => Err(Silence::Final("a prompt was too long for the model")),
            Reply::OutOfBudget => Err(Silence::Final("the token budget ran out")),
        })
    }
}

pub(super) enum Silence {
    CutOff(String),
    /// Asking again would not help.
    Final(&'static str),
}
