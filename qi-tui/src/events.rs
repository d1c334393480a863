//! What each of the engine's events does to the screen.

use std::time::Instant;

use qi::internal::terminal::{self, tty};
use qi::internal::text;
use qi::protocol::{Change, Envelope, Event, ItemId, Place, Ui};

use crate::app::App;
use crate::cards::Card;
use crate::transcript::Transcript;

impl App {
    pub fn on_event(&mut self, envelope: Envelope) {
        let had_session = self.client.state.has_session;
        let changes = self.client.take_in(&envelope);
        if !had_session && self.client.state.has_session {
            // Until now extensions could have added the theme, so its lack was no fault.
            self.load_themes();
        }
        for change in changes {
            self.change_transcript(change);
        }
        if !envelope.agent.is_main() {
            return;
        }
        match envelope.event {
            Event::AgentStart { .. } => {
                self.busy_since.get_or_insert_with(Instant::now);
            }
            Event::AgentEnd(_) => self.branch = self.surroundings.paths.git_branch(),
            Event::Idle | Event::Done { .. } | Event::Rejected { .. } if !self.client.is_busy() => {
                self.busy_since = None
            }
            Event::Ask(open) => self.ask(open),
            Event::QuestionClosed { id } => {
                self.panel.take_if(|panel| panel.id == id);
            }
            Event::Status(_) => self.follow_status(),
            Event::Draft { text } => {
                self.drafts.show_draft(&mut self.editor);
                self.editor.take_back(&text);
                self.draft_changed();
                self.mirror();
            }
            Event::Clipboard { text } => tty::write(&terminal::clipboard_sequence(&text)),
            Event::Ui { change } => self.on_ui(change),
            Event::Quit { failure } => self.exit = Some(failure.into()),
            _ => {}
        }
    }

    /// Keeps the cards in step with the items of the protocol's transcript.
    fn change_transcript(&mut self, change: Change) {
        let items = &self.client.state.transcript;
        match change {
            Change::Added(id) => {
                if let Some(card) = self.card_of(id) {
                    self.transcript.push(card, Some(id), items.is_live(id));
                }
            }
            Change::Extended(id) => {
                if let Some(item) = items.get(id) {
                    self.transcript.update(id, true, |card| card.extend_from(&item.content));
                }
            }
            Change::Updated(id) => {
                if let Some(newer) = self.card_of(id) {
                    self.transcript.update(id, items.is_live(id), |card| card.replace_with(newer));
                }
            }
            Change::Removed(id) => self.transcript.remove(id),
            Change::Cleared => self.transcript = Transcript::default(),
        }
    }

    fn card_of(&self, id: ItemId) -> Option<Card> {
        let items = &self.client.state.transcript;
        let mut card = Card::from(items.get(id)?.content.clone());
        if let Card::User(text) | Card::Answer(text) = &mut card
            && !items.is_live(id)
            && let Some(views) = &self.appearance.views
            && let Some(transformed) = views.transform(text)
        {
            *text = transformed;
        }
        Some(card)
    }

    fn on_ui(&mut self, change: Ui) {
        match change {
            Ui::Status { key, text: Some(text) } => {
                self.extras.statuses.insert(key, text);
            }
            Ui::Status { key, text: None } => {
                self.extras.statuses.remove(&key);
            }
            Ui::Title(title) => tty::write(&terminal::title_sequence(&title)),
            Ui::WorkingMessage(message) => self.extras.working_message = message,
            Ui::WorkingVisible(visible) => self.extras.working_is_hidden = !visible,
            Ui::WorkingIndicator { frames, interval_ms } => {
                self.extras.spinner_frames = frames;
                self.extras.spinner_interval_ms = interval_ms;
            }
            Ui::ThinkingLabel(label) => {
                let label = label.unwrap_or_else(|| "Thinking…".into());
                if std::mem::replace(&mut self.appearance.thinking_label, label)
                    != self.appearance.thinking_label
                {
                    self.transcript.invalidate();
                }
            }
            Ui::ToolsExpanded(expanded) => {
                if std::mem::replace(&mut self.appearance.expanded, expanded) != expanded {
                    self.transcript.invalidate();
                }
            }
            Ui::Theme(name) => {
                self.wanted_theme.name = name;
                self.apply_theme_or_warn();
            }
            Ui::Paste(text) => {
                self.editor.paste(&text::printable(&text));
                self.draft_changed();
            }
            Ui::EditorText(text) => self.set_editor_text(&text),
            Ui::View { place, key, view } => {
                self.extras.place(place, key, view);
                if place == Place::Editor {
                    self.draft_changed();
                }
            }
            Ui::Refresh => {
                self.extras.refresh();
                self.transcript.refresh();
            }
        }
        self.mirror();
    }
}
