//! Follows the records of a source's signal topic.
//!
//! What must hold: the position in the topic is stored only after what its signals asked for is. A crash in between
//! repeats a signal, which starts its re-read over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Event, Result, Source, SourceBatch};
use lockgate_log::{Log, Offsets, ReadFrom, Reader, TopicSpec, Watermarks};

use super::publisher::Publisher;
use crate::config::SourceJob;
use crate::task::committer::Committer;
use crate::task::{Assignment, LogResult};

const BUFFER_BYTES: usize = 1 << 20;
const INTERVAL: Duration = Duration::from_millis(500);

pub struct SignalTopic<'a> {
    job: &'a SourceJob,
    log: &'a dyn Log,
    group: String,
    reader: Box<dyn Reader>,
    due: Instant,
}

impl<'a> SignalTopic<'a> {
    /// A connector's first task starts at the topic's end, since older signals were meant for its predecessors.
    pub async fn open(assignment: &'a Assignment, job: &'a SourceJob) -> Result<Option<Self>> {
        let Some(topic) = job.connector.signal_topic() else { return Ok(None) };
        if !job.raw {
            return Err(Error::Fatal(format!(
                "the signals in {topic} ask for rows in raw topics, and this source writes none; set \
                 contracts.raw=true, or take kafka out of signal.enabled.channels"
            )));
        }
        let (log, group) = (&*assignment.services.log, format!("lockgate-signals-{}", assignment.configured.name));
        log.ensure_topic(topic, &TopicSpec { partitions: Some(1), ..TopicSpec::default() }).await.for_task()?;
        let stored = log.group_offsets(&group, &[topic.to_owned()]).await.for_task()?;
        let mut offsets = Offsets::new();
        for (partition, Watermarks { start, end }) in (0..).zip(log.watermarks(topic).await.for_task()?) {
            let place = (Arc::from(topic), partition);
            let next = stored.get(&place).map_or(end, |next| (*next).min(end).max(start));
            offsets.insert(place, next);
        }
        log.commit_group_offsets(&group, &offsets).await.for_task()?;
        let from: BTreeMap<_, _> = offsets.into_iter().map(|(place, next)| (place, ReadFrom::Offset(next))).collect();
        let reader = log.reader(&from, BUFFER_BYTES).await.for_task()?;
        Ok(Some(Self { job, log, group, reader, due: Instant::now() }))
    }

    /// Publishes `batch`, then follows the signals that have come.
    pub async fn publish_after(
        &mut self,
        batch: SourceBatch,
        publisher: &mut Publisher<'_>,
        committer: &Committer,
        source: &mut dyn Source,
    ) -> Result<()> {
        let more = batch.more;
        if more || !batch.events.is_empty() || batch.offset.is_some() || batch.receipt.is_some() {
            publisher.publish(batch, source).await?;
        }
        if Instant::now() < self.due {
            return Ok(());
        }
        self.due = Instant::now() + INTERVAL;
        let records = self.reader.poll(Duration::ZERO).await.for_task()?;
        if records.is_empty() {
            return Ok(());
        }
        let (connector, mut events) = (&self.job.connector, Vec::new());
        let tables = connector.describe().await?;
        for record in &records {
            let [key, value] = [&record.key, &record.value].map(|bytes| bytes.as_deref().unwrap_or_default());
            events.extend(connector.read_signal(key, value, &tables).map(Event::Signal));
        }
        publisher.publish(SourceBatch { events, more, ..SourceBatch::default() }, source).await?;
        committer.flush().await?;
        let read = self.reader.positions();
        self.log.commit_group_offsets(&self.group, &read).await.for_task()
    }
}
