//! What becomes of a message: a command, a new run, or a place in the queue of the run under way.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::commands::Resolved;
use super::{Engine, Hook, Job, Run};
use crate::base::Abort;
use crate::context::attachments::Composer;
use crate::event::{Event, Halt, Report, Stop};
use crate::message::User;

#[derive(Default)]
pub struct Input {
    /// What was typed, which may be a command.
    pub text: String,
    /// Piped input and files, which go in front of the text.
    pub attached: Composer,
}

impl Input {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), attached: Composer::default() }
    }
}

/// When a message that arrives during a run reaches the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// After the current round of tools.
    Steer,
    /// When the run has ended, as a run of its own.
    FollowUp,
    /// Together with the user's next prompt.
    NextTurn,
}

enum Pending {
    Typed(Input),
    /// From an extension, ready to send.
    Injected(User),
}

impl Pending {
    fn typed(&self) -> Option<String> {
        if let Self::Typed(input) = self { Some(input.text.clone()) } else { None }
    }
}

pub(super) struct Activity {
    /// Stops the jobs under way, and is replaced when used.
    abort: Abort,
    jobs: usize,
    /// Whether a run or a change of session has the conversation.
    taken: bool,
    steering: VecDeque<Pending>,
    follow_up: VecDeque<Pending>,
    next_turn: Vec<User>,
}

impl Activity {
    pub fn new(closing: &Abort) -> Self {
        let (steering, follow_up, next_turn) = Default::default();
        Self { abort: closing.child_token(), jobs: 0, taken: false, steering, follow_up, next_turn }
    }
}

/// The right to run the model or change the session.
pub(super) struct Turn<'a>(&'a Engine);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.activity.lock().taken = false;
        self.0.activity_changed.notify_all();
    }
}

impl Engine {
    /// A job that the next abort will stop.
    pub fn job(&self) -> Job {
        Job { engine: self.clone(), abort: self.activity.lock().abort.clone() }
    }

    /// Does work on a thread of its own, and then whatever was queued meanwhile. `Idle` follows the last such work.
    pub fn spawn(&self, work: impl FnOnce(&Job) + Send + 'static) {
        self.activity.lock().jobs += 1;
        let job = self.job();
        std::thread::spawn(move || {
            work(&job);
            let engine = &job.engine;
            engine.job().drain();
            let mut activity = engine.activity.lock();
            activity.jobs -= 1;
            let is_last = activity.jobs == 0;
            drop(activity);
            if is_last {
                engine.emit(Event::Idle);
            }
            engine.activity_changed.notify_all();
        });
    }

    /// A message takes its place in the queue before this returns, so two that are sent in a row keep their order.
    pub(super) fn submit_in_order(&self, input: Input, delivery: Delivery) {
        if self.resolve(&input.text).is_command() {
            return self.spawn(move |job| drop(job.submit(input, delivery)));
        }
        self.enqueue(Pending::Typed(input), delivery);
        self.spawn(|_| {});
    }

    pub fn is_running(&self) -> bool {
        self.activity.lock().taken
    }

    /// Whether any work that was sent is unfinished.
    pub fn is_busy(&self) -> bool {
        self.activity.lock().jobs > 0
    }

    pub fn has_queued_messages(&self) -> bool {
        let activity = self.activity.lock();
        !activity.steering.is_empty() || !activity.follow_up.is_empty()
    }

    /// Waits until no run has the conversation. Returns false if the abort or the time limit came first.
    pub fn wait_until_idle(&self, abort: &Abort, limit: Option<Duration>) -> bool {
        let started = Instant::now();
        let mut activity = self.activity.lock();
        while activity.taken && !abort.is_cancelled() && limit.is_none_or(|limit| started.elapsed() < limit) {
            self.activity_changed.wait_for(&mut activity, Duration::from_millis(50));
        }
        !activity.taken
    }

    /// Waits for work that was started with [`Self::spawn`].
    pub fn wait_for_jobs(&self) {
        self.activity_changed.wait_while(&mut self.activity.lock(), |activity| activity.jobs > 0);
    }

    fn try_turn(&self) -> Option<Turn<'_>> {
        let was_free = !std::mem::replace(&mut self.activity.lock().taken, true);
        was_free.then(|| Turn(self))
    }

    /// For work that cannot share the conversation with a run. It does not wait: the caller may be that very run.
    pub(super) fn take_turn(&self, job: &Job) -> Result<Turn<'_>> {
        anyhow::ensure!(!job.abort.is_cancelled(), Halt::aborted());
        self.try_turn().ok_or_else(|| anyhow::anyhow!("a run is under way; stop it or wait for it first"))
    }

    pub(super) fn abort(&self) {
        self.dequeue();
        let mut activity = self.activity.lock();
        (activity.steering, activity.follow_up) = Default::default();
        std::mem::replace(&mut activity.abort, self.closing.child_token()).cancel();
    }

    pub(super) fn dequeue(&self) {
        let mut typed = Vec::new();
        let Activity { steering, follow_up, .. } = &mut *self.activity.lock();
        for queue in [steering, follow_up] {
            queue.retain(|pending| pending.typed().map(|text| typed.push(text)).is_none());
        }
        if !typed.is_empty() {
            self.emit(Event::Queue { steering: Vec::new(), follow_up: Vec::new() });
            self.emit(Event::Draft(typed.join("\n\n")));
        }
    }

    fn enqueue(&self, pending: Pending, delivery: Delivery) {
        let mut activity = self.activity.lock();
        match (delivery, pending) {
            (Delivery::NextTurn, Pending::Injected(user)) => activity.next_turn.push(user),
            (Delivery::Steer, pending) => activity.steering.push_back(pending),
            (_, pending) => activity.follow_up.push_back(pending),
        }
        if activity.taken {
            self.show_queue(&activity);
        }
    }

    fn show_queue(&self, activity: &Activity) {
        let texts = |queue: &VecDeque<Pending>| queue.iter().filter_map(Pending::typed).collect();
        self.emit(Event::Queue { steering: texts(&activity.steering), follow_up: texts(&activity.follow_up) });
    }

    /// Sends an extension's message. Between runs it starts one only if `trigger` is set, and otherwise waits for one.
    pub fn inject(&self, message: User, delivery: Delivery, trigger: bool) {
        let idle = self.current.lock().is_none();
        self.enqueue(Pending::Injected(message), if idle && !trigger { Delivery::NextTurn } else { delivery });
        if idle && trigger && self.mode.is_interactive() {
            self.spawn(|_| {});
        }
    }

    fn next_pending(&self, with_follow_ups: bool) -> Option<Pending> {
        let mut activity = self.activity.lock();
        let pending =
            activity.steering.pop_front().or_else(|| with_follow_ups.then(|| activity.follow_up.pop_front())?)?;
        self.show_queue(&activity);
        Some(pending)
    }
}

impl Job {
    /// Handles one input and all that follows from it. Returns how the last run went; if there was none because the
    /// input was a command, a report that says only whether that failed.
    pub fn submit(&self, input: Input, delivery: Delivery) -> Report {
        let outcome = match self.engine.resolve(&input.text) {
            Resolved::Command(run) => run(self),
            _ => {
                self.engine.enqueue(Pending::Typed(input), delivery);
                Ok(())
            }
        };
        match outcome {
            Ok(()) => self.drain().unwrap_or_default(),
            Err(error) => self.fail(error),
        }
    }

    fn fail(&self, error: anyhow::Error) -> Report {
        let Halt { stop, message } = Halt::from_error(error, Stop::Usage);
        self.engine.emit(Event::Error { message: message.clone(), stop: Some(stop) });
        Report { stop, error: Some(message), ..Report::default() }
    }

    /// Runs the queued messages, unless another thread already does.
    fn drain(&self) -> Option<Report> {
        let engine = &self.engine;
        let mut last: Option<Report> = None;
        while engine.has_queued_messages() && !self.abort.is_cancelled() {
            let Some(turn) = engine.try_turn() else { break };
            let Some(pending) = engine.next_pending(true) else { break };
            let report = match self.compose(pending) {
                Ok(Some(prompt)) => {
                    let mut messages = std::mem::take(&mut engine.activity.lock().next_turn);
                    messages.push(prompt);
                    Run::for_prompt(self).start(messages)
                }
                Ok(None) => continue,
                Err(error) => self.fail(error),
            };
            drop(turn);
            if report.stop == Stop::Done {
                self.name_session_later();
            } else if !self.abort.is_cancelled() {
                // What was queued counted on this run succeeding.
                engine.dequeue();
                let activity = &mut *engine.activity.lock();
                (activity.steering, activity.follow_up) = Default::default();
            }
            if !engine.has_queued_messages() {
                engine.notify(Hook::AgentSettled, &self.abort, || json!({}));
            }
            last = Some(report);
        }
        last
    }

    /// Replaces a call of a skill or template with its text.
    pub fn expand(&self, text: String) -> Result<String> {
        if let Resolved::Prompt(expand) = self.engine.resolve(&text) { expand(self) } else { Ok(text) }
    }

    /// The steering messages that have arrived, ready to send.
    pub(super) fn steering(&self) -> Vec<User> {
        let pending = std::iter::from_fn(|| self.engine.next_pending(false));
        pending
            .filter_map(|pending| {
                self.compose(pending).unwrap_or_else(|error| {
                    self.engine.warn(error);
                    None
                })
            })
            .collect()
    }

    /// The message for the model, or `None` if an extension dealt with it.
    fn compose(&self, pending: Pending) -> Result<Option<User>> {
        let engine = &self.engine;
        let Input { mut text, mut attached } = match pending {
            Pending::Injected(user) => return Ok(Some(user)),
            Pending::Typed(input) => input,
        };
        let payload = || json!({"text": text, "source": "interactive", "session": engine.conversation().session.id()});
        if let Some(verdict) = engine.hook(Hook::Input, &self.abort, payload) {
            if verdict["action"] == "handled" {
                verdict["reply"].as_str().into_iter().for_each(|reply| self.say(reply));
                return Ok(None);
            }
            text = verdict["text"].as_str().map_or(text, str::to_owned);
        }
        // A script's text may come from anyone, so only a person's own `@path` reads a file.
        if engine.mode.is_interactive() {
            attached.add_mentions(&text, &engine.config().paths)?;
        }
        for warning in &attached.warnings {
            engine.warn(warning);
        }
        for file in attached.files() {
            engine.secrets.learn_path(file);
        }
        attached.add_text(self.expand(text)?)?;
        anyhow::ensure!(!attached.is_empty(), "the message is empty");
        Ok(Some(attached.finish()))
    }
}
