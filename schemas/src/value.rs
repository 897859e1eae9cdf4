use std::sync::Arc;

use bytes::Bytes;
use bytestring::ByteString;

use crate::{Bson, Decimal, Schema};

/// A value whose meaning comes from the [`Schema`] beside it; [`crate::Type`] says which variant
/// each type uses. Text and bytes share the buffer that they arrived in.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Value {
    #[default]
    Null,
    /// Not sent at all, such as a non-key column of a deleted row.
    Absent,
    /// A large value that an update left alone and the database did not send again.
    Unchanged,
    /// The database's text for a value that its column's [`crate::Type`] cannot hold, such as a
    /// two-dimensional array. It is an error only for an output that uses the column.
    Unfit(ByteString),
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    Text(ByteString),
    Bytes(Bytes),
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
    /// One value for each field of the schema, in its order.
    Record(Vec<Value>),
    /// A document or a part of one, which says its own type.
    Bson(Bson),
}

impl Value {
    /// `infinity` as a date or timestamp.
    pub const TIME_INFINITY: i64 = i64::MAX;
    /// `-infinity` as a date or timestamp.
    pub const TIME_NEGATIVE_INFINITY: i64 = i64::MIN;

    pub fn text(text: impl Into<ByteString>) -> Self {
        Self::Text(text.into())
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// A key or value as a converter read it. Schemaless JSON has no schema, and objects as maps.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Datum {
    pub schema: Option<Arc<Schema>>,
    pub value: Value,
}
