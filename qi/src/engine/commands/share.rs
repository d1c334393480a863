//! `/share`: the session as a secret gist on GitHub.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::backend::engine::Job;
use crate::base::text;
use crate::protocol::Event;
use crate::provider::http::Http;
use crate::session::export;

pub fn share(job: &Job, _: &str) -> Result<()> {
    let engine = &job.engine;
    let setup = job.engine.setup();
    let env = &setup.config.env;
    let token = setup
        .config
        .credentials
        .stored("github")
        .or(env.get("GITHUB_TOKEN"))
        .or(env.get("GH_TOKEN"));
    let token = token.context(
        "sharing needs a GitHub token with the gist scope: run `qi auth login github`, or set \
         GITHUB_TOKEN",
    )?;
    let api = env.get("GITHUB_API_URL").unwrap_or("https://api.github.com").trim_end_matches('/');
    let page = export::html(&engine.conversation().session)?;
    let page = engine.secrets.hide(&page).replace(token, crate::config::Secrets::MASK);
    let detail = "It holds this whole branch, with the files and output that the model saw. \
                  Anyone with the link can read it.";
    if job.confirm(
        &format!("Upload {} KB to {api} as a secret gist?", page.len().div_ceil(1000)),
        detail,
        false,
    ) != Some(true)
    {
        engine.inform("Nothing was uploaded.");
        return Ok(());
    }
    let file = format!("qi-{}.html", engine.status().session);
    let body =
        json!({"description": "A qi session", "public": false, "files": {file: {"content": page}}});
    let headers = [
        ("authorization", &*format!("Bearer {token}")),
        ("accept", "application/vnd.github+json"),
        ("content-type", "application/json"),
    ];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
    let http = Http::new(setup.network.clone());
    let mut response = http.send(
        &format!("{api}/gists"),
        &headers,
        Some(body.to_string().into_bytes().into()),
        &job.abort,
    )?;
    let reply: Value = response.text()?.parse().unwrap_or_default();
    ensure!(
        response.status < 300,
        "GitHub answered {}: {}",
        response.status,
        text::one_line(reply["message"].as_str().unwrap_or_default(), 200)
    );
    let link = reply["html_url"].as_str().context("GitHub's answer holds no link")?;
    engine.emit(Event::Clipboard { text: link.to_owned() });
    job.say(format!("Shared, and the link is copied: {link}"));
    Ok(())
}
