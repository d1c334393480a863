//! When checkpoints are taken: before a run's first call that could change a file, and when that run ends.

use parking_lot::Mutex;

use super::Run;
use crate::agent::Host;
use crate::event::Event;
use crate::message::ToolCall;
use crate::session::{Kind, NodeId};
use crate::tools::Intent;
use crate::tools::checkpoint::{Record, Snapshot, Store};

/// Shared by a main run and its children.
#[derive(Default)]
pub(super) struct Checkpoint(Mutex<Option<anyhow::Result<Snapshot>>>);

pub(super) fn only_looks(tool: &str) -> bool {
    ["read", "ls", "find", "grep", "clarify"].contains(&tool)
}

impl Run {
    pub(super) fn checkpoint_before(&self, call: &ToolCall) {
        let setup = self.setup();
        if !setup.config.settings.checkpoints.unwrap_or(self.engine().mode.is_interactive()) || only_looks(&call.name) {
            return;
        }
        let (store, mut taken) = (Store::new(&setup.config.paths), self.checkpoint.0.lock());
        let snapshot = taken.get_or_insert_with(|| store.snapshot(&setup.workspace.roots, None, self.abort()));
        let path = call.args.get("path").and_then(|path| setup.workspace.resolve(path.as_str()?, Intent::Write).ok());
        if let (Ok(snapshot), Some(path)) = (snapshot, path) {
            store.watch(snapshot, &path);
        }
    }

    /// Files the run's changes under each of its messages, of which `first` is the earliest.
    pub(super) fn checkpoint_after(&self, first: NodeId) {
        let Some(snapshot) = self.agent.is_main().then(|| self.checkpoint.0.lock().take()).flatten() else { return };
        let (setup, store) = (self.setup(), Store::new(&self.setup().config.paths));
        let ids: Vec<_> = self.conversation.lock().session.nodes()[first..]
            .iter()
            .filter(|node| node.kind == Kind::User)
            .map(|node| node.id.to_string())
            .collect();
        let saved = snapshot.and_then(|snapshot| {
            let record = Record {
                first: ids.first().cloned().unwrap_or_default(),
                changes: store.changes_since(&snapshot, &setup.workspace.roots)?,
            };
            ids.iter().try_for_each(|id| store.save(id, &record)).map(|()| record)
        });
        match saved {
            Ok(record) => self.emit(Event::Checkpoint(
                record.changes.iter().map(|change| setup.workspace.name(&change.path)).collect(),
            )),
            Err(_) if self.abort().is_cancelled() => {}
            Err(error) => {
                self.engine().warn(format_args!("there is no checkpoint, so /undo cannot take this back: {error:#}"))
            }
        }
    }
}
