//! An event's parts, from raw BSON.

use bytes::Bytes;
use lockgate_connector::{Error, Result};
use lockgate_messaging::HeaderValue;
use lockgate_outbox::{Content, MAX_KEY_BYTES, decimal};
use lockgate_schemas::bson::{ElementType, JsonMode, JsonStyle, type_name, write_fields};
use lockgate_schemas::{Bson as Raw, ValueError};
use mongodb::bson::{Bson, Document, RawDocument, bson, doc};

use super::Outbox;

const UUID_SUBTYPE: u8 = 4;

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Fatal(format!("a document cannot be read ({cause}); mend or delete it"))
}

/// `None` for null too.
pub fn field(document: &Raw, name: &str) -> Result<Option<Raw>, ValueError> {
    Ok(document.get(name)?.filter(|value| !matches!(value.kind(), ElementType::Null | ElementType::Undefined)))
}

fn json(value: &Raw, mode: JsonMode) -> Result<Vec<u8>, ValueError> {
    let mut json = Vec::with_capacity(value.bytes().len() + 16);
    value.write_json(JsonStyle { mode, compact: true }, &mut json).map(|()| json)
}

fn uuid_of(value: &Raw) -> Option<String> {
    let (_, data) = value.binary().filter(|(subtype, _)| *subtype == UUID_SUBTYPE)?;
    Some(uuid::Uuid::from_slice(&data).ok()?.to_string())
}

/// An id or a key as an application would print it: a string, an ObjectId or a UUID bare, and anything else as JSON.
pub fn text_of(value: &Raw) -> Result<String, ValueError> {
    match value.as_str().map(str::to_owned).or_else(|| uuid_of(value)) {
        Some(text) => Ok(text),
        None if value.kind() == ElementType::ObjectId => Ok(hex::encode(value.bytes())),
        None => Ok(String::from_utf8_lossy(&json(value, JsonMode::Relaxed)?).into_owned()),
    }
}

/// For a query.
pub fn parsed(value: &Raw) -> Result<Bson, ValueError> {
    let mut bytes = Vec::new();
    write_fields(&mut bytes, [("", value.kind(), &value.bytes()[..])])?;
    let document = RawDocument::from_bytes(&bytes).and_then(Document::try_from);
    Ok(document.map_err(|_| ValueError::new("it is not valid BSON"))?.remove("").unwrap_or_default())
}

pub fn id_of(document: &Raw) -> Result<(Raw, String)> {
    let id = document.get("_id").map_err(unreadable)?.ok_or_else(|| unreadable("it has no _id"))?;
    text_of(&id).map(|text| (id, text)).map_err(unreadable)
}

/// Of a document in which it was projected as `key`.
pub fn key_of(document: &Raw) -> Result<Option<(Bson, String)>, ValueError> {
    match field(document, "key")? {
        // A query would take these for several keys, or for a pattern.
        Some(key) if matches!(key.kind(), ElementType::Array | ElementType::RegularExpression) => {
            Err(ValueError::new(format!("its key is of the type {}", type_name(key.kind()))))
        }
        Some(key) if key.as_str().map_or(key.bytes().len(), str::len) > MAX_KEY_BYTES => {
            Err(ValueError::new(format!("its key has more than {MAX_KEY_BYTES} bytes")))
        }
        key => key.map(|key| Ok((parsed(&key)?, text_of(&key)?))).transpose(),
    }
}

impl Outbox {
    pub(super) fn key(&self) -> Bson {
        let or_else = |otherwise, path| bson!({"$ifNull": [format!("${path}"), otherwise]});
        self.key_paths.iter().rfold(Bson::Null, or_else)
    }

    pub(super) fn has_none_of(&self, keys: &[Bson]) -> Document {
        let has_one_at = |(index, path): (usize, &String)| {
            let absent = self.key_paths[..index].iter().map(|earlier| (earlier.clone(), Bson::Null));
            Document::from_iter(absent.chain([(path.clone(), bson!({"$in": keys}))]))
        };
        doc! {"$nor": self.key_paths.iter().enumerate().map(has_one_at).collect::<Vec<_>>()}
    }

    /// What [`Self::content_of`] takes.
    pub(super) fn content_projection(&self) -> Document {
        doc! {"topic": 1, "event": 1, "key": self.key(), "time": format!("${}", self.time)}
    }

    pub(super) fn content_of(&self, document: &Raw) -> Result<Content, ValueError> {
        key_of(document)?;
        let topic = field(document, "topic")?.and_then(|topic| topic.as_str().map(str::to_owned));
        let event = field(document, "event")?.filter(|event| event.kind() == ElementType::EmbeddedDocument);
        let event = event.ok_or_else(|| ValueError::new("it has no `event` document"))?;
        let body = event.get("body")?.ok_or_else(|| ValueError::new("it has no event.body"))?;
        Ok(Content {
            topic: topic.unwrap_or_default(),
            body: Bytes::from(json(&body, self.json)?),
            metadata: match field(&event, "metadata")? {
                Some(metadata) if metadata.kind() == ElementType::EmbeddedDocument => entries_of(&metadata)?,
                Some(_) => return Err(ValueError::new("event.metadata is not a document")),
                None => Vec::new(),
            },
            created_ms: field(document, "time")?.and_then(|time| time.as_millis()),
        })
    }
}

fn entries_of(container: &Raw) -> Result<Vec<(String, HeaderValue)>, ValueError> {
    container.elements()?.map(|entry| entry.and_then(|(name, value)| Ok((name.into(), header_of(&value)?)))).collect()
}

fn header_of(value: &Raw) -> Result<HeaderValue, ValueError> {
    let typed = match value.kind() {
        ElementType::Null | ElementType::Undefined => Some(HeaderValue::Null),
        ElementType::Boolean => value.as_bool().map(HeaderValue::Bool),
        ElementType::Int32 => value.as_i64().map(|number| HeaderValue::I32(number as i32)),
        ElementType::Int64 => value.as_i64().map(HeaderValue::I64),
        ElementType::Double => value.as_f64().map(HeaderValue::F64),
        ElementType::DateTime => value.as_millis().map(HeaderValue::Timestamp),
        ElementType::Decimal128 => {
            Some(decimal(String::from_utf8_lossy(&json(value, JsonMode::Simplified)?).trim_matches('"')))
        }
        ElementType::Binary => {
            uuid_of(value).map(HeaderValue::Uuid).or_else(|| value.binary().map(|(_, data)| HeaderValue::Bytes(data)))
        }
        ElementType::Array => Some(HeaderValue::List(entries_of(value)?.into_iter().map(|(_, item)| item).collect())),
        ElementType::EmbeddedDocument => Some(HeaderValue::Table(entries_of(value)?)),
        _ => None,
    };
    typed.map_or_else(|| text_of(value).map(HeaderValue::Text), Ok)
}
