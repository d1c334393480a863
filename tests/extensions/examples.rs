//! The manual's examples, as they are.

use serde_json::json;

use super::{converse, place, repository, world_with};
use crate::support::{Reply, Running, World, assert_contains};

fn with_example(name: &str) -> World {
    let world = world_with(&[]);
    world.settings(json!({"extensions": [repository("docs/examples/extensions").join(name)]}));
    world
}

#[test]
fn the_quick_start_notifies_guards_and_adds_a_tool_and_a_command() {
    let world = world_with(&[]);
    place(&world, "first", "quick_start");
    let page = world.run(&["docs", "extensions"]).ok().stdout;
    assert_contains(&page, &world.read("first/extension.py"));
    world.write("precious/file", "");
    world.provider.play([
        Reply::call("welcome", json!({"name": "you"})),
        Reply::bash("rm -rf precious"),
        Reply::say("Done."),
    ]);
    assert_eq!(world.run(&["-e", "./first", "-p", "go"]).ok().stderr, "qi: ready\n");
    assert_eq!(world.provider.request(1).last_tool_result(), "Welcome to work, you.");
    assert!(world.work.join("precious/file").exists());
    assert_eq!(
        world.run(&["-e", "./first", "-p", "/hi there"]).ok().stderr,
        "qi: ready\nqi: hi there\n"
    );
}

#[test]
fn the_tool_counts_words_inside_the_workspace() {
    let world = with_example("word-count");
    world.write("poem.txt", "one two\nthree\n");
    world.provider.play(
        ["poem.txt", "gone.txt", "../elsewhere"]
            .map(|path| Reply::call("word_count", json!({"path": path}))),
    );
    world.provider.play([Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    let request = world.provider.request(3);
    assert_eq!(request.texts("tool")[..2], ["3 words", "Error: gone.txt is not a file"]);
    assert_contains(request.last_tool_result(), "outside");
}

#[test]
fn the_guard_refuses_risky_commands_unless_its_flag_is_given() {
    let world = with_example("command-guard");
    let file = world.write("build/file", "");
    for (flags, is_kept) in [(&[][..], true), (&["--ext", "allow-risky"], false)] {
        world.provider.play([
            Reply::bash("echo harmless"),
            Reply::bash("rm -rf build"),
            Reply::say("Done."),
        ]);
        world.run(&[flags, &["-p", "go"]].concat()).ok();
        assert_eq!(file.exists(), is_kept);
    }
    assert_contains(world.provider.request(1).last_tool_result(), "harmless");
}

#[test]
fn the_checkpoint_brings_back_the_files_from_before_the_last_prompt() {
    let world = with_example("git-checkpoint");
    world.write("file", "committed");
    world.write(
        world.root.join("home/.gitconfig"),
        "[user]\nname = test\nemail = test@example.invalid\n",
    );
    Running::new(
        &mut world.command_for("sh", &["-c", "git init && git add . && git commit -m first"]),
    )
    .finish()
    .ok();
    for before in ["committed", "my own edit"] {
        let file = std::fs::File::options().append(true).open(world.write("file", before)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        world.provider.play([Reply::bash("printf ruined > file"), Reply::say("Done.")]);
        world.run(&["-p", "go"]).ok();
        assert_eq!(world.read("file"), "ruined");
        world.run(&["-c", "-p", "/rollback"]).ok();
        assert_eq!(world.read("file"), before);
    }
}

#[test]
fn the_custom_compaction_needs_no_request() {
    let world = with_example("custom-compaction");
    converse(&world);
    world.run(&["-c", "-p", "/compact"]).ok();
    world.provider.play([Reply::say("Third answer.")]);
    world.run(&["-c", "-p", "third question"]).ok();
    let body = world.provider.request(2).body;
    assert!(
        body.contains("The user asked: first question") && !body.contains("First answer."),
        "{body}"
    );
}
