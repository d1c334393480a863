//! The rules and hooks in `.claude/settings.json`.

use serde_json::json;

use super::{REPOSITORY, denied, read, shell};
use crate::support::{Reply, World, assert_contains};

const FILES: [&str; 3] =
    ["../home/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"];

#[test]
fn deny_and_ask_always_apply_from_a_subfolder_too() {
    for file in FILES {
        let mut world = World::new();
        shell(&world, &format!("{REPOSITORY}; mkdir sub; touch sub/.env"));
        world.merge(file, json!({"permissions": {"deny": ["Read(.env)", "NotebookEdit"], "ask": ["Bash(git push:*)"]}}));
        world.work.push("sub");
        assert_eq!(
            denied(
                &world,
                &["-na"],
                [read(".env"), Reply::bash("git push"), Reply::bash("git log")]
            ),
            [true, true, false]
        );
    }
}

#[test]
fn allow_and_hooks_need_the_setting_and_in_a_project_trust() {
    for (file, is_enabled, trust, applies) in [
        (FILES[0], false, "-a", false),
        (FILES[0], true, "-na", true),
        (FILES[1], false, "-a", false),
        (FILES[2], true, "-na", false),
        (FILES[1], true, "-a", true),
    ] {
        let world = World::new();
        world.settings(json!({"claudeSettings": is_enabled}));
        let hooks =
            json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]});
        world.merge(file, json!({"permissions": {"allow": ["Bash(touch *)"]}, "hooks": hooks}));
        assert_eq!(
            denied(&world, &["--confirm", trust], [Reply::bash("touch a")]),
            [!applies],
            "{file}"
        );
        assert_eq!(world.work.join("hooked").exists(), applies, "{file}");
    }
}

#[test]
fn an_untrusted_project_can_neither_turn_them_on_nor_turn_the_users_hooks_off() {
    let world = World::new();
    world.settings(json!({"hooks": {"PreToolUse": [{"hooks": [{"command": "exit 2"}]}]}}));
    world.merge(
        FILES[0],
        json!({"hooks": {"SessionStart": [{"hooks": [{"command": "touch hooked"}]}]}}),
    );
    world.merge(FILES[1], json!({"disableAllHooks": true}));
    world.merge(".qi/settings.json", json!({"claudeSettings": true, "disableAllHooks": true}));
    assert_eq!(denied(&world, &[], [Reply::bash("true")]), [true]);
    assert!(!world.work.join("hooked").exists());
}

#[test]
fn doctor_says_what_it_found_and_does_not_use() {
    let world = World::new();
    let permissions = json!({"deny": ["Bash(rm *)", "WebFetch"], "allow": ["Bash"], "disableAutoMode": "disable"});
    world.merge(
        FILES[1],
        json!({"permissions": permissions, "hooks": {"Stop": []}, "model": "opus"}),
    );
    let report = world.run(&["doctor"]).ok().stdout;
    for line in [
        "1 rule and 0 hooks from",
        "permissions.allow: the setting claudeSettings is off",
        "permissions.disableAutoMode: qi has no such key",
        "hooks: the setting claudeSettings is off",
        "model: qi reads only permissions and hooks",
        "WebFetch: qi has no such tool",
    ] {
        assert_contains(&report, line);
    }
}

#[test]
fn a_broken_file_stops_the_run_and_a_broken_rule_is_named() {
    let world = World::new();
    world.write(FILES[1], "{\n\"permissions\": {\"deny\": [\"Bash\"]\n");
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, ".claude/settings.json, line");
    world.write(
        FILES[1],
        "\u{feff}{\"permissions\": {\"deny\": [\"Bash(rm\", /* mine */ \"Bash\",]}}\r\n",
    );
    world.provider.play([Reply::say("Done.")]);
    assert_contains(&world.run(&["-p", "go"]).ok().stderr, "`Bash(rm` cannot be used");
    assert!(!world.provider.request(0).tool_names().contains(&"bash"));
    world.settings(json!({"claudeSettings": true}));
    world.write(
        FILES[1],
        json!({"hooks": {"Stop": [{"command": "true"}], "Bash": [], "Notification": []}})
            .to_string(),
    );
    let stderr = world.run(&["-a", "-p", "/session"]).ok().stderr;
    assert!(
        stderr.contains("needs a list")
            && stderr.contains("event `Bash`")
            && !stderr.contains("Notification"),
        "{stderr}"
    );
}
