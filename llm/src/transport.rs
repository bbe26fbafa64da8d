//! Gets one request answered over HTTP: time-outs, retries, and errors that fit on a line.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::blocking::RequestBuilder;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Url, redirect};
use serde_json::Value;
use vali_exec::KEY_VARIABLE;

use crate::address;
use crate::response::{Cause, Completion, Meaning, Refusal, Response};
use crate::secrets::Secrets;

const ATTEMPTS: u32 = 6;
/// It doubles with each attempt.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY: usize = 8 << 20;
const POLL: Duration = Duration::from_millis(20);
/// In characters, of what a server says.
const LONGEST_QUOTE: usize = 300;

/// Says whether the reply is still worth waiting for.
pub type IsWanted<'a> = &'a dyn Fn() -> bool;

pub struct Transport {
    http: reqwest::blocking::Client,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
    timeout: Duration,
    /// The URL as it may be shown.
    pub name: String,
}

/// Why no response came.
enum Failure {
    Unreachable(String),
    Broken(String),
    TimedOut,
    TooLarge,
}

impl Transport {
    pub fn new(endpoint: &str, timeout: Duration) -> Result<Transport> {
        let url = address::completions(endpoint)?;
        let key = std::env::var_os(KEY_VARIABLE);
        let secrets = Secrets::new(key.as_ref().map(|key| key.to_string_lossy()).as_deref(), &url);
        let name = secrets.hide(&address::bare(&url));
        let json = HeaderValue::from_static("application/json");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, json.clone()), (ACCEPT, json)]);
        headers.extend(secrets.authorization()?.map(|value| (AUTHORIZATION, value)));

        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::blocking::Client::builder()
            .user_agent(concat!("vali/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if address::is_local(&url) {
            builder = builder.no_proxy();
            // Loading the system's certificates fails where there are none, as in small containers.
            if url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        let http = builder.build().map_err(|error| anyhow!("cannot use {name}: {}", root_cause(error)))?;
        Ok(Transport { http, url, headers, secrets, timeout, name })
    }

    /// Tries again while the trouble may pass. A refusal that comes back is one of the request itself.
    pub fn complete(&self, body: &Value, is_wanted: IsWanted) -> Result<Result<Completion, Refusal>> {
        let (name, mut attempt) = (&self.name, 1);
        loop {
            let (trouble, asked) = match self.post(body, is_wanted)? {
                Ok(response) => match response.meaning() {
                    Meaning::Completion(completion) => {
                        let text = self.secrets.hide_distinctive(&completion.text);
                        return Ok(Ok(Completion { text, ..completion }));
                    }
                    Meaning::Refusal(refusal) if refusal.cause == Cause::Passing => {
                        (self.describe(&refusal), response.wait(SystemTime::now()))
                    }
                    Meaning::Refusal(refusal) => return Ok(Err(refusal)),
                    Meaning::Foreign(what) => {
                        bail!("the reply of {name} {what}; check that --endpoint is an OpenAI-compatible API")
                    }
                },
                Err(Failure::Broken(cause)) => {
                    (format!("the connection to {name} broke: {}", self.quote(&cause)), None)
                }
                Err(Failure::Unreachable(cause)) => {
                    bail!("cannot connect to {name}: {}; check the server and --endpoint", self.quote(&cause))
                }
                Err(Failure::TimedOut) => bail!(
                    "{name} did not reply within {} s; allow more with --model-timeout",
                    self.timeout.as_secs_f64()
                ),
                Err(Failure::TooLarge) => bail!("the reply of {name} is over {} MiB", MAX_BODY >> 20),
            };
            ensure!(attempt < ATTEMPTS, "{trouble} (tried {ATTEMPTS} times)");
            let backing_off =
                FIRST_PAUSE.mul_f64(f64::from(1 << (attempt - 1)) * (1.0 + fastrand::f64() / 4.0));
            let wait = asked.unwrap_or(backing_off);
            ensure!(
                wait <= LONGEST_WAIT,
                "{trouble}; it asks for a wait of {} s, and vali waits at most {}",
                wait.as_secs(),
                LONGEST_WAIT.as_secs()
            );
            let started = Instant::now();
            while started.elapsed() < wait {
                check(is_wanted)?;
                std::thread::sleep(POLL);
            }
            attempt += 1;
        }
    }

    /// A blocking request can't be stopped, so it has a thread, which ends at the time-out if left behind.
    fn post(&self, body: &Value, is_wanted: IsWanted) -> Result<Result<Response, Failure>> {
        check(is_wanted)?;
        let request = self.http.post(self.url.clone()).headers(self.headers.clone());
        let request = request.timeout(self.timeout).body(body.to_string());
        let (sender, receiver) = mpsc::channel();
        let started = Instant::now();
        std::thread::Builder::new()
            .spawn(move || _ = sender.send(exchange(request)))
            .context("cannot start a thread")?;
        loop {
            match receiver.recv_timeout(POLL) {
                Ok(Ok(response)) => return Ok(Ok(response)),
                _ if started.elapsed() >= self.timeout => return Ok(Err(Failure::TimedOut)),
                Ok(failure) => return Ok(failure),
                Err(RecvTimeoutError::Timeout) => check(is_wanted)?,
                Err(RecvTimeoutError::Disconnected) => bail!("the request to {} was lost", self.name),
            }
        }
    }

    pub fn describe(&self, refusal: &Refusal) -> String {
        let said =
            Some(self.quote(&refusal.message)).filter(|said| !said.is_empty() && !said.starts_with('<'));
        let said = said.map(|said| format!(": {}", said.trim_end_matches('.'))).unwrap_or_default();
        let start = format!("{} answered with status {}", self.name, refusal.status);
        match refusal.status {
            300..=399 => {
                format!("{start}, a redirect, which vali doesn't follow; give the final URL as --endpoint")
            }
            // Servers repeat a part of the key here.
            401 if self.secrets.has_key() => format!("{start}: it refuses the key in {KEY_VARIABLE}"),
            401 => format!("{start}: it wants a key; set {KEY_VARIABLE}"),
            403 => format!("{start}{said}; check {KEY_VARIABLE}"),
            404 | 405 => format!("{start}{said}; check --endpoint and the model's name"),
            _ => format!("{start}{said}"),
        }
    }

    /// Another's words as one short line, without secrets.
    fn quote(&self, text: &str) -> String {
        let text = self.secrets.hide(text);
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let line = Vec::from_iter(words).join(" ");
        line.char_indices().nth(LONGEST_QUOTE).map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
    }
}

fn check(is_wanted: IsWanted) -> Result<()> {
    ensure!(vali_exec::interrupted().is_none(), "interrupted");
    ensure!(is_wanted(), "the model's reply was no longer wanted");
    Ok(())
}

fn exchange(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().map_err(|error| match error.is_connect() || error.is_builder() {
        true => Failure::Unreachable(root_cause(error.without_url())),
        false => Failure::Broken(root_cause(error.without_url())),
    })?;
    let status = response.status().as_u16();
    let retry_after =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(String::from);
    let mut body = Vec::new();
    response
        .take(MAX_BODY as u64 + 1)
        .read_to_end(&mut body)
        .map_err(|error| Failure::Broken(root_cause(error)))?;
    if body.len() > MAX_BODY { Err(Failure::TooLarge) } else { Ok(Response { status, retry_after, body }) }
}

/// The outer layers say only that a request failed.
fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
