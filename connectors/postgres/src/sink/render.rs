//! Writes a value as the text that its target column reads.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;

use lockgate_schemas::{Decimal, Value, json};

use super::column_kind::Kind;
use super::form::Form;
use super::{lossless, time_text};
use crate::envelope::figure_text;

pub type Objection = Cow<'static, str>;

const MISMATCH: Objection = Cow::Borrowed("the value is not of the type that its schema gives");

fn display(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("a vector takes any write");
}

/// Appends `value`, which is not null. The text is UTF-8 and has no NUL.
pub fn write(form: &Form, kind: &Kind, value: &Value, out: &mut Vec<u8>) -> Result<(), Objection> {
    let start = out.len();
    match (form, value) {
        (Form::Nested(schema), Value::Map(_)) if *kind == Kind::Hstore => {
            let mut object = Vec::new();
            json::write_plain(Some(schema), value, &mut object).map_err(|error| error.to_string())?;
            hstore(&object, out)?;
        }
        (Form::Nested(schema), _) => json::write_plain(Some(schema), value, out).map_err(|error| error.to_string())?,
        (Form::Text(_), Value::Text(text)) => self::text(text, kind, out)?,
        (Form::JsonPairs, Value::Text(text)) => hstore(text.as_bytes(), out)?,
        (Form::Bool, Value::Bool(flag)) if matches!(kind, Kind::Text { .. }) => display(flag, out),
        (Form::Bool, Value::Bool(flag)) => out.push(b'0' + u8::from(*flag)),
        (Form::Int { .. }, Value::Int(number)) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        (Form::Float4, Value::Float(number)) if *kind == Kind::Float8 => float(f64::from(*number), out),
        (Form::Float4, Value::Float(number)) => float(*number, out),
        (Form::Float8 | Form::Decimal(_), Value::Double(number)) => float(*number, out),
        (Form::Decimal(_), Value::Decimal(number)) => decimal(number, kind, out),
        (Form::VariableDecimal, Value::Record(parts)) => decimal(&variable_decimal(parts)?, kind, out),
        (Form::Bytes, Value::Bytes(bytes)) if *kind == Kind::Bytea => {
            out.extend_from_slice(b"\\x");
            hexadecimal(bytes, out);
        }
        // Debezium sends a type that it does not know as the bytes of its text.
        (Form::Bytes, Value::Bytes(bytes)) => {
            text(str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8; the column must be bytea")?, kind, out)?;
        }
        (Form::Bits { length }, Value::Bytes(bytes)) => bits(bytes, *length, kind, out),
        (Form::Date, Value::Int(days)) => time_text::date(*days, out),
        (Form::Time(unit), Value::Int(units)) => time_text::clock(*units, *unit, out),
        (Form::Timestamp { unit, utc }, Value::Int(units)) => time_text::timestamp(*units, *unit, *utc, out),
        (Form::Duration(unit), Value::Int(units)) => time_text::duration(*units, *unit, out),
        (Form::Point, Value::Record(parts)) => floats(b"()", parts.get(..2).ok_or(MISMATCH)?, out)?,
        (Form::Vector, Value::Array(items)) => floats(b"[]", items, out)?,
        (Form::SparseVector, Value::Record(parts)) => sparse_vector(parts, out)?,
        (Form::Figure | Form::Spatial { .. }, Value::Record(parts)) if let Some(text) = figure_text(parts) => {
            out.extend_from_slice(text.as_bytes());
        }
        (Form::Spatial { wkb }, Value::Record(parts)) => spatial(parts.get(*wkb..).unwrap_or_default(), out)?,
        (Form::Array(element), Value::Array(items)) => return array(element, kind, items, out),
        _ => return Err(MISMATCH),
    }
    match (form, kind) {
        (Form::Float4, Kind::Float4 | Kind::Float8) | (Form::Float8, Kind::Float8) => Ok(()),
        _ => Ok(lossless::check(kind, &out[start..])?),
    }
}

fn without_nul(text: &[u8]) -> Result<&[u8], Objection> {
    match memchr::memchr(0, text) {
        Some(_) => Err("the text has a NUL character (\\u0000), which Postgres cannot store".into()),
        None => Ok(text),
    }
}

fn text(text: &str, kind: &Kind, out: &mut Vec<u8>) -> Result<(), Objection> {
    let bytes = without_nul(text.as_bytes())?;
    match text {
        _ if matches!(kind, Kind::Date | Kind::Timestamp { .. }) => time_text::iso(text, out),
        "POSITIVE_INFINITY" if kind.is_number() => float(f64::INFINITY, out),
        "NEGATIVE_INFINITY" if kind.is_number() => float(f64::NEG_INFINITY, out),
        _ => out.extend_from_slice(bytes),
    }
    Ok(())
}

fn float<F: Display + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ => display(number, out),
    }
}

fn floats([open, close]: &[u8; 2], items: &[Value], out: &mut Vec<u8>) -> Result<(), Objection> {
    out.push(*open);
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        match item {
            Value::Float(number) => float(*number, out),
            Value::Double(number) => float(*number, out),
            _ => return Err(MISMATCH),
        }
    }
    out.push(*close);
    Ok(())
}

fn decimal(number: &Decimal, kind: &Kind, out: &mut Vec<u8>) {
    // An integer column does not read `5.00`.
    let whole = matches!(kind, Kind::Int { .. }).then(|| number.rescale(0)).flatten();
    display(whole.as_ref().unwrap_or(number), out);
}

fn variable_decimal(parts: &[Value]) -> Result<Decimal, Objection> {
    let [Value::Int(scale), Value::Bytes(unscaled)] = parts else { return Err(MISMATCH) };
    // A byte holds over two digits, so no `numeric` needs as many bytes as it may have digits.
    let limit = u64::from(Decimal::MAX_SCALE);
    if scale.unsigned_abs() > limit || unscaled.len() as u64 > limit {
        return Err("the number has more digits than Postgres can store".into());
    }
    Ok(Decimal::from_be_bytes(unscaled, *scale as i32))
}

fn hexadecimal(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("two digits for each byte");
}

/// The bytes do not say how many zeros lead. A `varbit` like the source's gets none.
fn bits(bytes: &[u8], declared: Option<usize>, kind: &Kind, out: &mut Vec<u8>) {
    let width = match *kind {
        Kind::Bit { length, varying: false } => length,
        Kind::Bit { length, varying: true } if length == declared => None,
        _ => declared,
    };
    let bit = |index: usize| bytes.get(index / 8).map_or(0, |byte| byte >> (index % 8) & 1);
    let needed = (0..bytes.len() * 8).rfind(|index| bit(*index) == 1).map_or(1, |highest| highest + 1);
    out.extend((0..needed.max(width.unwrap_or(0))).rev().map(|index| b'0' + bit(index)));
}

fn spatial(parts: &[Value], out: &mut Vec<u8>) -> Result<(), Objection> {
    let [Value::Bytes(wkb), srid, ..] = parts else { return Err(MISMATCH) };
    if let Value::Int(srid) = srid {
        display(format_args!("SRID={srid};"), out);
    }
    hexadecimal(wkb, out);
    Ok(())
}

fn sparse_vector(parts: &[Value], out: &mut Vec<u8>) -> Result<(), Objection> {
    let [Value::Int(dimensions), Value::Map(entries)] = parts else { return Err(MISMATCH) };
    let entry = |entry: &(Value, Value)| match entry {
        (Value::Int(index), Value::Double(number)) => Ok(format!("{index}:{number}")),
        _ => Err(MISMATCH),
    };
    let entries = entries.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    display(format_args!("{{{}}}/{dimensions}", entries.join(",")), out);
    Ok(())
}

/// As arrays and `hstore` quote their elements.
fn quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(*byte);
    }
    out.push(b'"');
}

fn hstore(object: &[u8], out: &mut Vec<u8>) -> Result<(), Objection> {
    let pairs: BTreeMap<String, Option<String>> =
        serde_json::from_slice(object).map_err(|_| "an hstore takes only an object of strings and nulls")?;
    for (index, (key, value)) in pairs.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        quoted(without_nul(key.as_bytes())?, out);
        out.extend_from_slice(b"=>");
        match value {
            Some(value) => quoted(without_nul(value.as_bytes())?, out),
            None => out.extend_from_slice(b"NULL"),
        }
    }
    Ok(())
}

fn array(form: &Form, kind: &Kind, items: &[Value], out: &mut Vec<u8>) -> Result<(), Objection> {
    let Kind::Array { element, delimiter } = kind else { return Err(MISMATCH) };
    let is_dimension = matches!(form, Form::Array(_)) && !matches!(**element, Kind::Array { .. });
    let mut text = Vec::new();
    out.push(b'{');
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(*delimiter));
        match item {
            Value::Null => out.extend_from_slice(b"NULL"),
            Value::Array(inner) if is_dimension && inner.is_empty() => {
                return Err("a Postgres array cannot hold an empty array; make the column jsonb".into());
            }
            _ if is_dimension => write(form, kind, item, out)?,
            _ => {
                text.clear();
                write(form, element, item, &mut text)?;
                quoted(&text, out);
            }
        }
    }
    out.push(b'}');
    Ok(())
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::{Schema, TimeUnit, Type};

    use super::*;

    fn written(schema: Schema, kind: Kind, value: Value) -> Result<String, Objection> {
        let mut out = Vec::new();
        write(&Form::toward(&schema, &kind)?, &kind, &value, &mut out).map(|()| String::from_utf8(out).unwrap())
    }

    fn debezium(ty: Type, name: &str) -> Schema {
        Schema::new(ty).named(format!("io.debezium.{name}"))
    }

    #[test]
    fn far_and_infinite_times_come_back() {
        let kind = || Kind::of("timestamptz", true, -1);
        let counted =
            |micros| written(debezium(Type::Int64, "time.MicroTimestamp"), kind(), Value::Int(micros)).unwrap();
        assert_eq!(counted(-1), "1969-12-31 23:59:59.999999");
        assert_eq!(counted(-63_517_824_000_000_000), "0044-03-15 00:00:00 BC");
        assert_eq!(counted(crate::envelope::TIMESTAMP_NEGATIVE_INFINITY), "-infinity");
        let zoned = |text| written(debezium(Type::String, "time.ZonedTimestamp"), kind(), Value::text(text)).unwrap();
        assert_eq!(zoned("+20231-01-01T00:00:00Z"), "20231-01-01T00:00:00Z");
        assert_eq!(zoned("-0043-03-15T00:00:00Z"), "0044-03-15T00:00:00Z BC");
        assert_eq!(zoned("-infinity"), "-infinity");
        assert_eq!(written(Schema::new(Type::Date), Kind::Date, Value::Int(i32::MAX.into())).unwrap(), "infinity");
    }

    #[test]
    fn refuses_exactly_what_would_be_rounded_or_cut() {
        let money = || Kind::Numeric(Some((12, 2)));
        let varchar = |padded| Kind::Text { max_chars: Some(3), padded };
        for (kind, fits, does_not) in [
            (money(), "1.500", "1.505"),
            (money(), "15e-2", "1.5e-2"),
            (Kind::Numeric(Some((5, -2))), "1200", "1250"),
            (Kind::Float4, "0.1", "0.123456789"),
            (Kind::Float8, "1152921504606846976", "9007199254740993"),
            (varchar(false), "äöü", "abc "),
            (varchar(true), "abc ", "abcd"),
            (Kind::Date, "2024-01-02T00:00:00Z", "2024-01-02T10:00:00Z"),
            (Kind::of("time", true, -1), "10:00:00Z", "10:00:00+02"),
            (Kind::of("timestamp", true, 3), "2024-01-02 10:00:00.123000", "2024-01-02 10:00:00.1234"),
            (Kind::of("text", true, -1), "a", "a\0b"),
        ] {
            let write = |text| written(Schema::new(Type::String), kind.clone(), Value::text(text));
            assert!(write(fits).is_ok() && write(does_not).is_err(), "{fits} {does_not}");
        }
        let nanos = Schema::new(Type::Time(TimeUnit::Nanos));
        assert!(written(nanos, Kind::of("time", true, -1), Value::Int(1)).is_err());
    }

    #[test]
    fn array_elements_stay_text() {
        let array = |element| Schema::new(Type::Array(Box::new(element)));
        let kind = || Kind::Array { element: Box::new(Kind::of("text", true, -1)), delimiter: b',' };
        let items = Value::Array(vec![Value::Null, Value::text("NULL"), Value::text("a\",\\")]);
        let texts = || array(Schema::new(Type::String).optional());
        assert_eq!(written(texts(), kind(), items.clone()).unwrap(), r#"{NULL,"NULL","a\",\\"}"#);
        assert_eq!(written(array(texts()), kind(), Value::Array(vec![items])).unwrap(), r#"{{NULL,"NULL","a\",\\"}}"#);
    }
}
