//! How the tasks are doing, asked of the workers that run them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value as Json, json};

use super::cluster::Call;
use super::{Catalog, TargetState, Worker, id_of};

pub struct Reports {
    pub catalog: Arc<Catalog>,
    /// By run number.
    runs: BTreeMap<u64, Json>,
    /// Why each of these workers gave none.
    silent: BTreeMap<String, String>,
}

impl Worker {
    /// Of the tasks that run here, by run number.
    pub fn own_reports(&self) -> BTreeMap<u64, Json> {
        self.runner.reports(None)
    }

    /// Of one connector, or of all.
    pub async fn reports(&self, connector: Option<&str>) -> Reports {
        let catalog = self.catalog();
        let slots = catalog.placement.slots().filter(|(name, ..)| connector.is_none_or(|wanted| wanted == *name));
        let workers: BTreeSet<String> = slots.map(|(_, _, slot)| slot.worker.clone()).collect();
        let ask = async |worker: String| {
            let call = Call::Reports { after: self.position(), connector: connector.map(str::to_owned) };
            (self.call_briefly::<BTreeMap<u64, Json>>(&worker, call).await, worker)
        };
        let mut reports = Reports { catalog, runs: BTreeMap::new(), silent: BTreeMap::new() };
        for (answer, worker) in join_all(workers.into_iter().map(ask)).await {
            match answer {
                Ok(runs) => reports.runs.extend(runs),
                Err(cause) => _ = reports.silent.insert(worker, cause.to_string()),
            }
        }
        reports
    }

    /// Why one of a connector's tasks has failed, if one has.
    pub async fn failure_of(&self, connector: &str) -> Option<String> {
        let tasks = self.reports(Some(connector)).await.tasks(connector);
        tasks.iter().find_map(|task| task["trace"].as_str()).map(str::to_owned)
    }
}

/// Whether a task's failure is about this contract version, given as `name@version`.
pub fn blames(cause: &str, id: &str) -> bool {
    cause.split([' ', '\n', ',', ':', ';']).any(|word| word == id)
}

impl Reports {
    /// Each task's entry in the connector's status.
    pub fn tasks(&self, connector: &str) -> Vec<Json> {
        let Some(entry) = self.catalog.connectors.get(connector) else { return Vec::new() };
        let placement = &self.catalog.placement;
        let sink = entry.configured.as_ref().ok().filter(|configured| configured.source().is_none());
        let endings = sink.map(|sink| self.catalog.endings_for(sink)).unwrap_or_default();
        let task = |index: usize| {
            let slot = placement.slots_of(connector).get(index);
            let worker = slot.map_or(&placement.leader, |slot| &slot.worker);
            let report = slot.filter(|slot| !slot.recalled).and_then(|slot| self.runs.get(&slot.run));
            let (state, details) = match (report, &entry.configured, self.silent.get(worker)) {
                (Some(report), ..) if report.get("trace").is_some() => ("FAILED", report.clone()),
                (Some(report), ..) => ("RUNNING", report.clone()),
                (None, Err(cause), _) => ("FAILED", json!({"trace": cause})),
                _ if entry.stored.state == TargetState::Paused => ("PAUSED", json!({})),
                (None, _, Some(cause)) => ("UNASSIGNED", json!({"waiting": cause})),
                (None, _, None) => ("UNASSIGNED", json!({})),
            };
            let mut task = json!({"id": index, "state": state, "worker_id": id_of(worker), "version": crate::VERSION});
            details.as_object().into_iter().flatten().for_each(|(name, value)| task[name] = value.clone());
            if !endings.is_empty() {
                let own = details["warnings"].as_array().into_iter().flatten().cloned();
                task["warnings"] = own.chain(endings.iter().map(|ending| json!(ending))).collect();
            }
            task
        };
        (0..entry.task_count()).map(task).collect()
    }
}
