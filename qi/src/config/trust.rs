//! Whether the project's own configuration may run code, move data or loosen a guard.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::settings::TrustDefault;
use super::{Paths, Scope, document};
use crate::base::files::Access;

/// What in `.qi/` is left alone until the project is trusted.
const GATED_FILES: &[&str] = &["models.json", "extensions", "mcp.json", "agents", "SYSTEM.md"];

#[derive(Clone, Debug)]
pub struct Trust {
    pub granted: bool,
    /// This is false while the answer is only the cautious default, so that a person may be asked.
    pub decided: bool,
    pub reason: &'static str,
    /// What the project holds that needs trust.
    pub wants: Vec<String>,
    /// Whether Python extensions or packages are among that.
    pub wants_python: bool,
}

impl Trust {
    pub(super) fn decide(paths: &Paths, flag: Option<bool>, default: TrustDefault) -> Result<Self> {
        let present =
            |name: &&&str| paths.file(Scope::Project, name).is_some_and(|path| path.exists());
        let files = GATED_FILES.iter().filter(present).map(|name| format!(".qi/{name}"));
        let (answer, reason) = match (flag, remembered(paths)?, default) {
            (Some(answer), ..) => (Some(answer), "chosen for this run"),
            (_, Some(answer), _) => (Some(answer), "remembered in trust.json"),
            (.., TrustDefault::Always) => (Some(true), "defaultProjectTrust is always"),
            (.., TrustDefault::Never) => (Some(false), "defaultProjectTrust is never"),
            (.., TrustDefault::Ask) => (None, "not decided yet"),
        };
        let wants_python = present(&&"extensions");
        let granted = answer == Some(true);
        Ok(Self {
            granted,
            decided: answer.is_some(),
            reason,
            wants: files.collect(),
            wants_python,
        })
    }

    /// What to tell the user when something was left out.
    pub fn notice(&self) -> Option<String> {
        (!self.granted && !self.wants.is_empty()).then(|| {
            format!(
                "this project is not trusted, so qi left out {}. Pass -a to trust it",
                self.wants.join(", ")
            )
        })
    }
}

fn store(paths: &Paths) -> PathBuf {
    paths.agent.join("trust.json")
}

/// A worktree that has no answer of its own has its repository's.
fn remembered(paths: &Paths) -> Result<Option<bool>> {
    let answers = document::read(&store(paths))?;
    let answer = |project: &Path| answers[&*project.to_string_lossy()].as_bool();
    Ok(answer(&paths.project).or_else(|| answer(&paths.project_in_main_checkout()?)))
}

/// Records the answer for this project alone; `None` forgets it.
pub fn remember(paths: &Paths, answer: Option<bool>) -> Result<()> {
    let project = paths.project.to_string_lossy();
    document::edit(&store(paths), Access::OwnerOnly, |draft| {
        match answer {
            Some(answer) => draft.set(&[&project], &answer.into()),
            None => {
                draft.remove(&[&project]);
            }
        }
        Ok(())
    })
}
