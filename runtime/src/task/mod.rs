//! Runs a connector's task, and decides in one place what a fault leads to.

mod chain;
#[cfg(test)]
mod chain_tests;
mod committer;
mod dead_letters;
mod host;
#[cfg(test)]
mod isolation_tests;
mod link;
mod progress;
#[cfg(test)]
mod queue_tests;
mod relay;
mod retries;
mod seen;
mod sink;
mod source;
mod stalls;
mod task_state;
mod used_topics;

use std::num::NonZeroU64;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
pub use lockgate_connector::Share;
use lockgate_connector::{Error, Result};
use lockgate_log::Log;
use lockgate_registry::Registry;
use lockgate_transforms::Contract;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use committer::{task_writer_name, writer_name};
pub use dead_letters::{CONTEXT_PREFIX, CONTRACT_HEADER, MISFIT_STAGE};
pub use host::{BUG, Hosted, apart};
pub use seen::ids_topic;
pub use sink::{
    Candidate, Declined, Handlers, LayerReader, Received, ResendPlan, Resender, forget_topic, group_of, note_as_placed,
    past_sinks, reset_group, topic_patterns,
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
    /// Copies that a link has not passed on.
    left_out: AtomicU64,
    duplicates: AtomicU64,
    /// Of a two-way link's way back.
    back: OnceLock<Arc<Monitor>>,
}

#[derive(Default, Clone, Serialize, utoipa::ToSchema)]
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

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = TaskReport)]
pub struct Report {
    #[serde(flatten)]
    pub condition: Condition,
    #[schema(required = false)]
    records: u64,
    #[schema(required = false)]
    dead_letters: u64,
    #[schema(required = false)]
    updates_left_out: u64,
    #[schema(required = false)]
    defaults_used: u64,
    #[schema(required = false)]
    retries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    destinations: Vec<relay::DestinationReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    left_out: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    duplicates: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    back: Option<Box<Report>>,
}

impl Monitor {
    pub fn report(&self) -> Report {
        let mut condition = self.condition().clone();
        condition.warnings.append(&mut condition.reread_warnings);
        let destinations = self.destinations.report(condition.trace.is_some());
        let for_destination = destinations.iter().find_map(|it| it.wait()).filter(|_| condition.trace.is_none());
        condition.waiting = condition.stalls.overdue().or(condition.waiting).or(for_destination);
        let back = self.back.get().map(|back| Box::new(back.report()));
        if let Some(back) = &back {
            let of_back = |text: &Option<String>| text.as_ref().map(|text| format!("the way back: {text}"));
            condition.trace = condition.trace.or(of_back(&back.condition.trace));
            condition.waiting = condition.waiting.or(of_back(&back.condition.waiting));
        }
        let texts = [&mut condition.waiting, &mut condition.backlog].into_iter().flatten();
        texts.chain(&mut condition.warnings).for_each(|text| *text = scrub(text));
        Report {
            lag_seconds: self.progress.lag_seconds(condition.trace.is_none() && condition.waiting.is_none()),
            snapshot: self.progress.snapshot(),
            retries: self.retries.load(Ordering::Relaxed),
            condition,
            destinations,
            back,
            left_out: NonZeroU64::new(self.left_out.load(Ordering::Relaxed)),
            duplicates: NonZeroU64::new(self.duplicates.load(Ordering::Relaxed)),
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
    /// The second is that of a two-way link's way back, so that neither way waits for the other.
    supervisors: Vec<host::Thread<()>>,
}

impl Task {
    pub fn start(assignment: Assignment) -> Self {
        let stop = CancellationToken::new();
        let back = assignment.configured.back.clone().filter(|back| assignment.share.index < back.tasks);
        let back = back.map(|configured| Assignment {
            share: Share { count: assignment.share.count.min(configured.tasks), ..assignment.share },
            monitor: assignment.monitor.back.get_or_init(Arc::default).clone(),
            configured,
            ..assignment.clone()
        });
        let start = |way: Assignment| {
            let span = tracing::info_span!("task", connector = way.configured.name, task = way.share.index);
            host::spawn(supervise(way, stop.clone()).instrument(span))
        };
        Self { supervisors: [assignment].into_iter().chain(back).map(start).collect(), stop }
    }

    /// A task that overstays is abandoned. Whatever it still writes is fenced by its successor.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ =
            tokio::time::timeout(STOP_GRACE, join_all(self.supervisors.into_iter().map(host::Thread::outcome))).await;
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
