//! Writing a recording.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::places::{self, Places};
use super::{Exchange, FILE_LIMIT, FORMAT, MARK, asked};
use crate::base::Abort;
use crate::base::files;
use crate::config::{Config, Model, Secrets};
use crate::message::{Assistant, Message};
use crate::provider::{Fault, ModelError, ModelSource, Observer, Request};

type Systems = HashMap<String, Option<Arc<str>>>;

pub struct Recorder {
    places: Places,
    secrets: Arc<Secrets>,
    /// The name and window of the model in the header.
    first_model: OnceLock<(String, u64)>,
    /// The file, and the system prompt that each agent last had in it.
    state: Mutex<(File, Systems)>,
}

impl Recorder {
    pub fn create(config: &Config, path: &Path, secrets: Arc<Secrets>) -> Result<Self> {
        let is_other_file = path.is_file() && {
            let mut start = Vec::new();
            let read = File::open(path).and_then(|file| file.take(40).read_to_end(&mut start));
            !read.is_ok_and(|length| {
                length == 0 || String::from_utf8_lossy(&start).contains(&format!("\"{MARK}\""))
            })
        };
        ensure!(
            !is_other_file,
            "{} exists and is not a recording, so it is left alone",
            path.display()
        );
        // An earlier recording stays until there is a reply to put in its place.
        let file = files::private().write(true).create(true).truncate(false).open(path);
        let file =
            file.with_context(|| format!("cannot write the recording {}", path.display()))?;
        Ok(Self {
            places: Places::new(config),
            secrets,
            first_model: OnceLock::new(),
            state: Mutex::new((file, HashMap::new())),
        })
    }

    fn add(
        &self,
        request: &Request<'_>,
        reply: &Result<Assistant, ModelError>,
    ) -> std::io::Result<()> {
        let agent = request.agent;
        let mut exchange =
            Exchange { asked: asked(agent, request, &self.places), ..Exchange::default() };
        match reply {
            Ok(Assistant { blocks, finish, usage, .. }) => {
                exchange.blocks = blocks.clone();
                exchange.finish = *finish;
                exchange.tokens = [usage.input, usage.output, usage.cache_read, usage.cache_write];
            }
            Err(error) if error.fault == Fault::ContextFull => exchange.overflow = true,
            Err(_) => return Ok(()),
        }
        let (file, systems) = &mut *self.state.lock();
        let (name, window) = (request.model.name(), request.model.context_window);
        let first = self.first_model.get_or_init(|| (name.clone(), window));
        exchange.window = (first.0 == name && first.1 != window).then_some(window);
        let mut lines = Vec::new();
        if systems.is_empty() {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
                #[cfg(unix)]
                let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
            }
            let Model { provider, id, context_window, max_tokens, input, cost, .. } = request.model;
            // A local model goes by the path of its file.
            let id = match Path::new(id).file_name() {
                Some(name) if Path::new(id).is_absolute() => name.to_string_lossy(),
                _ => id.into(),
            };
            let typed = request.messages.iter().rev().find(
                |message| matches!(&***message, Message::User(user) if user.injected_by.is_none()),
            );
            let prompt = if agent.starts_with('(') {
                None
            } else {
                typed.map(|message| self.places.name(&message.text()))
            };
            let model = json!({
                "id": id,
                "contextWindow": context_window,
                "maxTokens": max_tokens,
                "input": input,
                "cost": cost,
            });
            lines.push(json!({
                "type": MARK,
                "version": FORMAT,
                "provider": provider,
                "model": model,
                "prompt": prompt,
            }));
        }
        if systems.insert(agent.into(), exchange.asked.system.clone()).as_ref()
            == Some(&exchange.asked.system)
        {
            exchange.asked.system = None;
        }
        let mut line = json!(exchange);
        // Signatures belong to the account that got them.
        for block in
            line["blocks"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
        {
            block.shift_remove("opaque");
        }
        places::map_strings(&mut line["blocks"], &|text| self.places.name(text));
        lines.push(line);
        for line in &mut lines {
            self.secrets.hide_in(line);
        }
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        if file.metadata()?.len() + text.len() as u64 > FILE_LIMIT {
            return Err(files::too_large(FILE_LIMIT));
        }
        file.write_all(text.as_bytes())
    }
}

/// Another source, whose replies are written down as they pass.
pub struct Recorded {
    pub source: Arc<dyn ModelSource>,
    pub recorder: Arc<Recorder>,
}

impl ModelSource for Recorded {
    fn reply(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        let reply = self.source.reply(request, abort, observer);
        match self.recorder.add(&request, &reply) {
            Ok(()) => reply,
            Err(error) => {
                Err(ModelError::new(Fault::Fatal, format!("cannot write the recording: {error}")))
            }
        }
    }
}
