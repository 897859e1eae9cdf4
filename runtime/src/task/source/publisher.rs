//! Turns a source's batch into one parcel: every raw and contract record that it yields, with its
//! offset. A change is in the parcel for all its outputs or for none.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Error, Event, Message, Outcome, RereadChunk, Result, Source, SourceBatch};
use lockgate_log::RecordBuffer;
use lockgate_schemas::{Change, Op};
use lockgate_transforms::Contract;

use super::output::{Destination, POSITION_HEADER};
use super::partitions::Partitions;
use super::raw_reads::RawReads;
use super::screening::{Screening, Verdict};
use super::tables::{Raw, RawMaker, Tables};
use super::transforming::Transforming;
use super::versions::Versions;
use crate::config::SourceJob;
use crate::task::Assignment;
use crate::task::chain::{Stage, Staged};
use crate::task::committer::{Committer, Parcel};
use crate::task::dead_letters::{DeadLetters, Letter};
use crate::task::relay::{Tally, tags};

pub struct Publisher<'a> {
    assignment: &'a Assignment,
    job: &'a SourceJob,
    committer: &'a Committer,
    versions: Versions<'a>,
    raw_reads: RawReads<'a>,
    screening: Option<Screening<'a>>,
    dead_letters: DeadLetters<'a>,
    transforming: Transforming<'a>,
    /// Where the last bad record failed, until its dead letter is written.
    failed_in: Stage,
    tables: Tables<'a>,
    destinations: BTreeMap<Arc<str>, Destination>,
    partitions: Partitions,
    records: RecordBuffer,
    /// By the last parcel, to size the next one.
    bytes_per_event: usize,
}

/// Its queue lets it go, so the letter is all that is left of it.
fn enclose<'a>(message: &'a Message, letter: &mut Letter<'a>) {
    (letter.topic, letter.key, letter.value) = (&message.topic, message.key.as_deref(), message.value.as_deref());
    letter.headers = message.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref())).collect();
}

impl<'a> Publisher<'a> {
    pub fn new(
        assignment: &'a Assignment,
        job: &'a SourceJob,
        committer: &'a Committer,
        versions: Versions<'a>,
        raw_reads: RawReads<'a>,
        screening: Option<Screening<'a>>,
    ) -> Self {
        let transforming = Transforming::new(assignment, job, committer);
        let maker = RawMaker { assignment, job, committer, is_transformed: transforming.concerns_changes() };
        Self {
            assignment,
            job,
            committer,
            versions,
            raw_reads,
            screening,
            dead_letters: DeadLetters::new(assignment),
            transforming,
            failed_in: Stage::VALUE,
            tables: Tables::new(maker),
            destinations: BTreeMap::new(),
            partitions: Partitions::default(),
            records: RecordBuffer::default(),
            bytes_per_event: 0,
        }
    }

    pub async fn sweep(&mut self) -> Result<()> {
        self.versions.sweep(self.committer).await
    }

    pub async fn publish(&mut self, batch: SourceBatch, source: &mut dyn Source) -> Result<()> {
        let SourceBatch { mut events, offset, receipt, more } = batch;
        self.raw_reads.unpack(&mut events, source)?;
        let expected_bytes = (events.len() * self.bytes_per_event).min(self.assignment.services.buffer_bytes / 4);
        self.records = RecordBuffer::with_capacity(expected_bytes + expected_bytes / 8, events.len());
        let partitions = self.partitions.place(&mut events, source, self.assignment, self.job).await?;
        self.tables.prepare_ahead(&events, &self.versions).await;
        let sent = self.screening.as_ref().and_then(Screening::sent);
        let (relay, mut tally) = (self.job.relay.as_deref(), Tally { receipt, partitions, sent, ..Tally::default() });
        for index in 0..events.len() {
            let mut verdict = self.screen(&mut events[index]);
            while let Ok(Verdict::Undecided) = verdict {
                Box::pin(self.deliver_so_far(&mut tally)).await?;
                verdict = self.screen(&mut events[index]);
            }
            let kept = self.records.len();
            let mut written = match verdict {
                Ok(Verdict::Write(id)) => self.write(&mut events[index], source).await.inspect(|()| {
                    tally.sent.iter_mut().zip(id).for_each(|(sent, id)| sent.add(index, id));
                }),
                Ok(Verdict::Repeat(id)) => {
                    tally.sent.iter_mut().for_each(|sent| sent.add_repeat(index, id));
                    Ok(())
                }
                other => other.map(drop),
            };
            if let Err(Error::Record(cause)) = written {
                if relay.is_some_and(|relay| relay.is_outbox) {
                    // The outbox knows which of the rest must wait for it.
                    tally.undelivered.push((index, Outcome::Refused(cause)));
                    tally.hand_back(index + 1..events.len());
                    break;
                }
                written = self.dead_letter(&events[index], &cause).await;
                tally.undelivered.push((index, Outcome::Refused(cause)));
            }
            if let Err(error) = written {
                self.records.truncate(kept);
                let is_message = matches!(events[index], Event::Message(_) | Event::Record(_) | Event::Unreadable(..));
                if relay.is_some() && offset.is_none() && is_message {
                    // A queue learns what has arrived, and keeps the rest.
                    tally.hand_back(index..events.len());
                    let records = std::mem::take(&mut self.records);
                    self.committer.send(Parcel { records, tally, ..Parcel::default() }).await?;
                } else {
                    self.keep_start(&events[..index], source).await?;
                }
                return Err(error);
            }
            if relay.is_some() {
                tally.ends.push(self.records.len());
            }
        }
        self.bytes_per_event = self.records.data.len() / events.len().max(1);
        drop(events);
        self.versions.cover_unfilled(source.position());
        let parcel = Parcel {
            records: std::mem::take(&mut self.records),
            source_offset: offset,
            contract_progress: self.versions.take_progress(),
            rereads: self.raw_reads.take_state(),
            on_durable: None,
            tally,
            more,
        };
        self.committer.send(parcel).await?;
        self.sweep().await
    }

    fn screen(&mut self, event: &mut Event) -> Result<Verdict> {
        let Some(screening) = &self.screening else { return Ok(Verdict::Write(None)) };
        screening.screen(event).inspect_err(|_| self.failed_in = Stage::transform("link"))
    }

    /// Has a relay finish the start of a batch. What became of it goes into `tally`, for the receipt of the whole.
    async fn deliver_so_far(&mut self, tally: &mut Tally) -> Result<()> {
        let (report, reported) = tokio::sync::oneshot::channel();
        let so_far = Tally {
            receipt: Some(Box::new(move |undelivered| _ = report.send(undelivered.to_vec()))),
            undelivered: std::mem::take(&mut tally.undelivered),
            ends: tally.ends.clone(),
            partitions: tally.partitions.clone(),
            sent: std::mem::replace(&mut tally.sent, self.screening.as_ref().and_then(Screening::sent)),
        };
        let records = std::mem::take(&mut self.records);
        self.committer.send(Parcel { records, tally: so_far, ..Parcel::default() }).await?;
        self.committer.flush().await?;
        tally.ends.fill(0);
        tally.undelivered = reported.await.expect("receipts are called in order");
        Ok(())
    }

    /// Commits the events before one that stops the task, if the source can resume after them.
    async fn keep_start(&mut self, written: &[Event], source: &mut dyn Source) -> Result<()> {
        let Some(Event::Change(last)) = written.last() else { return Ok(()) };
        let Some(offset) = source.offset_after(last) else { return Ok(()) };
        let parcel = Parcel {
            records: std::mem::take(&mut self.records),
            source_offset: Some(offset),
            contract_progress: self.versions.take_progress(),
            rereads: self.raw_reads.take_state(),
            ..Parcel::default()
        };
        self.committer.send(parcel).await
    }

    /// After [`Error::Record`], only what could not be written is missing from the buffer.
    async fn write(&mut self, event: &mut Event, source: &mut dyn Source) -> Result<()> {
        match event {
            Event::Change(change) => {
                let outputs = self.tables.prepare(&change.table, &self.versions).await?;
                if change.op == Op::Truncate {
                    self.versions.truncate(change, self.committer).await?;
                }
                self.write_contracts(outputs, change, source)?;
                if !self.versions.letters.is_empty() {
                    Box::pin(self.write_misfits()).await?;
                }
                // The raw view comes last, since it takes the rows.
                self.write_raw(outputs, change).await
            }
            Event::RawRow(row) => {
                let outputs = self.tables.prepare(&row.table, &self.versions).await?;
                self.write_raw(outputs, row).await
            }
            Event::Reread(chunk) => self.write_chunk(chunk, source).await,
            Event::RereadFailed { id, cause } => self.raw_reads.end(*id, Some(std::mem::take(cause)), source),
            Event::Signal(signal) => self.raw_reads.follow(signal.clone(), source),
            Event::Gap { topic } => self.versions.fill_anew(|contract| contract.from() == topic, source),
            Event::Rewritten(rewrite) => {
                // A rewrite does not make old events happen again.
                let is_stale = |it: &Contract| !it.is_events() && rewrite.concerns(it.columns_used().as_ref());
                self.versions.fill_anew(|contract| contract.from() == rewrite.topic && is_stale(contract), source)
            }
            Event::Recovered(cause) => {
                self.raw_reads.note_loss(cause, source)?;
                self.versions.fill_anew(|_| true, source)
            }
            Event::Warnings(warnings) => {
                self.versions.warn(std::mem::take(warnings));
                Ok(())
            }
            Event::Message(message) => self.write_message(message).await,
            Event::Record(record) => {
                let written = self.transforming.write_record(record, &mut self.records).await;
                self.note_stage(written)
            }
            Event::Unreadable(_, cause) => Err(Error::Record(cause.clone())),
            Event::SnapshotStarted => {
                self.raw_reads.request_again(source)?;
                self.versions.start_snapshot(source).await
            }
            Event::SnapshotFinished => {
                lockgate_failpoints::failpoint!("snapshot.finish.before");
                self.versions.finish_snapshot(source.position());
                Ok(())
            }
        }
    }

    fn write_contracts(&mut self, outputs: usize, change: &Change, source: &mut dyn Source) -> Result<()> {
        let outputs = &mut self.tables.outputs[outputs];
        if !outputs.routes.is_empty() && change.op != Op::Truncate {
            let position = change.position.to_text();
            for route in &mut outputs.routes {
                self.versions.write(route, change, &position, &mut self.records, source)?;
            }
        }
        Ok(())
    }

    async fn write_misfits(&mut self) -> Result<()> {
        self.versions.write_letters(&mut self.dead_letters, self.committer, &mut self.records).await
    }

    async fn write_raw(&mut self, outputs: usize, change: &mut Change) -> Result<()> {
        match &mut self.tables.outputs[outputs].raw {
            Some(Raw::Direct(raw)) => raw.write(change, &mut self.records).await,
            Some(Raw::Transformed(input)) => {
                let written = self.transforming.write(input, change, &mut self.records).await;
                self.note_stage(written)
            }
            None => Ok(()),
        }
    }

    fn note_stage(&mut self, written: Staged<()>) -> Result<()> {
        written.map_err(|(stage, error)| {
            self.failed_in = stage;
            // A transform's stage without a class stands for making a topic, or asking the database.
            let is_of_stage = stage.name != Stage::transform("").name || !stage.class.is_empty();
            if is_of_stage { self.assignment.stage_fault(error) } else { error }
        })
    }

    async fn write_chunk(&mut self, chunk: &mut RereadChunk, source: &mut dyn Source) -> Result<()> {
        let version = chunk.id as usize;
        if !self.versions.admit_chunk(version, self.committer).await? {
            return Ok(());
        }
        for row in &chunk.rows {
            let outputs = self.tables.prepare(&row.table, &self.versions).await?;
            for route in self.tables.outputs[outputs].routes.iter_mut().filter(|route| route.version == version) {
                self.versions.write(route, row, &row.position.to_text(), &mut self.records, source)?;
            }
        }
        self.write_misfits().await?;
        self.versions.advance_backfill(version, chunk.rows.len(), chunk.cursor.take(), source.position());
        Ok(())
    }

    async fn write_message(&mut self, message: &Message) -> Result<()> {
        // A message's headers are bytes already, so only transforms have anything to do with it.
        if !self.assignment.configured.chain.is_empty() {
            let written = self.transforming.write_message(message, &mut self.records).await;
            return self.note_stage(written);
        }
        let destination = self.destination(&message.topic).await?;
        let (kept, records) = (self.records.len(), &mut self.records);
        message.headers.iter().for_each(|(name, value)| records.push_header(name.as_bytes(), value.as_deref()));
        let [key, value] = [&message.key, &message.value].map(|bytes| bytes.as_ref().map(|bytes| records.store(bytes)));
        destination.push(records, key, value).inspect_err(|_| records.truncate(kept)).map_err(Error::Record)?;
        records.set_tag(tags::MESSAGE);
        Ok(())
    }

    /// The record could not be made or was too large, so the letter of a change only tells which one it was.
    async fn dead_letter(&mut self, event: &Event, cause: &str) -> Result<()> {
        let position;
        let Stage { name: stage, class } = std::mem::replace(&mut self.failed_in, Stage::VALUE);
        let mut letter = Letter { stage, class, cause, ..Letter::default() };
        match event {
            Event::Change(change) | Event::RawRow(change) => {
                position = change.position.to_text();
                (letter.topic, letter.headers) = (&change.table.topic, vec![(POSITION_HEADER, Some(&position[..]))]);
            }
            Event::Message(message) => enclose(message, &mut letter),
            Event::Unreadable(message, _) => enclose(message, &mut letter),
            Event::Record(record) => letter.topic = &record.topic,
            _ => return Err(Error::Fatal(cause.to_owned())),
        }
        self.dead_letters.add(letter, self.committer, &mut self.records).await
    }

    async fn destination(&mut self, topic: &str) -> Result<Destination> {
        if let Some(known) = self.destinations.get(topic) {
            return Ok(known.clone());
        }
        let destination = Destination::prepare(topic, self.job.spec_of(topic), self.committer).await?;
        self.destinations.insert(destination.topic.clone(), destination.clone());
        Ok(destination)
    }
}
