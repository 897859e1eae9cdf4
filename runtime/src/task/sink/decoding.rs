//! Turns a record's bytes into a key and a value: as they are, or through a version that has no topic.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::transform::Flow;
use lockgate_connector::{Error, SinkRecord, SinkTopic};
use lockgate_log::Record;
use lockgate_registry::{Converter, Decoder, Registry, Side};
use lockgate_schemas::Datum;
use lockgate_transforms::{Contract, Layer, Layered, Misfit};

use super::payloads::Payloads;
use super::transforming::Transforming;
use crate::config::{Configured, Link, SinkJob};
use crate::task::chain::{Stage, Staged};
use crate::task::link::{Passage, last_header, set_sites};

/// `None` if a layer or a transform leaves the record out.
type Yield<T> = Result<Option<T>, Misfit>;

/// `None` if the sink does not read it.
pub fn topic_as_read(
    job: &SinkJob,
    contracts: &[Arc<Contract>],
    name: &str,
    partitions: usize,
) -> Option<Arc<SinkTopic>> {
    let contract = contracts.iter().find(|contract| contract.read_topic() == name);
    (contract.is_some() || job.reads(name)).then(|| {
        let events = contract.is_some_and(|contract| contract.is_events());
        let contract = contract.map(|contract| (contract.name().to_owned(), contract.version()));
        Arc::new(SinkTopic { contract, events, ..SinkTopic::new(name, partitions) })
    })
}

/// All that lies between the log and a sink: converters, layers and transforms.
pub struct Decoding<'a> {
    decoders: Decoders,
    /// By the topic that each reads.
    layers: BTreeMap<&'a str, LayerReader>,
    transforming: Option<Transforming<'a>>,
    payloads: Option<Payloads<'a>>,
    link: Option<&'a Link>,
    /// Records that the link has left out, since whoever counts them last took this.
    pub left_out: u64,
}

impl<'a> Decoding<'a> {
    pub fn new(sink: &'a Configured, contracts: &'a [Arc<Contract>], registry: &Arc<Registry>) -> Self {
        let layer =
            |contract: &'a Arc<Contract>| (contract.read_topic(), LayerReader::new(contract, Some(sink), registry));
        Self {
            decoders: Decoders::of_sink(sink, registry),
            layers: contracts.iter().filter(|contract| !contract.materialize()).map(layer).collect(),
            transforming: Transforming::of(sink),
            payloads: Payloads::of(sink),
            link: sink.link.as_ref(),
            left_out: 0,
        }
    }

    pub async fn record(&mut self, original: &Record, topic: &Arc<SinkTopic>) -> Staged<Yield<SinkRecord>> {
        let decoded = self.decode(original).await?;
        let Ok(Some([key, value])) = decoded else { return Ok(decoded.map(|_| None)) };
        let mut record = SinkRecord {
            topic: topic.clone(),
            partition: original.partition,
            offset: original.offset,
            timestamp_ms: original.timestamp_ms,
            key,
            value,
            headers: original.headers.clone(),
        };
        match self.link.map(|link| link.passage(&original.topic, |name| last_header(&original.headers, name))) {
            Some(Passage::Open(Some(sites))) => set_sites(&mut record.headers, sites),
            Some(Passage::Closed(_)) => {
                self.left_out += 1;
                return Ok(Ok(None));
            }
            _ => {}
        }
        if self.transforming.as_mut().map_or(Ok(Flow::Keep), |chain| chain.apply(&mut record))? == Flow::Drop {
            return Ok(Ok(None));
        }
        if let Some(payloads) = &mut self.payloads {
            payloads.render(&mut record).await?;
        }
        Ok(Ok(Some(record)))
    }

    async fn decode(&mut self, original: &Record) -> Staged<Yield<[Option<Datum>; 2]>> {
        let Some(reader) = self.layers.get_mut(&*original.topic) else {
            return Ok(Ok(Some(self.decoders.decode(original).await?)));
        };
        match reader.read(original).await? {
            Ok(Some(record)) => match reader.layer.datums(&record) {
                Ok(datums) => Ok(Ok(Some(datums))),
                Err(error) => Err((Stage::transform(""), Error::Record(error.to_string()))),
            },
            other => Ok(other.map(|_| None)),
        }
    }
}

pub struct Decoders {
    keys: Decoder,
    values: Decoder,
}

impl Decoders {
    pub fn of_sink(sink: &Configured, registry: &Arc<Registry>) -> Self {
        let [keys, values] = converters(Some(sink).filter(|sink| sink.contracts.is_empty()), registry);
        Self { keys: keys.decoder(&sink.name), values: values.decoder(&sink.name) }
    }

    pub async fn decode(&mut self, record: &Record) -> Staged<[Option<Datum>; 2]> {
        let key = match &record.key {
            Some(bytes) => Some(self.keys.decode(record, bytes).await.map_err(|error| (Stage::KEY, error))?),
            None => None,
        };
        let value = match &record.value {
            Some(bytes) => Some(self.values.decode(record, bytes).await.map_err(|error| (Stage::VALUE, error))?),
            None => None,
        };
        Ok([key, value])
    }
}

/// A connector's own, or else those of a contract's topic.
fn converters(connector: Option<&Configured>, registry: &Arc<Registry>) -> [Converter; 2] {
    match connector {
        Some(connector) => [connector.key_converter.clone(), connector.value_converter.clone()],
        None => [Side::Key, Side::Value].map(|side| Converter::avro(side, registry)),
    }
}

pub struct LayerReader {
    decoders: Decoders,
    pub layer: Layer,
}

impl LayerReader {
    /// A version's topic is read as of its latest revision, and any other as `sink` reads it.
    pub fn new(contract: &Arc<Contract>, sink: Option<&Configured>, registry: &Arc<Registry>) -> Self {
        let stored = contract.stored();
        let [keys, values] = converters(sink.filter(|_| stored.is_none()), registry);
        let decoders =
            Decoders { keys: keys.decoder_as(None), values: values.decoder_as(stored.map(Contract::value_schema)) };
        Self { decoders, layer: Layer::new(contract.clone()) }
    }

    pub async fn read(&mut self, record: &Record) -> Staged<Result<Option<Layered>, Misfit>> {
        let [key, value] = self.decoders.decode(record).await?;
        Ok(self.layer.apply(key, value))
    }
}
