//! qi is a coding agent: given a goal and a folder, it reads files, runs commands and edits code
//! until the job is done.
//!
//! This library runs the same engine as the `qi` command, inside your own program. A [`Builder`]
//! makes an engine and gives you a [`Connection`](protocol::Connection) to it. You send it each
//! [`Command`](protocol::Command), and you subscribe to get a [`Snapshot`](protocol::Snapshot) and
//! then every [`Event`](protocol::Event).
//!
//! ```
//! use qi::protocol::{Command, Event, Stop};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let home = tempfile::tempdir()?;
//! // A recording stands in for a model here. Name a real one with `--model`.
//! let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples/hello.recording.jsonl");
//! let qi = qi::Builder::new(folder.path())
//!     .agent_home(home.path())
//!     .flags(["--replay", recording])
//!     .connect()?;
//!
//! let events = qi.subscribe().events;
//! qi.send(Command::prompt("Say hello."));
//! let mut answer = String::new();
//! for envelope in events {
//!     match envelope.event {
//!         Event::AgentEnd(report) => answer = report.text,
//!         // A question holds the work up until it is answered. `None` declines it.
//!         Event::Ask(open) => qi.send(Command::Answer { question: open.id, answer: None }),
//!         Event::Quit { failure: Some(failure) } => return Err(failure.into()),
//!         Event::Done { stop, .. } => {
//!             assert_eq!(stop, Stop::Done);
//!             break;
//!         }
//!         _ => {}
//!     }
//! }
//! qi.close();
//! assert_eq!(answer, "Hello.");
//! # Ok(())
//! # }
//! ```
//!
//! The engine logs through [`tracing`](https://docs.rs/tracing). docs/architecture.md is the map of
//! the rest.

#![warn(missing_docs)]

// Imports point down this list and never up: `cli`, `frontend`, `extensions`, `engine`, `agent`,
// `context`, then `session`, `tools` and `provider`, then `policy` and `config`, and last the
// shared `protocol`, `message` and `base`.

mod agent;
#[doc(hidden)]
mod base;
#[doc(hidden)]
mod config;
#[doc(hidden)]
mod context;
#[doc(hidden)]
mod frontend;
#[doc(hidden)]
mod message;
mod policy;
pub mod protocol;
mod provider;
#[doc(hidden)]
mod session;
mod tools;

/// The engine is private to this module, so that a front end which names it does not compile.
#[doc(hidden)]
#[path = "."]
mod backend {
    pub mod cli;
    mod engine;
    mod extensions;
}

pub use self::backend::cli::Builder;

/// What qi's own executables and tests need beyond the API. Any of it may change in any release.
#[doc(hidden)]
pub mod internal;
