//! A real pseudo-terminal with an emulated screen, for the interactive front ends.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use serde_json::json;

use crate::support::{PATIENCE, World, wait_for};

pub const ENTER: &str = "\r";
pub const ALT_ENTER: &str = "\x1b\r";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";

struct Emulator {
    parser: vt100::Parser,
    /// Every byte that the program wrote.
    wire: Vec<u8>,
}

pub struct Terminal {
    emulator: Arc<Mutex<Emulator>>,
    keyboard: Option<std::fs::File>,
    master: Option<Box<dyn MasterPty + Send>>,
    child: Box<dyn Child + Send + Sync>,
    gone: Arc<AtomicBool>,
    reader: Option<std::thread::JoinHandle<()>>,
}

/// A world in which no title is asked for, so that the provider sees only the conversation.
pub fn world() -> World {
    let world = World::new().with_env("TERM", "xterm-256color").with_env("LANG", "C.UTF-8");
    world.settings(json!({"autoTitle": false}));
    world
}

impl Terminal {
    /// The REPL at 80x24, ready for input.
    pub fn repl(world: &World, args: &[&str]) -> Self {
        let terminal = Self::start(world, env!("CARGO_BIN_EXE_qi"), args, (80, 24));
        terminal.wait_for_prompt();
        terminal
    }

    pub fn start(world: &World, program: &str, args: &[&str], (columns, rows): (u16, u16)) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize { rows, cols: columns, ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.env_clear();
        command.cwd(&world.work);
        for (name, value) in &world.env {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();
        // SAFETY: the master is open while it is borrowed here.
        let master =
            unsafe { std::os::fd::BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let [mut output, keyboard] =
            [(); 2].map(|()| std::fs::File::from(master.try_clone_to_owned().unwrap()));
        let emulator = Arc::new(Mutex::new(Emulator {
            parser: vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
            wire: Vec::new(),
        }));
        let shared = emulator.clone();
        let gone = Arc::new(AtomicBool::new(false));
        let stop = gone.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            let wait = std::time::Duration::from_millis(10).try_into().unwrap();
            while !stop.load(Ordering::SeqCst) {
                if rustix::event::poll(
                    &mut [rustix::event::PollFd::new(&output, rustix::event::PollFlags::IN)],
                    Some(&wait),
                ) != Ok(1)
                {
                    continue;
                }
                let Ok(length @ 1..) = output.read(&mut buffer) else { break };
                let mut emulator = shared.lock();
                emulator.parser.process(&buffer[..length]);
                emulator.wire.extend(&buffer[..length]);
            }
        });
        Self {
            emulator,
            keyboard: Some(keyboard),
            master: Some(pair.master),
            child,
            gone,
            reader: Some(reader),
        }
    }

    pub fn send(&self, bytes: &str) {
        self.keyboard.as_ref().unwrap().write_all(bytes.as_bytes()).unwrap();
    }

    pub fn enter(&self, line: &str) {
        self.send(&format!("{line}{ENTER}"));
    }

    pub fn look<T>(&self, at: impl FnOnce(&vt100::Screen) -> T) -> T {
        at(self.emulator.lock().parser.screen())
    }

    /// The rows of the screen, without blanks at their ends.
    pub fn screen(&self) -> String {
        let rows = self.look(|screen| {
            screen
                .rows(0, screen.size().1.get())
                .map(|row| row.trim_end().to_owned())
                .collect::<Vec<_>>()
        });
        rows.join("\n").trim_end().to_owned()
    }

    /// Whether qi-tui has painted, and is not in the middle of a frame.
    pub fn is_between_frames(&self) -> bool {
        let wire = self.wire();
        wire.rfind("\x1b[?2026l") > wire.rfind("\x1b[?2026h")
    }

    pub fn wire(&self) -> String {
        String::from_utf8_lossy(&self.emulator.lock().wire).into_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(
                started.elapsed() < PATIENCE,
                "gave up waiting for {what} on this screen:\n{screen}"
            );
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_for_prompt(&self) -> String {
        self.wait_until("the prompt", |screen| screen.lines().last() == Some(">"))
    }

    /// Enters a line at the REPL, and returns the screen once it holds `text` and the prompt is
    /// back.
    #[track_caller]
    pub fn ask(&self, line: &str, text: &str) -> String {
        self.enter(line);
        self.wait_until(text, |screen| screen.contains(text) && screen.lines().last() == Some(">"))
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.emulator
            .lock()
            .parser
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.master
            .as_ref()
            .unwrap()
            .resize(PtySize { rows, cols: columns, ..PtySize::default() })
            .unwrap();
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Whether the terminal echoes and reads by the line, as a shell expects to find it.
    pub fn is_cooked(&self) -> bool {
        use rustix::termios::{LocalModes, tcgetattr};
        tcgetattr(self.keyboard.as_ref().unwrap())
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON | LocalModes::ECHO)
    }

    /// What a dropped SSH connection does.
    pub fn hang_up(&mut self) {
        self.gone.store(true, Ordering::SeqCst);
        self.reader.take().unwrap().join().unwrap();
        self.keyboard = None;
        self.master = None;
    }

    /// The exit code, once the program has ended and its output is on the screen.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        wait_for("the program to end", || self.child.try_wait().unwrap().is_some());
        wait_for("its last output", || {
            self.reader.as_ref().is_none_or(|reader| reader.is_finished())
        });
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.gone.store(true, Ordering::SeqCst);
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(rustix::process::Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// A screen without what differs from run to run.
pub fn steady(world: &World, screen: &str) -> String {
    let rules = [(r"\d+(\.\d)?s\b", "[t]"), (r"[⠀-⣿]", "*"), (r", \[t\]\)", ")")];
    rules.iter().fold(world.redact(screen), |text, (pattern, with)| {
        regex::Regex::new(pattern).unwrap().replace_all(&text, *with).into_owned()
    })
}
