//! The log: one interface over an embedded store and Kafka.
//!
//! Both keep records, source offsets, consumer offsets and the worker's state, and both commit a
//! source's records together with its offset.

mod common;
mod embedded;
mod guard;
mod interface;
mod kafka;
mod records;
mod search;
mod sqlite;
mod stale;
mod succession;

pub use common::{check_topic_name, now_ms};
pub use embedded::{EmbeddedOptions, open_embedded};
pub use interface::{
    ClientOverrides, ConsumerGroup, Error, Log, Offsets, ReadFrom, Reader, Result, TopicSpec, Watermarks, Writer,
    WriterOptions,
};
pub use kafka::{
    CONNECT_STORES, KafkaOptions, Membership, Session, SharedState, Standing, check_overrides, open_kafka,
};
pub use records::{Record, RecordBuffer, RecordView};
pub use search::Search;
pub use stale::StaleKeys;
