//! Stops a sink that may have missed deletes.
//!
//! A compacted topic forgets a tombstone after `delete.retention.ms`, and its offsets show no trace
//! of that. So we note, now and then, up to what time each sink of a contract has read.

use std::time::{SystemTime, UNIX_EPOCH};

use lockgate_connector::{Error, Result};
use lockgate_log::Offsets;

use crate::task::{Assignment, LogResult};
use crate::worker::store;

/// The note is renewed this many times within the retention.
const NOTES_PER_RETENTION: i64 = 100;
const SHORTEST_NOTE_INTERVAL_MS: i64 = 200;

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

pub struct Freshness<'a> {
    assignment: &'a Assignment,
    key: String,
    noted_ms: i64,
    /// `None` if the sink reads no contract.
    note_interval_ms: Option<i64>,
}

impl<'a> Freshness<'a> {
    pub async fn check(
        assignment: &'a Assignment,
        stored: Option<&Offsets>,
        reset_advice: Option<&str>,
    ) -> Result<Self> {
        let log = &*assignment.services.log;
        // No name holds a line feed, so the key is no prefix of another.
        let key = format!("readers/{}\n", assignment.configured.name);
        let mut freshness = Self { assignment, key, noted_ms: 0, note_interval_ms: None };
        if assignment.contracts.is_empty() {
            return Ok(freshness);
        }
        let has_read = stored.is_none_or(|offsets| offsets.values().any(|offset| *offset > 0));
        let noted: Option<i64> = store::load(log, &freshness.key).await?.remove("").filter(|_| has_read);
        for topic in assignment.contracts.iter().map(|contract| contract.topic()) {
            let config = log.topic_config(topic).await.for_task()?;
            let retention_ms = config.get("delete.retention.ms").and_then(|text| text.parse().ok()).unwrap_or(i64::MAX);
            let interval = SHORTEST_NOTE_INTERVAL_MS.max(retention_ms / NOTES_PER_RETENTION);
            freshness.note_interval_ms = Some(freshness.note_interval_ms.map_or(interval, |known| known.min(interval)));
            let watermarks = log.watermarks(topic).await.for_task()?;
            let unread = |((name, partition), offset): (&(std::sync::Arc<str>, i32), &i64)| {
                **name == *topic
                    && watermarks.get(*partition as usize).is_some_and(|marks| (1..marks.end).contains(offset))
            };
            if noted.is_some_and(|noted| now_ms() - noted > retention_ms)
                && stored.is_none_or(|all| all.iter().any(unread))
            {
                return Err(Error::Fatal(format!(
                    "the sink is further behind than {topic} keeps tombstones (delete.retention.ms={retention_ms}), so it \
                     may have missed deletes. Rebuild its target: empty it, and read from the start: {}",
                    reset_advice.unwrap_or("give the connector a new name")
                )));
            }
        }
        match noted {
            Some(noted) => freshness.noted_ms = noted,
            // A key that is read from now on keeps its tombstone for at least the retention from now.
            None => freshness.note(now_ms()).await?,
        }
        Ok(freshness)
    }

    pub async fn advance(&mut self, read_up_to_ms: i64) -> Result<()> {
        match self.note_interval_ms {
            Some(interval) if read_up_to_ms - self.noted_ms >= interval => self.note(read_up_to_ms).await,
            _ => Ok(()),
        }
    }

    async fn note(&mut self, time_ms: i64) -> Result<()> {
        self.noted_ms = time_ms;
        store::save(&*self.assignment.services.log, &self.key, &time_ms).await
    }
}
