//! `--sandbox`, on the kernel's Landlock.

use std::os::unix::process::CommandExt;

use serde_json::json;

use super::{facts, print, stream};
use crate::support::{Reply, Running, World, assert_contains};

const WORKSPACE: [&str; 2] = ["--sandbox", "workspace"];
const READ_ONLY: [&str; 2] = ["--sandbox", "read-only"];

/// Has the model run each command, and checks which succeed.
#[track_caller]
fn check(world: &World, flags: &[&str], allowed: &[&str], denied: &[&str]) {
    let commands = || allowed.iter().chain(denied);
    let calls = commands().fold(Reply::default(), |reply, command| {
        reply.and_call("bash", json!({"command": command}))
    });
    world.provider.play([calls, Reply::say("Done.")]);
    let ends = stream(world, flags).ok().events_of("tool_end");
    assert_eq!(ends.len(), commands().count());
    for (command, end) in commands().zip(ends) {
        let is_denied = end["data"]["status"] == "error"
            && end["text"].as_str().unwrap().contains("Permission denied");
        assert!(
            if allowed.contains(command) { end["data"]["status"] == "ok" } else { is_denied },
            "{command}: {end}"
        );
    }
}

#[test]
fn commands_write_only_in_the_project_added_folders_and_the_temporary_folder() {
    let world = World::new();
    world.write("../added/file", "");
    world.write("../outside/file", "mine");
    let allowed = [
        "mkdir -p a/b && echo x >a/f && mv a/f a/b/f && rm -r a",
        "echo x >../added/file",
        "mv $(mktemp) moved",
        "cat ../outside/file >/dev/null; echo x >/dev/stderr",
        "git init -q . && git add .",
        &format!("true {}", "x".repeat(150_000)),
    ];
    let denied = [
        "echo x >../outside/file",
        "touch ../outside/new",
        "rm ../outside/file",
        "ln -s ../outside/file link && echo x >link",
        "echo {} >~/.qi/agent/settings.json",
    ];
    check(&world, &[WORKSPACE[0], WORKSPACE[1], "--add-dir", "../added"], &allowed, &denied);
    assert_eq!(world.read("../outside/file"), "mine");
    check(&world, &[], &denied[..2], &[]);
}

#[test]
fn commands_cannot_read_keys_or_sessions() {
    let world = World::new();
    world.write(world.agent.join("auth.json"), "{}");
    world.write("../home/notes", "");
    let denied =
        ["cat ~/.qi/agent/auth.json", "cat ~/.qi/agent/models.json", "cat $QI_SESSION_FILE"];
    for flags in [WORKSPACE, READ_ONLY] {
        check(&world, &flags, &["cat ~/notes"], &denied);
    }
}

#[test]
fn tcp_needs_sandbox_net() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    world.settings(json!({"sandbox": "workspace"}));
    check(&world, &[], &[], &[&connect]);
    check(&world, &["--sandbox-net"], &[&connect], &[]);
}

#[cfg(all(feature = "python", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[test]
fn tcp_that_needs_no_connect_or_bind_is_stopped_too() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("('127.0.0.1', {})", listener.local_addr().unwrap().port());
    let python = |code: &str| {
        format!("{} -c \"from socket import *; {code}\"", env!("QI_PYTHON_EXECUTABLE"))
    };
    let fast_open = python(&format!("socket().sendto(b'x', MSG_FASTOPEN, {address})"));
    let multipath = python(&format!("socket(proto=IPPROTO_MPTCP).connect({address})"));
    let allowed = python("socket(AF_UNIX); socket(type=SOCK_DGRAM)");
    check(&world, &WORKSPACE, &[&allowed], &[&fast_open, &multipath, &python("socket(AF_INET6)")]);
}

#[test]
fn read_only_keeps_the_project_even_inside_the_temporary_folder() {
    let world = World::new();
    let temporary = world.root.to_str().unwrap().to_owned();
    let world = world.with_env("TMPDIR", &temporary);
    world.write("file", "mine");
    let denied =
        ["echo x >file", "rm file", "mkdir new", "mv file other", "cat ~/.qi/agent/models.json"];
    check(&world, &READ_ONLY, &["cat file", "echo x >$(mktemp)"], &denied);
    let edit = Reply::call("edit", json!({"path": "file", "old_text": "mine", "new_text": "x"}));
    world.provider.play([edit, Reply::say("Done.")]);
    assert_eq!(facts(&stream(&world, &READ_ONLY).ok(), "tool_end", "status"), ["error"]);
    assert_eq!(world.read("file"), "mine");
    assert_eq!(
        qi::internal::files::children(&world.root).len(),
        3,
        "the private temporary folder is left behind"
    );
}

#[test]
fn background_commands_and_the_until_command_are_confined_too() {
    let world = World::new();
    let start = Reply::call("bash", json!({"command": "touch ../escaped", "background": true}));
    let wait = Reply::bash(
        "until grep -h 'Permission denied' ~/.qi/agent/output/*.log; do sleep 0.01; done",
    );
    world.provider.play([start, wait, Reply::say("Done.")]);
    print(
        &world,
        &[WORKSPACE[0], WORKSPACE[1], "--until", "touch ../escaped", "--until-tries", "1"],
    )
    .exits(4);
    assert!(!world.root.join("escaped").exists());
}

#[test]
fn a_project_cannot_loosen_it_without_trust() {
    let world = World::new();
    world.settings(json!({"sandbox": "read-only"}));
    world.merge(".qi/settings.json", json!({"sandbox": "off"}));
    check(&world, &[], &[], &["touch file"]);
}

#[test]
fn folders_that_it_cannot_keep_apart_are_refused() {
    let world = World::new();
    assert_contains(
        &print(&world, &[WORKSPACE[0], WORKSPACE[1], "--add-dir", "../home"]).exits(2).stderr,
        "cannot protect",
    );
    let world = world.with_env("TMPDIR", ".");
    assert_contains(&print(&world, &READ_ONLY).exits(2).stderr, "TMPDIR is inside the project");
}

#[test]
fn a_kernel_without_landlock_means_no_run() {
    let world = World::new();
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_landlock_create_ruleset as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let mut command = world.command(&[WORKSPACE[0], WORKSPACE[1], "-p", "go"]);
    // SAFETY: the child makes two system calls, with a filter that outlives them.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        });
    }
    assert_contains(
        &Running::new(&mut command).finish().exits(2).stderr,
        "cannot be enforced here",
    );
}
