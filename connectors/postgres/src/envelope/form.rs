//! Debezium's form for each Postgres type.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use lockgate_debezium::envelope::{enum_schema, semantic, structure};
use lockgate_schemas::{Bytes, Decimal, Schema, TimeUnit, Type, Value};

use super::options::{BinaryMode, DecimalMode, TimeMode, ViewOptions};
use super::temporal::{self, Strings};
use super::{plane, textual};
use crate::types::{Figure, PgType, Syntax};

pub(super) const UUID: &str = "io.debezium.data.Uuid";

/// Why a form cannot hold a value, and what can.
pub(super) type Refusal = &'static str;

const UNREADABLE: Refusal = "is not in the form that its type writes";

/// How the database's own value becomes the envelope's.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Form {
    Same,
    Array(Box<Form>),
    Decimal {
        scale: i32,
    },
    VariableScaleDecimal,
    DecimalAsDouble,
    DecimalAsText,
    Encoded(BinaryMode),
    /// The bytes of a type's text.
    TextAsBytes(BinaryMode),
    Days,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    IsoDate,
    IsoTime,
    /// With this many digits after the seconds; with 0, as many as it takes.
    IsoTimestamp {
        digits: u8,
    },
    /// Read from the type's text.
    Parsed(Parser),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Parser {
    Bit,
    Bits,
    ZonedTime,
    IntervalAsMicros,
    IntervalAsText,
    HstoreAsJson,
    HstoreAsMap,
    Point,
    Figure(Figure),
    Geometry,
    Geography,
    Vector,
    HalfVector,
    SparseVector,
}

pub(super) fn documented(schema: Schema, doc: &str) -> Schema {
    Schema { doc: Some(doc.to_owned()), ..schema }
}

pub(super) fn map(key: Type, value: Schema) -> Schema {
    Schema::new(Type::Map { key: Box::new(Schema::new(key)), value: Box::new(value) })
}

impl Form {
    /// The form of `ty` under `options`, and the schema of what it yields.
    pub fn of(ty: &PgType, options: &ViewOptions) -> (Self, Schema) {
        match ty {
            PgType::Bool | PgType::Int16 | PgType::Int32 | PgType::Int64 | PgType::Float32 | PgType::Float64 => {
                (Self::Same, ty.schema())
            }
            PgType::Numeric(declared) => {
                Self::of_decimal(declared.map(|(precision, scale)| (Some(precision), scale)), options.decimals)
            }
            PgType::Money { scale } => {
                Self::of_decimal(Some((None, options.money_digits.unwrap_or(*scale))), options.decimals)
            }
            PgType::Bytea if options.binaries == BinaryMode::Bytes => (Self::Same, ty.schema()),
            PgType::Bytea => (Self::Encoded(options.binaries), Schema::new(Type::String)),
            PgType::Date => match options.times {
                TimeMode::Connect => (Self::Days, ty.schema()),
                TimeMode::IsoString => (Self::IsoDate, semantic(Type::String, "time.IsoDate")),
                _ => (Self::Days, semantic(Type::Int32, "time.Date")),
            },
            PgType::Time { digits } => Self::of_time(*digits, options.times),
            PgType::Timestamp { digits, utc: false } => Self::of_timestamp(*digits, options.times),
            PgType::Timestamp { digits, utc: true } => {
                (Self::IsoTimestamp { digits: *digits }, semantic(Type::String, "time.ZonedTimestamp"))
            }
            PgType::Uuid => (Self::Same, Schema::new(Type::String).named(UUID).with_version(1)),
            PgType::Json => (Self::Same, semantic(Type::String, "data.Json")),
            PgType::Enum(labels) => (Self::Same, enum_schema(&labels.join(","))),
            PgType::Array { element, .. } => {
                let (form, schema) = Self::of(element, options);
                let form = if form == Self::Same { form } else { Self::Array(Box::new(form)) };
                (form, Schema::new(Type::Array(Box::new(schema.optional()))))
            }
            PgType::Masked(masked) => Self::of(&masked.inner, options),
            PgType::Text(Syntax::Other) if options.unknown_types == Some(true) => {
                (Self::TextAsBytes(options.binaries), Self::of(&PgType::Bytea, options).1)
            }
            PgType::Text(syntax) => Self::of_text(*syntax, options),
        }
    }

    fn of_decimal(declared: Option<(Option<u32>, i32)>, mode: DecimalMode) -> (Self, Schema) {
        match (mode, declared) {
            (DecimalMode::Double, _) => (Self::DecimalAsDouble, Schema::new(Type::Float64)),
            (DecimalMode::String, _) => (Self::DecimalAsText, Schema::new(Type::String)),
            (DecimalMode::Precise, None) => {
                let fields = structure([("scale", Schema::new(Type::Int32)), ("value", Schema::new(Type::Bytes))]);
                let schema = documented(semantic(fields, "data.VariableScaleDecimal"), "Variable scaled decimal");
                (Self::VariableScaleDecimal, schema)
            }
            // Avro allows only a scale from 0 to the precision, so other numerics are widened.
            (DecimalMode::Precise, Some((precision, declared_scale))) => {
                let scale = declared_scale.max(0);
                let precision = precision.map(|digits| (digits + declared_scale.abs_diff(scale)).max(scale as u32));
                (Self::Decimal { scale }, Schema::new(Type::Decimal { precision, scale: Some(scale) }))
            }
        }
    }

    fn of_time(digits: u8, mode: TimeMode) -> (Self, Schema) {
        match mode {
            TimeMode::Adaptive if digits <= 3 => (Self::Time(TimeUnit::Millis), semantic(Type::Int32, "time.Time")),
            TimeMode::Connect => (Self::Time(TimeUnit::Millis), Schema::new(Type::Time(TimeUnit::Millis))),
            TimeMode::Nanoseconds => (Self::Time(TimeUnit::Nanos), semantic(Type::Int64, "time.NanoTime")),
            TimeMode::IsoString => (Self::IsoTime, semantic(Type::String, "time.IsoTime")),
            _ => (Self::Same, semantic(Type::Int64, "time.MicroTime")),
        }
    }

    fn of_timestamp(digits: u8, mode: TimeMode) -> (Self, Schema) {
        let counted = |unit, name| (Self::Timestamp(unit), semantic(Type::Int64, name));
        match mode {
            TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds if digits <= 3 => {
                counted(TimeUnit::Millis, "time.Timestamp")
            }
            TimeMode::Connect => {
                let unit = TimeUnit::Millis;
                (Self::Timestamp(unit), Schema::new(Type::Timestamp { unit, utc: true }))
            }
            TimeMode::Nanoseconds => counted(TimeUnit::Nanos, "time.NanoTimestamp"),
            TimeMode::IsoString => (Self::IsoTimestamp { digits: 0 }, semantic(Type::String, "time.IsoTimestamp")),
            _ => counted(TimeUnit::Micros, "time.MicroTimestamp"),
        }
    }

    fn of_text(syntax: Syntax, options: &ViewOptions) -> (Self, Schema) {
        let plain = Schema::new;
        let (parser, schema) = match syntax {
            Syntax::Characters | Syntax::Notation | Syntax::Other => return (Self::Same, plain(Type::String)),
            Syntax::Xml => return (Self::Same, semantic(Type::String, "data.Xml")),
            Syntax::TsVector => return (Self::Same, semantic(Type::String, "data.Tsvector")),
            Syntax::Ltree => return (Self::Same, semantic(Type::String, "data.Ltree")),
            Syntax::Bits { max_length: 1 } => (Parser::Bit, plain(Type::Bool)),
            Syntax::Bits { max_length } => {
                (Parser::Bits, semantic(Type::Bytes, "data.Bits").with_parameter("length", max_length))
            }
            Syntax::TimeWithZone => (Parser::ZonedTime, semantic(Type::String, "time.ZonedTime")),
            Syntax::Interval if options.intervals_as_text => {
                (Parser::IntervalAsText, semantic(Type::String, "time.Interval"))
            }
            Syntax::Interval => (Parser::IntervalAsMicros, semantic(Type::Int64, "time.MicroDuration")),
            Syntax::Hstore if options.hstores_as_maps => {
                (Parser::HstoreAsMap, map(Type::String, plain(Type::String).optional()))
            }
            Syntax::Hstore => (Parser::HstoreAsJson, semantic(Type::String, "data.Json")),
            Syntax::Point => (Parser::Point, plane::point_schema()),
            Syntax::Figure(figure) => (Parser::Figure(figure), plane::schema(figure)),
            Syntax::Geometry => (Parser::Geometry, plane::geometry_schema()),
            Syntax::Geography => {
                let fields = structure([("wkb", plain(Type::Bytes)), ("srid", plain(Type::Int32).optional())]);
                (Parser::Geography, documented(semantic(fields, "data.geometry.Geography"), "Geography"))
            }
            Syntax::Vector => {
                (Parser::Vector, semantic(Type::Array(Box::new(plain(Type::Float64))), "data.DoubleVector"))
            }
            Syntax::HalfVector => {
                (Parser::HalfVector, semantic(Type::Array(Box::new(plain(Type::Float32))), "data.FloatVector"))
            }
            Syntax::SparseVector => {
                let fields =
                    structure([("dimensions", plain(Type::Int16)), ("vector", map(Type::Int16, plain(Type::Float64)))]);
                (Parser::SparseVector, documented(semantic(fields, "data.SparseDoubleVector"), "Sparse double vector"))
            }
        };
        (Self::Parsed(parser), schema)
    }

    /// In place. Null stays null.
    #[inline]
    pub fn convert(&self, value: &mut Value, strings: &mut Strings) -> Result<(), Refusal> {
        match (self, &mut *value) {
            (Self::Same, _) | (_, Value::Null) => {}
            (Self::Decimal { scale }, Value::Decimal(number)) if number.scale() == *scale => {}
            (Self::Days, Value::Int(days)) => *days = temporal::days(*days),
            (Self::Time(unit), Value::Int(micros)) => *micros = temporal::time(*micros, *unit),
            (Self::Timestamp(unit), Value::Int(micros)) => *micros = temporal::timestamp(*micros, *unit)?,
            (Self::IsoTimestamp { digits }, Value::Int(micros)) => *value = strings.timestamp(*micros, *digits),
            _ => self.convert_uncommon(value, strings)?,
        }
        Ok(())
    }

    fn convert_uncommon(&self, value: &mut Value, strings: &mut Strings) -> Result<(), Refusal> {
        *value = match (self, &mut *value) {
            (Self::Array(form), Value::Array(items)) => {
                return items.iter_mut().try_for_each(|item| form.convert(item, strings));
            }
            (Self::Decimal { scale }, Value::Decimal(number)) => {
                Value::Decimal(number.rescale(*scale).ok_or("has more decimals than money.fraction.digits allows")?)
            }
            (Self::VariableScaleDecimal, Value::Decimal(number)) => variable_scale(number).ok_or(UNREADABLE)?,
            (Self::Decimal { .. } | Self::VariableScaleDecimal, Value::Double(_)) => {
                return Err("is NaN or infinite, which decimal.handling.mode=precise cannot hold; \
                     decimal.handling.mode=string or double can");
            }
            (Self::DecimalAsDouble, Value::Double(_)) => return Ok(()),
            (Self::DecimalAsDouble, Value::Decimal(number)) => Value::Double(double(number)?),
            (Self::DecimalAsText, Value::Decimal(number)) => strings.display(number),
            (Self::DecimalAsText, Value::Double(special)) => Value::text(match *special {
                f64::INFINITY => "POSITIVE_INFINITY",
                f64::NEG_INFINITY => "NEGATIVE_INFINITY",
                _ => "NAN",
            }),
            (Self::TextAsBytes(mode), Value::Text(text)) => {
                let mut bytes = Value::Bytes(text.as_bytes().clone());
                Self::Encoded(*mode).convert_uncommon(&mut bytes, strings)?;
                bytes
            }
            (Self::Encoded(BinaryMode::Bytes), Value::Bytes(_)) => return Ok(()),
            (Self::Encoded(BinaryMode::Base64), Value::Bytes(bytes)) => Value::text(STANDARD.encode(bytes)),
            (Self::Encoded(BinaryMode::Base64UrlSafe), Value::Bytes(bytes)) => Value::text(URL_SAFE.encode(bytes)),
            (Self::Encoded(_), Value::Bytes(bytes)) => Value::text(hex::encode(bytes)),
            (Self::IsoDate, Value::Int(days)) => strings.date(*days),
            (Self::IsoTime, Value::Int(micros)) => strings.time(*micros),
            (Self::Parsed(parser), Value::Text(text)) => parser.parse(text, strings)?,
            _ => return Err(UNREADABLE),
        };
        Ok(())
    }
}

impl Parser {
    fn parse(self, text: &str, strings: &mut Strings) -> Result<Value, Refusal> {
        let parsed = match self {
            Self::Bit if text.is_empty() => {
                return Err("is an empty bit string, which a boolean cannot hold; a contract can");
            }
            Self::Bit => Some(Value::Bool(text == "1")),
            Self::Bits => Some(textual::bits(text)),
            Self::ZonedTime => temporal::time_in_utc(text).map(|micros| strings.time(micros)),
            Self::IntervalAsMicros => {
                let micros = temporal::Interval::parse(text).and_then(|interval| interval.micros());
                return micros.map(Value::Int).ok_or(
                    "is too long for interval.handling.mode=numeric to hold; interval.handling.mode=string can",
                );
            }
            Self::IntervalAsText if text.ends_with("infinity") => Some(Value::text(text)),
            Self::IntervalAsText => temporal::Interval::parse(text).map(|interval| strings.display(&interval)),
            Self::HstoreAsJson => textual::hstore_as_json(text),
            Self::HstoreAsMap => textual::hstore_as_map(text),
            Self::Point => plane::point(text),
            Self::Figure(figure) => plane::parse(figure, text),
            Self::Geometry => textual::spatial(text).map(|(wkb, srid)| Value::Record(vec![wkb, srid, Value::Null])),
            Self::Geography => textual::spatial(text).map(|(wkb, srid)| Value::Record(vec![wkb, srid])),
            Self::Vector => textual::vector(text, Value::Double),
            Self::HalfVector => textual::vector(text, Value::Float),
            Self::SparseVector => {
                return textual::sparse_vector(text)
                    .ok_or("has over 32767 dimensions, which Debezium's sparse vector cannot hold; a contract can");
            }
        };
        parsed.ok_or(UNREADABLE)
    }
}

fn variable_scale(number: &Decimal) -> Option<Value> {
    let shortest = number.normalized();
    let number = if shortest.scale() < 0 { number.rescale(0)? } else { shortest };
    let unscaled = number.with_be_bytes(Bytes::copy_from_slice);
    Some(Value::Record(vec![Value::Int(number.scale().into()), Value::Bytes(unscaled)]))
}

/// The nearest double, unless that is an infinity or a zero that the number is not.
fn double(number: &Decimal) -> Result<f64, Refusal> {
    let nearest = number.to_string().parse().ok();
    nearest
        .filter(|nearest: &f64| nearest.is_finite() && (*nearest != 0.0 || number.normalized() == Decimal::new(0, 0)))
        .ok_or("is out of range for decimal.handling.mode=double; decimal.handling.mode=string or precise can hold it")
}
