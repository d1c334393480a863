//! The implementations of [`Extension`](crate::backend::engine::Extension). With nothing
//! configured, none costs time or tokens.

pub mod hooks;
pub mod mcp;
pub mod python;
pub mod roles;
