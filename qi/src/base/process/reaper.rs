//! Ends qi's process groups when qi cannot: after SIGKILL, or when the kernel finds memory short.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;

/// Its input ends when qi does. The list is a file and not that input, so that a change wakes nobody.
const SCRIPT: &str = "read _; read groups <&1; kill -s KILL -- $groups";

static REAPER: Mutex<Option<(File, Child)>> = Mutex::new(None);

fn start() -> io::Result<(File, Child)> {
    #[cfg(target_os = "linux")]
    let list = File::from(rustix::fs::memfd_create("groups", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let list = tempfile::tempfile()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "qi-reaper"]).env_clear().current_dir("/").process_group(0);
    let child = shell.stdin(Stdio::piped()).stdout(list.try_clone()?).stderr(Stdio::null()).spawn()?;
    Ok((list, child))
}

/// Replaces the list of groups. The reaper runs only while there are some, so a qi that ends tidily leaves nothing.
pub fn watch(groups: &[u32]) {
    let mut reaper = REAPER.lock();
    match reaper.take().or_else(|| groups.first().and_then(|_| start().ok())) {
        Some((_, mut child)) if groups.is_empty() => drop(child.kill().and_then(|()| child.wait())),
        Some((list, child)) => {
            let line: String = groups.iter().map(|id| format!("-{id} ")).chain(["\n".into()]).collect();
            let _ = list.write_all_at(line.as_bytes(), 0);
            *reaper = Some((list, child));
        }
        None => {}
    }
}
