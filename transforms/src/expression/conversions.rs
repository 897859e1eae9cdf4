//! The functions that turn a value into another type. `None` is a failure.

use bigdecimal::ToPrimitive;
use chrono::{DateTime, NaiveDate};
use lockgate_schemas::{Decimal, Schema, TimeUnit, Type, Value, json, utf8};

use super::numbers::{finite, to_decimal, to_double};
use crate::document::{self, MILLIS_PER_DAY};

/// Of a document's date.
pub fn millis(value: &Value) -> Option<i64> {
    if let Value::Bson(raw) = value { raw.as_millis() } else { None }
}

pub fn divide(ticks: &Value, divisor: i64) -> Option<Value> {
    Some(Value::Int(finite(ticks)?.div_euclid(divisor)))
}

/// An integer, which a document may hold as a double.
fn count(value: &Value) -> Option<i64> {
    if let Value::Double(number) = value { document::whole(*number) } else { finite(value) }
}

/// Drops the fraction.
pub fn int(value: &Value) -> Option<Value> {
    let number = match value {
        Value::Int(number) => Some(*number),
        Value::Text(text) => text.parse().ok(),
        Value::Decimal(number) => number.to_big().with_scale(0).to_i64(),
        Value::Bson(date) => Some(date.as_millis()?.div_euclid(1000)),
        _ => to_double(value)?.to_i64(),
    };
    number.map(Value::Int)
}

pub fn double(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| to_double(value), |text| text.parse().ok())
}

pub fn float(value: &Value) -> Option<Value> {
    let wide = double(value)?;
    ((wide as f32).is_finite() == wide.is_finite()).then_some(Value::Float(wide as f32))
}

pub fn decimal(value: &Value) -> Option<Value> {
    value.as_str().map_or_else(|| to_decimal(value), Decimal::parse).map(Value::Decimal)
}

pub fn string(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Text(_) => value.clone(),
        Value::Bytes(bytes) => Value::Text(utf8::shared(bytes.clone()).ok()?),
        Value::Bool(truth) => Value::text(truth.to_string()),
        Value::Int(number) => Value::text(number.to_string()),
        Value::Float(number) => Value::text(number.to_string()),
        Value::Double(number) => Value::text(number.to_string()),
        Value::Decimal(number) => Value::text(number.to_string()),
        // In two parts, since as one timestamp the last date would pass for infinity.
        Value::Bson(date) if let Some(millis) = date.as_millis() => {
            let day = iso_text(Type::Date, &Value::Int(millis.div_euclid(MILLIS_PER_DAY)))?;
            let time = iso_text(Type::Time(TimeUnit::Millis), &Value::Int(millis.rem_euclid(MILLIS_PER_DAY)))?;
            Value::text(format!("{}T{}Z", day.as_str()?, time.as_str()?))
        }
        Value::Bson(raw) => document::identifier_text(raw)?,
        _ => return None,
    })
}

pub fn iso_text(ty: Type, ticks: &Value) -> Option<Value> {
    let mut quoted = Vec::new();
    json::write_plain(Some(&Schema::new(ty)), ticks, &mut quoted).ok()?;
    Some(Value::text(str::from_utf8(&quoted).ok()?.trim_matches('"')))
}

pub fn bytes(value: &Value) -> Option<Value> {
    match value {
        Value::Text(text) => Some(Value::Bytes(text.as_bytes().clone())),
        Value::Bytes(_) => Some(value.clone()),
        Value::Bson(raw) => document::bytes(raw),
        _ => None,
    }
}

pub fn timestamp(value: &Value) -> Option<Value> {
    match value {
        Value::Text(_) => parse_timestamp(value),
        Value::Bson(_) => timestamp_micros(value),
        _ => count(value)?.checked_mul(1_000_000).map(Value::Int),
    }
}

pub fn timestamp_millis(value: &Value) -> Option<Value> {
    millis(value).or_else(|| count(value)).map(Value::Int)
}

pub fn timestamp_micros(value: &Value) -> Option<Value> {
    millis(value).map_or_else(|| count(value), |millis| millis.checked_mul(1000)).map(Value::Int)
}

pub fn date(value: &Value) -> Option<Value> {
    millis(value).map(|millis| Value::Int(millis.div_euclid(MILLIS_PER_DAY))).or_else(|| parse_date(value))
}

/// Microseconds from RFC 3339 text.
pub fn parse_timestamp(text: &Value) -> Option<Value> {
    let instant = DateTime::parse_from_rfc3339(text.as_str()?).ok()?;
    instant.timestamp_subsec_nanos().is_multiple_of(1000).then(|| Value::Int(instant.timestamp_micros()))
}

/// Days from `2024-02-29`.
pub fn parse_date(text: &Value) -> Option<Value> {
    let date: NaiveDate = text.as_str()?.parse().ok()?;
    Some(Value::Int(date.to_epoch_days().into()))
}
