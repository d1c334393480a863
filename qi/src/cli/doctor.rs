//! `qi doctor`: everything that can be checked without calling a model.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use crate::backend::engine::{Capabilities, Engine};
use crate::backend::extensions::python::LoadError;
use crate::backend::extensions::python::discovery::Inventory;
use crate::base::{Abort, text};
use crate::config::catalog::LLAMA;
use crate::config::credentials::Source;
use crate::config::{Config, Provider};
use crate::context::Resources;
use crate::frontend::output::print;
use crate::protocol::{Agent, Event, Sink};
use crate::provider::{Access, Network};
use crate::tools::shell::{Dialect, Shell};

#[derive(Serialize)]
pub(super) struct Check {
    name: String,
    /// `ok`, `note` or `problem`.
    status: &'static str,
    detail: String,
    /// A command to paste.
    fix: Option<String>,
}

#[derive(Default)]
pub(super) struct Checks(Vec<Check>);

impl Checks {
    pub fn ok(&mut self, name: &str, detail: impl Into<String>) {
        self.0.push(Check { name: name.into(), status: "ok", detail: detail.into(), fix: None });
    }

    pub fn note(&mut self, name: &str, detail: impl Into<String>, fix: Option<String>) {
        self.0.push(Check { name: name.into(), status: "note", detail: detail.into(), fix });
    }

    pub fn problem(&mut self, name: &str, detail: impl std::fmt::Display, fix: impl Into<String>) {
        self.0.push(Check {
            name: name.into(),
            status: "problem",
            detail: format!("{detail:#}"),
            fix: Some(fix.into()),
        });
    }

    /// A problem in the file that the message names.
    pub fn in_file(&mut self, name: &str, message: impl std::fmt::Display) {
        let message = format!("{message:#}");
        let from_path = message.find('/').map(|start| &message[start..]).unwrap_or_default();
        let mut ends = from_path.match_indices([':', ',']).map(|(end, _)| &from_path[..end]);
        let fix = ends
            .find(|path| std::path::Path::new(path).exists())
            .map(|path| format!("${{EDITOR:-vi}} {}", quote(path)));
        self.problem(name, &message, fix.unwrap_or_else(|| "qi docs configuration".into()));
    }
}

pub(super) fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

pub fn run(parts: &super::Parts, config: Result<Config>, as_json: bool) -> Result<u8> {
    let mut checks = Checks::default();
    checks.ok("version", env!("CARGO_PKG_VERSION"));
    match config {
        Ok(config) => {
            examine(&config, &mut checks);
            super::doctor_safety::examine(&config, &mut checks);
            examine_roles(&config, &mut checks);
            let config = Arc::new(config);
            super::mcp::examine(&config, &mut checks);
            examine_extensions(
                parts,
                Arc::into_inner(config).context("an MCP server is still in use")?,
                &mut checks,
            );
        }
        Err(error) => checks.in_file("configuration", error),
    }
    let problems = checks.0.iter().filter(|check| check.status == "problem").count();
    if as_json {
        print(&format!("{:#}", json!({"ok": problems == 0, "checks": checks.0})))?;
    } else {
        for Check { name, status, detail, fix } in &checks.0 {
            print(&format!(
                "{status:8} {name}: {detail}{}",
                fix.as_ref().map(|fix| format!("\n         fix: {fix}")).unwrap_or_default()
            ))?;
        }
        print(&if problems == 0 {
            "\nAll is well.".into()
        } else {
            format!("\n{}.", text::count(problems, "problem"))
        })?;
    }
    Ok((problems > 0).into())
}

fn examine_roles(config: &Config, checks: &mut Checks) {
    let mut warnings = Vec::new();
    let roles = crate::backend::extensions::roles::role::discover(config, &mut warnings);
    for warning in &warnings {
        checks.in_file("role", warning);
    }
    for role in &roles {
        match role.model(config).and_then(|_| role.servers(config)) {
            Ok(_) => checks.ok("role", &role.name),
            Err(error) => checks.in_file("role", error),
        }
    }
}

fn examine(config: &Config, checks: &mut Checks) {
    checks.ok("agent folder", config.paths.agent.display().to_string());
    for warning in &config.warnings {
        checks.in_file("configuration", warning);
    }
    let trust = format!(
        "{} is {} ({})",
        config.paths.project.display(),
        if config.trust.granted { "trusted" } else { "not trusted" },
        config.trust.reason
    );
    match config.trust.notice() {
        Some(notice) => checks.note("project", notice, Some("qi -p /trust".into())),
        None => checks.ok("project", trust),
    }
    let default = config.default_model();
    match &default {
        Ok((model, reason)) => checks.ok("model", format!("{}: {reason}", model.name())),
        Err(error) => checks.problem("model", error, "qi init"),
    }
    for provider in config.catalog.providers().filter(|provider| provider.agent.is_none()) {
        let in_use = default.as_ref().is_ok_and(|(model, _)| model.provider == provider.name);
        let has_key =
            !matches!(config.credentials.source(provider), Source::Missing(_) | Source::NotNeeded);
        if in_use || has_key || provider.file.is_some() {
            examine_provider(config, provider, checks);
        }
    }
    super::bridge::examine(
        config,
        default.as_ref().ok().map(|(model, _)| model.provider.as_str()),
        checks,
    );
    #[cfg(unix)]
    if let Ok(metadata) = config.paths.auth_file().metadata()
        && std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0
    {
        checks.problem(
            "keys",
            "other users can read auth.json",
            format!("chmod 600 {}", quote(&config.paths.auth_file().to_string_lossy())),
        );
    }
    match Shell::new(config, Arc::default()).program(Dialect::Bash) {
        Ok(path) => checks.ok("shell", path.display().to_string()),
        Err(error) => checks.problem("shell", error, "qi config --unset shellPath"),
    }
    let folder = config.session_dir();
    match folder.ancestors().find(|folder| folder.exists()).map(tempfile::tempfile_in) {
        Some(Err(error)) => checks.problem(
            "sessions",
            format_args!("cannot write in {}: {error}", folder.display()),
            "qi config --set sessionDir=~/qi-sessions",
        ),
        _ => checks.ok("sessions", folder.display().to_string()),
    }
    match Resources::load(config, &Default::default()) {
        Ok(found) => {
            for warning in &found.warnings {
                checks.in_file("context", warning);
            }
            let counts = [
                (found.files.len(), "context file"),
                (found.skills.len(), "skill"),
                (found.templates.len(), "template"),
            ];
            checks.ok("context", counts.map(|(number, noun)| text::count(number, noun)).join(", "));
        }
        Err(error) => checks.in_file("context", error),
    }
}

/// Loads the extensions, since nothing less shows that they load.
fn examine_extensions(parts: &super::Parts, mut config: Config, checks: &mut Checks) {
    let inventory = Inventory::take(&config);
    for missing in &inventory.missing {
        checks.problem("extensions", &missing.problem, &missing.fix);
    }
    let warnings = inventory.found.iter().flat_map(|found| found.warnings());
    for remark in warnings.chain(super::packages::remarks(&config)) {
        checks.note("extensions", remark, None);
    }
    if !inventory.missing.is_empty() || !inventory.needs_host() {
        return;
    }
    config.options.offline = true;
    let host = match super::handover::python(parts, &config, false) {
        Ok(host) => Vec::from_iter(host.map(|host| host as _)),
        Err(error) => {
            return checks.problem("extensions", error, "cargo install --locked --path qi");
        }
    };
    let names: Vec<_> = inventory
        .found
        .iter()
        .filter(|found| found.enabled)
        .map(|found| found.name.as_str())
        .collect();
    let engine =
        Engine::with_sink(config, Capabilities::PRINT, Arc::new(Silence), host, Abort::new());
    match engine.and_then(|engine| engine.load(&engine.job())) {
        Ok(()) => checks.ok("extensions", names.join(", ")),
        Err(error) if error.downcast_ref::<LoadError>().is_some_and(|error| error.needs_sync) => {
            checks.problem("extensions", error, "qi sync")
        }
        Err(error) => checks.in_file("extensions", error),
    }
}

/// What extensions say as they load is no part of the report.
struct Silence;

impl Sink for Silence {
    fn event(&self, _: &Agent, _: Event) {}
}

fn examine_provider(config: &Config, provider: &Provider, checks: &mut Checks) {
    let name = quote(&provider.name);
    let title = format!("provider {}", provider.name);
    let host = provider.models.first().map_or(&provider.template, |model| model);
    if provider.name == LLAMA && host.base_url.is_empty() {
        return match config.env.which("llama-server") {
            Some(path) => checks.ok(&title, path.display().to_string()),
            None => checks.problem(
                &title,
                "llama-server is not on PATH",
                "conda install -c conda-forge llama.cpp",
            ),
        };
    }
    let address = match host.address(&config.env) {
        Ok(address) => address,
        Err(variable) => {
            let cause = format!("its address needs {variable}, which is not set");
            return checks.problem(&title, cause, format!("export {variable}=NAME"));
        }
    };
    let Some(uri) = address.parse::<ureq::http::Uri>().ok().filter(|uri| uri.scheme().is_some())
    else {
        return checks.problem(
            &title,
            "its baseUrl is missing or is no URL",
            format!("qi init -y --provider {name} --base-url https://HOST/v1"),
        );
    };
    match (Access::resolve(config, host, None, &Abort::new()), Network::new(config).agent(&uri)) {
        (Err(error), _) => checks.problem(&title, error, format!("qi auth login {name}")),
        (_, Err(error)) => checks.problem(&title, error, "qi docs providers"),
        _ => checks.ok(&title, format!("key: {}", config.credentials.source(provider))),
    }
}
