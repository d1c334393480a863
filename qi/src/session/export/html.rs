//! The active branch as one page with no script and nothing to fetch.
//!
//! Everything from the conversation is escaped, and the page's security policy would block it even
//! if it were not.

use anyhow::Result;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::base::text::{escape_markup as escape, one_line};
use crate::message::{Image, ToolResult};
use crate::protocol::describe::subject;
use crate::protocol::{Content, Diff, LineKind};
use crate::session::Session;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri \
                      'none'; form-action 'none'";

/// Whether a file starts as these pages do.
pub fn is_export(start: &[u8]) -> bool {
    start.starts_with(b"<!doctype html>")
        && memchr::memmem::find(start, POLICY.as_bytes()).is_some()
}

pub fn render(session: &Session) -> Result<String> {
    let header = &session.header;
    let title = escape(&session.title());
    let facts =
        [Some(&header.created_at), header.cwd.as_ref(), Some(&header.id)].into_iter().flatten();
    let facts = facts.map(|fact| escape(fact)).collect::<Vec<_>>().join(" · ");
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta http-equiv=\"x-dns-prefetch-control\" content=\"off\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n</head>\n<body>\n\
         <header><h1>{title}</h1><p>{facts}</p></header>\n",
        include_str!("page.css")
    );
    for item in session.transcript()?.items {
        page += &match item.content {
            Content::User(user) => {
                format!(
                    "<section class=\"user\"><p>{}</p>{}</section>",
                    escape(&user.text),
                    pictures(&user.images)
                )
            }
            Content::Answer { text: answer } => {
                format!("<section class=\"answer\">{}</section>", markdown(&answer))
            }
            Content::Thinking { text: thought } => folded("aside", "Thinking", &markdown(&thought)),
            Content::Compaction { summary } => {
                folded("aside", "Context compacted", &markdown(&summary))
            }
            Content::BranchSummary { summary } => {
                folded("aside", "Summary of another branch", &markdown(&summary))
            }
            Content::Custom { kind, entry } => {
                folded("aside", &escape(&kind), &preformatted(&entry["data"].to_string()))
            }
            Content::Tool { result: Some(result), .. } => tool(&result),
            _ => continue,
        };
        page.push('\n');
    }
    Ok(page + "</body>\n</html>\n")
}

fn folded(class: &str, heading: &str, body: &str) -> String {
    format!("<details class=\"{class}\"><summary>{heading}</summary>{body}</details>")
}

fn preformatted(text: &str) -> String {
    format!("<pre>{}</pre>", escape(&crate::base::text::printable(text)))
}

fn pictures(images: &[Image]) -> String {
    let is_raster = |image: &&Image| {
        ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&image.mime.as_str())
    };
    let tag = |image: &Image| {
        format!("<img alt=\"\" src=\"data:{};base64,{}\">", image.mime, escape(&image.data))
    };
    images.iter().filter(is_raster).map(tag).collect()
}

fn tool(result: &ToolResult) -> String {
    let outcome = &result.outcome;
    let subject = subject(&result.args);
    let short = one_line(&subject, 100);
    let mut body = if short == subject { String::new() } else { preformatted(&subject) };
    body += &outcome.diff.as_deref().map_or_else(|| preformatted(&outcome.text), diff);
    body += &pictures(&outcome.images);
    let heading = format!(
        "<b>{}{}</b> {}",
        escape(&result.tool),
        if outcome.failed { " (failed)" } else { "" },
        escape(&short)
    );
    folded(if outcome.failed { "tool failed" } else { "tool" }, &heading, &body)
}

fn diff(diff: &Diff) -> String {
    let lines = diff.body().into_iter().map(|(kind, line)| {
        let class = match kind {
            Some(LineKind::Added) => "added",
            Some(LineKind::Removed) => "removed",
            Some(LineKind::Same) => "same",
            Some(LineKind::Gap) | None => "hunk",
        };
        format!("<span class=\"{class}\">{}\n</span>", escape(&line))
    });
    format!("<pre class=\"diff\">{}</pre>", lines.collect::<String>())
}

fn markdown(source: &str) -> String {
    let is_web = |url: &str| {
        ["http://", "https://"].iter().any(|scheme| url.to_lowercase().starts_with(scheme))
    };
    let mut endings = Vec::new();
    let events = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .map(|event| match event {
            Event::Html(raw) | Event::InlineHtml(raw) => Event::Text(raw),
            Event::Start(Tag::HtmlBlock) => Event::Html("<pre>".into()),
            Event::End(TagEnd::HtmlBlock) => Event::Html("</pre>".into()),
            Event::Start(Tag::Link { dest_url, .. }) if is_web(&dest_url) => {
                endings.push(Event::Html("</a>".into()));
                Event::Html(
                    format!("<a rel=\"noreferrer nofollow\" href=\"{}\">", escape(&dest_url))
                        .into(),
                )
            }
            // A picture would be fetched on sight, and other schemes can run code, so both become
            // plain words.
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                endings.push(Event::Text(format!(" ({dest_url})").into()));
                Event::Text("".into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                endings.pop().unwrap_or(Event::Text("".into()))
            }
            other => other,
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
