//! The clock: it runs from the first record that is written to the last that is committed, so that
//! start-up counts for nobody.

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use lockgate_tests::{Kafka, Process, Rest, Worker, eventually};
use rdkafka::Message;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
const HEALTH_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_RUN: Duration = Duration::from_secs(1800);

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub rows_per_second: f64,
    pub cpu_us_per_row: Option<f64>,
    pub peak_megabytes: Option<f64>,
}

impl Timing {
    pub fn bare(rows: u64, elapsed: Duration) -> Self {
        Self { rows_per_second: rows as f64 / elapsed.as_secs_f64(), cpu_us_per_row: None, peak_megabytes: None }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.0} a second", self.rows_per_second)?;
        self.cpu_us_per_row
            .zip(self.peak_megabytes)
            .map_or(Ok(()), |(cpu, peak)| write!(out, ", {cpu:.2} µs, {peak:.0} MB"))
    }
}

/// The worker under test.
pub struct Subject<'a> {
    pub rest: &'a Rest,
    pub process: &'a Process,
}

impl<'a> Subject<'a> {
    pub fn of(worker: &'a Worker) -> Self {
        Self { rest: worker, process: worker.process() }
    }

    /// Times a run that has been started. `written` counts rows until the clock starts, and `committed` after.
    pub async fn time(
        &self,
        rows: u64,
        mut written: impl AsyncFnMut() -> u64,
        committed: impl AsyncFnMut() -> u64,
    ) -> Timing {
        let first = self.wait_for(1, &mut written).await;
        assert!(first < rows, "the run was over before the clock started; give it more to move");
        let (started, cpu_before) = (Instant::now(), self.process.cpu_time());
        self.wait_for(rows, committed).await;
        let cpu = self.process.cpu_time() - cpu_before;
        Timing {
            cpu_us_per_row: Some(cpu.as_secs_f64() * 1e6 / (rows - first) as f64),
            peak_megabytes: Some(self.process.peak_memory() as f64 / 1e6),
            ..Timing::bare(rows - first, started.elapsed())
        }
    }

    async fn wait_for(&self, rows: u64, mut count: impl AsyncFnMut() -> u64) -> u64 {
        let (started, mut checked) = (Instant::now(), Instant::now());
        loop {
            let counted = count().await;
            if counted >= rows {
                return counted;
            }
            if checked.elapsed() > HEALTH_INTERVAL {
                assert!(started.elapsed() < LONGEST_RUN, "stuck at {counted} of {rows} rows");
                self.rest.assert_no_task_failed().await;
                checked = Instant::now();
            }
            tokio::time::sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// By the count in a connector's status.
    pub async fn time_task(&self, connector: &str, rows: u64) -> Timing {
        let count = async || self.rest.status(connector).await["tasks"][0]["records"].as_u64().unwrap_or(0);
        self.time(rows, count, count).await
    }

    /// Times a run that is known only to have begun, and to have ended.
    pub async fn time_span(
        &self,
        rows: u64,
        mut has_begun: impl AsyncFnMut() -> bool,
        mut has_ended: impl AsyncFnMut() -> bool,
    ) -> Timing {
        self.time(rows, async || has_begun().await.into(), async || rows * u64::from(has_ended().await)).await
    }

    /// Times a run into one-partition topics, then counts their records as a `read_committed` consumer.
    pub async fn time_topics(&self, kafka: &Kafka, topics: &[String], rows: u64) -> Timing {
        // Offsets also count transaction markers: two a second, which can stop the clock that many rows early.
        let end = |isolation| {
            let end = end_of(kafka, &topics[0], isolation);
            async move || end()
        };
        let timing = self.time(rows, end("read_uncommitted"), end("read_committed")).await;
        for topic in topics {
            self.check_topic(kafka, topic, rows).await;
        }
        timing
    }

    /// Waits until a topic has exactly one record for each of `rows` keys. A record without a key counts by its value.
    pub async fn check_topic(&self, kafka: &Kafka, topic: &str, rows: u64) {
        let whole = async || {
            let hasher = RandomState::new();
            let note = move |keys: &mut HashSet<u64>, message: &BorrowedMessage<'_>| {
                let key = message.key().or(message.payload());
                assert!(keys.insert(hasher.hash_one(key)), "{} repeats a key", message.topic());
            };
            let count = kafka.fold_committed(topic, HashSet::new(), note).await.len() as u64;
            assert!(count <= rows, "{topic} has {count} records for {rows} rows");
            count == rows
        };
        self.rest.eventually("one record for each row", whole).await;
    }
}

/// Asks for the end of a topic's first partition.
pub fn end_of(kafka: &Kafka, topic: &str, isolation: &str) -> impl Fn() -> u64 + use<> {
    let consumer: BaseConsumer = kafka.client_config().set("isolation.level", isolation).create().expect("a consumer");
    let topic = topic.to_owned();
    move || consumer.fetch_watermarks(&topic, 0, LONGEST_RUN).map_or(0, |(_, end)| end as u64)
}

/// Freezes a relay's destination once it has a first record. Gives the worker's peak in MB halfway, and at the end.
pub async fn peaks_in_a_stall(worker: &Worker, relay: &str, destination: &Process, length: Duration) -> [u64; 2] {
    let has_begun = async || worker.status(relay).await["tasks"][0]["destinations"][0]["delivered"].as_u64() > Some(0);
    worker.eventually("a first record", has_begun).await;
    destination.signal(libc::SIGSTOP);
    let mut peaks = [0; 2];
    for peak in &mut peaks {
        tokio::time::sleep(length / 2).await;
        *peak = worker.process().peak_memory() / 1_000_000;
    }
    destination.signal(libc::SIGCONT);
    peaks
}

/// Each with one partition.
pub async fn create_topics(kafka: &Kafka, topics: &[String]) {
    let new: Vec<_> = topics.iter().map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1))).collect();
    let created = kafka.admin().create_topics(&new, &AdminOptions::new()).await.expect("the broker answers");
    assert!(created.iter().all(Result::is_ok), "{created:?}");
    let consumer: BaseConsumer = kafka.client_config().create().expect("a consumer");
    for topic in topics {
        eventually("a new topic to be served", async || consumer.fetch_watermarks(topic, 0, LONGEST_RUN)).await;
    }
}

pub async fn delete_topics(kafka: &Kafka, topics: &[String]) {
    let names: Vec<&str> = topics.iter().map(String::as_str).collect();
    kafka.admin().delete_topics(&names, &AdminOptions::new()).await.expect("the broker answers");
}
