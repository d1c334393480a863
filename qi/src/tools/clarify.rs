//! `clarify`: a question for the user, which never waits for someone who is not there.

use anyhow::Result;
use serde_json::json;

use super::{Context, Kind, Tool, spec};
use crate::message::{Args, Outcome, ToolSpec};

pub struct Clarify(ToolSpec);

impl Clarify {
    pub fn new() -> Self {
        let description =
            "Ask the user one question, only when you cannot go on without the answer.";
        Self(spec("clarify", description, &["question"], json!({"question": {"type": "string"}})))
    }
}

impl Tool for Clarify {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn kind(&self) -> Kind {
        Kind::Nothing
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let question =
            args.get("question").and_then(|question| question.as_str()).unwrap_or_default();
        Ok(Outcome::ok(match (context.ask)(question).filter(|answer| !answer.trim().is_empty()) {
            Some(answer) => format!("The user answered: {answer}"),
            None => "Nobody answered. Go on with the safest reasonable assumption and state it in \
                     your reply; if none is safe, stop and say what you need."
                .into(),
        }))
    }
}
