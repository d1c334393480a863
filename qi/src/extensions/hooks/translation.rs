//! Tool calls in Claude Code's names, which hook scripts read, and back again.

use serde_json::{Value, json};

use crate::base::text;
use crate::message::{Args, Outcome};
use crate::policy::{Call, Effect, names};
use crate::tools::Workspace;

/// The arguments that have another name there: the tool, qi's name, and Claude Code's.
const RENAMED: &[(&str, &str, &str)] = &[
    ("bash", "background", "run_in_background"),
    ("bash", "outside_sandbox", "dangerouslyDisableSandbox"),
    ("read", "path", "file_path"),
    ("read", "start_line", "offset"),
    ("write", "path", "file_path"),
    ("edit", "path", "file_path"),
    ("edit", "old_text", "old_string"),
    ("edit", "new_text", "new_string"),
    ("grep", "ignore_case", "-i"),
    ("grep", "context", "-C"),
    ("grep", "max_count", "head_limit"),
    ("subagent", "agent", "subagent_type"),
    ("subagent", "task", "prompt"),
];

/// The arguments that hold a list of what Claude Code does in one call each.
const LISTS: &[(&str, &str)] = &[("edit", "edits"), ("subagent", "tasks"), ("subagent", "chain")];

/// A call, or one item of its list, as a hook sees it.
pub struct Shown {
    pub name: String,
    pub input: Args,
    /// The list and the index of the item.
    item: Option<(&'static str, usize)>,
}

/// A script that checks `new_string` must see every change, so a list is shown item by item.
pub fn show(call: &Call<'_>, workspace: &Workspace) -> Vec<Shown> {
    if let [Effect::Mcp { name, arguments }] = call.effects {
        return vec![Shown { name: name.clone(), input: arguments.clone(), item: None }];
    }
    let name = names::foreign_names(call.tool).next().unwrap_or(call.tool);
    let shown = |args: Args, item| Shown {
        name: name.into(),
        input: outward(call.tool, args, workspace),
        item,
    };
    let mut own = call.args.clone();
    let mut items = Vec::new();
    for (_, list) in LISTS.iter().filter(|(tool, _)| *tool == call.tool) {
        if let Some(Value::Array(listed)) = own.shift_remove(*list) {
            items.extend(listed.into_iter().enumerate().map(|(at, item)| (item, (*list, at))));
        }
    }
    if items.is_empty() {
        return vec![shown(own, None)];
    }
    let with_own = |item: Value| {
        own.clone().into_iter().chain(item.as_object().cloned().unwrap_or_default()).collect()
    };
    items.into_iter().map(|(item, place)| shown(with_own(item), Some(place))).collect()
}

fn rename<'a>(args: &mut Args, pairs: impl Iterator<Item = (&'a str, &'a str)>) {
    for (from, to) in pairs {
        if let Some(value) = args.shift_remove(from) {
            args.insert(to.into(), value);
        }
    }
}

fn renamed(tool: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    RENAMED
        .iter()
        .filter(move |(known, ..)| *known == tool)
        .map(|(_, own, foreign)| (*own, *foreign))
}

fn outward(tool: &str, mut args: Args, workspace: &Workspace) -> Args {
    let is_built_in = names::foreign_names(tool).next().is_some();
    if let Some(Value::String(path)) = args.get_mut("path").filter(|_| is_built_in) {
        // A guard that looks for `.env` or `src/` in the path must not be misled by `..`.
        let named = workspace.locate(path);
        let has_detour = named.iter().any(|name| name == "..");
        let plain = has_detour.then(|| crate::base::files::real_path(&named).ok()).flatten();
        *path = plain.unwrap_or(named).to_string_lossy().into_owned();
    }
    let number = |args: &Args, name| args.get(name).and_then(Value::as_f64);
    match tool {
        "bash" if let Some(seconds) = number(&args, "timeout") => {
            args["timeout"] = ((seconds * 1000.0) as u64).into()
        }
        "read" if let Some(last) = number(&args, "end_line").filter(|last| *last > 0.0) => {
            let first = number(&args, "start_line").unwrap_or(1.0).max(1.0);
            args.shift_remove("end_line");
            args.insert("limit".into(), ((last - first + 1.0) as u64).into());
        }
        _ => {}
    }
    with_foreign_names(tool, args)
}

pub fn with_foreign_names(tool: &str, mut args: Args) -> Args {
    rename(&mut args, renamed(tool));
    args
}

/// The arguments that result when a hook replaces what it was shown of `args`.
pub fn take_back(call: &Call<'_>, args: &Args, shown: &Shown, mut input: Args) -> Args {
    let mut args = args.clone();
    if matches!(call.effects, [Effect::Mcp { .. }]) {
        if call.tool != "mcp" {
            return input;
        }
        args.insert("args".into(), input.into());
        return args;
    }
    rename(&mut input, renamed(call.tool).map(|(own, foreign)| (foreign, own)));
    if call.tool == "bash" {
        input.shift_remove("description");
        rename(&mut input, [("timeout", "timeout_ms")].into_iter());
        // The hook's author knows no such argument, and so cannot have meant to drop it.
        if let Some(folder) = args.get("workdir") {
            input.entry("workdir").or_insert(folder.clone());
        }
    }
    let Some((list, at)) = shown.item else { return input };
    args.extend(input.shift_remove_entry("path"));
    if let Some(item) = args.get_mut(list).and_then(|items| items.get_mut(at)) {
        *item = input.into();
    }
    args
}

pub fn response(shown: &Shown, outcome: &Outcome) -> Value {
    let text = outcome.text.to_string();
    let path = shown.input.get("file_path");
    match shown.name.as_str() {
        "Bash" => json!({"stdout": text, "stderr": "", "interrupted": false, "isImage": false}),
        "Read" => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        "Write" | "Edit" => json!({"filePath": path, "success": true}),
        _ => json!({"content": [{"type": "text", "text": text}]}),
    }
}

/// The text of a result that a hook gives in the shape of [`response`], or as a plain string.
pub fn text_of(response: &Value) -> String {
    if let Some(stdout) = response["stdout"].as_str() {
        return [stdout, response["stderr"].as_str().unwrap_or_default()].concat();
    }
    let blocks = response.as_array().or(response["content"].as_array());
    match (blocks, response["file"]["content"].as_str()) {
        (Some(blocks), _) => {
            Vec::from_iter(blocks.iter().filter_map(|block| block["text"].as_str())).join("\n")
        }
        (None, Some(content)) => content.into(),
        (None, None) => text::plain(response),
    }
}
