//! The bare limits: what each system does for a client that has its messages ready or discards them, and that gives
//! the guarantees of the connector's defaults.

pub mod activemq;
pub mod outbox;
pub mod postgres;
pub mod rabbitmq;
pub mod webhook;

use std::future::ready;
use std::time::Instant;

use futures_util::{Stream, StreamExt};

use super::payload;
use crate::timing::Timing;

/// About what a sink gets at once from the embedded log, at this size.
const SINK_BATCH: usize = 2000;

/// The keys and payloads that the sinks get.
fn messages(count: u64) -> impl Iterator<Item = (String, String)> {
    (0..count).map(|number| (number.to_string(), payload(number)))
}

/// `work` tells how many messages it has moved, which must be `count`.
async fn timed(count: u64, work: impl Future<Output = u64>) -> Timing {
    let started = Instant::now();
    let moved = work.await;
    let timing = Timing::bare(count, started.elapsed());
    assert_eq!(moved, count, "a bare client has lost or repeated messages");
    timing
}

/// Runs `at_once` of the steps at a time, and adds up their counts.
async fn total<F: Future<Output = u64>>(steps: impl Stream<Item = F>, at_once: usize) -> u64 {
    steps.buffer_unordered(at_once).fold(0_u64, |sum, count| ready(sum + count)).await
}
