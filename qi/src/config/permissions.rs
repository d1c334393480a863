//! The rules and hooks of each settings file, kept apart because their lists add up and each entry
//! is relative to its own file. `policy` gives them their meaning.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::words;
use super::hooks::{self, Hook};
use super::{Paths, Scope, Settings};

words!(
    /// What becomes of a call that no rule covers. The modes are in order of strictness.
    PermissionMode {
        #[default]
        Bypass = "bypassPermissions",
        Auto = "auto",
        AcceptEdits = "acceptEdits",
        Default = "default",
        Manual = "manual",
        DontAsk = "dontAsk",
        Plan = "plan",
    }
);

/// The setting `permissions`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub default_mode: Option<PermissionMode>,
    pub additional_directories: Vec<String>,
}

/// One settings file, or the command line.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The name under which it is shown to the user.
    pub name: String,
    /// The folder under which a rule's `/path` lies.
    pub root: PathBuf,
    /// Whether the file is another agent's, which may name tools that qi lacks.
    pub is_foreign: bool,
    pub permissions: Permissions,
    pub protect: Vec<String>,
    pub writable: Vec<String>,
    pub hosts: Vec<String>,
    pub hooks: Vec<Hook>,
    pub disables_hooks: bool,
    /// What the file holds that qi does not use, each with the reason.
    pub unused: Vec<String>,
    /// Whether a part of it waits for the user's leave.
    pub is_held_back: bool,
}

impl Source {
    pub(super) fn hold_back(&mut self, key: &str, why: &str) {
        self.unused.push(format!("{key}: {why}"));
        self.is_held_back = true;
    }

    pub(super) fn of_layer(
        paths: &Paths,
        scope: Scope,
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let file = paths.dir(scope).join("settings.json");
        let root = if scope == Scope::User { &paths.agent } else { &paths.project };
        let mut source = Self::new(paths.display(&file), root.clone(), settings);
        let mut unused = Vec::new();
        source.hooks = hooks::read(&Value::Object(settings.hooks.clone()), &mut unused)
            .and_then(|hooks| hooks::refuse_unused_guard(&unused).map(|()| hooks))
            .with_context(|| file.display().to_string())?;
        for entry in unused {
            warnings.push(format!("{}: {}", file.display(), entry.message));
        }
        Ok(source)
    }

    pub(super) fn of_flags(paths: &Paths, settings: &Settings) -> Self {
        Self::new("the command line".into(), paths.cwd.clone(), settings)
    }

    fn new(name: String, root: PathBuf, settings: &Settings) -> Self {
        Self {
            name,
            root,
            permissions: settings.permissions.clone(),
            protect: settings.protect.clone(),
            writable: settings.sandbox_writable.clone(),
            hosts: settings.allow_hosts.clone(),
            disables_hooks: settings.disable_all_hooks,
            ..Self::default()
        }
    }
}
