//! One live connection to a server, as blocking calls on the SDK.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientRequest, CustomRequest, ElicitRequestParams, ElicitResult, ErrorData,
    Implementation, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, NotificationContext, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::{broadcast, oneshot};
use tokio::time::timeout;

use super::declaration::Address;
use super::http::{self, MESSAGE_LIMIT};
use crate::base::{Abort, process, runtime, text};
use crate::provider::Network;
use crate::tools::shell::Shell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Progress puts a request's timeout off, but no further than this.
const LONGEST_REQUEST: Duration = Duration::from_secs(3600);
/// How long a server gets for a ping, or for each step of leaving.
const GRACE: Duration = Duration::from_millis(500);
const PAGE_LIMIT: usize = 1000;

/// Whoever waits for a request.
pub struct Caller<'a> {
    pub progress: &'a (dyn Fn(&str) + Sync),
    /// Answers an `elicitation/create`.
    pub elicit: &'a (dyn Fn(&Value) -> Value + Sync),
}

impl Caller<'_> {
    pub const NOBODY: Caller<'static> =
        Caller { progress: &|_| {}, elicit: &|_| json!({"action": "decline"}) };
}

/// What a server sends while requests are open. Each of them hears it, and the first to take a
/// question answers it.
#[derive(Clone)]
enum ServerMessage {
    Progress(ProgressNotificationParam),
    Question(Value, Arc<Mutex<Option<oneshot::Sender<Value>>>>),
}

#[derive(Clone)]
struct Listener {
    news: broadcast::Sender<ServerMessage>,
    tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::new(
            Default::default(),
            Implementation::new("qi", env!("CARGO_PKG_VERSION")),
        );
        info.capabilities.elicitation = Some(Default::default());
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.news.send(ServerMessage::Progress(progress));
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (sender, answer) = oneshot::channel();
        drop(
            self.news
                .send(ServerMessage::Question(json!(request), Arc::new(Mutex::new(Some(sender))))),
        );
        let answer = answer.await.unwrap_or_else(|_| json!({"action": "decline"}));
        serde_json::from_value(answer)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}

/// A server's process, with all that it starts. Dropping this ends them.
struct Program {
    child: Mutex<tokio::process::Child>,
    group: process::Group,
    /// The end of its stderr, and the task that collects it.
    stderr: Arc<Mutex<Vec<u8>>>,
    collector: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl Program {
    fn start(
        mut command: std::process::Command,
    ) -> Result<(Self, tokio::process::ChildStdout, tokio::process::ChildStdin)> {
        let name = command.get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) =
            process::spawn(command).with_context(|| format!("cannot start {name}"))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.context("it has no pipes")?;
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let kept = stderr.clone();
        let collector = runtime::handle().spawn(async move {
            let mut buffer = vec![0; 8192];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                let mut kept = kept.lock();
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(1000);
                kept.drain(..excess);
            }
        });
        Ok((
            Self {
                child: Mutex::new(child),
                group,
                stderr,
                collector: Mutex::new(Some(collector)),
            },
            output,
            input,
        ))
    }

    fn wait(&self) -> Option<std::process::ExitStatus> {
        let mut child = self.child.lock();
        runtime::block_on(async { timeout(GRACE, child.wait()).await }).ok()?.ok()
    }

    /// Why the connection to it closed.
    fn exit_error(&self) -> anyhow::Error {
        let ending =
            self.wait().map_or("it closed its output, or sent too long a line".into(), |status| {
                format!("it ended ({status})")
            });
        self.group.kill();
        let collector = self.collector.lock().take();
        collector.map(|collector| runtime::block_on(async { timeout(GRACE, collector).await }));
        anyhow!("{}", format!("{ending}. {}", text::decode(&self.stderr.lock())).trim())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.group.kill();
    }
}

pub struct Connection {
    peer: Peer<RoleClient>,
    service: Mutex<RunningService<RoleClient, Listener>>,
    listener: Listener,
    program: Option<Program>,
    is_broken: AtomicBool,
}

/// The cause, without the SDK's type names around it.
fn explain(error: &DynamicTransportError) -> anyhow::Error {
    match error.error.downcast_ref::<StreamableHttpError<std::io::Error>>() {
        Some(StreamableHttpError::Client(cause)) => anyhow!("{cause}"),
        _ => anyhow!("{}", error.error),
    }
}

impl Connection {
    pub fn open(address: Address, shell: &Shell, network: &Network, abort: &Abort) -> Result<Self> {
        let listener =
            Listener { news: broadcast::channel(256).0, tools_changed: Arc::new(true.into()) };
        let (program, outcome) = match address {
            Address::Program { words, env, cwd, inherits } => {
                anyhow::ensure!(cwd.is_dir(), "its `cwd`, {}, is no folder", cwd.display());
                // Windows starts a `.cmd`, such as npx, only by its full name.
                let found = cfg!(windows).then(|| which::which(&words[0]).ok()).flatten();
                let mut command = shell.command(found.unwrap_or(words[0].clone().into()));
                if !inherits {
                    command.env_clear();
                }
                command.args(&words[1..]).envs(env).current_dir(cwd);
                let (program, output, input) = Program::start(command)?;
                let transport =
                    AsyncRwTransport::new_client(output, input).with_max_line_length(MESSAGE_LIMIT);
                (
                    Some(program),
                    runtime::wait(abort, async {
                        timeout(CONNECT_TIMEOUT, rmcp::serve_client(listener.clone(), transport))
                            .await
                    }),
                )
            }
            Address::Url { url, headers } => {
                let client = http::Client {
                    agent: network.agent(&url.parse().context("its `url` is not valid")?)?,
                    headers,
                };
                let transport = || {
                    StreamableHttpClientTransport::with_client(
                        client,
                        StreamableHttpClientTransportConfig::with_uri(url),
                    )
                };
                (
                    None,
                    runtime::wait(abort, async {
                        timeout(CONNECT_TIMEOUT, rmcp::serve_client(listener.clone(), transport()))
                            .await
                    }),
                )
            }
        };
        let outcome = outcome
            .context("interrupted")?
            .map_err(|_| anyhow!("it did not answer within {}", text::elapsed(CONNECT_TIMEOUT)))?;
        let service = outcome.map_err(|error| match (&error, &program) {
            (
                ClientInitializeError::TransportError { .. }
                | ClientInitializeError::ConnectionClosed(_),
                Some(program),
            ) => program.exit_error(),
            (ClientInitializeError::TransportError { error, .. }, None) => explain(error),
            (ClientInitializeError::ResponseTooLarge { .. }, _) => too_large(),
            _ => anyhow!("{}", text::one_line(&error.to_string(), 300)),
        })?;
        Ok(Self {
            peer: service.peer().clone(),
            service: Mutex::new(service),
            listener,
            program,
            is_broken: false.into(),
        })
    }

    pub fn is_alive(&self) -> bool {
        let has_ended = |program: &Program| {
            program.child.try_lock().is_some_and(|mut child| !matches!(child.try_wait(), Ok(None)))
        };
        !self.is_broken.load(Ordering::Relaxed)
            && !self.peer.is_transport_closed()
            && !self.program.as_ref().is_some_and(has_ended)
    }

    /// Whether the list of tools must be read. Asking clears it.
    pub fn take_tools_changed(&self) -> bool {
        // The SDK hands notifications to tasks, which may still be queued behind a result that came
        // after them.
        let _ = runtime::block_on(runtime::handle().spawn(tokio::task::yield_now()));
        self.listener.tools_changed.swap(false, Ordering::Relaxed)
    }

    /// A request is never sent twice, since nobody knows what a lost one has done.
    pub fn request(
        &self,
        method: &str,
        params: Value,
        patience: Duration,
        abort: &Abort,
        caller: &Caller<'_>,
    ) -> Result<Value> {
        let mut news = self.listener.news.subscribe();
        let started = Instant::now();
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sending = async {
            timeout(
                patience,
                self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()),
            )
            .await
        };
        let mut handle = runtime::wait(abort, sending)
            .context("interrupted")?
            .context("it takes no requests")?
            .map_err(|error| self.explain_failure(error))?;
        let mut deadline = started + patience;
        let why = loop {
            let next = async {
                tokio::select! {
                    biased;
                    Ok(news) = news.recv() => Err(news),
                    answer = &mut handle.rx => Ok(answer.unwrap_or(Err(ServiceError::TransportClosed))),
                }
            };
            match runtime::wait(abort, async {
                tokio::time::timeout_at(deadline.into(), next).await
            }) {
                None => break "interrupted".to_owned(),
                Some(Ok(Ok(answer))) => {
                    return Ok(serde_json::to_value(
                        answer.map_err(|error| self.explain_failure(error))?,
                    )?);
                }
                Some(Ok(Err(ServerMessage::Question(question, asker))))
                    if started.elapsed() < LONGEST_REQUEST =>
                {
                    let asker = asker.lock().take();
                    asker.map(|asker| asker.send((caller.elicit)(&question)));
                    deadline = Instant::now() + patience;
                }
                Some(Ok(Err(ServerMessage::Progress(step)))) if Instant::now() < deadline => {
                    if step.progress_token == handle.progress_token {
                        deadline = (Instant::now() + patience)
                            .min(started + LONGEST_REQUEST.max(patience));
                        let total = step.total.map(|total| format!("/{total}")).unwrap_or_default();
                        (caller.progress)(&format!(
                            "{}\n",
                            format!(
                                "{}{total} {}",
                                step.progress,
                                step.message.unwrap_or_default()
                            )
                            .trim_end()
                        ));
                    }
                }
                Some(_) => {
                    break format!(
                        "it did not answer within {}; requestTimeoutMs sets that",
                        text::elapsed(patience)
                    );
                }
            }
        };
        let _ = runtime::block_on(async { timeout(GRACE, handle.cancel(Some(why.clone()))).await });
        // One that answers nothing at all is started afresh for the next request.
        if method == "ping" {
            self.is_broken.store(!abort.is_cancelled(), Ordering::Relaxed);
        } else if !abort.is_cancelled() {
            let _ = self.request("ping", json!({}), 4 * GRACE, abort, &Caller::NOBODY);
        }
        bail!(why)
    }

    fn explain_failure(&self, error: ServiceError) -> anyhow::Error {
        let is_fatal =
            matches!(error, ServiceError::TransportClosed | ServiceError::TransportSend(_));
        self.is_broken.fetch_or(is_fatal, Ordering::Relaxed);
        match (&error, &self.program) {
            (_, Some(program)) if is_fatal => program.exit_error(),
            (ServiceError::TransportSend(error), _) => explain(error),
            (ServiceError::McpError(error), _) if error.message.contains("AsyncRwTransport") => {
                too_large()
            }
            (ServiceError::McpError(error), _) => anyhow!("{} ({})", error.message, error.code.0),
            _ => error.into(),
        }
    }

    /// Every page of `tools`, `resources` or `prompts`; nothing if the server has no such things.
    pub fn list(&self, kind: &str, patience: Duration, abort: &Abort) -> Result<Vec<Value>> {
        let is_declared =
            self.peer.peer_info().is_some_and(|info| !json!(info.capabilities)[kind].is_null());
        let mut items = Vec::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        loop {
            let mut page = match self.request(
                &format!("{kind}/list"),
                params,
                patience,
                abort,
                &Caller::NOBODY,
            ) {
                Err(_) if !is_declared && self.is_alive() && !abort.is_cancelled() => {
                    return Ok(items);
                }
                page => page?,
            };
            items.extend(
                page.get_mut(kind)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flat_map(std::mem::take),
            );
            match page["nextCursor"].as_str().filter(|cursor| {
                !cursor.is_empty()
                    && cursors.len() + 1 < PAGE_LIMIT
                    && cursors.insert((*cursor).to_owned())
            }) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(items),
            }
        }
    }

    /// Ends the session, closes a program's input, and then asks it to go.
    pub fn close(&self) {
        let _ = runtime::block_on(self.service.lock().close_with_timeout(GRACE));
        if let Some(program) = &self.program {
            program.group.terminate();
            program.wait();
            program.group.kill();
        }
    }
}

/// The SDK's own words for this tell a programmer which method to call.
fn too_large() -> anyhow::Error {
    anyhow!("its answer is over the limit of {} MiB", MESSAGE_LIMIT >> 20)
}
