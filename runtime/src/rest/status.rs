//! How connectors and their tasks are doing, and their restarts.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::connectors::{task_list, type_of};
use super::reply::{Query, Reply, flag};
use super::{Api, VERSION};
use crate::worker::{ConnectorEntry, Refusal};

pub fn routes() -> Router<Api> {
    let show = async |State(api): State<Api>, Path(name): Path<String>| api.show(&name, status);
    Router::new()
        .route("/connectors/{name}/status", get(show))
        .route("/connectors/{name}/restart", post(restart))
        .route("/connectors/{name}/tasks/{task}/status", get(task_status))
        .route("/connectors/{name}/tasks/{task}/restart", post(restart_task))
}

pub fn status(api: &Api, name: &str, entry: &ConnectorEntry) -> Value {
    let report = entry.monitor.report();
    let state = if report.condition.trace.is_some() { json!("FAILED") } else { json!(entry.stored.state) };
    let mut task = json!({"id": 0, "state": state, "worker_id": api.address, "version": VERSION});
    if let (Value::Object(task), Value::Object(report)) = (&mut task, json!(report)) {
        task.extend(report);
    }
    json!({
        "name": name,
        "connector": {"state": entry.stored.state, "worker_id": api.address, "version": VERSION},
        "tasks": task_list(entry, task),
        "type": type_of(api, entry),
    })
}

/// A connector is nothing but its task here, so a restart without options restarts that.
async fn restart(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Response> {
    let [only_failed, include_tasks] = ["onlyFailed", "includeTasks"].map(|name| flag(&query, name) == Some(true));
    let mut control = api.worker.control().await;
    let failed = api.worker.catalog().connector(&name)?.monitor.report().condition.trace.is_some();
    if failed || !only_failed {
        control.restart(&name).await?;
    }
    Ok(match only_failed || include_tasks {
        true => (StatusCode::ACCEPTED, api.show(&name, status)?).into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn task_status(State(api): State<Api>, Path((name, task)): Path<(String, String)>) -> Reply {
    let Json(status) = api.show(&name, status)?;
    let found = task.parse::<usize>().ok().and_then(|task| status["tasks"].get(task));
    found.cloned().map(Json).ok_or_else(|| Refusal::NotFound(format!("Connector {name} has no task {task}")))
}

async fn restart_task(api: State<Api>, Path((name, task)): Path<(String, String)>) -> Reply<StatusCode> {
    let _exists = task_status(api.clone(), Path((name.clone(), task))).await?;
    api.worker.control().await.restart(&name).await.map(|()| StatusCode::NO_CONTENT)
}
