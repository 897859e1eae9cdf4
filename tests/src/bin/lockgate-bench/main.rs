//! Times Lockgate beside the Java connectors on Kafka Connect, and beside the bare limits. The method is in
//! `docs/benchmarks.md`.

mod cluster;
mod kafka;
mod mongo;
mod peer;
mod postgres;
mod rabbitmq;
mod report;
mod timing;

use clap::{Parser, Subcommand};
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
    /// Beside Debezium and mongo-kafka
    Mongodb(mongo::Arguments),
    /// A relay from Kafka to Kafka, beside MirrorMaker 2
    Kafka(kafka::Arguments),
    /// A relay from RabbitMQ to RabbitMQ, beside the shovel plugin
    Rabbitmq(rabbitmq::Arguments),
    /// Many connectors on three workers, beside Kafka Connect; one run
    Cluster(cluster::Arguments),
}

const BROKER_JVM: &[&str] = &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"];

#[tokio::main]
async fn main() {
    let Arguments { part, repeats } = Arguments::parse();
    let broker = tokio::sync::OnceCell::new();
    let kafka = || broker.get_or_init(|| Kafka::start(KafkaOptions { jvm: Some(BROKER_JVM), ..Default::default() }));
    let both = || vec![Part::Postgres(Parser::parse_from([""])), Part::Mongodb(Parser::parse_from([""]))];
    for part in part.map_or_else(both, |part| vec![part]) {
        let report = match part {
            Part::Postgres(arguments) => postgres::run(kafka().await, arguments, repeats).await.to_string(),
            Part::Mongodb(arguments) => mongo::run(kafka().await, arguments, repeats).await.to_string(),
            Part::Kafka(arguments) => kafka::run(kafka().await, arguments, repeats).await,
            Part::Rabbitmq(arguments) => rabbitmq::run(arguments, repeats).await,
            Part::Cluster(arguments) => cluster::run(kafka().await, arguments).await,
        };
        print!("{report}");
    }
}

/// Each of Lockgate's runs has a new one, so that its peak memory is its own.
async fn new_worker(kafka: &Kafka, log: LogKind) -> Worker {
    Worker::start_with(log, WorkerOptions { broker: Some(kafka), ..WorkerOptions::default() }).await
}
