//! Compaction by key, in Kafka's manner: note the newest offset of each key in the part that is new
//! since the last pass, then rewrite the batches up to its end without what was superseded.
//!
//! - Records keep their offsets, and the topic its watermarks.
//! - Rewriting goes from old to new, so a tombstone is removed only after all that it hides. A pass
//!   may therefore stop after any step, and the next starts afresh.
//! - A pass is due when the new part is a set share of the whole, which keeps the total cost linear.
//! - The keys are noted in a scratch table, which keeps memory constant.

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};

use super::batch::{self, BatchBuilder};
use super::policy::CompactionPolicy;
use super::store::Store;
use super::topic::Topic;
use super::upkeep::{STEP_BATCHES, STEP_BYTES};
use crate::{Record, Result, sqlite};

pub(super) struct Compaction<'a> {
    store: &'a Store,
    topic: &'a Topic,
    newest_offsets: Connection,
    phase: Phase,
    /// The phase has yet to visit the batches that end at or past `position`, and before `end`.
    position: i64,
    end: i64,
    /// Tombstones written at or before this time go.
    tombstones_expire_ms: i64,
    newest_kept_tombstone_ms: Option<i64>,
}

enum Phase {
    Noting,
    Rewriting,
}

struct StoredBatch {
    id: i64,
    last_offset: i64,
    written_ms: i64,
    bytes: Bytes,
}

impl<'a> Compaction<'a> {
    pub fn if_due(store: &'a Store, topic: &'a Topic, now_ms: i64) -> Result<Option<Self>> {
        let Some(policy) = &topic.policy.compaction else { return Ok(None) };
        let db = store.db.lock();
        let read_by_all = store.claims.lock().read_by_all(topic);
        let (compacted_to, compacted_size, size, newest_tombstone_ms): (i64, i64, i64, Option<i64>) = db
            .prepare_cached("SELECT compacted_to, compacted_size, size, newest_tombstone_ms FROM topics WHERE id = ?")?
            .query_one([topic.id], |row| row.try_into())?;
        let candidates = Candidates { from: compacted_to, to: read_by_all, at_most: size - compacted_size };
        let tombstones_expire_ms = now_ms - policy.tombstone_ms;
        // A pass for tombstones alone takes in nothing new and leaves none, so it is not due again.
        let for_tombstones =
            newest_tombstone_ms.is_some_and(|ms| ms <= tombstones_expire_ms) && compacted_to <= read_by_all;
        let end = candidates.due_end(&db, topic, policy, compacted_size, now_ms)?;
        let Some(end) = end.or(for_tombstones.then_some(compacted_to)) else { return Ok(None) };
        drop(db);
        Ok(Some(Self {
            store,
            topic,
            newest_offsets: sqlite::scratch("CREATE TABLE newest (key BLOB PRIMARY KEY, at INTEGER) WITHOUT ROWID")?,
            phase: Phase::Noting,
            position: compacted_to,
            end,
            tombstones_expire_ms,
            newest_kept_tombstone_ms: None,
        }))
    }

    /// Returns whether there is more to do.
    pub fn step(&mut self) -> Result<bool> {
        let batches = self.next_batches()?;
        match (&self.phase, batches.last()) {
            (Phase::Noting, None) => (self.phase, self.position) = (Phase::Rewriting, 0),
            (Phase::Rewriting, None) => return self.finish().map(|()| false),
            (Phase::Noting, Some(last)) => {
                self.position = last.last_offset + 1;
                batches.iter().try_for_each(|batch| self.note(batch))?;
            }
            (Phase::Rewriting, Some(last)) => {
                self.position = last.last_offset + 1;
                return self.rewrite(&batches);
            }
        }
        Ok(true)
    }

    fn next_batches(&self) -> Result<Vec<StoredBatch>> {
        let db = self.store.db.lock();
        let mut query = db.prepare_cached(
            "SELECT id, last_offset, records, timestamp_ms FROM batches WHERE topic = ? AND last_offset >= ? AND last_offset < ?
             ORDER BY last_offset",
        )?;
        let mut rows = query.query([self.topic.id, self.position, self.end])?;
        let (mut batches, mut size) = (Vec::new(), 0);
        while batches.len() < STEP_BATCHES
            && size < STEP_BYTES
            && let Some(row) = rows.next()?
        {
            let bytes = Bytes::from(row.get::<_, Vec<u8>>(2)?);
            size += bytes.len() as i64;
            batches.push(StoredBatch { id: row.get(0)?, last_offset: row.get(1)?, written_ms: row.get(3)?, bytes });
        }
        Ok(batches)
    }

    fn records(&self, batch: &StoredBatch) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        batch::decode(&self.topic.name, &batch.bytes, 0, &mut records)?;
        Ok(records)
    }

    fn note(&self, batch: &StoredBatch) -> Result<()> {
        let mut put = self.newest_offsets.prepare_cached("INSERT OR REPLACE INTO newest VALUES (?, ?)")?;
        for record in self.records(batch)? {
            put.execute(params![record.key.as_deref(), record.offset])?;
        }
        Ok(())
    }

    /// What is left of `batch`, unless that is all of it.
    fn survivors(&mut self, batch: &StoredBatch) -> Result<Option<Vec<Record>>> {
        let mut superseded = self.newest_offsets.prepare_cached("SELECT 1 FROM newest WHERE key = ? AND at > ?")?;
        let records = self.records(batch)?;
        let (count, mut kept) = (records.len(), Vec::new());
        for record in records {
            let is_expired = record.value.is_none() && batch.written_ms <= self.tombstones_expire_ms;
            if is_expired || superseded.exists(params![record.key.as_deref(), record.offset])? {
                continue;
            }
            if record.value.is_none() {
                self.newest_kept_tombstone_ms = self.newest_kept_tombstone_ms.max(Some(batch.written_ms));
            }
            kept.push(record);
        }
        Ok((kept.len() < count).then_some(kept))
    }

    /// Gives the pass up, by returning false, if a reader has come that needs these batches.
    fn rewrite(&mut self, batches: &[StoredBatch]) -> Result<bool> {
        let mut changes = Vec::new();
        for batch in batches {
            changes.extend(self.survivors(batch)?.map(|kept| (batch, encode(&kept, batch.written_ms))));
        }
        let mut db = self.store.db.lock();
        // A deleted topic's batch ids may be another's by now.
        if !self.store.has(self.topic) || self.store.claims.lock().read_by_all(self.topic) < self.position {
            return Ok(false);
        }
        let transaction = db.transaction()?;
        let mut freed = 0;
        for (old, new) in changes {
            freed += old.bytes.len() - new.as_ref().map_or(0, |(_, bytes)| bytes.len());
            match new {
                Some((last_offset, bytes)) => transaction
                    .prepare_cached("UPDATE batches SET last_offset = ?, size = ?, records = ? WHERE id = ?")?
                    .execute(params![last_offset, bytes.len() as i64, bytes, old.id])?,
                None => transaction.prepare_cached("DELETE FROM batches WHERE id = ?")?.execute([old.id])?,
            };
        }
        if freed > 0 {
            transaction.execute(
                "UPDATE topics SET size = size - ?1, compacted_size = max(0, compacted_size - ?1) WHERE id = ?2",
                [freed as i64, self.topic.id],
            )?;
        }
        transaction.commit()?;
        Ok(true)
    }

    fn finish(&self) -> Result<()> {
        let db = self.store.db.lock();
        db.execute(
            "UPDATE topics SET compacted_to = ?, compacted_size = ?, newest_tombstone_ms = ? WHERE id = ?",
            params![self.end, self.topic.size_between(&db, 0, self.end)?, self.newest_kept_tombstone_ms, self.topic.id],
        )?;
        Ok(())
    }
}

/// The batches that are new since the last pass and that every registered reader has read.
struct Candidates {
    from: i64,
    to: i64,
    /// A bound on their size, which spares most checks the count.
    at_most: i64,
}

impl Candidates {
    /// Where a pass over them would end, if one is due.
    fn due_end(
        &self,
        db: &Connection,
        topic: &Topic,
        policy: &CompactionPolicy,
        compacted_size: i64,
        now_ms: i64,
    ) -> Result<Option<i64>> {
        let oldest_ms: Option<i64> = db
            .prepare_cached(
                "SELECT timestamp_ms FROM batches WHERE topic = ? AND last_offset >= ? AND last_offset < ?
                 ORDER BY last_offset LIMIT 1",
            )?
            .query_one([topic.id, self.from, self.to], |row| row.get(0))
            .optional()?;
        let Some(age_ms) = oldest_ms.map(|oldest_ms| now_ms - oldest_ms) else { return Ok(None) };
        let is_due = |size: i64| {
            let is_worthwhile = size as f64 >= policy.dirty_ratio * (size + compacted_size) as f64;
            age_ms >= policy.max_lag_ms
                || is_worthwhile && (size >= policy.segment_bytes || age_ms >= policy.segment_ms)
        };
        if age_ms < policy.min_lag_ms || !is_due(self.at_most) {
            return Ok(None);
        }
        let (end, size): (Option<i64>, i64) = db
            .prepare_cached(
                "SELECT max(last_offset) + 1, coalesce(sum(size), 0) FROM batches
                 WHERE topic = ? AND last_offset >= ? AND last_offset < ? AND timestamp_ms <= ?",
            )?
            .query_one([topic.id, self.from, self.to, now_ms - policy.min_lag_ms], |row| row.try_into())?;
        Ok(end.filter(|_| is_due(size)))
    }
}

/// The last offset and the bytes of a batch of `records`, which come from one batch.
fn encode(records: &[Record], written_ms: i64) -> Option<(i64, Vec<u8>)> {
    let first = records.first()?;
    let mut builder = BatchBuilder::new(written_ms);
    for record in records {
        let headers = || record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let delta = (record.offset - first.offset) as i32;
        builder.push(delta, record.timestamp_ms, record.key.as_deref(), record.value.as_deref(), headers);
    }
    let mut batch = builder.finish();
    Some((batch.place(first.offset), batch.bytes))
}
