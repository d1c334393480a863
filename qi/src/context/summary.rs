//! Having a model summarise part of a conversation.

use crate::base::text;
use crate::message::{Assistant, Finish, Message, Usage};
use crate::provider::{Fault, ModelError};
use crate::session::{Item, Summary};

pub const SYSTEM: &str = "You write summaries of a coding agent's conversations, so that the work \
                          can go on without them. Do not continue the conversation, answer its \
                          questions or call tools. Reply with the summary alone.";

const FORMAT: &str = "\
Use exactly these headings. Keep each section short, and copy file paths, function names and error \
                      messages exactly.

## Goal
## Constraints & Preferences
## Progress
### Done
### In Progress
### Blocked
## Key Decisions
## Next Steps
## Critical Context";

const FIRST: &str = "Summarise the conversation above.";
const UPDATE: &str = "Update the previous summary with the conversation above. Keep everything in \
                      it that still holds, move finished work to Done, and bring Next Steps up to \
                      date.";
const TURN_START: &str = "The conversation above is the start of a task that is still under way; \
                          its later part is kept. Summarise it, and give the user's request in \
                          full.";
const BRANCH: &str = "The user has left the branch of conversation above. Summarise what was \
                      tried and learned there.";

const SPLIT_HEADING: &str = "\n\n---\n\n**Turn Context (split turn):**\n\n";
const RESULT_LIMIT: usize = 2000;
const SMALLEST_PART: usize = 1000;

pub struct Summarizer<'a> {
    /// Sends one prompt under [`SYSTEM`], with no tools.
    pub ask: &'a dyn Fn(String) -> Result<Assistant, ModelError>,
    pub window: u64,
    /// What the user wants the summary to dwell on.
    pub focus: &'a str,
    pub usage: Usage,
}

impl Summarizer<'_> {
    /// `earlier` is whole turns, and `turn` the start of one that the cut splits.
    pub fn compaction(
        &mut self,
        previous: Option<&Summary>,
        earlier: &[Item],
        turn: &[Item],
    ) -> Result<String, ModelError> {
        let mut summary =
            self.fold(previous.map(|previous| previous.text.clone()), earlier, FIRST)?;
        if !turn.is_empty() {
            let start = self.fold(None, turn, TURN_START)?;
            summary = format!(
                "{}{SPLIT_HEADING}{start}",
                if summary.is_empty() { "No earlier turns." } else { &summary }
            );
        }
        Ok(summary)
    }

    pub fn branch(&mut self, items: &[Item]) -> Result<String, ModelError> {
        self.fold(None, items, BRANCH)
    }

    /// Summarises in as many parts as the window needs, each updating the summary of those before
    /// it.
    fn fold(
        &mut self,
        mut summary: Option<String>,
        items: &[Item],
        task: &str,
    ) -> Result<String, ModelError> {
        let transcript =
            items.iter().map(|item| describe(&item.message)).collect::<Vec<_>>().join("\n\n");
        let mut rest = transcript.as_str();
        // Half the window, at a cautious three bytes to the token.
        let mut room = (self.window.saturating_mul(3) / 2).min(1 << 30) as usize;
        while !rest.is_empty() {
            let most = text::head(
                rest,
                room.saturating_sub(summary.as_ref().map_or(0, String::len)).max(SMALLEST_PART),
            );
            let at_a_message =
                most.rfind("\n\n[").filter(|at| most.len() < rest.len() && *at > most.len() / 2);
            let part = &most[..at_a_message.unwrap_or(most.len())];
            let previous = summary
                .as_ref()
                .map(|text| format!("<previous-summary>\n{text}\n</previous-summary>\n\n"));
            let task = if previous.is_some() { UPDATE } else { task };
            let focus = if self.focus.is_empty() {
                String::new()
            } else {
                format!("\n\nDwell on: {}", self.focus)
            };
            // The summary has to share the window with the work that follows it.
            let words = (self.window / 16).clamp(100, 4000);
            let prompt = format!(
                "{}<conversation>\n{}\n</conversation>\n\n{task} Stay under {words} words. \
                 {FORMAT}{focus}",
                previous.unwrap_or_default(),
                part.trim()
            );
            match (self.ask)(prompt) {
                Err(error) if error.fault == Fault::ContextFull && part.len() > SMALLEST_PART => {
                    room = part.len() / 2
                }
                reply => {
                    summary = Some(self.accept(&reply?)?);
                    rest = &rest[part.len()..];
                }
            }
        }
        Ok(summary.unwrap_or_default())
    }

    /// A summary replaces the conversation, so anything less than a whole one is refused.
    fn accept(&mut self, reply: &Assistant) -> Result<String, ModelError> {
        self.usage += reply.usage;
        let text = reply.text().trim().to_owned();
        let flaw = match reply.finish {
            _ if reply.calls().next().is_some() => {
                "the model called a tool instead of writing the summary"
            }
            Finish::Complete if text.is_empty() => "the summary came back empty",
            Finish::Complete => return Ok(text),
            Finish::Length => "the summary was cut by the output limit",
            _ => "the model did not finish the summary",
        };
        Err(ModelError::new(Fault::Fatal, flaw))
    }
}

/// A message as plain text, for a model that is to read about the conversation and not take part in
/// it.
pub fn describe(message: &Message) -> String {
    match message {
        Message::User(user) => format!("[User]\n{}", user.text),
        Message::Tool(result) => {
            format!(
                "[Result of {}]\n{}",
                result.tool,
                text::shorten(&result.outcome.text, RESULT_LIMIT)
            )
        }
        Message::Assistant(reply) => {
            reply.calls().fold(format!("[Assistant]\n{}", reply.text()), |text, call| {
                let args = serde_json::to_string(&call.args).unwrap_or_default();
                format!(
                    "{}\nCalled {} {}",
                    text.trim_end(),
                    call.name,
                    text::shorten(&args, RESULT_LIMIT)
                )
            })
        }
    }
}

/// A summary that also lists the files which `items`, and the summary before them, read and
/// changed.
pub fn with_files(
    text: String,
    usage: Usage,
    previous: Option<&Summary>,
    items: &[Item],
    window: u64,
) -> Summary {
    let mut summary = Summary { text, usage, ..previous.cloned().unwrap_or_default() };
    for item in items {
        let Message::Tool(result) = &*item.message else { continue };
        let list = match result.tool.as_str() {
            _ if result.outcome.failed => continue,
            "read" => &mut summary.files_read,
            "write" | "edit" => &mut summary.files_changed,
            _ => continue,
        };
        if let Some(path) = result.args.get("path").and_then(|path| path.as_str()) {
            list.retain(|known| known != path);
            list.push(path.to_owned());
        }
    }
    summary.files_read.retain(|path| !summary.files_changed.contains(path));
    // The lists must not come to fill the window that the summary is there to empty.
    for list in [&mut summary.files_read, &mut summary.files_changed] {
        list.drain(..list.len().saturating_sub((window / 250).clamp(20, 500) as usize));
    }
    summary
}
