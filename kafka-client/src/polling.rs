//! A reader that costs next to nothing while its topics are quiet: it waits without a thread, and its
//! consumer fetches seldom.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::client::Detached;
use crate::common::blocking;
use crate::reader::{Consumer, Pace};
use crate::{Offsets, Reader, Record, Result};

/// Without a backlog for this long, a reader of several partitions calms down.
const CALM_AFTER: Duration = Duration::from_secs(10);
/// What a record counts for beside its key and value, as in the limits on the consumer's queue.
const RECORD_OVERHEAD: usize = 256;

pub struct KafkaReader {
    consumer: Detached<Mutex<Consumer>>,
    /// A poll of this weight shows that the consumer's queue may fill.
    backlog_bytes: usize,
    backlog_at: Instant,
}

impl KafkaReader {
    pub fn new(consumer: Consumer, buffer_bytes: usize) -> Self {
        Self { consumer: Detached::new(consumer.into()), backlog_bytes: buffer_bytes / 8, backlog_at: Instant::now() }
    }

    /// Whether a poll would not have to wait.
    pub fn has_more(&self) -> bool {
        !self.consumer.get().lock().is_idle()
    }

    fn pace(&self, consumer: &Consumer) -> Pace {
        if consumer.positions.len() > 1 && self.backlog_at.elapsed() < CALM_AFTER { Pace::Eager } else { Pace::Calm }
    }

    async fn take_ready(&mut self, pace: Pace) -> Result<Vec<Record>> {
        let consumer = Arc::clone(self.consumer.get());
        let records = blocking(move || {
            let mut consumer = consumer.lock();
            if consumer.pace != pace {
                // librdkafka's settings are fixed for a client's life.
                *consumer = consumer.again(pace)?;
            }
            consumer.poll(Duration::ZERO)
        })
        .await?;
        let length = |field: &Option<bytes::Bytes>| field.as_ref().map_or(0, |bytes| bytes.len());
        let weight = |record: &Record| length(&record.key) + length(&record.value) + RECORD_OVERHEAD;
        if records.iter().map(weight).sum::<usize>() >= self.backlog_bytes {
            self.backlog_at = Instant::now();
        }
        Ok(records)
    }
}

#[async_trait]
impl Reader for KafkaReader {
    async fn poll(&mut self, wait: Duration) -> Result<Vec<Record>> {
        let started = Instant::now();
        loop {
            let (pace, arrivals) = {
                let consumer = self.consumer.get().lock();
                let pace = self.pace(&consumer);
                (pace, (consumer.is_idle() && consumer.pace == pace).then(|| consumer.arrivals.clone()))
            };
            let Some(arrivals) = arrivals else {
                let records = self.take_ready(pace).await?;
                if !records.is_empty() || started.elapsed() >= wait {
                    return Ok(records);
                }
                continue;
            };
            if tokio::time::timeout(wait.saturating_sub(started.elapsed()), arrivals.notified()).await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    fn positions(&self) -> Offsets {
        self.consumer.get().lock().positions.clone()
    }
}
