//! Lockgate's runs.

use std::sync::Arc;

use lockgate_log::RecordBuffer;
use lockgate_tests::{Kafka, LogKind, Worker};
use serde_json::{Value, json};

use super::bare;
use super::shapes::ROWS_A_TURN;
use super::workload::Workload;
use crate::producer;
use crate::timing::{Subject, Timing, create_topics, delete_topics};

const BROKER_WARM_UPS: usize = 5;
const MARKS: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Stream,
    Snapshot,
}

impl Phase {
    pub fn title(self) -> &'static str {
        match self {
            Self::Stream => "Streaming a backlog into Kafka",
            Self::Snapshot => "Snapshot into Kafka",
        }
    }

    pub fn bare_reader(self) -> &'static str {
        match self {
            Self::Stream => "Paced reader",
            Self::Snapshot => "COPY",
        }
    }
}

pub fn raw_topic(run: &str) -> String {
    format!("{run}.public.orders")
}

pub struct Bench {
    pub kafka: Kafka,
    pub options: Vec<(String, String)>,
}

impl Bench {
    pub async fn worker(&self, log: LogKind) -> Worker {
        crate::new_worker(&self.kafka, log).await
    }

    /// With the options `own`, under which a run writes its orders to `topic_of` its name. Leaves its topics in place.
    async fn capture(
        &self,
        worker: &Worker,
        orders: &Workload,
        phase: Phase,
        own: Value,
        topic_of: fn(&str) -> String,
    ) -> (Timing, Vec<String>) {
        let run = orders.new_run(phase).await;
        let topics = orders.topics(&self.kafka, &run, topic_of(&run)).await;
        worker.create("source", orders.source_config(&run, phase, own, &self.options)).await;
        let timing = orders.time_topics(&Subject::of(worker), &self.kafka, &topics).await;
        worker.stop_connector("source").await;
        orders.end_run(&run).await;
        (timing, topics)
    }

    async fn timed(&self, orders: &Workload, phase: Phase, own: Value, topic_of: fn(&str) -> String) -> Timing {
        let (timing, topics) = self.capture(&self.worker(LogKind::Kafka).await, orders, phase, own, topic_of).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    pub async fn to_kafka(&self, orders: &Workload, phase: Phase) -> Timing {
        self.timed(orders, phase, json!({}), raw_topic).await
    }

    pub async fn stream_with(&self, orders: &Workload, own: Value, topic_of: fn(&str) -> String) -> Timing {
        self.timed(orders, Phase::Stream, own, topic_of).await
    }

    /// With the two kinds of version in turn. Also returns its topics, and leaves them in place.
    async fn publish(&self, orders: &Workload, versions: usize) -> (Timing, Vec<String>) {
        let (worker, run) = (self.worker(LogKind::Kafka).await, orders.new_run(Phase::Stream).await);
        let mut topics = Vec::new();
        for (version, mut contract) in (1..=versions).zip(orders.contracts(&run).into_iter().cycle()) {
            contract["version"] = version.into();
            worker.put_contract(contract).await.expect(201);
            topics.push(format!("{run}.v{version}"));
        }
        worker
            .create("source", orders.source_config(&run, Phase::Stream, json!({"contracts": run}), &self.options))
            .await;
        let timing = Subject::of(&worker).time_topics(&self.kafka, &topics, orders.rows).await;
        worker.stop_connector("source").await;
        orders.end_run(&run).await;
        (timing, topics)
    }

    pub async fn contracts(&self, orders: &Workload, versions: usize) -> Timing {
        let (timing, topics) = self.publish(orders, versions).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    pub async fn raw_records(&self, orders: &Workload) -> Arc<[RecordBuffer]> {
        let worker = self.worker(LogKind::Kafka).await;
        let (_, topics) = self.capture(&worker, orders, Phase::Stream, json!({}), raw_topic).await;
        let turn = if orders.script.has_many_tables() { ROWS_A_TURN as usize } else { producer::LONG_TURN };
        producer::read_back(&self.kafka, &topics[..orders.script.tables.len()], turn).await
    }

    /// Returns the [`Self::raw_records`] that it does that with.
    pub async fn warm_broker_up(&self, orders: &Workload) -> Arc<[RecordBuffer]> {
        eprintln!("warming the broker up");
        let records = self.raw_records(orders).await;
        for _ in 0..BROKER_WARM_UPS {
            self.bare(orders, None, Some(&records)).await;
        }
        records
    }

    pub async fn contract_records(&self, orders: &Workload) -> Arc<[RecordBuffer]> {
        producer::read_back(&self.kafka, &self.publish(orders, 2).await.1, producer::LONG_TURN).await
    }

    /// A reader that discards, a producer that has its records ready, or both at once.
    pub async fn bare(&self, orders: &Workload, read: Option<Phase>, produce: Option<&Arc<[RecordBuffer]>>) -> Timing {
        bare::run(&self.kafka, orders, read, produce.cloned()).await
    }

    /// The reader and the producer, into topics that last only for the run: so many would slow the others' runs.
    pub async fn bare_into_many_topics(&self, orders: &Workload, records: &Arc<[RecordBuffer]>) -> Timing {
        let topics: Vec<String> = records[0].topics().iter().map(ToString::to_string).collect();
        create_topics(&self.kafka, &topics).await;
        let timing = self.bare(orders, Some(Phase::Stream), Some(records)).await;
        assert_eq!(self.kafka.fold_topics(&topics, 0_u64, |count, _| *count += 1).await, orders.rows);
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    pub async fn to_embedded(&self, orders: &Workload, phase: Phase) -> Timing {
        let (worker, run) = (self.worker(LogKind::Embedded).await, orders.new_run(phase).await);
        worker.create("source", orders.source_config(&run, phase, json!({}), &self.options)).await;
        let timing = Subject::of(&worker).time_task("source", orders.rows + MARKS).await;
        worker.stop_connector("source").await;
        orders.end_run(&run).await;
        let mut tail = lockgate_tests::lockgate();
        tail.args(["tail", &raw_topic(&run), "--from-start", "--to-end", "--url", worker.url()]);
        assert_eq!(lockgate_tests::run(tail).await.success().lines().count() as u64, orders.rows);
        timing
    }

    pub async fn sink(&self, orders: &Workload) -> Timing {
        let mut worker = self.worker(LogKind::Kafka).await;
        let (_, topics) = self.capture(&worker, orders, Phase::Snapshot, json!({}), raw_topic).await;
        let target = orders.target().await;
        worker.restart().await;
        worker.create("sink", target.sink_config(json!({"topics": topics[0]}))).await;
        let timing = Subject::of(&worker).time_task("sink", orders.rows).await;
        orders.check(&target).await;
        drop(worker);
        delete_topics(&self.kafka, &topics).await;
        timing
    }
}
