//! `--mode acp`, driven over stdio as an editor would.

mod client;
mod options;
mod permissions;
mod prompts;
mod protocol;
#[cfg(feature = "python")]
mod python;
mod servers;
mod sessions;
mod stopping;
mod tools;
