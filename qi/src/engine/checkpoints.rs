//! When checkpoints are taken: before a run's first call that could change a file, and when that run ends.

use std::path::Path;

use parking_lot::Mutex;

use super::{Run, Setup};
use crate::agent::Host;
use crate::base::files;
use crate::config::secrets::is_env_file;
use crate::event::Event;
use crate::message::ToolCall;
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

pub(super) fn only_looks(tool: &str) -> bool {
    ["read", "ls", "find", "grep", "clarify"].contains(&tool)
}

impl Run {
    /// Lets this main run have a checkpoint, if the settings want one. Call it before the run adds any message.
    pub(super) fn enable_checkpoint(&self) {
        let config = self.engine().config();
        let conversation = self.conversation.lock();
        // With no session, nothing could ever undo a headless run.
        let can_be_undone = config.paths.git_root.is_some() && conversation.session.path().is_some();
        let first = conversation.session.nodes().len();
        drop(conversation);
        if config.settings.checkpoints.unwrap_or(self.engine().mode.is_interactive() || can_be_undone) {
            *self.checkpointing.0.lock() = Stage::Waiting(first);
        }
    }

    pub(super) fn checkpoint_before(&self, call: &ToolCall) {
        if only_looks(&call.name) {
            return;
        }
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
            let checkpoint = Checkpoint::begin(&setup.config, self.extent(&setup), self.abort())?;
            // The listing has found every `.env` file, whose values a command could print.
            for file in checkpoint.files_named(is_env_file) {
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
        own.extend(config.settings.record.iter().map(|file| real(&config.paths.expand(file, &config.paths.cwd))));
        Extent::new(&setup.workspace.roots, own, real(&config.session_dir()))
    }

    fn messages_since(&self, first: NodeId) -> Vec<String> {
        let conversation = self.engine().conversation();
        let nodes = conversation.session.nodes().iter().skip(first);
        nodes.filter(|node| node.kind == Kind::User).map(|node| node.id.to_string()).collect()
    }

    /// Waits for the model. A file that changes meanwhile is the user's doing, unless a command still runs.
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
            Ok(record) => self.emit(Event::Checkpoint(record.files().map(|path| workspace.name(path)).collect())),
            Err(error) => self.report_no_checkpoint(&error),
        }
    }

    fn report_no_checkpoint(&self, error: &anyhow::Error) {
        let message = format!("there is no checkpoint, so /undo cannot take this prompt back: {error:#}");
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
    for step in command_line::steps(argument("command").unwrap_or_default(), &folder, &workspace.paths) {
        let has_word = |words: &[&str]| step.words.iter().any(|word| words.contains(&word.as_str()));
        for path in step.paths(&workspace.paths) {
            let place = path.parent().and_then(|folder| files::real_path(folder).ok()).zip(path.file_name());
            let Some(path) = place.map(|(folder, name)| folder.join(name)) else { continue };
            // A file from outside becomes the project's only by being moved in.
            let is_inside = workspace.roots.iter().any(|root| path.starts_with(root) && path != *root);
            if (is_inside || step.program() == "mv") && path.iter().all(|name| name != ".git") {
                checkpoint.watch(&path);
            }
        }
        if has_word(&["rm", "gc", "prune", "repack", "-delete"]) || step.words.iter().any(|word| word.contains(".git"))
        {
            checkpoint.before_deleting();
        }
    }
}
