//! The facts of a model that its provider's table lacks, borrowed from its nearest relative.

use serde_json::Value;

use super::{PRESETS, Preset};

/// The makers whose models others resell under much the same name.
const MAKERS: [&str; 9] =
    ["anthropic", "openai", "google", "xai", "deepseek", "moonshot", "zhipu", "minimax", "mistral"];
/// Nobody runs these makers' families on a small server, whose window would be another.
const CLOSED_MAKERS: [&str; 3] = ["anthropic", "openai", "google"];

/// A relative's facts, under its own id. A price is never borrowed, and quirks only from the same
/// host.
pub(super) fn borrow(own: &Preset, id: &str) -> Option<Value> {
    let name = plain_name(id);
    let elsewhere = |mut facts: Value| {
        facts.as_object_mut()?.shift_remove("compat");
        Some(facts)
    };
    let mut facts = nearest(own, &name)
        .or_else(|| elsewhere(MAKERS.iter().find_map(|maker| namesake(&PRESETS[*maker], &name))?))
        .or_else(|| {
            elsewhere(CLOSED_MAKERS.iter().find_map(|maker| nearest(&PRESETS[*maker], &name))?)
        })?;
    facts.as_object_mut()?.shift_remove("cost");
    Some(facts)
}

fn namesake(preset: &Preset, name: &str) -> Option<Value> {
    preset.facts(preset.ids().find(|id| plain_name(id) == name)?)
}

/// The model of the same family whose name begins most alike. Of equals, a featured one wins.
fn nearest(preset: &Preset, name: &str) -> Option<Value> {
    let mut best: Option<(usize, &str)> = None;
    for id in preset.ids() {
        let known = plain_name(id);
        if known == name {
            return preset.facts(id);
        }
        let shared = known.split('-').zip(name.split('-')).take_while(|(a, b)| a == b).count();
        if family(&known) == family(name) && best.is_none_or(|(most, _)| shared > most) {
            best = Some((shared, id));
        }
    }
    preset.facts(best?.1)
}

/// What comes before the version, such as `claude-opus-` or `gpt-oss-`.
fn family(name: &str) -> &str {
    name.split(|c: char| c.is_ascii_digit()).next().unwrap_or(name)
}

/// An id without the path, region or punctuation that a reseller gives it.
fn plain_name(id: &str) -> String {
    let last = id.rsplit('/').next().unwrap_or(id);
    let bare = last.rsplit("anthropic.").next().unwrap_or(last);
    bare.to_ascii_lowercase().replace(['.', '@', ':'], "-")
}
