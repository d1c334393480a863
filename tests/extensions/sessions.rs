//! Reading, writing and moving between sessions.

use serde_json::json;

use super::{converse, forget_notes, noted, world_with};
use crate::support::Reply;

#[test]
fn entries_labels_and_the_name_outlast_the_process_and_stay_out_of_the_context() {
    let world = world_with(&["state"]);
    world.provider.play(["One.", "Two."].map(Reply::say));
    world.run(&["-p", "first"]).ok();
    assert_eq!(
        noted(&world, "renamed"),
        json!([{"name": "Counted", "source": "extension", "session": world.session()[0]["id"], "type": "session_info_changed"}])
    );
    forget_notes(&world);
    assert_eq!(world.run(&["-c", "-p", "second"]).ok().stderr, "");
    let one = |label| noted(&world, label)[0].clone();
    let file = &world.session_files()[0];
    assert_eq!(one("counts"), json!([{"runs": 1}, {"runs": 2}]));
    assert_eq!(one("names"), json!(["mark", "Counted", "Counted", "Counted"]));
    assert_eq!(one("files"), json!([world.work, file.parent(), file, file]));
    let id = &world.session()[0]["id"];
    assert_eq!(one("ids"), json!([id, id, true]));
    assert_eq!((one("leaf"), one("same")), (json!([true, null]), json!([true, 1])));
    assert_eq!(one("branch").as_array().unwrap().last().unwrap(), "custom");
    assert_eq!(one("said"), json!(["first", "One.", "second", "Two."]));
    assert_eq!(world.provider.request(1).messages().len(), 4);
}

#[test]
fn a_gate_cancels_each_move_and_a_compaction() {
    let world = world_with(&["sessions"]);
    world.provider.play([Reply::say("Elsewhere.")]);
    world.run(&["-p", "another session"]).ok();
    let other = world.session_files().remove(0);
    converse(&world);
    let saved = || world.session_files().iter().map(|file| world.read(file)).collect::<Vec<_>>();
    let before = saved();
    world.run(&["--ext", "veto", "-c", "-p", &format!("/tour {}", other.display())]).ok();
    world.run(&["--ext", "veto", "-c", "-p", "/squeeze"]).ok();
    assert_eq!(noted(&world, "cancelled"), json!([[true, true, true, true]]));
    assert_eq!((saved(), world.provider.requests().len()), (before, 3));
}

#[test]
fn a_reload_repeats_the_starting_events_and_imports_nothing_twice() {
    let world = world_with(&["recorder", "sessions"]);
    world.run(&["-p", "/again"]).ok();
    for event in ["session_start", "resources_discover"] {
        let payloads = noted(&world, event);
        let reasons: Vec<_> =
            payloads.as_array().unwrap().iter().map(|payload| &payload["reason"]).collect();
        assert_eq!(reasons, ["startup", "reload"]);
    }
}

#[test]
fn a_headless_command_can_start_a_run() {
    let world = world_with(&["sessions"]);
    world.provider.play([Reply::say("Heard.")]);
    assert_eq!(world.run(&["-p", "/say hello there"]).ok().stdout, "Heard.\n");
    assert_eq!(world.provider.request(0).last_prompt(), "hello there");
}
