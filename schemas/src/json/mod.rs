//! JSON: Kafka Connect's converter format, and plain JSON for people.

pub(crate) mod plain;
pub(crate) mod text;

pub use plain::{describe_key, write_plain};
pub(crate) use text::non_finite;
