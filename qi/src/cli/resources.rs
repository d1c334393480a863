//! Turning extensions and skills on and off, for `qi config`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::packages::rewrite;
use super::terminal;
use crate::backend::extensions::python::discovery::{Code, Inventory};
use crate::backend::extensions::python::packages::Declaration;
use crate::base::files::{self, Access};
use crate::base::text;
use crate::config::{Config, Scope, document};
use crate::context::skills;

pub struct Resource {
    pub name: String,
    /// The setting that turns it off: `extensions` or `skills`.
    pub kind: &'static str,
    pub enabled: bool,
    switch: Switch,
}

enum Switch {
    Path(PathBuf),
    Package(Declaration),
}

pub fn all(config: &Config) -> Result<Vec<Resource>> {
    let extensions = Inventory::take(config).found.into_iter().filter_map(|found| {
        let switch = match (found.declaration, found.code) {
            (Some(declaration), _) => Switch::Package(declaration),
            (None, Code::Folder(folder)) => Switch::Path(folder),
            (None, Code::EntryPoint(..)) => return None,
        };
        Some(Resource { name: found.name, kind: "extensions", enabled: found.enabled, switch })
    });
    let active = skills::discover(config, &[], &mut Vec::new())?;
    let skills = skills::discover(&config.without_exclusions()?, &[], &mut Vec::new())?
        .into_iter()
        .map(|skill| Resource {
            enabled: active.iter().any(|active| active.path == skill.path),
            switch: Switch::Path(skill.extent().to_owned()),
            name: skill.name,
            kind: "skills",
        });
    Ok(extensions.chain(skills).collect())
}

impl Resource {
    pub fn line(&self) -> String {
        format!(
            "[{}] {} ({})",
            if self.enabled { 'x' } else { ' ' },
            self.name,
            self.kind.trim_end_matches('s')
        )
    }

    /// Off is written down, not deleted, so a project can turn off what the user has on.
    fn set(&self, config: &Config, scope: Scope, on: bool) -> Result<()> {
        let path = match &self.switch {
            Switch::Path(path) => path,
            Switch::Package(declaration) => {
                let entry = |spec: &str| {
                    if on { json!(spec) } else { json!({"source": spec, "extensions": []}) }
                };
                let spec = declaration.spec_for(config, scope);
                rewrite(config, scope, (declaration.scope != scope).then_some(&spec), |_| None)?;
                return rewrite(config, scope, None, |declared| {
                    declared.is_same(declaration).then(|| entry(&declared.spec))
                })
                .map(drop);
            }
        };
        let base = config.paths.dir(scope);
        let names_it = |entry: &Value| {
            let marked = entry.as_str().and_then(|entry| entry.strip_prefix(['-', '!', '+']));
            marked.is_some_and(|marked| {
                files::real_path(&config.paths.expand(marked, &base)).ok()
                    == files::real_path(path).ok()
            })
        };
        document::edit(&config.paths.writable(scope, "settings.json")?, Access::Keep, |draft| {
            let mut entries = draft.value()[self.kind].as_array().cloned().unwrap_or_default();
            let was_marked = entries.extract_if(.., |entry| names_it(entry)).count() > 0;
            let written = path
                .strip_prefix(&base)
                .map_or_else(|_| config.paths.display(path), |rest| rest.display().to_string());
            if !on || (!was_marked && !self.enabled) {
                entries.push(format!("{}{written}", if on { '+' } else { '-' }).into());
            }
            draft.set(&[self.kind], &entries.into());
            Ok(())
        })
    }
}

pub fn switch(config: &Config, scope: Scope, name: &str, on: bool) -> Result<()> {
    let resources = all(config)?;
    let hint = || text::did_you_mean(name, resources.iter().map(|resource| resource.name.as_str()));
    let resource = resources
        .iter()
        .find(|resource| resource.name == name)
        .with_context(|| format!("there is no extension or skill `{name}`.{}", hint()))?;
    resource.set(config, scope, on)
}

/// Lets a person flip them by number, until an empty line.
pub fn panel(mut config: Config, scope: Scope) -> Result<()> {
    loop {
        let resources = all(&config)?;
        let lines: Vec<_> = resources.iter().map(Resource::line).collect();
        let chosen = if lines.is_empty() {
            String::new()
        } else {
            terminal::choose("A number to turn on or off; Enter leaves", &lines, "")?
        };
        let Some(resource) =
            resources.iter().find(|resource| resource.line() == chosen || resource.name == chosen)
        else {
            return Ok(());
        };
        resource.set(&config, scope, !resource.enabled)?;
        config = Config::load(config.env.clone(), config.options.clone())?;
    }
}
