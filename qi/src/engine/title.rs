//! Automatic names for sessions, where a person will later pick them from a list.

use super::{Conversation, Job, Run};
use crate::base::{Text, spawn_named, text};
use crate::message::{Finish, Message};

const SYSTEM: &str = "You name conversations. Reply with a title of at most six words, in the \
                      language of the message, and nothing else.";

impl Job {
    /// Asks after the answer and not beside it, since a local server may take one request at a
    /// time.
    pub(super) fn name_session_later(&self) {
        let engine = &self.engine;
        let is_wanted = engine.capabilities.has_keyboard
            && engine.config().settings.auto_title
            && !engine.models.has_recording();
        if !is_wanted {
            return;
        }
        let Some(opening) = engine.conversation().opening_without_name() else { return };
        let session = engine.session_id();
        if !engine.main.begin_title(&session) {
            return;
        }
        let job = Self { engine: engine.clone(), abort: engine.work.closing().child_token() };
        spawn_named("title", move || {
            // Lists show the first words of a session that has no name, so a failure here needs no
            // report.
            let Some(title) = job.request_title(&opening) else { return };
            let status = job.engine.status();
            if status.session == session && status.name.is_none() {
                let _ = job.engine.set_name(&title, "auto");
            }
        });
    }

    fn request_title(&self, opening: &str) -> Option<String> {
        let opening = text::shorten(opening, 2000);
        let prompt = format!(
            "Name the conversation that begins with this \
             message:\n<message>\n{opening}\n</message>"
        );
        let reply = Run::aside(self).side_request(SYSTEM, prompt).ok()?;
        let title = text::one_line(
            reply.text().trim().lines().next()?.trim_matches(['"', '\'', '#', '*', '.', ' ']),
            60,
        );
        (reply.finish == Finish::Complete && !title.is_empty()).then_some(title)
    }
}

impl Conversation {
    /// The user's first message, if the session is saved and has no name yet.
    fn opening_without_name(&self) -> Option<Text> {
        if self.session.name().is_some() || self.session.file().is_none() {
            return None;
        }
        self.history.items.iter().find_map(|item| match &*item.message {
            Message::User(user) if user.injected_by.is_none() => Some(user.text.clone()),
            _ => None,
        })
    }
}
