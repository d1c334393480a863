//! The real binaries, over real HTTP, against a scripted provider. One test binary keeps linking
//! short.
#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod acp;
mod bridge;
#[cfg(feature = "python")]
mod extensions;
mod headless;
mod log;
mod manual;
mod mcp;
mod providers;
mod pty;
mod reliability;
mod repl;
mod roles;
mod rpc;
mod safety;
mod scenarios;
mod sessions;
mod support;
mod tui;
mod unattended;
