//! The calls from Python that read or change the session.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::link::word;
use crate::backend::engine::Job;
use crate::session::{Entry, NodeId, Session, store};

pub fn call(job: &Job, method: &str, args: &Value) -> Result<Value> {
    let engine = &job.engine;
    let config = job.engine.config();
    let name = word(args, "name");
    let id = word(args, "id");
    let node = || {
        engine
            .conversation()
            .session
            .find(id)
            .with_context(|| format!("this session has no entry `{id}`"))
    };
    let done = match method {
        "session" => return read(&engine.conversation().session, name, id),
        "system_prompt" => return Ok((*engine.system_prompt()).into()),
        "context_usage" => {
            let status = engine.status();
            return Ok(json!([
                status.context_tokens,
                status.model.map(|model| model.context_window)
            ]));
        }
        "prompt_options" => {
            let resources = &engine.setup().resources;
            return Ok(json!({
                "cwd": config.paths.cwd.to_string_lossy(),
                "agent": "qi",
                "append_system_prompt": resources.appended.join("\n\n"),
                "base_prompt_source": if resources.base.is_some() { "custom" } else { "builtin" },
                "skills": resources.skills.iter().map(|skill| &skill.name).collect::<Vec<_>>(),
                "context_files": resources.files.iter().map(|file| file.path.to_string_lossy()).collect::<Vec<_>>(),
            }));
        }
        "append_entry" => engine
            .append_custom(Entry::Custom {
                kind: name.into(),
                source: Some(word(args, "source").into()),
                data: args["data"].clone(),
            })
            .map(|()| true)?,
        "set_name" => engine.set_name(name, "extension").map(|()| true)?,
        "set_label" => engine.set_label(id, name).map(|()| true)?,
        "wait_for_idle" => engine.wait_until_idle(&job.abort, None),
        "compact" => {
            let focus = name.to_owned();
            engine.spawn(move |job| {
                job.engine.wait_until_idle(&job.abort, None);
                if let Err(error) = job.compact(&focus) {
                    job.engine.warn(error);
                }
            });
            true
        }
        "new_session" => job.new_session()?,
        "fork" => job.fork(Some(node()?), None)?,
        "jump" => job.jump(Some(node()?), args["summarize"] == true)?,
        "switch" => job.resume(&store::resolve(&config.session_dir(), &config.paths.cwd, name)?)?,
        "reload" => job.reload().map(|()| true)?,
        _ => bail!("qi has no call `{method}`"),
    };
    Ok(done.into())
}

fn read(session: &Session, what: &str, id: &str) -> Result<Value> {
    let entries = |nodes: Vec<NodeId>| nodes.into_iter().map(|node| session.json(node)).collect();
    let named = session.find(id);
    match what {
        "all" => entries((0..session.nodes().len()).collect()),
        "branch" => {
            entries(session.path_to(if id.is_empty() { session.position() } else { named }))
        }
        "custom" => entries(
            session
                .branch()
                .into_iter()
                .filter(|node| session.nodes()[*node].kind == crate::session::Kind::Custom)
                .collect(),
        ),
        "context" => {
            let history = session.history()?;
            let mut nodes: Vec<_> = history
                .summary
                .iter()
                .map(|(_, item)| item)
                .chain(&history.items)
                .map(|item| item.node)
                .collect();
            nodes.dedup();
            entries(nodes)
        }
        "entry" => Ok(named.map(|node| session.json(node)).transpose()?.into()),
        "label" => {
            Ok(named.and_then(|node| session.label(node)).map(|label| label.text.as_str()).into())
        }
        _ => Ok(json!({
            "header": session.header,
            "name": session.name(),
            "path": session.path().map(|path| path.to_string_lossy()),
            "leaf": session.position().map(|node| &session.nodes()[node].id),
        })),
    }
}
