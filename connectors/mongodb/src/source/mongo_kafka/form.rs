//! `output.format`: a document as a string of JSON, as bytes, or as a record of a schema.

use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::Options;
use lockgate_schemas::bson::{ElementType, JsonMode, JsonStyle};
use lockgate_schemas::{Bson, ByteString, Schema, Type, Value, ValueError, utf8};

use super::schema::{self, Conversion};

pub(super) const DEFAULT_JSON: &str = "com.mongodb.kafka.connect.source.json.formatter.DefaultJson";
pub(super) const EXTENDED_JSON: &str = "com.mongodb.kafka.connect.source.json.formatter.ExtendedJson";
pub(super) const SIMPLIFIED_JSON: &str = "com.mongodb.kafka.connect.source.json.formatter.SimplifiedJson";

pub(super) fn json_style(options: &Options) -> JsonStyle {
    let mode = match options.text("output.json.formatter") {
        EXTENDED_JSON => JsonMode::Canonical,
        SIMPLIFIED_JSON => JsonMode::Simplified,
        _ => JsonMode::Strict,
    };
    JsonStyle { mode, compact: false }
}

pub(super) enum Form {
    Json(JsonStyle),
    Bson,
    Record(Arc<Schema>, Conversion),
}

impl Form {
    pub fn read(options: &Options, format_option: &str, schema_option: &str) -> Self {
        let style = json_style(options);
        match options.text(format_option) {
            "bson" => Self::Bson,
            "schema" => match schema::declared(options.text(schema_option)) {
                Ok(schema) => Self::Record(Arc::new(schema), Conversion { style, dotted_paths: true }),
                Err(error) => {
                    options.reject(schema_option, error.to_string());
                    Self::Bson
                }
            },
            _ => Self::Json(style),
        }
    }

    pub fn schema(&self) -> Arc<Schema> {
        match self {
            Self::Json(_) => Arc::new(Schema::new(Type::String)),
            Self::Bson => Arc::new(Schema::new(Type::Bytes)),
            Self::Record(schema, _) => schema.clone(),
        }
    }

    pub fn value(&self, document: &Bson, scratch: &mut Scratch) -> Result<Value, ValueError> {
        match self {
            Self::Json(style) => scratch.text(|out| document.write_json(*style, out)).map(Value::Text),
            Self::Bson => Ok(Value::Bytes(document.bytes().clone())),
            Self::Record(schema, conversion) => conversion.value(schema, document),
        }
    }
}

/// A buffer that is lent to one value, and used again if that value is gone by the next.
#[derive(Default)]
pub(super) struct Scratch(Bytes);

impl Scratch {
    /// Each collection has its own, so none holds on to the room for a rare large document.
    const MAX_KEPT_BYTES: usize = 128 << 10;

    fn fill<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<T, ValueError>) -> Result<(T, Bytes), ValueError> {
        let last = std::mem::take(&mut self.0);
        let mut buffer = if last.is_unique() { last.into() } else { Vec::new() };
        buffer.clear();
        let outcome = write(&mut buffer)?;
        let bytes = Bytes::from(buffer);
        if bytes.len() <= Self::MAX_KEPT_BYTES {
            self.0 = bytes.clone();
        }
        Ok((outcome, bytes))
    }

    pub fn bson(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<ElementType, ValueError>,
    ) -> Result<Bson, ValueError> {
        self.fill(write).map(|(kind, bytes)| Bson::new(kind, bytes))
    }

    pub fn text(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), ValueError>,
    ) -> Result<ByteString, ValueError> {
        utf8::shared(self.fill(write)?.1).map_err(|error| ValueError::new(error.to_string()))
    }
}
