//! `--confirm`: a person's yes before each change.

use super::Run;
use crate::agent::Host;
use crate::engine::Mode;
use crate::event::{Choice, Event, Form, Picker, Question};
use crate::message::{Outcome, ToolCall, failure};
use crate::tools::Tool;

impl Run {
    /// The result of a call that may not run.
    pub(super) fn confirm(&self, tool: &dyn Tool, call: &ToolCall) -> Option<Outcome> {
        let (engine, setup) = (self.engine(), self.setup());
        if !setup.config.settings.confirm {
            return None;
        }
        let detail = match tool.preview(&call.args, &setup.workspace) {
            Ok(Some(preview)) => preview,
            // An extension's tool in the place of a built-in one is asked about all the same.
            Ok(None) if ["write", "edit", "bash", "powershell"].contains(&call.name.as_str()) => {
                format!("{:#}", serde_json::json!(call.args))
            }
            Ok(None) => return None,
            Err(error) => return Some(Outcome::error(failure::TOOL, format!("{error:#}"))),
        };
        let subject = tool.subject(&call.args);
        let grant = (engine.conversation().session.id().to_owned(), subject.clone());
        let can_ask = engine.mode.is_interactive() || engine.mode == Mode::Acp;
        let answer = if engine.granted.lock().contains(&grant) {
            "always".to_owned()
        } else {
            let always = format!("Yes, and every {subject} in this session");
            let choices =
                vec![Choice::new("yes", "Yes", ""), Choice::new("always", always, ""), Choice::new("no", "No", "")];
            let path =
                call.args.get("path").and_then(|path| path.as_str()).map(|path| format!(" {path}")).unwrap_or_default();
            let who = if self.agent.is_main() { String::new() } else { format!(" for {}", self.agent.name) };
            // It starts on No, so that an Enter meant for the editor allows nothing.
            let form = Form::Pick(Picker { choices, current: Some(2), is_strict: true, ..Picker::default() });
            let question = Question {
                title: format!("Allow {}{path}{who}?", call.name),
                detail: engine.secrets.hide(&detail).into_owned(),
                is_diff: tool.spec().source.is_none() && ["write", "edit"].contains(&call.name.as_str()),
                form,
                call: Some(call.clone()),
            };
            can_ask.then(|| self.job.pose(question)).flatten().map(|answer| answer.value).unwrap_or_default()
        };
        if answer == "always" {
            engine.granted.lock().insert(grant);
        }
        let allowed = matches!(answer.as_str(), "yes" | "always");
        self.emit(Event::Confirmed { call_id: call.id.clone(), tool: call.name.clone(), allowed });
        let why = if can_ask {
            "the user did not allow this call"
        } else {
            "this call needs the user's consent, and nobody is there to give it"
        };
        (!allowed).then(|| {
            if self.abort().is_cancelled() { Outcome::interrupted() } else { Outcome::error(failure::DENIED, why) }
        })
    }
}
