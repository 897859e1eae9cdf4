//! A source's records and its offset go into one Kafka transaction.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::types::RDKafkaErrorCode as Code;

use super::admin::REQUEST_WAIT;
use super::client::TopicHandle;
use super::cluster::Cluster;
use super::failure::Failure;
use super::producer::{Producer, weight};
use super::settings::{Properties, number};
use super::table;
use crate::common::{fenced, has_policy, key_needed, no_such_partition, no_such_topic, too_large};
use crate::{Error, RecordBuffer, RecordView, Result, Writer};

/// Of a topic's `max.message.bytes`, this much is left for the framing of a batch, its one record
/// and up to a hundred headers.
const FRAMING_BYTES: usize = 1024;
/// The broker's default, for a topic whose settings we may not read.
const USUAL_MESSAGE_BYTES: usize = 1_048_588;
/// Records are handed to the producer in runs of about this weight.
const RUN_BYTES: usize = 128 << 10;

pub(super) struct KafkaWriter {
    targets: RefCell<Targets>,
    producer: Producer,
    cluster: Arc<Cluster>,
    id: String,
    /// Where `commit` puts an offset.
    table_topic: Arc<str>,
    max_request_bytes: usize,
    batch_bytes: usize,
    transaction_timeout: Duration,
}

#[derive(Default)]
struct Targets {
    by_name: HashMap<Arc<str>, usize>,
    list: Vec<Target>,
}

struct Target {
    name: Arc<str>,
    handle: TopicHandle,
    is_compacted: bool,
    max_record_bytes: usize,
    /// The weight sent since this topic's last flush, if it takes less than one of our batches.
    unflushed: usize,
}

/// Consecutive records for one target.
#[derive(Default)]
struct Run<'a> {
    target: usize,
    records: Vec<RecordView<'a>>,
    weight: usize,
    heaviest: usize,
}

impl KafkaWriter {
    pub fn open(
        cluster: Arc<Cluster>,
        id: String,
        table_topic: Arc<str>,
        mut properties: Properties,
        buffer_bytes: usize,
    ) -> Result<Self> {
        properties.insert("transactional.id", id.clone());
        Ok(Self {
            max_request_bytes: number(&properties, "message.max.bytes"),
            batch_bytes: number(&properties, "batch.size"),
            transaction_timeout: Duration::from_millis(number(&properties, "transaction.timeout.ms") as u64),
            producer: Producer::start(properties, buffer_bytes)
                .map_err(|failure| failure.into_error(format_args!("start the transactional producer `{id}`")))?,
            targets: RefCell::default(),
            cluster,
            id,
            table_topic,
        })
    }

    fn target(&self, name: &str) -> Result<usize> {
        let mut targets = self.targets.borrow_mut();
        if let Some(index) = targets.by_name.get(name) {
            return Ok(*index);
        }
        let config = match self.cluster.expected_config(name) {
            Err(failure) if failure.code == Code::TopicAuthorizationFailed => Default::default(),
            config => config.map_err(|failure| self.error(failure))?.ok_or_else(|| no_such_topic(name))?,
        };
        let message_bytes = config.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        let client = &self.producer.client;
        let handle = client.topic(name).map_err(|failure| self.error(failure))?;
        client.metadata(Some(name), REQUEST_WAIT).map_err(|failure| self.error(failure))?;
        let (name, index) = (Arc::<str>::from(name), targets.list.len());
        targets.by_name.insert(name.clone(), index);
        targets.list.push(Target {
            name,
            handle,
            is_compacted: config.get("cleanup.policy").is_some_and(|policy| has_policy(policy, "compact")),
            max_record_bytes: message_bytes
                .unwrap_or(USUAL_MESSAGE_BYTES)
                .min(self.max_request_bytes)
                .saturating_sub(FRAMING_BYTES),
            unflushed: 0,
        });
        Ok(index)
    }

    fn send_all(&mut self, records: &RecordBuffer) -> Result<()> {
        let mut indexes = vec![None; records.topics().len()];
        let mut run = Run::default();
        for record in records.iter() {
            let index = match indexes[record.topic] {
                Some(index) => index,
                None => *indexes[record.topic].insert(self.target(&records.topics()[record.topic])?),
            };
            let target = &self.targets.get_mut().list[index];
            if record.size() > target.max_record_bytes {
                return Err(too_large(&target.name, record.size(), target.max_record_bytes));
            }
            if record.key.is_none() && target.is_compacted {
                return Err(key_needed(&target.name));
            }
            let weight = weight(&record);
            if index != run.target || run.weight + weight > RUN_BYTES.min(target.max_record_bytes) {
                self.send_run(&mut run)?;
            }
            run.records.push(record);
            (run.target, run.weight, run.heaviest) = (index, run.weight + weight, run.heaviest.max(weight));
        }
        self.send_run(&mut run)
    }

    fn send_run(&mut self, run: &mut Run<'_>) -> Result<()> {
        if run.records.is_empty() {
            return Ok(());
        }
        let target = &mut self.targets.get_mut().list[run.target];
        let mut sent = Ok(());
        // librdkafka has one batch size for all topics, and never splits a batch that is refused.
        if target.max_record_bytes < self.batch_bytes {
            target.unflushed += run.weight;
            if target.unflushed > target.max_record_bytes {
                sent = self.producer.flush();
                target.unflushed = run.weight;
            }
        }
        sent = sent.and_then(|()| self.producer.send(&target.handle, &run.records, run.weight, run.heaviest));
        if let Err(Failure { code: Code::UnknownPartition, .. }) = sent
            && let Some(partition) = run.records.iter().filter_map(|record| record.partition).max()
        {
            return Err(no_such_partition(&target.name, partition));
        }
        run.records.clear();
        (run.weight, run.heaviest) = (0, 0);
        sent.map_err(|failure| self.error(failure))
    }

    fn error(&self, failure: Failure) -> Error {
        let failure = self.producer.explain(failure);
        let id = &self.id;
        if !failure.is_fenced() {
            failure.into_error(format_args!("write to Kafka as `{id}`"))
        } else if self.producer.transaction_age().is_some_and(|age| age >= self.transaction_timeout) {
            // The broker ends a late transaction by fencing its producer.
            Error::Transient(format!("the transaction of `{id}` took longer than `transaction.timeout.ms`"))
        } else {
            fenced(id)
        }
    }
}

impl Writer for KafkaWriter {
    fn max_record_bytes(&self, topic: &str) -> Result<usize> {
        let index = self.target(topic)?;
        Ok(self.targets.borrow().list[index].max_record_bytes)
    }

    fn held_back(&self, _: &RecordBuffer) -> Result<Option<String>> {
        Ok(None)
    }

    fn append(&mut self, records: &RecordBuffer) -> Result<()> {
        records.topics().iter().try_for_each(|topic| self.cluster.check_not_internal(topic))?;
        self.send_all(records)
    }

    fn commit(&mut self, offset: Option<(&str, Option<&str>)>) -> Result<()> {
        if let Some((key, value)) = offset {
            self.send_all(&table::entry(&self.table_topic, key, value))?;
        }
        self.producer.commit().map_err(|failure| self.error(failure))
    }
}
