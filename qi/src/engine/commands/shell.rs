//! `!command` and `!!command`.

use anyhow::{Result, ensure};

use crate::backend::engine::{Job, Run, Timing, hooks};
use crate::base::new_id;
use crate::config::Secrets;
use crate::message::{Message, Outcome, ToolCall, ToolResult, User};
use crate::protocol::{Agent, Event};
use crate::session::Entry;
use crate::tools::shell::{self, Dialect};
use crate::tools::watch::Actor;

/// `line` is what follows the first `!`. It shows as a call of a tool named `!` or `!!`.
pub fn run(job: &Job, line: &str) -> Result<()> {
    let engine = &job.engine;
    let setup = job.engine.setup();
    let run = Run::main(job);
    let private = line.starts_with('!');
    let typed = line.strip_prefix('!').unwrap_or(line).trim();
    ensure!(!typed.is_empty(), "usage: !command");
    // A line that comes back from the history has masks in the place of its secrets.
    ensure!(
        !typed.contains(Secrets::MASK),
        "the command holds `{}`; put the real value there",
        Secrets::MASK
    );
    let hook = engine.hook(&job.abort, || hooks::UserBash {
        command: typed.into(),
        exclude_from_context: private,
        cwd: setup.config.paths.cwd.to_string_lossy().into_owned(),
        output: None,
        replacement: None,
    });
    let command = hook.as_ref().and_then(|hook| hook.replacement.as_deref()).unwrap_or(typed);

    let name = if private { "!!" } else { "!" };
    let call = ToolCall {
        id: new_id(),
        name: name.into(),
        args: [("command".into(), command.into())].into_iter().collect(),
        ..ToolCall::default()
    };
    let emit = |event| {
        engine.output.emit(&Agent::main(), event);
    };
    emit(Event::ToolStart(call.clone()));
    let started = std::time::Instant::now();
    let mut outcome = match hook.as_ref().and_then(|hook| hook.output.as_deref()) {
        Some(given) => Outcome::ok(given),
        None => {
            let progress = |text: &str| {
                emit(Event::ToolUpdate {
                    call_id: call.id.clone(),
                    tool: name.into(),
                    text: text.into(),
                })
            };
            let session_env = &run.session_env();
            let limit = run.output_limit();
            // The default sandbox is for the model's commands. One that was asked for binds all.
            let is_confined = setup
                .shell
                .sandbox
                .as_ref()
                .is_some_and(|sandbox| sandbox.confinement.is_required());
            let actor = if is_confined {
                Actor::Command { line: command, folder: setup.workspace.cwd() }
            } else {
                Actor::User
            };
            let work = shell::Invocation {
                command,
                dialect: Dialect::Bash,
                is_confined,
                folder: None,
                timeout: None,
                session_env,
                limit,
                abort: &job.abort,
                progress: &progress,
            };
            engine
                .watched(&setup, actor, || setup.shell.run(&work))
                .and_then(|(outcome, _)| outcome)
                .unwrap_or_else(|error| {
                    Outcome::error(crate::message::failure::TOOL, format!("{error:#}"))
                })
        }
    };
    if !engine.is_running() {
        setup.watch.rest();
    }
    run.hide_keys(&mut outcome);
    let message = User {
        injected_by: Some("shell".into()),
        ..User::new(format!(
            "I ran this command myself:\n$ {}\n{}",
            engine.secrets.hide(command),
            outcome.text
        ))
    };
    emit(Event::ToolEnd(ToolResult {
        duration_ms: started.elapsed().as_millis() as u64,
        ..ToolResult::new(&call, outcome)
    }));
    match job.claim_conversation() {
        _ if private => {}
        Ok(_claim) => {
            engine.conversation().append(Entry::message(Message::User(message)))?;
        }
        Err(_) => engine.inject(message, Timing::NextPrompt, false),
    }
    Ok(())
}
