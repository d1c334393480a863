//! The model's side of a run in a file, and the same file standing in for the model. spec/recording.md has the format.

mod places;

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::places::Places;
use super::{Delta, Fault, ModelError, Observer, Request};
use crate::base::{files, text};
use crate::config::{Config, Model, Secrets};
use crate::message::{Assistant, Block, Finish, Message, Usage};

const FORMAT: u64 = 1;
const MARK: &str = "qi-recording";
const FILE_LIMIT: u64 = 1 << 30;

/// What a request holds that its conversation's previous one did not, with names for folders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Asked {
    /// `qi`, a child's name, or `(aside)` for a summary.
    agent: String,
    /// The start of the conversation's first message, which tells parallel children apart.
    opening: String,
    /// Left out while it is the same as in this agent's previous exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<String>,
    tools: Vec<String>,
    /// The messages since the last reply, as role and text.
    input: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Exchange {
    #[serde(flatten)]
    asked: Asked,
    blocks: Vec<Block>,
    finish: Finish,
    /// Input, output, cache reads and cache writes.
    tokens: [u64; 4],
    /// The host said that the request was too long.
    overflow: bool,
}

fn asked(agent: &str, request: &Request<'_>, places: &Places) -> Asked {
    let fresh = request
        .messages
        .iter()
        .rposition(|message| matches!(**message, Message::Assistant(_)))
        .map_or(0, |last| last + 1);
    Asked {
        agent: agent.into(),
        opening: request
            .messages
            .first()
            .map(|first| text::head(&places.name(&first.text()), 200).to_owned())
            .unwrap_or_default(),
        system: Some(places.name(request.system)),
        tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
        input: request.messages[fresh..]
            .iter()
            .map(|message| (message.role().into(), places.name(&message.text())))
            .collect(),
    }
}

pub struct Recorder {
    places: Places,
    secrets: Arc<Secrets>,
    /// The file, and the system prompt that each agent last had in it.
    state: Mutex<(File, HashMap<String, Option<String>>)>,
}

impl Recorder {
    pub fn create(config: &Config, path: &Path, secrets: Arc<Secrets>) -> Result<Self> {
        let is_other_file = path.is_file() && {
            let mut start = Vec::new();
            let read = File::open(path).and_then(|file| file.take(40).read_to_end(&mut start));
            !read.is_ok_and(|length| length == 0 || String::from_utf8_lossy(&start).contains(&format!("\"{MARK}\"")))
        };
        ensure!(!is_other_file, "{} exists and is not a recording, so it is left alone", path.display());
        let file = files::private().write(true).create(true).truncate(true).open(path);
        let file = file.with_context(|| format!("cannot write the recording {}", path.display()))?;
        Ok(Self { places: Places::new(config), secrets, state: Mutex::new((file, HashMap::new())) })
    }

    pub fn add(
        &self,
        agent: &str,
        request: &Request<'_>,
        reply: &Result<Assistant, ModelError>,
    ) -> std::io::Result<()> {
        let mut exchange = Exchange { asked: asked(agent, request, &self.places), ..Exchange::default() };
        match reply {
            Ok(Assistant { blocks, finish, usage, .. }) => {
                (exchange.blocks, exchange.finish) = (blocks.clone(), *finish);
                exchange.tokens = [usage.input, usage.output, usage.cache_read, usage.cache_write];
            }
            Err(error) if error.fault == Fault::ContextFull => exchange.overflow = true,
            Err(_) => return Ok(()),
        }
        let (file, systems) = &mut *self.state.lock();
        let mut lines = Vec::new();
        if systems.is_empty() {
            let Model { provider, id, context_window, max_tokens, input, cost, .. } = request.model;
            // A local model goes by the path of its file.
            let id = Path::new(id)
                .file_name()
                .filter(|_| Path::new(id).is_absolute())
                .map_or(id.into(), |name| name.to_string_lossy());
            let typed = request
                .messages
                .iter()
                .rev()
                .find(|message| matches!(&***message, Message::User(user) if user.injected_by.is_none()));
            let prompt = typed.filter(|_| !agent.starts_with('(')).map(|message| self.places.name(&message.text()));
            let model = json!({"id": id, "contextWindow": context_window, "maxTokens": max_tokens, "input": input, "cost": cost});
            lines
                .push(json!({"type": MARK, "version": FORMAT, "provider": provider, "model": model, "prompt": prompt}));
        }
        if systems.insert(agent.into(), exchange.asked.system.clone()).as_ref() == Some(&exchange.asked.system) {
            exchange.asked.system = None;
        }
        let mut line = json!(exchange);
        // Signatures belong to the account that got them.
        line["blocks"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .for_each(|block| drop(block.shift_remove("opaque")));
        places::map_strings(&mut line["blocks"], &|text| self.places.name(text));
        lines.push(line);
        lines.iter_mut().for_each(|line| self.secrets.hide_in(line));
        file.write_all(lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes())
    }
}

pub struct Replay {
    pub model: Arc<Model>,
    /// The prompt that the recorded run began with.
    pub prompt: Option<String>,
    places: Places,
    /// Those not used yet, each with its line in the file.
    exchanges: Mutex<Vec<(usize, Exchange)>>,
}

impl Replay {
    pub fn load(config: &Config, path: &Path) -> Result<Self> {
        let bytes = files::read_bytes(path, FILE_LIMIT)
            .with_context(|| format!("cannot read the recording {}", path.display()))?;
        let (source, places) = (text::decode(&bytes), Places::new(config));
        let mut lines = (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty());
        let header: Value = lines.next().and_then(|(_, line)| line.parse().ok()).unwrap_or_default();
        ensure!(header["type"] == MARK, "{} is not a recording; make one with --record", path.display());
        ensure!(
            header["version"].as_u64().is_some_and(|version| version <= FORMAT),
            "{} needs a newer qi",
            path.display()
        );
        let model = Model {
            provider: header["provider"].as_str().unwrap_or("replay").into(),
            ..crate::config::document::typed(&header["model"])?
        };
        let (mut exchanges, mut systems) = (Vec::new(), HashMap::new());
        for (number, line) in lines {
            let parsed = line.parse().and_then(|mut json: Value| {
                json.get_mut("blocks")
                    .into_iter()
                    .for_each(|blocks| places::map_strings(blocks, &|text| places.resolve(text)));
                serde_json::from_value::<Exchange>(json)
            });
            let mut exchange = parsed.with_context(|| format!("{}, line {number}", path.display()))?;
            let system: &mut Option<String> = systems.entry(exchange.asked.agent.clone()).or_default();
            *system = exchange.asked.system.take().or(system.take());
            exchange.asked.system.clone_from(system);
            exchanges.push((number, exchange));
        }
        let first = exchanges.iter().map(|(_, exchange)| &exchange.asked).find(|asked| !asked.agent.starts_with('('));
        let prompt =
            header["prompt"].as_str().or_else(|| Some(&first?.input.last()?.1)).map(|text| places.resolve(text));
        Ok(Self { model: Arc::new(model), prompt, places, exchanges: Mutex::new(exchanges) })
    }

    /// Where the replies that were never asked for begin, and how many they are.
    pub fn unused(&self) -> Option<(usize, usize)> {
        let exchanges = self.exchanges.lock();
        exchanges.first().map(|(line, _)| (*line, exchanges.len()))
    }

    /// The next recorded reply for this agent. `departs` hears how the request differs, and says whether to go on.
    pub fn reply(
        &self,
        agent: &str,
        request: &Request<'_>,
        observer: &mut dyn Observer,
        departs: &dyn Fn(Option<usize>, String) -> bool,
    ) -> Result<Assistant, ModelError> {
        let now = asked(agent, request, &self.places);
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
            Exchange { asked: before, blocks, finish, tokens: [input, output, cache_read, cache_write], overflow },
        )) = next
        else {
            departs(None, format!("{agent} asks for more than was recorded"));
            return Err(ModelError::new(Fault::Fatal, "the recording has no more replies"));
        };
        if difference(&before, &now).is_some_and(|how| !departs(Some(line), how)) {
            return Err(ModelError::new(Fault::Fatal, format!("the run departs from line {line} of the recording")));
        }
        if overflow {
            return Err(ModelError::new(Fault::ContextFull, "the recorded request was too long for the model"));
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
        let lines = crate::base::diff::hunks(&format!("{old}\n"), &format!("{new}\n"), 1);
        (old != new).then(|| format!("{what} differs (- recorded, + now):\n{}", text::shorten(lines.trim_end(), 2000)))
    };
    let flat = |asked: &Asked| asked.input.iter().map(|(role, text)| format!("[{role}]\n{text}\n")).collect::<String>();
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
