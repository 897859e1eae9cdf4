//! The log: one interface over an embedded store and Kafka.
//!
//! Both keep records, source offsets, consumer offsets and the worker's state, and both commit a
//! source's records together with its offset.

mod embedded;
mod guard;
mod interface;
mod kafka;
mod search;
mod sqlite;
mod stale;
mod succession;

pub use common::{check_topic_name, now_ms};
pub use embedded::{EmbeddedOptions, open_embedded};
pub use interface::{HIDDEN_PREFIX, Log, StateEntries, Writer, WriterOptions};
pub use kafka::{CONNECT_STORES, KafkaOptions, Membership, Session, SharedState, Standing, open_kafka};
use lockgate_kafka_client::common;
pub use lockgate_kafka_client::{
    ClientOverrides, ConsumerGroup, Error, Offsets, ReadFrom, Reader, Record, RecordBuffer, RecordView, Result,
    TopicSpec, Watermarks, check_overrides,
};
pub use search::Search;
pub use stale::StaleKeys;
