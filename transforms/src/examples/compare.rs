//! Compares a record with what an example expects of it.

use lockgate_schemas::json::write_plain;
use lockgate_schemas::{Field, Located, Schema, Type, Value, ValueError};
use serde_json::{Map, Value as Json};

use super::{only_known, values};
use crate::convert::holds_json;
use crate::suggest::excerpt;

/// Tells the first difference. Fields that `expected` leaves out may hold anything.
pub fn records(expected: &Map<String, Json>, found: &Value, fields: &[Field]) -> Result<(), String> {
    let found = if let Value::Record(values) = found { values.as_slice() } else { &[] };
    members(expected, found, fields).map_err(|difference| difference.to_string())
}

fn members(expected: &Map<String, Json>, found: &[Value], fields: &[Field]) -> Result<(), ValueError> {
    only_known(expected, fields)?;
    fields.iter().zip(found).try_for_each(|(Field { name, schema }, found)| match expected.get(name) {
        Some(expected) => same(expected, found, schema).map_err(|difference| difference.in_field(name)),
        None => Ok(()),
    })
}

fn same(expected: &Json, found: &Value, schema: &Schema) -> Result<(), ValueError> {
    let is_same = match (found, &schema.ty, expected) {
        (Value::Record(slots), Type::Struct(branches), _) if schema.is_union() => {
            match slots.iter().zip(branches).find(|(slot, _)| **slot != Value::Null) {
                Some((held, branch)) => return same(expected, held, &branch.schema),
                None => expected.is_null(),
            }
        }
        (Value::Null, ..) => expected.is_null(),
        (Value::Record(found), Type::Struct(fields), Json::Object(expected)) => {
            return members(expected, found, fields);
        }
        (Value::Array(found), Type::Array(item), Json::Array(expected)) if found.len() == expected.len() => {
            let mut pairs = expected.iter().zip(found).enumerate();
            return pairs
                .try_for_each(|(at, (expected, found))| same(expected, found, item).map_err(|it| it.in_item(at)));
        }
        (Value::Map(found), Type::Map { value, .. }, Json::Object(expected)) if found.len() == expected.len() => {
            return found.iter().try_for_each(|(key, found)| {
                let key = key.as_str().unwrap_or_default();
                let expected = expected.get(key).ok_or_else(|| ValueError::new("expected no such key"));
                expected.and_then(|expected| same(expected, found, value)).map_err(|it| it.in_field(key))
            });
        }
        (Value::Text(text), ty, _) if *ty == Type::Json || holds_json(schema) => {
            expected == &**text || serde_json::from_str::<Json>(text).is_ok_and(|found| found == *expected)
        }
        (_, ty, _) => {
            // As `lockgate tail` prints it, which for bytes is not how a column's value is written.
            let as_printed =
                || expected.is_string() && serde_json::from_str(&plain(found, schema)).ok().as_ref() == Some(expected);
            match (values::scalar(expected, ty), found) {
                (Some(Value::Decimal(one)), Value::Decimal(other)) => one.normalized() == other.normalized(),
                (read, _) => read.as_ref() == Some(found) || as_printed(),
            }
        }
    };
    if is_same {
        return Ok(());
    }
    let (expected, found) = (excerpt(&expected.to_string()), excerpt(&plain(found, schema)));
    Err(ValueError::new(format!("expected {expected}, but it is {found}")))
}

fn plain(value: &Value, schema: &Schema) -> String {
    let mut json = Vec::new();
    _ = write_plain(Some(schema), value, &mut json);
    String::from_utf8_lossy(&json).into_owned()
}
