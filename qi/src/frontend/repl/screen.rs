//! What the REPL writes: lines that stay, and below them a small live area that is drawn over.
//!
//! The live area is hidden while an answer streams, so the answer costs little more than its own
//! bytes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use parking_lot::Mutex;

use super::draft::Draft;
use crate::base::text;
use crate::config::Environment;
use crate::frontend::terminal::keys::Input;
use crate::frontend::terminal::tty;
use crate::protocol::{Diff, LineKind, Preferences};

const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Faint,
    Accent,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn of_diff(kind: Option<LineKind>) -> Self {
        match kind {
            Some(LineKind::Added) => Self::Good,
            Some(LineKind::Removed) => Self::Bad,
            _ => Self::Faint,
        }
    }
}

pub struct Screen {
    /// Not even cursor movement is understood.
    pub is_dumb: bool,
    /// Colours and the live area go together: without them there are only plain lines.
    pub colours: bool,
    pub draft: Draft,
    /// The last lines of a running command.
    pub tail: Vec<String>,
    activity: Option<(String, Instant)>,
    spinner: Option<ProgressBar>,
    /// The live area as it is on screen.
    drawn: String,
    next_tick: Option<Instant>,
    mid_line: bool,
    /// Streamed text that waits for the end of its line, because the user is typing below it.
    waiting: String,
}

impl Screen {
    pub fn show_diff(&mut self, diff: &Diff) {
        for line in &diff.heading {
            self.say(Tone::Faint, line);
        }
        for (kind, line) in diff.body() {
            self.say(Tone::of_diff(kind), &line);
        }
    }

    pub fn new(env: &Environment, preferences: &Preferences) -> Self {
        let is_dumb = preferences.screen_reader
            || env.get("TERM") == Some("dumb")
            || env.get("ACCESSIBILITY_ENABLED") == Some("1");
        let colours = !is_dumb && env.get("NO_COLOR").is_none();
        Self {
            is_dumb,
            colours,
            draft: Default::default(),
            tail: Default::default(),
            activity: None,
            spinner: None,
            drawn: Default::default(),
            next_tick: None,
            mid_line: false,
            waiting: Default::default(),
        }
    }

    /// One column is left free, where some terminals would wrap.
    pub fn columns(&self) -> usize {
        tty::size().0.saturating_sub(1).max(1)
    }

    /// Makes untrusted text printable, and colours it.
    pub fn paint(&self, tone: Tone, text: &str) -> String {
        let code = match tone {
            Tone::Plain => "",
            Tone::Faint => "2",
            Tone::Accent => "36",
            Tone::Good => "32",
            Tone::Warning => "33",
            Tone::Bad => "31",
        };
        let text = text::printable(text);
        if code.is_empty() || !self.colours || text.is_empty() {
            text.into_owned()
        } else {
            format!("\x1b[{code}m{text}\x1b[m")
        }
    }

    pub fn say(&mut self, tone: Tone, text: &str) {
        self.line(&self.paint(tone, text));
    }

    /// Writes a whole line that is painted already.
    pub fn line(&mut self, painted: &str) {
        self.end_line();
        self.stream(&format!("{painted}\n"));
    }

    /// Writes painted text where the last left off.
    pub fn stream(&mut self, painted: &str) {
        self.waiting.push_str(painted);
        let typing = !self.draft.text().is_empty() && self.activity.is_some();
        let ready = match typing {
            true if self.colours => self.waiting.rfind('\n').map_or(0, |end| end + 1),
            true => 0,
            false => self.waiting.len(),
        };
        if ready > 0 {
            self.hide();
            let text: String = self.waiting.drain(..ready).collect();
            self.mid_line = !text.ends_with('\n');
            tty::write(&text);
            self.wake(if typing { Duration::ZERO } else { TICK });
        }
    }

    pub fn end_line(&mut self) {
        if if self.waiting.is_empty() { self.mid_line } else { !self.waiting.ends_with('\n') } {
            self.stream("\n");
        }
    }

    /// What the spinner says; `None` when there is no work.
    pub fn set_activity(&mut self, label: Option<String>) {
        let since = self.activity.take().map_or_else(Instant::now, |(_, since)| since);
        self.activity = label.map(|label| (label, since));
        if self.activity.is_none() {
            self.tail.clear();
            self.settle();
        } else if self.next_tick.is_none() {
            self.wake(TICK);
        }
    }

    fn wake(&mut self, after: Duration) {
        self.next_tick = (self.colours && self.activity.is_some() && !self.mid_line)
            .then(|| Instant::now() + after);
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.next_tick
    }

    /// Draws the live area.
    pub fn tick(&mut self) {
        self.wake(TICK);
        if self.next_tick.is_none() {
            return;
        }
        let Some((label, since)) = self.activity.as_ref() else { return };
        let columns = self.columns();
        let tail: String = self
            .tail
            .iter()
            .map(|line| self.paint(Tone::Faint, &text::clip(&format!("  {line}"), columns)) + "\n")
            .collect();
        let status = format!(
            "{} · {}s · ctrl+c stops",
            text::one_line(label, 40),
            since.elapsed().as_secs()
        );
        let message = self.paint(Tone::Faint, &text::clip(&status, columns.saturating_sub(2)));
        let mut typed = String::new();
        if !self.draft.text().is_empty() {
            let end: String = text::tail(self.draft.text(), 4 * columns)
                .replace('\n', "↵")
                .replace('\t', " ")
                .chars()
                .rev()
                .collect();
            typed = format!(
                "\n> {}",
                text::clip(&end, columns.saturating_sub(2)).chars().rev().collect::<String>()
            );
        }
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden())
                .with_style(style.tick_chars("⠋⠙⠸⠴⠦⠇ "))
        });
        // Each setter would draw a frame of its own, so only the last frame is sent.
        let canvas = Canvas::default();
        spinner.set_draw_target(ProgressDrawTarget::hidden());

        spinner.set_message(message);
        spinner.set_draw_target(ProgressDrawTarget::term_like(Box::new(canvas.clone())));
        spinner.tick();
        let frame = tail + &canvas.0.lock() + &typed;
        tty::write(&(self.erase() + &frame));
        self.drawn = frame;
    }

    /// What takes the live area off the screen, even if a narrower window has wrapped it since.
    fn erase(&mut self) -> String {
        let drawn = std::mem::take(&mut self.drawn);
        let columns = tty::size().0;
        match drawn
            .lines()
            .map(|line| console::measure_text_width(line).div_ceil(columns).max(1))
            .sum::<usize>()
        {
            0 => String::new(),
            1 => "\r\x1b[J".into(),
            rows => format!("\r\x1b[{}A\x1b[J", rows - 1),
        }
    }

    fn hide(&mut self) {
        tty::write(&self.erase());
    }

    /// Clears the live area and ends the line, for something else to use the terminal.
    pub fn settle(&mut self) {
        self.hide();
        let echo_is_open = !self.colours && self.mid_line && !self.draft.text().is_empty();
        let text =
            if echo_is_open { "\n" } else { "" }.to_owned() + &std::mem::take(&mut self.waiting);
        let is_open = if text.is_empty() { self.mid_line } else { !text.ends_with('\n') };
        tty::write(&(text + if is_open { "\n" } else { "" }));
        self.mid_line = false;
        self.next_tick = None;
    }

    pub fn resume(&mut self) {
        self.wake(TICK);
    }

    pub fn resized(&mut self) {
        self.wake(Duration::ZERO);
    }

    pub fn edit_draft(&mut self, input: &Input) {
        let was_empty = self.draft.text().is_empty();
        let echo = self.draft.edit(input);
        if was_empty && !echo.is_empty() {
            tty::write(
                &[if self.mid_line { "\n" } else { "" }, if self.colours { "" } else { "> " }]
                    .concat(),
            );
            self.mid_line = !self.colours;
        }
        if !self.colours {
            tty::write(&echo);
        }
        self.stream("");
        self.tick();
    }

    /// Takes the draft, and leaves a line that says what becomes of it.
    pub fn send_draft(&mut self, fate: &str) -> String {
        let text = self.draft.take();
        if !self.colours {
            tty::write("\n");
        }
        let note = if text.starts_with(['/', '!']) {
            format!("> {text}")
        } else {
            format!("{fate}: {text}")
        };
        self.waiting.insert_str(
            0,
            &(self.paint(Tone::Faint, &text::one_line(&note, self.columns())) + "\n"),
        );
        self.stream("");
        self.tick();
        text
    }
}

/// Collects one frame from indicatif, without the blanks that it pads a line with.
#[derive(Clone, Debug, Default)]
struct Canvas(Arc<Mutex<String>>);

impl TermLike for Canvas {
    fn width(&self) -> u16 {
        tty::size().0 as u16
    }

    fn height(&self) -> u16 {
        tty::size().1 as u16
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.0.lock().extend([line, "\n"]);
        Ok(())
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.lock().push_str(if text.trim().is_empty() { "" } else { text });
        Ok(())
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
