//! The file behind `transcript_path`: the conversation in the shape that hook scripts read.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::backend::engine::Engine;
use crate::base::{files, stable_hash};
use crate::message::{Block, Message};
use crate::policy::names;

#[derive(Default)]
pub struct Transcript {
    /// The file, and the messages that are in it.
    written: Mutex<(PathBuf, Vec<Arc<Message>>)>,
}

impl Transcript {
    /// Brings the file up to date. With `--no-session` nothing is saved, so there is none.
    pub fn update(&self, engine: &Engine) -> io::Result<Option<PathBuf>> {
        let (id, messages) = {
            let conversation = engine.conversation();
            if conversation.session.path().is_none() {
                return Ok(None);
            }
            (conversation.session.id().to_owned(), conversation.history.messages())
        };
        let folder = engine.config().paths.agent.join("transcripts");
        let path = folder.join(format!("{:016x}.jsonl", stable_hash(id.as_bytes())));
        let (known_path, known) = &mut *self.written.lock();
        let goes_on = *known_path == path
            && known.len() <= messages.len()
            && known.iter().zip(&messages).all(|(then, now)| Arc::ptr_eq(then, now));
        if !goes_on {
            files::create_private_dir(&folder)?;
            files::prune(&folder);
            known.clear();
        }
        let lines: String = messages[known.len()..]
            .iter()
            .map(|message| format!("{}\n", line(message, &id)))
            .collect();
        files::private()
            .create(true)
            .write(true)
            .append(goes_on)
            .truncate(!goes_on)
            .open(&path)?
            .write_all(lines.as_bytes())?;
        *known = messages;
        known_path.clone_from(&path);
        Ok(Some(path))
    }
}

fn line(message: &Message, session: &str) -> Value {
    let (role, content) = match message {
        Message::User(user) => ("user", json!(user.text.to_string())),
        Message::Assistant(reply) => ("assistant", reply.blocks.iter().filter_map(block).collect()),
        Message::Tool(result) => {
            let block = json!({
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": result.outcome.text.to_string(),
                "is_error": result.outcome.failed,
            });
            ("user", json!([block]))
        }
    };
    json!({"type": role, "sessionId": session, "message": {"role": role, "content": content}})
}

fn block(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        Block::Thinking { .. } => None,
        Block::ToolCall(call) => {
            let name = names::foreign_names(&call.name).next().unwrap_or(&call.name);
            let input = super::translation::with_foreign_names(&call.name, call.args.clone());
            Some(json!({"type": "tool_use", "id": call.id, "name": name, "input": input}))
        }
    }
}
