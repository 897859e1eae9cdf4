//! Queues, webhooks and outboxes on the embedded log, each beside its bare limit; files on Kafka, beside Kafka Connect.

mod bare;
mod files;

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use lockgate_tests::{
    ActiveMq, LogKind, Outbox, OutboxKind, Postgres, PostgresOptions, RabbitMq, RabbitMqOptions, Worker, amend,
};
use serde_json::{Value, json};

use crate::chosen;
use crate::report::{BARE, Comparison, OURS, Report};
use crate::timing::{Subject, Timing};

const BATCH: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum System {
    /// Into Kafka and out of it, beside Kafka Connect
    File,
    PostgresQueue,
    Rabbitmq,
    Activemq,
    /// To another worker's route for single messages
    Webhook,
    PostgresOutbox,
    MongoOutbox,
}

#[derive(clap::Parser)]
pub struct Arguments {
    /// Which to run; all by default
    systems: Vec<System>,
    /// Files get ten times as many, and ActiveMQ and webhooks a fifth
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(50_000..))]
    messages: u64,
}

struct Bench {
    report: Report,
    jobs: HashSet<String>,
}

pub async fn run(arguments: Arguments, repeats: u8) -> Report {
    let heading = format!("Messages of 200 bytes; medians of {repeats} runs, and the highest peak.");
    let report = Report::new(heading, "message", "a peer");
    let mut bench = Bench { report, jobs: HashSet::new() };
    let count = arguments.messages.next_multiple_of(5 * BATCH);
    for system in chosen(&arguments.systems) {
        match system {
            System::File => files::run(&mut bench.report, 10 * count, repeats).await,
            System::PostgresQueue => {
                let database = Postgres::start(PostgresOptions::default()).await.database().await;
                let config = |class| {
                    json!({
                        "connector.class": class, "queue": "queue", "declare": true, "database.user": "postgres",
                        "database.hostname": "127.0.0.1", "database.port": database.server().port(),
                        "database.dbname": database.name(),
                    })
                };
                let configs = ["PostgresQueueSink", "PostgresQueueSource"].map(config);
                let bare = async |count: u64| bare::postgres::there_and_back(&database, count).await;
                bench.there_and_back("A Postgres queue", count, repeats, configs, bare).await;
            }
            System::Rabbitmq => {
                let vhost =
                    RabbitMq::start(RabbitMqOptions { full_speed: true, ..Default::default() }).await.vhost().await;
                vhost.declare("queue").await;
                let sink = json!({"connector.class": "RabbitMqSink", "uri": vhost.uri(), "routing.key": "queue"});
                let source = json!({"connector.class": "RabbitMqSource", "uri": vhost.uri(), "queue": "queue"});
                let bare = async |count: u64| bare::rabbitmq::there_and_back(&vhost, count).await;
                bench.there_and_back("RabbitMQ", count, repeats, [sink, source], bare).await;
            }
            System::Activemq => {
                let broker = ActiveMq::start().await;
                let configs = ["AmqpSink", "AmqpSource"].map(|class| broker.config(class, json!({"queue": "queue"})));
                let bare = async |count: u64| bare::activemq::there_and_back(&broker, count).await;
                bench.there_and_back("ActiveMQ", count / 5, repeats, configs, bare).await;
            }
            System::Webhook => {
                for _ in 0..repeats {
                    let sink = |url: String| json!({"connector.class": "WebhookSink", "url": url});
                    let ours = with_endpoint(async |url| there(count / 5, sink(url)).await).await;
                    let bare = with_endpoint(async |url| bare::webhook::post(&url, count / 5).await).await;
                    bench.add("A webhook, as a sink", ours, bare);
                }
            }
            System::PostgresOutbox => bench.outbox("A Postgres outbox", OutboxKind::Postgres, count, repeats).await,
            System::MongoOutbox => bench.outbox("A MongoDB outbox", OutboxKind::Mongo, count, repeats).await,
        }
    }
    bench.report
}

fn payload(number: u64) -> String {
    format!("{:0200}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

async fn filled_outbox(kind: OutboxKind, count: u64) -> Outbox {
    let outbox = Outbox::alone(kind).await;
    let event = |number: u64| {
        Outbox::event(number, json!({"key": number.to_string(), "event": {"body": payload(number), "metadata": {}}}))
    };
    for first in (0..count).step_by(BATCH as usize) {
        outbox.insert((first..first + BATCH).map(event)).await;
    }
    outbox
}

/// Gives `post` the URL of a new worker's route for single messages.
async fn with_endpoint(post: impl AsyncFnOnce(String) -> Timing) -> Timing {
    let endpoint = Worker::start(LogKind::Embedded).await;
    post(format!("{}/topics/hooked/messages", endpoint.url())).await
}

/// Until its task has counted exactly `count` records.
async fn time(worker: &Worker, config: Value, count: u64) -> Timing {
    worker.create("timed", config).await;
    let timing = Subject::of(worker).time_task("timed", count).await;
    assert_eq!(worker.status("timed").await["tasks"][0]["records"], count);
    worker.stop_connector("timed").await;
    timing
}

async fn there(count: u64, sink: Value) -> Timing {
    let mut worker = Worker::start(LogKind::Embedded).await;
    let post = async |first: u64| {
        let message = |number: u64| json!({"key": number.to_string(), "value": payload(number)});
        let messages: Vec<_> = (first..first + BATCH).map(message).collect();
        worker.post("/topics/there/batch", json!({"messages": messages})).await.success();
    };
    stream::iter((0..count).step_by(BATCH as usize)).for_each_concurrent(2, post).await;
    worker.restart().await;
    time(&worker, amend(sink, json!({"topics": "there"})), count).await
}

async fn relay(outbox: &Outbox, count: u64) -> Timing {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("timed", outbox.config(json!({"relay": "log", "relay.log.connector.class": "KafkaSink"}))).await;
    let delivered =
        async || worker.status("timed").await["tasks"][0]["destinations"][0]["delivered"].as_u64().unwrap_or(0);
    let timing = Subject::of(&worker).time(count, delivered, delivered).await;
    worker.eventually("all to be marked", async || outbox.count("SENT").await == count).await;
    timing
}

impl Bench {
    fn add(&mut self, job: &str, ours: Timing, bare: Timing) {
        self.report.add(job, OURS, ours);
        self.report.add(job, BARE, bare);
        if self.jobs.insert(job.to_owned()) {
            self.report.compare(Comparison { job: job.to_owned(), ours: OURS, peers: Vec::new(), target: "" });
        }
    }

    /// `bare` times that many messages into the system, and out of it.
    async fn there_and_back(
        &mut self,
        system: &str,
        count: u64,
        repeats: u8,
        [sink, source]: [Value; 2],
        bare: impl AsyncFn(u64) -> [Timing; 2],
    ) {
        for _ in 0..repeats {
            let there = there(count, sink.clone()).await;
            let back = time(&Worker::start(LogKind::Embedded).await, source.clone(), count).await;
            let [bare_there, bare_back] = bare(count).await;
            self.add(&format!("{system}, as a sink"), there, bare_there);
            self.add(&format!("{system}, as a source"), back, bare_back);
        }
    }

    async fn outbox(&mut self, job: &str, kind: OutboxKind, count: u64, repeats: u8) {
        for _ in 0..repeats {
            let ours = relay(&filled_outbox(kind, count).await, count).await;
            let bare = bare::outbox::relay(&filled_outbox(kind, count).await, count).await;
            self.add(job, ours, bare);
        }
    }
}
