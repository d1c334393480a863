//! Turning what Python registers into the engine's hooks, tools and commands.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::Handler;
use super::link::{Link, Wait};
use super::views::choices;
use crate::backend::engine::Run;
use crate::backend::engine::commands::{Completer, Effect, Slash};
use crate::backend::engine::hooks::HookName;
use crate::backend::engine::ui::Shortcut;
use crate::base::text;
use crate::config::{Provider, catalog};
use crate::message::{Args, Outcome, ToolSpec};
use crate::tools::{Context, Kind, Tool};

/// `token` is the number under which Python keeps the function.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Registration {
    token: u64,
    source: String,
    rank: usize,
    name: String,
    label: String,
    description: String,
    parameters: Value,
    guidelines: Vec<String>,
    parallel: bool,
    effect: Option<Kind>,
    /// A tool prepares its arguments, or a command completes its own.
    has_helper: bool,
    config: Value,
}

pub fn register(link: &Arc<Link>, kind: &str, json: &Value) -> Result<()> {
    let Registration {
        token,
        source,
        rank,
        name,
        label,
        description,
        parameters,
        guidelines,
        parallel,
        effect,
        has_helper,
        mut config,
    } = Registration::deserialize(json)?;
    let engine = link.engine().clone();
    let link = link.clone();
    match kind {
        "hook" => match name.parse::<HookName>() {
            Ok(hook) => Handler { link, token, source, rank }.register(hook),
            Err(_) => {
                let hint =
                    text::did_you_mean(&name, HookName::ALL.iter().map(|hook| hook.as_str()));
                engine.warn(format_args!(
                    "extension {source} listens to `{name}`, which is not an event.{hint}"
                ));
            }
        },
        "tool" => {
            let kind = effect.unwrap_or_else(|| Kind::of_built_in(&name));
            let is_legal =
                name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
            ensure!(
                is_legal && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
                "`{name}` cannot name a tool: use up to 64 letters, digits, `_` and `-`"
            );
            let mut schema = json!({"type": "object", "properties": {}});
            ensure!(
                parameters.is_object(),
                "the parameters of `{name}` must be a JSON Schema object"
            );
            crate::config::document::merge(&mut schema, parameters);
            engine.surface.set_label(name.clone(), label);
            engine.publish_status();
            let spec = ToolSpec {
                name,
                description,
                parameters: schema,
                parallel,
                guidelines,
                source: Some(source),
            };
            engine.tools.register(Arc::new(PythonTool {
                link,
                token,
                spec,
                kind,
                prepares: has_helper,
            }));
        }
        "command" => {
            let completing = link.clone();
            let complete: Completer = Arc::new(move |engine, prefix| {
                let wait = Wait { limit: Some(Duration::from_secs(2)), ..Wait::default() };
                choices(
                    completing
                        .ask_and(
                            "complete",
                            json!({"token": token, "prefix": prefix}),
                            &engine.job().abort,
                            wait,
                        )
                        .ok(),
                )
            });
            let run = Effect::Command(Arc::new(move |job, arguments| {
                let ran = link.ask(
                    "command",
                    json!({"token": token, "arguments": arguments}),
                    &job.abort,
                );
                ran.map_err(crate::protocol::Halt::from)?;
                Ok(())
            }));
            engine.commands.register(Slash {
                complete: has_helper.then_some(complete),
                ..Slash::new(name.trim_start_matches('/'), &description, &source, run)
            });
        }
        "shortcut" => {
            let run = Arc::new(move |job: &crate::backend::engine::Job| {
                link.ask("shortcut", json!({"token": token}), &job.abort).map(drop)
            });
            engine.surface.add_shortcut(Shortcut { key: name, description, run });
            engine.publish_status();
        }
        "flag" => engine.extensions.declare_flag(name),
        "renderer" => {
            link.offers.lock().insert(name);
        }
        "provider" if config.is_null() => engine.register_provider(&name, None)?,
        "provider" => {
            catalog::normalize(&mut config, &mut Vec::new());
            if engine.config().catalog.provider(&name).is_ok() {
                engine.warn(format_args!("extension {source} replaces the provider {name}"));
            }
            let provider = Provider::new(&name, config, &mut Vec::new())
                .with_context(|| format!("provider `{name}`"))?;
            engine.register_provider(&name, Some(provider))?;
        }
        _ => return Err(anyhow!("`{kind}` cannot be registered")),
    }
    Ok(())
}

struct PythonTool {
    link: Arc<Link>,
    token: u64,
    spec: ToolSpec,
    kind: Kind,
    prepares: bool,
}

#[derive(Deserialize)]
struct Returned {
    result: String,
    status: String,
    error: Option<String>,
    exit_code: Option<i32>,
    details: Value,
}

impl Tool for PythonTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn kind(&self) -> Kind {
        self.kind
    }

    fn prepare(&self, args: &mut Args) -> Result<()> {
        if self.prepares
            && let Value::Object(prepared) = self.link.ask(
                "prepare",
                json!({"token": self.token, "args": args}),
                &self.link.engine().job().abort,
            )?
        {
            *args = prepared;
        }
        Ok(())
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let run = context.run.downcast_ref::<Run>().context("a tool is called by a run")?;
        let session_env: serde_json::Map<_, _> = context
            .session_env
            .iter()
            .map(|(name, value)| ((*name).to_owned(), value.as_str().into()))
            .collect();
        let request = json!({
            "token": self.token,
            "args": args,
            "call_id": context.call_id,
            "agent": &*run.agent.name,
            "session_env": session_env,
        });
        let wait = Wait {
            run: Some((run.clone(), context.workspace.clone())),
            progress: Some(context.progress),
            limit: None,
        };
        let Returned { result, status, error, exit_code, details } =
            serde_json::from_value(self.link.ask_and("tool", request, context.abort, wait)?)?;
        Ok(Outcome {
            failed: status != "ok",
            error,
            exit_code,
            details,
            ..Outcome::ok(&*text::shorten(&context.workspace.secrets.hide(&result), context.limit))
        })
    }
}
