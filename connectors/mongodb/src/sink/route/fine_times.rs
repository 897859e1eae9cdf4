//! Times that are finer than a BSON date's milliseconds.
//!
//! On a contract, a record's timestamp field becomes a date, followed by `<name>_micros` or
//! `<name>_nanos` with what is left over, if anything is. Where there is no room for that field (in a
//! key, an array, a map or a union), for a time of day, and on other topics, it is a long in its own unit.

use lockgate_schemas::bson::{DocumentWriter, ElementType, write_array, write_document, write_value};
use lockgate_schemas::{Field, Schema, TimeUnit, Type, Value};

use crate::sink::raw::{self, Checked, Push};

fn holds_any(schema: &Schema) -> bool {
    match &schema.ty {
        Type::Time(unit) | Type::Timestamp { unit, .. } => *unit != TimeUnit::Millis,
        Type::Array(inner) | Type::Map { value: inner, .. } => holds_any(inner),
        Type::Struct(fields) => fields.iter().any(|field| holds_any(&field.schema)),
        _ => false,
    }
}

/// The name of the field for what `field`'s date leaves over, and how many of its units make a millisecond.
pub fn fraction_of(field: &Field, record: &Schema) -> Option<(String, i64)> {
    let (suffix, per_milli) = match field.schema.ty {
        Type::Timestamp { unit: TimeUnit::Micros, .. } => ("_micros", 1_000),
        Type::Timestamp { unit: TimeUnit::Nanos, .. } => ("_nanos", 1_000_000),
        _ => return None,
    };
    let name = [&field.name, suffix].concat();
    record.field_index(&name).is_none().then_some((name, per_milli))
}

/// As [`write_value`], which would refuse such times.
pub fn write(schema: &Schema, value: &Value, as_dates: bool, out: &mut Vec<u8>) -> Checked<ElementType> {
    match (&schema.ty, value) {
        _ if !holds_any(schema) => write_value(Some(schema), value, out),
        (Type::Struct(branches), Value::Record(values)) if schema.is_union() => {
            let chosen = branches.iter().zip(values).find(|(_, value)| !matches!(value, Value::Null));
            chosen.map_or(Ok(ElementType::Null), |(branch, value)| write(&branch.schema, value, as_dates, out))
        }
        (Type::Struct(fields), Value::Record(values)) => write_document(out, |document| {
            fields.iter().zip(values).try_for_each(|(field, value)| push(field, schema, value, as_dates, document))
        }),
        (Type::Array(item), Value::Array(items)) => {
            write_array(out, items, |value, out| write(item, value, as_dates, out))
        }
        (Type::Map { value: inner, .. }, Value::Map(entries)) => write_document(out, |document| {
            entries.iter().try_for_each(|(key, value)| match key.as_str() {
                Some(name) => document.push_with(name, |out| write(inner, value, as_dates, out)),
                None => raw::refuse("only a map with text keys can be a document"),
            })
        }),
        _ => write_value(None, value, out),
    }
}

fn push(field: &Field, record: &Schema, value: &Value, as_dates: bool, document: &mut DocumentWriter) -> Checked<()> {
    let (Some((fraction, per_milli)), Value::Int(units)) =
        (as_dates.then(|| fraction_of(field, record)).flatten(), value)
    else {
        return document.push_with(&field.name, |out| write(&field.schema, value, as_dates, out));
    };
    document.push(&field.name, ElementType::DateTime, &units.div_euclid(per_milli).to_le_bytes())?;
    match units.rem_euclid(per_milli) {
        0 => Ok(()),
        left => document.int(&fraction, left as i32),
    }
}
