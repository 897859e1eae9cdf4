//! Finds the parts of a change event.

use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_schemas::{Datum, Schema, Type, Value};

/// The schema of `value`, if it is a change event. As in Debezium, its name tells.
pub fn schema_of(value: &Datum) -> Option<&Arc<Schema>> {
    value.schema.as_ref().filter(|schema| schema.name.as_ref().is_some_and(|name| name.ends_with(".Envelope")))
}

pub fn index(envelope: &Schema, name: &str) -> Result<usize> {
    envelope.field_index(name).ok_or_else(|| Error::Record(format!("the change event has no field `{name}`")))
}

/// The index and the schema of `after`, which must be a row.
pub fn after_row(envelope: &Schema, for_documents: &str) -> Result<(usize, Arc<Schema>)> {
    let after = index(envelope, "after")?;
    match &envelope.fields()[after].schema {
        row @ Schema { ty: Type::Struct(_), .. } => Ok((after, Arc::new(row.clone()))),
        _ => Err(Error::Record(format!("`after` is not a row; for MongoDB's events use {for_documents}"))),
    }
}

/// Null where there is no such field.
#[inline]
pub fn field(record: &Value, index: Option<usize>) -> &Value {
    match (record, index) {
        (Value::Record(values), Some(index)) => values.get(index).unwrap_or(&Value::Null),
        _ => &Value::Null,
    }
}

#[inline]
pub fn take_field(record: &mut Value, index: Option<usize>) -> Value {
    match (record, index) {
        (Value::Record(values), Some(index)) => values.get_mut(index).map(std::mem::take).unwrap_or_default(),
        _ => Value::Null,
    }
}

#[inline]
pub fn is_null(value: &Value) -> bool {
    matches!(value, Value::Null)
}
