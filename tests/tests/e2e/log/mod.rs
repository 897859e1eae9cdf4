//! One suite for the two logs, through the interface that the runtime uses.

mod both;
mod brokers;
mod kafka;
mod search;
mod security;
mod token_endpoint;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_log::{
    EmbeddedOptions, Error, KafkaOptions, Log, ReadFrom, Record, RecordBuffer, Result, TopicSpec, Writer,
    WriterOptions, open_embedded, open_kafka,
};
use lockgate_tests::{Kafka, LogKind, eventually, scratch_folder, unique};
use tempfile::TempDir;

/// Small, so that modest tests fill every queue.
const BUFFER_BYTES: usize = 256 << 10;

/// A place that a log can be opened in, again and again.
enum Home {
    Folder(TempDir),
    Group(KafkaOptions),
}

impl Home {
    async fn new(kind: LogKind) -> Self {
        match kind {
            LogKind::Embedded => Self::Folder(scratch_folder()),
            LogKind::Kafka => Self::Group(new_group(&Kafka::shared().await, &[])),
        }
    }

    async fn open(&self) -> Arc<dyn Log> {
        let log = match self {
            Self::Folder(dir) => open_embedded(dir.path(), EmbeddedOptions { max_backlog_bytes: u64::MAX }).await,
            Self::Group(options) => open_kafka(options.clone()).await,
        }
        .expect("the log opens");
        if let Some(state) = log.shared() {
            state.lead().await.expect("a term begins");
        }
        log
    }
}

fn new_group(kafka: &Kafka, worker: &[(&str, &str)]) -> KafkaOptions {
    KafkaOptions {
        bootstrap_servers: kafka.bootstrap_servers().into(),
        group_id: unique("group"),
        settings: map(worker),
    }
}

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

async fn new_topic(log: &dyn Log, partitions: u32, config: &[(&str, &str)]) -> Arc<str> {
    let name = unique("topic");
    let spec = TopicSpec { partitions: Some(partitions), replication_factor: None, config: map(config) };
    log.ensure_topic(&name, &spec).await.unwrap();
    name.into()
}

fn writer_options(producer: &[(&str, &str)]) -> WriterOptions {
    WriterOptions { buffer_bytes: BUFFER_BYTES, producer: map(producer) }
}

async fn writer(log: &dyn Log, name: &str) -> Box<dyn Writer> {
    log.writer(name, writer_options(&[])).await.unwrap()
}

fn push(buffer: &mut RecordBuffer, topic: &Arc<str>, key: Option<&[u8]>, value: Option<&[u8]>) {
    let (key, value) = (key.map(|key| buffer.store(key)), value.map(|value| buffer.store(value)));
    buffer.push(topic, None, key, value);
}

/// A record for each `key=value`, and a tombstone for each bare `key`.
fn records(topic: &Arc<str>, words: &str) -> RecordBuffer {
    let mut buffer = RecordBuffer::default();
    for word in words.split(' ') {
        let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        push(&mut buffer, topic, Some(key.as_bytes()), value.map(str::as_bytes));
    }
    buffer
}

/// The inverse of [`records`].
fn words(records: &[Record]) -> String {
    let word = |record: &Record| {
        let parts: Vec<_> =
            [&record.key, &record.value].into_iter().flatten().map(|part| String::from_utf8_lossy(part)).collect();
        parts.join("=")
    };
    records.iter().map(word).collect::<Vec<_>>().join(" ")
}

fn write(writer: &mut dyn Writer, records: &RecordBuffer, offset: &str) -> Result<()> {
    writer.append(records)?;
    writer.commit(Some(("source", Some(offset))))
}

async fn source_offset(log: &dyn Log) -> Option<String> {
    log.source_offset("source").await.unwrap()
}

async fn ends(log: &dyn Log, topic: &str) -> Vec<i64> {
    log.watermarks(topic).await.unwrap().iter().map(|marks| marks.end).collect()
}

/// Reads until the reader's positions have reached the topic's end.
async fn read_all(log: &dyn Log, topic: &Arc<str>) -> Vec<Record> {
    let ends = ends(log, topic).await;
    let from = (0..ends.len() as i32).map(|partition| ((topic.clone(), partition), ReadFrom::Start)).collect();
    let mut reader = log.reader(&from, BUFFER_BYTES).await.unwrap();
    let mut all = Vec::new();
    eventually("the end of the topic", async || {
        while let polled = reader.poll(Duration::from_millis(50)).await.unwrap()
            && !polled.is_empty()
        {
            all.extend(polled);
        }
        reader.positions().values().zip(&ends).all(|(position, end)| position >= end)
    })
    .await;
    all
}

#[track_caller]
fn assert_fatal<T>(result: Result<T>, part: &str) {
    match result.err() {
        Some(Error::Fatal(text)) if text.contains(part) => {}
        other => panic!("expected a fatal error with {part:?} in it, got {other:?}"),
    }
}
