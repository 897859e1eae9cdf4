//! A document's values, as expressions and conversions meet them.
//!
//! A value stays a [`Value::Bson`] until something needs its content, so it keeps its exact type and
//! its place in the document's buffer. Dates, ObjectIds, UUIDs and the rarer types stay so for good:
//! no plain value could be told apart from an integer or a string.

mod alike;
mod names;
mod place;

use std::borrow::Cow;

use lockgate_schemas::bson::{self, ElementType, JsonMode, JsonStyle};
use lockgate_schemas::{Bson, Bytes, Value, utf8};

pub use alike::{is_exactly, key_form};
pub use names::Names;
pub use place::{SOME_KEY, Spelled, join_path, locate};

use crate::misfit::{Clue, Fault, Outcome};

pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const LEGACY_UUID: u8 = 3;
const UUID: u8 = 4;

/// A field or an item, unread unless it is null.
#[inline]
pub fn held(raw: Bson) -> Value {
    if raw.kind() == ElementType::Null { Value::Null } else { Value::Bson(raw) }
}

/// The plain value, one level deep; `None` for a type that has none.
pub fn open(raw: &Bson) -> Outcome<Option<Value>> {
    let plain = match raw.kind() {
        ElementType::String => text(raw),
        ElementType::Int32 | ElementType::Int64 => raw.as_i64().map(Value::Int),
        ElementType::Double => raw.as_f64().map(Value::Double),
        ElementType::Boolean => raw.as_bool().map(Value::Bool),
        ElementType::Decimal128 => raw.as_decimal(),
        ElementType::Null => Some(Value::Null),
        ElementType::Binary if uuid(raw).is_none() => raw.binary().map(|(_, data)| Value::Bytes(data)),
        ElementType::Array => {
            let items = raw.elements()?.map(|item| Ok(held(item?.1)));
            Some(Value::Array(items.collect::<Outcome<_>>()?))
        }
        ElementType::EmbeddedDocument => {
            let entries = raw.elements()?.map(|field| field.map(|(name, value)| (Value::text(name), held(value))));
            Some(Value::Map(entries.collect::<Result<_, _>>()?))
        }
        _ => return Ok(None),
    };
    plain.map(Some).ok_or_else(|| unreadable(raw))
}

pub fn opened(value: &Value) -> Outcome<Cow<'_, Value>> {
    let Value::Bson(raw) = value else { return Ok(Cow::Borrowed(value)) };
    Ok(open(raw)?.map_or(Cow::Borrowed(value), Cow::Owned))
}

#[cold]
pub fn unreadable(raw: &Bson) -> Fault {
    Fault::bad("its bytes are not valid for that type; mend it where it is stored, or leave the field out")
        .about([Clue::of(raw)])
}

/// Shares the document's buffer.
fn text(raw: &Bson) -> Option<Value> {
    let content = raw.bytes().get(size_of::<i32>()..)?.strip_suffix(&[0])?;
    utf8::shared(raw.bytes().slice_ref(content)).ok().map(Value::Text)
}

pub fn uuid(raw: &Bson) -> Option<Bytes> {
    raw.binary().filter(|(subtype, data)| *subtype == UUID && data.len() == 16).map(|(_, data)| data)
}

/// An ObjectId in hexadecimal, or a UUID with its hyphens.
pub fn identifier_text(raw: &Bson) -> Option<Value> {
    let mut text = [b'-'; 36];
    let text = if raw.kind() == ElementType::ObjectId {
        hex::encode_to_slice(raw.bytes(), &mut text[..24]).ok()?;
        &text[..24]
    } else {
        let uuid = uuid(raw)?;
        for (hyphens, group) in [0..4, 4..6, 6..8, 8..10, 10..16].into_iter().enumerate() {
            let digits = &mut text[2 * group.start + hyphens..2 * group.end + hyphens];
            hex::encode_to_slice(&uuid[group], digits).ok()?;
        }
        &text[..]
    };
    str::from_utf8(text).ok().map(Value::text)
}

/// The bytes of an ObjectId, or of binary data of any subtype.
pub fn bytes(raw: &Bson) -> Option<Value> {
    let id = (raw.kind() == ElementType::ObjectId).then(|| raw.bytes().clone());
    id.or_else(|| Some(raw.binary()?.1)).map(Value::Bytes)
}

pub fn date(millis: i64) -> Value {
    Value::Bson(Bson::new(ElementType::DateTime, Bytes::copy_from_slice(&millis.to_le_bytes())))
}

/// A double that is exactly an integer of 64 bits.
pub fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0).then(|| i64::try_from(number as i128).ok())?
}

/// Extended JSON text.
pub fn to_json(value: &Value, mode: JsonMode) -> Outcome<Value> {
    let (style, mut json) = (JsonStyle { mode, compact: false }, Vec::new());
    if let Value::Bson(raw) = value {
        raw.write_json(style, &mut json)?;
    } else {
        let mut built = Vec::new();
        // The reason is dropped, since it may quote a number.
        let kind = bson::write_value(None, value, &mut built).map_err(|_| {
            Fault::bad("BSON cannot hold the value: a decimal has at most 34 digits, and a map's keys are strings")
        })?;
        bson::write_json(kind, &built, style, &mut json)?;
    }
    Ok(Value::text(String::from_utf8(json).expect("Extended JSON is UTF-8")))
}

/// The BSON type that a value has, or would be stored as.
pub fn type_of(value: &Value) -> ElementType {
    match value {
        Value::Bson(raw) => raw.kind(),
        Value::Null | Value::Absent | Value::Unchanged | Value::Unfit(_) => ElementType::Null,
        Value::Bool(_) => ElementType::Boolean,
        Value::Int(_) => ElementType::Int64,
        Value::Float(_) | Value::Double(_) => ElementType::Double,
        Value::Decimal(_) => ElementType::Decimal128,
        Value::Text(_) => ElementType::String,
        Value::Bytes(_) => ElementType::Binary,
        Value::Array(_) => ElementType::Array,
        Value::Map(_) | Value::Record(_) => ElementType::EmbeddedDocument,
    }
}

/// Whether `key` is the sort of thing that `container` is searched by. In a dotted path, an
/// array's index is a name.
pub fn can_hold(container: &Value, key: &Value) -> bool {
    match (container, type_of(container), key) {
        (Value::Bson(_), ElementType::Array, Value::Text(name)) => name.parse::<u32>().is_ok(),
        (Value::Map(_) | Value::Record(_), ..)
        | (_, ElementType::Array, Value::Int(_))
        | (_, ElementType::EmbeddedDocument, Value::Text(_)) => true,
        _ => false,
    }
}

/// A document's field or an array's item.
pub fn child(container: &Bson, key: &Value) -> Outcome<Option<Value>> {
    let found = match key {
        Value::Text(name) => container.get(name)?,
        Value::Int(index) if let Ok(index) = usize::try_from(*index) => {
            let mut items = container.elements()?.enumerate();
            items.find(|(at, item)| *at == index || item.is_err()).map(|(_, item)| item).transpose()?.map(|item| item.1)
        }
        _ => None,
    };
    Ok(found.map(held))
}
