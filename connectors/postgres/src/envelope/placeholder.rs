//! What stands for a value that the database did not send.

use lockgate_debezium::placeholder::name_based_uuid;
use lockgate_schemas::{Bytes, Decimal, Schema, Type, Value};

use super::form::UUID;

/// The placeholder in a column's own type; `None` for a type too small to hold it.
pub(crate) fn placeholder(schema: &Schema, bytes: &Bytes) -> Option<Value> {
    Some(match &schema.ty {
        Type::String if schema.name.as_deref() == Some(UUID) => Value::text(name_based_uuid(bytes)),
        Type::String => Value::text(&*String::from_utf8_lossy(bytes)),
        Type::Bytes => Value::Bytes(bytes.clone()),
        Type::Array(element) => Value::Array(match placeholder(element, bytes) {
            Some(item) => vec![item],
            None => bytes.iter().map(|byte| number(element, byte.cast_signed())).collect::<Option<_>>()?,
        }),
        Type::Map { key, value } => Value::Map(vec![(placeholder(key, bytes)?, placeholder(value, bytes)?)]),
        Type::Struct(fields) => {
            let field = |schema| placeholder(schema, bytes).unwrap_or_else(|| blank(schema));
            Value::Record(fields.iter().map(|each| field(&each.schema)).collect())
        }
        _ => return None,
    })
}

fn number(schema: &Schema, number: i8) -> Option<Value> {
    match schema.ty {
        Type::Int16 | Type::Int32 | Type::Int64 | Type::Date | Type::Time(_) | Type::Timestamp { .. } => {
            Some(Value::Int(number.into()))
        }
        Type::Float32 => Some(Value::Float(number.into())),
        Type::Float64 => Some(Value::Double(number.into())),
        _ => None,
    }
}

/// Null where that is allowed, otherwise the default or the emptiest value of the type.
pub(super) fn blank(schema: &Schema) -> Value {
    match &schema.ty {
        _ if schema.optional => Value::Null,
        _ if let Some(default) = &schema.default => default.clone(),
        Type::Bool => Value::Bool(false),
        Type::Bytes => Value::Bytes(Bytes::new()),
        Type::Decimal { scale, .. } => Value::Decimal(Decimal::new(0, scale.unwrap_or(0))),
        Type::Array(_) => Value::Array(Vec::new()),
        Type::Map { .. } => Value::Map(Vec::new()),
        Type::Struct(fields) => Value::Record(fields.iter().map(|field| blank(&field.schema)).collect()),
        _ => number(schema, 0).unwrap_or_else(|| Value::text("")),
    }
}
