//! The questions that a person is asked, in the REPL.

use serde_json::json;

use super::{denied, play, write};
use crate::pty::{Terminal, world};
use crate::support::{Reply, assert_contains};

#[track_caller]
fn question(terminal: &Terminal, about: &str) -> String {
    terminal.wait_until(about, |screen| screen.contains(about) && screen.ends_with("\n?"))
}

#[test]
fn always_covers_a_prefix_and_answers_no_other_rule() {
    let world = world();
    play(&world, ["git tag one", "git tag two", "git tag -d one", "git init"].map(Reply::bash));
    let terminal = Terminal::repl(&world, &["--confirm", "--ask", "Bash(git tag -d *)"]);
    terminal.enter("go");
    question(&terminal, "every `git tag …` in this session");
    terminal.enter("a");
    question(&terminal, "qi asks because the ask rule");
    assert_eq!(world.provider.requests().len(), 3);
    terminal.enter("n");
    question(&terminal, "`git init …`");
    terminal.ask("n", "Done.");
    terminal.ask("/permissions", "always  `git tag …`");
}

#[test]
fn the_user_can_say_what_to_do_instead() {
    let world = world();
    play(&world, [Reply::bash("touch one")]);
    let terminal = Terminal::repl(&world, &["--ask", "Bash(touch *)"]);
    terminal.enter("go");
    question(&terminal, "i: No, do this");
    terminal.enter("i");
    terminal.wait_for("What should it do instead?");
    terminal.ask("use mkdir", "Done.");
    assert_contains(world.provider.request(1).last_tool_result(), "do this instead: use mkdir");
    assert!(!world.work.join("one").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn only_a_person_lets_a_command_out_of_the_sandbox_and_only_once() {
    let world = world();
    let outside = |name: &str| {
        Reply::call(
            "bash",
            json!({"command": format!("touch ../{name} .mcp.json"), "outside_sandbox": true}),
        )
    };
    assert_eq!(denied(&world, &["--allow", "Bash", "--confirm"], [outside("unasked")]), [true]);
    assert!(!world.provider.request(0).body.to_string().contains("outside_sandbox"));

    play(
        &world,
        [
            Reply::bash("touch ../confined"),
            outside("one"),
            Reply::bash("touch ../two"),
            write(".qi/SYSTEM.md", "x"),
        ],
    );
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    assert!(!question(&terminal, "would run outside the sandbox").contains("every"));
    assert_contains(world.provider.request(3).last_tool_result(), "outside_sandbox");
    terminal.enter("y");
    question(&terminal, "Allow write .qi/SYSTEM.md?");
    terminal.ask("y", "Done.");
    terminal.ask("!touch ../typed && echo $((6 * 7))", "42");
    let made = ["../confined", "../one", "../two", "../typed", ".mcp.json", ".qi/SYSTEM.md"]
        .map(|name| world.work.join(name).exists());
    assert_eq!(made, [false, true, false, true, true, true]);
}

#[test]
fn between_prompts_the_users_changes_stay_although_a_server_runs() {
    let world = world();
    world.write("tests/check", "old");
    play(&world, [Reply::call("bash", json!({"command": "sleep 300", "background": true}))]);
    let mut terminal = Terminal::repl(&world, &["--protect", "tests"]);
    terminal.ask("go", "Done.");
    world.write("tests/check", "mine");
    world.write(".mcp.json", "mine");
    world.provider.play([Reply::bash("true"), Reply::say("Again.")]);
    terminal.ask("more", "Again.");
    world.write(".claude/notes", "mine");
    terminal.enter("/quit");
    terminal.finish();
    assert_eq!(
        ["tests/check", ".mcp.json", ".claude/notes"].map(|path| world.read(path)),
        ["mine"; 3]
    );
}
