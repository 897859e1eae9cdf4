//! Each shape into Kafka beside Debezium, and into Postgres beside its own logical replication.

use clap::Parser;
use lockgate_tests::{Kafka, LogKind, amend, name_and_value};
use serde_json::{Value, json};

use super::debezium::Debezium;
use super::runs::{Bench, Phase};
use super::shapes::Shape;
use super::workload::{PUBLICATION, Workload};
use super::{DEBEZIUM, start_postgres};
use crate::chosen;
use crate::report::{BARE, Comparison, OURS, Report};
use crate::timing::{Subject, Timing};

const NATIVE: &str = "Logical replication";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Job {
    Stream,
    Snapshot,
    /// From Postgres to Postgres
    Mirror,
}

#[derive(Parser)]
pub struct Arguments {
    /// Which to run; all by default
    shapes: Vec<Shape>,
    #[arg(long, value_delimiter = ',')]
    jobs: Vec<Job>,
    /// Each shape has about as much work as this many rows of the reference workload
    #[arg(long, default_value_t = 400_000, value_parser = clap::value_parser!(u64).range(100_000..))]
    rows: u64,
    #[arg(long)]
    without_debezium: bool,
    /// Another option for Lockgate's source
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    lockgate: Vec<(String, String)>,
}

pub async fn run(kafka: &Kafka, arguments: Arguments, repeats: u8) -> Report {
    let (postgres, jobs) = (start_postgres().await, chosen(&arguments.jobs));
    let bench = Bench { kafka: kafka.clone(), options: arguments.lockgate };
    let mut report = Report::new(format!("Medians of {repeats} runs, and the highest peak."), "change", "its peer");
    let mut debezium = None;
    if jobs != [Job::Mirror] {
        let orders = Workload::create(&postgres, Shape::Orders, arguments.rows).await;
        bench.warm_broker_up(&orders).await;
        if !arguments.without_debezium {
            let debezium = debezium.insert(Debezium::start(kafka, &[]).await);
            for phase in [Phase::Stream, Phase::Snapshot] {
                eprintln!("warming Debezium up: {}", debezium.run(&orders, phase).await);
            }
        }
    }
    for shape in chosen(&arguments.shapes) {
        let orders = Workload::create(&postgres, shape, arguments.rows).await;
        let records = if jobs != [Job::Mirror] { Some(bench.raw_records(&orders).await) } else { None };
        for &job in jobs.iter().filter(|job| **job != Job::Snapshot || shape.has_own_rows()) {
            let title = format!("{}: {}", shape.title(), format!("{job:?}").to_lowercase());
            let phase = if job == Job::Snapshot { Phase::Snapshot } else { Phase::Stream };
            for _ in 0..repeats {
                if job == Job::Mirror {
                    report.add(&title, OURS, relay(&bench, &orders).await);
                    report.add(&title, NATIVE, subscribe(&bench, &orders).await);
                    continue;
                }
                report.add(&title, OURS, bench.to_kafka(&orders, phase).await);
                if let Some(debezium) = &debezium {
                    report.add(&title, DEBEZIUM, debezium.run(&orders, phase).await);
                }
                let bare = match records.as_ref() {
                    Some(records) if orders.script.has_many_tables() => {
                        bench.bare_into_many_topics(&orders, records).await
                    }
                    records => bench.bare(&orders, Some(phase), records).await,
                };
                report.add(&title, BARE, bare);
            }
            let target = if job == Job::Mirror { "1x" } else { "2x or 85%" };
            report.compare(Comparison { job: title, ours: OURS, peers: vec![DEBEZIUM, NATIVE], target });
        }
    }
    report
}

/// A relay from the source straight to the sink.
async fn relay(bench: &Bench, orders: &Workload) -> Timing {
    let (target, run) = (orders.target().await, orders.new_run(Phase::Stream).await);
    let worker = bench.worker(LogKind::Embedded).await;
    let sink = target.sink_config(json!({}));
    let options = sink.as_object().into_iter().flatten();
    let sink: Value = options.map(|(name, value)| (format!("relay.to.{name}"), value.clone())).collect();
    let config = orders.source_config(&run, Phase::Stream, amend(sink, json!({"relay": "to"})), &bench.options);
    worker.create("relay", config).await;
    let timing = orders.time_mirror(&Subject::of(&worker), &target).await;
    drop(worker);
    orders.end_run(&run).await;
    timing
}

async fn subscribe(bench: &Bench, orders: &Workload) -> Timing {
    let (target, run) = (orders.target().await, orders.new_run(Phase::Stream).await);
    // The clock wants a worker. This one stays idle, and its figures are left out.
    let idle = bench.worker(LogKind::Embedded).await;
    let (port, name) = (orders.database.server().port(), orders.database.name());
    let create = format!(
        "create subscription {run} connection 'host=127.0.0.1 port={port} user=postgres dbname={name}'
         publication {PUBLICATION} with (create_slot = false, slot_name = {run}, copy_data = false, binary = true)"
    );
    target.execute(&create).await;
    let timing = orders.time_mirror(&Subject::of(&idle), &target).await;
    target.execute(&format!("drop subscription {run}")).await;
    Timing { cpu_us_per_row: None, peak_megabytes: None, ..timing }
}
