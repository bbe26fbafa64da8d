//! A stand-in for a language model's server, on 127.0.0.1. A test decides its responses, and reads its requests.
//! The end-to-end tests use this file too.

// Neither of the two test crates uses all of it.
#![allow(dead_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

// These replies were recorded from llama-server, running SmolLM2-1.7B-Instruct.
pub const WHOLE: &str = include_str!("whole.json");
pub const CUT_OFF: &str = include_str!("cut-off.json");
pub const CONSTRAINED: &str = include_str!("constrained.json");
pub const TOO_LONG: &str = include_str!("too-long.json");

#[derive(Clone)]
pub enum Response {
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// The connection closes before any response.
    HangUp,
    /// The connection closes in the middle of the body.
    Torn,
    /// The connection stays open, and no response comes.
    Silence,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Response {
        Response::Http { status, headers: Vec::new(), body: body.to_string() }
    }

    /// A recorded reply, with this as what the model wrote.
    pub fn says(text: impl ToString) -> Response {
        Self::rewritten(WHOLE, text)
    }

    /// Like [`Response::says`], for a reply that reached its limit of tokens.
    pub fn cut_off(text: impl ToString) -> Response {
        Self::rewritten(CUT_OFF, text)
    }

    fn rewritten(recorded: &str, text: impl ToString) -> Response {
        let mut reply: Value = serde_json::from_str(recorded).unwrap();
        reply["choices"][0]["message"]["content"] = text.to_string().into();
        Response::new(200, reply)
    }

    pub fn error(status: u16, message: &str) -> Response {
        Response::new(status, json!({ "error": { "message": message } }))
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Response {
        if let Response::Http { headers, .. } = &mut self {
            headers.push((name, value.into()));
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
}

/// The text of all the messages in a request's body.
pub fn prompt(body: &Value) -> String {
    let messages = body["messages"].as_array().unwrap().iter();
    messages.map(|message| message["content"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

/// A server on a thread of this process. It serves until it is dropped.
pub struct Endpoint {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    is_closed: Arc<AtomicBool>,
}

impl Endpoint {
    /// `respond` is given the body of each request, one at a time.
    pub fn new(mut respond: impl FnMut(&Value) -> Response + Send + 'static) -> Endpoint {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint {
            address: listener.local_addr().unwrap(),
            requests: Arc::default(),
            is_closed: Arc::default(),
        };
        let requests = Arc::clone(&endpoint.requests);
        let is_closed = Arc::clone(&endpoint.is_closed);
        std::thread::spawn(move || {
            let mut silent = Vec::new();
            for stream in listener.incoming().flatten().take_while(|_| !is_closed.load(Ordering::SeqCst)) {
                let Ok(request) = read(&stream) else { continue };
                requests.lock().unwrap().push(request.clone());
                match respond(&request.body) {
                    Response::Http { status, headers, body } => write(&stream, status, &headers, &body, 0),
                    Response::Torn => write(&stream, 200, &[], &WHOLE[..20], WHOLE.len() - 20),
                    Response::HangUp => {}
                    Response::Silence => silent.push(stream),
                }
            }
        });
        endpoint
    }

    /// A server that gives these responses in turn, and then the last one again and again.
    pub fn replaying(responses: impl Into<Vec<Response>>) -> Endpoint {
        let mut responses = responses.into();
        Endpoint::new(move |_| if responses.len() > 1 { responses.remove(0) } else { responses[0].clone() })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().into_iter().map(|request| request.body).collect()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // This wakes the thread that is waiting for a connection.
        let _ = TcpStream::connect(self.address);
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Request {
        path: head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().into(),
        authorization: header("authorization"),
        body: serde_json::from_slice(&body)?,
    })
}

/// Writes a response whose head announces `missing` more bytes than its body has. A failure to write is ignored,
/// since a client may leave before the end.
fn write(mut stream: &TcpStream, status: u16, headers: &[(&str, String)], body: &str, missing: usize) {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = body.len() + missing;
    let head =
        format!("HTTP/1.1 {status} Status\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}");
    let _ = stream.write_all(format!("{head}\r\n{body}").as_bytes());
}
