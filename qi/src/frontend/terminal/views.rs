//! The queries about extensions' components and renderers, each with the type of its answer.

use serde_json::Value;

use crate::protocol::{Connection, KeyOutcome, Piece, Query, QueryResult, RenderKind, Rendering};

/// Each call is bounded in time, and `None` means "as if there were no extension".
#[derive(Clone)]
pub struct Views(pub(super) Connection);

impl Views {
    pub fn draw(&self, view: u64, columns: usize) -> Option<Vec<Piece>> {
        match self.0.query(Query::Draw { view, columns }) {
            QueryResult::Pieces(pieces) => Some(pieces),
            _ => None,
        }
    }

    pub fn press(&self, view: u64, key: &str, text: Option<&str>) -> Option<KeyOutcome> {
        match self.0.query(Query::Press { view, key: key.into(), text: text.map(Into::into) }) {
            QueryResult::Key(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Returns whether the editor took the text.
    pub fn set_text(&self, view: u64, text: &str) -> bool {
        matches!(self.0.query(Query::SetText { view, text: text.into() }), QueryResult::Taken)
    }

    pub fn dismiss(&self, view: u64) {
        self.0.query(Query::Dismiss { view });
    }

    pub fn render(
        &self,
        kind: RenderKind,
        name: &str,
        subject: Value,
        columns: usize,
    ) -> Option<Rendering> {
        match self.0.query(Query::Render { kind, name: name.into(), subject, columns }) {
            QueryResult::Rendering(rendering) => Some(rendering),
            _ => None,
        }
    }

    pub fn transform(&self, markdown: &str) -> Option<String> {
        match self.0.query(Query::Transform { markdown: markdown.into() }) {
            QueryResult::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns whether an extension takes the key for itself.
    pub fn intercept(&self, key: &str, text: Option<&str>) -> bool {
        matches!(
            self.0.query(Query::Intercept { key: key.into(), text: text.map(Into::into) }),
            QueryResult::Taken
        )
    }
}
