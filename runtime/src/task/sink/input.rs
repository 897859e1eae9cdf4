//! Follows a sink's topics as they appear and grow, and decodes their records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, SinkRecord, SinkTopic};
use lockgate_log::{Offsets, ReadFrom, Reader, Record, now_ms};
use lockgate_transforms::Misfit;

use super::continuity::Continuity;
use super::decoding::{Decoding, topic_as_read};
use super::delivery::located;
use super::starts;
use crate::config::SinkJob;
use crate::task::chain::Stage;
use crate::task::{Assignment, LogResult};

const POLL_WAIT: Duration = Duration::from_millis(200);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);
/// Decoded values take several times the room of their bytes.
const BUDGET_SHARE: usize = 16;
/// Decoding yields this often, so that the write that runs beside it keeps its target busy.
const RECORDS_BETWEEN_YIELDS: usize = 512;

#[derive(Default)]
pub struct Batch {
    /// Without those that a layer or a transform leaves out.
    pub originals: Vec<Record>,
    /// One for each original that is not in `undecodable`, in order.
    pub records: Vec<SinkRecord>,
    pub undecodable: Vec<Undecodable>,
    /// What a layer lets go as dead letters.
    pub misfits: Vec<(Record, Misfit)>,
    /// The partitions that moved, and where to.
    pub offsets: Offsets,
}

impl Batch {
    fn offsets_after_records(&self) -> Offsets {
        let mut offsets = Offsets::new();
        for record in self.originals.iter().chain(self.misfits.iter().map(|(record, _)| record)) {
            let next = offsets.entry((record.topic.clone(), record.partition)).or_default();
            *next = (record.offset + 1).max(*next);
        }
        offsets
    }
}

pub struct Undecodable {
    /// An index into `originals`.
    pub original: usize,
    pub stage: Stage,
    pub cause: String,
}

pub struct Input<'a> {
    assignment: &'a Assignment,
    job: &'a SinkJob,
    /// The sink keeps no offsets of its own.
    follows_group: bool,
    reset_advice: String,
    continuity: Continuity<'a>,
    /// Past every batch that was admitted.
    positions: Offsets,
    topics: BTreeMap<Arc<str>, Arc<SinkTopic>>,
    reader: Option<Box<dyn Reader>>,
    /// When the topics changed, until `continuity` has been told.
    reopened_ms: Option<i64>,
    discovered_at: Option<Instant>,
    is_starting: bool,
    decoding: Decoding<'a>,
    /// A misfit, which stops the task once the records before it are delivered.
    stop: Option<Error>,
}

impl<'a> Input<'a> {
    pub async fn open(
        assignment: &'a Assignment,
        job: &'a SinkJob,
        stored: Option<Offsets>,
        reset_advice: String,
    ) -> Result<Self> {
        Ok(Self {
            assignment,
            job,
            follows_group: stored.is_none(),
            continuity: Continuity::load(assignment, &reset_advice).await?,
            reset_advice,
            positions: stored.unwrap_or_default(),
            topics: BTreeMap::new(),
            reader: None,
            reopened_ms: None,
            discovered_at: None,
            is_starting: true,
            decoding: Decoding::new(&assignment.configured, &assignment.contracts, &assignment.services.registry),
            stop: None,
        })
    }

    pub fn reads(&self, topic: &str, partition: i32) -> bool {
        self.topics.contains_key(topic) && self.assignment.share.holds(topic, partition)
    }

    /// Fails if the sink may have missed something. Call it for each batch, when all those before it
    /// are delivered, and before reading the next.
    pub async fn admit(&mut self, batch: &Batch) -> Result<()> {
        if let Some(opened_ms) = self.reopened_ms.take() {
            self.continuity.follow(&self.topics, &self.positions, opened_ms).await?;
        }
        self.continuity.check(&self.positions).await?;
        self.positions.extend(batch.offsets.clone());
        Ok(())
    }

    /// An empty batch comes after a short wait.
    pub async fn next(&mut self) -> Result<Batch> {
        self.stop.take().map_or(Ok(()), Err)?;
        let originals = self.read().await.map_err(|error| match error {
            Error::Fatal(cause) => Error::Fatal(format!("{cause}. To read from the start: {}", self.reset_advice)),
            error => error,
        })?;
        let mut batch = Batch {
            originals: Vec::with_capacity(originals.len()),
            records: Vec::with_capacity(originals.len()),
            ..Batch::default()
        };
        if let Some(reader) = &self.reader {
            batch.offsets = reader.positions();
            batch.offsets.retain(|partition, offset| self.positions.get(partition) != Some(offset));
        }
        for (index, original) in originals.into_iter().enumerate() {
            if index % RECORDS_BETWEEN_YIELDS == 0 {
                tokio::task::yield_now().await;
            }
            match self.decoding.record(&original, &self.topics[&original.topic]).await {
                Ok(Ok(Some(record))) => batch.records.push(record),
                Ok(Ok(None)) => continue,
                Ok(Err(misfit)) if misfit.is_dead_letter() => {
                    batch.misfits.push((original, misfit));
                    continue;
                }
                Ok(Err(misfit)) => {
                    self.stop = Some(Error::Fatal(located(&original, &misfit.to_string())));
                    batch.offsets = batch.offsets_after_records();
                    break;
                }
                Err((stage, Error::Record(cause))) => {
                    batch.undecodable.push(Undecodable { original: batch.originals.len(), stage, cause })
                }
                Err((_, error)) => return Err(self.assignment.stage_fault(error)),
            }
            batch.originals.push(original);
        }
        self.assignment.monitor.left_out.fetch_add(std::mem::take(&mut self.decoding.left_out), Ordering::Relaxed);
        Ok(batch)
    }

    async fn read(&mut self) -> Result<Vec<Record>> {
        if self.discovered_at.is_none_or(|at| at.elapsed() >= DISCOVERY_INTERVAL) {
            self.discover().await?;
        }
        match &mut self.reader {
            Some(reader) => reader.poll(POLL_WAIT).await.for_task(),
            None => {
                tokio::time::sleep(POLL_WAIT).await;
                self.discovered_at.take_if(|_| self.topics.is_empty());
                Ok(Vec::new())
            }
        }
    }

    /// Opens a new reader whenever the set of partitions has changed.
    async fn discover(&mut self) -> Result<()> {
        let Assignment { services, configured, contracts, share, .. } = self.assignment;
        let wanted = |(name, &partitions): (&String, &usize)| {
            topic_as_read(self.job, contracts, name, partitions).map(|topic| (topic.name.clone(), topic))
        };
        // A task may be starting again because a topic is gone, which a recent list would still have.
        let is_starting = std::mem::take(&mut self.is_starting);
        let all =
            if is_starting { services.log.topics().await.map(Arc::new) } else { services.log.recent_topics().await };
        let topics: BTreeMap<_, _> = all.for_task()?.iter().filter_map(wanted).collect();
        self.discovered_at = Some(Instant::now());
        if topics == self.topics {
            return Ok(());
        }
        if self.follows_group {
            let names: Vec<String> = topics.keys().map(|name| name.to_string()).collect();
            for (partition, offset) in services.log.group_offsets(&configured.group, &names).await.for_task()? {
                self.positions.entry(partition).or_insert(offset);
            }
        }
        let partitions =
            topics.values().flat_map(|topic| (0..topic.partitions as i32).map(|n| (topic.name.clone(), n)));
        let start = |partition| {
            let from = self.positions.get(&partition).map_or(ReadFrom::Start, |offset| ReadFrom::Offset(*offset));
            (partition, from)
        };
        let mut from: BTreeMap<_, _> =
            partitions.filter(|(topic, partition)| share.holds(topic, *partition)).map(start).collect();
        if is_starting {
            starts::place(self.assignment, &topics, !self.positions.is_empty(), &mut from).await?;
        }
        (self.reader, self.reopened_ms) = (None, Some(now_ms()));
        if !from.is_empty() {
            self.reader = Some(services.log.reader(&from, services.buffer_bytes / BUDGET_SHARE).await.for_task()?);
        }
        self.topics = topics;
        Ok(())
    }
}
