//! What each of the engine's events does to the screen.

use std::time::Instant;

use qi::base::text;
use qi::event::{Agent, Event, Level, Place, Stop, Ui};
use qi::frontend::describe;
use qi::frontend::terminal::{self, tty};
use qi::message::{Outcome, ToolCall, ToolResult, User};
use qi::session::transcript::Passage;
use serde_json::{Value, json};

use crate::app::App;
use crate::cards::Card;
use crate::transcript::Transcript;

/// How much of a running command's output is kept.
const LIVE_OUTPUT: usize = 16 << 10;

impl App {
    pub fn on_event(&mut self, agent: &Agent, event: Event) {
        if !agent.is_main() {
            return self.on_child_event(agent, event);
        }
        match event {
            Event::AgentStart { .. } => drop(self.busy_since.get_or_insert_with(Instant::now)),
            Event::Idle if !self.engine.is_busy() => (self.busy_since, self.status) = (None, self.engine.status()),
            // What an extension adds while qi starts comes with the first transcript.
            Event::UserMessage(_) | Event::CustomEntry { .. } if !self.has_session => {}
            Event::UserMessage(user) => self.user(user),
            Event::TextDelta(piece) => self.stream(&piece, false),
            Event::ThinkingDelta(piece) => self.stream(&piece, true),
            Event::Reply { reply, .. } => {
                // An extension may have changed the words since they streamed.
                self.transcript.discard(|card| matches!(card, Card::Answer(_)));
                self.settle();
                self.answer(reply.text());
                self.status = self.engine.status();
            }
            Event::ToolStart(call) => self
                .transcript
                .push(Card::Tool { call, output: String::new(), started: Instant::now(), result: None }, true),
            Event::ToolUpdate { call_id, text: more, .. } => drop(self.transcript.update(|card| match card {
                Card::Tool { call, output, .. } if call.id == call_id => {
                    *output = text::tail(&format!("{output}{more}"), LIVE_OUTPUT).to_owned();
                    Some(true)
                }
                _ => None,
            })),
            Event::ToolEnd(ended) => drop(self.transcript.update(|card| match card {
                Card::Tool { call, result, .. } if call.id == ended.call_id => {
                    *result = Some(Box::new(ended.clone()));
                    Some(false)
                }
                _ => None,
            })),
            Event::CompactionEnd { summary, .. } => self.passage(Passage::Compaction(summary)),
            Event::CustomEntry { kind, entry } => self.passage(Passage::Custom { kind, entry }),
            Event::Error { stop: Some(Stop::Aborted), .. } => self.note("warning", "Stopped."),
            Event::Error { message, .. } | Event::Notice(Level::Error, message) => {
                self.note("error", format!("Error: {message}"))
            }
            Event::Notice(Level::Warning, text) => self.note("warning", format!("Warning: {text}")),
            Event::Notice(Level::Info, text) => self.note("muted", text),
            Event::Output(text) => self.note("", text),
            Event::Diff { name, diff } => {
                let call = ToolCall {
                    name: "diff".into(),
                    args: [("path".into(), name.into())].into_iter().collect(),
                    ..ToolCall::default()
                };
                self.passage(Passage::Tool(ToolResult::new(
                    &call,
                    Outcome { details: json!({"diff": diff}), ..Outcome::default() },
                )));
            }
            Event::AgentEnd(_) => {
                while self.transcript.update(|card| {
                    (!matches!(card, Card::Tool { call, .. } if describe::is_users_command(&call.name)))
                        .then_some(false)
                }) {}
                (self.status, self.branch) = (self.engine.status(), self.engine.config().paths.git_branch());
            }
            Event::Ask { id, question } => self.ask(id, question),
            Event::Withdraw(id) => self.panel = self.panel.take().filter(|panel| panel.id != id),
            Event::Queue { steering, follow_up } => {
                self.queue = steering
                    .into_iter()
                    .map(|text| ("steer", text))
                    .chain(follow_up.into_iter().map(|text| ("follow-up", text)))
                    .collect();
            }
            Event::SessionChanged => self.show_session(),
            Event::StatusChanged => {
                self.status = self.engine.status();
                self.follow_settings(false);
            }
            Event::Draft(text) => {
                self.drafts.show_draft(&mut self.editor);
                self.editor.take_back(&text);
                self.draft_changed();
                self.mirror();
            }
            Event::Clipboard(text) => tty::write(&terminal::clipboard_sequence(&text)),
            Event::Ui(change) => self.on_ui(change),
            Event::Quit(failure) => self.ending = Some(failure),
            other => {
                if matches!(other, Event::Retry(_) | Event::Fallback { .. }) {
                    self.transcript.discard(|card| matches!(card, Card::Answer(_) | Card::Thinking(_)));
                }
                describe::remark(&other).into_iter().for_each(|remark| self.note("warning", remark));
            }
        }
    }

    fn stream(&mut self, piece: &str, is_thinking: bool) {
        let extended = self.transcript.update(|card| match (card, is_thinking) {
            (Card::Answer(text), false) | (Card::Thinking(text), true) => {
                text.push_str(piece);
                Some(true)
            }
            _ => None,
        });
        if !extended {
            self.transcript
                .push(if is_thinking { Card::Thinking(piece.into()) } else { Card::Answer(piece.into()) }, true);
        }
    }

    fn settle(&mut self) {
        while self.transcript.update(|card| matches!(card, Card::Thinking(_)).then_some(false)) {}
    }

    fn transformed(&self, text: String) -> String {
        self.engine.surface.views.get().and_then(|views| views.transform(&text)).unwrap_or(text)
    }

    fn answer(&mut self, text: String) {
        if !text.trim().is_empty() {
            self.transcript.push(Card::Answer(self.transformed(text)), false);
        }
    }

    fn user(&mut self, user: User) {
        let text = user.text.to_string();
        let card = match (user.custom, user.injected_by) {
            (Some(custom), _) if !custom.display => return,
            (Some(custom), _) => {
                let entry = json!({"type": "message", "role": "user", "content": text, "custom_type": custom.kind, "details": custom.details});
                Card::Custom { kind: "message", name: custom.kind, entry, text }
            }
            (None, Some(source)) => Card::Custom { kind: "", name: source, entry: Value::Null, text },
            (None, None) => Card::User(self.transformed(text)),
        };
        self.transcript.push(card, false);
    }

    fn passage(&mut self, passage: Passage) {
        let card = match passage {
            Passage::User(user) => return self.user(user),
            Passage::Answer(text) => return self.answer(text),
            Passage::Thinking(text) => Card::Thinking(text),
            Passage::Compaction(text) => Card::Summary { title: "Context compacted", text },
            Passage::BranchSummary(text) => Card::Summary { title: "Summary of another branch", text },
            Passage::Custom { kind, entry } => {
                Card::Custom { kind: "entry", name: kind, text: entry["data"].to_string(), entry }
            }
            Passage::Tool(result) => {
                let ToolResult { call_id, tool, args, .. } = &result;
                let call =
                    ToolCall { id: call_id.clone(), name: tool.clone(), args: args.clone(), ..ToolCall::default() };
                Card::Tool { call, output: String::new(), started: Instant::now(), result: Some(Box::new(result)) }
            }
        };
        self.transcript.push(card, false);
    }

    fn show_session(&mut self) {
        // The first session joins the greeting and warnings that are there; a later one replaces the screen.
        if std::mem::replace(&mut self.has_session, true) {
            self.transcript = Transcript::default();
        } else {
            self.follow_settings(true);
        }
        self.status = self.engine.status();
        match self.inbox.take_transcript() {
            Ok(passages) => passages.into_iter().for_each(|passage| self.passage(passage)),
            Err(error) => self.note("error", format!("Error: {error:#}")),
        }
    }

    fn on_child_event(&mut self, child: &Agent, event: Event) {
        let (step, ended) = match event {
            Event::AgentStart { .. } => {
                return self
                    .transcript
                    .push(Card::Child { agent: child.clone(), steps: Vec::new(), ending: None }, true);
            }
            Event::ToolStart(call) => (describe::call(&call.name, &call.args, 200), None),
            Event::AgentEnd(report) => {
                let last_words = text::one_line(report.error.as_ref().unwrap_or(&report.text), 200);
                (
                    last_words,
                    Some((report.stop, format!("{}, {}", report.stop.as_str(), text::elapsed(report.elapsed)))),
                )
            }
            _ => return,
        };
        self.transcript.update(|card| match card {
            Card::Child { agent, steps, ending } if agent.run == child.run => {
                steps.push(step.clone());
                ending.clone_from(&ended);
                Some(ended.is_none())
            }
            _ => None,
        });
    }

    fn on_ui(&mut self, change: Ui) {
        match change {
            Ui::Status(key, Some(text)) => drop(self.extras.statuses.insert(key, text)),
            Ui::Status(key, None) => drop(self.extras.statuses.remove(&key)),
            Ui::Title(title) => tty::write(&terminal::title_sequence(&title)),
            Ui::WorkingMessage(message) => self.extras.working_message = message,
            Ui::WorkingVisible(visible) => self.extras.working_is_hidden = !visible,
            Ui::WorkingIndicator(frames, interval) => self.extras.indicator = (frames, interval),
            Ui::ThinkingLabel(label) => {
                let label = label.unwrap_or_else(|| "Thinking…".into());
                if std::mem::replace(&mut self.appearance.thinking_label, label) != self.appearance.thinking_label {
                    self.transcript.invalidate();
                }
            }
            Ui::ToolsExpanded(expanded) => {
                if std::mem::replace(&mut self.appearance.expanded, expanded) != expanded {
                    self.transcript.invalidate();
                }
            }
            Ui::Theme(name) => self.set_theme(&name, true),
            Ui::Paste(text) => {
                self.editor.paste(&text::printable(&text));
                self.draft_changed();
            }
            Ui::EditorText(text) => self.set_editor_text(&text),
            Ui::View(place, key, view) => {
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
        self.engine.surface.acknowledge();
        self.mirror();
    }
}
