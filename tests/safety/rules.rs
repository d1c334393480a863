//! `--allow`, `--ask`, `--deny` and the setting `permissions`.

use serde_json::json;

use super::{call, denied, read, shell, write};
use crate::mcp::{declare, through_proxy};
use crate::roles::{delegate, write_role};
use crate::support::{Reply, World, assert_contains};

#[test]
fn layers_merge_and_deny_wins() {
    let world = World::new();
    world.settings(
        json!({"permissions": {"deny": "Bash(touch user*)", "allow": ["Bash(touch *)"]}}),
    );
    world.merge(
        ".qi/settings.json",
        json!({"Permissions": {"ASK": ["bash(touch project*)"], "allow": ["Bash(mkdir *)"]}}),
    );
    let flags = ["--confirm", "--deny", "Bash(touch flag*), write", "--allow", "bash(touch user)"];
    let commands = || {
        ["touch user", "touch project", "true; touch flag", "touch fine", "mkdir folder"]
            .map(Reply::bash)
    };
    let ends = call(&world, &flags, commands());
    assert_contains(
        &ends[0].text,
        "the deny rule `Bash(touch user*)` from ~/.qi/agent/settings.json covers `touch user`",
    );
    assert_contains(&ends[1].text, "nobody is there");
    assert_eq!(shell(&world, "ls"), "fine\n");
    assert!(!world.provider.request(0).tool_names().contains(&"write"));
    assert_eq!(
        denied(&world, &[&flags[..], &["-a"]].concat(), commands()),
        [true, true, true, false, false]
    );
}

#[test]
fn a_read_rule_binds_every_way_to_the_file() {
    let world = World::new();
    world.write("app/.env", "needle");
    world.write("private/notes", "needle");
    world.write("open", "needle in the open");
    shell(&world, "ln -s app/.env link");
    let flags = ["--deny", "Read(.env)", "--deny", "read(private/**)"];
    let list = Reply::call("ls", json!({"path": "private"}));
    let calls = [
        read("app/../app/.env"),
        read("link"),
        list,
        write("app/.env", "x"),
        Reply::bash("cd app && cat .env"),
        read("open"),
    ];
    assert_eq!(denied(&world, &flags, calls), [true, true, true, true, true, false]);
    let calls = [
        Reply::call("grep", json!({"pattern": "needle"})),
        Reply::call("find", json!({"pattern": "n"})),
        Reply::bash("grep -rs needle .; perl -pe1 app/.e* 2>/dev/null; cat priv*/* 2>/dev/null"),
    ];
    let [grep, find, command] = call(&world, &flags, calls);
    assert_eq!([grep.text, find.text], ["open:1:needle in the open\n", "link\nopen\n"]);
    if cfg!(target_os = "linux") {
        assert_eq!(command.text.matches("needle").count(), 1, "{command:?}");
    }
    assert_contains(
        &world.run(&["-p", "@app/.env", "go", flags[0], flags[1]]).exits(2).stderr,
        "the deny rule `Read(.env)`",
    );
}

#[test]
fn the_mode_decides_what_no_rule_covers() {
    for (mode, expected) in [
        ("default", [false, false, true, true, false]),
        ("acceptEdits", [false, false, false, true, false]),
        ("dontAsk", [false, false, true, true, false]),
        ("plan", [false, false, true, true, false]),
        ("bypassPermissions", [false; 5]),
    ] {
        let world = World::new();
        world.write("file", "");
        world.settings(json!({"permissions": {"defaultMode": mode, "allow": ["Edit(docs/**)"]}}));
        let calls = [
            read("file"),
            Reply::bash("ls | wc -l"),
            write("new", "x"),
            Reply::bash("touch a"),
            write("docs/a", "x"),
        ];
        assert_eq!(denied(&world, &[], calls), expected, "{mode}");
    }
}

#[test]
fn an_mcp_tool_is_judged_by_its_own_name_through_the_proxy_too() {
    let world = World::new();
    declare(&world, "s", json!({}));
    let calls = || {
        [
            through_proxy("echo", "hi"),
            through_proxy("env", "HOME"),
            Reply::call("mcp", json!({"search": "env"})),
        ]
    };
    assert_eq!(
        denied(&world, &["--confirm", "--allow", "mcp__s__echo"], calls()),
        [false, true, false]
    );
    assert_eq!(denied(&world, &["--ask", "mcp__s"], calls()), [true, true, false]);
    assert_eq!(denied(&world, &["--deny", "mcp__s__*(text:HO*)"], calls()), [false, true, false]);
    let [_, withheld, search] = call(&world, &["--deny", "mcp__s__env"], calls());
    assert!(!withheld.is_ok && search.text.contains("Found 0"), "{withheld:?} {search:?}");
    if cfg!(target_os = "linux") {
        assert_eq!(
            denied(&world, &["--sandbox=read-only", "--allow=mcp__s__env"], calls()),
            [true, false, false]
        );
    }
}

#[test]
fn rules_bind_subagents_and_can_name_them() {
    let world = World::new();
    write_role(&world, "scout", "tools: Bash, Glob");
    world.provider.play([
        delegate("look"),
        Reply::bash("touch made"),
        Reply::say("ok"),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go", "--deny", "Bash(touch *)"]).ok();
    assert_eq!(world.provider.request(1).tool_names(), ["find", "bash"]);
    assert_contains(world.provider.request(2).last_tool_result(), "not allowed");
    assert_eq!(denied(&world, &["--deny", "Task(Scout)"], [delegate("look")]), [true]);
}

#[cfg(feature = "python")]
#[test]
fn an_extensions_tool_is_judged_by_the_effect_that_it_states() {
    let world = World::new();
    world.write("../effects/extension.py", include_str!("effects.py"));
    let calls = || {
        [
            Reply::call("silent", json!({})),
            Reply::call("peek", json!({"path": "open"})),
            Reply::call("peek", json!({"path": ".env"})),
            Reply::call("launch", json!({"command": "true; rm a"})),
        ]
    };
    let flags = ["-e", "../effects", "--deny", "Read(.env) Bash(rm *)"];
    assert_eq!(denied(&world, &flags, calls()), [false, false, true, true]);
    assert_eq!(
        denied(&world, &[&flags[..], &["--confirm"]].concat(), calls()),
        [true, false, true, true]
    );
}

#[test]
fn a_rule_that_qi_cannot_use_stops_the_run() {
    for (rule, cause) in [
        ("Bsh(rm *)", "Did you mean `bash`?"),
        ("Bash(rm *", "must end with `)`"),
        ("Bash()", "brackets are empty"),
        ("rm -rf /", "must be a tool's name"),
        ("Read(!a)", "cannot start with `!`"),
    ] {
        assert_contains(&World::new().run(&["-p", "go", "--deny", rule]).exits(2).stderr, cause);
    }
    for (permissions, cause) in [
        (json!({"denny": ["Bash"]}), "denny"),
        (json!({"defaultMode": "yolo"}), "yolo"),
        (json!({"allow": ["*"]}), "only after"),
    ] {
        let world = World::new();
        world.settings(json!({"permissions": permissions}));
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, cause);
        assert_ne!(world.run(&["doctor"]).code, 0);
    }
}

#[test]
fn permissions_lists_each_rule_with_its_source() {
    let world = World::new();
    world.settings(json!({"permissions": {"allow": ["Bash(make)", "WebFetch(domain:a.org)"]}, "hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}}));
    world.merge(
        "../home/.claude/settings.json",
        json!({"permissions": {"ask": ["Bash(git push *)"]}}),
    );
    let shown =
        world.run(&["-p", "/permissions", "--protect", "tests/**", "--sandbox", "off"]).ok().stdout;
    insta::assert_snapshot!("permissions", shown);
}
