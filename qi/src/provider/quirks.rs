//! What qi has learnt of a host from its refusals, kept in `hosts.json` so that each is met once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::files::Access;
use crate::base::stable_hash;
use crate::config::{Model, Paths, ReasoningReplay, Thinking, document};
use crate::message::Message;

/// Hosts are mended and plans change, so after this many seconds qi tries the full request again.
const KEPT_FOR: i64 = 7 * 24 * 3600;

/// What holds for a host whatever the conversation.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lasting {
    pub alternate_roles: bool,
    pub no_system_role: bool,
    pub portable_ids: bool,
    pub plain_schemas: bool,
    pub no_finish_reason: bool,
    pub reasoning_replay: Option<ReasoningReplay>,
    pub max_tokens_field: Option<String>,
    /// The optional fields that are left out, with dots for those inside others.
    pub omitted: Vec<String>,
    pub refused_levels: Vec<Thinking>,
    pub image_limit: Option<usize>,
    pub output_cap: Option<u64>,
    /// The most tokens that input and cap may come to, where a plan allows less than the window.
    pub token_allowance: Option<u64>,
}

/// The fields beside `lasting` depend on the conversation, the balance or how a local server was
/// started, and hold only in this process.
#[derive(Clone, Default)]
pub struct Quirks {
    pub lasting: Lasting,
    pub window: Option<u64>,
    pub output_cap: Option<u64>,
    pub image_limit: Option<usize>,
    pub no_output_schema: bool,
    /// The replies whose signed thinking is no longer sent.
    pub unsigned: Vec<Arc<Message>>,
    /// Whether the host is a local server, once it has been asked about itself.
    pub is_local: bool,
}

pub struct Memory {
    file: PathBuf,
    known: Mutex<HashMap<String, Quirks>>,
}

/// What was learnt no longer holds once the user has changed the model's definition.
fn fingerprint(model: &Model) -> String {
    let facts = json!([model.base_url, model.api, model.compat, model.max_tokens, model.input]);
    format!("{:016x}", stable_hash(facts.to_string().as_bytes()))
}

impl Memory {
    pub fn new(paths: &Paths) -> Self {
        Self { file: paths.agent.join("hosts.json"), known: Mutex::default() }
    }

    pub fn of(&self, model: &Model) -> Quirks {
        let load = || Quirks { lasting: self.load(model).unwrap_or_default(), ..Quirks::default() };
        self.known.lock().entry(model.name()).or_insert_with(load).clone()
    }

    /// The file only saves a refusal, so one that cannot be read counts as empty.
    fn load(&self, model: &Model) -> Option<Lasting> {
        let all = document::read(&self.file).ok()?;
        let entry = all.get(model.name())?;
        let age = jiff::Timestamp::now().as_second().saturating_sub(entry["learnt"].as_i64()?);
        (age < KEPT_FOR && entry["definition"] == fingerprint(model))
            .then(|| Lasting::deserialize(entry).ok())?
    }

    pub(super) fn keep(&self, model: &Model, quirks: Quirks) {
        let lasting = quirks.lasting.clone();
        let earlier = self.known.lock().insert(model.name(), quirks).unwrap_or_default();
        if earlier.lasting == lasting {
            return;
        }
        let mut entry = json!(lasting);
        let usual = json!(Lasting::default());
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|key, value| usual[key] != *value);
        }
        entry["learnt"] = jiff::Timestamp::now().as_second().into();
        entry["definition"] = fingerprint(model).into();
        let saved = document::edit(&self.file, Access::OwnerOnly, |draft| {
            draft.literal().set(&[&model.name()], &entry);
            Ok(())
        });
        if let Err(error) = saved {
            tracing::debug!(%error, "hosts.json was not saved");
        }
    }

    pub(super) fn keep_window(&self, model: &Model, window: u64) {
        self.known.lock().entry(model.name()).or_default().window = Some(window);
    }
}

impl Quirks {
    /// The model with what has been learnt laid over its `compat`, if anything has.
    pub(super) fn apply(&self, model: &Model) -> Option<Model> {
        let lasting = &self.lasting;
        if *lasting == Lasting::default() && self.window.is_none() {
            return None;
        }
        let mut model = model.clone();
        model.context_window = self.window.unwrap_or(model.context_window);
        let compat = &mut model.compat;
        compat.alternate_roles |= lasting.alternate_roles;
        compat.finish_reason &= !lasting.no_finish_reason;
        compat.reasoning_replay = lasting.reasoning_replay.unwrap_or(compat.reasoning_replay);
        if let Some(field) = &lasting.max_tokens_field {
            compat.max_tokens_field.clone_from(field);
        }
        Some(model)
    }

    pub(super) fn omits(&self, field: &str) -> bool {
        self.lasting.omitted.iter().any(|omitted| omitted == field)
    }

    pub(super) fn images_allowed(&self) -> Option<usize> {
        self.image_limit.into_iter().chain(self.lasting.image_limit).min()
    }

    pub(super) fn cap(&self, wanted: u64, input: u64) -> u64 {
        let allowed =
            self.lasting.token_allowance.map(|all| all.saturating_sub(input + input / 4).max(512));
        [self.output_cap, self.lasting.output_cap, allowed]
            .into_iter()
            .flatten()
            .fold(wanted, u64::min)
    }
}
