//! `KafkaSink` without `bootstrap.servers`: writes to the worker's own log, a transaction for each batch.

use std::sync::Arc;

use lockgate_connector::transform::PerTopic;
use lockgate_connector::{Completion, Error, Result, Sink, SinkBatch, SinkRecord, async_trait};
use lockgate_log::{RecordBuffer, check_topic_name};
use lockgate_messaging::Template;
use tokio::sync::oneshot;

use crate::config::{Job, SinkJob, TopicCreation};
use crate::task::committer::{Committer, Parcel};
use crate::task::source::Destination;
use crate::task::{Assignment, LogResult};

pub struct OwnLog {
    assignment: Assignment,
    topic: Template,
    creation: TopicCreation,
    committer: Arc<Committer>,
    topics: PerTopic<Target>,
}

struct Target {
    destination: Destination,
    partitions: i32,
    is_compacted: bool,
}

impl OwnLog {
    pub async fn open(assignment: &Assignment, topic: Template, creation: TopicCreation) -> Result<Self> {
        // The task's own name is that of its dead letters' writer.
        let writer = format!("{}/own-log", assignment.configured.name);
        let committer = Arc::new(Committer::open_as(assignment, &writer, None).await?.0);
        Ok(Self { assignment: assignment.clone(), topic, creation, committer, topics: PerTopic::default() })
    }

    async fn prepare(&mut self, record: &SinkRecord) -> Result<()> {
        let Assignment { services, configured, contracts, lease, .. } = &self.assignment;
        let topic = self.topic.fill(&record.topic.name);
        check_topic_name(&topic).map_err(Error::Record)?;
        let is_read = matches!(&configured.job, Job::Sink(job) if job.reads(&topic));
        let is_from_log = record.offset >= 0;
        if (is_from_log && is_read) || contracts.iter().any(|contract| contract.read_topic() == topic) {
            let cause =
                format!("it would write to {topic}, which it reads or a contract owns; give `topic` another name");
            return Err(Error::Fatal(cause));
        }
        // A message may have chosen the name.
        if lease.is_contract_topic(&topic)? {
            return Err(Error::Record(format!("topic {topic} belongs to a contract; send it elsewhere")));
        }
        if let Job::Sink(SinkJob { origin: Some(origin), .. }) = &configured.job {
            origin.check_target(services.log.id(), &topic)?;
        }
        let destination = Destination::prepare(&topic, self.creation.spec_of(&topic), &self.committer).await?;
        let partitions = services.log.watermarks(&topic).await.for_task()?.len().max(1) as i32;
        let config = services.log.topic_config(&topic).await.for_task()?;
        let is_compacted = config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
        self.topics.insert(&record.topic.name, Target { destination, partitions, is_compacted });
        Ok(())
    }

    async fn add(&mut self, record: &SinkRecord, records: &mut RecordBuffer) -> Result<()> {
        if self.topics.find(&record.topic.name).is_none() {
            Box::pin(self.prepare(record)).await?;
        }
        let Target { destination, partitions, is_compacted } =
            self.topics.find(&record.topic.name).expect("it was just prepared");
        if *is_compacted && record.key_bytes().is_none() {
            return Err(Error::Record(format!("it has no key, and topic {} is compacted", destination.topic)));
        }
        for (name, value) in &record.headers {
            records.push_header(name, value.as_deref());
        }
        let [key, value] = [record.key_bytes(), record.payload()].map(|it| it.map(|bytes| records.store(bytes)));
        // Only a relay's source chooses a partition.
        let partition = (record.offset < 0 && record.partition >= 0).then(|| record.partition % *partitions);
        destination.push_to(partition, records, key, value).map_err(Error::Record)?;
        records.set_timestamp(record.timestamp_ms);
        Ok(())
    }
}

#[async_trait]
impl Sink for OwnLog {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let (mut records, mut undelivered) = (RecordBuffer::default(), Vec::new());
        for (index, record) in batch.records.iter().enumerate() {
            match self.add(record, &mut records).await {
                Ok(()) => {}
                Err(Error::Record(cause)) => {
                    records.truncate(index);
                    undelivered = batch.refuse(index, cause);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        let (done, durable) = oneshot::channel();
        let on_durable = Box::new(move || done.send(()).unwrap_or_default());
        self.committer.send(Parcel { records, on_durable: Some(on_durable), ..Parcel::default() }).await?;
        let committer = self.committer.clone();
        Ok(Box::pin(async move {
            match durable.await {
                Ok(()) => Ok(undelivered),
                Err(_) => Err(committer.failure().await),
            }
        }))
    }
}
