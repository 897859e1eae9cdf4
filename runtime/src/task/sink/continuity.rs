//! Stops a sink whose offsets hide a gap: its topic was made anew, or may have forgotten tombstones
//! that the sink has not read. One state entry for each sink holds a note on each of its topics.
//!
//! What must hold: a batch is checked after it is read and before it is delivered, against the
//! positions before it, so a sink cannot catch up across a gap and then look sound. A topic's note
//! is stored before the sink holds offsets in it, and starts afresh whenever it holds none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, SinkTopic};
use lockgate_log::{Log, Offsets, now_ms};
use serde::{Deserialize, Serialize};

use super::group_of;
use crate::task::LogResult;
use crate::worker::store;

const READERS: &str = "readers/";
const ID_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A note's time is renewed this often within the topic's tombstone retention.
const NOTES_PER_RETENTION: i64 = 100;
const SHORTEST_NOTE_INTERVAL_MS: i64 = 200;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Note {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_id: Option<String>,
    /// For a contract's topic: the sink needs no tombstone that was written before this time. It has
    /// delivered them, or had not yet begun to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_up_to_ms: Option<i64>,
}

pub struct Continuity<'a> {
    log: &'a dyn Log,
    connector: &'a str,
    reset_advice: String,
    notes: BTreeMap<String, Note>,
    is_saved: bool,
    topics: Vec<String>,
    ids_checked_at: Option<Instant>,
    watches: BTreeMap<Arc<str>, TombstoneWatch>,
}

pub fn state_key(connector: &str) -> String {
    format!("{READERS}{connector}")
}

async fn notes_of(log: &dyn Log, connector: &str) -> Result<BTreeMap<String, Note>> {
    Ok(store::load(log, &state_key(connector)).await?.remove("").unwrap_or_default())
}

/// The names of all sinks that have ever read, deleted ones too.
pub async fn past_sinks(log: &dyn Log) -> Result<Vec<String>> {
    Ok(store::load::<serde::de::IgnoredAny>(log, READERS).await?.into_keys().collect())
}

/// For a stopped sink whose offsets in `topic` have been set anew.
pub async fn forget_topic(log: &dyn Log, connector: &str, topic: &str) -> Result<()> {
    let mut notes = notes_of(log, connector).await?;
    notes.remove(topic);
    store::save(log, &state_key(connector), &notes).await
}

fn holds_offsets(delivered: &Offsets, topic: &str) -> bool {
    let topic = Arc::<str>::from(topic);
    delivered.range((topic.clone(), 0)..=(topic, i32::MAX)).any(|(_, offset)| *offset > 0)
}

impl<'a> Continuity<'a> {
    pub async fn load(log: &'a dyn Log, connector: &'a str, reset_advice: &str) -> Result<Self> {
        Ok(Self {
            log,
            connector,
            reset_advice: reset_advice.to_owned(),
            notes: notes_of(log, connector).await?,
            is_saved: true,
            topics: Vec::new(),
            ids_checked_at: None,
            watches: BTreeMap::new(),
        })
    }

    /// Takes on the topics of a reader that was opened at `opened_ms`.
    pub async fn follow(
        &mut self,
        topics: &BTreeMap<Arc<str>, Arc<SinkTopic>>,
        delivered: &Offsets,
        opened_ms: i64,
    ) -> Result<()> {
        (self.topics, self.ids_checked_at) = (topics.keys().map(|name| name.to_string()).collect(), None);
        self.watches.retain(|name, _| topics.contains_key(name));
        for (name, topic) in topics {
            let note = self.notes.entry(name.to_string()).or_default();
            let mut read_up_to_ms = note.read_up_to_ms.filter(|_| holds_offsets(delivered, name));
            if topic.contract.is_some() && !topic.events {
                let noted_ms = *read_up_to_ms.get_or_insert(opened_ms);
                if !self.watches.contains_key(name) {
                    let watch = TombstoneWatch::start(self.log, self.connector, name, noted_ms).await?;
                    self.watches.insert(name.clone(), watch);
                }
            }
            self.is_saved &= std::mem::replace(&mut note.read_up_to_ms, read_up_to_ms) == read_up_to_ms;
        }
        Ok(())
    }

    pub async fn check(&mut self, delivered: &Offsets) -> Result<()> {
        if self.ids_checked_at.is_none_or(|at| at.elapsed() >= ID_CHECK_INTERVAL) {
            self.check_ids(delivered).await?;
            self.ids_checked_at = Some(Instant::now());
        }
        self.check_tombstones(delivered).await?;
        if !self.is_saved {
            store::save(self.log, &state_key(self.connector), &self.notes).await?;
            self.is_saved = true;
        }
        Ok(())
    }

    async fn check_ids(&mut self, delivered: &Offsets) -> Result<()> {
        for (topic, id) in self.log.topic_ids(&self.topics).await.for_task()? {
            let Some(note) = self.notes.get_mut(&topic).filter(|note| note.topic_id.as_ref() != Some(&id)) else {
                continue;
            };
            if note.topic_id.is_some() && holds_offsets(delivered, &topic) {
                return Err(self.stop(format!(
                    "topic {topic} was deleted and created again, so the sink's offsets in it mean nothing"
                )));
            }
            (note.topic_id, self.is_saved) = (Some(id), false);
        }
        Ok(())
    }

    async fn check_tombstones(&mut self, delivered: &Offsets) -> Result<()> {
        // One time for all topics, so that their notes fall due together and share a write.
        let now_ms = now_ms();
        for (topic, watch) in &mut self.watches {
            let note = self.notes.get_mut(&**topic).and_then(|note| note.read_up_to_ms.as_mut());
            let noted_ms = note.expect("set when the watch started");
            let read_up_to_ms = watch.read_up_to(self.log, topic, delivered, *noted_ms, now_ms).await?;
            self.is_saved &= std::mem::replace(noted_ms, read_up_to_ms) == read_up_to_ms;
            if watch.is_too_old(read_up_to_ms, now_ms) {
                let cause = format!(
                    "the sink is further behind than {topic} keeps tombstones (delete.retention.ms={}), so it may \
                     have missed deletes",
                    watch.retention_ms
                );
                return Err(self.stop(cause));
            }
        }
        Ok(())
    }

    fn stop(&self, cause: String) -> Error {
        Error::Fatal(format!("{cause}. Rebuild its target: empty it, and read from the start: {}", self.reset_advice))
    }
}

/// Finds out up to what time a contract's topic has been delivered.
struct TombstoneWatch {
    retention_ms: i64,
    /// Since this time the log has dropped nothing that the sink has yet to read.
    kept_since_ms: Option<i64>,
    /// Times, oldest first, each with the ends that the partitions had just after it.
    goals: VecDeque<(i64, Vec<i64>)>,
    newest_goal_ms: i64,
}

impl TombstoneWatch {
    async fn start(log: &dyn Log, connector: &str, topic: &str, noted_ms: i64) -> Result<Self> {
        let config = log.topic_config(topic).await.for_task()?;
        // Only compaction drops a tombstone from among records that stay.
        let is_compacted = config.get("cleanup.policy").is_none_or(|policy| policy.contains("compact"));
        let retention_ms = config.get("delete.retention.ms").filter(|_| is_compacted);
        Ok(Self {
            retention_ms: retention_ms.and_then(|text| text.parse().ok()).unwrap_or(i64::MAX),
            kept_since_ms: log.kept_since_ms(&group_of(connector), topic).await.for_task()?,
            goals: VecDeque::new(),
            newest_goal_ms: noted_ms,
        })
    }

    fn is_too_old(&self, read_up_to_ms: i64, now_ms: i64) -> bool {
        self.kept_since_ms.unwrap_or(now_ms) - read_up_to_ms > self.retention_ms
    }

    /// Sets a goal if one is due, and gives the time of the newest that was reached, or `noted_ms`.
    async fn read_up_to(
        &mut self,
        log: &dyn Log,
        topic: &Arc<str>,
        delivered: &Offsets,
        mut noted_ms: i64,
        now_ms: i64,
    ) -> Result<i64> {
        let interval_ms = SHORTEST_NOTE_INTERVAL_MS.max(self.retention_ms / NOTES_PER_RETENTION);
        // However old its note, a sink with nothing left to read has missed nothing.
        if now_ms - self.newest_goal_ms >= interval_ms || self.is_too_old(noted_ms, now_ms) {
            let ends = log.watermarks(topic).await.for_task()?.iter().map(|marks| marks.end).collect();
            // Only a sink for which the log keeps everything lags by more goals than this.
            self.goals.truncate(NOTES_PER_RETENTION as usize);
            self.goals.push_back((now_ms, ends));
            self.newest_goal_ms = now_ms;
        }
        let position = |partition| delivered.get(&(topic.clone(), partition)).copied().unwrap_or(0);
        while let Some((time_ms, ends)) = self.goals.front()
            && ends.iter().zip(0..).all(|(end, partition)| position(partition) >= *end)
        {
            noted_ms = noted_ms.max(*time_ms);
            self.goals.pop_front();
        }
        Ok(noted_ms)
    }
}
