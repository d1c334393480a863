//! Python's components and renderers, for a front end that must never wait long.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::link::{Link, Wait};
use crate::backend::engine::Job;
use crate::backend::engine::ui::Views;
use crate::protocol::{Choice, KeyOutcome, Piece, RenderKind, Rendering};

const PATIENCE: Duration = Duration::from_millis(500);

pub struct PythonViews(pub Arc<Link>);

/// Reads a list of `{value, label, description}`.
pub fn choices(list: Option<Value>) -> Vec<Choice> {
    let field = |item: &Value, key: &str| item[key].as_str().unwrap_or_default().to_owned();
    let items = list.iter().filter_map(Value::as_array).flatten();
    items
        .map(|item| {
            Choice::new(field(item, "value"), field(item, "label"), field(item, "description"))
        })
        .collect()
}

impl PythonViews {
    fn ask<T: DeserializeOwned>(&self, op: &str, data: Value) -> Option<T> {
        (!self.0.is_stuck()).then(|| self.insist(op, data))?
    }

    /// Python gets the request even if it is too busy to answer in time.
    fn insist<T: DeserializeOwned>(&self, op: &str, data: Value) -> Option<T> {
        let wait = Wait { limit: Some(PATIENCE), ..Wait::default() };
        serde_json::from_value(self.0.ask_and(op, data, &self.0.engine().job().abort, wait).ok()?)
            .ok()
    }

    fn offers(&self, what: &str) -> bool {
        self.0.offers.lock().contains(what)
    }
}

impl Views for PythonViews {
    fn draw(&self, view: u64, columns: usize) -> Option<Vec<Piece>> {
        self.ask("draw", json!({"view": view, "width": columns}))
    }

    fn press(&self, view: u64, key: &str, text: Option<&str>) -> Option<KeyOutcome> {
        self.ask("press", json!({"view": view, "key": key, "text": text}))
    }

    fn set_text(&self, view: u64, text: &str) -> bool {
        self.ask::<()>("set_text", json!({"view": view, "text": text})).is_some()
    }

    fn dismiss(&self, view: u64) {
        self.insist::<()>("dismiss", json!({"view": view}));
    }

    fn render(
        &self,
        kind: RenderKind,
        name: &str,
        subject: Value,
        columns: usize,
    ) -> Option<Rendering> {
        if !self.offers(&format!("{}:{name}", crate::base::text::plain(&json!(kind)))) {
            return None;
        }
        self.ask(
            "render",
            json!({"kind": kind, "name": name, "subject": subject, "width": columns}),
        )
    }

    fn transform(&self, markdown: &str) -> Option<String> {
        self.offers("markdown").then(|| self.ask("transform", json!({"text": markdown})))?
    }

    fn intercept(&self, key: &str, text: Option<&str>) -> bool {
        self.offers("input")
            && self.ask("intercept", json!({"key": key, "text": text})) == Some(true)
    }

    fn suggest(&self, job: &Job, text: &str, cursor: usize) -> Vec<Choice> {
        let request = || json!({"text": text, "cursor": text[..cursor].chars().count()});
        choices(
            self.offers("autocomplete")
                .then(|| self.0.ask("suggest", request(), &job.abort).ok())
                .flatten(),
        )
    }
}
