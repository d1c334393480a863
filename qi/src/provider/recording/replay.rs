//! A recording in the place of the model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::places::{self, Places};
use super::{Asked, Exchange, FILE_LIMIT, FORMAT, MARK, asked};
use crate::base::Abort;
use crate::base::{diff, files, text};
use crate::config::{Config, Model};
use crate::message::{Assistant, Block, Usage};
use crate::provider::{Delta, Fault, ModelError, ModelSource, Observer, Request};

pub struct Replay {
    pub model: Arc<Model>,
    /// The prompt that the recorded run began with.
    pub prompt: Option<String>,
    places: Places,
    /// The exchanges not used yet, each with its line in the file.
    exchanges: Mutex<Vec<(usize, Exchange)>>,
}

impl Replay {
    pub fn load(config: &Config, path: &Path) -> Result<Self> {
        let bytes = files::read_bytes(path, FILE_LIMIT)
            .with_context(|| format!("cannot read the recording {}", path.display()))?;
        let source = text::decode(&bytes);
        let places = Places::new(config);
        let mut lines = (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty());
        let header: Value =
            lines.next().and_then(|(_, line)| line.parse().ok()).unwrap_or_default();
        ensure!(
            header["type"] == MARK,
            "{} is not a recording; make one with --record",
            path.display()
        );
        ensure!(
            header["version"].as_u64().is_some_and(|version| version <= FORMAT),
            "{} needs a newer qi",
            path.display()
        );
        let model = Model {
            provider: header["provider"].as_str().unwrap_or("replay").into(),
            ..crate::config::document::typed(&header["model"])?
        };
        let mut exchanges = Vec::new();
        let mut systems = HashMap::new();
        for (number, line) in lines {
            let parsed = line.parse().and_then(|mut json: Value| {
                if let Some(blocks) = json.get_mut("blocks") {
                    places::map_strings(blocks, &|text| places.resolve(text));
                }
                serde_json::from_value::<Exchange>(json)
            });
            let mut exchange =
                parsed.with_context(|| format!("{}, line {number}", path.display()))?;
            let system: &mut Option<Arc<str>> =
                systems.entry(exchange.asked.agent.clone()).or_default();
            *system = exchange.asked.system.take().or(system.take());
            exchange.asked.system.clone_from(system);
            exchanges.push((number, exchange));
        }
        let first = exchanges
            .iter()
            .map(|(_, exchange)| &exchange.asked)
            .find(|asked| !asked.agent.starts_with('('));
        let prompt = header["prompt"]
            .as_str()
            .or_else(|| Some(&first?.input.last()?.1))
            .map(|text| places.resolve(text));
        Ok(Self { model: Arc::new(model), prompt, places, exchanges: Mutex::new(exchanges) })
    }

    /// The window that the host had shown by the time of the next request.
    pub fn window(&self) -> Option<u64> {
        self.exchanges.lock().first()?.1.window
    }

    /// Where the replies that were never asked for begin, and how many they are.
    pub fn unused(&self) -> Option<(usize, usize)> {
        let exchanges = self.exchanges.lock();
        exchanges.first().map(|(line, _)| (*line, exchanges.len()))
    }
}

impl ModelSource for Replay {
    /// Gives the next recorded reply for the request's agent.
    fn reply(
        &self,
        request: Request<'_>,
        _: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let agent = request.agent;
        let now = asked(agent, &request, &self.places);
        let next = {
            let mut exchanges = self.exchanges.lock();
            let place = |same_opening: bool| {
                exchanges.iter().position(|(_, old)| {
                    old.asked.agent == agent && (!same_opening || old.asked.opening == now.opening)
                })
            };
            place(true).or_else(|| place(false)).map(|at| exchanges.remove(at))
        };
        let Some((
            line,
            Exchange {
                asked: before,
                blocks,
                finish,
                tokens: [input, output, cache_read, cache_write],
                overflow,
                ..
            },
        )) = next
        else {
            observer.departure(None, format!("{agent} asks for more than was recorded"));
            return Err(ModelError::new(Fault::Fatal, "the recording has no more replies"));
        };
        if difference(&before, &now).is_some_and(|how| !observer.departure(Some(line), how)) {
            return Err(ModelError::new(
                Fault::Fatal,
                format!("the run departs from line {line} of the recording"),
            ));
        }
        if overflow {
            return Err(ModelError::new(
                Fault::ContextFull,
                "the recorded request was too long for the model",
            ));
        }
        for block in &blocks {
            match block {
                Block::Text { text, .. } => observer.delta(Delta::Text(text)),
                Block::Thinking { text, .. } => observer.delta(Delta::Thinking(text)),
                Block::ToolCall(_) => {}
            }
        }
        let usage = Usage { input, output, cache_read, cache_write, requests: 1, cost: None };
        Ok(Assistant {
            blocks,
            finish,
            origin: Some(self.model.origin()),
            usage: Usage { cost: self.model.price(&usage), ..usage },
        })
    }
}

fn difference(before: &Asked, now: &Asked) -> Option<String> {
    let describe = |what: &str, old: &str, new: &str| {
        (old != new).then(|| {
            let lines =
                diff::Diff::with_context(&format!("{old}\n"), &format!("{new}\n"), 1).to_string();
            format!(
                "{what} differs (- recorded, + now):\n{}",
                text::shorten(lines.trim_end(), 2000)
            )
        })
    };
    let flat = |asked: &Asked| {
        asked.input.iter().map(|(role, text)| format!("[{role}]\n{text}\n")).collect::<String>()
    };
    let parts = [
        describe("the list of tools", &before.tools.join("\n"), &now.tools.join("\n")),
        describe(
            "the system prompt",
            before.system.as_deref().unwrap_or_default(),
            now.system.as_deref().unwrap_or_default(),
        ),
        describe("the input", &flat(before), &flat(now)),
    ];
    parts.into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"))
}
