//! Encodes raw and contract records straight into the buffer that goes to the log.

use std::ops::Range;
use std::sync::Arc;

use lockgate_connector::{Error, Header, RawOutput, Result};
use lockgate_log::RecordBuffer;
use lockgate_registry::{Encoder, WireEncoder};
use lockgate_schemas::json::describe_key;
use lockgate_schemas::{Schema, Value, ValueError};
use lockgate_transforms::{Fields, Output};

pub const POSITION_HEADER: &[u8] = b"lockgate.position";
const REREAD_HEADER: &[u8] = b"lockgate.reread";

/// A topic that exists, and the largest record that it takes.
#[derive(Clone)]
pub struct Destination {
    pub topic: Arc<str>,
    pub max_record_bytes: usize,
}

impl Destination {
    /// The log would fail a whole transaction over one record that is too large, so that is caught here.
    pub fn push(
        &self,
        records: &mut RecordBuffer,
        key: Option<Range<usize>>,
        value: Option<Range<usize>>,
    ) -> Result<(), String> {
        records.push(&self.topic, None, key, value);
        match records.iter().next_back().map_or(0, |record| record.size()) {
            size if size <= self.max_record_bytes => Ok(()),
            size => Err(format!(
                "the record has {size} bytes and topic {} takes {}; raise the topic's max.message.bytes, then restart the connector",
                self.topic, self.max_record_bytes
            )),
        }
    }
}

fn encoded(
    records: &mut RecordBuffer,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<(), ValueError>,
) -> Result<Range<usize>, ValueError> {
    let start = records.data.len();
    encode(&mut records.data)?;
    Ok(start..records.data.len())
}

pub struct RawTopic {
    pub destination: Destination,
    pub key: Option<(Arc<Schema>, Encoder)>,
    pub value: Encoder,
}

pub struct RawRecords<'a> {
    pub topic: &'a RawTopic,
    pub records: &'a mut RecordBuffer,
}

impl RawRecords<'_> {
    fn push(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<(), String> {
        let mut encode = |encoder: Option<&Encoder>, value: Option<&Value>| {
            let range =
                encoder.zip(value).map(|(encoder, value)| encoded(self.records, |out| encoder.encode(value, out)));
            range.transpose().map_err(|error| error.to_string())
        };
        let key = encode(self.topic.key.as_ref().map(|(_, encoder)| encoder), key)?;
        let value = encode(Some(&self.topic.value), value)?;
        headers.iter().for_each(|(name, value)| self.records.push_header(name.as_bytes(), Some(value)));
        self.topic.destination.push(self.records, key, value)
    }
}

impl RawOutput for RawRecords<'_> {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<()> {
        self.push(key, value, headers).map_err(|cause| {
            let row = match (&self.topic.key, key) {
                (Some((schema, _)), Some(Value::Record(parts))) => describe_key(schema.fields().iter().zip(parts)),
                _ => "no key".to_owned(),
            };
            Error::Record(format!("{} ({row}): {cause}", self.topic.destination.topic))
        })
    }
}

pub struct ContractTopic {
    pub destination: Destination,
    pub key: WireEncoder,
    pub value: WireEncoder,
}

pub struct ContractRecords<'a> {
    pub topic: &'a ContractTopic,
    pub records: &'a mut RecordBuffer,
    pub position: &'a [u8],
    pub reread: bool,
}

impl Output for ContractRecords<'_> {
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        let key = encoded(self.records, |out| self.topic.key.encode_fields(key, out))?;
        let value = value.map(|value| encoded(self.records, |out| self.topic.value.encode_fields(value, out)));
        let value = value.transpose()?;
        self.records.push_header(POSITION_HEADER, Some(self.position));
        if self.reread && value.is_some() {
            self.records.push_header(REREAD_HEADER, Some(b"true"));
        }
        let pushed = self.topic.destination.push(self.records, Some(key), value);
        pushed.map_err(|message| ValueError { path: String::new(), message })
    }
}
