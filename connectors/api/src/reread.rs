//! Reading a table again beside the stream.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use lockgate_schemas::Change;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Reread {
    pub id: u64,
    /// The table's [`lockgate_schemas::Table::topic`].
    pub topic: String,
    /// A [`RereadChunk::cursor`] to go on from.
    pub cursor: Option<Json>,
    /// The most rows a second.
    pub rate: Option<NonZeroU32>,
    /// `None` if the rows are for contracts. A fault that is no outage ends a raw re-read alone,
    /// with [`crate::Event::RereadFailed`].
    pub raw: Option<Selection>,
}

impl Reread {
    /// Reads a cursor that is marked with `version`. At the start, that mark is all that it has.
    pub fn read_cursor<T: DeserializeOwned>(&self, version: u64) -> Result<T> {
        let (topic, start) = (&self.topic, json!({ "version": version }));
        let cursor = self.cursor.as_ref().unwrap_or(&start);
        if cursor["version"] != version {
            return Err(Error::Fatal(format!("the backfill of {topic} was begun by a newer Lockgate")));
        }
        T::deserialize(cursor)
            .map_err(|error| Error::Fatal(format!("the stored backfill cursor of {topic} is damaged: {error}")))
    }
}

/// Rows to read into a raw topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// `namespace.name`, since several collections may share a topic.
    pub table: String,
    /// A condition in the database's own language.
    pub filter: Option<String>,
}

/// Rows that are current at this point of the stream: none is older than a change before it.
#[derive(Debug)]
pub struct RereadChunk {
    pub id: u64,
    pub rows: Vec<Change>,
    /// Goes on after these rows; `None` when the table is finished.
    pub cursor: Option<Json>,
}

/// A column has values that no change has carried under its name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rewrite {
    pub topic: String,
    pub column: String,
    /// Changes have carried them under this name.
    pub formerly: Option<String>,
}

impl Rewrite {
    /// Whether a reader of the `used` columns, or of all, now holds stale values.
    pub fn concerns(&self, used: Option<&BTreeSet<String>>) -> bool {
        used.is_none_or(|used| used.contains(&self.column) && !self.formerly.iter().any(|name| used.contains(name)))
    }
}

/// What someone asks of raw re-reads by writing to the database.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signal {
    /// Each with its table's topic.
    Start(Vec<(String, Selection)>),
    /// Those of these [`Selection::table`]s, or all.
    Cancel(Option<Vec<String>>),
    Pause,
    Resume,
    /// Why the signal cannot be followed.
    Refused(String),
}

/// Keeps a re-read to its [`Reread::rate`].
#[derive(Debug, Clone, Copy)]
pub struct Throttle {
    rate: Option<NonZeroU32>,
    due: Instant,
}

impl Throttle {
    /// A chunk that starts this much late does not delay the next.
    const SLACK: Duration = Duration::from_millis(750);

    pub fn new(rate: Option<NonZeroU32>) -> Self {
        Self { rate, due: Instant::now() }
    }

    /// The most rows in one chunk: a second's worth.
    pub fn chunk_rows(&self) -> usize {
        self.rate.map_or(usize::MAX, |rate| rate.get() as usize)
    }

    /// When the next chunk may be read, if that is not now.
    pub fn rests_until(&self) -> Option<Instant> {
        self.rate.map(|_| self.due).filter(|due| *due > Instant::now())
    }

    pub fn count(&mut self, rows: usize) {
        let Some(rate) = self.rate else { return };
        let from = Instant::now().checked_sub(Self::SLACK).map_or(self.due, |earliest| earliest.max(self.due));
        self.due = from + Duration::from_secs_f64(rows as f64 / f64::from(rate.get()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_earn_a_rest_only_under_a_rate() {
        let (start, mut free, mut slow) = (Instant::now(), Throttle::new(None), Throttle::new(NonZeroU32::new(10)));
        assert_eq!((slow.rests_until(), slow.chunk_rows()), (None, 10));
        free.count(1000);
        slow.count(1000);
        slow.count(1000);
        assert_eq!(free.rests_until(), None);
        assert!(slow.rests_until().unwrap() >= start + Duration::from_secs(200));
    }
}
