//! What Python can ask of the engine. The Python side gives these their documented names and
//! shapes.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::link::{Link, word};
use super::{registration, session_calls};
use crate::backend::engine::{Job, Persona, Run, Timing, Toolbox};
use crate::base::{files, process, runtime, text};
use crate::config::{Config, Model};
use crate::message::{Custom, User};
use crate::policy::covers;
use crate::protocol::{Event, Form, Level, Picker, Stop, Ui};
use crate::tools::Intent;

pub fn call(link: &Arc<Link>, method: &str, args: &Value, request: u64) -> Result<Value> {
    let mut job = link.job(request);
    // A call that waits can be cancelled from Python, perhaps before it has begun.
    let Some(ticket) = args["ticket"].as_u64() else {
        return dispatch(link, &job, method, args, request);
    };
    let own = link.cancels.lock().entry(ticket).or_insert_with(|| job.abort.child_token()).clone();
    if method == "cancel" {
        own.cancel();
        return Ok(Value::Null);
    }
    job.abort = own;
    let answer = dispatch(link, &job, method, args, request);
    link.cancels.lock().remove(&ticket);
    answer
}

fn dispatch(
    link: &Arc<Link>,
    job: &Job,
    method: &str,
    args: &Value,
    request: u64,
) -> Result<Value> {
    let engine = &job.engine;
    let config = job.engine.config();
    let name = word(args, "name");
    let names = |tools: Vec<Arc<dyn crate::tools::Tool>>| {
        tools.iter().map(|tool| tool.spec().name.clone()).collect::<Vec<_>>()
    };
    match method {
        "state" => return Ok(state(job, &config)),
        "models" => {
            return Ok(config
                .catalog
                .providers()
                .flat_map(|provider| &provider.models)
                .map(|model| describe(&config, model))
                .collect());
        }
        "scoped_models" => {
            return Ok(config
                .scoped_models()
                .iter()
                .map(|model| describe(&config, model))
                .collect());
        }
        "has_key" => {
            return Ok(config
                .catalog
                .provider(name)
                .is_ok_and(|provider| config.credentials.source(provider).is_usable())
                .into());
        }
        "active_tools" => return Ok(names(engine.tools.active(&engine.setup(), &job.abort)).into()),
        "tools" => {
            let specs = engine.tools.all().into_iter().map(|tool| tool.spec().clone());
            return Ok(specs
                .map(|spec| {
                    json!({
                        "name": spec.name,
                        "description": spec.description,
                        "parameters": spec.parameters,
                    })
                })
                .collect());
        }
        "commands" => {
            let commands =
                engine.slash_commands().into_iter().filter(|command| !command.is_built_in());
            let commands = commands.map(|c| {
                json!({
                    "name": c.name,
                    "description": c.description,
                    "source": c.source,
                    "has_argument_completions": c.complete.is_some(),
                })
            });
            return Ok(commands.collect());
        }
        "set_model" => {
            let found = config.find_model(name, None).ok().map(|(model, _)| model);
            let usable = found.filter(|model| describe(&config, model)["available"] == true);
            return Ok(usable
                .map(|model| engine.set_model(model, "extension"))
                .transpose()?
                .is_some()
                .into());
        }
        "guard" => {
            let workspace = link
                .caller(request)
                .and_then(|caller| caller.run)
                .map_or_else(|| engine.setup().workspace.clone(), |(_, workspace)| workspace);
            return Ok(workspace.resolve(name, Intent::Write)?.to_string_lossy().into());
        }
        "emit" => {
            let hook = name.parse().map_err(|_| {
                anyhow!(
                    "`{name}` is not an event; extensions talk to each other through api.events"
                )
            })?;
            return super::hooks::emit(link, hook, args["payload"].clone(), &job.abort);
        }
        "mirror" => return Ok(json!(engine.surface.screen())),
        "ask" => return Ok(ask(job, args)?.into()),
        "exec" => return exec(job, args),
        "run_agent" => return run_agent(link, job, args, request),
        "register" => registration::register(link, word(args, "kind"), args)?,
        "set_active_tools" => {
            let mut wanted = Vec::<String>::deserialize(&args["names"])?;
            let known = names(engine.tools.all());
            for name in wanted.extract_if(.., |name| !known.contains(name)) {
                engine.warn(format_args!("set_active_tools: there is no tool `{name}`"));
            }
            engine.tools.choose(wanted);
        }
        "set_thinking" => {
            engine.set_thinking(name.parse().map_err(|why: String| anyhow!(why))?, "extension")?
        }
        "notify" => {
            let level = match word(args, "level") {
                "info" => Level::Info,
                "error" => Level::Error,
                _ => Level::Warning,
            };
            engine.emit(Event::Notice { level, text: word(args, "text").into() })
        }
        "ui" => engine.change_ui(Ui::deserialize(args)?),
        "send" => send(job, args)?,
        "abort" => engine.abort(),
        "shutdown" if engine.capabilities.answers_questions => {
            engine.emit(Event::Quit { failure: None })
        }
        "shutdown" => {
            engine.inform("ctx.shutdown() ends only an interactive qi; ctx.abort() stops a run")
        }
        _ => return session_calls::call(job, method, args),
    }
    Ok(Value::Null)
}

fn describe(config: &Config, model: &Model) -> Value {
    let available = config
        .catalog
        .provider(&model.provider)
        .is_ok_and(|provider| config.credentials.source(provider).is_usable());
    json!({
        "provider": model.provider,
        "id": model.id,
        "name": model.label.as_ref().unwrap_or(&model.id),
        "api": model.api,
        "base_url": model.base_url,
        "reasoning": model.reasoning,
        "context_window": model.context_window,
        "max_tokens": model.max_tokens, "available": available,
    })
}

fn state(job: &Job, config: &Config) -> Value {
    let engine = &job.engine;
    let (model, thinking) = {
        let conversation = engine.conversation();
        (conversation.model.clone(), conversation.thinking)
    };
    json!({
        "cwd": config.paths.cwd.to_string_lossy(),
        "mode": engine.capabilities.name,
        "has_ui": engine.capabilities.answers_questions,
        "trusted": config.trust.granted,
        "model": model.map(|model| describe(config, &model)),
        "thinking": thinking,
        "idle": engine.current_run().is_none(),
        "pending": engine.has_queued_messages(), "shell_path": config.settings.shell_path,
    })
}

fn ask(job: &Job, args: &Value) -> Result<Option<String>> {
    let default = word(args, "default");
    let form = match word(args, "form") {
        "confirm" => Form::Confirm { default: args["default"] == true },
        "editor" => Form::Editor { prefill: default.into() },
        "input" => Form::Input { default: default.into(), secret: args["secret"] == true },
        _ => {
            let choices = super::views::choices(Some(args["options"].clone()));
            Form::Pick(Picker {
                current: choices.iter().position(|choice| choice.value == default),
                choices,
                is_strict: args["is_expected"] != true,
                ..Picker::default()
            })
        }
    };
    Ok(job.ask(word(args, "title"), word(args, "detail"), form).map(|answer| answer.value))
}

fn send(job: &Job, args: &Value) -> Result<()> {
    let delivery = match word(args, "deliver_as").to_lowercase().replace('_', "").as_str() {
        "" | "steer" => Timing::Steer,
        "followup" => Timing::FollowUp,
        "nextturn" => Timing::NextPrompt,
        _ => anyhow::bail!("deliver_as is steer, follow_up or next_turn"),
    };
    let text = if args["expand"] == true {
        job.expand(word(args, "text").into())?
    } else {
        word(args, "text").into()
    };
    let custom = args["custom_type"].as_str().map(|kind| {
        Box::new(Custom {
            kind: kind.into(),
            display: args["display"] != false,
            details: args["details"].clone(),
        })
    });
    job.engine.inject(
        User { injected_by: Some(word(args, "source").into()), custom, ..User::new(text) },
        delivery,
        args["trigger"] == true,
    );
    Ok(())
}

fn exec(job: &Job, args: &Value) -> Result<Value> {
    let setup = job.engine.setup();
    let program = word(args, "command");
    let started = Instant::now();
    let mut command = setup.shell.command(program);
    command
        .args(Vec::<String>::deserialize(&args["args"])?)
        .current_dir(setup.config.paths.cwd.join(word(args, "cwd")));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, group) = match process::spawn(command) {
        Err(error) if error.raw_os_error().is_some() => {
            return Ok(json!({"errno": error.raw_os_error()}));
        }
        spawned => spawned.with_context(|| format!("cannot run `{program}`"))?,
    };
    setup.shell.family.add(group);
    let limit = args["timeout"]
        .as_f64()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .unwrap_or(Duration::MAX);
    let mut out = Vec::new();
    let mut err = Vec::new();
    let (stdout, stderr) =
        child.stdout.take().zip(child.stderr.take()).context("the command has no pipes")?;
    let finished = async {
        tokio::join!(child.wait(), collect(stdout, &mut out), collect(stderr, &mut err)).0
    };
    let status =
        runtime::wait(&job.abort, async { tokio::time::timeout(limit, finished).await.ok() })
            .flatten()
            .transpose()?;
    if status.is_none() {
        group.kill();
    }
    Ok(json!({
        "code": status.and_then(|status| status.code()),
        "stdout": text::decode(&out),
        "stderr": text::decode(&err),
        "killed": status.is_none(), "duration_ms": started.elapsed().as_millis() as u64,
    }))
}

/// Keeps what comes up to the input limit, and lets the rest go by.
async fn collect(mut pipe: impl tokio::io::AsyncRead + Unpin, bytes: &mut Vec<u8>) {
    while (bytes.len() as u64) < files::INPUT_LIMIT
        && pipe.read_buf(bytes).await.is_ok_and(|length| length > 0)
    {}
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}

fn run_agent(link: &Arc<Link>, job: &Job, args: &Value, request: u64) -> Result<Value> {
    let engine = &job.engine;
    let config = job.engine.config();
    let calling = link.caller(request).and_then(|caller| caller.run).map(|(run, _)| run);
    let parent = calling.or_else(|| engine.current_run()).unwrap_or_else(|| Run::aside(job));
    let everything = engine.tools.all();
    // An extension may hand its child a tool that it keeps from the main run, but none that the
    // user withheld.
    let tools = Option::<Vec<String>>::deserialize(&args["tools"])?.map(|names| {
        let named: Vec<_> = everything
            .into_iter()
            .filter(|tool| {
                covers(&names, &tool.spec().name)
                    && Toolbox::is_offered_by_default(&engine.setup(), &**tool)
            })
            .collect();
        Arc::new(move |_, _: &_| named.clone()) as crate::backend::engine::ToolFilter
    });
    let model = args["model"]
        .as_str()
        .map(|name| config.find_model(name, None))
        .transpose()?
        .map(|(model, _)| model);
    let persona = Persona {
        name: args["name"].as_str().map(str::to_owned),
        system: Some(word(args, "system_prompt").into()),
        tools,
        model,
        ..Persona::default()
    };
    let mut child = parent.child(persona, args["call_id"].as_str())?;
    child.job = job.clone();
    if let Some(token) = args["observer"].as_u64() {
        let link = link.clone();
        let abort = job.abort.clone();
        let agent = child.agent.name.clone();
        child.observer = Some(Arc::new(move |event| {
            let (kind, tool, text, data) = match event {
                Event::AgentStart { .. } => ("agent_start", None, String::new(), json!({})),
                Event::TextDelta { text: piece } => ("text_delta", None, piece.clone(), json!({})),
                Event::ThinkingDelta { text: piece } => {
                    ("thinking_delta", None, piece.clone(), json!({}))
                }
                Event::Reply { step, reply } => {
                    ("assistant_message", None, reply.text(), json!({"step": step}))
                }
                Event::ToolStart(call) => (
                    "tool_start",
                    Some(&call.name),
                    String::new(),
                    json!({"args": call.args, "tool_call_id": call.id}),
                ),
                Event::ToolEnd(result) => (
                    "tool_end",
                    Some(&result.tool),
                    result.outcome.text.to_string(),
                    json!({"status": result.outcome.status(), "tool_call_id": result.call_id}),
                ),
                Event::AgentEnd(report) => (
                    "agent_end",
                    None,
                    report.text.clone(),
                    json!({"usage": crate::session::entry::usage_json(&report.usage)}),
                ),
                _ => return,
            };
            let whole_answer =
                matches!(event, Event::AgentEnd(_) if !text.is_empty()).then_some("text");
            for kind in whole_answer.into_iter().chain([kind]) {
                let event = json!({
                    "kind": kind,
                    "agent": &*agent,
                    "tool": tool,
                    "text": text,
                    "data": data,
                });
                link.ask("observe", json!({"token": token, "observed": event}), &abort)
                    .map(drop)
                    .unwrap_or_else(|error| {
                        link.engine().warn(format_args!("on_event failed: {error:#}"))
                    });
            }
        }));
    }
    let report = child.start(vec![User::new(word(args, "task"))]);
    anyhow::ensure!(
        matches!(report.stop, Stop::Done | Stop::Aborted),
        "{}",
        report.error.unwrap_or_default()
    );
    Ok(report.text.into())
}
