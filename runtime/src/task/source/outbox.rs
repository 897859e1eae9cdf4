//! Runs an outbox: a source and a relay for each destination, on a thread of their own, so that none delays another.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use lockgate_connector::{Destination, Error, Result};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Reading, StoredOffset};
use crate::config::{DestinationSpec, RelaySpec};
use crate::task::committer::Committer;
use crate::task::retries::BackOff;
use crate::task::{Assignment, host};

pub async fn run(
    assignment: &Assignment,
    relay: &Arc<RelaySpec>,
    committer: &Committer,
    stop: &CancellationToken,
) -> Result<()> {
    assignment.monitor.condition().trace = None;
    let start = |destination: &DestinationSpec| {
        let (assignment, relay, destination) = (assignment.clone(), relay.clone(), destination.clone());
        let (committer, stop) = (committer.view(None), stop.clone());
        let lane = async move { supervise(&assignment, &relay, &destination, &committer, &stop).await };
        host::spawn(lane.in_current_span()).outcome()
    };
    tokio::select! {
        ended = try_join_all(relay.destinations.iter().map(start).collect::<Vec<_>>()) => ended.map(drop),
        error = committer.failure() => Err(error),
    }
}

async fn supervise(
    assignment: &Assignment,
    relay: &Arc<RelaySpec>,
    spec: &DestinationSpec,
    committer: &Committer,
    stop: &CancellationToken,
) {
    let job = assignment.configured.source().expect("an outbox is a source");
    let monitor = assignment.monitor.destinations.of(relay, spec);
    monitor.sink.condition().trace = None;
    let all: Vec<_> = relay.destinations.iter().map(|destination| destination.name.clone()).collect();
    let mut back_off = BackOff::up_to(assignment.configured.errors.longest_delay);
    let cause = loop {
        let destination = Destination { name: spec.name.clone(), all: all.clone(), since_ms: spec.since_ms };
        let (started, mut reading) = (Instant::now(), Reading::new(assignment, job, Some(destination)));
        let relayed = reading.relay(relay, std::slice::from_ref(spec), committer, StoredOffset::default(), stop).await;
        // The receipts of what has arrived come before the source goes.
        let _ = committer.flush().await;
        reading.end().await;
        match relayed {
            Ok(()) => return,
            Err(Error::Transient(cause)) => {
                let delay = back_off.delay_after(started.elapsed(), &format!("destination {}: {cause}", spec.name));
                monitor.note_outage(cause);
                if stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                    return;
                }
            }
            Err(Error::Fatal(cause) | Error::Record(cause)) => break cause,
        }
    };
    tracing::error!("destination {} has stopped: {cause}", spec.name);
    let others = if all.len() > 1 { " (a destination that has not failed goes on)" } else { "" };
    assignment.monitor.fail(format!("destination {}{others}: {cause}", spec.name));
    monitor.sink.fail(cause);
}
