//! The types of headers.

use lapin::types::{AMQPValue, DecimalValue, FieldTable, MAX_FIELD_NESTING};
use lockgate_messaging::HeaderValue;

use crate::queues;

pub fn read(value: &AMQPValue) -> HeaderValue {
    match value {
        AMQPValue::Void => HeaderValue::Null,
        AMQPValue::Boolean(value) => HeaderValue::Bool(*value),
        AMQPValue::ShortShortInt(value) => HeaderValue::I8(*value),
        AMQPValue::ShortShortUInt(value) => HeaderValue::U8(*value),
        AMQPValue::ShortInt(value) => HeaderValue::I16(*value),
        AMQPValue::ShortUInt(value) => HeaderValue::U16(*value),
        AMQPValue::LongInt(value) => HeaderValue::I32(*value),
        AMQPValue::LongUInt(value) => HeaderValue::U32(*value),
        AMQPValue::LongLongInt(value) => HeaderValue::I64(*value),
        AMQPValue::Float(value) => HeaderValue::F32(*value),
        AMQPValue::Double(value) => HeaderValue::F64(*value),
        AMQPValue::DecimalValue(value) => HeaderValue::Decimal(digits(*value)),
        AMQPValue::Timestamp(seconds) => millis(*seconds).map_or(HeaderValue::U64(*seconds), HeaderValue::Timestamp),
        AMQPValue::ShortString(text) => HeaderValue::Text(text.to_string()),
        AMQPValue::LongString(text) => match String::from_utf8(text.as_bytes().into()) {
            Ok(text) => HeaderValue::Text(text),
            Err(error) => HeaderValue::Bytes(error.into_bytes().into()),
        },
        AMQPValue::ByteArray(bytes) => HeaderValue::Bytes(bytes.as_slice().to_vec().into()),
        AMQPValue::FieldArray(items) => HeaderValue::List(items.into_iter().map(read).collect()),
        AMQPValue::FieldTable(table) => {
            HeaderValue::Table(table.into_iter().map(|(name, value)| (name.to_string(), read(value))).collect())
        }
    }
}

pub fn millis(seconds: u64) -> Option<i64> {
    i64::try_from(seconds).ok()?.checked_mul(1000)
}

/// `None` unless it is whole seconds since 1970.
pub fn seconds(millis: i64) -> Option<u64> {
    u64::try_from(millis / 1000).ok().filter(|_| millis % 1000 == 0)
}

/// The nearest that the protocol has, and whether that is of the same type.
pub fn write(value: &HeaderValue, depth: usize) -> Result<(AMQPValue, bool), String> {
    if depth >= MAX_FIELD_NESTING {
        return Err(format!("it is nested more than {MAX_FIELD_NESTING} deep"));
    }
    let inner = |value| write(value, depth + 1).map(|(value, _)| value);
    let same = match value {
        HeaderValue::Null => Some(AMQPValue::Void),
        HeaderValue::Text(text) => Some(AMQPValue::LongString(text.as_str().into())),
        HeaderValue::Bytes(bytes) => Some(AMQPValue::ByteArray(bytes[..].into())),
        HeaderValue::Bool(value) => Some(AMQPValue::Boolean(*value)),
        HeaderValue::I8(value) => Some(AMQPValue::ShortShortInt(*value)),
        HeaderValue::U8(value) => Some(AMQPValue::ShortShortUInt(*value)),
        HeaderValue::I16(value) => Some(AMQPValue::ShortInt(*value)),
        HeaderValue::U16(value) => Some(AMQPValue::ShortUInt(*value)),
        HeaderValue::I32(value) => Some(AMQPValue::LongInt(*value)),
        HeaderValue::U32(value) => Some(AMQPValue::LongUInt(*value)),
        HeaderValue::I64(value) => Some(AMQPValue::LongLongInt(*value)),
        // Erlang has no NaN and no infinity, and a broker that cannot read a header closes the connection.
        HeaderValue::F32(value) => value.is_finite().then_some(AMQPValue::Float(*value)),
        HeaderValue::F64(value) => value.is_finite().then_some(AMQPValue::Double(*value)),
        HeaderValue::Decimal(text) => decimal(text).map(AMQPValue::DecimalValue),
        HeaderValue::Timestamp(millis) => seconds(*millis).map(AMQPValue::Timestamp),
        HeaderValue::U64(_) | HeaderValue::Uuid(_) | HeaderValue::Symbol(_) => None,
        HeaderValue::List(items) => {
            Some(AMQPValue::FieldArray(items.iter().map(inner).collect::<Result<Vec<_>, _>>()?.into()))
        }
        HeaderValue::Table(entries) => {
            let mut table = FieldTable::default();
            for (name, value) in entries {
                table.insert(queues::name(name)?, inner(value)?);
            }
            Some(AMQPValue::FieldTable(table))
        }
    };
    let nearest = || match *value {
        HeaderValue::Timestamp(millis) => AMQPValue::LongLongInt(millis),
        HeaderValue::U64(number) if number <= i64::MAX as u64 => AMQPValue::LongLongInt(number as i64),
        _ => AMQPValue::LongString(value.text().into()),
    };
    Ok(same.map_or_else(|| (nearest(), false), |same| (same, true)))
}

/// The protocol's decimals are signed, though the client's type is not.
fn digits(DecimalValue { scale, value }: DecimalValue) -> String {
    let (value, scale) = (value.cast_signed(), usize::from(scale));
    let all = format!("{:0width$}", value.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = all.split_at(all.len() - scale);
    [if value < 0 { "-" } else { "" }, whole, if scale > 0 { "." } else { "" }, fraction].concat()
}

fn decimal(text: &str) -> Option<DecimalValue> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let value = format!("{whole}{fraction}").parse::<i32>().ok()?.cast_unsigned();
    Some(DecimalValue { scale: fraction.len().try_into().ok()?, value })
}
