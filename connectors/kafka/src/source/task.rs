//! One task: reads its share of the partitions, and starts a new reader whenever those change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use lockgate_connector::advice::RESET_ADVICE;
use lockgate_connector::schemas::{ByteString, Datum, Value};
use lockgate_connector::transform::{Header, HeaderValue, Record};
use lockgate_connector::{
    Demand, Error, Event, Message, Result, Share, Source, SourceBatch, SourceContext, async_trait,
};
use lockgate_kafka_client::client::Detached;
use lockgate_kafka_client::polling::KafkaReader;
use lockgate_kafka_client::reader::Consumer;
use lockgate_kafka_client::{self as client, Brokers, Reader, TopicSpec};

use super::Settings;
use super::offset::Offset;
use super::topics::{self, Topics};
use crate::cluster::{blocking, fault};

pub struct Task {
    settings: Arc<Settings>,
    share: Share,
    buffer_bytes: usize,
    demand: Option<Arc<dyn Demand>>,
    /// `None` while the task has no partition.
    reader: Option<KafkaReader>,
    brokers: Detached<Brokers>,
    offset: Offset,
    topics: Topics,
    /// By the name that records travel under. `None` where topics of several sizes share it.
    partitions: HashMap<Arc<str>, Option<usize>>,
    warnings: Vec<String>,
    refresh_at: Instant,
}

impl Task {
    pub async fn open(settings: Arc<Settings>, context: SourceContext) -> Result<Self> {
        if settings.follows_demand && context.demand.is_none() {
            let why = "when.consumers needs a relay whose every destination can tell of its consumers; remove it";
            return Err(Error::Fatal(why.to_owned()));
        }
        let own = settings.clone();
        let (brokers, cluster) = blocking(move || {
            let (brokers, cluster) = own.cluster.connect()?;
            for route in own.selection.listed.iter().filter(|_| own.declares) {
                brokers.ensure_topic(&route.from, &TopicSpec::default())?;
            }
            Ok((Detached::sharing(brokers), cluster))
        })
        .await?;
        *settings.cluster_id.lock() = Some(cluster.clone());
        let stored = context.offset.as_ref().map(Offset::read).transpose()?;
        if let Some(other) = stored.as_ref().map(|it| &it.cluster).filter(|other| **other != cluster) {
            return Err(Error::Fatal(format!(
                "its offsets are of the cluster {other}, and bootstrap.servers now leads to {cluster}. To read this \
                 one from its start, {RESET_ADVICE}"
            )));
        }
        Ok(Self {
            share: context.share,
            buffer_bytes: context.buffer_bytes,
            demand: context.demand.filter(|_| settings.follows_demand),
            reader: None,
            brokers,
            offset: stored.unwrap_or(Offset { cluster, ..Offset::default() }),
            topics: Topics::new(),
            partitions: HashMap::new(),
            warnings: Vec::new(),
            refresh_at: Instant::now(),
            settings,
        })
    }

    /// Gives a batch if there is news for the offset or the status.
    async fn refresh(&mut self) -> Result<Option<SourceBatch>> {
        let (settings, brokers) = (self.settings.clone(), self.brokers.get().clone());
        let found = blocking(move || settings.selection.find(&brokers)).await?;
        let (mut warnings, mut topics) = (self.settings.selection.missing(&found), Topics::new());
        warnings.extend(self.settings.selection.vanished(&found, &self.offset));
        for (name, topic) in found {
            match &self.demand {
                Some(demand) if !demand.has_consumers(&topic.travels_as).await? => {}
                _ => _ = topics.insert(name, topic),
            }
        }
        self.refresh_at = Instant::now() + self.settings.refresh_interval;
        if topics == self.topics && warnings == self.warnings {
            return Ok(None);
        }
        self.read(topics).await?;
        self.warnings.clone_from(&warnings);
        let (events, offset) = (vec![Event::Warnings(warnings)], Some(self.offset.to_json()));
        Ok(Some(SourceBatch { events, offset, ..SourceBatch::default() }))
    }

    async fn read(&mut self, topics: Topics) -> Result<()> {
        self.reader = None;
        let (brokers, share, buffer_bytes) = (self.brokers.get().clone(), self.share, self.buffer_bytes);
        let mut offset = self.offset.clone();
        (self.reader, self.offset, self.topics) = blocking(move || {
            let from = topics::resume(&brokers, &topics, share, &mut offset)?;
            let consumer = (!from.is_empty()).then(|| Consumer::open_at(brokers, from, buffer_bytes)).transpose()?;
            Ok((consumer.map(|consumer| KafkaReader::new(consumer, buffer_bytes)), offset, topics))
        })
        .await?;
        self.partitions.clear();
        for topic in self.topics.values() {
            let count = self.partitions.entry(topic.travels_as.clone()).or_insert(Some(topic.partitions));
            count.take_if(|count| *count != topic.partitions);
        }
        Ok(())
    }

    /// A look at the topics finds why a reader has failed for good, and names the way out.
    async fn explain(&mut self, error: client::Error) -> Error {
        if let client::Error::Transient(_) = error {
            return fault(error);
        }
        let before = std::mem::take(&mut self.topics);
        match self.refresh().await {
            Err(cause) => cause,
            Ok(_) if self.topics == before => fault(error),
            Ok(_) => Error::Transient("its topics have changed".to_owned()),
        }
    }

    fn events_of(&self, records: Vec<client::Record>) -> Vec<Event> {
        let mut last: Option<(Arc<str>, &Arc<str>, bool)> = None;
        let event = |record: client::Record| {
            last.take_if(|(topic, ..)| !Arc::ptr_eq(topic, &record.topic));
            let (_, travels_as, has_partitions) = last.get_or_insert_with(|| {
                let travels_as = &self.topics[&record.topic].travels_as;
                (record.topic.clone(), travels_as, self.partitions[travels_as].is_some())
            });
            event_of(record, travels_as, *has_partitions)
        };
        records.into_iter().map(event).collect()
    }
}

fn opaque(bytes: Option<Bytes>) -> Datum {
    Datum { schema: None, value: bytes.map_or(Value::Null, Value::Bytes) }
}

/// What a transform sees of a header.
fn text_or_bytes(bytes: &Bytes) -> Result<Datum> {
    let text = ByteString::try_from(bytes.clone());
    Ok(Datum { schema: None, value: text.map_or_else(|_| Value::Bytes(bytes.clone()), Value::Text) })
}

fn event_of(record: client::Record, topic: &Arc<str>, has_partitions: bool) -> Event {
    let client::Record { topic: read, partition, offset, timestamp_ms, key, value, headers } = record;
    let header = |(name, value): (Bytes, Option<Bytes>)| {
        let value = value.map_or(HeaderValue::Typed(Datum::default()), |it| HeaderValue::Encoded(it, text_or_bytes));
        Some(Header { name: name.try_into().ok()?, value })
    };
    let Some(headers) = headers.iter().cloned().map(header).collect() else {
        let headers =
            headers.into_iter().map(|(name, value)| (String::from_utf8_lossy(&name).into_owned(), value)).collect();
        let cause = format!("topic {read}, partition {partition}, offset {offset}: a header's name is not UTF-8");
        return Event::Unreadable(Box::new(Message { topic: topic.clone(), key, value, headers }), cause);
    };
    Event::Record(Box::new(Record {
        topic: topic.clone(),
        partition: has_partitions.then_some(partition),
        offset: Some(offset),
        timestamp_ms: Some(timestamp_ms).filter(|millis| *millis >= 0),
        key: opaque(key),
        value: opaque(value),
        headers,
    }))
}

#[async_trait]
impl Source for Task {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        loop {
            if Instant::now() >= self.refresh_at
                && let Some(news) = self.refresh().await?
            {
                return Ok(Some(news));
            }
            let wait = self.refresh_at.saturating_duration_since(Instant::now());
            let Some(reader) = &mut self.reader else {
                tokio::time::sleep(wait).await;
                continue;
            };
            let records = match reader.poll(wait).await {
                Ok(records) => records,
                Err(error) => return Err(self.explain(error).await),
            };
            // Positions also pass markers and aborted records. Left behind, those would look lost once they expire.
            let (mut has_moved, more) = (false, reader.has_more());
            for (partition, next) in reader.positions() {
                let position = self.offset.positions.get_mut(&partition).expect("the reader was opened from these");
                has_moved |= std::mem::replace(&mut position.next, next) != next;
            }
            if has_moved || !records.is_empty() {
                let (events, offset) = (self.events_of(records), Some(self.offset.to_json()));
                return Ok(Some(SourceBatch { events, offset, receipt: None, more }));
            }
        }
    }

    fn partitions_of(&self, topic: &str) -> Option<usize> {
        *self.partitions.get(topic)?
    }
}
