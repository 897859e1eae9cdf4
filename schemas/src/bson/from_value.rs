//! Connect's values as BSON, with the types that mongo-kafka's sink gives them.

use bson::spec::ElementType;

use super::layout::deeper;
use super::writer::{self, fixed};
use super::{decimal128, json};
use crate::error::{Fault, Located, fault, mismatch, whole_or_nothing};
use crate::{Schema, TimeUnit, Type, Value, ValueError, exact};

/// Appends the value exactly, or fails and appends nothing.
///
/// | Connect | BSON |
/// |---|---|
/// | int8, int16, int32 | int |
/// | int64, an integer with no schema | long |
/// | decimal | Decimal128 |
/// | date, time (on 1970-01-01), timestamp | date |
/// | string, UUID, JSON, enum | string |
/// | struct, map with text keys | document |
/// | union | its branch |
/// | a map with no schema that is Extended JSON, such as `{"$oid": …}` | the value that it stands for |
pub fn write_value(schema: Option<&Schema>, value: &Value, out: &mut Vec<u8>) -> Result<ElementType, ValueError> {
    whole_or_nothing(out, |out| {
        let start = out.len();
        let kind = write(schema, value, 0, out)?;
        writer::within_limit(start, out).map(|()| kind)
    })
}

fn write(schema: Option<&Schema>, value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    match (value, schema.map(|schema| &schema.ty)) {
        (Value::Record(values), Some(Type::Struct(fields))) => {
            exact::field_count(values.len(), fields.len())?;
            let mut members = fields.iter().zip(values);
            if schema.is_some_and(Schema::is_union) {
                let chosen = members.find(|(_, value)| !matches!(value, Value::Null));
                return chosen
                    .map_or(Ok(ElementType::Null), |(field, value)| write(Some(&field.schema), value, depth, out));
            }
            let (start, depth) = (writer::begin(out), deeper(depth)?);
            for (field, value) in members {
                writer::field(&field.name, out, |out| write(Some(&field.schema), value, depth, out))?;
            }
            writer::end_document(start, out);
            Ok(ElementType::EmbeddedDocument)
        }
        (Value::Record(_), _) => Err(fault("a record needs a schema that names each of its fields")),
        (Value::Array(items), ty) => {
            let item = if let Some(Type::Array(item)) = ty { Some(&**item) } else { None };
            let (start, depth) = (writer::begin(out), deeper(depth)?);
            for (index, value) in items.iter().enumerate() {
                writer::item(index, out, |out| write(item, value, depth, out))?;
            }
            writer::end_document(start, out);
            Ok(ElementType::Array)
        }
        (Value::Map(entries), None) if is_extended_json(entries) => {
            let mut text = Vec::new();
            crate::json::write_plain(None, value, &mut text)?;
            Ok(json::read_json(&text, out)?)
        }
        (Value::Map(entries), ty) => {
            let values = if let Some(Type::Map { value, .. }) = ty { Some(&**value) } else { None };
            let (start, depth) = (writer::begin(out), deeper(depth)?);
            for (index, (key, value)) in entries.iter().enumerate() {
                let name = key.as_str().ok_or_else(|| mismatch(key, "string key").in_item(index))?;
                writer::field(name, out, |out| write(values, value, depth, out))?;
            }
            writer::end_document(start, out);
            Ok(ElementType::EmbeddedDocument)
        }
        (_, ty) => scalar(ty, value, out),
    }
}

fn is_extended_json(entries: &[(Value, Value)]) -> bool {
    match entries {
        [(Value::Text(only), _)] => json::opens_wrapper(only.as_bytes()),
        [(Value::Text(first), _), (Value::Text(second), _)] => {
            json::is_wrapper_pair(first.as_bytes(), second.as_bytes())
        }
        _ => false,
    }
}

fn scalar(ty: Option<&Type>, value: &Value, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    Ok(match (value, ty) {
        (Value::Null, _) => ElementType::Null,
        (Value::Bool(flag), _) => fixed(ElementType::Boolean, [u8::from(*flag)], out),
        (Value::Text(text), _) => {
            writer::string(text.as_bytes(), out);
            ElementType::String
        }
        (Value::Bytes(bytes), _) => writer::binary(0, out, |out| {
            out.extend_from_slice(bytes);
            Ok(())
        })?,
        (Value::Bson(value), _) => {
            out.extend_from_slice(value.bytes());
            value.kind()
        }
        (Value::Double(number), Some(Type::Decimal { .. })) if !number.is_finite() => {
            fixed(ElementType::Decimal128, decimal128::from_non_finite(*number), out)
        }
        (Value::Decimal(_), _) | (Value::Int(_), Some(Type::Decimal { .. })) => {
            fixed(ElementType::Decimal128, decimal128::from_decimal(&*exact::any_decimal(value)?)?, out)
        }
        (Value::Float(_) | Value::Double(_), _) | (Value::Int(_), Some(Type::Float32 | Type::Float64)) => {
            fixed(ElementType::Double, exact::double(value)?.to_le_bytes(), out)
        }
        (Value::Int(number), _) => integer(ty, *number, out)?,
        _ => return Err(mismatch(value, "BSON value")),
    })
}

fn integer(ty: Option<&Type>, number: i64, out: &mut Vec<u8>) -> Result<ElementType, Fault> {
    let millis = match ty {
        Some(Type::Int8 | Type::Int16 | Type::Int32) => {
            return Ok(fixed(ElementType::Int32, (exact::integer(number, 32)? as i32).to_le_bytes(), out));
        }
        Some(Type::Date) => exact::integer(exact::finite_time(number)?, 32)? * 86_400_000,
        Some(Type::Time(unit)) => whole_millis(exact::time_of_day(number, *unit)?, *unit)?,
        Some(Type::Timestamp { unit, .. }) => whole_millis(exact::finite_time(number)?, *unit)?,
        _ => return Ok(fixed(ElementType::Int64, number.to_le_bytes(), out)),
    };
    Ok(fixed(ElementType::DateTime, millis.to_le_bytes(), out))
}

fn whole_millis(units: i64, unit: TimeUnit) -> Result<i64, Fault> {
    let per_milli = unit.per_second() / 1000;
    if units % per_milli == 0 {
        return Ok(units / per_milli);
    }
    Err(fault(
        "a BSON date holds whole milliseconds, and this time is finer; cut it to milliseconds first, or make the \
         field a long or a string",
    ))
}
