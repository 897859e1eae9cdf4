//! The running source: takes turns among the copy, the stream and re-reads.
//!
//! What must hold: a notice is told no later than in the batch whose offset moves past its cause,
//! and never beside a chunk. A re-read starts only where a batch ends, and its chunk is the next batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lockgate_connector::{Event, Reread, Source, SourceBatch};
use lockgate_debezium::Pulse;
use lockgate_schemas::{Change, Position, SnapshotMark};
use serde_json::Value as Json;

use super::capture::Capture;
use super::copy::Copy;
use super::cursor::Result;
use super::offset::Offset;
use super::reread::Rereads;
use super::scope::Name;
use super::server::Server;
use super::stream::{self, Stream, is_history_lost};
use super::{setup, signals};

/// How often a position that moved without any change of ours is stored.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
const SURVEY_INTERVAL: Duration = Duration::from_secs(3);
/// The stream waits for a survey, so one of a large catalog is repeated only after this many times its length.
const SURVEY_RESTS: u32 = 50;
/// The offset lists every collection, so the more there are, the less often a copy writes it.
const OFFSET_INTERVAL_A_COLLECTION: Duration = Duration::from_micros(50);
/// How many batches a busy stream gets for each chunk of a re-read.
const STREAM_TURNS: usize = 4;

pub(super) struct Task {
    capture: Capture,
    copy: Option<Copy>,
    stream: Option<Stream>,
    rereads: Rereads,
    pulse: Pulse,
    stream_turns: usize,
    survey_at: Instant,
    /// The position in the last offset that was handed out, and when that was.
    stored: (Position, Instant),
    durable_time: Arc<AtomicU64>,
    /// The last batch said that more was coming.
    promised_more: bool,
}

impl Task {
    pub async fn open(
        server: Arc<Server>,
        stored: Option<Offset>,
        buffer_bytes: usize,
        recover: bool,
        durable_time: Arc<AtomicU64>,
    ) -> Result<Self> {
        // A reply is being read, one or two wait, and one is being encoded.
        let batch_bytes = (buffer_bytes / 4).clamp(64 << 10, 4 << 20);
        Self::new(setup::start(server, stored, batch_bytes, recover).await?, durable_time).await
    }

    async fn new(mut capture: Capture, durable_time: Arc<AtomicU64>) -> Result<Self> {
        let mut copy = None;
        if capture.offset.in_copy {
            let names = capture.offset.ledger.entries().keys().map(|namespace| Name::parse(namespace)).collect();
            copy = Some(Copy::start(&mut capture, names).await?);
        }
        let scope = &capture.server.scope;
        let pulse = scope.settings.dialect.debezium().map(|common| Pulse::new(common, scope.needs.raw));
        Ok(Self {
            pulse: pulse.unwrap_or_default(),
            stored: (capture.offset.position, Instant::now()),
            capture,
            copy,
            stream: None,
            rereads: Rereads::default(),
            stream_turns: 0,
            survey_at: Instant::now() + SURVEY_INTERVAL,
            durable_time,
            promised_more: false,
        })
    }

    fn batch(&mut self, mut events: Vec<Event>, more: bool) -> SourceBatch {
        events.splice(..0, self.capture.take_notices());
        let (position, durable_time) = (self.capture.offset.position, self.durable_time.clone());
        (self.stored, self.promised_more) = ((position, Instant::now()), more);
        let receipt = Box::new(move |_: &[_]| durable_time.store(position.commit, Ordering::Relaxed));
        SourceBatch { events, offset: Some(self.capture.offset.to_json()), receipt: Some(receipt), more }
    }

    /// A batch after which the next chunk may be read while the runtime is busy with it.
    fn overlapping_batch(&mut self, events: Vec<Event>) -> SourceBatch {
        let is_reading = self.capture.notices.is_empty() && self.start_reread();
        self.batch(events, is_reading || self.stream.as_ref().is_some_and(Stream::expects_more))
    }

    fn start_reread(&mut self) -> bool {
        let is_streams_turn = self.stream_turns < STREAM_TURNS && self.stream.as_ref().is_some_and(Stream::is_ready);
        !is_streams_turn && self.rereads.start(&self.capture)
    }

    async fn copy_on(&mut self, mut copy: Copy) -> Result<SourceBatch> {
        let Some(events) = copy.next(&mut self.capture).await? else {
            let finished = std::mem::take(&mut self.capture.offset.in_copy).then_some(Event::SnapshotFinished);
            return Ok(self.batch(Vec::from_iter(finished), false));
        };
        self.copy = Some(copy);
        let interval = OFFSET_INTERVAL_A_COLLECTION * self.capture.offset.ledger.entries().len() as u32;
        Ok(match self.stored.1.elapsed() < interval {
            true => SourceBatch { events, more: true, ..SourceBatch::default() },
            false => self.batch(events, true),
        })
    }

    /// What is due between two batches of the stream.
    async fn attend(&mut self) -> Result<()> {
        let mut through_pipelines = Vec::new();
        for name in std::mem::take(&mut self.capture.late) {
            let is_plain = self.capture.server.scope.raw_stages(&name).is_some_and(|stages| stages.is_empty());
            match self.capture.offset.ledger.unread(&name.to_string()) {
                [unread] if is_plain => self.rereads.add_late(name, unread.clone()),
                _ => through_pipelines.push(name),
            }
        }
        if !through_pipelines.is_empty() {
            self.copy = Some(Copy::start(&mut self.capture, through_pipelines).await?);
        }
        self.rereads.schedule(&self.capture).await?;
        if !self.capture.server.scope.streams() {
            return Ok(());
        }
        let began = Instant::now();
        if began >= self.survey_at {
            self.capture.survey().await?;
            self.survey_at = Instant::now() + SURVEY_INTERVAL.max(began.elapsed() * SURVEY_RESTS);
        }
        if std::mem::take(&mut self.capture.is_reshaped) {
            let query = stream::query_for(&self.capture)?;
            if self.stream.as_ref().is_none_or(|stream| stream.query != query) {
                self.stream = Some(Stream::start(&self.capture, query));
            }
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<SourceBatch>> {
        loop {
            if let Some(events) = self.rereads.finish(&mut self.capture).await? {
                self.stream_turns = 0;
                return Ok(Some(self.overlapping_batch(events)));
            }
            if self.copy.is_none() {
                self.attend().await?;
            }
            if !self.capture.notices.is_empty() {
                return Ok(Some(self.batch(Vec::new(), false)));
            }
            if let Some(copy) = self.copy.take() {
                return self.copy_on(copy).await.map(Some);
            }
            if self.start_reread() {
                continue;
            }
            let Some(stream) = &mut self.stream else {
                let Some(due) = self.rereads.due() else { return Ok(None) };
                tokio::time::sleep_until(due.into()).await;
                continue;
            };
            if let Some(events) = self.pulse.take(self.capture.offset.position) {
                let more = stream.expects_more();
                return Ok(Some(if events.is_empty() { SourceBatch::default() } else { self.batch(events, more) }));
            }
            let mut events = match stream.take(&mut self.capture).await {
                Err(fault) if is_history_lost(&fault) => {
                    self.recover().await?;
                    continue;
                }
                events => events?,
            };
            signals::hear(&self.capture, &mut events)?;
            self.stream_turns += 1;
            let (position, stored_at) = self.stored;
            let is_due = position != self.capture.offset.position && stored_at.elapsed() >= IDLE_INTERVAL;
            if !events.is_empty() || is_due || (self.promised_more && !stream.expects_more()) {
                return Ok(Some(self.overlapping_batch(events)));
            }
        }
    }

    async fn recover(&mut self) -> Result<()> {
        let Capture { server, offset, batch_bytes, .. } = &self.capture;
        let capture = setup::recover(server.clone(), offset.position, setup::OPLOG_LOSS, *batch_bytes).await?;
        *self = Self::new(capture, self.durable_time.clone()).await?;
        Ok(())
    }
}

#[async_trait]
impl Source for Task {
    async fn poll(&mut self) -> lockgate_connector::Result<Option<SourceBatch>> {
        self.next().await.map_err(|fault| self.capture.server.explain(fault))
    }

    fn offset_after(&self, change: &Change) -> Option<Json> {
        let stream = self.stream.as_ref().filter(|_| change.snapshot == SnapshotMark::Streamed)?;
        Some(self.capture.offset.at(&stream.token_at(change.position)?, change.position))
    }

    fn position(&self) -> Position {
        self.capture.offset.position
    }

    fn reread(&mut self, request: Reread) -> lockgate_connector::Result<()> {
        self.rereads.request(request)
    }

    fn cancel_reread(&mut self, id: u64) {
        self.rereads.cancel(id);
    }
}
