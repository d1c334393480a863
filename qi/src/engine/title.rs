//! Automatic names for sessions, where a person will later pick them from a list.

use super::{Job, Run};
use crate::base::text;
use crate::message::{Finish, Message};

const SYSTEM: &str = "You name conversations. Reply with a title of at most six words, in the language of the message, and nothing else.";

impl Job {
    /// Asks after the answer and not beside it, since a local server may take one request at a time.
    pub(super) fn name_session_later(&self) {
        let engine = &self.engine;
        let (id, opening) = {
            let conversation = engine.conversation();
            let first = conversation
                .history
                .items
                .iter()
                .find(|item| matches!(&*item.message, Message::User(user) if user.injected_by.is_none()));
            let session = &conversation.session;
            (
                session.id().to_owned(),
                first.filter(|_| session.name().is_none() && session.file().is_some()).map(|item| item.message.text()),
            )
        };
        let wanted = engine.mode.is_interactive()
            && engine.config().settings.auto_title
            && engine.replay.get().is_none()
            && engine.recorder.get().is_none();
        let Some(opening) =
            opening.filter(|_| wanted && engine.titled.lock().replace(id.clone()).as_ref() != Some(&id))
        else {
            return;
        };
        let job = Self { engine: engine.clone(), abort: engine.closing.child_token() };
        std::thread::spawn(move || {
            let prompt = format!(
                "Name the conversation that begins with this message:\n<message>\n{}\n</message>",
                text::shorten(&opening, 2000)
            );
            // Lists show the first words of a session that has no name, so a failure here needs no report.
            let Some(reply) =
                Run::aside(&job).ask_aside(SYSTEM, prompt).ok().filter(|reply| reply.finish == Finish::Complete)
            else {
                return;
            };
            let title = text::one_line(
                reply.text().trim().lines().next().unwrap_or_default().trim_matches(['"', '\'', '#', '*', '.', ' ']),
                60,
            );
            let status = job.engine.status();
            if !title.is_empty() && status.session == id && status.name.is_none() {
                let _ = job.engine.set_name(&title, "auto");
            }
        });
    }
}
