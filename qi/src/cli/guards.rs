//! The flags for running unattended. Each is the setting of the same name.

use clap::Args;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::config::settings::SandboxMode;
use crate::policy;

#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Unattended")]
#[serde(rename_all = "camelCase")]
pub struct Guards {
    /// Stop after this many requests to the model
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    /// Stop once this many tokens have been used
    #[arg(long, value_name = "N")]
    max_tokens_total: Option<u64>,
    /// Stop once this much has been spent
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME")]
    max_time: Option<String>,
    /// Stop when one failing call has been made this often; 0 never does
    #[arg(long, value_name = "N")]
    max_repeats: Option<u32>,
    /// The work is done only when this command passes; repeat it for several
    #[arg(long, value_name = "COMMAND", value_parser = not_blank)]
    until: Option<Vec<String>>,
    /// How often that command may fail [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    until_tries: Option<u32>,
    /// The answer must be JSON that fits this schema
    #[arg(long, value_name = "FILE", value_parser = not_blank)]
    #[serde(skip)]
    output_schema: Vec<String>,
    /// Go on with these models when retries are spent
    #[arg(long = "fallback-model", value_name = "LIST", value_delimiter = ',')]
    fallback_models: Option<Vec<String>>,
    /// Keep the model's side of the run
    #[arg(long, value_name = "FILE")]
    record: Option<String>,
    /// Take the model's side from a recording
    #[arg(long, value_name = "FILE")]
    replay: Option<String>,
    /// Fail where the run departs from the recording
    #[arg(long)]
    replay_strict: bool,
    /// Confine commands: auto, workspace, read-only or off [default: auto]
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    /// Open the network under workspace and read-only
    #[arg(long)]
    sandbox_net: bool,
    /// Shut the network but for this host; repeat it for several
    #[arg(long = "allow-host", value_name = "NAME", value_delimiter = ',', value_parser = not_blank, conflicts_with = "sandbox_net")]
    allow_hosts: Option<Vec<String>>,
    /// Ask before each change that no rule allows
    #[arg(long)]
    confirm: bool,
    /// Run the calls that match this rule without a question, as in 'Bash(cargo test *)'
    #[arg(long, value_name = "RULE", value_parser = not_blank)]
    #[serde(skip)]
    allow: Vec<String>,
    /// Ask before the calls that match this rule
    #[arg(long, value_name = "RULE", value_parser = not_blank)]
    #[serde(skip)]
    ask: Vec<String>,
    /// Refuse the calls that match this rule
    #[arg(long, value_name = "RULE", value_parser = not_blank)]
    #[serde(skip)]
    deny: Vec<String>,
    /// Keep these paths unchanged, as in 'tests/**'
    #[arg(long, value_name = "GLOB", value_parser = not_blank)]
    protect: Option<Vec<String>>,
    /// Keep checkpoints for /undo in a headless run outside a git repository too
    #[arg(long)]
    checkpoints: bool,
    /// Keep no checkpoints
    #[arg(long, conflicts_with = "checkpoints")]
    #[serde(skip)]
    no_checkpoints: bool,
}

/// An unset variable in `--until "$CHECK"` must not pass for a check that held.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it cannot be empty") } else { Ok(text.to_owned()) }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or("it must be an amount such as 2.50")
}

impl Guards {
    /// The settings for the flags that were given.
    pub fn settings(&self) -> Map<String, Value> {
        let mut all = if let Value::Object(all) = json!(self) { all } else { Map::new() };
        all.retain(|_, value| !value.is_null() && *value != false);
        if let Some(file) = self.output_schema.first() {
            all.insert("outputSchema".into(), file.as_str().into());
        }
        for (key, lists) in [("allow", &self.allow), ("ask", &self.ask), ("deny", &self.deny)] {
            if !lists.is_empty() {
                let rules = lists.iter().flat_map(|list| policy::split_rules(list));
                all.entry("permissions").or_insert(Value::Null)[key] = rules.collect();
            }
        }
        if self.no_checkpoints {
            all.insert("checkpoints".into(), false.into());
        }
        all
    }

    /// Whether a flag demands proof of the work.
    pub fn demands_proof(&self) -> bool {
        self.until.is_some() || !self.output_schema.is_empty()
    }

    /// A later flag replaces an earlier one, but a schema that was replaced would go unchecked.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.allow_hosts.is_none() || self.sandbox != Some(SandboxMode::Off),
            "--allow-host needs the sandbox, which --sandbox off turns off"
        );
        let is_single = self.output_schema.iter().all(|file| *file == self.output_schema[0]);
        anyhow::ensure!(
            is_single,
            "--output-schema is given twice; to demand both, join them with `allOf`"
        );
        Ok(())
    }
}
