//! The MongoDB source and sink.

pub mod connection;
mod mongo_kafka_options;
pub mod outbox;
pub mod sink;
pub mod source;
