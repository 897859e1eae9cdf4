//! Runs a connector's task, and decides in one place what a fault leads to.

mod chain;
#[cfg(test)]
mod chain_tests;
mod committer;
mod dead_letters;
mod host;
#[cfg(test)]
mod isolation_tests;
mod progress;
#[cfg(test)]
mod queue_tests;
mod relay;
mod retries;
mod sink;
mod source;
mod stalls;
mod task_state;
mod used_topics;

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
pub use lockgate_connector::Share;
use lockgate_connector::{Error, Result};
use lockgate_log::Log;
use lockgate_registry::Registry;
use lockgate_transforms::Contract;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use committer::{task_writer_name, writer_name};
pub use host::{BUG, Hosted};
pub use sink::{
    Declined, Handlers, LayerReader, Received, forget_topic, group_of, note_as_placed, past_sinks, reset_group,
    topic_patterns,
};
pub use source::{
    Action, Coverage, Order, POSITION_HEADER, StoredOffset, Subject, VersionState, merged_offset, needs_of,
    needs_of_contracts, offset_key, task_offset_key, task_partition, tasks_with_offsets, topic_spec, version_id,
};
pub use used_topics::{reset_used_topics, used_topics};

use crate::config::{Configured, Job, scrub};
use progress::{Progress, Snapshot};
use retries::{BackOff, StageOutage};
use stalls::{Call, Stalls};

const BACKLOG_REFRESH: Duration = Duration::from_secs(5);
/// How long a stopping task may take to commit what it has.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// What all tasks of a worker share.
#[derive(Clone)]
pub struct Services {
    pub log: Arc<dyn Log>,
    pub registry: Arc<Registry>,
    pub handlers: Arc<Handlers>,
    /// One task's byte budget, which sets all its queues.
    pub buffer_bytes: usize,
    /// The most that one log transaction holds.
    pub transaction_bytes: usize,
}

/// All that one task needs.
#[derive(Clone)]
pub struct Assignment {
    pub services: Arc<Services>,
    pub configured: Arc<Configured>,
    pub share: Share,
    pub lease: crate::worker::Lease,
    /// The versions that a source publishes, or that a sink reads.
    pub contracts: Vec<Arc<Contract>>,
    pub monitor: Arc<Monitor>,
}

/// What a task tells about itself.
#[derive(Default)]
pub struct Monitor {
    condition: Mutex<Condition>,
    records: AtomicU64,
    dead_letters: AtomicU64,
    updates_left_out: AtomicU64,
    defaults_used: AtomicU64,
    retries: AtomicU64,
    progress: Arc<Progress>,
    destinations: relay::Destinations,
}

#[derive(Default, Clone, Serialize)]
pub struct Condition {
    /// Why the task stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<String>,
    #[serde(skip)]
    stalls: Stalls,
    #[serde(skip)]
    stage_outage: Option<StageOutage>,
    /// What piles up upstream since it stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    backlog: Option<String>,
    /// What is amiss while the task goes on: what its source reports, and why contract versions failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// They are reported among the others.
    #[serde(skip)]
    reread_warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub condition: Condition,
    records: u64,
    dead_letters: u64,
    updates_left_out: u64,
    defaults_used: u64,
    retries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    destinations: Vec<relay::DestinationReport>,
}

impl Monitor {
    pub fn report(&self) -> Report {
        let mut condition = self.condition().clone();
        condition.warnings.append(&mut condition.reread_warnings);
        let destinations = self.destinations.report(condition.trace.is_some());
        let for_destination = destinations.iter().find_map(|it| it.wait()).filter(|_| condition.trace.is_none());
        condition.waiting = condition.stalls.overdue().or(condition.waiting).or(for_destination);
        let texts = [&mut condition.waiting, &mut condition.backlog].into_iter().flatten();
        texts.chain(&mut condition.warnings).for_each(|text| *text = scrub(text));
        Report {
            lag_seconds: self.progress.lag_seconds(condition.trace.is_none() && condition.waiting.is_none()),
            snapshot: self.progress.snapshot(),
            retries: self.retries.load(Ordering::Relaxed),
            condition,
            destinations,
            records: self.records.load(Ordering::Relaxed),
            dead_letters: self.dead_letters.load(Ordering::Relaxed),
            updates_left_out: self.updates_left_out.load(Ordering::Relaxed),
            defaults_used: self.defaults_used.load(Ordering::Relaxed),
        }
    }

    fn condition(&self) -> std::sync::MutexGuard<'_, Condition> {
        self.condition.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_waiting(&self, reason: Option<String>) {
        self.condition().waiting = reason;
    }

    fn while_writing<T>(&self, write: impl FnOnce() -> lockgate_log::Result<T>) -> Result<T> {
        let _under_way = self.begin(Call::Log);
        write().for_task()
    }

    pub fn fail(&self, cause: String) {
        let mut condition = self.condition();
        (condition.trace, condition.waiting) = (Some(scrub(&cause)), None);
    }
}

pub struct Task {
    stop: CancellationToken,
    supervisor: host::Thread<()>,
}

impl Task {
    pub fn start(assignment: Assignment) -> Self {
        let stop = CancellationToken::new();
        let span = tracing::info_span!("task", connector = assignment.configured.name, task = assignment.share.index);
        Self { supervisor: host::spawn(supervise(assignment, stop.clone()).instrument(span)), stop }
    }

    /// A task that overstays is abandoned. Whatever it still writes is fenced by its successor.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(STOP_GRACE, self.supervisor.outcome()).await;
    }
}

async fn supervise(mut assignment: Assignment, stop: CancellationToken) {
    Arc::make_mut(&mut assignment.services).log = assignment.configured.view_of(&assignment.services.log);
    let mut back_off = BackOff::up_to(assignment.configured.errors.longest_delay);
    let cause = loop {
        let started = Instant::now();
        let attempt = async {
            match &assignment.configured.job {
                Job::Source(job) => source::run(&assignment, job, &stop).await,
                Job::Sink(job) => sink::run(&assignment, job, &stop).await,
            }
        };
        match AssertUnwindSafe(assignment.monitor.stepwise(Box::pin(attempt))).catch_unwind().await {
            Ok(Ok(())) => return,
            Ok(Err(Error::Transient(cause))) => {
                let delay = back_off.delay_after(started.elapsed(), &cause);
                assignment.monitor.retries.fetch_add(1, Ordering::Relaxed);
                assignment.monitor.set_waiting(Some(cause));
                if stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                    return;
                }
            }
            Ok(Err(Error::Fatal(cause) | Error::Record(cause))) => break cause,
            Err(_panic) => break BUG.to_owned(),
        }
    };
    tracing::error!("stopped: {cause}");
    assignment.monitor.fail(cause);
    if let Some(job) = assignment.configured.source() {
        let watch_backlog = async {
            loop {
                let note = job.connector.backlog().await.map(|backlog| backlog.note);
                assignment.monitor.condition().backlog = note;
                tokio::time::sleep(BACKLOG_REFRESH).await;
            }
        };
        stop.run_until_cancelled(watch_backlog).await;
    }
}

/// Lets `?` pass a fault of the log on as a task's fault of the same kind.
pub trait LogResult<T> {
    fn for_task(self) -> Result<T>;
}

impl<T> LogResult<T> for lockgate_log::Result<T> {
    fn for_task(self) -> Result<T> {
        self.map_err(|error| match error {
            lockgate_log::Error::Transient(cause) => Error::Transient(cause),
            lockgate_log::Error::Fatal(cause) => Error::Fatal(cause),
        })
    }
}
