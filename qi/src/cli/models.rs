//! `--list-models`.

use anyhow::{Result, ensure};

use super::terminal::columns;
use crate::base::text::compact_number;
use crate::config::Config;
use crate::frontend::output::print;

pub fn list(config: &Config, search: &str) -> Result<()> {
    let refreshed = super::bridge::read_unread(config, search)?;
    let config = refreshed.as_ref().unwrap_or(config);
    config.catalog.agents();
    let mut providers: Vec<_> = config
        .catalog
        .providers()
        .map(|provider| (provider, config.credentials.source(provider)))
        .collect();
    providers.sort_by_key(|(_, source)| !source.is_usable());
    let mut rows = vec![
        ["model", "window", "output", "thinks", "images", "$/M in, out", "credential"]
            .map(String::from),
    ];
    let yes = |flag| if flag { "yes" } else { "no" }.to_owned();
    for (provider, source) in providers {
        // The catalog has over a thousand, so of a host without a key only the featured are shown.
        let is_wanted = |id: &&str| {
            format!("{}/{id}", provider.name).to_lowercase().contains(&search.to_lowercase())
        };
        let shown = if source.is_usable() || !search.is_empty() {
            usize::MAX
        } else {
            provider.models.len()
        };
        for model in
            provider.served_ids().take(shown).filter(is_wanted).map(|id| provider.model(id))
        {
            let price = model.cost.as_ref().map_or_else(
                || "unknown".into(),
                |cost| format!("{}, {}", cost.input, cost.output),
            );
            let window = compact_number(model.context_window);
            let output = compact_number(model.max_tokens);
            rows.push([
                model.name(),
                window,
                output,
                yes(model.reasoning),
                yes(model.sees_images()),
                price,
                if model.bridged { "the agent's own".into() } else { source.to_string() },
            ]);
        }
    }
    ensure!(
        rows.len() > 1,
        crate::protocol::Halt::new(
            crate::protocol::Stop::Error,
            format_args!("no model's name holds `{search}`")
        )
    );
    Ok(print(&columns(&rows))?)
}
