//! What speaks against a call: the rules that deny or ask, the sandbox, and last the lack of a rule
//! that allows it.

use std::path::{Path, PathBuf};

use super::command_pattern::{self, CommandPattern};
use super::script::{Part, Role, Script, Word};
use super::{Call, Effect, Objection, Place, Policy, Rule, Run, Target, Verdict};
use crate::base::{files, text};
use crate::config::permissions::PermissionMode;

pub fn objections(policy: &Policy, call: &Call<'_>) -> Vec<Objection> {
    let whole_name = match call.effects {
        [Effect::Mcp { name, .. }] => name,
        _ => call.tool,
    };
    let mut found = Vec::new();
    let mut is_allowed = false;
    for rule in policy.rules.iter().filter(|rule| rule.covers_call(call)) {
        match call.effects {
            _ if rule.verdict == Verdict::Allow => is_allowed = true,
            [Effect::Run(run)] => {
                let subjects = prefixes(&script_of(run));
                found.extend(
                    subjects.into_iter().map(|subject| by_rule(rule, "this call", subject)),
                );
            }
            _ => found.push(by_rule(rule, "this call", Some(whole_name.into()))),
        }
    }
    for effect in call.effects {
        match effect {
            Effect::Read(path) => found.extend(reading(policy, path)),
            Effect::Write(path) => {
                found.extend(writing(policy, path));
                if !is_allowed && !allows_writing(policy, path) {
                    found.extend(unruled_write(policy, call.tool));
                }
            }
            Effect::Run(run) => found.extend(running(policy, run, is_allowed)),
            Effect::Mcp { .. } | Effect::Unknown if !is_allowed => {
                found.extend(unruled(
                    policy,
                    Place::Extension,
                    whole_name,
                    Some(whole_name.into()),
                ));
            }
            Effect::Mcp { .. } | Effect::Unknown | Effect::Delegate(_) => {}
        }
    }
    found
}

fn by_rule(rule: &Rule, what: &str, subject: Option<String>) -> Objection {
    Objection {
        verdict: rule.verdict,
        reason: format!("{rule} covers {what}"),
        is_default: false,
        subject,
        rule: Some(rule.written.clone()),
    }
}

fn by_sandbox(verdict: Verdict, reason: String) -> Objection {
    Objection { verdict, reason, is_default: false, subject: None, rule: None }
}

/// What the mode makes of an effect that no rule allows.
fn unruled(
    policy: &Policy,
    place: Place,
    what: &str,
    subject: Option<String>,
) -> Option<Objection> {
    let (verdict, reason) = match policy.mode {
        PermissionMode::Plan => {
            (Verdict::Deny, format!("the mode is plan, and {what} may change something"))
        }
        PermissionMode::DontAsk => (Verdict::Deny, format!("no rule allows {what}")),
        PermissionMode::Bypass | PermissionMode::Auto => {
            if place != Place::Extension || !policy.is_read_only() {
                return None;
            }
            (
                Verdict::Ask,
                format!("{what} runs outside the read-only sandbox, and no rule allows it"),
            )
        }
        _ => (Verdict::Ask, format!("no rule allows {what}")),
    };
    Some(Objection { verdict, reason, is_default: true, subject, rule: None })
}

fn unruled_write(policy: &Policy, tool: &str) -> Option<Objection> {
    let objection = unruled(policy, Place::Sandbox, "this change", Some(tool.into()));
    objection.filter(|_| policy.mode != PermissionMode::AcceptEdits)
}

/// A path with the links above it followed, and then with every link followed.
fn forms(path: &Path) -> [PathBuf; 2] {
    let real = |path: &Path| files::real_path(path).unwrap_or_else(|_| path.to_owned());
    let named = path.parent().zip(path.file_name()).map(|(folder, name)| real(folder).join(name));
    [named.unwrap_or_else(|| real(path)), real(path)]
}

fn name_of(policy: &Policy, path: &Path) -> String {
    match path.strip_prefix(&policy.paths.cwd) {
        Ok(rest) if !rest.as_os_str().is_empty() => rest.display().to_string(),
        _ => policy.paths.display(path),
    }
}

fn restraining(policy: &Policy) -> impl Iterator<Item = &Rule> {
    policy.rules.iter().filter(|rule| rule.verdict != Verdict::Allow)
}

fn rules_on_reading(policy: &Policy, path: &Path) -> Vec<Objection> {
    let [named, real] = forms(path);
    let name = name_of(policy, &named);
    let rules = restraining(policy)
        .filter(|rule| rule.covers_path(rule.pattern_for_reading(), &[&named, &real]));
    rules.map(|rule| by_rule(rule, &name, Some(format!("reading of {name}")))).collect()
}

fn rules_on_writing(policy: &Policy, path: &Path) -> Vec<Objection> {
    let [named, real] = forms(path);
    let name = name_of(policy, &named);
    let rules = restraining(policy)
        .filter(|rule| rule.covers_path(rule.pattern_for_writing(), &[&named, &real]));
    rules.map(|rule| by_rule(rule, &name, Some(format!("change to {name}")))).collect()
}

fn hidden_by_sandbox(policy: &Policy, path: &Path) -> Option<Objection> {
    let real = files::real_path(path).ok()?;
    policy.confinement.as_ref()?.hides(&real).then(|| {
        let name = name_of(policy, path);
        by_sandbox(
            Verdict::Deny,
            format!("{name} holds credentials or qi's own files, which the sandbox hides"),
        )
    })
}

pub fn reading(policy: &Policy, path: &Path) -> Vec<Objection> {
    let mut found = rules_on_reading(policy, path);
    found.extend(hidden_by_sandbox(policy, path));
    found
}

pub fn writing(policy: &Policy, path: &Path) -> Vec<Objection> {
    let mut found = rules_on_writing(policy, path);
    found.extend(hidden_by_sandbox(policy, path));
    let [named, real] = forms(path);
    // A path outside the roots is refused by the tool, with no question before it.
    let is_inside = policy.roots.iter().any(|root| real.starts_with(root));
    if policy.is_read_only() {
        found.push(by_sandbox(
            Verdict::Deny,
            "the sandbox is read-only, so no file can be changed".into(),
        ));
    } else if let Some(confinement) = &policy.confinement
        && is_inside
        && (confinement.guards(&named) || confinement.guards(&real))
    {
        let name = name_of(policy, &named);
        found.push(by_sandbox(
            Verdict::Ask,
            format!("{name} can run code outside the sandbox, or loosen a guard"),
        ));
    }
    found
}

fn allows_writing(policy: &Policy, path: &Path) -> bool {
    let [named, real] = forms(path);
    policy
        .with(Verdict::Allow)
        .any(|rule| rule.covers_path(rule.pattern_for_writing(), &[&named, &real]))
}

fn script_of(run: &Run) -> std::sync::Arc<Script> {
    if run.is_bash { Script::of(&run.command) } else { Script::unreadable(&run.command).into() }
}

fn is_judged(part: &Part) -> bool {
    !part.words.is_empty() && part.role != Role::PlainWrapper
}

/// What "always" would allow of each part. It is not on offer for a script that may hide one.
fn prefixes(script: &Script) -> Vec<Option<String>> {
    let mut subjects: Vec<_> =
        script.parts.iter().filter(|part| is_judged(part)).map(subject_of).collect();
    if script.has_hidden_commands || script.evaluates_variables || subjects.is_empty() {
        subjects.push(None);
    }
    subjects
}

fn subject_of(part: &Part) -> Option<String> {
    command_pattern::sets_only_harmless_variables(part)
        .then(|| format!("`{}`", command_pattern::prefix(part)))
}

fn quoted(command: &str) -> String {
    format!("`{}`", text::one_line(command, 100))
}

fn running(policy: &Policy, run: &Run, is_allowed: bool) -> Vec<Objection> {
    let mut found = Vec::new();
    if run.place == Place::Outside && policy.confinement.is_some() {
        found.push(by_sandbox(Verdict::Ask, "the command would run outside the sandbox".into()));
    }
    let needs_rule = !is_allowed && unruled(policy, run.place, "", None).is_some();
    if policy.rules.is_empty() && !needs_rule {
        return found;
    }
    let script = script_of(run);
    for rule in restraining(policy) {
        if let Some(pattern) = rule.command() {
            found.extend(caught(rule, pattern, run, &script));
        }
    }
    let mut folder = Some(run.folder.clone());
    for part in &script.parts {
        found.extend(files_named(policy, part, folder.as_deref().unwrap_or(&run.folder)));
        if needs_rule {
            found.extend(unruled_redirects(policy, part, folder.as_deref()));
        }
        if matches!(part.program(), Some("cd" | "pushd" | "popd")) {
            let target = part
                .words
                .last()
                .filter(|word| part.words.len() > 1 && word.is_literal() && word.text != "-");
            folder = folder
                .zip(target)
                .map(|(folder, target)| policy.paths.expand(&target.text, &folder));
        }
    }
    let is_spelt_out = allowing_commands(policy).any(|pattern| pattern.is_exactly(&run.command));
    if needs_rule && is_spelt_out && (!script.has_hidden_commands || !run.is_bash) {
        found.retain(|objection| !objection.is_default);
    } else if needs_rule {
        found.extend(unruled_parts(policy, run, &script));
    }
    found
}

/// What a rule that denies or asks makes of a script.
fn caught(rule: &Rule, pattern: &CommandPattern, run: &Run, script: &Script) -> Vec<Objection> {
    let parts = script.parts.iter().filter(|part| pattern.catches(part));
    let found: Vec<_> =
        parts.map(|part| by_rule(rule, &quoted(&part.source()), subject_of(part))).collect();
    if !found.is_empty() {
        return found;
    }
    if let Some(text) =
        script.compounds.iter().chain([&run.command]).find(|text| pattern.matches(text))
    {
        return vec![by_rule(rule, &quoted(text), None)];
    }
    let sets_options =
        script.parts.iter().flat_map(|part| &part.values).any(|value| value.text.starts_with('-'));
    if script.has_hidden_commands
        || script.parts.iter().any(|part| pattern.may_catch(part, sets_options))
    {
        let reason =
            format!("qi cannot tell whether {rule} covers this command; write it out plainly");
        return vec![Objection { verdict: Verdict::Ask, reason, ..by_rule(rule, "", None) }];
    }
    Vec::new()
}

/// Applies the path rules to the files that a part plainly names. The sandbox sees to the rest.
fn files_named(policy: &Policy, part: &Part, folder: &Path) -> Vec<Objection> {
    let has_path_rules = restraining(policy)
        .any(|rule| rule.pattern_for_reading().or(rule.pattern_for_writing()).is_some());
    if !has_path_rules {
        return Vec::new();
    }
    let path_of = |word: &Word| policy.paths.expand(&word.text, folder);
    let mut found = Vec::new();
    for path in command_pattern::files_read(part).into_iter().map(path_of) {
        // A word that names no file may be a search pattern.
        if path.exists() {
            found.extend(rules_on_reading(policy, &path));
        }
    }
    let targets =
        part.redirects.iter().filter(|redirect| redirect.writes).map(|redirect| &redirect.target);
    let changed = command_pattern::files_changed(part)
        .into_iter()
        .map(path_of)
        .filter(|path| part.program() != Some("sed") || path.exists());
    for path in targets.filter(|target| target.is_literal()).map(path_of).chain(changed) {
        found.extend(rules_on_writing(policy, &path));
    }
    found
}

/// A redirection is a change to its target. `folder` is `None` after a `cd` that qi cannot follow.
fn unruled_redirects(policy: &Policy, part: &Part, folder: Option<&Path>) -> Vec<Objection> {
    let mut found = Vec::new();
    for redirect in part.redirects.iter().filter(|redirect| redirect.writes) {
        let target = &redirect.target;
        if ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&target.text.as_str()) {
            continue;
        }
        let path = folder
            .filter(|_| target.is_literal())
            .map(|folder| policy.paths.expand(&target.text, folder));
        let is_allowed = path.as_ref().is_some_and(|path| {
            let [_, real] = forms(path);
            let allows_edits = policy.mode == PermissionMode::AcceptEdits
                || policy.with(Verdict::Allow).any(|rule| {
                    matches!(rule.target, Target::WholeTool) && rule.names_tool("write")
                });
            allows_writing(policy, path)
                || (allows_edits && policy.roots.iter().any(|root| real.starts_with(root)))
        });
        if !is_allowed {
            let subject = path.map(|path| format!("change to {}", name_of(policy, &path)));
            found.extend(unruled(
                policy,
                Place::Extension,
                &format!("writing to {}", quoted(&target.source)),
                subject,
            ));
        }
    }
    found
}

fn allowing_commands(policy: &Policy) -> impl Iterator<Item = &CommandPattern> {
    policy.with(Verdict::Allow).filter_map(Rule::command)
}

fn unruled_parts(policy: &Policy, run: &Run, script: &Script) -> Vec<Objection> {
    if script.has_hidden_commands || script.evaluates_variables {
        let what = "a command that qi cannot read in full";
        return Vec::from_iter(unruled(policy, run.place, what, None));
    }
    let is_allowed = |part: &Part| allowing_commands(policy).any(|pattern| pattern.allows(part));
    // Under a bare --confirm the user has asked to see every command.
    let needs_only_changes = policy.has_chosen_mode
        || script.parts.iter().any(|part| {
            is_judged(part) && (is_allowed(part) || !command_pattern::only_reads(part))
        });
    let mut found = Vec::new();
    for part in &script.parts {
        let is_covered = !is_judged(part)
            || is_allowed(part)
            || (needs_only_changes && command_pattern::only_reads(part));
        if !command_pattern::sets_only_harmless_variables(part) {
            let what = format!("setting {}", part.variables.join(", "));
            found.extend(unruled(policy, run.place, &what, None));
        } else if !is_covered {
            found.extend(unruled(policy, run.place, &quoted(&part.source()), subject_of(part)));
        }
    }
    found
}
