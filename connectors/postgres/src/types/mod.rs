//! Postgres's types, and the one decoder of their text that both snapshot and stream use.
//!
//! It reads only what a server writes under [`crate::connection::SESSION_SETUP`].

mod array;
mod catalog;
mod defaults;
mod masked;
mod temporal;

use std::sync::Arc;

use lockgate_schemas::{ByteString, Decimal, Schema, Table, TimeUnit, Type, Value};

pub(crate) use array::unquote;
pub(crate) use catalog::{Declared, TypeCatalog};
use masked::Masked;
pub(crate) use temporal::{MICROS_PER_DAY, clock, time_of_day, utc_offset};

/// What [`lockgate_schemas::Table::native`] holds.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NativeTable {
    pub columns: Vec<PgType>,
    pub declared: Vec<Declared>,
    /// The columns that `message.key.columns` names.
    pub message_key: Option<Vec<usize>>,
    /// By column: what the rows that are older than it hold, where the catalog still knows.
    pub missing_values: Vec<(usize, Value)>,
}

impl NativeTable {
    /// The columns of the raw topic's key.
    pub fn key_of<'a>(&'a self, table: &'a Table) -> &'a [usize] {
        self.message_key.as_deref().unwrap_or(&table.key)
    }
}

/// A column's type with its modifier. A domain is its base type.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PgType {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// With its precision and scale, if it declares them.
    Numeric(Option<(u32, i32)>),
    Money {
        scale: i32,
    },
    Bytea,
    Date,
    /// `digits` counts those after the seconds.
    Time {
        digits: u8,
    },
    Timestamp {
        digits: u8,
        utc: bool,
    },
    Uuid,
    Json,
    Enum(Arc<[String]>),
    Array {
        element: Arc<PgType>,
        delimiter: u8,
    },
    Text(Syntax),
    Masked(Arc<Masked>),
}

/// What the text of a type that stays text means, for the views that give it a form of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// Any text is a value, the empty one included.
    Characters,
    /// A network address, a built-in range or an ISBN.
    Notation,
    Other,
    Bits {
        max_length: i32,
    },
    TimeWithZone,
    Interval,
    Xml,
    TsVector,
    Point,
    Figure(Figure),
    Hstore,
    Ltree,
    Geometry,
    Geography,
    Vector,
    HalfVector,
    SparseVector,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Figure {
    Line,
    Segment,
    Box,
    Path,
    Polygon,
    Circle,
}

impl PgType {
    pub fn unknown() -> Self {
        Self::Text(Syntax::Other)
    }

    /// Whether nothing is known of it, or of its elements, but the text.
    pub fn is_unknown(&self) -> bool {
        match self {
            Self::Array { element, .. } => element.is_unknown(),
            _ => *self == Self::unknown(),
        }
    }

    /// Required; the caller knows whether the column is.
    pub fn schema(&self) -> Schema {
        Schema::new(match self {
            Self::Bool => Type::Bool,
            Self::Int16 => Type::Int16,
            Self::Int32 => Type::Int32,
            Self::Int64 => Type::Int64,
            Self::Float32 => Type::Float32,
            Self::Float64 => Type::Float64,
            Self::Numeric(declared) => Type::Decimal {
                precision: declared.map(|(precision, _)| precision),
                scale: declared.map(|(_, scale)| scale),
            },
            Self::Money { scale } => Type::Decimal { precision: Some(19), scale: Some(*scale) },
            Self::Bytea => Type::Bytes,
            Self::Date => Type::Date,
            Self::Time { .. } => Type::Time(TimeUnit::Micros),
            Self::Timestamp { utc, .. } => Type::Timestamp { unit: TimeUnit::Micros, utc: *utc },
            Self::Uuid => Type::Uuid,
            Self::Json => Type::Json,
            Self::Enum(labels) => Type::Enum(labels.to_vec()),
            Self::Array { element, .. } => Type::Array(Box::new(element.schema().optional())),
            Self::Masked(masked) if masked.inner == Self::Bytea => Type::Bytes,
            Self::Text(_) | Self::Masked(_) => Type::String,
        })
    }

    /// [`Value::Unfit`] where [`Self::schema`] cannot hold the value.
    #[inline]
    pub fn decode(&self, text: ByteString) -> Value {
        match self {
            // An enum's labels are not checked: one may have been added since the catalog was read.
            Self::Text(_) | Self::Uuid | Self::Json | Self::Enum(_) => Value::Text(text),
            Self::Array { element, delimiter } => {
                array::parse(&text, element, *delimiter).map_or(Value::Unfit(text), Value::Array)
            }
            Self::Masked(masked) => masked.decode(text),
            _ => self.parse(&text).unwrap_or(Value::Unfit(text)),
        }
    }

    /// Whether its values hold on to their text. The others can skip the cost of sharing a buffer.
    #[inline]
    pub fn keeps_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Uuid | Self::Json | Self::Enum(_) | Self::Array { .. } | Self::Masked(_))
    }

    /// `None` if it [`Self::keeps_text`], or the value is unfit: [`Self::decode`] is for those.
    #[inline]
    pub fn parse(&self, text: &str) -> Option<Value> {
        let bytes = text.as_bytes();
        match self {
            Self::Bool => match bytes {
                b"t" | b"true" => Some(Value::Bool(true)),
                b"f" | b"false" => Some(Value::Bool(false)),
                _ => None,
            },
            Self::Int16 => text.parse().ok().map(|number: i16| Value::Int(number.into())),
            Self::Int32 => text.parse().ok().map(|number: i32| Value::Int(number.into())),
            Self::Int64 => text.parse().ok().map(Value::Int),
            Self::Float32 => text.parse().ok().map(Value::Float),
            Self::Float64 => text.parse().ok().map(Value::Double),
            Self::Numeric(declared) => numeric(text, declared.map(|(_, scale)| scale)),
            Self::Money { scale } => money(bytes, *scale),
            Self::Bytea => hex::decode(bytes.strip_prefix(b"\\x")?).ok().map(|bytes| Value::Bytes(bytes.into())),
            Self::Date => temporal::date(bytes).map(Value::Int),
            Self::Time { .. } => temporal::time(bytes).map(Value::Int),
            Self::Timestamp { utc, .. } => temporal::timestamp(bytes, *utc).map(Value::Int),
            Self::Text(_) | Self::Uuid | Self::Json | Self::Enum(_) | Self::Array { .. } | Self::Masked(_) => None,
        }
    }
}

fn numeric(text: &str, scale: Option<i32>) -> Option<Value> {
    match text {
        "NaN" | "Infinity" | "-Infinity" => text.parse().ok().map(Value::Double),
        _ => match (Decimal::parse(text)?, scale) {
            (number, Some(scale)) if number.scale() != scale => number.rescale(scale).map(Value::Decimal),
            (number, _) => Some(Value::Decimal(number)),
        },
    }
}

/// The digits of `-$1,234.56` are the stored integer; only the database's locale knows its scale.
fn money(text: &[u8], scale: i32) -> Option<Value> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut digits = text.strip_prefix(b"$")?.iter().filter(|byte| !matches!(byte, b',' | b'.'));
    let units = digits.try_fold(0_i64, |sum, digit| {
        sum.checked_mul(10)?.checked_add(sign * i64::from(char::from(*digit).to_digit(10)?))
    })?;
    Some(Value::Decimal(Decimal::new(units, scale)))
}

#[cfg(test)]
mod tests;
