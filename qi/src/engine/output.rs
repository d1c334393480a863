//! The way out for events: straight to one sink, or through a hub to any number of listeners.
//!
//! The hub's state is the innermost lock of the engine. Under it, an event is only numbered,
//! applied to the snapshot and put in each listener's backlog, so no listener can hold up the
//! engine or another listener.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Engine;
use crate::protocol::{
    Agent, CommandId, Envelope, Event, Level, Outbox, QueryResult, Sink, Snapshot, Subscription,
};

pub(super) enum Output {
    Direct(Arc<dyn Sink>),
    Hub(Box<Hub>),
}

#[derive(Default)]
pub(super) struct Hub {
    state: Mutex<State>,
    /// This is held from reading a part of the engine's state to publishing it, so that an older
    /// reading cannot overtake a newer one.
    reading: Mutex<()>,
}

#[derive(Default)]
struct State {
    seq: u64,
    snapshot: Snapshot,
    listeners: Vec<Outbox>,
    is_closed: bool,
}

impl State {
    fn is_unchanged(&self, event: &Event) -> bool {
        match event {
            Event::Status(status) => **status == self.snapshot.status,
            Event::Queue(queue) => *queue == self.snapshot.queue,
            Event::Busy => self.snapshot.is_busy,
            Event::Idle => !self.snapshot.is_busy,
            _ => false,
        }
    }

    fn publish(&mut self, agent: &Agent, mut event: Event) -> u64 {
        if self.is_unchanged(&event) {
            return self.seq;
        }
        if let Event::SessionChanged(transcript) = &mut event {
            transcript.renumber(self.snapshot.transcript.next_id);
        }
        let changes = self.snapshot.apply(agent, &event);
        let item = match event {
            Event::SessionChanged(_) | Event::AgentEnd(_) if agent.is_main() => None,
            _ => changes.iter().rev().find_map(|change| change.item()),
        };
        self.seq += 1;
        let envelope = Envelope { seq: self.seq, agent: agent.clone(), item, event };
        self.listeners.retain(Outbox::has_reader);
        if let Some((last, others)) = self.listeners.split_last() {
            for listener in others {
                listener.push(envelope.clone());
            }
            last.push(envelope);
        }
        self.seq
    }
}

impl Output {
    /// Returns the event's sequence number, which is 0 where nobody counts.
    pub fn emit(&self, agent: &Agent, event: Event) -> u64 {
        log(agent, &event);
        match self {
            Self::Direct(sink) => {
                sink.event(agent, event);
                0
            }
            Self::Hub(hub) => hub.state.lock().publish(agent, event),
        }
    }

    pub fn flush(&self) {
        if let Self::Direct(sink) = self {
            sink.flush();
        }
    }

    /// Publishes a part of the engine's state. A sink has no use for any, so there it is not even
    /// read.
    pub fn publish_state(&self, read: impl FnOnce() -> Event) {
        if let Self::Hub(hub) = self {
            let _reading = hub.reading.lock();
            let event = read();
            hub.state.lock().publish(&Agent::main(), event);
        }
    }

    pub fn subscribe(&self) -> Subscription {
        let (outbox, events) = Outbox::new();
        let Self::Hub(hub) = self else {
            return Subscription { seq: 0, snapshot: Snapshot::default(), events };
        };
        let mut state = hub.state.lock();
        if !state.is_closed {
            state.listeners.push(outbox);
        }
        Subscription { seq: state.seq, snapshot: state.snapshot.clone(), events }
    }

    /// Answers a query for the snapshot with one that holds exactly the events before the answer.
    pub fn publish_snapshot(&self, id: Option<CommandId>) {
        if let Self::Hub(hub) = self {
            let mut state = hub.state.lock();
            let result = QueryResult::Snapshot(Box::new(state.snapshot.clone()));
            state.publish(&Agent::main(), Event::QueryResult { id, result });
        }
    }

    /// Ends every listener's events.
    pub fn close(&self) {
        if let Self::Hub(hub) = self {
            let mut state = hub.state.lock();
            state.is_closed = true;
            state.listeners.clear();
        }
    }
}

fn log(agent: &Agent, event: &Event) {
    let agent = &*agent.name;
    match event {
        Event::AgentStart { session, model } => {
            tracing::debug!(agent, session, model, "run started")
        }
        Event::AgentEnd(report) => {
            tracing::debug!(
                agent,
                stop = ?report.stop,
                turns = report.turns,
                elapsed = ?report.elapsed,
                "run ended"
            );
        }
        Event::ToolStart(call) => {
            tracing::debug!(agent, tool = call.name, id = call.id, "tool started")
        }
        Event::ToolEnd(result) => tracing::debug!(
            agent,
            tool = result.tool,
            id = result.call_id,
            failed = result.outcome.failed,
            bytes = result.outcome.text.len(),
            elapsed_ms = result.duration_ms,
            "tool ended"
        ),
        Event::Retry(retry) => {
            tracing::warn!(
                agent,
                attempt = retry.attempt,
                delay = ?retry.delay,
                reason = retry.reason,
                "retry"
            );
        }
        Event::Check(check) => tracing::debug!(kind = ?check.kind, passed = check.passed, "check"),
        Event::Error { message, stop } => {
            tracing::error!(agent, ?stop, reason = message, "failure")
        }
        _ => {}
    }
}

impl Engine {
    /// Emits an event of the main run. The caller must hold no lock.
    pub fn emit(&self, event: Event) {
        self.output.emit(&self.main.agent(), event);
    }

    pub fn warn(&self, text: impl std::fmt::Display) {
        self.emit(Event::Notice { level: Level::Warning, text: format!("{text:#}") });
    }

    pub fn inform(&self, text: impl Into<String>) {
        self.emit(Event::Notice { level: Level::Info, text: text.into() });
    }
}
