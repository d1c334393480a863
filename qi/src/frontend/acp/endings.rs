//! Waiting for the end of a command, since each of the client's requests wants one response.

use std::collections::HashMap;
use std::sync::mpsc;

use parking_lot::Mutex;

use crate::protocol::{CommandId, Envelope, Event, Halt, Stop};

/// The event that ends a wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    /// The wait ends with the command's own `Done`.
    Done,
    /// The wait also covers the runs that extensions start in answer to the command.
    Idle,
}

#[derive(Clone)]
pub enum Ending {
    Done,
    Failed(Halt),
    Refused(String),
}

impl Ending {
    fn new(stop: Stop, error: &Option<String>) -> Self {
        match stop {
            Stop::Done => Self::Done,
            stop => Self::Failed(Halt { stop, message: error.clone().unwrap_or_default() }),
        }
    }
}

#[derive(Default)]
pub struct Endings(Mutex<State>);

#[derive(Default)]
struct State {
    next_id: u64,
    waiters: HashMap<u64, Waiter>,
    is_closed: bool,
}

struct Waiter {
    awaited: Awaited,
    /// This is set once the command itself is done.
    latest: Option<Ending>,
    sender: mpsc::Sender<Ending>,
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
    pub fn expect(&self, awaited: Awaited) -> Expected {
        let (sender, receiver) = mpsc::channel();
        let mut state = self.0.lock();
        state.next_id += 1;
        let id = state.next_id;
        if !state.is_closed {
            state.waiters.insert(id, Waiter { awaited, latest: None, sender });
        }
        Expected { id, receiver }
    }

    pub fn follow(&self, envelope: &Envelope) {
        if !envelope.agent.is_main() {
            return;
        }
        self.0.lock().waiters.retain(|own, waiter| {
            let is_over = match &envelope.event {
                Event::Done { id: Some(id), stop, error } if id == own => {
                    waiter.latest = Some(Ending::new(*stop, error));
                    waiter.awaited == Awaited::Done
                }
                Event::Refused { id: Some(id), message } if id == own => {
                    waiter.latest = Some(Ending::Refused(message.clone()));
                    true
                }
                Event::AgentEnd(report) if waiter.latest.is_some() => {
                    waiter.latest = Some(Ending::new(report.stop, &report.error));
                    false
                }
                Event::Idle => waiter.latest.is_some(),
                _ => false,
            };
            if is_over && let Some(ending) = waiter.latest.take() {
                let _ = waiter.sender.send(ending);
            }
            !is_over
        });
    }

    /// Ends every wait, as no more events will come.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.waiters.clear();
    }
}
