//! Makes the calls of `tests/compare/rest/calls.yaml` on each side, and keeps the replies.

use std::collections::BTreeMap;

use lockgate_tests::{
    ConnectOptions, Database, Kafka, KafkaConnect, LIGHT_JVM, Original, Reply, Rest, amend, class_path, eventually,
    repository, scratch_folder,
};
use serde_json::{Map, Value, json};

use crate::choice::Choice;
use crate::record::{Outcome, Record};
use crate::stage::{JSON, Side, Stage};

/// They name a release or a worker, or hold a position.
const BOUND_TO_DIFFER: [&str; 7] = ["version", "commit", "worker_id", "lsn", "lsn_commit", "kafka_offset", "trace"];

pub async fn run(choice: &Choice) -> Vec<Outcome> {
    let calls = std::fs::read_to_string(repository().join("tests/compare/rest/calls.yaml")).expect("the calls");
    let cases: BTreeMap<String, Vec<Value>> = serde_saphyr::from_str(&calls).expect("lists of calls by case");
    choice.review(cases.keys());
    let stage = Stage::start(choice).await;
    let file_sink = class_path(&["connect-file"]);
    let properties = &[("plugin.path", file_sink.trim_end_matches("/*")), ("offset.flush.interval.ms", "1000")];
    let options = ConnectOptions { avro: false, jvm: LIGHT_JVM, properties };
    let connect = KafkaConnect::start(&stage.kafka, Original::DebeziumPostgres, options).await;
    let mut outcomes = Vec::new();
    for (case, calls) in cases.iter().filter(|(case, _)| choice.chose(case)) {
        for side in choice.sides() {
            let worker: &Rest = if side == Side::Original { &connect } else { stage.lockgate().await };
            outcomes.push(Outcome {
                case: format!("rest/{case}"),
                records: play(worker, side, calls).await,
                failure: None,
            });
        }
    }
    outcomes
}

async fn play(worker: &Rest, side: Side, calls: &[Value]) -> Vec<Record> {
    let (shop, copy, folder) = (Database::new().await, Database::new().await, scratch_folder());
    shop.execute("create table items (id int primary key); insert into items values (1)").await;
    Kafka::shared().await.create_topic(&shop.topic("items"), 1, &[]).await;
    let converters = json!({"key.converter": JSON, "value.converter": JSON});
    // The two sides have no sink in common.
    let sink = match side {
        Side::Original => json!({"connector.class": "FileStreamSink", "file": folder.path().join("written")}),
        Side::Lockgate => copy.sink_config(converters.clone()),
    };
    let configs = [
        ("\"$source\"", shop.source_config(converters).to_string()),
        ("\"$sink\"", amend(sink, json!({"topics": shop.topic("items")})).to_string()),
    ];
    let mut records = Vec::new();
    for (number, step) in calls.iter().enumerate() {
        let text = configs.iter().fold(step.to_string(), |text, (name, config)| text.replace(name, config));
        let filled: Value = serde_json::from_str(&text.replace("$db", shop.name())).expect("still JSON");
        if let Some(sql) = filled["sql"].as_str() {
            shop.execute(sql).await;
            continue;
        }
        let Reply { status, body } = call(worker, &filled).await;
        let mut body: Value = serde_json::from_str(&body.to_string().replace(shop.name(), "$db")).expect("still JSON");
        if let Some(config) = body.get_mut("config").filter(|config| config.get("topics").is_some()) {
            *config = json!("a sink's");
        }
        even_out(&mut body);
        let parts = Map::from_iter([("status".to_owned(), json!(status)), ("body".to_owned(), body)]);
        let place = step["call"].as_str().expect("a call").to_owned();
        records.push(Record { place, key: format!("#{}", number + 1), parts, ordered: false });
    }
    records
}

async fn call(worker: &Rest, step: &Value) -> Reply {
    let line = step["call"].as_str().expect("a call");
    let (method, path) = line.split_once(' ').expect("a method and a path");
    let answer = async || {
        let reply = worker.send(method.parse().expect("a method"), path, step["body"].clone()).await;
        let is_rebalancing = reply.status == 409 && !reply.body.to_string().contains("already exists");
        let mut awaited = step["until"].as_object().into_iter().flatten();
        let has_come = awaited.all(|(pointer, value)| reply.body.pointer(pointer) == Some(value));
        if has_come && !is_rebalancing && reply.status != 503 { Ok(reply) } else { Err(reply.body) }
    };
    eventually(line, answer).await
}

/// Sorts members, and blanks what cannot be alike but for its type.
fn even_out(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(even_out),
        Value::Object(members) => {
            members.sort_keys();
            for (name, member) in members {
                match member {
                    Value::String(text) if BOUND_TO_DIFFER.contains(&name.as_str()) => text.clear(),
                    Value::Number(number) if BOUND_TO_DIFFER.contains(&name.as_str()) => *number = 0.into(),
                    other => even_out(other),
                }
            }
        }
        _ => {}
    }
}
