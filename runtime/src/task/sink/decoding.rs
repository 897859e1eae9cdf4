//! Turns a record's bytes into a key and a value: as they are, or through a version that has no topic.

use std::sync::Arc;

use lockgate_log::Record;
use lockgate_registry::{Converter, Decoder, Registry, Side};
use lockgate_schemas::Datum;
use lockgate_transforms::{Contract, Layer, Layered, Misfit};

use crate::config::Configured;
use crate::task::chain::{Stage, Staged};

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
