//! The moments at which the user's command hooks have a say, and what they can rule.
//!
//! The handlers of [`hooks`](super::hooks) form a chain that edits one value. These are asked all
//! at once, and their answers add up.

use super::hooks::SessionReason;
use super::{Job, Run, Timing};
use crate::message::{Args, ToolResult, User};
use crate::policy::{Call, Verdict};
use crate::protocol::{Agent, Halt, Report, Stop};

#[derive(Clone, Copy)]
pub enum Moment<'a> {
    SessionStart(SessionReason),
    /// The context has just been replaced by a summary.
    Restart,
    Prompt(&'a str),
    BeforeCall {
        id: &'a str,
        call: &'a Call<'a>,
    },
    /// The call is about to be put to a person.
    Question {
        call: &'a Call<'a>,
    },
    AfterCall {
        call: &'a Call<'a>,
        result: &'a ToolResult,
    },
    /// The model thinks it is done. `is_repeat` says that a hook has sent it back before.
    Answer {
        text: &'a str,
        is_repeat: bool,
    },
    Failure(&'a Report),
    BeforeCompaction {
        is_auto: bool,
        focus: &'a str,
    },
    AfterCompaction {
        is_auto: bool,
        summary: &'a str,
    },
    SessionEnd(SessionReason),
}

#[derive(Default)]
pub struct Ruling {
    /// The strongest verdict that was given. `Deny` blocks whatever the moment is about.
    pub verdict: Option<Verdict>,
    pub reasons: Vec<String>,
    /// The arguments that replace those of the call.
    pub args: Option<Args>,
    /// The text that replaces the call's result.
    pub result: Option<String>,
    /// What the model is to be told besides.
    pub context: Vec<String>,
    /// Why the whole run is to end.
    pub halt: Option<String>,
}

impl Ruling {
    pub fn decide(&mut self, verdict: Verdict, reason: &str) {
        if Some(verdict) > self.verdict {
            self.verdict = Some(verdict);
            self.reasons.clear();
        }
        if Some(verdict) == self.verdict && !reason.trim().is_empty() {
            self.reasons.push(reason.trim().to_owned());
        }
    }

    pub fn reason(&self) -> String {
        if self.reasons.is_empty() { "it gave no reason".into() } else { self.reasons.join("\n") }
    }

    /// The reason, if the moment's subject is blocked.
    pub fn blocked(&self) -> Option<String> {
        (self.verdict == Some(Verdict::Deny)).then(|| self.reason())
    }

    pub(super) fn context_message(&self) -> Option<User> {
        let text = self.context.join("\n\n");
        (!text.is_empty()).then(|| User { injected_by: Some("hook".into()), ..User::new(text) })
    }
}

pub(super) fn stopped_by_hook(reason: &str) -> Halt {
    Halt::new(Stop::Error, format_args!("a hook stopped the run: {reason}"))
}

impl Job {
    pub(super) fn consult(&self, agent: &Agent, moment: Moment<'_>) -> Ruling {
        let mut ruling = Ruling::default();
        for extension in &self.engine.extensions.all {
            extension.rule(self, agent, moment, &mut ruling);
        }
        ruling
    }

    /// Consults the hooks outside a run. What they add goes along with the next message.
    pub(super) fn consult_between_runs(&self, moment: Moment<'_>) -> Ruling {
        let ruling = self.consult(&Agent::main(), moment);
        let is_dropped = ruling.blocked().is_some() || ruling.halt.is_some();
        if let Some(message) = ruling.context_message().filter(|_| !is_dropped) {
            self.engine.inject(message, Timing::Steer, false);
        }
        ruling
    }
}

impl Run {
    /// Consults the hooks. If one ends the run, that takes effect at the end of the round.
    pub(super) fn consult(&self, moment: Moment<'_>) -> Ruling {
        let ruling = self.job.consult(&self.agent, moment);
        if let Some(reason) = &ruling.halt {
            self.state.lock().halt = Some(reason.clone());
        }
        ruling
    }
}
