//! What must hold before a run may call itself done: commands that pass, and an answer of the right
//! shape.

use super::Run;
use super::schema::OutputSchema;
use crate::agent::Host;
use crate::base::text;
use crate::message::User;
use crate::protocol::{Check, CheckKind, Event, Halt, Stop};

/// How many answers may fail the schema.
const SCHEMA_TRIES: u32 = 4;

impl Run {
    pub(super) fn schema(&self) -> Option<&OutputSchema> {
        if self.agent.is_main() { self.engine().guards.output_schema() } else { None }
    }

    /// The answer if it is proven. Otherwise the model is told why not, for as long as there are
    /// tries left.
    pub(super) fn check_answer(&self, answer: String) -> Result<Option<String>, Halt> {
        let failures = self.run_checks()?;
        let Some(first) = failures.first() else { return self.fit_to_schema(answer) };
        let attempts = self.state.lock().failed_commands;
        if attempts >= self.setup().config.settings.until_tries {
            let rounds = text::count(attempts as usize, "round");
            let output = text::shorten(&first.output, 2000);
            return Err(Halt::new(
                Stop::Unmet,
                format_args!("`{}` still fails after {rounds}:\n{output}", first.command),
            ));
        }
        let feedback = failures.iter().map(|failure| {
            format!(
                "The work is not done: `{}` must pass, and it failed. Fix the cause, not the \
                 check.\n{}",
                failure.command, failure.output
            )
        });
        self.add_user_message(User::from_qi(feedback.collect::<Vec<_>>().join("\n\n")))?;
        Ok(None)
    }

    fn fit_to_schema(&self, answer: String) -> Result<Option<String>, Halt> {
        let Some(schema) = self.schema() else { return Ok(Some(answer)) };
        let verdict = schema.extract(&answer);
        let attempt = self.state.lock().failed_answers + 1;
        self.emit(Event::Check(Check {
            kind: CheckKind::OutputSchema,
            passed: verdict.is_ok(),
            attempt,
            tries: SCHEMA_TRIES,
            exit_code: None,
            text: verdict.clone().err().unwrap_or_default(),
        }));
        let problem = match verdict {
            Ok(json) => return Ok(Some(json.to_owned())),
            Err(problem) => problem,
        };
        self.state.lock().failed_answers = attempt;
        if attempt >= SCHEMA_TRIES {
            let message = format!(
                "no answer fitted the output schema in {attempt} tries; the last: {problem}"
            );
            return Err(Halt::new(Stop::Unmet, message));
        }
        self.add_user_message(User::from_qi(format!(
            "Your answer does not fit the schema:\n{problem}\nReply with the corrected JSON and \
             nothing else."
        )))?;
        Ok(None)
    }
}
