//! A session in another process, which speaks the same protocol. Its messages pass through in their
//! order, and only its own requests are numbered anew. It ends, with all that it started, when its
//! stdin does.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Route, Server, failed};
use crate::base::rpc::{Call, Error, Peer};
use crate::base::{Abort, runtime};

struct Relay {
    client: Arc<Peer>,
    /// This is `None` once the session is closed.
    stdin: Mutex<Option<ChildStdin>>,
    /// The client's requests that it has not answered; `None` once it has ended.
    unanswered: Mutex<Option<Vec<Value>>>,
    closed: Abort,
}

/// Passes on the request that opens the session, and then all that the process says.
pub fn run(server: &Arc<Server>, mut command: Command, opening: Call) -> Result<(), Error> {
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = started
        .map_err(|error| failed(format_args!("cannot start the session's process: {error}")))?;
    let mut output =
        BufReader::with_capacity(64 << 10, child.stdout.take().expect("stdout is piped"));
    let client = server.client.clone();
    let stdin = Mutex::new(child.stdin.take());
    let relay = Arc::new(Relay {
        client,
        stdin,
        unanswered: Mutex::new(Some(Vec::new())),
        closed: Abort::new(),
    });
    let mut opening_id = opening.id.clone();
    let asked_for = opening.params["sessionId"].clone();
    relay.call(opening);
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();
        match (message.get("id"), message["method"].as_str()) {
            (Some(id), Some(method)) => relay.ask(id.clone(), method, message["params"].clone()),
            (Some(id), None) => {
                if opening_id.take_if(|opening| opening == id).is_some() {
                    let name = message
                        .get("result")
                        .and_then(|result| result["sessionId"].as_str().or(asked_for.as_str()));
                    match name {
                        Some(name) => server.admit(name, relay.clone()),
                        None => {
                            relay.close();
                        }
                    }
                }
                if let Some(ids) = &mut *relay.unanswered.lock() {
                    ids.retain(|open| open != id);
                }
                relay.client.write(&message);
            }
            (None, Some(_)) => relay.client.write(&message),
            (None, None) => {}
        }
        if !output.buffer().contains(&b'\n') {
            relay.client.flush();
        }
    }
    relay.close();
    let _ = child.wait();
    let unanswered = relay.unanswered.lock().take();
    for id in unanswered.iter().flatten() {
        relay.refuse(id);
    }
    relay.closed.cancel();
    Ok(())
}

impl Relay {
    fn send(&self, message: &Value) {
        // The end of its output tells of a process that has gone.
        let _ = self
            .stdin
            .lock()
            .as_mut()
            .map(|stdin| stdin.write_all(format!("{message}\n").as_bytes()));
    }

    fn ask(self: &Arc<Self>, id: Value, method: &str, params: Value) {
        let relay = self.clone();
        let response = self.client.request(method, params);
        std::thread::spawn(move || {
            if let Some(Ok(answer)) = runtime::wait(&relay.closed, response) {
                relay.send(&json!({"jsonrpc": "2.0", "id": id, "result": answer.ok()}));
            }
        });
    }

    fn refuse(&self, id: &Value) {
        self.client
            .respond(id, Err(failed("the session's process has ended; load the session again")));
    }
}

impl Route for Relay {
    fn call(&self, Call { id, method, params }: Call) {
        let mut message = json!({"jsonrpc": "2.0", "method": method});
        message["params"] = params;
        if let Some(id) = id {
            if self.unanswered.lock().as_mut().map(|ids| ids.push(id.clone())).is_none() {
                return self.refuse(&id);
            }
            message["id"] = id;
        }
        self.send(&message);
    }

    fn close(&self) -> Abort {
        self.stdin.lock().take();
        self.closed.clone()
    }
}
