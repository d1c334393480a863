//! `session/list`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::opening::folder;
use super::{Startup, configure, invalid, parse};
use crate::base::rpc::Answer;
use crate::base::text;
use crate::session::store;

const PAGE: usize = 100;

#[derive(Default, Deserialize)]
struct Request {
    cwd: Option<PathBuf>,
    cursor: Option<String>,
}

pub fn page(startup: &Startup, params: &Value) -> Answer {
    let request = parse::<Option<Request>>(params)?.unwrap_or_default();
    let start = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
    let start = start.map_err(|_| invalid("the cursor is not one of qi's"))?;
    let cwd = request.cwd.as_deref().map(folder).transpose()?;
    let config = configure(
        startup,
        cwd.clone().unwrap_or_else(|| startup.env.cwd.clone()),
        startup.options.clone(),
    )?;
    let saved = config.session_dir();
    let mut sessions =
        cwd.map_or_else(|| store::list(&saved), |cwd| store::list_from(&saved, &cwd));
    sessions.retain(|session| session.header.cwd.is_some());
    let rows = sessions.iter().skip(start).take(PAGE).map(|session| {
        // The client knows the folder by its own spelling, which may lead through a link.
        let cwd =
            request.cwd.as_ref().and_then(|cwd| cwd.to_str()).or(session.header.cwd.as_deref());
        let time =
            jiff::Timestamp::try_from(session.modified).ok().map(|time| format!("{time:.0}"));
        let title = text::one_line(session.title(), 200);
        json!({"sessionId": session.header.id, "cwd": cwd, "title": title, "updatedAt": time})
    });
    let mut page = json!({"sessions": rows.collect::<Vec<_>>()});
    if sessions.len().saturating_sub(start) > PAGE {
        page["nextCursor"] = json!((start + PAGE).to_string());
    }
    Ok(page)
}
