//! One form for the values that MongoDB takes for the same `_id`.

use bigdecimal::{BigDecimal, ToPrimitive};
use lockgate_schemas::bson::{self, DocumentWriter, ElementType, MAX_DEPTH};
use lockgate_schemas::{Bson, Bytes, Value, ValueError};

use super::{unreadable, whole};
use crate::expression::to_double;
use crate::misfit::{Fault, Outcome};

/// Each number in `id` becomes the first of int, long, double and decimal that holds it exactly, the
/// last without trailing zeros, and each symbol a string. `None` if that changes nothing.
pub fn key_form(id: &Bson) -> Outcome<Option<Bson>> {
    Ok(form_at(id, 0)?.filter(|form| form != id))
}

fn form_at(id: &Bson, depth: usize) -> Outcome<Option<Bson>> {
    Ok(Some(match id.kind() {
        ElementType::Int64 => match id.as_i64().map(i32::try_from) {
            // The low bytes come first.
            Some(Ok(_)) => Bson::new(ElementType::Int32, id.bytes().slice(..size_of::<i32>())),
            _ => return Ok(None),
        },
        ElementType::Double => of_double(id.as_f64().ok_or_else(|| unreadable(id))?),
        ElementType::Decimal128 => match id.as_decimal() {
            Some(Value::Decimal(number)) => of_decimal(number.normalized())?,
            Some(Value::Double(number)) => of_double(number),
            _ => return Err(unreadable(id)),
        },
        ElementType::Symbol => Bson::new(ElementType::String, id.bytes().clone()),
        ElementType::EmbeddedDocument | ElementType::Array if depth >= MAX_DEPTH => {
            return Err(Fault::bad(format!("`_id` nests more than {MAX_DEPTH} levels deep")));
        }
        kind @ (ElementType::EmbeddedDocument | ElementType::Array) => {
            let mut bytes = Vec::with_capacity(id.bytes().len());
            let mut writer = DocumentWriter::new(&mut bytes);
            for field in id.elements()? {
                let (name, value) = field?;
                let value = form_at(&value, depth + 1)?.unwrap_or(value);
                writer.push(name, value.kind(), value.bytes())?;
            }
            writer.finish();
            Bson::new(kind, bytes.into())
        }
        _ => return Ok(None),
    }))
}

fn of_integer(number: i64) -> Bson {
    match i32::try_from(number) {
        Ok(small) => Bson::new(ElementType::Int32, Bytes::copy_from_slice(&small.to_le_bytes())),
        Err(_) => Bson::new(ElementType::Int64, Bytes::copy_from_slice(&number.to_le_bytes())),
    }
}

fn of_double(number: f64) -> Bson {
    let bytes = if number.is_nan() { f64::NAN } else { number }.to_le_bytes();
    whole(number).map_or_else(|| Bson::new(ElementType::Double, Bytes::copy_from_slice(&bytes)), of_integer)
}

fn of_decimal(number: lockgate_schemas::Decimal) -> Result<Bson, ValueError> {
    let (exact, number) = (number.to_big(), Value::Decimal(number));
    if let Some(integer) = exact.is_integer().then(|| exact.to_i64()).flatten() {
        return Ok(of_integer(integer));
    }
    if let Some(double) = to_double(&number).filter(|double| is_exactly(*double, &exact)) {
        return Ok(of_double(double));
    }
    let mut bytes = Vec::new();
    Ok(Bson::new(bson::write_value(None, &number, &mut bytes)?, bytes.into()))
}

pub fn is_exactly(double: f64, number: &BigDecimal) -> bool {
    BigDecimal::try_from(double).is_ok_and(|double| double == *number)
}
