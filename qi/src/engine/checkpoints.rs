//! When checkpoints are taken: before a run's first call that could change a file, and when that
//! run ends.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{Run, Setup};
use crate::agent::Host;
use crate::base::files;
use crate::config::secrets::may_hold_secrets;
use crate::message::ToolCall;
use crate::protocol::Event;
use crate::session::{Kind, NodeId};
use crate::tools::checkpoint::{Checkpoint, Extent};
use crate::tools::{Intent, command_line, working_folder};

/// The checkpoint of a main run, which its children share.
#[derive(Default)]
pub(super) struct Checkpointing(Mutex<Stage>);

#[derive(Default)]
enum Stage {
    #[default]
    Off,
    /// No tool has needed one yet. The node is the first of the run.
    Waiting(NodeId),
    Taken(NodeId, Box<Checkpoint>),
}

impl Run {
    /// Lets this main run have a checkpoint, if the settings want one. Call it before the run adds
    /// any message.
    pub(super) fn enable_checkpoint(&self) {
        let config = self.engine().config();
        let conversation = self.conversation.lock();
        // With no session, nothing could ever undo a headless run.
        let can_be_undone =
            config.paths.git_root.is_some() && conversation.session.path().is_some();
        let first = conversation.session.nodes().len();
        drop(conversation);
        if config
            .settings
            .checkpoints
            .unwrap_or(self.engine().capabilities.has_keyboard || can_be_undone)
        {
            *self.checkpointing.0.lock() = Stage::Waiting(first);
        }
    }

    pub(super) fn checkpoint_before(&self, call: &ToolCall) {
        if let Err(error) = self.prepare_checkpoint(call)
            && !self.abort().is_cancelled()
        {
            self.report_no_checkpoint(&error);
        }
    }

    fn prepare_checkpoint(&self, call: &ToolCall) -> anyhow::Result<()> {
        let setup = self.setup();
        let mut stage = self.checkpointing.0.lock();
        if let Stage::Waiting(first) = *stage {
            *stage = Stage::Off;
            let started = std::time::Instant::now();
            let checkpoint = Checkpoint::begin(&setup.config, self.extent(&setup), self.abort())?;
            tracing::debug!(elapsed = ?started.elapsed(), "checkpoint taken");
            // The listing has found every `.env` file and key file, whose content a command could
            // print.
            for file in checkpoint.files_named(may_hold_secrets) {
                setup.workspace.secrets.learn_path(&file);
            }
            *stage = Stage::Taken(first, Box::new(checkpoint));
        }
        if let Stage::Taken(first, checkpoint) = &mut *stage {
            checkpoint.set_messages(self.messages_since(*first));
            tell_of_call(checkpoint, call, &setup);
        }
        Ok(())
    }

    fn extent(&self, setup: &Setup) -> Extent {
        let config = &setup.config;
        let real = |path: &Path| files::real_path(path).unwrap_or_else(|_| path.to_owned());
        let mut own = vec![config.paths.agent.clone()];
        own.extend(self.engine().conversation().session.path().map(real));
        own.extend(
            config
                .settings
                .record
                .iter()
                .map(|file| real(&config.paths.expand(file, &config.paths.cwd))),
        );
        Extent::new(setup.workspace.roots(), own, real(&config.session_dir()))
    }

    fn messages_since(&self, first: NodeId) -> Vec<String> {
        let conversation = self.engine().conversation();
        let nodes = conversation.session.nodes().iter().skip(first);
        nodes.filter(|node| node.kind == Kind::User).map(|node| node.id.to_string()).collect()
    }

    /// Waits for the model. A file that changes meanwhile is the user's doing, unless a command
    /// still runs.
    pub(super) fn while_tools_rest<T>(&self, wait: impl FnOnce() -> T) -> T {
        if !self.agent.is_main() {
            return wait();
        }
        if let Stage::Taken(_, checkpoint) = &mut *self.checkpointing.0.lock()
            && !self.setup().shell.family.is_alive()
        {
            checkpoint.pause();
        }
        let outcome = wait();
        if let Stage::Taken(_, checkpoint) = &mut *self.checkpointing.0.lock() {
            checkpoint.resume();
        }
        outcome
    }

    /// Files the main run's changes under each of its messages.
    pub(super) fn finish_checkpoint(&self) {
        let stage = std::mem::take(&mut *self.checkpointing.0.lock());
        let Stage::Taken(first, mut checkpoint) = stage else { return };
        checkpoint.set_messages(self.messages_since(first));
        let workspace = &self.setup().workspace;
        match checkpoint.finish() {
            Ok(record) => self.emit(Event::Checkpoint {
                files: record.files().map(|path| workspace.name(path)).collect(),
            }),
            Err(error) => self.report_no_checkpoint(&error),
        }
    }

    fn report_no_checkpoint(&self, error: &anyhow::Error) {
        let message =
            format!("there is no checkpoint, so /undo cannot take this prompt back: {error:#}");
        self.engine().emit(Event::Error { message, stop: None });
    }
}

/// Points the checkpoint to what a call names, which its listing may not cover.
fn tell_of_call(checkpoint: &mut Checkpoint, call: &ToolCall, setup: &Setup) {
    let workspace = &setup.workspace;
    let argument = |name: &str| call.args.get(name).and_then(|value| value.as_str());
    if let Some(Ok(path)) = argument("path").map(|path| workspace.resolve(path, Intent::Write)) {
        checkpoint.before_writing(&path);
    }
    let folder = working_folder(argument("workdir"), workspace);
    let steps =
        command_line::steps(argument("command").unwrap_or_default(), &folder, &workspace.paths);
    let has_word = |wanted: &[&str]| {
        steps.iter().flat_map(|step| &step.words).any(|word| wanted.contains(&&**word))
    };
    let is_inside = |path: &Path| workspace.roots().iter().any(|root| path.starts_with(root));
    for step in &steps {
        let is_move =
            step.program() == "mv" || step.words.starts_with(&["git".into(), "mv".into()]);
        for path in step.paths(&workspace.paths).iter().filter_map(|path| place_of(path)) {
            if path.iter().any(|name| name == ".git") || workspace.roots().contains(&path) {
                continue;
            }
            // A file from outside becomes the project's by being moved in, or by being copied and
            // then removed.
            if is_inside(&path) || is_move || (path.is_file() && has_word(&["mv", "rm"])) {
                checkpoint.watch(&path);
            } else if path.is_dir() && step.program() != "cd" && has_word(&["mv"]) {
                checkpoint.before_moving_unknown_files();
            }
            if is_inside(&path)
                && path.is_symlink()
                && path.is_file()
                && let Ok(target) = files::real_path(&path)
            {
                checkpoint.watch(&target);
            }
        }
    }
    let names_git = steps.iter().flat_map(|step| &step.words).any(|word| word.contains(".git"));
    if names_git || has_word(&["rm", "gc", "prune", "repack", "-delete"]) {
        checkpoint.before_deleting();
    }
}

/// Where a name lies once the links above it are followed. A link at its end stays a link.
fn place_of(path: &Path) -> Option<PathBuf> {
    match path.file_name() {
        Some(name) => Some(files::real_path(path.parent()?).ok()?.join(name)),
        None => files::real_path(path).ok(),
    }
}
