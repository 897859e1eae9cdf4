//! The headers in which each half of a key change names the other's key.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lockgate_schemas::{Datum, Decimal, Field, Type, Value};
use serde_json::value::RawValue;

type Members<'a> = HashMap<String, &'a RawValue>;

/// Reads a header's JSON object as a key like the record's `own`. `None` unless it is beyond doubt.
pub fn read_key_header(header: &[u8], own: &Datum) -> Option<Value> {
    let members: Members = serde_json::from_slice(header).ok().filter(|members: &Members| !members.is_empty())?;
    match &own.value {
        Value::Record(values) if !values.is_empty() => {
            let part = |field: &Field| read_part(members.get(&field.name)?.get(), &field.schema.ty);
            own.schema.as_ref()?.fields().iter().map(part).collect::<Option<_>>().map(Value::Record)
        }
        Value::Map(entries) if entries.len() == members.len() => {
            let entry = |(name, value): &(Value, Value)| {
                let ty = match value {
                    Value::Bool(_) => Type::Bool,
                    Value::Int(_) => Type::Int64,
                    Value::Text(_) => Type::String,
                    _ => return None,
                };
                Some((name.clone(), read_part(members.get(name.as_str()?)?.get(), &ty)?))
            };
            entries.iter().map(entry).collect::<Option<_>>().map(Value::Map)
        }
        Value::Text(text) => {
            // A header has a number where a converter may have a decimal's bytes as text.
            let is_text = |json: &RawValue| json.get().starts_with('"');
            let own: Members = serde_json::from_str(text).ok()?;
            let is_alike = own.len() == members.len()
                && own.iter().all(|(name, json)| members.get(name).is_some_and(|new| is_text(new) == is_text(json)));
            str::from_utf8(header).ok().filter(|_| is_alike).map(Value::text)
        }
        _ => None,
    }
}

fn read_part(json: &str, ty: &Type) -> Option<Value> {
    let text = || serde_json::from_str::<String>(json).ok();
    match ty {
        Type::Bool => json.parse().ok().map(Value::Bool),
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 => json.parse().ok().map(Value::Int),
        Type::Float32 => json.parse().ok().map(Value::Float),
        Type::Float64 => json.parse().ok().map(Value::Double),
        Type::Decimal { .. } => Decimal::parse(json).map(Value::Decimal),
        Type::String | Type::Uuid | Type::Enum(_) => text().map(Value::text),
        Type::Bytes => STANDARD.decode(text()?).ok().map(|bytes| Value::Bytes(bytes.into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::Schema;

    use super::*;

    #[test]
    fn no_header_panics() {
        let sample = r#"{"id": 7, "name": "é", "price": 1.50, "hash": "/w=="}"#;
        let decimal = Type::Decimal { precision: None, scale: Some(2) };
        let types = [("id", Type::Int32), ("name", Type::String), ("price", decimal), ("hash", Type::Bytes)];
        let fields = types.into_iter().map(|(name, ty)| Field::new(name, Schema::new(ty))).collect();
        let record = Datum {
            schema: Some(Schema::new(Type::Struct(fields)).into()),
            value: Value::Record(vec![Value::Null; 4]),
        };
        let map = Value::Map(vec![(Value::text("id"), Value::Int(1)), (Value::text("is"), Value::Bool(false))]);
        for (own, header) in [
            (record, sample),
            (Datum { schema: None, value: map }, r#"{"id": 7, "is": true}"#),
            (Datum { schema: None, value: Value::text(sample) }, sample),
        ] {
            lockgate_fuzz::text(&[header], 2000, |header| read_key_header(header.as_bytes(), &own).is_some());
        }
    }
}
