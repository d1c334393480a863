//! `qi sessions`.

use std::borrow::Cow;

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::SessionsCommand;
use super::terminal::columns;
use crate::backend::engine::commands::age;
use crate::base::text;
use crate::config::Config;
use crate::frontend::output::{complain, print};
use crate::session::{Session, export, store};

/// A session in `list --json`.
#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    name: Option<&'a str>,
    title: &'a str,
    cwd: Option<&'a str>,
    created_at: &'a str,
    modified_at: String,
    bytes: u64,
    path: Cow<'a, str>,
    parent: Option<&'a str>,
}

impl<'a> Row<'a> {
    fn new(session: &'a store::Listing) -> Self {
        let header = &session.header;
        Self {
            id: &header.id,
            name: session.name.as_deref(),
            title: session.title(),
            cwd: header.cwd.as_deref(),
            created_at: &header.created_at,
            modified_at: format!(
                "{:.0}",
                jiff::Timestamp::try_from(session.modified).unwrap_or_default()
            ),
            bytes: session.bytes,
            path: session.path.to_string_lossy(),
            parent: header.parent.as_deref(),
        }
    }
}

pub fn run(config: &Config, command: Option<&SessionsCommand>) -> Result<()> {
    let find =
        |reference: &String| store::resolve(&config.session_dir(), &config.paths.cwd, reference);
    match command {
        None => list(config, None, false, false),
        Some(SessionsCommand::List { search, all, json }) => {
            list(config, search.as_deref(), *all, *json)
        }
        Some(SessionsCommand::Show { session, json }) => {
            show(&Session::peek(&find(session)?)?, *json)
        }
        Some(SessionsCommand::Rm { sessions, json }) => {
            let paths = Vec::from_iter(sessions.iter().map(find).collect::<Result<IndexSet<_>>>()?);
            store::remove_all(&paths)?;
            let ids: Vec<_> = paths.iter().map(|path| store::id_of(path)).collect();
            Ok(print(&if *json {
                json!({"removed": ids}).to_string()
            } else {
                format!("Deleted {}.", ids.join(", "))
            })?)
        }
    }
}

fn list(config: &Config, search: Option<&str>, all: bool, as_json: bool) -> Result<()> {
    let folder = config.session_dir();
    let mut sessions =
        if all { store::list(&folder) } else { store::list_from(&folder, &config.paths.cwd) };
    if let Some(words) = search {
        sessions = store::search(&sessions, words)?;
    }
    if as_json {
        return Ok(print(&serde_json::to_string(&Vec::from_iter(sessions.iter().map(Row::new)))?)?);
    }
    if sessions.is_empty() {
        complain(if all {
            "No sessions."
        } else {
            "No sessions here; --all adds those of other directories."
        });
        return Ok(());
    }
    let rows = sessions.iter().map(|session| {
        let folder = if all {
            session.header.cwd.as_deref().map(|cwd| config.paths.display(cwd.as_ref()))
        } else {
            None
        };
        [
            text::one_line(&session.header.id, 100),
            age(session),
            text::one_line(session.title(), 60),
            text::one_line(&folder.unwrap_or_default(), 500),
        ]
    });
    Ok(print(&columns(&rows.collect::<Vec<_>>()))?)
}

fn show(session: &Session, as_json: bool) -> Result<()> {
    for warning in &session.warnings {
        complain(format_args!("qi: warning: {warning}"));
    }
    if !as_json {
        return Ok(print(text::printable(&export::markdown(session)?).trim_end())?);
    }
    let entries = (0..session.nodes().len())
        .map(|node| session.json(node))
        .collect::<Result<Vec<Value>>>()?;
    let branch: Vec<_> =
        session.branch().into_iter().map(|node| &session.nodes()[node].id).collect();
    let usage = crate::session::entry::usage_json(&session.usage()?);
    let mut report = json!({
        "id": session.id(),
        "name": session.name(),
        "header": session.header,
        "usage": usage,
        "branch": branch,
    });
    report["entries"] = entries.into();
    Ok(print(&report.to_string())?)
}
