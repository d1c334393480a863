//! Noticing a model that talks about the work and does not do it, or that goes round in circles.
//!
//! The signs are narrow on purpose: a model that is getting on with its task must never meet them.

use std::collections::{HashMap, HashSet};

use super::Run;
use crate::base::{stable_hash, text};
use crate::config::permissions::PermissionMode;
use crate::message::{Message, ToolResult, User};
use crate::protocol::{Budget, Halt, Stop};

/// How often in a row the model is sent back for one kind of lapse before the run is stopped.
const REMINDER_LIMIT: u32 = 3;

/// A model that has been sent back may need this many calls to find and read what it should change.
const CALLS_BEFORE_A_CHANGE: u32 = 4;

/// How much more often than a failing call a call may give the same result. A command may be
/// waiting for something, and so gets far more room.
const ROOM_FOR_LOOKING: u32 = 2;
const ROOM_FOR_POLLING: u32 = 20;

const CHANGING_VERBS: &[&str] = &[
    "add",
    "append",
    "bump",
    "change",
    "convert",
    "correct",
    "create",
    "delete",
    "edit",
    "fix",
    "implement",
    "insert",
    "make",
    "modify",
    "move",
    "put",
    "refactor",
    "remove",
    "rename",
    "replace",
    "save",
    "set",
    "update",
];
const POLITE_OPENINGS: &[&str] = &["please", "now", "then", "also", "and", "can", "could", "you"];

/// With one of these, a reply describes or claims a change.
const DESCRIBING: &[&str] = &[
    "```",
    "i will ",
    "i'll ",
    "let me ",
    "let's ",
    "you can ",
    "you need to ",
    "you should ",
    "we need to ",
    "we can ",
    "should be ",
    "has been ",
    "have been ",
    "i have ",
    "i've ",
    "to fix ",
    "i changed ",
    "i updated ",
    "i created ",
    "i fixed ",
    "i renamed ",
];
/// With one of these, a reply says why there is no change.
const DECLINING: &[&str] = &[
    "already",
    "no change",
    "nothing to",
    "cannot",
    "can't",
    "could not",
    "couldn't",
    "won't",
    "unable",
    "not exist",
    "doesn't exist",
    "not found",
    "did not",
    "didn't",
    "haven't",
    "have not",
];

/// With one of these before a word for the project's files, a reply says that it cannot look.
const BLINDNESS: &[&str] = &[
    "without access to",
    "without seeing",
    "without knowing",
    "not have access to",
    "don't have access to",
    "not have direct access",
    "don't have direct access",
    "can't see",
    "cannot see",
    "can't access",
    "cannot access",
    "unable to access",
    "need to see",
];
const FILE_WORDS: &[&str] = &[" file", " code", " project", " director", " content", " repo"];

/// How many bytes of a reply are searched for those phrases.
const OPENING: usize = 2000;
const TALK_BEFORE_A_CALL: usize = 150;

/// How often a call has been made with nothing gained.
#[derive(Clone, Copy, Default)]
pub(super) struct Repeat {
    pub count: u32,
    /// The run is stopped at this count, unless it is 0.
    pub limit: u32,
    pub is_failure: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The calls that have failed since one last succeeded.
    failures: HashMap<u64, u32>,
    /// The calls that have given a known result since anything new was seen.
    repeats: HashMap<u64, u32>,
    seen: HashSet<u64>,
    /// The repeat that has reached its limit, if one has.
    exhausted: Option<Repeat>,
    /// Whether a tool that can change something has succeeded, or has been refused.
    has_acted: bool,
    reminders: u32,
    /// Whether the next reply has to be a call, where the server can see to that.
    pub must_call: bool,
    /// How many more replies have to be calls, unless the change that was ordered is made first.
    calls_owed: u32,
}

impl Progress {
    fn note(&mut self, result: &ToolResult, only_looks: bool, allowed: u32) -> Repeat {
        let outcome = &result.outcome;
        let call = stable_hash(
            format!("{} {}", result.tool, serde_json::to_string(&result.args).unwrap_or_default())
                .as_bytes(),
        );
        self.has_acted |= (!only_looks && !outcome.failed)
            || outcome.error.as_deref() == Some(crate::message::failure::DENIED);
        let is_news =
            self.seen.insert(call ^ stable_hash(outcome.text.escaped().as_bytes()).rotate_left(1));
        if is_news {
            self.repeats.clear();
        }
        let (counts, limit) = if outcome.failed {
            (&mut self.failures, allowed)
        } else {
            self.failures.clear();
            if is_news {
                self.reminders = 0;
            }
            (
                &mut self.repeats,
                allowed.saturating_mul(if only_looks {
                    ROOM_FOR_LOOKING
                } else {
                    ROOM_FOR_POLLING
                }),
            )
        };
        let count = counts.entry(call).or_default();
        *count += 1;
        let repeat = Repeat { count: *count, limit, is_failure: outcome.failed };
        if !outcome.failed && self.exhausted.is_some_and(|earlier| earlier.is_failure) {
            self.exhausted = None;
        }
        if limit > 0 && repeat.count >= limit {
            self.exhausted = Some(repeat);
        }
        repeat
    }
}

impl Run {
    /// Counts a result, and returns a warning for the model if it is repeating itself.
    pub(super) fn note_progress(&self, result: &ToolResult) -> Option<String> {
        let allowed = self.setup().config.settings.max_repeats;
        let only_looks = self.engine().tools.only_looks(&result.tool);
        let Repeat { count, limit, is_failure } =
            self.state.lock().progress.note(result, only_looks, allowed);
        let first_warning = (allowed / 2).max(2);
        if is_failure {
            return (limit > 0 && count >= first_warning).then(|| {
                format!(
                    "[This same call has now failed {count} times. Do something else: \
                     at {limit} the run is stopped.]"
                )
            });
        }
        // A command that polls is told once early, and then only near the end.
        let is_due = if only_looks {
            count >= first_warning
        } else {
            count == allowed || count + allowed >= limit
        };
        (limit > 0 && is_due).then(|| {
            format!(
                "[This same call has given this same result {count} times. Use it, or \
                 do something else: at {limit} the run is stopped.]"
            )
        })
    }

    pub(super) fn check_repeats(&self) -> Result<(), Halt> {
        let Some(Repeat { count, limit, is_failure }) = self.state.lock().progress.exhausted else {
            return Ok(());
        };
        let message = if is_failure {
            format!("the model made the same failing call {count} times")
        } else {
            format!("the model made the same call {count} times, with the same result")
        };
        Err(self.limits.exceed(Budget::Repeats, count.into(), limit.into(), message))
    }

    /// Whether the next reply should be a call. Under an output schema it would pass for the
    /// answer.
    pub(super) fn must_call(&self) -> bool {
        let has_schema = self.schema().is_some();
        let progress = &mut self.state.lock().progress;
        let is_owed = progress.calls_owed > 0 && !progress.has_acted;
        progress.calls_owed = progress.calls_owed.saturating_sub(1);
        (std::mem::take(&mut progress.must_call) || is_owed) && !has_schema
    }

    /// Sends the model back if its answer is a call that did not run, or stands in for the work.
    pub(super) fn is_sent_back_to_work(&self, answer: &str) -> Result<bool, Halt> {
        let (reminder, complaint) = if self.is_attempted_call(answer) {
            let reminder = if self.state.lock().tools.is_empty() {
                "No tools are available. Answer in words."
            } else {
                "That was not run: it is text, and no tool call. Make the call itself, with no \
                 code fence or other words."
            };
            (reminder, "the model keeps writing tool calls as text that qi cannot run")
        } else if self.has_overlooked_its_tools(answer) {
            (
                "You can see the project's files. Look with your tools, and then do the task yourself.",
                "the model says that it cannot see the files, and has not looked",
            )
        } else if self.has_only_described_change(answer) {
            (
                "No file has been changed yet. Do it yourself with your tools: read the file, \
                 then edit or write it.",
                "the model described a change, but made none",
            )
        } else {
            return Ok(false);
        };
        {
            let state = &mut *self.state.lock();
            let progress = &mut state.progress;
            if progress.reminders == 0 && asks_for_change(&state.prompt) {
                progress.calls_owed = CALLS_BEFORE_A_CHANGE;
            }
            progress.reminders += 1;
            progress.must_call = true;
            if progress.reminders > REMINDER_LIMIT {
                return Err(Halt::new(
                    Stop::Unmet,
                    format_args!("{complaint}: {}", text::one_line(answer, 300)),
                ));
            }
        }
        self.add_user_message(User::from_qi(reminder))?;
        Ok(true)
    }

    /// Whether a reply has gone on talking after it said so. A call would have come by then.
    pub(super) fn keeps_overlooking_its_tools(&self, opening: &str) -> bool {
        let earlier = opening.len().saturating_sub(TALK_BEFORE_A_CALL);
        opening.len() < OPENING && self.has_overlooked_its_tools(text::head(opening, earlier))
    }

    /// Whether the model says that it cannot see the files, though it has tools and never tried.
    fn has_overlooked_its_tools(&self, answer: &str) -> bool {
        let answer = text::head(answer, OPENING).to_lowercase().replace('’', "'");
        let mut objects = BLINDNESS.iter().filter_map(|phrase| answer.split_once(phrase));
        if !objects
            .any(|(_, rest)| FILE_WORDS.iter().any(|word| text::head(rest, 40).contains(word)))
        {
            return false;
        }
        let messages = self.conversation.lock().history.messages();
        let has_looked = messages.iter().any(|message| matches!(**message, Message::Tool(_)));
        !has_looked && self.offered("read").is_some() && self.schema().is_none()
    }

    fn has_only_described_change(&self, answer: &str) -> bool {
        let setup = self.setup();
        let policy = &setup.workspace.policy;
        let can_change = ["edit", "write"].iter().any(|tool| self.offered(tool).is_some())
            && !policy.is_read_only()
            && policy.mode != PermissionMode::Plan;
        let is_small = self.conversation.lock().writes_calls_as_text;
        let state = self.state.lock();
        // A check says for itself whether the work is done.
        if state.progress.has_acted
            || !can_change
            || self.schema().is_some()
            || !state.check_scripts.is_empty()
            || !asks_for_change(&state.prompt)
        {
            return false;
        }
        let answer = answer.to_lowercase().replace('’', "'");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| answer.contains(phrase));
        let is_reasoned = says(DECLINING) || answer.trim_end().ends_with('?');
        // A model that has not even looked cannot know that no change is needed.
        if is_small {
            !is_reasoned || state.progress.reminders == 0
        } else {
            says(DESCRIBING) && !is_reasoned
        }
    }
}

/// Whether a prompt orders a change, and names a file.
fn asks_for_change(prompt: &str) -> bool {
    // Attached text comes before what the user typed.
    let typed = text::tail(prompt.rsplit("</file>").next().unwrap_or(prompt), 2000).to_lowercase();
    let is_order = |sentence: &str| {
        let mut words =
            sentence.split_whitespace().skip_while(|word| POLITE_OPENINGS.contains(word));
        words.next().is_some_and(|verb| CHANGING_VERBS.contains(&verb))
    };
    let is_file_name = |word: &str| {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let has_extension = |(stem, extension): (&str, &str)| {
            !["", "e", "i"].contains(&stem)
                && (1..=5).contains(&extension.len())
                && extension.bytes().all(|byte| byte.is_ascii_lowercase())
        };
        word.rsplit_once('.').is_some_and(has_extension)
    };
    let wants_words = [
        "don't", "do not", "without ", "suggest", "explain", "show me", "plan", "summary",
        "message", "list of", "diff", "review",
    ];
    // Only a clause that sets a condition is followed by an order; other commas part a list.
    let has_order = |sentence: &str| {
        let is_conditional =
            ["in ", "if ", "when ", "for "].iter().any(|word| sentence.starts_with(word));
        let is_question = sentence.ends_with('?') && !sentence.contains(" you ");
        let main_clause =
            sentence.split_once(", ").filter(|_| is_conditional).map_or(sentence, |(_, main)| main);
        !is_question && is_order(main_clause)
    };
    typed.replace(". ", "\n").lines().map(str::trim).any(has_order)
        && (typed.split_whitespace().any(is_file_name) || typed.contains("a file"))
        && !wants_words.iter().any(|phrase| typed.contains(phrase))
}
