//! Re-reads on request: a version's backfill, and a table's rows into its raw topic.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;
use lockgate_connector::Selection;
use lockgate_transforms::Contract;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::forms;
use super::reply::Reply;
use super::{Api, Routes};
use crate::config::{Configured, SourceJob, decode_text};
use crate::task::{Action, Order, StoredOffset, Subject, VersionState, offset_key};
use crate::worker::{Catalog, Life, Refusal, TargetState};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(show_backfill, order_backfill)).routes(routes!(show_rereads, order_reread))
}

#[derive(Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = RereadOrder)]
struct Request {
    action: Action,
    rate: Option<u32>,
    table: Option<String>,
    filter: Option<Value>,
}

impl Request {
    fn read(body: &[u8]) -> Reply<Self> {
        let malformed = |cause| {
            Refusal::Invalid(format!("The body must be like {{\"action\": \"start\", \"rate\": 1000}}: {cause}"))
        };
        match decode_text(body).map_err(malformed)?.trim() {
            "" | "null" => Ok(Self::default()),
            text => serde_json::from_str(text).map_err(|error| malformed(error.to_string())),
        }
    }
}

fn source_job(connector: &Configured) -> Reply<&SourceJob> {
    connector.source().ok_or_else(|| Refusal::Invalid(format!("{} is a sink; name a source", connector.name)))
}

async fn stored_offset(api: &Api, source: &Configured) -> Reply<StoredOffset> {
    Ok(StoredOffset::load(&*api.worker.services.log, &offset_key(&source.name, source_job(source)?)).await?)
}

/// Why nothing is read at the moment, if the connector is the cause.
async fn standstill(api: &Api, catalog: &Catalog, name: &str) -> Reply<Option<String>> {
    let entry = catalog.connector(name)?;
    Ok(match api.worker.failure_of(name).await {
        _ if entry.stored.state != TargetState::Running => {
            Some(format!("connector {name} is not running; PUT /connectors/{name}/resume starts it"))
        }
        trace => trace.map(|trace| format!("connector {name} has stopped: {trace}")),
    })
}

fn published(catalog: &Catalog, name: &str, version: &str) -> Reply<(Arc<Contract>, Arc<Configured>)> {
    let contract = catalog.versions_of(name).find(|contract| contract.version().to_string() == version);
    let contract = contract.ok_or_else(|| Refusal::NotFound(format!("Contract {name}@{version} not found")))?;
    if catalog.life_of(contract) == Life::Retired {
        return Err(Refusal::Conflict(format!("{name}@{version} is retired, and is no longer published")));
    }
    let publisher = catalog.publisher_of(contract).ok_or_else(|| {
        Refusal::Conflict(format!("No source publishes {name}@{version}, so it has no topic to backfill"))
    })?;
    Ok((contract.clone(), publisher.clone()))
}

/// Show a version's backfill
#[utoipa::path(
    get, path = "/contracts/{name}/versions/{version}/backfill", responses((status = 200, body = forms::Backfill))
)]
async fn show_backfill(State(api): State<Api>, Path((name, version)): Path<(String, String)>) -> Reply {
    let catalog = api.worker.catalog();
    let (contract, publisher) = published(&catalog, &name, &version)?;
    let stored = stored_offset(&api, &publisher).await?;
    let mut status = stored.backfill_of(&contract)?.unwrap_or_else(|| json!({}));
    status["state"] = json!(match stored.state_of(&contract)? {
        VersionState::Backfilling if status.get("paused") == Some(&json!(true)) => "paused",
        VersionState::Backfilling => "running",
        VersionState::Active => "done",
        VersionState::Failed(cause) => {
            status["error"] = json!(cause);
            "failed"
        }
    });
    status["standstill"] = json!(standstill(&api, &catalog, &publisher.name).await?);
    status["gap"] = json!(stored.rereads()?.gap);
    Ok(Json(status))
}

/// Start or steer a version's backfill
#[utoipa::path(
    post, path = "/contracts/{name}/versions/{version}/backfill", request_body = Option<Request>,
    responses((status = 200, body = forms::Backfill))
)]
async fn order_backfill(State(api): State<Api>, Path(path): Path<(String, String)>, body: Bytes) -> Reply {
    let Request { action, rate, table: None, filter: None } = Request::read(&body)? else {
        return Err(Refusal::Invalid("A backfill reads all of its own table, and takes no table or filter".to_owned()));
    };
    let mut control = api.worker.control().await;
    let (contract, publisher) = published(&api.worker.catalog(), &path.0, &path.1)?;
    // Only events can come from a table without a key.
    if contract.is_events() && matches!(action, Action::Start | Action::Restart) {
        let (tables, from) = (source_job(&publisher)?.connector.describe().await?, contract.from());
        if tables.iter().any(|table| table.topic == from && table.unique_keys.is_empty()) {
            return Err(Refusal::Conflict(format!("{from} has no key to read it by; add a primary key")));
        }
    }
    control.order(&publisher, &Order { subject: Subject::Version(contract), action, rate }).await?;
    drop(control);
    show_backfill(State(api), Path(path)).await
}

fn configured(catalog: &Catalog, name: &str) -> Reply<Arc<Configured>> {
    catalog.connector(name)?.configured.clone().map_err(Refusal::Invalid)
}

/// Show a source's re-reads of raw tables
#[utoipa::path(get, path = "/connectors/{name}/rereads", responses((status = 200, body = forms::Rereads)))]
async fn show_rereads(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    let catalog = api.worker.catalog();
    let source = configured(&catalog, &name)?;
    let mut status = stored_offset(&api, &source).await?.rereads()?.report();
    status["standstill"] = json!(standstill(&api, &catalog, &name).await?);
    Ok(Json(status))
}

/// Start or steer a re-read of a raw table
#[utoipa::path(
    post, path = "/connectors/{name}/rereads", request_body = Request, responses((status = 200, body = forms::Rereads))
)]
async fn order_reread(State(api): State<Api>, Path(name): Path<String>, body: Bytes) -> Reply {
    let Request { action, rate, table, filter } = Request::read(&body)?;
    let subject = match (action, table) {
        (Action::Start | Action::Restart, Some(table)) => {
            let source = configured(&api.worker.catalog(), &name)?;
            rows_of(&source, &table, filter).await?
        }
        _ if filter.is_some() => return Err(Refusal::Invalid("A filter goes with the start of a table".to_owned())),
        (Action::Start, None) if rate.is_some() => Subject::RawReads(None),
        (Action::Start | Action::Restart, None) => {
            return Err(Refusal::Invalid("Name what to read, as in {\"table\": \"public.orders\"}".to_owned()));
        }
        (_, table) => Subject::RawReads(table),
    };
    let mut control = api.worker.control().await;
    let source = configured(&api.worker.catalog(), &name)?;
    control.order(&source, &Order { subject, action, rate }).await?;
    drop(control);
    show_rereads(State(api), Path(name)).await
}

async fn rows_of(source: &Configured, wanted: &str, filter: Option<Value>) -> Reply<Subject> {
    let job = source_job(source)?;
    if !job.raw {
        return Err(Refusal::Conflict(format!(
            "Connector {} writes no raw topics; for a contract, run `lockgate contract backfill NAME@N`",
            source.name
        )));
    }
    let filter = match filter {
        Some(Value::String(text)) if !text.trim().is_empty() => Some(text),
        Some(query @ Value::Object(_)) => Some(query.to_string()),
        Some(_) => return Err(Refusal::Invalid("The filter must be a SQL condition or a MongoDB query".to_owned())),
        None => None,
    };
    let tables = job.connector.describe().await?;
    let found = crate::draft::find(&tables, wanted)?;
    let table = format!("{}.{}", found.namespace, found.name);
    if found.key.is_empty() {
        return Err(Refusal::Invalid(format!("{table} has no primary key, so its rows would count twice; add one")));
    }
    Ok(Subject::Rows(found.topic.clone(), Selection { table, filter }))
}
