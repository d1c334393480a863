//! The kinds of machine and user on which the sandbox is tried.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{End, ends, play, shell};
use crate::support::{Output, Reply, Running, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum System {
    /// qi runs as whoever runs the tests, who may be root.
    Native,
    /// qi runs as an ordinary user, even if root runs the tests.
    Unprivileged,
    /// Namespaces are forbidden, as in a container.
    WithoutNamespaces,
    WithoutLandlock,
}

pub const WHOLE: [System; 2] = [System::Native, System::Unprivileged];
pub const CONFINING: [System; 3] =
    [System::Native, System::Unprivileged, System::WithoutNamespaces];

const NOBODY: u32 = 65534;

impl System {
    pub fn run(self, world: &World, flags: &[&str]) -> Output {
        let args = [flags, &["--mode", "json", "go"]].concat();
        let changes_user = self == Self::Unprivileged && rustix::process::geteuid().is_root();
        let mut command = world.command(&args);
        match self {
            Self::WithoutNamespaces => forbid(&mut command, libc::SYS_unshare, libc::EPERM),
            Self::WithoutLandlock => {
                forbid(&mut command, libc::SYS_landlock_create_ruleset, libc::ENOSYS)
            }
            _ if changes_user => {
                // The checkout may lie where only root can go.
                let program = std::fs::File::open(env!("CARGO_BIN_EXE_qi")).unwrap();
                command = world.command_for("/proc/self/fd/0", &args);
                command.arg("--no-stdin").stdin(program).uid(NOBODY).gid(NOBODY);
                shell(world, &format!("chown -hR {NOBODY}:{NOBODY} {}", world.root.display()));
            }
            _ => {}
        }
        let output = Running::new(&mut command).finish();
        if changes_user {
            shell(world, &format!("chown -hR 0:0 {}", world.root.display()));
        }
        output
    }

    #[track_caller]
    pub(super) fn commands(self, world: &World, flags: &[&str], commands: &[&str]) -> Vec<End> {
        play(world, commands.iter().map(|command| Reply::bash(command)));
        let ends = ends(&self.run(world, flags).ok());
        assert_eq!(ends.len(), commands.len());
        ends
    }

    /// Checks that the first commands succeed, and that the others fail and blame the sandbox.
    #[track_caller]
    pub fn check(self, world: &World, flags: &[&str], allowed: &[&str], refused: &[&str]) {
        let commands = [allowed, refused].concat();
        for (command, end) in commands.iter().zip(self.commands(world, flags, &commands)) {
            let blames_sandbox = end.text.contains("sandbox");
            let is_right = if allowed.contains(command) {
                end.is_ok && !blames_sandbox
            } else {
                !end.is_ok && blames_sandbox
            };
            assert!(is_right, "{self:?}: {}: {end:?}", &command[..command.len().min(300)]);
        }
    }
}

/// Makes one system call fail in a command and all that it starts.
fn forbid(command: &mut Command, call: libc::c_long, error: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, call as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | error as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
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
}
