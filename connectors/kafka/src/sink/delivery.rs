//! Sends a batch and waits for the brokers' word on it. Every call blocks.
//!
//! A broker refuses a whole request over one record, and names none. So a record that it may refuse is sent alone,
//! and after a refusal that was not foreseen, each one is.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lockgate_connector::{Outcome, SinkBatch, SinkRecord, SinkTopic};
use lockgate_kafka_client::failure::Failure;
use lockgate_kafka_client::sender::{Sender, Unsent};
use lockgate_kafka_client::{Brokers, Error, RecordBuffer, Result};
use rdkafka::types::RDKafkaErrorCode as Code;

use super::targets::{Target, Targets};

/// The most that the producer holds beside the batch.
const QUEUE_BYTES: usize = 16 << 20;
/// Records are handed over in pieces that stay in the processor's cache.
const PIECE_BYTES: usize = 128 << 10;
const PIECE_RECORDS: usize = 1024;
/// A broker drops the connection over a request that is far too large, which would look like an outage.
const MOST_TRIED_BYTES: usize = 64 << 20;

pub struct Delivery {
    /// `None` after a refusal, which ends a producer that leaves no gaps.
    sender: Option<Sender>,
    brokers: Arc<Brokers>,
    targets: Targets,
    is_abandoned: Arc<AtomicBool>,
    piece: RecordBuffer,
}

/// What holds for a run of records of one topic.
struct Way {
    of: Arc<SinkTopic>,
    target: Target,
    max_record_bytes: usize,
    needs_key: bool,
}

/// The first record that was refused, and why.
type Refusal = Option<(usize, String)>;

fn size_of(record: &SinkRecord) -> usize {
    let headers = record.headers.iter().flat_map(|(name, value)| [Some(name), value.as_ref()]);
    [record.key_bytes(), record.payload()].into_iter().chain(headers).flatten().map(|bytes| bytes.len()).sum()
}

fn blames_a_record(failure: &Failure) -> bool {
    use Code::*;
    matches!(failure.code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
}

impl Delivery {
    pub fn open(brokers: Arc<Brokers>, targets: Targets, is_abandoned: Arc<AtomicBool>) -> Result<Self> {
        let mut delivery = Self { sender: None, brokers, targets, is_abandoned, piece: RecordBuffer::default() };
        delivery.sender().map(drop).map_err(|unsent| delivery.error(unsent))?;
        Ok(delivery)
    }

    fn sender(&mut self) -> Result<&mut Sender, Unsent> {
        if self.sender.is_none() {
            let mut properties = self.brokers.settings.producer(&Default::default())?;
            // Without the second, later records would overtake those that were refused.
            properties.extend(["enable.idempotence", "enable.gapless.guarantee"].map(|name| (name, "true".to_owned())));
            let sender = self.sender.insert(Sender::start(self.brokers.clone(), properties, QUEUE_BYTES)?);
            sender.producer.is_abandoned = self.is_abandoned.clone();
        }
        Ok(self.sender.as_mut().expect("it was just started"))
    }

    pub fn deliver(&mut self, batch: &SinkBatch) -> Result<Vec<(usize, Outcome)>> {
        let sent = match self.send(&batch.records, false) {
            Err(Unsent::Failed(failure)) if blames_a_record(&failure) || self.has_met_a_refusal() => {
                self.sender = None;
                self.send(&batch.records, true)
            }
            sent => sent,
        };
        let refusal = sent.map_err(|unsent| self.error(unsent))?;
        Ok(refusal.map_or_else(Vec::new, |(index, cause)| batch.refuse(index, cause)))
    }

    fn has_met_a_refusal(&self) -> bool {
        let fatal = self.sender.as_ref().and_then(|sender| sender.producer.client.fatal_failure());
        fatal.is_some_and(|failure| failure.code == Code::GaplessGuarantee)
    }

    /// All records before a refused one are delivered, and none after it.
    fn send(&mut self, records: &[SinkRecord], each_alone: bool) -> Result<Refusal, Unsent> {
        self.piece.clear();
        let mut last: Option<Way> = None;
        for (index, record) in records.iter().enumerate() {
            let way = match &mut last {
                Some(way) if Arc::ptr_eq(&way.of, &record.topic) => way,
                other => match self.way_of(record)? {
                    Ok(way) => other.insert(way),
                    Err(cause) => return self.flush().map(|()| Some((index, cause))),
                },
            };
            let is_keyless = way.needs_key && record.key.is_none();
            if each_alone || is_keyless || size_of(record) > way.max_record_bytes {
                self.flush()?;
                match self.send_alone(record, way)? {
                    Some(cause) => return Ok(Some((index, cause))),
                    None => continue,
                }
            }
            self.add(record, &way.target);
            if self.piece.data.len() >= PIECE_BYTES || self.piece.len() >= PIECE_RECORDS {
                self.hand_over()?;
            }
        }
        self.flush().map(|()| None)
    }

    fn way_of(&mut self, record: &SinkRecord) -> Result<Result<Way, String>, Unsent> {
        let target = match self.targets.of(record)? {
            Ok(target) => target,
            Err(cause) => return Ok(Err(cause)),
        };
        let limits = self.sender()?.limits_of(&target.topic)?;
        let (max_record_bytes, needs_key) = (limits.max_record_bytes, limits.is_compacted);
        Ok(Ok(Way { of: record.topic.clone(), target, max_record_bytes, needs_key }))
    }

    /// Gives why it is refused, if it is. A topic's limit counts compressed bytes, so only the broker can judge a size.
    fn send_alone(&mut self, record: &SinkRecord, way: &Way) -> Result<Option<String>, Unsent> {
        let (topic, size) = (&way.target.topic, size_of(record));
        let too_large = || {
            format!("a record of {size} bytes is too large for topic `{topic}`; raise the topic's `max.message.bytes`")
        };
        if way.needs_key && record.key.is_none() {
            return Ok(Some(format!("topic `{topic}` is compacted, and takes no record without a key")));
        }
        if size > way.max_record_bytes.max(MOST_TRIED_BYTES) {
            return Ok(Some(too_large()));
        }
        self.add(record, &way.target);
        match self.flush() {
            Err(Unsent::Failed(failure)) if blames_a_record(&failure) => {
                self.sender = None;
                Ok(Some(if failure.code == Code::MessageSizeTooLarge { too_large() } else { failure.text }))
            }
            sent => sent.map(|()| None),
        }
    }

    fn add(&mut self, record: &SinkRecord, target: &Target) {
        let piece = &mut self.piece;
        record.headers.iter().for_each(|(name, value)| piece.push_header(name, value.as_deref()));
        let [key, value] = [record.key_bytes(), record.payload()].map(|bytes| bytes.map(|bytes| piece.store(bytes)));
        piece.push(&target.topic, target.partition_of(record), key, value);
        piece.set_timestamp(record.timestamp_ms);
    }

    fn hand_over(&mut self) -> Result<(), Unsent> {
        let piece = std::mem::take(&mut self.piece);
        self.sender()?.send_all(&piece, |_, _| Ok(()))?;
        self.piece = piece;
        self.piece.clear();
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Unsent> {
        self.hand_over()?;
        let producer = &mut self.sender()?.producer;
        producer.flush()?;
        producer.client.forget_trouble();
        Ok(())
    }

    fn error(&self, unsent: Unsent) -> Error {
        match (unsent, &self.sender) {
            (Unsent::Refused(error), _) => error,
            (Unsent::Failed(failure), Some(sender)) if !failure.is_permanent() => {
                sender.producer.explain(failure).into_error("write to Kafka")
            }
            (Unsent::Failed(failure), _) => failure.into_error("write to Kafka"),
        }
    }
}
