//! Makes a conversation fit to send to one model. The stored conversation is never changed.
//!
//! The same input always gives the same output, or the provider's cache would miss.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::quirks::Quirks;
use crate::base::{Text, stable_hash, text};
use crate::config::{Api, Model};
use crate::message::{
    Assistant, Block, Finish, Image, Message, Origin, Outcome, ToolCall, ToolResult, User,
};

/// Stands between two messages that a host will not have side by side.
const ACKNOWLEDGEMENT: &str = "Understood.";

pub fn prepare(messages: &[Arc<Message>], model: &Model, quirks: &Quirks) -> Vec<Arc<Message>> {
    let mut output = pair_calls(messages, model, quirks);
    fit_rounds(&mut output, model);
    if let Some(limit) = quirks.images_allowed() {
        keep_latest_images(&mut output, limit);
    }
    if model.compat.alternate_roles { alternate(output, model) } else { output }
}

/// Drops what is empty, and gives each call an id of its own and exactly one result.
fn pair_calls(messages: &[Arc<Message>], model: &Model, quirks: &Quirks) -> Vec<Arc<Message>> {
    let target = model.origin();
    let unsigned: HashSet<_> = quirks.unsigned.iter().map(Arc::as_ptr).collect();
    let mut used_ids = HashSet::new();
    let mut output = Vec::with_capacity(messages.len());
    for (at, message) in messages.iter().enumerate() {
        match &**message {
            Message::User(user) if user.text.is_blank() && user.images.is_empty() => {}
            Message::User(user) if !user.images.is_empty() && !model.sees_images() => {
                output.push(Arc::new(Message::User(User::new(without_images(
                    &user.text,
                    user.images.len(),
                    TEXT_ONLY,
                )))));
            }
            Message::User(_) => output.push(message.clone()),
            // A result goes out with its call, or not at all.
            Message::Tool(_) => {}
            Message::Assistant(stored) => {
                let keep_thinking = !unsigned.contains(&Arc::as_ptr(message));
                let repeated =
                    stored.calls().filter(|call| !used_ids.insert(call.id.as_str())).count();
                let keep_ids = repeated == 0
                    && (!quirks.lasting.portable_ids
                        || stored.calls().all(|call| is_portable(&call.id)));
                let fitted =
                    fit_reply(stored, at, &target, Kept { thinking: keep_thinking, ids: keep_ids });
                let reply = fitted.as_ref().unwrap_or(stored);
                if reply.blocks.iter().all(|block| matches!(block, Block::Thinking { .. })) {
                    continue;
                }
                let following = messages[at + 1..]
                    .iter()
                    .take_while(|next| !matches!(***next, Message::Assistant(_)));
                // Anthropic and Gemini want the user to speak first.
                if output.is_empty() {
                    output.push(Arc::new(Message::user("(The conversation begins here.)")));
                }
                let place = output.len();
                output.push(message.clone());
                for (stored, sent) in stored.calls().zip(reply.calls()) {
                    output.push(fit_result(following.clone(), &stored.id, sent, model));
                }
                if let Some(reply) = fitted {
                    output[place] = Arc::new(Message::Assistant(reply));
                }
            }
        }
    }
    output
}

/// What a reply keeps if it goes back to the model that wrote it.
struct Kept {
    thinking: bool,
    ids: bool,
}

/// A changed copy of the reply, or `None` if it can go as it is.
fn fit_reply(reply: &Assistant, position: usize, target: &Origin, kept: Kept) -> Option<Assistant> {
    let whole = !matches!(reply.finish, Finish::Aborted | Finish::Error);
    let own = reply.origin.as_ref() == Some(target);
    let keep_opaque = own && whole && kept.thinking;
    let is_fit = |block: &Block| match block {
        Block::Text { text, opaque } => !text.trim().is_empty() || !opaque.is_null(),
        Block::Thinking { .. } => true,
        Block::ToolCall(call) => kept.ids && is_legal_name(&call.name),
    };
    if keep_opaque && reply.blocks.iter().all(is_fit) {
        return None;
    }
    let blocks = reply.blocks.iter().filter_map(|block| match block {
        _ if keep_opaque && is_fit(block) => Some(block.clone()),
        Block::Text { text, .. } => (!text.trim().is_empty()).then(|| Block::text(text)),
        Block::ToolCall(call) if whole => Some(Block::ToolCall(ToolCall {
            id: if own && kept.ids { call.id.clone() } else { portable_id(&call.id, position) },
            name: if is_legal_name(&call.name) { call.name.clone() } else { "unknown_tool".into() },
            args: call.args.clone(),
            opaque: if keep_opaque { call.opaque.clone() } else { Value::Null },
            invalid: None,
        })),
        _ => None,
    });
    Some(Assistant { blocks: blocks.collect(), ..Assistant::default() })
}

fn fit_result<'a>(
    mut following: impl Iterator<Item = &'a Arc<Message>>,
    stored_id: &str,
    call: &ToolCall,
    model: &Model,
) -> Arc<Message> {
    let found = following.find_map(|message| match &**message {
        Message::Tool(result) if result.call_id == stored_id => Some((message, result)),
        _ => None,
    });
    let Some((message, result)) = found else {
        return Arc::new(Message::Tool(ToolResult::new(call, Outcome::interrupted())));
    };
    let outcome = &result.outcome;
    let outcome = if !outcome.images.is_empty() && !model.sees_images() {
        Outcome {
            failed: outcome.failed,
            ..Outcome::ok(without_images(&outcome.text, outcome.images.len(), TEXT_ONLY))
        }
    } else if outcome.text.is_blank() {
        Outcome { text: "(no output)".into(), ..outcome.clone() }
    } else if result.call_id != call.id || result.tool != call.name {
        Outcome {
            text: outcome.text.clone(),
            images: outcome.images.clone(),
            failed: outcome.failed,
            ..Outcome::default()
        }
    } else {
        return message.clone();
    };
    Arc::new(Message::Tool(ToolResult::new(call, outcome)))
}

const TEXT_ONLY: &str = "this model reads only text";

fn without_images(text: &str, count: usize, why: &str) -> String {
    format!("{text}\n[{} left out: {why}]", text::count(count, "image"))
}

pub fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::User(user) => &user.images,
        Message::Tool(result) => &result.outcome.images,
        Message::Assistant(_) => &[],
    }
}

/// Changes the text and images of a user's message or a result.
fn rewrite(message: &mut Arc<Message>, change: impl FnOnce(&mut Text, &mut Vec<Image>)) {
    match Arc::make_mut(message) {
        Message::User(user) => change(&mut user.text, &mut user.images),
        Message::Tool(result) => change(&mut result.outcome.text, &mut result.outcome.images),
        Message::Assistant(_) => {}
    }
}

fn keep_latest_images(messages: &mut [Arc<Message>], limit: usize) {
    let mut room = limit;
    for message in messages.iter_mut().rev() {
        let count = images_of(message).len();
        let excess = count.saturating_sub(room);
        room -= count - excess;
        if excess > 0 {
            rewrite(message, |words, images| {
                images.drain(..excess);
                *words = without_images(words, excess, "the host takes no more").into();
            });
        }
    }
}

/// Shortens the largest results of a round until it takes about a third of the window at most,
/// since compaction cannot cut inside a round.
fn fit_rounds(messages: &mut [Arc<Message>], model: &Model) {
    const SMALLEST_SHARE: usize = 200;
    let budget =
        usize::try_from(model.context_window.saturating_mul(3) / 2).unwrap_or(usize::MAX).max(4000);
    let size = |message: &Arc<Message>| {
        if let Message::Tool(result) = &**message { result.outcome.text.size() } else { 0 }
    };
    for round in messages.chunk_by_mut(|one, next| one.role() == next.role()) {
        if round.iter().map(size).sum::<usize>() <= budget {
            continue;
        }
        let mut sizes: Vec<_> = round.iter().map(size).collect();
        sizes.sort_unstable();
        // The results that are under an equal share leave the rest of it to the others.
        let mut left = budget;
        let mut share = 0;
        for (at, size) in sizes.iter().enumerate() {
            share = left / (sizes.len() - at);
            left -= share.min(*size);
        }
        let share = share.max(SMALLEST_SHARE);
        for message in round.iter_mut().filter(|message| size(message) > share) {
            rewrite(message, |words, _| {
                let note = "[Shortened, since these results together were too large. Ask for less at once.]";
                *words = format!("{}\n{note}", text::shorten(words, share)).into();
            });
        }
    }
}

/// Whether no message of the user's follows another, or a result.
pub fn alternates(messages: &[Arc<Message>], model: &Model) -> bool {
    let sends_images_as_user = model.api == Api::Completions
        && messages
            .iter()
            .any(|message| matches!(**message, Message::Tool(_)) && !images_of(message).is_empty());
    !sends_images_as_user
        && messages.windows(2).all(|pair| {
            !matches!(
                [pair[0].role(), pair[1].role()],
                ["user" | "tool", "user"] | ["assistant", "assistant"]
            )
        })
}

/// Joins the user's messages where they meet, and puts a word between any others that may not.
fn alternate(messages: Vec<Arc<Message>>, model: &Model) -> Vec<Arc<Message>> {
    let mut output: Vec<Arc<Message>> = Vec::with_capacity(messages.len());
    let mut shown = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        if model.api == Api::Completions
            && message.role() == "tool"
            && !images_of(&message).is_empty()
        {
            rewrite(&mut message, |_, images| shown.append(images));
        }
        push_in_turn(&mut output, message);
        if !shown.is_empty() && messages.peek().is_none_or(|next| next.role() != "tool") {
            let user = User {
                images: std::mem::take(&mut shown),
                ..User::new("Images from the tool results above:")
            };
            push_in_turn(&mut output, Arc::new(Message::User(user)));
        }
    }
    output
}

fn push_in_turn(output: &mut Vec<Arc<Message>>, message: Arc<Message>) {
    match (output.last_mut(), &*message) {
        (Some(last), Message::User(user)) if last.role() == "user" => {
            return rewrite(last, |words, images| {
                *words = format!("{words}\n\n{}", user.text).into();
                images.extend(user.images.iter().cloned());
            });
        }
        (Some(last), Message::User(_)) if last.role() == "tool" => {
            output.push(Arc::new(Message::Assistant(Assistant::says(ACKNOWLEDGEMENT))))
        }
        (Some(last), Message::Assistant(_)) if last.role() == "assistant" => {
            output.push(Arc::new(Message::user("Go on.")))
        }
        _ => {}
    }
    output.push(message);
}

/// Puts the system prompt into the first message, for a host that has no place for one.
pub fn open_with(messages: &mut [Arc<Message>], system: &str) {
    if let Some(first) = messages.first_mut().filter(|_| !system.is_empty()) {
        rewrite(first, |words, _| *words = format!("{system}\n\n{words}").into());
    }
}

pub fn is_portable(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// A model can make up a name that its own host then refuses to see again.
fn is_legal_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    starts_well
        && name.len() <= 64
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Nine letters and digits suit every host. The position keeps apart ids that the first host used
/// twice.
fn portable_id(id: &str, position: usize) -> String {
    const DIGITS: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let hash = stable_hash(format!("{id}@{position}").as_bytes());
    (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect()
}
