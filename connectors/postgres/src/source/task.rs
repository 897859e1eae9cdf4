//! The running source: takes turns among the snapshot, the stream, re-reads and new tables.
//!
//! What must hold: the slot is confirmed only in a receipt, at a position that the receipt's own
//! batch has stored, so the slot is never ahead of the stored offset. The ledger records
//! progress only while no decoded change is waiting, so it fits every change of the latest batch.
//! A gap is told no later than in the batch whose offset moves past it, and never beside a chunk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lockgate_connector::{Error, Event, Receipt, Reread, Result, Source, SourceBatch, SourceContext};
use lockgate_debezium::Pulse;
use lockgate_schemas::{Change, Position, SnapshotMark};
use serde_json::Value as Json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::catalog::Catalog;
use super::config::SnapshotMode;
use super::offset::{Offset, Unread};
use super::reread::Rereads;
use super::setup::{self, Notices, Origin, Reconciler, Start, Survey};
use super::shape::Shapes;
use super::snapshot::Snapshot;
use super::stream::Stream;
use super::{heartbeat, signals};
use crate::connection::SilenceWatch;

/// How often a position that moved without any change of ours is stored.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// How often the server is asked for its position while a chunk waits for it.
const NUDGE_INTERVAL: Duration = Duration::from_millis(25);

/// What the snapshot, the stream and re-reads share.
pub(super) struct Capture {
    pub catalog: Catalog,
    pub shapes: Shapes,
    /// Resumes after the latest batch.
    pub offset: Offset,
    pub notices: Notices,
    pub buffer_bytes: usize,
}

impl Capture {
    /// The most that one query beside the stream may bring in.
    pub fn read_bytes(&self) -> usize {
        (self.buffer_bytes / 2).clamp(256 << 10, 4 << 20)
    }
}

pub(super) struct Task {
    capture: Capture,
    snapshot: Option<Snapshot>,
    stream: Option<Stream>,
    rereads: Rereads,
    /// Tables that were captured late, and can be read only whole.
    late_keyless: Vec<String>,
    reconciler: Reconciler,
    surveys: mpsc::Receiver<Result<Survey>>,
    pulse: Pulse,
    _background: JoinSet<()>,
    /// The position in the last offset that was handed out; `None` if a new one is due at once.
    stored: Option<Position>,
    stored_at: Instant,
    nudge_at: Instant,
    /// The last batch said that more was coming.
    promised_more: bool,
    silence: SilenceWatch,
    /// The stream notices a silent server by itself.
    awaits_stream: Arc<AtomicBool>,
}

impl Task {
    pub async fn open(catalog: Catalog, context: SourceContext) -> Result<Self> {
        let SourceContext { offset: stored, buffer_bytes, recover, tenure, .. } = context;
        let Start { offset, discovery, origin } =
            setup::start(&catalog, stored.map(Offset::parse).transpose()?, recover, &*tenure).await?;
        let (sender, surveys) = mpsc::channel(1);
        let mut background = JoinSet::new();
        let (config, mut pulse) = (catalog.scope.config.clone(), Pulse::default());
        if config.streams() {
            background.spawn(discovery.run(sender));
            pulse = Pulse::new(&config.common, catalog.scope.needs.raw);
            if let Some((query, interval)) = config.heartbeat_query.clone().zip(config.common.heartbeat_interval) {
                background.spawn(heartbeat::act(catalog.scope.clone(), query, interval));
            }
        }
        let mut task = Self {
            silence: SilenceWatch::new(&catalog.scope.connection, None),
            awaits_stream: Arc::default(),
            capture: Capture {
                shapes: Shapes::load(&catalog).await?,
                catalog,
                offset,
                notices: Notices::default(),
                buffer_bytes,
            },
            snapshot: None,
            stream: None,
            rereads: Rereads::default(),
            late_keyless: Vec::new(),
            reconciler: Reconciler::default(),
            surveys,
            pulse,
            _background: background,
            stored: None,
            stored_at: Instant::now(),
            nudge_at: Instant::now(),
            promised_more: false,
        };
        let (exported, fresh) = match origin {
            Origin::Fresh(exported) => (exported, true),
            // The stream goes on from where it was, so that the deletes in between are not lost.
            Origin::Resumed(survey)
                if config.snapshot_mode == SnapshotMode::Always && !task.capture.offset.in_snapshot =>
            {
                task.capture.offset.in_snapshot = true;
                task.apply(&survey)?;
                let entries = task.capture.offset.ledger.edit().values_mut().filter(|entry| entry.oid != 0);
                entries.for_each(|entry| entry.unread = Some(Unread { begun: true, cursor: None }));
                (None, true)
            }
            Origin::Resumed(survey) => {
                task.apply(&survey)?;
                (None, false)
            }
            Origin::Skipped(survey) => {
                task.capture.notices.gaps.extend(task.capture.catalog.scope.needs.tables.keys().cloned());
                task.apply(&survey)?;
                (None, false)
            }
            Origin::Recovered(survey, cause) => {
                task.capture.notices.loss = Some(cause);
                task.apply(&survey)?;
                (None, false)
            }
        };
        let offset = &task.capture.offset;
        if offset.in_snapshot {
            let unread = offset.ledger.entries().iter().filter(|(_, entry)| entry.unread.is_some());
            let topics: Vec<String> = unread.map(|(topic, _)| topic.clone()).collect();
            let exported = exported.as_ref().map(|exported| exported.name.as_str());
            task.snapshot = Some(Snapshot::start(&mut task.capture, &topics, exported, fresh).await?);
        } else {
            task.start_stream().await?;
        }
        Ok(task)
    }

    async fn start_stream(&mut self) -> Result<()> {
        if self.stream.is_none() && self.capture.catalog.config().streams() {
            self.stream = Some(Stream::start(&self.capture).await?);
        }
        Ok(())
    }

    /// Takes in a survey, and lines up the tables whose existing rows are still to be read.
    fn apply(&mut self, survey: &Survey) -> Result<()> {
        let Capture { catalog, shapes, offset, notices, .. } = &mut self.capture;
        let changed = self.reconciler.apply(survey, &catalog.scope.needs, offset, notices)?;
        shapes.keep_only(&survey.tables.iter().map(|found| found.table.oid).collect());
        let mut late = BTreeMap::new();
        for table in
            survey.tables.iter().filter(|found| found.is_sound() && !offset.in_snapshot).map(|found| &found.table)
        {
            match offset.ledger.get(&table.topic, table.oid).and_then(|entry| entry.unread.as_ref()) {
                Some(_) if table.is_keyless(&catalog.scope) => self.late_keyless.push(table.topic.clone()),
                Some(unread) => drop(late.insert(table.topic.clone(), unread.cursor.clone())),
                None => {}
            }
        }
        self.rereads.set_late_tables(late, &changed);
        if !changed.is_empty() {
            self.stored = None;
            self.set_gates();
        }
        Ok(())
    }

    fn set_gates(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.set_gates(&self.capture.offset.ledger);
        }
    }

    fn expects_more(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::expects_more)
    }

    fn batch(&mut self, mut events: Vec<Event>) -> SourceBatch {
        events.splice(..0, self.capture.notices.take());
        let position = self.capture.offset.position;
        (self.stored, self.stored_at, self.promised_more) = (Some(position), Instant::now(), self.expects_more());
        let receipt = self.stream.as_ref().filter(|_| self.capture.catalog.config().confirms_slot).map(|stream| {
            let feedback = stream.feedback.clone();
            Box::new(move |_: &[_]| feedback.confirm(position.commit)) as Receipt
        });
        SourceBatch { events, offset: Some(self.capture.offset.to_json()), receipt, more: self.promised_more }
    }

    /// When the offset should be stored although there are no events.
    fn store_at(&self) -> Option<Instant> {
        match self.stored {
            None => Some(self.stored_at),
            Some(_) if self.promised_more && !self.expects_more() => Some(self.stored_at),
            Some(stored) => (stored != self.capture.offset.position).then(|| self.stored_at + IDLE_INTERVAL),
        }
    }

    /// What is due between two batches of the stream.
    async fn attend(&mut self) -> Result<Option<SourceBatch>> {
        if self.late_keyless.is_empty()
            && let Ok(survey) = self.surveys.try_recv()
        {
            self.apply(&survey?)?;
        }
        if !self.late_keyless.is_empty() {
            let topics = std::mem::take(&mut self.late_keyless);
            // The stream will skip what this read sees, so nothing would evict it from an older chunk.
            if let Some(window) = self.rereads.window() {
                window.spoil();
            }
            self.snapshot = Some(Snapshot::start(&mut self.capture, &topics, None, false).await?);
            return Ok(Some(self.batch(Vec::new())));
        }
        if !self.capture.notices.is_empty() {
            return Ok(Some(self.batch(Vec::new())));
        }
        if let Some(events) = self.pulse.take(self.capture.offset.position) {
            return Ok(Some(if events.is_empty() { SourceBatch::default() } else { self.batch(events) }));
        }
        self.rereads.advance(&mut self.capture).await?;
        let released = self.rereads.release(&mut self.capture).await?;
        // The next read overlaps the handling of this one.
        self.rereads.advance(&mut self.capture).await?;
        if let (Some(stream), Some(_)) = (&self.stream, self.rereads.awaited_point()) {
            if Instant::now() >= self.nudge_at {
                stream.feedback.request_keepalive();
                self.nudge_at = Instant::now() + NUDGE_INTERVAL;
            }
        } else {
            self.nudge_at = Instant::now();
        }
        Ok(match released {
            Some(events) => Some(self.batch(events)),
            None => self.store_at().filter(|due| *due <= Instant::now()).map(|_| self.batch(Vec::new())),
        })
    }

    /// Waits until there may be something to do.
    async fn wait(&mut self) -> Result<()> {
        let passed = self.capture.offset.position.commit;
        let nudge =
            self.rereads.awaited_point().map(|point| if point <= passed { Instant::now() } else { self.nudge_at });
        let beat = self.pulse.due().map(Instant::from_std);
        let alarm = self.store_at().into_iter().chain(nudge).chain(self.rereads.wake_at()).chain(beat).min();
        let Some(stream) = &mut self.stream else {
            match alarm {
                Some(alarm) => sleep_until(alarm).await,
                None => self.rereads.arrival().await,
            }
            return Ok(());
        };
        tokio::select! {
            biased;
            received = stream.receive() => received,
            () = self.rereads.arrival() => Ok(()),
            survey = self.surveys.recv() => {
                self.apply(&survey.ok_or_else(|| Error::Transient("the search for new tables ended".to_owned()))??)
            }
            () = sleep_until(alarm.unwrap_or(self.stored_at)), if alarm.is_some() => Ok(()),
        }
    }

    async fn next_batch(&mut self) -> Result<Option<SourceBatch>> {
        if let Some(snapshot) = &mut self.snapshot {
            if !self.capture.notices.is_empty() {
                return Ok(Some(self.batch(Vec::new())));
            }
            let batch = snapshot.next(&mut self.capture).await?;
            if !batch.more {
                self.snapshot = None;
                self.set_gates();
            }
            return Ok(Some(batch));
        }
        self.start_stream().await?;
        loop {
            if !self.stream.as_ref().is_some_and(Stream::holds_events)
                && let Some(batch) = self.attend().await?
            {
                return Ok(Some(batch));
            }
            if self.stream.is_none() && self.rereads.is_idle() {
                return Ok(None);
            }
            if !self.stream.as_ref().is_some_and(Stream::is_busy) {
                self.awaits_stream.store(self.stream.is_some(), Ordering::Relaxed);
                self.wait().await?;
                self.awaits_stream.store(false, Ordering::Relaxed);
            }
            if let Some(stream) = self.stream.as_mut().filter(|stream| stream.is_busy()) {
                let mut events = stream.take(&mut self.capture, self.rereads.window()).await?;
                signals::hear(&self.capture.catalog, &mut events).await?;
                // The next survey lines these up again, from where the ledger now has them.
                self.rereads.cancel_late(&self.capture.notices.gaps);
                if !events.is_empty() {
                    return Ok(Some(self.batch(events)));
                }
            }
        }
    }
}

#[async_trait]
impl Source for Task {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let (silence, awaits_stream) = (self.silence.clone(), self.awaits_stream.clone());
        silence.over_unless(move || awaits_stream.load(Ordering::Relaxed), self.next_batch()).await
    }

    fn offset_after(&self, change: &Change) -> Option<Json> {
        let is_streamed = change.snapshot == SnapshotMark::Streamed;
        is_streamed.then(|| self.capture.offset.at(change.position, change.previous_commit))
    }

    fn position(&self) -> Position {
        self.capture.offset.position
    }

    fn reread(&mut self, request: Reread) -> Result<()> {
        self.rereads.request(request)
    }

    fn cancel_reread(&mut self, id: u64) {
        self.rereads.cancel(id);
    }
}
