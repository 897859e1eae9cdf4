//! A message's metadata, as the columns of a row.
//!
//! Headers are `json` and not `jsonb`, which would lose their order and those that are repeated.

use std::fmt;

use lockgate_messaging::{HeaderValue, Metadata};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

/// From the year 1 to 9999, in milliseconds since 1970.
const EXPIRIES: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;

#[derive(Debug, PartialEq)]
pub struct Columns {
    pub message_id: Option<String>,
    pub priority: i16,
    pub expires_ms: Option<i64>,
    pub headers: String,
}

impl Columns {
    /// What a column cannot hold, or would not tell from nothing, stays a header.
    pub fn of(mut metadata: Metadata) -> Self {
        let message_id = metadata.id.take_if(|id| !id.contains('\0'));
        let priority = metadata.priority.take_if(|priority| *priority > 0).unwrap_or(0).into();
        let expires_ms = metadata.expires_ms.take_if(|expiry| EXPIRIES.contains(expiry));
        let typed = std::mem::take(&mut metadata.headers);
        let own =
            metadata.into_headers().into_iter().map(|(name, it)| (name, HeaderValue::from_plain(it.as_ref(), None)));
        let entry = |(name, value)| format!("{}:{}", Json::String(name), to_json(value));
        let entries: Vec<String> = typed.into_iter().chain(own).map(entry).collect();
        Self { message_id, priority, expires_ms, headers: format!("{{{}}}", entries.join(",")) }
    }

    pub fn into_metadata(self) -> serde_json::Result<Metadata> {
        let mut metadata = serde_json::Deserializer::from_str(&self.headers).deserialize_map(Headers)?;
        metadata.id = metadata.id.or(self.message_id);
        metadata.priority = u8::try_from(self.priority).ok().filter(|priority| *priority > 0).or(metadata.priority);
        metadata.expires_ms = self.expires_ms.or(metadata.expires_ms);
        Ok(metadata)
    }
}

fn to_json(value: HeaderValue) -> Json {
    match value {
        HeaderValue::Null => Json::Null,
        // With a NUL anywhere in it, SQL could read none of the headers.
        HeaderValue::Text(text) if text.contains('\0') => to_json(HeaderValue::Bytes(text.into())),
        HeaderValue::Text(text) => text.into(),
        HeaderValue::Bool(flag) => flag.into(),
        HeaderValue::I64(number) => number.into(),
        other => json!([other.type_name(), other.text()]),
    }
}

/// Any other JSON is its text, so that no digit is lost.
fn from_json(raw: &str) -> HeaderValue {
    let typed =
        || serde_json::from_str(raw).ok().and_then(|(name, text): (String, String)| HeaderValue::parse(&name, &text));
    let value = match serde_json::from_str(raw) {
        Ok(Json::Null) => Some(HeaderValue::Null),
        Ok(Json::String(text)) => Some(HeaderValue::Text(text)),
        Ok(Json::Bool(flag)) => Some(HeaderValue::Bool(flag)),
        Ok(Json::Number(number)) => number.as_i64().map(HeaderValue::I64),
        _ => typed(),
    };
    value.unwrap_or_else(|| HeaderValue::Text(raw.to_owned()))
}

struct Headers;

impl<'a> Visitor<'a> for Headers {
    type Value = Metadata;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Metadata, A::Error> {
        let mut metadata = Metadata::default();
        while let Some((name, raw)) = entries.next_entry::<String, &RawValue>()? {
            let value = from_json(raw.get());
            let is_own = match &value {
                HeaderValue::Text(text) => metadata.take(&name, text),
                HeaderValue::Bytes(bytes) => str::from_utf8(bytes).is_ok_and(|text| metadata.take(&name, text)),
                _ => false,
            };
            if !is_own {
                metadata.headers.push((name, value));
            }
        }
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use HeaderValue::*;

    #[test]
    fn every_part_comes_back() {
        let values =
            [Text("a".into()), Null, Bytes([255][..].into()), Bool(true), I64(7), I16(7), List(vec![F32(0.5)])];
        let headers: Vec<_> = values.into_iter().map(|value| ("same".to_owned(), value)).collect();
        for (id, priority, expires_ms) in [("m", 9, 1_800_000_000_123), ("\0", 0, i64::MAX)] {
            let metadata = Metadata {
                id: Some(id.to_owned()),
                priority: Some(priority),
                expires_ms: Some(expires_ms),
                reply_to: Some("back".into()),
                headers: headers.clone(),
                ..Metadata::default()
            };
            assert_eq!(Columns::of(metadata.clone()).into_metadata().unwrap(), metadata);
        }
    }

    #[test]
    fn other_json_is_its_text() {
        for raw in ["1.10", "123456789012345678901234567890", r#"{"a": []}"#, r#"["i8", "900"]"#] {
            assert_eq!(from_json(raw), Text(raw.to_owned()));
        }
    }

    #[test]
    fn no_headers_panic() {
        let sample = r#"{"a":"1","a":null,"b":["bytes","/w=="],"c":["f32","0.5"],"lockgate.priority":"0"}"#;
        lockgate_fuzz::text(&[sample], 5000, |headers| {
            let columns = Columns { message_id: None, priority: 0, expires_ms: None, headers: headers.to_owned() };
            columns.into_metadata().map(|metadata| Columns::of(metadata).into_metadata().unwrap()).is_ok()
        });
    }
}
