//! Confluent's wire format: a zero byte, the schema's id in four big-endian bytes, then Avro.
//! A schema that is `bytes` as a whole goes without Avro's length.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::{Error, Result};
use lockgate_schemas::avro::{self, AvroSchema, Shape};
use lockgate_schemas::{Datum, Schema, Value, ValueError};

use crate::Registry;

const PREFIX_BYTES: usize = 5;

/// Writes values of one registered schema.
pub struct WireEncoder {
    prefix: [u8; PREFIX_BYTES],
    body: avro::Encoder,
    bare_bytes: bool,
}

impl WireEncoder {
    pub(crate) fn new(id: u32, schema: &AvroSchema) -> Self {
        let mut prefix = [0; PREFIX_BYTES];
        prefix[1..].copy_from_slice(&id.to_be_bytes());
        Self { prefix, body: avro::Encoder::new(schema), bare_bytes: is_bare_bytes(schema) }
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

/// Reads records of any schema, and asks the registry once for each id.
pub(crate) struct WireDecoder {
    registry: Arc<Registry>,
    readers: Vec<SchemaReader>,
    index_by_id: HashMap<u32, usize>,
    /// The reader of the last record, which nearly always suits the next.
    last: usize,
}

struct SchemaReader {
    id: u32,
    body: avro::Decoder,
    bare_bytes: bool,
    /// A recursive schema has no such form, but can still be printed.
    schema: Result<Arc<Schema>>,
}

impl WireDecoder {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, readers: Vec::new(), index_by_id: HashMap::new(), last: 0 }
    }

    pub async fn decode(&mut self, bytes: &Bytes) -> Result<Datum> {
        let reader = self.reader_for(bytes).await?;
        let schema = reader.schema.clone()?;
        let value = reader.body.decode(&reader.payload(bytes)).map_err(|error| reader.misfit(error))?;
        Ok(Datum { schema: Some(schema), value })
    }

    pub async fn write_plain_json(&mut self, bytes: &Bytes, out: &mut Vec<u8>) -> Result<()> {
        let reader = self.reader_for(bytes).await?;
        reader.body.to_plain_json(&reader.payload(bytes), out).map_err(|error| reader.misfit(error))
    }

    async fn reader_for(&mut self, bytes: &[u8]) -> Result<&SchemaReader> {
        let id = schema_id(bytes).ok_or_else(|| {
            Error::Record(
                "not Avro in Confluent's wire format, which starts with a zero byte and a schema id; set the converter \
                 that the topic was written with"
                    .to_owned(),
            )
        })?;
        if self.readers.get(self.last).is_none_or(|last| last.id != id) {
            self.last = match self.index_by_id.entry(id) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    // Boxed, so that each record's future does not carry an HTTP call's state.
                    let schema = Box::pin(self.registry.schema(id)).await?;
                    self.readers.push(SchemaReader::new(id, &schema));
                    *unknown.insert(self.readers.len() - 1)
                }
            };
        }
        Ok(&self.readers[self.last])
    }
}

impl SchemaReader {
    fn new(id: u32, avro: &AvroSchema) -> Self {
        let schema = avro.to_connect().map(Arc::new).map_err(|error| Error::Record(format!("schema {id}: {error}")));
        Self { id, body: avro::Decoder::new(avro), bare_bytes: is_bare_bytes(avro), schema }
    }

    fn payload(&self, bytes: &Bytes) -> Bytes {
        let payload = bytes.slice(PREFIX_BYTES..);
        if self.bare_bytes { with_length(&payload) } else { payload }
    }

    fn misfit(&self, error: ValueError) -> Error {
        Error::Record(format!("the bytes do not fit schema {}: {error}", self.id))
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
