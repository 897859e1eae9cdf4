//! The formats that need no registry, and so serve headers too.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use lockgate_schemas::{Datum, Schema, Type, Value, ValueError, json, utf8};
use lockgate_transforms::values;

use super::primitive::Primitive;

static TEXT: LazyLock<Arc<Schema>> = LazyLock::new(|| Schema::new(Type::String).optional().into());
static BYTES: LazyLock<Arc<Schema>> = LazyLock::new(|| Schema::new(Type::Bytes).optional().into());

#[derive(Clone, Copy)]
pub(super) enum Plain {
    Json(json::Options),
    String,
    ByteArray,
    Primitive(Primitive),
}

impl Plain {
    pub fn writer(self, schema: Option<&Schema>) -> Result<Writer, String> {
        let is_other = |ty: Type| schema.is_some_and(|schema| schema.ty != ty);
        Ok(match (self, schema) {
            (Self::Json(options), Some(schema)) => {
                Writer::Json(json::Encoder::new(schema, options).map_err(|error| error.to_string())?)
            }
            (Self::Json(options), None) => Writer::BareJson { enveloped: options.schemas },
            (Self::String, _) => Writer::String(schema.cloned().map(Box::new)),
            (Self::ByteArray, _) if is_other(Type::Bytes) => {
                return Err("ByteArrayConverter takes only bytes; choose another".to_owned());
            }
            (Self::ByteArray, _) => Writer::ByteArray,
            (Self::Primitive(primitive), _) if is_other(primitive.ty()) => return Err(primitive.advice()),
            (Self::Primitive(primitive), _) => Writer::Primitive(primitive),
        })
    }

    pub fn reader(self) -> Reader {
        match self {
            Self::Json(options) => Reader::Json(json::Decoder::new(options.schemas)),
            Self::String => Reader::String,
            Self::ByteArray => Reader::ByteArray,
            Self::Primitive(primitive) => Reader::Primitive(primitive, Schema::new(primitive.ty()).optional().into()),
        }
    }
}

pub(super) enum Writer {
    Json(json::Encoder),
    /// For values that have no schema.
    BareJson {
        enveloped: bool,
    },
    String(Option<Box<Schema>>),
    ByteArray,
    Primitive(Primitive),
}

impl Writer {
    /// Appends to `out`, or leaves it as it was.
    pub fn write(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let start = out.len();
        let written = match (self, value) {
            (Self::Json(encoder), _) => encoder.encode(value, out),
            (Self::BareJson { enveloped: false }, _) => json::write_plain(None, value, out),
            (Self::BareJson { enveloped: true }, _) => {
                out.extend_from_slice(br#"{"schema":null,"payload":"#);
                json::write_plain(None, value, out).map(|()| out.push(b'}'))
            }
            (Self::String(schema), _) => values::write_java(schema.as_deref(), value, out),
            (Self::ByteArray, Value::Bytes(bytes)) => {
                out.extend_from_slice(bytes);
                Ok(())
            }
            (Self::ByteArray, _) => Err(ValueError::new("ByteArrayConverter takes only bytes")),
            (Self::Primitive(primitive), _) => primitive.write(value, out),
        };
        written.inspect_err(|_| out.truncate(start))
    }
}

pub(super) enum Reader {
    Json(json::Decoder),
    String,
    ByteArray,
    Primitive(Primitive, Arc<Schema>),
}

impl Reader {
    pub fn read(&mut self, bytes: &Bytes) -> Result<Datum, ValueError> {
        let not_text = |error| ValueError::new(format!("not UTF-8 text ({error}); ByteArrayConverter takes any bytes"));
        let (schema, value) = match self {
            Self::Json(decoder) => return decoder.decode(bytes),
            Self::String => (&*TEXT, Value::Text(utf8::shared(bytes.clone()).map_err(not_text)?)),
            Self::ByteArray => return Ok(bytes_datum(bytes.clone())),
            Self::Primitive(primitive, schema) => (&*schema, primitive.read(bytes)?),
        };
        Ok(Datum { schema: Some(schema.clone()), value })
    }
}

/// What `ByteArrayConverter` reads.
pub fn bytes_datum(bytes: Bytes) -> Datum {
    Datum { schema: Some(BYTES.clone()), value: Value::Bytes(bytes) }
}
