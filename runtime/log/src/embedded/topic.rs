//! A topic, and the queries on its batches.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rusqlite::{Connection, params};
use tokio::sync::Notify;

use super::batch::Batch;
use super::policy::Policy;
use crate::{Result, Watermarks};

pub(super) struct Topic {
    pub id: i64,
    pub name: Arc<str>,
    pub policy: Policy,
    /// Follows the stored end, so that a reader asks the database only when there is news.
    announced_end: AtomicI64,
    listeners: Mutex<Vec<Weak<Notify>>>,
}

impl Topic {
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with(crate::HIDDEN_PREFIX)
    }

    pub fn new(id: i64, name: &str, policy: Policy, end: i64) -> Self {
        Self { id, name: name.into(), policy, announced_end: end.into(), listeners: Mutex::default() }
    }

    pub fn announced_end(&self) -> i64 {
        self.announced_end.load(Ordering::Acquire)
    }

    pub fn listen(&self, listener: &Arc<Notify>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    pub fn announce(&self, end: i64) {
        self.announced_end.store(end, Ordering::Release);
        self.listeners.lock().iter().filter_map(Weak::upgrade).for_each(|listener| listener.notify_one());
    }

    pub fn watermarks(&self, db: &Connection) -> Result<Watermarks> {
        let mut query = db.prepare_cached("SELECT start_offset, end_offset FROM topics WHERE id = ?")?;
        Ok(query.query_one([self.id], |row| Ok(Watermarks { start: row.get(0)?, end: row.get(1)? }))?)
    }

    /// The bytes of the batches that end at or past `from`, and before `to`.
    pub fn size_between(&self, db: &Connection, from: i64, to: i64) -> Result<i64> {
        let mut query = db.prepare_cached(
            "SELECT coalesce(sum(size), 0) FROM batches WHERE topic = ? AND last_offset >= ? AND last_offset < ?",
        )?;
        Ok(query.query_one([self.id, from, to], |row| row.get(0))?)
    }

    /// Stores `batches` at the topic's end, and returns the last offset and the size of each.
    pub fn append(&self, db: &Connection, batches: Vec<Batch>) -> Result<Vec<(i64, i64)>> {
        let mut insert = db.prepare_cached(
            "INSERT INTO batches (topic, last_offset, timestamp_ms, size, records) VALUES (?, ?, ?, ?, ?)",
        )?;
        let mut end = self.watermarks(db)?.end;
        let mut stored = Vec::with_capacity(batches.len());
        for mut batch in batches {
            let (last_offset, size) = (batch.place(end), batch.bytes.len() as i64);
            insert.execute(params![self.id, last_offset, batch.timestamp_ms, size, batch.bytes])?;
            stored.push((last_offset, size));
            end = last_offset + 1;
        }
        let size = stored.iter().map(|(_, size)| size).sum();
        db.prepare_cached("UPDATE topics SET end_offset = ?, size = size + ? WHERE id = ?")?
            .execute([end, size, self.id])?;
        Ok(stored)
    }
}
