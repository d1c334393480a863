//! `/undo`, `/redo` and `/diff`: files and conversation move together.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::session::prompt_at;
use crate::backend::engine::{Job, Toolbox};
use crate::base::text;
use crate::message::{Message, ToolResult, failure};
use crate::protocol::{Event, Halt, Stop};
use crate::session::{Entry, Kind, NodeId, Session};
use crate::tools::checkpoint::{Direction, Moment, Reason, Record, Skipped, Store};

const MARKER: &str = "undo";

fn open_store(job: &Job) -> Store {
    let store = Store::new(&job.engine.config());
    store.recover();
    store
}

fn message_at(session: &Session, node: NodeId) -> Option<Arc<Message>> {
    if let Ok(Entry::Message(message)) = session.entry(node) { Some(message) } else { None }
}

/// The record of the run that a message was part of.
fn record_of(session: &Session, node: NodeId, store: &Store) -> Result<Option<Record>> {
    let sent =
        session.json(node)?["ts"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    store.record(&session.nodes()[node].id, Moment::new(sent.unwrap_or_default().as_second(), 0))
}

/// Whether a call was turned away, or failed in a way that leaves every file as it was.
fn changed_nothing(result: &ToolResult, tools: &Toolbox) -> bool {
    match result.outcome.error.as_deref() {
        Some(failure::ARGUMENTS | failure::UNKNOWN_TOOL | failure::DENIED) => true,
        Some(failure::TOOL) if ["write", "edit", "bash"].contains(&result.tool.as_str()) => true,
        _ => tools.only_looks(&result.tool),
    }
}

/// A call counts even if it has no result, as after a kill.
fn may_have_changed_files(session: &Session, nodes: &[NodeId], tools: &Toolbox) -> bool {
    let mut open_calls = HashSet::new();
    for message in nodes.iter().filter_map(|node| message_at(session, *node)) {
        match &*message {
            Message::Assistant(reply) => {
                open_calls.extend(
                    reply
                        .calls()
                        .filter(|call| !tools.only_looks(&call.name))
                        .map(|call| call.id.clone()),
                );
            }
            Message::Tool(result) if changed_nothing(result, tools) => {
                open_calls.remove(&result.call_id);
            }
            Message::Tool(_) => return true,
            Message::User(_) => {}
        }
    }
    !open_calls.is_empty()
}

/// The first message of the latest run on the branch, and what that run changed.
fn last_run(session: &Session, store: &Store, tools: &Toolbox) -> Result<(NodeId, Record)> {
    let branch = session.branch();
    let is_users_own = |node: &NodeId| {
        session.nodes()[*node].kind == Kind::User
            && message_at(session, *node).is_some_and(
                |message| matches!(&*message, Message::User(user) if user.injected_by.is_none()),
            )
    };
    let at = branch.iter().rposition(is_users_own).context("there is nothing to undo")?;
    let Some(record) = record_of(session, branch[at], store)? else {
        let reason = "that prompt has no checkpoint, so its changes cannot be taken back; /tree \
                      moves the conversation alone";
        ensure!(
            !may_have_changed_files(session, &branch[at..], tools),
            Halt::new(Stop::Error, reason)
        );
        return Ok((branch[at], Record::default()));
    };
    let is_before_run = |node: &NodeId| {
        record.messages.first().is_none_or(|first| session.nodes()[*node].id != first)
    };
    let first = branch.iter().copied().skip_while(is_before_run).find(is_users_own);
    Ok((first.unwrap_or(branch[at]), record))
}

/// Moves the conversation and the files, and returns the paths that are not as they should be. It
/// is `None` if the user or an extension would rather not.
fn travel(
    job: &Job,
    store: &Store,
    record: Record,
    direction: Direction,
    target: Option<NodeId>,
) -> Result<Option<Vec<Skipped>>> {
    let workspace = &job.engine.setup().workspace;
    let files: Vec<_> = record.files().map(std::path::Path::to_owned).collect();
    let plan = store.plan(record, direction).map_err(Halt::from)?;
    if !plan.edited.is_empty() {
        let title = format!(
            "Discard what has been changed since in {}?",
            text::count(plan.edited.len(), "file")
        );
        let list =
            plan.edited.iter().map(|path| workspace.name(path)).collect::<Vec<_>>().join("\n");
        match job.confirm(&title, &list, false) {
            Some(true) => {}
            _ if job.engine.capabilities.has_keyboard => return Ok(None),
            _ => bail!("these files have been changed since, so nothing was touched:\n{list}"),
        }
    }
    // The conversation moves last, so that a kill halfway leaves an undo that can be asked for
    // again.
    let mut skipped = Vec::new();
    let restore = || {
        skipped = store.restore(plan).map_err(Halt::from)?;
        Ok(())
    };
    if !job.jump_after(target, restore)? {
        return Ok(None);
    }
    let failed: HashSet<_> = skipped.iter().map(|skipped| &*skipped.path).collect();
    let count =
        text::count(files.iter().filter(|path| !failed.contains(path.as_path())).count(), "file");
    job.engine.inform(if direction == Direction::Undo {
        format!("Undone: {count}.")
    } else {
        format!("Redone: {count}.")
    });
    Ok(Some(skipped))
}

/// Fails if anything but a cache is not as it should be.
fn report_skipped(job: &Job, skipped: Vec<Skipped>) -> Result<()> {
    let workspace = &job.engine.setup().workspace;
    let describe =
        |skipped: &Skipped| format!("{}: {}", workspace.name(&skipped.path), skipped.reason);
    let (caches, others): (Vec<_>, Vec<_>) =
        skipped.iter().partition(|skipped| skipped.reason == Reason::Cache);
    for cache in caches {
        job.engine.inform(describe(cache));
    }
    let list: String = others.iter().map(|skipped| format!("\n  {}", describe(skipped))).collect();
    let count = text::count(others.len(), "path");
    ensure!(
        others.is_empty(),
        Halt::new(Stop::Error, format_args!("{count} could not be restored:{list}"))
    );
    Ok(())
}

pub fn undo(job: &Job, argument: &str) -> Result<()> {
    ensure!(
        argument.is_empty(),
        "usage: /undo. It takes back the last prompt, and takes no argument"
    );
    let job = job.after_stopping();
    let store = open_store(&job);
    let conversation = job.engine.conversation();
    let session = &conversation.session;
    let (first, record) = last_run(session, &store, &job.engine.tools)?;
    let leaf = session.position().map(|leaf| &session.nodes()[leaf].id);
    let files = record.changes.len() + record.moves.len();
    let marker = json!({"leaf": leaf, "message": session.nodes()[first].id, "files": files});
    let target = session.nodes()[first].parent;
    let prompt = prompt_at(session, first).unwrap_or_default();
    drop(conversation);

    let Some(skipped) = travel(&job, &store, record, Direction::Undo, target)? else {
        job.engine.inform("Nothing was undone.");
        return Ok(());
    };
    job.engine.conversation().append(Entry::Custom {
        kind: MARKER.into(),
        source: Some("qi".into()),
        data: marker,
    })?;
    job.say(format!("Took back: {}", text::one_line(&prompt, 200)));
    report_skipped(&job, skipped)
}

pub fn redo(job: &Job, argument: &str) -> Result<()> {
    ensure!(
        argument.is_empty(),
        "usage: /redo. It brings back what was last undone, and takes no argument"
    );
    let job = job.after_stopping();
    let store = open_store(&job);
    let conversation = job.engine.conversation();
    let session = &conversation.session;
    let is_after_last_message =
        |node: &NodeId| !matches!(session.nodes()[*node].kind, Kind::User | Kind::Assistant);
    let marker =
        session.branch().into_iter().rev().take_while(is_after_last_message).find_map(|node| {
            match session.entry(node) {
                Ok(Entry::Custom { kind, data, .. }) if kind == MARKER => Some(data),
                _ => None,
            }
        });
    let marker = marker.context("there is nothing to redo")?;
    let find = |key: &str| {
        marker[key]
            .as_str()
            .and_then(|id| session.find(id))
            .context("the undone branch is not in this session")
    };
    let leaf = find("leaf")?;
    let record = record_of(session, find("message")?, &store)?;
    drop(conversation);

    ensure!(
        record.is_some() || marker["files"].as_u64().unwrap_or(0) == 0,
        "the checkpoint has been pruned"
    );
    match travel(&job, &store, record.unwrap_or_default(), Direction::Redo, Some(leaf))? {
        Some(skipped) => report_skipped(&job, skipped),
        None => {
            job.engine.inform("Nothing was redone.");
            Ok(())
        }
    }
}

/// The records of the branch's runs, oldest first, and how many of its prompts may have changed
/// files without one.
fn all_runs(session: &Session, store: &Store, tools: &Toolbox) -> Result<(Vec<Record>, usize)> {
    let branch = session.branch();
    let mut records = Vec::new();
    let mut unrecorded = 0;
    for nodes in branch.chunk_by(|_, next| session.nodes()[*next].kind != Kind::User) {
        match record_of(session, nodes[0], store)? {
            Some(record) => records.push(record),
            None => unrecorded += usize::from(may_have_changed_files(session, nodes, tools)),
        }
    }
    Ok((records, unrecorded))
}

/// Shows the changes from before the branch's first change to each file, or only the last prompt's,
/// to how the file is now.
pub fn diff(job: &Job, argument: &str) -> Result<()> {
    let engine = &job.engine;
    let setup = engine.setup();
    let store = open_store(job);
    let (records, unrecorded) = match argument {
        "" => all_runs(&engine.conversation().session, &store, &engine.tools)?,
        "last" => (vec![last_run(&engine.conversation().session, &store, &engine.tools)?.1], 0),
        _ => bail!("usage: /diff [last]"),
    };
    let changes = records.iter().flat_map(|record| &record.changes);
    let earliest: BTreeMap<_, _> = changes.rev().map(|change| (&*change.path, change)).collect();
    let mut is_empty = true;
    for (path, change) in earliest {
        let name = setup.workspace.name(path);
        engine.secrets.learn_path(path);
        for patch in
            store.patch(change, path.strip_prefix(setup.config.paths.top()).unwrap_or(path))?
        {
            let mut diff = patch.clone();
            diff.rewrite(|lines| engine.secrets.hide(lines).into_owned());
            if diff != patch {
                engine.warn(format_args!(
                    "the patch of {name} has secrets masked, so do not apply it"
                ));
            }
            engine.emit(Event::Diff { name: name.clone(), diff });
            is_empty = false;
        }
    }
    let moved = records.iter().flat_map(|record| &record.moves).map(|moved| &*moved.from);
    let skipped = records.iter().flat_map(|record| &record.skipped).map(|skipped| &*skipped.path);
    let mut left_out: Vec<_> =
        moved.chain(skipped).map(|path| setup.workspace.name(path)).collect();
    left_out.dedup();
    if !left_out.is_empty() {
        engine.warn(format_args!("these changed too, and are not shown: {}", left_out.join(", ")));
    }
    let count = text::count(unrecorded, "prompt");
    ensure!(
        unrecorded == 0 || !is_empty,
        Halt::new(
            Stop::Error,
            format_args!("there is no checkpoint for {count}, so nothing can be shown")
        )
    );
    if unrecorded > 0 {
        engine.warn(format_args!(
            "there is no checkpoint for {count}, so some changes may not be shown"
        ));
    } else if is_empty && left_out.is_empty() {
        engine.inform("No file has changed.");
    }
    Ok(())
}
