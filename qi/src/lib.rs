pub mod base;
pub mod event;
pub mod message;
