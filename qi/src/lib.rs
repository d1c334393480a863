//! qi, a coding agent for the terminal. docs/architecture.md is the map.
//!
//! Imports point down this list and never up: `cli`, `frontend`, `extensions`, `engine`, `agent`, `context`, then
//! `session`, `tools` and `provider`, then `config`, and last the shared `event`, `message` and `base`.

pub mod agent;
pub mod base;
pub mod cli;
pub mod config;
pub mod context;
pub mod engine;
pub mod event;
pub mod extensions;
pub mod frontend;
pub mod message;
pub mod provider;
pub mod session;
pub mod tools;
