//! Finding skills, telling the model of them, and `/skill:name`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{chat, last_request};
use crate::support::{Reply, Running, World, assert_contains};

fn skill(world: &World, path: impl AsRef<Path>, description: &str) -> PathBuf {
    world.write(path, format!("---\ndescription: {description}\n---\nThe steps.\n"))
}

/// Each skill in the latest system prompt, as `name: description`.
fn offered(world: &World) -> Vec<String> {
    let pattern =
        regex::Regex::new("(?s)<name>(.*?)</name><description>(.*?)</description>").unwrap();
    pattern
        .captures_iter(last_request(world).system())
        .map(|found| format!("{}: {}", &found[1], &found[2]))
        .collect()
}

/// The skills of a run, and its warnings.
fn discover(world: &World, flags: &[&str]) -> (Vec<String>, String) {
    world.provider.play([Reply::say("ok")]);
    let warnings = world.run(&[flags, &["-p", "hi"]].concat()).ok().stderr;
    (offered(world), warnings)
}

#[test]
fn each_layer_replaces_those_below_it() {
    let world = World::new();
    world.settings(json!({"skills": ["extra"]}));
    world.merge(".qi/settings.json", json!({"skills": ["extra"]}));
    let layers = [
        "home/.agents/skills",
        "home/.qi/agent/skills",
        "home/.qi/agent/extra",
        "work/.agents/skills",
        "work/.qi/skills",
        "work/.qi/extra",
    ];
    for layer in layers {
        skill(&world, world.root.join(layer).join("deploy/SKILL.md"), layer);
        assert_eq!(discover(&world, &[]), (vec![format!("deploy: {layer}")], String::new()));
    }
    skill(&world, "mine/deploy.md", "flag");
    assert_eq!(discover(&world, &["--skill", "mine/deploy.md"]).0, ["deploy: flag"]);
}

#[test]
fn shared_folders_count_from_the_git_root_down_and_the_nearest_wins() {
    let world = World::new();
    world.write(".git/HEAD", "");
    skill(&world, world.root.join(".agents/skills/outside/SKILL.md"), "above the root");
    skill(&world, ".agents/skills/a/SKILL.md", "root");
    skill(&world, ".agents/skills/b/SKILL.md", "root");
    skill(&world, "app/.agents/skills/b/SKILL.md", "near");
    world.provider.play([Reply::say("ok")]);
    Running::new(world.command(&["-p", "hi"]).current_dir(world.work.join("app"))).finish().ok();
    assert_eq!(offered(&world), ["a: root", "b: near"]);
}

#[test]
fn the_scan_goes_through_groups_but_not_into_skills() {
    let world = World::new();
    for found in ["loose.md", "lang/python/SKILL.md"] {
        skill(&world, format!(".qi/skills/{found}"), "yes");
    }
    for passed in [
        "lang/stray.md",
        "lang/python/inner/SKILL.md",
        ".hidden/SKILL.md",
        "node_modules/x/SKILL.md",
    ] {
        skill(&world, format!(".qi/skills/{passed}"), "no");
    }
    skill(&world, ".agents/skills/shared-loose.md", "no");
    world.write(".qi/skills/README.md", "Our skills.");
    std::os::unix::fs::symlink("..", world.work.join(".qi/skills/lang/loop")).unwrap();
    assert_eq!(
        discover(&world, &[]),
        (vec!["loose: yes".into(), "python: yes".into()], String::new())
    );
}

#[test]
fn exclusions_reach_every_layer_but_not_the_flag() {
    let world = World::new();
    for name in ["keep", "old-a", "old-b", "off"] {
        skill(&world, format!(".qi/skills/{name}/SKILL.md"), "x");
    }
    skill(&world, world.root.join("home/.agents/skills/global/SKILL.md"), "x");
    world.merge(
        ".qi/settings.json",
        json!({"skills": ["!skills/old-*", "-skills/off/SKILL.md", "-~/.agents/skills"]}),
    );
    assert_eq!(discover(&world, &[]).0, ["keep: x"]);
    assert_eq!(discover(&world, &["--skill", ".qi/skills/off"]).0, ["keep: x", "off: x"]);
}

#[test]
fn turning_discovery_off_leaves_only_named_skills() {
    let world = World::new();
    skill(&world, ".qi/skills/found/SKILL.md", "x");
    skill(&world, "named/SKILL.md", "x");
    assert_eq!(discover(&world, &["-ns", "--skill", "named"]).0, ["named: x"]);
    assert_eq!(discover(&world, &["--tools", "ls"]).0, [""; 0]);
    world.settings(json!({"skillsEnabled": false}));
    assert_eq!(discover(&world, &[]).0, [""; 0]);
    assert_contains(&world.run(&["--skill", "gone", "-p", "hi"]).exits(2).stderr, "no such file");
}

#[test]
fn a_bad_or_duplicate_skill_is_named_and_hides_no_other() {
    let world = World::new();
    skill(&world, ".qi/skills/release/SKILL.md", "Release steps: tags and notes");
    let bad = [
        world.write(".qi/skills/open/SKILL.md", "---\ndescription: never closed\n"),
        world.write(".qi/skills/bare/SKILL.md", "No front matter."),
        world.write(".qi/skills/binary/SKILL.md", [0, 159, 146, 150]),
        world.write(".qi/skills/twin/SKILL.md", "---\nname: release\ndescription: second\n---\n"),
    ];
    let (skills, warnings) = discover(&world, &[]);
    assert_eq!(skills, ["release: Release steps: tags and notes"]);
    for path in &bad {
        assert_contains(&warnings, path.to_str().unwrap());
    }
}

#[test]
fn descriptions_are_read_as_people_write_them() {
    let cases = [
        ("description: \"Quoted: yes\"", "Quoted: yes"),
        ("description: >\n  Folded over\n  two lines", "Folded over two lines"),
        ("description: Steps: tag\n  and push", "Steps: tag and push"),
        ("description:\n  Steps: tag\n  and push", "Steps: tag and push"),
        ("description:\n  Steps: tag and push", "Steps: tag and push"),
        ("description: [beta] Ship it", "[beta] Ship it"),
        ("description: `cargo` helper", "`cargo` helper"),
        ("description: Post to #ops fast", "Post to #ops fast"),
        ("description: \"Quoted\" # a note", "Quoted"),
        ("Description: a <b> & c", "a &lt;b&gt; &amp; c"),
        ("description: Use: often\nmetadata:\n  by: me\nallowed-tools:\n- read", "Use: often"),
    ];
    let world = World::new();
    for (at, (yaml, _)) in cases.iter().enumerate() {
        world.write(
            format!(".qi/skills/{at:02}.md"),
            format!("\u{feff}---\n{yaml}\n---\nBody").replace('\n', "\r\n"),
        );
    }
    let expected =
        cases.iter().enumerate().map(|(at, (_, text))| format!("{at:02}: {text}")).collect();
    assert_eq!(discover(&world, &[]), (expected, String::new()));
}

#[test]
fn the_model_may_read_a_global_skills_folder_but_not_change_it() {
    let world = World::new();
    let path = skill(&world, world.agent.join("skills/deploy/SKILL.md"), "x");
    let notes = world.write(path.with_file_name("notes.txt"), "the notes");
    world.provider.play([Reply::call("read", json!({"path": notes}))
        .and_call("write", json!({"path": notes, "content": ""}))]);
    let request = chat(&world, &[], "hi", "ok");
    assert_contains(request.system(), &format!("<location>{}</location>", path.display()));
    assert!(!request.system().contains("The steps."));
    assert_contains(request.texts("tool")[0], "the notes");
    assert_eq!(world.read(notes), "the notes");
}

#[test]
fn an_untrusted_projects_links_are_not_followed_out_of_it() {
    let world = World::new();
    let outside = skill(&world, world.root.join("home/private/SKILL.md"), "secret");
    skill(&world, ".qi/skills/own/SKILL.md", "x");
    std::os::unix::fs::symlink(outside.parent().unwrap(), world.work.join(".qi/skills/link"))
        .unwrap();
    let (skills, warnings) = discover(&world, &[]);
    assert_eq!(skills, ["own: x"]);
    assert_contains(&warnings, "not trusted");
}

#[test]
fn the_skill_command_sends_the_whole_skill_even_an_unlisted_one() {
    let world = World::new();
    world.write(
        ".qi/skills/deploy/SKILL.md",
        "---\ndescription: x\ndisable-model-invocation: true\n---\nThe steps.\n",
    );
    let request = chat(&world, &[], "/skill:deploy to staging", "ok");
    assert!(
        request.last_prompt().ends_with("\">\nThe steps.\n</skill>\n\nto staging"),
        "{}",
        request.last_prompt()
    );
    assert_eq!(offered(&world), [""; 0]);
    assert_contains(
        &world.run(&["-p", "/skill:depoy"]).exits(2).stderr,
        "Did you mean `/skill:deploy`?",
    );
    world.settings(json!({"enableSkillCommands": false}));
    assert_contains(&world.run(&["-p", "/skill:deploy"]).exits(2).stderr, "no command");
}
