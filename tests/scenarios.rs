//! The scenarios of spec/scenarios/: each `NAME.json` is played against the binary, and `NAME.snap`
//! is the contract.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Reply, World, wait_for};

/// spec/README.md describes each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scenario {
    about: String,
    files: BTreeMap<String, String>,
    settings: serde_json::Map<String, Value>,
    model: serde_json::Map<String, Value>,
    earlier: Vec<Vec<String>>,
    args: Vec<String>,
    replies: Vec<Turn>,
    interrupt_after: Option<String>,
    exit: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    thinking: Vec<String>,
    text: Vec<String>,
    calls: Vec<(String, Value)>,
    finish: Option<String>,
    prompt_tokens: Option<u64>,
    fail: Option<(u16, String)>,
    cut: bool,
    stall: bool,
}

impl From<Turn> for Reply {
    fn from(Turn { thinking, text, calls, finish, prompt_tokens, fail, cut, stall }: Turn) -> Self {
        let calls = calls.into_iter().map(|(tool, args)| (tool, args.to_string())).collect();
        let reply = Self { thinking, text, calls, finish, prompt_tokens, cut, ..Self::default() };
        match fail {
            Some((status, message)) => Self::fail(status, &message),
            None if stall => reply.stall(),
            None => reply,
        }
    }
}

pub fn spec(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec").join(name)
}

fn scenario_files(extension: &str) -> Vec<PathBuf> {
    let mut files = qi::internal::files::children(&spec("scenarios"));
    files.retain(|path| path.extension().is_some_and(|own| own == extension));
    assert!(!files.is_empty());
    files
}

pub fn load<T: serde::de::DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&std::fs::read(path).unwrap())
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn check(path: &Path) {
    let mut scenario: Scenario = load(path);
    // There is a sandbox on Linux only.
    if !cfg!(target_os = "linux") && scenario.args.iter().any(|arg| arg == "--sandbox") {
        return;
    }
    let world = World::new();
    for (name, content) in &scenario.files {
        world.write(name, content);
    }
    world.settings(scenario.settings.into());
    scenario.model.insert("id".into(), "m".into());
    world.mock(json!({"models": [scenario.model]}));
    let replies = scenario.replies.len();
    world.provider.play(scenario.replies.into_iter().map(Reply::from));
    let spawn = |args: &[String]| {
        crate::support::Running::new(world.command(&["--mode", "json"]).args(args))
    };
    for args in &scenario.earlier {
        spawn(args).finish().ok();
    }

    let running = spawn(&scenario.args);
    if let Some(kind) = &scenario.interrupt_after {
        wait_for(kind, || running.stdout().contains(&format!("\"kind\":\"{kind}\"")));
        running.signal(rustix::process::Signal::INT);
    }
    let run = running.finish().exits(scenario.exit);
    assert_eq!(world.provider.requests().len(), replies, "not every reply was asked for");
    // Whether a command lasts long enough for an update is a matter of timing, unless the scenario
    // waits for one.
    let awaits_update = scenario.interrupt_after.as_deref() == Some("tool_update");
    let lines = run
        .stdout
        .lines()
        .filter(|line| awaits_update || !line.contains("\"kind\":\"tool_update\""));
    let stream = world.redact(&lines.collect::<Vec<_>>().join("\n"));
    // Estimates count the system prompt, whose wording and paths are no part of the contract.
    let estimates = regex::Regex::new(r#""(context_tokens|tokens|tokensBefore)":\d+"#).unwrap();
    insta::with_settings!({
        snapshot_path => spec("scenarios"), prepend_module_to_snapshot => false,
        omit_expression => true, description => scenario.about,
    }, {
        insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), estimates.replace_all(&stream, r#""$1":0"#));
    });
}

#[test]
fn each_scenario_gives_the_stream_in_its_snapshot() {
    // A thread each, so that one failure hides no other and carries its scenario's name.
    std::thread::scope(|scope| {
        for path in scenario_files("json") {
            let thread = std::thread::Builder::new()
                .name(path.file_name().unwrap().to_str().unwrap().into());
            thread.spawn_scoped(scope, move || check(&path)).unwrap();
        }
    });
}

#[test]
fn every_snapshot_line_fits_the_schema_and_every_kind_is_shown_and_described() {
    let schema: Value = load(&spec("events.schema.json"));
    let validator = jsonschema::validator_for(&schema).unwrap();
    let mut shown = BTreeSet::new();
    for path in scenario_files("snap") {
        assert!(path.with_extension("json").exists(), "{} has no scenario", path.display());
        let snapshot = std::fs::read_to_string(&path).unwrap();
        for line in snapshot.split_once("\n---\n").unwrap().1.lines() {
            let event: Value = line.parse().unwrap();
            validator
                .validate(&event)
                .unwrap_or_else(|error| panic!("{}: {error}\n{line}", path.display()));
            shown.insert(event["kind"].as_str().unwrap().to_owned());
        }
    }
    let rules = schema["allOf"].as_array().unwrap().iter();
    let kinds =
        rules.map(|rule| rule["if"]["properties"]["kind"]["const"].as_str().unwrap().to_owned());
    assert_eq!(shown, kinds.collect());
    let prose = std::fs::read_to_string(spec("events.md")).unwrap();
    for kind in &shown {
        assert!(prose.contains(&format!("| `{kind}` |")), "events.md lacks {kind}");
    }
}

#[test]
fn the_schema_refuses_a_broken_line_and_allows_for_additions() {
    let validator = jsonschema::validator_for(&load(&spec("events.schema.json"))).unwrap();
    let line = |kind: &str, tool: Value, data: Value| json!({"kind": kind, "agent": "qi", "tool": tool, "text": "", "data": data});
    assert!(validator.is_valid(&line("future", json!(null), json!({}))));
    assert!(validator.is_valid(&line("text", json!(null), json!({"future": 1}))));
    assert!(!validator.is_valid(&line("agent_end", json!(null), json!({}))));
    assert!(!validator.is_valid(&line("tool_update", json!(null), json!({"tool_call_id": "a"}))));
    assert!(!validator.is_valid(&json!({"kind": "text", "text": ""})));
}
