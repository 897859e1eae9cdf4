//! Confluent's wire format: a zero byte, the schema's id in four big-endian bytes, then Avro.
//! A schema that is `bytes` as a whole goes without Avro's length.
//! A record may instead name its schema in a header, and then has no prefix.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::{Error, Result};
use lockgate_log::Record;
use lockgate_schemas::avro::{self, AvroSchema, Shape};
use lockgate_schemas::{Datum, Schema, Value, ValueError};
use uuid::Uuid;

use crate::built_in::Lease;
use crate::converter::Resolver;
use crate::{Registry, Side};

const PREFIX_BYTES: usize = 5;

/// Writes values of one registered schema.
pub struct WireEncoder {
    prefix: [u8; PREFIX_BYTES],
    body: avro::Encoder,
    bare_bytes: bool,
    _lease: Lease,
}

impl WireEncoder {
    pub(crate) fn new(id: u32, lease: Lease, schema: &AvroSchema) -> Self {
        let mut prefix = [0; PREFIX_BYTES];
        prefix[1..].copy_from_slice(&id.to_be_bytes());
        Self { prefix, body: avro::Encoder::new(schema), bare_bytes: is_bare_bytes(schema), _lease: lease }
    }

    pub(crate) fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let start = out.len() + PREFIX_BYTES;
        self.frame(out, |out| self.body.encode(value, out))?;
        if self.bare_bytes {
            let continued = out[start..].iter().take_while(|byte| **byte >= 0x80).count();
            out.drain(start..=start + continued);
        }
        Ok(())
    }

    /// Appends a record, given its fields in the schema's order.
    pub fn encode_fields<'v>(
        &self,
        fields: impl Iterator<Item = &'v Value>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        self.frame(out, |out| self.body.encode_fields(fields, out))
    }

    fn frame(
        &self,
        out: &mut Vec<u8>,
        body: impl FnOnce(&mut Vec<u8>) -> Result<(), ValueError>,
    ) -> Result<(), ValueError> {
        let start = out.len();
        out.extend_from_slice(&self.prefix);
        body(out).inspect_err(|_| out.truncate(start))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(out),
            Self::Guid(guid) => guid.fmt(out),
        }
    }
}

/// Reads the keys or the values of records of any schema, and asks the registry once for each id.
pub(crate) struct WireDecoder {
    registry: Arc<Registry>,
    side: Side,
    resolver: Option<Resolver>,
    readers: HashMap<(Arc<str>, SchemaId), Arc<SchemaReader>>,
    /// The reader of the last record, which nearly always suits the next.
    last: Option<Arc<SchemaReader>>,
}

struct SchemaReader {
    /// Set if the reader is for this topic alone.
    topic: Option<Arc<str>>,
    id: SchemaId,
    body: avro::Decoder,
    bare_bytes: bool,
    /// A recursive schema has no such form, but can still be printed.
    schema: Result<Arc<Schema>>,
}

impl WireDecoder {
    pub fn new(registry: Arc<Registry>, side: Side, resolver: Option<Resolver>) -> Self {
        Self { registry, side, resolver, readers: HashMap::new(), last: None }
    }

    /// `bytes` is the key or the value of `record`.
    pub async fn decode(&mut self, record: &Record, bytes: &Bytes) -> Result<Datum> {
        let (reader, payload) = self.open(record, bytes).await?;
        let schema = reader.schema.clone()?;
        let value = reader.body.decode(&payload).map_err(|error| reader.misfit(error))?;
        Ok(Datum { schema: Some(schema), value })
    }

    pub async fn write_plain_json(&mut self, record: &Record, bytes: &Bytes, out: &mut Vec<u8>) -> Result<()> {
        let (reader, payload) = self.open(record, bytes).await?;
        reader.body.to_plain_json(&payload, out).map_err(|error| reader.misfit(error))
    }

    async fn open(&mut self, record: &Record, bytes: &Bytes) -> Result<(&SchemaReader, Bytes)> {
        let named = id_in_header(record, self.side).map(|id| (id, 0));
        let (id, start) =
            named.or_else(|| Some((SchemaId::Number(schema_id(bytes)?), PREFIX_BYTES))).ok_or_else(|| {
                Error::Record(
                "not Avro in Confluent's wire format, which starts with a zero byte and a schema id; set the converter \
                 that the topic was written with"
                    .to_owned(),
            )
            })?;
        let suits =
            |last: &Arc<SchemaReader>| last.id == id && last.topic.as_ref().is_none_or(|own| *own == record.topic);
        let reader = match self.last.take().filter(suits) {
            Some(last) => last,
            None => match self.readers.get(&(record.topic.clone(), id)) {
                Some(known) => known.clone(),
                // Boxed, so that each record's future does not carry an HTTP call's state.
                None => Box::pin(self.prepare(&record.topic, id)).await?,
            },
        };
        let reader = self.last.insert(reader);
        Ok((reader, if reader.bare_bytes { with_length(&bytes[start..]) } else { bytes.slice(start..) }))
    }

    async fn prepare(&mut self, topic: &Arc<str>, id: SchemaId) -> Result<Arc<SchemaReader>> {
        let (written, mut resolved) = (self.registry.schema_of_record(id).await?, None);
        if let Some(resolver) = &mut self.resolver {
            resolved = resolver.reader(&self.registry, topic, &written).await?;
            if resolver.take_outdated() {
                self.readers.retain(|_, reader| reader.topic.is_none());
            }
        }
        let own_topic = (self.resolver.is_some() && !written.is_from_connect()).then(|| topic.clone());
        let (body, schema) = match resolved {
            Some((body, schema)) => (body, Ok(schema)),
            None => (avro::Decoder::new(&written), written.to_connect()),
        };
        let schema = schema.map(Arc::new).map_err(|error| Error::Record(format!("schema {id}: {error}")));
        let reader = Arc::new(SchemaReader { topic: own_topic, id, body, bare_bytes: is_bare_bytes(&written), schema });
        self.readers.insert((topic.clone(), id), reader.clone());
        Ok(reader)
    }
}

impl SchemaReader {
    fn misfit(&self, error: ValueError) -> Error {
        Error::Record(format!("the bytes do not fit schema {}: {error}", self.id))
    }
}

fn id_in_header(record: &Record, side: Side) -> Option<SchemaId> {
    let wanted: &[u8] = if side == Side::Key { b"__key_schema_id" } else { b"__value_schema_id" };
    let header = record.headers.iter().rev().find(|(name, _)| name == wanted)?.1.as_deref()?;
    match header {
        [1, guid @ ..] => Some(SchemaId::Guid(Uuid::from_bytes(*guid.first_chunk()?))),
        _ => schema_id(header).map(SchemaId::Number),
    }
}

pub(crate) fn schema_id(bytes: &[u8]) -> Option<u32> {
    let [magic, id @ ..] = *bytes.first_chunk::<PREFIX_BYTES>()?;
    (magic == 0).then_some(u32::from_be_bytes(id))
}

fn is_bare_bytes(schema: &AvroSchema) -> bool {
    schema.node(schema.root).shape == Shape::Bytes
}

/// Puts Avro's length, a zigzag varint, before `payload`.
fn with_length(payload: &[u8]) -> Bytes {
    let mut framed = Vec::with_capacity(payload.len() + 10);
    let mut rest = payload.len() << 1;
    while rest >= 0x80 {
        framed.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    framed.push(rest as u8);
    framed.extend_from_slice(payload);
    framed.into()
}
