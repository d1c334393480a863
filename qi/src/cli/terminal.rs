//! Plain questions for subcommands, on stderr and stdin. A pipe can answer them too.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use crate::frontend::output::complain;

pub fn ask(question: &str, default: &str) -> Result<String> {
    let hint = if default.is_empty() { String::new() } else { format!(" [{default}]") };
    write!(io::stderr(), "{question}{hint}: ")?;
    let mut line = String::new();
    ensure!(
        io::stdin().read_line(&mut line)? > 0,
        "the input ended before `{question}` was answered; see `qi init --help`"
    );
    Ok(if line.trim().is_empty() { default } else { line.trim() }.to_owned())
}

/// Reads a key without showing it.
pub fn ask_secret(question: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        return Ok(line.trim_start_matches('\u{feff}').trim().to_owned());
    }
    write!(io::stderr(), "{question} (not shown): ")?;
    Ok(console::Term::stderr().read_secure_line()?.trim().to_owned())
}

/// Takes a number from the list, or any name.
pub fn choose(question: &str, options: &[String], default: &str) -> Result<String> {
    for (number, option) in (1..).zip(options) {
        complain(format_args!("{number:>3}  {option}"));
    }
    let answer = ask(question, default)?;
    Ok(answer
        .parse::<usize>()
        .ok()
        .and_then(|number| options.get(number.checked_sub(1)?).cloned())
        .unwrap_or(answer))
}

/// Rows with aligned columns.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
