//! Waiting for the end of a command, since each of the client's requests wants one response.

use std::collections::HashMap;
use std::sync::mpsc;

use parking_lot::Mutex;

use crate::protocol::{CommandId, Event, Halt, Stop};

pub enum Ending {
    Done,
    Failed(Halt),
    Rejected(String),
}

#[derive(Default)]
pub struct Endings(Mutex<State>);

#[derive(Default)]
struct State {
    next_id: u64,
    waiters: HashMap<u64, mpsc::Sender<Ending>>,
    is_closed: bool,
}

/// A command whose end will be noticed.
pub struct Expected {
    id: u64,
    receiver: mpsc::Receiver<Ending>,
}

impl Expected {
    /// The id to send the command with.
    pub fn id(&self) -> Option<CommandId> {
        Some(self.id.into())
    }

    pub fn wait(self) -> Ending {
        self.receiver.recv().unwrap_or_else(|_| Ending::Failed(Halt::aborted()))
    }
}

impl Endings {
    pub fn expect(&self) -> Expected {
        let (sender, receiver) = mpsc::channel();
        let mut state = self.0.lock();
        state.next_id += 1;
        let id = state.next_id;
        if !state.is_closed {
            state.waiters.insert(id, sender);
        }
        Expected { id, receiver }
    }

    pub fn follow(&self, event: &Event) {
        let (id, ending) = match event {
            Event::Done { id: Some(id), stop: Stop::Done, .. } => (id, Ending::Done),
            Event::Done { id: Some(id), stop, error } => (
                id,
                Ending::Failed(Halt { stop: *stop, message: error.clone().unwrap_or_default() }),
            ),
            Event::Rejected { id: Some(id), message } => (id, Ending::Rejected(message.clone())),
            _ => return,
        };
        if let Some(waiter) = id.as_u64().and_then(|id| self.0.lock().waiters.remove(&id)) {
            let _ = waiter.send(ending);
        }
    }

    /// Ends every wait, as no more events will come.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.waiters.clear();
    }
}
