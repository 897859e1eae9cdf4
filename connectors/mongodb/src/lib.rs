//! The MongoDB source and sink.

pub mod connection;
pub mod source;
