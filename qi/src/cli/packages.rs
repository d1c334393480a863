//! `qi install`, `remove`, `update`, `sync` and `list`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::args::UpdateArgs;
use super::signals::Signals;
use super::terminal::columns;
use crate::base::Abort;
use crate::base::files::Access;
use crate::config::{Config, Options, Scope, document};
use crate::extensions::python::discovery::{Code, ENTRY_FILE, Inventory};
use crate::extensions::python::packages::{self, Declaration, Source};
use crate::extensions::python::site::Site;
use crate::frontend::output::{complain, print};

struct Installer<'a> {
    config: &'a Config,
    site: Site,
    abort: Abort,
}

impl<'a> Installer<'a> {
    fn new(config: &'a Config) -> Self {
        Self { config, site: Site::new(config), abort: Signals::watch(true).closing }
    }

    fn pip(&self, verb: &str, arguments: &[&str]) -> Result<()> {
        self.site.pip(
            self.config,
            verb,
            &arguments.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>(),
            &self.abort,
            &complain,
        )
    }

    fn provide(&self, requirements: &[String]) -> Result<()> {
        self.site.provide(self.config, requirements, &self.abort, &complain)
    }
}

/// Changes one layer's `packages`: the entries for which `replace` gives something become that, or go if it is null.
/// Returns how many those were.
pub(super) fn rewrite(
    config: &Config,
    scope: Scope,
    added: Option<&str>,
    replace: impl Fn(&Declaration) -> Option<Value>,
) -> Result<usize> {
    document::edit(&config.paths.writable(scope, "settings.json")?, Access::Keep, |draft| {
        let before = draft.value()["packages"].as_array().cloned().unwrap_or_default();
        let changes: Vec<_> = before
            .iter()
            .map(|entry| {
                replace(&Declaration::parse(config, packages::spec_of(entry), &config.paths.dir(scope), scope))
            })
            .collect();
        let count = changes.iter().flatten().count();
        if count > 0 {
            let after = before.into_iter().zip(changes).map(|(entry, change)| change.unwrap_or(entry));
            draft.set(&["packages"], &after.filter(|entry| !entry.is_null()).collect());
        }
        added.into_iter().for_each(|spec| draft.push(&["packages"], &spec.into()));
        Ok(count)
    })
}

pub fn install(config: &Config, source: &str, scope: Scope) -> Result<()> {
    let is_folder_here = config.paths.cwd.join(source).join(ENTRY_FILE).exists() && !source.starts_with(['.', '/']);
    let wanted = Declaration::parse(
        config,
        &if is_folder_here { format!("./{source}") } else { source.into() },
        &config.paths.cwd,
        scope,
    );
    ensure!(!wanted.is_built_in(), "`{source}` is built into qi; see `qi docs mcp` and `qi docs roles`");
    let installer = Installer::new(config);
    let (name, spec) = match &wanted.source {
        Source::Folder(folder) if folder.join(ENTRY_FILE).exists() => {
            let mut requirements = packages::script_requirements(&folder.join(ENTRY_FILE))?;
            requirements.retain(|requirement| packages::host_warning(requirement).is_none());
            installer.provide(&requirements)?;
            // A project's settings are shared, so they name its own folders relatively.
            let inside = folder.strip_prefix(&config.paths.project).ok().filter(|_| scope == Scope::Project);
            (
                wanted.name.clone(),
                format!(
                    "local:{}",
                    inside.map_or(folder.clone(), |rest| std::path::Path::new("..").join(rest)).display()
                ),
            )
        }
        Source::Folder(folder) => {
            let is_package = ["pyproject.toml", "setup.py"].iter().any(|file| folder.join(file).exists());
            ensure!(is_package, "{} holds neither an {ENTRY_FILE} nor a Python package", folder.display());
            install_unnamed(
                &installer,
                &format!("file://{}", folder.to_string_lossy().replace('%', "%25").replace(' ', "%20")),
            )?
        }
        Source::Requirement(url) if wanted.name.is_none() => install_unnamed(&installer, url)?,
        Source::Requirement(requirement) => installer
            .pip("install", &["--", requirement])
            .map(|()| (wanted.name.clone(), format!("pip:{requirement}")))?,
    };
    rewrite(config, scope, Some(&spec), |declared| (declared.name == name).then_some(Value::Null))?;
    complain(format_args!("Installed {spec} for the {}.", scope.name()));
    let reloaded = Config::load(config.env.clone(), Options { trust: Some(true), ..config.options.clone() })?;
    let inventory = Inventory::take(&reloaded);
    let own: Vec<_> = inventory
        .found
        .iter()
        .filter(|found| found.declaration.as_ref().is_some_and(|declared| declared.name == name))
        .collect();
    let is_inert = own.is_empty() && !spec.starts_with("local:");
    let warnings = own
        .iter()
        .flat_map(|found| found.warnings())
        .chain(is_inert.then(|| "it has no `qi.extensions` entry point, so it adds no extension".into()));
    warnings.for_each(|warning| complain(format_args!("qi: warning: {warning}")));
    Ok(())
}

/// Only installing a URL shows which package it holds.
fn install_unnamed(installer: &Installer<'_>, url: &str) -> Result<(Option<String>, String)> {
    ensure!(!url.starts_with('-'), "`{url}` is not a package");
    let before = installer.site.distributions();
    installer.pip("install", &["--force-reinstall", "--", url])?;
    let mut fresh: Vec<_> =
        installer.site.distributions().into_iter().filter(|after| after.is_direct && !before.contains(after)).collect();
    fresh.sort_by_key(|distribution| distribution.entry_points.is_empty());
    let name = fresh
        .first()
        .map(|distribution| distribution.name.clone())
        .context("qi cannot tell which package that was; write it as `name @ URL`")?;
    Ok((Some(name.clone()), format!("pip:{name} @ {url}")))
}

pub fn remove(config: &Config, source: &str, scope: Scope, force: bool) -> Result<()> {
    let wanted = Declaration::parse(config, source, &config.paths.cwd, scope);
    let is_meant = |declared: &Declaration| {
        declared.spec == source
            || (wanted.name.is_some() && declared.name == wanted.name)
            || declared.name.as_deref() == Some(source)
    };
    let removed = rewrite(config, scope, None, |declared| is_meant(declared).then_some(Value::Null))?;
    let everything = Config::load(config.env.clone(), Options { trust: Some(true), ..config.options.clone() })?;
    let still_declared = packages::declared(&everything).iter().any(is_meant);
    let installer = Installer::new(config);
    let installed =
        installer.site.distributions().into_iter().find(|installed| Some(&installed.name) == wanted.name.as_ref());
    match installed.filter(|_| force || !still_declared) {
        Some(distribution) => installer.pip("uninstall", &[&distribution.name])?,
        None if removed == 0 => bail!("`{source}` is not among the {}'s packages; see `qi list`", scope.name()),
        None => {}
    }
    complain(format_args!(
        "Removed {source}{}.",
        if still_declared { "; the other settings file still declares it" } else { "" }
    ));
    Ok(())
}

pub fn sync(config: &Config, dry_run: bool) -> Result<()> {
    config.trust.notice().into_iter().for_each(|notice| complain(format_args!("qi: warning: {notice}")));
    let installer = Installer::new(config);
    let installed = installer.site.distributions();
    let is_missing = |declared: &Declaration| {
        !declared.is_built_in()
            && declared.name.as_ref().is_some_and(|name| installed.iter().all(|have| have.name != *name))
    };
    let missing = requirements(packages::declared(config).into_iter().filter(is_missing));
    let scripts = Inventory::take(config)
        .found
        .into_iter()
        .filter(|found| found.enabled)
        .map(|found| found.script_requirements());
    let mut scripts = scripts.collect::<Result<Vec<_>>>()?;
    scripts.retain(|requirements| !installer.site.satisfies(requirements));
    if missing.is_empty() && scripts.is_empty() {
        complain("Everything that is declared is installed.");
    } else if dry_run {
        missing.iter().chain(scripts.iter().flatten()).try_for_each(|requirement| print(requirement))?;
    } else {
        missing.iter().try_for_each(|requirement| installer.pip("install", &["--", requirement]))?;
        scripts.iter().try_for_each(|requirements| installer.provide(requirements))?;
    }
    Ok(())
}

fn requirements(declarations: impl Iterator<Item = Declaration>) -> Vec<String> {
    declarations
        .filter_map(
            |declared| if let Source::Requirement(requirement) = declared.source { Some(requirement) } else { None },
        )
        .collect()
}

pub fn update(config: &Config, args: &UpdateArgs) -> Result<()> {
    let named = args.extension.as_ref().or(args.source.as_ref()).filter(|source| *source != "self");
    if args.models {
        complain("Models come from models.json; `qi init --refresh-all` adds what your providers list.");
    } else if args.all || args.own || (named.is_none() && !args.extensions) {
        complain(
            "qi does not replace itself: install it again the way you did before. `qi update --extensions` updates packages.",
        );
    }
    if !(args.all || args.extensions || named.is_some()) {
        return Ok(());
    }
    let name = named.map(|source| Declaration::parse(config, source, &config.paths.cwd, Scope::User).name);
    let mut chosen = packages::declared(config);
    chosen.retain(|declared| {
        let is_meant = name.as_ref().is_none_or(|name| *name == declared.name) || named == declared.name.as_ref();
        is_meant && !declared.is_built_in()
    });
    ensure!(named.is_none() || !chosen.is_empty(), "that is not a declared package; see `qi list`");
    for folder in chosen.iter().filter(|declared| matches!(declared.source, Source::Folder(_))) {
        complain(format_args!("{} is used where it is, so it needs no update.", folder.spec));
    }
    let installer = Installer::new(config);
    for requirement in &requirements(chosen.into_iter()) {
        // A URL's content can change while its version stays the same.
        let flag = if args.force || requirement.contains('/') { "--force-reinstall" } else { "--upgrade" };
        installer.pip("install", &[flag, "--", requirement])?;
    }
    Ok(())
}

/// Where what is declared and what is installed differ, other than by something missing.
pub(super) fn remarks(config: &Config) -> Vec<String> {
    let declared = packages::declared(config);
    let installed =
        Site::new(config).distributions().into_iter().filter(|installed| !installed.entry_points.is_empty());
    let stray =
        installed.filter(|installed| declared.iter().all(|declared| declared.name.as_ref() != Some(&installed.name)));
    let stray = stray.map(|installed| {
        format!(
            "{0} is installed but not declared here, so it is not loaded; `qi install {0}` declares it",
            installed.name
        )
    });
    stray
        .chain(
            declared
                .iter()
                .filter(|declared| declared.is_built_in())
                .map(|declared| format!("{} is built in, so its declaration is not needed", declared.spec)),
        )
        .collect()
}

pub fn list(config: &Config, as_json: bool) -> Result<()> {
    let inventory = Inventory::take(config);
    let rows = inventory.found.iter().map(|found| {
        let (version, source) = match &found.code {
            Code::Folder(folder) => ("-".into(), config.paths.display(folder)),
            Code::EntryPoint(_, distribution) => (distribution.version.clone(), distribution.name.clone()),
        };
        [
            found.name.clone(),
            if found.enabled { "on" } else { "off" }.into(),
            found.scope.name().into(),
            found.channel.into(),
            version,
            source,
        ]
    });
    let heading = ["name", "state", "scope", "channel", "version", "source"].map(String::from);
    let missing = inventory.missing.iter().map(|missing| format!("{}; try `{}`", missing.problem, missing.fix));
    let notes: Vec<_> = missing
        .chain(remarks(config))
        .chain(inventory.found.iter().flat_map(|found| found.warnings()))
        .chain(config.trust.notice())
        .collect();
    if as_json {
        let extensions: Vec<Value> = rows.map(|row| heading.iter().cloned().zip(row).collect()).collect();
        return Ok(print(&json!({"extensions": extensions, "notes": notes}).to_string())?);
    }
    let table = if inventory.found.is_empty() {
        "No extensions.".into()
    } else {
        columns(&std::iter::once(heading).chain(rows).collect::<Vec<_>>())
    };
    Ok(std::iter::once(table).chain(notes).try_for_each(|line| print(&line))?)
}
