//! The body of a request, in the form that one server and model accept.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{Question, Section};

/// Every model starts with the usual form, and moves away from it as the server objects.
#[derive(Clone, Default)]
pub struct Dialect {
    wants_completion_tokens: bool,
    refuses_temperature: bool,
    refuses_seed: bool,
    refuses_system: bool,
    /// These go in the prompt. A server may refuse one schema and enforce the next.
    refused_schemas: HashSet<Value>,
}

impl Dialect {
    pub fn body(
        &self,
        model: &str,
        question: &Question,
        sections: &[&Section],
        temperature: f32,
        reply_tokens: u32,
    ) -> Value {
        let mut body = json!({ "model": model, "stream": false });
        let mut parts = Vec::from_iter(sections.iter().map(|section| section.text.clone()));
        match &question.schema {
            Some(schema) if self.refused_schemas.contains(schema) => {
                parts.push(format!("Reply with nothing but JSON that fits this schema:\n{schema}"));
            }
            Some(schema) => {
                body["response_format"] =
                    json!({ "type": "json_schema", "json_schema": { "name": "reply", "schema": schema } });
            }
            None => {}
        }
        let mut messages = Vec::new();
        match &question.system {
            system if system.is_empty() => {}
            system if self.refuses_system => parts.insert(0, system.clone()),
            system => messages.push(json!({ "role": "system", "content": system })),
        }
        messages.push(json!({ "role": "user", "content": parts.join("\n\n") }));
        body["messages"] = messages.into();
        body[if self.wants_completion_tokens { "max_completion_tokens" } else { "max_tokens" }] =
            reply_tokens.into();
        if !self.refuses_temperature {
            // Widened as it is, 0.2 would be sent as 0.20000000298.
            body["temperature"] = ((f64::from(temperature) * 1e4).round() / 1e4).into();
        }
        if !self.refuses_seed {
            body["seed"] = question.sample.into();
        }
        body
    }

    /// Gives up one thing that the server's `objection` may be to. Returns false if nothing is left to.
    pub fn adapt(&mut self, objection: &str, question: &Question) -> bool {
        let objection = objection.to_lowercase();
        let quirks = [
            (&mut self.wants_completion_tokens, &["max_completion_tokens"][..]),
            (&mut self.refuses_temperature, &["temperature"]),
            (&mut self.refuses_seed, &["seed"]),
            (&mut self.refuses_system, &["system role", "'system'"]),
        ];
        for (quirk, signs) in quirks {
            if !*quirk && signs.iter().any(|sign| objection.contains(sign)) {
                *quirk = true;
                return true;
            }
        }
        // Servers refuse a schema in too many wordings to list.
        question.schema.as_ref().is_some_and(|schema| self.refused_schemas.insert(schema.clone()))
    }
}
