//! The Kafka part: a relay from one broker to another, beside MirrorMaker 2.

use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use lockgate_log::RecordBuffer;
use lockgate_tests::{Kafka, LogKind, Original, Worker, WorkerOptions, amend, name_and_value, unique};
use serde_json::{Value, json};

use crate::peer::Peer;
use crate::report::{BARE, Comparison, OURS, Report};
use crate::timing::{Subject, Timing, delete_topics, peaks_in_a_stall};
use crate::{consumer, producer, start_broker};

const PEER: &str = "MirrorMaker 2";
const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";
const LOAD_BYTES: u64 = 8 << 20;

#[derive(Parser)]
pub struct Arguments {
    /// The sizes of the records
    #[arg(long, value_delimiter = ',', default_value = "200,50000", value_parser = clap::value_parser!(u64).range(100..=500_000))]
    bytes: Vec<u64>,
    /// How much each run moves
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=8000))]
    megabytes: u64,
    /// How long the destination is frozen
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(2..=25))]
    stall_seconds: u64,
    /// Another option for MirrorMaker's connector
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    java: Vec<(String, String)>,
    /// Another option for Lockgate's connector
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    lockgate: Vec<(String, String)>,
    /// A setting for Lockgate's worker, such as task.buffer.bytes
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    worker: Vec<(String, String)>,
}

/// A topic of one partition, and the broker that it is copied to.
struct Bench<'a> {
    from: &'a Kafka,
    to: &'a Kafka,
    arguments: &'a Arguments,
    topic: String,
    records: u64,
}

/// JSON of about `bytes`, which compresses to about half.
fn value(number: u64, bytes: u64, random: &RandomState) -> String {
    let mut text = format!(r#"{{"id":{number},"lines":["#);
    while (text.len() as u64) + 40 < bytes {
        let _ = write!(text, r#"{{"item":"{:016x}","count":1}},"#, random.hash_one((number, text.len())));
    }
    text + "null]}"
}

impl Bench<'_> {
    async fn load(&self, bytes: u64) {
        self.from.create_topic(&self.topic, 1, &[]).await;
        let (random, step) = (RandomState::new(), LOAD_BYTES / bytes);
        for start in (0..self.records).step_by(step as usize) {
            let record = |number: u64| (Some(number.to_string()), Some(value(number, bytes, &random)));
            self.from.produce(&self.topic, (start..self.records.min(start + step)).map(record)).await;
        }
    }

    /// Gives `work` a name for its run, and the topic to fill.
    async fn with_target<T>(&self, work: impl AsyncFnOnce(&str, &[String]) -> T) -> T {
        let run = unique("run");
        let target = [format!("{run}.{}", self.topic)];
        self.to.create_topic(&target[0], 1, &[]).await;
        let outcome = work(&run, &target).await;
        delete_topics(self.to, &target).await;
        outcome
    }

    async fn start_relay(&self, run: &str, target: &str) -> Worker {
        let properties: Vec<_> = self.arguments.worker.iter().map(|(name, value)| (&**name, &**value)).collect();
        let options = WorkerOptions { properties: &properties, ..WorkerOptions::default() };
        let worker = Worker::start_with(LogKind::Embedded, options).await;
        let config = json!({
            "connector.class": "KafkaSource",
            "bootstrap.servers": self.from.bootstrap_servers(),
            "topics": format!("{} -> {target}", self.topic),
            "relay": "to",
            "relay.to.connector.class": "KafkaSink",
            "relay.to.bootstrap.servers": self.to.bootstrap_servers(),
        });
        worker.create(run, amend(config, self.arguments.lockgate.iter().cloned().collect())).await;
        worker
    }

    /// With Lockgate's guarantees and compression, and without the work that Lockgate does not do.
    fn mirror_config(&self, run: &str) -> Value {
        let config = json!({
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "source.cluster.alias": run,
            "source.cluster.bootstrap.servers": self.from.bootstrap_servers(),
            "target.cluster.bootstrap.servers": self.to.bootstrap_servers(),
            "topics": self.topic,
            "key.converter": BYTES,
            "value.converter": BYTES,
            "replication.factor": "1",
            "emit.offset-syncs.enabled": "false",
            "sync.topic.acls.enabled": "false",
            "sync.topic.configs.enabled": "false",
            "source.consumer.isolation.level": "read_committed",
            "source.consumer.max.poll.records": "5000",
            "source.consumer.max.partition.fetch.bytes": "8388608",
            "source.consumer.receive.buffer.bytes": "-1",
            "producer.override.acks": "all",
            "producer.override.enable.idempotence": "true",
            "producer.override.max.in.flight.requests.per.connection": "5",
            "producer.override.compression.type": "lz4",
            "producer.override.batch.size": "524288",
            "producer.override.linger.ms": "50",
            "producer.override.send.buffer.bytes": "-1",
        });
        amend(config, self.arguments.java.iter().cloned().collect())
    }

    async fn relay(&self) -> Timing {
        self.with_target(async |run, target| {
            let worker = self.start_relay(run, &target[0]).await;
            Subject::of(&worker).time_topics(self.to, target, self.records).await
        })
        .await
    }

    async fn mirror(&self, peer: &Peer) -> Timing {
        self.with_target(async |run, target| {
            let time = async |subject: Subject<'_>| subject.time_topics(self.to, target, self.records).await;
            peer.run(self.mirror_config(run), time).await
        })
        .await
    }

    /// A consumer that discards and a producer that has its records ready, at once.
    async fn bare(&self, records: Arc<[RecordBuffer]>) -> Timing {
        let (writer, target) = (producer::writer_for(self.to, &records).await, records[0].topics()[0].to_string());
        let sent = tokio::task::spawn_blocking(move || producer::send(writer, &records));
        let reading = consumer::discard(self.from, &self.topic, self.records).await;
        let (first, last) = sent.await.expect("the bare producer works");
        delete_topics(self.to, &[target]).await;
        Timing::bare(self.records, reading.max(last - first))
    }

    /// The peak in MB, halfway through a stall and at its end.
    async fn stall(&self) -> [u64; 2] {
        self.with_target(async |run, target| {
            let worker = self.start_relay(run, &target[0]).await;
            let length = Duration::from_secs(self.arguments.stall_seconds);
            let peaks = peaks_in_a_stall(&worker, run, &self.to.process(), length).await;
            Subject::of(&worker).check_topic(self.to, &target[0], self.records).await;
            peaks
        })
        .await
    }
}

pub async fn run(from: &Kafka, arguments: Arguments, repeats: u8) -> String {
    let to = start_broker().await;
    let peer = Peer::start(&to, Original::MirrorMaker).await;
    let heading = format!("{} MB of records; medians of {repeats} runs, and the highest peak.", arguments.megabytes);
    let mut report = Report::new(heading, "record", PEER);
    let mut memory = format!(
        "\n| Job | Memory beside {PEER} | Peak MB halfway through a stall of {} s | At its end |\n|---|--:|--:|--:|\n",
        arguments.stall_seconds
    );
    for &bytes in &arguments.bytes {
        let (job, records) = (format!("Kafka to Kafka, {bytes} bytes"), (arguments.megabytes << 20) / bytes);
        let bench = Bench { from, to: &to, arguments: &arguments, topic: unique("records"), records };
        bench.load(bytes).await;
        eprintln!("warming up, {PEER}: {}", bench.mirror(&peer).await);
        let ready = producer::read(from, std::slice::from_ref(&bench.topic), producer::LONG_TURN).await;
        for _ in 0..repeats {
            report.add(&job, OURS, bench.relay().await);
            report.add(&job, PEER, bench.mirror(&peer).await);
            report.add(&job, BARE, bench.bare(ready.clone()).await);
        }
        let [ours, theirs] = [OURS, PEER].map(|runner| report.peak(&job, runner).expect("a run"));
        let [halfway, end] = bench.stall().await;
        let _ = writeln!(memory, "| {job} | 1/{:.1} | {halfway} | {end} |", theirs / ours);
        report.compare(Comparison { job, ours: OURS, peers: vec![PEER], target: "2x" });
        delete_topics(from, &[bench.topic]).await;
    }
    format!("{report}{memory}")
}
