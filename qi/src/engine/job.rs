//! A piece of work that the user can stop, and the threads that such work runs on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Engine;
use super::work::Claim;
use crate::base::Abort;
use crate::protocol::{Event, Halt};

/// One piece of work that the user can stop: a prompt, a command or the start.
#[derive(Clone)]
pub struct Job {
    pub engine: Engine,
    pub abort: Abort,
}

impl Job {
    /// Shows what a command has to say.
    pub fn say(&self, text: impl Into<String>) {
        self.engine.emit(Event::Output { text: text.into() });
    }

    /// Claims the conversation for work that cannot share it with a run. It does not wait, since
    /// the caller may be that very run.
    pub(super) fn claim_conversation(&self) -> Result<Claim<'_>> {
        ensure!(!self.abort.is_cancelled(), Halt::aborted());
        self.engine.work.try_claim().context("a run is under way; stop it or wait for it first")
    }
}

impl Engine {
    /// A job that the next abort will stop.
    pub fn job(&self) -> Job {
        Job { engine: self.clone(), abort: self.work.current_abort() }
    }

    /// Does work on a thread of its own, and then whatever was queued meanwhile. `Idle` follows the
    /// last such work.
    pub fn spawn(&self, work: impl FnOnce(&Job) + Send + 'static) {
        let abort = self.work.begin_job();
        self.publish_activity();
        self.run_job(abort, work);
    }

    /// Gives a thread to a job that has been counted already.
    pub(super) fn run_job(&self, abort: Abort, work: impl FnOnce(&Job) + Send + 'static) {
        let job = Job { engine: self.clone(), abort };
        crate::base::spawn_named("job", move || {
            work(&job);
            // An extension's message starts a run by itself only where somebody would see that run.
            if job.engine.capabilities.answers_questions || job.engine.work.has_queued_ticket() {
                job.engine.drain();
            }
            job.engine.work.end_job();
            job.engine.publish_activity();
        });
    }

    /// Whether a run or a change of session has the conversation.
    pub fn is_running(&self) -> bool {
        self.work.is_claimed()
    }

    pub fn has_queued_messages(&self) -> bool {
        self.work.has_queued()
    }

    /// Waits until no run has the conversation. Returns false if the abort or the time limit came
    /// first.
    pub fn wait_until_idle(&self, abort: &Abort, limit: Option<Duration>) -> bool {
        self.work.wait_until_unclaimed(abort, limit)
    }

    /// Waits for all work that was started with [`Self::spawn`].
    pub fn wait_for_jobs(&self) {
        self.work.wait_for_jobs(None);
    }
}
