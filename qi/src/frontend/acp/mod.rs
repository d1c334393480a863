//! `--mode acp`: qi as an agent of the Agent Client Protocol, version 1.
//!
//! One thread reads the client's calls and routes them. Each session has an engine and a thread of
//! its own, so a slow one holds up neither the others nor a cancel.

mod cards;
mod diff;
mod endings;
mod listing;
mod opening;
mod options;
mod prompt;
mod relay;
mod session;
mod sign_in;
mod updates;
mod wire;

use std::collections::HashMap;
use std::io::{BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::sign_in::SIGN_IN_WORD;
use crate::base::rpc::{Call, Error, Peer};
use crate::base::{Abort, runtime};
use crate::config::{Config, Environment, Options};
use crate::protocol::Connection;
use crate::session::SessionChoice;

/// How long sessions get to save their work when they are closed.
const GRACE: Duration = Duration::from_millis(2500);

/// Where a session runs.
pub enum Placement {
    /// It runs in this process, behind this connection.
    Here(Connection),
    /// It runs in another agent, which this command starts.
    Apart(std::process::Command),
}

pub type Place = Box<dyn Fn(Config, SessionChoice) -> anyhow::Result<Placement> + Send + Sync>;

/// What every session starts from.
pub struct Startup {
    pub env: Arc<Environment>,
    pub options: Options,
    pub choice: SessionChoice,
    pub place: Place,
    /// A signal fires this.
    pub closing: Abort,
}

/// An open session, wherever it runs. Its methods return without waiting for the work that they
/// start.
trait Route: Send + Sync {
    /// Takes a call, and sees to it that a request gets its answer.
    fn call(&self, call: Call);

    /// Ends the session. The token fires once its file is free.
    fn close(&self) -> Abort;
}

struct Server {
    startup: Startup,
    client: Arc<Peer>,
    sessions: Mutex<HashMap<String, Arc<dyn Route>>>,
    /// This fires when the client has gone, or on a signal.
    ending: Abort,
    threads: Mutex<usize>,
    thread_ended: Condvar,
}

/// Serves one client until its input ends or `startup.closing` fires.
pub fn serve(startup: Startup, input: Box<dyn Read + Send>, output: Box<dyn Write + Send>) {
    let server = Arc::new(Server {
        ending: startup.closing.child_token(),
        startup,
        client: Arc::new(Peer::new(output)),
        sessions: Mutex::default(),
        threads: Mutex::default(),
        thread_ended: Condvar::new(),
    });
    let reader = server.clone();
    std::thread::spawn(move || {
        reader.client.listen(BufReader::with_capacity(64 << 10, input), |call| match call {
            Ok(call) => reader.route(call),
            Err(error) => reader.client.respond(&Value::Null, Err(error)),
        });
        reader.ending.cancel();
    });
    runtime::block_on(server.ending.cancelled());
    let sessions = std::mem::take(&mut *server.sessions.lock());
    for session in sessions.values() {
        session.close();
    }
    server.thread_ended.wait_while_for(&mut server.threads.lock(), |threads| *threads > 0, GRACE);
}

impl Server {
    fn route(self: &Arc<Self>, call: Call) {
        let session =
            call.params["sessionId"].as_str().and_then(|id| self.sessions.lock().get(id).cloned());
        let Some(id) = call.id.clone() else {
            if call.method == "session/cancel"
                && let Some(session) = session
            {
                session.call(call);
            }
            return;
        };
        let answer = match (call.method.as_str(), session) {
            ("initialize", _) => Ok(introduction(&call.params)),
            ("authenticate", _) => sign_in::authenticate(&self.startup, &call.params),
            ("session/list", _) => listing::page(&self.startup, &call.params),
            ("session/new" | "session/load" | "session/resume", _) => {
                return self.spawn(move |server| {
                    opening::open(server, &id, call)
                        .unwrap_or_else(|error| server.client.respond(&id, Err(error)))
                });
            }
            ("session/prompt" | "session/set_config_option", Some(session)) => {
                return session.call(call);
            }
            ("session/close", Some(_)) => {
                let closed = self.close(call.params["sessionId"].as_str().unwrap_or_default());
                return self.spawn(move |server| {
                    wait_until(closed);
                    server.client.respond(&id, Ok(json!({})));
                });
            }
            ("session/prompt" | "session/set_config_option" | "session/close", None) => {
                Err(match call.params["sessionId"].as_str() {
                    Some(name) => {
                        Error::new(Error::NOT_FOUND, format_args!("no session `{name}` is open"))
                    }
                    None => invalid("`sessionId` is missing"),
                })
            }
            (method, _) => {
                Err(Error::new(Error::NO_METHOD, format_args!("there is no method `{method}`")))
            }
        };
        self.client.respond(&id, answer);
    }

    /// Does work that the end of the process waits for.
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        *self.threads.lock() += 1;
        let server = self.clone();
        std::thread::spawn(move || {
            work(&server);
            *server.threads.lock() -= 1;
            server.thread_ended.notify_all();
        });
    }

    /// Makes a session reachable, unless it comes too late for that.
    fn admit(&self, id: &str, session: Arc<dyn Route>) {
        let mut sessions = self.sessions.lock();
        let unwanted = if self.ending.is_cancelled() {
            Some(session)
        } else {
            sessions.insert(id.into(), session)
        };
        drop(sessions);
        if let Some(session) = unwanted {
            session.close();
        }
    }

    fn close(&self, id: &str) -> Option<Abort> {
        let session = self.sessions.lock().remove(id);
        session.map(|session| session.close())
    }
}

fn wait_until(closed: Option<Abort>) {
    if let Some(closed) = closed {
        runtime::sleep(&closed, GRACE);
    }
}

/// The answer to `initialize`. Whichever version was asked for, it is 1, and the client decides
/// whether to go on.
fn introduction(params: &Value) -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": "qi", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": false, "embeddedContext": true},
            "mcpCapabilities": {"http": true, "sse": false},
            "sessionCapabilities": {
                "list": {},
                "resume": {},
                "close": {},
                "additionalDirectories": {},
            },
        },
        "authMethods": sign_in::methods(params["clientCapabilities"]["auth"]["terminal"] == true),
    })
}

fn parse<'a, T: Deserialize<'a>>(params: &'a Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(invalid)
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(Error::INVALID_PARAMS, why)
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(Error::INTERNAL, why)
}

/// The configuration that qi would have if it had been started in `cwd`.
fn configure(startup: &Startup, cwd: PathBuf, options: Options) -> Result<Config, Error> {
    let mut env = Environment::clone(&startup.env);
    env.cwd = cwd;
    Config::load(Arc::new(env), options).map_err(failed)
}
