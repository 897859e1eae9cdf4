//! Messages in JSON, as a batch has them and as a pull gives them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use lockgate_log::Record;
use lockgate_messaging::names;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

/// A string if the bytes are UTF-8, and else `{"base64": "…"}`.
pub struct Blob(pub Bytes);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => out.serialize_str(text),
            Err(_) => json!({"base64": BASE64_STANDARD.encode(&self.0)}).serialize(out),
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let given = Json::deserialize(input)?;
        let encoded = given.as_object().filter(|form| form.len() == 1).and_then(|form| form.get("base64")?.as_str());
        if let Some(encoded) = encoded {
            return BASE64_STANDARD.decode(encoded).map(|it| Self(it.into())).map_err(Error::custom);
        }
        match given {
            Json::String(text) => Ok(Self(text.into())),
            // A fraction's digits as typed are lost: 1.10 would become 1.1.
            plain if plain.is_boolean() || plain.is_i64() || plain.is_u64() => Ok(Self(plain.to_string().into())),
            _ => Err(Error::custom(r#"expected a string, a whole number or {"base64": "…"}"#)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Posted<'a> {
    pub key: Option<Blob>,
    /// It is `Some(None)` for a tombstone.
    #[serde(default, deserialize_with = "given")]
    value: Option<Option<Blob>>,
    /// Stored as it is written.
    #[serde(default, borrow, deserialize_with = "given")]
    json: Option<&'a RawValue>,
    id: Option<Blob>,
    content_type: Option<Blob>,
    #[serde(default)]
    headers: BTreeMap<String, Option<Blob>>,
}

fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

impl Posted<'_> {
    pub fn payload(&self) -> Result<Option<&[u8]>, &'static str> {
        match (&self.value, self.json) {
            (Some(value), None) => Ok(value.as_ref().map(|value| &*value.0)),
            (None, Some(json)) => Ok(Some(json.get().as_bytes())),
            _ => Err("needs one of value and json"),
        }
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        fn bytes(blob: &Option<Blob>) -> Option<&[u8]> {
            blob.as_ref().map(|blob| &*blob.0)
        }
        let content_type = bytes(&self.content_type).or(self.json.map(|_| b"application/json".as_slice()));
        let own = [(names::ID, bytes(&self.id)), (names::CONTENT_TYPE, content_type)];
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), bytes(value)));
        given.chain(own.into_iter().filter(|(_, value)| value.is_some()))
    }
}

pub fn pulled(record: &Record, receipt: &str) -> Json {
    let blob = |bytes: &Option<Bytes>| json!(bytes.clone().map(Blob));
    let header = |(name, value): &(Bytes, _)| (String::from_utf8_lossy(name).into_owned(), blob(value));
    let mut headers: serde_json::Map<_, _> = record.headers.iter().map(header).collect();
    json!({
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp_ms,
        "key": blob(&record.key),
        "value": blob(&record.value),
        "id": headers.shift_remove(names::ID),
        "content_type": headers.shift_remove(names::CONTENT_TYPE),
        "headers": headers,
        "receipt": receipt,
    })
}
