//! The time from a commit in Postgres to a `read_committed` consumer, under a steady load.

use std::fmt::Write;
use std::time::{Duration, Instant};

use lockgate_log::RecordBuffer;
use lockgate_tests::{Database, Kafka, LogKind, Original, Postgres, Rest, amend, eventually, unique};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{DEBEZIUM, start_postgres};
use crate::new_worker;
use crate::peer::{Peer, debezium_tuning};
use crate::producer::writer_for;
use crate::report::{BARE, OURS, percentile};

const WARM_UP: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_COMMITS_A_SECOND: u32 = 1000;
/// About the size of a change to the table.
const RECORD: [u8; 150] = [b'x'; 150];

#[derive(clap::Parser)]
pub struct Arguments {
    /// Changes a second
    #[arg(long, value_delimiter = ',', default_value = "10000,100", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rates: Vec<u32>,
    /// How long each is measured, after ten seconds to warm up
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    #[arg(long)]
    without_debezium: bool,
}

struct Run<'a> {
    kafka: &'a Kafka,
    postgres: &'a Postgres,
    rate: u32,
    length: Duration,
}

/// So many transactions of so many rows, at this rate.
struct Load {
    a_second: u32,
    rows: usize,
    commits: usize,
}

pub async fn run(kafka: &Kafka, arguments: Arguments) -> String {
    let postgres = start_postgres().await;
    let peer =
        if arguments.without_debezium { None } else { Some(Peer::start(kafka, Original::DebeziumPostgres).await) };
    let for_latency = json!({
        "transaction.boundary": "poll",
        "transaction.boundary.interval.ms": null,
        "poll.interval.ms": "1",
        "producer.override.linger.ms": "0",
        "producer.override.retry.backoff.ms": "1",
    });
    let mut report = "\n| Changes a second | By | Median, ms | p99 | Longest |\n|--:|---|--:|--:|--:|\n".to_owned();
    for rate in arguments.rates {
        let run = Run { kafka, postgres: &postgres, rate, length: WARM_UP + Duration::from_secs(arguments.seconds) };
        let mut results = vec![(OURS, run.through(&*new_worker(kafka, LogKind::Kafka).await, json!({})).await)];
        if let Some(peer) = &peer {
            results.push((DEBEZIUM, run.through(peer.rest(), amend(debezium_tuning(8192), for_latency.clone())).await));
        }
        results.push((BARE, run.bare().await));
        for (runner, mut times) in results {
            let [median, p99, longest] = [50, 99, 100].map(|percent| percentile(&mut times, percent));
            let _ = writeln!(report, "| {rate} | {runner} | {median:.1} | {p99:.1} | {longest:.1} |");
        }
    }
    report
}

impl Run<'_> {
    async fn through(&self, worker: &Rest, options: Value) -> Vec<Duration> {
        let shop = self.postgres.database().await;
        shop.execute("create table items (id bigserial primary key, count int, label text)").await;
        self.kafka.create_topic(&shop.topic("items"), 1, &[]).await;
        worker.create(shop.name(), shop.source_config(amend(options, json!({"snapshot.mode": "no_data"})))).await;
        let streaming = "pg_stat_replication join pg_stat_activity using (pid) where datname = current_database()
            and pg_stat_replication.state = 'streaming'";
        eventually("the stream to start", async || shop.count(streaming).await > 0).await;

        let times = self.time(shop.topic("items"), write(&shop, self.load())).await;
        worker.delete(&format!("/connectors/{}", shop.name())).await.success();
        times
    }

    /// Without Postgres: a producer commits whatever has fallen due during its last transaction.
    async fn bare(&self) -> Vec<Duration> {
        let (topic, Load { a_second, rows, commits }) = (unique("bare").into(), self.load());
        let mut records = RecordBuffer::default();
        let value = records.store(&RECORD);
        (0..rows).for_each(|_| records.push(&topic, None, None, Some(value.clone())));
        let mut writer = writer_for(self.kafka, std::slice::from_ref(&records)).await;
        let produce = move || {
            let (start, mut sent) = (Instant::now(), Vec::new());
            let due = |commit: usize| start + Duration::from_secs(1) / a_second * commit as u32;
            while sent.len() < commits {
                std::thread::sleep(due(sent.len()).saturating_duration_since(Instant::now()));
                while sent.len() < commits && due(sent.len()) <= Instant::now() {
                    writer.append(&records).expect("the broker takes records");
                    sent.push(due(sent.len()));
                }
                writer.commit(None).expect("a commit");
            }
            sent
        };
        self.time(topic.to_string(), async { tokio::task::spawn_blocking(produce).await.expect("all is sent") }).await
    }

    fn load(&self) -> Load {
        let a_second = self.rate.min(MOST_COMMITS_A_SECOND);
        let commits = a_second as usize * self.length.as_secs() as usize;
        Load { a_second, rows: (self.rate / a_second) as usize, commits }
    }

    async fn time(&self, topic: String, send: impl Future<Output = Vec<Instant>>) -> Vec<Duration> {
        let (kafka, Load { a_second, rows, commits }) = (self.kafka.clone(), self.load());
        let consumer = tokio::task::spawn_blocking(move || arrivals(&kafka, &topic, rows * commits));
        let (sent, arrived) = (send.await, consumer.await.expect("every row arrives"));
        let times = sent.iter().zip(arrived.chunks(rows)).map(|(sent, arrived)| arrived[rows - 1] - *sent);
        times.skip(a_second as usize * WARM_UP.as_secs() as usize).collect()
    }
}

/// When each transaction was sent.
async fn write(shop: &Database, Load { a_second, rows, commits }: Load) -> Vec<Instant> {
    let client = shop.connect().await;
    let insert = format!("insert into items (count, label) select n, md5(n::text) from generate_series(1, {rows}) n");
    let insert = client.prepare(&insert).await.expect("a valid statement");
    let (mut ticks, mut sent) = (tokio::time::interval(Duration::from_secs(1) / a_second), Vec::new());
    for _ in 0..commits {
        ticks.tick().await;
        sent.push(Instant::now());
        client.execute(&insert, &[]).await.expect("new rows");
    }
    sent
}

fn arrivals(kafka: &Kafka, topic: &str, count: usize) -> Vec<Instant> {
    let mut config = kafka.client_config();
    config.set("group.id", "latency").set("enable.auto.commit", "false").set("isolation.level", "read_committed");
    let consumer: BaseConsumer = config.set("fetch.queue.backoff.ms", "1").create().expect("a consumer");
    let mut partition = TopicPartitionList::new();
    partition.add_partition_offset(topic, 0, Offset::Beginning).expect("a valid offset");
    consumer.assign(&partition).expect("an assignment");
    let next = |_| consumer.poll(PATIENCE).expect("a record in time").map(|_| Instant::now()).expect("a record");
    (0..count).map(next).collect()
}
