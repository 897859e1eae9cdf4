//! Kafka Connect's file source and sink: one record a line.

mod location;
pub mod sink;
pub mod source;
