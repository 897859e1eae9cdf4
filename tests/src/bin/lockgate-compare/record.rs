//! What is compared: a topic's records and a collection's documents, in one form.

use mongodb::bson::{RawBsonRef, RawDocument};
use rdkafka::message::{Headers, Message, OwnedMessage};
use serde_json::{Map, Value, json};

/// What one side made of one case.
pub struct Outcome {
    pub case: String,
    pub records: Vec<Record>,
    pub failure: Option<String>,
}

pub struct Record {
    /// Its topic or collection.
    pub place: String,
    /// Records are paired by this.
    pub key: String,
    pub parts: Map<String, Value>,
    /// Whether its position among the others means anything. That of a copied document does not.
    pub ordered: bool,
}

impl Record {
    pub fn of_message(place: &str, message: &OwnedMessage, ordered: bool) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        let headers: Map<_, _> = headers.map(|header| (header.key.to_owned(), decode(header.value))).collect();
        let whole_key = decode(message.key());
        let key = label(payload(&whole_key));
        let parts = [("key", whole_key), ("value", decode(message.payload())), ("headers", headers.into())];
        Self {
            place: place.to_owned(),
            key,
            parts: parts.map(|(name, part)| (name.to_owned(), part)).into_iter().collect(),
            ordered,
        }
    }

    /// The values of `generated` fields must differ, so only their types are kept.
    pub fn of_document(place: &str, document: &RawDocument, generated: &[&str]) -> Self {
        let mut fields = tree(RawBsonRef::Document(document));
        for &name in generated {
            if let Ok(Some(value)) = document.get(name) {
                fields[name] = format!("a generated {:?}", value.element_type()).into();
            }
        }
        let key = label(&fields["_id"]);
        Self { place: place.to_owned(), key, parts: Map::from_iter([("document".to_owned(), fields)]), ordered: false }
    }

    pub fn set_key(&mut self, key: Value) {
        self.key = label(payload(&key));
        self.parts["key"] = key;
    }

    pub fn summary(&self) -> String {
        payload(self.parts.get("value").or(self.parts.get("document")).unwrap_or(&Value::Null)).to_string()
    }

    /// Replaces a value that must differ, and keeps whether it is a number, a string or null.
    pub fn blank(&mut self, part: &str, pointer: &str) {
        match self.parts.get_mut(part).and_then(|part| part.pointer_mut(pointer)) {
            Some(number @ Value::Number(_)) => *number = json!(0),
            Some(Value::String(text)) => text.clear(),
            _ => {}
        }
    }
}

/// Without the JSON converter's envelope.
fn payload(value: &Value) -> &Value {
    value.get("payload").unwrap_or(value)
}

/// A key's values alone, with no escapes added.
fn label(key: &Value) -> String {
    match key {
        Value::String(text) => text.clone(),
        Value::Object(fields) => fields.values().map(label).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

fn decode(bytes: Option<&[u8]>) -> Value {
    let Some(bytes) = bytes else { return Value::Null };
    serde_json::from_slice(bytes).unwrap_or_else(|_| match RawDocument::from_bytes(bytes) {
        Ok(document) => tree(RawBsonRef::Document(document)),
        Err(_) => String::from_utf8_lossy(bytes).into(),
    })
}

/// Each plain value as text that names its type.
fn tree(value: RawBsonRef<'_>) -> Value {
    match value {
        RawBsonRef::Document(fields) => fields
            .iter()
            .map(|field| field.expect("valid BSON"))
            .map(|(name, value)| (name.as_str(), tree(value)))
            .collect(),
        RawBsonRef::Array(items) => items.into_iter().map(|item| tree(item.expect("valid BSON"))).collect(),
        RawBsonRef::Decimal128(decimal) => format!("Decimal128({decimal})").into(),
        plain => format!("{plain:?}").into(),
    }
}
