//! The ids of the messages that a source has delivered, for `deduplicate`.
//!
//! What must hold: an id is stored only with its message's records, or after every destination has confirmed them. To
//! forget one, or to learn of it late, can only repeat a message.
//!
//! All tasks of a connector write their ids to one hidden topic, and follow it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lockgate_connector::{Error, Outcome, Result};
use lockgate_log::{HIDDEN_PREFIX, Log, ReadFrom, Reader, RecordBuffer, TopicSpec, now_ms};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use super::LogResult;
use crate::config::Deduplication;

/// A record is this byte, and then ids.
const FORMAT: u8 = 1;
const IDS_PER_RECORD: usize = 4096;
const BUFFER_BYTES: usize = 1 << 20;
const POLL_WAIT: Duration = Duration::from_millis(50);
const FOLLOW_WAIT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Room for the most ids that a task may remember, even if each has a commit of its own.
const TOPIC_BYTES: i64 = 256 << 20;

pub type Id = [u8; 16];

/// One message may be sent to several queues, or under several routing keys, and each of its copies is wanted.
pub fn id_of(topic: &str, routing_key: &[u8], message_id: &[u8]) -> Id {
    hash(&[topic.as_bytes(), routing_key, message_id])
}

fn hash(parts: &[&[u8]]) -> Id {
    let add = |digest: Sha256, part: &&[u8]| digest.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize()[..size_of::<Id>()].try_into().expect("it has the length")
}

pub fn ids_topic(log: &dyn Log, connector: &str) -> String {
    let name = uuid::Uuid::from_bytes(hash(&[log.group().as_bytes(), connector.as_bytes()]));
    format!("{HIDDEN_PREFIX}ids.{}", name.simple())
}

#[derive(PartialEq, Eq)]
pub enum Sighting {
    New,
    /// Its message was passed on, and may yet be refused.
    UnderWay,
    Delivered,
}

pub struct Seen {
    topic: Arc<str>,
    limits: Deduplication,
    ids: Mutex<Ids>,
}

#[derive(Default)]
struct Ids {
    delivered: HashSet<Id>,
    /// The same, with the time of each, oldest first.
    by_age: VecDeque<(Id, i64)>,
    under_way: HashSet<Id>,
}

impl Ids {
    fn forget_oldest(&mut self) {
        self.by_age.pop_front().inspect(|(id, _)| _ = self.delivered.remove(id));
    }

    fn remember(&mut self, id: Id, at_ms: i64, most: usize) {
        if self.delivered.insert(id) {
            if self.by_age.len() == most {
                self.forget_oldest();
            }
            self.by_age.push_back((id, at_ms));
        }
    }
}

impl Seen {
    /// Reads all that is stored. Other tasks' ids keep coming in until the set is dropped.
    pub async fn open(log: &Arc<dyn Log>, connector: &str, limits: Deduplication) -> Result<(Arc<Self>, JoinSet<()>)> {
        let seen = Arc::new(Self { topic: ids_topic(&**log, connector).into(), limits, ids: Mutex::default() });
        // They do not follow the options, which may change while a topic's settings do not.
        let settings = [
            ("retention.ms", Deduplication::LONGEST_MS),
            ("retention.bytes", TOPIC_BYTES),
            ("segment.bytes", 16 << 20),
        ];
        let config = settings.map(|(name, value)| (name.to_owned(), value.to_string())).into();
        log.ensure_topic(&seen.topic, &TopicSpec { partitions: Some(1), replication_factor: None, config })
            .await
            .for_task()?;
        let mut follower = JoinSet::new();
        follower.spawn(seen.clone().follow(log.clone(), seen.load(&**log).await?));
        Ok((seen, follower))
    }

    fn ids(&self) -> MutexGuard<'_, Ids> {
        self.ids.lock().expect("nothing panics while it holds the ids")
    }

    async fn load(&self, log: &dyn Log) -> Result<Box<dyn Reader>> {
        let end = log.watermarks(&self.topic).await.for_task()?.first().map_or(0, |marks| marks.end);
        let from = BTreeMap::from([((self.topic.clone(), 0), ReadFrom::Start)]);
        let mut reader = log.reader(&from, BUFFER_BYTES).await.for_task()?;
        while reader.positions().values().any(|position| *position < end) {
            self.take_in(&mut *reader, POLL_WAIT).await?;
        }
        Ok(reader)
    }

    async fn follow(self: Arc<Self>, log: Arc<dyn Log>, mut reader: Box<dyn Reader>) {
        loop {
            let Err(error) = self.take_in(&mut *reader, FOLLOW_WAIT).await else { continue };
            tracing::warn!("cannot follow the ids that other tasks have seen: {error}");
            reader = loop {
                tokio::time::sleep(RETRY_PAUSE).await;
                if let Ok(reader) = self.load(&*log).await {
                    break reader;
                }
            };
        }
    }

    async fn take_in(&self, reader: &mut dyn Reader, wait: Duration) -> Result<()> {
        // Retention may overtake a reader at the start, and a new one will do.
        let records = reader.poll(wait).await.map_err(|error| Error::Transient(error.to_string()))?;
        let since_ms = now_ms() - self.limits.window_ms;
        for record in records.iter().filter(|record| record.timestamp_ms > since_ms) {
            let Some((&FORMAT, stored)) = record.value.as_deref().and_then(<[u8]>::split_first) else {
                let advice = "run the Lockgate release that wrote them";
                return Err(Error::Fatal(format!("the ids in {} have an unknown format; {advice}", self.topic)));
            };
            let mut ids = self.ids();
            stored.as_chunks().0.iter().for_each(|id| ids.remember(*id, record.timestamp_ms, self.limits.max_ids));
        }
        Ok(())
    }

    pub fn look_up(&self, id: &Id) -> Sighting {
        let (mut ids, since_ms) = (self.ids(), now_ms() - self.limits.window_ms);
        while ids.by_age.front().is_some_and(|(_, at_ms)| *at_ms <= since_ms) {
            ids.forget_oldest();
        }
        match (ids.delivered.contains(id), ids.under_way.contains(id)) {
            (true, _) => Sighting::Delivered,
            (_, true) => Sighting::UnderWay,
            _ => Sighting::New,
        }
    }
}

/// The ids of one parcel's messages, with their events' indexes.
pub struct Sent {
    seen: Arc<Seen>,
    ids: Vec<(usize, Id)>,
    /// Those that were left out while the first of their id was under way.
    repeats: Vec<(usize, Id)>,
}

impl Sent {
    pub fn new(seen: &Arc<Seen>) -> Self {
        Self { seen: seen.clone(), ids: Vec::new(), repeats: Vec::new() }
    }

    pub fn add(&mut self, event: usize, id: Id) {
        self.seen.ids().under_way.insert(id);
        self.ids.push((event, id));
    }

    pub fn add_repeat(&mut self, event: usize, id: Id) {
        self.repeats.push((event, id));
    }

    /// The records to commit with the parcel. If that fails, the task starts again and forgets what is not stored.
    ///
    /// The repeats of an undelivered message are handed back too. Those in later parcels are never settled.
    pub fn settle(self, undelivered: &mut Vec<(usize, Outcome)>) -> RecordBuffer {
        let failed_events: HashSet<usize> = undelivered.iter().map(|(event, _)| *event).collect();
        let (mut ids, now_ms) = (self.seen.ids(), now_ms());
        let (mut delivered, mut failed) = (Vec::new(), HashSet::new());
        for (event, id) in self.ids {
            ids.under_way.remove(&id);
            if failed_events.contains(&event) {
                failed.insert(id);
            } else {
                ids.remember(id, now_ms, self.seen.limits.max_ids);
                delivered.push(id);
            }
        }
        drop(ids);
        let orphans = self.repeats.into_iter().filter(|(_, id)| failed.contains(id));
        undelivered.extend(orphans.map(|(event, _)| (event, Outcome::Retry)));
        let mut records = RecordBuffer::default();
        for chunk in delivered.chunks(IDS_PER_RECORD) {
            let value = records.store(&[FORMAT]).start..records.store(chunk.as_flattened()).end;
            records.push(&self.seen.topic, Some(0), None, Some(value));
        }
        records
    }
}
