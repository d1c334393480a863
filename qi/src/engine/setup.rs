//! Everything that comes from files and can be read again while qi runs.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Engine, Hook, Job};
use crate::config::{Config, Options, Provider, Secrets, trust};
use crate::context::{ExtraPaths, Resources, manual};
use crate::event::{Choice, Event, Form, Picker};
use crate::provider::{Client, Network};
use crate::tools::Workspace;
use crate::tools::sandbox::Sandbox;
use crate::tools::shell::Shell;

pub struct Setup {
    pub config: Arc<Config>,
    pub resources: Arc<Resources>,
    pub workspace: Workspace,
    pub shell: Shell,
    pub network: Arc<Network>,
    /// The main run's, which keeps its connection from one prompt to the next.
    pub(super) client: Arc<Client>,
}

/// What extensions have added, which outlasts a reload.
#[derive(Default)]
pub(super) struct Additions {
    providers: IndexMap<String, Provider>,
    paths: ExtraPaths,
}

impl Setup {
    pub(super) fn new(
        config: Arc<Config>,
        resources: Arc<Resources>,
        secrets: &Arc<Secrets>,
        old: Option<&Self>,
    ) -> Result<Self> {
        secrets.learn_from(&config);
        let mut workspace = Workspace::new(&config, secrets.clone())?;
        workspace.pages = manual::at;
        resources.skills.iter().for_each(|skill| workspace.allow_reading(skill.extent()));
        let network = Arc::new(Network::new(&config));
        let client = Arc::new(Client::new(network.clone(), config.settings.retry.clone(), secrets.clone()));
        let mut shell = Shell::new(&config, secrets.clone());
        if let Some(old) = old {
            shell.family = old.shell.family.clone();
            shell.failures = old.shell.failures.clone();
        }
        let wanted = |config: &Config| (config.settings.sandbox, config.settings.sandbox_net);
        // A command may have written the project's settings, so a sandbox, once there, stays as it is.
        let kept = old.filter(|old| old.shell.sandbox.is_some() || wanted(&old.config) == wanted(&config));
        shell.sandbox = kept.map_or_else(
            || Sandbox::new(&config, &workspace).map(|new| new.map(Arc::new)),
            |old| Ok(old.shell.sandbox.clone()),
        )?;
        workspace.read_only = kept.map_or(workspace.read_only, |old| old.workspace.read_only);
        Ok(Self { shell, config, resources, workspace, network, client })
    }
}

impl Engine {
    /// Reads the configuration again. If it no longer loads, the old one stays.
    pub fn reload_config(&self) -> Result<()> {
        self.load_config(self.config().options.clone())
    }

    fn load_config(&self, options: Options) -> Result<()> {
        let old = self.setup();
        let mut config = Config::load(old.config.env.clone(), options)?;
        self.additions.lock().providers.values().for_each(|provider| config.catalog.insert(provider.clone()));
        *self.setup.write() = Arc::new(Setup::new(Arc::new(config), old.resources.clone(), &self.secrets, Some(&old))?);
        self.emit(Event::StatusChanged);
        Ok(())
    }

    /// Adds a provider for as long as qi runs, or with `None` takes it away again.
    pub fn register_provider(&self, name: &str, provider: Option<Provider>) -> Result<()> {
        match provider {
            Some(provider) => self.additions.lock().providers.insert(name.to_owned(), provider),
            None => self.additions.lock().providers.shift_remove(name),
        };
        self.reload_config()
    }

    pub fn extra_paths(&self) -> ExtraPaths {
        self.additions.lock().paths.clone()
    }
}

impl Job {
    /// Decides whether the project is trusted, asking extensions and then the user where that is still open.
    pub(super) fn settle_trust(&self) -> Result<bool> {
        let engine = &self.engine;
        let config = engine.config();
        if config.options.trust.is_some() {
            return Ok(config.trust.granted);
        }
        let payload = || json!({"cwd": config.paths.cwd.to_string_lossy(), "has_ui": engine.mode.is_interactive()});
        let vote = engine.hook(Hook::ProjectTrust, &self.abort, payload).unwrap_or_default();
        let (answer, remember) = match vote["trusted"].as_str() {
            Some(word @ ("yes" | "no")) => (Some(word == "yes"), vote["remember"] == true),
            _ if !config.trust.decided && !config.trust.wants.is_empty() => self.ask_for_trust(&config),
            _ => (None, false),
        };
        if remember {
            trust::remember(&config.paths, answer)?;
        }
        if answer.is_some() {
            engine.load_config(Options { trust: answer, ..config.options.clone() })?;
        }
        Ok(answer.unwrap_or(config.trust.granted))
    }

    fn ask_for_trust(&self, config: &Config) -> (Option<bool>, bool) {
        let wants: String = config.trust.wants.iter().map(|want| format!("\n  {want}")).collect();
        let detail = format!("It wants to load these, which can run code or send your data elsewhere:{wants}");
        let choices = vec![
            Choice::new("no", "No, not this time", ""),
            Choice::new("once", "Yes, this time", ""),
            Choice::new("always", "Yes, and remember", ""),
            Choice::new("never", "No, and remember", ""),
        ];
        let title = format!("Trust the project {}?", config.paths.display(&config.paths.project));
        let picker = Picker { choices, current: Some(0), is_strict: true, ..Picker::default() };
        let answer = self.ask(&title, &detail, Form::Pick(picker)).map(|answer| answer.value);
        (
            answer.as_deref().map(|word| matches!(word, "once" | "always")),
            matches!(answer.as_deref(), Some("always" | "never")),
        )
    }

    /// Finds context files, skills and templates, with those that extensions point to.
    pub(super) fn discover_resources(&self, reason: &str) -> Result<()> {
        let engine = &self.engine;
        let cwd = engine.config().paths.cwd.clone();
        let found = engine.hook(
            Hook::ResourcesDiscover,
            &self.abort,
            || json!({"cwd": cwd.to_string_lossy(), "reason": reason}),
        );
        let (found, config) = (found.unwrap_or_default(), engine.config());
        let paths = |key: &str| {
            let named = found[key].as_array().into_iter().flatten().filter_map(Value::as_str);
            named.map(|path| config.paths.expand(path, &cwd)).collect()
        };
        let extra =
            ExtraPaths { skills: paths("skill_paths"), templates: paths("prompt_paths"), themes: paths("theme_paths") };
        let resources = Arc::new(Resources::load(&config, &extra)?);
        resources.warnings.iter().for_each(|warning| engine.warn(warning));
        engine.additions.lock().paths = extra;
        let setup = Setup::new(config, resources, &engine.secrets, Some(&engine.setup()))?;
        *engine.setup.write() = Arc::new(setup);
        Ok(())
    }

    /// Reads settings, models, context files, skills and templates again. Extensions' code is not loaded twice.
    pub fn reload(&self) -> Result<()> {
        let engine = &self.engine;
        engine.reload_config()?;
        engine.config().warnings.iter().for_each(|warning| engine.warn(warning));
        engine.refresh_model();
        self.discover_resources("reload")?;
        engine.extensions.iter().try_for_each(|extension| extension.start(self))?;
        self.announce_session("reload");
        Ok(())
    }
}
