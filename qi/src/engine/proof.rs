//! What must hold before a run may call itself done: commands that pass, and an answer of the right
//! shape.

use super::Run;
use super::moments::Moment;
use super::schema::OutputSchema;
use crate::agent::Host;
use crate::base::text;
use crate::message::User;
use crate::protocol::{Check, CheckKind, Event, Halt, Stop};

/// How many answers may fail the schema.
const SCHEMA_TRIES: u32 = 4;
/// How often a hook may send the model back to work.
const HOOK_OBJECTION_LIMIT: u32 = 8;

impl Run {
    pub(super) fn schema(&self) -> Option<&OutputSchema> {
        if self.agent.is_main() { self.engine().guards.output_schema() } else { None }
    }

    /// The answer if it is proven. Otherwise the model is told why not, for as long as there are
    /// tries left.
    pub(super) fn check_answer(&self, answer: String) -> Result<Option<String>, Halt> {
        if self.is_sent_back_to_work(&answer)? {
            return Ok(None);
        }
        let failures = self.run_checks()?;
        let Some(first) = failures.first() else {
            return if self.is_sent_back_by_hook(&answer)? {
                Ok(None)
            } else {
                self.fit_to_schema(answer)
            };
        };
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
        self.state.lock().progress.must_call = true;
        self.add_user_message(User::from_qi(feedback.collect::<Vec<_>>().join("\n\n")))?;
        Ok(None)
    }

    fn is_sent_back_by_hook(&self, answer: &str) -> Result<bool, Halt> {
        let earlier = self.state.lock().hook_objections;
        let ruling = self.consult(Moment::Answer { text: answer, is_repeat: earlier > 0 });
        if self.abort().is_cancelled() {
            return Err(Halt::aborted());
        }
        let Some(reason) = ruling.blocked().filter(|_| ruling.halt.is_none()) else {
            return Ok(false);
        };
        if earlier >= HOOK_OBJECTION_LIMIT {
            let message = format!("a hook still objects after {earlier} rounds: {reason}");
            return Err(Halt::new(Stop::Unmet, message));
        }
        self.state.lock().hook_objections += 1;
        self.add_user_message(User::from_qi(format!(
            "A hook says that the work is not done:\n{reason}"
        )))?;
        Ok(true)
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
