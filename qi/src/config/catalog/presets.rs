//! The providers that qi knows without being told.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

/// In the order in which a default is looked for.
pub static PRESETS: LazyLock<IndexMap<&str, Preset>> = LazyLock::new(|| {
    let all: IndexMap<&str, IndexMap<&str, &RawValue>> = parse(include_str!("../presets.json"));
    let preset = |(name, mut fields): (_, IndexMap<_, &'static RawValue>)| {
        let models = fields.shift_remove("models").map_or("[]", RawValue::get);
        (name, Preset { host: fields.iter().map(|(key, value)| (*key, parse::<Value>(value.get()))).collect(), models })
    };
    all.into_iter().map(preset).collect()
});

pub struct Preset {
    /// A provider of models.json without its `models`, and with `env`, the variable that holds its key.
    pub host: Value,
    /// Left as text, since a run uses one provider and parsing them all would be half of qi's start.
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
