//! Makes bytes of the keys and values of a sink that takes nothing else.

use lockgate_connector::transform::PerTopic;
use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_registry::{Converter, bytes_datum};
use lockgate_schemas::json::write_plain;
use lockgate_schemas::{Bytes, Datum, Value};

use crate::config::{Configured, Job, PayloadFormat};
use crate::task::chain::{Stage, Staged};
use crate::task::source::Encoders;

pub struct Payloads<'a> {
    sink: &'a str,
    format: &'a PayloadFormat,
    /// What each topic's subjects are named after, and the encoders of its keys and its values.
    topics: PerTopic<(String, [Encoders; 2])>,
    buffer: Vec<u8>,
}

impl<'a> Payloads<'a> {
    /// `None` for a sink that takes structured records.
    pub fn of(sink: &'a Configured) -> Option<Self> {
        let Job::Sink(job) = &sink.job else { return None };
        Some(Self { sink: &sink.name, format: job.payload.as_ref()?, topics: PerTopic::default(), buffer: Vec::new() })
    }

    pub async fn render(&mut self, record: &mut SinkRecord) -> Staged<()> {
        let sides = [(&mut record.key, Stage::KEY), (&mut record.value, Stage::VALUE)];
        for (side, (slot, stage)) in sides.into_iter().enumerate() {
            let Some(datum) = slot else { continue };
            self.buffer.clear();
            let written = match (&datum.value, self.format) {
                (Value::Bytes(_), _) => continue,
                (Value::Null, _) => {
                    *slot = None;
                    continue;
                }
                (Value::Text(text), _) => {
                    *datum = bytes_datum(text.clone().into_bytes());
                    continue;
                }
                (value, PayloadFormat::PlainJson) => {
                    write_plain(datum.schema.as_deref(), value, &mut self.buffer).map_err(unfit)
                }
                (_, PayloadFormat::Converted(converters)) => {
                    let topic = &record.topic.name;
                    // Subjects of its own, since those of the topic may belong to a contract.
                    let new = || Ok((format!("{}.{topic}", self.sink.replace('/', ".")), Default::default()));
                    let (subject, encoders) = self.topics.get(topic, new)?;
                    convert(datum, &converters[side], &mut encoders[side], subject, &mut self.buffer).await
                }
            };
            written.map_err(|error| (stage, error))?;
            *datum = bytes_datum(Bytes::copy_from_slice(&self.buffer));
        }
        Ok(())
    }
}

fn unfit(error: impl ToString) -> Error {
    Error::Record(error.to_string())
}

async fn convert(
    datum: &Datum,
    converter: &Converter,
    encoders: &mut Encoders,
    topic: &str,
    out: &mut Vec<u8>,
) -> Result<()> {
    match &datum.schema {
        Some(schema) => encoders.of(converter, schema, topic).await?.encode(&datum.value, out).map_err(unfit),
        None => converter.schemaless_encoder(topic)?.encode(&datum.value, out).map_err(unfit),
    }
}
