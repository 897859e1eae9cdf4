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
mod monitor;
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

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
pub use lockgate_connector::Share;
use lockgate_connector::{Error, Result};
use lockgate_log::Log;
use lockgate_registry::Registry;
use lockgate_transforms::Contract;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use committer::{task_writer_name, writer_name};
pub use dead_letters::{CONTEXT_PREFIX, CONTRACT_HEADER, MISFIT_STAGE};
pub use host::{BUG, Hosted, apart};
pub use monitor::{Monitor, Report};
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

use crate::config::{Configured, Job};
use retries::BackOff;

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
