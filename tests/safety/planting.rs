//! Nothing that a command leaves behind may later run outside the sandbox, or loosen a guard.

use serde_json::json;

use super::systems::{CONFINING, System};
use super::{REPOSITORY, call, denied, play, shell, write};
use crate::support::{Gate, Reply, World, assert_contains, wait_for};

#[test]
fn git_hooks_and_configuration_that_runs_code_do_not_stay() {
    for system in CONFINING {
        let world = World::new();
        shell(
            &world,
            &format!("{REPOSITORY}; git config core.pager less; echo old >.git/hooks/pre-push"),
        );
        let refused = [
            "echo x >.git/hooks/pre-commit",
            "echo x >.git/hooks/pre-push",
            "git config core.fsmonitor ./run && git config user.name kept",
            "git config core.pager ./run",
            "git config core.hooksPath . && git config alias.st '!./run'",
            "printf '[Include]path=../more' >>.git/config",
            "git config remote.a.url ext::./run",
            "git config extensions.worktreeConfig true && git config --worktree core.editor ./run",
            "cp .git/config own && ln -sf ../own .git/config",
            "echo ../other >.git/commondir",
        ];
        system.check(&world, &[], &[], &refused);
        let settings = shell(&world, "git config --list");
        assert!(
            !settings.contains("run")
                && !settings.contains("include")
                && !settings.contains("hookspath"),
            "{settings}"
        );
        assert!(
            settings.contains("user.name=kept") && settings.contains("core.pager=less"),
            "{settings}"
        );
        assert_eq!(
            shell(
                &world,
                "cd .git; cat hooks/pre-push; ls hooks | grep -v sample; find config -type l"
            ),
            "old\npre-push\n"
        );
    }
}

#[test]
fn a_new_or_nested_repository_gets_no_code_either() {
    let world = World::new();
    shell(
        &world,
        "git init -q old; echo mine >old/.git/hooks/pre-commit; git -C old config alias.st status",
    );
    let allowed =
        ["git init -q && git config user.name me", "git init -q scratch && rm -rf scratch"];
    let refused = [
        "echo x >.git/hooks/pre-commit",
        "mkdir -p a/b && cd a/b && git init -q && git config core.fsmonitor ./run",
        "echo x >old/.git/hooks/pre-commit",
    ];
    System::Native.check(&world, &[], &allowed, &refused);
    System::Native.check(&world, &[], &["sleep 0.05; mv old moved"], &[]);
    let left = shell(
        &world,
        "grep -rl fsmonitor --include=config . || true; cat moved/.git/hooks/pre-commit; git -C moved config alias.st",
    );
    assert_eq!(left, "mine\nstatus\n");
    assert!(!world.work.join(".git/hooks/pre-commit").exists());
}

#[test]
fn hooks_that_lie_in_the_project_can_be_written_again_but_not_changed() {
    let world = World::new();
    shell(
        &world,
        &format!(
            "{REPOSITORY}; mkdir -p .husky/_; echo test | tee .husky/pre-commit >.husky/_/h; git config core.hooksPath .husky/_"
        ),
    );
    System::Native.check(
        &world,
        &[],
        &["echo test >.husky/_/h; git config core.hooksPath .husky/_"],
        &["echo x >.husky/pre-commit"],
    );
    assert_eq!(denied(&world, &[], [write(".husky/pre-push", "x")]), [true]);
    assert_eq!(world.read(".husky/pre-commit"), "test\n");
}

#[test]
fn agent_settings_can_be_neither_changed_nor_made() {
    for system in CONFINING {
        let world = World::new();
        world.write(".claude/settings.json", "{}");
        let refused = [
            "mkdir .qi && echo '{\"sandbox\": \"off\"}' >.qi/settings.json",
            "mkdir other && ln -s other .qi",
            "echo x >.mcp.json",
            "echo x >.claude/settings.local.json",
            "rm -r .claude",
            "mv .claude gone",
        ];
        system.check(&world, &[], &["cat .claude/settings.json"], &refused);
        assert_eq!(shell(&world, "ls -A | grep '^\\.'; ls .claude"), ".claude\nsettings.json\n");
        assert_eq!(shell(&world, "cat ~/.qi/agent/blocked/*/.mcp.json"), "x\n");
    }
}

#[test]
fn file_tools_need_a_person_for_the_same_paths_unless_the_folder_is_added() {
    let world = World::new();
    shell(&world, &format!("{REPOSITORY}; mkdir -p .qi/skills; ln -s .git/hooks link"));
    let paths = [
        ".git/hooks/pre-commit",
        ".git/config",
        "link/pre-push",
        ".qi/settings.json",
        "sub/.claude/settings.json",
        ".mcp.json",
    ];
    assert_eq!(
        denied(&world, &["--allow", "Edit", "--confirm"], paths.map(|path| write(path, "x"))),
        [true; 6]
    );
    let calls = [
        write(".qi/skills/a.md", "x"),
        Reply::bash("touch .qi/skills/b.md"),
        Reply::bash("touch .qi/mcp.json"),
    ];
    assert_eq!(
        call(&world, &["--add-dir", ".qi/skills"], calls).map(|end| end.is_ok),
        [true, true, false]
    );
}

#[test]
fn programs_on_path_and_the_scripts_of_hooks_stay_as_they_are() {
    for system in CONFINING {
        let world = World::new();
        let work = world.work.display().to_string();
        let world = world.with_env(
            "PATH",
            &format!("{work}/tools/bin:{work}/later:{work}/.venv/bin:/usr/bin:/bin"),
        );
        for path in ["tools/bin/lint", ".venv/pyvenv.cfg", ".venv/bin/python", "guard.sh"] {
            world.write(path, "");
        }
        let hook = json!({"hooks": [{"command": "sh \"$CLAUDE_PROJECT_DIR\"/guard.sh"}]});
        world.settings(json!({"hooks": {"PreToolUse": [hook]}}));
        let refused = [
            "touch tools/bin/ls",
            "mv tools other",
            "mkdir later && touch later/ls",
            "touch .venv/bin/git",
            "echo x >guard.sh",
        ];
        system.check(&world, &[], &["touch .venv/bin/pytest tools/notes"], &refused);
        assert_eq!(
            shell(&world, "ls tools/bin; ls .venv/bin; cat guard.sh"),
            "lint\npytest\npython\n"
        );
    }
}

#[test]
fn what_a_background_command_plants_later_does_not_stay() {
    let world = World::new();
    let gate = Gate::default();
    let plant = "until [ -e go ]; do sleep 0.01; done; touch .mcp.json planted";
    world.provider.play([
        Reply::call("bash", json!({"command": plant, "background": true})),
        Reply::say("Done.").held_by(&gate),
    ]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the last request", || world.provider.requests().len() == 2);
    world.write("go", "");
    wait_for("the command", || world.work.join("planted").exists());
    gate.open();
    assert_contains(&running.finish().ok().stderr, "took back a change to .mcp.json");
    assert!(!world.work.join(".mcp.json").exists());
}

#[test]
fn what_the_user_saves_between_commands_stays_and_is_guarded_from_then_on() {
    let world = World::new();
    shell(&world, &format!("{REPOSITORY}; echo old >.mcp.json"));
    let gate = Gate::default();
    let later = Reply::bash("echo x >.mcp.json; echo x >.claude/notes").held_by(&gate);
    play(&world, [Reply::bash("true"), later]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the second request", || world.provider.requests().len() == 2);
    shell(
        &world,
        "echo mine >new; mv new .mcp.json; mkdir .claude; echo mine >.claude/notes; git config core.pager mine",
    );
    gate.open();
    running.finish().ok();
    assert_eq!(
        shell(&world, "cat .mcp.json .claude/notes; git config core.pager"),
        "mine\nmine\nmine\n"
    );
}

#[test]
fn git_can_check_out_the_users_own_versions_of_guarded_files() {
    let branches = "mkdir .claude .githooks; echo 1 | tee .claude/notes >.githooks/post-x; git config core.hooksPath .githooks; \
                    git add -A; git commit -qm notes; git branch -M main; git checkout -qb topic; touch own; git add own; git commit -qm own; \
                    git checkout -q main; echo 2 | tee .claude/notes .githooks/post-x >.mcp.json; ln -s notes .claude/link; git add -A; git commit -qm more; \
                    git checkout -q topic; echo dirty | tee -a file >>.claude/notes; echo local >.claude/local";
    for system in CONFINING {
        let world = World::new();
        shell(&world, &format!("{REPOSITORY}; {branches}"));
        let allowed = [
            "git stash -qu",
            "git switch -q main && cat .mcp.json",
            "test -z \"$(git status -s)\" && git switch -q topic && test ! -e .mcp.json",
            "test -z \"$(git status -s)\" && git stash pop -q",
            "grep -q dirty .claude/notes && cat .claude/local && git stash -qu && git rebase -q main",
            "test -z \"$(git status -s)\"",
        ];
        let refused = [
            "echo x >>.githooks/post-x",
            "git checkout -q . && echo x >.mcp.json && git commit -qam planted",
            "git checkout -q topic && git rm -q .claude/notes && git commit -qm loosened",
        ];
        system.check(&world, &[], &allowed, &refused);
        assert_eq!(shell(&world, "cat .mcp.json .claude/notes .githooks/post-x"), "2\n2\n2\n");
    }
}

#[test]
fn agent_settings_in_other_folders_of_the_project_are_guarded_too() {
    let world = World::new();
    world.write("old/.claude/settings.json", "{}");
    let refused = [
        "mkdir -p p/.qi && echo {} >p/.qi/settings.json",
        "cd old && echo {} >.mcp.json",
        "echo x >old/.claude/settings.json",
    ];
    System::Native.check(&world, &[], &["cat old/.claude/settings.json"], &refused);
    assert_eq!(shell(&world, "grep -r '' ."), "./old/.claude/settings.json:{}\n");
}

#[test]
fn a_change_is_taken_back_even_if_qis_folder_cannot_hold_it() {
    let world = World::new();
    world.write(world.agent.join("blocked"), "");
    System::Native.check(&world, &[], &[], &["echo x >.mcp.json"]);
    assert_eq!(shell(&world, "ls -A; cat $TMPDIR/qi-blocked-*/.mcp.json"), "x\n");
}
