//! The providers that qi knows without being told. They are written in presets.json, which build.rs
//! takes apart.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde_json::Value;

/// The presets, in the order in which a default is looked for.
pub static PRESETS: LazyLock<IndexMap<&str, Preset>> = LazyLock::new(|| {
    let all: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));
    all.iter().map(|(name, host, models)| (*name, Preset { host: parse(host), models })).collect()
});

pub struct Preset {
    /// A provider of models.json without its `models`, and with `env`, the variable that holds its
    /// key.
    pub host: Value,
    /// Left as text, since a run uses one provider and parsing them all would be half of qi's
    /// start.
    models: &'static str,
}

impl Preset {
    pub(super) const NONE: &Self = &Self { host: Value::Null, models: "[]" };

    pub fn models(&self) -> Vec<Value> {
        parse(self.models)
    }
}

fn parse<T: serde::Deserialize<'static>>(json: &'static str) -> T {
    serde_json::from_str(json).expect("the presets are valid")
}
