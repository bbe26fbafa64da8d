//! A client for language models behind any OpenAI-compatible endpoint.

mod address;
mod cache;
mod client;
mod dialect;
mod extract;
mod response;
mod secrets;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

pub use client::Client;
pub use extract::{code_in, json_in};

/// Which agent asks. Each may have a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Recipe,
    Writer,
    Critic,
}

/// It has no `Debug`, since the endpoint may hold a password.
#[derive(Clone)]
pub struct Settings {
    /// With or without `/v1` and `/chat/completions`.
    pub endpoint: String,
    /// The writer's, and that of any role without its own.
    pub model: String,
    pub recipe_model: Option<String>,
    pub critic_model: Option<String>,
    pub temperature: f32,
    /// For prompts and replies together. Cached replies are free.
    pub token_budget: Option<u64>,
    /// The most that one reply may have.
    pub reply_tokens: u32,
    /// For each request.
    pub timeout: Duration,
    /// The folder for replies.
    pub cache: PathBuf,
}

/// A part of a prompt.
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

#[derive(Clone, Debug)]
pub struct Question {
    pub role: Role,
    pub system: String,
    pub sections: Vec<Section>,
    /// A JSON schema for the reply. Servers enforce it in part or not at all, so check what comes back.
    pub schema: Option<serde_json::Value>,
    /// Which candidate this is: the seed, and part of the cache's key.
    pub sample: u32,
    /// A cap below that of the settings.
    pub reply_tokens: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Whole(String),
    /// It reached the cap on its tokens, or the end of the model's context.
    CutOff(String),
    /// The prompt doesn't fit, even without its optional sections.
    TooLong,
    OutOfBudget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Questions that the model answered. Refused and repeated requests don't count.
    pub requests: u64,
    /// Questions that the cache answered.
    pub cached: u64,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
}

impl Reply {
    fn written(text: String, is_cut_off: bool) -> Reply {
        if is_cut_off { Reply::CutOff(text) } else { Reply::Whole(text) }
    }
}
