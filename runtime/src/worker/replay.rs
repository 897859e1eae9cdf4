//! Mends what a late write has done to a target that cannot fence.
//!
//! A worker that was frozen may send a batch after its successor has written later records. It then has the leader
//! take the sink back to that batch, so that the later records are written again and the target ends the same.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{Error, SinkRecord};
use lockgate_log::Offsets;
use serde::{Deserialize, Serialize};

use super::cluster::Call;
use super::{Control, Lease, Refusal, Worker};
use crate::config::{Configured, Job};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Replay {
    sink: String,
    /// Where the batch began, by topic and partition.
    from: Vec<((Arc<str>, i32), i64)>,
}

/// It is held for as long as a write is under way.
pub struct WriteWatch {
    worker: Arc<Worker>,
    lease: Lease,
    sink: Arc<Configured>,
    records: Arc<[SinkRecord]>,
    /// No successor can have started before this.
    safe_until: Instant,
}

impl WriteWatch {
    /// `None` where no write can be late.
    pub fn begin(lease: &Lease, sink: &Arc<Configured>, records: &Arc<[SinkRecord]>) -> Option<Self> {
        let is_unfenced = matches!(&sink.job, Job::Sink(job) if !job.connector.keeps_offsets());
        let worker =
            lease.worker().ok().filter(|worker| worker.cluster.is_some() && is_unfenced && !records.is_empty())?;
        let (lease, sink, records) = (lease.clone(), sink.clone(), records.clone());
        Some(Self { safe_until: lease.expiry(&worker), worker, lease, sink, records })
    }
}

impl Drop for WriteWatch {
    fn drop(&mut self) {
        let ended = Instant::now();
        if ended < self.safe_until.max(self.lease.expiry(&self.worker)) {
            return;
        }
        // A partition's first record comes last, and so stays.
        let starts = self.records.iter().rev().map(|it| ((it.topic.original.clone(), it.partition), it.offset));
        let replay = Replay { sink: self.sink.name.clone(), from: Offsets::from_iter(starts).into_iter().collect() };
        let (worker, lease) = (self.worker.clone(), self.lease.clone());
        tokio::spawn(async move {
            while worker.catch_up().await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            if !lease.is_recalled() || ended < lease.expiry(&worker) {
                return;
            }
            tracing::warn!("a write of {} may have come after its successor's; having it go back", replay.sink);
            while let Err(Error::Transient(_)) = worker.delegate(Call::Replay(replay.clone())).await {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        });
    }
}

impl Control<'_> {
    pub(super) async fn replay(&mut self, Replay { sink, from }: Replay) -> Result<(), Refusal> {
        self.settle().await?;
        let catalog = self.worker.catalog();
        let Some(sink) = catalog.configured().find(|connector| connector.name == sink) else { return Ok(()) };
        self.stop_task(&sink.name).await?;
        let (log, topics) =
            (sink.view_of(&self.worker.services.log), from.iter().map(|((topic, _), _)| topic.to_string()));
        let committed = log.group_offsets(&sink.group, &Vec::from_iter(topics)).await?;
        let is_passed = |(place, start): &(_, i64)| committed.get(place).is_some_and(|offset| offset > start);
        self.confirm().await?;
        log.commit_group_offsets(&sink.group, &from.into_iter().filter(is_passed).collect()).await?;
        self.release().await
    }
}
