//! Answers a question from the cache or the server, within the model's context and the user's budget.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::dialect::Dialect;
use crate::response::Cause;
use crate::transport::{IsWanted, Transport};
use crate::{Question, Reply, Role, Settings, Usage};

/// Code has more tokens for its length than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// A reply's cap is not lowered below this to make room for a prompt.
const LEAST_REPLY: u32 = 256;

pub struct Client {
    settings: Settings,
    transport: Transport,
    cache: Cache,
    /// By model.
    dialects: Mutex<HashMap<String, Dialect>>,
    usage: Mutex<Usage>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn estimate(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

impl Client {
    /// It reads the key from the environment, and sends nothing yet.
    pub fn new(settings: Settings) -> Result<Client> {
        Ok(Client {
            transport: Transport::new(&settings.endpoint, settings.timeout)?,
            cache: Cache::open(&settings.cache)?,
            settings,
            dialects: Mutex::default(),
            usage: Mutex::default(),
        })
    }

    pub fn model(&self, role: Role) -> &str {
        let own = match role {
            Role::Recipe => self.settings.recipe_model.as_ref(),
            Role::Writer => None,
            Role::Critic => self.settings.critic_model.as_ref(),
        };
        own.unwrap_or(&self.settings.model)
    }

    pub fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub fn ask(&self, question: &Question) -> Result<Reply> {
        self.ask_while(question, &|| true)
    }

    /// Stops waiting, with an error, once `is_wanted` returns false.
    pub fn ask_while(&self, question: &Question, is_wanted: IsWanted) -> Result<Reply> {
        let (model, temperature) = (self.model(question.role), self.settings.temperature);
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
            let prompt_tokens = prompt_estimate(&body(cap));
            let allowed = self.tokens_left().saturating_sub(prompt_tokens).min(cap.into()) as u32;
            if allowed == 0 {
                return Ok(Reply::OutOfBudget);
            }
            match self.transport.complete(&body(allowed), is_wanted)? {
                Ok(completion) => {
                    lock(&self.dialects).insert(model.into(), dialect);
                    self.spend(
                        completion.prompt_tokens.unwrap_or(prompt_tokens),
                        completion.reply_tokens.unwrap_or_else(|| estimate(&completion.text)),
                    );
                    // A run with a larger budget must not find this stump in the cache.
                    if completion.is_cut_off && allowed < cap {
                        return Ok(Reply::OutOfBudget);
                    }
                    self.cache.put(&key, &completion.text, completion.is_cut_off)?;
                    return Ok(Reply::written(completion.text, completion.is_cut_off));
                }
                Err(refusal) => match (refusal.cause, sections.iter().rposition(|part| part.is_optional)) {
                    (Cause::TooLong { .. }, Some(last)) => _ = sections.remove(last),
                    (Cause::TooLong { counts_reply: true }, None) if allowed > LEAST_REPLY => {
                        cap = LEAST_REPLY.max(allowed / 2);
                    }
                    (Cause::TooLong { .. }, None) => return Ok(Reply::TooLong),
                    (Cause::Form, _) if dialect.adapt(&refusal.message, question) => {}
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

    fn spend(&self, prompt_tokens: u64, reply_tokens: u64) {
        let mut usage = lock(&self.usage);
        usage.requests += 1;
        usage.prompt_tokens = usage.prompt_tokens.saturating_add(prompt_tokens);
        usage.reply_tokens = usage.reply_tokens.saturating_add(reply_tokens);
    }
}

fn prompt_estimate(body: &Value) -> u64 {
    let messages = body["messages"].as_array().into_iter().flatten();
    messages.filter_map(|message| message["content"].as_str()).map(estimate).sum()
}
