//! `--confirm`: a person's yes before each change.

use super::Run;
use super::dialog::Grant;
use crate::agent::Host;
use crate::message::{Outcome, ToolCall, failure};
use crate::protocol::{Choice, Event, Form, Picker, Question};
use crate::tools::{Preview, Tool};

#[derive(Clone, Copy, PartialEq)]
enum Consent {
    Once,
    Always,
    No,
}

impl Run {
    /// Returns the result of a call that may not run.
    pub(super) fn confirm(&self, tool: &dyn Tool, call: &ToolCall) -> Option<Outcome> {
        let engine = self.engine();
        let setup = self.setup();
        if !setup.config.settings.confirm {
            return None;
        }
        let preview = match tool.preview(&call.args, &setup.workspace) {
            Ok(Some(preview)) => preview,
            // An extension's tool in the place of a built-in one is asked about all the same.
            Ok(None) if ["write", "edit", "bash", "powershell"].contains(&call.name.as_str()) => {
                Preview::Text(format!("{:#}", serde_json::json!(call.args)))
            }
            Ok(None) => return None,
            Err(error) => return Some(Outcome::error(failure::TOOL, format!("{error:#}"))),
        };
        let grant = Grant { session: engine.session_id(), subject: tool.subject(&call.args) };
        let can_ask = engine.capabilities.answers_consent;
        let consent = if engine.dialogs.is_granted(&grant) {
            Consent::Always
        } else if can_ask {
            self.ask_for_consent(call, preview, &grant.subject)
        } else {
            Consent::No
        };
        if consent == Consent::Always {
            engine.dialogs.grant(grant);
        }
        let allowed = consent != Consent::No;
        self.emit(Event::Confirmed { call_id: call.id.clone(), tool: call.name.clone(), allowed });
        if allowed {
            None
        } else if self.abort().is_cancelled() {
            Some(Outcome::interrupted())
        } else if can_ask {
            Some(Outcome::error(failure::DENIED, "the user did not allow this call"))
        } else {
            Some(Outcome::error(
                failure::DENIED,
                "this call needs the user's consent, and nobody is there to give it",
            ))
        }
    }

    fn ask_for_consent(&self, call: &ToolCall, preview: Preview, subject: &str) -> Consent {
        let choices = vec![
            Choice::new("yes", "Yes", ""),
            Choice::new("always", format!("Yes, and every {subject} in this session"), ""),
            Choice::new("no", "No", ""),
        ];
        let path = call.args.get("path").and_then(|path| path.as_str());
        let path = path.map(|path| format!(" {path}")).unwrap_or_default();
        let who =
            if self.agent.is_main() { String::new() } else { format!(" for {}", self.agent.name) };
        let mut question = Question {
            title: format!("Allow {}{path}{who}?", call.name),
            detail: String::new(),
            diff: None,
            // It starts on No, so that an Enter meant for the editor allows nothing.
            form: Form::Pick(Picker {
                choices,
                current: Some(2),
                is_strict: true,
                ..Picker::default()
            }),
            call: Some(call.clone()),
        };
        match preview {
            Preview::Text(text) => question.detail = self.engine().secrets.hide(&text).into_owned(),
            Preview::Diff(diff) => question.diff = Some(diff),
        }
        match self.job.put_question(question).as_ref().map(|answer| answer.value.as_str()) {
            Some("yes") => Consent::Once,
            Some("always") => Consent::Always,
            _ => Consent::No,
        }
    }
}
