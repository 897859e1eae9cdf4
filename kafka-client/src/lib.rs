//! Lockgate's Kafka client, on librdkafka: the Java clients' settings, security, admin requests, a producer and a
//! reader. The worker's log and the connectors for other clusters are both built on it.

pub mod admin;
mod brokers;
pub mod client;
pub mod common;
pub mod failure;
mod groups;
pub mod lane;
mod lingering;
mod model;
mod oauth;
mod overrides;
pub mod polling;
pub mod producer;
pub mod reader;
mod records;
mod security;
pub mod sender;
pub mod settings;
#[cfg(feature = "rusqlite")]
mod sqlite;
mod stores;
mod tokens;
mod translation;

pub use brokers::{Brokers, KAFKAS_OWN_TOPICS};
use common::now_ms;
pub use model::{ClientOverrides, ConsumerGroup, Error, Offsets, ReadFrom, Reader, Result, TopicSpec, Watermarks};
pub use oauth::{ENDPOINT_SETTING, is_file};
pub use overrides::check_overrides;
pub use records::{Record, RecordBuffer, RecordView};
