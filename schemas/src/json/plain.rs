//! JSON that needs no schema to be understood.

use serde::de::IgnoredAny;

use super::text;
use crate::bson::{JsonMode, JsonStyle};
use crate::calendar::civil_from_days;
use crate::error::{Fault, Located, clip, clip_to, fault, mismatch, whole_or_nothing};
use crate::{Field, Schema, TimeUnit, Type, Value, ValueError};

/// Appends JSON for people and for `jsonb`: decimals as exact numbers, dates and times as ISO 8601,
/// bytes as base64, a JSON document as itself, a union as its one value, and BSON as relaxed Extended JSON.
pub fn write_plain(schema: Option<&Schema>, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
    whole_or_nothing(out, |out| write(schema, value, out))
}

/// `id=7, kind="a"`, of bounded length, for error messages.
pub fn describe_key<'a>(key: impl IntoIterator<Item = (&'a Field, &'a Value)>) -> String {
    let describe = |(field, value): (&Field, &Value)| {
        let mut json = Vec::new();
        let described = match (value, write(Some(&field.schema), value, &mut json)) {
            (_, Ok(())) => String::from_utf8_lossy(&json),
            (Value::Unfit(text), _) => (&**text).into(),
            _ => "?".into(),
        };
        format!("{}={}", clip(&field.name), clip(&described))
    };
    // An index in Postgres has at most 32 columns.
    clip_to(&key.into_iter().take(32).map(describe).collect::<Vec<_>>().join(", "), 400).into_owned()
}

fn write(schema: Option<&Schema>, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
    let ty = schema.map(|schema| &schema.ty);
    match (value, ty) {
        (Value::Record(values), Some(Type::Struct(fields))) if values.len() == fields.len() => {
            let mut members = fields.iter().zip(values);
            if schema.is_some_and(Schema::is_union) {
                let chosen = members.find(|(_, value)| !matches!(value, Value::Null));
                return write(
                    chosen.map(|(field, _)| &field.schema),
                    chosen.map_or(&Value::Null, |(_, value)| value),
                    out,
                );
            }
            text::list(b"{}", members, out, |_, (field, value), out| {
                text::key(&field.name, out);
                write(Some(&field.schema), value, out).map_err(|fault| fault.in_field(&field.name))
            })
        }
        (Value::Record(_), _) => Err(fault("a record needs a schema that names each of its fields")),
        (Value::Array(items), _) => {
            let item = if let Some(Type::Array(item)) = ty { Some(&**item) } else { None };
            text::list(b"[]", items, out, |index, value, out| {
                write(item, value, out).map_err(|fault| fault.in_item(index))
            })
        }
        (Value::Map(entries), _) => {
            let (keys, values) =
                if let Some(Type::Map { key, value }) = ty { Some((&**key, &**value)) } else { None }.unzip();
            map(entries, out, |key, out| write(keys, key, out), |value, out| write(values, value, out))
        }
        _ => scalar(ty, value, out),
    }
}

/// An object if every key is text, otherwise a list of `{"key", "value"}`.
pub(crate) fn map(
    entries: &[(Value, Value)],
    out: &mut Vec<u8>,
    write_key: impl Fn(&Value, &mut Vec<u8>) -> Result<(), Fault>,
    write_value: impl Fn(&Value, &mut Vec<u8>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let object = entries.iter().all(|(key, _)| key.as_str().is_some());
    text::list(if object { b"{}" } else { b"[]" }, entries, out, |index, (key, value), out| {
        if let (true, Some(name)) = (object, key.as_str()) {
            text::key(name, out);
            return write_value(value, out).map_err(|fault| fault.in_field(name));
        }
        out.extend_from_slice(b"{\"key\":");
        write_key(key, out).map_err(|fault| fault.in_item(index))?;
        out.extend_from_slice(b",\"value\":");
        write_value(value, out).map_err(|fault| fault.in_item(index))?;
        out.push(b'}');
        Ok(())
    })
}

pub(crate) fn scalar(ty: Option<&Type>, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
    match (value, ty) {
        (Value::Null, _) => out.extend_from_slice(b"null"),
        (Value::Bool(flag), _) => text::token(flag, out),
        (Value::Int(Value::TIME_INFINITY), Some(Type::Date | Type::Timestamp { .. })) => text::token("infinity", out),
        (Value::Int(Value::TIME_NEGATIVE_INFINITY), Some(Type::Date | Type::Timestamp { .. })) => {
            text::token("-infinity", out);
        }
        (Value::Int(days), Some(Type::Date)) => quoted(out, |out| date(*days, out)),
        (Value::Int(units @ 0..), Some(Type::Time(unit))) => quoted(out, |out| time(*units, *unit, out)),
        (Value::Int(units), Some(Type::Timestamp { unit, utc })) => quoted(out, |out| {
            let per_day = unit.per_second() * 86_400;
            date(units.div_euclid(per_day), out);
            out.push(b'T');
            time(units.rem_euclid(per_day), *unit, out);
            out.extend(utc.then_some(b'Z'));
        }),
        (Value::Int(number), _) => text::token(number, out),
        (Value::Float(number), _) => text::float(*number, out),
        (Value::Double(number), _) => text::float(*number, out),
        (Value::Decimal(number), _) => text::display(number, out),
        (Value::Text(document), Some(Type::Json)) if serde_json::from_str::<IgnoredAny>(document).is_ok() => {
            // Valid JSON has line breaks only between its tokens.
            out.extend(document.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        (Value::Text(string), _) => text::token(&**string, out),
        (Value::Bytes(bytes), _) => text::base64(bytes, out),
        (Value::Bson(value), _) => value.write_json(JsonStyle { mode: JsonMode::Relaxed, compact: true }, out)?,
        _ => return Err(mismatch(value, "JSON value")),
    }
    Ok(())
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn date(days: i64, out: &mut Vec<u8>) {
    match civil_from_days(days) {
        (year @ 0..=9999, month, day) => text::display(format_args!("{year:04}-{month:02}-{day:02}"), out),
        (year, month, day) => text::display(format_args!("{year:+05}-{month:02}-{day:02}"), out),
    }
}

fn time(units: i64, unit: TimeUnit, out: &mut Vec<u8>) {
    let (seconds, mut fraction) = (units / unit.per_second(), units % unit.per_second());
    text::display(format_args!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60), out);
    if fraction > 0 {
        let mut digits = unit.per_second().ilog10() as usize;
        while fraction % 1000 == 0 {
            (fraction, digits) = (fraction / 1000, digits - 3);
        }
        text::display(format_args!(".{fraction:0digits$}"), out);
    }
}
