pub mod base;
pub mod config;
pub mod event;
pub mod message;
pub mod provider;
pub mod session;
pub mod tools;
