//! All that a front end needs to draw a session, and how each event changes that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Agent, Change, Event, KeyHelp, OpenQuestion, Queue, Transcript, Ui, Usage};

/// The state of a session. Applying each later event keeps it equal to the engine's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Snapshot {
    /// The session, its model and its cost.
    pub status: Status,
    /// The conversation so far, with what is still streaming or running.
    pub transcript: Transcript,
    /// The messages that wait for the run.
    pub queue: Queue,
    /// The questions that wait for an answer.
    pub questions: Vec<OpenQuestion>,
    /// The changes that extensions have made to the screen and that still hold.
    pub screen: Vec<Ui>,
    /// Whether a session has opened yet.
    pub has_session: bool,
    /// Whether the engine has any work, be it a run, a command or its start.
    pub is_busy: bool,
    /// Whether the main run is under way.
    pub is_running: bool,
}

impl Snapshot {
    /// Takes an event in, and returns what it did to the transcript.
    pub fn apply(&mut self, agent: &Agent, event: &Event) -> Vec<Change> {
        match event {
            Event::Status(status) => self.status = Status::clone(status),
            Event::Queue(queue) => self.queue = queue.clone(),
            Event::Ask(question) => self.questions.push(question.clone()),
            Event::QuestionClosed { id } => self.questions.retain(|open| open.id != *id),
            Event::Busy => self.is_busy = true,
            Event::Idle => self.is_busy = false,
            Event::AgentStart { .. } if agent.is_main() => self.is_running = true,
            Event::AgentEnd(_) if agent.is_main() => self.is_running = false,
            Event::Ui { change } if change.is_lasting() => {
                self.screen.retain(|earlier| !change.replaces(earlier));
                self.screen.push(change.clone());
            }
            // What an extension adds while qi starts comes with the session's transcript.
            Event::UserMessage(_) | Event::CustomEntry { .. } if !self.has_session => {
                return Vec::new();
            }
            // The first session joins the warnings of the start, where a later one replaces all.
            Event::SessionChanged(transcript) if !self.has_session => {
                self.has_session = true;
                return self.transcript.append(transcript);
            }
            _ => {}
        }
        self.transcript.apply(agent, event)
    }
}

/// What a status line shows, and what else a front end needs to know of its engine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    /// The session's id.
    pub session: String,
    /// The session's name.
    pub name: Option<String>,
    /// Whether the session has a file yet.
    pub is_saved: bool,
    /// Whether the session lives in memory only, as under `--no-session`.
    pub is_temporary: bool,
    /// The model in use.
    pub model: Option<ModelInfo>,
    /// The thinking level; `None` for a model that does not think.
    pub thinking: Option<String>,
    /// What the session has spent.
    pub usage: Usage,
    /// The size of the context.
    pub context_tokens: u64,
    /// The settings that concern a front end.
    pub preferences: Preferences,
    /// The names under which extensions want their tools drawn.
    pub tool_labels: BTreeMap<String, String>,
    /// The keys that extensions have bound.
    pub shortcuts: Vec<KeyHelp>,
    /// Whether any extension could answer a query for a component, a rendering or a key.
    pub has_views: bool,
}

impl Status {
    /// The name under which a tool is drawn.
    pub fn label<'a>(&'a self, tool: &'a str) -> &'a str {
        self.tool_labels.get(tool).map_or(tool, String::as_str)
    }
}

/// A model, as a status line shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelInfo {
    /// Its name, as `provider/id`.
    pub name: String,
    /// Its id at its provider.
    pub id: String,
    /// The size of its window.
    pub context_window: u64,
    /// The thinking levels that it has.
    pub thinking_levels: Vec<String>,
}

/// The settings that concern a front end. docs/settings.md describes each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Preferences {
    /// This grows each time that the configuration is read, when a front end should read its own
    /// files again.
    pub revision: u64,
    /// The setting `theme`.
    pub theme: String,
    /// The files and folders in which to look for themes.
    pub theme_paths: Vec<PathBuf>,
    /// The setting `tuiMode`.
    pub tui_mode: String,
    /// The setting `doubleEscapeAction`.
    pub double_escape_action: String,
    /// The setting `hideThinkingBlock`.
    pub hide_thinking_block: bool,
    /// The setting `quietStartup`.
    pub quiet_startup: bool,
    /// The setting `editorPaddingX`.
    pub editor_padding_x: u16,
    /// The setting `outputPad`.
    pub output_pad: u16,
    /// The setting `autocompleteMaxVisible`.
    pub autocomplete_max_visible: u16,
    /// The setting `screenReader`.
    pub screen_reader: bool,
    /// The setting `escapeTimeoutMs`.
    pub escape_timeout_ms: Option<u64>,
}
