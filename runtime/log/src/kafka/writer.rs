//! A source's records and its offset go into one Kafka transaction.

use std::sync::Arc;
use std::time::Duration;

use lockgate_kafka_client::sender::{Sender, Target, Unsent};
use lockgate_kafka_client::settings::{Properties, number};

use super::cluster::Cluster;
use super::table;
use crate::common::{fenced, key_needed, too_large};
use crate::{Error, RecordBuffer, RecordView, Result, Writer};

pub(super) struct KafkaWriter {
    sender: Sender,
    cluster: Arc<Cluster>,
    id: String,
    /// Where `commit` puts an offset.
    table_topic: Arc<str>,
    transaction_timeout: Duration,
}

fn vet(target: &Target, record: &RecordView<'_>) -> Result<()> {
    if record.size() > target.max_record_bytes {
        return Err(too_large(&target.name, record.size(), target.max_record_bytes));
    }
    if record.key.is_none() && target.is_compacted {
        return Err(key_needed(&target.name));
    }
    Ok(())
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
            transaction_timeout: Duration::from_millis(number(&properties, "transaction.timeout.ms") as u64),
            sender: Sender::start(cluster.brokers.clone(), properties, buffer_bytes)
                .map_err(|failure| failure.into_error(format_args!("start the transactional producer `{id}`")))?,
            cluster,
            id,
            table_topic,
        })
    }

    /// Adds the entries to its table, and commits.
    pub fn commit_entries<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Result<()> {
        for (key, value) in entries {
            self.send_all(&table::entry(&self.table_topic, key, value))?;
        }
        self.sender.producer.commit().map_err(|failure| self.error(failure.into()))
    }

    fn send_all(&mut self, records: &RecordBuffer) -> Result<()> {
        self.sender.send_all(records, vet).map_err(|unsent| self.error(unsent))
    }

    fn error(&self, unsent: Unsent) -> Error {
        let failure = match unsent {
            Unsent::Refused(error) => return error,
            Unsent::Failed(failure) => self.sender.producer.explain(failure),
        };
        let id = &self.id;
        if !failure.is_fenced() {
            failure.into_error(format_args!("write to Kafka as `{id}`"))
        } else if self.sender.producer.transaction_age().is_some_and(|age| age >= self.transaction_timeout) {
            // The broker ends a late transaction by fencing its producer.
            Error::Transient(format!("the transaction of `{id}` took longer than `transaction.timeout.ms`"))
        } else {
            fenced(id)
        }
    }
}

impl Writer for KafkaWriter {
    fn max_record_bytes(&self, topic: &str) -> Result<usize> {
        self.sender.limits_of(topic).map(|target| target.max_record_bytes).map_err(|unsent| self.error(unsent))
    }

    fn held_back(&self, _: &RecordBuffer) -> Result<Option<String>> {
        Ok(None)
    }

    fn append(&mut self, records: &RecordBuffer) -> Result<()> {
        records.topics().iter().try_for_each(|topic| self.cluster.check_not_internal(topic))?;
        self.send_all(records)
    }

    fn commit(&mut self, offset: Option<(&str, Option<&str>)>) -> Result<()> {
        self.commit_entries(offset)
    }
}
