//! `TimestampConverter`. As in Connect, every time passes through milliseconds since 1970.

use lockgate_schemas::{Schema, TimeUnit, Type, Value};

use crate::document::{self, MILLIS_PER_DAY};
use crate::java::DateFormat;

const MILLIS: i64 = 1000;
const NOT_A_TIME: &str = "only a string, a 64-bit integer, a date, a time or a timestamp can be converted";
const OUT_OF_RANGE: &str = "the time is infinite, or too far from 1970 for that type; check `unix.precision`";
/// Postgres's infinities, as Debezium's timestamps hold them.
const DEBEZIUM_INFINITIES: [i64; 2] = [9_223_372_036_825_200_000, -9_223_372_036_832_400_000];

#[derive(Debug, Clone)]
pub struct TimeConversion {
    pub target: TimeForm,
    /// For reading and for writing strings.
    pub format: Option<DateFormat>,
    /// `unix.precision`, if it is set.
    pub units_per_second: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeForm {
    Text,
    Unix,
    Date,
    Time,
    Timestamp,
}

#[derive(Debug, Clone, Copy)]
pub enum TimeSource {
    Text,
    Days,
    /// So many units to a second.
    Ticks(i64),
}

impl TimeConversion {
    pub(super) fn ty(&self) -> Type {
        match self.target {
            TimeForm::Text => Type::String,
            TimeForm::Unix => Type::Int64,
            TimeForm::Date => Type::Date,
            TimeForm::Time => Type::Time(TimeUnit::Millis),
            TimeForm::Timestamp => Type::Timestamp { unit: TimeUnit::Millis, utc: true },
        }
    }

    /// Debezium's names tell an integer's unit, which Connect would take for milliseconds.
    pub(super) fn source(&self, schema: &Schema) -> Result<TimeSource, String> {
        let label = schema.name.as_deref().and_then(|name| name.strip_prefix("io.debezium.time.")).unwrap_or_default();
        let is_by_label = self.units_per_second.is_none() && self.target != TimeForm::Unix;
        Ok(match (&schema.ty, label) {
            (Type::String, _) => TimeSource::Text,
            (Type::Date, _) | (Type::Int32, "Date") => TimeSource::Days,
            (Type::Time(unit) | Type::Timestamp { unit, .. }, _) => TimeSource::Ticks(unit.per_second()),
            (Type::Int32, "Time") => TimeSource::Ticks(MILLIS),
            (Type::Int64, "MicroTimestamp" | "MicroTime") if is_by_label => TimeSource::Ticks(1_000_000),
            (Type::Int64, "NanoTimestamp" | "NanoTime") if is_by_label => TimeSource::Ticks(1_000_000_000),
            (Type::Int64, _) => TimeSource::Ticks(self.unix_unit()),
            _ => return Err(NOT_A_TIME.to_owned()),
        })
    }

    fn unix_unit(&self) -> i64 {
        self.units_per_second.unwrap_or(MILLIS)
    }

    fn format(&self) -> Result<&DateFormat, &'static str> {
        self.format.as_ref().ok_or("it is a string; set `format` to its date pattern")
    }

    pub(super) fn apply(&self, source: TimeSource, value: &Value) -> Result<Value, String> {
        self.write(self.read(source, value)?)
    }

    /// Without a schema, only a BSON date can be told from an integer, so that is what a time becomes.
    pub(super) fn of_schemaless(&self, value: &Value) -> Result<Value, String> {
        let millis = match value {
            Value::Bson(raw) => raw.as_millis().ok_or(NOT_A_TIME)?,
            Value::Text(_) => self.read(TimeSource::Text, value)?,
            _ => self.read(TimeSource::Ticks(self.unix_unit()), value)?,
        };
        match self.target {
            TimeForm::Text | TimeForm::Unix => self.write(millis),
            TimeForm::Date => {
                Ok(document::date(millis.checked_sub(millis.rem_euclid(MILLIS_PER_DAY)).ok_or(OUT_OF_RANGE)?))
            }
            TimeForm::Time => Ok(document::date(millis.rem_euclid(MILLIS_PER_DAY))),
            TimeForm::Timestamp => Ok(document::date(millis)),
        }
    }

    fn read(&self, source: TimeSource, value: &Value) -> Result<i64, String> {
        let millis = match (source, value) {
            (TimeSource::Text, Value::Text(text)) => return self.format()?.parse(text),
            (_, Value::Int(Value::TIME_INFINITY | Value::TIME_NEGATIVE_INFINITY)) => None,
            (_, Value::Int(ticks)) if DEBEZIUM_INFINITIES.contains(ticks) => None,
            (TimeSource::Days, Value::Int(days)) => days.checked_mul(MILLIS_PER_DAY),
            (TimeSource::Ticks(per_second), Value::Int(ticks)) => rescale(*ticks, per_second, MILLIS),
            _ => return Err(NOT_A_TIME.to_owned()),
        };
        Ok(millis.ok_or(OUT_OF_RANGE)?)
    }

    fn write(&self, millis: i64) -> Result<Value, String> {
        Ok(Value::Int(match self.target {
            TimeForm::Text => {
                let mut text = String::with_capacity(32);
                self.format()?.format(millis, &mut text)?;
                return Ok(Value::text(text));
            }
            TimeForm::Unix => rescale(millis, MILLIS, self.unix_unit()).ok_or(OUT_OF_RANGE)?,
            TimeForm::Date => i32::try_from(millis.div_euclid(MILLIS_PER_DAY)).map_err(|_| OUT_OF_RANGE)?.into(),
            TimeForm::Time => millis.rem_euclid(MILLIS_PER_DAY),
            TimeForm::Timestamp => millis,
        }))
    }
}

/// Cuts towards zero, as Java's `TimeUnit` does.
fn rescale(ticks: i64, from_per_second: i64, to_per_second: i64) -> Option<i64> {
    match from_per_second > to_per_second {
        true => Some(ticks / (from_per_second / to_per_second)),
        false => ticks.checked_mul(to_per_second / from_per_second),
    }
}
