//! What a front end can ask an engine, and get an answer to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Choice, Piece, Rendering, Snapshot, Status};

/// A request that changes nothing in the conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Query {
    /// Asks for the state as a listener that joined now would get it.
    Snapshot {},
    /// Asks for the status as it is at this moment.
    Status {},
    /// Asks for the slash commands and models that can be chosen.
    Offer {},
    /// Asks what could follow a text.
    Complete {
        /// The text up to the cursor.
        before: String,
        /// Where to look for files.
        reach: Reach,
    },
    /// Asks for a text with its secrets masked.
    Mask {
        /// The text.
        text: String,
    },
    /// Has an extension's component draw itself.
    Draw {
        /// The component's number.
        view: u64,
        /// The width to draw in.
        columns: usize,
    },
    /// Gives a key to a component.
    Press {
        /// The component's number.
        view: u64,
        /// The key's name.
        key: String,
        /// What the key types or pastes.
        text: Option<String>,
    },
    /// Gives the draft to a component that stands in for the editor.
    SetText {
        /// The component's number.
        view: u64,
        /// The draft.
        text: String,
    },
    /// Takes a modal component away without a result.
    Dismiss {
        /// The component's number.
        view: u64,
    },
    /// Asks whether an extension draws an item its own way.
    Render {
        /// What kind of thing the item is.
        kind: RenderKind,
        /// The tool's name, or the custom type.
        name: String,
        /// The arguments, the result or the entry.
        subject: Value,
        /// The width to draw in.
        columns: usize,
    },
    /// Lets extensions change Markdown before it is drawn.
    Transform {
        /// The source.
        markdown: String,
    },
    /// Asks whether an extension takes a key for itself.
    Intercept {
        /// The key's name.
        key: String,
        /// What the key types or pastes.
        text: Option<String>,
    },
}

/// Where a completion looks for files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Any word completes to the entries of one folder, as in a shell.
    Folder,
    /// A word after `@` completes to any file of the project, which can take a second.
    Tree,
}

/// The kinds of thing that an extension can draw its own way.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RenderKind {
    /// It is a tool call.
    Call,
    /// It is a tool's result.
    Result,
    /// It is an extension's entry in the session.
    Entry,
    /// It is an extension's message.
    Message,
}

/// The result of a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum QueryResult {
    /// No extension offers this, or none answered in time.
    Nothing,
    /// The component took the text, or the extension took the key.
    Taken,
    /// This answers `snapshot`.
    Snapshot(Box<Snapshot>),
    /// This answers `status`.
    Status(Box<Status>),
    /// This answers `offer`.
    Offer(Offer),
    /// This answers `complete`.
    Completions(Completions),
    /// This answers `mask` and `transform`.
    Text(String),
    /// This answers `draw`.
    Pieces(Vec<Piece>),
    /// This answers `press`.
    Key(KeyOutcome),
    /// This answers `render`.
    Rendering(Rendering),
}

/// What a user can choose in a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Offer {
    /// The slash commands, with skills and templates.
    pub commands: Vec<CommandInfo>,
    /// The models to switch between, as `provider/id`.
    pub models: Vec<String>,
    /// Why the current model cannot be used, if its provider has no key.
    pub missing_key: Option<String>,
}

/// A slash command.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CommandInfo {
    /// Its name, without the slash.
    pub name: String,
    /// How its arguments are written.
    pub usage: String,
    /// What it does.
    pub description: String,
    /// Whether it is one of qi's own.
    pub is_built_in: bool,
}

/// What could follow a text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Completions {
    /// A choice's value replaces the text from this byte to the cursor.
    pub start: usize,
    /// The choices, best first.
    pub choices: Vec<Choice>,
}

/// What a component did with a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KeyOutcome {
    /// Whether it had a use for the key.
    pub handled: bool,
    /// An editor's text after the key.
    pub text: Option<String>,
}
