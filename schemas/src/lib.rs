//! The record and schema model, its codecs and its compatibility rules. No I/O.

pub mod avro;
pub mod calendar;
mod change;
mod decimal;
pub mod json;
mod schema;
mod value;

pub use bytes::Bytes;
pub use bytestring::ByteString;
pub use change::{Change, Op, Position, Row, SnapshotMark, Table};
pub use decimal::Decimal;
pub use schema::{Field, Schema, TimeUnit, Type};
pub use value::{Datum, Value};
