use serde_json::json;

use super::*;
use crate::support::{assert_contains, wait_for};

#[test]
fn ten_servers_add_under_a_kilobyte_and_none_starts() {
    let world = World::new();
    results(&world, &[], []);
    for number in 0..10 {
        declare(&world, &format!("server-{number}"), json!({}));
    }
    results(&world, &[], []);
    let [without, with] = [0, 1].map(|at| world.provider.request(at));
    assert!(!without.tool_names().contains(&"mcp") && !without.tool_names().contains(&"subagent"));
    assert!(with.tool_names().contains(&"mcp"));
    assert!(with.body.len() - without.body.len() < 1000);
    assert!(logged(&world, "server-0", "pid").is_empty());
}

#[test]
fn the_proxy_counts_searches_and_pages() {
    let world = world_with(json!({"env": {"EXTRA": "a b c"}}));
    let calls = [
        json!({}),
        json!({"search": "Picture"}),
        json!({"search": "", "tool": ""}),
        json!({"search": "", "offset": 12}),
    ];
    let [counts, found, first, second] =
        results(&world, &[], calls.map(|args| Reply::call("mcp", args)));
    assert_eq!(counts, "s: 15 tools");
    assert_contains(&found, "Found 1 tool.\nmcp__s__picture: Does picture\n  args: {");
    assert_contains(&first, "Found 15 tools. For more, pass offset 12.");
    assert_eq!((first.matches("args:").count(), second.matches("args:").count()), (12, 3));
}

#[test]
fn tools_of_every_page_are_callable_though_the_cursor_repeats() {
    let world = world_with(json!({"env": {"EXTRA": "last"}}));
    let written = Reply::call("mcp", json!({"tool": "echo", "args": r#"{"text": "b"}"#}));
    assert_eq!(
        results(&world, &[], [through_proxy("mcp__s__last", "a"), written]),
        ["last:a", "echo:b"]
    );
    assert_eq!(logged(&world, "s", "pid").len(), 1);
}

#[test]
fn a_full_name_starts_one_server_and_a_bare_one_must_be_unique() {
    let world = world_with(json!({}));
    declare(&world, "t", json!({}));
    assert_eq!(results(&world, &[], [through_proxy("mcp__s__echo", "a")]), ["echo:a"]);
    assert!(logged(&world, "t", "pid").is_empty());
    let [ambiguous, slip] =
        results(&world, &[], [through_proxy("echo", ""), through_proxy("mcp__s__ecoh", "")]);
    assert_contains(&ambiguous, "could be mcp__s__echo or mcp__t__echo");
    assert_contains(&slip, "Did you mean `mcp__s__echo`?");
}

#[test]
fn names_that_a_provider_would_refuse_become_legal_unique_and_stable() {
    let world = World::new();
    let long = "x".repeat(40);
    let odd = [
        format!("{long}1{long}"),
        format!("{long}2{long}"),
        "files.read".into(),
        "files/read".into(),
    ];
    declare(&world, "s", json!({"directTools": true, "env": {"EXTRA": odd.join(" ")}}));
    results(&world, &[], []);
    let request = world.provider.request(0);
    let names = request.tool_names();
    assert!(names.contains(&"mcp__s__echo") && !names.contains(&"mcp"));
    assert!(names.iter().all(|name| regex::Regex::new(r"^[\w-]{1,64}$").unwrap().is_match(name)));
    let calls: [_; 4] =
        std::array::from_fn(|at| Reply::call(names[names.len() - 4 + at], json!({"text": "a"})));
    assert_eq!(results(&world, &[], calls), odd.map(|name| format!("{name}:a")));
}

#[test]
fn a_bare_name_replaces_no_other_tool() {
    let world = world_with(
        json!({"directTools": ["read", "echo"], "toolPrefix": "none", "env": {"EXTRA": "read"}}),
    );
    declare(&world, "t", json!({"directTools": "echo", "toolPrefix": "None"}));
    world.write("a", "mine");
    let [own, theirs] = results(
        &world,
        &[],
        [Reply::call("read", json!({"path": "a"})), Reply::call("mcp__s__read", json!({}))],
    );
    assert!(own.contains("mine") && theirs == "read:");
    assert_eq!(
        world.provider.request(0).tool_names().iter().filter(|name| name.contains("echo")).count(),
        2
    );
}

#[test]
fn a_changed_list_reaches_the_next_request() {
    let world = world_with(json!({"directTools": true}));
    let [_, grown] = results(
        &world,
        &[],
        [Reply::call("mcp__s__grow", json!({})), Reply::call("mcp__s__grown", json!({}))],
    );
    assert_eq!(grown, "grown:");
    assert!(!world.provider.request(0).tool_names().contains(&"mcp__s__grown"));
}

#[test]
fn what_is_withheld_cannot_be_reached_through_the_proxy() {
    let world =
        world_with(json!({"includeTools": ["e*", "fail"], "excludeTools": ["mcp__s__fail"]}));
    let calls = ["env", "fail", "flood", "echo"].map(|tool| through_proxy(tool, "a"));
    let [flagged, excluded, left_out, allowed] = results(&world, &["-xt", "mcp__s__env"], calls);
    for result in &[flagged, excluded, left_out] {
        assert_contains(result, "there is no MCP tool");
    }
    assert_eq!(allowed, "echo:a");
}

#[test]
fn every_way_of_writing_a_denial_holds() {
    let world = world_with(json!({}));
    for pattern in ["mcp__s__**", "mcp__S__*", "mcp__s__ech?", "mcp__s", "echo"] {
        let [result] = results(&world, &["-xt", pattern], [through_proxy("echo", "a")]);
        assert!(result.starts_with("Error"), "{pattern}: {result}");
    }
    declare(&world, "s", json!({"excludeTool": ["echo"]}));
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, "Did you mean `excludeTools`?");
}

#[test]
fn a_servers_keys_are_hidden_and_its_other_values_are_not() {
    let entry = json!({"args": [SERVER, "--token", "${T}"], "env": {"SORT_KEY": "created_at_utc", "DSN": "db?key=${K}"}});
    let world =
        world_with(entry).with_env("T", "first-0123456789").with_env("K", "second-0123456789");
    let [printed] = results(&world, &[], [Reply::bash("echo $T $K created_at_utc")]);
    assert!(!printed.contains("0123456789") && printed.contains("created_at_utc"), "{printed}");
}

#[test]
fn the_time_budget_covers_a_servers_start() {
    let world = world_with(json!({"command": "sleep", "args": ["600"], "directTools": true}));
    assert_contains(
        &world.run(&["-p", "go", "--max-time", "1s"]).exits(3).stderr,
        "`s`: interrupted",
    );
}

#[test]
#[cfg(feature = "python")]
fn an_extensions_choice_of_tools_holds() {
    let world = world_with(json!({}));
    let source = "def register(api):\n    api.on('session_start', lambda event, ctx: \
                  api.set_active_tools(['read']))\n";
    world.write(world.agent.join("extensions/mcp/extension.py"), source);
    results(&world, &[], []);
    assert_eq!(world.provider.request(0).tool_names(), ["read"]);
}

#[test]
fn the_tools_flag_can_name_a_servers_tool() {
    let world = world_with(json!({}));
    results(&world, &["--tools", "read,mcp__s__echo"], []);
    assert_eq!(world.provider.request(0).tool_names(), ["read", "mcp__s__echo"]);
}

#[test]
fn with_nobody_to_confirm_a_search_runs_and_a_call_does_not() {
    let world = world_with(json!({}));
    let [found, refused] = results(
        &world,
        &["--confirm"],
        [Reply::call("mcp", json!({"search": "echo"})), through_proxy("echo", "")],
    );
    assert!(found.contains("mcp__s__echo") && refused.contains("consent"));
    assert!(!logged(&world, "s", "method").contains(&"tools/call".into()));
}

#[test]
fn each_kind_of_content_reaches_the_model() {
    let world = world_with(json!({}));
    world.mock(json!({"models": [{"id": "m", "input": ["text", "image"]}]}));
    let [structured, failed, cut, picture] = results(
        &world,
        &[],
        ["structured", "fail", "flood", "picture"].map(|tool| through_proxy(tool, "")),
    );
    assert_eq!([structured, failed], [r#"{"degrees":21}"#, "Error: no such row"]);
    assert!(cut.len() < 9000 && cut.ends_with("400000 bytes in 100000 lines.]"));
    assert_contains(&picture, "[audio audio/wav, not shown]");
    assert_contains(&world.provider.request(4).body, "data:image/png;base64,");
}

#[test]
fn resources_are_listed_and_read() {
    let world = world_with(json!({}));
    let calls =
        ["*", "note://one"].map(|resource| Reply::call("mcp", json!({"resource": resource})));
    assert_eq!(
        results(&world, &[], calls),
        ["Found 1 resource.\ns: note://one First note", "buy milk"]
    );
}

#[test]
fn a_prompt_is_a_command() {
    let world = world_with(json!({}));
    world.provider.play([Reply::say("ok"), Reply::say("ok")]);
    world.run(&["-p", "/mcp:s review a.rs slow loops"]).ok();
    world.run(&["-p", "/mcp:s review focus=races 'b c.rs'"]).ok();
    let prompts = [0, 1].map(|at| world.provider.request(at).last_prompt().to_owned());
    assert_eq!(prompts, ["Review a.rs for slow loops", "Review b c.rs for races"]);
    assert_contains(
        &world.run(&["-p", "/mcp:s review"]).stderr,
        "usage: /mcp:s review <file> [focus]",
    );
}

#[test]
fn progress_is_streamed_while_the_call_runs() {
    let world = world_with(json!({}));
    world.provider.play([through_proxy("progress", "released"), Reply::say("done")]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("progress", || running.stdout().contains("1/2 half"));
    world.write("released", "");
    running.finish().ok();
    assert_eq!(world.provider.request(1).last_tool_result(), "progress:released");
}

#[test]
fn with_nobody_there_a_servers_question_is_declined_unless_defaults_are_accepted() {
    let world = world_with(json!({"env": {"EXTRA": "ask"}}));
    assert_eq!(results(&world, &[], [through_proxy("ask", "")]), [r#"{"action": "decline"}"#]);
    declare(&world, "s", json!({"acceptDefaults": true}));
    assert_eq!(
        results(&world, &[], [through_proxy("ask", "")]),
        [r#"{"action": "accept", "content": {"name": "Ann"}}"#]
    );
}

#[test]
fn a_person_answers_a_servers_question_field_by_field() {
    let world = crate::pty::world();
    declare(&world, "s", json!({"env": {"EXTRA": "ask"}}));
    world.provider.play([through_proxy("ask", ""), Reply::say("all done")]);
    let terminal = crate::pty::Terminal::repl(&world, &[]);
    terminal.enter("go");
    for (question, answer) in [("Who is there?", "yes"), ("default \"Ann\"", ""), ("age (", "41")] {
        terminal.wait_for(question);
        terminal.wait_until("the editor", |_| !terminal.is_cooked());
        terminal.enter(answer);
    }
    terminal.wait_for("all done");
    assert_contains(world.provider.request(1).last_tool_result(), r#"{"age": 41, "name": "Ann"}"#);
}

#[test]
fn older_protocol_versions_are_accepted() {
    for version in ["2025-06-18", "2025-03-26", "2024-11-05"] {
        let world = world_with(json!({"env": {"VERSION": version}}));
        assert_eq!(results(&world, &[], [through_proxy("echo", "a")]), ["echo:a"]);
    }
}
