//! The `subagent` tool: one task, several at once, or a chain.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::persona;
use super::role::{self, Role};
use crate::backend::engine::Run;
use crate::backend::extensions::mcp::Mcp;
use crate::base::{Abort, text};
use crate::config::Scope;
use crate::message::{Args, Outcome, ToolSpec, User, failure};
use crate::policy::Effect;
use crate::protocol::{Report, Stop};
use crate::tools::{self, Context, Tool, Workspace};

const TASK_LIMIT: usize = 8;
const AT_ONCE: usize = 4;

pub struct Subagent {
    roles: Arc<Vec<Role>>,
    mcp: Arc<Mcp>,
    spec: ToolSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    agent: String,
    task: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(flatten)]
    single: Task,
    tasks: Vec<Task>,
    chain: Vec<Task>,
    agent_scope: String,
}

pub fn scope(word: &str) -> Result<Option<Scope>> {
    match word.trim() {
        "user" => Ok(Some(Scope::User)),
        "project" => Ok(Some(Scope::Project)),
        "both" | "" => Ok(None),
        other => bail!("`{other}` is no scope; use user, project or both"),
    }
}

impl Subagent {
    pub fn new(roles: Arc<Vec<Role>>, mcp: Arc<Mcp>) -> Self {
        let listed = role::visible(&roles, None)
            .into_iter()
            .map(|role| format!("\n- {}: {}", role.name, text::one_line(&role.description, 400)));
        let description = format!(
            "Give work to an agent with a fresh context, and get its answer. It sees only the \
             task, so make that complete. Pass agent and task; or tasks, to run up to \
             {TASK_LIMIT} in parallel; or chain, to run them in order, with {{previous}} standing \
             for the answer before. The agents:{}",
            listed.collect::<String>()
        );
        let word = json!({"type": "string"});
        let list = json!({
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"agent": word, "task": word},
                "required": ["agent", "task"],
            },
        });
        let mut properties = json!({"agent": word, "task": word, "tasks": list, "chain": list});
        if role::visible(&roles, None).len() < roles.len() {
            properties["agentScope"] =
                json!({"type": "string", "enum": ["user", "project", "both"]});
        }
        Self {
            roles,
            mcp,
            spec: ToolSpec {
                source: Some(super::SOURCE.into()),
                ..tools::spec("subagent", &description, &[], properties)
            },
        }
    }

    fn delegate(&self, parent: &Run, role: &Role, task: String, call_id: &str) -> Report {
        let child = persona::build(role, &self.mcp, &parent.job, &parent.tools())
            .and_then(|persona| parent.child(persona, Some(call_id)));
        let refused = |error| Report {
            stop: Stop::Error,
            error: Some(format!("{error:#}")),
            ..Report::default()
        };
        child.map_or_else(refused, |child| child.start(vec![User::new(task)]))
    }

    fn in_parallel(&self, parent: &Run, work: &[(&Role, &str)], call_id: &str) -> Vec<Report> {
        let queue = Mutex::new(work.iter().enumerate());
        let done = Mutex::new(Vec::new());
        let next = || if parent.job.abort.is_cancelled() { None } else { queue.lock().next() };
        let worker = || {
            while let Some((at, (role, task))) = next() {
                let report = self.delegate(parent, role, (*task).into(), call_id);
                done.lock().push((at, report));
            }
        };
        std::thread::scope(|threads| {
            for _ in 0..AT_ONCE.min(work.len()) {
                threads.spawn(worker);
            }
        });
        let mut done = done.into_inner();
        done.sort_by_key(|(at, _)| *at);
        done.into_iter().map(|(_, report)| report).collect()
    }

    fn in_order(&self, parent: &Run, work: &[(&Role, &str)], call_id: &str) -> Vec<Report> {
        let mut reports: Vec<Report> = Vec::new();
        for (role, task) in work {
            let task = match reports.last() {
                Some(previous) if previous.stop != Stop::Done => break,
                Some(previous) => task.replace("{previous}", &previous.text),
                None => (*task).into(),
            };
            reports.push(self.delegate(parent, role, task, call_id));
        }
        reports
    }
}

impl Tool for Subagent {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// `agentScope` is offered only where it can matter, and understood everywhere.
    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["agentScope"])
    }

    fn effects(&self, args: &Args, _: &Workspace, _: &Abort) -> Result<Vec<Effect>> {
        let Request { single, tasks, chain, agent_scope } = tools::args::parse(args)?;
        let roles = role::visible(&self.roles, scope(&agent_scope)?);
        let named = [single]
            .into_iter()
            .chain(tasks)
            .chain(chain)
            .filter_map(|task| role::find(&roles, &task.agent).ok());
        Ok(named.map(|role| Effect::Delegate(role.name.clone())).collect())
    }

    fn accepts_masks(&self) -> bool {
        true
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let parent =
            context.run.downcast_ref::<Run>().context("only a run can start a subagent")?;
        let Request { single, tasks, chain, agent_scope } = tools::args::parse(args)?;
        let is_parallel = !tasks.is_empty();
        let forms = [Vec::from_iter((!single.task.is_empty()).then_some(single)), tasks, chain];
        ensure!(
            forms.iter().filter(|form| !form.is_empty()).count() == 1,
            "pass exactly one of: agent with task, tasks, or chain"
        );
        let roles = role::visible(&self.roles, scope(&agent_scope)?);
        let work = forms
            .iter()
            .flatten()
            .map(|task| Ok((role::find(&roles, &task.agent)?, task.task.as_str())))
            .collect::<Result<Vec<_>>>()?;
        ensure!(work.len() <= TASK_LIMIT, "one call takes at most {TASK_LIMIT} tasks");
        ensure!(work.iter().all(|(_, task)| !task.trim().is_empty()), "a task is empty");
        let reports = if is_parallel {
            self.in_parallel(parent, &work, context.call_id)
        } else {
            self.in_order(parent, &work, context.call_id)
        };
        let section = |(at, (role, _)): (usize, &(&Role, &str))| {
            let (state, words) = match reports.get(at) {
                None => (" (not started)", String::new()),
                Some(Report { error: Some(error), text, .. }) => {
                    (" (failed)", format!("{error}\n{text}"))
                }
                Some(report) => ("", report.text.clone()),
            };
            let words = text::shorten(words.trim(), context.limit);
            if work.len() == 1 {
                words.into()
            } else {
                format!("## {}. {}{state}\n{words}", at + 1, role.name)
            }
        };
        let text = work.iter().enumerate().map(section).collect::<Vec<_>>().join("\n\n");
        let answered = reports.iter().filter(|report| report.stop == Stop::Done).count();
        let runs = work.iter().zip(&reports).map(|((role, _), report)| {
            json!({
                "agent": role.name,
                "stop_reason": report.stop.as_str(),
                "turns": report.turns,
            })
        });
        let outcome = match answered {
            _ if context.abort.is_cancelled() => Outcome::error(
                failure::INTERRUPTED,
                format!("interrupted before it finished.\n{text}"),
            ),
            _ if answered == work.len() || (is_parallel && answered > 0) => Outcome::ok(text),
            _ => Outcome::error(failure::TOOL, text),
        };
        Ok(Outcome { details: json!({"runs": runs.collect::<Vec<_>>()}), ..outcome })
    }
}
