//! The [`Extension`] that loads Python extensions.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::json;

use super::discovery::{Code, Found, Inventory};
use super::link::{Link, Wait};
use super::site::Site;
use super::views::PythonViews;
use super::{Host, interpreter};
use crate::backend::engine::{Extension, Job};
use crate::base::Abort;
use crate::config::Scope;

const HINT: &str = "To start without extensions, pass -ne";

#[derive(Default)]
struct Python {
    link: Arc<Link>,
    /// Each folder or entry point that has been loaded.
    loaded: Mutex<HashSet<String>>,
}

pub fn host() -> super::Linked {
    super::Linked(Arc::new(Python::default()))
}

impl Python {
    fn load_one(&self, job: &Job, found: &Found) -> Result<()> {
        let engine = &job.engine;
        let config = job.engine.config();
        let (folder, target) = match &found.code {
            Code::Folder(folder) => (Some(folder.to_string_lossy()), None),
            Code::EntryPoint(target, _) => (None, Some(target)),
        };
        if !self.loaded.lock().insert(format!("{folder:?} {target:?}")) {
            return Ok(());
        }
        for warning in found.warnings() {
            engine.warn(warning);
        }
        let site = Site::new(&config);
        let requirements = found.script_requirements()?;
        ensure!(
            !config.options.offline || site.satisfies(&requirements),
            super::MissingDependencies
        );
        site.provide(&config, &requirements, &job.abort, &|line| engine.inform(line))?;
        if self.link.engine.set(engine.clone()).is_ok() {
            engine.surface.set_views(Arc::new(PythonViews(self.link.clone())));
            engine.publish_status();
            engine.tools.may_grow.store(true, std::sync::atomic::Ordering::Relaxed);
            interpreter::start(&self.link, &config)?;
        }
        let scope = if found.channel == "flag" { "temporary" } else { found.scope.name() };
        let request = json!({
            "name": found.name,
            "folder": folder,
            "target": target,
            "scope": scope,
            "rank": found.rank,
            "flags": config.options.extension_flags,
        });
        self.link.ask("load", request, &job.abort)?;
        Ok(())
    }

    fn is_started(&self) -> bool {
        self.link.wake_socket.lock().is_some()
    }
}

impl Extension for Python {
    fn load(&self, job: &Job, scope: Scope) -> Result<()> {
        // The user's own are loaded first, to have their say on trust, and from the user's own
        // settings alone.
        let inventory = Inventory::take(&job.engine.config());
        if let Some(missing) = inventory.missing.iter().find(|missing| missing.scope == scope) {
            bail!("{}. Try `{}`. {HINT}", missing.problem, missing.fix);
        }
        for found in inventory.found.iter().filter(|found| found.enabled && found.scope == scope) {
            match self.load_one(job, found) {
                Err(error) if !job.abort.is_cancelled() => {
                    let needs_sync = error.is::<super::MissingDependencies>();
                    let message =
                        format!("the extension {} failed to load: {error:#}\n{HINT}", found.name);
                    bail!(super::LoadError { message, needs_sync })
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn stop(&self) {
        if self.is_started() && !self.link.is_stuck() {
            let _ = self.link.ask_and(
                "exit",
                json!({}),
                &Abort::new(),
                Wait { limit: Some(Duration::from_secs(1)), ..Wait::default() },
            );
        }
    }
}

impl Host for Python {
    fn run_subcommand(&self, job: &Job, name: &str, arguments: &[String]) -> Result<Option<u8>> {
        if !self.is_started() {
            return Ok(None);
        }
        let code = self
            .link
            .ask("subcommand", json!({"name": name, "arguments": arguments}), &job.abort)
            .with_context(|| format!("qi {name}"));
        Ok(code.map_err(crate::protocol::Halt::from)?.as_i64().map(|code| code as u8))
    }
}
