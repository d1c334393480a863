//! The active branch as Markdown.

use anyhow::Result;
use pulldown_cmark::{Event, Parser};

use crate::base::text;
use crate::protocol::Content;
use crate::protocol::describe::subject;
use crate::session::Session;

/// A code block whose fence is longer than any run of backticks inside it.
fn fenced(language: &str, content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", content.trim_end_matches('\n'))
}

/// Turns HTML into text, which a viewer would otherwise run or hide. Code stays as it is.
pub fn without_html(mut page: String) -> String {
    // Text that was inside HTML may open a fence once it is not, and so bring other HTML out of
    // one.
    for _ in 0..8 {
        let mut mended = String::new();
        let mut at = 0;
        let mut is_after_fence = false;
        for (event, range) in Parser::new(&page).into_offset_iter() {
            // What follows a fence inside HTML is left for the next pass, which may find it to be
            // code.
            is_after_fence = matches!(&event, Event::Html(line) if is_after_fence || line.trim_start().starts_with(['`', '~']));
            if matches!(event, Event::Html(_) | Event::InlineHtml(_)) && !is_after_fence {
                mended += &page[at..range.start];
                mended += &page[range.clone()].replace('<', "&lt;");
                at = range.end;
            }
        }
        if at == 0 {
            return page;
        }
        page = mended + &page[at..];
    }
    page.replace('<', "&lt;")
}

/// Whether a file starts as these pages do: a title, and then the user's first message.
pub fn is_export(start: &[u8]) -> bool {
    let mut lines = start.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.next().is_some_and(|title| title.starts_with(b"# "))
        && lines.next().is_some_and(|heading| heading == b"## User")
}

pub fn render(session: &Session) -> Result<String> {
    let mut page = format!("# {}\n", text::escape_markup(&session.title()));
    for item in session.transcript()?.items {
        let (heading, body) = match item.content {
            Content::User(user) => {
                let note = (!user.images.is_empty())
                    .then(|| format!("\n\n({} attached)", text::count(user.images.len(), "image")));
                ("## User".to_owned(), format!("{}{}", user.text, note.unwrap_or_default()))
            }
            Content::Answer { text: answer } => ("## Assistant".into(), answer),
            Content::Thinking { text: thought } => {
                ("### Thinking".into(), format!("> {}", thought.trim().replace('\n', "\n> ")))
            }
            Content::Compaction { summary } => {
                ("## Summary of the conversation so far".into(), summary)
            }
            Content::BranchSummary { summary } => ("## Summary of another branch".into(), summary),
            Content::Custom { kind, entry } => (
                format!("### {}", text::one_line(&kind, 80)),
                fenced("json", &entry["data"].to_string()),
            ),
            Content::Tool { result: Some(result), .. } => {
                let outcome = &result.outcome;
                let output = match &outcome.diff {
                    Some(diff) => fenced("diff", &diff.to_string()),
                    None => fenced("", &outcome.text),
                };
                let heading = format!(
                    "### {}{}",
                    text::one_line(&result.tool, 80),
                    if outcome.failed { " (failed)" } else { "" }
                );
                (heading, format!("{}\n\n{output}", fenced("", &subject(&result.args))))
            }
            _ => continue,
        };
        page += &format!("\n{heading}\n\n{}\n", body.trim_end());
    }
    Ok(page)
}
