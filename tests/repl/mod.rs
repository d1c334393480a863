//! The REPL, on a real pseudo-terminal.

mod chat;
mod commands;
mod dialogs;
mod terminal;
