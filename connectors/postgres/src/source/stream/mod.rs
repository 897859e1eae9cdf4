//! Turns the replication stream into changes.
//!
//! What must hold:
//! - A change is numbered before it is filtered, so its position is the same on every replay, and
//!   a restart skips exactly what was handed out.
//! - No change is handed out before other connections can see its transaction. Every later read,
//!   of the catalog or of rows, in this run or after a restart, therefore sees all that was
//!   emitted. Checking only when a read is due would need a stored list of recent transactions.

mod pgoutput;
mod refill;
mod relations;
mod side;
mod tally;

use bytes::Bytes;
use lockgate_connector::{Error, Event, Result};
use lockgate_schemas::{ByteString, Change, Op, Position, Row, SnapshotMark, Value, utf8};

use super::catalog::{Catalog, SESSION_SETUP};
use super::copy::not_utf8;
use super::offset::{Ledger, Offset, lsn_text};
use super::reread::Window;
use super::setup;
use super::shape::{Column, Shape};
use super::task::Capture;
use super::visibility::Visibility;
use crate::connection::quote_identifier;
use crate::envelope::Messages;
use crate::replication::{Connection, Feedback, Frame, Gulp, Pacing, WalStream};
use pgoutput::{Begin, Cell, Message, Tuples, malformed};
pub(super) use pgoutput::{Relation, RelationColumn};
use refill::{Hole, Refill};
use relations::Relations;
use tally::Tally;

/// Small enough for a batch to stay in the processor's cache until it is encoded.
pub(super) const MAX_BATCH_ROWS: usize = 1024;

pub(super) struct Stream {
    wal: WalStream,
    pub feedback: Feedback,
    /// Frames that are not decoded yet.
    gulp: Option<Gulp>,
    /// The last gulp said that another follows.
    more: bool,
    visibility: Visibility,
    relations: Relations,
    transaction: Option<Begin>,
    /// The position of that transaction's latest change.
    counted: Position,
    /// How far decoding has come. It starts at the stored position, and waits there for the replay.
    position: Position,
    previous_commit: u64,
    tuples: Tuples,
    /// Decoded, and not handed out yet.
    events: Vec<Event>,
    /// How many truncates end `events`.
    truncates: usize,
    refill: Refill,
    /// That of the transaction, with its position there.
    origin: Option<(String, u64)>,
    tally: Option<Tally>,
    messages: Option<Messages>,
}

impl Stream {
    pub async fn start(capture: &Capture) -> Result<Self> {
        let Capture { catalog, offset, buffer_bytes, .. } = capture;
        let (config, raw) = (catalog.config(), catalog.scope.needs.raw);
        // The replication grammar knows no backslash escapes.
        let publication = quote_identifier(&config.publication).replace('\'', "''");
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{publication}', messages '{raw}')",
            quote_identifier(&config.slot),
            lsn_text(offset.position.commit),
        );
        let mut connection = Connection::open(&catalog.scope.connection).await?;
        connection.query(SESSION_SETUP).await?;
        let pacing =
            Pacing { buffer_bytes: *buffer_bytes, socket_bytes: config.socket_bytes, pause: config.read_pause };
        lockgate_failpoints::failpoint!("stream.start.before");
        let wal = connection.stream(&command, pacing).await?;
        // The server starts a slot that is ahead without a word, and only now can nobody move it.
        setup::check_position(catalog, offset.position).await?;
        Ok(Self {
            feedback: wal.feedback(),
            wal,
            gulp: None,
            more: false,
            visibility: Visibility::new(catalog).await?,
            relations: Relations::default(),
            transaction: None,
            counted: offset.position,
            position: offset.position,
            previous_commit: offset.previous_commit,
            tuples: Tuples::default(),
            events: Vec::new(),
            truncates: 0,
            refill: Refill::new(capture.read_bytes()),
            origin: None,
            tally: (raw && config.counts_transactions).then(|| Tally::new(&config.common.topics.transactions)),
            messages: raw.then(|| Messages::new(&config.view, &config.common.topics.prefix, &config.connection.dbname)),
        })
    }

    /// Whether [`Self::take`] has work without another [`Self::receive`].
    pub fn is_busy(&self) -> bool {
        self.gulp.is_some() || self.holds_events()
    }

    pub fn holds_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn expects_more(&self) -> bool {
        self.more || self.is_busy()
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> Result<()> {
        let gulp = self.wal.next().await?;
        (self.more, self.gulp) = (gulp.more, Some(gulp));
        Ok(())
    }

    pub fn set_gates(&mut self, ledger: &Ledger) {
        self.relations.set_gates(ledger);
    }

    /// The next events, if any, with the offset moved past them.
    pub async fn take(&mut self, capture: &mut Capture, window: Option<&mut Window>) -> Result<Vec<Event>> {
        if self.events.is_empty() {
            self.decode(capture, window).await?;
        }
        self.refill.fill(capture, &mut self.events).await?;
        let ready = match (self.refill.holes.front(), self.events.len() - self.truncates) {
            (Some(hole), _) => hole.event,
            (None, 0) if self.truncates > 0 => {
                self.truncates -= 1;
                1
            }
            (None, rows) => rows,
        };
        self.refill.holes.iter_mut().for_each(|hole| hole.event -= ready);
        let rest = self.events.split_off(ready);
        let events = std::mem::replace(&mut self.events, rest);
        let Offset { position, previous_commit, .. } = &mut capture.offset;
        (*position, *previous_commit) = match events.last() {
            Some(Event::Change(last) | Event::RawRow(last)) if self.holds_events() => {
                (last.position, last.previous_commit)
            }
            _ => (self.position, self.previous_commit),
        };
        Ok(events)
    }

    async fn decode(&mut self, capture: &mut Capture, mut window: Option<&mut Window>) -> Result<()> {
        if let Some(begin) = self.transaction.filter(|begin| !self.visibility.is_known(begin.transaction, begin.commit))
        {
            self.visibility.wait(&capture.catalog, begin.transaction, begin.commit).await?;
        }
        while self.events.len() < MAX_BATCH_ROWS && self.truncates == 0 {
            let (lsn, payload) = match self.gulp.as_mut().and_then(Iterator::next).transpose()? {
                Some(Frame::Data { lsn, payload }) => (lsn, payload),
                Some(Frame::Keepalive { wal_end, .. }) => {
                    if self.transaction.is_none() {
                        self.pass(wal_end);
                    }
                    continue;
                }
                None => {
                    self.gulp = None;
                    break;
                }
            };
            match pgoutput::parse(&payload)? {
                Message::Row { op, oid } => {
                    let (begin, is_new) = self.count(lsn)?;
                    if (is_new || self.tally.is_some()) && self.admits(capture, &begin, op, oid).await? {
                        self.push_row(capture, (&begin, is_new), op, oid, &payload, window.as_deref_mut())?;
                    }
                }
                Message::Begin(begin) => {
                    self.transaction = Some(begin);
                    self.counted = Position { commit: begin.commit, change: 0, index: 0, ..self.position };
                    let published = capture.offset.take_inherited(begin.transaction, self.counted);
                    self.position = self.position.max(published.unwrap_or_default());
                    self.open_transaction(&begin, lsn);
                    if !self.is_visible(&capture.catalog, &begin).await? {
                        // What came before it need not wait.
                        break;
                    }
                }
                Message::Commit { end } => {
                    let begin = self.transaction.take().ok_or_else(malformed)?;
                    self.previous_commit = end;
                    self.pass(end);
                    self.close_transaction(&begin, end);
                }
                Message::Logical(message) => self.push_message(capture.catalog.config(), message, &payload)?,
                Message::Origin(name, lsn) => self.origin = Some((name, lsn)),
                Message::Relation(relation) => self.relations.describe(&capture.catalog, relation),
                Message::Truncate(oids) => {
                    for oid in oids {
                        let (begin, is_new) = self.count(lsn)?;
                        if (is_new || self.tally.is_some()) && self.admits(capture, &begin, Op::Truncate, oid).await? {
                            self.push_truncate(capture, (&begin, is_new), oid, window.as_deref_mut())?;
                        }
                    }
                }
                Message::Other => {}
            }
        }
        Ok(())
    }

    async fn is_visible(&mut self, catalog: &Catalog, begin: &Begin) -> Result<bool> {
        let Begin { transaction, commit, .. } = *begin;
        Ok(self.visibility.is_known(transaction, commit) || self.visibility.ask(catalog, transaction, commit).await?)
    }

    /// Every transaction that commits before `lsn` has come.
    fn pass(&mut self, lsn: u64) {
        self.position = self.position.max(Position { commit: lsn, change: 0, index: 0, ..self.position });
    }

    /// Numbers a change, and gives its transaction, and whether it was not handed out before the restart.
    fn count(&mut self, lsn: u64) -> Result<(Begin, bool)> {
        let begin = self.transaction.ok_or_else(malformed)?;
        if lsn > self.counted.change {
            (self.counted.change, self.counted.index) = (lsn, 0);
        } else {
            self.counted.index += 1;
        }
        let is_new = self.counted > self.position;
        self.position = self.position.max(self.counted);
        Ok((begin, is_new))
    }

    async fn admits(&mut self, capture: &mut Capture, begin: &Begin, op: Op, oid: u32) -> Result<bool> {
        let described = self.relations.get(oid)?;
        if !described.name_checked {
            described.check_name(capture, begin);
        }
        if !described.used || (!described.needs_every_change && capture.catalog.config().common.skipped.contains(&op)) {
            return Ok(false);
        }
        if described.stale {
            Box::pin(described.resolve(capture)).await?;
        }
        Ok(described.passes(begin))
    }

    fn push_truncate(
        &mut self,
        capture: &Capture,
        (begin, is_new): (&Begin, bool),
        oid: u32,
        window: Option<&mut Window>,
    ) -> Result<()> {
        let shape = self.relations.get(oid)?.shape.as_ref().ok_or_else(malformed)?;
        let mut change = streamed(shape, Op::Truncate, begin, self.position, self.previous_commit);
        if self.has_remarks() {
            self.remark_on(capture.catalog.config(), oid, &mut change);
        }
        if !is_new {
            return Ok(());
        }
        if let Some(window) = window.filter(|window| window.oid == oid) {
            window.spoil();
        }
        self.events.push(Event::Change(change));
        self.truncates += 1;
        Ok(())
    }

    fn push_row(
        &mut self,
        capture: &mut Capture,
        (begin, is_new): (&Begin, bool),
        op: Op,
        oid: u32,
        payload: &Bytes,
        window: Option<&mut Window>,
    ) -> Result<()> {
        let (described, tuples) = (self.relations.get(oid)?, &mut self.tuples);
        tuples.read(payload, described.relation.columns.len())?;
        let shape = described.shape.as_mut().ok_or_else(malformed)?;
        let mut change = streamed(shape, op, begin, self.position, self.previous_commit);
        let mut missing = Vec::new();
        if tuples.has_old {
            change.before = Some(decode_row(shape, payload, &tuples.old, |column| column.old, &mut missing)?);
            missing.clear();
        }
        if tuples.has_new {
            change.after = Some(decode_row(shape, payload, &tuples.new, |_| true, &mut missing)?);
        }
        capture.shapes.admit_nulls(shape, &mut change);
        if !is_new {
            self.remark_on(capture.catalog.config(), oid, &mut change);
            return Ok(());
        }
        if !missing.is_empty() {
            change.reread = true;
            let key = row_key(shape, payload, &tuples.new).ok_or_else(|| cannot_refill(shape, missing[0]))?;
            self.refill.holes.push_back(Hole { event: self.events.len(), shape: shape.clone(), key, columns: missing });
        }
        let is_skipped = |window: &Window| window.raw && capture.catalog.config().common.skipped.contains(&op);
        if let Some(window) = window.filter(|window| window.oid == oid && !is_skipped(window)) {
            for (_, cells) in
                [(tuples.has_old, &tuples.old), (tuples.has_new, &tuples.new)].iter().filter(|tuple| tuple.0)
            {
                window.evict(shape, row_key(shape, payload, cells));
            }
        }
        if self.has_remarks() {
            self.remark_on(capture.catalog.config(), oid, &mut change);
        }
        if self.events.is_empty() && self.more {
            self.events.reserve(MAX_BATCH_ROWS);
        }
        self.events.push(Event::Change(change));
        Ok(())
    }
}

fn streamed(shape: &Shape, op: Op, begin: &Begin, position: Position, previous_commit: u64) -> Change {
    let change = Change::of(&shape.table, op, position, begin.timestamp_us, SnapshotMark::Streamed);
    Change { previous_commit, transaction: begin.transaction.into(), ..change }
}

/// Notes in `missing` the used columns whose values were not sent.
fn decode_row(
    shape: &Shape,
    payload: &Bytes,
    cells: &[Cell],
    holds: impl Fn(&Column) -> bool,
    missing: &mut Vec<usize>,
) -> Result<Row> {
    let mut row = Vec::with_capacity(shape.columns.len());
    for column in &shape.columns {
        row.push(match column.cell.map(|cell| &cells[cell]) {
            _ if !column.used || !holds(column) => Value::Absent,
            Some(Cell::Text(range)) => {
                let parse = |text: &[u8]| column.ty.parse(str::from_utf8(text).ok()?);
                match (!column.ty.keeps_text()).then(|| parse(&payload[range.clone()])).flatten() {
                    Some(value) => value,
                    None => column.ty.decode(utf8::shared(payload.slice(range.clone())).map_err(|_| not_utf8())?),
                }
            }
            Some(Cell::Null) => column.ty.null(),
            Some(Cell::Unchanged) | None => {
                missing.push(row.len());
                Value::Unchanged
            }
        });
    }
    Ok(row)
}

fn row_key(shape: &Shape, payload: &Bytes, cells: &[Cell]) -> Option<Vec<ByteString>> {
    let text = |index: &usize| match &cells[shape.columns[*index].cell?] {
        Cell::Text(range) => utf8::shared(payload.slice(range.clone())).ok(),
        _ => None,
    };
    shape.row_key.iter().map(text).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
}

fn cannot_refill(shape: &Shape, column: usize) -> Error {
    let table = &shape.table;
    Error::Fatal(format!(
        "the stream leaves out the value of {}.{}.{}, and the row has no key to read it by; add a primary key, or \
         put the column in column.exclude.list",
        table.namespace, table.name, table.columns[column].name
    ))
}
