//! What a headless run saves, and what `-c` sends again.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{last_request, sent};
use crate::support::{Reply, World};

#[test]
fn continuing_resends_the_whole_tool_history_byte_for_byte() {
    let world = World::new();
    world.write("a", "é \"quoted\" \\ \u{2028} \x1b 😀\r\n".repeat(1000));
    let spaced = ("read".into(), r#"{ "start_line" : "2",  "file_path": "\u0061" }"#.into());
    let first = Reply { calls: vec![spaced], ..Reply::say("Looking.").thinking("Hmm.") };
    let rounds = (0..25).map(|n| {
        Reply::call("ls", json!({})).and_call("read", json!({"path": format!("gone{n}")}))
    });
    world.provider.play(
        [first, Reply::bash("seq 30000; exit 3")]
            .into_iter()
            .chain(rounds)
            .chain([Reply::say("Done.")]),
    );
    world.run(&["-p", "go"]).ok();
    let before = last_request(&world);
    let after = sent(&world, &["-c"]);
    let history = serde_json::to_string(before.messages()).unwrap();
    let history = history.strip_suffix(']').unwrap();
    assert!(before.body.contains(history) && after.body.contains(history));
    assert_eq!(
        (after.messages().len(), &after.json["tools"]),
        (before.messages().len() + 2, &before.json["tools"])
    );
}

#[test]
fn continuing_takes_the_session_of_this_directory() {
    let mut world = World::new();
    sent(&world, &["here"]);
    world.write("sub/a", "");
    world.work.push("sub");
    sent(&world, &["there"]);
    world.work.pop();
    assert_eq!(sent(&world, &["-c"]).texts("user"), ["here go", "go"]);
}

#[test]
fn a_session_is_a_private_file_in_format_3_unless_none_is_wanted() {
    let world = World::new();
    sent(&world, &["--no-session"]);
    assert!(world.session_files().is_empty());
    sent(&world, &[]);
    assert_eq!(world.session()[0]["version"], 3);
    assert_eq!(world.session_files()[0].metadata().unwrap().mode() & 0o777, 0o600);
}
