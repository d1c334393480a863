//! How each kind of card is drawn, folded and copied.

use serde_json::json;

use super::{at_each_size, open, tui, world};
use crate::support::{Reply, assert_contains};

#[test]
fn markdown_is_drawn_to_the_width() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let terminal = open(world, &[], size);
        let answers = [
            "## 计划 🎉\n\n- **加法** subtracts, 所以这一行很长很长，必须在窄屏幕上换行\n  1. see [docs](https://example.com)\n\n> Done.",
            "| name | value |\n| --- | ---: |\n| 界面 🎉 | 22 |\n\n```python\nprint('你好')\n```",
        ];
        [
            vec![terminal.shows("~/calc")],
            answers.map(|answer| terminal.chat(world, "修复 🐛", answer)).to_vec(),
        ]
        .concat()
    }));
}

#[test]
fn tools_show_a_numbered_diff_live_output_and_failure() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        world.write("calc.py", "# 计算 🎉\nreturn a - b\n");
        world.write("t.sh", "echo 测试 🎉; until [ -e go ]; do sleep 0.01; done; exit 1");
        let gate = crate::support::Gate::default();
        world.provider.play([
            Reply::call(
                "edit",
                json!({"path": "calc.py", "old_text": "a - b", "new_text": "a + b"}),
            ),
            Reply::bash("sh t.sh").held_by(&gate),
            Reply::say("It fails."),
        ]);
        let terminal = open(world, &[], size);
        terminal.enter("fix");
        let edited = terminal.shows("+return a + b");
        gate.open();
        let running = terminal.shows("│ 测试");
        world.write("go", "");
        vec![edited, running, terminal.shows("↑300")]
    }));
}

#[test]
fn long_output_is_folded_until_asked_for() {
    let world = world();
    world.provider.play([Reply::bash("seq -f 'row %02g' 12"), Reply::say("Over.")]);
    let terminal = tui(&world);
    terminal.enter("go");
    let folded = terminal.shows("Over.");
    assert_contains(&folded, "… 7 lines more (ctrl+o)\n │ row 08");
    terminal.press("ctrl+o");
    terminal.shows("row 01");
    terminal.press("ctrl+o");
    terminal.hides("row 01");
}

#[test]
fn thinking_can_be_hidden_and_shown() {
    let world = world();
    world.provider.play([Reply::say("Four.").thinking("Two and two.")]);
    let terminal = tui(&world);
    terminal.enter("sum");
    terminal.shows("Two and two.\n\n Four.");
    terminal.press("ctrl+t");
    terminal.shows("Thinking…\n\n Four.");
    terminal.press("ctrl+t");
    terminal.shows("Two and two.");
}

#[test]
fn a_compaction_is_a_block_that_unfolds() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        world.settings(json!({"compaction": {"keepRecentTokens": 10}}));
        let terminal = open(world, &[], size);
        terminal.chat(world, "a colour", "Blue.");
        terminal.chat(world, "a fruit", "Apple.");
        let folded = terminal.chat(world, "/compact", "颜色 🎨 and fruit");
        terminal.press("ctrl+o");
        vec![folded, terminal.shows("颜色")]
    }));
}

#[test]
fn the_last_answer_is_copied_by_osc_52() {
    let world = world();
    let terminal = tui(&world);
    terminal.chat(&world, "a fruit", "Apple.");
    terminal.press("ctrl+x");
    terminal.wait_for("Copied");
    assert_contains(&terminal.wire(), "\x1b]52;c;QXBwbGUu\x07");
}

#[test]
fn the_footer_names_the_branch_session_cost_and_level() {
    let world = world();
    world.write(".git/HEAD", "ref: refs/heads/topic\n");
    world.mock(json!({"models": [{"id": "m", "reasoning": true, "contextWindow": 100_000, "cost": {"input": 1000, "output": 0}}]}));
    let terminal = open(&world, &["--thinking", "high"], (80, 24));
    terminal.chat(&world, "hi", "Hello.");
    terminal.enter("/name 问候");
    let screen = terminal.shows("~/calc (topic) · 问候");
    for part in ["↑100 ", "$0.10", "% of 100.0k", "mock/m · high"] {
        assert_contains(screen.lines().last().unwrap(), part);
    }
}

#[test]
fn a_subagent_is_shown_while_it_works() {
    let world = world();
    world.write(world.agent.join("agents/scout.md"), "---\ndescription: Looks around\n---\n");
    let delegate = Reply::call("subagent", serde_json::json!({"agent": "scout", "task": "look"}));
    world.provider.play([delegate, Reply::bash("echo marker"), Reply::say("thinking").stall()]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.wait_until("the child's call", |screen| {
        screen.contains("scout") && screen.contains("echo marker")
    });
}

#[test]
fn an_answer_that_is_all_markup_is_still_drawn() {
    let world = world();
    let terminal = tui(&world);
    for (answer, drawn) in
        [("42.", "\n 42.\n"), ("The year:\n\n1984.", "\n 1984.\n"), ("[a]: b", "\n [a]: b\n")]
    {
        assert_contains(&terminal.chat(&world, "ask", answer), drawn);
    }
}

#[test]
fn a_table_too_wide_for_its_columns_is_drawn_as_records() {
    let world = world();
    let terminal = open(&world, &[], (40, 24));
    let row = |start: &str| (0..12).map(|at| format!("|{start}{at}")).collect::<String>();
    let screen = terminal.chat(
        &world,
        "ask",
        &format!("{}|\n{}|\n{}|", row("c"), "|-".repeat(12), row("v")),
    );
    for at in 0..12 {
        assert_contains(&screen, &format!(" c{at}: v{at}\n"));
    }
}

#[test]
fn an_answer_with_more_code_than_the_highlighter_keeps_is_finished() {
    let world = world();
    let block = |block| {
        format!(
            "```zz\n{}```\n\n",
            (0..2000).map(|at| format!("{block} {at}\n")).collect::<String>()
        )
    };
    world.provider.play([Reply::say(&(0..12).map(block).collect::<String>())]);
    // Inline, an answer goes into the scrollback only once it has all its colours.
    let terminal = open(&world, &["--tui-mode", "regular"], (80, 24));
    terminal.enter("go");
    crate::support::wait_for("the scrollback", || terminal.wire().contains("5 1000"));
}
