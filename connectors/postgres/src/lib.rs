//! The Postgres source and sink.

mod connection;
mod envelope;
mod replication;
pub mod sink;
pub mod source;
mod types;
