//! Debezium's runs.

use lockgate_tests::{Kafka, Original, amend};
use serde_json::{Value, json};

use super::runs::{Phase, raw_topic};
use super::workload::Workload;
use crate::peer::{Peer, debezium_tuning};
use crate::timing::{Timing, delete_topics};

pub struct Debezium {
    peer: Peer,
    kafka: Kafka,
    options: Vec<(String, String)>,
}

impl Debezium {
    pub async fn start(kafka: &Kafka, options: &[(String, String)]) -> Self {
        Self {
            peer: Peer::start(kafka, Original::DebeziumPostgres).await,
            kafka: kafka.clone(),
            options: options.to_vec(),
        }
    }

    pub async fn run(&self, orders: &Workload, phase: Phase) -> Timing {
        self.run_with(orders, phase, json!({}), raw_topic).await
    }

    /// With the options `own`, under which a run writes to `topic_of` its name.
    pub async fn run_with(&self, orders: &Workload, phase: Phase, own: Value, topic_of: fn(&str) -> String) -> Timing {
        let run = orders.new_run(phase).await;
        let topics = orders.topics(&self.kafka, &run, topic_of(&run)).await;
        let tuning = amend(debezium_tuning(8192), json!({"snapshot.fetch.size": "10240"}));
        let config = orders.source_config(&run, phase, amend(tuning, own), &self.options);
        let timing = self.peer.run(config, async |it| orders.time_topics(&it, &self.kafka, &topics).await).await;
        orders.end_run(&run).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }
}
