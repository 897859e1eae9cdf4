//! Transforms: in the scenarios, as sources run them, and alone on the records of `tests/compare/records.yaml`.
//!
//! The second reaches what no source gives: values without a schema, offsets, and records that fail.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use lockgate_connector::transform::{self, Flow, Header};
use lockgate_connector::{AnyPlugin, Config, Options};
use lockgate_schemas::{Datum, Value, json};
use lockgate_tests::{LIGHT_JVM, class_path, repository, scratch_folder};
use lockgate_transforms::values;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::choice::Choice;
use crate::known::read_yaml;
use crate::record::{Outcome, Record};
use crate::scenario;
use crate::stage::Side;

const FAMILY: &str = "transforms";
const PACKAGE: &str = "org.apache.kafka.connect.transforms.";

/// Each transform is tried on each value in each topic.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    transforms: Vec<Map<String, Json>>,
    #[serde(default)]
    schemaless: Vec<Json>,
    /// Each is a schema, and then its values.
    #[serde(default)]
    typed: Vec<Vec<Json>>,
    topics: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Trial {
    options: Config,
    topic: String,
    partition: i32,
    offset: i64,
    timestamp: i64,
    key: Json,
    value: Json,
}

pub async fn run(choice: &Choice) -> Vec<Outcome> {
    let cases: BTreeMap<String, Case> = read_yaml(&repository().join("tests/compare/records.yaml"));
    let cases = cases.iter().map(|(name, case)| (format!("alone/{name}"), trials(case)));
    let cases: Vec<_> = cases.filter(|(name, _)| choice.chose(name)).collect();
    let scenarios = scenario::chosen_names(choice, FAMILY);
    choice.review(cases.iter().map(|(name, _)| name).chain(&scenarios));

    let mut originals = in_java(cases.iter().flat_map(|(_, trials)| trials)).await.into_iter();
    let mut outcomes = Vec::new();
    for (name, trials) in &cases {
        for side in choice.sides() {
            let record = |trial: &Trial| match side {
                Side::Original => trial.record(originals.next().expect("a result for each trial")),
                Side::Lockgate => trial.record(trial.in_lockgate().unwrap_or_else(|| json!("fails"))),
            };
            outcomes.push(Outcome { case: name.clone(), records: trials.iter().map(record).collect(), failure: None });
        }
    }
    if !scenarios.is_empty() {
        outcomes.extend(scenario::run_all(choice, FAMILY).await);
    }
    outcomes
}

fn trials(case: &Case) -> Vec<Trial> {
    let envelope = |schema: &Json, payload: &Json| json!({"schema": schema, "payload": payload});
    let typed = case.typed.iter().flat_map(|group| group[1..].iter().map(|payload| envelope(&group[0], payload)));
    let values: Vec<_> = case.schemaless.iter().map(|payload| envelope(&Json::Null, payload)).chain(typed).collect();
    let mut trials = Vec::new();
    for transform in &case.transforms {
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut options: Config = transform.iter().map(|(name, value)| (name.clone(), text(value))).collect();
        options.get_mut("type").expect("a transform has a type").insert_str(0, PACKAGE);
        for topic in case.topics.clone().unwrap_or_else(|| vec!["shop.orders".to_owned()]) {
            trials.extend(values.iter().map(|value| Trial {
                options: options.clone(),
                topic: topic.clone(),
                partition: 2,
                offset: 70,
                timestamp: 1_735_430_645_006,
                key: envelope(&Json::Null, &json!({"id": 1})),
                value: value.clone(),
            }));
        }
    }
    trials
}

async fn in_java(trials: impl Iterator<Item = &Trial>) -> Vec<Json> {
    let lines: String = trials.map(|trial| format!("{}\n", json!(trial))).collect();
    if lines.is_empty() {
        return Vec::new();
    }
    let (folder, mut java) = (scratch_folder(), Command::new("java"));
    let file = folder.path().join("trials");
    fs::write(&file, lines).expect("the trials");
    java.args(LIGHT_JVM).args([
        "-Duser.timezone=UTC",
        "-Duser.language=en",
        "-Duser.country=US",
        "-Dfile.encoding=UTF-8",
    ]);
    java.args(["-cp", &class_path(&["connect"])]).arg(repository().join("tests/java/transforms/Apply.java")).arg(file);
    lockgate_tests::run(java).await.json_lines()
}

impl Trial {
    fn record(&self, mut result: Json) -> Record {
        // Java's maps have no order.
        for part in ["/key", "/value"] {
            if let Some(schemaless) = result.pointer_mut(part).filter(|envelope| envelope["schema"].is_null()) {
                schemaless.sort_all_objects();
            }
        }
        let options = self.options.values().map(|value| value.trim_start_matches(PACKAGE));
        let ty = self.value["schema"].get("name").unwrap_or(&self.value["schema"]["type"]);
        Record {
            place: options.collect::<Vec<_>>().join(" "),
            key: format!("{} {} {}", self.topic, ty.as_str().unwrap_or("schemaless"), self.value["payload"]),
            parts: Map::from_iter([("result".to_owned(), result)]),
            ordered: false,
        }
    }

    /// `None` if the options are refused, or the record fails.
    fn in_lockgate(&self) -> Option<Json> {
        let read = |envelope: &Json| json::Decoder::new(true).decode(&envelope.to_string().into()).expect("a record");
        let mut record = transform::Record {
            topic: self.topic.as_str().into(),
            partition: Some(self.partition),
            offset: Some(self.offset),
            timestamp_ms: Some(self.timestamp),
            key: read(&self.key),
            value: read(&self.value),
            headers: vec![Header::new("trace", values::parse_string("t"))],
        };
        for plugin in lockgate_transforms::plugins() {
            match plugin {
                AnyPlugin::Predicate(class) if class.class == self.options["type"] => {
                    return Some(self.configure(&class)?.test(&record).into());
                }
                AnyPlugin::Transform(class) if class.class == self.options["type"] => {
                    return match self.configure(&class)?.apply(&mut record).ok()? {
                        Flow::Keep => written(&record),
                        Flow::Drop => Some(json!("dropped")),
                    };
                }
                _ => {}
            }
        }
        panic!("Lockgate has no {}", self.options["type"])
    }

    fn configure<T: ?Sized>(&self, class: &transform::Class<T>) -> Option<Box<T>> {
        let options = Options::new(&class.options, &self.options);
        let configured = (class.configure)(&options);
        options.into_problems().is_empty().then_some(configured)
    }
}

fn written(record: &transform::Record) -> Option<Json> {
    let header = |header: &Header| {
        let (Datum { schema, value }, mut text) = (header.datum().ok()?, Vec::new());
        if value == Value::Null {
            return Some(json!([&*header.name, null]));
        }
        values::write_string(schema.as_deref(), &value, &mut text).ok()?;
        Some(json!([&*header.name, String::from_utf8(text).ok()?]))
    };
    let headers: Vec<_> = record.headers.iter().map(header).collect::<Option<_>>()?;
    let [key, value] = [envelope(&record.key)?, envelope(&record.value)?];
    Some(json!({"topic": &*record.topic, "key": key, "value": value, "headers": headers}))
}

fn envelope(datum: &Datum) -> Option<Json> {
    let mut text = Vec::new();
    match (&datum.schema, &datum.value) {
        (_, Value::Null) => return Some(Json::Null),
        (Some(schema), value) => {
            let options = json::Options { schemas: true, ..Default::default() };
            json::Encoder::new(schema, options).ok()?.encode(value, &mut text).ok()?;
        }
        (None, value) => {
            text.extend(br#"{"schema":null,"payload":"#);
            json::write_plain(None, value, &mut text).ok()?;
            text.push(b'}');
        }
    }
    Some(serde_json::from_slice(&text).expect("JSON"))
}
