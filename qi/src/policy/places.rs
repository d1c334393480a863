//! Where toolchains keep their caches, and where people keep their credentials.

use std::path::{Path, PathBuf};

use crate::base::files;
use crate::config::{Environment, Paths};

/// A folder that a variable may move: the variable, and its usual place under the home folder.
struct Base(&'static str, &'static str);

const HOME: Base = Base("", "");
const CONFIG: Base = Base("XDG_CONFIG_HOME", ".config");
const DATA: Base = Base("XDG_DATA_HOME", ".local/share");
const CARGO: Base = Base("CARGO_HOME", ".cargo");

struct Cache {
    /// A missing cache is made if this program is installed. With no name it is always made.
    program: &'static str,
    base: Base,
    folders: &'static [&'static str],
}

/// No entry may cover a toolchain's own programs or settings, such as `~/.cargo/bin`.
const CACHES: &[Cache] = &[
    Cache { program: "", base: Base("XDG_CACHE_HOME", ".cache"), folders: &[""] },
    Cache { program: "cargo", base: CARGO, folders: &["registry", "git"] },
    Cache { program: "npm", base: Base("npm_config_cache", ".npm"), folders: &[""] },
    Cache { program: "go", base: Base("GOPATH", "go"), folders: &["pkg"] },
    Cache { program: "uv", base: DATA, folders: &["uv/python"] },
    Cache { program: "pnpm", base: DATA, folders: &["pnpm/store"] },
    Cache { program: "yarn", base: HOME, folders: &[".yarn/berry"] },
    Cache { program: "bun", base: HOME, folders: &[".bun/install/cache"] },
    Cache { program: "mvn", base: HOME, folders: &[".m2/repository", ".m2/wrapper"] },
    Cache {
        program: "gradle",
        base: Base("GRADLE_USER_HOME", ".gradle"),
        folders: &["caches", "daemon", "native", "notifications", "workers", "wrapper", ".tmp"],
    },
    Cache { program: "dotnet", base: HOME, folders: &[".nuget/packages"] },
    Cache { program: "sbt", base: HOME, folders: &[".ivy2"] },
    Cache { program: "ccache", base: HOME, folders: &[".ccache"] },
    Cache { program: "xcrun", base: HOME, folders: &["Library/Caches"] },
];

/// Each of these names a cache when it is set.
const CACHE_VARIABLES: &[&str] = &[
    "CARGO_TARGET_DIR",
    "CCACHE_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "GOTMPDIR",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "SCCACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
];

/// Cargo locks these files, so that two builds do not spoil each other's downloads.
const CARGO_LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];

/// The logins of package managers, such as `.npmrc` and `.netrc`, are missing because builds need
/// them.
const CREDENTIALS: &[(Base, &[&str])] = &[
    (
        HOME,
        &[
            ".aws",
            ".azure",
            ".boto",
            ".git-credentials",
            ".kube",
            ".oci",
            ".password-store",
            ".pypirc",
            ".s3cfg",
            ".terraform.d/credentials.tfrc.json",
            ".vault-token",
        ],
    ),
    (CONFIG, &["doctl", "gcloud", "gh/hosts.yml", "git/credentials", "hcloud", "rclone", "sops"]),
    (DATA, &["keyrings"]),
    (CARGO, &["credentials", "credentials.toml"]),
    (Base("CLAUDE_CONFIG_DIR", ".claude"), &[".credentials.json"]),
    (Base("CODEX_HOME", ".codex"), &["auth.json"]),
    (Base("DOCKER_CONFIG", ".docker"), &["config.json"]),
    (Base("GH_CONFIG_DIR", ".config/gh"), &["hosts.yml"]),
    (Base("GNUPGHOME", ".gnupg"), &["private-keys-v1.d", "secring.gpg"]),
    (Base("HF_HOME", ".cache/huggingface"), &["token", "stored_tokens"]),
];

/// Each of these names credentials when it is set.
const CREDENTIAL_VARIABLES: &[&str] = &[
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "OCI_CLI_KEY_FILE",
    "QI_AGENT_CONFIG",
    "SOPS_AGE_KEY_FILE",
];

/// A shell or a desktop would run these if they were made in the home folder.
pub const START_UP_FILES: &[&str] = &[
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".cargo",
    ".config",
    ".gitconfig",
    ".local",
    ".npmrc",
    ".pam_environment",
    ".profile",
    ".ssh",
    ".tmux.conf",
    ".vim",
    ".vimrc",
    ".xprofile",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "bin",
];

pub struct Places<'a> {
    pub paths: &'a Paths,
    pub env: &'a Environment,
}

impl Places<'_> {
    fn in_variable(&self, name: &str) -> Vec<PathBuf> {
        let listed = self.env.get(name).into_iter().flat_map(std::env::split_paths);
        let listed = listed.filter(|path| !path.as_os_str().is_empty());
        listed.map(|path| self.paths.expand(&path.to_string_lossy(), &self.paths.cwd)).collect()
    }

    fn usual(&self, base: &Base) -> Option<PathBuf> {
        Some(self.paths.home.as_ref()?.join(base.1))
    }

    fn base(&self, base: &Base) -> Option<PathBuf> {
        self.in_variable(base.0).into_iter().next().or_else(|| self.usual(base))
    }

    /// Every cache, with the program for whose sake it is made if it is missing.
    pub fn caches(&self) -> Vec<(PathBuf, &'static str)> {
        let mut caches = Vec::new();
        for cache in CACHES {
            let Some(base) = self.base(&cache.base) else { continue };
            caches.extend(cache.folders.iter().map(|folder| (base.join(folder), cache.program)));
        }
        for name in CACHE_VARIABLES {
            let is_path = self.env.get(name).is_some_and(|value| value != "off");
            caches.extend(
                self.in_variable(name).into_iter().filter(|_| is_path).map(|path| (path, "")),
            );
        }
        caches
    }

    pub fn cache_locks(&self) -> Vec<PathBuf> {
        self.base(&CARGO).iter().flat_map(|base| CARGO_LOCKS.map(|name| base.join(name))).collect()
    }

    /// The credentials that exist, in their usual places and where variables have moved them.
    pub fn credentials(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for (base, names) in CREDENTIALS {
            for folder in self.in_variable(base.0).into_iter().chain(self.usual(base)) {
                if folder.exists() {
                    found.extend(names.iter().map(|name| folder.join(name)));
                }
            }
        }
        found.extend(CREDENTIAL_VARIABLES.iter().flat_map(|name| self.in_variable(name)));
        found.retain(|path| path.exists());
        // A folder's entries may be links to files that are kept elsewhere.
        let entries = found.iter().flat_map(|folder| files::children(folder));
        let links: Vec<_> = entries.filter(|entry| entry.is_symlink()).collect();
        found.extend(links);
        if let Some(home) = &self.paths.home {
            self.add_ssh_keys(&home.join(".ssh"), 0, &mut found);
        }
        found
    }

    /// The rest of `~/.ssh` stays readable, so that ssh works with an agent.
    fn add_ssh_keys(&self, folder: &Path, depth: usize, keys: &mut Vec<PathBuf>) {
        for path in files::children(folder) {
            if path.is_dir() && depth < 4 {
                self.add_ssh_keys(&path, depth + 1, keys);
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_public = name.ends_with(".pub")
                || ["known_hosts", "authorized_keys", "allowed_signers"]
                    .iter()
                    .any(|start| name.starts_with(start));
            if !path.is_file() || is_public {
                continue;
            }
            let content = files::read_text(&path).unwrap_or_default();
            let mut is_configuration = name == "config";
            for (key, value) in
                content.lines().filter_map(|line| line.trim().split_once([' ', '\t', '=']))
            {
                is_configuration |=
                    ["host", "match", "include"].contains(&key.to_lowercase().as_str());
                if key.eq_ignore_ascii_case("IdentityFile") && !value.ends_with(".pub") {
                    let named = value.trim_matches([' ', '\t', '=', '"']).replace("%d", "~");
                    keys.push(self.paths.expand(&named, folder));
                }
            }
            if !is_configuration {
                keys.push(path);
            }
        }
    }
}
