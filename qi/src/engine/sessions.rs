//! Opening, switching, forking and moving about in sessions.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::hooks::{self, SessionReason};
use super::moments::Moment;
use super::{Engine, Job, Run};
use crate::base::text;
use crate::protocol::Agent;
use crate::session::{Entry, Label, NodeId, Session, SessionChoice, Source, store};

/// Where a switch of session leads.
enum Destination<'a> {
    New,
    File(&'a Path),
    /// The new session holds the branch down to this node.
    Fork(Option<NodeId>),
}

impl Destination<'_> {
    fn reason(&self) -> SessionReason {
        match self {
            Self::New => SessionReason::New,
            Self::File(_) => SessionReason::Resume,
            Self::Fork(_) => SessionReason::Fork,
        }
    }
}

impl Engine {
    /// Where new sessions go; `None` under `--no-session`.
    pub(super) fn session_folder(&self) -> Option<PathBuf> {
        let is_saved = self.conversation().session.path().is_some();
        is_saved.then(|| self.config().session_dir())
    }

    pub(super) fn adopt(&self, mut session: Session) -> Result<()> {
        for warning in std::mem::take(&mut session.warnings) {
            self.warn(warning);
        }
        if let Some(began) = session
            .header
            .cwd
            .as_deref()
            .filter(|began| Path::new(began) != self.config().paths.cwd)
        {
            self.inform(format!(
                "this session began in {began}, and goes on in the current directory"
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
        self.publish_status();
        self.hook(&self.job().abort, || hooks::SessionInfoChanged {
            name,
            source: source.into(),
            session: self.session_id(),
        });
        Ok(())
    }

    /// An empty label removes it.
    pub fn set_label(&self, entry: &str, label: &str) -> Result<()> {
        let mut conversation = self.conversation();
        anyhow::ensure!(
            conversation.session.find(entry).is_some(),
            "this session has no entry `{entry}`"
        );
        let label = Some(text::one_line(label, 200)).filter(|label| !label.is_empty());
        let label =
            label.map(|text| Label { text, time: format!("{:.0}", jiff::Timestamp::now()) });
        conversation.append(Entry::Label { target: entry.to_owned(), label })?;
        Ok(())
    }
}

impl Job {
    /// The session to start in, and the reason that `session_start` gives.
    pub(super) fn choose_session(&self, choice: SessionChoice) -> Result<(Session, SessionReason)> {
        let config = self.engine.config();
        let folder = config.session_dir();
        let cwd = &config.paths.cwd;
        let target = (!choice.unsaved).then_some(folder.as_path());
        let copy = |path: &Path| {
            Session::peek(path).and_then(|source| source.copy(&source.branch(), cwd, target, None))
        };
        let resume = |path: Option<PathBuf>| match path {
            Some(path) if choice.unsaved => Ok((copy(&path)?, SessionReason::Resume)),
            Some(path) => anyhow::Ok((Session::open(&path)?, SessionReason::Resume)),
            None => Ok((
                Session::new(cwd, target, None),
                if choice.unsaved { SessionReason::Ephemeral } else { SessionReason::Startup },
            )),
        };
        let (mut session, reason) = match &choice.source {
            Source::New => resume(None)?,
            Source::Latest => resume(store::latest(&config))?,
            Source::Named(reference) => resume(Some(store::resolve(&folder, cwd, reference)?))?,
            Source::Ask => resume(self.pick_session()?)?,
            Source::Id(id) => (store::open_or_create(&folder, cwd, id)?, SessionReason::Startup),
            Source::Fork(reference) => {
                (copy(&store::resolve(&folder, cwd, reference)?)?, SessionReason::Fork)
            }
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

    pub(super) fn announce_session(&self, reason: SessionReason) {
        let engine = &self.engine;
        engine.hook(&self.abort, || hooks::SessionStart {
            reason,
            session: engine.session_id(),
            cwd: engine.config().paths.cwd.to_string_lossy().into_owned(),
        });
        engine.main.has_announced_session.store(true, std::sync::atomic::Ordering::Relaxed);
        if reason != SessionReason::Reload {
            self.consult_between_runs(Moment::SessionStart(reason));
        }
    }

    /// Returns whether the extensions let the session be left.
    fn may_switch(&self, destination: &Destination<'_>) -> bool {
        let engine = &self.engine;
        let switch = |file: Option<&Path>| hooks::SessionBeforeSwitch {
            reason: destination.reason(),
            target_session_file: file.map(|file| file.to_string_lossy().into_owned()),
            is_cancelled: false,
        };
        let is_cancelled = match *destination {
            Destination::New => {
                engine.hook(&self.abort, || switch(None)).map(|hook| hook.is_cancelled)
            }
            Destination::File(path) => {
                engine.hook(&self.abort, || switch(Some(path))).map(|hook| hook.is_cancelled)
            }
            Destination::Fork(leaf) => {
                let fork = || hooks::SessionBeforeFork {
                    entry_id: self.entry_id(leaf),
                    is_cancelled: false,
                };
                engine.hook(&self.abort, fork).map(|hook| hook.is_cancelled)
            }
        };
        is_cancelled != Some(true)
    }

    /// Leaves the current session for another. Like the methods below, returns false if an
    /// extension cancelled it.
    fn switch(
        &self,
        destination: Destination<'_>,
        open: impl FnOnce() -> Result<Session>,
    ) -> Result<bool> {
        let engine = &self.engine;
        let _claim = self.claim_conversation()?;
        if !self.may_switch(&destination) {
            return Ok(false);
        }
        let session = open()?;
        let reason = destination.reason();
        let is_resumed = reason == SessionReason::Resume;
        engine.hook(&self.abort, || hooks::SessionShutdown {
            reason: if is_resumed { reason } else { SessionReason::New },
        });
        self.consult(&Agent::main(), Moment::SessionEnd(reason));
        engine.adopt(session)?;
        if is_resumed && let Err(error) = engine.restore_model(None, None) {
            engine.warn(error);
        }
        engine.publish_session();
        self.announce_session(reason);
        Ok(true)
    }

    pub fn new_session(&self) -> Result<bool> {
        let fresh = || {
            Ok(Session::new(
                &self.engine.config().paths.cwd,
                self.engine.session_folder().as_deref(),
                None,
            ))
        };
        self.switch(Destination::New, fresh)
    }

    pub fn resume(&self, path: &Path) -> Result<bool> {
        if self.engine.conversation().session.file() == Some(path) {
            return Ok(true);
        }
        self.switch(Destination::File(path), || Session::open(path))
    }

    /// Goes on in a copy of a session file from anywhere, with all its branches.
    pub fn import(&self, path: &Path) -> Result<bool> {
        self.switch(Destination::File(path), || {
            let source = Session::peek(path)?;
            let nodes: Vec<_> = (0..source.nodes().len()).collect();
            source.copy(
                &nodes,
                &self.engine.config().paths.cwd,
                self.engine.session_folder().as_deref(),
                None,
            )
        })
    }

    /// Goes on in a new session that holds the branch down to `leaf`.
    pub fn fork(&self, leaf: Option<NodeId>, name: Option<&str>) -> Result<bool> {
        let engine = &self.engine;
        let folder = self.engine.session_folder();
        self.switch(Destination::Fork(leaf), || {
            let session = &engine.conversation().session;
            session.copy(
                &session.path_to(leaf),
                &engine.config().paths.cwd,
                folder.as_deref(),
                name,
            )
        })
    }

    fn entry_id(&self, node: Option<NodeId>) -> Option<String> {
        node.map(|node| self.engine.conversation().session.nodes()[node].id.to_string())
    }

    /// Goes on from another node of this session, and with `summarize` brings along a summary of
    /// what is left behind.
    pub fn jump(&self, target: Option<NodeId>, summarize: bool) -> Result<bool> {
        self.jump_with(target, |from| {
            let left = if summarize { self.left_behind(target)? } else { Vec::new() };
            if left.is_empty() {
                return Ok(None);
            }
            let run = Run::main(self);
            let model = run.connect()?.model;
            let summary = run.summarize(&model, "", None, &left, |writer| writer.branch(&left))?;
            Ok(Some(Entry::BranchSummary { summary, from }))
        })
    }

    /// Works like [`Self::jump`], with work to do once no extension can cancel the jump any more.
    pub(super) fn jump_after(
        &self,
        target: Option<NodeId>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        self.jump_with(target, |_| work().map(|()| None))
    }

    /// `first_entry` is given the id of the entry that is left, and may return an entry for the new
    /// place.
    fn jump_with(
        &self,
        target: Option<NodeId>,
        first_entry: impl FnOnce(Option<String>) -> Result<Option<Entry>>,
    ) -> Result<bool> {
        let engine = &self.engine;
        let _claim = self.claim_conversation()?;
        let position = engine.conversation().session.position();
        let from = self.entry_id(position);
        let hook = engine.hook(&self.abort, || hooks::SessionBeforeTree {
            target_id: self.entry_id(target),
            old_leaf_id: from.clone(),
            is_cancelled: false,
        });
        if hook.is_some_and(|hook| hook.is_cancelled) {
            return Ok(false);
        }
        let entry = first_entry(from)?;
        let leaf = engine.conversation().jump(target, entry)?;
        engine.publish_session();
        engine.hook(&self.abort, || hooks::SessionTree {
            new_leaf_id: self.entry_id(Some(leaf)),
            session: engine.session_id(),
        });
        Ok(true)
    }

    /// The messages that would leave the context on a jump to `target`.
    pub(super) fn left_behind(&self, target: Option<NodeId>) -> Result<Vec<crate::session::Item>> {
        let session = &self.engine.conversation().session;
        let current = session.branch();
        let next = session.path_to(target);
        session.items(&current[current.iter().zip(&next).take_while(|(a, b)| a == b).count()..])
    }
}
