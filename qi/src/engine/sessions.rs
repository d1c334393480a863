//! Opening, switching, forking and moving about in sessions.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::bus::is_true;
use super::{Engine, Hook, Job, Run};
use crate::base::text;
use crate::event::{Event, Level};
use crate::session::{Entry, Label, NodeId, Session, store};

/// Which session to start in.
#[derive(Clone, Debug, Default)]
pub struct SessionChoice {
    pub source: Source,
    pub name: Option<String>,
    /// Keep everything in memory.
    pub unsaved: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    New,
    /// The newest of this directory.
    Latest,
    /// A path, an id or the start of one.
    Named(String),
    /// Exactly this id, created if need be.
    Id(String),
    Fork(String),
    /// Whichever the user picks.
    Ask,
}

impl Engine {
    /// Where new sessions go; `None` under `--no-session`.
    pub(super) fn session_folder(&self) -> Option<PathBuf> {
        let is_saved = self.conversation().session.path().is_some();
        is_saved.then(|| self.config().session_dir())
    }

    pub(super) fn adopt(&self, mut session: Session) -> Result<()> {
        std::mem::take(&mut session.warnings).into_iter().for_each(|warning| self.warn(warning));
        if let Some(began) = session.header.cwd.as_deref().filter(|began| Path::new(began) != self.config().paths.cwd) {
            self.emit(Event::Notice(
                Level::Info,
                format!("this session began in {began}, and goes on in the current directory"),
            ));
        }
        let mut conversation = self.conversation();
        conversation.session = session;
        conversation.rebuild()
    }

    /// `source` tells extensions who asked.
    pub fn set_name(&self, name: &str, source: &str) -> Result<()> {
        let name = text::one_line(&self.secrets.hide(name), 200);
        self.conversation().append(Entry::Name(name.clone()))?;
        self.emit(Event::StatusChanged);
        self.notify(Hook::SessionInfoChanged, &self.job().abort, || json!({"name": name, "source": source}));
        Ok(())
    }

    /// An empty label removes it.
    pub fn set_label(&self, entry: &str, label: &str) -> Result<()> {
        let mut conversation = self.conversation();
        anyhow::ensure!(conversation.session.find(entry).is_some(), "this session has no entry `{entry}`");
        let label = Some(text::one_line(label, 200)).filter(|label| !label.is_empty());
        let label = label.map(|text| Label { text, time: format!("{:.0}", jiff::Timestamp::now()) });
        conversation.append(Entry::Label { target: entry.to_owned(), label }).map(drop)
    }
}

impl Job {
    /// The session to start in, and the reason that `session_start` gives.
    pub(super) fn choose_session(&self, choice: SessionChoice) -> Result<(Session, &'static str)> {
        let config = self.engine.config();
        let (folder, cwd) = (config.session_dir(), &config.paths.cwd);
        let target = (!choice.unsaved).then_some(folder.as_path());
        let copy =
            |path: &Path| Session::peek(path).and_then(|source| source.copy(&source.branch(), cwd, target, None));
        let resume = |path: Option<PathBuf>| match path {
            Some(path) if choice.unsaved => Ok((copy(&path)?, "resume")),
            Some(path) => anyhow::Ok((Session::open(&path)?, "resume")),
            None => Ok((Session::new(cwd, target, None), if choice.unsaved { "ephemeral" } else { "startup" })),
        };
        let (mut session, reason) = match &choice.source {
            Source::New => resume(None)?,
            Source::Latest => resume(store::latest(&config))?,
            Source::Named(reference) => resume(Some(store::resolve(&folder, cwd, reference)?))?,
            Source::Ask => resume(self.pick_session()?)?,
            Source::Id(id) => (store::open_or_create(&folder, cwd, id)?, "startup"),
            Source::Fork(reference) => (copy(&store::resolve(&folder, cwd, reference)?)?, "fork"),
        };
        if let Some(name) = choice
            .name
            .map(|name| text::one_line(&self.engine.secrets.hide(&name), 200))
            .filter(|name| session.name() != Some(name))
        {
            session.append(&Entry::Name(name))?;
        }
        Ok((session, reason))
    }

    pub(super) fn announce_session(&self, reason: &str) {
        let engine = &self.engine;
        engine.notify(Hook::SessionStart, &self.abort, || {
            json!({"reason": reason, "session": engine.conversation().session.id(), "cwd": engine.config().paths.cwd.to_string_lossy()})
        });
    }

    fn is_vetoed(&self, hook: Hook, payload: Value) -> bool {
        self.engine.hook(hook, &self.abort, || payload).is_some_and(|verdict| is_true(&verdict["cancel"]))
    }

    /// Leaves the current session for another. Like the methods below, returns false if an extension cancelled it.
    fn switch(&self, gate: Hook, payload: Value, reason: &str, next: impl FnOnce() -> Result<Session>) -> Result<bool> {
        let engine = &self.engine;
        let _turn = engine.take_turn(self)?;
        if self.is_vetoed(gate, payload) {
            return Ok(false);
        }
        let session = next()?;
        engine.notify(
            Hook::SessionShutdown,
            &self.abort,
            || json!({"reason": if reason == "resume" { reason } else { "new" }}),
        );
        engine.adopt(session)?;
        if reason == "resume" {
            engine.restore_model(None, None).map(drop).unwrap_or_else(|error| engine.warn(error));
        }
        engine.emit(Event::SessionChanged);
        self.announce_session(reason);
        Ok(true)
    }

    pub fn new_session(&self) -> Result<bool> {
        let fresh = || Ok(Session::new(&self.engine.config().paths.cwd, self.engine.session_folder().as_deref(), None));
        self.switch(Hook::SessionBeforeSwitch, json!({"reason": "new"}), "new", fresh)
    }

    pub fn resume(&self, path: &Path) -> Result<bool> {
        if self.engine.conversation().session.file() == Some(path) {
            return Ok(true);
        }
        let payload = json!({"reason": "resume", "target_session_file": path.to_string_lossy()});
        self.switch(Hook::SessionBeforeSwitch, payload, "resume", || Session::open(path))
    }

    /// Goes on in a copy of a session file from anywhere, with all its branches.
    pub fn import(&self, path: &Path) -> Result<bool> {
        let payload = json!({"reason": "resume", "target_session_file": path.to_string_lossy()});
        self.switch(Hook::SessionBeforeSwitch, payload, "resume", || {
            let source = Session::peek(path)?;
            let nodes: Vec<_> = (0..source.nodes().len()).collect();
            source.copy(&nodes, &self.engine.config().paths.cwd, self.engine.session_folder().as_deref(), None)
        })
    }

    /// Goes on in a new session that holds the branch down to `leaf`.
    pub fn fork(&self, leaf: Option<NodeId>, name: Option<&str>) -> Result<bool> {
        let (engine, folder) = (&self.engine, self.engine.session_folder());
        self.switch(Hook::SessionBeforeFork, json!({"entry_id": self.entry_id(leaf)}), "fork", || {
            let session = &engine.conversation().session;
            session.copy(&session.path_to(leaf), &engine.config().paths.cwd, folder.as_deref(), name)
        })
    }

    fn entry_id(&self, node: Option<NodeId>) -> Option<String> {
        node.map(|node| self.engine.conversation().session.nodes()[node].id.to_string())
    }

    /// Goes on from another node of this session, and with `summarize` brings along a summary of what is left behind.
    pub fn jump(&self, target: Option<NodeId>, summarize: bool) -> Result<bool> {
        self.jump_with(target, |from| {
            let left = if summarize { self.left_behind(target)? } else { Vec::new() };
            if left.is_empty() {
                return Ok(None);
            }
            let run = Run::main(self);
            let (model, _) = run.connect()?;
            let summary = run.summarize(&model, "", None, &left, |writer| writer.branch(&left))?;
            Ok(Some(Entry::BranchSummary { summary, from }))
        })
    }

    /// Like [`Self::jump`], with work to do once no extension can cancel the jump any more.
    pub(super) fn jump_after(&self, target: Option<NodeId>, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        self.jump_with(target, |_| work().map(|()| None))
    }

    /// `first_entry` is given the id of the entry that is left, and may return an entry for the new place.
    fn jump_with(
        &self,
        target: Option<NodeId>,
        first_entry: impl FnOnce(Option<String>) -> Result<Option<Entry>>,
    ) -> Result<bool> {
        let engine = &self.engine;
        let _turn = engine.take_turn(self)?;
        let position = engine.conversation().session.position();
        let from = self.entry_id(position);
        if self.is_vetoed(Hook::SessionBeforeTree, json!({"target_id": self.entry_id(target), "old_leaf_id": from})) {
            return Ok(false);
        }
        let entry = first_entry(from)?;
        let leaf = engine.conversation().jump(target, entry)?;
        engine.emit(Event::SessionChanged);
        engine.notify(Hook::SessionTree, &self.abort, || json!({"new_leaf_id": self.entry_id(Some(leaf))}));
        Ok(true)
    }

    /// The messages that would leave the context on a jump to `target`.
    pub(super) fn left_behind(&self, target: Option<NodeId>) -> Result<Vec<crate::session::Item>> {
        let session = &self.engine.conversation().session;
        let (current, next) = (session.branch(), session.path_to(target));
        session.items(&current[current.iter().zip(&next).take_while(|(a, b)| a == b).count()..])
    }
}
