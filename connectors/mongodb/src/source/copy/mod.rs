//! Reads whole collections while the stream stands still.
//!
//! What must hold: every read sees all up to the stream's position, and progress is recorded in the
//! batch that holds its documents. The reads see later writes too, which the stream then replays,
//! so the result converges and finished ranges survive a restart. One snapshot for the whole copy
//! would spare those repeats, but the server keeps a snapshot for only five minutes.

mod readers;

use std::collections::VecDeque;
use std::sync::Arc;

use lockgate_connector::{Error, Event};
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::SnapshotMark;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::capture::{Capture, Collection};
use super::cursor::{Freshness, Result};
use super::offset::Range;
use super::scan::Page;
use super::scope::Name;
use readers::{Job, Piece, Readers};

struct Reading {
    collection: Arc<Collection>,
    /// Its documents go to its contracts too.
    feeds_contracts: bool,
    /// What is unread of each range.
    ranges: Vec<Option<Range>>,
    /// How many ranges have pages to come.
    open: usize,
    /// The latest page and its range, kept until we know whether it is the collection's last.
    held: Option<(usize, Page)>,
    has_emitted: bool,
}

/// A page whose turn is settled.
struct Due {
    job: usize,
    range: usize,
    page: Page,
    /// The mark of its last document.
    last_mark: SnapshotMark,
}

pub(super) struct Copy {
    readings: Vec<Reading>,
    unfinished: usize,
    pieces: mpsc::Receiver<Result<Piece>>,
    _readers: JoinSet<()>,
    due: VecDeque<Due>,
    /// A finished collection's last page, kept until we know whether it is the copy's last.
    closing: Option<Due>,
    at_first_document: bool,
}

impl Copy {
    /// Starts to read what the ledger calls unread of these collections.
    pub async fn start(capture: &mut Capture, names: Vec<Name>) -> Result<Self> {
        let server = capture.server.clone();
        let (mut readings, mut jobs) = (Vec::new(), Vec::new());
        for name in names {
            let unread = capture.offset.ledger.unread(&name.to_string()).to_vec();
            let Some(collection) = capture.get(&name).filter(|_| !unread.is_empty()).cloned() else { continue };
            let stages = server.scope.raw_stages(&name);
            let is_same_for_all = !server.scope.needs.raw || stages.as_ref().is_some_and(Vec::is_empty);
            let owes_contracts = collection.has_contract && capture.offset.in_copy;
            if owes_contracts && !is_same_for_all {
                // Contracts get every document as it is, so they are backfilled by themselves.
                capture.notices.gaps.insert(collection.table.topic.clone());
            }
            let feeds_contracts = owes_contracts && is_same_for_all;
            let Some(stages) = stages.or(feeds_contracts.then(Vec::new)) else {
                capture.offset.ledger.set_unread(&name.to_string(), Vec::new());
                continue;
            };
            jobs.push(Job { name, stages, unread });
            let ranges = Vec::new();
            readings.push(Reading { collection, feeds_contracts, ranges, open: 0, held: None, has_emitted: false });
        }
        let (sender, pieces) = mpsc::channel(1);
        let freshness = Freshness::After(server.now().await?);
        let mut readers = JoinSet::new();
        readers.spawn(Readers { server, freshness, batch_bytes: capture.batch_bytes, pieces: sender }.run(jobs));
        Ok(Self {
            unfinished: readings.len(),
            readings,
            pieces,
            _readers: readers,
            due: VecDeque::new(),
            closing: None,
            at_first_document: capture.notices.copy_started,
        })
    }

    /// The next page's documents; `None` at the end.
    pub async fn next(&mut self, capture: &mut Capture) -> Result<Option<Vec<Event>>> {
        while self.due.is_empty() && self.unfinished > 0 {
            let ended = || Error::Transient("the copy's readers ended early".to_owned());
            match self.pieces.recv().await.ok_or_else(ended)?? {
                Piece::Ranges { job, ranges } => {
                    let reading = &mut self.readings[job];
                    (reading.open, reading.ranges) = (ranges.len(), ranges.into_iter().map(Some).collect());
                }
                Piece::Page { job, range, page } => self.accept(job, range, page, capture),
            }
        }
        let last = |closing| Due { last_mark: SnapshotMark::Last, ..closing };
        let due = self.due.pop_front().or_else(|| self.closing.take().map(last));
        due.map(|due| self.emit(due, capture)).transpose()
    }

    fn accept(&mut self, job: usize, range: usize, page: Page, capture: &mut Capture) {
        let reading = &mut self.readings[job];
        reading.open -= usize::from(page.is_last);
        if !page.documents.is_empty() {
            self.due.extend(self.closing.take());
            let earlier = reading.held.replace((range, page));
            self.due.extend(earlier.map(|(range, page)| Due { job, range, page, last_mark: SnapshotMark::Within }));
        } else if let Some((_, held)) = reading.held.as_mut().filter(|(held, _)| *held == range) {
            held.is_last = true;
        } else {
            reading.record(range, &page, capture);
        }
        if reading.open == 0 {
            self.unfinished -= 1;
            if let Some((range, page)) = reading.held.take() {
                self.due.extend(self.closing.replace(Due { job, range, page, last_mark: SnapshotMark::LastInTable }));
            }
        }
    }

    fn emit(&mut self, Due { job, range, page, last_mark }: Due, capture: &mut Capture) -> Result<Vec<Event>> {
        let reading = &mut self.readings[job];
        reading.record(range, &page, capture);
        let (count, now_us) = (page.documents.len(), now_us());
        let mut events = Vec::with_capacity(count);
        for (index, document) in page.documents.into_iter().enumerate() {
            let own = if index + 1 == count { last_mark } else { SnapshotMark::Within };
            let first_in_table = !std::mem::replace(&mut reading.has_emitted, true);
            let mark = match (own, std::mem::take(&mut self.at_first_document)) {
                _ if !capture.offset.in_copy => SnapshotMark::Incremental,
                (SnapshotMark::Within | SnapshotMark::LastInTable, true) => SnapshotMark::First,
                (SnapshotMark::Within, false) if first_in_table => SnapshotMark::FirstInTable,
                (mark, _) => mark,
            };
            let change = reading.collection.existing(document, capture.offset.position, now_us, mark)?;
            events.push(if reading.feeds_contracts { Event::Change(change) } else { Event::RawRow(change) });
        }
        Ok(events)
    }
}

impl Reading {
    fn record(&mut self, range: usize, page: &Page, capture: &mut Capture) {
        match (&mut self.ranges[range], &page.next) {
            (unread, _) if page.is_last => *unread = None,
            (Some(unread), Some(next)) => unread.record(next),
            _ => return,
        }
        let unread = self.ranges.iter().flatten().cloned().collect();
        capture.offset.ledger.set_unread(&Name::of(&self.collection.table).to_string(), unread);
    }
}
