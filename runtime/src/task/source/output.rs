//! Encodes raw and contract records straight into the buffer that goes to the log.

use std::ops::Range;
use std::sync::Arc;

use lockgate_connector::transform::PerSchema;
use lockgate_connector::{Error, Header, RawOutput, RawView, Result};
use lockgate_log::{RecordBuffer, TopicSpec};
use lockgate_registry::{Converter, Encoder, WireEncoder};
use lockgate_schemas::json::describe_key;
use lockgate_schemas::{Change, Schema, Value, ValueError};
use lockgate_transforms::{Fields, Output};

use crate::config::Configured;
use crate::task::committer::Committer;

pub const POSITION_HEADER: &[u8] = b"lockgate.position";
const REREAD_HEADER: &[u8] = b"lockgate.reread";

/// A topic that exists, and the largest record that it takes.
#[derive(Clone)]
pub struct Destination {
    pub topic: Arc<str>,
    pub max_record_bytes: usize,
}

impl Destination {
    pub async fn prepare(topic: &str, spec: &TopicSpec, committer: &Committer) -> Result<Self> {
        Ok(Self { topic: topic.into(), max_record_bytes: committer.prepare_topic(topic, spec).await? })
    }

    pub fn push(
        &self,
        records: &mut RecordBuffer,
        key: Option<Range<usize>>,
        value: Option<Range<usize>>,
    ) -> Result<(), String> {
        self.push_to(None, records, key, value)
    }

    /// The log would fail a whole transaction over one record that is too large, so that is caught here.
    pub fn push_to(
        &self,
        partition: Option<i32>,
        records: &mut RecordBuffer,
        key: Option<Range<usize>>,
        value: Option<Range<usize>>,
    ) -> Result<(), String> {
        records.push(&self.topic, partition, key, value);
        match records.iter().next_back().map_or(0, |record| record.size()) {
            size if size <= self.max_record_bytes => Ok(()),
            size => Err(format!(
                "the record has {size} bytes and topic {} takes {}; raise the topic's max.message.bytes, then restart the connector",
                self.topic, self.max_record_bytes
            )),
        }
    }
}

pub fn encoded(
    records: &mut RecordBuffer,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<(), ValueError>,
) -> Result<Range<usize>, ValueError> {
    let start = records.data.len();
    encode(&mut records.data)?;
    Ok(start..records.data.len())
}

pub struct RawTopic {
    view: Box<dyn RawView>,
    destination: Destination,
    key: Option<(Arc<Schema>, Encoder)>,
    values: Values,
}

enum Values {
    Alike(Encoder),
    Varied(Box<(Converter, Encoders)>),
}

/// For the keys or the values of one topic.
#[derive(Default)]
pub struct Encoders(PerSchema<Encoder>);

impl Encoders {
    pub async fn of(&mut self, converter: &Converter, schema: &Arc<Schema>, topic: &str) -> Result<&Encoder> {
        if self.0.find(schema).is_none() {
            return Ok(self.0.insert(schema, Box::pin(converter.encoder(topic, schema)).await?));
        }
        Ok(self.0.find(schema).expect("it was just found"))
    }
}

impl RawTopic {
    pub async fn new(view: Box<dyn RawView>, destination: Destination, configured: &Configured) -> Result<Self> {
        let (key_schema, value_schema) = (view.key_schema(), view.value_schema());
        let key = match key_schema {
            Some(schema) => {
                Some((schema.clone(), configured.key_converter.encoder(&destination.topic, &schema).await?))
            }
            None => None,
        };
        let converter = &configured.value_converter;
        let values = match value_schema {
            Some(schema) => Values::Alike(converter.encoder(&destination.topic, &schema).await?),
            None => Values::Varied(Box::new((converter.clone(), Encoders::default()))),
        };
        Ok(Self { view, destination, key, values })
    }

    /// Adds all of `change`'s records, or none.
    pub async fn write(&mut self, change: &mut Change, records: &mut RecordBuffer) -> Result<()> {
        let value = match &mut self.values {
            Values::Alike(encoder) => Some(&*encoder),
            Values::Varied(varied) => match self.view.value_schema_of(change)? {
                Some(schema) => Some(varied.1.of(&varied.0, &schema, &self.destination.topic).await?),
                None => None,
            },
        };
        let kept = records.len();
        let mut output = RawRecords { destination: &self.destination, key: self.key.as_ref(), value, records };
        self.view.write(change, &mut output).inspect_err(|_| records.truncate(kept))
    }
}

struct RawRecords<'a> {
    destination: &'a Destination,
    key: Option<&'a (Arc<Schema>, Encoder)>,
    value: Option<&'a Encoder>,
    records: &'a mut RecordBuffer,
}

impl RawRecords<'_> {
    fn push(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<(), String> {
        if value.is_some() && self.value.is_none() {
            return Err("the source wrote a value without naming its schema".to_owned());
        }
        let mut encode = |encoder: Option<&Encoder>, value: Option<&Value>| {
            let range =
                encoder.zip(value).map(|(encoder, value)| encoded(self.records, |out| encoder.encode(value, out)));
            range.transpose().map_err(|error| error.to_string())
        };
        let key = encode(self.key.map(|(_, encoder)| encoder), key)?;
        let value = encode(self.value, value)?;
        headers.iter().for_each(|(name, value)| self.records.push_header(name.as_bytes(), Some(value)));
        self.destination.push(self.records, key, value)
    }
}

impl RawOutput for RawRecords<'_> {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<()> {
        self.push(key, value, headers).map_err(|cause| {
            let topic = &self.destination.topic;
            let row = match (self.key, key) {
                (Some((schema, _)), Some(Value::Record(parts))) => describe_key(schema.fields().iter().zip(parts)),
                (_, Some(_)) => return Error::Record(format!("{topic}: {cause}")),
                _ => "no key".to_owned(),
            };
            Error::Record(format!("{topic} ({row}): {cause}"))
        })
    }
}

pub struct ContractTopic {
    pub destination: Destination,
    /// Events may have no key.
    pub key: Option<WireEncoder>,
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
        let key = self.topic.key.as_ref().map(|encoder| encoded(self.records, |out| encoder.encode_fields(key, out)));
        let key = key.transpose()?;
        let value = value.map(|value| encoded(self.records, |out| self.topic.value.encode_fields(value, out)));
        let value = value.transpose()?;
        self.records.push_header(POSITION_HEADER, Some(self.position));
        if self.reread && value.is_some() {
            self.records.push_header(REREAD_HEADER, Some(b"true"));
        }
        let pushed = self.topic.destination.push(self.records, key, value);
        pushed.map_err(|message| ValueError { path: String::new(), message })
    }
}
