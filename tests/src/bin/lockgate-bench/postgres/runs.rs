//! Lockgate's runs.

use std::sync::Arc;

use lockgate_log::RecordBuffer;
use lockgate_tests::{Kafka, LogKind, Worker};
use serde_json::{Value, json};

use super::bare;
use super::workload::Workload;
use crate::timing::{Subject, Timing, delete_topics};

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

async fn records_of(worker: &Worker, connector: &str) -> u64 {
    worker.status(connector).await["tasks"][0]["records"].as_u64().unwrap_or(0)
}

pub struct Bench {
    pub kafka: Kafka,
    pub options: Vec<(String, String)>,
}

impl Bench {
    async fn worker(&self, log: LogKind) -> Worker {
        crate::new_worker(&self.kafka, log).await
    }

    async fn capture(
        &self,
        worker: &Worker,
        orders: &Workload,
        run: &str,
        phase: Phase,
        own: Value,
        topics: &[String],
    ) -> Timing {
        worker.create("source", orders.source_config(run, phase, own, &self.options)).await;
        let timing = Subject::of(worker).time_topics(&self.kafka, topics, orders.rows).await;
        worker.stop_connector("source").await;
        orders.end_run(run).await;
        timing
    }

    /// Leaves the topic in place.
    async fn raw(&self, worker: &Worker, orders: &Workload, phase: Phase) -> (Timing, [String; 1]) {
        let run = orders.new_run(phase).await;
        let topics = [raw_topic(&run)];
        self.kafka.create_topic(&topics[0], 1, &[]).await;
        (self.capture(worker, orders, &run, phase, json!({}), &topics).await, topics)
    }

    pub async fn to_kafka(&self, orders: &Workload, phase: Phase) -> Timing {
        let (timing, topics) = self.raw(&self.worker(LogKind::Kafka).await, orders, phase).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    /// With the options `own`, under which a run writes to `topic_of` its name.
    pub async fn stream_with(&self, orders: &Workload, own: Value, topic_of: fn(&str) -> String) -> Timing {
        let (worker, run) = (self.worker(LogKind::Kafka).await, orders.new_run(Phase::Stream).await);
        let topics = [topic_of(&run)];
        self.kafka.create_topic(&topics[0], 1, &[]).await;
        let timing = self.capture(&worker, orders, &run, Phase::Stream, own, &topics).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    /// Also returns its topics, and leaves them in place.
    pub async fn contracts(&self, orders: &Workload) -> (Timing, [String; 2]) {
        let (worker, run) = (self.worker(LogKind::Kafka).await, orders.new_run(Phase::Stream).await);
        for contract in orders.contracts(&run) {
            worker.put_contract(contract).await.expect(201);
        }
        let topics = [format!("{run}.v2"), format!("{run}.v3")];
        (self.capture(&worker, orders, &run, Phase::Stream, json!({"contracts": run}), &topics).await, topics)
    }

    pub async fn raw_records(&self, orders: &Workload) -> Arc<[RecordBuffer]> {
        let (_, topics) = self.raw(&self.worker(LogKind::Kafka).await, orders, Phase::Stream).await;
        bare::read_back(&self.kafka, &topics).await
    }

    pub async fn contract_records(&self, orders: &Workload) -> Arc<[RecordBuffer]> {
        bare::read_back(&self.kafka, &self.contracts(orders).await.1).await
    }

    /// A reader that discards, a producer that has its records ready, or both at once.
    pub async fn bare(&self, orders: &Workload, read: Option<Phase>, produce: Option<&Arc<[RecordBuffer]>>) -> Timing {
        bare::run(&self.kafka, orders, read, produce.cloned()).await
    }

    pub async fn to_embedded(&self, orders: &Workload, phase: Phase) -> Timing {
        let (worker, run) = (self.worker(LogKind::Embedded).await, orders.new_run(phase).await);
        worker.create("source", orders.source_config(&run, phase, json!({}), &self.options)).await;
        let count = async || records_of(&worker, "source").await;
        let timing = Subject::of(&worker).time(orders.rows, count, count).await;
        worker.stop_connector("source").await;
        orders.end_run(&run).await;
        let mut tail = lockgate_tests::lockgate();
        tail.args(["tail", &raw_topic(&run), "--from-start", "--to-end", "--url", worker.url()]);
        assert_eq!(lockgate_tests::run(tail).await.success().lines().count() as u64, orders.rows);
        timing
    }

    pub async fn sink(&self, orders: &Workload) -> Timing {
        let mut worker = self.worker(LogKind::Kafka).await;
        let (_, topics) = self.raw(&worker, orders, Phase::Snapshot).await;
        let target = orders.target().await;
        worker.restart().await;
        worker.create("sink", target.sink_config(json!({"topics": topics[0]}))).await;
        let count = async || records_of(&worker, "sink").await;
        let timing = Subject::of(&worker).time(orders.rows, count, count).await;
        let digest = "select count(*), sum(hashtext(orders::text)) from orders";
        assert_eq!(target.value(digest).await, orders.database.value(digest).await);
        drop(worker);
        delete_topics(&self.kafka, &topics).await;
        timing
    }
}
