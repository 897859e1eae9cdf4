use std::fmt;

use lockgate_schemas::{Schema, TimeUnit, Type};

/// The static type of an expression. A value of any kind may also be null.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// Of a column whose table is not at hand, or of a mistake. It fits everywhere, and is never run.
    Unknown,
    /// Known only from each value, as in JSON.
    Dyn,
    /// Known only from each value, as in a document. Unlike [`Self::Dyn`], it may be a date.
    Bson,
    /// What `type(x)` gives: the name, as text.
    Type,
    /// Null, or no value at all.
    Null,
    Bool,
    Int,
    Double,
    Decimal,
    Text,
    Bytes,
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    /// Microseconds.
    Duration,
    List(Box<Kind>),
    Map(Box<Kind>, Box<Kind>),
    Record(Vec<(String, Kind)>),
}

impl Kind {
    /// What timestamps are computed in.
    pub const INSTANT: Self = Self::Timestamp(TimeUnit::Micros);

    pub fn of(schema: &Schema) -> Self {
        match &schema.ty {
            Type::Bool => Self::Bool,
            Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 => Self::Int,
            Type::Float32 | Type::Float64 => Self::Double,
            Type::String | Type::Uuid | Type::Json | Type::Enum(_) => Self::Text,
            Type::Bytes => Self::Bytes,
            Type::Decimal { .. } => Self::Decimal,
            Type::Date => Self::Date,
            Type::Time(unit) => Self::Time(*unit),
            Type::Timestamp { unit, .. } => Self::Timestamp(*unit),
            Type::Array(element) => Self::of(element).list(),
            Type::Map { key, value } => Self::Map(Box::new(Self::of(key)), Box::new(Self::of(value))),
            Type::Struct(fields) => {
                Self::Record(fields.iter().map(|field| (field.name.clone(), Self::of(&field.schema))).collect())
            }
        }
    }

    pub fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Double | Self::Decimal)
    }

    pub fn is_instant(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_))
    }

    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Null | Self::Type | Self::List(_) | Self::Map(..) | Self::Record(_))
    }

    /// Whether its values mean the same without it, and so can pass for [`Kind::Dyn`]. A timestamp
    /// would be mistaken for an integer.
    pub fn is_self_describing(&self) -> bool {
        match self {
            Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::Duration | Self::Record(_) | Self::Type => false,
            Self::List(element) => element.is_self_describing(),
            Self::Map(key, value) => key.is_self_describing() && value.is_self_describing(),
            _ => true,
        }
    }

    /// Whether it, or any kind inside it, passes `test`.
    fn contains(&self, test: fn(&Self) -> bool) -> bool {
        match self {
            Self::List(element) => element.contains(test),
            Self::Map(key, value) => key.contains(test) || value.contains(test),
            Self::Record(fields) => fields.iter().any(|(_, kind)| kind.contains(test)),
            _ => test(self),
        }
    }

    pub fn holds_bson(&self) -> bool {
        self.contains(|kind| *kind == Self::Bson)
    }

    /// Whether a document could hold its values.
    pub fn fits_bson(&self) -> bool {
        !self.contains(|kind| matches!(kind, Self::Time(_) | Self::Duration | Self::Type))
    }

    /// The kind that holds the values of both, once they are widened.
    pub fn join(&self, other: &Self) -> Option<Self> {
        self.join_as_is(other).or_else(|| match (self, other) {
            (Self::Int, wider) | (wider, Self::Int) if wider.is_number() => Some(wider.clone()),
            (left, right) if left.is_number() && right.is_number() => Some(Self::Dyn),
            (Self::Time(left), Self::Time(right)) => Some(Self::Time(*left.max(right))),
            (Self::Timestamp(left), Self::Timestamp(right)) => Some(Self::Timestamp(*left.max(right))),
            (left, right) if left.is_instant() && right.is_instant() => Some(Self::INSTANT),
            _ if self.holds_bson() || other.holds_bson() => {
                (self.fits_bson() && other.fits_bson()).then_some(Self::Bson)
            }
            _ => None,
        })
    }

    /// The kind that holds the values of both as they are.
    pub fn join_as_is(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Some(Self::Unknown),
            (Self::Null, kind) | (kind, Self::Null) => Some(kind.clone()),
            (Self::Bson, kind) | (kind, Self::Bson) => kind.is_self_describing().then_some(Self::Bson),
            (Self::Dyn, kind) | (kind, Self::Dyn) => kind.is_self_describing().then_some(Self::Dyn),
            (Self::List(left), Self::List(right)) => left.join_as_is(right).map(Self::list),
            (Self::Map(left_key, left), Self::Map(right_key, right)) => {
                Some(Self::Map(Box::new(left_key.join_as_is(right_key)?), Box::new(left.join_as_is(right)?)))
            }
            (Self::Record(left), Self::Record(right)) if left.len() == right.len() => {
                let fields = left.iter().zip(right).map(|((name, left), (other_name, right))| {
                    Some((name.clone(), left.join_as_is(right).filter(|_| name == other_name)?))
                });
                fields.collect::<Option<_>>().map(Self::Record)
            }
            _ => (self == other).then(|| self.clone()),
        }
    }

    pub fn size(&self) -> usize {
        1 + match self {
            Self::List(element) => element.size(),
            Self::Map(key, value) => key.size() + value.size(),
            Self::Record(fields) => fields.iter().map(|(_, kind)| kind.size()).sum(),
            _ => 0,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Unknown | Self::Dyn | Self::Bson => "dyn",
            Self::Type => "type",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Double => "double",
            Self::Decimal => "decimal",
            Self::Text => "string",
            Self::Bytes => "bytes",
            Self::Date => "date",
            Self::Time(_) => "time",
            Self::Timestamp(_) => "timestamp",
            Self::Duration => "duration",
            Self::Record(_) => "record",
            Self::List(element) => return write!(out, "list<{element}>"),
            Self::Map(key, value) => return write!(out, "map<{key}, {value}>"),
        })
    }
}
