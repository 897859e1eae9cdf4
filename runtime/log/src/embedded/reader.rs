//! A poll reads watermarks and batches in one snapshot, so a gap that it passes was left by
//! compaction, and one left by retention is an error.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Notify;

use super::batch;
use super::store::Store;
use super::topic::Topic;
use crate::common::{blocking, first_offset, out_of_range};
use crate::{Offsets, ReadFrom, Reader, Record, Result};

pub(super) struct EmbeddedReader {
    cursor: Arc<Mutex<Cursor>>,
    commits: Arc<Notify>,
}

struct Cursor {
    db: Connection,
    /// In the order of their next turn, so that a busy topic does not starve the others.
    positions: Vec<(Arc<Topic>, i64)>,
    poll_bytes: usize,
    /// Keeps the folder locked.
    _store: Arc<Store>,
}

impl EmbeddedReader {
    pub fn open(store: Arc<Store>, from: &BTreeMap<(Arc<str>, i32), ReadFrom>, buffer_bytes: usize) -> Result<Self> {
        let commits = Arc::new(Notify::new());
        let db = store.folder.open_for_reading()?;
        let mut positions = Vec::with_capacity(from.len());
        for ((name, partition), from) in from {
            let topic = store.topic(name)?;
            let offset = first_offset(name, *partition, *from, &[topic.watermarks(&db)?])?;
            topic.listen(&commits);
            positions.push((topic, offset));
        }
        let cursor = Cursor { db, positions, poll_bytes: (buffer_bytes / 2).max(1), _store: store };
        Ok(Self { cursor: Arc::new(cursor.into()), commits })
    }

    fn has_news(&self) -> bool {
        self.cursor.lock().positions.iter().any(|(topic, position)| *position < topic.announced_end())
    }
}

#[async_trait]
impl Reader for EmbeddedReader {
    async fn poll(&mut self, wait: Duration) -> Result<Vec<Record>> {
        let news = async {
            while !self.has_news() {
                self.commits.notified().await;
            }
        };
        if tokio::time::timeout(wait, news).await.is_err() {
            return Ok(Vec::new());
        }
        let cursor = self.cursor.clone();
        blocking(move || cursor.lock().read()).await
    }

    fn positions(&self) -> Offsets {
        self.cursor.lock().positions.iter().map(|(topic, position)| ((topic.name.clone(), 0), *position)).collect()
    }
}

impl Cursor {
    fn read(&mut self) -> Result<Vec<Record>> {
        let snapshot = self.db.transaction()?;
        let (mut records, mut room) = (Vec::new(), self.poll_bytes);
        let mut reached = Vec::new();
        for (topic, position) in &self.positions {
            if room == 0 {
                break;
            }
            let has_news = *position < topic.announced_end();
            reached.push(if has_news {
                read_topic(&snapshot, topic, *position, &mut room, &mut records)?
            } else {
                *position
            });
        }
        // Positions move only now, when the records are sure to be handed over.
        self.positions.iter_mut().zip(&reached).for_each(|((_, position), reached)| *position = *reached);
        self.positions.rotate_left(reached.len());
        Ok(records)
    }
}

/// Reads batches from `position` until they have used up `room`, and returns the next position.
fn read_topic(db: &Connection, topic: &Topic, position: i64, room: &mut usize, out: &mut Vec<Record>) -> Result<i64> {
    let marks = topic.watermarks(db)?;
    if position < marks.start {
        return Err(out_of_range(&topic.name, 0, position, marks));
    }
    let mut query = db.prepare_cached(
        "SELECT last_offset, records FROM batches WHERE topic = ? AND last_offset >= ? ORDER BY last_offset",
    )?;
    let mut rows = query.query([topic.id, position])?;
    while let Some(row) = rows.next()? {
        let (bytes, before) = (Bytes::from(row.get::<_, Vec<u8>>(1)?), out.len());
        batch::decode(&topic.name, &bytes, position, out)?;
        *room = room.saturating_sub(bytes.len() + (out.len() - before) * size_of::<Record>());
        if *room == 0 {
            return Ok(row.get::<_, i64>(0)? + 1);
        }
    }
    Ok(marks.end)
}
