//! Several workers on one group id.

mod api;
mod failover;

use std::collections::BTreeMap;

use lockgate_tests::{LogKind, Worker, WorkerOptions, amend, eventually};
use serde_json::{Value, json};

/// The first is the leader.
async fn cluster<const SIZE: usize>(options: WorkerOptions<'_>) -> [Worker; SIZE] {
    let mut workers = vec![Worker::start_with(LogKind::Kafka, options).await];
    while workers.len() < SIZE {
        workers.push(workers[0].another().await);
    }
    workers.try_into().unwrap_or_else(|_| unreachable!())
}

/// Waits until every task runs, spread evenly over just these workers. Gives each task's status by `connector/id`.
async fn spread_over(workers: &[&Worker]) -> BTreeMap<String, Value> {
    eventually("the tasks to spread", async || {
        let (all, mut tasks) = (workers[0].get("/connectors?expand=status").await.body, BTreeMap::new());
        for (name, connector) in all.as_object().ok_or_else(|| all.clone())? {
            let own = connector["status"]["tasks"].as_array().ok_or_else(|| all.clone())?;
            tasks.extend(
                own.iter()
                    .map(|task| (format!("{name}/{}", task["id"]), amend(task.clone(), json!({"lag_seconds": null})))),
            );
        }
        let runs_on = |task: &Value, worker: &Worker| task["state"] == "RUNNING" && task["worker_id"] == worker.id();
        let loads = Vec::from_iter(workers.iter().map(|it| tasks.values().filter(|task| runs_on(task, it)).count()));
        let is_even = loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1;
        if is_even && loads.iter().sum::<usize>() == tasks.len() { Ok(tasks) } else { Err(json!(tasks)) }
    })
    .await
}

fn record(fields: Value) -> Value {
    json!({"schema": json!({"type": "record", "name": "Item", "fields": fields}).to_string()})
}
