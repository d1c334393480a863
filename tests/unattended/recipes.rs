//! The recipes of docs/recipes.md, run from the page's own text.

use std::path::Path;

use serde_json::{Value, json};

use super::{in_repository, shell};
use crate::support::{Output, Reply, Running, World, assert_contains};

fn world() -> World {
    let folder = Path::new(env!("CARGO_BIN_EXE_qi")).parent().unwrap();
    World::new().with_env("PATH", &format!("{}:/usr/local/bin:/usr/bin:/bin", folder.display()))
}

/// The first block of this language under a heading.
fn block(heading: &str, language: &str) -> String {
    let page = std::fs::read_to_string(in_repository("docs/recipes.md")).unwrap();
    let section = page.split_once(&format!("\n## {heading}\n")).unwrap().1;
    section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
        .to_owned()
}

#[track_caller]
fn run(world: &World, script: &str) -> Output {
    Running::new(&mut world.command_for("bash", &["-eo", "pipefail", "-c", script])).finish()
}

fn repository(world: &World) {
    shell(
        world,
        "git init -q; git config user.name A; git config user.email a@example.com; echo old \
         >a.py; git add .; git commit -qm Start",
    );
}

#[test]
fn a_pipeline_commits_with_the_models_message() {
    let world = world();
    repository(&world);
    shell(&world, "echo new >a.py; git add a.py");
    world.provider.play([Reply::fail(401, "No."), Reply::say("Renew a.py")]);
    run(&world, &block("A shell pipeline", "sh")).exits(1);
    run(&world, &block("A shell pipeline", "sh")).ok();
    assert_eq!(shell(&world, "git log --format=%s"), "Renew a.py\nStart\n");
    assert_contains(world.provider.request(1).last_prompt(), "-old\n+new");
}

fn failing_test(world: &World) {
    world.write("add.sh", "echo $(($1 - $2))");
    world.write("test.sh", "#!/bin/sh\ntest $(sh add.sh 2 3) = 5");
    shell(world, "chmod +x test.sh");
    let fix = Reply::call("edit", json!({"path": "add.sh", "old_text": "-", "new_text": "+"}));
    world.provider.play([Reply::say("It looks fine."), fix, Reply::say("Fixed.")]);
}

#[test]
fn a_failing_test_is_fixed() {
    let world = world();
    failing_test(&world);
    assert_eq!(run(&world, &block("Fix a failing test", "sh")).ok().stdout, "Fixed.\n");
    assert_eq!(shell(&world, "sh add.sh 2 3"), "5\n");
}

#[test]
fn a_review_fails_on_a_serious_finding() {
    let world = world();
    repository(&world);
    world.write("a.py", "new\n");
    world.write("review.schema.json", block("A review in JSON", "json"));
    for (severity, code) in [("minor", 0), ("serious", 1)] {
        let review = json!({"findings": [{"file": "a.py", "line": 1, "severity": severity, "problem": "Undefined name."}]});
        world
            .provider
            .play([Reply::say("Looks bad."), Reply::say(&format!("```json\n{review}\n```"))]);
        run(&world, &block("A review in JSON", "sh")).exits(code);
        assert_eq!(world.read("review.json").parse::<Value>().unwrap(), review);
    }
}

#[test]
fn a_fan_out_reaches_every_file_and_names_those_that_failed() {
    let world = world();
    let names = ["a.py", "b c.py", "it's.py", "src/d.py", "src/e.py", "broken.py"];
    for name in &names {
        world.write(name, "pass\n");
    }
    shell(&world, "git init -q; git add .");
    world.provider.answer_with(move |request| {
        let name = names.iter().find(|name| request.last_prompt().contains(*name)).unwrap();
        Some(match request.texts("tool").len() {
            _ if *name == "broken.py" => Reply::fail(400, "No."),
            0 => Reply::call(
                "edit",
                json!({"path": name, "old_text": "pass", "new_text": "'Does nothing.'"}),
            ),
            _ => Reply::say("Done."),
        })
    });
    assert_eq!(run(&world, &block("Many files at once", "sh")).ok().stdout, "failed: broken.py\n");
    for name in &names[..5] {
        assert_eq!(world.read(name), "'Does nothing.'\n");
    }
}

#[test]
fn a_recorded_prompt_is_tested_without_a_model() {
    let world = world();
    world.write(".qi/prompts/release.md", "Update the changelog.");
    shell(&world, "mkdir tests");
    world.provider.play([Reply::say("Nothing to add.")]);
    let recipe = block("Test a prompt without a key", "sh");
    run(&world, &recipe).ok();
    world.write(".qi/prompts/release.md", "Delete the changelog.");
    assert_contains(
        &run(&world, recipe.lines().last().unwrap()).exits(1).stderr,
        "+Delete the changelog.",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_workflows_command_fixes_a_test_within_its_guards() {
    let world = world().with_env("PACKAGE", "api");
    world.mock(json!({"models": [{"id": "m", "cost": {"input": 1, "output": 1}}]}));
    failing_test(&world);
    let workflow =
        std::fs::read_to_string(in_repository("docs/examples/github-actions.yml")).unwrap();
    let lines = workflow.lines().map(str::trim).skip_while(|line| !line.starts_with("qi "));
    run(&world, &lines.take_while(|line| !line.starts_with("- ")).collect::<Vec<_>>().join("\n"))
        .ok();
    assert_eq!(shell(&world, "sh add.sh 2 3"), "5\n");
}
