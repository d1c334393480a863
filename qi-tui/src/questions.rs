//! Who has the keyboard when a question comes while the user is typing.

use qi::internal::terminal::keys::Input;
use qi::protocol::{Command, Form, OpenQuestion, Place};

use crate::app::App;
use crate::panel::{Outcome, Panel};

impl App {
    pub fn ask(&mut self, OpenQuestion { id, question }: OpenQuestion) {
        // A secret that landed in the editor would go to the model.
        if matches!(question.form, Form::Input { secret: true, .. }) {
            self.turn_to_question();
        }
        self.panel = Some(Panel::new(id, question));
        self.hold_question();
    }

    pub fn turn_to_question(&mut self) {
        self.is_composing = false;
        self.end_search();
    }

    pub fn has_question(&self) -> bool {
        self.panel.is_some() || self.extras.view(Place::Modal).is_some()
    }

    /// Whether keys are on their way to a message or a search. A question that took them could be
    /// answered by chance.
    pub fn is_typing(&self) -> bool {
        self.is_composing || self.search.is_some()
    }

    /// Keeps the Enter after a message from answering the question that came during it.
    fn hold_question(&mut self) {
        if self.is_typing()
            && let Some(panel) = &mut self.panel
        {
            panel.disarm();
        }
    }

    pub fn in_panel(&mut self, input: &Input) {
        let Some(panel) = &mut self.panel else { return };
        match panel.handle(input, &self.keymap) {
            Outcome::Open => {}
            Outcome::Settled(answer) => {
                self.client.send(Command::Answer { question: panel.id, answer });
                self.panel = None;
                self.await_next_question();
            }
            Outcome::Stray(text) => self.begin_message(&text),
        }
    }

    /// Text that a question had no use for goes to the editor, and the keyboard follows it.
    pub fn begin_message(&mut self, text: &str) {
        self.editor.paste(text);
        self.draft_changed();
        self.is_composing = true;
        self.hold_question();
    }
}
