//! Runs all sources at once on one database, so that they see the very same events.
//!
//! Inserts into `marks` tell when a source streams, and when it has read every change. Both sides write in
//! transactions, so once a mark is visible all that came before it is.

use lockgate_tests::{Kafka, MongoDatabase, Original, amend, unique};
use mongodb::bson::{Document, doc};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::changes;
use crate::record::{Outcome, Record};
use crate::source_cases::SourceCase;
use crate::stage::{Connector, Side, Stage};

const MARKS: &str = "marks";
const LAST_MARK: &str = "the last mark";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

/// Both sides have one `topic.prefix`, since it appears in their records. The original's topics get this before it.
const ORIGINALS_TOPICS: &str = "original.";

/// One case on one side.
pub struct Run<'a> {
    pub case: &'a SourceCase,
    side: Side,
    /// Otherwise it only feeds a sink.
    chosen: bool,
    prefix: String,
}

impl<'a> Run<'a> {
    pub fn of(case: &'a SourceCase, sides: &[Side], chosen: bool) -> Vec<Self> {
        let prefix = unique("case");
        sides.iter().map(|&side| Self { case, side, chosen, prefix: prefix.clone() }).collect()
    }

    fn config(&self, stage: &Stage, database: &MongoDatabase) -> Value {
        let shared = json!({"topic.prefix": self.prefix, "key.converter": JSON, "value.converter": JSON});
        let mut config = match self.case.original {
            Original::MongoKafka => amend(database.mongo_kafka_config(shared), json!({"poll.await.time.ms": "500"})),
            _ => database.debezium_config(shared),
        };
        config = amend(config, self.case.options.clone());
        if self.chosen {
            config = stage.amended(config);
        }
        if self.side == Side::Original {
            let routing = json!({
                "topic.creation.default.partitions": "1",
                "topic.creation.default.replication.factor": "1",
                "transforms": "aside",
                "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
                "transforms.aside.regex": "(.*)",
                "transforms.aside.replacement": format!("{ORIGINALS_TOPICS}$1"),
            });
            config = amend(config, routing);
        }
        serde_json::from_str(&config.to_string().replace("{db}", database.name())).expect("it is still JSON")
    }

    pub async fn topics(&self, kafka: &Kafka) -> Vec<String> {
        let start = format!("{}{}", if self.side == Side::Original { ORIGINALS_TOPICS } else { "" }, self.prefix);
        kafka.topics().await.into_iter().filter(|topic| topic.starts_with(&start)).collect()
    }

    /// Whether a topic whose name holds `place` has a record that holds `text`.
    async fn has_written(&self, kafka: &Kafka, place: &str, text: &str) -> bool {
        for topic in self.topics(kafka).await.iter().filter(|topic| topic.contains(place)) {
            let holds = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).contains(text);
            if kafka.read_committed(topic).await.iter().any(|message| holds(message.payload())) {
                return true;
            }
        }
        false
    }

    /// The records from before `streaming_since` are copies.
    async fn records(&self, kafka: &Kafka, streaming_since: i64) -> Vec<Record> {
        let mut records = Vec::new();
        for topic in self.topics(kafka).await.iter().filter(|topic| !topic.contains(MARKS)) {
            let place = topic.trim_start_matches(ORIGINALS_TOPICS).trim_start_matches(&self.prefix);
            for message in kafka.read_committed(topic).await {
                let streamed = message.timestamp().to_millis() >= Some(streaming_since);
                let mut record = Record::of_message(place, &message, streamed);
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
        Some(_) => config["snapshot.mode"] != "no_data",
        None => config["startup.mode"] == "copy_existing",
    }
}

fn blank_debezium(record: &mut Record, streamed: bool) {
    record.blank("value", "/payload/source/version");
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
    let (kafka, database) = (&stage.kafka, stage.mongo.database().await);
    let mark = async |id: &str| drop(database.documents(MARKS).insert_one(doc! {"_id": id}).await.expect("a mark"));
    changes::before(&database, given).await.expect("the first documents");

    eprintln!("starting {} sources", runs.len());
    let mut started = Vec::new();
    for run in runs {
        let config = run.config(stage, &database);
        let (copies, worker) = (copies(&config), stage.worker(run.side, run.case.original).await);
        started.push((run, copies, Connector::create(worker, config).await));
    }
    // A copy that found marks would not be the same on both sides.
    for (run, _, connector) in started.iter_mut().filter(|(_, copies, _)| *copies) {
        connector
            .wait_until(&format!("{} to copy", run.case.name), async |_| run.has_written(kafka, "", "").await)
            .await;
    }
    for (run, _, connector) in &mut started {
        let streams = async |_: &Connector| {
            mark(&unique("mark")).await;
            run.has_written(kafka, MARKS, "").await
        };
        connector.wait_until(&format!("{} to stream", run.case.name), streams).await;
    }

    eprintln!("making the changes");
    let streaming_since = mongodb::bson::DateTime::now().timestamp_millis();
    changes::make(&database, given).await.expect("the changes");
    mark(LAST_MARK).await;
    let mut outcomes = Vec::new();
    for (run, _, mut connector) in started {
        let done = async |_: &Connector| run.has_written(kafka, MARKS, LAST_MARK).await;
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
