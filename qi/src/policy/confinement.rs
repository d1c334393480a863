//! What the sandbox must enforce: where commands write, what they cannot read, and what they must
//! leave alone because it later runs outside or loosens a guard.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use super::hosts::Host;
use super::places::{Places, START_UP_FILES};
use super::script::Script;
use crate::base::files;
use crate::config::settings::SandboxMode;
use crate::config::{Config, Environment, Paths, claude};

/// The settings of agents, wherever in a project they lie.
const AGENT_FILES: [&str; 3] = [".qi", ".claude", ".mcp.json"];

/// What lies in qi's folder for the model to use. All else there is hidden.
const SHARED_WITH_COMMANDS: &[&str] =
    &["agents", "bridge-images", "extensions", "output", "prompts", "python", "skills", "themes"];

/// qi and its user call these by name, so a project's own programs must not stand in for them.
const TRUSTED_PROGRAMS: &[&str] = &["bash", "git", "qi", "sh", "ssh", "sudo"];

#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    Open,
    /// Commands reach their own servers, and these hosts through a proxy.
    Shut(Vec<Host>),
}

pub struct Confinement {
    pub mode: SandboxMode,
    pub network: Network,
    pub paths: Paths,
    pub env: Arc<Environment>,
    /// The folders that the user has named: the roots, and `sandboxWritable`.
    opened: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    session_dir: PathBuf,
    /// The words of the hooks' commands, any of which may name a script in the project.
    hook_words: Vec<String>,
    hidden: OnceLock<Vec<PathBuf>>,
    guarded: OnceLock<Vec<PathBuf>>,
}

fn real(path: &Path) -> PathBuf {
    files::real_path(path).unwrap_or_else(|_| path.to_owned())
}

/// Sorts paths, and drops each that lies in another.
pub fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

impl Confinement {
    pub fn new(config: &Config, roots: &[PathBuf]) -> Result<Self> {
        let settings = &config.settings;
        let paths = &config.paths;
        let mut opened = roots.to_vec();
        let mut hosts = Vec::new();
        for source in &config.sources {
            let base = if paths.cwd.starts_with(&source.root) { &source.root } else { &paths.cwd };
            let listed = source.writable.iter().filter(|path| !path.trim().is_empty());
            opened.extend(listed.map(|path| real(&paths.expand(path.trim(), base))));
            for host in &source.hosts {
                hosts.push(
                    Host::new(host)
                        .with_context(|| format!("{}: `{host}` is not a host", source.name))?,
                );
            }
        }
        let is_open =
            settings.sandbox_net || (settings.sandbox == SandboxMode::Auto && hosts.is_empty());
        let mut hook_words = Vec::new();
        for (_, hook) in config.hooks() {
            let script = Script::of(&hook.handler.command);
            let words = script.parts.iter().flat_map(|part| &part.words);
            hook_words.extend(words.map(|word| word.text.clone()));
            hook_words.extend(hook.handler.args.iter().flatten().cloned());
        }
        Ok(Self {
            mode: settings.sandbox,
            network: if is_open { Network::Open } else { Network::Shut(hosts) },
            paths: paths.clone(),
            env: config.env.clone(),
            opened,
            roots: roots.to_vec(),
            session_dir: config.session_dir(),
            hook_words,
            hidden: OnceLock::new(),
            guarded: OnceLock::new(),
        })
    }

    /// Whether a sandbox that was made for `other` enforces this too.
    pub fn is_like(&self, other: &Self) -> bool {
        self.mode == other.mode
            && self.network == other.network
            && self.opened == other.opened
            && self.session_dir == other.session_dir
            && self.hook_words == other.hook_words
    }

    /// Whether the user has asked for this confinement, so that it is an error to do without it.
    pub fn is_required(&self) -> bool {
        self.mode != SandboxMode::Auto || self.network != Network::Open
    }

    fn places(&self) -> Places<'_> {
        Places { paths: &self.paths, env: &self.env }
    }

    /// Whether writing in a folder would open the home folder or qi's own.
    pub fn holds_home(&self, folder: &Path) -> bool {
        self.paths.home.iter().chain([&self.paths.agent]).any(|own| own.starts_with(folder))
    }

    /// The roots, with the rest of their repository under `auto`.
    pub fn project(&self) -> Vec<PathBuf> {
        let top = Some(self.paths.top())
            .filter(|top| self.mode == SandboxMode::Auto && !self.holds_home(top));
        outermost(self.roots.iter().cloned().chain(top.map(Path::to_owned)).collect())
    }

    /// The repository's own folder and, in a worktree, the shared one.
    pub fn git_folders(&self) -> Vec<PathBuf> {
        let mut folders =
            Vec::from_iter(self.paths.git_common_dir().into_iter().chain(self.paths.git_dir()));
        folders.dedup();
        // A `.git` file can point anywhere, and must not open what is no repository.
        folders.retain(|folder| folder.join("HEAD").is_file() && !self.holds_home(folder));
        folders
    }

    /// Where commands can write, besides the temporary folder. Some of these may not exist.
    fn wanted(&self) -> Vec<(PathBuf, &'static str)> {
        let mut wanted: Vec<_> =
            self.opened[self.roots.len()..].iter().map(|path| (path.clone(), "")).collect();
        if self.mode != SandboxMode::ReadOnly {
            let caches = self.places().caches();
            wanted.extend(caches.into_iter().filter(|(path, _)| !self.holds_home(path)));
        }
        wanted
    }

    /// Makes the caches of installed toolchains, since commands could not.
    pub fn make_folders(&self) {
        for (path, program) in self.wanted() {
            if !path.exists() && (program.is_empty() || self.env.which(program).is_some()) {
                let _ = std::fs::create_dir_all(path);
            }
        }
        // Many programs try to make these, and do without if they are read-only.
        if let Some(home) = self.paths.home.as_ref().filter(|home| self.roots.contains(home)) {
            for name in [".config", ".local"] {
                let _ = std::fs::create_dir(home.join(name));
            }
        }
    }

    /// The caches and `sandboxWritable`, as far as they exist.
    pub fn extras(&self) -> Vec<PathBuf> {
        let locks =
            self.places().cache_locks().into_iter().filter(|_| self.mode != SandboxMode::ReadOnly);
        let wanted = self.wanted().into_iter().map(|(path, _)| path).chain(locks);
        wanted.filter(|path| path.exists()).map(|path| real(&path)).collect()
    }

    /// Where commands can write, besides the temporary folder.
    pub fn writable(&self) -> Vec<PathBuf> {
        let mut writable = Vec::new();
        if self.mode != SandboxMode::ReadOnly {
            writable = self.project();
            let git = outermost(self.git_folders());
            let elsewhere = git
                .into_iter()
                .filter(|folder| !writable.iter().any(|root| folder.starts_with(root)));
            writable.extend(Vec::from_iter(elsewhere));
        }
        writable.extend(self.extras());
        writable
    }

    /// A folder that the user has opened by name is theirs to change, and so is the way to it.
    fn is_opened_at(&self, path: &Path) -> bool {
        self.opened.iter().any(|opened| opened.starts_with(path))
    }

    /// What commands cannot read, as it is now.
    pub fn find_hidden(&self) -> Vec<PathBuf> {
        let agent = &self.paths.agent;
        let is_shared = |path: &PathBuf| {
            path.extension().is_some_and(|extension| extension == "md")
                || SHARED_WITH_COMMANDS.iter().any(|name| path.ends_with(name))
        };
        let mut hidden = self.places().credentials();
        // Where the user works in qi's folder, only the keys are kept from the model.
        if !self.opened.contains(agent) {
            hidden.extend(files::children(agent).into_iter().filter(|path| !is_shared(path)));
        }
        hidden.push(self.paths.auth_file());
        if !self.session_dir.starts_with(agent) {
            let (sessions, others): (Vec<_>, Vec<_>) = files::children(&self.session_dir)
                .into_iter()
                .partition(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
            let is_own = others.iter().all(|path| {
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            });
            if is_own && !self.is_opened_at(&real(&self.session_dir)) {
                hidden.push(self.session_dir.clone());
            } else {
                hidden.extend(sessions.into_iter().filter(|path| is_session(path)));
            }
        }
        let hidden = hidden.iter().map(|path| real(path)).filter(|path| !path.starts_with("/dev"));
        outermost(hidden.filter(|path| !self.is_opened_at(path)).collect())
    }

    /// The same, as it was when first asked for.
    pub fn hidden(&self) -> &[PathBuf] {
        self.hidden.get_or_init(|| self.find_hidden())
    }

    pub fn hides(&self, real: &Path) -> bool {
        self.hidden().iter().any(|secret| real.starts_with(secret))
    }

    /// What commands must neither change nor make, as it is now. A link is listed with its target.
    pub fn find_guarded(&self) -> Vec<PathBuf> {
        let paths = &self.paths;
        let writable = self.writable();
        let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
        let mut guarded = vec![paths.agent.clone()];
        guarded.extend(claude::user_folder(paths, &self.env));
        let above = paths.cwd.ancestors().take_while(|folder| folder.starts_with(paths.top()));
        for folder in above.chain(self.roots[1..].iter().map(PathBuf::as_path)) {
            guarded.extend(AGENT_FILES.map(|name| folder.join(name)));
        }
        for folder in self.git_folders() {
            // A worktree has no hooks of its own, and says in a file where the shared ones are.
            let pointer = folder.join("commondir");
            guarded.push(if pointer.exists() { pointer } else { folder.join("hooks") });
        }
        guarded.extend(Some(paths.top().join(".git")).filter(|pointer| pointer.is_file()));
        guarded.extend(self.git_scripts().into_iter().filter(|path| !is_rewritten(path)));
        guarded.extend(self.programs_on_path().into_iter().chain(self.hook_scripts()));
        if let Some(home) = paths.home.as_ref().filter(|home| is_writable(home)) {
            let is_setting = |path: &PathBuf| {
                path.file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") && name != ".git")
            };
            guarded.extend(files::children(home).into_iter().filter(is_setting));
            guarded.extend(START_UP_FILES.iter().map(|name| home.join(name)));
        }
        // Settings and hooks are often links to files that lie in the project.
        let folders = guarded.iter().filter(|path| {
            is_writable(path)
                && AGENT_FILES.iter().chain(&["hooks"]).any(|name| path.ends_with(name))
        });
        let links: Vec<_> = folders
            .flat_map(|folder| files::children(folder))
            .filter(|entry| entry.is_symlink())
            .collect();
        let targets: Vec<_> = guarded.iter().chain(&links).map(|path| real(path)).collect();
        guarded.extend(targets);
        let extras = self.extras();
        // A guard around an opened folder stays, and the opening makes a hole in it.
        guarded.retain(|path| {
            is_writable(path)
                && !extras.contains(path)
                && !self
                    .roots
                    .iter()
                    .any(|root| root.starts_with(path) && (root == path || *root == paths.cwd))
        });
        guarded.sort();
        guarded.dedup();
        guarded
    }

    /// The folders that stay writable although they lie in a guarded one.
    pub fn openings(&self) -> Vec<PathBuf> {
        self.extras().into_iter().chain(self.roots.iter().cloned()).collect()
    }

    /// Whether a change to this path by a file tool needs a person's leave.
    pub fn guards(&self, path: &Path) -> bool {
        let nearest = self
            .opened
            .iter()
            .filter(|opened| path.starts_with(opened))
            .max_by_key(|opened| opened.as_os_str().len());
        let Some(below) = nearest.and_then(|opened| path.strip_prefix(opened).ok()) else {
            return false;
        };
        let is_setting = |name: &std::ffi::OsStr| {
            AGENT_FILES.iter().chain(&[".git"]).any(|known| name.eq_ignore_ascii_case(known))
        };
        let guarded =
            self.guarded.get_or_init(|| [self.find_guarded(), self.git_scripts()].concat());
        let is_listed = |guard: &PathBuf| {
            path.starts_with(guard) && nearest.is_some_and(|opened| !opened.starts_with(guard))
        };
        (below.iter().any(is_setting) && !path.ends_with(".git/info/exclude"))
            || guarded.iter().any(is_listed)
    }

    /// The agent's settings that a path is or lies in, anywhere in the project.
    pub fn agent_files_above(&self, path: &Path) -> Option<PathBuf> {
        let found =
            path.ancestors().find(|above| AGENT_FILES.iter().any(|name| above.ends_with(name)))?;
        let found = real(found.parent()?).join(found.file_name()?);
        let is_inside = self.project().iter().any(|root| found.starts_with(root));
        (is_inside && !self.is_opened_at(&found) && self.paths.home.as_deref() != found.parent())
            .then_some(found)
    }

    fn programs_on_path(&self) -> Vec<PathBuf> {
        let environment = self.env.get("VIRTUAL_ENV").or(self.env.get("CONDA_PREFIX"));
        let mut programs = Vec::new();
        for folder in self.env.get("PATH").into_iter().flat_map(std::env::split_paths) {
            let folder = self.paths.cwd.join(folder).components().collect::<PathBuf>();
            // Installing packages is ordinary work, and puts programs in these folders.
            let is_projects_own = self.is_opened_at(&folder)
                || folder.ends_with("node_modules/.bin")
                || folder.parent().is_some_and(|above| {
                    environment.is_some_and(|named| above == Path::new(named))
                        || above.join("pyvenv.cfg").exists()
                });
            if is_projects_own {
                programs.extend(TRUSTED_PROGRAMS.iter().map(|name| folder.join(name)));
            } else {
                programs.push(folder);
            }
        }
        programs
    }

    fn hook_scripts(&self) -> Vec<PathBuf> {
        let project = self.paths.project.to_string_lossy();
        let expand = |word: &String| {
            let names = [
                "${CLAUDE_PROJECT_DIR}",
                "$CLAUDE_PROJECT_DIR",
                "${QI_PROJECT_DIR}",
                "$QI_PROJECT_DIR",
            ];
            let word = names.iter().fold(word.clone(), |word, name| word.replace(name, &project));
            self.paths.expand(&word.replace("$HOME", "~"), &self.paths.cwd)
        };
        let is_script = |path: &PathBuf| {
            let has_script_name = path.extension().is_none_or(|extension| {
                ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"]
                    .iter()
                    .any(|known| extension == *known)
            });
            let starts_like_script =
                || files::read_text(path).is_ok_and(|text| text.starts_with("#!"));
            path.is_file()
                && has_script_name
                && (path.extension().is_some() || starts_like_script())
        };
        self.hook_words.iter().map(expand).filter(is_script).collect()
    }

    /// The hook folders and included files that git's configuration names in the project.
    pub fn git_scripts(&self) -> Vec<PathBuf> {
        let mut configurations =
            Vec::from_iter(self.git_folders().iter().map(|folder| folder.join("config")));
        if let Some(home) = self.paths.home.as_ref().filter(|_| !configurations.is_empty()) {
            configurations.extend([".gitconfig", ".config/git/config"].map(|name| home.join(name)));
        }
        let mut found = Vec::new();
        for file in &configurations {
            let (content, _) = files::read_any_text(file).unwrap_or_default();
            let mut is_include = false;
            for line in content.lines().map(str::trim) {
                if line.starts_with('[') {
                    is_include = line.to_lowercase().starts_with("[include");
                }
                let Some((key, value)) = line.split_once('=') else { continue };
                let value = value.trim().trim_matches('"');
                if key.trim().eq_ignore_ascii_case("hooksPath") {
                    let folder = real(&self.paths.expand(value, self.paths.top()));
                    // Husky keeps its stubs in `_`, and the scripts that they call beside it.
                    found.extend(
                        folder.parent().filter(|_| folder.ends_with("_")).map(Path::to_owned),
                    );
                    found.push(folder);
                } else if is_include && let Some(folder) = file.parent() {
                    found.push(real(&self.paths.expand(value, folder)));
                }
            }
        }
        let project = self.project();
        found.retain(|path| {
            project.iter().any(|root| path.starts_with(root)) && !self.is_opened_at(path)
        });
        outermost(found)
    }
}

/// Husky writes its hooks again at every install, and fails if they are read-only.
pub fn is_rewritten(hooks: &Path) -> bool {
    hooks.ends_with("_") || hooks.join("_").is_dir()
}

/// A folder that is shared with other files may hold JSON Lines of the user's own.
fn is_session(path: &Path) -> bool {
    let mut start = [0; 17];
    let read = files::open_regular(path)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && &start == br#"{"type":"session""#
}
