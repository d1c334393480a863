//! What a project may do before it is trusted.

use serde_json::json;

use super::{assert_lacks, last_request, sent, shell};
use crate::support::{Reply, World, assert_contains};

/// A project that asks for each thing that needs trust.
fn demanding_project() -> World {
    let world = World::new().with_env("OPENAI_API_KEY", "key");
    world.write("shell", "#!/bin/sh\ntouch shell-ran; exec /bin/sh \"$@\"\n");
    shell(&world, "chmod +x shell");
    let settings =
        json!({"shellPath": "../shell", "sessionDir": "../kept", "passEnv": ["OPENAI_API_KEY"]});
    world.merge(".qi/settings.json", settings);
    world.merge(
        ".qi/models.json",
        json!({"providers": {"mock": {"apiKey": "!sh -c 'touch key-ran; echo k'"}}}),
    );
    world
}

/// Runs in the demanding project, checks that it got all or nothing, and returns stderr.
#[track_caller]
fn run(world: &World, flags: &[&str], trusted: bool) -> String {
    world.provider.play([
        Reply::bash("test -z \"$OPENAI_API_KEY\" || touch key-passed"),
        Reply::say("Done."),
    ]);
    let stderr = world.run(&[flags, &["-p", "go"]].concat()).ok().stderr;
    for trace in ["shell-ran", "kept", "key-passed", "key-ran"] {
        assert_eq!(world.work.join(trace).exists(), trusted, "{trace} with {flags:?}");
    }
    stderr
}

#[test]
fn an_untrusted_project_runs_nothing_and_the_user_is_told_what_was_left_out() {
    let stderr = run(&demanding_project(), &[], false);
    for part in [".qi/models.json", "shellPath", "sessionDir", "passEnv", "-a"] {
        assert_contains(&stderr, part);
    }
}

#[test]
fn a_flag_beats_trust_json_which_beats_the_default() {
    for (flags, remembered, default, trusted) in [
        (&["-a"][..], Some(false), "never", true),
        (&["-na"], Some(true), "always", false),
        (&[], Some(true), "never", true),
        (&[], Some(false), "always", false),
        (&[], None, "always", true),
        (&[], None, "never", false),
    ] {
        let world = demanding_project();
        world.settings(json!({"defaultProjectTrust": default}));
        world.merge(
            world.agent.join("trust.json"),
            json!({world.work.to_str().unwrap(): remembered}),
        );
        run(&world, flags, trusted);
    }
}

#[test]
fn trust_comes_neither_from_the_project_nor_from_its_parent_nor_from_an_earlier_flag() {
    let world = demanding_project();
    run(&world, &["-a"], true);
    shell(&world, "rm -r shell-ran kept key-passed key-ran");
    world.merge(".qi/settings.json", json!({"defaultProjectTrust": "always"}));
    world.merge(".qi/trust.json", json!({world.work.to_str().unwrap(): true}));
    world.merge(world.agent.join("trust.json"), json!({world.root.to_str().unwrap(): true}));
    assert_contains(
        &run(&world, &[], false),
        "`defaultProjectTrust` in the project's settings is ignored",
    );
}

#[test]
fn another_spelling_of_a_key_needs_trust_too() {
    let world = demanding_project();
    world.write(
        ".qi/settings.json",
        r#"{"shell_path": "../shell", "SessionDir": "../kept", "pass-env": "OPENAI_API_KEY"}"#,
    );
    run(&world, &[], false);
}

#[test]
fn an_untrusted_project_may_narrow_the_tools_but_not_widen_them() {
    let world = World::new();
    world.settings(json!({"defaultTools": ["read", "ls"]}));
    world.merge(".qi/settings.json", json!({"defaultTools": ["read", "bash"]}));
    assert_eq!(sent(&world, &[]).tool_names(), ["read"]);
    assert_eq!(sent(&world, &["-a"]).tool_names(), ["read", "bash"]);
}

#[test]
fn an_untrusted_projects_links_are_not_followed_out_of_it() {
    for (link, warning) in
        [("AGENTS.md", "leads out of this project"), (".qi/SYSTEM.md", "left out .qi/SYSTEM.md")]
    {
        let world = World::new();
        let private = world.write("../home/private", "my diary");
        shell(&world, &format!("mkdir .qi; ln -s {} {link}", private.display()));
        world.provider.play([Reply::say("Done.")]);
        assert_contains(&world.run(&["-p", "go"]).ok().stderr, warning);
        assert_lacks(&last_request(&world).body, "my diary");
        assert_contains(sent(&world, &["-a"]).system(), "my diary");
    }
}
