//! Getting rows onto the terminal, sending only what changed.

use std::io::{self, BufWriter, Stdout, Write};

use crossterm::style::{ContentStyle, PrintStyledContent};
use crossterm::{cursor, queue, terminal};
use qi::internal::terminal::tty;
use ratatui::backend::{Backend, CrosstermBackend, IntoCrossterm};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::wrap::{Row, clip};

/// Bracketed paste, and the two ways of telling Shift+Enter from Enter.
const INLINE: (&str, &str) =
    ("\x1b[?2004h\x1b[>4;1m\x1b[>1u", "\x1b[<u\x1b[>4m\x1b[?2004l\x1b[m\x1b[?25h");
/// The alternate screen, and the wheel.
const FULLSCREEN: (&str, &str) =
    ("\x1b[?1049h\x1b[?1000h\x1b[?1006h", "\x1b[?1006l\x1b[?1000l\x1b[?1049l");

pub struct Frame {
    /// For inline mode: rows to leave in the scrollback, above the rest.
    pub finished: Vec<Row>,
    pub rows: Vec<Row>,
    pub cursor: Option<(usize, usize)>,
}

pub struct Painter {
    pub is_inline: bool,
    backend: CrosstermBackend<BufWriter<Stdout>>,
    /// What is on the screen: cells in fullscreen, rows inline.
    cells: Buffer,
    rows: Vec<Row>,
    cursor: Option<(usize, usize)>,
}

impl Painter {
    pub fn take_terminal(is_inline: bool) -> io::Result<(Self, tty::Guard)> {
        let screen = if is_inline { ("", "") } else { FULLSCREEN };
        let guard = tty::take(&[screen.0, INLINE.0].concat(), &[INLINE.1, screen.1].concat())?;
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        Ok((
            Self { is_inline, backend, cells: Buffer::default(), rows: Vec::new(), cursor: None },
            guard,
        ))
    }

    /// Takes the live rows away, before the terminal is used for something else. The next frame is
    /// drawn whole.
    pub fn clear(&mut self) {
        if self.is_inline && !self.rows.is_empty() {
            let columns = tty::size().0;
            let (column, row) = self.cursor.unwrap_or((0, self.rows.len() - 1));
            // A window that has narrowed has wrapped what was there.
            let above: usize = self.rows[..row]
                .iter()
                .map(|row| row.width().div_ceil(columns).max(1))
                .sum::<usize>()
                + column / columns;
            let up = if above == 0 { String::new() } else { format!("\x1b[{above}A") };
            // Erasing from the top left corner would have tmux keep the screen in its history, so
            // go one cell in.
            tty::write(&format!("\r{up}\x1b[2K\x1b[C\x1b[J\r"));
        }
        self.cells = Buffer::default();
        self.rows = Vec::new();
        self.cursor = None;
    }

    pub fn paint(&mut self, frame: Frame, size: (usize, usize)) -> io::Result<()> {
        if self.is_inline {
            self.paint_inline(frame, size.0)
        } else {
            self.paint_fullscreen(&frame, size)
        }?;
        Write::flush(&mut self.backend)
    }

    fn paint_fullscreen(
        &mut self,
        frame: &Frame,
        (columns, rows): (usize, usize),
    ) -> io::Result<()> {
        let mut cells = Buffer::empty(Rect::new(0, 0, columns as u16, rows as u16));
        for (row, y) in frame.rows.iter().zip(0..rows as u16) {
            cells.set_line(0, y, row, columns as u16);
        }
        if cells == self.cells && frame.cursor == self.cursor {
            return Ok(());
        }
        queue!(self.backend, terminal::BeginSynchronizedUpdate, cursor::Hide)?;
        if cells.area != self.cells.area {
            queue!(self.backend, terminal::Clear(terminal::ClearType::All))?;
            self.cells = Buffer::empty(cells.area);
        }
        self.backend.draw(self.cells.diff(&cells).into_iter())?;
        if let Some((column, row)) = frame.cursor {
            queue!(self.backend, cursor::MoveTo(column as u16, row as u16), cursor::Show)?;
        }
        self.cells = cells;
        self.cursor = frame.cursor;
        queue!(self.backend, terminal::EndSynchronizedUpdate)
    }

    /// ratatui's own inline viewport has one height for good, and asks the terminal where its
    /// cursor is.
    fn paint_inline(&mut self, frame: Frame, columns: usize) -> io::Result<()> {
        if frame.finished.is_empty() && frame.rows == self.rows && frame.cursor == self.cursor {
            return Ok(());
        }
        let out = &mut self.backend;
        let up = |out: &mut CrosstermBackend<_>, rows: usize| {
            if rows > 0 { queue!(out, cursor::MoveUp(rows as u16)) } else { Ok(()) }
        };
        queue!(out, terminal::BeginSynchronizedUpdate, cursor::Hide)?;
        up(out, self.cursor.map_or(self.rows.len().saturating_sub(1), |(_, row)| row))?;
        let count = frame.finished.len() + frame.rows.len();
        for (at, row) in frame.finished.iter().chain(&frame.rows).enumerate() {
            out.write_all(if at == 0 { b"\r" } else { b"\r\n" })?;
            if at + 1 == count && self.rows.len() > count {
                queue!(out, terminal::Clear(terminal::ClearType::FromCursorDown))?;
            } else if self.rows.get(at) == Some(row) {
                continue;
            }
            queue!(out, terminal::Clear(terminal::ClearType::CurrentLine))?;
            for span in clip(row.spans.clone(), columns).spans {
                let style: ContentStyle = span.style.into_crossterm();
                queue!(out, PrintStyledContent(style.apply(span.content)))?;
            }
        }
        if let Some((column, row)) = frame.cursor {
            up(out, frame.rows.len().saturating_sub(row + 1))?;
            queue!(out, cursor::MoveToColumn(column as u16), cursor::Show)?;
        }
        self.rows = frame.rows;
        self.cursor = frame.cursor;
        queue!(out, terminal::EndSynchronizedUpdate)
    }
}
