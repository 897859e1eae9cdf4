//! Collects the lanes' verdicts, parcel by parcel, and hands the committer what is left to do: the dead letters,
//! the offset and the receipt. A parcel with only a receipt costs no write to the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lockgate_connector::{Outcome, Result};
use lockgate_log::{Record, RecordBuffer};
use lockgate_messaging::names;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::demand::Port;
use super::lane::{Lane, Verdict};
use super::load::Load;
use super::{Halt, tags};
use crate::config::scrub;
use crate::task::Assignment;
use crate::task::chain::Stage;
use crate::task::committer::{Committer, Parcel};
use crate::task::dead_letters::{DeadLetters, Letter};

/// On a dead letter: the destination that has refused it.
const DESTINATION_HEADER: &[u8] = b"lockgate.destination";
/// A letter that kept its message's expiry would be dropped by its sink or its broker.
const FORMER_EXPIRY_HEADER: &str = "lockgate.original.expires.ms";

pub struct Awaited {
    /// Without its records.
    pub parcel: Parcel,
    pub load: Arc<Load>,
    pub verdicts: Vec<(Arc<Port>, oneshot::Receiver<Verdict>)>,
    pub _room: OwnedSemaphorePermit,
}

pub struct Settling<'a> {
    assignment: &'a Assignment,
    committer: &'a Committer,
    is_outbox: bool,
    inbox: mpsc::UnboundedReceiver<Awaited>,
    dead_letters: DeadLetters<'a>,
    /// In place of the dead-letter topic.
    letter_lane: Option<Lane>,
    halt: Arc<Halt>,
}

impl<'a> Settling<'a> {
    pub fn new(
        assignment: &'a Assignment,
        committer: &'a Committer,
        is_outbox: bool,
        inbox: mpsc::UnboundedReceiver<Awaited>,
        letter_lane: Option<Lane>,
        halt: Arc<Halt>,
    ) -> Self {
        Self { assignment, committer, is_outbox, inbox, dead_letters: DeadLetters::new(assignment), letter_lane, halt }
    }

    /// Ends once the inlet is gone and all that it took is settled.
    pub async fn run(mut self) -> Result<()> {
        let committer = self.committer;
        let settle_all = async {
            while let Some(awaited) = self.inbox.recv().await {
                self.settle(awaited).await?;
            }
            Ok(())
        };
        tokio::select! {
            settled = settle_all => settled,
            error = committer.failure() => Err(error),
        }
    }

    async fn settle(&mut self, Awaited { mut parcel, load, verdicts, _room }: Awaited) -> Result<()> {
        let (mut refused, mut unsent) = (Vec::new(), Vec::new());
        for (port, verdict) in verdicts {
            let Ok(verdict) = verdict.await else { return Err(self.halt.cause().await) };
            refused.extend(verdict.refused.into_iter().map(|refusal| (port.clone(), refusal)));
            unsent.extend(verdict.unsent);
        }
        let (stops, noted) = (!unsent.is_empty() && !self.is_outbox, parcel.tally.undelivered.len());
        unsent.iter().for_each(|record| parcel.tally.note(*record, Outcome::Retry));
        refused.iter().for_each(|(_, (record, _, cause))| parcel.tally.note(*record, Outcome::Refused(scrub(cause))));
        if stops {
            // No letter is written, so what was refused must come again too.
            parcel.tally.undelivered.iter_mut().for_each(|(_, outcome)| *outcome = Outcome::Retry);
            // An offset stands for its whole batch, and so may the receipt of a source that has one.
            if parcel.source_offset.is_none() {
                self.committer.send(Parcel { tally: parcel.tally, ..Parcel::default() }).await?;
            }
            return Err(self.halt.cause().await);
        }
        let own_letters = load.tags.iter().filter(|tag| **tag == tags::DEAD_LETTER).count();
        let left_out = own_letters + parcel.tally.undelivered.len() - noted;
        self.assignment.monitor.records.fetch_add(load.tags.len().saturating_sub(left_out) as u64, Ordering::Relaxed);
        if self.is_outbox {
            parcel.source_offset = None;
        } else if left_out > 0 {
            let letters = load.records.iter().zip(&load.tags).filter(|(_, tag)| **tag == tags::DEAD_LETTER);
            letters.for_each(|(letter, _)| copy(letter, &mut parcel.records));
            for (port, (record, stage, cause)) in &refused {
                let letter = letter(&load.records[*record], &port.spec.name, *stage, cause);
                self.dead_letters.add(letter, self.committer, &mut parcel.records).await?;
            }
            self.divert(&mut parcel.records).await?;
        }
        // Only what is written to the log gains by waiting for the next parcel. A queue would lack its credit meanwhile.
        parcel.more &= parcel.source_offset.is_some();
        self.committer.send(parcel).await
    }

    /// Takes `letters` to the dead-letter destination, if there is one.
    async fn divert(&self, letters: &mut RecordBuffer) -> Result<()> {
        let Some(lane) = &self.letter_lane else { return Ok(()) };
        let mut load = Load::new(std::mem::take(letters), Vec::new());
        load.tags.fill(tags::MESSAGE);
        let headers = load.records.iter_mut().flat_map(|letter| &mut letter.headers);
        headers.filter(|(name, _)| *name == names::EXPIRES).for_each(|(name, _)| *name = FORMER_EXPIRY_HEADER.into());
        match lane.send(Arc::new(load)).await {
            Ok(verdict) if verdict.unsent.is_empty() => Ok(()),
            _ => Err(self.halt.cause().await),
        }
    }
}

fn letter<'a>(record: &'a Record, destination: &'a str, stage: Stage, cause: &'a str) -> Letter<'a> {
    let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
    Letter {
        topic: &record.topic,
        timestamp_ms: Some(record.timestamp_ms),
        stage: stage.name,
        class: stage.class,
        cause,
        key: record.key.as_deref(),
        value: record.value.as_deref(),
        headers: headers.chain([(DESTINATION_HEADER, Some(destination.as_bytes()))]).collect(),
        ..Letter::default()
    }
}

fn copy(record: &Record, records: &mut RecordBuffer) {
    record.headers.iter().for_each(|(name, value)| records.push_header(name, value.as_deref()));
    let [key, value] = [&record.key, &record.value].map(|bytes| bytes.as_ref().map(|bytes| records.store(bytes)));
    records.push(&record.topic, None, key, value);
}
