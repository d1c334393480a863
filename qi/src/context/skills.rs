//! Skills: instructions that the model reads only when a task calls for them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::front_matter::Document;
use super::{LEADS_OUT, skipped};
use crate::base::{files, text};
use crate::config::patterns::PathList;
use crate::config::{Config, Scope};

const DEPTH_LIMIT: usize = 8;
const DESCRIPTION_LIMIT: usize = 2048;

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    /// This is false when only `/skill:name` should bring it in.
    pub listed: bool,
}

impl Skill {
    /// What `read` must be able to open: a skill's whole folder, or just the file of one that has
    /// none.
    pub fn extent(&self) -> &Path {
        if is_skill_file(&self.path) {
            self.path.parent().unwrap_or(&self.path)
        } else {
            &self.path
        }
    }

    /// The message that `/skill:name arguments` sends.
    pub fn invoke(&self, arguments: &str) -> Result<String> {
        let source = files::read_text(&self.path)
            .with_context(|| format!("cannot read {}", self.path.display()))?;
        let name = text::escape_markup(&self.name);
        let location = text::escape_markup(&self.path.to_string_lossy());
        let request = if arguments.is_empty() { "Follow this skill now." } else { arguments };
        Ok(format!(
            "<skill name=\"{name}\" location=\"{location}\">\n{}\n</skill>\n\n{request}",
            Document::parse(&source)?.body
        ))
    }
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Places that are scanned together. A later layer's skill replaces an earlier one of the same
/// name.
pub struct Layer {
    pub label: &'static str,
    pub roots: Vec<PathBuf>,
    pub scope: Scope,
}

pub fn discover(
    config: &Config,
    extra: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<Skill>> {
    let paths = &config.paths;
    let lists = [Scope::User, Scope::Project]
        .map(|scope| PathList::resolve(config, scope, &config.layer(scope).skills));
    let layer = |label, scope, roots: Vec<PathBuf>| Layer { label, roots, scope };
    let mut layers = Vec::new();
    if config.settings.skills_enabled {
        let shared = |folder: &Path| folder.join(".agents/skills");
        let folders = paths.cwd.ancestors().take_while(|folder| folder.starts_with(paths.top()));
        let folders: Vec<_> =
            folders.filter(|folder| Some(*folder) != paths.home.as_deref()).collect();
        layers.push(layer(
            "agents-global",
            Scope::User,
            Vec::from_iter(paths.home.as_deref().map(shared)),
        ));
        layers.push(layer("qi-global", Scope::User, vec![paths.agent.join("skills")]));
        layers.push(layer("settings-global", Scope::User, lists[0].included.clone()));
        layers.extend(
            folders
                .into_iter()
                .rev()
                .map(|folder| layer("agents-project", Scope::Project, vec![shared(folder)])),
        );
        layers.push(layer(
            "qi-project",
            Scope::Project,
            Vec::from_iter(paths.file(Scope::Project, "skills")),
        ));
        layers.push(layer("settings-project", Scope::Project, lists[1].included.clone()));
    }
    layers.push(layer("extension", Scope::User, extra.to_vec()));
    let named: Vec<_> = config
        .options
        .skills
        .iter()
        .map(|path| paths.expand(&path.to_string_lossy(), &paths.cwd))
        .collect();
    for path in &named {
        ensure!(path.exists(), "--skill {}: there is no such file or folder", path.display());
    }
    layers.push(layer("cli", Scope::User, named));

    let mut skills = BTreeMap::new();
    for layer in &layers {
        let excluded = |path: &Path| layer.label != "cli" && PathList::excludes(&lists, path);
        skills.extend(
            scan(config, layer, &excluded, warnings)
                .into_iter()
                .map(|skill| (skill.name.clone(), skill)),
        );
    }
    Ok(skills.into_values().collect())
}

/// The skills of one layer.
pub fn scan(
    config: &Config,
    layer: &Layer,
    excluded: &dyn Fn(&Path) -> bool,
    warnings: &mut Vec<String>,
) -> Vec<Skill> {
    let mut scanner =
        Scanner { config, layer, excluded, warnings, seen: HashSet::new(), skills: Vec::new() };
    for root in layer.roots.iter().filter(|root| root.exists()) {
        scanner.visit(root, 0);
    }
    scanner.skills
}

struct Scanner<'a> {
    config: &'a Config,
    layer: &'a Layer,
    excluded: &'a dyn Fn(&Path) -> bool,
    warnings: &'a mut Vec<String>,
    seen: HashSet<PathBuf>,
    skills: Vec<Skill>,
}

impl Scanner<'_> {
    fn visit(&mut self, path: &Path, depth: usize) {
        if depth > DEPTH_LIMIT || !self.seen.insert(files::real_path(path).unwrap_or_default()) {
            return;
        }
        if self.layer.scope == Scope::Project && !self.config.project_may_use(path) {
            return self.warnings.push(skipped(path, LEADS_OUT));
        }
        if !path.is_dir() {
            if !(self.excluded)(path) {
                self.add(path, depth == 0)
                    .unwrap_or_else(|error| self.warnings.push(skipped(path, error)));
            }
            return;
        }
        let children = files::children(path);
        if let Some(file) = children.iter().find(|child| is_skill_file(child)) {
            return self.visit(file, depth);
        }
        // The folders that other agents share hold only `<name>/SKILL.md`.
        let takes_loose_files = depth == 0 && !self.layer.label.starts_with("agents-");
        for child in &children {
            let name = child.file_name().unwrap_or_default().to_string_lossy();
            if !name.starts_with('.')
                && name != "node_modules"
                && (child.is_dir() || (takes_loose_files && is_markdown(child)))
            {
                self.visit(child, depth + 1);
            }
        }
    }

    fn add(&mut self, path: &Path, named: bool) -> Result<()> {
        let source = files::read_text(path)?;
        let document = Document::parse(&source)?;
        let Some(description) = document.text("description") else {
            // A README beside the skills is no mistake.
            ensure!(!named && !is_skill_file(path), "it has no `description` in its front matter");
            return Ok(());
        };
        let own_name = if is_skill_file(path) {
            path.parent().and_then(Path::file_name)
        } else {
            path.file_stem()
        };
        let name = document
            .text("name")
            .unwrap_or_else(|| own_name.unwrap_or_default().to_string_lossy().into_owned());
        let name = text::one_line(&name, 100).replace(' ', "-");
        if let Some(first) = self.skills.iter().find(|skill| skill.name == name) {
            anyhow::bail!("the name `{name}` is already taken by {}", first.path.display());
        }
        let description = text::head(&description, DESCRIPTION_LIMIT).to_owned();
        let listed = document.flag("disable-model-invocation") != Some(true);
        self.skills.push(Skill { name, description, path: path.to_owned(), listed });
        Ok(())
    }
}
