//! Finding what to change in a request that a host has refused.
//!
//! A cure applies only if it changes what is sent, so the same request is never tried twice.

use std::collections::HashSet;
use std::sync::Arc;

use super::quirks::Quirks;
use super::{Fault, ModelError, Request, history};
use crate::config::{Api, ReasoningReplay};
use crate::message::{Block, Message};

/// Below this a turn is of little use, and the input has to shrink instead.
const SMALLEST_CAP: u64 = 1024;

/// The fields that a request works without, by their path in the body.
pub const OPTIONAL_FIELDS: &[&str] = &[
    "stream_options",
    "prompt_cache_key",
    "cache_control",
    "system.cache_control",
    "session_id",
    "store",
    "include",
    "tool_choice",
    "tool_stream",
    "reasoning.summary",
    "thinking.block_binding",
    "thinking.display",
    "thinking.clear_thinking",
    "tools.strict",
    "tools.eager_input_streaming",
];

const CAP_WORDS: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
    "output tokens",
    "completion tokens",
    "in the completion",
    "in the output",
    "can only afford",
];
const BEFORE_CAP: &[&str] = &[
    "can only afford",
    "at most",
    "less than or equal to",
    "<=",
    "maximum allowed is",
    "maximum value is",
    "maximum of",
    "maximum is",
    "[1,",
    "up to",
    "model limit of",
    "(inclusive) to",
    "> ",
];
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is",
    "maximum context length of",
    "context length is only",
    "\"n_ctx\":",
    "context size (",
    "context length (",
    "context length of",
    "context window of",
    "context window is",
    "maximum prompt length is",
    "tokens allowed (",
    "token limit:",
    "limit of",
    "max_model_len is",
    "must be <=",
    "max input tokens=",
    "[1,",
    "> ",
];
const ROLE_WORDS: &[&str] = &[
    "alternat",
    "after role",
    "after a tool",
    "after tool",
    "consecutive",
    "successive",
    "role order",
    "order of role",
    "unexpected role",
    "expected last role",
    "message order",
];
const ID_WORDS: &[&str] =
    &["tool call id", "tool_call_id", "tool_use.id", "call_id", "tool_use` id"];
const SIGNATURE_WORDS: &[&str] = &[
    "invalid `signature`",
    "encrypted content",
    "without its required",
    "thought signature",
    "thought_signature",
    "cannot be modified",
];
const REPLAY_FIELDS: &[&str] = &[
    "reasoning_content",
    "reasoning_details",
    "reasoning_text",
    "thinking_blocks",
    ".reasoning",
    "'reasoning'",
    "\"reasoning\\\"",
];
const SCHEMA_WORDS: &[&str] = &[
    "response_format",
    "json_schema",
    "text.format",
    "output_config.format",
    "response_json_schema",
    "mime type",
];
const TOOL_SCHEMA_WORDS: &[&str] = &[
    "input_schema",
    "function.parameters",
    "schema for function",
    "function_declarations",
    "tools.",
    "tools[",
    "tool schema",
    "anyof",
    "oneof",
    "allof",
    "$ref",
    "json schema conversion",
];
const THINKING_WORDS: &[&str] = &["reasoning", "thinking", "effort"];
const BYTE_WORDS: &[&str] =
    &["bytes", " mb", "mib", "payload", "entity too large", "request_too_large", "request size"];

/// A request that has been refused, as it was sent.
pub struct Refusal<'a> {
    pub error: &'a ModelError,
    pub sent: &'a Request<'a>,
    /// The conversation before it was made fit to send.
    pub stored: &'a [Arc<Message>],
    /// Which of the optional fields the body had.
    pub fields: &'a [&'static str],
}

/// Changes `quirks` so that the next try may work, and says in a few words how.
pub fn find(refusal: &Refusal<'_>, quirks: &mut Quirks) -> Option<String> {
    let error = refusal.error;
    if error.said.is_empty()
        || matches!(error.fault, Fault::Aborted | Fault::Policy | Fault::BadKey | Fault::NotAStream)
    {
        return None;
    }
    if let Some(cure) = refusal.lower_cap(quirks).or_else(|| refusal.drop_images(quirks)) {
        return Some(cure);
    }
    // A chat template's complaint comes as a server's error.
    let is_complaint = matches!(error.status, None | Some(400 | 422 | 500));
    if is_complaint && let Some(cure) = refusal.mend_roles(quirks) {
        return Some(cure);
    }
    if !matches!(error.status, None | Some(400 | 422)) || error.fault != Fault::Fatal {
        return None;
    }
    refusal
        .drop_signatures(quirks)
        .or_else(|| refusal.change_replay(quirks))
        .or_else(|| refusal.drop_field(quirks))
        .or_else(|| refusal.simplify_schemas(quirks))
        .or_else(|| refusal.drop_thinking(quirks))
        .or_else(|| refusal.mend_history(quirks))
}

/// The first number that closely follows one of the phrases, the earlier phrases first.
fn number_after(text: &str, phrases: &[&str]) -> Option<u64> {
    phrases.iter().find_map(|phrase| {
        let rest = text.split_once(phrase)?.1.trim_start_matches([' ', '(', ':', '`', '=']);
        let length = rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len());
        rest[..length].replace(',', "").parse().ok()
    })
}

impl Refusal<'_> {
    fn says(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.error.said.contains(word))
    }

    /// The window that the host names, if it is less than qi had thought.
    pub fn named_window(&self) -> Option<u64> {
        let is_in_tokens = !self.says(BYTE_WORDS);
        let window = number_after(&self.error.said, BEFORE_WINDOW).filter(|_| is_in_tokens)?;
        (1000..self.sent.model.context_window).contains(&window).then_some(window)
    }

    /// Whether an error in words that qi does not know is about the size of the request all the
    /// same.
    pub fn looks_like_overflow(&self) -> bool {
        let sent = self.sent;
        let is_unexplained =
            self.error.fault == Fault::Fatal && matches!(self.error.status, None | Some(400 | 422));
        let is_about_size = self
            .says(&["token", "context", "length", "size", "prompt", "input", "request"])
            && self.says(&[
                "exceed",
                "too long",
                "too large",
                "too many",
                "too big",
                "longer than",
                "larger than",
                "over the",
                "overflow",
                "not fit",
                "must be <=",
            ])
            && !self.says(&["image", "tool", "rate", "quota"]);
        let is_nearly_full = sent.tokens > sent.model.context_window / 10 * 6;
        is_unexplained && (is_nearly_full || (is_about_size && sent.messages.len() > 1))
    }

    fn lower_cap(&self, quirks: &mut Quirks) -> Option<String> {
        let said = &self.error.said;
        let Request { max_tokens: asked, tokens, .. } = *self.sent;
        let input = tokens + tokens / 4;
        let fits = |cap: &u64| (SMALLEST_CAP..asked).contains(cap);
        let allowance = number_after(said, &["limit "])
            .filter(|_| self.says(&["request too large"]) && self.says(&["per min"]));
        let cap = if let Some(allowance) = allowance {
            let cap = Some(allowance.saturating_sub(input)).filter(fits)?;
            quirks.lasting.token_allowance = Some(allowance);
            cap
        } else if self.error.fault == Fault::ContextFull || self.says(&["context"]) {
            // The host's own count of the input is what it was asked for, less the cap.
            let counted = number_after(
                said,
                &["requested about", "requested:", "you requested", "requested a total of"],
            );
            let counted = counted.and_then(|all| all.checked_sub(asked)).or_else(|| {
                number_after(said, &["request has", "context limit:", "prompt contains at least"])
            });
            let named = number_after(said, BEFORE_WINDOW).filter(|window| *window >= 1000);
            let window =
                named.or(self.says(CAP_WORDS).then_some(self.sent.model.context_window))?;
            let is_evident =
                self.says(CAP_WORDS) || counted.is_some() || self.sent.messages.len() == 1;
            let room = window.saturating_sub(counted.map_or(input, |counted| counted + 256));
            let cap = Some(if named.is_none() { room.min(asked / 2) } else { room })
                .filter(|cap| is_evident && fits(cap))?;
            quirks.window = self.named_window().or(quirks.window);
            quirks.output_cap = Some(cap);
            cap
        } else if self.says(CAP_WORDS)
            && !self.says(&[
                "unsupported",
                "not supported",
                "unrecognized",
                "unknown",
                "not permitted",
                "budget_tokens",
            ])
        {
            let named = number_after(said, BEFORE_CAP)
                .map(|cap| cap - u64::from(self.says(&["(exclusive)"]) && cap > 0));
            if self.error.status == Some(402) {
                // The balance falls with each request, so half of it is left for the next.
                let cap = named.filter(fits)?;
                *quirks.output_cap.insert((cap / 2).max(SMALLEST_CAP))
            } else if self.error.fault == Fault::Fatal {
                *quirks.lasting.output_cap.insert(
                    named
                        .filter(|cap| (16..asked).contains(cap))
                        .or(Some(asked / 2).filter(fits))?,
                )
            } else {
                return None;
            }
        } else {
            return None;
        };
        Some(format!("with an output cap of {cap} tokens"))
    }

    fn drop_images(&self, quirks: &mut Quirks) -> Option<String> {
        let count: usize =
            self.sent.messages.iter().map(|message| history::images_of(message).len()).sum();
        let is_refused = matches!(self.error.fault, Fault::Fatal | Fault::ContextFull)
            || self.says(&["not supported"]);
        let is_about_bytes = self.error.status == Some(413) || self.says(BYTE_WORDS);
        if count == 0
            || !is_refused
            || !(is_about_bytes || self.says(&["image", "multimodal", "vision"]))
        {
            return None;
        }
        let named = number_after(
            &self.error.said,
            &[
                "at most",
                "maximum of",
                "up to",
                "more than",
                "maximum is",
                "limit of",
                "max ",
                "> ",
            ],
        );
        let kept = match named
            .map(|limit| limit as usize)
            .filter(|limit| *limit < count && !is_about_bytes)
        {
            Some(limit) => *quirks.lasting.image_limit.insert(limit),
            None if self.says(&["not support", "unsupported", "no endpoints"]) => {
                *quirks.image_limit.insert(0)
            }
            None => *quirks.image_limit.insert(count / 2),
        };
        Some(if kept == 0 {
            "without images".into()
        } else {
            format!("with only the latest {}", crate::base::text::count(kept, "image"))
        })
    }

    fn mend_roles(&self, quirks: &mut Quirks) -> Option<String> {
        if self.says(&["system role", "system message", "developer instruction"])
            && !self.sent.system.is_empty()
        {
            quirks.lasting.no_system_role = true;
            return Some("with the system prompt in the first message".into());
        }
        let is_cured =
            self.says(ROLE_WORDS) && !history::alternates(self.sent.messages, self.sent.model);
        quirks.lasting.alternate_roles |= is_cured;
        is_cured.then(|| "with the roles taking turns".into())
    }

    fn drop_signatures(&self, quirks: &mut Quirks) -> Option<String> {
        if !self.says(SIGNATURE_WORDS) || !self.sends_thinking() {
            return None;
        }
        let replies =
            self.stored.iter().filter(|message| matches!(***message, Message::Assistant(_)));
        quirks.unsigned = replies.cloned().collect();
        Some("without earlier thinking".into())
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sent.messages.iter().flat_map(|message| {
            if let Message::Assistant(reply) = &**message { &reply.blocks[..] } else { &[] }
        })
    }

    fn sends_thinking(&self) -> bool {
        self.blocks().any(|block| match block {
            Block::Thinking { .. } => true,
            Block::Text { opaque, .. } => !opaque.is_null(),
            Block::ToolCall(call) => !call.opaque.is_null(),
        })
    }

    fn replays_reasoning(&self) -> bool {
        self.sent.model.api == Api::Completions
            && match self.sent.model.compat.reasoning_replay {
                ReasoningReplay::Never => false,
                ReasoningReplay::Always => self.blocks().next().is_some(),
                ReasoningReplay::AsReceived => {
                    self.blocks().any(|block| matches!(block, Block::Thinking { .. }))
                }
            }
    }

    fn change_replay(&self, quirks: &mut Quirks) -> Option<String> {
        if !self.says(REPLAY_FIELDS)
            || quirks.lasting.reasoning_replay.is_some()
            || self.sent.model.api != Api::Completions
        {
            return None;
        }
        if self.says(&["missing", "must be passed", "is required"]) {
            quirks.lasting.reasoning_replay = Some(ReasoningReplay::Always);
            return Some("with reasoning in every earlier reply".into());
        }
        self.replays_reasoning().then(|| {
            quirks.lasting.reasoning_replay = Some(ReasoningReplay::Never);
            "without earlier reasoning".into()
        })
    }

    fn drop_field(&self, quirks: &mut Quirks) -> Option<String> {
        let said = &self.error.said;
        let words: HashSet<_> = said.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = |field: &&&str| {
            let name = field.rsplit('.').next().unwrap_or_default();
            // An everyday word counts only where it is quoted, or part of a path.
            let is_quoted =
                || ["'", "`", "\"", "."].iter().any(|mark| said.contains(&format!("{mark}{name}")));
            (words.contains(name)
                && (name.contains('_') || is_quoted() || said.contains(&format!(": {name}"))))
                || (name == "summary" && words.contains("summaries"))
                || (name == "stream_options" && words.contains("include_usage"))
        };
        if let Some(field) = self.fields.iter().find(is_named) {
            let field = field.trim_start_matches("system.");
            quirks.lasting.omitted.push(field.into());
            return Some(format!("without `{field}`"));
        }
        let compat = &self.sent.model.compat;
        let field = if self.sent.model.api == Api::Responses {
            "max_output_tokens"
        } else {
            &compat.max_tokens_field
        };
        if !words.contains(field)
            || quirks.omits(field)
            || !self.says(&[
                "unsupported",
                "not supported",
                "unrecognized",
                "unknown",
                "not permitted",
            ])
        {
            return None;
        }
        match self.sent.model.api {
            Api::Completions if quirks.lasting.max_tokens_field.is_none() => {
                let other =
                    if field == "max_tokens" { "max_completion_tokens" } else { "max_tokens" };
                quirks.lasting.max_tokens_field = Some(other.into());
                Some(format!("with `{other}`"))
            }
            Api::Completions | Api::Responses => {
                quirks.lasting.omitted.push(field.into());
                Some(format!("without `{field}`"))
            }
            Api::Anthropic | Api::Google => None,
        }
    }

    fn simplify_schemas(&self, quirks: &mut Quirks) -> Option<String> {
        if self.sent.schema.is_some() && self.says(SCHEMA_WORDS) {
            quirks.no_output_schema = true;
            return Some("without the output schema".into());
        }
        let is_intricate = |tool: &&crate::message::ToolSpec| {
            super::schemas::plain(&tool.parameters) != tool.parameters
        };
        let is_cured = self.says(TOOL_SCHEMA_WORDS)
            && !quirks.lasting.plain_schemas
            && self.sent.tools.iter().any(is_intricate);
        quirks.lasting.plain_schemas |= is_cured;
        is_cured.then(|| "with simpler schemas for the tools".into())
    }

    /// Only this level is given up. A summary asks for `off`, which says nothing of the others.
    fn drop_thinking(&self, quirks: &mut Quirks) -> Option<String> {
        quirks
            .lasting
            .refused_levels
            .push(self.sent.thinking.filter(|_| self.says(THINKING_WORDS))?);
        Some("without the thinking parameter".into())
    }

    /// The last resort is a history in the plainest form, which every host takes.
    fn mend_history(&self, quirks: &mut Quirks) -> Option<String> {
        let has_own_ids = self
            .blocks()
            .any(|block| matches!(block, Block::ToolCall(call) if !history::is_portable(&call.id)));
        if self.says(ID_WORDS) && has_own_ids {
            quirks.lasting.portable_ids = true;
            return Some("with plain ids for the calls".into());
        }
        if self.says(THINKING_WORDS) && self.sends_thinking() {
            let replies =
                self.stored.iter().filter(|message| matches!(***message, Message::Assistant(_)));
            quirks.unsigned = replies.cloned().collect();
            return Some("without earlier thinking".into());
        }
        let is_about_history =
            self.says(&["message", "role", "turn", "conversation", "template", "parameter"]);
        let is_cured =
            is_about_history && !history::alternates(self.sent.messages, self.sent.model);
        quirks.lasting.alternate_roles |= is_cured;
        is_cured.then(|| "with the roles taking turns".into())
    }
}
