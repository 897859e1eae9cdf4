//! How far behind a task is, and how far its snapshot has come.
//!
//! The lag is the age of the oldest record that the task has read and not finished. So it goes on growing while a
//! task is stuck or has failed on a record, where the delay of the last record that got through would stand still.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockgate_connector::{Event, Needs, SourceBatch, SourceConnector};
use lockgate_log::now_ms;
use lockgate_schemas::Op;
use serde::Serialize;

use super::host::{Hosted, Thread, spawn};

/// For this long after a batch, a task that has nothing under way still shows that batch's delay.
const AFTERGLOW_MS: i64 = 2000;

#[derive(Default)]
pub struct Progress {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many unfinished batches start at each time.
    unfinished: BTreeMap<i64, usize>,
    /// The oldest of those that were given up, until one that began after all that is finished.
    abandoned_ms: Option<i64>,
    abandonments: u64,
    /// When the last one was finished, and how old it was then.
    finished: Option<(i64, i64)>,
    snapshot: Option<Snapshot>,
}

#[derive(Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Snapshot {
    /// Read by this task, so a snapshot that was resumed ends short of the estimate.
    rows: u64,
    estimated_rows: Option<u64>,
}

/// A batch under way. Dropping it gives the batch up.
pub struct Unfinished {
    progress: Arc<Progress>,
    oldest_ms: i64,
    abandonments_before: u64,
    is_finished: bool,
}

impl Progress {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(self: &Arc<Self>, oldest_ms: i64) -> Unfinished {
        let mut state = self.state();
        *state.unfinished.entry(oldest_ms).or_default() += 1;
        Unfinished { progress: self.clone(), oldest_ms, abandonments_before: state.abandonments, is_finished: false }
    }

    /// `None` for a task that holds nothing and cannot see what waits for it.
    pub fn lag_seconds(&self, is_reading: bool) -> Option<f64> {
        let (state, now) = (self.state(), now_ms());
        // A task that reads again is given back what is still to do.
        let abandoned = state.abandoned_ms.filter(|_| !is_reading);
        let oldest = state.unfinished.keys().next().copied().into_iter().chain(abandoned).min();
        let recent = state.finished.filter(|(at, _)| now - at < AFTERGLOW_MS).map_or(0, |(_, age)| age);
        let age = oldest.map(|oldest| recent.max(now - oldest)).or(is_reading.then_some(recent))?;
        Some(age.max(0) as f64 / 1000.0)
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.state().snapshot
    }

    /// Follows a source's batch until its receipt is called.
    pub fn follow(self: &Arc<Self>, batch: &mut SourceBatch) {
        let Some(oldest_ms) = batch.events.iter().find_map(time_of) else { return };
        let (unfinished, receipt) = (self.begin(oldest_ms), batch.receipt.take());
        batch.receipt = Some(Box::new(move |undelivered| {
            unfinished.finish();
            receipt.into_iter().for_each(|receipt| receipt(undelivered));
        }));
    }

    /// Says whether a snapshot has begun with these.
    pub fn count_snapshot(&self, events: &[Event]) -> bool {
        let snapshot = &mut self.state().snapshot;
        let had_one = snapshot.is_some();
        for event in events {
            match event {
                Event::SnapshotStarted => snapshot.get_or_insert_default().rows = 0,
                Event::Change(row) if row.op == Op::Read => snapshot.get_or_insert_default().rows += 1,
                Event::SnapshotFinished => *snapshot = None,
                _ => {}
            }
        }
        snapshot.is_some() && !had_one
    }

    /// Asks the source how large the snapshot is. That takes a thread, since the task's own is busy with the rows.
    pub fn estimate_snapshot(self: &Arc<Self>, source: &Hosted<dyn SourceConnector>, needs: Needs) -> Thread<()> {
        let (progress, source) = (self.clone(), source.clone());
        spawn(async move {
            let estimate = source.estimated_rows(&needs).await.ok().filter(|tables| !tables.is_empty());
            if let Some(snapshot) = &mut progress.state().snapshot {
                snapshot.estimated_rows = estimate.map(|tables| tables.values().sum());
            }
        })
    }
}

/// A change is as old as its commit. Anything else is as old as its reading.
fn time_of(event: &Event) -> Option<i64> {
    match event {
        Event::Change(change) if change.op != Op::Read && change.timestamp_us > 0 => Some(change.timestamp_us / 1000),
        Event::Change(_) | Event::Message(_) | Event::Record(_) | Event::Unreadable(..) => Some(now_ms()),
        _ => None,
    }
}

impl Unfinished {
    pub fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let (mut state, oldest_ms) = (self.progress.state(), self.oldest_ms);
        match state.unfinished.get_mut(&oldest_ms) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = state.unfinished.remove(&oldest_ms),
        }
        if self.is_finished {
            let now = now_ms();
            state.finished = Some((now, now - oldest_ms));
            if state.abandonments == self.abandonments_before {
                state.abandoned_ms = None;
            }
        } else {
            state.abandonments += 1;
            state.abandoned_ms = Some(state.abandoned_ms.map_or(oldest_ms, |earlier| earlier.min(oldest_ms)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_was_given_up_counts_until_a_later_one_is_finished() {
        let progress = Arc::new(Progress::default());
        assert_eq!([true, false].map(|is_reading| progress.lag_seconds(is_reading)), [Some(0.0), None]);
        let (old, new) = (progress.begin(now_ms() - 3_600_000), progress.begin(now_ms()));
        assert!(progress.lag_seconds(true) >= Some(3600.0));
        drop(old);
        assert!(progress.lag_seconds(false) >= Some(3600.0));
        assert!(progress.lag_seconds(true) < Some(3600.0));
        new.finish();
        assert!(progress.lag_seconds(false) >= Some(3600.0));
        progress.begin(now_ms()).finish();
        assert!(progress.lag_seconds(false) < Some(3600.0));
    }
}
