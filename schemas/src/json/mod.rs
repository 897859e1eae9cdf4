//! JSON: the format of Kafka's `JsonConverter`, and plain JSON for people.

mod decode;
mod encode;
mod jackson;
pub(crate) mod plain;
mod read_typed;
mod read_untyped;
mod schema;
pub(crate) mod text;

pub use decode::{Decoder, read_payload};
pub use encode::{Encoder, Options};
pub use plain::{describe_key, write_plain};
