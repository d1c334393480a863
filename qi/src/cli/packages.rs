//! `qi install`, `remove`, `update`, `sync` and `list`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::args::UpdateArgs;
use super::signals::Signals;
use super::terminal::columns;
use crate::backend::extensions::python::discovery::{Code, ENTRY_FILE, Inventory, Missing, SYNC};
use crate::backend::extensions::python::packages::{self, Declaration, Source};
use crate::backend::extensions::python::site::{Site, package_name};
use crate::base::Abort;
use crate::base::files::Access;
use crate::config::{Config, Options, Scope, document};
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

    fn install(&self, requirement: &str, flag: Option<&str>) -> Result<()> {
        // A URL's content can change while its version stays the same.
        let flag = if requirement.contains('/') { Some("--force-reinstall") } else { flag };
        self.pip("install", &flag.into_iter().chain(["--", requirement]).collect::<Vec<_>>())?;
        self.site.note_met(&[requirement.to_owned()])
    }

    /// Returns the name of the package at a URL, which only installing it shows for sure.
    fn install_url(&self, url: &str, expected: Option<&String>) -> Result<String> {
        let before = self.site.distributions();
        self.install(url, None)?;
        let fresh = self
            .site
            .distributions()
            .into_iter()
            .filter(|after| after.url.is_some() && !before.contains(after));
        let likeliest = fresh
            .min_by_key(|fresh| (Some(&fresh.name) != expected, fresh.entry_points.is_empty()));
        Ok(likeliest
            .context("qi cannot tell which package that was; write it as `name @ URL`")?
            .name)
    }

    fn provide(&self, requirements: &[String]) -> Result<()> {
        self.site.provide(self.config, requirements, &self.abort, &complain)
    }
}

/// Changes one layer's `packages`: the entries for which `replace` gives something become that, or
/// go if it is null. Returns how many those were.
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
                replace(&Declaration::parse(
                    config,
                    packages::spec_of(entry),
                    &config.paths.dir(scope),
                    scope,
                ))
            })
            .collect();
        let count = changes.iter().flatten().count();
        if count > 0 {
            let after =
                before.into_iter().zip(changes).map(|(entry, change)| change.unwrap_or(entry));
            draft.set(&["packages"], &after.filter(|entry| !entry.is_null()).collect());
        }
        if let Some(spec) = added {
            draft.push(&["packages"], &spec.into());
        }
        Ok(count)
    })
}

/// A source as it is typed in the working directory.
fn typed(config: &Config, source: &str, scope: Scope) -> Declaration {
    let is_folder_here =
        config.paths.cwd.join(source).join(ENTRY_FILE).exists() && !source.starts_with(['.', '/']);
    let spec = if is_folder_here { format!("./{source}") } else { source.into() };
    Declaration::parse(config, &spec, &config.paths.cwd, scope)
}

/// The declarations that `source` means: by what `install` took, as they are written, or else by
/// name.
fn meant(config: &Config, source: &str, declared: &[Declaration]) -> Result<Vec<Declaration>> {
    let wanted = typed(config, source, Scope::User);
    let is_exact = |one: &&Declaration| {
        one.spec == source
            || one.is_same(&wanted)
            || one.url().is_some_and(|url| Some(url) == wanted.url())
    };
    let mut found: Vec<_> = declared.iter().filter(is_exact).cloned().collect();
    if found.is_empty() {
        found.extend(declared.iter().filter(|one| one.name.as_deref() == Some(source)).cloned());
        let specs = found.iter().map(|one| one.spec.as_str()).collect::<Vec<_>>().join(" or ");
        ensure!(
            found.iter().all(|one| one.is_same(&found[0])),
            "`{source}` could be {specs}; say which"
        );
    }
    Ok(found)
}

/// The configuration as the files now have it, the project's included.
fn reload(config: &Config) -> Result<Config> {
    Config::load(config.env.clone(), Options { trust: Some(true), ..config.options.clone() })
}

pub fn install(config: &Config, source: &str, scope: Scope) -> Result<()> {
    let wanted = typed(config, source, scope);
    ensure!(
        !wanted.is_built_in(),
        "`{source}` is built into qi; see `qi docs mcp` and `qi docs roles`"
    );
    let installer = Installer::new(config);
    let from_url = |url: &str| {
        let name = installer.install_url(url, wanted.name.as_ref())?;
        let relative =
            wanted.path.as_ref().and_then(|path| packages::relative_path(config, path, scope));
        anyhow::Ok(format!("pip:{name} @ {}", relative.as_deref().unwrap_or(url)))
    };
    let spec = match &wanted.source {
        Source::Folder(folder) if folder.join(ENTRY_FILE).exists() => {
            let mut requirements = packages::script_requirements(&folder.join(ENTRY_FILE))?;
            requirements.retain(|requirement| packages::host_warning(requirement).is_none());
            installer.provide(&requirements)?;
            wanted.spec_for(config, scope)
        }
        Source::Folder(folder) => {
            let is_package =
                ["pyproject.toml", "setup.py"].iter().any(|file| folder.join(file).exists());
            ensure!(
                is_package,
                "{} holds neither an {ENTRY_FILE} nor a Python package",
                folder.display()
            );
            from_url(&packages::file_url(folder))?
        }
        Source::Requirement(url) if wanted.url().as_ref() == Some(url) => from_url(url)?,
        Source::Requirement(requirement) => {
            ensure!(wanted.name.is_some(), "`{source}` is not a package");
            installer.install(requirement, None)?;
            format!("pip:{requirement}")
        }
    };
    let added = Declaration::parse(config, &spec, &config.paths.dir(scope), scope);
    if let Source::Requirement(requirement) = &added.source {
        installer.site.note_met(std::slice::from_ref(requirement))?;
    }
    // An entry for the same URL goes too, since one without a name would keep qi from starting.
    let is_replaced =
        |old: &Declaration| old.is_same(&added) || (old.name.is_none() && old.url() == added.url());
    rewrite(config, scope, Some(&spec), |old| is_replaced(old).then_some(Value::Null))?;
    complain(format_args!("Installed {spec} for the {}.", scope.name()));
    let inventory = Inventory::take(&reload(config)?);
    let own: Vec<_> = inventory
        .found
        .iter()
        .filter(|found| found.declaration.as_ref().is_some_and(|declared| declared.is_same(&added)))
        .collect();
    let is_inert = own.is_empty() && !spec.starts_with("local:");
    let warnings = own.iter().flat_map(|found| found.warnings()).chain(
        is_inert.then(|| "it has no `qi.extensions` entry point, so it adds no extension".into()),
    );
    for warning in warnings {
        complain(format_args!("qi: warning: {warning}"));
    }
    Ok(())
}

pub fn remove(config: &Config, source: &str, scope: Scope, force: bool) -> Result<()> {
    let (here, elsewhere): (Vec<_>, Vec<_>) = packages::declared(&reload(config)?)
        .into_iter()
        .partition(|declared| declared.scope == scope);
    let chosen = meant(config, source, &here)?;
    let is_chosen = |declared: &Declaration| chosen.iter().any(|one| one.spec == declared.spec);
    let removed =
        rewrite(config, scope, None, |declared| is_chosen(declared).then_some(Value::Null))?;
    let target = chosen.first().cloned().unwrap_or_else(|| typed(config, source, scope));
    let still_declared = elsewhere.iter().any(|declared| declared.is_same(&target));
    let installer = Installer::new(config);
    let name = if matches!(target.source, Source::Requirement(_)) { target.name } else { None };
    let installed =
        installer.site.distributions().into_iter().find(|have| Some(&have.name) == name.as_ref());
    match installed {
        Some(distribution) if force || !still_declared => {
            installer.pip("uninstall", &[&distribution.name])?
        }
        _ if removed == 0 => {
            bail!("`{source}` is not among the {}'s packages; see `qi list`", scope.name())
        }
        _ => {}
    }
    complain(format_args!(
        "Removed {source}{}.",
        if still_declared { "; the other settings file still declares it" } else { "" }
    ));
    Ok(())
}

pub fn sync(config: &Config, dry_run: bool) -> Result<()> {
    if let Some(notice) = config.trust.notice() {
        complain(format_args!("qi: warning: {notice}"));
    }
    let installer = Installer::new(config);
    let installed = installer.site.distributions();
    let is_missing = |declared: &Declaration| {
        let (Some(name), Source::Requirement(requirement)) = (&declared.name, &declared.source)
        else {
            return false;
        };
        let is_bare = package_name(requirement).len() == requirement.len();
        let Some(have) = installed.iter().find(|have| have.name == *name) else { return true };
        let is_from_there = have.url.is_some() && have.url == declared.url();
        !(is_bare || is_from_there || installer.site.satisfies(std::slice::from_ref(requirement)))
    };
    let missing = requirements(
        packages::in_effect(packages::declared(config)).into_iter().filter(is_missing),
    );
    let inventory = Inventory::take(config);
    let scripts = inventory
        .found
        .iter()
        .filter(|found| found.enabled)
        .map(|found| found.script_requirements());
    let mut scripts = scripts.collect::<Result<Vec<_>>>()?;
    scripts.retain(|requirements| !installer.site.satisfies(requirements));
    if dry_run {
        for requirement in missing.iter().chain(scripts.iter().flatten()) {
            print(requirement)?;
        }
    } else {
        for requirement in &missing {
            installer.install(requirement, None)?;
        }
        for requirements in &scripts {
            installer.provide(requirements)?;
        }
    }
    let beyond_help: Vec<_> =
        inventory.missing.iter().filter(|missing| missing.fix != SYNC).map(advice).collect();
    ensure!(beyond_help.is_empty(), "{}", beyond_help.join("\n"));
    if missing.is_empty() && scripts.is_empty() {
        complain("Everything that is declared is installed.");
    }
    Ok(())
}

fn advice(missing: &Missing) -> String {
    format!("{}; try `{}`", missing.problem, missing.fix)
}

fn requirements(declarations: impl Iterator<Item = Declaration>) -> Vec<String> {
    declarations
        .filter_map(|declared| {
            if let Source::Requirement(requirement) = declared.source {
                Some(requirement)
            } else {
                None
            }
        })
        .collect()
}

pub fn update(config: &Config, args: &UpdateArgs) -> Result<()> {
    let named = args.extension.as_ref().or(args.source.as_ref()).filter(|source| *source != "self");
    if args.models {
        complain(
            "Models come from models.json; `qi init --refresh-all` adds what your providers list.",
        );
    } else if args.all || args.own || (named.is_none() && !args.extensions) {
        complain(
            "qi does not replace itself: install it again the way you did before. `qi update \
             --extensions` updates packages.",
        );
    }
    if !(args.all || args.extensions || named.is_some()) {
        return Ok(());
    }
    let declared = packages::in_effect(packages::declared(config));
    let chosen =
        named.map_or_else(|| Ok(declared.clone()), |source| meant(config, source, &declared))?;
    ensure!(named.is_none() || !chosen.is_empty(), "that is not a declared package; see `qi list`");
    for folder in chosen.iter().filter(|declared| matches!(declared.source, Source::Folder(_))) {
        complain(format_args!("{} is used where it is, so it needs no update.", folder.spec));
    }
    let installer = Installer::new(config);
    for requirement in &requirements(chosen.into_iter()) {
        installer.install(
            requirement,
            Some(if args.force { "--force-reinstall" } else { "--upgrade" }),
        )?;
    }
    Ok(())
}

/// Where what is declared and what is installed differ, other than by something missing.
pub(super) fn remarks(config: &Config) -> Vec<String> {
    let declared = packages::declared(config);
    let installed = Site::new(config)
        .distributions()
        .into_iter()
        .filter(|installed| !installed.entry_points.is_empty());
    let stray = installed.filter(|installed| {
        declared.iter().all(|declared| declared.name.as_ref() != Some(&installed.name))
    });
    let stray = stray.map(|installed| {
        format!(
            "{0} is installed but not declared here, so it is not loaded; `qi install {0}` \
             declares it",
            installed.name
        )
    });
    stray
        .chain(declared.iter().filter(|declared| declared.is_built_in()).map(|declared| {
            format!("{} is built in, so its declaration is not needed", declared.spec)
        }))
        .collect()
}

pub fn list(config: &Config, as_json: bool) -> Result<()> {
    let inventory = Inventory::take(config);
    let rows = inventory.found.iter().map(|found| {
        let (version, source) = match &found.code {
            Code::Folder(folder) => ("-".into(), config.paths.display(folder)),
            Code::EntryPoint(_, distribution) => {
                (distribution.version.clone(), distribution.name.clone())
            }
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
    let missing = inventory.missing.iter().map(advice);
    let notes: Vec<_> = missing
        .chain(remarks(config))
        .chain(inventory.found.iter().flat_map(|found| found.warnings()))
        .chain(config.trust.notice())
        .collect();
    if as_json {
        let extensions: Vec<Value> =
            rows.map(|row| heading.iter().cloned().zip(row).collect()).collect();
        return Ok(print(&json!({"extensions": extensions, "notes": notes}).to_string())?);
    }
    let table = if inventory.found.is_empty() {
        "No extensions.".into()
    } else {
        columns(&std::iter::once(heading).chain(rows).collect::<Vec<_>>())
    };
    print(&table)?;
    for note in notes {
        print(&note)?;
    }
    Ok(())
}
