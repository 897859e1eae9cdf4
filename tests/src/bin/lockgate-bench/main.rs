//! Times Lockgate beside Debezium on Kafka Connect, and beside the bare limits. The method is in
//! `docs/benchmarks.md`.

mod bare;
mod connect;
mod report;
mod runs;
mod timing;
mod workload;

use clap::{Parser, ValueEnum};
use lockgate_tests::{Kafka, KafkaOptions, Postgres, PostgresOptions};

use connect::Connect;
use report::Report;
use runs::{Bench, Phase};
use timing::Timing;
use workload::Workload;

/// The bare producer gets the allocator that the worker has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scenario {
    Stream,
    Snapshot,
    Contracts,
    Embedded,
    Sink,
    /// Ten times the rows.
    Memory,
}

#[derive(Parser)]
#[command(name = "./dev bench")]
struct Arguments {
    /// Which to run; all by default
    scenarios: Vec<Scenario>,
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    rows: u64,
    /// The median of this many runs is reported
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
    #[arg(long)]
    without_debezium: bool,
    /// Another option for Debezium's connector
    #[arg(long, value_name = "NAME=VALUE", value_parser = option)]
    debezium: Vec<(String, String)>,
    /// Another option for Lockgate's source
    #[arg(long, value_name = "NAME=VALUE", value_parser = option)]
    lockgate: Vec<(String, String)>,
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

const POSTGRES_SETTINGS: &[(&str, &str)] =
    &[("shared_buffers", "1GB"), ("max_wal_size", "16GB"), ("checkpoint_timeout", "1h"), ("autovacuum", "off")];
const BROKER_WARM_UPS: usize = 5;
const BROKER_JVM: &[&str] = &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"];

#[tokio::main]
async fn main() {
    let arguments = Arguments::parse();
    let wanted = |scenario| arguments.scenarios.is_empty() || arguments.scenarios.contains(&scenario);
    let postgres = Postgres::start(PostgresOptions { settings: POSTGRES_SETTINGS, ..Default::default() }).await;
    let kafka = Kafka::start(KafkaOptions { jvm: Some(BROKER_JVM), ..Default::default() }).await;
    let bench = Bench { kafka, options: arguments.lockgate.clone() };
    let orders = Workload::create(&postgres, arguments.rows).await;
    let mut report = Report::new(arguments.rows, arguments.repeats);

    eprintln!("warming the broker up");
    let raw_records = bench.raw_records(&orders).await;
    for _ in 0..BROKER_WARM_UPS {
        bench.bare(&orders, None, Some(&raw_records)).await;
    }
    let connect = match !arguments.without_debezium && (wanted(Scenario::Stream) || wanted(Scenario::Snapshot)) {
        true => Some(Connect::start(&bench.kafka, &arguments.debezium).await),
        false => None,
    };
    for (scenario, phase) in [(Scenario::Stream, Phase::Stream), (Scenario::Snapshot, Phase::Snapshot)] {
        if !wanted(scenario) {
            continue;
        }
        if let Some(connect) = &connect {
            eprintln!("warming Debezium up: {}", connect.run(&orders, phase).await);
        }
        for _ in 0..arguments.repeats {
            let mut add = |runner, timing: Timing| report.add(phase.title(), runner, timing);
            add(report::LOCKGATE, bench.to_kafka(&orders, phase).await);
            if let Some(connect) = &connect {
                add(report::DEBEZIUM, connect.run(&orders, phase).await);
            }
            add(phase.bare_reader(), bench.bare(&orders, Some(phase), None).await);
            add("Bare producer", bench.bare(&orders, None, Some(&raw_records)).await);
            add(report::BARE, bench.bare(&orders, Some(phase), Some(&raw_records)).await);
        }
    }
    drop((connect, raw_records));

    if wanted(Scenario::Contracts) {
        let records = bench.contract_records(&orders).await;
        for _ in 0..arguments.repeats {
            report.add(report::CONTRACTS, report::LOCKGATE, bench.contracts(&orders).await.0);
            report.add(report::CONTRACTS, "Bare producer", bench.bare(&orders, None, Some(&records)).await);
            report.add(report::CONTRACTS, report::BARE, bench.bare(&orders, Some(Phase::Stream), Some(&records)).await);
        }
    }
    for _ in 0..arguments.repeats {
        if wanted(Scenario::Embedded) {
            report.add(
                "Streaming into the embedded log",
                report::LOCKGATE,
                bench.to_embedded(&orders, Phase::Stream).await,
            );
            report.add(
                "Snapshot into the embedded log",
                report::LOCKGATE,
                bench.to_embedded(&orders, Phase::Snapshot).await,
            );
        }
        if wanted(Scenario::Sink) {
            report.add("Kafka into Postgres", report::LOCKGATE, bench.sink(&orders).await);
            report.add("Kafka into Postgres", report::BARE, orders.bare_upsert().await);
        }
    }
    drop(orders);
    if wanted(Scenario::Memory) {
        let orders = Workload::create(&postgres, arguments.rows * 10).await;
        for (title, phase) in report::TENFOLD.into_iter().zip([Phase::Stream, Phase::Snapshot]) {
            report.add(title, report::LOCKGATE, bench.to_kafka(&orders, phase).await);
        }
    }
    print!("{report}");
}
