//! Ends qi's children when qi cannot: after SIGKILL, or when the kernel finds memory short.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;

/// The script's input ends when qi does. Its orders are a file and not that input, so that a change
/// wakes nobody. After the program's name, a `stat` file lists the state, the parent, the group and
/// the session.
const SCRIPT: &str = r#"read _; { read sessions; read -r marker; } <&1
for session in $sessions; do kill -s KILL -- -$session; done
for stat in /proc/[0-9]*/stat; do
  read -r line <$stat || continue; set -- ${line##*) }
  case " $sessions " in *" $4 "*) kill -s KILL -- -$3;; esac
done
[ -z "$marker" ] || : >"$marker""#;

struct Reaper {
    orders: File,
    child: Child,
}

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);
static MARKER: Mutex<String> = Mutex::new(String::new());

fn start() -> io::Result<Reaper> {
    #[cfg(target_os = "linux")]
    let orders = File::from(rustix::fs::memfd_create("groups", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let orders = tempfile::tempfile()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "qi-reaper"]).env_clear().current_dir("/").process_group(0);
    let child =
        shell.stdin(Stdio::piped()).stdout(orders.try_clone()?).stderr(Stdio::null()).spawn()?;
    Ok(Reaper { orders, child })
}

/// Replaces the list of sessions. The reaper starts with the first one.
pub fn watch(sessions: &[u32]) {
    let mut reaper = REAPER.lock();
    if reaper.is_none() && !sessions.is_empty() {
        *reaper = start().ok();
    }
    if let Some(reaper) = &*reaper {
        let list: String = sessions.iter().map(|id| format!("{id} ")).collect();
        let _ = reaper.orders.write_all_at(format!("{list}\n{}\n", MARKER.lock()).as_bytes(), 0);
    }
}

pub fn set_marker(path: &Path) {
    *MARKER.lock() =
        path.to_str().filter(|path| !path.contains('\n')).unwrap_or_default().to_owned();
}

/// A qi that ends tidily leaves no reaper behind.
pub fn stop() {
    if let Some(mut reaper) = REAPER.lock().take() {
        let _ = reaper.child.kill().and_then(|()| reaper.child.wait());
    }
}
