//! `agents/<name>/agent.md`: finding roles, and reading them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::backend::extensions::mcp::declaration::{self, Declaration};
use crate::base::{files, text};
use crate::config::document::same_key;
use crate::config::{Config, Model, Scope, Thinking};
use crate::context::front_matter::Document;
use crate::context::skills;

/// The keys that take something away from a role. `allowed_tools` is how skills spell `tools`.
const GUARDS: &[&str] = &["tools", "allowed_tools", "disallowed_tools", "delegate"];

#[derive(Clone)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub instructions: String,
    /// With `None`, the role has all of the caller's tools.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    pub delegates: bool,
    /// Where its own skills and servers are; `None` for a role that is a lone file.
    pub folder: Option<PathBuf>,
    pub scope: Scope,
}

impl Role {
    pub fn model(&self, config: &Config) -> Result<Option<(Arc<Model>, Option<Thinking>)>> {
        self.model
            .as_ref()
            .map(|name| config.find_model(name, None))
            .transpose()
            .with_context(|| format!("the role {}", self.name))
    }

    pub fn servers(&self, config: &Config) -> Result<Vec<Declaration>> {
        let file = if config.options.no_extensions {
            None
        } else {
            self.folder.as_ref().map(|folder| folder.join("mcp.json"))
        };
        let declared = file.map(|file| declaration::read(&file)).transpose()?;
        Ok(declared.into_iter().flatten().filter(|server| !server.is_disabled()).collect())
    }
    fn read(file: &Path, folder: Option<&Path>, scope: Scope) -> Result<Self> {
        let source = files::read_text(file)?;
        let document = Document::parse(&source)?;
        check_guards(&document)?;
        // A list that cannot be read must not pass for one that was left out, which allows more.
        let names = |key: &str| {
            let list = document.get(key).map(|_| {
                document.list(key).with_context(|| format!("`{key}` must be a list of names"))
            });
            let words = |list: Vec<String>| {
                let words = list.iter().flat_map(|item| item.split_whitespace());
                words.filter(|word| *word != "-").map(str::to_owned).collect::<Vec<_>>()
            };
            list.transpose().map(|list| list.map(words))
        };
        ensure!(
            document.get("delegate").is_none() || document.flag("delegate").is_some(),
            "`delegate` must be true or false"
        );
        let disallowed_tools = names("disallowed_tools")?.unwrap_or_default();
        for name in &disallowed_tools {
            let is_glob = name.contains('*') && glob::Pattern::new(name).is_ok();
            let fits = |c: char| {
                c.is_alphanumeric() || "_-.".contains(c) || (is_glob && "*?[]!".contains(c))
            };
            ensure!(
                name.chars().all(fits),
                "`disallowed_tools` holds `{name}`, which is neither a name nor a glob"
            );
        }
        let usual_name =
            folder.map_or(file.file_stem(), Path::file_name).unwrap_or_default().to_string_lossy();
        Ok(Self {
            name: text::one_line(&document.text("name").unwrap_or(usual_name.into()), 64),
            description: document
                .text("description")
                .context("its front matter has no `description`")?,
            instructions: document.body.into(),
            tools: names("tools")?.or(names("allowed_tools")?),
            disallowed_tools,
            model: document.text("model").filter(|model| !model.eq_ignore_ascii_case("inherit")),
            delegates: document.flag("delegate").unwrap_or(true),
            folder: folder.map(Path::to_owned),
            scope,
        })
    }
}

/// Other unknown keys are passed over, but a guard that went unread would leave the role every
/// tool.
fn check_guards(document: &Document<'_>) -> Result<()> {
    for key in document.keys().filter(|key| !GUARDS.iter().any(|guard| same_key(guard, key))) {
        let spelling = key.to_lowercase().replace('-', "_");
        let is_slip = spelling.trim_end_matches('s').ends_with("tool")
            || GUARDS.iter().any(|guard| strsim::damerau_levenshtein(guard, &spelling) == 1);
        ensure!(
            !is_slip,
            "`{key}` is not a known key. Did you mean `tools`, `disallowed_tools` or `delegate`?"
        );
    }
    for guard in GUARDS.iter().filter(|guard| document.get(guard).is_none()) {
        ensure!(
            !document.is_indented(guard),
            "`{guard}` is indented, so it would not count. Start it at the margin"
        );
        ensure!(
            !document.keys().any(|key| same_key(key, guard)),
            "`{guard}` has no value; for an empty list, write []"
        );
    }
    Ok(())
}

/// The user's roles, then a trusted project's. One that cannot be read is described in `warnings`.
pub fn discover(config: &Config, warnings: &mut Vec<String>) -> Vec<Role> {
    let mut roles: Vec<Role> = Vec::new();
    for &scope in config.trusted_scopes() {
        for path in
            config.paths.file(scope, "agents").iter().flat_map(|folder| files::children(folder))
        {
            let is_named = |file: &Path, name: &str| {
                file.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
            };
            let folder = path.is_dir().then_some(&*path);
            let file = match folder {
                Some(folder) => {
                    files::children(folder).into_iter().find(|file| is_named(file, "agent.md"))
                }
                None => (skills::is_markdown(&path) && !is_named(&path, "README.md"))
                    .then(|| path.clone()),
            };
            let Some(file) = file else { continue };
            match Role::read(&file, folder, scope) {
                Ok(role) => roles.push(role),
                Err(error) => {
                    warnings.push(format!("skipped the role {}: {error:#}", file.display()));
                    // The role that it was to replace may allow more.
                    roles.retain(|role| {
                        role.scope == scope
                            || path
                                .file_stem()
                                .is_none_or(|name| !name.eq_ignore_ascii_case(&role.name))
                    });
                }
            }
        }
    }
    roles
}

/// The roles of a scope, or of both, where a project's replaces the user's of that name.
pub fn visible(roles: &[Role], scope: Option<Scope>) -> Vec<&Role> {
    let chosen = roles.iter().filter(|role| scope.is_none_or(|scope| role.scope == scope));
    chosen
        .map(|role| (role.name.to_lowercase(), role))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect()
}

pub fn find<'a>(roles: &[&'a Role], name: &str) -> Result<&'a Role> {
    roles.iter().copied().find(|role| role.name.eq_ignore_ascii_case(name.trim())).with_context(
        || {
            let names: Vec<_> = roles.iter().map(|role| role.name.as_str()).collect();
            let known = if names.is_empty() {
                "`qi docs roles` says how to write one".into()
            } else {
                format!("The roles are: {}", names.join(", "))
            };
            format!("there is no role `{name}`. {known}")
        },
    )
}
