//! `/undo`, `/redo` and `/diff`: files and conversation move together.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::session::prompt_at;
use crate::base::text;
use crate::engine::Job;
use crate::engine::checkpoints::only_looks;
use crate::event::Event;
use crate::message::Message;
use crate::session::{Entry, Kind, NodeId, Session};
use crate::tools::checkpoint::{Change, Store};

const MARKER: &str = "undo";

fn message_at(session: &Session, node: NodeId) -> Option<std::sync::Arc<Message>> {
    if let Ok(Entry::Message(message)) = session.entry(node) { Some(message) } else { None }
}

/// The first message of the latest run on the branch, and what that run changed.
fn last_run(session: &Session, store: &Store) -> Result<(NodeId, Vec<Change>)> {
    let branch = session.branch();
    let is_users_own = |node: &NodeId| {
        session.nodes()[*node].kind == Kind::User
            && message_at(session, *node)
                .is_some_and(|message| matches!(&*message, Message::User(user) if user.injected_by.is_none()))
    };
    let at = branch.iter().rposition(is_users_own).context("there is nothing to undo")?;
    if let Some(record) = store.record(&session.nodes()[branch[at]].id) {
        return Ok((
            branch
                .iter()
                .copied()
                .skip_while(|node| *session.nodes()[*node].id != record.first)
                .find(is_users_own)
                .unwrap_or(branch[at]),
            record.changes,
        ));
    }
    let ran = |message: &Message| matches!(message, Message::Tool(result) if !only_looks(&result.tool) && (!result.outcome.failed || result.outcome.exit_code.is_some()));
    let may_have_changed_files =
        branch[at..].iter().filter_map(|node| message_at(session, *node)).any(|message| ran(&message));
    ensure!(
        !may_have_changed_files,
        "that prompt has no checkpoint, so its changes cannot be taken back; /tree moves the conversation alone"
    );
    Ok((branch[at], Vec::new()))
}

/// Moves the files and then the conversation. Returns false if the user or an extension would rather not.
fn travel(job: &Job, changes: &[Change], forwards: bool, target: Option<NodeId>) -> Result<bool> {
    let setup = job.engine.setup();
    let store = Store::new(&setup.config.paths);
    let ends = |change: &'_ Change| {
        if forwards {
            (change.before.clone(), change.after.clone())
        } else {
            (change.after.clone(), change.before.clone())
        }
    };
    let is_edited = |change: &&Change| {
        store.current(&change.path).ok().is_none_or(|now| now != ends(change).0 && now != ends(change).1)
    };
    let edited: Vec<_> = changes.iter().filter(is_edited).map(|change| setup.workspace.name(&change.path)).collect();
    if !edited.is_empty() {
        let (title, list) = (
            format!("Discard what has been changed since in {}?", text::count(edited.len(), "file")),
            edited.join("\n"),
        );
        match job.confirm(&title, &list, false) {
            Some(true) => {}
            _ if job.engine.mode.is_interactive() => return Ok(false),
            _ => bail!("these files have been changed since, so nothing was touched:\n{list}"),
        }
    }
    let origin = job.engine.conversation().session.position();
    if !job.jump(target, false)? {
        return Ok(false);
    }
    let targets: Vec<_> = changes
        .iter()
        .map(|change| (change.path.as_path(), if forwards { &change.after } else { &change.before }.as_ref()))
        .collect();
    store.restore(&targets).or_else(|error| job.jump(origin, false).and(Err(error)))?;
    for change in changes.iter().filter(|_| !forwards) {
        // Only an empty folder goes.
        change.path.ancestors().skip(1).take(change.new_folders).for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
    job.engine.inform(format!(
        "{} {}.",
        if forwards { "Redone:" } else { "Undone:" },
        text::count(changes.len(), "file")
    ));
    Ok(true)
}

pub fn undo(job: &Job, _: &str) -> Result<()> {
    let (job, store) = (job.after_stopping(), Store::new(&job.engine.config().paths));
    let (changes, target, prompt, marker) = {
        let session = &job.engine.conversation().session;
        let (first, changes) = last_run(session, &store)?;
        let mut marker = json!({"leaf": session.position().map(|leaf| &session.nodes()[leaf].id), "message": session.nodes()[first].id});
        marker["files"] = changes.len().into();
        (changes, session.nodes()[first].parent, prompt_at(session, first), marker)
    };
    if !travel(&job, &changes, false, target)? {
        job.engine.inform("Nothing was undone.");
        return Ok(());
    }
    job.engine.conversation().append(Entry::Custom { kind: MARKER.into(), source: Some("qi".into()), data: marker })?;
    job.say(format!("Took back: {}", text::one_line(&prompt.unwrap_or_default(), 200)));
    Ok(())
}

pub fn redo(job: &Job, _: &str) -> Result<()> {
    let (job, store) = (job.after_stopping(), Store::new(&job.engine.config().paths));
    let (changes, leaf) = {
        let session = &job.engine.conversation().session;
        let since_last_message = session
            .branch()
            .into_iter()
            .rev()
            .take_while(|node| !matches!(session.nodes()[*node].kind, Kind::User | Kind::Assistant));
        let mut markers = since_last_message.filter_map(|node| match session.entry(node) {
            Ok(Entry::Custom { kind, data, .. }) if kind == MARKER => Some(data),
            _ => None,
        });
        let marker = markers.next().context("there is nothing to redo")?;
        let changes = marker["message"].as_str().and_then(|message| store.record(message)).map(|record| record.changes);
        ensure!(changes.is_some() || marker["files"].as_u64().unwrap_or(0) == 0, "the checkpoint has been pruned");
        (
            changes.unwrap_or_default(),
            marker["leaf"]
                .as_str()
                .and_then(|leaf| session.find(leaf))
                .context("the undone branch is not in this session")?,
        )
    };
    if !travel(&job, &changes, true, Some(leaf))? {
        job.engine.inform("Nothing was redone.");
    }
    Ok(())
}

/// From before the branch's first change to each file, or only the last prompt's, to how the file is now.
pub fn diff(job: &Job, argument: &str) -> Result<()> {
    let setup = job.engine.setup();
    let store = Store::new(&setup.config.paths);
    let changes = {
        let session = &job.engine.conversation().session;
        let prompts =
            session.branch().into_iter().map(|node| &session.nodes()[node]).filter(|node| node.kind == Kind::User);
        match argument {
            "" => prompts.filter_map(|node| store.record(&node.id)).flat_map(|record| record.changes).collect(),
            "last" => last_run(session, &store)?.1,
            _ => bail!("usage: /diff [last]"),
        }
    };
    let earliest: BTreeMap<_, _> = changes.into_iter().rev().map(|change| (change.path, change.before)).collect();
    let mut shown = 0;
    for (path, before) in earliest {
        let (name, now) = (setup.workspace.name(&path), store.current(&path)?);
        if now != before {
            let diff = crate::tools::diff(&name, &store.content(before.as_ref())?, &store.content(now.as_ref())?);
            job.engine.emit(Event::Diff { name, diff: job.engine.secrets.hide(&diff).into_owned() });
            shown += 1;
        }
    }
    if shown == 0 {
        job.engine.inform("No file has changed.");
    }
    Ok(())
}
