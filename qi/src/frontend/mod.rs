//! Front ends turn input into commands and events into output. They hold no logic of their own.

pub mod describe;
pub mod headless;
pub mod json;
pub mod output;
mod progress;
