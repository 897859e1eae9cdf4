//! Converters turn keys and values into a topic's bytes, and back.

mod defaults;
mod headers;
mod plain;
mod primitive;
mod settings;
mod versions;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::transform::Side;
use lockgate_connector::{Config, Error, Options, Result};
use lockgate_log::Record;
use lockgate_schemas::avro::AvroSchema;
use lockgate_schemas::{Datum, Schema, Value, ValueError};

pub use self::headers::{HeaderCodec, HeaderConverter};
pub use self::plain::bytes_datum;
use self::settings::Format;
pub(crate) use self::settings::worker_problems;
pub use self::settings::{converter_classes, converter_options};
use self::versions::Names;
pub(crate) use self::versions::Resolver;
use crate::Registry;
use crate::wire::{WireDecoder, WireEncoder};

#[derive(Clone)]
pub struct Converter {
    side: Side,
    format: Format,
    fills_defaults: bool,
    registry: Arc<Registry>,
}

impl Converter {
    /// `options` must have been read with [`converter_options`], and receives the problems. No I/O.
    pub fn configure(options: &Options, side: Side, worker: &Config, registry: &Arc<Registry>) -> Self {
        let read = |options: &Options| settings::read(options, side);
        let (format, fills_defaults, addresses) =
            settings::resolve(options, &format!("{side}.converter"), worker, read);
        Self { side, format, fills_defaults, registry: registry.at(addresses) }
    }

    pub fn avro(side: Side, registry: &Arc<Registry>) -> Self {
        Self { side, format: Format::DEFAULT, fills_defaults: false, registry: registry.clone() }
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
        let writes = match self.format {
            Format::Avro { auto_register, strategy, .. } => {
                let schema = AvroSchema::from_connect(schema).map_err(|error| self.unfit(topic, error))?;
                let subject = strategy.subject(topic, self.side, &schema).ok_or_else(|| {
                    self.unfit(topic, "it is not a record, so it has no name for a subject; use TopicNameStrategy")
                })?;
                Writes::Avro(self.avro_encoder(&subject, &schema, auto_register).await?)
            }
            Format::Plain(plain) => {
                Writes::Plain(plain.writer(Some(schema)).map_err(|cause| self.unfit(topic, cause))?)
            }
        };
        let fills = self.fills_defaults && defaults::has_defaults(schema);
        Ok(Encoder { writes, defaults: fills.then(|| Box::new(Schema::clone(schema))) })
    }

    /// For values that a transform has left without a schema.
    pub fn schemaless_encoder(&self, topic: &str) -> Result<Encoder> {
        let writer = match self.format {
            Format::Avro { .. } => Err("it has no schema, which Avro needs; use JsonConverter".to_owned()),
            Format::Plain(plain) => plain.writer(None),
        };
        Ok(Encoder { writes: Writes::Plain(writer.map_err(|cause| self.unfit(topic, cause))?), defaults: None })
    }

    /// Whether a null that has this schema is a message of its own, as `JsonConverter` makes it, and no tombstone.
    pub fn writes_null(&self, schema: &Schema) -> bool {
        schema.optional && matches!(self.format, Format::Plain(plain::Plain::Json(_)))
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
        let reads = match self.format {
            Format::Avro { resolves, strategy, .. } => {
                let resolver = names.filter(|_| resolves).map(|names| Resolver::new(names, self.side, strategy));
                Reads::Avro(WireDecoder::new(self.registry.clone(), self.side, resolver))
            }
            Format::Plain(plain) => Reads::Plain(plain.reader()),
        };
        Decoder { reads, fills_defaults: self.fills_defaults }
    }
}

/// Writes values of one schema. A null key or value is the caller's to leave out.
pub struct Encoder {
    writes: Writes,
    /// The schema, if its defaults take the place of nulls.
    defaults: Option<Box<Schema>>,
}

enum Writes {
    Avro(WireEncoder),
    Plain(plain::Writer),
}

impl Encoder {
    /// Appends to `out`.
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let filled = self.defaults.as_ref().filter(|schema| defaults::lacks(schema, value)).map(|schema| {
            let mut filled = value.clone();
            defaults::fill(schema, &mut filled);
            filled
        });
        let value = filled.as_ref().unwrap_or(value);
        match &self.writes {
            Writes::Avro(encoder) => encoder.encode(value, out),
            Writes::Plain(writer) => writer.write(value, out),
        }
    }
}

pub struct Decoder {
    reads: Reads,
    fills_defaults: bool,
}

enum Reads {
    Avro(WireDecoder),
    Plain(plain::Reader),
}

impl Decoder {
    /// Bad bytes and unknown schema ids are an [`Error::Record`]; a registry's outage is not.
    /// A topic's records of one schema share one `Arc<Schema>`. `bytes` is the key or the value of `record`.
    pub async fn decode(&mut self, record: &Record, bytes: &Bytes) -> Result<Datum> {
        let mut datum = match &mut self.reads {
            Reads::Avro(decoder) => decoder.decode(record, bytes).await?,
            Reads::Plain(reader) => reader.read(bytes).map_err(|error| Error::Record(error.to_string()))?,
        };
        if let Some(schema) = datum.schema.as_ref().filter(|_| self.fills_defaults) {
            defaults::fill(schema, &mut datum.value);
        }
        Ok(datum)
    }
}
