//! `--mode rpc`, and the scenarios of spec/protocol-scenarios/.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use qi::protocol::{Envelope, Event, QueryResult};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::scenarios::{Turn, load, spec};
use crate::support::{Output, Reply, Running, World, assert_contains, is_running, wait_for};

/// spec/README.md describes each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scenario {
    about: String,
    files: BTreeMap<String, String>,
    earlier: Vec<Vec<String>>,
    args: Vec<String>,
    replies: Vec<Turn>,
    steps: Vec<Step>,
    exit: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Send(Value),
    WaitFor(String),
}

struct Client {
    running: Running,
    /// This many lines have been waited for.
    read: usize,
}

impl Client {
    fn start(world: &World, args: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        Self {
            running: Running::new(
                world.command(&["--mode", "rpc"]).args(args).stdin(Stdio::piped()),
            ),
            read: 0,
        }
    }

    fn send(&mut self, command: &Value) {
        writeln!(self.running.child.stdin.as_mut().unwrap(), "{command}").unwrap();
    }

    fn wait_for(&mut self, kind: &str) {
        wait_for(kind, || {
            let stdout = self.running.stdout();
            let mut lines =
                stdout.split_inclusive('\n').filter(|line| line.ends_with('\n')).skip(self.read);
            let found = lines.position(|line| line.parse::<Value>().unwrap()["type"] == kind);
            self.read += found.map_or(0, |at| at + 1);
            found.is_some()
        });
    }

    fn finish(mut self) -> Output {
        self.running.child.stdin.take();
        self.running.finish()
    }
}

fn of_type(output: &Output, kind: &str) -> Vec<Value> {
    output.events().into_iter().filter(|event| event["type"] == kind).collect()
}

fn prompt(id: u64, text: &str) -> String {
    format!("{}\n", json!({"type": "prompt", "id": id, "text": text}))
}

/// Every snapshot in the stream must be what a client gets by applying the events before it.
fn assert_reducer_agrees(stdout: &str) {
    let mut lines = stdout.lines().map(|line| serde_json::from_str::<Envelope>(line).unwrap());
    let Some(Envelope { event: Event::Snapshot(mut state), mut seq, .. }) = lines.next() else {
        panic!("{stdout}")
    };
    for envelope in lines {
        seq += 1;
        assert_eq!(envelope.seq, seq);
        state.apply(&envelope.agent, &envelope.event);
        if let Event::QueryResult { result: QueryResult::Snapshot(theirs), .. } = envelope.event {
            assert_eq!(json!(state), json!(theirs));
        }
    }
}

fn check(path: &Path, validator: &jsonschema::Validator) {
    let scenario: Scenario = load(path);
    let world = World::new();
    for (name, content) in &scenario.files {
        world.write(name, content);
    }
    let replies = scenario.replies.len();
    world.provider.play(scenario.replies.into_iter().map(Reply::from));
    for args in &scenario.earlier {
        Running::new(world.command(&[]).args(args)).finish().ok();
    }
    let mut client = Client::start(&world, &scenario.args);
    client.wait_for("idle");
    for step in &scenario.steps {
        match step {
            Step::Send(command) => client.send(command),
            Step::WaitFor(kind) => client.wait_for(kind),
        }
    }
    let run = client.finish().exits(scenario.exit);
    assert_eq!(world.provider.requests().len(), replies, "not every reply was asked for");
    assert_reducer_agrees(&run.stdout);
    for event in run.events() {
        validator
            .validate(&event)
            .unwrap_or_else(|error| panic!("{}: {error}\n{event}", path.display()));
    }
    // A status is long, and its sizes count the system prompt, so one scenario shows it and the
    // others leave it out.
    let name = path.file_stem().unwrap().to_str().unwrap();
    let mut stream = world.redact(&run.stdout);
    let mut rules = vec![(r#""(context_tokens|elapsed_ms)":\d+"#, r#""$1":0"#)];
    if name != "prompt" {
        rules.push((r#""session":"\[id\]","name":.*?"has_views":false"#, r#""…":0"#));
    }
    for (pattern, replacement) in rules {
        stream = regex::Regex::new(pattern).unwrap().replace_all(&stream, replacement).into_owned();
    }
    insta::with_settings!({
        snapshot_path => spec("protocol-scenarios"), prepend_module_to_snapshot => false,
        omit_expression => true, description => scenario.about,
    }, {
        insta::assert_snapshot!(name, stream);
    });
}

#[test]
fn each_of_the_protocol_scenarios_gives_the_stream_in_its_snapshot() {
    let validator = &jsonschema::validator_for(&load(&spec("protocol.schema.json"))).unwrap();
    let mut paths = qi::internal::files::children(&spec("protocol-scenarios"));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    assert!(!paths.is_empty());
    std::thread::scope(|scope| {
        for path in paths {
            let thread = std::thread::Builder::new()
                .name(path.file_name().unwrap().to_str().unwrap().into());
            thread.spawn_scoped(scope, move || check(&path, validator)).unwrap();
        }
    });
}

#[test]
fn the_spec_names_every_command_and_event() {
    let schema: Value = load(&spec("protocol.schema.json"));
    let prose = std::fs::read_to_string(spec("protocol.md")).unwrap();
    for name in ["Command", "Envelope"] {
        for variant in schema["$defs"][name]["oneOf"].as_array().unwrap() {
            assert_contains(
                &prose,
                &format!("`{}`", variant["properties"]["type"]["const"].as_str().unwrap()),
            );
        }
    }
}

#[test]
fn piped_commands_are_all_done_in_order_before_qi_exits() {
    let world = World::new();
    world.provider.play([Reply::bash("echo made >file"), Reply::say("One."), Reply::say("Two.")]);
    let input = format!(
        "\u{feff}{}\r\n{}{}",
        prompt(1, "first"),
        prompt(2, "/new"),
        prompt(3, "second").trim_end()
    );
    let run = world.run_with_input(&["--mode", "rpc"], input).ok();
    let ids: Vec<_> = of_type(&run, "done").iter().map(|done| done["id"].clone()).collect();
    assert_eq!(ids, [1, 2, 3]);
    assert_eq!(world.provider.request(2).texts("user"), ["second"]);
    assert_eq!(world.read("file"), "made\n");
}

#[test]
fn a_programs_text_neither_runs_commands_nor_reads_files() {
    let world = World::new();
    world.write("private", "the content");
    world.provider.play([Reply::say("One."), Reply::say("Two.")]);
    world
        .run_with_input(&["--mode", "rpc"], prompt(1, "!touch made") + &prompt(2, "see @private"))
        .ok();
    assert_eq!(world.provider.request(1).texts("user"), ["!touch made", "see @private"]);
}

#[test]
fn a_question_that_is_open_at_the_end_of_input_is_declined() {
    let world = World::new();
    world.provider.play([Reply::bash("touch made"), Reply::say("Not allowed.")]);
    let run = world.run_with_input(&["--mode", "rpc", "--confirm"], prompt(1, "go")).ok();
    assert_eq!(of_type(&run, "confirmed")[0]["allowed"], false);
    assert!(!world.work.join("made").exists());
}

#[test]
fn the_exit_code_tells_of_a_failure_and_later_prompts_are_not_begun() {
    let world = World::new();
    world.provider.play([Reply::fail(400, "no")]);
    let run = world.run_with_input(&["--mode", "rpc"], prompt(1, "first") + &prompt(2, "second"));
    assert_eq!(of_type(&run, "done").len(), 2);
    assert_eq!(run.code, 1);

    let run =
        world.run_with_input(&["--mode", "rpc", "--session", "none"], prompt(1, "first")).exits(2);
    assert_eq!(of_type(&run, "quit")[0]["failure"]["stop"], "usage");
}

#[test]
fn a_line_that_is_too_long_or_not_json_is_refused_and_the_next_is_read() {
    let world = World::new();
    world.provider.play([Reply::say("Fine.")]);
    let input = format!("{}\n[1]\n{{\n{}", "x".repeat(65 << 20), prompt(1, "go"));
    let run = world.run_with_input(&["--mode", "rpc"], input).exits(2);
    let refused = of_type(&run, "rejected");
    assert_eq!(refused.len(), 3);
    for (event, reason) in refused.iter().zip(["64 MiB", "JSON object", "not JSON"]) {
        assert_contains(event["message"].as_str().unwrap(), reason);
    }
    assert_eq!(of_type(&run, "agent_end")[0]["text"], "Fine.");
}

#[test]
fn a_signal_ends_the_run_and_its_commands_and_closes_the_stream_properly() {
    let world = World::new();
    world.provider.play([Reply::bash("echo $$ >pid; echo begun; exec sleep 300")]);
    let mut client = Client::start(&world, &[] as &[&str]);
    client.send(&json!({"type": "prompt", "text": "go"}));
    client.wait_for("tool_update");
    client.running.signal(rustix::process::Signal::TERM);
    let run = client.running.finish().exits(143);
    assert_eq!(of_type(&run, "done")[0]["stop"], "aborted");
    assert!(!is_running(&world.read("pid")));
}

#[test]
fn a_resumed_session_has_the_items_that_it_had_live() {
    let world = World::new();
    world.write("a", "one\n");
    let edit = Reply::call("edit", json!({"path": "a", "old_text": "one", "new_text": "two"}))
        .thinking("Hm.");
    world.provider.play([edit, Reply::bash("echo out; exit 3"), Reply::pieces(["Do", "ne."])]);
    let items = |args: &[&str], command: Option<Value>| {
        let mut client = Client::start(&world, args);
        client.wait_for("idle");
        if let Some(command) = command {
            client.send(&command);
            client.wait_for("done");
        }
        client.send(&json!({"type": "query", "query": {"type": "snapshot"}}));
        of_type(&client.finish().ok(), "query_result")[0]["result"]["value"]["transcript"]["items"]
            .clone()
    };
    let live = items(&[], Some(json!({"type": "prompt", "text": "go"})));
    assert_eq!(live.as_array().unwrap().len(), 5);
    assert_eq!(items(&["-c"], None), live);
}

#[test]
fn commands_that_are_sent_to_steer_before_the_start_keep_their_order() {
    let world = World::new();
    let name = |n| {
        format!(
            "{}\n",
            json!({"type": "prompt", "text": format!("/name n{n}"), "delivery": "steer"})
        )
    };
    let run = world.run_with_input(&["--mode", "rpc"], String::from_iter((0..20).map(name))).ok();
    assert_eq!(of_type(&run, "status").last().unwrap()["name"], "n19");
}

#[test]
fn a_linked_file_is_read_when_its_prompt_has_its_turn() {
    let world = World::new();
    world.provider.play([
        Reply::bash("echo the plan >plan.md"),
        Reply::say("One."),
        Reply::say("Two."),
    ]);
    let linked = json!({"type": "prompt", "text": "Do it", "attachments": [{"type": "link", "path": "plan.md"}]});
    world.run_with_input(&["--mode", "rpc"], prompt(1, "Plan it") + &linked.to_string()).ok();
    assert_contains(world.provider.request(2).last_prompt(), "the plan");
}

#[cfg(feature = "python")]
#[test]
fn a_command_is_done_after_the_run_that_it_starts_and_handlers_share_their_keys() {
    let world = World::new();
    let extension = "\
def register(api):
    api.register_command('go', {'description': 'Go', 'handler': lambda args, ctx: api.send_user_message('Hi')})
    api.on('agent_settled', lambda event, ctx: open('settled', 'w').close())
    api.on('before_agent_start', lambda event, ctx: {'mine': 7})
    api.on('before_agent_start', lambda event, ctx: open('got', 'w').write(str(event['mine'])))
";
    world.write(world.agent.join("extensions/go/extension.py"), extension);
    world.provider.play([Reply::fail(400, "no")]);
    let run = world.run_with_input(&["--mode", "rpc"], prompt(1, "/go")).exits(1);
    assert_eq!(of_type(&run, "done")[0]["stop"], "error");
    assert_eq!(world.read("got"), "7");
    std::fs::remove_file(world.work.join("settled")).unwrap();

    world.provider.play([Reply::say("Fine.")]);
    world.run_with_input(&["--mode", "rpc"], prompt(1, "go") + &prompt(2, "/session")).ok();
    assert!(world.work.join("settled").exists());
}
