//! Retention, and the thread that runs it and compaction.
//!
//! A batch is touched only if every registered reader is past its last offset, which is checked
//! under the same lock as the write. Work goes in small steps, between which writers get their turn.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::compaction::Compaction;
use super::store::Store;
use super::topic::Topic;
use crate::common::now_ms;
use crate::{Error, Result};

const IDLE: Duration = Duration::from_secs(5);

/// What one step takes on, at most; a single batch may be larger.
pub(super) const STEP_BYTES: i64 = 1 << 20;
pub(super) const STEP_BATCHES: usize = 1000;

/// Runs upkeep until it is dropped.
pub(super) struct UpkeepThread {
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl UpkeepThread {
    pub fn start(store: Arc<Store>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let wait = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
            while wait(IDLE) {
                for topic in store.topics() {
                    if let Err(error) = tend(&store, &topic, now_ms(), || wait(Duration::ZERO)) {
                        tracing::warn!("cannot trim or compact topic `{}`: {error}", topic.name);
                    }
                }
            }
        };
        let thread = std::thread::Builder::new().name("log-upkeep".into()).spawn(run);
        let thread = thread.map_err(|error| Error::Fatal(format!("cannot start a thread: {error}")))?;
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for UpkeepThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Does what is due for one topic, asking `go_on` before each step.
pub(super) fn tend(store: &Store, topic: &Topic, now_ms: i64, mut go_on: impl FnMut() -> bool) -> Result<()> {
    while go_on() && trim(store, topic, now_ms)? {}
    if go_on()
        && let Some(mut compaction) = Compaction::if_due(store, topic, now_ms)?
    {
        while go_on() && compaction.step()? {}
    }
    Ok(())
}

/// Deletes some of the oldest batches if retention allows, and says whether it did.
fn trim(store: &Store, topic: &Topic, now_ms: i64) -> Result<bool> {
    let policy = &topic.policy;
    if policy.retention_ms.is_none() && policy.retention_bytes.is_none() {
        return Ok(false);
    }
    let mut db = store.db.lock();
    let read_by_all = store.claims.lock().read_by_all(topic);
    let transaction = db.transaction()?;
    let size: i64 =
        transaction.prepare_cached("SELECT size FROM topics WHERE id = ?")?.query_one([topic.id], |row| row.get(0))?;
    let (mut start, mut freed) = (None, 0);
    {
        let mut query = transaction.prepare_cached(
            "SELECT last_offset, timestamp_ms, size FROM batches WHERE topic = ? AND last_offset < ?
             ORDER BY last_offset",
        )?;
        let batches = query.query_map([topic.id, read_by_all], |row| <(i64, i64, i64)>::try_from(row))?;
        for batch in batches.take(STEP_BATCHES) {
            let (last_offset, timestamp_ms, batch_size) = batch?;
            let too_old = policy.retention_ms.is_some_and(|limit| now_ms - timestamp_ms > limit);
            let too_much = policy.retention_bytes.is_some_and(|limit| size - freed - batch_size >= limit);
            if freed >= STEP_BYTES || !(too_old || too_much) {
                break;
            }
            (start, freed) = (Some(last_offset + 1), freed + batch_size);
        }
    }
    let Some(start) = start else { return Ok(false) };
    transaction.execute("DELETE FROM batches WHERE topic = ? AND last_offset < ?", [topic.id, start])?;
    transaction.execute(
        "UPDATE topics SET start_offset = ?1, size = size - ?2, compacted_size = max(0, compacted_size - ?2) WHERE id = ?3",
        [start, freed, topic.id],
    )?;
    transaction.commit()?;
    Ok(true)
}
