//! Where commands can write and what they can read.

use serde_json::json;

use super::systems::{CONFINING, System, WHOLE};
use super::{REPOSITORY, call, denied, ends, play, read, shell, write};
use crate::support::{Reply, World, assert_contains};

const READ_ONLY: [&str; 2] = ["--sandbox", "read-only"];

#[test]
fn by_default_commands_write_only_in_the_project_caches_and_temporary_folders() {
    for system in CONFINING {
        let world = World::new();
        world.write("../added/file", "");
        world.write("../home/notes", "mine");
        world.write("../home/.cargo/registry/index", "");
        world.settings(json!({"sandboxWritable": ["~/data"]}));
        let allowed = [
            "mkdir -p a/b && echo x >a/f && mv a/f a/b/f && rm -r a",
            "echo x >../added/file && ln $(mktemp) linked",
            "mkdir ~/.cache/tool && touch ~/.cargo/registry/new ~/data/new",
            "cat ~/notes >/dev/null; echo x >/dev/stderr",
            "touch /dev/shm/qi-$$ && rm /dev/shm/qi-$$ && exec 3<>/dev/ptmx",
            &format!("true {}", "x".repeat(150_000)),
        ];
        let refused = [
            "echo x >~/notes",
            "touch ../new",
            "mkdir ~/.cargo/bin",
            "ln -s ~/notes link && echo x >link",
            "ln ~/notes hard || truncate -s 0 ~/notes",
            "rm -rf ~",
        ];
        system.check(&world, &["--add-dir", "../added"], &allowed, &refused);
        assert_eq!(world.read("../home/notes"), "mine");
        assert_contains(world.provider.request(0).system(), "Commands run in a sandbox");
    }
}

#[test]
fn with_the_sandbox_off_nothing_is_confined_or_said() {
    let world = World::new();
    System::Native.check(&world, &["--sandbox", "off"], &["touch ../outside .mcp.json"], &[]);
    assert!(world.work.join(".mcp.json").exists());
    assert!(!world.provider.request(0).body.to_string().contains("sandbox"));
}

#[test]
fn commands_cannot_read_credentials_or_qis_files_wherever_they_are_kept() {
    for system in CONFINING {
        let world = World::new().with_env("KUBECONFIG", "../cluster");
        let secrets = [
            "~/.ssh/id_ed25519",
            "~/.ssh/work/deploy",
            "../keys/named",
            "../keys/linked",
            "~/.aws/credentials",
            "~/.config/gcloud/adc.json",
            "../cluster",
            "~/.qi/agent/history",
        ];
        for path in secrets {
            world.write(path.replace('~', "../home"), "secret");
        }
        world.write("../home/.ssh/config", "Host a\n  IdentityFile ~/../keys/named\n");
        shell(&world, "cd ~/.ssh; touch known_hosts id_ed25519.pub; ln -s ../../keys/linked other");
        let mut refused = Vec::from_iter(secrets.map(|path| format!("cat {path}")));
        refused.extend(
            ["cat ~/.qi/agent/models.json", "cat $QI_SESSION_FILE", "cat /proc/$PPID/environ"]
                .map(String::from),
        );
        let refused: Vec<_> = refused.iter().map(String::as_str).collect();
        let allowed = [
            "cd ~/.ssh && cat config known_hosts id_ed25519.pub",
            "! cat /proc/$PPID/task/*/environ 2>/dev/null | grep -q HOME",
        ];
        system.check(&world, &["--session-dir", "../sessions"], &allowed, &refused);
    }
}

#[test]
fn git_works_in_a_repository_a_worktree_and_a_subfolder() {
    let work = "echo b >>../file && git stash -q && git stash pop -q && git commit -qam second && \
                git checkout -qb topic --track && git branch -m other && git tag v1 && \
                git remote add origin https://example.org/a && git config user.name me && git gc -q";
    for system in CONFINING {
        for folder in ["work/sub", "linked/sub"] {
            let mut world = World::new();
            shell(
                &world,
                &format!("{REPOSITORY}; git worktree add -q ../linked; mkdir sub ../linked/sub"),
            );
            world.work = world.root.join(folder);
            system.check(&world, &[], &[work], &[]);
            assert_eq!(
                shell(&world, "git log -1 --format=%s; git config user.name; git remote"),
                "second\nme\norigin\n"
            );
        }
    }
}

#[test]
fn a_git_pointer_opens_nothing_but_a_repository() {
    let world = World::new();
    world.write("../documents/letter", "mine");
    world.write(".git", "gitdir: ../documents");
    System::Native.check(&world, &[], &[], &["rm ../documents/letter"]);
}

#[test]
fn in_the_home_folder_settings_and_keys_stay_safe() {
    for system in WHOLE {
        let mut world = World::new();
        world.work = world.root.join("home");
        for path in
            [".bashrc", ".config/tool/rc", ".ssh/id_rsa", ".cargo/registry/index", "notes/a"]
        {
            world.write(path, "mine");
        }
        let allowed =
            ["mkdir project && touch project/a notes/b .cache/c .cargo/registry/d && cat .bashrc"];
        let refused = [
            "echo x >>.bashrc",
            "echo x >.zshenv",
            "mv .config old",
            "touch .cargo/config.toml",
            "cat .ssh/id_rsa",
            "cat .qi/agent/models.json",
            "mkdir .qi/agent/extensions",
            "echo x >.ssh/authorized_keys",
        ];
        system.check(&world, &[], &allowed, &refused);
        assert!(!world.work.join(".zshenv").exists());
        let calls = [
            read(".ssh/id_rsa"),
            write(".bashrc", "x"),
            write(".qi/agent/SYSTEM.md", "x"),
            write("notes/c", "x"),
        ];
        assert_eq!(denied(&world, &[], calls), [true, true, true, false]);
        let [found] = call(&world, &[], [Reply::call("grep", json!({"pattern": "^mine"}))]);
        assert!(found.text.contains("notes/a") && !found.text.contains("id_rsa"), "{found:?}");
    }
}

#[test]
fn read_only_keeps_the_project_even_inside_the_temporary_folder() {
    for system in WHOLE {
        let world = World::new();
        let temporary = world.root.to_str().unwrap().to_owned();
        let world = world.with_env("TMPDIR", &temporary);
        world.write("file", "mine");
        let refused =
            ["echo x >file", "rm file", "mkdir new", "chmod 0 file", "cat ~/.qi/agent/models.json"];
        system.check(&world, &READ_ONLY, &["cat file", "echo x >$(mktemp)"], &refused);
        assert_eq!(denied(&world, &READ_ONLY, [write("new", "x")]), [true]);
        assert_eq!(
            qi::internal::files::children(&world.root).len(),
            3,
            "the private temporary folder is left behind"
        );
    }
    let world = World::new().with_env("TMPDIR", ".");
    assert_contains(
        &System::Native.run(&world, &READ_ONLY).exits(2).stderr,
        "TMPDIR is inside the project",
    );
}

#[test]
fn background_commands_and_the_until_command_are_confined_too() {
    let world = World::new();
    let start =
        Reply::call("bash", json!({"command": "sleep 0.2; touch ../escaped", "background": true}));
    let wait = Reply::bash(
        "until grep -h 'Permission denied' ~/.qi/agent/output/*.log; do sleep 0.01; done",
    );
    play(&world, [start, wait]);
    let run =
        world.run(&["-p", "go", "--until", "touch ../escaped", "--until-tries", "1"]).exits(4);
    assert_contains(&run.stderr, "sandbox is the likely cause");
    assert!(!world.root.join("escaped").exists());
}

#[test]
fn commands_see_and_stop_each_other_but_in_a_named_mode_nothing_else() {
    for system in CONFINING {
        let world = World::new();
        let commands = [
            "sleep 300 >/dev/null 2>&1 & echo $! >pid",
            "ls /proc/$(cat pid)/fd/ && kill $(cat pid)",
        ];
        system.check(&world, &["--sandbox", "workspace"], &commands, &[]);
    }
}

#[test]
fn a_project_can_tighten_it_without_trust_and_not_loosen_it() {
    let world = World::new();
    world.merge(".qi/settings.json", json!({"sandbox": "off", "sandboxWritable": [".."]}));
    System::Native.check(&world, &[], &[], &["touch ../outside"]);
    System::Native.check(&world, &["-a"], &["touch ../outside"], &[]);
    world.merge(".qi/settings.json", json!({"sandbox": "read-only"}));
    System::Native.check(&world, &[], &[], &["touch file"]);
}

#[test]
fn where_it_cannot_be_enforced_auto_says_so_once_and_a_named_mode_refuses() {
    let world = World::new();
    for (system, notice) in [
        (System::WithoutLandlock, "run without the sandbox"),
        (System::WithoutNamespaces, "is weaker here"),
    ] {
        play(&world, ["touch a", "touch b"].map(Reply::bash));
        let run = system.run(&world, &[]).ok();
        assert!(ends(&run).iter().all(|end| end.is_ok));
        assert_eq!(run.stderr.matches(notice).count(), 1, "{}", run.stderr);
        assert_eq!(
            run.events_of("sandbox").len(),
            usize::from(system == System::WithoutNamespaces)
        );
    }
    assert!(!world.provider.request(0).system().contains("sandbox"));
    let refusals = [
        (System::WithoutLandlock, ["--sandbox", "workspace"]),
        (System::WithoutNamespaces, ["--allow-host", "example.org"]),
        (System::WithoutNamespaces, ["--sandbox=workspace", "--add-dir=~"]),
    ];
    for (system, flags) in refusals {
        assert_contains(&system.run(&world, &flags).exits(2).stderr, "cannot be enforced here");
    }
    assert_contains(
        &world.run(&["doctor"]).ok().stdout,
        "auto, enforced by Landlock and namespaces",
    );
}

#[test]
fn git_works_beside_files_that_a_rule_hides_from_other_commands() {
    for system in WHOLE {
        let world = World::new();
        shell(
            &world,
            &format!(
                "{REPOSITORY}; echo x >.env.example; git add -A; git commit -qm more; echo x >.env"
            ),
        );
        let allowed = [
            "echo b >>file",
            "git stash -qu && git stash pop -q && git diff --stat | tail -1",
            "git add -A && git commit -qm work",
        ];
        system.check(
            &world,
            &["--deny", "Read(.env*)"],
            &allowed,
            &["git status -s && grep -r x .", "touch a && git add -A"],
        );
    }
}
