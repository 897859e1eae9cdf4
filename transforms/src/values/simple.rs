//! Connect's `Values`: the text that `SimpleHeaderConverter` writes, and the types that it infers from it.
//!
//! Connect types a text by its first token, and rounds any fraction to a float. Here a text gets a
//! type only if all of it is that value.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use lockgate_schemas::calendar::{civil_from_days, days_from_civil};
use lockgate_schemas::{Datum, Decimal, Located, Schema, TimeUnit, Type, Value, ValueError, json};

use super::java;

const DAY_MS: i64 = 86_400_000;
const TIME: Type = Type::Time(TimeUnit::Millis);
const TIMESTAMP: Type = Type::Timestamp { unit: TimeUnit::Millis, utc: true };
/// A longer number stays text, since reading one takes time quadratic in its length.
const LONGEST_NUMBER: usize = 200;

/// One for each type, so that what is prepared for a schema is found again.
static SCALARS: LazyLock<[Arc<Schema>; 11]> = LazyLock::new(|| {
    use Type::{Bool, Date, Float32, Float64, Int8, Int16, Int32, Int64, String};
    [String, Bool, Int8, Int16, Int32, Int64, Float32, Float64, Date, TIME, TIMESTAMP].map(|ty| Schema::new(ty).into())
});

/// Lists and maps are read as JSON, and have no schema.
pub fn parse_string(text: &str) -> Datum {
    let trimmed = text.trim();
    let typed = match trimmed {
        "null" => return Datum::default(),
        "true" | "false" => Some((Type::Bool, Value::Bool(trimmed == "true"))),
        _ if trimmed.starts_with(['[', '{']) => match json::Decoder::new(false).decode(&text.to_owned().into()) {
            Ok(datum) => return datum,
            Err(_) => None,
        },
        _ => temporal(trimmed).or_else(|| number(trimmed)),
    };
    let (ty, value) = typed.unwrap_or_else(|| (Type::String, Value::text(text)));
    let schema = SCALARS.iter().find(|schema| schema.ty == ty).cloned();
    Datum { schema: Some(schema.unwrap_or_else(|| Schema::new(ty).into())), value }
}

fn number(text: &str) -> Option<(Type, Value)> {
    if text.len() > LONGEST_NUMBER || !text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) {
        return None;
    }
    let exact = Decimal::parse(text).filter(|number| number.scale().unsigned_abs() <= Decimal::MAX_DECLARED_SCALE)?;
    if let Some(whole) = exact.rescale(0).and_then(|whole| whole.to_string().parse::<i64>().ok()) {
        let ty = match whole {
            _ if i8::try_from(whole).is_ok() => Type::Int8,
            _ if i16::try_from(whole).is_ok() => Type::Int16,
            _ if i32::try_from(whole).is_ok() => Type::Int32,
            _ => Type::Int64,
        };
        return Some((ty, Value::Int(whole)));
    }
    let is_kept = |digits: String| {
        exact.scale() != 0 && Decimal::parse(&digits).is_some_and(|it| it.normalized() == exact.normalized())
    };
    Some(match (text.parse::<f32>(), text.parse::<f64>()) {
        (Ok(float), _) if is_kept(format!("{float:e}")) => (Type::Float32, Value::Float(float)),
        (_, Ok(double)) if is_kept(format!("{double:e}")) => (Type::Float64, Value::Double(double)),
        _ => (Type::Decimal { precision: None, scale: Some(exact.scale()) }, Value::Decimal(exact)),
    })
}

/// `2024-02-29`, `10:00:00.000Z`, or both with a `T` between.
fn temporal(text: &str) -> Option<(Type, Value)> {
    let digits = |part: &str, from: usize, to: usize| part.get(from..to)?.parse::<u16>().ok().map(i64::from);
    let days = |date: &str| {
        let month = digits(date, 5, 7).filter(|month| (1..=12).contains(month))?;
        Some(days_from_civil(digits(date, 0, 4)?, month as u32, digits(date, 8, 10)? as u32))
    };
    let millis = |time: &str| {
        Some(
            ((digits(time, 0, 2)? * 60 + digits(time, 3, 5)?) * 60 + digits(time, 6, 8)?) * 1000 + digits(time, 9, 12)?,
        )
    };
    // Writing it again checks the separators and the ranges.
    let mut again = Vec::new();
    let (ty, number) = match text.len() {
        10 => (Type::Date, days(text).inspect(|days| write_date(*days, &mut again))?),
        13 => (TIME, millis(text).inspect(|millis| write_time(millis % DAY_MS, &mut again))?),
        24 => {
            let instant = days(text)? * DAY_MS + millis(text.get(11..)?)?;
            write_instant(instant, &mut again);
            (TIMESTAMP, instant)
        }
        _ => return None,
    };
    (again == text.as_bytes()).then_some((ty, Value::Int(number)))
}

/// `Values.convertToString`.
pub fn write_string(schema: Option<&Schema>, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
    write(schema, value, false, out)
}

fn write(schema: Option<&Schema>, value: &Value, is_inner: bool, out: &mut Vec<u8>) -> Result<(), ValueError> {
    // To Connect, a date of Debezium's is only a number with a name.
    let is_connects = |schema: &&Schema| schema.name.as_ref().is_none_or(|name| name.starts_with("org.apache.kafka."));
    match (value, schema.filter(is_connects).map(|schema| &schema.ty)) {
        (Value::Text(text), _) if is_inner => quoted(text, out),
        (Value::Bytes(_), _) if is_inner => json::write_plain(None, value, out)?,
        (Value::Int(days), Some(Type::Date)) if i32::try_from(*days).is_ok() => write_date(*days, out),
        (Value::Int(millis @ 0..DAY_MS), Some(&TIME | Type::Timestamp { unit: TimeUnit::Millis, .. })) => {
            write_time(*millis, out)
        }
        (Value::Int(millis), Some(Type::Timestamp { unit: TimeUnit::Millis, .. })) => match millis % DAY_MS {
            0 => write_date(millis / DAY_MS, out),
            _ => write_instant(*millis, out),
        },
        (Value::Record(values), _) if let Some(schema) = schema => {
            java::list(["{", ",", "}"], schema.fields().iter().zip(values), out, |(field, value), out| {
                quoted(&field.name, out);
                out.push(b':');
                write(Some(&field.schema), value, true, out).map_err(|error| error.in_field(&field.name))
            })?
        }
        (Value::Array(items), _) => {
            java::list(["[", ",", "]"], items, out, |item, out| write(java::item_schema(schema), item, true, out))?
        }
        (Value::Map(entries), _) => {
            let (keys, values) = java::entry_schemas(schema);
            java::list(["{", ",", "}"], entries, out, |(key, value), out| {
                write(keys, key, true, out)?;
                out.push(b':');
                write(values, value, true, out)
            })?
        }
        _ => java::write(None, value, out)?,
    }
    Ok(())
}

fn quoted(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text.bytes() {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
    out.push(b'"');
}

// Writing to a vector cannot fail.
fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    let _ = write!(out, "{year:04}-{month:02}-{day:02}");
}

fn write_time(millis: i64, out: &mut Vec<u8>) {
    let seconds = millis / 1000;
    let _ = write!(out, "{:02}:{:02}:{:02}.{:03}Z", seconds / 3600, seconds / 60 % 60, seconds % 60, millis % 1000);
}

fn write_instant(millis: i64, out: &mut Vec<u8>) {
    write_date(millis.div_euclid(DAY_MS), out);
    out.push(b'T');
    write_time(millis.rem_euclid(DAY_MS), out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_gets_a_type_only_if_all_of_it_is_that_value() {
        let decimal = |scale| Some(Type::Decimal { precision: None, scale: Some(scale) });
        let typed = [
            ("true", Some(Type::Bool), "true"),
            ("127", Some(Type::Int8), "127"),
            ("1.0e3", Some(Type::Int16), "1000"),
            ("1.50", Some(Type::Float32), "1.5"),
            ("0.123456789012", Some(Type::Float64), "0.123456789012"),
            ("0.12345678901234567890123", decimal(23), "0.12345678901234567890123"),
            ("9223372036854775808", decimal(0), "9223372036854775808"),
            ("1969-12-31", Some(Type::Date), "1969-12-31"),
            ("10:00:00.250Z", Some(TIME), "10:00:00.250Z"),
            ("1900-02-28T10:00:00.000Z", Some(TIMESTAMP), "1900-02-28T10:00:00.000Z"),
            (r#"{"a": [1, "b\"", null]}"#, None, r#"{"a":[1,"b\"",null]}"#),
        ];
        let texts = ["", " ", "12:30", "1,2", "2023-02-29", "25:00:00.000Z", "[1,", "-", "1e999999", "äääää"];
        for (text, ty, written) in typed.into_iter().chain(texts.map(|text| (text, Some(Type::String), text))) {
            let (Datum { schema, value }, mut out) = (parse_string(text), Vec::new());
            write_string(schema.as_deref(), &value, &mut out).unwrap();
            assert_eq!((schema.map(|it| it.ty.clone()), str::from_utf8(&out).unwrap()), (ty, written), "{text}");
        }
    }

    #[test]
    fn no_text_panics() {
        let numbers = ["-127", "1.5e3", "0.12345678901234567890123"];
        let others =
            ["true", "1969-12-31", "10:00:00.250Z", "1900-02-28T10:00:00.000Z", r#"{"a": [1.5, "é\"", null]}"#];
        lockgate_fuzz::text(&[&numbers[..], &others[..]].concat(), 5000, |text| {
            let Datum { schema, value } = parse_string(text);
            let is_written = write_string(schema.as_deref(), &value, &mut Vec::new()).is_ok();
            is_written && schema.is_none_or(|schema| schema.ty != Type::String)
        });
    }
}
