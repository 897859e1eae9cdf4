//! One worker with many connectors, contracts and schemas, and with a tenth of them: start-up, idle cost, and the
//! calls that people and their tools make.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use lockgate_tests::{Kafka, LogKind, Reply, Worker, WorkerOptions, eventually_within, scratch_folder, unique};
use reqwest::Method;
use serde_json::{Value, json};

use crate::report::{percentile, side_by_side};

const CALLS: usize = 11;
const AT_ONCE: usize = 8;
const VERSIONS: usize = 10;
const SCHEMAS_A_CONNECTOR: usize = 20;
const LIMIT: Duration = Duration::from_secs(600);
const IDLE: Duration = Duration::from_secs(5);
const TEXT: &str = "org.apache.kafka.connect.storage.StringConverter";

#[derive(clap::Parser)]
pub struct Arguments {
    /// Each comes with a contract and twenty schemas
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(10..=5000))]
    connectors: u16,
    /// Leave the worker on Kafka out
    #[arg(long)]
    embedded: bool,
}

pub async fn run(kafka: &Kafka, arguments: Arguments) -> String {
    let (count, mut columns) = (usize::from(arguments.connectors), Vec::new());
    for log in [LogKind::Embedded, LogKind::Kafka].into_iter().take(if arguments.embedded { 1 } else { 2 }) {
        for count in [count / 10, count] {
            columns.push((format!("{log:?}, {count}"), measure(kafka, log, count).await));
        }
    }
    side_by_side(&columns)
}

/// Each version has one field more.
fn schema(subject: usize, version: usize) -> Value {
    let field = |at| json!({"name": format!("field_{at}"), "type": ["null", "string"], "default": null});
    let fields: Vec<_> =
        [json!({"name": "id", "type": "long"})].into_iter().chain((0..10 + version).map(field)).collect();
    json!({"type": "record", "name": format!("Thing{subject}"), "fields": fields})
}

fn registration(subject: usize, version: usize) -> Value {
    json!({"schema": schema(subject, version).to_string()})
}

/// Unlike `Worker::send`, it spends no time on checking the reply's form.
async fn call(worker: &Worker, method: Method, path: &str, body: &Value) {
    let request = worker.request(method, path);
    let reply = if body.is_null() { request } else { request.json(body) }.send().await.expect("an answer");
    assert!(reply.status().is_success(), "{path}: {}", reply.text().await.unwrap_or_default());
    reply.bytes().await.expect("a body");
}

async fn seconds(work: impl Future) -> String {
    let began = Instant::now();
    work.await;
    format!("{:.2}", began.elapsed().as_secs_f64())
}

async fn until_running(worker: &Worker, count: usize) {
    eventually_within(LIMIT, "every task to run", async || {
        let all = Reply::of(worker.request(Method::GET, "/connectors?expand=status")).await.body;
        let all = all.as_object().into_iter().flat_map(|all| all.values());
        all.filter(|one| one["status"]["tasks"][0]["state"] == "RUNNING").count() == count
    })
    .await;
}

async fn measure(kafka: &Kafka, log: LogKind, count: usize) -> Vec<(&'static str, String)> {
    let (files, topic, mut figures) = (scratch_folder(), unique("lines"), Vec::new());
    let mut note = |what, figure: String| {
        eprintln!("{log:?}, {count}: {what}: {figure}");
        figures.push((what, figure));
    };
    let properties = &[("files.writable.paths", &*files.path().to_string_lossy())];
    let mut worker = Worker::start_with(log, WorkerOptions { broker: Some(kafka), properties, env: &[] }).await;
    worker.post(&format!("/topics/{topic}/batch"), json!({"messages": [{"value": "line"}]})).await.success();

    let register = async |subject| {
        for version in 0..VERSIONS {
            let path = format!("/subjects/thing-{subject}/versions");
            call(&worker, Method::POST, &path, &registration(subject, version)).await;
        }
    };
    let subjects = stream::iter(0..count * SCHEMAS_A_CONNECTOR / VERSIONS);
    note("Registering the schemas, s", seconds(subjects.for_each_concurrent(AT_ONCE, register)).await);
    let contract = |number| {
        let name = format!("{topic}_{number}");
        json!({"name": name, "version": 1, "from": "shop.public.things", "key": ["id"], "schema": schema(number, 0)})
    };
    let contracts: Vec<_> = (0..count).map(|number| format!("{}\n", contract(number))).collect();
    for (number, contract) in contracts.iter().enumerate() {
        worker.write_file(&format!("contracts/{number}.yaml"), contract);
    }
    note("`apply` of the contracts, s", seconds(async { worker.cli(&["apply", "contracts"]).await.success() }).await);
    let create = async |number| {
        let file = files.path().join(format!("{number}.txt"));
        let config = json!({
            "connector.class": "FileStreamSink", "topics": topic, "file": file, "key.converter": TEXT, "value.converter": TEXT,
        });
        call(&worker, Method::PUT, &format!("/connectors/{topic}-{number}/config"), &config).await;
    };
    let creation = async {
        stream::iter(0..count).for_each_concurrent(AT_ONCE, create).await;
        until_running(&worker, count).await;
    };
    note("Creating the connectors, s", seconds(creation).await);

    worker.stop().await;
    note("Start, to answering, s", seconds(worker.restart()).await);
    note("From there to every task running, s", seconds(until_running(&worker, count)).await);
    tokio::time::sleep(IDLE).await;
    let before = worker.process().cpu_time();
    tokio::time::sleep(IDLE).await;
    note(
        "Idle CPU, % of a core",
        format!("{:.1}", 100.0 * (worker.process().cpu_time() - before).div_duration_f64(IDLE)),
    );
    note("Idle memory, MB", (worker.process().status("VmRSS") * 1024 / 1_000_000).to_string());
    note("`check` of the contracts, s", seconds(async { worker.cli(&["check", "contracts"]).await.success() }).await);

    let (one_status, next) = (format!("/connectors/{topic}-0/status"), registration(0, VERSIONS));
    for (what, path, body) in [
        ("A connector's status, ms", &*one_status, &Value::Null),
        ("Every connector's status, ms", "/connectors?expand=status", &Value::Null),
        ("The console's overview, ms", "/overview", &Value::Null),
        ("Metrics, ms", "/metrics", &Value::Null),
        ("All subjects, ms", "/subjects", &Value::Null),
        ("A schema by its id, ms", "/schemas/ids/7", &Value::Null),
        ("A check of compatibility, ms", "/compatibility/subjects/thing-0/versions", &next),
    ] {
        let mut times = Vec::new();
        for _ in 0..CALLS {
            let began = Instant::now();
            call(&worker, if body.is_null() { Method::GET } else { Method::POST }, path, body).await;
            times.push(began.elapsed());
        }
        note(what, format!("{:.1}", percentile(&mut times, 50)));
    }
    figures
}
