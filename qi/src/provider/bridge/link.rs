//! One running agent: its process, and the client's end of ACP.

use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::{fatal, program};
use crate::base::process::{self, Group};
use crate::base::rpc::{self, Answer, Call, Peer};
use crate::base::{Abort, runtime, text};
use crate::config::catalog::Agent;
use crate::config::{Config, Model};
use crate::provider::{Fault, ModelError};

/// How much of the agent's stderr is kept, to explain its death.
const COMPLAINT_LIMIT: usize = 600;

/// Kills the agent, and all that it started, when dropped: some do not end when their input does.
pub struct Link {
    pub peer: Arc<Peer>,
    /// The answer to `initialize`.
    pub hello: Value,
    /// How long the agent may be silent.
    pub patience: Duration,
    /// Its working directory.
    pub room: PathBuf,
    name: String,
    group: Group,
    status: Arc<Mutex<Option<String>>>,
    complaints: Arc<Mutex<String>>,
    /// Each fires once the field above it is final.
    ended: [Abort; 2],
}

/// Hands bytes to a task, so that an agent that has stopped reading cannot block qi.
struct Outbox(UnboundedSender<Vec<u8>>);

impl Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .send(bytes.to_vec())
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link {
    /// Starts the agent and greets it. `handle` gets its calls, and returns `None` for a request
    /// that it does not know.
    pub fn open(
        config: &Config,
        agent: &Agent,
        abort: &Abort,
        mut handle: impl FnMut(&Call) -> Option<Value> + Send + 'static,
    ) -> Result<Self, ModelError> {
        let cannot_start =
            |error: io::Error| fatal(format_args!("cannot start `{}`: {error}", agent.command));
        let mut command = program::command(config, agent, abort).map_err(fatal)?;
        let (stdout, out) = io::pipe().map_err(cannot_start)?;
        let (mut stderr, err) = io::pipe().map_err(cannot_start)?;
        command.args(&agent.args).stdin(Stdio::piped()).stdout(out).stderr(err);
        let (mut child, group) = process::spawn(command).map_err(cannot_start)?;
        let (outbox, mut outgoing) = unbounded_channel::<Vec<u8>>();
        let mut link = Self {
            peer: Arc::new(Peer::new(Box::new(Outbox(outbox)))),
            hello: Value::Null,
            patience: Duration::from_millis(config.settings.retry.provider.timeout_ms),
            room: program::room(config, agent),
            name: agent.name.clone(),
            group,
            status: Arc::default(),
            complaints: Arc::default(),
            ended: Default::default(),
        };
        if link.patience.is_zero() {
            link.patience = Duration::MAX;
        }

        let stdin = child.stdin.take();
        runtime::handle().spawn(async move {
            let Some(mut stdin) = stdin else { return };
            while let Some(bytes) = outgoing.recv().await
                && stdin.write_all(&bytes).await.is_ok()
            {}
        });
        let status = link.status.clone();
        let exited = link.ended[0].clone();
        runtime::handle().spawn(async move {
            if let Ok(exit) = child.wait().await {
                status.lock().get_or_insert(exit.to_string());
            }
            // What it started may hold the pipes open.
            group.kill();
            exited.cancel();
        });
        let complaints = link.complaints.clone();
        let drained = link.ended[1].clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut buffer) {
                let mut kept = complaints.lock();
                kept.push_str(&String::from_utf8_lossy(&buffer[..length]));
                *kept = text::tail(&kept, COMPLAINT_LIMIT).to_owned();
            }
            drained.cancel();
        });
        let peer = link.peer.clone();
        let status = link.status.clone();
        std::thread::spawn(move || {
            // Held until the cause is noted, since closing it may end the agent.
            let mut stdout = BufReader::new(stdout);
            let failure = peer.listen_among_noise(&mut stdout, |call| {
                let answer = handle(&call).ok_or_else(|| {
                    rpc::Error::new(rpc::Error::NO_METHOD, "qi does not offer this")
                });
                call.id.inspect(|id| peer.respond(id, answer));
            });
            if let Some(failure) = failure {
                *status.lock() = Some(format!("qi cannot read one of its messages: {failure}"));
                group.kill();
            }
        });

        let hello = json!({
            "protocolVersion": 1,
            "clientInfo": {"name": "qi", "version": env!("CARGO_PKG_VERSION")},
            "clientCapabilities": {
                "fs": {"readTextFile": false, "writeTextFile": false},
                "terminal": false,
                "auth": {"terminal": true},
            },
        });
        link.hello = link.call("initialize", hello, abort)?;
        match &link.hello["protocolVersion"] {
            version if version == 1 => Ok(link),
            version => Err(fatal(format_args!(
                "`{}` speaks version {version} of ACP, and qi version 1",
                agent.name
            ))),
        }
    }

    /// The inner error is the agent's refusal; the outer one means that it did not answer.
    pub fn ask(&self, method: &str, params: Value, abort: &Abort) -> Result<Answer, ModelError> {
        let answer = self.peer.request(method, params);
        match runtime::wait(abort, async { timeout(self.patience, answer).await }) {
            Some(Ok(Ok(answer))) => Ok(answer),
            Some(Ok(Err(_))) => Err(self.death()),
            Some(Err(_)) => Err(self.silence()),
            None => Err(ModelError::aborted()),
        }
    }

    pub fn call(&self, method: &str, params: Value, abort: &Abort) -> Result<Value, ModelError> {
        self.ask(method, params, abort)?.map_err(|error| self.refusal(&error))
    }

    pub fn can(&self, group: &str, what: &str) -> bool {
        !matches!(self.hello["agentCapabilities"][group][what], Value::Null | Value::Bool(false))
    }

    pub fn is_alive(&self) -> bool {
        !self.ended[0].is_cancelled()
    }

    /// Why the connection has closed.
    pub fn death(&self) -> ModelError {
        let [exited, drained] = &self.ended;
        let both = async { tokio::join!(exited.cancelled(), drained.cancelled()) };
        let _ = runtime::block_on(async { timeout(Duration::from_secs(1), both).await });
        let status = self.status.lock().clone().unwrap_or_else(|| "it closed its output".into());
        let said = text::one_line(&self.complaints.lock(), COMPLAINT_LIMIT);
        let message = format!(
            "`{}` stopped ({status}){}{said}",
            self.name,
            if said.is_empty() { "" } else { ": " }
        );
        // A program that cannot even say hello will not do better next time.
        if self.hello.is_null() { fatal(message) } else { ModelError::transient(message) }
    }

    pub fn silence(&self) -> ModelError {
        ModelError::transient(format!(
            "`{}` said nothing for {}, and was stopped",
            self.name,
            text::elapsed(self.patience)
        ))
    }

    pub fn refusal(&self, error: &rpc::Error) -> ModelError {
        let name = &self.name;
        // Agents pass on the words of their model's host, under a code that says nothing.
        let relayed =
            ModelError::from_event(&Model::default(), &json!({"message": error.message})).fault;
        match relayed {
            Fault::ContextFull | Fault::QuotaSpent => {
                ModelError::new(relayed, format!("`{name}` reported: {error}"))
            }
            _ if error.code == rpc::Error::SIGN_IN => ModelError::new(
                Fault::BadKey,
                format!("`{name}` is signed out; run `qi bridge login {name}` ({error})"),
            ),
            _ => fatal(format_args!("`{name}` reported: {error}")),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.group.kill();
    }
}
