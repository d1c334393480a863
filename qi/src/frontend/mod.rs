//! Front ends turn input into commands and events into output. They hold no logic of their own, and
//! cannot name the engine: all that they have of it is the protocol.

pub mod acp;
pub mod headless;
mod json;
pub mod output;
mod progress;
pub mod repl;
pub mod rpc;
pub mod terminal;
