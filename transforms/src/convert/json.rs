//! String fields that hold JSON.

use lockgate_schemas::{Schema, Type, Value};

pub const JSON_NAME: &str = "io.debezium.data.Json";

/// Whether a string is marked as JSON, as Debezium marks it.
pub fn holds_json(field: &Schema) -> bool {
    field.ty == Type::String && field.name.as_deref() == Some(JSON_NAME)
}

pub fn check_json_default(field: &Schema) -> Result<(), String> {
    match &field.default {
        Some(Value::Text(text)) if holds_json(field) && !is_json(text) => {
            Err("it holds JSON, so its default must be JSON text; a string there has its own quotes".to_owned())
        }
        _ => Ok(()),
    }
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde_json::Value>(text).is_ok()
}
