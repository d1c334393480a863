//! Seeing to it that a piece of work leaves protected and guarded files as they were.
//!
//! What changes while nothing of the model's runs is the user's doing, and is accepted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::command_line;
use super::keeper::{Keeper, Reversal};
use super::sandbox::{Sandbox, View};
use crate::base::process::Family;
use crate::config::Paths;
use crate::policy::confinement::outermost;
use crate::policy::path_pattern::expand;
use crate::policy::{Policy, Rule};

/// Who does a piece of work.
#[derive(Clone, Copy)]
pub enum Actor<'a> {
    /// A command in the sandbox may change neither protected nor guarded files.
    Command { line: &'a str, folder: &'a Path },
    /// Any other tool may change no protected file.
    Tool,
    /// A person has let this call out of the sandbox, but protected files still stay.
    Approved,
    /// The user's own commands and hooks may change anything.
    User,
}

pub struct Watch {
    policy: Arc<Policy>,
    paths: Paths,
    sandbox: Option<Arc<Sandbox>>,
    family: Arc<Family>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    protected: Keeper,
    /// How many pieces of work are under way.
    working: usize,
    /// Whether a command was still running when the files were last looked at.
    has_lingering_command: bool,
    /// A protected file that has been changed and could not be put back.
    damaged: Option<PathBuf>,
}

impl Watch {
    pub fn new(
        policy: Arc<Policy>,
        paths: Paths,
        sandbox: Option<Arc<Sandbox>>,
        family: Arc<Family>,
    ) -> Self {
        Self { policy, paths, sandbox, family, state: Mutex::default() }
    }

    pub fn damaged(&self) -> Option<PathBuf> {
        self.state.lock().damaged.clone()
    }

    /// Does the work, and adds to `reversals` each change that had to be taken back. It fails
    /// before the work if the sandbox that the user asked for cannot be enforced.
    pub fn around<T>(
        &self,
        actor: Actor<'_>,
        reversals: &mut Vec<Reversal>,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        let mut state = self.state.lock();
        let is_shared = state.has_lingering_command || state.working > 0;
        if is_shared {
            self.restore(&mut state, reversals);
        }
        if let (Actor::Command { line, .. }, Some(sandbox)) = (actor, &self.sandbox) {
            let named = self.named_by(actor);
            sandbox.prepare(&self.policy, View::of(line), &named)?;
            sandbox.watch_repositories(&named);
        }
        if !is_shared {
            self.accept(&mut state);
        }
        state.working += 1;
        drop(state);

        let outcome = work();

        let mut state = self.state.lock();
        state.working -= 1;
        state.has_lingering_command = self.family.is_alive();
        match (actor, &self.sandbox) {
            (Actor::User, _) => self.accept(&mut state),
            (Actor::Command { .. }, Some(sandbox)) => {
                sandbox.watch_repositories(&self.named_by(actor));
                self.restore(&mut state, reversals);
            }
            (Actor::Tool, _) if is_shared => self.restore(&mut state, reversals),
            (_, sandbox) => {
                self.restore_protected(&mut state, reversals);
                if let Some(sandbox) = sandbox {
                    sandbox.accept();
                }
            }
        }
        Ok(outcome)
    }

    /// Takes back what background commands have changed since the last piece of work.
    pub fn settle(&self) -> Vec<Reversal> {
        let mut reversals = Vec::new();
        let mut state = self.state.lock();
        if state.has_lingering_command {
            state.has_lingering_command = self.family.is_alive();
            self.restore(&mut state, &mut reversals);
        }
        reversals
    }

    /// Takes what changes from now until the next piece of work to be the user's doing, even if a
    /// server is still running. Call it once the watch is settled and a person has the turn.
    pub fn rest(&self) {
        self.state.lock().has_lingering_command = false;
    }

    /// Goes on where the watch of an earlier configuration, which has been settled, leaves off.
    pub fn take_over(&self, earlier: &Self) {
        let mut state = self.state.lock();
        let earlier = earlier.state.lock();
        state.damaged = earlier.damaged.clone();
        state.has_lingering_command = earlier.has_lingering_command;
        if state.has_lingering_command {
            self.accept(&mut state);
        }
    }

    fn named_by(&self, actor: Actor<'_>) -> Vec<PathBuf> {
        let Actor::Command { line, folder } = actor else { return Vec::new() };
        let mut named = Vec::new();
        for step in command_line::steps(line, folder, &self.paths) {
            named.extend(step.paths(&self.paths));
            // A hidden name may be an agent's settings that the command is about to make.
            let hidden = step.words[1..]
                .iter()
                .filter(|word| word.len() < 1024 && (word.starts_with('.') || word.contains("/.")));
            named.extend(hidden.map(|word| step.resolve(word, &self.paths)));
            named.push(step.folder);
        }
        named.dedup();
        named
    }

    /// The protected paths that lie where tools can write.
    fn find_protected(&self) -> Vec<PathBuf> {
        let patterns: Vec<_> =
            self.policy.protecting().filter_map(Rule::pattern_for_writing).collect();
        if patterns.is_empty() {
            return Vec::new();
        }
        let confinement = self.policy.confinement.as_ref();
        let roots = confinement
            .map_or_else(|| self.policy.roots.clone(), |confinement| confinement.project());
        let mut found = Vec::new();
        for path in expand(&patterns, &roots) {
            found.extend(roots.iter().filter(|root| root.starts_with(&path)).cloned());
            found.extend(roots.iter().any(|root| path.starts_with(root)).then_some(path));
        }
        outermost(found)
    }

    fn accept(&self, state: &mut State) {
        state.protected.roots = self.find_protected();
        state.protected.accept();
        if let Some(sandbox) = &self.sandbox {
            sandbox.accept();
        }
    }

    fn restore(&self, state: &mut State, reversals: &mut Vec<Reversal>) {
        self.restore_protected(state, reversals);
        reversals.extend(self.sandbox.iter().flat_map(|sandbox| sandbox.restore()));
    }

    fn restore_protected(&self, state: &mut State, reversals: &mut Vec<Reversal>) {
        // A new file that matches a pattern is a change too.
        let keeper = &mut state.protected;
        keeper.roots =
            outermost([std::mem::take(&mut keeper.roots), self.find_protected()].concat());
        for reversal in keeper.restore(&self.paths) {
            if reversal.outcome.is_err() {
                state.damaged = Some(reversal.path.clone());
            }
            reversals.push(reversal);
        }
    }
}
