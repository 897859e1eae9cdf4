//! Debezium's structures for types that the source holds as text.

use std::borrow::Cow;
use std::str::FromStr;

use lockgate_schemas::Value;
use serde::Serializer;

use crate::types::unquote;

/// Little-endian, without the high bytes that are zero.
pub(super) fn bits(text: &str) -> Value {
    let byte = |bits: &[u8]| bits.iter().fold(0_u8, |byte, bit| byte << 1 | (bit & 1));
    Value::Bytes(text.trim_start_matches('0').as_bytes().rchunks(8).map(byte).collect())
}

type HstoreEntry<'a> = (Cow<'a, str>, Option<Cow<'a, str>>);

/// From `"a"=>"1", "b"=>NULL`.
fn hstore(mut text: &str) -> Option<Vec<HstoreEntry<'_>>> {
    let mut entries = Vec::new();
    while !text.is_empty() {
        let (key, rest) = unquote(text)?;
        let rest = rest.strip_prefix("=>")?;
        let (value, rest) = match rest.strip_prefix("NULL") {
            Some(rest) => (None, rest),
            None => unquote(rest).map(|(value, rest)| (Some(value), rest))?,
        };
        entries.push((key, value));
        text = rest.strip_prefix(", ").unwrap_or(rest);
    }
    Some(entries)
}

pub(super) fn hstore_as_json(text: &str) -> Option<Value> {
    let mut json = Vec::with_capacity(text.len() + 2);
    serde_json::Serializer::new(&mut json).collect_map(hstore(text)?).ok()?;
    json.try_into().ok().map(Value::Text)
}

pub(super) fn hstore_as_map(text: &str) -> Option<Value> {
    let text_value = |text: Cow<str>| Value::text(text.into_owned());
    let entries =
        hstore(text)?.into_iter().map(|(key, value)| (text_value(key), value.map_or(Value::Null, text_value)));
    Some(Value::Map(entries.collect()))
}

/// PostGIS writes extended well-known binary in hexadecimal. Gives those bytes and their SRID.
pub(super) fn spatial(text: &str) -> Option<(Value, Value)> {
    const HAS_SRID: i32 = 0x2000_0000;
    let wkb = hex::decode(text).ok()?;
    let number = if *wkb.first()? == 0 { i32::from_be_bytes } else { i32::from_le_bytes };
    let number_at = |at: usize| wkb.get(at..)?.first_chunk().copied().map(number);
    let srid = if number_at(1)? & HAS_SRID == 0 { Value::Null } else { Value::Int(number_at(5)?.into()) };
    Some((Value::Bytes(wkb.into()), srid))
}

/// From `[1,2.5]`.
pub(super) fn vector<T: FromStr>(text: &str, value: fn(T) -> Value) -> Option<Value> {
    let items = text.strip_prefix('[')?.strip_suffix(']')?.split_terminator(',');
    items.map(|item| item.parse().ok().map(value)).collect::<Option<_>>().map(Value::Array)
}

/// From `{1:0.5,3:2}/5`.
pub(super) fn sparse_vector(text: &str) -> Option<Value> {
    let small = |text: &str| text.parse().ok().map(|number: i16| Value::Int(number.into()));
    let (entries, dimensions) = text.strip_prefix('{')?.split_once("}/")?;
    let entry = |entry: &str| {
        let (index, number) = entry.split_once(':')?;
        Some((small(index)?, Value::Double(number.parse().ok()?)))
    };
    let entries = entries.split_terminator(',').map(entry).collect::<Option<_>>()?;
    Some(Value::Record(vec![small(dimensions)?, Value::Map(entries)]))
}
