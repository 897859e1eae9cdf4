//! Stops a sink whose offsets hide a gap: its topic was made anew, or may have forgotten tombstones
//! that the sink has not read. Each task stores a note on each of its partitions.
//!
//! What must hold: a batch is checked after it is read and before it is delivered, against the
//! positions before it, so a sink cannot catch up across a gap and then look sound. A partition's note
//! is stored before the sink holds offsets in it, and starts afresh whenever it holds none. A task also
//! stores again the notes that it has found, so none is lost when partitions change hands; of two notes
//! on one partition, the higher revision counts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, Share, SinkTopic};
use lockgate_log::{Log, Offsets, now_ms};
use serde::{Deserialize, Serialize};

use super::group_of;
use crate::task::task_state::NOTES;
use crate::task::{Assignment, LogResult};
use crate::worker::{Lease, store};

const ID_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A note's time is renewed this often within the topic's tombstone retention.
const NOTES_PER_RETENTION: i64 = 100;
const SHORTEST_NOTE_INTERVAL_MS: i64 = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    revision: u64,
    /// The consumer group that the sink had.
    #[serde(default)]
    pub group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_id: Option<String>,
    /// For a contract's topic: the sink needs no tombstone that was written before this time. It has
    /// delivered them, or had not yet begun to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_up_to_ms: Option<i64>,
}

impl Note {
    /// Whether that changed it.
    fn set_group(&mut self, group: &str) -> bool {
        let changes = std::mem::replace(&mut self.group, group.to_owned()) != group;
        self.revision += u64::from(changes);
        changes
    }

    /// Whether that changed it.
    fn set_read_up_to(&mut self, time_ms: Option<i64>) -> bool {
        let changes = std::mem::replace(&mut self.read_up_to_ms, time_ms) != time_ms;
        self.revision += u64::from(changes);
        changes
    }
}

/// By topic and partition.
pub type Notes = BTreeMap<String, BTreeMap<i32, Note>>;

fn own_notes<'n>(notes: &'n mut Notes, share: Share, topic: &'n str) -> impl Iterator<Item = (i32, &'n mut Note)> {
    let all = notes.get_mut(topic).into_iter().flatten().map(|(partition, note)| (*partition, note));
    all.filter(move |(partition, _)| share.holds(topic, *partition))
}

pub struct Continuity<'a> {
    log: &'a dyn Log,
    lease: &'a Lease,
    connector: &'a str,
    group: &'a str,
    share: Share,
    reset_advice: String,
    notes: Notes,
    is_saved: bool,
    topics: Vec<String>,
    ids_checked_at: Option<Instant>,
    watches: BTreeMap<Arc<str>, TombstoneWatch>,
}

/// The names of all sinks that have ever read, deleted ones too.
pub async fn past_sinks(log: &dyn Log) -> Result<Vec<String>> {
    Ok(NOTES.connectors(log).await?.into_iter().collect())
}

/// For a stopped sink whose offsets in `topic` have been set anew.
pub async fn forget_topic(log: &dyn Log, connector: &str, topic: &str) -> Result<()> {
    for (task, mut notes) in NOTES.load::<Notes>(log, connector).await? {
        if notes.remove(topic).is_some() {
            store::save(log, &NOTES.key(connector, task), &notes).await?;
        }
    }
    Ok(())
}

fn holds_offset(delivered: &Offsets, topic: &str, partition: i32) -> bool {
    delivered.get(&(topic.into(), partition)).is_some_and(|offset| *offset > 0)
}

fn newest(of_tasks: impl Iterator<Item = Notes>) -> Notes {
    let mut newest = Notes::new();
    for (topic, partitions) in of_tasks.flatten() {
        let known = newest.entry(topic).or_default();
        for (partition, note) in partitions {
            if known.get(&partition).is_none_or(|known| known.revision < note.revision) {
                known.insert(partition, note);
            }
        }
    }
    newest
}

impl<'a> Continuity<'a> {
    pub async fn load(assignment: &'a Assignment, reset_advice: &str) -> Result<Self> {
        let (log, connector, share) = (&*assignment.services.log, &assignment.configured.name, assignment.share);
        Ok(Self {
            log,
            lease: &assignment.lease,
            connector,
            group: &assignment.configured.group,
            share,
            reset_advice: reset_advice.to_owned(),
            notes: newest(NOTES.load::<Notes>(log, connector).await?.into_values()),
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
        (self.topics, self.ids_checked_at) = (Vec::new(), None);
        self.watches.retain(|name, _| topics.contains_key(name));
        for (name, topic) in topics {
            let own: Vec<_> = (0..topic.partitions as i32).filter(|number| self.share.holds(name, *number)).collect();
            if own.is_empty() {
                self.watches.remove(name);
                continue;
            }
            self.topics.push(name.to_string());
            let (notes, has_tombstones) =
                (self.notes.entry(name.to_string()).or_default(), topic.contract.is_some() && !topic.events);
            // A topic that was made anew may have fewer partitions.
            notes.retain(|number, _| (*number as usize) < topic.partitions || holds_offset(delivered, name, *number));
            let mut oldest_ms = opened_ms;
            for partition in own {
                let note = notes.entry(partition).or_default();
                self.is_saved &= !note.set_group(self.group);
                let noted_ms = note.read_up_to_ms.filter(|_| holds_offset(delivered, name, partition));
                self.is_saved &= !note.set_read_up_to(noted_ms.or(has_tombstones.then_some(opened_ms)));
                oldest_ms = oldest_ms.min(noted_ms.unwrap_or(opened_ms));
            }
            if has_tombstones && !self.watches.contains_key(name) {
                let watch = TombstoneWatch::start(self.log, self.connector, self.share, name, oldest_ms).await?;
                self.watches.insert(name.clone(), watch);
            }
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
            self.lease.save(&NOTES.key(self.connector, self.share.index), &self.notes).await?;
            self.is_saved = true;
        }
        Ok(())
    }

    async fn check_ids(&mut self, delivered: &Offsets) -> Result<()> {
        for (topic, id) in self.log.topic_ids(&self.topics).await.for_task()? {
            for (partition, note) in own_notes(&mut self.notes, self.share, &topic) {
                if note.topic_id.as_ref() == Some(&id) {
                    continue;
                }
                if note.topic_id.is_some() && holds_offset(delivered, &topic, partition) {
                    let cause = format!(
                        "topic {topic} was deleted and created again, so the sink's offsets in it mean nothing"
                    );
                    return Err(stop(&cause, &self.reset_advice));
                }
                (note.topic_id, note.revision, self.is_saved) = (Some(id.clone()), note.revision + 1, false);
            }
        }
        Ok(())
    }

    async fn check_tombstones(&mut self, delivered: &Offsets) -> Result<()> {
        // One time for all topics, so that their notes fall due together and share a write.
        let now_ms = now_ms();
        for (topic, watch) in &mut self.watches {
            let times = own_notes(&mut self.notes, self.share, topic).filter_map(|(_, note)| note.read_up_to_ms);
            let noted_ms = times.min().expect("set when the watch started");
            let read_up_to_ms = watch.read_up_to(self.log, topic, delivered, noted_ms, now_ms).await?;
            for (_, note) in own_notes(&mut self.notes, self.share, topic) {
                self.is_saved &= !note.set_read_up_to(note.read_up_to_ms.max(Some(read_up_to_ms)));
            }
            if watch.is_too_old(read_up_to_ms, now_ms) {
                let cause = format!(
                    "the sink is further behind than {topic} keeps tombstones (delete.retention.ms={}), so it may \
                     have missed deletes",
                    watch.retention_ms
                );
                return Err(stop(&cause, &self.reset_advice));
            }
        }
        Ok(())
    }
}

fn stop(cause: &str, reset_advice: &str) -> Error {
    Error::Fatal(format!("{cause}. Rebuild its target: empty it, and read from the start: {reset_advice}"))
}

/// Finds out up to what time a task's share of a contract's topic has been delivered.
struct TombstoneWatch {
    share: Share,
    retention_ms: i64,
    /// Since this time the log has dropped nothing that the sink has yet to read.
    kept_since_ms: Option<i64>,
    /// Times, oldest first, each with the ends that the partitions had just after it.
    goals: VecDeque<(i64, Vec<i64>)>,
    newest_goal_ms: i64,
}

impl TombstoneWatch {
    async fn start(log: &dyn Log, connector: &str, share: Share, topic: &str, noted_ms: i64) -> Result<Self> {
        let config = log.topic_config(topic).await.for_task()?;
        // Only compaction drops a tombstone from among records that stay.
        let is_compacted = config.get("cleanup.policy").is_none_or(|policy| policy.contains("compact"));
        let retention_ms = config.get("delete.retention.ms").filter(|_| is_compacted);
        Ok(Self {
            share,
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
            && ends
                .iter()
                .zip(0..)
                .all(|(end, partition)| !self.share.holds(topic, partition) || position(partition) >= *end)
        {
            noted_ms = noted_ms.max(*time_ms);
            self.goals.pop_front();
        }
        Ok(noted_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_note_counts_whichever_task_has_stored_it() {
        let of_task = |times: [(u64, i64); 2]| {
            let note = |(revision, time_ms)| Note { revision, read_up_to_ms: Some(time_ms), ..Note::default() };
            Notes::from([("t".to_owned(), (0..).zip(times.map(note)).collect())])
        };
        let merged = newest([of_task([(3, 30), (1, 50)]), of_task([(2, 40), (2, 20)])].into_iter());
        assert_eq!(merged["t"].values().map(|note| note.read_up_to_ms).collect::<Vec<_>>(), [Some(30), Some(20)]);
    }
}
