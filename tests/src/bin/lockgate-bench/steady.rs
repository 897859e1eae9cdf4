//! Whether anything grows under a long, steady load: Postgres, through a log, into Postgres.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lockgate_tests::{Kafka, LogKind, Postgres, PostgresOptions, Worker, same_table};
use serde_json::json;

use crate::new_worker;

const SAMPLES: u32 = 6;
const ROWS: u64 = 10_000;
const COMMITS_A_SECOND: u32 = 20;

#[derive(clap::Parser)]
pub struct Arguments {
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Updates a second, through each log
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(20..=100_000))]
    rate: u64,
}

pub async fn run(kafka: &Kafka, arguments: Arguments) -> String {
    let postgres = Postgres::start(PostgresOptions::default()).await;
    let runs = [LogKind::Embedded, LogKind::Kafka].map(|log| through(kafka, &postgres, log, &arguments));
    let heading = "| Log | Minute | Updates | Memory, MB | Open files | Threads | Data folder, MB | Retained WAL, MB |";
    format!("\n{heading}\n|---|--:|--:|--:|--:|--:|--:|--:|\n{}", join_all(runs).await.concat())
}

async fn through(kafka: &Kafka, postgres: &Postgres, log: LogKind, arguments: &Arguments) -> String {
    let (shop, copy, worker) = (postgres.database().await, postgres.database().await, new_worker(kafka, log).await);
    let items = format!("select n, 0, md5(n::text) from generate_series(0, {ROWS} - 1) n");
    shop.execute(&format!("create table items (id int primary key, count int, label text); insert into items {items}"))
        .await;
    let retention = json!({
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
        "topic.creation.default.retention.ms": "60000",
    });
    worker.create("source", shop.source_config(retention)).await;
    worker.create("sink", copy.sink_config(json!({"topics": shop.topic("items")}))).await;

    let (step, length) = (arguments.rate / u64::from(COMMITS_A_SECOND), Duration::from_secs(60 * arguments.minutes));
    let (began, mut ticks) = (Instant::now(), tokio::time::interval(Duration::from_secs(1) / COMMITS_A_SECOND));
    let (mut updates, mut lines) = (0, String::new());
    for sample in 1..=SAMPLES {
        while began.elapsed() < length * sample / SAMPLES {
            ticks.tick().await;
            let ids = format!("select ({updates} + n) % {ROWS} from generate_series(1, {step}) n");
            shop.execute(&format!("update items set count = count + 1 where id = any(array({ids}))")).await;
            updates += step;
        }
        worker.assert_no_task_failed().await;
        let retained = "select round((pg_current_wal_lsn() - restart_lsn) / 1e6) from pg_replication_slots
            where database = current_database()";
        let (minute, wal) = (began.elapsed().as_secs() / 60, shop.value(retained).await);
        let line = format!("| {log:?} | {minute} | {updates} | {} | {wal} |", holdings(&worker));
        eprintln!("{line}");
        let _ = writeln!(lines, "{line}");
    }
    worker.eventually("an equal copy", async || same_table(&shop, &copy, "items").await).await;
    lines
}

fn holdings(worker: &Worker) -> String {
    let process = worker.process();
    let files = std::fs::read_dir(format!("/proc/{}/fd", process.id())).expect("a running worker").count();
    let (memory, threads) = (process.status("VmRSS") * 1024 / 1_000_000, process.status("Threads"));
    format!("{memory} | {files} | {threads} | {}", bytes_in(worker.folder()) / 1_000_000)
}

fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(about) if about.is_dir() => bytes_in(&entry.path()),
        about => about.map_or(0, |about| about.len()),
    };
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
