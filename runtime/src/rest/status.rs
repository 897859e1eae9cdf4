//! How connectors and their tasks are doing, and their restarts.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::connectors::type_of;
use super::forms;
use super::reply::{Query, Reply, flag};
use super::{Api, Routes};
use crate::VERSION;
use crate::worker::{ConnectorEntry, Refusal, Reports, id_of};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(show))
        .routes(routes!(restart))
        .routes(routes!(task_status))
        .routes(routes!(restart_task))
}

/// Show how a connector and its tasks are doing
#[utoipa::path(get, path = "/connectors/{name}/status", responses((status = 200, body = forms::Status)))]
async fn show(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    status_of(&api, &name).await.map(Json)
}

/// A connector is nothing but its tasks here. It is said to be where the first of them is.
pub fn status(api: &Api, name: &str, entry: &ConnectorEntry, reports: &Reports) -> Value {
    let tasks = reports.tasks(name);
    let worker =
        tasks.first().map_or(json!(id_of(&reports.catalog.placement.leader)), |task| task["worker_id"].clone());
    json!({
        "name": name,
        "connector": {"state": entry.stored.state, "worker_id": worker, "version": VERSION},
        "tasks": tasks,
        "type": type_of(api, entry),
    })
}

async fn status_of(api: &Api, name: &str) -> Reply<Value> {
    let reports = api.worker.reports(Some(name)).await;
    Ok(status(api, name, reports.catalog.connector(name)?, &reports))
}

/// Restart a connector
///
/// Without options it restarts the tasks too, since there is nothing else to restart.
#[utoipa::path(
    post, path = "/connectors/{name}/restart",
    params(("includeTasks" = Option<bool>, Query), ("onlyFailed" = Option<bool>, Query)),
    responses((status = 202, body = forms::Status), (status = 204))
)]
async fn restart(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Response> {
    let [only_failed, include_tasks] = ["onlyFailed", "includeTasks"].map(|name| flag(&query, name) == Some(true));
    let mut status = status_of(&api, &name).await?;
    let tasks = status["tasks"].as_array_mut().into_iter().flatten().enumerate();
    let chosen = tasks.filter(|(_, task)| !only_failed || task["state"] == "FAILED").map(|(index, task)| {
        *task = json!({"id": index, "state": "RESTARTING", "worker_id": task["worker_id"], "version": VERSION});
        index
    });
    let chosen: Vec<usize> = chosen.collect();
    if !only_failed {
        status["connector"]["state"] = json!("RESTARTING");
    }
    if !only_failed || !chosen.is_empty() {
        api.worker.control().await.restart_tasks(&name, |index| !only_failed || chosen.contains(&index)).await?;
    }
    Ok(match only_failed || include_tasks {
        true => (StatusCode::ACCEPTED, Json(status)).into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}

fn task_index(entry: &ConnectorEntry, name: &str, task: &str) -> Reply<usize> {
    let index = task.parse().ok().filter(|index| *index < entry.task_count());
    index.ok_or_else(|| Refusal::NotFound(format!("Connector {name} has no task {task}")))
}

/// Show how a task is doing
#[utoipa::path(
    get, path = "/connectors/{name}/tasks/{task}/status", responses((status = 200, body = forms::TaskStatus))
)]
async fn task_status(State(api): State<Api>, Path((name, task)): Path<(String, String)>) -> Reply {
    let reports = api.worker.reports(Some(&name)).await;
    let index = task_index(reports.catalog.connector(&name)?, &name, &task)?;
    Ok(Json(reports.tasks(&name).swap_remove(index)))
}

/// Restart a task from its offsets
#[utoipa::path(post, path = "/connectors/{name}/tasks/{task}/restart", responses((status = 204)))]
async fn restart_task(State(api): State<Api>, Path((name, task)): Path<(String, String)>) -> Reply<StatusCode> {
    let wanted = task_index(api.worker.catalog().connector(&name)?, &name, &task)?;
    api.worker.control().await.restart_tasks(&name, |index| index == wanted).await.map(|()| StatusCode::NO_CONTENT)
}
