//! The connection to an engine in this process, which turns each command into a call.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;

use super::attachments::attach;
use super::output::Output;
use super::work::{Pending, Queued, Ticket, Timing};
use super::{CLOSING_TIME, Capabilities, Conversation, Engine, Extension, Input, Job};
use crate::base::Abort;
use crate::config::Config;
use crate::protocol::{
    Attachment, Command, CommandId, Connection, Delivery, Event, Halt, Query, QueryResult, Stop,
    Subscription, Transport,
};
use crate::session::SessionChoice;

/// What an engine starts from.
pub struct Startup {
    pub config: Config,
    pub capabilities: Capabilities,
    pub extensions: Vec<Arc<dyn Extension>>,
    /// This ends the engine from outside, as a signal does.
    pub closing: Abort,
    pub choice: SessionChoice,
    /// This is sent as soon as the session is open.
    pub first: Option<Input>,
}

/// Makes an engine. It starts when the first listener subscribes, so that this one misses nothing.
pub fn connect(startup: Startup) -> Result<Connection> {
    Ok(Arc::new(Local::new(startup)?))
}

pub(super) struct Local {
    pub engine: Engine,
    /// This holds the session to open, until the engine starts.
    unstarted: Mutex<Option<SessionChoice>>,
    closed: std::sync::Once,
}

impl Local {
    pub fn new(startup: Startup) -> Result<Self> {
        let Startup { config, capabilities, extensions, closing, choice, first } = startup;
        let engine =
            Engine::new(config, capabilities, Output::Hub(Box::default()), extensions, closing)?;
        // The queue waits for the start, which counts as work from the beginning.
        engine.work.pause();
        engine.work.begin_job();
        if let Some(input) = first {
            engine
                .work
                .push(Pending { content: Queued::Typed(input), ticket: None }, Timing::Steer);
        }
        engine.publish_status();
        engine.publish_activity();
        Ok(Self { engine, unstarted: Mutex::new(Some(choice)), closed: std::sync::Once::new() })
    }

    fn start(&self, choice: SessionChoice) {
        self.engine.run_job(self.engine.work.current_abort(), move |job| {
            let engine = &job.engine;
            if let Err(error) = engine.start(job, choice) {
                return engine
                    .emit(Event::Quit { failure: Some(Halt::from_error(error, Stop::Invalid)) });
            }
            if engine.capabilities.has_keyboard {
                job.ensure_model();
            }
            engine.work.resume();
        });
    }

    fn reject(&self, id: Option<CommandId>, reason: impl std::fmt::Display) {
        self.engine.emit(Event::Rejected { id, message: format!("{reason:#}") });
    }

    fn prompt(&self, text: String, attachments: Vec<Attachment>) -> Result<Input> {
        let workspace = &self.engine.setup().workspace;
        let mut input = Input::new(text);
        let has_links =
            attachments.iter().any(|attachment| matches!(attachment, Attachment::Link { .. }));
        if has_links {
            input.unread.clone_from(&attachments);
        }
        // Even what is read again later is checked now, so that a bad attachment costs no queued
        // work.
        for attachment in attachments {
            attach(&mut input.attached, attachment, workspace)?;
        }
        ensure!(
            has_links || !input.text.trim().is_empty() || !input.attached.is_empty(),
            "the prompt is empty"
        );
        if has_links {
            input.attached = Default::default();
        }
        Ok(input)
    }
}

impl Transport for Local {
    fn send(&self, command: Command) {
        let engine = &self.engine;
        match command {
            Command::Prompt { id, text, attachments, delivery } => {
                match self.prompt(text, attachments) {
                    Ok(input) => engine.submit(input, delivery, Ticket(id)),
                    Err(error) => self.reject(id, error),
                }
            }
            Command::Abort {} => engine.abort(),
            Command::Dequeue {} => engine.dequeue(),
            Command::Answer { question, answer } => {
                if let Err(reason) = engine.dialogs.answer(question, answer) {
                    self.reject(None, reason);
                }
            }
            Command::SetModel { id, model, delivery } => {
                engine.submit_task(
                    Box::new(move |job| set_model(job, &model)),
                    delivery,
                    Ticket(id),
                );
            }
            Command::SetThinking { id, level, delivery } => {
                let set = move |job: &Job| {
                    job.engine
                        .set_thinking(level.parse().map_err(|why: String| anyhow!(why))?, "user")
                };
                engine.submit_task(Box::new(set), delivery, Ticket(id));
            }
            Command::ReloadConfig { id } => {
                engine.submit_task(
                    Box::new(|job| job.engine.reload_config()),
                    Delivery::FollowUp,
                    Ticket(id),
                );
            }
            Command::Query { id, query: Query::Snapshot {} } => engine.output.publish_snapshot(id),
            Command::Query { id, query } => {
                engine.spawn(move |job| {
                    job.engine.emit(Event::QueryResult { id, result: job.engine.query(query) })
                });
            }
            Command::Shortcut { key } => match engine.surface.shortcut(&key) {
                Some(shortcut) => engine.spawn(move |job| {
                    if let Err(error) = (shortcut.run)(job) {
                        job.engine.warn(error);
                    }
                }),
                None => self.reject(None, format_args!("no extension has the shortcut `{key}`")),
            },
            Command::Keys { keys } => engine.commands.set_keys(keys),
            Command::Screen { seen, screen } => engine.surface.reflect(seen, screen),
        }
    }

    fn send_json(&self, json: &[u8]) {
        if json.len() as u64 > Command::SIZE_LIMIT {
            return self.reject(None, "a command may be 64 MiB at most");
        }
        let json: serde_json::Value = match serde_json::from_slice(json) {
            Ok(json) => json,
            Err(error) => return self.reject(None, format_args!("the line is not JSON: {error}")),
        };
        let id = json.get("id").cloned();
        if !json.is_object() {
            return self.reject(id, "a command is a JSON object with a `type`");
        }
        match serde_json::from_value(json) {
            Ok(command) => self.send(command),
            Err(error) => self.reject(id, error),
        }
    }

    fn subscribe(&self) -> Subscription {
        let subscription = self.engine.output.subscribe();
        let choice = self.unstarted.lock().take();
        if let Some(choice) = choice {
            self.start(choice);
        }
        subscription
    }

    fn query(&self, query: Query) -> QueryResult {
        self.engine.query(query)
    }

    fn close(&self) {
        self.closed.call_once(|| {
            let engine = &self.engine;
            if self.unstarted.lock().take().is_some() {
                engine.work.end_job();
            }
            let started = std::time::Instant::now();
            engine.shutdown();
            engine.abort();
            engine.work.wait_for_jobs(Some(CLOSING_TIME.saturating_sub(started.elapsed())));
            engine.output.close();
            // The process may go on, and open this session's file again.
            *engine.conversation() = Conversation::empty(&engine.config().paths.cwd);
        });
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.close();
    }
}

fn set_model(job: &Job, name: &str) -> Result<()> {
    let config = job.engine.config();
    let (model, level) = config.find_model(name, None)?;
    config.check_key(&model).map_err(|error| Halt::new(Stop::Unauthorized, error))?;
    job.engine.set_model(model, "user").map_err(Halt::from)?;
    if let Some(level) = level {
        job.engine.set_thinking(level, "user").map_err(Halt::from)?;
    }
    Ok(())
}
