//! Values as Java prints them, which is what Connect's `StringConverter` writes. A key that
//! differed by a byte would go to another partition.
//!
//! Java prints bytes as an address, and dates without their milliseconds. Those are base64 and
//! ISO 8601 here.

use std::fmt::Display;
use std::io::Write;

use lockgate_schemas::{Decimal, Located, Schema, Type, Value, ValueError, java, json};

pub fn write(schema: Option<&Schema>, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
    match (value, schema.map(|schema| &schema.ty)) {
        (Value::Text(text), _) => out.extend_from_slice(text.as_bytes()),
        (Value::Float(number), _) => java::write_float(*number, out),
        (Value::Double(number), _) => java::write_float(*number, out),
        (Value::Decimal(number), _) => decimal(number, out),
        (Value::Record(values), Some(Type::Struct(fields))) => {
            let present = fields.iter().zip(values).filter(|(_, value)| !matches!(value, Value::Null));
            list(["Struct{", ",", "}"], present, out, |(field, value), out| {
                out.extend_from_slice(field.name.as_bytes());
                out.push(b'=');
                write(Some(&field.schema), value, out).map_err(|error| error.in_field(&field.name))
            })?;
        }
        (Value::Array(items), _) => {
            list(["[", ", ", "]"], items, out, |value, out| write(item_schema(schema), value, out))?
        }
        (Value::Map(entries), _) => {
            let (keys, values) = entry_schemas(schema);
            list(["{", ", ", "}"], entries, out, |(key, value), out| {
                write(keys, key, out)?;
                out.push(b'=');
                write(values, value, out)
            })?;
        }
        // The other scalars are as in plain JSON, where none of them has anything to escape.
        _ => {
            let start = out.len();
            json::write_plain(schema, value, out)?;
            if out[start] == b'"' {
                out.pop();
                out.remove(start);
            }
        }
    }
    Ok(())
}

pub(super) fn item_schema(array: Option<&Schema>) -> Option<&Schema> {
    if let Type::Array(item) = &array?.ty { Some(item) } else { None }
}

pub(super) fn entry_schemas(map: Option<&Schema>) -> (Option<&Schema>, Option<&Schema>) {
    match map.map(|map| &map.ty) {
        Some(Type::Map { key, value }) => (Some(key), Some(value)),
        _ => (None, None),
    }
}

pub(super) fn list<T>(
    [open, between, close]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write_item: impl Fn(T, &mut Vec<u8>) -> Result<(), ValueError>,
) -> Result<(), ValueError> {
    out.extend_from_slice(open.as_bytes());
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(between.as_bytes());
        }
        write_item(item, out)?;
    }
    out.extend_from_slice(close.as_bytes());
    Ok(())
}

/// `BigDecimal.toString`: with an exponent if the scale is negative or the number is below 0.000001.
fn decimal(number: &Decimal, out: &mut Vec<u8>) {
    let exponent = number.precision() as i64 - 1 - i64::from(number.scale());
    if number.scale() >= 0 && exponent >= -6 {
        return append(number, out);
    }
    let point = number.precision() as i32 - 1;
    let significand = number.with_be_bytes(|digits| Decimal::from_be_bytes(digits, point));
    append(format_args!("{significand}E{exponent:+}"), out);
}

fn append(text: impl Display, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = write!(out, "{text}");
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::Field;

    use super::*;

    fn printed(ty: Type, value: Value) -> Result<String, ValueError> {
        let mut out = Vec::new();
        write(Some(&Schema::new(ty)), &value, &mut out).map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn numbers_print_as_in_java() {
        let doubles = [(1.0, "1.0"), (-0.0, "-0.0"), (0.001, "0.001"), (1.5e-4, "1.5E-4"), (1e7, "1.0E7")];
        for (number, text) in doubles.into_iter().chain([(f64::NAN, "NaN"), (f64::NEG_INFINITY, "-Infinity")]) {
            assert_eq!(printed(Type::Float64, Value::Double(number)).unwrap(), text);
        }
        assert_eq!(printed(Type::Float32, Value::Float(0.1)).unwrap(), "0.1");
        let decimals = [(150, 2, "1.50"), (1, 6, "0.000001"), (-12, 8, "-1.2E-7"), (0, 10, "0E-10"), (1, -2, "1E+2")];
        for (unscaled, scale, text) in decimals {
            let ty = Type::Decimal { precision: None, scale: Some(scale) };
            assert_eq!(printed(ty, Value::Decimal(Decimal::new(unscaled, scale))).unwrap(), text);
        }
    }

    #[test]
    fn a_struct_leaves_out_nulls_and_refuses_what_is_unknown() {
        let text = || Box::new(Schema::new(Type::String).optional());
        let fields = [
            ("note", Type::String),
            ("id", Type::Int32),
            ("tags", Type::Array(text())),
            ("labels", Type::Map { key: text(), value: text() }),
            ("day", Type::Date),
        ];
        let ty = Type::Struct(fields.map(|(name, ty)| Field::new(name, Schema::new(ty))).into());
        let row = |note| {
            let tags = Value::Array(vec![Value::text("\"a\""), Value::Null]);
            let labels = Value::Map(vec![(Value::text("k"), Value::text("v"))]);
            Value::Record(vec![note, Value::Int(1), tags, labels, Value::Int(1)])
        };
        let expected = "Struct{id=1,tags=[\"a\", null],labels={k=v},day=1970-01-02}";
        assert_eq!(printed(ty.clone(), row(Value::Null)).unwrap(), expected);
        assert_eq!(printed(ty, row(Value::Unchanged)).unwrap_err().path, "note");
    }
}
