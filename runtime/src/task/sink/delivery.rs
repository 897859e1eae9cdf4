//! Offers a batch to the sink until each record is delivered or dead-lettered, or one stops the task.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lockgate_connector::{Error, Result, Sink, SinkBatch, SinkRecord};
use lockgate_failpoints::failpoint;
use lockgate_log::{Offsets, Record, RecordBuffer, WriterOptions};

use super::input::Batch;
use super::offers::Offers;
use crate::config::SinkJob;
use crate::task::chain::Stage;
use crate::task::committer::{Committer, Parcel, task_writer_name};
use crate::task::dead_letters::{DeadLetters, Letter, MISFIT_STAGE};
use crate::task::host::Contained;
use crate::task::retries::BackOff;
use crate::task::stalls::Call;
use crate::task::task_state::NOTES;
use crate::task::{Assignment, LogResult};
use crate::worker::WriteWatch;

pub struct Delivery<'a> {
    assignment: &'a Assignment,
    job: &'a SinkJob,
    pub sink: Contained<dyn Sink>,
    dead_letters: DeadLetters<'a>,
    /// Opened for the first dead letter.
    committer: Option<Committer>,
}

fn offsets_after(records: &[SinkRecord]) -> Offsets {
    records.iter().map(|record| ((record.topic.original.clone(), record.partition), record.offset + 1)).collect()
}

pub fn located(record: &Record, cause: &str) -> String {
    format!("topic {}, partition {}, offset {}: {cause}", record.topic, record.partition, record.offset)
}

/// Settles the dead letters that earlier tasks have left open, and lets them write no more. The first task
/// does that for those that have no successor.
async fn fence_dead_letters(assignment: &Assignment) -> Result<()> {
    let Assignment { services, configured, share, contracts, .. } = assignment;
    let (log, policy) = (&*services.log, &configured.dead_letters);
    let has_letters = policy.takes_bad_records || contracts.iter().any(|contract| !contract.materialize());
    if !has_letters || log.watermarks(&policy.topic).await.for_task()?.is_empty() {
        return Ok(());
    }
    let mut tasks = if share.index == 0 { NOTES.tasks(log, &configured.name).await? } else { Vec::new() };
    tasks.retain(|task| *task >= share.count);
    tasks.push(share.index);
    for task in tasks {
        let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: configured.producer.clone() };
        log.writer(&task_writer_name(&configured.name, task), options).await.for_task()?;
    }
    Ok(())
}

impl<'a> Delivery<'a> {
    pub async fn open(assignment: &'a Assignment, job: &'a SinkJob) -> Result<Self> {
        let sink = super::open(assignment, job).await?;
        fence_dead_letters(assignment).await?;
        Ok(Self { assignment, job, sink, dead_letters: DeadLetters::new(assignment), committer: None })
    }

    pub async fn deliver(&mut self, batch: Batch) -> Result<()> {
        let Batch { originals, mut records, undecodable, misfits, offsets } = batch;
        for (original, misfit) in &misfits {
            let (cause, contract) = (&misfit.to_string(), Some(misfit.contract()));
            self.send(original, Letter { stage: MISFIT_STAGE, cause, contract, ..Letter::default() }).await?;
        }
        if let Some(first) = undecodable.first()
            && let Err(stop) = self.dead_letters.policy(&located(&originals[first.original], &first.cause))
        {
            records.truncate(first.original);
            let offsets = offsets_after(&records);
            self.write_all(records.into(), offsets, &originals.iter().collect::<Vec<_>>()).await?;
            return Err(stop);
        }
        let mut decoded = Vec::with_capacity(records.len());
        let mut undecodable = undecodable.iter().peekable();
        for (index, original) in originals.iter().enumerate() {
            match undecodable.next_if(|bad| bad.original == index) {
                Some(bad) => self.dead_letter(original, bad.stage, &bad.cause).await?,
                None => decoded.push(original),
            }
        }
        self.write_all(records.into(), offsets, &decoded).await
    }

    /// Each partition's records stay in order, so a slice's offsets pass nothing that is still pending.
    async fn write_all(&mut self, records: Arc<[SinkRecord]>, end: Offsets, originals: &[&Record]) -> Result<()> {
        if records.is_empty() && end.is_empty() {
            return Ok(());
        }
        let (count, mut offers) = (records.len(), Offers::new(records));
        let sends_messages = self.job.payload.is_some() && !self.job.connector.keeps_offsets();
        let mut back_off = BackOff::up_to(self.assignment.configured.errors.longest_delay);
        loop {
            let (offered, is_last) = (offers.slice(), offers.is_last_slice());
            let offsets = if is_last { end.clone() } else { offsets_after(&offered) };
            if let Some(committer) = &self.committer {
                committer.flush().await?;
            }
            failpoint!("sink.write.before");
            self.assignment.lease.check().await?;
            let watch = WriteWatch::begin(&self.assignment.lease, &self.assignment.configured, &offered);
            if watch.is_some() {
                failpoint!("sink.send.before");
            }
            let write = async { self.sink.write(SinkBatch { records: offered, offsets }).await?.await };
            let written = self.assignment.monitor.during(Call::Write, write).await;
            drop(watch);
            let is_done = is_last && written.as_ref().is_ok_and(Vec::is_empty);
            let taken = written.and_then(|undelivered| {
                failpoint!("sink.write.after");
                offers.take(undelivered)
            });
            let taken = match taken {
                // A new task would send the whole batch again, and a long one might never get through a rate limit.
                Err(Error::Transient(cause)) if sends_messages && offers.pending().len() < count => {
                    Box::pin(self.reopen(cause, &mut back_off)).await?;
                    continue;
                }
                taken => taken?,
            };
            self.assignment.monitor.set_waiting(None);
            self.assignment.monitor.records.fetch_add(taken.delivered as u64, Ordering::Relaxed);
            if is_done {
                return Ok(());
            }
            for (index, cause) in &taken.refused {
                self.dead_letter(originals[*index], Stage::PUT, cause).await?;
            }
        }
    }

    async fn reopen(&mut self, mut cause: String, back_off: &mut BackOff) -> Result<()> {
        let monitor = &self.assignment.monitor;
        self.sink.end();
        self.sink = loop {
            let delay = back_off.delay_after(Duration::ZERO, &cause);
            monitor.retries.fetch_add(1, Ordering::Relaxed);
            monitor.set_waiting(Some(cause));
            tokio::time::sleep(delay).await;
            match super::open(self.assignment, self.job).await {
                Err(Error::Transient(next)) => cause = next,
                opened => break opened?,
            }
        };
        Ok(())
    }

    async fn dead_letter(&mut self, original: &Record, stage: Stage, cause: &str) -> Result<()> {
        self.dead_letters.policy(&located(original, cause))?;
        let Stage { name: stage, class } = stage;
        self.send(original, Letter { stage, class, cause, value: original.value.as_deref(), ..Letter::default() }).await
    }

    /// Adds the place, the key and the headers of `original` to the letter.
    async fn send(&mut self, original: &Record, letter: Letter<'_>) -> Result<()> {
        let committer = match &mut self.committer {
            Some(committer) => committer,
            none => none.insert(Committer::open(self.assignment, None).await?.0),
        };
        let letter = Letter {
            topic: &original.topic,
            origin: Some((original.partition, original.offset)),
            timestamp_ms: Some(original.timestamp_ms).filter(|millis| *millis >= 0),
            key: original.key.as_deref(),
            headers: original.headers.iter().map(|(name, value)| (&name[..], value.as_deref())).collect(),
            ..letter
        };
        let mut records = RecordBuffer::default();
        self.dead_letters.add(letter, committer, &mut records).await?;
        committer.send(Parcel { records, more: true, ..Parcel::default() }).await
    }
}
