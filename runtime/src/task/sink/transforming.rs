//! Passes a sink's decoded records through its header converter and its transforms.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_connector::transform::{Flow, HeaderValue, PerTopic, Record};
use lockgate_connector::{SinkRecord, SinkTopic};
use lockgate_registry::HeaderCodec;
use lockgate_schemas::{Datum, Value, utf8};

use crate::config::Configured;
use crate::task::chain::{Chain, Stage, Staged};

pub struct Transforming<'a> {
    chain: Chain<'a>,
    headers: HeaderCodec,
    header_stage: Stage,
    /// For each topic that is read: how it was last seen, and it under each name that it was given.
    renamed: PerTopic<(Arc<SinkTopic>, PerTopic<Arc<SinkTopic>>)>,
    /// Kept for its allocations.
    record: Record,
    text: Vec<u8>,
}

impl<'a> Transforming<'a> {
    /// `None` if records reach the sink as they are decoded.
    pub fn of(sink: &'a Configured) -> Option<Self> {
        (!sink.chain.is_empty() || !sink.header_converter.reads_text()).then(|| Self {
            chain: Chain::new(&sink.chain),
            headers: sink.header_converter.codec(),
            header_stage: Stage::header(sink.header_converter.class),
            renamed: PerTopic::default(),
            record: Record::default(),
            text: Vec::new(),
        })
    }

    /// The partition and the offset stay the original's.
    pub fn apply(&mut self, decoded: &mut SinkRecord) -> Staged<Flow> {
        let (record, header_stage) = (&mut self.record, self.header_stage);
        record.topic = decoded.topic.name.clone();
        (record.partition, record.offset) = (Some(decoded.partition), Some(decoded.offset));
        record.timestamp_ms = Some(decoded.timestamp_ms).filter(|ms| *ms >= 0);
        (record.key, record.value) = (decoded.key.take().unwrap_or_default(), decoded.value.take().unwrap_or_default());
        record.headers.clear();
        for (name, value) in decoded.headers.drain(..) {
            let name = utf8::shared(name.clone()).unwrap_or_else(|_| (&*String::from_utf8_lossy(&name)).into());
            record.headers.push(self.headers.read(name, value).map_err(|error| (header_stage, error))?);
        }
        if self.chain.apply(record)? == Flow::Drop {
            return Ok(Flow::Drop);
        }
        for header in record.headers.drain(..) {
            let value = match &header.value {
                HeaderValue::Encoded(bytes, _) => Some(bytes.clone()),
                HeaderValue::Typed(_) => {
                    let text = HeaderCodec::write_text(&header, &mut self.text);
                    text.map_err(|error| (header_stage, error))?.map(Bytes::copy_from_slice)
                }
            };
            decoded.headers.push((header.name.into_bytes(), value));
        }
        let take = |datum: &mut Datum| Some(std::mem::take(datum)).filter(|datum| !matches!(datum.value, Value::Null));
        (decoded.key, decoded.value) = (take(&mut record.key), take(&mut record.value));
        decoded.timestamp_ms = record.timestamp_ms.unwrap_or(decoded.timestamp_ms);
        if record.topic != decoded.topic.name {
            decoded.topic = self.rename(&decoded.topic);
        }
        Ok(Flow::Keep)
    }

    fn rename(&mut self, topic: &Arc<SinkTopic>) -> Arc<SinkTopic> {
        let new = || (topic.clone(), PerTopic::default());
        let Ok(known) = self.renamed.get(&topic.original, || Ok::<_, Infallible>(new()));
        if !Arc::ptr_eq(&known.0, topic) {
            *known = new();
        }
        let name = &self.record.topic;
        let renamed = || Ok::<_, Infallible>(Arc::new(SinkTopic { name: name.clone(), ..SinkTopic::clone(topic) }));
        let Ok(renamed) = known.1.get(name, renamed);
        renamed.clone()
    }
}
