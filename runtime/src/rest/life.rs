//! A contract version's readers, their cut-over, and the version's end.

use axum::Json;
use axum::extract::{Path, State};
use lockgate_log::ConsumerGroup;
use lockgate_transforms::Contract;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::forms;
use super::reply::{Body, Query, Reply};
use super::{Api, Routes};
use crate::task::version_id;
use crate::worker::{Catalog, CutOver, CutOverReport, Life, Refusal, Retirement};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(cut_over)).routes(routes!(deprecate)).routes(routes!(retire))
}

pub fn add_life(catalog: &Catalog, contract: &Contract, status: &mut Value) {
    match catalog.life_of(contract) {
        Life::Live => {}
        Life::Deprecated if status["state"] == "backfilling" || status["state"] == "failed" => {
            status["deprecated"] = json!(true);
        }
        Life::Deprecated => (status["state"], status["deprecated"]) = (json!("deprecated"), json!(true)),
        Life::Retired => *status = json!({"version": status["version"], "topic": status["topic"], "state": "retired"}),
    }
}

/// Adds a version's life, size and readers to its status.
pub async fn describe(
    api: &Api,
    catalog: &Catalog,
    contract: &Contract,
    groups: &[ConsumerGroup],
    status: &mut Value,
) -> Reply<()> {
    let (log, topic) = (&api.worker.services.log, contract.topic());
    add_life(catalog, contract, status);
    let watermarks = if contract.materialize() { log.watermarks(topic).await? } else { Vec::new() };
    if !watermarks.is_empty() {
        let records: i64 = watermarks.iter().map(|marks| marks.end - marks.start).sum();
        status["size"] =
            json!({"partitions": watermarks.len(), "records": records, "bytes": log.topic_bytes(topic).await?});
    }
    status["derived"] = json!(catalog.derived_from(contract));
    status["readers"] = json!(api.worker.readers_of(catalog, contract, groups).await?);
    Ok(())
}

/// A misspelt `dry_run` must not pass for none.
fn flags<const N: usize>(query: &Query, names: [&str; N]) -> Reply<[Option<bool>; N]> {
    let mut flags = [None; N];
    for (name, value) in query.iter() {
        let unknown = || Refusal::Invalid(format!("There is no parameter {name}; there are {}", names.join(", ")));
        let place = names.iter().position(|known| known == name).ok_or_else(unknown)?;
        let flag = if value.is_empty() { Ok(true) } else { value.to_ascii_lowercase().parse() };
        flags[place] = Some(flag.map_err(|_| Refusal::Invalid(format!("{name} must be true or false")))?);
    }
    Ok(flags)
}

fn version_in<'a>(catalog: &'a Catalog, name: &str, version: &str) -> Reply<&'a Contract> {
    let number = version.parse().map_err(|_| Refusal::NotFound(format!("Contract {name}@{version} not found")))?;
    Ok(catalog.contract(name, number)?)
}

/// Move a reader to another version
#[utoipa::path(
    post, path = "/contracts/{name}/cutover",
    params(("replay" = Option<bool>, Query), ("dry_run" = Option<bool>, Query)), request_body = CutOver,
    responses((status = 200, body = CutOverReport))
)]
async fn cut_over(State(api): State<Api>, Path(name): Path<String>, query: Query, Body(body): Body) -> Reply {
    let mut request: CutOver = serde_json::from_value(body).map_err(|error| {
        Refusal::Invalid(format!("The body must be like {{\"reader\": \"billing\", \"from\": 2, \"to\": 3}}: {error}"))
    })?;
    let [replay, dry_run] = flags(&query, ["replay", "dry_run"])?;
    (request.replay, request.dry_run) = (request.replay.or(replay), request.dry_run || dry_run == Some(true));
    Ok(Json(json!(api.worker.control().await.cut_over(&name, &request).await?)))
}

/// Deprecate a version
#[utoipa::path(
    post, path = "/contracts/{name}/versions/{version}/deprecate", params(("undo" = Option<bool>, Query)),
    responses((status = 200, body = forms::LifeChange))
)]
async fn deprecate(State(api): State<Api>, Path((name, version)): Path<(String, String)>, query: Query) -> Reply {
    let [undo] = flags(&query, ["undo"])?.map(|flag| flag == Some(true));
    let mut control = api.worker.control().await;
    let catalog = api.worker.catalog();
    let contract = version_in(&catalog, &name, &version)?;
    control.deprecate(contract, !undo).await?;
    Ok(Json(json!({"name": version_id(contract), "state": api.worker.catalog().life_of(contract), "notes": []})))
}

/// Retire a version that nothing reads
#[utoipa::path(
    post, path = "/contracts/{name}/versions/{version}/retire",
    params(("force" = Option<bool>, Query), ("delete_topic" = Option<bool>, Query)),
    responses((status = 200, body = forms::LifeChange))
)]
async fn retire(State(api): State<Api>, Path((name, version)): Path<(String, String)>, query: Query) -> Reply {
    let [force, delete_topic] = flags(&query, ["force", "delete_topic"])?.map(|flag| flag == Some(true));
    let mut control = api.worker.control().await;
    let catalog = api.worker.catalog();
    let contract = version_in(&catalog, &name, &version)?;
    let notes = control.retire(contract, Retirement { force, delete_topic }).await?;
    Ok(Json(json!({"name": version_id(contract), "state": Life::Retired, "notes": notes})))
}
