//! Reads tables again in key order, chunk by chunk, while the stream goes on.
//!
//! What must hold: a released row is neither older than a change before it nor newer than one
//! after it. The stream hands out only visible transactions, so a chunk sees all that was emitted
//! before its read began. From then on each streamed change evicts its keys, since it carries the
//! whole row itself. The chunk is held until the stream has passed every commit that it could have
//! seen. Watermark rows would do the same, but need the right to write to the source.

mod reader;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use lockgate_connector::{Error, Event, Reread, RereadChunk, Result, Selection, Throttle};
use lockgate_schemas::{Change, SnapshotMark};
use serde_json::json;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::copy::Stride;
use super::keyset::Cursor;
use super::offset::Unread;
use super::shape::Shape;
use super::task::Capture;
use reader::{Chunk, Reader, Wanted};
pub(super) use window::Window;

const CURSOR_VERSION: u64 = 1;

struct Job {
    /// The runtime's request; `None` for a late table, whose raw topic lacks its existing rows.
    id: Option<u64>,
    topic: String,
    cursor: Option<Cursor>,
    /// The empty first chunk is still to come.
    needs_marker: bool,
    /// Its table was missing, so it waits for the next survey.
    parked: bool,
    throttle: Throttle,
    selection: Option<Selection>,
}

impl Job {
    fn is_for_raw_topic(&self) -> bool {
        self.id.is_none() || self.selection.is_some()
    }
}

/// What the background read brings back.
struct Read {
    reader: Reader,
    stride: Stride,
    chunk: Option<Chunk>,
    point: u64,
}

struct Held {
    /// `None` for a marker, or if the table is missing.
    chunk: Option<(Chunk, Arc<Shape>)>,
    point: u64,
}

/// The job whose turn it is.
struct Turn {
    job: Job,
    window: Window,
    held: Option<Held>,
}

#[derive(Default)]
pub(super) struct Rereads {
    waiting: VecDeque<Job>,
    turn: Option<Turn>,
    reading: JoinSet<Result<Read>>,
    /// A read that has ended, and that [`Self::advance`] has not seen yet.
    arrived: Option<Result<Result<Read>, JoinError>>,
    reader: Option<(Reader, Stride)>,
    /// When the first job that rests for its rate may go on, while none has the turn.
    wake_at: Option<Instant>,
    /// A raw re-read that has failed, and why, until the runtime is told.
    failed: VecDeque<(u64, String)>,
}

#[derive(serde::Deserialize)]
struct StoredCursor {
    cursor: Option<Cursor>,
}

impl Rereads {
    pub fn request(&mut self, reread: Reread) -> Result<()> {
        let (StoredCursor { cursor }, needs_marker) = (reread.read_cursor(CURSOR_VERSION)?, reread.cursor.is_none());
        let Reread { id, topic, rate, raw, .. } = reread;
        self.waiting.push_back(Job {
            id: Some(id),
            topic,
            cursor,
            needs_marker,
            parked: false,
            throttle: Throttle::new(rate),
            selection: raw,
        });
        Ok(())
    }

    pub fn cancel(&mut self, id: u64) {
        self.retain(|job| job.id != Some(id));
        self.failed.retain(|(failed, _)| *failed != id);
    }

    pub fn cancel_late(&mut self, topics: &BTreeSet<String>) {
        if !topics.is_empty() {
            self.retain(|job| job.id.is_some() || !topics.contains(&job.topic));
        }
    }

    fn retain(&mut self, keep: impl Fn(&Job) -> bool) {
        self.waiting.retain(&keep);
        if self.turn.take_if(|turn| !keep(&turn.job)).is_some() {
            (self.reading, self.arrived) = Default::default();
        }
    }

    /// After a survey: reads the existing rows of the `late` tables, and of no others. Those that
    /// were `replaced` start over.
    pub fn set_late_tables(&mut self, mut late: BTreeMap<String, Option<Cursor>>, replaced: &[String]) {
        self.retain(|job| job.id.is_some() || (late.contains_key(&job.topic) && !replaced.contains(&job.topic)));
        for job in self.waiting.iter_mut().chain(self.turn.as_mut().map(|turn| &mut turn.job)) {
            job.parked = false;
            if job.id.is_none() {
                late.remove(&job.topic);
            }
        }
        let job = |(topic, cursor)| Job {
            id: None,
            topic,
            cursor,
            needs_marker: false,
            parked: false,
            throttle: Throttle::new(None),
            selection: None,
        };
        self.waiting.extend(late.into_iter().map(job));
    }

    pub fn is_idle(&self) -> bool {
        self.turn.is_none() && self.wake_at().is_none()
    }

    /// When there is something to do, although no read is under way.
    pub fn wake_at(&self) -> Option<Instant> {
        if self.failed.is_empty() { self.wake_at } else { Some(Instant::now()) }
    }

    pub fn window(&mut self) -> Option<&mut Window> {
        self.turn.as_mut().filter(|turn| !turn.job.needs_marker).map(|turn| &mut turn.window)
    }

    /// The WAL position that a held chunk waits for.
    pub fn awaited_point(&self) -> Option<u64> {
        Some(self.turn.as_ref()?.held.as_ref()?.point)
    }

    /// Waits for the background read, if there is one. Cancel-safe.
    pub async fn arrival(&mut self) {
        match self.reading.join_next().await {
            Some(outcome) => self.arrived = Some(outcome),
            None => std::future::pending().await,
        }
    }

    /// Takes in a finished read, and starts the next turn if there is none.
    pub async fn advance(&mut self, capture: &mut Capture) -> Result<()> {
        if let Some(outcome) = self.arrived.take().or_else(|| self.reading.try_join_next())
            && let Some(mut turn) = self.turn.take()
        {
            let outcome = outcome.unwrap_or_else(|error| Err(Error::Fatal(error.to_string())));
            match outcome.map_err(|error| error.context(format_args!("cannot read {} again", turn.job.topic))) {
                Ok(Read { reader, stride, chunk, point }) => {
                    self.reader = Some((reader, stride));
                    let mut held = Held { chunk: None, point };
                    if let Some(chunk) = chunk {
                        let shape = capture.shapes.of_table(&capture.catalog, &chunk.table).await?;
                        turn.window.narrow(&shape, &chunk.keys);
                        held.chunk = Some((chunk, shape));
                    }
                    self.turn = Some(Turn { held: Some(held), ..turn });
                }
                // A late table must not stop the others. The next survey brings it up again.
                Err(error) if turn.job.id.is_none() => tracing::warn!("{error}"),
                Err(Error::Fatal(cause)) if turn.job.selection.is_some() => {
                    self.failed.extend(turn.job.id.map(|id| (id, cause)));
                }
                Err(error) => return Err(error),
            }
        }
        if self.turn.is_none() {
            self.start_turn(capture);
        }
        Ok(())
    }

    fn start_turn(&mut self, capture: &Capture) {
        // A table enters the ledger only once the stream carries all changes to it.
        let oid_of = |job: &Job| Some(capture.offset.ledger.entries().get(&job.topic)?.oid).filter(|oid| *oid != 0);
        let possible = self.waiting.iter().enumerate().filter(|(_, job)| !job.parked);
        let possible = possible.filter_map(|(place, job)| Some((job.throttle.rests_until(), place, oid_of(job)?)));
        let first = possible.min();
        self.wake_at = first.and_then(|(rests_until, ..)| rests_until).map(Instant::from_std);
        let Some((None, place, oid)) = first else {
            self.reader.take_if(|_| first.is_none());
            return;
        };
        let Some(job) = self.waiting.remove(place) else { return };
        let (idle, scope, max_bytes) = (self.reader.take(), capture.catalog.scope.clone(), capture.read_bytes());
        let (topic, cursor, needs_marker) = (job.topic.clone(), job.cursor.clone(), job.needs_marker);
        let wanted =
            Wanted { topic, oid, cursor, max_rows: job.throttle.chunk_rows(), selection: job.selection.clone() };
        self.reading.spawn(async move {
            let (mut reader, mut stride) = match idle {
                Some(idle) => idle,
                None => (Reader::connect(scope.clone()).await?, Stride::new(scope.config.chunk_rows, max_bytes)),
            };
            let before = reader.seen().await?;
            let chunk = if needs_marker { None } else { reader.chunk(&wanted, &mut stride).await? };
            let point = if scope.config.streams() { reader.point(before).await? } else { 0 };
            Ok(Read { reader, stride, chunk, point })
        });
        self.turn = Some(Turn { window: Window::new(oid, job.is_for_raw_topic()), job, held: None });
    }

    /// Ends the turn once the stream has passed its point. There are no events if the chunk must be
    /// read again.
    pub async fn release(&mut self, capture: &mut Capture) -> Result<Option<Vec<Event>>> {
        if let Some((id, cause)) = self.failed.pop_front() {
            return Ok(Some(vec![Event::RereadFailed { id, cause }]));
        }
        let passed = capture.offset.position.commit;
        let is_due = |turn: &mut Turn| turn.held.as_ref().is_some_and(|held| held.point <= passed);
        let Some(Turn { mut job, window, held }) = self.turn.take_if(is_due) else { return Ok(None) };
        let (rows, finished) = match held.and_then(|held| held.chunk) {
            None if std::mem::take(&mut job.needs_marker) => (Vec::new(), false),
            None => {
                self.waiting.push_back(Job { parked: true, ..job });
                return Ok(None);
            }
            Some((chunk, shape)) => {
                job.throttle.count(chunk.keys.len());
                // DDL sends no rows, so nothing would evict those that it has made stale.
                let is_current = capture.catalog.table(window.oid).await?.as_ref() == Some(&chunk.table);
                let Some(untouched) = window.untouched().filter(|_| is_current) else {
                    self.waiting.push_back(job);
                    return Ok(None);
                };
                job.cursor.clone_from(&chunk.next);
                (decode(capture, chunk, shape, |key| untouched.contains(key)), job.cursor.is_none())
            }
        };
        let events = match job.id {
            Some(id) => {
                let cursor = (!finished).then(|| json!({ "version": CURSOR_VERSION, "cursor": job.cursor }));
                vec![Event::Reread(RereadChunk { id, rows, cursor })]
            }
            None => {
                let unread = (!finished).then(|| Unread { begun: true, cursor: job.cursor.clone() });
                capture.offset.ledger.update(&job.topic, |entry| entry.unread = unread);
                rows.into_iter().map(Event::RawRow).collect()
            }
        };
        self.waiting.extend((!finished).then_some(job));
        Ok(Some(events))
    }
}

fn decode(capture: &mut Capture, chunk: Chunk, mut shape: Arc<Shape>, keep: impl Fn(&str) -> bool) -> Vec<Change> {
    let Chunk { mut rows, key_width, keys, timestamp_us, .. } = chunk;
    let mut changes = Vec::with_capacity(keys.len());
    for key in &keys {
        if !keep(key) {
            rows.skip_rest();
            continue;
        }
        (0..key_width).for_each(|_| drop(rows.cell()));
        let mut change = shape.read_row(&mut rows, capture.offset.position, timestamp_us, SnapshotMark::Incremental);
        capture.shapes.admit_nulls(&mut shape, &mut change);
        changes.push(change);
    }
    changes
}
