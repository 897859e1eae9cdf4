//! The Postgres source and sink.

mod connection;
mod envelope;
pub mod outbox;
mod replication;
pub mod sink;
pub mod source;
mod types;
