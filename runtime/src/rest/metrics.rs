//! `/metrics`, for Prometheus.
//!
//! Each worker tells of its own tasks. What is true of the whole cluster is told by the leader alone, so that a sum
//! over all workers counts everything once.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use lockgate_transforms::Contract;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tokio::time::timeout;
use utoipa_axum::routes;

use super::connectors::type_of;
use super::{Api, Routes};
use crate::VERSION;
use crate::worker::{Catalog, Life, Refusal, Worker};

const BACKLOG_AGE: Duration = Duration::from_secs(30);
/// Well within Prometheus's default of ten seconds.
const PATIENCE: Duration = Duration::from_secs(4);

/// A metric, and where its value is in a JSON report.
struct Figure(&'static str, MetricType, &'static str, &'static str);

const OF_A_TASK: &[Figure] = &[
    Figure("records", Counter, "/records", "Records that a task has written or delivered"),
    Figure("dead_letters", Counter, "/dead_letters", "Records that a task has set aside as dead letters"),
    Figure("retries", Counter, "/retries", "Times that a task has met an outage and started again"),
    Figure("lag_seconds", Gauge, "/lag_seconds", "Age of the oldest record that a task has read and not finished"),
    Figure("snapshot_rows", Gauge, "/snapshot/rows", "Rows that the running snapshot has read"),
    Figure("snapshot_estimated_rows", Gauge, "/snapshot/estimated_rows", "Rows that its tables are thought to have"),
];
const OF_A_DESTINATION: &[Figure] = &[
    Figure("destination_delivered", Counter, "/delivered", "Records that a relay's destination has confirmed"),
    Figure("destination_refused", Counter, "/refused", "Records that a relay's destination has refused"),
];
const OF_A_BACKLOG: &[Figure] = &[
    Figure("retained_bytes", Gauge, "/bytes", "WAL that a source's replication slot retains"),
    Figure("backlog_records", Gauge, "/messages", "Messages in a source's queues, or records unread by a sink"),
    Figure("backlog_seconds", Gauge, "/lag_seconds", "Age of the oldest record unread by a sink"),
];
const WORKER: Figure = Figure("worker_info", Gauge, "", "1 for each worker");
const WORKERS: Figure = Figure("workers", Gauge, "", "Workers in the cluster");
const STATE: Figure = Figure("connector_state", Gauge, "", "1 for a connector's state, the worst of its tasks'");
const WARNINGS: Figure = Figure("warnings", Gauge, "", "Warnings in a task's status");
const DOWN: Figure = Figure("destination_down", Gauge, "", "1 while a relay's destination has an outage");
const READERS: Figure = Figure("deprecated_version_readers", Gauge, "", "Sinks and groups that read such a version");

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Family {
    kind: MetricType,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

#[derive(Debug, Default)]
struct Scrape(BTreeMap<&'static str, Family>);

impl Scrape {
    fn add(&mut self, &Figure(name, kind, pointer, help): &Figure, labels: &Labels, report: &Value) {
        if let Some(value) = report.pointer(pointer).and_then(Value::as_f64) {
            self.0
                .entry(name)
                .or_insert(Family { kind, help, samples: Vec::new() })
                .samples
                .push((labels.clone(), value));
        }
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { kind, help, samples }) in &self.0 {
            let name = format!("lockgate_{name}");
            let mut family = encoder.encode_descriptor(&name, help, None, *kind)?;
            for (labels, value) in samples {
                match kind {
                    Counter => ConstCounter::new(*value).encode(family.encode_family(labels)?)?,
                    _ => ConstGauge::new(*value).encode(family.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// Give Prometheus its metrics
#[utoipa::path(
    get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text"))
)]
async fn metrics(State(api): State<Api>) -> impl IntoResponse {
    let (mut scrape, leads) = (Scrape::default(), api.worker.leads());
    scrape.add(&WORKER, &vec![("version", VERSION.to_owned()), ("leader", leads.to_string())], &json!(1));
    add_own_tasks(&mut scrape, &api);
    if leads {
        add_cluster(&mut scrape, &api).await;
    }
    let (mut registry, mut body) = (Registry::default(), String::new());
    registry.register_collector(Box::new(scrape));
    text::encode(&mut body, &registry).expect("a string takes any text");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body)
}

fn labels_of(api: &Api, catalog: &Catalog, connector: &str) -> Labels {
    let kind = catalog.connectors.get(connector).map(|entry| type_of(api, entry).to_owned());
    vec![("connector", connector.to_owned()), ("type", kind.unwrap_or_default())]
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

fn add_own_tasks(scrape: &mut Scrape, api: &Api) {
    let (catalog, reports) = (api.worker.catalog(), api.worker.own_reports());
    for (connector, index, slot) in catalog.placement.slots() {
        let Some(report) = reports.get(&slot.run) else { continue };
        let labels = with(&labels_of(api, &catalog, connector), "task", index);
        OF_A_TASK.iter().for_each(|figure| scrape.add(figure, &labels, report));
        scrape.add(&WARNINGS, &labels, &json!(report["warnings"].as_array().map_or(0, Vec::len)));
        for destination in report["destinations"].as_array().into_iter().flatten() {
            let labels = with(&labels, "destination", destination["name"].as_str().unwrap_or_default());
            OF_A_DESTINATION.iter().for_each(|figure| scrape.add(figure, &labels, destination));
            scrape.add(&DOWN, &labels, &json!(u8::from(destination["cause"].is_string())));
        }
    }
}

async fn add_cluster(scrape: &mut Scrape, api: &Api) {
    let (worker, catalog) = (&api.worker, api.worker.catalog());
    let backlogs = join_all(catalog.configured().map(|connector| worker.backlog_of(connector, BACKLOG_AGE, PATIENCE)));
    let readers = timeout(PATIENCE, deprecated_readers(worker, &catalog));
    let (reports, backlogs, readers) = tokio::join!(worker.reports(None), backlogs, readers);
    let workers = catalog.placement.loads(|_, _| false).len();
    scrape.add(&WORKERS, &vec![("group", worker.services.log.group().to_owned())], &json!(workers));
    for (name, entry) in &reports.catalog.connectors {
        let state = worst_state(&reports.tasks(name))
            .unwrap_or(json!(entry.stored.state).as_str().unwrap_or_default().to_owned());
        scrape.add(&STATE, &with(&labels_of(api, &reports.catalog, name), "state", state.to_lowercase()), &json!(1));
    }
    for (connector, backlog) in catalog.configured().zip(backlogs) {
        let (labels, backlog) = (labels_of(api, &catalog, &connector.name), json!(backlog));
        OF_A_BACKLOG.iter().for_each(|figure| scrape.add(figure, &labels, &backlog));
    }
    for (contract, count) in readers.ok().and_then(Result::ok).unwrap_or_default() {
        let labels = vec![("contract", contract.name().to_owned()), ("version", contract.version().to_string())];
        scrape.add(&READERS, &labels, &json!(count));
    }
}

fn worst_state(tasks: &[Value]) -> Option<String> {
    let is_in =
        |task: &Value, state: &str| task["state"] == state || (state == "WAITING" && task["waiting"].is_string());
    let worst = ["FAILED", "UNASSIGNED", "WAITING"].into_iter().find(|state| tasks.iter().any(|it| is_in(it, state)));
    worst.map(str::to_owned)
}

async fn deprecated_readers<'a>(worker: &Worker, catalog: &'a Catalog) -> Result<Vec<(&'a Contract, usize)>, Refusal> {
    let versions = catalog.contracts.values().map(|contract| &**contract);
    let versions: Vec<_> = versions.filter(|contract| catalog.life_of(contract) == Life::Deprecated).collect();
    let groups = if versions.is_empty() { Vec::new() } else { worker.groups_reading(&versions).await? };
    let mut counts = Vec::new();
    for contract in versions {
        counts.push((contract, worker.readers_of(catalog, contract, &groups).await?.len()));
    }
    Ok(counts)
}
