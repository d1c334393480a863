//! The manual, built into the binary.

use anyhow::{Result, anyhow};

use crate::base::text::did_you_mean;

/// How `read` names a page.
pub const PREFIX: &str = "qi://docs/";

/// Each page of docs/, by its name without `.md`.
pub const PAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));

pub fn page(name: &str) -> Result<&'static str> {
    // Pages link to each other's sections, and a link is passed on as it was written.
    let name = name.split('#').next().unwrap_or_default().trim().to_lowercase();
    let name =
        Some(name.trim_end_matches(".md")).filter(|name| !name.is_empty()).unwrap_or("index");
    let names = || PAGES.iter().map(|(name, _)| *name);
    PAGES.iter().find(|(known, _)| *known == name).map(|(_, text)| *text).ok_or_else(|| {
        anyhow!(
            "the manual has no page `{name}`.{} Its pages: {}",
            did_you_mean(name, names()),
            names().collect::<Vec<_>>().join(", ")
        )
    })
}

/// The page at a path, or `None` if the path is not in the manual at all.
pub fn at(path: &str) -> Option<Result<&'static str>> {
    path.strip_prefix(PREFIX).map(page)
}
