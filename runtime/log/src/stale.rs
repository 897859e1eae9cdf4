//! Finds the keys that a truncate or a full re-read has left behind in a topic.
//!
//! A key that is live at or past the mark is never reported, in whichever partition that is: after
//! partitions are added a key moves, and a tombstone in its old place could delete the live row.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::{Connection, params};

use crate::common::blocking;
use crate::{Log, ReadFrom, Record, Result, sqlite};

const BATCH_KEYS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// The keys whose newest committed record is not a tombstone and lies before a mark.
pub struct StaleKeys {
    live: Arc<Mutex<LiveKeys>>,
}

impl StaleKeys {
    /// Reads `topic` to its present end, which waits for open transactions: commit your own first.
    /// `mark` has an offset for each partition; a partition beyond it has nothing stale.
    pub async fn find(log: &dyn Log, topic: &str, mark: &[i64], buffer_bytes: usize) -> Result<Self> {
        let live = Arc::new(Mutex::new(blocking(LiveKeys::new).await?));
        let watermarks = log.watermarks(topic).await?;
        if watermarks.iter().zip(mark).all(|(marks, mark)| *mark <= marks.start) {
            return Ok(Self { live });
        }
        let (topic, mark) = (Arc::<str>::from(topic), Arc::<[i64]>::from(mark));
        let from = (0..).zip(&watermarks).map(|(partition, _)| ((topic.clone(), partition), ReadFrom::Start));
        let mut reader = log.reader(&from.collect(), buffer_bytes).await?;
        while reader.positions().values().zip(&watermarks).any(|(position, marks)| *position < marks.end) {
            let records = reader.poll(Duration::from_millis(100)).await?;
            let (live, mark) = (live.clone(), mark.clone());
            blocking(move || live.lock().note(&records, &mark)).await?;
        }
        Ok(Self { live })
    }

    /// These keys are not stale, whatever the topic holds for them.
    pub async fn spare(&mut self, keys: Vec<Bytes>) -> Result<()> {
        let live = self.live.clone();
        blocking(move || live.lock().forget(&keys)).await
    }

    /// Some more (partition, key) pairs; none when all have been given.
    pub async fn next_batch(&mut self) -> Result<Vec<(i32, Bytes)>> {
        let live = self.live.clone();
        blocking(move || live.lock().next_stale()).await
    }
}

struct LiveKeys {
    table: Connection,
    /// The last key and partition that were handed out.
    cursor: (Bytes, i32),
}

impl LiveKeys {
    fn new() -> Result<Self> {
        let table = sqlite::scratch(
            "CREATE TABLE live (key BLOB, partition INTEGER, stale INTEGER, PRIMARY KEY (key, partition)) WITHOUT ROWID",
        )?;
        Ok(Self { table, cursor: (Bytes::new(), -1) })
    }

    fn note(&self, records: &[Record], mark: &[i64]) -> Result<()> {
        let mut put = self.table.prepare_cached("INSERT OR REPLACE INTO live VALUES (?, ?, ?)")?;
        let mut remove = self.table.prepare_cached("DELETE FROM live WHERE key = ? AND partition = ?")?;
        for record in records {
            let Some(key) = record.key.as_deref() else { continue };
            if record.value.is_some() {
                let stale = mark.get(record.partition as usize).is_some_and(|mark| record.offset < *mark);
                put.execute(params![key, record.partition, stale])?;
            } else {
                remove.execute(params![key, record.partition])?;
            }
        }
        Ok(())
    }

    fn forget(&self, keys: &[Bytes]) -> Result<()> {
        let mut remove = self.table.prepare_cached("DELETE FROM live WHERE key = ?")?;
        Ok(keys.iter().try_for_each(|key| remove.execute([&key[..]]).map(drop))?)
    }

    fn next_stale(&mut self) -> Result<Vec<(i32, Bytes)>> {
        let mut query = self.table.prepare_cached(
            "SELECT partition, key FROM live WHERE (key, partition) > (?, ?) AND stale
             AND NOT EXISTS (SELECT 1 FROM live AS other WHERE other.key = live.key AND NOT other.stale)
             ORDER BY key, partition",
        )?;
        let mut rows = query.query(params![&self.cursor.0[..], self.cursor.1])?;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_KEYS
            && bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            let key = Bytes::from(row.get::<_, Vec<u8>>(1)?);
            bytes += key.len();
            batch.push((row.get(0)?, key));
        }
        if let Some((partition, key)) = batch.last() {
            self.cursor = (key.clone(), *partition);
        }
        Ok(batch)
    }
}
