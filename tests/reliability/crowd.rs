//! Two hundred runs at once in one agent folder, while others change its settings, keys and trust.

use std::sync::Barrier;

use qi::internal::document;
use qi::internal::files::children;
use serde_json::{Value, json};

use super::binary;
use crate::support::{Reply, Running, World, assert_contains};

const RUNS: usize = 200;
const WRITERS: usize = 20;

#[test]
fn two_hundred_runs_at_once_lose_and_corrupt_nothing() {
    let world = World::new();
    world.provider.play([Reply::say("Begun.")]);
    world.run(&["-p", "begin"]).ok();
    let shared = world.session_files().remove(0);
    // No run gets its first reply before all of them are waiting for one.
    let all_asking = Barrier::new(RUNS);
    world.provider.answer_with(move |request| {
        Some(match request.last_prompt() {
            prompt if prompt.starts_with("rival") => Reply::say("Added."),
            prompt if request.texts("tool").is_empty() => {
                all_asking.wait();
                Reply::bash(&format!("echo {prompt}"))
            }
            _ => Reply::say(request.last_tool_result().trim()),
        })
    });

    // Each waits for the pipe to close. Output goes to files, as pipes would take too many
    // descriptors.
    let (start_line, pistol) = std::io::pipe().unwrap();
    let start = |kind: &str, count: usize, line: &str| {
        let one = |n| {
            let script = format!("n={n}; read _; ({line}) >{kind}-$n.out 2>&1");
            let mut command = world.command_for("sh", &["-c", &script]);
            command.arg(binary()).arg(&shared).stdin(start_line.try_clone().unwrap());
            Running::new(
                command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()),
            )
        };
        Vec::from_iter((0..count).map(one))
    };
    let crowd = [
        start("run", RUNS, r#""$0" -p run-$n"#),
        start("set", WRITERS, r#""$0" config --set modelThinkingLevels.m$n=high"#),
        start("login", WRITERS, r#"echo key-of-host$n | "$0" auth login host$n"#),
        start("trust", WRITERS, r#"mkdir project$n && cd project$n && "$0" -p /trust"#),
        start("rival", WRITERS, r#""$0" --session "$1" -p rival-$n"#),
    ];
    drop(pistol);
    let codes =
        crowd.map(|group| Vec::from_iter(group.into_iter().map(|running| running.finish().code)));
    for (kind, codes) in ["run", "set", "login", "trust"].iter().zip(&codes) {
        for (n, code) in codes.iter().enumerate() {
            assert_eq!(*code, 0, "{}", world.read(format!("{kind}-{n}.out")));
        }
    }

    let [settings, keys, trust] = ["settings.json", "auth.json", "trust.json"]
        .map(|name| document::read(&world.agent.join(name)).unwrap());
    assert_eq!(settings["defaultModel"], "m");
    for n in 0..WRITERS {
        assert_eq!(settings["modelThinkingLevels"][format!("m{n}")], "high");
        assert_contains(&keys[format!("host{n}")].to_string(), &format!("\"key-of-host{n}\""));
        assert_eq!(trust[world.work.join(format!("project{n}")).to_str().unwrap()], true);
    }
    let is_draft =
        |path: &std::path::PathBuf| path.file_name().unwrap().to_string_lossy().starts_with('.');
    assert_eq!(
        children(&world.agent).into_iter().chain(world.session_files()).find(is_draft),
        None
    );

    // What each session says, once it is known to be a single unbroken branch.
    let words = |path: &std::path::PathBuf| {
        let entries: Vec<Value> =
            world.read(path).lines().skip(1).map(|line| line.parse().unwrap()).collect();
        assert!(
            entries.windows(2).all(|pair| pair[1]["parentId"] == pair[0]["id"]),
            "{}",
            path.display()
        );
        let history = qi::internal::Session::peek(path).unwrap().history().unwrap();
        Vec::from_iter(history.messages().iter().map(|message| message.text().trim().to_owned()))
    };
    let sessions = Vec::from_iter(world.session_files().iter().map(words));
    assert_eq!(sessions.len(), RUNS + 1);
    for name in (0..RUNS).map(|n| format!("run-{n}")) {
        assert_eq!(world.read(format!("{name}.out")).trim(), name);
        assert_eq!(
            json!(sessions.iter().find(|words| words[0] == name)),
            json!([name, "", name, name])
        );
    }

    // Of the rivals for one session, each is either in it or was told that it is not.
    let said = words(&shared);
    let rivals = &codes[4];
    for (n, code) in rivals.iter().enumerate() {
        assert_eq!(said.contains(&format!("rival-{n}")), *code == 0);
        assert_contains(
            &world.read(format!("rival-{n}.out")),
            if *code == 0 { "Added." } else { "in use" },
        );
    }
    assert!(rivals.contains(&0));
}
