//! The providers and models that qi knows without being told. build.rs makes them from the files in
//! the `catalog` folder.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde_json::Value;

/// Each model's id, and its facts as JSON. A run uses one or two of more than a thousand, so they
/// stay text until then.
type Table = &'static [(&'static str, &'static str)];

/// The presets, in the order in which a default is looked for.
pub static PRESETS: LazyLock<IndexMap<&str, Preset>> = LazyLock::new(|| {
    let all: &[(&str, &str, &str, usize, Table)] =
        include!(concat!(env!("OUT_DIR"), "/presets.rs"));
    let presets = all.iter().map(|&(name, vendor, host, featured, table)| {
        (name, Preset { host: parse(host), vendor, featured, table })
    });
    presets.collect()
});

#[derive(Debug)]
pub struct Preset {
    /// A provider of models.json without its `models`. It also has `env` and perhaps `otherEnv`,
    /// the variables that hold its key.
    pub host: Value,
    /// The name that this shares with the presets for the vendor's other regions.
    vendor: &'static str,
    /// How many of the table's first models are offered in menus and found by a part of their name.
    featured: usize,
    table: Table,
}

impl Preset {
    pub(super) const NONE: &Self = &Self { host: Value::Null, vendor: "", featured: 0, table: &[] };

    /// The featured models.
    pub fn models(&self) -> Vec<Value> {
        self.table[..self.featured].iter().map(|(_, facts)| parse(facts)).collect()
    }

    pub(super) fn featured_ids(&self) -> impl Iterator<Item = &'static str> {
        self.ids().take(self.featured)
    }

    /// Every model that the host is known to serve, the featured ones first.
    pub fn ids(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.table.iter().map(|(id, _)| *id)
    }

    pub(super) fn facts(&self, id: &str) -> Option<Value> {
        self.table.iter().find(|(known, _)| *known == id).map(|(_, facts)| parse(facts))
    }

    /// Whether `url` leads to the vendor's own servers, in any region.
    pub(super) fn is_at(&self, url: &str) -> bool {
        let regions = PRESETS.values().filter(|other| other.vendor == self.vendor);
        let mut own_urls = regions.filter_map(|preset| preset.host["baseUrl"].as_str());
        own_urls.any(|own| {
            if own.contains("${") { is_same_cloud(own, url) } else { host_of(own) == host_of(url) }
        })
    }
}

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

/// A cloud has an address for each customer or region. They share a domain, and the end of the path
/// names the protocol.
fn is_same_cloud(own: &str, url: &str) -> bool {
    fn marks(url: &str) -> (Vec<&str>, Option<&str>) {
        let domain = host_of(url).rsplit('.').take(2).collect();
        (domain, url.trim_end_matches('/').rsplit('/').next())
    }
    marks(own) == marks(url)
}

fn parse(json: &'static str) -> Value {
    serde_json::from_str(json).expect("the presets are valid")
}
