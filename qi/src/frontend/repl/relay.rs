//! Feeds rustyline through a private pseudo-terminal.
//!
//! Left to read the real one, it could not be woken for an event or a hang-up, would lose whatever
//! was typed ahead, and would drop the line breaks of a paste under tmux. So qi reads the terminal,
//! and passes on clean keys.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::{pty, termios};

use crate::frontend::terminal::keys::{Code, Input, Key};
use crate::frontend::terminal::{Inbox, Mail};

/// Bound in the editor to hand the line back unfinished. No real key is passed on as this.
pub const PAUSE: char = '^';

/// After a key that may end the line, how long the next ones wait to see whether it did.
const HOLD: Duration = Duration::from_millis(150);

pub struct Relay(File);

impl Relay {
    /// Replaces the process's standard input.
    pub fn new() -> io::Result<Self> {
        let ours = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours))?;
        let theirs = rustix::fs::open(
            pty::ptsname(&ours, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY,
            Mode::empty(),
        )?;
        let mut modes = termios::tcgetattr(&theirs)?;
        modes.make_raw();
        termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
        rustix::stdio::dup2_stdin(&theirs)?;
        Ok(Self(ours.into()))
    }

    /// Runs `read`, passing keys to it until it returns, and pausing it when `interrupts` holds for
    /// any other mail.
    pub fn during<T>(
        &self,
        inbox: &Inbox,
        interrupts: &(dyn Fn(&Mail) -> bool + Sync),
        read: impl FnOnce() -> T,
    ) -> T {
        let done = AtomicBool::new(false);
        let is_done = || done.load(Ordering::Acquire);
        let result = std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(Some((bytes, may_end))) = inbox.when(None, |queue| {
                    if is_done() { Some(None) } else { next(queue, interrupts).map(Some) }
                }) {
                    let _ = (&self.0).write_all(&bytes);
                    if may_end {
                        inbox.when(Some(Instant::now() + HOLD), |_| is_done().then_some(()));
                    }
                }
            });
            let result = read();
            done.store(true, Ordering::Release);
            inbox.post(Mail::Wake);
            result
        });
        let _ = termios::tcflush(io::stdin(), termios::QueueSelector::IFlush);
        result
    }
}

/// The bytes to pass on next, and whether they may end the line.
fn next(
    queue: &mut std::collections::VecDeque<Mail>,
    interrupts: &dyn Fn(&Mail) -> bool,
) -> Option<(Vec<u8>, bool)> {
    let Some(at) = queue.iter().position(|mail| matches!(mail, Mail::Input(_))) else {
        return queue.iter().any(interrupts).then(|| (vec![PAUSE as u8 & 0x1f], true));
    };
    Some(match queue.remove(at)? {
        Mail::Input(Input::Paste(text)) => {
            (format!("\x1b[200~{text}\x1b[201~").into_bytes(), false)
        }
        Mail::Input(Input::Key(key)) => {
            let may_end = [Key::plain(Code::Enter), Key::plain(Code::Escape)].contains(&key)
                || "cdgz".chars().any(|c| key == Key::ctrl(c));
            (encode(key).into_bytes(), may_end)
        }
        _ => (Vec::new(), false),
    })
}

/// A key as a plain VT100 would send it.
fn encode(key: Key) -> String {
    let modified = |last: char| {
        if key.ctrl || key.alt { format!("\x1b[1;5{last}") } else { format!("\x1b[{last}") }
    };
    let plain = match key.code {
        Code::Enter if key.shift || key.alt || key.ctrl => return "\n".into(),
        Code::Tab if key.shift => return "\x1b[Z".into(),
        Code::Up => return modified('A'),
        Code::Down => return modified('B'),
        Code::Right => return modified('C'),
        Code::Left => return modified('D'),
        Code::Home => return "\x1b[H".into(),
        Code::End => return "\x1b[F".into(),
        Code::Delete => return "\x1b[3~".into(),
        Code::Char('-' | '_') if key.ctrl => '\x1f',
        Code::Char(c) if key.ctrl && c.is_ascii_lowercase() => char::from(c as u8 & 0x1f),
        Code::Char(c) if !key.ctrl => c,
        Code::Enter => '\r',
        Code::Tab => '\t',
        Code::Backspace => '\x7f',
        Code::Escape => '\x1b',
        _ => return String::new(),
    };
    if key.alt { format!("\x1b{plain}") } else { plain.into() }
}
