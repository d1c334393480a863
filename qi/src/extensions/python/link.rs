//! Requests from any thread to the one that runs Python, and the wait for their answers.
//!
//! The waiting thread never takes the interpreter's lock, so a handler that blocks cannot keep it
//! from an abort.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::backend::engine::hooks::HookName;
use crate::backend::engine::{Engine, Job, Run};
use crate::base::{Abort, runtime};
use crate::protocol::Halt;
use crate::tools::Workspace;

/// A request that was under way may go on for this long after an abort.
const GRACE_TO_STOP: Duration = Duration::from_millis(60);
/// A request that reports an abort may take this long.
const GRACE_TO_REPORT: Duration = Duration::from_secs(1);

thread_local! {
    /// This is set on the interpreter's thread, which must not wait for itself.
    pub static IS_INTERPRETER: Cell<bool> = const { Cell::new(false) };
}

pub enum Reply {
    Update(String),
    Done(Result<Value, String>),
}

#[derive(Clone)]
pub struct Caller {
    pub abort: Abort,
    /// For a tool: the run that called it, and the files that it may use.
    pub run: Option<(Run, Workspace)>,
    replies: mpsc::UnboundedSender<Reply>,
}

#[derive(Default)]
pub struct Link {
    pub engine: OnceLock<Engine>,
    /// Where a byte wakes the event loop.
    pub wake_socket: Mutex<Option<Box<dyn Write + Send>>>,
    pub outbox: Mutex<Vec<String>>,
    /// Python's own calls that it may cancel.
    pub cancels: Mutex<HashMap<u64, Abort>>,
    /// What is offered for drawing, as `kind:name`.
    pub offers: Mutex<HashSet<String>>,
    /// Python's handlers are listed by rank, for the events that extensions raise themselves.
    pub handlers: Mutex<Vec<(HookName, super::hooks::Handler)>>,
    count: AtomicU64,
    callers: Mutex<HashMap<u64, Caller>>,
    /// Requests that were given up on and have not answered since.
    abandoned: Mutex<HashSet<u64>>,
    signals: Mutex<Vec<(u64, Abort)>>,
}

/// How to wait for one request.
#[derive(Default)]
pub struct Wait<'a> {
    pub run: Option<(Run, Workspace)>,
    pub progress: Option<&'a dyn Fn(&str)>,
    pub limit: Option<Duration>,
}

impl Link {
    pub fn engine(&self) -> &Engine {
        self.engine.get().expect("the engine is set before Python starts")
    }

    fn post(&self, request: &Value) {
        self.outbox.lock().push(request.to_string());
        // A full socket means that the loop has been woken already.
        let _ = self.wake_socket.lock().as_mut().map(|wake_socket| wake_socket.write(b"!"));
    }

    pub fn caller(&self, request: u64) -> Option<Caller> {
        self.callers.lock().get(&request).cloned()
    }

    /// The job that a call from Python belongs to. A background task that outlives its request
    /// joins the present one.
    pub fn job(&self, request: u64) -> Job {
        let engine = self.engine();
        self.caller(request).filter(|caller| !caller.abort.is_cancelled()).map_or_else(
            || engine.job(),
            |caller| Job { engine: engine.clone(), abort: caller.abort },
        )
    }

    pub fn reply(&self, request: u64, reply: Reply) {
        if matches!(reply, Reply::Done(_)) {
            self.abandoned.lock().remove(&request);
        }
        if let Some(caller) = self.callers.lock().get(&request) {
            let _ = caller.replies.send(reply);
        }
    }

    /// Whether the event loop seems to be held up by a handler.
    pub fn is_stuck(&self) -> bool {
        !self.abandoned.lock().is_empty()
    }

    pub fn is_abandoned(&self, request: u64) -> bool {
        self.abandoned.lock().contains(&request)
    }

    /// The number by which Python knows an abort. 0 is one that has fired.
    pub fn signal(self: &Arc<Self>, abort: &Abort) -> u64 {
        let mut signals = self.signals.lock();
        match signals.iter().find(|(_, known)| known == abort) {
            _ if abort.is_cancelled() => 0,
            Some((number, _)) => *number,
            None => {
                let number = self.count.fetch_add(1, Ordering::Relaxed) + 1;
                let link = self.clone();
                let abort = abort.clone();
                signals.push((number, abort.clone()));
                runtime::handle().spawn(async move {
                    abort.cancelled().await;
                    link.signals.lock().retain(|(known, _)| *known != number);
                    link.post(&json!({"op": "abort", "id": 0, "signal": number}));
                });
                number
            }
        }
    }

    pub fn has_fired(&self, signal: u64) -> bool {
        self.signals.lock().iter().all(|(number, abort)| *number != signal || abort.is_cancelled())
    }

    pub fn ask(self: &Arc<Self>, op: &str, data: Value, abort: &Abort) -> Result<Value> {
        self.ask_and(op, data, abort, Wait::default())
    }

    pub fn ask_and(
        self: &Arc<Self>,
        op: &str,
        mut request: Value,
        abort: &Abort,
        wait: Wait<'_>,
    ) -> Result<Value> {
        let id = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        request["op"] = op.into();
        request["id"] = id.into();
        request["signal"] = self.signal(abort).into();
        // Python caused this, by renaming the session for example. It hears of it when it is free
        // again.
        if IS_INTERPRETER.get() {
            self.post(&request);
            return Ok(Value::Null);
        }
        let (replies, mut receiver) = mpsc::unbounded_channel();
        self.callers
            .lock()
            .insert(id, Caller { abort: abort.clone(), run: wait.run.clone(), replies });
        let is_shutdown_while_stuck = request["event"] == "session_shutdown" && self.is_stuck();
        let grace = match abort.is_cancelled() {
            true if self.is_stuck() && !is_shutdown_while_stuck => Duration::ZERO,
            true => GRACE_TO_REPORT,
            false => GRACE_TO_STOP,
        };
        if is_shutdown_while_stuck {
            super::interpreter::run_beside(request.to_string())
        } else {
            self.post(&request)
        }
        let answer = Self::wait(&mut receiver, abort, grace, &wait);
        if answer.is_none() {
            let interrupts = abort.is_cancelled() && !self.is_stuck();
            self.abandoned.lock().insert(id);
            self.post(&json!({"op": "cancel", "id": 0, "request": id}));
            if interrupts {
                super::interpreter::interrupt();
                // If that frees the loop, the events that report the abort get their full time.
                Self::wait(&mut receiver, abort, GRACE_TO_STOP, &Wait::default());
            }
        }
        self.callers.lock().remove(&id);
        let Some(answer) = answer else { bail!(Halt::aborted()) };
        answer.map_err(|message| anyhow!(message))
    }

    fn wait(
        replies: &mut mpsc::UnboundedReceiver<Reply>,
        abort: &Abort,
        grace: Duration,
        wait: &Wait<'_>,
    ) -> Option<Result<Value, String>> {
        let mut deadline = wait.limit.map(|limit| tokio::time::Instant::now() + limit);
        loop {
            let reply = match deadline {
                Some(deadline) => runtime::block_on(async {
                    tokio::time::timeout_at(deadline, replies.recv()).await
                })
                .ok()?,
                None => runtime::wait(abort, replies.recv()).flatten(),
            };
            match reply {
                Some(Reply::Done(answer)) => return Some(answer),
                Some(Reply::Update(text)) => {
                    if let Some(progress) = wait.progress {
                        progress(&text);
                    }
                }
                None => deadline = Some(tokio::time::Instant::now() + grace),
            }
        }
    }
}

/// A text argument of a call from Python, which is empty if it was not given.
pub fn word<'a>(args: &'a Value, key: &str) -> &'a str {
    args[key].as_str().unwrap_or_default()
}
