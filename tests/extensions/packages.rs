//! Installing, updating and removing packages, all built here and with no index.

use std::os::unix::fs::PermissionsExt;

use qi::internal::PYTHON_INTERPRETER as INTERPRETER;
use serde_json::{Value, json};

use super::{fixture, place, world_with};
use crate::support::{Running, World, assert_contains};

/// Installers look only in the folder `wheels`.
fn offline() -> World {
    let world = world_with(&[]);
    let wheels = world.work.join("wheels");
    std::fs::create_dir(&wheels).unwrap();
    let wheels = wheels.to_str().unwrap();
    let variables =
        [("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", wheels), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];
    let variables = variables.into_iter().chain([("UV_OFFLINE", "1"), ("UV_FIND_LINKS", wheels)]);
    variables.fold(world, |world, (name, value)| world.with_env(name, value))
}

fn shell(world: &World, script: &str) {
    Running::new(&mut world.command_for("sh", &["-ec", script])).finish().ok();
}

fn wheel(world: &World, description: Value) {
    let backend = fixture("backend");
    let description = description.to_string();
    Running::new(
        &mut world.command_for(
            INTERPRETER.unwrap(),
            &[backend.to_str().unwrap(), "wheels", &description],
        ),
    )
    .finish()
    .ok();
}

/// A source tree that builds itself.
fn project(world: &World, name: &str, version: &str) {
    world.write(format!("{name}/backend.py"), std::fs::read(fixture("backend")).unwrap());
    world.write(
        format!("{name}/pyproject.toml"),
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    world.write(
        format!("{name}/package.json"),
        json!({"name": name, "version": version}).to_string(),
    );
}

/// Each package's command says its version.
#[track_caller]
fn assert_runs(world: &World, name: &str, version: &str) {
    assert_contains(
        &world.run(&["-p", &format!("/{name}")]).ok().stderr,
        &format!("{name} is {version}"),
    );
}

fn declared(world: &World) -> Value {
    world.read(world.agent.join("settings.json")).parse::<Value>().unwrap()["packages"].take()
}

#[test]
fn a_folder_is_declared_and_used_where_it_is() {
    let world = offline();
    place(&world, "first", "quick_start");
    for _ in 0..2 {
        world.run(&["install", "first"]).ok();
    }
    assert_eq!(declared(&world), json!([format!("local:{}/first", world.work.display())]));
    assert_contains(&world.run(&["-p", "/hi you"]).ok().stderr, "hi you");
    assert_contains(&world.run(&["doctor"]).stdout, "first");
    world.run(&["update", "first"]).ok();
    world.run(&["uninstall", "first"]).ok();
    assert_eq!(world.run(&["list"]).ok().stdout, "No extensions.\n");
    assert!(world.work.join("first/extension.py").exists());
    assert_contains(&world.run(&["remove", "first"]).exits(2).stderr, "qi list");

    world.run(&["install", "-l", "./first"]).ok();
    assert_contains(&world.read(".qi/settings.json"), "local:../first");
    assert_contains(&world.run(&["-a", "-p", "/hi you"]).ok().stderr, "hi you");
}

#[test]
fn a_requirement_and_a_wheel_are_installed_updated_and_removed_by_pip() {
    let world = offline();
    wheel(&world, json!({"name": "alpha", "version": "1.0"}));
    wheel(&world, json!({"name": "beta", "version": "1.0"}));
    let said = world.run(&["install", "alpha>=1"]).ok().stderr;
    assert_contains(&said, &format!("$ {}/python/env-", world.agent.display()));
    assert_contains(&said, "-m pip install");
    world.run(&["install", "wheels/beta-1.0-py3-none-any.whl"]).ok();
    assert_runs(&world, "beta", "1.0");

    wheel(&world, json!({"name": "alpha", "version": "2.0"}));
    world.run(&["update", "alpha"]).ok();
    assert_runs(&world, "alpha", "2.0");
    let listed = &world.run(&["list", "--json"]).ok().events()[0]["extensions"][0];
    assert_eq!(
        [&listed["name"], &listed["version"], &listed["channel"]],
        ["alpha", "2.0", "package"]
    );

    assert_contains(&world.run(&["install", "absent"]).exits(1).stderr, "the installer failed");
    assert_contains(&world.run(&["remove", "beta"]).ok().stderr, "pip uninstall");
    assert_eq!(declared(&world), json!(["pip:alpha>=1"]));
    world.settings(json!({"packages": []}));
    let listed = world.run(&["list"]).ok().stdout;
    assert!(
        listed.contains("alpha is installed but not declared") && !listed.contains("beta"),
        "{listed}"
    );
}

#[test]
fn a_git_url_and_a_source_tree_are_declared_under_their_names() {
    let world = offline();
    let commit = "cd gamma; git init; git add .; git -c user.name=test -c \
                  user.email=test@example.invalid commit -m next";
    project(&world, "gamma", "1.0");
    shell(&world, commit);
    let url = format!("git+file://{}/gamma", world.work.display());
    world.run(&["install", &url]).ok();
    assert_eq!(declared(&world), json!([format!("pip:gamma @ {url}")]));
    project(&world, "gamma", "1.1");
    shell(&world, commit);
    world.run(&["update", "--extensions"]).ok();
    assert_runs(&world, "gamma", "1.1");

    world.run(&["update", &url]).ok();
    assert_contains(&world.run(&["remove", &url]).ok().stderr, "pip uninstall");
    shell(&world, "cd gamma; git tag v1");
    let named = format!("gamma @ {url}@v1");
    assert!(!world.run(&["install", &named]).ok().stderr.contains("warning"));
    assert_eq!(declared(&world), json!([format!("pip:{named}")]));
    assert_runs(&world, "gamma", "1.1");

    project(&world, "delta", "3.0");
    std::fs::rename(world.work.join("delta"), world.work.join("tree")).unwrap();
    world.run(&["install", "./tree"]).ok();
    assert_runs(&world, "delta", "3.0");
    world.run(&["update", "./tree"]).ok();
    assert_contains(&world.run(&["remove", "./tree"]).ok().stderr, "pip uninstall");
}

#[test]
fn sync_installs_what_is_declared_and_a_script_gets_its_dependencies() {
    let world = offline();
    wheel(
        &world,
        json!({"name": "alpha", "version": "1.0", "requires": ["qi-agent; extra == 'old'"]}),
    );
    wheel(&world, json!({"name": "library", "version": "4.0", "extension": false}));
    world.settings(json!({"packages": ["alpha"]}));
    assert_contains(
        &world.run(&["-p", "go"]).exits(2).stderr,
        "declared but not installed. Try `qi sync`",
    );
    assert_contains(&world.run(&["doctor"]).exits(1).stdout, "qi sync");
    assert_eq!(world.run(&["sync", "--dry-run"]).ok().stdout, "alpha\n");
    world.run(&["sync"]).ok();
    assert_runs(&world, "alpha", "1.0");
    assert_contains(
        &world.run(&["doctor"]).stdout,
        "qi-agent, which on PyPI is an unrelated project",
    );

    place(&world, world.agent.join("extensions/script"), "script");
    assert_contains(&world.run(&["--offline", "-p", "/script"]).exits(2).stderr, "qi sync");
    let [first, second] = [(); 2].map(|()| world.run(&["-p", "/script"]).ok().stderr);
    assert_contains(&first, "-- library\n");
    assert!(second.contains("library is 4.0") && !second.contains("pip install"), "{second}");
    assert_contains(&second, "it depends on qi-coding-agent");
}

#[test]
fn uv_is_preferred_and_each_command_is_shown_as_it_is_run() {
    let world = offline();
    let uv = world.write(
        "bin/uv",
        format!(
            "#!/bin/sh\necho \"$ $0 $*\" >> {}/calls\nmkdir -p env-{}\n",
            world.work.display(),
            env!("QI_PYTHON_VERSION")
        ),
    );
    std::fs::set_permissions(&uv, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:/usr/bin:/bin", world.work.display());
    let world = world.with_env("PATH", &path).with_env("VIRTUAL_ENV", "/elsewhere");
    let said = world.run(&["install", "alpha"]).ok().stderr;
    let calls = world.read("calls");
    assert!(said.starts_with(&calls), "{said}\n{calls}");
    assert_contains(
        &calls,
        &format!("uv pip install --python {}/python/env-", world.agent.display()),
    );
}

#[test]
fn a_package_that_is_built_in_or_a_folder_without_code_is_refused() {
    let world = offline();
    assert_contains(&world.run(&["install", "qi-mcp"]).exits(2).stderr, "built into qi");
    assert_contains(
        &world.run(&["install", "./wheels"]).exits(2).stderr,
        "neither an extension.py nor a Python package",
    );
    assert_eq!(declared(&world), Value::Null);
}

#[test]
fn folders_of_one_name_are_different_packages() {
    let world = offline();
    for folder in ["a/ext", "b/ext"] {
        place(&world, folder, "quick_start");
        world.run(&["install", folder]).ok();
    }
    assert_eq!(world.run(&["list"]).ok().stdout.matches("/ext").count(), 2);
    assert_contains(&world.run(&["remove", "ext"]).exits(2).stderr, "say which");
    world.run(&["remove", "a/ext"]).ok();
    world.run(&["remove", "a/ext"]).exits(2);
    assert_eq!(declared(&world), json!([format!("local:{}/b/ext", world.work.display())]));
}

#[test]
fn a_project_names_its_own_wheel_relatively() {
    let world = offline();
    wheel(&world, json!({"name": "beta", "version": "1.0"}));
    world.run(&["install", "-l", "wheels/beta-1.0-py3-none-any.whl"]).ok();
    assert_contains(
        &world.read(".qi/settings.json"),
        "\"pip:beta @ ../wheels/beta-1.0-py3-none-any.whl\"",
    );
    assert_contains(&world.run(&["-a", "sync"]).ok().stderr, "Everything");
    world.run(&["remove", "--force", "beta"]).ok();
    world.run(&["-a", "sync"]).ok();
    assert_contains(&world.run(&["-a", "-p", "/beta"]).ok().stderr, "beta is 1.0");
}

#[test]
fn sync_notices_an_unmet_bound_a_removed_dependency_and_a_missing_folder() {
    let world = offline();
    wheel(&world, json!({"name": "alpha", "version": "1.0"}));
    wheel(&world, json!({"name": "library", "version": "4.0", "extension": false}));
    place(&world, world.agent.join("extensions/script"), "script");
    world.settings(json!({"packages": ["alpha"]}));
    world.run(&["sync"]).ok();
    wheel(&world, json!({"name": "alpha", "version": "2.0"}));
    world.settings(json!({"packages": ["alpha>=2"]}));
    world.run(&["remove", "library"]).ok();
    assert_eq!(world.run(&["sync", "--dry-run"]).ok().stdout, "alpha>=2\nlibrary\n");
    world.run(&["sync"]).ok();
    assert_runs(&world, "alpha", "2.0");
    assert_contains(&world.run(&["sync"]).ok().stderr, "Everything");
    world.settings(json!({"packages": ["local:gone"]}));
    assert_contains(&world.run(&["sync"]).exits(2).stderr, "`local:gone` has no extension.py");
}

#[test]
fn a_linked_wheel_in_an_odd_folder_installs_and_is_not_needed_afterwards() {
    let world = offline();
    wheel(&world, json!({"name": "alpha", "version": "1.0"}));
    shell(&world, "mkdir 'C#'; for w in wheels/*; do mv $w blob; ln -s ../blob C#/${w#*/}; done");
    let link = qi::internal::files::children(&world.work.join("C#")).remove(0);
    world.run(&["install", link.to_str().unwrap()]).ok();
    assert_runs(&world, "alpha", "1.0");
    shell(&world, &format!("rm -r blob 'C#'; rm {}/python/*/qi-*-*", world.agent.display()));
    assert_contains(&world.run(&["sync"]).ok().stderr, "Everything");
}

#[test]
fn a_receipt_that_lists_whole_requirements_still_holds_offline() {
    let world = offline();
    wheel(&world, json!({"name": "library", "version": "4.0", "extension": false}));
    place(&world, world.agent.join("extensions/script"), "script");
    world.run(&["sync"]).ok();
    let rewrite = r#"for r in */qi-script-*; do test -f "$r"; printf 'Library>=4\ngone; os_name=="nt"' >"$r"; done"#;
    shell(&world, &format!("cd {}/python; {rewrite}", world.agent.display()));
    assert_contains(&world.run(&["--offline", "-p", "/script"]).ok().stderr, "library is 4.0");
}
