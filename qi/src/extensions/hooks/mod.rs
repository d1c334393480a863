//! The setting `hooks`: commands that run at the engine's moments, and speak Claude Code's format.

mod answer;
mod payload;
mod process;
mod transcript;
mod translation;

use anyhow::{Context, Result};

use self::payload::Payload;
use crate::backend::engine::moments::{Moment, Ruling};
use crate::backend::engine::{Extension, Job, Setup};
use crate::base::files;
use crate::config::hooks::{Hook, HookEvent};
use crate::config::permissions::Source;
use crate::policy::{Rule, Verdict};
use crate::protocol::Agent;
use crate::tools::watch::Actor;

#[derive(Default)]
pub struct Hooks {
    transcript: transcript::Transcript,
}

fn condition(source: &Source, hook: &Hook, setup: &Setup) -> Result<Option<Rule>> {
    let Some(written) = &hook.handler.condition else { return Ok(None) };
    let rule = Rule::parse(Verdict::Ask, written, source, &setup.config.paths);
    rule.map(Some).with_context(|| format!("{}: a hook's `if` is `{written}`", source.name))
}

/// The hooks for a moment. One that several files hold runs once.
fn matching<'a>(
    setup: &'a Setup,
    moment: Moment<'_>,
    agent: &Agent,
) -> Vec<(&'a Source, &'a Hook)> {
    let event = payload::event_of(moment, agent);
    let mut found: Vec<(&Source, &Hook)> = Vec::new();
    for (source, hook) in setup.config.hooks().filter(|(_, hook)| hook.event == event) {
        let names = payload::matched_names(moment, agent);
        let is_named = names.is_empty() || names.iter().any(|name| hook.matcher.matches(name));
        let meets_condition = condition(source, hook, setup).ok().flatten().is_none_or(|rule| {
            payload::call_of(moment).is_some_and(|call| setup.workspace.policy.matches(rule, call))
        });
        if is_named
            && meets_condition
            && found.iter().all(|(_, known)| known.handler != hook.handler)
        {
            found.push((source, hook));
        }
    }
    found
}

impl Extension for Hooks {
    fn start(&self, job: &Job) -> Result<()> {
        let setup = job.engine.setup();
        for (source, hook) in setup.config.hooks() {
            condition(source, hook, &setup)?;
        }
        Ok(())
    }

    fn rule(&self, job: &Job, agent: &Agent, moment: Moment<'_>, ruling: &mut Ruling) {
        let engine = &job.engine;
        let setup = engine.setup();
        let hooks = matching(&setup, moment, agent);
        let Some((_, first)) = hooks.first() else { return };
        let env_file =
            (first.event == HookEvent::SessionStart).then(|| process::env_file(job, &setup));
        let env_file = env_file.and_then(Result::ok);
        let transcript = self.transcript.update(engine).unwrap_or_else(|error| {
            engine.warn(format_args!("the transcript for hooks cannot be written: {error}"));
            None
        });
        let payloads = Payload::all(job, &setup, agent, moment, transcript.as_deref());
        let mut runs = Vec::new();
        for (source, hook) in &hooks {
            runs.extend(payloads.iter().map(|payload| (*source, *hook, payload)));
        }
        let run_all = || {
            let run = |(source, hook, payload): &(&Source, &Hook, &Payload)| {
                process::run(job, &setup, source, hook, payload, env_file.as_deref())
            };
            // One edit with several changes is shown to a hook change by change, in order.
            let of_one_hook = |runs: &[_]| Vec::from_iter(runs.iter().map(run));
            std::thread::scope(|threads| {
                let groups = runs.chunks(payloads.len());
                let started: Vec<_> =
                    groups.map(|group| threads.spawn(move || of_one_hook(group))).collect();
                Vec::from_iter(
                    started
                        .into_iter()
                        .flat_map(|thread| thread.join().expect("running a hook does not panic")),
                )
            })
        };
        let (endings, _) = engine
            .watched(&setup, Actor::User, run_all)
            .expect("only a confined command can be refused");
        if job.abort.is_cancelled() {
            return;
        }
        for ((_, hook, payload), ending) in runs.into_iter().zip(endings) {
            answer::apply(engine, hook, payload, payload::call_of(moment), ending, ruling);
        }
        if let Some(file) = env_file {
            let has_variables = files::read_bytes(&file, files::INPUT_LIMIT)
                .is_ok_and(|content| !content.is_empty());
            *setup.shell.preamble.lock() = has_variables.then_some(file);
        }
    }
}
