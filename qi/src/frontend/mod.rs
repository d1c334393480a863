//! Front ends turn input into commands and events into output. They hold no logic of their own.

pub mod acp;
pub mod describe;
pub mod headless;
pub mod json;
pub mod output;
mod progress;
pub mod repl;
pub mod terminal;

use std::sync::Arc;

use crate::base::Abort;
use crate::config::Config;
use crate::engine::{Extension, Input, SessionChoice};

/// What an interactive front end starts from.
pub struct Launch {
    pub config: Config,
    pub extensions: Vec<Arc<dyn Extension>>,
    /// Fired by a signal.
    pub closing: Abort,
    pub choice: SessionChoice,
    pub first: Option<Input>,
}
