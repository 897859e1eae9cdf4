//! Transforms in their place: configs, source and sink tasks, header converters, and Debezium's own transforms.

mod configs;
mod converters;
mod documents;
mod outbox;
mod rows;

use lockgate_tests::amend;
use serde_json::{Value, json};

const UNWRAP: &str = "io.debezium.transforms.ExtractNewRecordState";

/// The options for these transforms, each with its alias, its class and its own options.
fn chain(steps: &[(&str, &str, Value)]) -> Value {
    let mut config = json!({"transforms": steps.iter().map(|(alias, ..)| *alias).collect::<Vec<_>>().join(",")});
    for (alias, class, own) in steps {
        for (option, value) in amend(json!({"type": class}), own.clone()).as_object().unwrap() {
            config[format!("transforms.{alias}.{option}")] = value.clone();
        }
    }
    config
}

fn with_plain_json(config: Value) -> Value {
    let converters = json!({
        "key.converter": "JsonConverter",
        "key.converter.schemas.enable": "false",
        "value.converter": "JsonConverter",
        "value.converter.schemas.enable": "false",
    });
    amend(converters, config)
}

/// Each record as `[key, value]`.
fn pairs(records: &[Value]) -> Value {
    records.iter().map(|record| json!([record["key"], record["value"]])).collect()
}
