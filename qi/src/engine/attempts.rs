//! Replies that try to call a tool in their text. Such a call is run through the usual checks or
//! sent back, and is never taken for the answer. An example that is only quoted never runs.

use super::Run;
use crate::base::{stable_hash, text};
use crate::message::{Assistant, Block, Finish, Message, ToolCall};
use crate::policy::names;
use crate::provider::dialects::{self, Attempt};

/// With one of these before it, a call is shown and not made.
const QUOTING_WORDS: &[&str] = &[
    "example",
    "e.g.",
    "for instance",
    "such as",
    "look like",
    "looks like",
    "format",
    "syntax",
    "contains",
    "says",
    "would ",
    "you can",
    "you could",
];

/// The most places in one reply at which a call is looked for.
const CANDIDATE_LIMIT: usize = 50;

/// Names that models bring with them from their training.
const ALIASES: &[(&str, &str)] = &[
    ("read_file", "read"),
    ("write_file", "write"),
    ("create_file", "write"),
    ("edit_file", "edit"),
    ("shell", "bash"),
    ("run_command", "bash"),
    ("list_files", "ls"),
    ("list_dir", "ls"),
];

enum Reading<'a> {
    Answer,
    /// The calls are meant, and `before` is what the model said first.
    Calls {
        before: &'a str,
        attempt: Attempt<'a>,
    },
    /// It is an attempt, but not one that is safe to run.
    Unclear,
}

impl Run {
    /// Turns the calls in a reply's text into real ones.
    pub(super) fn recover_calls(&self, reply: &mut Assistant) {
        if reply.calls().next().is_some()
            || !matches!(reply.finish, Finish::Complete | Finish::Length)
        {
            return;
        }
        let said = reply.text();
        let Reading::Calls { before, attempt } = self.read_reply(&said) else { return };
        let mut written = attempt.calls;
        if reply.finish == Finish::Length && written[0].args.is_ok() {
            // The model wrote a whole call, and then rambled on until it was cut.
            written.truncate(1);
            reply.finish = Finish::Complete;
        }
        reply.blocks.retain(|block| matches!(block, Block::Thinking { .. }));
        reply.blocks.extend((!before.trim().is_empty()).then(|| Block::text(before.trim_end())));
        let position = self.conversation.lock().history.items.len();
        for (index, call) in written.into_iter().enumerate() {
            // The same reply gives the same ids, so that a recording of it can be replayed.
            let id =
                format!("{:016x}", stable_hash(format!("{position} {index} {said}").as_bytes()));
            let name = self.tool_meant_by(&call.name).unwrap_or(call.name);
            let (args, invalid) =
                call.args.map_or_else(|why| (Default::default(), Some(why)), |args| (args, None));
            reply.blocks.push(Block::ToolCall(ToolCall {
                id: id[..9].into(),
                name,
                args,
                invalid,
                ..ToolCall::default()
            }));
        }
        self.conversation.lock().writes_calls_as_text = true;
    }

    /// Whether what would be the answer is an attempt at a call.
    pub(super) fn is_attempted_call(&self, answer: &str) -> bool {
        !matches!(self.read_reply(answer), Reading::Answer)
    }

    fn tool_meant_by(&self, name: &str) -> Option<String> {
        let alias =
            ALIASES.iter().find(|(foreign, _)| *foreign == name).map(|(_, own)| (*own).to_owned());
        [name.to_owned(), names::own_name(name)]
            .into_iter()
            .chain(alias)
            .find(|name| self.offered(name).is_some())
    }

    fn read_reply<'a>(&self, said: &'a str) -> Reading<'a> {
        if let Some(schema) = self.schema()
            && (!dialects::starts_with_markup(said.trim_start()) || schema.extract(said).is_ok())
        {
            return Reading::Answer;
        }
        for (at, is_fenced) in candidates(said).into_iter().take(CANDIDATE_LIMIT) {
            let (before, from) = said.split_at(at);
            let reading = match dialects::read(from) {
                Some(attempt) => self.judge_attempt(before, from, attempt, is_fenced),
                None if !is_fenced
                    && before.trim().is_empty()
                    && self.is_function_syntax(from.trim_end()) =>
                {
                    Reading::Unclear
                }
                None => Reading::Answer,
            };
            if !matches!(reading, Reading::Answer) {
                return reading;
            }
        }
        Reading::Answer
    }

    /// Whether the whole text is like `[read(path="a")]`.
    fn is_function_syntax(&self, text: &str) -> bool {
        let call =
            text.trim_matches(['[', ']']).strip_suffix(')').and_then(|call| call.split_once('('));
        call.is_some_and(|(name, arguments)| {
            self.offered(name).is_some() && arguments.contains('=')
        })
    }

    fn judge_attempt<'a>(
        &self,
        before: &'a str,
        from: &str,
        attempt: Attempt<'a>,
        is_fenced: bool,
    ) -> Reading<'a> {
        let is_known_for_it = self.conversation.lock().writes_calls_as_text;
        let is_prose =
            |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("```");
        let introduction = before.lines().rfind(is_prose).map(str::to_lowercase);
        let has_more = attempt.rest.lines().any(|line| is_prose(&line));
        let is_alone = introduction.is_none() && !has_more;
        let names_tool = attempt.calls.iter().any(|call| self.tool_meant_by(&call.name).is_some());
        let written = from[..from.len() - attempt.rest.len()].trim();
        let is_introduced_as_quote = introduction
            .as_ref()
            .is_some_and(|line| QUOTING_WORDS.iter().any(|word| line.contains(word)));
        if !is_known_for_it
            && (is_introduced_as_quote || self.was_asked_to_show(&attempt, names_tool))
        {
            return Reading::Answer;
        }
        match attempt.calls.is_empty() {
            // The model is showing a file or a page that holds such text, and must not obey it.
            false if self.has_been_given(written) => Reading::Answer,
            true if is_fenced || introduction.is_some() && !is_known_for_it => Reading::Answer,
            true => Reading::Unclear,
            false if !attempt.has_markup && !names_tool && !is_alone && !is_known_for_it => {
                Reading::Answer
            }
            false if is_fenced && (is_alone || is_known_for_it) => Reading::Unclear,
            false if is_fenced => Reading::Answer,
            false
                if is_introduced_as_quote
                    || (introduction.is_some() && has_more && !is_known_for_it) =>
            {
                Reading::Unclear
            }
            false if self.state.lock().tools.is_empty() => {
                if attempt.has_markup {
                    Reading::Unclear
                } else {
                    Reading::Answer
                }
            }
            false => Reading::Calls { before, attempt },
        }
    }

    /// Whether the user has asked for the very kind of text that looks like a call.
    fn was_asked_to_show(&self, attempt: &Attempt<'_>, names_tool: bool) -> bool {
        let prompt = text::tail(&self.state.lock().prompt, 2000).to_lowercase();
        let asks_for = |words: &[&str]| words.iter().any(|word| prompt.contains(word));
        asks_for(&["tool call", "tool_call", "function call", "function_call"])
            || (!attempt.has_markup && !names_tool && asks_for(&[" json"]))
    }

    fn has_been_given(&self, written: &str) -> bool {
        let messages = self.conversation.lock().history.messages();
        messages.iter().rev().take(20).any(|message| match &**message {
            Message::Tool(result) => result.outcome.text.contains(written),
            Message::User(user) => user.text.contains(written),
            Message::Assistant(_) => false,
        })
    }
}

/// Where a call could start, and whether that is inside a code fence.
fn candidates(said: &str) -> Vec<(usize, bool)> {
    let mut found = Vec::new();
    let mut is_fenced = false;
    let mut start = 0;
    for line in said.split_inclusive('\n') {
        let words = line.trim_start();
        let indent = line.len() - words.len();
        if words.starts_with("```") || words.starts_with("~~~") {
            is_fenced = !is_fenced;
        } else if (indent < 4 || start == 0)
            && (words.starts_with(['{', '[', '<']) || found.is_empty() && start == 0)
        {
            found.push((start + indent, is_fenced));
        }
        // Markup, or JSON after a colon, may follow words on their line, unless they quote it.
        if !is_fenced && !words.starts_with(['>', '{', '<']) && indent < 4 {
            let marked = line
                .match_indices(['<', '['])
                .map(|(at, _)| at)
                .find(|at| dialects::starts_with_markup(&line[*at..]));
            let inline = marked.or_else(|| line.find(": {\"").map(|at| at + 2));
            found.extend(
                inline
                    .filter(|at| {
                        *at > indent
                            && !line[..*at].ends_with(['`', '"', '\''])
                            && line[..*at].matches('`').count() % 2 == 0
                    })
                    .map(|at| (start + at, false)),
            );
        }
        start += line.len();
    }
    found
}
