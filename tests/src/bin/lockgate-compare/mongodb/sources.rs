//! Runs all sources at once on one database, so that they see the very same events.
//!
//! Inserts into `marks` tell when a source streams, and when it has read every change. Both sides write in
//! transactions, so once a mark is visible all that came before it is.

use lockgate_tests::{Kafka, Mongo, MongoDatabase, Original, amend, unique};
use mongodb::bson::{Document, doc};
use rdkafka::Message;
use serde_json::{Value, json};

use super::changes;
use super::source_cases::SourceCase;
use crate::record::{Outcome, Record};
use crate::stage::{Connector, JSON, Side, Stage};
use crate::topics::Topics;

const MARKS: &str = "marks";
const LAST_MARK: &str = "the last mark";

/// One case on one side.
pub struct Run<'a> {
    pub case: &'a SourceCase,
    pub topics: Topics,
    /// Otherwise it only feeds a sink.
    chosen: bool,
}

impl<'a> Run<'a> {
    pub fn of(case: &'a SourceCase, sides: &[Side], chosen: bool) -> Vec<Self> {
        let prefix = unique("case");
        sides.iter().map(|&side| Self { case, topics: Topics { side, prefix: prefix.clone() }, chosen }).collect()
    }

    fn config(&self, stage: &Stage, database: &MongoDatabase) -> Value {
        let shared = json!({"topic.prefix": self.topics.prefix, "key.converter": JSON, "value.converter": JSON});
        let mut config = match self.case.original {
            Original::MongoKafka => amend(database.mongo_kafka_config(shared), json!({"poll.await.time.ms": "500"})),
            _ => database.debezium_config(shared),
        };
        config = amend(config, self.case.options.clone());
        if self.chosen {
            config = stage.amended(config);
        }
        config = self.topics.route(config);
        let text = config.to_string().replace("{db}", database.name()).replace("{prefix}", &self.topics.prefix);
        serde_json::from_str(&text).expect("it is still JSON")
    }

    /// The records from before `streaming_since` are copies.
    async fn records(&self, kafka: &Kafka, streaming_since: i64) -> Vec<Record> {
        let mut records = Vec::new();
        for topic in self.topics.names(kafka).await.iter().filter(|topic| !topic.contains(MARKS)) {
            let place = self.topics.place(topic);
            for message in kafka.read_committed(topic).await {
                let streamed = message.timestamp().to_millis() >= Some(streaming_since);
                let mut record = Record::of_message(&place, &message, streamed);
                if self.case.original == Original::DebeziumMongo {
                    blank_debezium(&mut record, streamed);
                }
                records.push(record);
            }
        }
        records
    }
}

fn copies(config: &Value) -> bool {
    match config.get("mongodb.connection.string") {
        Some(_) => config["snapshot.mode"] != "no_data" && config["snapshot.mode"] != "configuration_based",
        None => config["startup.mode"] == "copy_existing",
    }
}

fn blank_debezium(record: &mut Record, streamed: bool) {
    record.blank("value", "/payload/source/version");
    record.blank("headers", "/__debezium.context.runId");
    for time in ["ts_ms", "ts_us", "ts_ns"] {
        record.blank("value", &format!("/payload/{time}"));
        if !streamed {
            record.blank("value", &format!("/payload/source/{time}"));
        }
    }
}

pub async fn run(stage: &Stage, runs: &[Run<'_>], given: &[Document]) -> Vec<Outcome> {
    if runs.is_empty() {
        return Vec::new();
    }
    let (kafka, database) = (&stage.kafka, Mongo::shared().await.database().await);
    let mark = async |id: &str| drop(database.documents(MARKS).insert_one(doc! {"_id": id}).await.expect("a mark"));
    changes::before(&database, given).await.expect("the first documents");

    eprintln!("starting {} sources", runs.len());
    let mut started = Vec::new();
    for run in runs {
        let config = run.config(stage, &database);
        let (copies, worker) = (copies(&config), stage.worker(run.topics.side, run.case.original).await);
        started.push((run, copies, Connector::create(worker, config).await));
    }
    // A copy that found marks would not be the same on both sides.
    for (run, _, connector) in started.iter_mut().filter(|(_, copies, _)| *copies) {
        connector
            .wait_until(&format!("{} to copy", run.case.name), async |_| run.topics.hold(kafka, "", "").await)
            .await;
    }
    for (run, _, connector) in &mut started {
        let streams = async |_: &Connector| {
            mark(&unique("mark")).await;
            run.topics.hold(kafka, MARKS, "").await
        };
        connector.wait_until(&format!("{} to stream", run.case.name), streams).await;
    }

    eprintln!("making the changes");
    let streaming_since = mongodb::bson::DateTime::now().timestamp_millis();
    changes::make(&database, given).await.expect("the changes");
    mark(LAST_MARK).await;
    let mut outcomes = Vec::new();
    for (run, _, mut connector) in started {
        let done = async |_: &Connector| run.topics.hold(kafka, MARKS, LAST_MARK).await;
        connector.wait_until(&format!("{} to finish", run.case.name), done).await;
        connector.delete().await;
        if run.chosen {
            let records = run.records(kafka, streaming_since).await;
            outcomes.push(Outcome { case: run.case.name.clone(), records, failure: connector.failure });
        } else if let Some(failure) = connector.failure {
            panic!("{}, which feeds a sink, failed: {failure}", run.case.name);
        }
    }
    outcomes
}
