//! Where texts go in and where they come out, for a source and for a sink.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use lockgate_tests::{Worker, amend, unique};
use serde_json::{Value, json};

use crate::{SinkSystem, SourceSystem};

pub trait Ends {
    /// Whether texts can be fed while the broker is down.
    const FEEDS_IN_AN_OUTAGE: bool;

    fn config(&self) -> Value;

    async fn feed(&self, texts: &[String]);

    /// Feeds a record that cannot be delivered. False if there is none.
    async fn feed_bad(&self) -> bool;

    async fn restart_broker(&self);

    async fn read(&self, worker: &Worker) -> Vec<String>;
}

pub struct SourceEnds<'a, S>(pub &'a S);

impl<S: SourceSystem> Ends for SourceEnds<'_, S> {
    const FEEDS_IN_AN_OUTAGE: bool = false;

    fn config(&self) -> Value {
        let topic = json!({
            "topic.creation.default.partitions": 1,
            "topic.creation.default.max.message.bytes": self.0.large_text_bytes() * 5 / 6,
        });
        amend(self.0.config(), topic)
    }

    async fn feed(&self, texts: &[String]) {
        self.0.feed(texts).await;
    }

    async fn feed_bad(&self) -> bool {
        if S::SETS_BAD_ITEMS_ASIDE {
            return false;
        }
        self.0.feed(&["x".repeat(self.0.large_text_bytes())]).await;
        true
    }

    async fn restart_broker(&self) {
        self.0.restart_broker().await;
    }

    /// Nothing until the topic has been made.
    async fn read(&self, worker: &Worker) -> Vec<String> {
        let records = match worker.try_tail(&self.0.topic()).await {
            Err(error) if error.contains("not found") => Vec::new(),
            records => records.expect("the topic can be read"),
        };
        records.iter().map(|record| record["value"].to_string()).collect()
    }
}

/// The file source fills the sink's topic, with each line as it is.
pub struct SinkEnds<'a, S> {
    system: &'a S,
    topic: String,
    lines: File,
}

impl<'a, S: SinkSystem> SinkEnds<'a, S> {
    pub async fn start(system: &'a S, worker: &Worker, folder: &Path) -> Self {
        let (topic, path) = (unique("kit"), folder.join("lines"));
        let lines = File::create(&path).expect("a file");
        let config = json!({
            "connector.class": "FileStreamSource",
            "file": path,
            "topic": topic,
            "topic.creation.default.partitions": 1,
            "value.converter": "StringConverter",
        });
        worker.create(&unique("feeder"), config).await;
        Self { system, topic, lines }
    }

    fn write(&self, values: impl Iterator<Item = String>) {
        let lines: String = values.map(|value| value + "\n").collect();
        (&self.lines).write_all(lines.as_bytes()).expect("room on the disk");
    }
}

impl<S: SinkSystem> Ends for SinkEnds<'_, S> {
    const FEEDS_IN_AN_OUTAGE: bool = true;

    fn config(&self) -> Value {
        amend(self.system.config(), json!({"topics": self.topic}))
    }

    async fn feed(&self, texts: &[String]) {
        self.write(texts.iter().map(|text| self.system.value(text)));
    }

    async fn feed_bad(&self) -> bool {
        self.system.refused_value().map(|value| self.write([value].into_iter())).is_some()
    }

    async fn restart_broker(&self) {
        self.system.restart_broker().await;
    }

    async fn read(&self, _worker: &Worker) -> Vec<String> {
        self.system.read().await
    }
}
