//! What qi's own executables and tests need beyond the API. None of it gives access to an engine.

pub use crate::backend::cli::args::Cli;
#[cfg(feature = "python")]
pub use crate::backend::cli::python_host;
pub use crate::backend::cli::{HookName, PYTHON_INTERPRETER, Parts, main};
pub use crate::base::ranking::rank;
pub use crate::base::{files, rpc, stable_hash, text};
pub use crate::config::{
    Api, Environment, Model, Paths, ReasoningReplay, Settings, Thinking, ThinkingFormat,
    ThinkingMode, catalog, document, settings,
};
pub use crate::context::{front_matter, manual};
pub use crate::frontend::output::print;
pub use crate::frontend::terminal;
pub use crate::message::Message;
pub use crate::session::{Entry, Label, Session, export, store};
