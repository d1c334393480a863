//! JSON-RPC 2.0 with one message on each line, as ACP speaks it in both directions.

use std::collections::HashMap;
use std::io::{BufRead, BufWriter, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::SurrogateJoiner;

/// The longest line that is read.
const LINE_LIMIT: u64 = 64 << 20;

/// Replaces `line` with the next line, and returns whether there was one. Of a longer line, the
/// first `limit` bytes are kept and the rest is skipped.
pub fn read_line(input: &mut impl BufRead, limit: u64, line: &mut Vec<u8>) -> bool {
    line.clear();
    let Ok(length @ 1..) = input.take(limit).read_until(b'\n', line) else { return false };
    if length as u64 == limit && !line.ends_with(b"\n") {
        let _ = input.skip_until(b'\n');
    }
    true
}

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: i64,
    pub message: String,
}

impl Error {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const NO_METHOD: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const SIGN_IN: i64 = -32000;
    pub const NOT_FOUND: i64 = -32002;

    pub fn new(code: i64, message: impl std::fmt::Display) -> Self {
        Self { code, message: format!("{message:#}") }
    }
}

pub type Answer = Result<Value, Error>;

/// A request, or with no `id` a notification.
pub struct Call {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

/// One end of a connection. A failed write is dropped, since the reader learns of a closed
/// connection too.
pub struct Peer {
    output: Mutex<BufWriter<Box<dyn Write + Send>>>,
    next_id: AtomicU64,
    /// This is `None` once the other end has closed.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>,
}

impl Peer {
    pub fn new(output: Box<dyn Write + Send>) -> Self {
        let output = Mutex::new(BufWriter::with_capacity(1 << 16, output));
        Self { output, next_id: AtomicU64::new(1), waiting: Mutex::new(Some(HashMap::new())) }
    }

    /// Queues a whole message, as [`Self::notify`] does.
    pub fn write(&self, message: &impl Serialize) {
        let mut output = self.output.lock();
        let _ = serde_json::to_writer(&mut *output, message);
        let _ = output.write_all(b"\n");
    }

    pub fn flush(&self) {
        let _ = self.output.lock().flush();
    }

    /// Goes out with the next request, response or [`Self::flush`].
    pub fn notify(&self, method: &str, params: impl Serialize) {
        #[derive(Serialize)]
        struct Notification<'a, T> {
            jsonrpc: &'a str,
            method: &'a str,
            params: T,
        }
        self.write(&Notification { jsonrpc: "2.0", method, params });
    }

    pub fn respond(&self, id: &Value, answer: Answer) {
        let mut message = json!({"jsonrpc": "2.0", "id": id});
        match answer {
            Ok(result) => message["result"] = result,
            Err(error) => message["error"] = json!(error),
        }
        self.write(&message);
        self.flush();
    }

    /// The receiver fails if the connection closes before the answer comes.
    pub fn request(&self, method: &str, params: Value) -> oneshot::Receiver<Answer> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = oneshot::channel();
        if let Some(waiting) = self.waiting.lock().as_mut() {
            waiting.insert(id, sender);
        }
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params;
        self.write(&message);
        self.flush();
        receiver
    }

    /// Reads to the end of `input`. Answers go to whoever asked; calls, and lines that are no
    /// messages, to `handle`.
    pub fn listen(&self, input: impl BufRead, mut handle: impl FnMut(Result<Call, Error>)) {
        self.read(input, |call, _| {
            handle(call);
            None
        });
    }

    /// The same for a program that prints banners and logs among its messages. Those are passed
    /// over, but a message that cannot be read would leave a hole in what it says, so it ends the
    /// reading and is returned.
    pub fn listen_among_noise(
        &self,
        input: impl BufRead,
        mut handle: impl FnMut(Call),
    ) -> Option<Error> {
        self.read(input, |call, line| {
            let is_message =
                || line.starts_with(b"{") && memchr::memmem::find(line, b"\"jsonrpc\"").is_some();
            let is_lost = |error: &Error| {
                line.len() as u64 == LINE_LIMIT || (error.code == Error::PARSE && is_message())
            };
            call.map(&mut handle).err().filter(is_lost)
        })
    }

    fn read(
        &self,
        mut input: impl BufRead,
        mut handle: impl FnMut(Result<Call, Error>, &[u8]) -> Option<Error>,
    ) -> Option<Error> {
        let mut line = Vec::new();
        let mut failure = None;
        let mut joiner = SurrogateJoiner::default();
        while failure.is_none() && read_line(&mut input, LINE_LIMIT, &mut line) {
            if line.len() as u64 == LINE_LIMIT && !line.ends_with(b"\n") {
                failure = handle(
                    Err(Error::new(Error::INVALID_REQUEST, "a message may be 64 MiB at most")),
                    &line,
                );
            } else if !line.trim_ascii().is_empty() {
                failure =
                    self.sort(&line, &mut joiner).transpose().and_then(|call| handle(call, &line));
            }
        }
        self.waiting.lock().take();
        failure
    }

    fn sort(&self, line: &[u8], joiner: &mut SurrogateJoiner) -> Result<Option<Call>, Error> {
        let line = str::from_utf8(line).map_err(|error| Error::new(Error::PARSE, error))?;
        let message: Value =
            joiner.repair(line).parse().map_err(|error| Error::new(Error::PARSE, error))?;
        let Value::Object(mut message) = message else {
            return Err(Error::new(Error::INVALID_REQUEST, "a message must be an object"));
        };
        let id = message.remove("id").filter(|id| !id.is_null());
        let answer =
            match (message.remove("method"), message.remove("result"), message.remove("error")) {
                (Some(Value::String(method)), ..) => {
                    return Ok(Some(Call {
                        id,
                        method,
                        params: message.remove("params").unwrap_or_default(),
                    }));
                }
                (None, _, Some(error)) if !error.is_null() => {
                    let words = [&error["message"], &error["data"], &error["data"]["details"]];
                    let words: Vec<_> = words.into_iter().filter_map(Value::as_str).collect();
                    Err(Error::new(
                        error["code"].as_i64().unwrap_or(Error::INTERNAL),
                        words.join(": "),
                    ))
                }
                (None, Some(result), _) => Ok(result),
                _ => {
                    return Err(Error::new(
                        Error::INVALID_REQUEST,
                        "a message needs a method, a result or an error",
                    ));
                }
            };
        let asker = id.and_then(|id| self.waiting.lock().as_mut()?.remove(&id.as_u64()?));
        asker.map(|asker| asker.send(answer));
        Ok(None)
    }
}
