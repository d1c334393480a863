//! Which Python extensions there are, in the order in which their handlers run.

use std::path::{Path, PathBuf};

use super::packages::{self, Declaration, Source};
use super::site::{Distribution, Site};
use crate::base::files;
use crate::config::patterns::PathList;
use crate::config::{Config, Scope};

pub const ENTRY_FILE: &str = "extension.py";
/// The fix for what only needs installing.
pub const SYNC: &str = "qi sync";

#[derive(Clone, Debug)]
pub enum Code {
    Folder(PathBuf),
    /// `module:attribute` in an installed package.
    EntryPoint(#[cfg_attr(not(feature = "python"), expect(dead_code))] String, Distribution),
}

#[derive(Clone, Debug)]
pub struct Found {
    pub name: String,
    pub code: Code,
    pub scope: Scope,
    /// `folder`, `settings`, `flag` or `package`.
    pub channel: &'static str,
    pub rank: usize,
    pub enabled: bool,
    pub declaration: Option<Declaration>,
}

/// Something that was asked for and is not there. It stops qi from starting, since it may be a
/// guard.
#[derive(Clone, Debug)]
pub struct Missing {
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub scope: Scope,
    pub problem: String,
    pub fix: String,
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub found: Vec<Found>,
    pub missing: Vec<Missing>,
}

/// The extension at a path, or those in the folders directly below it.
fn folders_at(path: &Path) -> Vec<PathBuf> {
    let path = if path.ends_with(ENTRY_FILE) { path.parent().unwrap_or(path) } else { path };
    let candidates =
        if path.join(ENTRY_FILE).exists() { vec![path.to_owned()] } else { files::children(path) };
    candidates.into_iter().filter(|folder| folder.join(ENTRY_FILE).exists()).collect()
}

impl Inventory {
    /// An untrusted project contributes nothing.
    pub fn take(config: &Config) -> Self {
        let mut inventory = Self::default();
        let discovers = !config.options.no_extensions;
        let scopes: Vec<_> = if discovers {
            config.trusted_scopes().iter().rev().copied().collect()
        } else {
            Vec::new()
        };
        let lists: Vec<_> = scopes
            .iter()
            .map(|scope| PathList::resolve(config, *scope, &config.layer(*scope).extensions))
            .collect();
        for (group, scope) in
            scopes.iter().map(|scope| (usize::from(*scope == Scope::User), *scope))
        {
            let folders = config
                .paths
                .file(scope, "extensions")
                .map(|root| folders_at(&root))
                .unwrap_or_default();
            inventory.add_folders(folders, scope, "folder", group, &lists);
        }
        for (scope, list) in scopes.iter().zip(&lists) {
            for path in &list.included {
                if !path.exists() {
                    inventory.miss(
                        *scope,
                        format!(
                            "the setting `extensions` names {}, which does not exist",
                            path.display()
                        ),
                        "qi config --get extensions",
                    );
                }
                inventory.add_folders(folders_at(path), *scope, "settings", 2, &lists);
            }
        }
        for path in &config.options.extensions {
            let folders =
                folders_at(&config.paths.expand(&path.to_string_lossy(), &config.paths.cwd));
            if folders.is_empty() {
                inventory.miss(
                    Scope::User,
                    format!("-e {}: there is no {ENTRY_FILE} there", path.display()),
                    "qi docs extensions",
                );
            }
            inventory.add_folders(folders, Scope::User, "flag", 3, &[]);
        }
        if discovers {
            inventory.add_packages(config, &lists);
        }
        inventory
    }

    fn miss(&mut self, scope: Scope, problem: String, fix: &str) {
        self.missing.push(Missing { scope, problem, fix: fix.into() });
    }

    /// A rank does not depend on other scopes, since the user's extensions load before the
    /// project's are known.
    fn next_rank(&self, group: usize, scope: Scope) -> usize {
        const ROOM: usize = 10_000;
        let block = group * 2 + usize::from(scope == Scope::User);
        block * ROOM + self.found.iter().filter(|found| found.rank / ROOM == block).count()
    }

    fn add_folders(
        &mut self,
        folders: Vec<PathBuf>,
        scope: Scope,
        channel: &'static str,
        group: usize,
        lists: &[PathList],
    ) {
        for folder in folders {
            let real = files::real_path(&folder).unwrap_or(folder.clone());
            let enabled = !PathList::excludes(lists, &folder);
            if let Some(known) = self
                .found
                .iter_mut()
                .find(|found| matches!(&found.code, Code::Folder(known) if *known == real))
            {
                known.enabled |= enabled;
                // What the user names loads even if the project, which names it too, turns out not
                // to be trusted.
                if scope == Scope::User {
                    known.scope = scope;
                }
                continue;
            }
            let name = folder
                .file_name()
                .or(real.file_name())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let rank = self.next_rank(group, scope);
            self.found.push(Found {
                name,
                code: Code::Folder(real),
                scope,
                channel,
                rank,
                enabled,
                declaration: None,
            });
        }
    }

    fn add_packages(&mut self, config: &Config, lists: &[PathList]) {
        let all = packages::declared(config);
        let users: Vec<_> =
            all.iter().filter(|declaration| declaration.scope == Scope::User).cloned().collect();
        let mut declared = packages::in_effect(all);
        declared.sort_by(|a, b| a.name.cmp(&b.name));
        let installed =
            if declared.is_empty() { Vec::new() } else { Site::new(config).distributions() };
        for declaration in declared {
            let before = self.found.len();
            let Declaration { spec, scope, enabled, .. } = declaration.clone();
            let distribution = installed
                .iter()
                .find(|installed| Some(&installed.name) == declaration.name.as_ref());
            match (&declaration.source, distribution) {
                (Source::Folder(path), _) if !folders_at(path).is_empty() => {
                    self.add_folders(folders_at(path), scope, "package", 4, lists)
                }
                (Source::Requirement(_), Some(distribution)) => {
                    let scope = if users.iter().any(|own| own.is_same(&declaration)) {
                        Scope::User
                    } else {
                        scope
                    };
                    for (name, target) in distribution.entry_points.iter().cloned() {
                        let code = Code::EntryPoint(target, distribution.clone());
                        let rank = self.next_rank(4, scope);
                        self.found.push(Found {
                            name,
                            code,
                            scope,
                            channel: "package",
                            rank,
                            enabled,
                            declaration: None,
                        });
                    }
                }
                _ if !enabled => {}
                (Source::Requirement(_), None) if declaration.name.is_some() => self.miss(
                    scope,
                    format!("the package `{spec}` is declared but not installed"),
                    SYNC,
                ),
                (source, _) => {
                    let why = if matches!(source, Source::Folder(_)) {
                        "has no extension.py"
                    } else {
                        "has no name; write it as `name @ URL`"
                    };
                    let local = if scope == Scope::Project { " -l" } else { "" };
                    self.miss(
                        scope,
                        format!("the package `{spec}` {why}"),
                        &format!(
                            "qi remove{local} {}",
                            shlex::try_quote(&spec).unwrap_or_default()
                        ),
                    );
                }
            }
            for found in &mut self.found[before..] {
                found.enabled = found.enabled && enabled;
                found.declaration = Some(declaration.clone());
            }
        }
    }

    /// Whether starting takes the Python host, if only to refuse.
    pub fn needs_host(&self) -> bool {
        self.found.iter().any(|found| found.enabled) || !self.missing.is_empty()
    }
}

impl Found {
    /// What it says it depends on.
    pub fn requirements(&self) -> anyhow::Result<Vec<String>> {
        match &self.code {
            Code::Folder(folder) => packages::script_requirements(&folder.join(ENTRY_FILE)),
            Code::EntryPoint(_, distribution) => Ok(distribution.requires.clone()),
        }
    }

    /// What qi must install before it can load. A package's own were installed with it.
    pub fn script_requirements(&self) -> anyhow::Result<Vec<String>> {
        let all =
            if matches!(self.code, Code::Folder(_)) { self.requirements()? } else { Vec::new() };
        Ok(all
            .into_iter()
            .filter(|requirement| packages::host_warning(requirement).is_none())
            .collect())
    }

    pub fn warnings(&self) -> Vec<String> {
        let requirements = self.requirements().unwrap_or_default();
        requirements
            .iter()
            .filter_map(|requirement| packages::host_warning(requirement))
            .map(|why| format!("extension {}: {why}", self.name))
            .collect()
    }
}
