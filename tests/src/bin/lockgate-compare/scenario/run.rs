//! Runs all cases of a scenario at once on one database, so that they see the very same changes.
//!
//! Both sides write in transactions, so once a mark is visible all that came before it is.

use std::path::Path;

use lockgate_tests::{Database, Original, amend, unique};
use rdkafka::Message;
use serde_json::{Value, json};

use super::Case;
use super::avro::Registry;
use crate::record::{Outcome, Record};
use crate::stage::{Connector, JSON, Side, Stage};
use crate::topics::Topics;

const MARKS: &str = "marks";
const LAST_MARK: &str = "the last mark";

/// One case on one side.
struct Run<'a> {
    case: &'a Case,
    topics: Topics,
    slot: String,
    connector: Connector<'a>,
}

impl<'a> Run<'a> {
    async fn start(stage: &'a Stage, database: &Database, case: &'a Case, topics: Topics) -> Self {
        let slot = unique("slot");
        let config = database.source_config(json!({
            "topic.prefix": topics.prefix,
            "slot.name": slot,
            "publication.name": slot,
            "key.converter": JSON,
            "value.converter": JSON,
        }));
        let config = topics.route(stage.amended(amend(config, case.options.clone()))).to_string();
        let config = config.replace("{prefix}", &topics.prefix).replace("{registry}", stage.lockgate().await.url());
        let worker = stage.worker(topics.side, Original::DebeziumPostgres).await;
        let connector = Connector::create(worker, serde_json::from_str(&config).expect("it is still JSON")).await;
        Self { case, topics, slot, connector }
    }

    async fn wait_for_stream(&mut self, database: &Database) {
        let senders = format!(
            "pg_replication_slots JOIN pg_stat_replication ON pid = active_pid \
             WHERE slot_name = '{}' AND state IN ('catchup', 'streaming')",
            self.slot
        );
        let what = format!("{} to stream", self.case.name);
        self.connector.wait_until(&what, async |_| database.count(&senders).await > 0).await;
    }

    /// What tells of the `last_transaction` may not have come yet, and is left out.
    async fn finish(mut self, stage: &Stage, last_transaction: &str) -> Outcome {
        let (kafka, topics, case) = (&stage.kafka, &self.topics, self.case);
        for (place, text) in [(MARKS, LAST_MARK)].into_iter().chain(case.until.as_deref().map(|text| ("", text))) {
            let what = format!("{} to write {text}", case.name);
            self.connector.wait_until(&what, async |_| topics.hold(kafka, place, text).await).await;
        }
        self.connector.delete().await;
        let (mut records, mut failure) = (Vec::new(), self.connector.failure);
        for topic in topics.names(kafka).await.iter().filter(|topic| !topic.contains(MARKS)) {
            let mut registry = Registry::new(stage.lockgate().await);
            let count = if topic.contains("beat") { 1 } else { usize::MAX };
            for message in kafka.read_committed(topic).await.iter().take(count) {
                let mut record = Record::of_message(&topics.place(topic), message, true);
                if let Some(key) = registry.decode(message.key()).await {
                    record.set_key(key);
                }
                if let Some(value) = registry.decode(message.payload()).await {
                    record.parts["value"] = value;
                }
                blank(&mut record);
                records.extend((!record.key.starts_with(last_transaction)).then_some(record));
            }
            if topics.side == Side::Lockgate {
                failure = failure.or(registry.succeed_original(topic).await.err());
            }
        }
        Outcome { case: case.name.clone(), records, failure }
    }
}

/// What must differ: when a record was handled, and when and where each side took its own snapshot.
fn blank(record: &mut Record) {
    let start = if record.parts["value"].get("payload").is_some() { "/payload" } else { "" };
    let field = |name: &str| record.parts["value"].pointer(&format!("{start}/{name}")).cloned().unwrap_or(Value::Null);
    let is_read = field("op") == "r";
    // A transaction's begin and end have the time of its commit.
    let mut names = if field("status").is_string() { vec![] } else { vec!["ts_ms", "ts_us", "ts_ns"] };
    names.push("source/version");
    if is_read {
        names.extend(["source/ts_ms", "source/ts_us", "source/ts_ns", "source/lsn", "source/txId", "source/sequence"]);
    }
    names.iter().for_each(|name| record.blank("value", &format!("{start}/{name}")));
    record.blank("headers", "/__debezium.context.runId");
    record.ordered = !is_read;
    // The original lists them in the order of their hashes.
    if let Some(Value::Array(tables)) = record.parts["value"].pointer_mut(&format!("{start}/data_collections")) {
        tables.sort_by_key(Value::to_string);
    }
}

pub async fn run(stage: &Stage, database: &Database, cases: &[Case], sides: &[Side], changes: &Path) -> Vec<Outcome> {
    database.execute("CREATE TABLE public.marks (mark text PRIMARY KEY)").await;
    let mark = async |mark: &str| {
        database.value(&format!("INSERT INTO public.marks VALUES ('{mark}') RETURNING pg_current_xact_id()")).await
    };
    eprintln!("starting {} sources", cases.len() * sides.len());
    let mut runs = Vec::new();
    for case in cases {
        // A naming strategy may escape an underscore.
        let prefix = unique("case").replace('_', "");
        for &side in sides {
            runs.push(Run::start(stage, database, case, Topics { side, prefix: prefix.clone() }).await);
        }
    }
    for run in &mut runs {
        run.wait_for_stream(database).await;
    }
    eprintln!("making the changes");
    // So that every change has a commit before it that both sides have seen.
    mark("the first mark").await;
    database.load(changes).await;
    let last_transaction = format!("{}:", mark(LAST_MARK).await);
    let mut outcomes = Vec::new();
    for run in runs {
        outcomes.push(run.finish(stage, &last_transaction).await);
    }
    outcomes
}
