//! Converters turn keys and values into a topic's bytes, and back.

mod settings;
mod versions;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::{Config, Error, Options, Result};
use lockgate_log::Record;
use lockgate_schemas::avro::AvroSchema;
use lockgate_schemas::{Datum, Schema, Type, Value, ValueError, json, utf8};

use self::settings::Format;
pub(crate) use self::settings::worker_problems;
pub use self::settings::{CONVERTER_CLASSES, converter_options};
use self::versions::Names;
pub(crate) use self::versions::Resolver;
use crate::Registry;
use crate::wire::{WireDecoder, WireEncoder};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
        })
    }
}

#[derive(Clone)]
pub struct Converter {
    side: Side,
    format: Format,
    registry: Arc<Registry>,
}

impl Converter {
    /// `options` must have been read with [`converter_options`], and receives the problems. No I/O.
    pub fn configure(options: &Options, side: Side, worker: &Config, registry: &Arc<Registry>) -> Self {
        let (format, addresses) = settings::resolve(options, side, worker);
        Self { side, format, registry: registry.at(addresses) }
    }

    pub fn avro(side: Side, registry: &Arc<Registry>) -> Self {
        Self { side, format: Format::DEFAULT, registry: registry.clone() }
    }

    /// Whether this is Avro on the worker's registry.
    pub fn is_default_avro(&self) -> bool {
        matches!(self.format, Format::Avro { .. }) && self.registry.is_workers()
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Prepares to write values of `schema` to `topic`. For Avro, that registers the schema.
    pub async fn encoder(&self, topic: &str, schema: &Arc<Schema>) -> Result<Encoder> {
        Ok(Encoder(match self.format {
            Format::Avro { auto_register, strategy, .. } => {
                let schema = AvroSchema::from_connect(schema).map_err(|error| self.unfit(topic, error))?;
                let subject = strategy.subject(topic, self.side, &schema).ok_or_else(|| {
                    self.unfit(topic, "it is not a record, so it has no name for a subject; use TopicNameStrategy")
                })?;
                Writes::Avro(self.avro_encoder(&subject, &schema, auto_register).await?)
            }
            Format::Json { schemas, decimals_as_numbers } => {
                let encoder = json::Encoder::new(schema, json::Options { schemas, decimals_as_numbers });
                Writes::Json(encoder.map_err(|error| self.unfit(topic, error))?)
            }
            Format::String => Writes::String(schema.clone()),
            Format::ByteArray if schema.ty == Type::Bytes => Writes::ByteArray,
            Format::ByteArray => return Err(self.unfit(topic, "ByteArrayConverter takes only bytes; choose another")),
        }))
    }

    async fn avro_encoder(&self, subject: &str, schema: &AvroSchema, auto_register: bool) -> Result<WireEncoder> {
        self.registry.encoder(subject, schema, auto_register).await?.ok_or_else(|| {
            Error::Fatal(format!(
                "{}.converter.auto.register.schemas is false, and subject {subject} lacks this schema; register it: {}",
                self.side, schema.json
            ))
        })
    }

    fn unfit(&self, topic: &str, cause: impl fmt::Display) -> Error {
        Error::Fatal(format!("{0}.converter cannot write the {0} of topic {topic}: {cause}", self.side))
    }

    /// For the connector named `sink`.
    pub fn decoder(&self, sink: &str) -> Decoder {
        self.decoder_under(Some(Names::FirstRead(sink.to_owned())))
    }

    /// Reads Avro under the field names and with the defaults of `schema`, or else as it was written.
    pub fn decoder_as(&self, schema: Option<&AvroSchema>) -> Decoder {
        self.decoder_under(schema.map(|schema| Names::Of(Arc::new(schema.clone()))))
    }

    fn decoder_under(&self, names: Option<Names>) -> Decoder {
        let optional = |ty| Arc::new(Schema::new(ty).optional());
        Decoder(match self.format {
            Format::Avro { resolves, strategy, .. } => {
                let resolver = names.filter(|_| resolves).map(|names| Resolver::new(names, self.side, strategy));
                Reads::Avro(WireDecoder::new(self.registry.clone(), self.side, resolver))
            }
            Format::Json { schemas, .. } => Reads::Json(json::Decoder::new(schemas)),
            Format::String => Reads::String(optional(Type::String)),
            Format::ByteArray => Reads::ByteArray(optional(Type::Bytes)),
        })
    }
}

/// Writes values of one schema. A null key or value is the caller's to leave out.
pub struct Encoder(Writes);

enum Writes {
    Avro(WireEncoder),
    Json(json::Encoder),
    String(Arc<Schema>),
    ByteArray,
}

impl Encoder {
    /// Appends to `out`.
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match (&self.0, value) {
            (Writes::Avro(encoder), _) => encoder.encode(value, out),
            (Writes::Json(encoder), _) => encoder.encode(value, out),
            (Writes::String(schema), _) => {
                let start = out.len();
                lockgate_transforms::values::write_java(Some(schema), value, out).inspect_err(|_| out.truncate(start))
            }
            (Writes::ByteArray, Value::Bytes(bytes)) => {
                out.extend_from_slice(bytes);
                Ok(())
            }
            (Writes::ByteArray, _) => Err(ValueError::new("ByteArrayConverter takes only bytes")),
        }
    }
}

pub struct Decoder(Reads);

enum Reads {
    Avro(WireDecoder),
    Json(json::Decoder),
    String(Arc<Schema>),
    ByteArray(Arc<Schema>),
}

impl Decoder {
    /// Bad bytes and unknown schema ids are an [`Error::Record`]; a registry's outage is not.
    /// A topic's records of one schema share one `Arc<Schema>`. `bytes` is the key or the value of `record`.
    pub async fn decode(&mut self, record: &Record, bytes: &Bytes) -> Result<Datum> {
        match &mut self.0 {
            Reads::Avro(decoder) => decoder.decode(record, bytes).await,
            Reads::Json(decoder) => decoder.decode(bytes).map_err(|error| Error::Record(error.to_string())),
            Reads::String(schema) => match utf8::shared(bytes.clone()) {
                Ok(text) => Ok(Datum { schema: Some(schema.clone()), value: Value::Text(text) }),
                Err(error) => {
                    Err(Error::Record(format!("not UTF-8 text ({error}); ByteArrayConverter takes any bytes")))
                }
            },
            Reads::ByteArray(schema) => Ok(Datum { schema: Some(schema.clone()), value: Value::Bytes(bytes.clone()) }),
        }
    }
}
