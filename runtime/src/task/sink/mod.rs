//! A sink task: reads and decodes the next batch while the sink writes the one before.
//!
//! Offsets move only past records that the sink confirmed, or whose dead letter is durable.

mod adoption;
mod continuity;
mod decoding;
mod delivery;
mod handlers;
mod input;
mod newer;
mod offers;
mod own_log;
mod payloads;
mod resend;
mod starts;
#[cfg(test)]
mod tests;
mod transforming;

use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::advice::RESET_ADVICE;
use lockgate_connector::{Result, Share, Sink, SinkContext};
use lockgate_failpoints::failpoint;
use lockgate_log::{Log, Offsets};
use lockgate_transforms::Contract;
use tokio_util::sync::CancellationToken;

use super::host::Contained;
use super::progress::Unfinished;
use super::stalls::Call;
use super::task_state::{MEMOS, NOTES};
use super::used_topics::TopicTracker;
use super::{Assignment, LogResult};
use crate::config::{Configured, Inside, SinkJob};
pub use adoption::note_as_placed;
pub use continuity::{forget_topic, past_sinks};
pub use decoding::LayerReader;
use delivery::Delivery;
use handlers::HandlerSink;
pub use handlers::{Declined, Handlers, Received};
use input::Input;
pub use offers::Offers;
use own_log::OwnLog;
pub use payloads::Payloads;
pub use resend::{Candidate, Plan as ResendPlan, Resender};
pub use transforming::Transforming;

/// How often a busy sink tells its consumer group where it stands.
const GROUP_COMMIT_INTERVAL: Duration = Duration::from_secs(1);

pub fn group_of(connector: &str) -> String {
    format!("connect-{connector}")
}

/// Regular expressions for all that a sink reads.
pub fn topic_patterns(job: &SinkJob, contracts: &[Arc<Contract>]) -> Vec<String> {
    let named = job.topics.iter().map(String::as_str).chain(contracts.iter().map(|contract| contract.read_topic()));
    named.map(regex::escape).chain(job.topics_regex.iter().map(|regex| regex.as_str().to_owned())).collect()
}

/// Has a stopped sink that follows its consumer group read from the start.
pub async fn reset_group(log: &dyn Log, sink: &Configured) -> Result<()> {
    log.delete_group_offsets(&sink.group).await.for_task()?;
    for task in NOTES.tasks(log, &sink.name).await? {
        log.put_state(&NOTES.key(&sink.name, task), None).await.for_task()?;
    }
    Ok(())
}

async fn context_of(log: &dyn Log, connector: &str, share: Share) -> Result<SinkContext> {
    let memos = MEMOS.load(log, connector).await?.into_values().collect();
    Ok(SinkContext { connector: connector.to_owned(), log_id: log.id().to_owned(), share, memos, origin: None })
}

pub async fn open(assignment: &Assignment, job: &SinkJob) -> Result<Contained<dyn Sink>> {
    let Assignment { services, configured, share, lease, monitor, .. } = assignment;
    // Opening fences every other task of this share, which may be a successor.
    lease.confirm().await?;
    let sink: Box<dyn Sink> = match job.inside.clone() {
        Some(Inside::Log { topic, creation }) => Box::new(OwnLog::open(assignment, topic, creation).await?),
        Some(Inside::Handler(name)) => Box::new(HandlerSink::open(&services.handlers, &name)?),
        None => {
            let context = context_of(&*services.log, &configured.name, *share).await?;
            let context = SinkContext { origin: job.origin.clone(), ..context };
            monitor.during(Call::Open, job.connector.open(context)).await?
        }
    };
    let sink = sink.into();
    lease.confirm().await.map(|()| sink)
}

/// Says whether the sink had a new one.
pub async fn save_memo(assignment: &Assignment, sink: &mut dyn Sink) -> Result<bool> {
    let Some(memo) = sink.take_memo() else { return Ok(false) };
    let key = MEMOS.key(&assignment.configured.name, assignment.share.index);
    assignment.lease.save(&key, &memo).await.map(|()| true)
}

pub async fn run(assignment: &Assignment, job: &SinkJob, stop: &CancellationToken) -> Result<()> {
    let log = &assignment.services.log;
    let group = assignment.configured.group.clone();
    let mut uncommitted = Offsets::new();
    let pump = async {
        let mut delivery = Delivery::open(assignment, job).await?;
        let mut stored = delivery.sink.stored_offsets();
        if let Some(stored) = &mut stored {
            adoption::adopt_group(assignment, job, &mut delivery, stored).await?;
        }
        let reset_advice = delivery.sink.reset_advice().unwrap_or_else(|| RESET_ADVICE.to_owned());
        let mut input = Input::open(assignment, job, stored.clone(), reset_advice).await?;
        let used_topics = TopicTracker::start(assignment);
        let mut committed_at = Instant::now();
        let mut batch = input.next().await?;
        // The log takes no offsets for a topic that is gone.
        uncommitted
            .extend(stored.into_iter().flatten().filter(|((topic, partition), _)| input.reads(topic, *partition)));
        loop {
            input.admit(&batch).await?;
            let (idle, offsets) = (batch.originals.is_empty(), batch.offsets.clone());
            used_topics.note(offsets.iter().filter(|(_, next)| !idle && **next > 0).map(|((topic, _), _)| topic));
            let oldest_ms = batch.originals.iter().map(|record| record.timestamp_ms).filter(|ms| *ms > 0).min();
            let unfinished = oldest_ms.map(|oldest_ms| assignment.monitor.progress.begin(oldest_ms));
            let deliver = async { delivery.deliver(batch).await.map(|()| unfinished.map(Unfinished::finish)) };
            let (delivered, next) = tokio::join!(deliver, input.next());
            delivered?;
            if stop.is_cancelled() {
                return Ok(());
            }
            assignment.monitor.set_waiting(None);
            let had_memo = save_memo(assignment, &mut *delivery.sink).await?;
            uncommitted.extend(offsets);
            let is_due =
                delivery.sink.minds_replay() || had_memo || idle || committed_at.elapsed() >= GROUP_COMMIT_INTERVAL;
            if !uncommitted.is_empty() && is_due {
                failpoint!("group.commit.before");
                assignment.lease.check().await?;
                log.commit_group_offsets(&group, &uncommitted).await.for_task()?;
                failpoint!("group.commit.after");
                (uncommitted, committed_at) = (Offsets::new(), Instant::now());
            }
            batch = next?;
        }
    };
    let outcome = stop.run_until_cancelled(pump).await.unwrap_or(Ok(()));
    // A task that was frozen, or whose sink has blocked, ends here: its offsets may have moved or been reset since.
    if uncommitted.is_empty() || !assignment.lease.may_wind_up().await {
        return outcome;
    }
    outcome.and(log.commit_group_offsets(&group, &uncommitted).await.for_task())
}
