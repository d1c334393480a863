//! The implementations of [`Extension`](crate::engine::Extension). With nothing configured, none costs time or tokens.

pub mod python;
