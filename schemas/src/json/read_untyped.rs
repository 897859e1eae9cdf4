//! Reads JSON that has no schema, and the scalars of JSON that has one.
//!
//! serde_json gives a number's own digits only through [`RawValue`], so each level is split into
//! raw values and read again: time is the size times the depth, which is limited.

use std::fmt;

use bytestring::ByteString;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Fault, Located, clip, clip_to, fault};
use crate::{Decimal, Value};

const MAX_DEPTH: usize = 128;
/// Above any Postgres `numeric`. Reading a number takes time quadratic in its length.
const MAX_NUMBER_BYTES: usize = 150_000;

/// Reads `json`, which is a part of `message`.
pub(super) fn read(message: &ByteString, json: &str) -> Result<Value, Fault> {
    value(message, parse::<&RawValue>(json)?.get(), 0)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(not_json)
}

#[cold]
pub(super) fn not_json(error: serde_json::Error) -> Fault {
    fault(format_args!("invalid JSON: {}", clip_to(&error.to_string(), 200)))
}

fn value(message: &ByteString, raw: &str, depth: usize) -> Result<Value, Fault> {
    let inner = |raw: &RawValue| value(message, raw.get(), depth + 1);
    Ok(match raw.as_bytes()[0] {
        b'[' | b'{' if depth == MAX_DEPTH => {
            return Err(fault(format_args!("the JSON nests more than {MAX_DEPTH} levels deep")));
        }
        b'[' => {
            let items = parse::<Vec<&RawValue>>(raw)?.into_iter().enumerate();
            Value::Array(
                items
                    .map(|(index, item)| inner(item).map_err(|fault| fault.in_item(index)))
                    .collect::<Result<_, _>>()?,
            )
        }
        b'{' => {
            let entry = |(key, item): (&RawValue, _)| {
                let key = string(message, key.get())?;
                let item = inner(item).map_err(|fault| fault.in_field(&key))?;
                Ok::<_, Fault>((Value::Text(key), item))
            };
            Value::Map(parse::<Entries<'_>>(raw)?.0.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
        b'"' => Value::Text(string(message, raw)?),
        b'n' => Value::Null,
        first @ (b't' | b'f') => Value::Bool(first == b't'),
        _ => number(raw)?,
    })
}

/// The text of a valid JSON string, quotes included, that lies in `message`.
#[inline]
pub(super) fn string(message: &ByteString, raw: &str) -> Result<ByteString, Fault> {
    if raw.contains('\\') { Ok(parse::<String>(raw)?.into()) } else { Ok(message.slice_ref(&raw[1..raw.len() - 1])) }
}

pub(super) fn decimal(raw: &str) -> Result<Decimal, Fault> {
    let number = if raw.len() <= MAX_NUMBER_BYTES { Decimal::parse(raw) } else { None };
    // An exponent must not make a few bytes stand for a vast number of digits.
    let modest = |number: &Decimal| number.scale().unsigned_abs() <= Decimal::MAX_DECLARED_SCALE + raw.len() as u32;
    number
        .filter(modest)
        .ok_or_else(|| fault(format_args!("the number {} has too many digits, or too large an exponent", clip(raw))))
}

/// An integer or a double, as in Kafka, unless that would lose digits.
fn number(raw: &str) -> Result<Value, Fault> {
    if let Ok(integer) = raw.parse() {
        return Ok(Value::Int(integer));
    }
    if raw.contains(['.', 'e', 'E'])
        && let Ok(double) = raw.parse::<f64>()
        && keeps_digits(double, raw)?
    {
        return Ok(Value::Double(double));
    }
    decimal(raw).map(Value::Decimal)
}

fn keeps_digits(double: f64, raw: &str) -> Result<bool, Fault> {
    // A normal double holds any 15 digits.
    if raw.len() <= 16 && double.is_normal() {
        return Ok(true);
    }
    Ok(double.is_finite() && decimal(raw)?.normalized() == decimal(&format!("{double:e}"))?.normalized())
}

/// An object's members in their order.
struct Entries<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Entries(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(entry) = object.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
