//! `replace.null.with.default=true`: where a schema has a default, it takes the place of a null.

use lockgate_schemas::{Schema, Type, Value};

pub(super) fn has_defaults(schema: &Schema) -> bool {
    schema.default.is_some()
        || match &schema.ty {
            Type::Struct(fields) => fields.iter().any(|field| has_defaults(&field.schema)),
            Type::Array(inner) | Type::Map { value: inner, .. } => has_defaults(inner),
            _ => false,
        }
}

/// Whether [`fill`] would change `value`.
pub(super) fn lacks(schema: &Schema, value: &Value) -> bool {
    match (value, &schema.ty) {
        (Value::Null, _) => schema.default.as_ref().is_some_and(|default| *default != Value::Null),
        (Value::Record(values), Type::Struct(fields)) => {
            fields.iter().zip(values).any(|(field, value)| lacks(&field.schema, value))
        }
        (Value::Array(items), Type::Array(inner)) => items.iter().any(|item| lacks(inner, item)),
        (Value::Map(entries), Type::Map { value: inner, .. }) => entries.iter().any(|(_, value)| lacks(inner, value)),
        _ => false,
    }
}

pub(super) fn fill(schema: &Schema, value: &mut Value) {
    match (value, &schema.ty) {
        (value @ Value::Null, _) => *value = schema.default.clone().unwrap_or_default(),
        (Value::Record(values), Type::Struct(fields)) => {
            fields.iter().zip(values).for_each(|(field, value)| fill(&field.schema, value))
        }
        (Value::Array(items), Type::Array(inner)) => items.iter_mut().for_each(|item| fill(inner, item)),
        (Value::Map(entries), Type::Map { value: inner, .. }) => {
            entries.iter_mut().for_each(|(_, value)| fill(inner, value))
        }
        _ => {}
    }
}
