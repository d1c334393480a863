//! qi-tui in a real pseudo-terminal.

mod completion;
mod editor;
#[cfg(feature = "python")]
mod extensions;
mod inline;
mod keybindings;
mod parity;
mod pickers;
mod questions;
mod queue;
mod scrolling;
mod terminal;
mod themes;
mod transcript;

use std::path::Path;

use regex::Regex;

use crate::pty::{Terminal, steady};
use crate::support::{Reply, World};

const SIZES: [(u16, u16); 2] = [(80, 24), (40, 12)];

/// Cargo names only this package's binaries, so qi-tui is found beside them.
fn program() -> String {
    let path = Path::new(env!("CARGO_BIN_EXE_qi")).with_file_name("qi-tui");
    assert!(path.exists(), "qi-tui is not built; run `cargo test --workspace`");
    path.to_str().unwrap().to_owned()
}

/// The project is `~/calc`, so that the footer is the same everywhere.
fn world() -> World {
    let mut world = crate::pty::world();
    world.work = world.root.join("home/calc");
    std::fs::create_dir(&world.work).unwrap();
    world
}

fn open(world: &World, args: &[&str], size: (u16, u16)) -> Terminal {
    let terminal = Terminal::start(world, &program(), args, size);
    terminal.wait_for("mock/");
    terminal.wait_until_idle();
    terminal
}

fn tui(world: &World) -> Terminal {
    open(world, &[], SIZES[0])
}

/// What a terminal with extended keys sends for a key such as `ctrl+shift+p`.
fn bytes_of(name: &str) -> String {
    let held = |modifier, bit| if name.contains(modifier) { bit } else { 0 };
    let modifiers = 1 + held("shift+", 1) + held("alt+", 2) + held("ctrl+", 4);
    let (code, last) = match name.rsplit('+').next().unwrap() {
        "up" => (1, 'A'),
        "down" => (1, 'B'),
        "right" => (1, 'C'),
        "left" => (1, 'D'),
        "end" => (1, 'F'),
        "home" => (1, 'H'),
        "delete" => (3, '~'),
        "pageup" => (5, '~'),
        "pagedown" => (6, '~'),
        "f2" => (12, '~'),
        "tab" => (9, 'u'),
        "enter" => (13, 'u'),
        "esc" => (27, 'u'),
        "backspace" => (127, 'u'),
        letter => (u32::from(letter.parse::<char>().unwrap()), 'u'),
    };
    format!("\x1b[{code};{modifiers}{last}")
}

/// What is between the last two rules: the editor, or whatever has its place.
fn input(screen: &str) -> String {
    let rows = screen.lines().rev().skip_while(|row| !row.starts_with('─')).skip(1);
    let mut rows: Vec<_> = rows.take_while(|row| !row.starts_with('─')).collect();
    rows.reverse();
    rows.join("\n").trim().to_owned()
}

impl Terminal {
    /// Presses each of the keys, which are named and set apart by spaces.
    fn press(&self, keys: &str) {
        self.send(&keys.split(' ').map(bytes_of).collect::<String>());
    }

    fn paste(&self, text: &str) {
        self.send(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// The first whole frame that fits.
    #[track_caller]
    fn frame(&self, what: &str, fits: impl Fn(&str) -> bool) -> String {
        self.wait_until(what, |screen| {
            fits(screen) && self.is_between_frames() && self.screen() == screen
        })
    }

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        self.frame(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn hides(&self, text: &str) -> String {
        self.frame(&format!("the end of {text}"), |screen| !screen.contains(text))
    }

    #[track_caller]
    fn drafts(&self, text: &str) -> String {
        self.frame(text, |screen| input(screen) == format!("› {text}").trim_end())
    }

    /// The run has said all it will; this waits for the spinner to go too, if it had time to
    /// appear.
    #[track_caller]
    fn wait_until_idle(&self) -> String {
        self.hides(" stops ─")
    }

    /// One exchange, which is over when the footer counts it. Each reply of the provider counts 100
    /// tokens in.
    #[track_caller]
    fn chat(&self, world: &World, prompt: &str, answer: &str) -> String {
        world.provider.play([Reply::say(answer)]);
        let total = 100 * (world.provider.requests().len() + 1);
        self.enter(prompt);
        self.shows(&format!("↑{total} "));
        self.wait_until_idle()
    }

    /// The cell at which `text` starts, on a row of narrow characters.
    fn cell_of(&self, text: &str) -> Option<vt100::Cell> {
        let screen = self.screen();
        let (row, before) =
            screen.lines().enumerate().find_map(|(at, row)| Some((at, row.split_once(text)?.0)))?;
        self.look(|screen| screen.cell(row as u16, before.chars().count() as u16).cloned())
    }
}

/// A screen for a snapshot. A slow machine shows the spinner and how long tools took, which moves
/// what is beside them.
fn picture(world: &World, screen: &str) -> String {
    let time = Regex::new(r", \[t\]$").unwrap();
    let gap = Regex::new("  +").unwrap();
    let screen = steady(world, screen);
    let rows = screen.lines().map(|row| match row.trim_start().chars().next() {
        Some('─') if row.contains(" stops ") => {
            "─".repeat(screen.lines().rfind(|row| row.starts_with('─')).unwrap().chars().count())
        }
        Some('●' | '✗' | '○') => gap.replace_all(&time.replace(row, ""), "  ").into_owned(),
        _ => row.to_owned(),
    });
    rows.collect::<Vec<_>>().join("\n")
}

/// The screens that `scene` goes through at each size, one below the other.
fn at_each_size(scene: impl Fn(&World, (u16, u16)) -> Vec<String>) -> String {
    let pictures = SIZES.iter().flat_map(|size| {
        let world = world();
        let screens = scene(&world, *size);
        screens
            .iter()
            .map(|screen| format!("== {}x{}\n{}\n", size.0, size.1, picture(&world, screen)))
            .collect::<Vec<_>>()
    });
    pictures.collect()
}
