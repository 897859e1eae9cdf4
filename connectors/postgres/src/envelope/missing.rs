//! What a column holds in the rows that are older than it, for which Postgres sends no change.
//!
//! It travels as a parameter of the row's schema. On the field's own it would also alter the key's
//! schema, and in Avro it would pass to every other field of the same struct type.

use lockgate_schemas::{Field, Schema, Value, json};

fn name(field: &Field) -> String {
    format!("lockgate.missing.{}", field.name)
}

/// The parameter that gives `value`, in Connect's JSON; `None` if the field cannot hold it.
///
/// A required field whose default was dropped also gets it as its default, since a new field
/// without one would make the schema incompatible.
pub(super) fn declare(field: &mut Field, value: Value) -> Option<(String, String)> {
    let mut text = Vec::new();
    json::Encoder::new(&field.schema, json::Options::default()).ok()?.encode(&value, &mut text).ok()?;
    if !field.schema.optional && field.schema.fields().is_empty() {
        field.schema.default.get_or_insert(value);
    }
    Some((name(field), String::from_utf8(text).ok()?))
}

pub(crate) fn missing_value(row: &Schema, field: &Field) -> Option<Value> {
    json::read_payload(&field.schema, row.parameter(&name(field))?).ok()
}
