//! `/resume`, and the picker of sessions that `-r` uses too.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::backend::engine::Job;
use crate::base::text;
use crate::protocol::{Action, Choice, Form, Picker};
use crate::session::store::{self, Listing};
use crate::session::{Entry, Session};

const ACTIONS: &[Action] = &[
    Action::on_list("all", "sessions.scope"),
    Action::on_list("named", "sessions.named"),
    Action::on_list("sort", "sessions.sort"),
    Action::on_list("paths", "sessions.paths"),
    Action::on_choice("rename", "sessions.rename"),
    Action::on_choice("delete", "sessions.delete"),
];

pub fn resume(job: &Job, reference: &str) -> Result<()> {
    let config = job.engine.config();
    let path = match reference {
        "" => job.pick_session()?,
        _ => Some(store::resolve(&config.session_dir(), &config.paths.cwd, reference)?),
    };
    if let Some(path) = path {
        job.report(job.after_stopping().resume(&path)?, "Resumed.");
    }
    Ok(())
}

/// `5m ago`, `3d ago`.
pub fn age(session: &Listing) -> String {
    match session.modified.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// Each session with its depth, forks right below the session that they came from.
fn threaded(sessions: &[Listing]) -> Vec<(usize, &Listing)> {
    let known: HashMap<_, _> =
        sessions.iter().map(|session| (session.path.as_path(), session)).collect();
    let mut forks = HashMap::<Option<&Path>, Vec<&Listing>>::new();
    for session in sessions.iter().rev() {
        // A fork is younger than its source, which also rules out cycles.
        let parent =
            session.header.parent.as_deref().and_then(|parent| known.get(Path::new(parent)));
        let parent = parent.filter(|parent| {
            (&parent.header.created_at, parent.header.parent.is_some())
                < (&session.header.created_at, true)
        });
        forks.entry(parent.map(|parent| parent.path.as_path())).or_default().push(session);
    }
    let mut stack: Vec<_> =
        forks.remove(&None).into_iter().flatten().map(|session| (0, session)).collect();
    std::iter::from_fn(|| {
        let (depth, session) = stack.pop()?;
        stack.extend(
            forks
                .remove(&Some(session.path.as_path()))
                .into_iter()
                .flatten()
                .map(|fork| (depth + 1, fork)),
        );
        Some((depth, session))
    })
    .collect()
}

impl Job {
    pub(in crate::backend::engine) fn pick_session(&self) -> Result<Option<PathBuf>> {
        let config = self.engine.config();
        let mut all = store::list(&config.session_dir());
        if all.is_empty() {
            self.engine.inform("There are no saved sessions yet.");
            return Ok(None);
        }
        let mut everywhere = !all.iter().any(|session| session.is_from(&config.paths.cwd));
        let mut only_named = false;
        let mut by_thread = true;
        let mut with_paths = false;
        let mut query = String::new();
        loop {
            let shown = all.iter().filter(|session| {
                (everywhere || session.is_from(&config.paths.cwd))
                    && (!only_named || session.name.is_some())
            });
            let shown: Vec<_> = shown.cloned().collect();
            let rows = if by_thread {
                threaded(&shown)
            } else {
                shown.iter().map(|session| (0, session)).collect()
            };
            let choices = rows.into_iter().map(|(depth, session)| {
                let folder =
                    if everywhere { session.header.cwd.as_deref().map(Path::new) } else { None };
                let place = if with_paths { Some(session.path.as_path()) } else { folder };
                let place = place
                    .map(|place| format!(" · {}", config.paths.display(place)))
                    .unwrap_or_default();
                let indent = if depth == 0 {
                    String::new()
                } else {
                    format!("{}└ ", "  ".repeat(depth.min(8) - 1))
                };
                Choice::new(
                    session.path.to_string_lossy(),
                    indent + &text::one_line(session.title(), 100),
                    age(session) + &place,
                )
            });
            let title = format!(
                "{} {}",
                if only_named { "Named sessions" } else { "Sessions" },
                if everywhere { "of every folder" } else { "of this folder" }
            );
            let picker = Picker {
                choices: choices.collect(),
                current: None,
                actions: ACTIONS.to_vec(),
                query,
                is_strict: false,
            };
            let Some(answer) = self.ask(&title, "", Form::Pick(picker)) else { return Ok(None) };
            query = answer.query;
            match answer.action.as_deref() {
                None => return Ok(Some(answer.value.into())),
                Some("all") => everywhere = !everywhere,
                Some("named") => only_named = !only_named,
                Some("sort") => by_thread = !by_thread,
                Some("paths") => with_paths = !with_paths,
                Some(action) => {
                    self.change_session(action, Path::new(&answer.value))
                        .unwrap_or_else(|error| self.engine.warn(error));
                    all = store::list(&config.session_dir());
                }
            }
        }
    }

    fn change_session(&self, action: &str, path: &Path) -> Result<()> {
        let is_current = self.engine.conversation().session.file() == Some(path);
        if action == "delete" {
            ensure!(!is_current, "the current session cannot be deleted");
            let sure = self.confirm(
                &format!("Delete session {} for good?", store::id_of(path)),
                "",
                false,
            );
            return if sure == Some(true) { store::remove(path) } else { Ok(()) };
        }
        match self.input("New name", "") {
            Some(name) if is_current => self.engine.set_name(&name, "user"),
            Some(name) => {
                Session::open(path)?.append(&Entry::Name(text::one_line(&name, 200))).map(drop)
            }
            None => Ok(()),
        }
    }
}
