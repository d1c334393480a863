//! What must hold before a run may call itself done: a command that passes, and an answer of the right shape.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::Run;
use crate::agent::Host;
use crate::base::{files, text};
use crate::config::{Config, document};
use crate::event::{Check, Event, Halt, Stop};
use crate::message::User;
use crate::tools::shell::{Dialect, Job};

/// How many answers may fail the schema.
const SCHEMA_TRIES: u32 = 4;

pub struct OutputSchema {
    pub json: Value,
    validator: jsonschema::Validator,
}

impl OutputSchema {
    pub fn load(config: &Config) -> Result<Option<Self>> {
        let Some(name) = config.settings.output_schema.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let path = config.paths.expand(name, &config.paths.cwd);
        // A pipe, as in `<(echo …)`, is welcome here.
        let bytes = std::fs::File::open(&path).and_then(|file| files::read_limited(file, files::INPUT_LIMIT));
        let json = document::parse(
            &text::decode(&bytes.with_context(|| format!("cannot read the output schema {name}"))?),
            &path,
        )?;
        let validator = jsonschema::validator_for(&json)
            .map_err(|error| anyhow!("{name} is not a usable JSON Schema (no `$ref` is fetched): {error}"))?;
        Ok(Some(Self { json, validator }))
    }

    pub fn instruction(&self) -> String {
        format!(
            "A program reads your final answer. It must be only JSON that is valid against this schema:\n{}",
            self.json
        )
    }

    /// The JSON in an answer, exactly as written, or what is wrong with it.
    fn extract<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let fenced = answer.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
        let fenced = fenced.map(|(inside, _)| {
            inside.trim_start_matches('`').trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim_end_matches('`')
        });
        let json =
            fenced.filter(|_| serde_json::from_str::<serde::de::IgnoredAny>(answer).is_err()).unwrap_or(answer).trim();
        let value: Value = json.parse().map_err(|error| format!("it is not JSON: {error}"))?;
        let problems = self.validator.iter_errors(&value).take(10);
        let problems: Vec<_> = problems
            .map(|error| format!("at \"{}\": {}", error.instance_path(), text::shorten(&error.to_string(), 300)))
            .collect();
        if problems.is_empty() { Ok(json) } else { Err(problems.join("\n")) }
    }
}

impl Run {
    pub(super) fn schema(&self) -> Option<&OutputSchema> {
        self.engine().output_schema.get().filter(|_| self.agent.is_main())
    }

    /// The answer if it is proven. Otherwise the model is told why not, for as long as there are tries left.
    pub(super) fn prove(&self, answer: String) -> Result<Option<String>, Halt> {
        let setup = self.setup();
        let settings = &setup.config.settings;
        if let Some(command) =
            settings.until.as_deref().filter(|command| self.agent.is_main() && !command.trim().is_empty())
        {
            let (session_env, limit) = (&self.session_env(), self.output_limit());
            let job = Job {
                command,
                dialect: Dialect::Bash,
                timeout: None,
                session_env,
                limit,
                abort: self.abort(),
                progress: &|_| {},
            };
            let mut outcome = setup.shell.run(&job)?;
            if self.abort().is_cancelled() {
                return Err(Halt::aborted());
            }
            self.hide_keys(&mut outcome);
            let (attempt, tries) = (self.state.lock().failed_commands + 1, settings.until_tries.max(1));
            let (passed, output) = (!outcome.failed, outcome.text.to_string());
            self.emit(Event::Check(Check {
                kind: "until",
                passed,
                attempt,
                tries,
                exit_code: outcome.exit_code,
                text: output.clone(),
            }));
            if !passed {
                self.state.lock().failed_commands = attempt;
                let feedback = format!(
                    "The work is not done: `{command}` must pass, and it failed. Fix the cause, not the check.\n{output}"
                );
                let rounds = text::count(attempt as usize, "round");
                let failure = format!("`{command}` still fails after {rounds}:\n{}", text::shorten(&output, 2000));
                return self.send_back(attempt < tries, feedback, failure);
            }
        }
        let Some(schema) = self.schema() else { return Ok(Some(answer)) };
        let (verdict, attempt) = (schema.extract(&answer), self.state.lock().failed_answers + 1);
        let problem = verdict.clone().err().unwrap_or_default();
        self.emit(Event::Check(Check {
            kind: "output_schema",
            passed: verdict.is_ok(),
            attempt,
            tries: SCHEMA_TRIES,
            exit_code: None,
            text: problem.clone(),
        }));
        if let Ok(json) = verdict {
            return Ok(Some(json.to_owned()));
        }
        self.state.lock().failed_answers = attempt;
        let feedback =
            format!("Your answer does not fit the schema:\n{problem}\nReply with the corrected JSON and nothing else.");
        self.send_back(
            attempt < SCHEMA_TRIES,
            feedback,
            format!("no answer fitted the output schema in {attempt} tries; the last: {problem}"),
        )
    }

    fn send_back(&self, has_tries_left: bool, feedback: String, failure: String) -> Result<Option<String>, Halt> {
        if has_tries_left {
            self.tell(User::from_qi(feedback)).map(|()| None)
        } else {
            Err(Halt::new(Stop::Unmet, failure))
        }
    }
}
