//! `!command` and `!!command`.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::base::new_id;
use crate::config::Secrets;
use crate::engine::{Delivery, Hook, Job, Run};
use crate::event::{Agent, Event};
use crate::message::{Message, Outcome, ToolCall, ToolResult, User};
use crate::session::Entry;
use crate::tools::shell::{self, Dialect};

/// `line` is what follows the first `!`. It shows as a call of a tool named `!` or `!!`.
pub fn run(job: &Job, line: &str) -> Result<()> {
    let (engine, setup, run) = (&job.engine, job.engine.setup(), Run::main(job));
    let private = line.starts_with('!');
    let typed = line.strip_prefix('!').unwrap_or(line).trim();
    ensure!(!typed.is_empty(), "usage: !command");
    // A line that comes back from the history has masks in the place of its secrets.
    ensure!(!typed.contains(Secrets::MASK), "the command holds `{}`; put the real value there", Secrets::MASK);
    let payload =
        || json!({"command": typed, "exclude_from_context": private, "cwd": setup.config.paths.cwd.to_string_lossy()});
    let verdict = engine.hook(Hook::UserBash, &job.abort, payload).unwrap_or_default();
    let command = verdict["operations"]["command"].as_str().unwrap_or(typed);

    let name = if private { "!!" } else { "!" };
    let call = ToolCall {
        id: new_id(),
        name: name.into(),
        args: [("command".into(), command.into())].into_iter().collect(),
        ..ToolCall::default()
    };
    let emit = |event| engine.sink.event(&Agent::main(), event);
    emit(Event::ToolStart(call.clone()));
    let started = std::time::Instant::now();
    let mut outcome = match verdict["result"].as_str().or(verdict["result"]["output"].as_str()) {
        Some(given) => Outcome::ok(given),
        None => {
            let progress =
                |text: &str| emit(Event::ToolUpdate { call_id: call.id.clone(), tool: name.into(), text: text.into() });
            let (session_env, limit) = (&run.session_env(), run.output_limit());
            let work = shell::Job {
                command,
                dialect: Dialect::Bash,
                folder: None,
                timeout: None,
                session_env,
                limit,
                abort: &job.abort,
                progress: &progress,
            };
            setup
                .shell
                .run(&work)
                .unwrap_or_else(|error| Outcome::error(crate::message::failure::TOOL, format!("{error:#}")))
        }
    };
    run.hide_keys(&mut outcome);
    let message = User {
        injected_by: Some("shell".into()),
        ..User::new(format!("I ran this command myself:\n$ {}\n{}", engine.secrets.hide(command), outcome.text))
    };
    emit(Event::ToolEnd(ToolResult {
        duration_ms: started.elapsed().as_millis() as u64,
        ..ToolResult::new(&call, outcome)
    }));
    match engine.take_turn(job) {
        _ if private => {}
        Ok(_turn) => drop(engine.conversation().append(Entry::message(Message::User(message)))?),
        Err(_) => engine.inject(message, Delivery::NextTurn, false),
    }
    Ok(())
}
