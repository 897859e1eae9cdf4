use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use bytestring::ByteString;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::read_typed::Reader;
use super::{read_untyped, schema};
use crate::error::{Fault, clip_to, fault};
use crate::{Datum, Schema, Value, ValueError, utf8};

/// Reads what Kafka's `JsonConverter` does, except that a null never becomes a default and a number
/// is never rounded to fit. Text without escapes shares the message's buffer.
#[derive(Debug)]
pub struct Decoder {
    schemas: bool,
    known: HashMap<Arc<str>, Arc<Known>>,
    known_bytes: usize,
    /// Most messages have the schema of the one before, which a comparison finds without parsing.
    latest: Option<Arc<Known>>,
}

#[derive(Debug)]
struct Known {
    text: Arc<str>,
    schema: Arc<Schema>,
    reader: Reader,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Envelope<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl Decoder {
    /// How much schema text is remembered, and so the most that one schema may have.
    pub const MAX_SCHEMA_BYTES: usize = 8 << 20;

    /// With `schemas`, each message must be `{"schema": ..., "payload": ...}`.
    pub fn new(schemas: bool) -> Self {
        Self { schemas, known: HashMap::new(), known_bytes: 0, latest: None }
    }

    pub fn decode(&mut self, bytes: &Bytes) -> Result<Datum, ValueError> {
        let message = utf8::shared(bytes.clone())
            .map_err(|_| ValueError::new("the message is not UTF-8, so not JSON; check which converter wrote it"))?;
        let datum = if self.schemas { self.enveloped(&message) } else { schemaless(&message, &message) };
        datum.map_err(|fault| *fault)
    }

    fn enveloped(&mut self, message: &ByteString) -> Result<Datum, Fault> {
        if let Some(latest) = &self.latest
            && let Some(payload) = latest.payload_of(message)
            && let Ok(datum) = latest.read(message, payload)
        {
            return Ok(datum);
        }
        let envelope = parse_envelope(message).map_err(|cause| {
            fault(format_args!(
                "the message is not {{\"schema\": ..., \"payload\": ...}} ({}); for plain JSON set the converter's \
                 `schemas.enable` to false",
                clip_to(&cause, 200)
            ))
        })?;
        match envelope.schema.get() {
            "null" => schemaless(message, envelope.payload.get()),
            text => self.learn(text)?.read(message, envelope.payload.get()),
        }
    }

    fn learn(&mut self, text: &str) -> Result<&Known, Fault> {
        if let Some(known) = self.known.get(text) {
            return Ok(self.latest.insert(known.clone()));
        }
        if text.len() > Self::MAX_SCHEMA_BYTES {
            return Err(fault(format_args!(
                "the schema has {} bytes; the limit is {}",
                text.len(),
                Self::MAX_SCHEMA_BYTES
            )));
        }
        let schema =
            schema::read(text).map_err(|error| fault(format_args!("the message's schema is invalid: {error}")))?;
        if self.known_bytes + text.len() > Self::MAX_SCHEMA_BYTES {
            self.known.clear();
            self.known_bytes = 0;
        }
        let known = Arc::new(Known { text: text.into(), reader: Reader::new(&schema), schema: Arc::new(schema) });
        self.known_bytes += text.len();
        self.known.insert(known.text.clone(), known.clone());
        Ok(self.latest.insert(known))
    }
}

impl Known {
    fn payload_of<'a>(&self, message: &'a str) -> Option<&'a str> {
        message.strip_prefix(schema::BEFORE)?.strip_prefix(&*self.text)?.strip_prefix(schema::AFTER)?.strip_suffix('}')
    }

    fn read(&self, message: &ByteString, payload: &str) -> Result<Datum, Fault> {
        Ok(Datum { value: self.reader.read(message, payload)?, schema: Some(self.schema.clone()) })
    }
}

/// Reads one value that was written without its schema.
pub fn read_payload(schema: &Schema, payload: &str) -> Result<Value, ValueError> {
    let message = ByteString::from(payload);
    Reader::new(schema).read(&message, &message).map_err(|fault| *fault)
}

fn parse_envelope(message: &str) -> Result<Envelope<'_>, String> {
    // serde would also take a list of two for the struct.
    if message.trim_start().starts_with('[') {
        return Err("it is a list".into());
    }
    serde_json::from_str(message).map_err(|error| error.to_string())
}

fn schemaless(message: &ByteString, payload: &str) -> Result<Datum, Fault> {
    Ok(Datum { schema: None, value: read_untyped::read(message, payload)? })
}
