//! The terminal's modes, which are put back however qi ends, and the thread that reads it.

use std::io::{self, Write};
use std::process::Stdio;

use parking_lot::Mutex;

pub use self::system::{listen, size};

struct Held {
    device: system::Device,
    /// What is written on taking the terminal, and on giving it back.
    sequences: (String, String),
}

static HELD: Mutex<Option<Held>> = Mutex::new(None);
/// Locked by whoever may read the keyboard.
static KEYBOARD: Mutex<()> = Mutex::new(());

pub fn write(text: &str) {
    // A terminal that has gone is noticed by the thread that reads it.
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

impl Held {
    fn set(&self, ours: bool) {
        self.device.set_raw(ours);
        write(if ours { &self.sequences.0 } else { &self.sequences.1 });
    }
}

/// Restores the terminal when dropped.
pub struct Guard(());

impl Drop for Guard {
    fn drop(&mut self) {
        restore();
    }
}

/// Puts the terminal in raw mode and writes `enter`. `leave` is written whenever it is given back.
pub fn take(enter: &str, leave: &str) -> io::Result<Guard> {
    let held = Held { device: system::Device::open()?, sequences: (enter.into(), leave.into()) };
    held.set(true);
    *HELD.lock() = Some(held);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
    }));
    Ok(Guard(()))
}

/// Gives the terminal back for good. It does nothing the second time, or if the terminal was never
/// taken.
pub fn restore() {
    if let Some(held) =
        HELD.try_lock_for(std::time::Duration::from_millis(100)).and_then(|mut held| held.take())
    {
        held.set(false);
    }
}

/// Gives the terminal back while `work` runs, which gets its input side for a child.
pub fn lend<T>(work: impl FnOnce(Stdio) -> T) -> T {
    let _keyboard = KEYBOARD.lock();
    let input =
        HELD.lock().as_ref().inspect(|held| held.set(false)).and_then(|held| held.device.input());
    let result = work(input.map_or_else(Stdio::inherit, Stdio::from));
    if let Some(held) = &*HELD.lock() {
        held.set(true);
    }
    result
}

/// Ctrl-Z. Returns when the shell brings qi back.
pub fn suspend() {
    #[cfg(unix)]
    lend(|_| {
        // SAFETY: it only sends a signal, and to this very thread, so that it stops before going
        // on.
        unsafe { libc::raise(libc::SIGTSTP) };
    });
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io::{self, Read};
    use std::os::fd::AsFd;
    use std::sync::Arc;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::termios::{self, OptionalActions, Termios};
    use tokio::signal::unix::{SignalKind, signal};

    use super::super::keys::{Decoder, Input};
    use super::super::{Inbox, Mail};
    use crate::base::runtime;

    pub struct Device {
        file: File,
        cooked: Termios,
    }

    impl Device {
        pub fn open() -> io::Result<Self> {
            let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            Ok(Self { cooked: termios::tcgetattr(&file)?, file })
        }

        pub fn set_raw(&self, raw: bool) {
            let mut modes = self.cooked.clone();
            if raw {
                modes.make_raw();
                modes.output_modes = self.cooked.output_modes;
            }
            let _ = termios::tcsetattr(&self.file, OptionalActions::Now, &modes);
        }

        pub fn input(&self) -> Option<File> {
            self.file.try_clone().ok()
        }
    }

    /// Columns and rows.
    pub fn size() -> (usize, usize) {
        let size = termios::tcgetwinsize(io::stdout())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
    }

    /// Posts what the user types, for as long as the process lives. `intercept` sees each input
    /// first, and returns whether it has dealt with it.
    pub fn listen(
        inbox: Arc<Inbox>,
        escape_timeout: Duration,
        intercept: impl Fn(&Input) -> bool + Send + 'static,
    ) -> io::Result<()> {
        let mut file = super::HELD
            .lock()
            .as_ref()
            .and_then(|held| held.device.input())
            .ok_or(io::ErrorKind::NotConnected)?;
        let _runtime = runtime::handle().enter();
        let watcher = inbox.clone();
        let mut resizes = signal(SignalKind::window_change())?;
        tokio::spawn(async move {
            while resizes.recv().await.is_some() {
                watcher.post(Mail::Resized);
            }
        });
        std::thread::Builder::new().spawn(move || {
            let mut decoder = Decoder::default();
            let mut buffer = [0; 4096];
            let mut deliver = |input| {
                if !intercept(&input) {
                    inbox.post(Mail::Input(input));
                }
            };
            let is_ready = |file: &File, wait: Option<Duration>| {
                let wait = wait.and_then(|wait| wait.try_into().ok());
                rustix::io::retry_on_intr(|| {
                    poll(&mut [PollFd::new(file, PollFlags::IN)], wait.as_ref())
                }) != Ok(0)
            };
            loop {
                if !is_ready(&file, decoder.is_undecided().then_some(escape_timeout)) {
                    decoder.decide(&mut deliver);
                    continue;
                }
                // An editor may have had the keyboard meanwhile, and taken what there was.
                let keyboard = super::KEYBOARD.lock();
                let read = is_ready(&file, Some(Duration::ZERO)).then(|| file.read(&mut buffer));
                drop(keyboard);
                match read {
                    None => {}
                    Some(Ok(length @ 1..)) => decoder.feed(&buffer[..length], &mut deliver),
                    Some(Err(error))
                        if matches!(
                            error.kind(),
                            io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
                        ) => {}
                    Some(_) => return inbox.post(Mail::Closed),
                }
            }
        })?;
        Ok(())
    }
}

/// Here each front end's own library sets the console's modes and reads its keys.
#[cfg(not(unix))]
mod system {
    use std::io;

    pub struct Device;

    impl Device {
        pub fn open() -> io::Result<Self> {
            Ok(Self)
        }

        pub fn set_raw(&self, _: bool) {}

        pub fn input(&self) -> Option<std::fs::File> {
            None
        }
    }

    pub fn size() -> (usize, usize) {
        let (rows, columns) = console::Term::stdout().size();
        (columns.into(), rows.into())
    }

    pub fn listen(
        _: std::sync::Arc<super::super::Inbox>,
        _: std::time::Duration,
        _: impl Fn(&super::super::keys::Input) -> bool,
    ) -> io::Result<()> {
        Ok(())
    }
}
