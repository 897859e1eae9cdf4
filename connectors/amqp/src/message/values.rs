//! AMQP's values and ids, as headers and text.

use fe2o3_amqp::types::messaging::MessageId;
use fe2o3_amqp::types::primitives::{Timestamp, Value};
use lockgate_messaging::HeaderValue;
use uuid::Uuid;

/// The one entry of a table that stands for a value of a type that only AMQP 1.0 has. It holds its encoding.
const ENCODED: &str = "lockgate.amqp.encoded";
const MAX_ENCODED_BYTES: usize = 1024;

pub fn header_of(value: Value) -> Result<HeaderValue, serde_amqp::Error> {
    Ok(match value {
        Value::Null => HeaderValue::Null,
        Value::Bool(value) => HeaderValue::Bool(value),
        Value::Ubyte(value) => HeaderValue::U8(value),
        Value::Ushort(value) => HeaderValue::U16(value),
        Value::Uint(value) => HeaderValue::U32(value),
        Value::Ulong(value) => HeaderValue::U64(value),
        Value::Byte(value) => HeaderValue::I8(value),
        Value::Short(value) => HeaderValue::I16(value),
        Value::Int(value) => HeaderValue::I32(value),
        Value::Long(value) => HeaderValue::I64(value),
        Value::Float(value) => HeaderValue::F32(value.0),
        Value::Double(value) => HeaderValue::F64(value.0),
        Value::Timestamp(time) => HeaderValue::Timestamp(time.milliseconds()),
        Value::Uuid(id) => HeaderValue::Uuid(Uuid::from_bytes(id.into_inner()).to_string()),
        Value::Binary(bytes) => HeaderValue::Bytes(bytes.into_vec().into()),
        Value::String(text) => HeaderValue::Text(text),
        Value::Symbol(text) => HeaderValue::Symbol(text.into_inner()),
        Value::List(items) => HeaderValue::List(items.into_iter().map(header_of).collect::<Result<_, _>>()?),
        other => HeaderValue::Table(vec![(ENCODED.to_owned(), HeaderValue::Bytes(serde_amqp::to_vec(&other)?.into()))]),
    })
}

/// `None` where AMQP has no such type.
pub fn value_of(header: &HeaderValue) -> Option<Value> {
    Some(match header {
        HeaderValue::Null => Value::Null,
        HeaderValue::Bool(value) => Value::Bool(*value),
        HeaderValue::U8(value) => Value::Ubyte(*value),
        HeaderValue::U16(value) => Value::Ushort(*value),
        HeaderValue::U32(value) => Value::Uint(*value),
        HeaderValue::U64(value) => Value::Ulong(*value),
        HeaderValue::I8(value) => Value::Byte(*value),
        HeaderValue::I16(value) => Value::Short(*value),
        HeaderValue::I32(value) => Value::Int(*value),
        HeaderValue::I64(value) => Value::Long(*value),
        HeaderValue::F32(value) => Value::Float((*value).into()),
        HeaderValue::F64(value) => Value::Double((*value).into()),
        HeaderValue::Timestamp(time) => Value::Timestamp(Timestamp::from_milliseconds(*time)),
        HeaderValue::Uuid(text) => Value::Uuid(Uuid::try_parse(text).ok()?.into_bytes().into()),
        HeaderValue::Bytes(bytes) => Value::Binary(bytes.to_vec().into()),
        HeaderValue::Text(text) => Value::String(text.clone()),
        HeaderValue::Symbol(text) if text.is_ascii() => Value::Symbol(text.as_str().into()),
        HeaderValue::List(items) => Value::List(items.iter().map(value_of).collect::<Option<_>>()?),
        HeaderValue::Table(entries) => match &entries[..] {
            // The decoder recurses, so the length bounds its depth.
            [(name, HeaderValue::Bytes(bytes))] if name == ENCODED && bytes.len() <= MAX_ENCODED_BYTES => {
                serde_amqp::from_slice(bytes).ok()?
            }
            _ => return None,
        },
        HeaderValue::Symbol(_) | HeaderValue::Decimal(_) => return None,
    })
}

/// With the name of its type, unless it is a string.
pub fn text_of_id(id: MessageId) -> (String, Option<&'static str>) {
    match id {
        MessageId::String(text) => (text, None),
        MessageId::Ulong(number) => (number.to_string(), Some("ulong")),
        MessageId::Uuid(id) => (Uuid::from_bytes(id.into_inner()).to_string(), Some("uuid")),
        MessageId::Binary(bytes) => (hex::encode(&bytes[..]), Some("binary")),
    }
}

/// A string, if a transform has left a text that is not of that type.
pub fn id_of_text(text: String, type_name: Option<&str>) -> MessageId {
    let typed = match type_name {
        Some("ulong") => text.parse().ok().map(MessageId::Ulong),
        Some("uuid") => Uuid::try_parse(&text).ok().map(|id| MessageId::Uuid(id.into_bytes().into())),
        Some("binary") => hex::decode(&text).ok().map(|bytes| MessageId::Binary(bytes.into())),
        _ => None,
    };
    typed.unwrap_or(MessageId::String(text))
}
