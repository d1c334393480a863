//! The process's surroundings, captured once.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};

#[derive(Clone, Debug)]
pub struct Environment {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// When the process started, from which a headless run's time is counted.
    pub started: Instant,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    pub fn capture() -> Result<Self> {
        let cwd = std::env::current_dir().context("the working directory cannot be read")?;
        Ok(Self {
            cwd,
            home: std::env::home_dir(),
            started: Instant::now(),
            variables: std::env::vars_os().collect(),
        })
    }

    /// Changes what qi itself reads from a variable. The process and its commands keep the real
    /// one.
    pub fn set(&mut self, name: OsString, value: OsString) {
        self.variables.insert(name, value);
    }

    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    /// Looks a program up on `PATH`.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH").or_else(|| self.get("Path")), &self.cwd).ok()
    }

    /// Replaces `$NAME` and `${NAME}`; `$$` and `$!` stand for `$` and `!`. An error is the name
    /// that is not set.
    pub fn interpolate(&self, template: &str) -> Result<String, String> {
        substitute(template, |name| self.get(name))
    }
}

/// The variables that a template refers to.
pub fn referenced(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = substitute(template, |name| {
        names.push(name.to_owned());
        Some("")
    });
    names
}

fn substitute<'a>(
    template: &str,
    mut lookup: impl FnMut(&str) -> Option<&'a str>,
) -> Result<String, String> {
    let mut output = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('$') {
        output.push_str(before);
        if after.starts_with(['$', '!']) {
            output.push_str(&after[..1]);
            rest = &after[1..];
            continue;
        }
        let word =
            after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (reference, remainder) = braced.unwrap_or(after.split_at(word));
        let (name, fallback) =
            reference.split_once(":-").map_or((reference, None), |(name, or)| (name, Some(or)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        output.push_str(if name.is_empty() {
            "$"
        } else {
            lookup(name).or(fallback).ok_or(name)?
        });
        rest = remainder;
    }
    Ok(output + rest)
}
