//! `/connectors`.

use axum::Json;
use axum::extract::{Path, Query as Pairs, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lockgate_connector::{Config, Role};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa_axum::routes;

use super::forms;
use super::reply::{Body, Reply};
use super::status::status;
use super::{Api, Routes};
use crate::config::{config_from_json, masked};
use crate::task::{reset_used_topics, used_topics};
use crate::worker::{ConnectorEntry, Effect, OffsetEntry, Proposal, ProposedConnector, Refusal, TargetState};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(show, delete))
        .routes(routes!(show_config, put_config, patch_config))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(stop))
        .routes(routes!(show_tasks))
        .routes(routes!(offsets, alter_offsets, reset_offsets))
        .routes(routes!(topics))
        .routes(routes!(reset_topics))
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

/// List the connectors, or with `expand=status` and `expand=info` show them
#[utoipa::path(
    get, path = "/connectors", params(("expand" = Option<Vec<String>>, Query)),
    responses((status = 200, body = forms::Connectors))
)]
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

/// Create a connector
#[utoipa::path(
    post, path = "/connectors", request_body = forms::NewConnector, responses((status = 201, body = forms::Connector))
)]
async fn create(State(api): State<Api>, Body(body): Body) -> Reply<Response> {
    put_connector(&api, proposed_connector(&body)?, true).await
}

/// Create or update a connector
#[utoipa::path(
    put, path = "/connectors/{name}/config", request_body = forms::Config,
    responses((status = 200, body = forms::Connector), (status = 201, body = forms::Connector))
)]
async fn put_config(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Response> {
    let config = config_from_json(body.get("config").unwrap_or(&body)).map_err(Refusal::Invalid)?;
    let connector = ProposedConnector { name: name.trim().to_owned(), config, initial_state: TargetState::Running };
    put_connector(&api, connector, false).await
}

/// Merge the body into the stored config; a null removes its option
#[utoipa::path(
    patch, path = "/connectors/{name}/config", request_body = Object,
    responses((status = 200, body = forms::Connector))
)]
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

/// Delete a connector, and keep its offsets
#[utoipa::path(delete, path = "/connectors/{name}", responses((status = 204)))]
async fn delete(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    let mut control = api.worker.control().await;
    control.delete(&name).await?;
    reset_used_topics(&*api.worker.services.log, &name, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the topics that a connector has used
///
/// As in Connect, a connector that does not exist has none.
#[utoipa::path(get, path = "/connectors/{name}/topics", responses((status = 200, body = forms::UsedTopics)))]
async fn topics(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    let topics = used_topics(&*api.worker.services.log, &name).await?;
    Ok(Json(json!({name: {"topics": topics}})))
}

/// Forget the topics that a connector has used
#[utoipa::path(put, path = "/connectors/{name}/topics/reset", responses((status = 202)))]
async fn reset_topics(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    let is_deleted = !api.worker.catalog().connectors.contains_key(&name);
    reset_used_topics(&*api.worker.services.log, &name, is_deleted).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Show a connector's offsets
#[utoipa::path(get, path = "/connectors/{name}/offsets", responses((status = 200, body = forms::Offsets)))]
async fn offsets(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    Ok(Json(json!({"offsets": api.worker.offsets(&name).await?})))
}

/// Move a stopped connector
#[utoipa::path(
    patch, path = "/connectors/{name}/offsets", request_body = forms::Offsets,
    responses((status = 200, body = forms::Notice))
)]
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

/// Make a stopped connector start afresh
#[utoipa::path(delete, path = "/connectors/{name}/offsets", responses((status = 200, body = forms::Notice)))]
async fn reset_offsets(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    api.worker.control().await.reset_offsets(&name).await?;
    Ok(Json(json!({"message": "The offsets for this connector have been reset successfully"})))
}

/// Show a connector
#[utoipa::path(get, path = "/connectors/{name}", responses((status = 200, body = forms::Connector)))]
async fn show(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    api.show(&name, info)
}

/// Show a connector's config, with secrets masked
#[utoipa::path(get, path = "/connectors/{name}/config", responses((status = 200, body = forms::Config)))]
async fn show_config(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    api.show(&name, |api, _, entry| json!(shown_config(api, entry)))
}

/// List a connector's tasks
#[utoipa::path(get, path = "/connectors/{name}/tasks", responses((status = 200, body = [forms::Task])))]
async fn show_tasks(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    api.show(&name, tasks)
}

/// Pause a connector
#[utoipa::path(put, path = "/connectors/{name}/pause", responses((status = 202)))]
async fn pause(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    api.worker.control().await.set_state(&name, TargetState::Paused).await.map(|()| StatusCode::ACCEPTED)
}

/// Resume a paused or stopped connector
#[utoipa::path(put, path = "/connectors/{name}/resume", responses((status = 202)))]
async fn resume(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    api.worker.control().await.set_state(&name, TargetState::Running).await.map(|()| StatusCode::ACCEPTED)
}

/// Stop a connector, so that its offsets can be changed
#[utoipa::path(put, path = "/connectors/{name}/stop", responses((status = 204)))]
async fn stop(State(api): State<Api>, Path(name): Path<String>) -> Reply<StatusCode> {
    api.worker.control().await.set_state(&name, TargetState::Stopped).await.map(|()| StatusCode::NO_CONTENT)
}
