//! `/connectors`.

use axum::extract::{Path, Query as Pairs, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use lockgate_connector::{Config, Role};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Api;
use super::reply::{Body, Reply};
use super::status::status;
use crate::config::{config_from_json, masked};
use crate::task::{reset_used_topics, used_topics};
use crate::worker::{ConnectorEntry, Effect, OffsetEntry, Proposal, ProposedConnector, Refusal, TargetState};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn routes() -> Router<Api> {
    let set_state = |state, status: StatusCode| {
        put(async move |State(api): State<Api>, Path(name): Path<String>| -> Reply<StatusCode> {
            api.worker.control().await.set_state(&name, state).await.map(|()| status)
        })
    };
    let view = |show: fn(&Api, &str, &ConnectorEntry) -> Value| {
        get(async move |State(api): State<Api>, Path(name): Path<String>| api.show(&name, show))
    };
    Router::new()
        .route("/connectors", get(list).post(create))
        .route("/connectors/{name}", view(info).delete(delete))
        .route(
            "/connectors/{name}/config",
            view(|api, _, entry| json!(shown_config(api, entry))).put(put_config).patch(patch_config),
        )
        .route("/connectors/{name}/pause", set_state(TargetState::Paused, StatusCode::ACCEPTED))
        .route("/connectors/{name}/resume", set_state(TargetState::Running, StatusCode::ACCEPTED))
        .route("/connectors/{name}/stop", set_state(TargetState::Stopped, StatusCode::NO_CONTENT))
        .route("/connectors/{name}/tasks", view(tasks))
        .route("/connectors/{name}/offsets", get(offsets).patch(alter_offsets).delete(reset_offsets))
        .route("/connectors/{name}/topics", get(topics))
        .route("/connectors/{name}/topics/reset", put(reset_topics))
}

impl Api {
    pub(super) fn show(&self, name: &str, show: fn(&Api, &str, &ConnectorEntry) -> Value) -> Reply {
        Ok(Json(show(self, name, self.worker.catalog().connector(name)?)))
    }
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Source => "source",
        Role::Sink => "sink",
    }
}

pub fn type_of(api: &Api, entry: &ConnectorEntry) -> &'static str {
    api.worker
        .configurer
        .plugins
        .plugin_of(&entry.stored.config)
        .map_or("unknown", |(plugin, _)| role_name(plugin.role))
}

fn shown_config(api: &Api, entry: &ConnectorEntry) -> Config {
    masked(api.worker.configurer.plugins.options_of(&entry.stored.config), &entry.stored.config)
}

fn info(api: &Api, name: &str, entry: &ConnectorEntry) -> Value {
    let tasks = Value::from_iter((0..entry.task_count()).map(|task| json!({"connector": name, "task": task})));
    json!({"name": name, "config": shown_config(api, entry), "tasks": tasks, "type": type_of(api, entry)})
}

fn tasks(api: &Api, name: &str, entry: &ConnectorEntry) -> Value {
    let config = shown_config(api, entry);
    (0..entry.task_count()).map(|task| json!({"id": {"connector": name, "task": task}, "config": config})).collect()
}

async fn list(State(api): State<Api>, Pairs(query): Pairs<Vec<(String, String)>>) -> Json<Value> {
    let catalog = api.worker.catalog();
    let expansions: Vec<&str> =
        query.iter().filter(|(key, _)| key == "expand").map(|(_, value)| value.as_str()).collect();
    if expansions.is_empty() {
        return Json(json!(catalog.connectors.keys().collect::<Vec<_>>()));
    }
    let reports = if expansions.contains(&"status") { Some(api.worker.reports(None).await) } else { None };
    let catalog = reports.as_ref().map_or(catalog, |reports| reports.catalog.clone());
    let expand = |(name, entry): (&String, &ConnectorEntry)| {
        let part = |expansion: &&str| match *expansion {
            "status" => Some(("status".to_owned(), status(&api, name, entry, reports.as_ref()?))),
            "info" => Some(("info".to_owned(), info(&api, name, entry))),
            _ => None,
        };
        (name.clone(), Value::Object(expansions.iter().filter_map(part).collect()))
    };
    Json(Value::Object(catalog.connectors.iter().map(expand).collect::<Map<_, _>>()))
}

/// Reads `{name, config, initial_state}`, or a flat config that holds its name.
pub fn proposed_connector(body: &Value) -> Reply<ProposedConnector> {
    let config = config_from_json(body.get("config").unwrap_or(body)).map_err(Refusal::Invalid)?;
    let name = body.get("name").and_then(Value::as_str).or(config.get("name").map(String::as_str));
    let name = name.ok_or_else(|| Refusal::Invalid("The connector needs a \"name\", as text".to_owned()))?;
    let initial_state = match &body["initial_state"] {
        Value::Null => TargetState::Running,
        state => serde_json::from_value(json!(state.as_str().map(|state| state.trim().to_ascii_uppercase())))
            .map_err(|_| Refusal::Invalid(format!("initial_state: {state} is not RUNNING, PAUSED or STOPPED")))?,
    };
    Ok(ProposedConnector { name: name.trim().to_owned(), config, initial_state })
}

fn location(name: &str) -> [(HeaderName, String); 1] {
    [(header::LOCATION, format!("/connectors/{}", utf8_percent_encode(name, ESCAPED_IN_PATH)))]
}

async fn put_connector(api: &Api, connector: ProposedConnector, must_be_new: bool) -> Reply<Response> {
    let name = connector.name.clone();
    let expects = must_be_new.then(|| (name.clone(), None));
    let outcomes = api.worker.apply(Proposal { connectors: vec![connector], expects, ..Proposal::default() }).await?;
    let info = api.show(&name, info)?;
    Ok(match outcomes[0].effect {
        Effect::Created => (StatusCode::CREATED, location(&name), info).into_response(),
        Effect::Updated | Effect::Unchanged => info.into_response(),
    })
}

async fn create(State(api): State<Api>, Body(body): Body) -> Reply<Response> {
    put_connector(&api, proposed_connector(&body)?, true).await
}

async fn put_config(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Response> {
    let config = config_from_json(body.get("config").unwrap_or(&body)).map_err(Refusal::Invalid)?;
    let connector = ProposedConnector { name: name.trim().to_owned(), config, initial_state: TargetState::Running };
    put_connector(&api, connector, false).await
}

/// Merges the body into the stored config; a null removes its option.
async fn patch_config(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply {
    let mut changes = config_from_json(&body).map_err(Refusal::Invalid)?;
    let mut config = api.worker.catalog().connector(&name)?.stored.config.clone();
    let expects = Some((name.clone(), Some(config.clone())));
    for (option, _) in body.as_object().into_iter().flatten().filter(|(_, value)| value.is_null()) {
        config.remove(option.trim());
    }
    config.append(&mut changes);
    let connector = ProposedConnector { name: name.clone(), config, initial_state: TargetState::Running };
    api.worker.apply(Proposal { connectors: vec![connector], expects, ..Proposal::default() }).await?;
    api.show(&name, info)
}

async fn delete(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    let mut control = api.worker.control().await;
    control.delete(&name).await?;
    reset_used_topics(&*api.worker.services.log, &name, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// As in Connect, a connector that does not exist has none.
async fn topics(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    let topics = used_topics(&*api.worker.services.log, &name).await?;
    Ok(Json(json!({name: {"topics": topics}})))
}

async fn reset_topics(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    let is_deleted = !api.worker.catalog().connectors.contains_key(&name);
    reset_used_topics(&*api.worker.services.log, &name, is_deleted).await?;
    Ok(StatusCode::ACCEPTED)
}

async fn offsets(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    Ok(Json(json!({"offsets": api.worker.offsets(&name).await?})))
}

async fn alter_offsets(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply {
    let entries = Vec::<OffsetEntry>::deserialize(&body["offsets"]).ok().filter(|entries| !entries.is_empty());
    let entries = entries.ok_or_else(|| {
        let shape = r#"{"offsets": [{"partition": {…}, "offset": {…}}]}"#;
        Refusal::Invalid(format!("Partitions / offsets need to be provided for an alter offsets request, as {shape}"))
    })?;
    let notes = api.worker.control().await.alter_offsets(&name, entries).await?;
    let mut reply = json!({"message": "The offsets for this connector have been altered successfully"});
    if !notes.is_empty() {
        reply["notes"] = json!(notes);
    }
    Ok(Json(reply))
}

async fn reset_offsets(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    api.worker.control().await.reset_offsets(&name).await?;
    Ok(Json(json!({"message": "The offsets for this connector have been reset successfully"})))
}
