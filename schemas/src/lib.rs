//! The record and schema model, its codecs and its compatibility rules. No I/O.

pub mod avro;
pub mod bson;
pub mod calendar;
mod change;
mod connect;
mod decimal;
mod error;
mod exact;
pub mod java;
pub mod json;
mod nearest;
mod schema;
pub mod utf8;
mod value;

pub use self::bson::Bson;
pub use avro::AvroSchema;
pub use bytes::Bytes;
pub use bytestring::ByteString;
pub use change::{Change, Op, Position, Row, SnapshotMark, Table};
pub use decimal::Decimal;
pub use error::{Located, SchemaError, ValueError, clip_to};
pub use nearest::nearest;
pub use schema::{Field, Schema, TimeUnit, Type};
pub use value::{Datum, Value};
