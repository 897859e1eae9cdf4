//! One source, from its opening to its end, and the way that its batches take: to the log, or through a relay.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Demand, Destination, Event, Result, Source, SourceContext};
use tokio_util::sync::CancellationToken;

use super::publisher::Publisher;
use super::raw_reads::RawReads;
use super::screening::Screening;
use super::signal_topic::SignalTopic;
use super::versions::Versions;
use super::{StoredOffset, needs_of};
use crate::config::{DestinationSpec, RelaySpec, SourceJob};
use crate::task::Assignment;
use crate::task::committer::Committer;
use crate::task::host::Contained;
use crate::task::relay::Relay;
use crate::task::stalls::Call;

/// A receipt only hands its acknowledgements to the source's connection, and nothing tells when they have left.
const LINGER: Duration = Duration::from_millis(200);

pub struct Reading<'a> {
    assignment: &'a Assignment,
    job: &'a SourceJob,
    /// Of an outbox.
    destination: Option<Destination>,
    /// It outlives the pump, so that the last receipts still reach its upstream.
    source: Option<Contained<dyn Source>>,
}

impl<'a> Reading<'a> {
    pub fn new(assignment: &'a Assignment, job: &'a SourceJob, destination: Option<Destination>) -> Self {
        Self { assignment, job, destination, source: None }
    }

    pub async fn log(&mut self, committer: &Committer, stored: StoredOffset, stop: &CancellationToken) -> Result<()> {
        tokio::select! {
            outcome = self.pump(committer, stored, None) => outcome,
            error = committer.failure() => Err(error),
            () = stop.cancelled() => Ok(()),
        }
    }

    pub async fn relay(
        &mut self,
        spec: &Arc<RelaySpec>,
        destinations: &[DestinationSpec],
        committer: &Committer,
        stored: StoredOffset,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (relay, inlet) = Relay::start(self.assignment, committer, spec, destinations);
        let pump = async move {
            let demand = inlet.opened().await;
            self.pump(&committer.view(Some(inlet)), stored, demand).await
        };
        relay.carry(Box::pin(pump), stop).await
    }

    /// Call it after the last receipt.
    pub async fn end(self) {
        // A queue that fills the log has no offset either, and would repeat what it was not acknowledged.
        if self.source.is_some() && (self.job.relay.is_some() || self.job.connector.shares_work()) {
            tokio::time::sleep(LINGER).await;
        }
    }

    async fn pump(
        &mut self,
        committer: &Committer,
        stored: StoredOffset,
        demand: Option<Arc<dyn Demand>>,
    ) -> Result<()> {
        let Self { assignment, job, .. } = *self;
        let mut versions = Versions::resume(assignment, committer, stored.progress()?).await?;
        let rereads = stored.rereads()?;
        let context = SourceContext {
            connector: assignment.configured.name.clone(),
            share: assignment.share,
            destination: self.destination.clone(),
            demand,
            offset: stored.source,
            needs: needs_of(job, &assignment.contracts),
            buffer_bytes: assignment.services.buffer_bytes / 4,
            recover: rereads.recover,
            tenure: committer.tenure(&assignment.configured.name),
        };
        let screening = Screening::open(assignment, job).await?;
        let mut signals = SignalTopic::open(assignment, job).await?;
        let source = assignment.monitor.during(Call::Open, job.connector.open(context)).await?;
        let source = &mut **self.source.insert(source.into());
        assignment.monitor.set_waiting(None);
        versions.request_backfills(source)?;
        let raw_reads = RawReads::resume(rereads, job.raw, &assignment.monitor, source)?;
        let mut publisher = Publisher::new(assignment, job, committer, versions, raw_reads, screening);
        publisher.sweep().await?;
        // That a deleted topic is to be filled must be stored before even an aborted record is in it.
        committer.flush().await?;
        let (progress, mut estimating) = (&assignment.monitor.progress, None);
        while let Some(mut batch) = source.poll().await? {
            if progress.count_snapshot(&batch.events) {
                estimating.replace(progress.estimate_snapshot(&job.connector, needs_of(job, &assignment.contracts)));
            }
            progress.follow(&mut batch);
            // Rows that a relay has delivered stay, so a restart must not take a later snapshot and miss their deletes.
            let is_barrier = job.relay.is_some() && matches!(batch.events.first(), Some(Event::SnapshotStarted));
            match &mut signals {
                Some(signals) => signals.publish_after(batch, &mut publisher, committer, source).await?,
                None => publisher.publish(batch, source).await?,
            }
            if is_barrier {
                committer.flush().await?;
            }
        }
        committer.flush().await
    }
}
