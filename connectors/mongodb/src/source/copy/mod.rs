//! Reads whole collections while the stream stands still.
//!
//! What must hold: every read sees all up to the stream's position, and progress is recorded in the
//! batch that holds its documents. The reads see later writes too, which the stream then replays,
//! so the result converges and finished ranges survive a restart. One snapshot for the whole copy
//! would spare those repeats, but the server keeps a snapshot for only five minutes.

mod readers;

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
}

pub(super) struct Copy {
    readings: Vec<Reading>,
    /// How many ranges have pages to come. A collection that is not yet split counts as one.
    open: usize,
    pieces: mpsc::Receiver<Result<Piece>>,
    _readers: JoinSet<()>,
    /// The latest page with its job and range, kept until we know whether it is the copy's last.
    held: Option<(usize, usize, Page)>,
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
            readings.push(Reading { collection, feeds_contracts, ranges: Vec::new() });
        }
        let (sender, pieces) = mpsc::channel(1);
        let freshness = Freshness::After(server.now().await?);
        let mut readers = JoinSet::new();
        readers.spawn(Readers { server, freshness, batch_bytes: capture.batch_bytes, pieces: sender }.run(jobs));
        Ok(Self { open: readings.len(), readings, pieces, _readers: readers, held: None })
    }

    /// The next page's documents; `None` at the end.
    pub async fn next(&mut self, capture: &mut Capture) -> Result<Option<Vec<Event>>> {
        while self.open > 0 {
            let ended = || Error::Transient("the copy's readers ended early".to_owned());
            match self.pieces.recv().await.ok_or_else(ended)?? {
                Piece::Ranges { job, ranges } => {
                    self.open += ranges.len() - 1;
                    self.readings[job].ranges = ranges.into_iter().map(Some).collect();
                }
                Piece::Page { job, range, page } => {
                    self.open -= usize::from(page.is_last);
                    if let Some(earlier) = self.hold(job, range, page, capture) {
                        return self.emit(earlier, SnapshotMark::Within, capture).map(Some);
                    }
                }
            }
        }
        self.held.take().map(|last| self.emit(last, SnapshotMark::Last, capture)).transpose()
    }

    /// Gives back the page that this one takes the place of.
    fn hold(&mut self, job: usize, range: usize, page: Page, capture: &mut Capture) -> Option<(usize, usize, Page)> {
        match &mut self.held {
            _ if !page.documents.is_empty() => return self.held.replace((job, range, page)),
            // A range is not finished while a page of it is held.
            Some((held_job, held_range, held)) if (*held_job, *held_range) == (job, range) => held.is_last = true,
            _ => self.readings[job].record(range, &page, capture),
        }
        None
    }

    fn emit(
        &mut self,
        (job, range, page): (usize, usize, Page),
        last_mark: SnapshotMark,
        capture: &mut Capture,
    ) -> Result<Vec<Event>> {
        let reading = &mut self.readings[job];
        reading.record(range, &page, capture);
        let (count, now_us) = (page.documents.len(), now_us());
        let mut events = Vec::with_capacity(count);
        for (index, document) in page.documents.into_iter().enumerate() {
            let mark = match index + 1 == count {
                _ if !capture.offset.in_copy => SnapshotMark::Incremental,
                true => last_mark,
                false => SnapshotMark::Within,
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
