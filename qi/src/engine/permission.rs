//! Carrying out the policy's decision on a call, with the hooks and the person who may be asked.

use super::Run;
use super::calls::check_arguments;
use super::dialog::Grant;
use super::moments::{Moment, Ruling};
use crate::agent::Host;
use crate::message::{Outcome, ToolCall, failure};
use crate::policy::{Call, Effect, Objection, Verdict};
use crate::protocol::{Choice, Event, Form, Picker, Question};
use crate::tools::{Preview, Tool};

/// The most subjects that one "always" covers, so that its label can name them all.
const SUBJECT_LIMIT: usize = 5;

fn denied(reason: impl std::fmt::Display) -> Box<Outcome> {
    Box::new(Outcome::error(failure::DENIED, reason))
}

fn failed(error: &anyhow::Error) -> Box<Outcome> {
    Box::new(Outcome::error(failure::TOOL, format!("{error:#}")))
}

/// An error is the result of a call that may not run.
type Admission<T = ()> = Result<T, Box<Outcome>>;

impl Run {
    pub(super) fn effects_of(
        &self,
        tool: &dyn Tool,
        call: &ToolCall,
    ) -> anyhow::Result<Vec<Effect>> {
        tool.effects(&call.args, &self.setup().workspace, self.abort())
    }

    pub(super) fn permit(&self, tool: &dyn Tool, call: &mut ToolCall) -> Admission {
        let mut effects = self.effects_of(tool, call).map_err(|error| failed(&error))?;
        let asked = Call { tool: &call.name, args: &call.args, effects: &effects };
        let ruling = self.consult(Moment::BeforeCall { id: &call.id, call: &asked });
        self.obey(&ruling, tool, call, &mut effects)?;

        let mut objections = self.objections(call, &effects)?;
        match ruling.verdict {
            Some(Verdict::Allow) => objections.retain(|objection| !objection.is_default),
            Some(Verdict::Ask) => {
                let reason = format!("a hook asks for it: {}", ruling.reason());
                objections.push(Objection {
                    verdict: Verdict::Ask,
                    reason,
                    is_default: false,
                    subject: None,
                    rule: None,
                });
            }
            Some(Verdict::Deny) | None => {}
        }
        if let Some(objection) =
            objections.iter().find(|objection| objection.verdict == Verdict::Deny)
        {
            return Err(denied(format_args!("not allowed: {}", objection.reason)));
        }
        if objections.is_empty() {
            return Ok(());
        }
        let consent = self.seek_consent(tool, call, effects, objections);
        let is_asked = consent
            .as_ref()
            .err()
            .is_none_or(|outcome| outcome.error.as_deref() != Some(failure::TOOL));
        if is_asked {
            self.emit(Event::Confirmed {
                call_id: call.id.clone(),
                tool: call.name.clone(),
                allowed: consent.is_ok(),
            });
        }
        consent
    }

    /// Applies what the hooks have ruled on a call, short of allowing it or asking about it.
    fn obey(
        &self,
        ruling: &Ruling,
        tool: &dyn Tool,
        call: &mut ToolCall,
        effects: &mut Vec<Effect>,
    ) -> Admission {
        if self.abort().is_cancelled() {
            return Err(Outcome::interrupted().into());
        }
        if !ruling.context.is_empty() {
            self.state
                .lock()
                .notes
                .entry(call.id.clone())
                .or_default()
                .extend(ruling.context.clone());
        }
        if let Some(reason) = ruling.blocked().or_else(|| self.state.lock().halt.clone()) {
            return Err(denied(format_args!("a hook blocked the call: {reason}")));
        }
        if let Some(args) = &ruling.args {
            call.args = args.clone();
            check_arguments(tool, &mut call.args).map_err(|error| {
                denied(format_args!("a hook gave arguments that do not fit: {error:#}"))
            })?;
            *effects = self.effects_of(tool, call).map_err(|error| failed(&error))?;
        }
        Ok(())
    }

    /// What the policy has against a call, unless that is a denial which nothing can lift.
    fn objections(&self, call: &ToolCall, effects: &[Effect]) -> Admission<Vec<Objection>> {
        let objections = self.setup().workspace.policy.judge(&Call {
            tool: &call.name,
            args: &call.args,
            effects,
        });
        match objections.first() {
            Some(first) if first.verdict == Verdict::Deny && !first.is_default => {
                Err(denied(format_args!("not allowed: {}", first.reason)))
            }
            _ => Ok(objections),
        }
    }

    /// An "always" to one rule's question answers no other rule's.
    fn grant_for(&self, objection: &Objection) -> Option<Grant> {
        let rule = objection.rule.clone();
        Some(Grant {
            session: self.engine().session_id(),
            subject: objection.subject.clone()?,
            rule,
        })
    }

    fn seek_consent(
        &self,
        tool: &dyn Tool,
        call: &mut ToolCall,
        mut effects: Vec<Effect>,
        mut objections: Vec<Objection>,
    ) -> Admission {
        let engine = self.engine();
        let preview =
            tool.preview(&call.args, &self.setup().workspace).map_err(|error| failed(&error))?;
        objections.retain(|objection| {
            self.grant_for(objection).is_none_or(|grant| !engine.dialogs.is_granted(&grant))
        });
        let Some(first) = objections.first() else { return Ok(()) };

        let ruling = self.consult(Moment::Question {
            call: &Call { tool: &call.name, args: &call.args, effects: &effects },
        });
        if ruling.verdict.is_some() || ruling.halt.is_some() {
            self.obey(&ruling, tool, call, &mut effects)?;
            return self.objections(call, &effects).map(drop);
        }
        if !engine.capabilities.answers_consent {
            return Err(denied(format_args!(
                "this call needs the user's consent, and nobody is there to give it: {}",
                first.reason
            )));
        }
        let answer = self.job.put_question(self.question(call, preview, &objections));
        match answer.as_ref().map(|answer| answer.value.as_str()) {
            Some("yes") => Ok(()),
            Some("always") => {
                for grant in objections.iter().filter_map(|objection| self.grant_for(objection)) {
                    engine.dialogs.grant(grant);
                }
                Ok(())
            }
            Some("instead") => Err(self.refusal(self.job.input("What should it do instead?", ""))),
            _ => Err(self.refusal(None)),
        }
    }

    fn refusal(&self, advice: Option<String>) -> Box<Outcome> {
        match advice.filter(|advice| !advice.trim().is_empty()) {
            _ if self.abort().is_cancelled() => Outcome::interrupted().into(),
            Some(advice) => denied(format_args!(
                "the user did not allow this call, and says to do this instead: {advice}"
            )),
            None => denied("the user did not allow this call"),
        }
    }

    fn question(
        &self,
        call: &ToolCall,
        preview: Option<Preview>,
        objections: &[Objection],
    ) -> Question {
        let engine = self.engine();
        let subjects: Option<indexmap::IndexSet<_>> =
            objections.iter().map(|objection| objection.subject.as_deref()).collect();
        let mut choices = vec![Choice::new("yes", "Yes", "")];
        if let Some(subjects) = subjects.filter(|subjects| subjects.len() <= SUBJECT_LIMIT) {
            let named = crate::base::text::one_line(&Vec::from_iter(subjects).join(" and "), 200);
            let label = format!("Yes, and every {} in this session", engine.secrets.hide(&named));
            choices.push(Choice::new("always", label, ""));
        }
        // It starts on No, so that an Enter meant for the editor allows nothing.
        let current = Some(choices.len());
        choices.push(Choice::new("no", "No", ""));
        if engine.capabilities.answers_questions {
            choices.push(Choice::new("instead", "No, do this instead…", ""));
        }
        let path = call.args.get("path").and_then(|path| path.as_str());
        let path = path.map(|path| format!(" {path}")).unwrap_or_default();
        let who =
            if self.agent.is_main() { String::new() } else { format!(" for {}", self.agent.name) };
        let reasons: indexmap::IndexSet<_> = objections
            .iter()
            .filter(|objection| !objection.is_default)
            .map(|objection| objection.reason.as_str())
            .collect();
        let (shown, diff) = match preview {
            Some(Preview::Diff(diff)) => (None, Some(diff)),
            Some(Preview::Text(text)) => (Some(text), None),
            None => (Some(format!("{:#}", serde_json::json!(call.args))), None),
        };
        let why = (!reasons.is_empty())
            .then(|| format!("qi asks because {}.", Vec::from_iter(reasons).join(", and ")));
        let detail = Vec::from_iter(shown.into_iter().chain(why)).join("\n\n");
        Question {
            title: format!("Allow {}{path}{who}?", call.name),
            detail: engine.secrets.hide(&detail).into_owned(),
            diff,
            form: Form::Pick(Picker { choices, current, is_strict: true, ..Picker::default() }),
            call: Some(call.clone()),
        }
    }
}
