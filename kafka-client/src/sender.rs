//! Hands records to a producer in runs, within the limits of each topic. Every call blocks.

use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use rdkafka::types::RDKafkaErrorCode as Code;

use crate::admin::REQUEST_WAIT;
use crate::client::TopicHandle;
use crate::common::{has_policy, no_such_partition, no_such_topic};
use crate::failure::{Failure, Outcome};
use crate::lingering::Lingering;
use crate::producer::{Producer, weight};
use crate::settings::{Properties, number};
use crate::{Brokers, Error, RecordBuffer, RecordView, Result};

/// Of a topic's `max.message.bytes`, this much is left for the framing of a batch, its one record
/// and up to a hundred headers.
const FRAMING_BYTES: usize = 1024;
/// The broker's default, for a topic whose settings we may not read.
const USUAL_MESSAGE_BYTES: usize = 1_048_588;
/// Records are handed to the producer in runs of about this weight.
const RUN_BYTES: usize = 128 << 10;

pub struct Sender {
    targets: RefCell<Targets>,
    pub producer: Producer,
    brokers: Arc<Brokers>,
    max_request_bytes: usize,
    batch_bytes: usize,
    lingering: Lingering,
}

pub enum Unsent {
    Refused(Error),
    /// As the client gave it. [`Producer::explain`] finds its cause.
    Failed(Failure),
}

impl From<Error> for Unsent {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Failure> for Unsent {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Default)]
struct Targets {
    by_name: HashMap<Arc<str>, usize>,
    list: Vec<Target>,
}

pub struct Target {
    pub name: Arc<str>,
    handle: TopicHandle,
    /// How many it had when it was first used.
    partitions: usize,
    pub is_compacted: bool,
    /// The largest record, with its key and headers, that it is sure to take.
    pub max_record_bytes: usize,
    /// At least the weight sent to it since the last flush.
    unflushed: usize,
}

/// Consecutive records for one target.
#[derive(Default)]
struct Run<'a> {
    target: usize,
    records: Vec<RecordView<'a>>,
    bytes: usize,
    weight: usize,
    heaviest: usize,
}

impl Sender {
    pub fn start(brokers: Arc<Brokers>, properties: Properties, buffer_bytes: usize) -> Outcome<Self> {
        Ok(Self {
            max_request_bytes: number(&properties, "message.max.bytes"),
            batch_bytes: number(&properties, "batch.size"),
            producer: Producer::start(properties, buffer_bytes)?,
            targets: RefCell::default(),
            lingering: Lingering::default(),
            brokers,
        })
    }

    pub fn limits_of(&self, topic: &str) -> Result<Ref<'_, Target>, Unsent> {
        let index = self.target(topic)?;
        Ok(Ref::map(self.targets.borrow(), |targets| &targets.list[index]))
    }

    fn target(&self, name: &str) -> Result<usize, Unsent> {
        let mut targets = self.targets.borrow_mut();
        if let Some(index) = targets.by_name.get(name) {
            return Ok(*index);
        }
        let config = match self.brokers.expected_config(name) {
            Err(failure) if failure.code == Code::TopicAuthorizationFailed => Default::default(),
            config => config?.ok_or_else(|| no_such_topic(name))?,
        };
        let message_bytes = config.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        let client = &self.producer.client;
        let handle = client.topic(name)?;
        let metadata = client.metadata(Some(name), REQUEST_WAIT)?;
        let (name, index) = (Arc::<str>::from(name), targets.list.len());
        targets.by_name.insert(name.clone(), index);
        targets.list.push(Target {
            name,
            handle,
            partitions: metadata.topics().first().map_or(1, |topic| topic.partitions().len()),
            is_compacted: config.get("cleanup.policy").is_some_and(|policy| has_policy(policy, "compact")),
            max_record_bytes: message_bytes
                .unwrap_or(USUAL_MESSAGE_BYTES)
                .min(self.max_request_bytes)
                .saturating_sub(FRAMING_BYTES),
            unflushed: 0,
        });
        Ok(index)
    }

    /// Queues the records in order, up to the first that `vet` refuses.
    pub fn send_all(
        &mut self,
        records: &RecordBuffer,
        vet: impl Fn(&Target, &RecordView<'_>) -> Result<()>,
    ) -> Result<(), Unsent> {
        let mut indexes = vec![None; records.topics().len()];
        let mut run = Run::default();
        for record in records.iter() {
            let index = match indexes[record.topic] {
                Some(index) => index,
                None => *indexes[record.topic].insert(self.target(&records.topics()[record.topic])?),
            };
            let target = &self.targets.get_mut().list[index];
            vet(target, &record)?;
            let weight = weight(&record);
            if index != run.target || run.weight + weight > RUN_BYTES.min(target.max_record_bytes) {
                self.send_run(&mut run)?;
            }
            run.bytes += record.size();
            run.records.push(record);
            (run.target, run.weight, run.heaviest) = (index, run.weight + weight, run.heaviest.max(weight));
        }
        self.send_run(&mut run)
    }

    fn send_run(&mut self, run: &mut Run<'_>) -> Result<(), Unsent> {
        if run.records.is_empty() {
            return Ok(());
        }
        let target = &mut self.targets.get_mut().list[run.target];
        // librdkafka has one batch size for all topics, and never splits a batch that is refused.
        let may_outgrow =
            target.max_record_bytes < self.batch_bytes && target.unflushed + run.weight > target.max_record_bytes;
        if may_outgrow || self.lingering.weight + run.weight > self.producer.queue_bytes {
            self.producer.flush()?;
            target.unflushed = 0;
        }
        if self.producer.is_drained() {
            self.lingering.clear();
        }
        target.unflushed += run.weight;
        self.lingering.add(run.target, run.bytes, run.weight, target.partitions * self.batch_bytes);
        let sent = self.producer.send(&target.handle, &run.records, run.weight, run.heaviest);
        if let Err(Failure { code: Code::UnknownPartition, .. }) = sent
            && let Some(partition) = run.records.iter().filter_map(|record| record.partition).max()
        {
            return Err(no_such_partition(&target.name, partition).into());
        }
        run.records.clear();
        (run.bytes, run.weight, run.heaviest) = (0, 0, 0);
        Ok(sent?)
    }
}
