//! Encodes records that name their own topic and schemas, as transforms leave them.

use std::ops::Range;
use std::sync::Arc;

use lockgate_connector::transform::{PerTopic, Record};
use lockgate_connector::{Error, Result};
use lockgate_log::{RecordBuffer, check_topic_name};
use lockgate_registry::{Converter, HeaderCodec};
use lockgate_schemas::{Datum, Value};

use super::output::{Destination, Encoders, encoded};
use crate::config::SourceJob;
use crate::task::chain::{Stage, Staged, describe};
use crate::task::committer::Committer;
use crate::task::relay::tags;
use crate::task::{Assignment, LogResult};

pub struct Routed<'a> {
    assignment: &'a Assignment,
    job: &'a SourceJob,
    committer: &'a Committer,
    topics: PerTopic<Topic>,
    headers: HeaderCodec,
    header: Vec<u8>,
}

struct Topic {
    destination: Destination,
    /// As last asked, which happens only for a record that names one.
    partitions: usize,
    keys: Encoders,
    values: Encoders,
}

impl<'a> Routed<'a> {
    pub fn new(assignment: &'a Assignment, job: &'a SourceJob, committer: &'a Committer) -> Self {
        let headers = assignment.configured.header_converter.codec();
        Self { assignment, job, committer, topics: PerTopic::default(), headers, header: Vec::new() }
    }

    /// With `is_opaque`, a key or value that is still bytes needs no converter. After an error, `records` is the
    /// caller's to truncate.
    pub async fn write(&mut self, record: &Record, is_opaque: bool, records: &mut RecordBuffer) -> Staged<()> {
        self.push(record, is_opaque, records).await.map_err(|(stage, error)| (stage, error.context(describe(record))))
    }

    async fn push(&mut self, record: &Record, is_opaque: bool, records: &mut RecordBuffer) -> Staged<()> {
        let (configured, misplaced) = (&*self.assignment.configured, |error| (Stage::transform(""), error));
        let topic = match self.topics.find(&record.topic) {
            Some(known) => known,
            None => {
                let topic = Box::pin(self.prepare(&record.topic)).await.map_err(misplaced)?;
                self.topics.insert(&record.topic, topic)
            }
        };
        if let Some(partition) = record.partition.filter(|number| self.job.relay.is_none() && !topic.has(*number)) {
            Box::pin(topic.look_for(partition, self.assignment)).await.map_err(misplaced)?;
        }
        if record.timestamp_ms.is_some_and(i64::is_negative) {
            return Err(misplaced(Error::Record("its timestamp is before 1970, which a log cannot hold".to_owned())));
        }
        let mut writing = Writing { topic: &record.topic, is_opaque, records };
        let key = writing.datum(&record.key, &configured.key_converter, &mut topic.keys).await;
        let key = key.map_err(|error| (Stage::KEY, error))?;
        let value = writing.datum(&record.value, &configured.value_converter, &mut topic.values).await;
        let value = value.map_err(|error| (Stage::VALUE, error))?;
        for header in &record.headers {
            let bytes = self.headers.write(header, &mut self.header);
            let bytes = bytes.map_err(|error| (Stage::header(configured.header_converter.class), error))?;
            records.push_header(header.name.as_bytes(), bytes);
        }
        let pushed = topic.destination.push_to(record.partition, records, key, value);
        pushed.map_err(|cause| (Stage::VALUE, Error::Record(cause)))?;
        if let Some(timestamp_ms) = record.timestamp_ms {
            records.set_timestamp(timestamp_ms);
        }
        let tag = |datum: &Datum, tag: u8| if is_opaque && matches!(datum.value, Value::Bytes(_)) { tag } else { 0 };
        records.set_tag(tag(&record.key, tags::OPAQUE[0]) | tag(&record.value, tags::OPAQUE[1]));
        Ok(())
    }

    async fn prepare(&self, name: &Arc<str>) -> Result<Topic> {
        // A row's own value may have chosen the name.
        if self.job.relay.is_none() {
            check_topic_name(name).map_err(Error::Record)?;
            if let Some(origin) = self.job.connector.origin() {
                origin.check_target(self.assignment.services.log.id(), name)?;
            }
        }
        let is_of_another = self.job.relay.is_none() && self.assignment.lease.is_contract_topic(name)?;
        if is_of_another || self.assignment.contracts.iter().any(|contract| contract.topic() == &**name) {
            return Err(Error::Record("it is bound for the topic of a contract; route it elsewhere".to_owned()));
        }
        let destination = Destination::prepare(name, self.job.spec_of(name), self.committer).await?;
        Ok(Topic { destination, partitions: 0, keys: Encoders::default(), values: Encoders::default() })
    }
}

impl Topic {
    fn has(&self, partition: i32) -> bool {
        usize::try_from(partition).is_ok_and(|partition| partition < self.partitions)
    }

    /// The log would fail a whole transaction over a partition that is not there.
    async fn look_for(&mut self, partition: i32, assignment: &Assignment) -> Result<()> {
        self.partitions = assignment.services.log.watermarks(&self.destination.topic).await.for_task()?.len();
        if self.has(partition) {
            return Ok(());
        }
        let count = self.partitions;
        Err(Error::Record(format!("transforms chose partition {partition}, and the topic has {count}; give it more")))
    }
}

struct Writing<'a> {
    topic: &'a str,
    is_opaque: bool,
    records: &'a mut RecordBuffer,
}

impl Writing<'_> {
    async fn datum(
        &mut self,
        datum: &Datum,
        converter: &Converter,
        encoders: &mut Encoders,
    ) -> Result<Option<Range<usize>>> {
        let schemaless;
        let encoder = match (&datum.schema, &datum.value) {
            (schema, Value::Null) if schema.as_ref().is_none_or(|it| self.is_opaque || !converter.writes_null(it)) => {
                return Ok(None);
            }
            (_, Value::Bytes(bytes)) if self.is_opaque => return Ok(Some(self.records.store(bytes))),
            (Some(schema), _) => encoders.of(converter, schema, self.topic).await?,
            (None, _) => {
                schemaless = converter.schemaless_encoder(self.topic)?;
                &schemaless
            }
        };
        let range = encoded(self.records, |out| encoder.encode(&datum.value, out));
        range.map(Some).map_err(|error| Error::Record(error.to_string()))
    }
}
