//! Keys and the engine's events in one queue, so that a front end has one thing to wait for, and
//! never polls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::keys::{Input, Key};
use crate::base::{Abort, runtime};
use crate::protocol::{Envelope, Event};

#[allow(clippy::large_enum_variant, reason = "nearly all mail is the large variant")]
pub enum Mail {
    Event(Envelope),
    Input(Input),
    Resized,
    /// Something that another thread was preparing is ready.
    Wake,
    /// The terminal is gone, or a signal said to end.
    Closed,
}

/// It has no bound, because the front end's own commands cause events. A reply has a size limit of
/// its own.
#[derive(Default)]
pub struct Inbox {
    queue: Mutex<VecDeque<Mail>>,
    arrived: Condvar,
}

impl Inbox {
    /// An inbox that hears of signals too.
    pub fn new(closing: &Abort) -> Arc<Self> {
        let inbox = Arc::new(Self::default());
        let ours = inbox.clone();
        let closing = closing.clone();
        runtime::handle().spawn(async move {
            while let Some(Ok(())) = closing.run_until_cancelled(tokio::signal::ctrl_c()).await {
                ours.post(Mail::Input(Input::Key(Key::ctrl('c'))));
            }
            closing.cancelled().await;
            ours.post(Mail::Closed);
        });
        inbox
    }

    /// Deltas that the screen has not caught up with become one.
    pub(super) fn post_event(&self, envelope: Envelope) {
        let mut queue = self.queue.lock();
        let is_absorbed = match queue.back_mut() {
            Some(Mail::Event(last)) => last.absorb(&envelope),
            _ => false,
        };
        if !is_absorbed {
            queue.push_back(Mail::Event(envelope));
        }
        self.arrived.notify_all();
    }

    pub fn post(&self, mail: Mail) {
        self.queue.lock().push_back(mail);
        self.arrived.notify_all();
    }

    /// The next mail, or `None` at the deadline.
    pub fn next(&self, deadline: Option<Instant>) -> Option<Mail> {
        self.when(deadline, VecDeque::pop_front)
    }

    /// Waits until `look` finds something in the queue.
    pub fn when<T>(
        &self,
        deadline: Option<Instant>,
        mut look: impl FnMut(&mut VecDeque<Mail>) -> Option<T>,
    ) -> Option<T> {
        let mut queue = self.queue.lock();
        loop {
            match (look(&mut queue), deadline) {
                (Some(found), _) => return Some(found),
                (None, None) => self.arrived.wait(&mut queue),
                (None, Some(deadline)) if deadline <= Instant::now() => return None,
                (None, Some(deadline)) => {
                    self.arrived.wait_until(&mut queue, deadline);
                }
            }
        }
    }
}

impl Mail {
    pub fn event(&self) -> Option<&Event> {
        if let Self::Event(envelope) = self { Some(&envelope.event) } else { None }
    }
}
