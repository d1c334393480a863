//! A session in this process: its engine, and the thread that takes its prompts one after another.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::updates::Updates;
use super::{Route, Server, failed, invalid, options, parse, prompt, sign_in};
use crate::base::Abort;
use crate::base::rpc::{Answer, Call, Error, Peer};
use crate::config::Config;
use crate::engine::{Command, Delivery, Engine, Extension, Job, Mode, SessionChoice};
use crate::event::{Report, Stop};

struct Session {
    client: Arc<Peer>,
    engine: Engine,
    updates: Arc<Updates>,
    /// `None` once it is closed.
    prompts: Mutex<Option<mpsc::Sender<Prompt>>>,
    closed: Abort,
    /// The latest change of an option, which later changes and prompts wait for.
    option_change: Mutex<Option<JoinHandle<()>>>,
    /// Whether the last prompt ended in a request to sign in.
    awaits_key: AtomicBool,
}

struct Prompt {
    id: Value,
    params: Value,
    /// Taken when the prompt arrived, so that a cancel reaches it even before it has begun.
    job: Job,
}

/// Starts the session, answers the request that asked for it, and serves it until it is closed.
pub fn run(
    server: &Server,
    id: &Value,
    call: &Call,
    config: Config,
    extensions: Vec<Arc<dyn Extension>>,
    choice: SessionChoice,
) -> Result<(), Error> {
    let client = server.client.clone();
    let updates = Arc::new(Updates::new(client.clone(), config.paths.cwd.clone()));
    let closing = server.startup.closing.child_token();
    let engine = Engine::new(config, Mode::Acp, updates.clone(), extensions, closing).map_err(failed)?;
    let (sender, prompts) = mpsc::channel();
    let session = Arc::new(Session {
        client,
        engine,
        updates,
        prompts: Mutex::new(Some(sender)),
        closed: Abort::new(),
        option_change: Mutex::default(),
        awaits_key: AtomicBool::default(),
    });
    let served = session.start(server, call, choice).map(|(name, response)| {
        server.admit(&name, session.clone());
        session.client.respond(id, Ok(response));
        session.updates.refresh(&session.engine);
        prompts.into_iter().for_each(|prompt| session.answer(prompt));
    });
    session.engine.shutdown();
    session.updates.detach();
    session.closed.cancel();
    served
}

impl Session {
    /// Returns the name that the client knows it by, and the response.
    fn start(&self, server: &Server, call: &Call, choice: SessionChoice) -> Result<(String, Value), Error> {
        let engine = &self.engine;
        let job = Job { engine: engine.clone(), abort: server.ending.child_token() };
        engine.start(&job, choice).map_err(|error| sign_in::explain(&engine.config(), error))?;
        let status = engine.status();
        status.model.iter().try_for_each(|model| sign_in::check(&engine.config(), model))?;
        let is_new = call.method == "session/new";
        let name = call.params["sessionId"].as_str().filter(|_| !is_new).map_or(status.session, str::to_owned);
        self.updates.attach(&name, engine);
        if call.method == "session/load" {
            let transcript = engine.conversation().session.transcript();
            self.updates.replay(transcript.map_err(failed)?);
        }
        let mut response = self.updates.config_options(engine);
        if is_new {
            response["sessionId"] = json!(name);
        }
        Ok((name, response))
    }

    fn answer(&self, Prompt { id, params, job }: Prompt) {
        let change = self.option_change.lock().take();
        if let Some(change) = change {
            let _ = change.join();
        }
        let answer = self.prompt(&job, &params);
        self.updates.refresh(&self.engine);
        self.client.respond(&id, answer);
    }

    fn prompt(&self, job: &Job, params: &Value) -> Answer {
        let engine = &self.engine;
        let input = parse::<prompt::Request>(params)?.input(&engine.setup().workspace).map_err(invalid)?;
        options::check_command(engine, &input.text)?;
        // The user may have signed in again since.
        if self.awaits_key.swap(false, Ordering::Relaxed) {
            engine.reload_config().map_err(failed)?;
        }
        let report = if job.abort.is_cancelled() { Report::default() } else { job.submit(input, Delivery::FollowUp) };
        let why = report.error.unwrap_or_default();
        let reason = match report.stop {
            _ if job.abort.is_cancelled() => {
                // A cancel that comes just before the run begins leaves the message in the queue.
                engine.send(Command::Dequeue);
                "cancelled"
            }
            Stop::Aborted => "cancelled",
            Stop::Done => "end_turn",
            Stop::Length => "max_tokens",
            Stop::Budget => "max_turn_requests",
            Stop::Refused => "refusal",
            Stop::Error if engine.take_key_refusal() => {
                self.awaits_key.store(true, Ordering::Relaxed);
                return Err(Error::new(Error::SIGN_IN, why));
            }
            Stop::Error | Stop::Unavailable | Stop::Usage | Stop::Unmet => return Err(failed(why)),
        };
        Ok(json!({"stopReason": reason}))
    }
}

impl Route for Session {
    fn call(&self, Call { id, method, params }: Call) {
        let Some(id) = id else { return self.engine.send(Command::Abort) };
        if method == "session/set_config_option" {
            // An extension's handler may take its time, and the caller reads every session's messages.
            let (engine, updates, client) = (self.engine.clone(), self.updates.clone(), self.client.clone());
            let earlier = self.option_change.lock().take();
            *self.option_change.lock() = Some(std::thread::spawn(move || {
                if let Some(earlier) = earlier {
                    let _ = earlier.join();
                }
                client.respond(&id, options::set(&engine, &params).map(|()| updates.config_options(&engine)));
            }));
            return;
        }
        let prompt = Prompt { id: id.clone(), params, job: self.engine.job() };
        if self.prompts.lock().as_ref().is_none_or(|prompts| prompts.send(prompt).is_err()) {
            self.client.respond(&id, Err(Error::new(Error::NOT_FOUND, "the session is closed")));
        }
    }

    fn close(&self) -> Abort {
        self.prompts.lock().take();
        self.engine.send(Command::Abort);
        self.closed.clone()
    }
}
