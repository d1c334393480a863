//! The process's own stdout and stderr.

use std::io::{self, IsTerminal, Write};

use crate::base::stdout::claimed;
use crate::base::text;

pub type Stdout = Box<dyn Write + Send>;

pub fn stdout() -> Stdout {
    claimed().map_or_else(|| Box::new(io::stdout()) as Stdout, |file| Box::new(file))
}

/// One line for a person, on stderr. If that is closed, there is nobody to tell.
pub fn complain(line: impl std::fmt::Display) {
    let _ =
        io::stderr().write_all(format!("{}\n", text::printable(&format!("{line:#}"))).as_bytes());
}

/// Writes `text` and a newline to stdout: exactly so to a pipe or file, and without escape
/// sequences to a terminal.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = stdout();
    let is_terminal = claimed().map_or_else(|| io::stdout().is_terminal(), IsTerminal::is_terminal);
    let text = if is_terminal { text::printable(text) } else { text.into() };
    stdout.write_all([&text, "\n"].concat().as_bytes())?;
    stdout.flush()
}
