//! A session in this process: its connection, and the thread that takes its prompts one after
//! another.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::endings::{Ending, Endings};
use super::updates::Updates;
use super::{Route, Server, failed, invalid, options, parse, prompt, sign_in};
use crate::base::rpc::{Answer, Call, Error, Peer};
use crate::base::{Abort, runtime, spawn_named};
use crate::protocol::{Command, Connection, Event, Events, Halt, Stop, Subscription};

struct Session {
    client: Arc<Peer>,
    connection: Connection,
    cwd: PathBuf,
    updates: Arc<Updates>,
    endings: Arc<Endings>,
    /// This is `None` once the session is closed.
    prompts: Mutex<Option<mpsc::Sender<Prompt>>>,
    /// This counts the cancels so far. It is held while a prompt is sent, so that no cancel slips
    /// between.
    cancels: Mutex<u64>,
    closed: Abort,
    /// Later changes of an option, and later prompts, wait for this latest change.
    option_change: Mutex<Option<JoinHandle<()>>>,
    /// Whether the last prompt ended in a request to sign in.
    awaits_key: AtomicBool,
}

struct Prompt {
    id: Value,
    params: Value,
    /// Any cancel after these reaches the prompt, even before it has begun.
    earlier_cancels: u64,
}

/// Starts the session, answers the request that asked for it, and serves it until it is closed.
pub fn run(
    server: &Server,
    id: &Value,
    call: &Call,
    connection: Connection,
    cwd: PathBuf,
) -> Result<(), Error> {
    let Subscription { snapshot, mut events, .. } = connection.subscribe();
    let (sender, prompts) = mpsc::channel();
    let session = Arc::new(Session {
        client: server.client.clone(),
        updates: Arc::new(Updates::new(
            server.client.clone(),
            connection.clone(),
            snapshot,
            cwd.clone(),
        )),
        connection,
        cwd,
        endings: Arc::default(),
        prompts: Mutex::new(Some(sender)),
        cancels: Mutex::default(),
        closed: Abort::new(),
        option_change: Mutex::default(),
        awaits_key: AtomicBool::default(),
    });
    let started = session.start(server, call, &mut events);
    let follower = session.clone();
    let following = spawn_named("acp events", move || follower.follow(events));
    let served = started.map(|(name, response)| {
        server.admit(&name, session.clone());
        session.client.respond(id, Ok(response));
        session.updates.refresh();
        for prompt in prompts {
            session.answer(prompt);
        }
    });
    session.connection.close();
    let _ = following.join();
    session.closed.cancel();
    served
}

impl Session {
    /// Returns the name that the client knows it by, and the response.
    fn start(
        &self,
        server: &Server,
        call: &Call,
        events: &mut Events,
    ) -> Result<(String, Value), Error> {
        if let Err(halt) = self.wait_for_start(server, events) {
            let config = super::configure(
                &server.startup,
                self.cwd.clone(),
                server.startup.options.clone(),
            )?;
            return Err(sign_in::explain(&config, halt.into()));
        }
        if let Some(reason) = options::offer(&self.connection).missing_key {
            return Err(Error::new(Error::SIGN_IN, reason));
        }
        let is_new = call.method == "session/new";
        let name = match call.params["sessionId"].as_str() {
            Some(name) if !is_new => name.to_owned(),
            _ => options::status(&self.connection).session,
        };
        self.updates.attach(&name);
        if call.method == "session/load" {
            self.updates.replay();
        }
        let mut response = self.updates.config_options();
        if is_new {
            response["sessionId"] = json!(name);
        }
        Ok((name, response))
    }

    fn wait_for_start(&self, server: &Server, events: &mut Events) -> Result<(), Halt> {
        let connection = self.connection.clone();
        let ending = server.ending.clone();
        let watcher = runtime::handle().spawn(async move {
            ending.cancelled().await;
            connection.send(Command::Abort {});
        });
        let mut outcome = Err(Halt::aborted());
        for envelope in events {
            match envelope.event {
                Event::Quit { failure: Some(halt) } => outcome = Err(halt),
                Event::SessionChanged(_) => {
                    self.updates.show(envelope);
                    outcome = Ok(());
                }
                _ => {
                    self.updates.show(envelope);
                    continue;
                }
            }
            break;
        }
        watcher.abort();
        outcome
    }

    /// Passes the events on. A response is released only after the updates that came before it.
    fn follow(&self, mut events: Events) {
        while let Some(envelope) = events.next() {
            self.endings.follow(&envelope.event);
            self.updates.show(envelope);
            if events.is_empty() {
                self.client.flush();
            }
        }
        self.endings.close();
    }

    fn answer(&self, Prompt { id, params, earlier_cancels }: Prompt) {
        let change = self.option_change.lock().take();
        if let Some(change) = change {
            let _ = change.join();
        }
        let answer = self.prompt(&params, earlier_cancels);
        self.updates.refresh();
        self.client.respond(&id, answer);
    }

    fn prompt(&self, params: &Value, earlier_cancels: u64) -> Answer {
        let message = parse::<prompt::Request>(params)?.message(&self.cwd).map_err(invalid)?;
        options::check_command(&self.connection, &message.text)?;
        // The user may have signed in again since.
        if self.awaits_key.swap(false, Ordering::Relaxed) {
            let reload = self.endings.expect();
            self.connection.send(Command::ReloadConfig { id: reload.id() });
            if let Ending::Failed(Halt { stop, message }) = reload.wait()
                && stop != Stop::Aborted
            {
                return Err(failed(message));
            }
        }
        let cancelled = Ok(json!({"stopReason": "cancelled"}));
        let cancels = self.cancels.lock();
        if *cancels != earlier_cancels {
            return cancelled;
        }
        let work = self.endings.expect();
        self.connection.send(message.into_command(work.id()));
        drop(cancels);

        let ending = work.wait();
        if *self.cancels.lock() != earlier_cancels {
            return cancelled;
        }
        let reason = match ending {
            Ending::Done => "end_turn",
            Ending::Rejected(message) => return Err(invalid(message)),
            Ending::Failed(Halt { stop, message }) => match stop {
                Stop::Done => "end_turn",
                Stop::Aborted => "cancelled",
                Stop::Length => "max_tokens",
                Stop::Budget => "max_turn_requests",
                Stop::Refused => "refusal",
                Stop::Unauthorized => {
                    self.awaits_key.store(true, Ordering::Relaxed);
                    return Err(Error::new(Error::SIGN_IN, message));
                }
                Stop::Error | Stop::Unavailable | Stop::Invalid | Stop::Unmet => {
                    return Err(failed(message));
                }
            },
        };
        Ok(json!({"stopReason": reason}))
    }

    /// An extension's handler may take its time, and the caller reads every session's messages, so
    /// this has a thread.
    fn change_option(&self, id: Value, params: Value) {
        let connection = self.connection.clone();
        let endings = self.endings.clone();
        let updates = self.updates.clone();
        let client = self.client.clone();
        let mut latest = self.option_change.lock();
        let earlier = latest.take();
        *latest = Some(spawn_named("acp option", move || {
            if let Some(earlier) = earlier {
                let _ = earlier.join();
            }
            client.respond(
                &id,
                options::set(&connection, &endings, &params).map(|()| updates.config_options()),
            );
        }));
    }

    fn cancel(&self) {
        let mut cancels = self.cancels.lock();
        *cancels += 1;
        self.connection.send(Command::Abort {});
    }
}

impl Route for Session {
    fn call(&self, Call { id, method, params }: Call) {
        let Some(id) = id else { return self.cancel() };
        if method == "session/set_config_option" {
            return self.change_option(id, params);
        }
        let prompt = Prompt { id: id.clone(), params, earlier_cancels: *self.cancels.lock() };
        if self.prompts.lock().as_ref().is_none_or(|prompts| prompts.send(prompt).is_err()) {
            self.client.respond(&id, Err(Error::new(Error::NOT_FOUND, "the session is closed")));
        }
    }

    fn close(&self) -> Abort {
        self.prompts.lock().take();
        self.cancel();
        self.closed.clone()
    }
}
