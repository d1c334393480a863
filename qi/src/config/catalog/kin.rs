//! The facts of a model that its provider's table lacks, borrowed from its nearest relative.

use serde_json::Value;

use super::{PRESETS, Preset};

/// The makers whose models others resell under much the same name.
const MAKERS: [&str; 6] = ["xai", "deepseek", "moonshot", "zhipu", "minimax", "mistral"];
/// The families that nobody runs on a small server, whose window would be another, with their
/// makers.
const CLOSED_FAMILIES: [(&str, &str); 3] =
    [("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "google")];

/// A relative's facts, under its own id. A price is never borrowed, and quirks only from the same
/// host.
pub(super) fn borrow(own: &Preset, id: &str) -> Option<Value> {
    let name = plain_name(id);
    let elsewhere = |mut facts: Value| {
        facts.as_object_mut()?.shift_remove("compat");
        Some(facts)
    };
    let closed = CLOSED_FAMILIES.iter().find(|(start, _)| name.starts_with(start));
    let from_maker = || match closed {
        Some((_, maker)) => nearest(&PRESETS[*maker], &name),
        None => MAKERS.iter().find_map(|maker| namesake(&PRESETS[*maker], &name)),
    };
    let mut facts = nearest(own, &name).or_else(|| elsewhere(from_maker()?))?;
    facts.as_object_mut()?.shift_remove("cost");
    Some(facts)
}

fn namesake(preset: &Preset, name: &str) -> Option<Value> {
    preset.facts(preset.ids().find(|id| plain_name(id) == name)?)
}

/// The model of the same family whose name begins most alike. Of equals, a featured one wins.
/// A later version says nothing of what an earlier one can do.
fn nearest(preset: &Preset, name: &str) -> Option<Value> {
    let mut best: Option<(usize, &str)> = None;
    for id in preset.ids() {
        let known = plain_name(id);
        if known == name {
            return preset.facts(id);
        }
        let shared = known.split('-').zip(name.split('-')).take_while(|(a, b)| a == b).count();
        let is_kin = family(&known) == family(name) && version(&known) <= version(name);
        if is_kin && best.is_none_or(|(most, _)| shared > most) {
            best = Some((shared, id));
        }
    }
    preset.facts(best?.1)
}

/// What comes before the version, such as `claude-opus-` or `gpt-oss-`.
fn family(name: &str) -> &str {
    name.split(|c: char| c.is_ascii_digit()).next().unwrap_or(name)
}

/// The first two numbers after the family, where a date counts as none.
fn version(name: &str) -> [u8; 2] {
    let mut parts = name[family(name).len()..].split('-');
    [(); 2].map(|()| {
        let digits = parts.next().unwrap_or_default().split(|c: char| !c.is_ascii_digit()).next();
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    })
}

/// An id without the path, region or punctuation that a reseller gives it.
fn plain_name(id: &str) -> String {
    let last = id.rsplit('/').next().unwrap_or(id);
    let bare = last.rsplit("anthropic.").next().unwrap_or(last);
    bare.to_ascii_lowercase().replace(['.', '@', ':'], "-")
}
