//! One settings file: which of its keys stop a run, and which need trust.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::document::{self, same_key};
use super::permissions::{PermissionMode, Source};
use super::settings::{Retry, Settings, shape, split_key};
use super::{Paths, Scope};
use crate::base::files::Access;
use crate::base::text;

/// The keys that an untrusted project may set as it likes. It is a list of what is harmless, so a
/// new key needs trust by default.
const PREFERENCES: &[&str] = &[
    "defaultProvider",
    "defaultModel",
    "defaultThinkingLevel",
    "modelThinkingLevels",
    "thinkingBudgets",
    "enabledModels",
    "defaultTools",
    "skills",
    "skillsEnabled",
    "enableSkillCommands",
    "compaction",
    "branchSummary",
    "theme",
    "tuiMode",
    "doubleEscapeAction",
    "hideThinkingBlock",
    "quietStartup",
    "editorPaddingX",
    "outputPad",
    "autocompleteMaxVisible",
    "autoTitle",
    "screenReader",
    "escapeTimeoutMs",
];

const LOOSENING_PERMISSIONS: [&str; 3] = ["allow", "additionalDirectories", "defaultMode"];

const USER_ONLY: &str = "defaultProjectTrust";

/// The keys that restrain a run. Going on without one of them is worse than stopping.
const GUARDS: &[&str] = &[
    "maxTurns",
    "maxTokensTotal",
    "maxCost",
    "maxTime",
    "maxRepeats",
    "until",
    "untilTries",
    "outputSchema",
    "replayStrict",
    "sandbox",
    "sandboxNet",
    "allowHosts",
    "confirm",
    "permissions",
    "protect",
    "hooks",
    "checkpoints",
    "defaultTools",
    USER_ONLY,
];

/// Other agents restrain a run with these keys, which qi does not read.
const FOREIGN_GUARDS: &[&str] = &[
    "permissionMode",
    "allow",
    "deny",
    "ask",
    "tools",
    "allowedTools",
    "disallowedTools",
    "deniedTools",
    "disabledTools",
    "excludeTools",
    "coreTools",
    "noTools",
    "sandboxMode",
    "approvalPolicy",
    "approvalMode",
    "readOnly",
    "maxBudgetUsd",
    "maxBudget",
    "maxSteps",
    "maxIterations",
    "maxSessionTurns",
    "maxTokens",
    "budget",
];

pub(super) struct Layer {
    pub json: Value,
    pub typed: Settings,
}

impl Layer {
    pub fn empty() -> Self {
        Self { json: json!({}), typed: Settings::default() }
    }

    pub fn read(paths: &Paths, scope: Scope, warnings: &mut Vec<String>) -> Result<Self> {
        let Some(path) = paths.file(scope, "settings.json").filter(|path| path.exists()) else {
            return Ok(Self::empty());
        };
        let mut slips = Vec::new();
        let layer = Self::new(document::read(&path)?, &mut slips)
            .with_context(|| path.display().to_string());
        warnings.extend(slips.iter().map(|slip| format!("{}: {slip}", path.display())));
        layer
    }

    pub fn new(mut json: Value, slips: &mut Vec<String>) -> Result<Self> {
        if json != json!({}) {
            let shape = shape();
            document::normalize(&mut json, &shape, slips);
            for (key, value) in
                json.as_object().into_iter().flatten().filter(|(key, _)| shape.get(key).is_none())
            {
                refuse_unread_guard(key, value)?;
            }
        }
        Ok(Self { typed: document::typed(&json)?, json })
    }

    /// The keys of a project's layer that take effect only if the project is trusted.
    pub fn gated_keys(&self, user: &Self) -> Vec<String> {
        let keys = self.json.as_object().into_iter().flat_map(|map| map.keys());
        let gated = keys.filter(|key| !PREFERENCES.contains(&key.as_str()) && *key != USER_ONLY);
        gated
            .filter(|key| shape().get(key).is_some() && !self.only_tightens(key, user))
            .cloned()
            .collect()
    }

    /// Whether a key restrains a run at least as much as the user's own settings do.
    fn only_tightens(&self, key: &str, user: &Self) -> bool {
        fn is_within<T: PartialOrd>(wanted: Option<T>, own: Option<T>) -> bool {
            wanted.is_some() && (own.is_none() || wanted <= own)
        }
        let wanted = &self.typed;
        let own = &user.typed;
        let time = |settings: &Settings| settings.time_limit().ok().flatten();
        let repeats =
            |settings: &Settings| Some(settings.max_repeats).filter(|repeats| *repeats > 0);
        match key {
            "maxTurns" => is_within(wanted.max_turns, own.max_turns),
            "maxTokensTotal" => is_within(wanted.max_tokens_total, own.max_tokens_total),
            "maxCost" => is_within(wanted.max_cost, own.max_cost),
            // A time that cannot be read stays, so that the run is stopped for it.
            "maxTime" => time(wanted).is_none() || is_within(time(wanted), time(own)),
            "maxRepeats" => is_within(repeats(wanted), repeats(own)),
            "untilTries" => wanted.until_tries <= own.until_tries,
            "sandbox" => wanted.sandbox >= own.sandbox,
            "sandboxNet" => !wanted.sandbox_net || own.sandbox_net,
            "confirm" => wanted.confirm || !own.confirm,
            "permissions" => LOOSENING_PERMISSIONS.iter().all(|key| !self.loosens(key, user)),
            "protect" => true,
            "hooks" => wanted.hooks.is_empty(),
            "checkpoints" => wanted.checkpoints == Some(true) || own.checkpoints == Some(false),
            "retry" => self.only_lowers_retries(user),
            _ => false,
        }
    }

    /// Whether one of the keys under `permissions` lets through more than the user's own do.
    fn loosens(&self, key: &str, user: &Self) -> bool {
        let wanted = &self.typed.permissions;
        match key {
            "allow" => !wanted.allow.is_empty(),
            "additionalDirectories" => !wanted.additional_directories.is_empty(),
            // Another agent's file may have set a mode, which one that asks nothing would undo.
            _ => wanted.default_mode.is_some_and(|mode| {
                mode < PermissionMode::Default || Some(mode) < user.typed.permissions.default_mode
            }),
        }
    }

    fn only_lowers_retries(&self, user: &Self) -> bool {
        let mut merged = json!(user.typed.retry);
        document::merge(&mut merged, self.json["retry"].clone());
        let own = &user.typed.retry;
        document::typed(&merged).is_ok_and(|wanted: Retry| {
            wanted.limit() <= own.limit()
                && wanted.base_delay_ms >= own.base_delay_ms
                && wanted.max_retry_delay_ms <= own.max_retry_delay_ms
                && wanted.provider.timeout_ms == own.provider.timeout_ms
        })
    }

    /// Takes out of a project's layer what the project has no right to say.
    pub fn restrict(
        &mut self,
        user: &Self,
        trusted: bool,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        if !trusted && self.json.get("permissions").is_some() {
            // Its deny and ask rules hold whatever else stands beside them.
            for key in LOOSENING_PERMISSIONS {
                if self.loosens(key, user)
                    && let Some(permissions) = self.json["permissions"].as_object_mut()
                {
                    permissions.shift_remove(key);
                }
            }
            self.typed = document::typed(&self.json)?;
        }
        let gated = if trusted { Vec::new() } else { self.gated_keys(user) };
        let Some(map) = self.json.as_object_mut() else { return Ok(()) };
        if map.shift_remove(USER_ONLY).is_some() {
            warnings.push(format!(
                "`{USER_ONLY}` in the project's settings is ignored: only your own settings set it"
            ));
        }
        map.retain(|key, _| !gated.contains(key));
        // It may choose among the models of the user's provider, but not send the conversation to
        // another.
        let provider = |settings: &Settings| {
            let from_model = settings
                .default_model
                .as_ref()
                .and_then(|name| Some(name.split_once('/')?.0.to_owned()));
            settings.default_provider.clone().or(from_model).map(|name| name.to_lowercase())
        };
        let own = &user.typed;
        let wanted = &self.typed;
        let is_at_own = own.default_provider.is_some() && wanted.default_provider.is_none();
        let stays = is_at_own || provider(own).is_some_and(|name| Some(name) == provider(wanted));
        let chooses = |settings: &Settings| {
            settings.default_provider.is_some() || settings.default_model.is_some()
        };
        if !trusted && chooses(own) && chooses(wanted) && !stays {
            map.retain(|key, _| key != "defaultProvider" && key != "defaultModel");
            warnings.push(
                "this project is not trusted, so it cannot change your provider. Pass -a to trust \
                 it"
                .into(),
            );
        }
        // An untrusted project may narrow the user's choice of tools, but not widen it.
        if let (false, Some(allowed), Some(wanted)) =
            (trusted, &user.typed.default_tools, &self.typed.default_tools)
            && !allowed.iter().any(|name| name == "*")
        {
            let both = allowed
                .iter()
                .filter(|name| wanted.iter().any(|want| want == *name || want == "*"));
            map.insert("defaultTools".into(), both.cloned().collect());
        }
        self.typed = document::typed(&self.json)?;
        Ok(())
    }
}

/// Other unknown keys may be an extension's. One that was meant as a guard must not leave the run
/// unguarded.
fn refuse_unread_guard(key: &str, value: &Value) -> Result<()> {
    let spelling = key.to_lowercase().replace(['_', '-', ' '], "");
    let is_meant = |guard: &&str| {
        strsim::normalized_damerau_levenshtein(&spelling, &guard.to_lowercase()) >= 0.75
    };
    if let Some(guard) = text::closest(key, GUARDS.iter().chain(PREFERENCES).copied())
        .filter(|key| GUARDS.contains(key))
        .filter(is_meant)
    {
        bail!("`{key}` is not a known key, so it would restrain nothing. Did you mean `{guard}`?");
    }
    let is_empty = *value == json!({}) || *value == json!([]);
    if !is_empty && FOREIGN_GUARDS.iter().any(|guard| same_key(guard, key)) {
        bail!(
            "qi does not read `{key}`, so it would restrain nothing. Remove it; `qi docs \
             permissions` and `qi docs unattended` list qi's own guards"
        );
    }
    Ok(())
}

/// Applies changes to dotted keys, and refuses those after which the file would no longer load.
pub fn save_settings(paths: &Paths, scope: Scope, changes: &[(&str, Option<Value>)]) -> Result<()> {
    document::edit(&paths.writable(scope, "settings.json")?, Access::Keep, |draft| {
        for (key, value) in changes {
            let keys = split_key(key);
            match value {
                Some(value) => draft.set(&keys, value),
                None => {
                    draft.remove(&keys);
                }
            }
        }
        let layer = Layer::new(draft.value(), &mut Vec::new());
        layer
            .and_then(|layer| Source::of_layer(paths, scope, &layer.typed, &mut Vec::new()))
            .context("the setting was not saved")?;
        Ok(())
    })
}
