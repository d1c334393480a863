//! `--until`: the commands that must pass before a run may call itself done.

mod scripts;

use anyhow::Result;

pub(super) use self::scripts::Scripts;
use super::Run;
use crate::agent::Host;
use crate::base::text;
use crate::message::Outcome;
use crate::protocol::{Check, CheckKind, Event, Halt, Stop};
use crate::tools::command_line;
use crate::tools::sandbox::explain;
use crate::tools::shell::{Dialect, Invocation};
use crate::tools::watch::Actor;

/// A check that did not pass.
pub(super) struct Failure {
    pub command: String,
    pub output: String,
}

fn unusable(command: &str, why: impl std::fmt::Display) -> Halt {
    Halt::new(Stop::Invalid, format_args!("the --until command `{command}` cannot be run: {why}"))
}

impl Run {
    fn checks(&self) -> Vec<String> {
        if self.agent.is_main() {
            self.engine().config().settings.until.clone()
        } else {
            Vec::new()
        }
    }

    fn run_check(&self, command: &str) -> Result<Outcome, Halt> {
        let invocation = Invocation {
            command,
            dialect: Dialect::Bash,
            is_confined: true,
            folder: None,
            timeout: None,
            session_env: &self.session_env(),
            limit: self.output_limit(),
            abort: self.abort(),
            progress: &|_| {},
        };
        let setup = self.setup();
        self.announce_sandbox();
        let actor = Actor::Command { line: command, folder: setup.workspace.cwd() };
        let (outcome, was_taken_back) =
            self.engine().watched(&setup, actor, || setup.shell.run(&invocation))?;
        let mut outcome = outcome?;
        if let Some(refusal) = setup
            .shell
            .likely_refusal(&invocation, &outcome, &setup.workspace.policy)
            .filter(|_| outcome.failed)
        {
            outcome.add_note(&explain::note(&refusal, false));
        }
        // The code under test must not pass by changing a protected file while the check runs.
        if was_taken_back && setup.workspace.policy.protecting().next().is_some() {
            outcome.failed = true;
            for note in std::mem::take(&mut *setup.shell.news.lock()) {
                outcome.add_note(&note);
            }
        }
        if self.abort().is_cancelled() { Err(Halt::aborted()) } else { Ok(outcome) }
    }

    /// Refuses a check that could never pass, before a request has cost anything, and notes how its
    /// scripts are.
    pub(super) fn prepare_checks(&self, prompt: &str) -> Result<(), Halt> {
        let setup = self.setup();
        for command in self.checks() {
            if let Some(complaint) = setup.shell.syntax_error(&command)? {
                return Err(unusable(&command, complaint));
            }
            let scripts = Scripts::of(&command, prompt, &setup.config.paths)
                .map_err(|why| unusable(&command, why))?;
            self.state.lock().check_scripts.push(scripts);
        }
        Ok(())
    }

    /// Runs every check, and returns those that fail.
    pub(super) fn run_checks(&self) -> Result<Vec<Failure>, Halt> {
        let tries = self.setup().config.settings.until_tries.max(1);
        let (attempt, scripts) = {
            let mut state = self.state.lock();
            state.has_unchecked_work = false;
            (state.failed_commands + 1, state.check_scripts.clone())
        };
        let mut failures = Vec::new();
        for scripts in scripts {
            let command = scripts.command.clone();
            let setup = self.setup();
            self.engine().settle_watch();
            let damaged = setup.watch.damaged().map(|path| setup.workspace.name(&path));
            let outcome = match scripts.first_changed().or(damaged.as_deref()) {
                Some(name) => Outcome::error(
                    crate::message::failure::DENIED,
                    format_args!(
                        "{name} is part of the check and has been changed, so the check does not \
                         count. Put it back as it was."
                    ),
                ),
                None => self.run_check(&command)?,
            };
            let output = outcome.text.to_string();
            let passed = !outcome.failed;
            let exit_code = outcome.exit_code;
            self.emit(Event::Check(Check {
                kind: CheckKind::Until,
                passed,
                attempt,
                tries,
                exit_code,
                text: output.clone(),
            }));
            if self.lacks_its_program(&command, &outcome) {
                return Err(unusable(&command, text::shorten(&output, 2000)));
            }
            if !passed {
                failures.push(Failure { command, output });
            }
        }
        if !failures.is_empty() {
            self.state.lock().failed_commands = attempt;
        }
        Ok(failures)
    }

    /// Whether the shell could not start a program that the check itself names. A program that is
    /// missing further in, such as one that the project's own script calls, is the model's to fix.
    fn lacks_its_program(&self, command: &str, outcome: &Outcome) -> bool {
        let paths = &self.engine().config().paths;
        let is_named =
            |step: &command_line::Step| outcome.text.contains(&format!(" {}: ", step.words[0]));
        matches!(outcome.exit_code, Some(126 | 127))
            && command_line::steps(command, &paths.cwd, paths).iter().any(is_named)
    }

    /// When a budget of requests, tokens or money has run out, the work may be done all the same,
    /// and finding out costs none of those.
    pub(super) fn check_once_more(&self, halt: Halt) -> Result<String, Halt> {
        let is_worth_it = halt.stop == Stop::Budget
            && !self.checks().is_empty()
            && self.state.lock().has_unchecked_work
            && self.limits.check_time().is_ok();
        if !is_worth_it || !self.run_checks()?.is_empty() {
            return Err(halt);
        }
        if self.schema().is_some() {
            return Err(Halt::new(
                Stop::Budget,
                format_args!("{halt} before there was an answer, though --until passes"),
            ));
        }
        self.engine().inform(format!("{halt}, but --until passes, so the work is done"));
        let mut state = self.state.lock();
        state.is_done_on_last_check = true;
        Ok(state.last_words.clone())
    }
}
