//! The rules and hooks in Claude Code's settings files.
//!
//! What only restrains a run always applies. What allows something or runs code needs the setting
//! `claudeSettings`, and in a project it also needs trust.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::permissions::{Permissions, Source};
use super::{Paths, Trust, document, hooks};

/// Claude Code's own folder in the home folder.
pub fn user_folder(paths: &Paths, env: &super::Environment) -> Option<PathBuf> {
    let named = env.get("CLAUDE_CONFIG_DIR").map(|folder| paths.expand(folder, &paths.cwd));
    named.or_else(|| Some(paths.home.as_ref()?.join(".claude")))
}

/// Reads the user's file and then the project's, from the repository's root downwards.
pub(super) fn sources(
    paths: &Paths,
    user_folder: Option<PathBuf>,
    is_enabled: bool,
    trust: &mut Trust,
    warnings: &mut Vec<String>,
) -> Result<Vec<Source>> {
    let without_setting = (!is_enabled).then_some("the setting claudeSettings is off");
    let mut sources = Vec::new();
    if let Some(folder) = &user_folder {
        let file = folder.join("settings.json");
        sources.extend(read(paths, &file, folder, without_setting, warnings)?);
    }
    let obstacle = without_setting.or((!trust.granted).then_some("the project is not trusted"));
    let mut folders: Vec<_> =
        paths.cwd.ancestors().take_while(|folder| folder.starts_with(paths.top())).collect();
    folders.reverse();
    for folder in folders {
        let settings = folder.join(".claude");
        if user_folder.as_ref() == Some(&settings) || !settings.is_dir() {
            continue;
        }
        for file in ["settings.json", "settings.local.json"].map(|name| settings.join(name)) {
            let source = match read(paths, &file, folder, obstacle, warnings) {
                // A project that the user distrusts must not keep qi from looking at it.
                Err(error) if trust.decided && !trust.granted => {
                    warnings.push(format!("skipped the project's rules: {error:#}"));
                    None
                }
                source => source?,
            };
            let Some(source) = source else { continue };
            if is_enabled && source.is_held_back {
                trust.wants.push(format!("the hooks and allow rules of {}", source.name));
            }
            sources.push(source);
        }
    }
    Ok(sources)
}

/// `obstacle` says why the file may only restrain, if that is so.
fn read(
    paths: &Paths,
    file: &Path,
    root: &Path,
    obstacle: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Option<Source>> {
    if !file.exists() {
        return Ok(None);
    }
    let mut json = document::read(file)?;
    let known =
        json!({"allow": [], "ask": [], "deny": [], "defaultMode": "", "additionalDirectories": []});
    let shape = json!({"permissions": known, "hooks": {}, "disableAllHooks": false});
    document::normalize(&mut json, &shape, &mut Vec::new());
    let name = paths.display(file);
    let mut source = Source { name, root: root.to_owned(), is_foreign: true, ..Source::default() };
    if let Some(permissions) = json.get_mut("permissions").and_then(Value::as_object_mut) {
        permissions.retain(|key, value| {
            let is_known = known.get(key).is_some();
            let restrains = key == "deny" || key == "ask" || *value == json!([]);
            match obstacle {
                _ if !is_known => {
                    source.unused.push(format!("permissions.{key}: qi has no such key"))
                }
                Some(why) if !restrains => source.hold_back(&format!("permissions.{key}"), why),
                _ => return true,
            }
            false
        });
    }
    let in_file = || file.display().to_string();
    if let Some(permissions) = json.get("permissions") {
        source.permissions = document::typed::<Permissions>(permissions).with_context(in_file)?;
    }
    match (json.get("hooks").filter(|hooks| **hooks != json!({})), obstacle) {
        (Some(_), Some(why)) => source.hold_back("hooks", why),
        (Some(value), None) => {
            let mut unused = Vec::new();
            source.hooks = hooks::read(value, &mut unused).with_context(in_file)?;
            for entry in unused {
                if entry.is_guard {
                    warnings.push(format!("{}: {}", file.display(), entry.message));
                }
                source.unused.push(entry.message);
            }
        }
        (None, _) => {}
    }
    source.disables_hooks = obstacle.is_none() && json["disableAllHooks"] == true;
    let keys = json.as_object().into_iter().flat_map(|fields| fields.keys());
    let others: Vec<_> = keys
        .filter(|key| shape.get(key).is_none() && *key != "$schema")
        .map(String::as_str)
        .collect();
    if !others.is_empty() {
        source.unused.push(format!("{}: qi reads only permissions and hooks", others.join(", ")));
    }
    Ok(Some(source))
}
