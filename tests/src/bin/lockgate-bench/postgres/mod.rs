//! The Postgres part: which runs there are, and what each is held against.

mod bare;
mod bare_writes;
mod chain;
mod debezium;
pub mod latency;
pub mod matrix;
mod runs;
mod shapes;
mod workload;

use clap::{Parser, ValueEnum};
use lockgate_tests::{Kafka, Postgres, PostgresOptions, name_and_value};
use serde_json::json;

use crate::report::{BARE, Comparison, OURS, Report};
use crate::timing::Timing;
use debezium::Debezium;
use runs::{Bench, Phase, raw_topic};
use shapes::Shape;
use workload::Workload;

const DEBEZIUM: &str = "Debezium";
const CONTRACTS: &str = "Streaming two contract versions";
const SINK: &str = "Kafka into Postgres";
const JSON: [(&str, bool); 2] = [("Streaming as JSON", false), ("Streaming as JSON with schemas", true)];
const TENFOLD: [&str; 2] = ["Streaming ten times the rows", "Snapshot of ten times the rows"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scenario {
    Stream,
    Snapshot,
    /// Streaming with and without five transforms.
    Transforms,
    /// Streaming with `JsonConverter`.
    Json,
    Contracts,
    Embedded,
    Sink,
    /// Ten times the contract versions.
    Versions,
    /// Ten times the rows.
    Memory,
}

#[derive(Parser)]
pub struct Arguments {
    /// Which to run; all by default
    scenarios: Vec<Scenario>,
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    rows: u64,
    #[arg(long)]
    without_debezium: bool,
    /// Another option for Debezium's connector
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    debezium: Vec<(String, String)>,
    /// Another option for Lockgate's source
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    lockgate: Vec<(String, String)>,
}

const POSTGRES_SETTINGS: &[(&str, &str)] =
    &[("shared_buffers", "1GB"), ("max_wal_size", "16GB"), ("checkpoint_timeout", "1h"), ("autovacuum", "off")];

async fn start_postgres() -> Postgres {
    Postgres::start(PostgresOptions { settings: POSTGRES_SETTINGS, ..Default::default() }).await
}

pub async fn run(kafka: &Kafka, arguments: Arguments, repeats: u8) -> Report {
    let wanted = |scenario| arguments.scenarios.is_empty() || arguments.scenarios.contains(&scenario);
    let postgres = start_postgres().await;
    let bench = Bench { kafka: kafka.clone(), options: arguments.lockgate.clone() };
    let orders = Workload::create(&postgres, Shape::Orders, arguments.rows).await;
    let heading = format!("{} rows; medians of {repeats} runs, and the highest peak.", arguments.rows);
    let mut report = Report::new(heading, "row", DEBEZIUM);
    for (job, target) in [
        (Phase::Stream.title(), "5x or 90%; 1/10 of the CPU"),
        (Phase::Snapshot.title(), "8x or 90%; 1/10 of the CPU"),
        (CONTRACTS, "85%"),
        (SINK, "80%"),
        (JSON[0].0, "2x"),
        (JSON[1].0, "2x"),
    ] {
        report.compare(Comparison { job: job.to_owned(), ours: OURS, peers: vec![DEBEZIUM], target });
    }

    let raw_records = bench.warm_broker_up(&orders).await;
    let has_peer = [Scenario::Stream, Scenario::Snapshot, Scenario::Transforms, Scenario::Json].into_iter().any(wanted);
    let debezium = match !arguments.without_debezium && has_peer {
        true => Some(Debezium::start(&bench.kafka, &arguments.debezium).await),
        false => None,
    };
    for (scenario, phase) in [(Scenario::Stream, Phase::Stream), (Scenario::Snapshot, Phase::Snapshot)] {
        if !wanted(scenario) {
            continue;
        }
        if let Some(debezium) = &debezium {
            eprintln!("warming Debezium up: {}", debezium.run(&orders, phase).await);
        }
        for _ in 0..repeats {
            let mut add = |runner, timing: Timing| report.add(phase.title(), runner, timing);
            add(OURS, bench.to_kafka(&orders, phase).await);
            if let Some(debezium) = &debezium {
                add(DEBEZIUM, debezium.run(&orders, phase).await);
            }
            add(phase.bare_reader(), bench.bare(&orders, Some(phase), None).await);
            add("Bare producer", bench.bare(&orders, None, Some(&raw_records)).await);
            add(BARE, bench.bare(&orders, Some(phase), Some(&raw_records)).await);
        }
    }
    if wanted(Scenario::Transforms) {
        chain::run(&bench, debezium.as_ref(), &orders, repeats, &mut report).await;
    }
    for (job, has_schemas) in JSON.into_iter().filter(|_| wanted(Scenario::Json)) {
        let class = "org.apache.kafka.connect.json.JsonConverter";
        let own = json!({
            "key.converter": class, "key.converter.schemas.enable": has_schemas.to_string(),
            "value.converter": class, "value.converter.schemas.enable": has_schemas.to_string(),
        });
        for _ in 0..repeats {
            report.add(job, OURS, bench.stream_with(&orders, own.clone(), raw_topic).await);
            if let Some(debezium) = &debezium {
                report.add(job, DEBEZIUM, debezium.run_with(&orders, Phase::Stream, own.clone(), raw_topic).await);
            }
        }
    }
    drop((debezium, raw_records));

    if wanted(Scenario::Contracts) {
        let records = bench.contract_records(&orders).await;
        for _ in 0..repeats {
            report.add(CONTRACTS, OURS, bench.contracts(&orders, 2).await);
            report.add(CONTRACTS, "Bare producer", bench.bare(&orders, None, Some(&records)).await);
            report.add(CONTRACTS, BARE, bench.bare(&orders, Some(Phase::Stream), Some(&records)).await);
        }
    }
    for _ in 0..repeats {
        if wanted(Scenario::Embedded) {
            report.add("Streaming into the embedded log", OURS, bench.to_embedded(&orders, Phase::Stream).await);
            report.add("Snapshot into the embedded log", OURS, bench.to_embedded(&orders, Phase::Snapshot).await);
        }
        if wanted(Scenario::Sink) {
            report.add(SINK, OURS, bench.sink(&orders).await);
            report.add(SINK, BARE, bare_writes::upsert(&orders).await);
            report.add(SINK, "COPY", bare_writes::copy(&orders).await);
            report.add(SINK, "Inside the server", bare_writes::upsert_inside(&orders).await);
        }
    }
    if wanted(Scenario::Versions) {
        report.add("Streaming twenty contract versions", OURS, bench.contracts(&orders, 20).await);
    }
    drop(orders);
    if wanted(Scenario::Memory) {
        let orders = Workload::create(&postgres, Shape::Orders, arguments.rows * 10).await;
        for (title, phase) in TENFOLD.into_iter().zip([Phase::Stream, Phase::Snapshot]) {
            report.add(title, OURS, bench.to_kafka(&orders, phase).await);
        }
    }
    report
}
