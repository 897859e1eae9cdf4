//! A file into a topic of one partition, and such a topic into a file, beside Kafka Connect's own file connectors.
//!
//! Both sources are exactly once. The sinks differ: Lockgate syncs each batch to disk, and Connect never syncs.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_log::RecordBuffer;
use lockgate_tests::{Kafka, LogKind, Original, Worker, WorkerOptions, amend, eventually, scratch_folder, unique};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::payload;
use crate::peer::{Peer, sink_tuning, source_tuning};
use crate::report::{BARE, Comparison, OURS, Report};
use crate::timing::{Subject, Timing, create_topics, delete_topics, end_of};
use crate::{consumer, producer, start_broker};

const PEER: &str = "Kafka Connect";
const SOURCE: &str = "A file into Kafka";
const SINK: &str = "Kafka into a file";
const TEXT: &str = "org.apache.kafka.connect.storage.StringConverter";
/// The lines in each poll of Connect's source, and so in each of its transactions.
const SOURCE_BATCH: u64 = 50_000;
const SINK_BATCH: u64 = 10_000;

#[derive(Clone, Copy)]
enum Runner {
    Lockgate,
    Connect,
}

struct Bench {
    peer: Peer,
    kafka: Kafka,
    folder: TempDir,
    /// What the sources read, and what the sinks must write. Its lines are all different, and of one length.
    text: String,
    lines: u64,
}

pub async fn run(report: &mut Report, lines: u64, repeats: u8) {
    let bench = Bench::start(lines.next_multiple_of(SOURCE_BATCH)).await;
    let (topic, _) = bench.bare_producer().await;
    eprintln!("warming up, {PEER}'s source: {}", bench.source(Runner::Connect).await);
    eprintln!("warming up, {PEER}'s sink: {}", bench.sink(Runner::Connect, &topic).await);
    delete_topics(&bench.kafka, &[topic]).await;
    for _ in 0..repeats {
        report.add(SOURCE, OURS, bench.source(Runner::Lockgate).await);
        report.add(SOURCE, PEER, bench.source(Runner::Connect).await);
        let (topic, produced) = bench.bare_producer().await;
        report.add(SOURCE, BARE, produced);
        report.add(SINK, OURS, bench.sink(Runner::Lockgate, &topic).await);
        report.add(SINK, PEER, bench.sink(Runner::Connect, &topic).await);
        report.add(SINK, BARE, Timing::bare(bench.lines, consumer::discard(&bench.kafka, &topic, bench.lines).await));
        delete_topics(&bench.kafka, &[topic]).await;
    }
    for job in [SOURCE, SINK] {
        report.compare(Comparison { job: job.to_owned(), ours: OURS, peers: vec![PEER], target: "" });
    }
}

impl Bench {
    async fn start(lines: u64) -> Self {
        let kafka = start_broker().await;
        let peer = Peer::start(&kafka, Original::FileStream).await;
        let text: String = (0..lines).map(|number| payload(number) + "\n").collect();
        let bench = Self { peer, kafka, folder: scratch_folder(), text, lines };
        fs::write(bench.input(), &bench.text).expect("room on the disk");
        bench
    }

    fn input(&self) -> PathBuf {
        self.folder.path().join("input")
    }

    async fn new_topic(&self) -> String {
        let topic = unique("lines");
        create_topics(&self.kafka, std::slice::from_ref(&topic)).await;
        topic
    }

    /// Both get the same `config`, and Connect its `tuning` too.
    async fn time(
        &self,
        runner: Runner,
        config: Value,
        tuning: Value,
        time: impl AsyncFnOnce(Subject<'_>) -> Timing,
    ) -> Timing {
        let config = amend(config, json!({"key.converter": TEXT, "value.converter": TEXT}));
        match runner {
            Runner::Connect => self.peer.run(amend(config, tuning), time).await,
            Runner::Lockgate => {
                let folder = self.folder.path().to_str().expect("a plain path");
                let properties = &[("files.readable.paths", folder), ("files.writable.paths", folder)];
                let options = WorkerOptions { properties, broker: Some(&self.kafka), ..WorkerOptions::default() };
                let worker = Worker::start_with(LogKind::Kafka, options).await;
                worker.create(&unique("run"), config).await;
                time(Subject::of(&worker)).await
            }
        }
    }

    async fn source(&self, runner: Runner) -> Timing {
        let topics = [self.new_topic().await];
        let config = json!({
            "connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector",
            "file": self.input(),
            "topic": topics[0],
        });
        // The task sleeps for a second at the end of its file, which would hold up a commit by interval. So each poll
        // commits, and the file ends with a full one.
        let tuning = json!({
            "exactly.once.support": "required",
            "transaction.boundary": "poll",
            "batch.size": SOURCE_BATCH.to_string(),
            "producer.override.send.buffer.bytes": "-1",
        });
        let time = async |subject: Subject<'_>| subject.time_topics(&self.kafka, &topics, self.lines).await;
        let timing = self.time(runner, config, amend(source_tuning(), tuning), time).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    /// By the length of the file that it writes.
    async fn sink(&self, runner: Runner, topic: &str) -> Timing {
        let output = self.folder.path().join(unique("output"));
        let config = json!({
            "connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector",
            "file": output,
            "topics": topic,
        });
        let tuning = amend(sink_tuning(SINK_BATCH), json!({"consumer.override.receive.buffer.bytes": "-1"}));
        let line_bytes = self.text.len() as u64 / self.lines;
        let count = async || fs::metadata(&output).map_or(0, |file| file.len() / line_bytes);
        let time = async |subject: Subject<'_>| subject.time(self.lines, count, count).await;
        let timing = self.time(runner, config, tuning, time).await;
        let written = fs::read(&output).expect("the sink's file");
        assert!(written == self.text.as_bytes(), "lines were lost, repeated or changed");
        fs::remove_file(&output).expect("the sink's file is removed");
        timing
    }

    /// Fills a new topic with the lines, and leaves it for the sinks, whose runs check it.
    async fn bare_producer(&self) -> (String, Timing) {
        let topic = self.new_topic().await;
        let records = self.records_for(&topic);
        let writer = producer::writer_for(&self.kafka, &records).await;
        let sent = tokio::task::spawn_blocking(move || producer::send(writer, &records));
        let (first, last) = sent.await.expect("the bare producer works");
        let committed = end_of(&self.kafka, &topic, "read_committed");
        eventually("the last commit to show", async || committed() >= self.lines).await;
        (topic, Timing::bare(self.lines, last - first))
    }

    fn records_for(&self, topic: &str) -> Vec<RecordBuffer> {
        let topic: Arc<str> = Arc::from(topic);
        let lines: Vec<&str> = self.text.lines().collect();
        let buffer_of = |lines: &[&str]| {
            let mut buffer = RecordBuffer::default();
            for line in lines {
                let value = buffer.store(line.as_bytes());
                buffer.push(&topic, None, None, Some(value));
            }
            buffer
        };
        lines.chunks(producer::LONG_TURN).map(buffer_of).collect()
    }
}
