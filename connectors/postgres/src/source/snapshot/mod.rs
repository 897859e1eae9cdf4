//! Reads whole tables under one database snapshot, while the stream stands still.
//!
//! What must hold: the snapshot sees every transaction before the stream's position, and progress
//! is recorded only in or after the batch that holds its last row.
//!
//! The slot's own snapshot sees exactly those transactions, but dies with its connection. Any later
//! one sees more, which the stream then replays. With a key that converges, deletes of rows from an
//! earlier attempt included, so finished key ranges are kept. Without a key a replayed row would
//! count twice: such a table starts over behind a truncate, and the stream skips what its snapshot
//! saw. Starting the stream at the later snapshot instead would lose those deletes.

mod plan;
mod readers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Event, Result, SourceBatch};
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::{Change, Op, SnapshotMark};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::catalog::Catalog;
use super::keyset::Cursor;
use super::offset::{Ledger, Unread};
use super::partial::Portion;
use super::shape::Shape;
use super::table_info::TableInfo;
use super::task::Capture;
use super::visibility::Seen;
use readers::{Job, Piece, Readers};

/// The offset lists every table, so the more there are, the less often it is written.
const OFFSET_INTERVAL_A_TABLE: Duration = Duration::from_micros(50);

struct Reading {
    shape: Arc<Shape>,
    keyless: bool,
    /// For each part: where it ends, and whether all its rows have come.
    parts: Vec<(Option<Cursor>, bool)>,
    /// How many parts the ledger knows to be read.
    recorded: usize,
    /// The latest row and its part, kept until we know whether it is the table's last.
    held: Option<(usize, Change)>,
    has_emitted: bool,
}

pub(super) struct Snapshot {
    tables: Vec<Reading>,
    unfinished: usize,
    pieces: mpsc::UnboundedReceiver<Result<Piece>>,
    _readers: JoinSet<()>,
    /// Batches of one event that come before any row.
    opening: VecDeque<Event>,
    /// A finished table's last row, kept until we know whether it is the snapshot's last.
    closing: Option<(usize, Change)>,
    /// `None` under the slot's own snapshot, which the stream never overlaps.
    seen: Option<Seen>,
    /// The next row is the snapshot's first.
    at_first_row: bool,
    timestamp_us: i64,
    /// The ledger has changed since the last offset.
    has_progress: bool,
    offset_due: Instant,
}

impl Snapshot {
    /// Starts to read the tables of `topics`, under the slot's `exported` snapshot if there is one.
    /// A `fresh` snapshot announces itself.
    pub async fn start(capture: &mut Capture, topics: &[String], exported: Option<&str>, fresh: bool) -> Result<Self> {
        let Capture { catalog, shapes, offset, buffer_bytes, .. } = capture;
        let leader = readers::begin(&catalog.scope, exported).await?;
        let oids: Vec<u32> = topics.iter().filter_map(|topic| Some(offset.ledger.entries().get(topic)?.oid)).collect();
        let tables = lock_tables(catalog, &leader, &oids, &offset.ledger).await?;
        let seen = if exported.is_none() { Some(Seen::current(&leader).await?) } else { None };
        let mut sizes = plan::measure(&leader, &tables).await?;
        let timestamp_us = now_us();
        lockgate_failpoints::failpoint!("snapshot.begin.after");

        let mut opening = VecDeque::from_iter(fresh.then_some(Event::SnapshotStarted));
        let (mut readings, mut jobs) = (Vec::new(), VecDeque::new());
        for (index, table) in tables.iter().enumerate() {
            let unread = offset.ledger.get(&table.topic, table.oid).and_then(|entry| entry.unread.clone());
            let Unread { begun, cursor } = unread.unwrap_or_default();
            let shape = shapes.of_table(catalog, table).await?;
            // Rows that are not read cannot count twice.
            let keyless = table.is_keyless(&catalog.scope) && catalog.config().portions.of(table) != Portion::Nothing;
            if keyless && begun {
                let truncate =
                    Change::of(&shape.table, Op::Truncate, offset.position, timestamp_us, SnapshotMark::Within);
                opening.push_back(Event::Change(truncate));
            }
            let size = sizes.remove(&table.oid).unwrap_or_default();
            let mut parts = Vec::new();
            for plan::Part { preamble, select, end } in plan::split(&leader, table, &size, cursor).await? {
                jobs.push_back(Job { table: index, part: parts.len(), label: table.to_string(), preamble, select });
                parts.push((end, false));
            }
            readings.push(Reading { shape, keyless, parts, recorded: 0, held: None, has_emitted: false });
        }
        let (sender, pieces) = mpsc::unbounded_channel();
        let mut readers = JoinSet::new();
        readers.spawn(Readers::run(leader, jobs, sender, *buffer_bytes));
        Ok(Self {
            unfinished: readings.len(),
            tables: readings,
            pieces,
            _readers: readers,
            opening,
            closing: None,
            seen,
            at_first_row: fresh,
            timestamp_us,
            has_progress: false,
            offset_due: Instant::now(),
        })
    }

    /// The next batch. The last is the one without `more`.
    pub async fn next(&mut self, capture: &mut Capture) -> Result<SourceBatch> {
        if let Some(event) = self.opening.pop_front() {
            let offset = matches!(event, Event::SnapshotStarted).then(|| capture.offset.to_json());
            return Ok(SourceBatch { events: vec![event], offset, receipt: None, more: true });
        }
        let mut events = Vec::new();
        if self.unfinished == 0 {
            if let Some((_, last)) = self.closing.as_mut().filter(|_| capture.offset.in_snapshot) {
                last.snapshot = SnapshotMark::Last;
            }
            self.close(&mut capture.offset.ledger, &mut events);
            events.extend(std::mem::take(&mut capture.offset.in_snapshot).then_some(Event::SnapshotFinished));
            return Ok(SourceBatch { events, offset: Some(capture.offset.to_json()), receipt: None, more: false });
        }
        let ended = || Error::Transient("the snapshot's connections ended early".to_owned());
        let piece = self.pieces.recv().await.ok_or_else(ended)??;
        let (table, ledger) = (&self.tables[piece.table], &mut capture.offset.ledger);
        // A restart must know of the first row of a keyless table.
        let begins = table.keyless && table.held.is_none() && piece.rows.count > 0;
        if begins {
            ledger.update(&table.shape.table.topic, |entry| entry.unread = Some(Unread { begun: true, cursor: None }));
        }
        self.accept(capture, piece, &mut events);
        let is_due = begins || (self.has_progress && Instant::now() >= self.offset_due);
        if is_due {
            self.has_progress = false;
            self.offset_due = Instant::now() + OFFSET_INTERVAL_A_TABLE * capture.offset.ledger.entries().len() as u32;
        }
        Ok(SourceBatch { events, offset: is_due.then(|| capture.offset.to_json()), receipt: None, more: true })
    }

    fn accept(&mut self, capture: &mut Capture, mut piece: Piece, events: &mut Vec<Event>) {
        let Capture { shapes, offset, .. } = capture;
        if piece.rows.count > 0 {
            events.reserve(piece.rows.count + 1);
            self.close(&mut offset.ledger, events);
        }
        let mark = if offset.in_snapshot { SnapshotMark::Within } else { SnapshotMark::Incremental };
        for _ in 0..piece.rows.count {
            let table = &mut self.tables[piece.table];
            let mut change = table.shape.read_row(&mut piece.rows, offset.position, self.timestamp_us, mark);
            shapes.admit_nulls(&mut table.shape, &mut change);
            if let Some((_, earlier)) = table.held.replace((piece.part, change)) {
                self.emit(piece.table, earlier, events);
            }
        }
        let table = &mut self.tables[piece.table];
        table.parts[piece.part].1 = piece.ends_part;
        let complete = table.recorded + table.parts[table.recorded..].iter().take_while(|(_, done)| *done).count();
        if complete == table.parts.len() {
            self.unfinished -= 1;
            let Some((_, mut last)) = table.held.take() else {
                return self.record_table(piece.table, &mut offset.ledger);
            };
            if offset.in_snapshot {
                last.snapshot = SnapshotMark::LastInTable;
            }
            self.close(&mut offset.ledger, events);
            self.closing = Some((piece.table, last));
            return;
        }
        let emitted = table.held.as_ref().map_or(complete, |(part, _)| complete.min(*part));
        if emitted > table.recorded && !table.keyless {
            table.recorded = emitted;
            let unread = Unread { begun: true, cursor: table.parts[emitted - 1].0.clone() };
            offset.ledger.update(&table.shape.table.topic, |entry| entry.unread = Some(unread));
            self.has_progress = true;
        }
    }

    fn emit(&mut self, table: usize, mut change: Change, events: &mut Vec<Event>) {
        let first_in_table = !std::mem::replace(&mut self.tables[table].has_emitted, true);
        change.snapshot = match (change.snapshot, std::mem::take(&mut self.at_first_row)) {
            (SnapshotMark::Within | SnapshotMark::LastInTable, true) => SnapshotMark::First,
            (SnapshotMark::Within, false) if first_in_table => SnapshotMark::FirstInTable,
            (mark, _) => mark,
        };
        events.push(Event::Change(change));
    }

    fn close(&mut self, ledger: &mut Ledger, events: &mut Vec<Event>) {
        if let Some((table, last)) = self.closing.take() {
            self.emit(table, last, events);
            self.record_table(table, ledger);
        }
    }

    fn record_table(&mut self, table: usize, ledger: &mut Ledger) {
        let table = &self.tables[table];
        let seen = self.seen.clone().filter(|_| table.keyless);
        ledger.update(&table.shape.table.topic, |entry| (entry.unread, entry.seen) = (None, seen));
        self.has_progress = true;
    }
}

/// Locks the tables for `leader`, and describes them as they then are. `catalog` is outside the
/// snapshot, as the names in a statement are.
async fn lock_tables(catalog: &Catalog, leader: &Catalog, oids: &[u32], ledger: &Ledger) -> Result<Vec<TableInfo>> {
    let locks: Vec<String> = catalog.tables(oids).await?.iter().map(TableInfo::lock_statement).collect();
    leader.execute(&locks.join("; ")).await.map_err(|error| error.context("cannot lock the tables to read"))?;
    let tables = catalog.tables(oids).await?;
    let is_same = |(table, lock): (&TableInfo, &String)| {
        table.lock_statement() == *lock && ledger.get(&table.topic, table.oid).is_some()
    };
    if tables.len() < oids.len() || !tables.iter().zip(&locks).all(is_same) {
        return Err(Error::Transient("a table was dropped or renamed as the snapshot began".to_owned()));
    }
    Ok(tables)
}
