//! What becomes of a message: a command, a new run, or a place in the queue of the run under way.

use anyhow::{Result, bail, ensure};

use super::attachments::attach;
use super::commands::Resolved;
use super::moments::Moment;
use super::work::{Claim, Next, Pending, Queued, Task, Ticket, Timing, Work};
use super::{Engine, Job, Run, hooks};
use crate::context::attachments::Composer;
use crate::message::User;
use crate::protocol::{Attachment, Delivery, Event, Halt, Report, Stop};

#[derive(Default)]
pub struct Input {
    /// What was typed, which may be a command.
    pub text: String,
    /// Piped input and files, which go in front of the text.
    pub attached: Composer,
    /// These are read when the message has its turn, since the work before it may write them.
    pub unread: Vec<Attachment>,
}

impl Input {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Engine {
    /// Handles one input and all that follows from it, on this thread. Returns how the last run
    /// went, or an empty report if the input was a command that started none.
    pub fn submit_and_wait(&self, input: Input) -> Report {
        self.enqueue(Pending { content: Queued::Typed(input), ticket: None }, Timing::FollowUp);
        self.drain().unwrap_or_default()
    }

    /// The input takes its place in the queue before this returns, so two that are sent in a row
    /// keep their order.
    pub(super) fn submit(&self, input: Input, delivery: Delivery, ticket: Ticket) {
        if delivery == Delivery::Steer
            && let Resolved::Command(task) = self.resolve(&input.text)
        {
            return self.submit_task(task, delivery, ticket);
        }
        self.enqueue_and_serve(
            Pending { content: Queued::Typed(input), ticket: Some(ticket) },
            delivery.into(),
        );
    }

    pub(super) fn submit_task(&self, task: Task, delivery: Delivery, ticket: Ticket) {
        // A person's command never waits. A program's keeps its place, unless it is meant for the
        // run under way.
        let is_at_once = self.capabilities.has_keyboard || self.current_run().is_some();
        if delivery == Delivery::Steer && is_at_once {
            return self.spawn(move |job| job.engine.finish([ticket], job.perform(task).as_ref()));
        }
        self.enqueue_and_serve(
            Pending { content: Queued::Task(task), ticket: Some(ticket) },
            delivery.into(),
        );
    }

    /// The engine is busy from before the entry is queued, since another thread may take it at
    /// once.
    fn enqueue_and_serve(&self, pending: Pending, timing: Timing) {
        let abort = self.work.begin_job();
        self.publish_activity();
        self.enqueue(pending, timing);
        self.run_job(abort, |_| {});
    }

    /// Sends an extension's message. Between runs it starts one only if `trigger` is set, and
    /// otherwise waits for one.
    pub fn inject(&self, message: User, timing: Timing, trigger: bool) {
        let is_idle = self.current_run().is_none();
        let timing = if is_idle && !trigger { Timing::NextPrompt } else { timing };
        self.enqueue(Pending { content: Queued::Injected(message), ticket: None }, timing);
        if is_idle && trigger && self.capabilities.answers_questions {
            self.spawn(|_| {});
        }
    }

    fn enqueue(&self, pending: Pending, timing: Timing) {
        if self.work.push(pending, timing) {
            self.publish_queue();
        }
    }

    /// Stops all work under way. Queued messages come back as a draft.
    pub fn abort(&self) {
        self.drop_queued(Work::abort, "interrupted");
    }

    pub(super) fn dequeue(&self) {
        self.drop_queued(Work::take_typed, "taken back");
    }

    /// This counts as a job, so that no `Idle` goes out before the dropped commands are done.
    fn drop_queued(&self, take: fn(&Work) -> Vec<Pending>, reason: &str) {
        self.work.begin_job();
        self.hand_back(take(&self.work), reason);
        self.work.end_job();
        self.publish_activity();
    }

    /// Tells the front ends of queued work that will not be done.
    fn hand_back(&self, dropped: Vec<Pending>, reason: &str) {
        let typed: Vec<_> = dropped.iter().filter_map(Pending::typed).collect();
        if !typed.is_empty() {
            self.publish_queue();
            self.emit(Event::Draft { text: typed.join("\n\n") });
        }
        let report =
            Report { stop: Stop::Aborted, error: Some(reason.into()), ..Report::default() };
        self.finish(dropped.into_iter().filter_map(|pending| pending.ticket), Some(&report));
    }

    /// Answers commands whose work is over. With no report, it went well.
    fn finish(&self, tickets: impl IntoIterator<Item = Ticket>, report: Option<&Report>) {
        for Ticket(id) in tickets {
            self.publish_status();
            let stop = report.map_or(Stop::Done, |report| report.stop);
            self.emit(Event::Done {
                id,
                stop,
                error: report.and_then(|report| report.error.clone()),
            });
        }
    }

    /// Works through the queue, unless another thread already does. Returns the last report.
    pub(super) fn drain(&self) -> Option<Report> {
        let mut last = None;
        let mut has_unsettled_run = false;
        while let Some(first) = self.work.next() {
            let mut tickets = Vec::new();
            let mut outcome = None;
            let mut next = Some(first);
            // A command is done only with the runs that extensions start in answer to it.
            while let Some(Next { pending, abort, claim }) = next {
                self.publish_queue();
                let job = Job { engine: self.clone(), abort };
                if let Some(report) = job.serve(pending.content, claim) {
                    job.conclude(&report);
                    has_unsettled_run |= report.session.is_some();
                    outcome = Some(report);
                }
                tickets.extend(pending.ticket.into_iter().chain(self.work.take_joined()));
                if has_unsettled_run && !self.has_queued_messages() {
                    has_unsettled_run = false;
                    self.hook(&job.abort, || hooks::AgentSettled {});
                }
                next = self.work.next_injected(&job.abort);
            }
            self.finish(tickets, outcome.as_ref());
            self.work.resume();
            last = outcome.or(last);
        }
        last
    }
}

impl Job {
    /// Returns a report if there was a run or a failure.
    fn serve(&self, content: Queued, claim: Claim<'_>) -> Option<Report> {
        let content = match content {
            Queued::Typed(input) => match self.engine.resolve(&input.text) {
                Resolved::Command(task) => Queued::Task(task),
                Resolved::Plain | Resolved::Prompt(_) => Queued::Typed(input),
            },
            other => other,
        };
        if let Queued::Task(task) = content {
            // A command claims the conversation itself if it needs it.
            drop(claim);
            return self.perform(task);
        }
        match self.compose(content) {
            Ok(Some(prompt)) => {
                let mut messages = self.engine.work.take_next_prompt();
                messages.push(prompt);
                Some(Run::for_prompt(self).start(messages))
            }
            Ok(None) => None,
            Err(error) => Some(self.fail(error)),
        }
    }

    fn conclude(&self, report: &Report) {
        let engine = &self.engine;
        if report.stop == Stop::Done {
            self.name_session_later();
        } else {
            engine.hand_back(
                engine.work.give_up_after(&self.abort),
                "not begun, since the work before it failed",
            );
        }
    }

    /// Returns a report if the task failed.
    fn perform(&self, task: Task) -> Option<Report> {
        task(self).err().map(|error| self.fail(error))
    }

    fn fail(&self, error: anyhow::Error) -> Report {
        let Halt { stop, message } = Halt::from_error(error, Stop::Invalid);
        let message = self.engine.secrets.hide(&message).into_owned();
        self.engine.emit(Event::Error { message: message.clone(), stop: Some(stop) });
        Report { stop, error: Some(message), ..Report::default() }
    }

    /// Replaces a call of a skill or template with its text.
    pub fn expand(&self, text: String) -> Result<String> {
        if let Resolved::Prompt(expand) = self.engine.resolve(&text) {
            expand(self)
        } else {
            Ok(text)
        }
    }

    /// The steering messages that have arrived, ready to send.
    pub(super) fn steering(&self) -> Vec<User> {
        let mut messages = Vec::new();
        while let Some(content) = self.engine.work.next_steering(&self.abort) {
            self.engine.publish_queue();
            match self.compose(content) {
                Ok(message) => messages.extend(message),
                Err(error) => self.engine.warn(error),
            }
        }
        messages
    }

    /// The message for the model, or `None` if an extension dealt with it.
    fn compose(&self, content: Queued) -> Result<Option<User>> {
        let engine = &self.engine;
        let Input { mut text, mut attached, unread } = match content {
            Queued::Injected(user) => return Ok(Some(user)),
            Queued::Typed(input) => input,
            Queued::Task(task) => return task(self).map(|()| None),
        };
        let hook = engine.hook(&self.abort, || hooks::Input {
            text: text.clone(),
            source: "interactive",
            session: engine.session_id(),
            is_handled: false,
            reply: None,
        });
        if let Some(hook) = hook {
            if hook.is_handled {
                if let Some(reply) = hook.reply {
                    self.say(reply);
                }
                return Ok(None);
            }
            text = hook.text;
        }
        let ruling = self.consult_between_runs(Moment::Prompt(&text));
        ensure!(!self.abort.is_cancelled(), Halt::aborted());
        if let Some(reason) = ruling.blocked().or(ruling.halt) {
            bail!(Halt::new(Stop::Error, format_args!("a hook blocked the message: {reason}")));
        }
        for attachment in unread {
            attach(&mut attached, attachment, &engine.setup().workspace)?;
        }
        if engine.capabilities.has_keyboard {
            attached.add_mentions(&text, &engine.config().paths)?;
        }
        for warning in &attached.warnings {
            engine.warn(warning);
        }
        for file in attached.files() {
            if let Some(objection) = engine.setup().workspace.policy.rule_against_reading(file) {
                bail!("the file cannot be attached: {}", objection.reason);
            }
            engine.secrets.learn_path(file);
        }
        attached.add_text(self.expand(text)?)?;
        ensure!(!attached.is_empty(), "the message is empty");
        Ok(Some(attached.finish()))
    }
}
