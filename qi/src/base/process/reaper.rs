//! Ends qi's process groups when qi cannot: after SIGKILL, or when the kernel finds memory short.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

/// Its input ends when qi does. The list is a file and not that input, so that a change wakes nobody.
const SCRIPT: &str = "read _; read groups <&1; kill -s KILL -- $groups";

static REAPER: LazyLock<io::Result<(File, Child)>> = LazyLock::new(|| {
    let list = tempfile::tempfile()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "qi-reaper"]).env_clear().current_dir("/").process_group(0);
    let child = shell.stdin(Stdio::piped()).stdout(list.try_clone()?).stderr(Stdio::null()).spawn()?;
    Ok((list, child))
});

/// Replaces the list of groups. The reaper starts with the first that is not empty.
pub fn watch(groups: &[u32]) {
    if let Some(Ok((list, _))) = if groups.is_empty() { LazyLock::get(&REAPER) } else { Some(&*REAPER) } {
        let line: String = groups.iter().map(|id| format!("-{id} ")).chain(["\n".into()]).collect();
        let _ = list.write_all_at(line.as_bytes(), 0);
    }
}
