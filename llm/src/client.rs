//! Answers a question from the cache or the server, within the model's context and the user's budget. While
//! the server refuses the request itself, the client shortens the prompt or changes the request's
//! [`Dialect`], and asks again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::debug;

use crate::cache::Cache;
use crate::dialect::Dialect;
use crate::question::{ModelRole, Question, Reply};
use crate::response::RefusalCause;
use crate::settings::Settings;
use crate::transport::{IsWanted, Transport};

/// For estimates, where the server has not counted. It is low, since code has more tokens for its length than
/// prose.
const BYTES_PER_TOKEN: usize = 3;
/// A reply's cap is not lowered below this to make room for a prompt.
const MIN_REPLY_TOKENS: u32 = 256;

/// What a client has asked and spent so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Questions that the model answered. Refused and repeated requests don't count.
    pub requests: u64,
    /// Questions that the cache answered.
    pub cached: u64,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
}

/// The client of one endpoint. Several threads may ask at once. Tokens are counted when a reply arrives, so
/// requests that overlap may together go over the budget.
pub struct Client {
    settings: Settings,
    transport: Transport,
    cache: Cache,
    /// The dialect in which each model last accepted a request, by the model's name.
    dialects: Mutex<HashMap<String, Dialect>>,
    usage: Mutex<Usage>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

impl Client {
    /// Makes a client. It reads the API key from the environment, and sends nothing yet.
    pub fn new(settings: Settings) -> Result<Client> {
        Ok(Client {
            transport: Transport::new(&settings.endpoint, settings.timeout)?,
            cache: Cache::open(&settings.cache)?,
            settings,
            dialects: Mutex::default(),
            usage: Mutex::default(),
        })
    }

    /// The name of the model for a role.
    pub fn model(&self, role: ModelRole) -> &str {
        let chosen_for_role = match role {
            ModelRole::Recipe => self.settings.recipe_model.as_ref(),
            ModelRole::Writer => None,
            ModelRole::Critic => self.settings.critic_model.as_ref(),
        };
        chosen_for_role.unwrap_or(&self.settings.model)
    }

    pub fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub fn ask(&self, question: &Question) -> Result<Reply> {
        self.ask_while(question, &|| true)
    }

    /// Like [`Client::ask`], but it stops waiting, with an error, once `is_wanted` returns false.
    pub fn ask_while(&self, question: &Question, is_wanted: IsWanted) -> Result<Reply> {
        let model = self.model(question.role);
        let temperature = self.settings.temperature;
        let mut cap = question.reply_tokens.unwrap_or(u32::MAX).min(self.settings.reply_tokens);
        let Question { system, sections, schema, sample, .. } = question;
        let key = json!([self.transport.name, model, temperature, cap, system, sections, schema, sample]);
        if let Some(reply) = self.cache.get(&key) {
            lock(&self.usage).cached += 1;
            return Ok(reply);
        }

        let mut sections = Vec::from_iter(sections);
        let mut dialect = lock(&self.dialects).get(model).cloned().unwrap_or_default();
        loop {
            let body = |cap| dialect.body(model, question, &sections, temperature, cap);
            let prompt_tokens = estimate_prompt_tokens(&body(cap));
            // The reply may have what is left of the budget after the prompt, up to its cap.
            let allowed = self.tokens_left().saturating_sub(prompt_tokens).min(cap.into()) as u32;
            if allowed == 0 {
                debug!("{model} is not asked, since the token budget is spent");
                return Ok(Reply::OutOfBudget);
            }
            debug!(
                "asking {model}, with about {prompt_tokens} tokens of prompt and up to {allowed} of reply"
            );
            match self.transport.complete(&body(allowed), is_wanted)? {
                Ok(completion) => {
                    lock(&self.dialects).insert(model.into(), dialect);
                    self.spend(
                        completion.prompt_tokens.unwrap_or(prompt_tokens),
                        completion.reply_tokens.unwrap_or_else(|| estimate_tokens(&completion.text)),
                    );
                    // The budget has cut this reply short, so a run with a larger budget must not find the
                    // reply in the cache.
                    if completion.is_cut_off && allowed < cap {
                        return Ok(Reply::OutOfBudget);
                    }
                    self.cache.put(&key, &completion.text, completion.is_cut_off)?;
                    return Ok(Reply::written(completion.text, completion.is_cut_off));
                }
                Err(refusal) => match (refusal.cause, sections.iter().rposition(|part| part.is_optional)) {
                    (RefusalCause::TooLong { .. }, Some(last)) => {
                        debug!("the prompt is too long, so its last optional section is dropped");
                        sections.remove(last);
                    }
                    (RefusalCause::TooLong { counts_reply: true }, None) if allowed > MIN_REPLY_TOKENS => {
                        cap = MIN_REPLY_TOKENS.max(allowed / 2);
                    }
                    (RefusalCause::TooLong { .. }, None) => return Ok(Reply::TooLong),
                    (RefusalCause::Form, _) if dialect.adapt(&refusal.message, question) => {
                        debug!("the request is refused, and is sent again in another form");
                    }
                    _ => bail!(self.transport.describe(&refusal)),
                },
            }
        }
    }

    fn tokens_left(&self) -> u64 {
        let Usage { prompt_tokens, reply_tokens, .. } = self.usage();
        let budget = self.settings.token_budget;
        budget.map_or(u64::MAX, |budget| budget.saturating_sub(prompt_tokens).saturating_sub(reply_tokens))
    }

    /// Counts one answered request.
    fn spend(&self, prompt_tokens: u64, reply_tokens: u64) {
        let mut usage = lock(&self.usage);
        usage.requests += 1;
        usage.prompt_tokens = usage.prompt_tokens.saturating_add(prompt_tokens);
        usage.reply_tokens = usage.reply_tokens.saturating_add(reply_tokens);
    }
}

fn estimate_prompt_tokens(body: &Value) -> u64 {
    let messages = body["messages"].as_array().into_iter().flatten();
    messages.filter_map(|message| message["content"].as_str()).map(estimate_tokens).sum()
}
