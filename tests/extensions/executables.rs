//! `qi` without its twin, and `qi-python` among other Pythons.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qi::internal::PYTHON_INTERPRETER as INTERPRETER;

use super::{noted, place, world_with};
use crate::support::{Output, Reply, Running, World, assert_contains};

fn write_program(world: &World, path: impl AsRef<Path>, script: &str) {
    let path = world.write(path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// A folder that holds only `qi`. It is a hard link, as a fresh copy may still be open in another
/// test's child.
struct Alone(tempfile::TempDir);

impl Alone {
    fn new() -> Self {
        let alone = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        std::fs::hard_link(env!("CARGO_BIN_EXE_qi"), alone.path("qi")).unwrap();
        alone
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, world: &World, args: &[&str]) -> Output {
        Running::new(world.command_for(self.path("qi"), args).env("PATH", self.0.path())).finish()
    }
}

#[test]
fn qi_alone_answers_but_never_skips_an_extension() {
    let world = world_with(&[]);
    let alone = Alone::new();
    world.provider.play(["Alone.", "Alone."].map(Reply::say));
    assert_eq!(alone.run(&world, &["-p", "go"]).ok().stdout, "Alone.\n");
    place(&world, world.agent.join("extensions/guard"), "quick_start");
    let refusal = alone.run(&world, &["-p", "go"]).exits(2).stderr;
    for part in &["qi-python is not beside qi", "-ne"] {
        assert_contains(&refusal, part);
    }
    assert_contains(&alone.run(&world, &["list"]).ok().stdout, "guard");
    assert_eq!(alone.run(&world, &["-ne", "-p", "go"]).ok().stdout, "Alone.\n");
    assert_contains(&alone.run(&world, &["doctor"]).exits(1).stdout, "qi-python is not beside qi");
}

#[test]
fn a_twin_that_does_not_start_or_is_from_another_release_is_explained() {
    let world = world_with(&["quick_start"]);
    let alone = Alone::new();
    for (script, complaint) in [
        ("echo 'libpython is gone' >&2; exit 127", "libpython is gone"),
        ("echo qi 0.0.1", "another release"),
    ] {
        write_program(&world, alone.path("qi-python"), script);
        assert_contains(&alone.run(&world, &["-p", "go"]).exits(2).stderr, complaint);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn only_the_twin_links_python() {
    let links_python = |program| {
        let libraries = std::process::Command::new("ldd").arg(program).output().unwrap().stdout;
        String::from_utf8_lossy(&libraries).contains("libpython")
    };
    assert_eq!(
        [env!("CARGO_BIN_EXE_qi"), env!("CARGO_BIN_EXE_qi-python")].map(links_python),
        [false, true]
    );
}

#[test]
fn another_python_on_the_path_or_an_active_environment_changes_nothing() {
    let world = world_with(&["interpreter"]);
    world.run(&["-p", "/python"]).ok();
    let version = env!("QI_PYTHON_VERSION");
    write_program(&world, "other/bin/python3", "exit 1");
    world
        .write(format!("other/lib/python{version}/os.py"), "raise SystemExit('the wrong library')");
    Running::new(
        &mut world.command_for(INTERPRETER.unwrap(), &["-m", "venv", "--without-pip", ".venv"]),
    )
    .finish()
    .ok();
    world.write(format!(".venv/lib/python{version}/site-packages/project_only.py"), "");
    world.write("ssl.py", "raise SystemExit('a file of the project')");
    for (variable, folder) in [("PYTHONHOME", "other"), ("VIRTUAL_ENV", ".venv")] {
        let folder = world.work.join(folder);
        let mut command = world.command(&["-p", "/python"]);
        Running::new(
            command
                .env("PATH", format!("{}/bin:/usr/bin:/bin", folder.display()))
                .env(variable, folder),
        )
        .finish()
        .ok();
    }
    let seen = noted(&world, "python");
    assert_eq!([&seen[1], &seen[2]], [&seen[0]; 2]);
    assert_eq!(seen[0][3], false);
}

#[test]
fn every_public_name_is_in_the_reference() {
    let world = world_with(&["interpreter"]);
    world.run(&["-p", "/python"]).ok();
    let names = noted(&world, "public");
    let page = world.run(&["docs", "extension-api"]).ok().stdout;
    assert!(names[0].as_array().unwrap().len() >= 18);
    for name in names[0].as_array().unwrap() {
        assert_contains(&page, &format!("`{}", name.as_str().unwrap()));
    }
}
