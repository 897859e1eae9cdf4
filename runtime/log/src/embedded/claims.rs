//! What each registered reader has yet to read.
//!
//! A reader's backlog is the size of the batches that end at or past its offsets. Upkeep touches no
//! such batch, so the sum changes only with an append or a new offset, and is never counted again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use regex::RegexSet;
use rusqlite::{Connection, OptionalExtension, params};

use super::topic::Topic;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Claim {
    patterns: RegexSet,
    /// The next offset to read, by topic id.
    offsets: HashMap<i64, i64>,
    backlog_bytes: i64,
}

impl Claim {
    pub fn load<'a>(
        db: &Connection,
        group: &str,
        patterns: &[String],
        topics: impl Iterator<Item = &'a Arc<Topic>>,
    ) -> Result<Self> {
        let patterns = RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{pattern})$")))
            .map_err(|error| Error::Fatal(format!("`{group}` has a bad topic pattern: {error}")))?;
        let (mut offsets, mut backlog_bytes) = (HashMap::new(), 0);
        for topic in topics.filter(|topic| !topic.is_hidden() && patterns.is_match(&topic.name)) {
            let offset = stored_offset(db, group, topic)?.unwrap_or(0);
            offsets.insert(topic.id, offset);
            backlog_bytes += topic.size_between(db, offset, i64::MAX)?;
        }
        Ok(Self { patterns, offsets, backlog_bytes })
    }

    pub fn covers(&self, topic: &Topic) -> bool {
        self.offsets.contains_key(&topic.id)
    }
}

pub(super) fn stored_offset(db: &Connection, group: &str, topic: &Topic) -> Result<Option<i64>> {
    let mut query = db.prepare_cached("SELECT next_offset FROM reader_offsets WHERE reader = ? AND topic = ?")?;
    Ok(query.query_one(params![group, topic.id], |row| row.get(0)).optional()?)
}

#[derive(Default, Clone)]
pub(super) struct Claims {
    by_group: BTreeMap<String, Claim>,
}

impl Claims {
    pub fn set(&mut self, group: &str, claim: Claim) {
        if claim.patterns.is_empty() {
            self.by_group.remove(group);
        } else {
            self.by_group.insert(group.to_owned(), claim);
        }
    }

    pub fn topic_created(&mut self, topic: &Topic) {
        for claim in
            self.by_group.values_mut().filter(|claim| !topic.is_hidden() && claim.patterns.is_match(&topic.name))
        {
            claim.offsets.insert(topic.id, 0);
        }
    }

    /// Call it while the topic's batches are still there.
    pub fn topic_deleted(&mut self, db: &Connection, topic: &Topic) -> Result<()> {
        for claim in self.by_group.values_mut() {
            if let Some(offset) = claim.offsets.remove(&topic.id) {
                claim.backlog_bytes -= topic.size_between(db, offset, i64::MAX)?;
            }
        }
        Ok(())
    }

    /// `batches` holds the last offset and the size of each new batch.
    pub fn appended(&mut self, topic: &Topic, batches: &[(i64, i64)]) {
        for claim in self.by_group.values_mut() {
            if let Some(offset) = claim.offsets.get(&topic.id) {
                let unread = batches.iter().filter(|(last_offset, _)| last_offset >= offset);
                claim.backlog_bytes += unread.map(|(_, size)| size).sum::<i64>();
            }
        }
    }

    /// Where `group` stands in `topic`, if it claims it.
    pub fn offset(&self, group: &str, topic: &Topic) -> Option<i64> {
        self.by_group.get(group)?.offsets.get(&topic.id).copied()
    }

    /// `read_bytes` is negative for a move backwards.
    pub fn moved(&mut self, group: &str, topic: &Topic, offset: i64, read_bytes: i64) {
        if let Some(claim) = self.by_group.get_mut(group) {
            claim.offsets.insert(topic.id, offset);
            claim.backlog_bytes -= read_bytes;
        }
    }

    /// Every registered reader has read all of `topic` that lies before this offset.
    pub fn read_by_all(&self, topic: &Topic) -> i64 {
        self.by_group.values().filter_map(|claim| claim.offsets.get(&topic.id).copied()).min().unwrap_or(i64::MAX)
    }

    /// A reader of one of `topics` whose whole backlog is over `limit`, with that backlog.
    pub fn behind(&self, topics: &[Arc<Topic>], limit: u64) -> Option<(&str, u64)> {
        self.by_group.iter().find_map(|(group, claim)| {
            let backlog = claim.backlog_bytes as u64;
            let is_behind = backlog > limit && topics.iter().any(|topic| claim.covers(topic));
            is_behind.then_some((group.as_str(), backlog))
        })
    }
}
