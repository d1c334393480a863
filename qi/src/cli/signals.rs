//! Signals ask the run to stop, so that it can save what it has. If it does not, qi ends anyway.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use crate::base::{Abort, process, runtime};

/// How long a stopping run may take, for example behind a reader that no longer reads.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Signals {
    pub closing: Abort,
    first: Arc<AtomicU8>,
}

impl Signals {
    /// A headless run also ends on Ctrl-C, and when the reader of stdout leaves.
    pub fn watch(headless: bool) -> Self {
        let signals = Self::default();
        let _runtime = runtime::handle().enter();
        signals.listen(headless);
        signals
    }

    /// 128 plus the signal that stopped qi.
    pub fn exit_code(&self) -> Option<u8> {
        Some(self.first.load(Ordering::Acquire))
            .filter(|signal| *signal > 0)
            .map(|signal| 128 + signal)
    }

    fn on(&self, signal: i32, arrival: impl Future<Output = Option<()>> + Send + 'static) {
        let this = self.clone();
        tokio::spawn(async move {
            if arrival.await.is_some() {
                let _ = this.first.compare_exchange(
                    0,
                    signal as u8,
                    Ordering::AcqRel,
                    Ordering::Acquire,
                );
                this.closing.cancel();
                tokio::time::sleep(GRACE).await;
                process::kill_all();
                // Restoring writes to the terminal, which may be what is stuck.
                std::thread::spawn(crate::frontend::terminal::tty::restore);
                tokio::time::sleep(Duration::from_millis(200)).await;
                std::process::exit(128 + signal);
            }
        });
    }

    #[cfg(unix)]
    fn listen(&self, headless: bool) {
        use tokio::io::Interest;
        use tokio::signal::unix::{SignalKind, signal};

        // With a handler, a write past `ulimit -f` is an error to report and not sudden death.
        let _ = signal(SignalKind::from_raw(libc::SIGXFSZ));
        let fatal = [libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]
            .into_iter()
            .chain(headless.then_some(libc::SIGINT));
        for number in fatal.filter(|number| *number != libc::SIGHUP || !is_ignored(*number)) {
            if let Ok(mut stream) = signal(SignalKind::from_raw(number)) {
                self.on(number, async move { stream.recv().await });
            }
        }
        // SAFETY: the claimed stdout stays open, and the same file, for as long as the process
        // lives.
        let register = |stdout: &std::fs::File| unsafe {
            tokio::io::unix::AsyncFd::register_with_interest(
                std::os::fd::AsRawFd::as_raw_fd(stdout),
                Interest::ERROR,
            )
        };
        if headless && let Some(Ok(stdout)) = crate::base::stdout::claimed().map(register) {
            self.on(
                libc::SIGPIPE,
                async move { stdout.ready(Interest::ERROR).await.ok().map(drop) },
            );
        }
    }

    #[cfg(not(unix))]
    fn listen(&self, headless: bool) {
        const SIGINT: i32 = 2;
        if headless {
            self.on(SIGINT, async { tokio::signal::ctrl_c().await.ok() });
        }
    }
}

/// `nohup` works by ignoring the hang-up before it starts qi, and a handler would undo that.
#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, `sigaction` only fills in the plain struct that it is given.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
