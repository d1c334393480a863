//! Keeping the process's real stdout for qi's own output.

use std::fs::File;
use std::sync::OnceLock;

/// The real stdout, once descriptor 1 no longer leads there.
static CLAIMED: OnceLock<File> = OnceLock::new();

/// From now on, whatever else writes to descriptor 1, such as an extension, reaches stderr.
pub fn claim() {
    #[cfg(unix)]
    if let Ok(real) = std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned() {
        let _ = CLAIMED.set(real.into());
        let _ = rustix::stdio::dup2_stdout(std::io::stderr());
    }
}

/// Undoes [`claim`], for a program that is to take qi's place.
pub fn release() {
    #[cfg(unix)]
    if let Some(real) = CLAIMED.get() {
        let _ = rustix::stdio::dup2_stdout(real);
    }
}

pub fn claimed() -> Option<&'static File> {
    CLAIMED.get()
}
