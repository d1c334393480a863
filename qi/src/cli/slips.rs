//! Command lines that were meant as a subcommand, and must not be sent to a model as a message.

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};

use super::args::Cli;
use crate::base::text;

/// Words that are subcommands of other programs, with what does the same here.
const FOREIGN_SUBCOMMANDS: &[(&str, &str)] = &[
    ("help", "--help"),
    ("version", "--version"),
    ("login", "auth login"),
    ("logout", "auth logout"),
    ("models", "--list-models"),
    ("resume", "--resume"),
    ("upgrade", "update"),
];

/// Refuses a message that looks like a subcommand, unless `-p` or `--mode` says that it is a
/// message.
pub fn refuse_mistyped_subcommand(cli: &Cli) -> Result<()> {
    if cli.print || cli.mode.is_some() {
        return Ok(());
    }
    let Some((first, rest)) = cli.message.split_first() else {
        return Ok(());
    };
    let command = Cli::command();
    let mut names =
        command.get_subcommands().flat_map(|known| known.get_name_and_visible_aliases());
    let meant = match names.find(|name| text::is_one_slip_from(first, name)) {
        Some(name) => {
            let words = ["qi", name].into_iter().chain(rest.iter().map(String::as_str));
            (rest.len() <= 1 || Cli::try_parse_from(words).is_ok()).then_some(name)
        }
        None => FOREIGN_SUBCOMMANDS
            .iter()
            .find(|(word, _)| word == first && rest.is_empty())
            .map(|(_, own)| *own),
    };
    match meant {
        Some(name) if name == first => {
            bail!(
                "the subcommand `{name}` must come before other options. To send it as a message, \
                 pass -p"
            )
        }
        Some(name) => {
            bail!(
                "there is no subcommand `{first}`. Did you mean `qi {name}`? To send it as a \
                 message, pass -p"
            )
        }
        None => Ok(()),
    }
}
