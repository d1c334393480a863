//! Keys and the engine's events in one queue, so that a front end has one thing to wait for, and never polls.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use super::keys::{Input, Key};
use crate::base::{Abort, runtime};
use crate::engine::Engine;
use crate::event::{Agent, Event, Sink};
use crate::session::transcript::Passage;

#[allow(clippy::large_enum_variant, reason = "nearly all mail is the large variant")]
pub enum Mail {
    Event(Agent, Event),
    Input(Input),
    Resized,
    /// Something that another thread was preparing is ready.
    Wake,
    /// The terminal is gone, or a signal said to end.
    Closed,
}

/// It has no bound, because the front end's own commands cause events. A reply has a size limit of its own.
#[derive(Default)]
pub struct Inbox {
    queue: Mutex<VecDeque<Mail>>,
    arrived: Condvar,
    engine: OnceLock<Engine>,
    /// One for each `SessionChanged` in the queue.
    transcripts: Mutex<VecDeque<Result<Vec<Passage>>>>,
}

impl Inbox {
    /// An inbox that hears of signals too.
    pub fn new(closing: &Abort) -> Arc<Self> {
        let inbox = Arc::new(Self::default());
        let (ours, closing) = (inbox.clone(), closing.clone());
        runtime::handle().spawn(async move {
            while let Some(Ok(())) = closing.run_until_cancelled(tokio::signal::ctrl_c()).await {
                ours.post(Mail::Input(Input::Key(Key::ctrl('c'))));
            }
            closing.cancelled().await;
            ours.post(Mail::Closed);
        });
        inbox
    }

    /// Has the transcript read at each `SessionChanged`. By the time the front end gets to that event the session may
    /// have grown, and what is new would show twice: in the transcript, and again as its own event.
    pub fn keep_transcripts(&self, engine: &Engine) {
        self.engine.get_or_init(|| engine.clone());
    }

    /// The transcript that goes with the `SessionChanged` just taken.
    pub fn take_transcript(&self) -> Result<Vec<Passage>> {
        self.transcripts.lock().pop_front().unwrap_or_else(|| Ok(Vec::new()))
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
                (None, Some(deadline)) => drop(self.arrived.wait_until(&mut queue, deadline)),
            }
        }
    }
}

impl Sink for Inbox {
    fn event(&self, agent: &Agent, event: Event) {
        if let (Event::SessionChanged, Some(engine)) = (&event, self.engine.get().filter(|_| agent.is_main())) {
            let transcript = engine.conversation().session.transcript();
            self.transcripts.lock().push_back(transcript);
        }
        let mut queue = self.queue.lock();
        match (queue.back_mut(), event) {
            // Deltas that the screen has not caught up with become one.
            (Some(Mail::Event(last, Event::TextDelta(text))), Event::TextDelta(more))
            | (Some(Mail::Event(last, Event::ThinkingDelta(text))), Event::ThinkingDelta(more))
                if last.run == agent.run =>
            {
                text.push_str(&more);
            }
            (_, event) => queue.push_back(Mail::Event(agent.clone(), event)),
        }
        self.arrived.notify_all();
    }
}
