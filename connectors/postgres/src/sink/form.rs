//! What a field's values mean, by its type and by Debezium's names for its logical types.

use std::sync::Arc;

use lockgate_schemas::{Schema, TimeUnit, Type};

use super::column_kind::Kind;

const MAX_NUMERIC_PRECISION: i32 = 1000;
/// Debezium gives an unbounded `varbit` a length far above this, Postgres's own limit.
const MAX_BIT_LENGTH: usize = 83_886_080;

#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    Bool,
    Int {
        bytes: u8,
    },
    Float4,
    Float8,
    /// Its precision and scale, if it has them.
    Decimal(Option<(i32, i32)>),
    /// A struct of a scale and the unscaled number's bytes.
    VariableDecimal,
    /// Text that the Postgres type of this name reads.
    Text(&'static str),
    /// A JSON object of strings, on its way to an `hstore`.
    JsonPairs,
    Bytes,
    /// Little-endian bytes.
    Bits {
        length: Option<usize>,
    },
    Date,
    Time(TimeUnit),
    Timestamp {
        unit: TimeUnit,
        utc: bool,
    },
    Duration(TimeUnit),
    Point,
    /// A line or a circle.
    Figure,
    /// A struct with well-known binary at this index and the SRID after it.
    Spatial {
        wkb: usize,
    },
    /// An array of floats, on its way to pgvector.
    Vector,
    SparseVector,
    Array(Box<Form>),
    /// Written as JSON.
    Nested(Arc<Schema>),
}

impl Form {
    pub fn of(schema: &Schema) -> Self {
        use TimeUnit::{Micros, Millis, Nanos};
        let wall_clock = |unit| Self::Timestamp { unit, utc: false };
        match (&schema.ty, debezium_name(schema)) {
            (Type::Int32, "time.Date") | (Type::Date, _) => Self::Date,
            (Type::Int32, "time.Time") => Self::Time(Millis),
            (Type::Int64, "time.MicroTime") => Self::Time(Micros),
            (Type::Int64, "time.NanoTime") => Self::Time(Nanos),
            (Type::Int64, "time.Timestamp") => wall_clock(Millis),
            (Type::Int64, "time.MicroTimestamp") => wall_clock(Micros),
            (Type::Int64, "time.NanoTimestamp") => wall_clock(Nanos),
            (Type::Int64, "time.MicroDuration") => Self::Duration(Micros),
            (Type::Int64, "time.NanoDuration") => Self::Duration(Nanos),
            (Type::String, "time.IsoDate") => Self::Text("date"),
            (Type::String, "time.IsoTime") => Self::Text("time"),
            (Type::String, "time.IsoTimestamp") => Self::Text("timestamp"),
            (Type::String, "time.ZonedTime") => Self::Text("timetz"),
            (Type::String, "time.ZonedTimestamp") => Self::Text("timestamptz"),
            (Type::String, "time.Interval") => Self::Text("interval"),
            (Type::String, "data.Json") | (Type::Json, _) => Self::Text("json"),
            (Type::String, "data.Uuid") | (Type::Uuid, _) => Self::Text("uuid"),
            (Type::String, "data.Xml") => Self::Text("xml"),
            (Type::String, "data.Tsvector") => Self::Text("tsvector"),
            (Type::Bytes, "data.Bits") => {
                let length = schema.parameter("length").and_then(|length| length.parse().ok());
                Self::Bits { length: length.filter(|length| (1..=MAX_BIT_LENGTH).contains(length)) }
            }
            (Type::Struct(_), "data.VariableScaleDecimal") => Self::VariableDecimal,
            (Type::Struct(_), "data.geometry.Point") => Self::Point,
            (Type::Bool, _) => Self::Bool,
            (Type::Int8 | Type::Int16, _) => Self::Int { bytes: 2 },
            (Type::Int32, _) => Self::Int { bytes: 4 },
            (Type::Int64, _) => Self::Int { bytes: 8 },
            (Type::Float32, _) => Self::Float4,
            (Type::Float64, _) => Self::Float8,
            (Type::String | Type::Enum(_), _) => Self::Text("text"),
            (Type::Bytes, _) => Self::Bytes,
            (Type::Decimal { precision, scale }, _) => {
                let size = precision.and_then(|precision| i32::try_from(precision).ok()).zip(*scale);
                Self::Decimal(size.filter(|size| (0..=size.0).contains(&size.1) && size.0 <= MAX_NUMERIC_PRECISION))
            }
            (Type::Time(unit), _) => Self::Time(*unit),
            (Type::Timestamp { unit, utc }, _) => Self::Timestamp { unit: *unit, utc: *utc },
            (Type::Array(element), _) => match Self::of(element) {
                Self::Array(_) | Self::Nested(_) => Self::Nested(Arc::new(schema.clone())),
                element => Self::Array(Box::new(element)),
            },
            (Type::Map { .. } | Type::Struct(_), _) => Self::Nested(Arc::new(schema.clone())),
        }
    }

    /// How to write a field into a column of that kind; otherwise, the way out.
    pub fn toward(schema: &Schema, kind: &Kind) -> Result<Self, String> {
        let form = Self::of(schema);
        let as_json = || Ok(Self::Nested(Arc::new(schema.clone())));
        let fits = match (&form, &schema.ty, kind) {
            (Self::Text("text" | "json"), _, Kind::Json) => true,
            (Self::VariableDecimal, _, Kind::Json) => true,
            (_, _, Kind::Json) => return as_json(),
            (Self::Text("json"), _, Kind::Hstore) => return Ok(Self::JsonPairs),
            (Self::Text(_), _, Kind::Bytea) => {
                return Err("capture it with binary.handling.mode=bytes, or make the column text".to_owned());
            }
            (Self::Text(_), ..) => true,
            (_, Type::Array(element), Kind::Array { element: inner, .. }) => {
                // An array of arrays goes to the same column type, with a further dimension.
                let is_dimension =
                    matches!(element.ty, Type::Array(_)) && !matches!(**inner, Kind::Array { .. } | Kind::Json);
                return Self::toward(element, if is_dimension { kind } else { inner })
                    .map(|form| Self::Array(form.into()));
            }
            (Self::Array(element), _, Kind::Other) if matches!(**element, Self::Float4 | Self::Float8) => {
                return Ok(Self::Vector);
            }
            (Self::Array(_) | Self::Nested(_), _, Kind::Text { .. }) => return as_json(),
            (_, Type::Map { .. }, Kind::Hstore) => true,
            (_, Type::Struct(_), Kind::Other) if let Some(wkb) = spatial_field(schema) => {
                return Ok(Self::Spatial { wkb });
            }
            (_, Type::Struct(_), Kind::Other) if debezium_name(schema).starts_with("data.geometry.") => {
                return Ok(Self::Figure);
            }
            (_, Type::Struct(_), Kind::Other) if debezium_name(schema) == "data.SparseDoubleVector" => {
                return Ok(Self::SparseVector);
            }
            (Self::Array(_) | Self::Nested(_), ..) => false,
            (Self::Date | Self::Time(_) | Self::Timestamp { .. } | Self::Duration(_), _, Kind::Int { .. }) => {
                return Ok(Self::Int { bytes: 8 });
            }
            (_, _, Kind::Text { .. } | Kind::Other) => true,
            (Self::Bool, ..) => matches!(kind, Kind::Bool | Kind::Bit { .. }) || kind.is_number(),
            (Self::Int { .. }, _, Kind::Bool | Kind::Enum) => true,
            (Self::Int { .. } | Self::Float4 | Self::Float8 | Self::Decimal(_) | Self::VariableDecimal, ..) => {
                kind.is_number()
            }
            (Self::Bytes, _, Kind::Bytea | Kind::Enum | Kind::Short { .. } | Kind::Array { .. })
            | (Self::Bits { .. }, _, Kind::Bit { .. })
            | (Self::Date | Self::Timestamp { .. }, _, Kind::Date | Kind::Timestamp { .. })
            | (Self::Time(_), _, Kind::Time { .. })
            | (Self::Time(_) | Self::Duration(_), _, Kind::Interval { .. })
            | (Self::Point, _, Kind::Point) => true,
            _ => false,
        };
        if fits { Ok(form) } else { Err(format!("make the column {}", form.column_type())) }
    }

    pub fn is_text(&self) -> bool {
        match self {
            Self::Array(element) => element.is_text(),
            _ => matches!(self, Self::Text(_)),
        }
    }

    /// Whether it holds a struct that is not one of Debezium's types.
    pub fn is_nested_struct(&self) -> bool {
        fn holds(schema: &Schema) -> bool {
            match &schema.ty {
                Type::Struct(_) => debezium_name(schema).is_empty(),
                Type::Array(inner) | Type::Map { value: inner, .. } => holds(inner),
                _ => false,
            }
        }
        matches!(self, Self::Nested(schema) if holds(schema))
    }

    /// The type of a new column. It needs no extension.
    pub fn column_type(&self) -> String {
        let name = match self {
            Self::Bool => "boolean",
            Self::Int { bytes: 2 } => "smallint",
            Self::Int { bytes: 4 } => "integer",
            Self::Int { .. } => "bigint",
            Self::Float4 => "real",
            Self::Float8 => "double precision",
            Self::Decimal(Some((precision @ 1..=MAX_NUMERIC_PRECISION, scale))) => {
                return format!("numeric({precision},{scale})");
            }
            Self::Decimal(_) | Self::VariableDecimal => "numeric",
            Self::Text(name) => name,
            Self::Bytes => "bytea",
            Self::Bits { length: Some(length) } => return format!("bit({length})"),
            Self::Bits { length: None } => "bit varying",
            Self::Date => "date",
            Self::Time(_) => "time",
            Self::Timestamp { utc: true, .. } => "timestamptz",
            Self::Timestamp { utc: false, .. } => "timestamp",
            Self::Duration(_) => "interval",
            Self::Point => "point",
            Self::Array(element) => return element.column_type() + "[]",
            Self::JsonPairs
            | Self::Figure
            | Self::Spatial { .. }
            | Self::Vector
            | Self::SparseVector
            | Self::Nested(_) => "jsonb",
        };
        name.to_owned()
    }

    /// The kind of a column of [`Self::column_type`].
    pub fn column_kind(&self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int { bytes } => Kind::Int { bytes: *bytes },
            Self::Float4 => Kind::Float4,
            Self::Float8 => Kind::Float8,
            Self::Decimal(size) => Kind::Numeric(*size),
            Self::Bits { length } => Kind::Bit { length: *length, varying: length.is_none() },
            Self::Array(element) => Kind::Array { element: Box::new(element.column_kind()), delimiter: b',' },
            _ => Kind::of(&self.column_type(), true, -1),
        }
    }
}

/// The end of one of Debezium's type names; empty for any other.
fn debezium_name(schema: &Schema) -> &str {
    schema.name.as_deref().and_then(|name| name.strip_prefix("io.debezium.")).unwrap_or_default()
}

fn spatial_field(schema: &Schema) -> Option<usize> {
    schema.field_index("wkb").filter(|_| debezium_name(schema).starts_with("data.geometry."))
}
