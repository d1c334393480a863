//! A front end's hold on an engine.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Agent, Command, Envelope, Event, Query, QueryResult, Snapshot};

/// A listener with this many events waiting is behind, and gets the deltas that follow each other
/// as one.
const BEHIND: usize = 1000;

/// The way to an engine, wherever that runs. Any thread may call any method.
pub trait Transport: Send + Sync {
    /// Passes a command on, without waiting for its work. Commands from one thread take effect in
    /// their order, unless their [`Delivery`](super::Delivery) puts them ahead.
    fn send(&self, command: Command);

    /// Passes on a command in its JSON form. One that cannot be read is answered with a `rejected`
    /// event.
    fn send_json(&self, json: &[u8]);

    /// Returns the state, and a stream of every event after it.
    fn subscribe(&self) -> Subscription;

    /// Waits for the result of a query. One that needs an extension gives up after a short time.
    fn query(&self, query: Query) -> QueryResult;

    /// Stops all work, waits for it to be saved, and ends every stream of events.
    fn close(&self);
}

/// A handle on an engine. A clone is another handle on the same one.
pub type Connection = Arc<dyn Transport>;

/// Takes events on the threads where they happen, for a front end that only prints. Blocking here
/// slows the run down to the reader's pace, which keeps its memory bounded. A sink must not call
/// the engine.
pub(crate) trait Sink: Send + Sync {
    fn event(&self, agent: &Agent, event: Event);

    /// No more deltas are at hand, so whatever was buffered should be shown.
    fn flush(&self) {}
}

/// What a new listener gets.
pub struct Subscription {
    /// The sequence number of the last event that the snapshot has taken in.
    pub seq: u64,
    /// The state so far.
    pub snapshot: Snapshot,
    /// The events from then on.
    pub events: Events,
}

/// One listener's events. They wait here until they are read, so a slow reader holds up nobody.
///
/// As an iterator it waits for each event, and ends when the engine has closed.
pub struct Events(Arc<Backlog>);

#[derive(Default)]
struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Envelope>,
    is_closed: bool,
}

impl Events {
    /// Whether the next event has yet to happen, which is the moment to flush what has been
    /// written.
    pub fn is_empty(&self) -> bool {
        self.0.state.lock().waiting.is_empty()
    }
}

impl Iterator for Events {
    type Item = Envelope;

    fn next(&mut self) -> Option<Envelope> {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while(&mut state, |state| state.waiting.is_empty() && !state.is_closed);
        state.waiting.pop_front()
    }
}

/// The engine's end of one listener's events. Dropping it ends them.
pub(crate) struct Outbox(Arc<Backlog>);

impl Outbox {
    pub fn new() -> (Self, Events) {
        let backlog = Arc::new(Backlog::default());
        (Self(backlog.clone()), Events(backlog))
    }

    pub fn has_reader(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn push(&self, envelope: Envelope) {
        let mut state = self.0.state.lock();
        let is_behind = state.waiting.len() >= BEHIND;
        if !(is_behind && state.waiting.back_mut().is_some_and(|last| last.absorb(&envelope))) {
            state.waiting.push_back(envelope);
        }
        self.0.changed.notify_one();
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Envelope {
    /// Joins the next event to this one, if both are pieces of one text. Returns whether it did.
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        match (&mut self.event, &next.event) {
            _ if self.agent.run != next.agent.run || self.item != next.item => return false,
            (Event::TextDelta { text }, Event::TextDelta { text: more })
            | (Event::ThinkingDelta { text }, Event::ThinkingDelta { text: more }) => {
                text.push_str(more)
            }
            (
                Event::ToolUpdate { call_id, text, .. },
                Event::ToolUpdate { call_id: next_call, text: more, .. },
            ) if call_id == next_call => {
                *text = crate::base::text::tail(
                    &format!("{text}{more}"),
                    super::transcript::LIVE_OUTPUT,
                )
                .to_owned();
            }
            _ => return false,
        }
        self.seq = next.seq;
        true
    }
}
