//! Times Lockgate beside the Java connectors on Kafka Connect, and beside the bare limits. The method is in
//! `docs/benchmarks.md`.

mod api;
mod cluster;
mod consumer;
mod kafka;
mod mongo;
mod peer;
mod postgres;
mod producer;
mod queues;
mod rabbitmq;
mod report;
mod steady;
mod timing;

use clap::{Parser, Subcommand, ValueEnum};
use lockgate_tests::{Kafka, KafkaOptions, LogKind, Worker, WorkerOptions};

/// The bare producer gets the allocator that the worker has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "./dev bench")]
struct Arguments {
    /// Postgres and MongoDB by default
    #[command(subcommand)]
    part: Option<Part>,
    /// The median of this many runs is reported
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
}

#[derive(Subcommand)]
enum Part {
    /// Beside Debezium
    Postgres(postgres::Arguments),
    /// Other tables and loads, beside Debezium and beside Postgres's logical replication
    Shapes(postgres::matrix::Arguments),
    /// From a commit to a consumer, beside Debezium; one run
    Latency(postgres::latency::Arguments),
    /// Beside Debezium and mongo-kafka
    Mongodb(mongo::Arguments),
    /// A relay from Kafka to Kafka, beside MirrorMaker 2
    Kafka(kafka::Arguments),
    /// A relay from RabbitMQ to RabbitMQ, beside the shovel plugin
    Rabbitmq(rabbitmq::Arguments),
    /// Many connectors on three workers, beside Kafka Connect; one run
    Cluster(cluster::Arguments),
    /// Files beside Kafka Connect; queues, webhooks and outboxes
    Queues(queues::Arguments),
    /// One worker with many connectors, contracts and schemas; one run
    Api(api::Arguments),
    /// Memory, files and disk under an hour's load
    Steady(steady::Arguments),
}

const BROKER_JVM: &[&str] = &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"];

#[tokio::main]
async fn main() {
    let Arguments { part, repeats } = Arguments::parse();
    let broker = tokio::sync::OnceCell::new();
    let kafka = || broker.get_or_init(start_broker);
    let both = || vec![Part::Postgres(Parser::parse_from([""])), Part::Mongodb(Parser::parse_from([""]))];
    for part in part.map_or_else(both, |part| vec![part]) {
        let report = match part {
            Part::Postgres(arguments) => postgres::run(kafka().await, arguments, repeats).await.to_string(),
            Part::Mongodb(arguments) => mongo::run(kafka().await, arguments, repeats).await.to_string(),
            Part::Kafka(arguments) => kafka::run(kafka().await, arguments, repeats).await,
            Part::Rabbitmq(arguments) => rabbitmq::run(arguments, repeats).await,
            Part::Cluster(arguments) => cluster::run(kafka().await, arguments).await,
            Part::Shapes(arguments) => postgres::matrix::run(kafka().await, arguments, repeats).await.to_string(),
            Part::Latency(arguments) => postgres::latency::run(kafka().await, arguments).await,
            Part::Queues(arguments) => queues::run(arguments, repeats).await.to_string(),
            Part::Api(arguments) => api::run(kafka().await, arguments).await,
            Part::Steady(arguments) => steady::run(kafka().await, arguments).await,
        };
        print!("{report}");
    }
}

/// All of a kind, or those that were asked for.
fn chosen<T: ValueEnum + Copy + PartialEq>(asked: &[T]) -> Vec<T> {
    T::value_variants().iter().copied().filter(|each| asked.is_empty() || asked.contains(each)).collect()
}

async fn start_broker() -> Kafka {
    Kafka::start(KafkaOptions { jvm: Some(BROKER_JVM), ..Default::default() }).await
}

/// Each of Lockgate's runs has a new one, so that its peak memory is its own.
async fn new_worker(kafka: &Kafka, log: LogKind) -> Worker {
    Worker::start_with(log, WorkerOptions { broker: Some(kafka), ..WorkerOptions::default() }).await
}
