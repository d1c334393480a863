//! Makes a conversation fit to send to one model. The stored conversation is never changed.
//!
//! The same input always gives the same output, or the provider's cache would miss.

use std::sync::Arc;

use serde_json::Value;

use crate::base::stable_hash;
use crate::config::Model;
use crate::message::{
    Assistant, Block, Finish, Message, Origin, Outcome, ToolCall, ToolResult, User,
};

/// `keep_thinking` is false once the host has refused a signature.
pub fn prepare(messages: &[Arc<Message>], model: &Model, keep_thinking: bool) -> Vec<Arc<Message>> {
    let target = model.origin();
    let mut output = Vec::with_capacity(messages.len());
    for (at, message) in messages.iter().enumerate() {
        match &**message {
            Message::User(user) if user.text.is_blank() && user.images.is_empty() => {}
            Message::User(user) if !user.images.is_empty() && !model.sees_images() => {
                output.push(Arc::new(Message::User(User::new(without_images(
                    &user.text,
                    user.images.len(),
                )))));
            }
            Message::User(_) => output.push(message.clone()),
            // A result goes out with its call, or not at all.
            Message::Tool(_) => {}
            Message::Assistant(stored) => {
                let fitted = fit_reply(stored, at, &target, keep_thinking);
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

/// A changed copy of the reply, or `None` if it can go as it is.
fn fit_reply(
    reply: &Assistant,
    position: usize,
    target: &Origin,
    keep_thinking: bool,
) -> Option<Assistant> {
    let whole = !matches!(reply.finish, Finish::Aborted | Finish::Error);
    let own = reply.origin.as_ref() == Some(target);
    let keep_opaque = own && whole && keep_thinking;
    let is_fit = |block: &Block| match block {
        Block::Text { text, opaque } => !text.trim().is_empty() || !opaque.is_null(),
        Block::Thinking { .. } => true,
        Block::ToolCall(call) => is_legal_name(&call.name),
    };
    if keep_opaque && reply.blocks.iter().all(is_fit) {
        return None;
    }
    let blocks = reply.blocks.iter().filter_map(|block| match block {
        _ if keep_opaque && is_fit(block) => Some(block.clone()),
        Block::Text { text, .. } => (!text.trim().is_empty()).then(|| Block::text(text)),
        Block::ToolCall(call) if whole => Some(Block::ToolCall(ToolCall {
            id: if own { call.id.clone() } else { portable_id(&call.id, position) },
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
            ..Outcome::ok(without_images(&outcome.text, outcome.images.len()))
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

fn without_images(text: &str, count: usize) -> String {
    format!(
        "{text}\n[{} left out: this model reads only text]",
        crate::base::text::count(count, "image")
    )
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
