pub mod base;
pub mod config;
pub mod context;
pub mod event;
pub mod message;
pub mod provider;
pub mod session;
pub mod tools;
