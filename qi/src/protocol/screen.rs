//! What extensions put on a front end's screen, and what they can read of it.

use serde::{Deserialize, Serialize};

/// A change that an extension asks of the screen. A front end ignores those that it has no place
/// for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub enum Ui {
    /// Shows a short text in the status line.
    Status {
        /// The name under which it is replaced or taken away.
        key: String,
        /// The text; `None` takes it away.
        text: Option<String>,
    },
    /// Sets the terminal's title.
    Title(String),
    /// Replaces the word that shows during a run.
    WorkingMessage(Option<String>),
    /// Shows or hides the line that tells of a run.
    WorkingVisible(bool),
    /// Replaces the spinner.
    WorkingIndicator {
        /// The spinner's frames.
        frames: Option<Vec<String>>,
        /// The time between two frames.
        interval_ms: Option<u64>,
    },
    /// Replaces the words that stand for hidden thinking.
    ThinkingLabel(Option<String>),
    /// Unfolds or folds the tools' output.
    ToolsExpanded(bool),
    /// Switches to the theme of this name.
    Theme(String),
    /// Inserts a text at the editor's cursor.
    Paste(String),
    /// Replaces the editor's text.
    EditorText(String),
    /// Puts a component in a place.
    View {
        /// Where it goes.
        place: Place,
        /// The name under which it is replaced or taken away.
        key: String,
        /// The number by which queries name the component; `None` takes it away.
        view: Option<u64>,
    },
    /// Has the components drawn again.
    Refresh,
}

impl Ui {
    /// Whether a front end that joins later must make this change too.
    pub(super) fn is_lasting(&self) -> bool {
        !matches!(self, Self::Paste(_) | Self::EditorText(_) | Self::Refresh)
    }

    /// Whether this change leaves nothing of an earlier one.
    pub(super) fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Status { key, .. }, Self::Status { key: old, .. }) => key == old,
            (Self::View { place, key, .. }, Self::View { place: old_place, key: old, .. }) => {
                place == old_place && key == old
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(earlier),
        }
    }
}

/// Where an extension's component goes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// It stands at the top of the screen.
    Header,
    /// It stands above the editor.
    Above,
    /// It takes the editor's place.
    Editor,
    /// It stands below the editor.
    Below,
    /// It takes the footer's place.
    Footer,
    /// It takes the keyboard until it is done.
    Modal,
}

/// What a front end shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Screen {
    /// The draft in the editor.
    pub editor_text: String,
    /// How many bytes of the draft come after the cursor.
    pub after_cursor: usize,
    /// Whether the tools' output is unfolded.
    pub tools_expanded: bool,
    /// The name of the theme in use.
    pub theme: Option<String>,
    /// The names of all themes.
    pub themes: Vec<String>,
}

/// A part of what an extension draws.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Piece {
    /// The front end renders this Markdown.
    Markdown {
        /// The source.
        markdown: String,
    },
    /// The front end draws these spans as one line.
    Line(Vec<Span>),
}

/// A run of text, with the name of a theme colour.
pub type Span = (String, Option<String>);

/// How an extension draws a transcript item.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Rendering {
    /// What it draws.
    pub pieces: Vec<Piece>,
    /// Whether that goes inside the usual card.
    pub framed: bool,
}
