//! What a server's response means.

use std::time::{Duration, SystemTime};

use serde_json::Value;

/// How llama.cpp, vLLM, OpenAI and others say that a prompt doesn't fit.
const TOO_LONG: [&str; 10] = [
    "exceed_context_size",
    "context size",
    "context length",
    "context_length",
    "context window",
    "prompt is too long",
    "input is too long",
    "maximum model length",
    "exceeds the maximum number of tokens",
    "reduce the length",
];
/// How those that reserve room for the reply say that it counted.
const COUNTS_REPLY: [&str; 4] = ["in the completion", "max_tokens", "max_completion_tokens", "output tokens"];
const SCHEMA: [&str; 3] = ["response_format", "schema", "grammar"];

pub struct Response {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: Vec<u8>,
}

pub struct Completion {
    pub text: String,
    pub is_cut_off: bool,
    pub prompt_tokens: Option<u64>,
    pub reply_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// `counts_reply` says that a lower cap on the reply may make the prompt fit.
    TooLong {
        counts_reply: bool,
    },
    /// The request may pass in another form.
    Form,
    /// It may pass later.
    Passing,
    Lasting,
}

pub struct Refusal {
    pub status: u16,
    pub cause: Cause,
    /// The server's own words, which may repeat a secret.
    pub message: String,
}

pub enum Meaning {
    Completion(Completion),
    Refusal(Refusal),
    /// Whatever answered is no chat endpoint.
    Foreign(&'static str),
}

impl Response {
    pub fn meaning(&self) -> Meaning {
        let json = serde_json::from_slice::<Value>(&self.body).ok();
        if !(200..300).contains(&self.status) {
            return Meaning::Refusal(self.refusal(self.status, json.as_ref()));
        }
        let Some(json) = json else { return Meaning::Foreign("is not JSON") };
        match completion(&json) {
            Some(completion) => Meaning::Completion(completion),
            // Gateways that have already sent their status put the real one in the body.
            None if !json["error"].is_null() => {
                let code = json["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
                Meaning::Refusal(self.refusal(code.unwrap_or(self.status), Some(&json)))
            }
            None => Meaning::Foreign("is no chat completion"),
        }
    }

    fn refusal(&self, status: u16, json: Option<&Value>) -> Refusal {
        let whole = json.map_or_else(|| String::from_utf8_lossy(&self.body).into(), Value::to_string);
        let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
        let message = places.iter().find_map(|place| json?.pointer(place)?.as_str()).unwrap_or(&whole);
        let lower = whole.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let cause = match status {
            413 => Cause::TooLong { counts_reply: false },
            200 | 400 | 422 | 500 if says(&TOO_LONG) => Cause::TooLong { counts_reply: says(&COUNTS_REPLY) },
            400 | 422 | 501 => Cause::Form,
            500 if says(&SCHEMA) => Cause::Form,
            429 if says(&["insufficient_quota"]) => Cause::Lasting,
            408 | 429 | 500..600 => Cause::Passing,
            _ => Cause::Lasting,
        };
        Refusal { status, cause, message: message.into() }
    }

    /// What `Retry-After` asks for, in seconds or as a date.
    pub fn wait(&self, now: SystemTime) -> Option<Duration> {
        let text = self.retry_after.as_deref()?.trim();
        match text.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => {
                Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
            }
            _ => Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default()),
        }
    }
}

fn completion(json: &Value) -> Option<Completion> {
    let choice = &json["choices"][0];
    // A model that spent all its tokens on reasoning has no content.
    let text = match choice["message"].as_object()?.get("content") {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(parts)) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        _ => String::new(),
    };
    let count = |name: &str| json["usage"][name].as_u64().filter(|count| *count > 0);
    Some(Completion {
        text,
        is_cut_off: choice["finish_reason"] == "length",
        prompt_tokens: count("prompt_tokens"),
        reply_tokens: count("completion_tokens"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let wait =
            |text: &str| Response { status: 429, retry_after: Some(text.into()), body: vec![] }.wait(now);
        assert_eq!(wait(" 7"), Some(Duration::from_secs(7)));
        assert_eq!(wait("0.5"), Some(Duration::from_millis(500)));
        assert_eq!(wait("Thu, 01 Jan 1970 00:01:30 GMT"), Some(Duration::from_secs(30)));
        assert_eq!(wait("Thu, 01 Jan 1970 00:00:30 GMT"), Some(Duration::ZERO));
        assert_eq!(wait("1e99"), Some(Duration::MAX));
        assert_eq!([wait("-1"), wait("NaN"), wait("soon")], [None; 3]);
    }
}
