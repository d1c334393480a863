//! Python extensions. Finding and installing them needs no Python in this process; running them
//! does, so only an executable whose `main` names [`host`] links it.

#[cfg(feature = "python")]
mod calls;
pub mod discovery;
#[cfg(feature = "python")]
mod hooks;
#[cfg(feature = "python")]
mod interpreter;
#[cfg(feature = "python")]
mod link;
#[cfg(feature = "python")]
mod loader;
pub mod packages;
#[cfg(feature = "python")]
mod registration;
#[cfg(feature = "python")]
mod session_calls;
pub mod site;
#[cfg(feature = "python")]
mod views;

use anyhow::Result;

#[cfg(feature = "python")]
pub use self::loader::host;
use crate::backend::engine::{Extension, Job};

pub trait Host: Extension {
    /// Runs `qi <name> …` if a loaded extension has registered it, and returns its exit code.
    fn run_subcommand(&self, job: &Job, name: &str, arguments: &[String]) -> Result<Option<u8>>;
}

#[cfg(feature = "python")]
#[derive(Debug, thiserror::Error)]
#[error("its dependencies are not installed; run `qi sync`")]
struct MissingDependencies;

/// An extension did not load.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    message: String,
    /// Whether `qi sync` would cure it.
    pub needs_sync: bool,
}

/// The Python host of an executable that links one. Its field is private, so that it opens no way
/// to the engine.
pub struct Linked(pub(in crate::backend) std::sync::Arc<dyn Host>);
