//! From where on a version's topic has every change of its table. A cut-over relies on it.
//!
//! What must hold: each change after `began` has its record in the topic, at or after `mark`, where
//! positions no longer decrease. No record of the latest fill, or of its sweep, is after `filled`.

use lockgate_log::now_ms;
use lockgate_schemas::{Change, Position};
use serde::{Deserialize, Serialize};

use super::offset::{Fill, VersionProgress};
use super::versions::Versions;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Coverage {
    /// An offset for each partition; 0 for one that is not listed. Empty if the version was never filled.
    pub mark: Vec<i64>,
    pub began: Moment,
    /// The same as `began` until the fill ends.
    pub filled: Moment,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    #[serde(with = "as_text")]
    pub position: Position,
    pub time_ms: i64,
}

impl Moment {
    fn now(position: Position) -> Self {
        Self { position, time_ms: now_ms() }
    }
}

impl Coverage {
    fn from_now(mark: Vec<i64>, position: Position) -> Self {
        let now = Moment::now(position);
        Self { mark, began: now, filled: now }
    }
}

impl VersionProgress {
    /// Call it with each chunk of a backfill and at the end of a snapshot, before `fill` moves on.
    pub(super) fn cover_fill(&mut self, position: Position) {
        match (&self.fill, &mut self.coverage) {
            (Fill::Snapshot { mark, .. } | Fill::Backfill { mark, cursor: None, .. }, coverage) => {
                *coverage = Some(Coverage::from_now(mark.clone(), position));
            }
            (_, Some(coverage)) => coverage.filled = Moment::now(position),
            (_, None) => {}
        }
    }

    /// Changes before `position` were missed, and no fill makes up for them.
    pub(super) fn cover_loss(&mut self, position: Position) {
        if let Some(coverage) = &mut self.coverage {
            coverage.began = Moment::now(position);
        }
    }

    /// A truncate yields tombstones only for the keys in the topic, so one that came before the
    /// fill had read them all is not in it whole.
    pub(super) fn cover_truncate(&mut self, truncate: &Change) {
        if let Some(coverage) = &mut self.coverage
            && (!matches!(self.fill, Fill::Done) || truncate.timestamp_us / 1000 <= coverage.filled.time_ms)
        {
            coverage.began = Moment::now(truncate.position);
        }
    }
}

impl Versions<'_> {
    /// A version that was never filled has the changes after the first batch that it is stored with.
    pub fn cover_unfilled(&mut self, position: Position) {
        for progress in self.versions.iter_mut().map(|version| &mut version.progress) {
            if progress.coverage.is_none() && matches!(progress.fill, Fill::Done) {
                progress.coverage = Some(Coverage::from_now(Vec::new(), position));
                self.changed = true;
            }
        }
    }
}

mod as_text {
    use lockgate_schemas::Position;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(position: &Position, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&String::from_utf8_lossy(&position.to_text()))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Position, D::Error> {
        Position::from_text(String::deserialize(input)?.as_bytes()).ok_or_else(|| D::Error::custom("no position"))
    }
}
