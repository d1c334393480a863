//! The tools that exist, and which of them the model is offered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use parking_lot::RwLock;

use super::Setup;
use crate::base::Abort;
use crate::base::text::did_you_mean;
use crate::policy::covers;
use crate::tools::{self, BUILT_IN, Tool};

pub type Refresh = Arc<dyn Fn(&Abort) + Send + Sync>;

pub struct Toolbox {
    /// Brings tools that live elsewhere up to date, whenever the active ones are asked for.
    pub refresh: RwLock<Option<Refresh>>,
    /// Whether an extension or a server may yet add tools under any name.
    pub may_grow: AtomicBool,
    all: RwLock<Vec<Arc<dyn Tool>>>,
    /// An extension's choice, which replaces the default set.
    chosen: RwLock<Option<Vec<String>>>,
    /// The tools that this choice has left out, which stay out when they are registered again.
    passed_over: RwLock<Vec<String>>,
}

impl Toolbox {
    pub(super) fn new() -> Self {
        Self {
            all: RwLock::new(tools::built_in()),
            chosen: RwLock::default(),
            passed_over: RwLock::default(),
            refresh: RwLock::default(),
            may_grow: AtomicBool::new(false),
        }
    }

    /// Adds a tool, or replaces the one of that name. The model sees it from its next request on.
    pub fn register(&self, tool: Arc<dyn Tool>) {
        let mut all = self.all.write();
        match all.iter_mut().find(|known| known.spec().name == tool.spec().name) {
            Some(known) => *known = tool,
            None => {
                if !self.passed_over.read().contains(&tool.spec().name)
                    && let Some(chosen) = &mut *self.chosen.write()
                {
                    chosen.push(tool.spec().name.clone());
                }
                all.push(tool);
            }
        }
    }

    /// Adds one of qi's own optional tools, unless an extension has taken its name.
    pub fn offer(&self, tool: Arc<dyn Tool>) {
        if self.all().iter().all(|known| known.spec().name != tool.spec().name) {
            self.register(tool);
        }
    }

    pub fn retain(&self, keep: impl Fn(&dyn Tool) -> bool) {
        self.all.write().retain(|tool| keep(&**tool));
    }

    pub fn all(&self) -> Vec<Arc<dyn Tool>> {
        self.all.read().clone()
    }

    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn choose(&self, names: Vec<String>) {
        *self.passed_over.write() = self
            .all()
            .iter()
            .map(|tool| tool.spec().name.clone())
            .filter(|name| !covers(&names, name))
            .collect();
        *self.chosen.write() = Some(names);
    }

    /// Whether the tool of this name changes no file.
    pub(super) fn only_looks(&self, name: &str) -> bool {
        self.all.read().iter().any(|tool| tool.spec().name == name && tool.kind().only_looks())
    }

    /// Whether the policy offers a tool and, if it is built in, is among `defaultTools` unless
    /// `--tools` names it.
    pub fn is_offered_by_default(setup: &Setup, tool: &dyn Tool) -> bool {
        let config = &setup.config;
        let defaults = if config.options.tools.only.is_none() && tool.spec().source.is_none() {
            config.settings.default_tools.as_ref()
        } else {
            None
        };
        setup.workspace.policy.offers(tool.spec())
            && defaults.is_none_or(|names| covers(names, &tool.spec().name))
    }

    pub fn active(&self, setup: &Setup, abort: &Abort) -> Vec<Arc<dyn Tool>> {
        let refresh = self.refresh.read().clone();
        if let Some(refresh) = refresh {
            refresh(abort);
        }
        let mut tools = self.all();
        let chosen = self.chosen.read();
        tools.retain(|tool| match &*chosen {
            Some(names) => {
                setup.workspace.policy.offers(tool.spec()) && covers(names, &tool.spec().name)
            }
            None => Self::is_offered_by_default(setup, &**tool),
        });
        tools
    }

    /// A slip in a tool's name would silently offer too little or, worse, too much.
    pub(super) fn check(&self, setup: &Setup, warn: &dyn Fn(String)) -> Result<()> {
        let config = &setup.config;
        let all = self.all();
        let known: Vec<_> = all
            .iter()
            .map(|tool| tool.spec().name.as_str())
            .chain(BUILT_IN.iter().copied())
            .chain(["mcp", "subagent"])
            .collect();
        let choice = &config.options.tools;
        let own_rules =
            setup.workspace.policy.rules.iter().filter(|rule| !rule.is_foreign && !rule.is_idle());
        let ruled = own_rules.map(|rule| rule.tool.clone()).collect();
        let lists = [
            ("permissions", Some(&ruled)),
            ("--tools", choice.only.as_ref()),
            ("--exclude-tools", Some(&choice.exclude)),
            ("defaultTools", config.settings.default_tools.as_ref()),
        ];
        for (place, names) in lists {
            for name in names.into_iter().flatten().filter(|name| !name.is_empty()) {
                if name.contains(['(', ')', ':', ';']) {
                    bail!(
                        "{place}: `{name}` is not a tool's name. For a rule, use --allow, --ask \
                         or --deny"
                    );
                }
                let is_known = known.iter().any(|known| covers(std::slice::from_ref(name), known));
                // `__` marks a tool of an MCP server, which may not have been started.
                if is_known || name.contains('*') || name.contains("__") {
                    continue;
                }
                let hint = did_you_mean(name, known.iter().copied());
                let message = format!("{place}: there is no tool `{name}`.{hint}");
                if !hint.is_empty()
                    || place == "defaultTools"
                    || !self.may_grow.load(Ordering::Relaxed)
                {
                    bail!(message);
                }
                warn(message);
            }
        }
        Ok(())
    }
}
