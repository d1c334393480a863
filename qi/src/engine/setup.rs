//! Everything that comes from files and can be read again while qi runs.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};

use super::hooks::{self, SessionReason, TrustVerdict};
use super::{Engine, Job};
use crate::config::{Config, Options, Provider, Secrets, trust};
use crate::context::prompt::Surroundings;
use crate::context::{ExtraPaths, Resources, manual};
use crate::policy::Policy;
use crate::protocol::{Choice, Form, Picker, Preferences};
use crate::provider::{Client, Network};
use crate::tools::Workspace;
use crate::tools::sandbox::{Sandbox, explain};
use crate::tools::shell::Shell;
use crate::tools::watch::Watch;

/// One reading of the files. Work that is under way keeps the one that it began with.
pub struct Setup {
    pub config: Arc<Config>,
    pub resources: Arc<Resources>,
    pub workspace: Workspace,
    pub shell: Shell,
    pub(super) watch: Arc<Watch>,
    pub network: Arc<Network>,
    /// The main run's client keeps its connection from one prompt to the next.
    pub(super) client: Arc<Client>,
    /// This counts how often the configuration has been read again.
    pub(super) revision: u64,
    pub(super) preferences: OnceLock<Preferences>,
}

/// The latest setup, and what extensions have added, which outlasts a reload.
pub(super) struct CurrentSetup {
    latest: RwLock<Arc<Setup>>,
    providers: Mutex<IndexMap<String, Provider>>,
    extra_paths: Mutex<ExtraPaths>,
}

impl CurrentSetup {
    pub fn new(config: Config, secrets: &Arc<Secrets>) -> Result<Self> {
        let setup = Setup::new(Arc::new(config), Arc::default(), secrets, None)?;
        Ok(Self {
            latest: RwLock::new(Arc::new(setup)),
            providers: Mutex::default(),
            extra_paths: Mutex::default(),
        })
    }

    pub fn extra_paths(&self) -> ExtraPaths {
        self.extra_paths.lock().clone()
    }
}

impl Setup {
    fn new(
        config: Arc<Config>,
        resources: Arc<Resources>,
        secrets: &Arc<Secrets>,
        old: Option<&Self>,
    ) -> Result<Self> {
        secrets.learn_from(&config);
        let same = old.filter(|old| Arc::ptr_eq(&old.config, &config));
        let policy = match same {
            Some(old) => old.workspace.policy.clone(),
            None => Arc::new(Policy::new(&config)?),
        };
        let mut workspace = Workspace::new(&config, policy.clone(), secrets.clone());
        workspace.pages = manual::at;
        for skill in &resources.skills {
            workspace.allow_reading(skill.extent());
        }
        let network = Arc::new(Network::new(&config));
        let client =
            Arc::new(Client::new(network.clone(), config.settings.retry.clone(), secrets.clone()));
        let mut shell = Shell::new(&config, secrets.clone());
        if let Some(old) = old {
            shell.family = old.shell.family.clone();
            shell.news = old.shell.news.clone();
            shell.preamble = old.shell.preamble.clone();
        }
        if let Some(confinement) = &policy.confinement {
            // Commands that still run can be reached only from the sandbox that they are in.
            let kept = old.and_then(|old| old.shell.sandbox.clone());
            let route = network.clone();
            shell.sandbox = Some(match kept.filter(|kept| kept.confinement.is_like(confinement)) {
                Some(kept) => kept,
                None => Arc::new(Sandbox::new(
                    confinement.clone(),
                    Arc::new(move |uri| route.proxy(uri)),
                )?),
            });
        }
        let watch = same.map(|old| old.watch.clone()).unwrap_or_else(|| {
            let watch = Watch::new(
                policy,
                config.paths.clone(),
                shell.sandbox.clone(),
                shell.family.clone(),
            );
            if let Some(old) = old {
                watch.take_over(&old.watch);
            }
            if let Some(sandbox) = &shell.sandbox {
                sandbox.expire();
            }
            Arc::new(watch)
        });
        let revision =
            old.map_or(0, |old| old.revision + u64::from(!Arc::ptr_eq(&old.config, &config)));
        Ok(Self {
            shell,
            watch,
            config,
            resources,
            workspace,
            network,
            client,
            revision,
            preferences: OnceLock::new(),
        })
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> + use<> {
        [&self.config.warnings[..], &self.workspace.policy.warnings].concat().into_iter()
    }

    pub(super) fn surroundings(&self) -> Surroundings<'_> {
        let sandbox = self.shell.sandbox.as_ref().filter(|sandbox| sandbox.obstacle.is_none());
        Surroundings {
            roots: self.workspace.roots(),
            sandbox: sandbox.map(|sandbox| explain::terms(&sandbox.confinement)),
            protected: self
                .workspace
                .policy
                .protecting()
                .map(|rule| rule.written.as_str())
                .collect(),
        }
    }
}

impl Engine {
    pub fn setup(&self) -> Arc<Setup> {
        self.setup.latest.read().clone()
    }

    pub fn config(&self) -> Arc<Config> {
        self.setup.latest.read().config.clone()
    }

    /// Reads the configuration again. If it no longer loads, the old one stays.
    pub fn reload_config(&self) -> Result<()> {
        self.load_config(self.config().options.clone())
    }

    fn load_config(&self, options: Options) -> Result<()> {
        // A background command may have planted settings.
        self.settle_watch();
        let old = self.setup();
        let mut config = Config::load(old.config.env.clone(), options)?;
        for provider in self.setup.providers.lock().values() {
            config.catalog.insert(provider.clone());
        }
        let setup = Setup::new(Arc::new(config), old.resources.clone(), &self.secrets, Some(&old))?;
        *self.setup.latest.write() = Arc::new(setup);
        self.publish_status();
        Ok(())
    }

    /// Adds a provider for as long as qi runs, or with `None` takes it away again.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn register_provider(&self, name: &str, provider: Option<Provider>) -> Result<()> {
        match provider {
            Some(provider) => self.setup.providers.lock().insert(name.to_owned(), provider),
            None => self.setup.providers.lock().shift_remove(name),
        };
        self.reload_config()
    }
}

impl Job {
    /// Decides whether the project is trusted, asking extensions and then the user where that is
    /// still open.
    pub(super) fn settle_trust(&self) -> Result<bool> {
        let engine = &self.engine;
        let config = engine.config();
        if config.options.trust.is_some() {
            return Ok(config.trust.granted);
        }
        let hook = engine.hook(&self.abort, || hooks::ProjectTrust {
            cwd: config.paths.cwd.to_string_lossy().into_owned(),
            has_ui: engine.capabilities.answers_questions,
            verdict: None,
        });
        let mut verdict = hook.and_then(|hook| hook.verdict);
        if verdict.is_none() && !config.trust.decided && !config.trust.wants.is_empty() {
            verdict = self.ask_for_trust(&config);
        }
        let Some(TrustVerdict { is_trusted, is_remembered }) = verdict else {
            return Ok(config.trust.granted);
        };
        if is_remembered {
            trust::remember(&config.paths, Some(is_trusted))?;
        }
        engine.load_config(Options { trust: Some(is_trusted), ..config.options.clone() })?;
        Ok(is_trusted)
    }

    fn ask_for_trust(&self, config: &Config) -> Option<TrustVerdict> {
        let wants: String = config.trust.wants.iter().map(|want| format!("\n  {want}")).collect();
        let detail = format!(
            "It wants to load these, which can run code or send your data elsewhere:{wants}"
        );
        let choices = vec![
            Choice::new("no", "No, not this time", ""),
            Choice::new("once", "Yes, this time", ""),
            Choice::new("always", "Yes, and remember", ""),
            Choice::new("never", "No, and remember", ""),
        ];
        let title = format!("Trust the project {}?", config.paths.display(&config.paths.project));
        let picker = Picker { choices, current: Some(0), is_strict: true, ..Picker::default() };
        let word = self.ask(&title, &detail, Form::Pick(picker))?.value;
        Some(TrustVerdict {
            is_trusted: matches!(word.as_str(), "once" | "always"),
            is_remembered: matches!(word.as_str(), "always" | "never"),
        })
    }

    /// Finds context files, skills and templates, with those that extensions point to.
    pub(super) fn discover_resources(&self, reason: SessionReason) -> Result<()> {
        let engine = &self.engine;
        let cwd = engine.config().paths.cwd.clone();
        let found = engine.hook(&self.abort, || hooks::ResourcesDiscover {
            cwd: cwd.to_string_lossy().into_owned(),
            reason,
            skill_paths: Vec::new(),
            prompt_paths: Vec::new(),
            theme_paths: Vec::new(),
        });
        let config = engine.config();
        let expand =
            |paths: &[String]| paths.iter().map(|path| config.paths.expand(path, &cwd)).collect();
        let extra = found.map_or_else(ExtraPaths::default, |found| ExtraPaths {
            skills: expand(&found.skill_paths),
            templates: expand(&found.prompt_paths),
            themes: expand(&found.theme_paths),
        });
        let resources = Arc::new(Resources::load(&config, &extra)?);
        for warning in &resources.warnings {
            engine.warn(warning);
        }
        *engine.setup.extra_paths.lock() = extra;
        let setup = Setup::new(config, resources, &engine.secrets, Some(&engine.setup()))?;
        *engine.setup.latest.write() = Arc::new(setup);
        engine.publish_status();
        Ok(())
    }

    /// Reads settings, models, context files, skills and templates again. Extensions' code is not
    /// loaded twice.
    pub fn reload(&self) -> Result<()> {
        let engine = &self.engine;
        engine.reload_config()?;
        for warning in engine.setup().warnings() {
            engine.warn(warning);
        }
        engine.refresh_model();
        self.discover_resources(SessionReason::Reload)?;
        engine.extensions.start(self)?;
        self.announce_session(SessionReason::Reload);
        Ok(())
    }
}
