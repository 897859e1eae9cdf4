//! Metrics through a real Prometheus, progress, probes and the worker's own log.

use std::collections::BTreeSet;
use std::fs;

use lockgate_tests::{Database, LogKind, Prometheus, Worker, WorkerOptions, on_both_logs, repository};
use serde_json::{Value, json};

use crate::contracts::shop::{SOURCE, Shop};

on_both_logs!(a_paused_sink_and_a_stopped_source_show_in_prometheus);

async fn a_paused_sink_and_a_stopped_source_show_in_prometheus(log: LogKind) {
    const SINK: &str = "a \"quoted\" sink";
    let shop = Shop::open(log, 3).await;
    let worker = &shop.worker;
    let second = if matches!(log, LogKind::Kafka) { Some(worker.another().await) } else { None };
    let workers: Vec<&Worker> = [worker].into_iter().chain(&second).collect();
    let prometheus = Prometheus::start(&workers).await;
    shop.publish(shop.names(2), json!({})).await;
    let _target = shop.sink(SINK, 2).await;
    prometheus.wait_for(&format!("sum(lockgate_workers) == {}", workers.len())).await;
    let delivered = prometheus.wait_for("lockgate_records_total{type='sink'} == 3").await;
    assert_eq!(delivered[0]["metric"]["connector"], SINK);
    prometheus.wait_for("count(lockgate_lag_seconds == 0) == 2").await;
    prometheus.wait_for("count(lockgate_connector_state{state='running'}) == 2").await;

    worker.put(&format!("/connectors/{SINK}/pause"), Value::Null).await.success();
    worker.wait_for_task(SINK, "PAUSED").await;
    worker.post(&format!("/contracts/{}/versions/2/deprecate", shop.contract), json!({})).await.success();
    shop.db.execute("insert into customers (full_name) values ('a'), ('b')").await;
    shop.db.execute("insert into customers (full_name) values (null)").await;
    prometheus.wait_for("ALERTS{alertname='LockgateConnectorFailed', connector='source', alertstate='firing'}").await;
    prometheus.wait_for("lockgate_lag_seconds{connector='source'} > 1").await;
    prometheus.wait_for("lockgate_deprecated_version_readers{version='2'} == 1").await;
    let two_are_unread = async || {
        let backlog = worker.get(&format!("/connectors/{SINK}/backlog")).await.expect(200);
        if backlog["messages"] == 2 && backlog["lag_seconds"].as_f64() > Some(1.0) { Ok(()) } else { Err(backlog) }
    };
    lockgate_tests::eventually("the sink's backlog", two_are_unread).await;
    let retained = worker.get(&format!("/connectors/{SOURCE}/backlog")).await.expect(200);
    assert!(retained["bytes"].as_u64() > Some(0), "{retained}");
    prometheus.wait_for("lockgate_backlog_records == 2 and on () lockgate_retained_bytes > 0").await;

    let dashboard: Value = serde_json::from_str(&read("examples/monitoring/dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        let series = prometheus.query(&query.replace("$connector", ".*").replace("$__rate_interval", "1m")).await;
        assert!(!series.is_empty() || query.contains("snapshot") || query.contains("destination"), "{query}");
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_examples_use_only_documented_metrics() {
    let (name, manual) = (regex::Regex::new(r"lockgate_([a-z_]+)").unwrap(), read("docs/monitoring.md"));
    let examples = read("examples/monitoring/alerts.yaml") + &read("examples/monitoring/dashboard.json");
    let used: BTreeSet<_> = name.captures_iter(&examples).map(|found| format!("`{}`", &found[1])).collect();
    assert!(used.len() > 10 && used.iter().all(|name| manual.contains(name)), "{used:?}");
}

#[tokio::test]
async fn a_snapshot_tells_its_rows_beside_an_estimate() {
    let db = Database::new().await;
    db.execute("create table customers (id int primary key, name text)").await;
    db.execute("insert into customers select n, repeat('x', 200) from generate_series(1, 30000) n; analyze").await;
    let small_buffers = [("task.buffer.bytes", "1048576"), ("log.max.backlog.bytes", "1000")];
    let options = WorkerOptions { properties: &small_buffers, ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    // A paused sink holds the snapshot up.
    let sink = db.sink_config(json!({"topics": db.topic("customers")}));
    worker.post("/connectors", json!({"name": "sink", "config": sink, "initial_state": "PAUSED"})).await.success();
    worker.create(SOURCE, db.source_config(json!({}))).await;
    let is_under_way = async || {
        let snapshot = worker.status(SOURCE).await["tasks"][0]["snapshot"].clone();
        let has_begun = snapshot["rows"].as_u64().is_some_and(|rows| (1..30_000).contains(&rows));
        if has_begun && snapshot["estimated_rows"] == 30_000 { Ok(()) } else { Err(snapshot) }
    };
    worker.eventually("the snapshot's progress", is_under_way).await;
    let estimates = worker.get(&format!("/connectors/{SOURCE}/estimates")).await.expect(200);
    assert_eq!(estimates, json!({db.topic("customers"): 30_000}));
    worker.delete("/connectors/sink").await.success();
    let is_over = async || worker.status(SOURCE).await["tasks"][0]["snapshot"].is_null();
    worker.eventually("the snapshot's end", is_over).await;
}

#[tokio::test]
async fn the_log_can_be_json_and_probes_need_no_credentials() {
    const TOKEN: &str = "a-long-token-with-a-\"-in-it";
    let env = [("LOCKGATE_LOG_FORMAT", "JSON"), ("LOCKGATE_TOKEN", TOKEN)];
    let worker = Worker::start_with(LogKind::Embedded, WorkerOptions { env: &env, ..WorkerOptions::default() }).await;
    for (path, status) in [("/health", 200), ("/health/live", 200), ("/metrics", 401)] {
        worker.get(path).await.expect(status);
    }
    let config = json!({"schema": "\"int\""});
    let register = worker.request(reqwest::Method::POST, &format!("/subjects/{TOKEN}/versions"));
    lockgate_tests::Reply::of(register.bearer_auth(TOKEN).json(&config)).await.expect(200);
    let log = worker.log();
    let events = log.lines().filter(|line| !line.starts_with("listening on"));
    let events: Vec<Value> = events.map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(events.iter().any(|event| event["level"] == "INFO" && event.to_string().contains("********")), "{log}");
    assert!(!log.contains(r#"\"-in-it"#), "{log}");
}
