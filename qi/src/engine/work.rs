//! The queues, the abort, and who has the conversation. One lock covers all three, so that an abort
//! stops exactly the work that came before it. Nothing here emits an event or runs a hook.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};

use super::{Input, Job};
use crate::base::Abort;
use crate::message::User;
use crate::protocol::{CommandId, Delivery, Queue};

/// An abort cannot wake a condition variable, so a wait looks at it this often.
const ABORT_POLL: Duration = Duration::from_millis(50);

/// When queued work gets its turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// It follows the current round of tools.
    Steer,
    /// It waits for the end of the run.
    FollowUp,
    /// It goes along with the user's next prompt.
    NextPrompt,
}

impl From<Delivery> for Timing {
    fn from(delivery: Delivery) -> Self {
        match delivery {
            Delivery::Steer => Self::Steer,
            Delivery::FollowUp => Self::FollowUp,
        }
    }
}

/// A front end's command that is owed a `Done` event.
pub(super) struct Ticket(pub Option<CommandId>);

pub(super) type Task = Box<dyn FnOnce(&Job) -> Result<()> + Send>;

pub(super) enum Queued {
    /// The user's text may turn out to be a slash command.
    Typed(Input),
    /// An extension's message is ready to send.
    Injected(User),
    Task(Task),
}

pub(super) struct Pending {
    pub content: Queued,
    pub ticket: Option<Ticket>,
}

impl Pending {
    pub fn typed(&self) -> Option<&str> {
        match &self.content {
            Queued::Typed(input) => Some(&input.text),
            Queued::Injected(_) | Queued::Task(_) => None,
        }
    }
}

pub(super) struct Work {
    /// This ends everything for good. Each job's abort is a child of it.
    closing: Abort,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// This stops the jobs under way, and is replaced when it is used.
    abort: Abort,
    jobs: usize,
    /// Whether a run or a change of session has the conversation.
    is_claimed: bool,
    /// Whether a thread is working on an entry of the queue, so that no other may take the next.
    is_serving: bool,
    steering: VecDeque<Pending>,
    follow_up: VecDeque<Pending>,
    next_prompt: Vec<User>,
    /// These are the tickets of the steering messages that the run under way has taken in.
    joined: Vec<Ticket>,
}

impl State {
    fn has_queued(&self) -> bool {
        !self.steering.is_empty() || !self.follow_up.is_empty()
    }

    fn take_queued(&mut self) -> Vec<Pending> {
        self.steering.drain(..).chain(self.follow_up.drain(..)).collect()
    }
}

/// The right to run the model or to change the session.
pub(super) struct Claim<'a>(&'a Work);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.state.lock().is_claimed = false;
        self.0.changed.notify_all();
    }
}

/// The next entry of the queue, with all that is needed to work on it.
pub(super) struct Next<'a> {
    pub pending: Pending,
    pub abort: Abort,
    pub claim: Claim<'a>,
}

impl Work {
    pub fn new(closing: Abort) -> Self {
        let state = State { abort: closing.child_token(), ..State::default() };
        Self { closing, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn closing(&self) -> &Abort {
        &self.closing
    }

    pub fn current_abort(&self) -> Abort {
        self.state.lock().abort.clone()
    }

    pub fn begin_job(&self) -> Abort {
        let mut state = self.state.lock();
        state.jobs += 1;
        state.abort.clone()
    }

    pub fn end_job(&self) {
        self.state.lock().jobs -= 1;
        self.changed.notify_all();
    }

    pub fn is_busy(&self) -> bool {
        self.state.lock().jobs > 0
    }

    pub fn wait_for_jobs(&self, limit: Option<Duration>) {
        let mut state = self.state.lock();
        let has_jobs = |state: &mut State| state.jobs > 0;
        match limit {
            Some(limit) => _ = self.changed.wait_while_for(&mut state, has_jobs, limit),
            None => self.changed.wait_while(&mut state, has_jobs),
        }
    }

    pub fn try_claim(&self) -> Option<Claim<'_>> {
        let was_claimed = std::mem::replace(&mut self.state.lock().is_claimed, true);
        if was_claimed { None } else { Some(Claim(self)) }
    }

    pub fn is_claimed(&self) -> bool {
        self.state.lock().is_claimed
    }

    pub fn wait_until_unclaimed(&self, abort: &Abort, limit: Option<Duration>) -> bool {
        let started = Instant::now();
        let mut state = self.state.lock();
        while state.is_claimed
            && !abort.is_cancelled()
            && limit.is_none_or(|limit| started.elapsed() < limit)
        {
            self.changed.wait_for(&mut state, ABORT_POLL);
        }
        !state.is_claimed
    }

    /// Queues an entry, and returns whether it has to wait for other work.
    pub fn push(&self, pending: Pending, timing: Timing) -> bool {
        let mut state = self.state.lock();
        match (timing, pending) {
            (Timing::NextPrompt, Pending { content: Queued::Injected(user), .. }) => {
                state.next_prompt.push(user)
            }
            (Timing::Steer, pending) => state.steering.push_back(pending),
            (_, pending) => state.follow_up.push_back(pending),
        }
        state.is_claimed || state.is_serving
    }

    pub fn has_queued(&self) -> bool {
        self.state.lock().has_queued()
    }

    pub fn queue(&self) -> Queue {
        let state = self.state.lock();
        let texts = |queue: &VecDeque<Pending>| {
            queue.iter().filter_map(Pending::typed).map(str::to_owned).collect()
        };
        Queue { steering: texts(&state.steering), follow_up: texts(&state.follow_up) }
    }

    /// Takes the next entry, unless another thread is serving the queue. Call [`Self::resume`] when
    /// it is done.
    pub fn next(&self) -> Option<Next<'_>> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            state.is_claimed && !state.is_serving && state.has_queued()
        });
        if state.is_serving || self.closing.is_cancelled() {
            return None;
        }
        let pending = state.steering.pop_front().or_else(|| state.follow_up.pop_front())?;
        state.is_serving = true;
        state.is_claimed = true;
        Some(Next { pending, abort: state.abort.clone(), claim: Claim(self) })
    }

    /// Gives the thread that serves the queue its next entry, if that is an extension's message and
    /// the work before it has not been stopped.
    pub fn next_injected(&self, before: &Abort) -> Option<Next<'_>> {
        let mut state = self.state.lock();
        if before.is_cancelled() || state.is_claimed {
            return None;
        }
        let queue =
            if state.steering.is_empty() { &mut state.follow_up } else { &mut state.steering };
        let pending =
            queue.pop_front_if(|pending| matches!(pending.content, Queued::Injected(_)))?;
        state.is_claimed = true;
        Some(Next { pending, abort: state.abort.clone(), claim: Claim(self) })
    }

    /// Whether a front end waits for anything in the queue.
    pub fn has_queued_ticket(&self) -> bool {
        let state = self.state.lock();
        state.steering.iter().chain(&state.follow_up).any(|pending| pending.ticket.is_some())
    }

    /// Lets the queue wait until [`Self::resume`].
    pub fn pause(&self) {
        self.state.lock().is_serving = true;
    }

    pub fn resume(&self) {
        self.state.lock().is_serving = false;
    }

    /// Gives the run under way its next steering message. A run that has been stopped gets none,
    /// since the message came after the abort and must outlive it.
    pub fn next_steering(&self, run: &Abort) -> Option<Queued> {
        let mut state = self.state.lock();
        if run.is_cancelled() {
            return None;
        }
        // A task may need the conversation, so it waits for the end of the run.
        let at = state
            .steering
            .iter()
            .position(|pending| !matches!(pending.content, Queued::Task(_)))?;
        let Pending { content, ticket } = state.steering.remove(at)?;
        state.joined.extend(ticket);
        Some(content)
    }

    pub fn take_joined(&self) -> Vec<Ticket> {
        std::mem::take(&mut self.state.lock().joined)
    }

    pub fn take_next_prompt(&self) -> Vec<User> {
        std::mem::take(&mut self.state.lock().next_prompt)
    }

    /// Stops the work under way, and returns what was queued.
    pub fn abort(&self) -> Vec<Pending> {
        let mut state = self.state.lock();
        std::mem::replace(&mut state.abort, self.closing.child_token()).cancel();
        state.take_queued()
    }

    /// Returns what was queued behind work that has failed. If an abort ended that work, the queue
    /// holds only what came later, and stays.
    pub fn give_up_after(&self, failed: &Abort) -> Vec<Pending> {
        let mut state = self.state.lock();
        if failed.is_cancelled() { Vec::new() } else { state.take_queued() }
    }

    /// Takes the user's own messages out of the queues.
    pub fn take_typed(&self) -> Vec<Pending> {
        let State { steering, follow_up, .. } = &mut *self.state.lock();
        let mut typed = Vec::new();
        for queue in [steering, follow_up] {
            let (own, others): (Vec<_>, Vec<_>) =
                queue.drain(..).partition(|pending| pending.typed().is_some());
            queue.extend(others);
            typed.extend(own);
        }
        typed
    }
}
