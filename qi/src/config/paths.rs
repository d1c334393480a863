//! Where things are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Environment, Scope};
use crate::base::files;

#[derive(Clone, Debug)]
pub struct Paths {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// The agent folder, which holds all of the user's own state.
    pub agent: PathBuf,
    /// The folder whose `.qi/` applies; where there is none yet, the git root or else the working
    /// directory.
    pub project: PathBuf,
    pub git_root: Option<PathBuf>,
    /// This is false in the home folder, whose `.qi` is the user's and never a project's.
    pub has_project: bool,
}

impl Paths {
    pub fn resolve(env: &Environment) -> Result<Self> {
        let cwd = dunce::canonicalize(&env.cwd)
            .with_context(|| format!("cannot work in {}", env.cwd.display()))?;
        let home = env.home.as_ref().map(|home| files::real_path(&cwd.join(home))).transpose()?;
        let variable = |name| env.get(name).map(|value| expand(value, &cwd, home.as_deref()));
        let own = home.as_ref().map(|home| home.join(".qi"));
        let namespace = variable("QI_CONFIG_DIR").or(own.clone());
        let agent = variable("QI_AGENT_HOME").or_else(|| Some(namespace.as_ref()?.join("agent")));
        let agent = files::real_path(
            &agent.context("there is no home folder; set HOME or QI_AGENT_HOME")?,
        )?;

        let git_root =
            cwd.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        let is_users = |folder: &Path| {
            let dir = folder.join(".qi");
            dir == agent || [&own, &namespace].iter().any(|users| users.as_ref() == Some(&dir))
        };
        let top = git_root.as_deref().unwrap_or(&cwd);
        let mut candidates = cwd.ancestors().take_while(|folder| folder.starts_with(top));
        let nearest = candidates.find(|folder| !is_users(folder) && folder.join(".qi").is_dir());
        let project = nearest.unwrap_or(if is_users(top) { &cwd } else { top }).to_owned();
        Ok(Self { has_project: !is_users(&project), cwd, home, agent, project, git_root })
    }

    pub fn dir(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::User => self.agent.clone(),
            Scope::Project => self.project.join(".qi"),
        }
    }

    /// A file or folder of one layer, or `None` where there can be no project.
    pub fn file(&self, scope: Scope, name: &str) -> Option<PathBuf> {
        (scope == Scope::User || self.has_project).then(|| self.dir(scope).join(name))
    }

    /// The same path as [`Self::file`], or an error where there can be none to write.
    pub fn writable(&self, scope: Scope, name: &str) -> Result<PathBuf> {
        self.file(scope, name)
            .context("the home folder cannot be a project; run this in the project's folder")
    }

    pub fn auth_file(&self) -> PathBuf {
        self.agent.join("auth.json")
    }

    /// The repository, or the working directory outside one.
    pub fn top(&self) -> &Path {
        self.git_root.as_deref().unwrap_or(&self.cwd)
    }

    /// The folder of this checkout's index and HEAD.
    pub fn git_dir(&self) -> Option<PathBuf> {
        let root = self.git_root.as_ref()?;
        // In a worktree or a submodule, `.git` is a file that says where the rest is.
        let pointer = files::read_text(&root.join(".git")).unwrap_or_default();
        dunce::canonicalize(root.join(pointer.trim().strip_prefix("gitdir: ").unwrap_or(".git")))
            .ok()
    }

    /// The folder that all worktrees of the repository share.
    pub fn git_common_dir(&self) -> Option<PathBuf> {
        let git_dir = self.git_dir()?;
        let pointer = files::read_text(&git_dir.join("commondir")).unwrap_or_default();
        dunce::canonicalize(git_dir.join(pointer.trim())).ok()
    }

    /// In a linked worktree, the same project in the repository's main checkout.
    pub fn project_in_main_checkout(&self) -> Option<PathBuf> {
        let root = self.git_root.as_ref()?;
        let git_dir = self.git_dir()?;
        let common_dir =
            git_dir.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
        // Any folder can claim to be a worktree, so the repository must name it too.
        let named = dunce::canonicalize(
            git_dir.join(files::read_text(&git_dir.join("gitdir")).ok()?.trim()),
        )
        .ok()?;
        if named != root.join(".git") || !common_dir.ends_with(".git") {
            return None;
        }
        Some(
            common_dir.parent()?.join(self.project.strip_prefix(root).ok()?).components().collect(),
        )
    }

    /// The branch that is checked out, or the start of the commit if none is.
    pub fn git_branch(&self) -> Option<String> {
        let head = files::read_text(&self.git_dir()?.join("HEAD")).ok()?;
        Some(
            head.trim()
                .strip_prefix("ref: refs/heads/")
                .unwrap_or(crate::base::text::head(&head, 7))
                .to_owned(),
        )
    }

    /// Git's own folder is no part of the project: its settings may hold a token.
    pub fn is_inside_project(&self, path: &Path) -> bool {
        let Ok(real) = files::real_path(path) else { return false };
        let inside = real.strip_prefix(self.top());
        inside.is_ok_and(|inside| inside.iter().all(|name| name != ".git"))
            && real != self.auth_file()
    }

    /// Resolves a path as a person writes it: `~` is the home folder, and the rest is relative to
    /// `base`.
    pub fn expand(&self, path: &str, base: &Path) -> PathBuf {
        expand(path, base, self.home.as_deref())
    }

    /// A path for people to read, with `~` for the home folder.
    pub fn display(&self, path: &Path) -> String {
        match self.home.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
            Some(rest) if rest.as_os_str().is_empty() => "~".into(),
            Some(rest) => Path::new("~").join(rest).display().to_string(),
            None => path.display().to_string(),
        }
    }
}

fn expand(path: &str, base: &Path, home: Option<&Path>) -> PathBuf {
    let full = match (Path::new(path).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    full.components().collect()
}
