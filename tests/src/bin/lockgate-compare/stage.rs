//! The servers, and a worker of each kind once it is needed.

use std::time::Duration;

use clap::ValueEnum;
use lockgate_tests::{ConnectOptions, Kafka, KafkaConnect, LIGHT_JVM, LogKind, Original, Rest, Worker, amend};
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::choice::Choice;

pub const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
/// A dump may take long to read.
const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Side {
    Original,
    Lockgate,
}

pub struct Stage {
    pub kafka: Kafka,
    options: Value,
    lockgate: OnceCell<Worker>,
    originals: [OnceCell<KafkaConnect>; 3],
}

impl Stage {
    pub async fn start(choice: &Choice) -> Self {
        eprintln!("starting Kafka");
        let options = choice.option.iter().cloned().collect();
        Self { kafka: Kafka::shared().await, options, lockgate: OnceCell::new(), originals: Default::default() }
    }

    /// `config` with the options from the command line.
    pub fn amended(&self, config: Value) -> Value {
        amend(config, self.options.clone())
    }

    pub async fn worker(&self, side: Side, original: Original) -> &Rest {
        match side {
            Side::Original => self.originals[original as usize].get_or_init(|| self.connect(original)).await,
            Side::Lockgate => self.lockgate().await,
        }
    }

    pub async fn lockgate(&self) -> &Worker {
        self.lockgate.get_or_init(|| Worker::start(LogKind::Kafka)).await
    }

    async fn connect(&self, original: Original) -> KafkaConnect {
        let properties = &[("offset.flush.interval.ms", "1000")];
        let avro = original == Original::DebeziumPostgres;
        KafkaConnect::start(&self.kafka, original, ConnectOptions { avro, jvm: LIGHT_JVM, properties }).await
    }
}

/// A connector on one side. Once it is refused or fails, nothing waits for it.
pub struct Connector<'a> {
    worker: &'a Rest,
    name: String,
    pub failure: Option<String>,
}

impl<'a> Connector<'a> {
    pub async fn create(worker: &'a Rest, config: Value) -> Self {
        let name = lockgate_tests::unique("connector");
        // Kafka Connect answers 409 while it rebalances.
        let put = async || Some(worker.put_connector(&name, config.clone()).await).filter(|reply| reply.status != 409);
        let reply = lockgate_tests::eventually("the worker to take a config", put).await;
        let failure = (reply.status != 201).then(|| format!("refused: {}", reply.body["message"]));
        Self { worker, name, failure }
    }

    pub async fn wait_until(&mut self, what: &str, mut done: impl AsyncFnMut(&Self) -> bool) {
        if self.failure.is_none() {
            let check = async || if done(self).await { Some(None) } else { self.trace().await.map(Some) };
            let waited = timeout(PATIENCE, lockgate_tests::eventually_within(2 * PATIENCE, what, check)).await;
            self.failure = waited.unwrap_or_else(|_| Some(format!("waited {PATIENCE:?} for {what}")));
        }
    }

    /// Without the frames of a Java stack.
    async fn trace(&self) -> Option<String> {
        let status = self.worker.status(&self.name).await;
        let failed = [&status["connector"], &status["tasks"][0]].into_iter().find(|part| part["state"] == "FAILED")?;
        let causes = failed["trace"].as_str().unwrap_or_default().lines().filter(|line| !line.starts_with('\t'));
        Some(causes.collect::<Vec<_>>().join(" "))
    }

    /// Of a sink that reads one partition.
    pub async fn next_offset(&self) -> i64 {
        let reply = self.worker.get(&format!("/connectors/{}/offsets", self.name)).await;
        reply.body["offsets"][0]["offset"]["kafka_offset"].as_i64().unwrap_or(0)
    }

    pub async fn delete(&self) {
        self.worker.delete(&format!("/connectors/{}", self.name)).await;
    }
}
