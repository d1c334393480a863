//! What the setting `packages` declares.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::site::package_name;
use crate::base::files;
use crate::config::{Config, Scope};

/// Packages of the Python qi whose work is built in here.
pub const BUILT_IN: &[&str] = &["qi-mcp", "qi-agents"];

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A folder with an `extension.py`, used where it is.
    Folder(PathBuf),
    /// What to give the installer.
    Requirement(String),
}

#[derive(Clone, Debug)]
pub struct Declaration {
    /// The source as the user wrote it.
    pub spec: String,
    /// The name is `None` for a bare URL, which does not say what it holds.
    pub name: Option<String>,
    pub source: Source,
    /// The folder or archive, if the spec is just a path.
    pub path: Option<PathBuf>,
    pub scope: Scope,
    pub enabled: bool,
}

pub fn spec_of(entry: &Value) -> &str {
    let inside = || {
        ["name", "spec", "source"]
            .into_iter()
            .find_map(|key| entry[key].as_str().filter(|spec| !spec.is_empty()))
    };
    entry.as_str().or_else(inside).unwrap_or_default().trim()
}

/// The two halves of `name @ URL`.
fn split_named(requirement: &str) -> Option<(&str, &str)> {
    let (name, place) = requirement.split_once('@')?;
    (!name.contains([':', '/']) && name != "git").then(|| (name.trim(), place.trim()))
}

pub fn file_url(path: &Path) -> String {
    format!(
        "file://{}",
        path.to_string_lossy()
            .replace('%', "%25")
            .replace(' ', "%20")
            .replace('#', "%23")
            .replace('?', "%3F")
    )
}

/// A project's settings are shared, so they name what is in the project relatively.
pub fn relative_path(config: &Config, path: &Path, scope: Scope) -> Option<String> {
    if scope != Scope::Project {
        return None;
    }
    let inside = path.strip_prefix(&config.paths.project).ok()?;
    Some(Path::new("..").join(inside).display().to_string())
}

impl Declaration {
    /// Relative paths start at `base`.
    pub fn parse(config: &Config, spec: &str, base: &Path, scope: Scope) -> Self {
        let bare = spec.strip_prefix("pip:").unwrap_or(spec).trim();
        let marked =
            ["local:", "file://", "file:"].into_iter().find_map(|prefix| bare.strip_prefix(prefix));
        let is_archive = [".whl", ".tar.gz", ".zip"].iter().any(|end| bare.ends_with(end));
        let named = split_named(bare);
        let is_named = named.is_some();
        let is_url =
            !is_named && marked.is_none() && (bare.contains("://") || bare.starts_with("git@"));
        let looks_like_path = !is_named
            && !is_url
            && (is_archive || bare.starts_with(['.', '~']) || bare.contains(['/', '\\']));
        let resolve = |path: &str| {
            let path = config.paths.expand(path, base);
            // An installer knows an archive by its own name, whatever that links to.
            let real = match path.parent().zip(path.file_name()) {
                Some((folder, name)) if is_archive => {
                    files::real_path(folder).map(|folder| folder.join(name))
                }
                _ => files::real_path(&path),
            };
            real.unwrap_or(path)
        };
        let path = marked.or(looks_like_path.then_some(bare)).map(resolve);
        let file_name = bare.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or_default();
        let versionless = || {
            file_name
                .split('-')
                .take_while(|part| !part.starts_with(|c: char| c.is_ascii_digit()))
                .collect::<Vec<_>>()
                .join("-")
        };
        let (name, source) = match &path {
            Some(path) if is_archive => {
                (Some(package_name(&versionless())), Source::Requirement(file_url(path)))
            }
            Some(path) => (
                path.file_name().map(|name| name.to_string_lossy().into_owned()),
                Source::Folder(path.clone()),
            ),
            None if is_url && is_archive => {
                (Some(package_name(&versionless())), Source::Requirement(bare.into()))
            }
            None if bare.starts_with("git@") => {
                (None, Source::Requirement(format!("git+ssh://{}", bare.replacen(':', "/", 1))))
            }
            None if is_url => (
                None,
                Source::Requirement(if bare.starts_with("git+") {
                    bare.into()
                } else {
                    format!("git+{bare}")
                }),
            ),
            // pip before 24 takes a name in front of a local repository for part of a path.
            None if let Some((name, url)) =
                named.filter(|(_, url)| url.starts_with("git+file:")) =>
            {
                (Some(package_name(name)), Source::Requirement(url.into()))
            }
            None if let Some((name, path)) = named.filter(|(_, path)| path.starts_with('.')) => (
                Some(package_name(name)),
                Source::Requirement(format!("{name} @ {}", file_url(&resolve(path)))),
            ),
            None => (
                Some(package_name(bare)).filter(|name| !name.is_empty() && !bare.starts_with('-')),
                Source::Requirement(bare.into()),
            ),
        };
        Self { spec: spec.to_owned(), name, source, path, scope, enabled: true }
    }

    /// Where it comes from, unless that is an index.
    pub fn url(&self) -> Option<String> {
        match &self.source {
            Source::Folder(folder) => Some(file_url(folder)),
            Source::Requirement(requirement) => {
                let url = split_named(requirement).map_or(requirement.as_str(), |(_, url)| url);
                url.contains("://").then(|| url.to_owned())
            }
        }
    }

    /// A folder is known by its path, and an installed package by its name.
    pub fn is_same(&self, other: &Self) -> bool {
        let are_named = [self, other]
            .iter()
            .all(|one| one.name.is_some() && !matches!(one.source, Source::Folder(_)));
        if are_named { self.name == other.name } else { self.source == other.source }
    }

    /// How the settings of `scope` must write it.
    pub fn spec_for(&self, config: &Config, scope: Scope) -> String {
        let Source::Folder(folder) = &self.source else { return self.spec.clone() };
        format!(
            "local:{}",
            relative_path(config, folder, scope).unwrap_or_else(|| folder.display().to_string())
        )
    }

    pub fn is_built_in(&self) -> bool {
        self.name.as_deref().is_some_and(|name| BUILT_IN.contains(&name))
    }
}

/// The project's declarations, then the user's.
pub fn declared(config: &Config) -> Vec<Declaration> {
    let of = |scope| {
        config.layer(scope).packages.iter().map(move |entry| Declaration {
            enabled: entry["extensions"].as_array().is_none_or(|wanted| !wanted.is_empty()),
            ..Declaration::parse(config, spec_of(entry), &config.paths.dir(scope), scope)
        })
    };
    [Scope::Project, Scope::User].into_iter().flat_map(of).collect()
}

/// The declarations that count: none that is built in, and of those for one package the first.
pub fn in_effect(declared: Vec<Declaration>) -> Vec<Declaration> {
    let mut kept = Vec::<Declaration>::new();
    for declaration in declared {
        if !declaration.is_built_in() && !kept.iter().any(|first| first.is_same(&declaration)) {
            kept.push(declaration);
        }
    }
    kept
}

/// The `dependencies` in a script's PEP 723 block.
pub fn script_requirements(script: &Path) -> Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Metadata {
        #[serde(default)]
        dependencies: Vec<String>,
    }
    let (source, _) = files::read_any_text(script)
        .with_context(|| format!("cannot read {}", script.display()))?;
    let lines =
        source.lines().map(str::trim_end).skip_while(|line| *line != "# /// script").skip(1);
    let block: Vec<_> = lines
        .take_while(|line| *line != "# ///")
        .map_while(|line| line.strip_prefix('#'))
        .collect();
    let metadata: Metadata = toml::from_str(&block.join("\n"))
        .with_context(|| format!("{}: its `# /// script` block is not valid", script.display()))?;
    Ok(metadata.dependencies)
}

/// Why a requirement is a mistake, if it names qi itself.
pub fn host_warning(requirement: &str) -> Option<&'static str> {
    match package_name(requirement).as_str() {
        "qi-coding-agent" => Some(
            "it depends on qi-coding-agent, but qi supplies `qi_agent` itself; remove that \
             dependency",
        ),
        "qi-agent" => Some(
            "it depends on qi-agent, which on PyPI is an unrelated project; remove that dependency",
        ),
        _ => None,
    }
}
