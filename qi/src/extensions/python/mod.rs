//! Python extensions. Finding and installing them needs no Python in this process; running them does, so only an
//! executable whose `main` names [`host`] links it.

#[cfg(feature = "python")]
mod calls;
pub mod discovery;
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
use crate::engine::{Extension, Job};

pub trait Host: Extension {
    /// Runs `qi <name> …` if a loaded extension has registered it, and returns its exit code.
    fn run_subcommand(&self, job: &Job, name: &str, arguments: &[String]) -> Result<Option<u8>>;
}
