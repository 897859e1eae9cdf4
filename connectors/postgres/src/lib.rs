//! The Postgres source and sink.

mod connection;
mod envelope;
pub mod outbox;
#[cfg(feature = "queue")]
pub mod queue;
mod replication;
pub mod sink;
pub mod source;
mod types;
