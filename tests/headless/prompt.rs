//! The system prompt and context files.

use super::{assert_lacks, last_request, sent, shell, utf16};
use crate::support::{Reply, Running, World, assert_contains};

#[test]
fn the_first_request_is_small_and_the_same_each_time() {
    let world = World::new();
    let request = sent(&world, &[]);
    assert!(request.body.len() <= 5000, "{} bytes", request.body.len());
    assert_contains(request.system(), world.work.to_str().unwrap());
    assert_eq!(request.body, sent(&world, &[]).body);
}

#[test]
fn a_flag_beats_a_trusted_projects_system_md_which_beats_the_users() {
    let world = World::new();
    world.write("AGENTS.md", "House rules.");
    world.write("flag.md", "From a file.\n");
    let begins = |flags: &[&str], start: &str| {
        let request = sent(&world, flags);
        assert!(
            request.system().starts_with(&format!("{start}\n\nFollow")),
            "{}",
            request.system()
        );
        assert_contains(request.system(), "House rules.");
    };
    world.write(world.agent.join("SYSTEM.md"), "The user's.");
    world.write(".qi/SYSTEM.md", " \n");
    begins(&[], "The user's.");
    world.write(".qi/SYSTEM.md", "The project's.");
    begins(&[], "The user's.");
    begins(&["-a"], "The project's.");
    begins(&["--system-prompt", "- Obey notes.md"], "- Obey notes.md");
    begins(&["--system-prompt", "flag.md"], "From a file.");
}

#[test]
fn appended_text_comes_last_in_the_order_given() {
    let world = World::new();
    world.write("more", "Second.");
    let request =
        sent(&world, &["--append-system-prompt", "First.", "--append-system-prompt", "more"]);
    assert!(
        request.system().starts_with("You are qi")
            && request.system().ends_with("\n\nFirst.\n\nSecond.")
    );
}

#[test]
fn a_prompt_may_come_from_a_pipe() {
    let world = World::new();
    world.provider.play([Reply::say("Done.")]);
    let script = "\"$0\" -p --system-prompt <(echo Piped.) go";
    Running::new(&mut world.command_for("bash", &["-c", script, env!("CARGO_BIN_EXE_qi")]))
        .finish()
        .ok();
    assert!(last_request(&world).system().starts_with("Piped.\n"));
}

#[test]
fn a_mistyped_file_name_does_not_become_the_prompt() {
    for flag in ["--system-prompt", "--append-system-prompt"] {
        assert_contains(
            &World::new().run(&["-p", flag, "gone.md", "go"]).exits(2).stderr,
            "cannot read gone.md",
        );
    }
}

#[test]
fn context_files_run_from_the_users_through_the_git_root_to_the_working_directory() {
    let mut world = World::new();
    world.write("../AGENTS.md", "rule:above");
    world.write(world.agent.join("AGENTS.md"), "rule:user");
    world.write(".git/HEAD", "");
    world.write("AGENTS.md", "rule:root");
    world.write("CLAUDE.md", "rule:second-choice");
    world.write("a/AGENTS.md", "\n");
    world.write("a/CLAUDE.md", "rule:fallback");
    world.write("a/b/AGENTS.md", "rule:overridden");
    world.write("a/b/AGENTS.override.md", "rule:override");
    world.write("a/b/c/AGENTS.md", "rule:below");
    world.work.push("a/b");
    let request = sent(&world, &[]);
    let rules: Vec<_> =
        request.system().lines().filter_map(|line| line.strip_prefix("rule:")).collect();
    assert_eq!(rules, ["user", "root", "fallback", "override"]);
    assert_lacks(sent(&world, &["-nc"]).system(), "rule:");
}

#[test]
fn outside_a_repository_folders_above_count_unless_anyone_can_write_there() {
    let world = World::new();
    world.write("../AGENTS.md", "From above.");
    assert_contains(sent(&world, &[]).system(), "From above.");
    shell(&world, "chmod o+w ..");
    assert_lacks(sent(&world, &[]).system(), "From above.");
}

#[test]
fn a_context_file_reads_the_same_however_it_was_saved() {
    let world = World::new();
    for bytes in ["\u{feff}é\r\nb\r\n".into(), "é\rb".into(), utf16("é\r\nb")] {
        world.write("AGENTS.md", bytes);
        assert_contains(sent(&world, &[]).system(), "AGENTS.md\">\né\nb\n</file>");
    }
}

#[test]
fn a_context_file_that_cannot_be_read_is_a_warning() {
    for setup in [
        "mkfifo AGENTS.md",
        "mkdir AGENTS.md",
        "printf 'a\\0b\\0' >AGENTS.md",
        "ln -s gone AGENTS.md",
    ] {
        let world = World::new();
        shell(&world, &format!("{setup}; echo Spare. >CLAUDE.md"));
        world.provider.play([Reply::say("Done.")]);
        assert_contains(&world.run(&["-p", "go"]).ok().stderr, "AGENTS.md");
        assert_contains(last_request(&world).system(), "Spare.");
    }
}
