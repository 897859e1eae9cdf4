//! `/overview`: how sources, contract versions, topics, sinks and consumer groups are wired.

use axum::extract::State;
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_transforms::Contract;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::access::Role;
use super::contracts::version_status;
use super::forms;
use super::life::add_life;
use super::reply::Reply;
use super::{Api, Routes};
use crate::worker::Catalog;
use crate::worker::overview::Wiring;

const VERSIONS_AT_ONCE: usize = 16;

#[derive(Serialize, utoipa::ToSchema)]
struct Overview {
    #[serde(flatten)]
    wiring: Wiring,
    #[schema(value_type = Vec<forms::VersionStatus>)]
    versions: Vec<Value>,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(overview))
}

/// Show how sources, versions, topics, sinks and consumer groups are wired
#[utoipa::path(get, path = "/overview", responses((status = 200, body = Overview)))]
async fn overview(State(api): State<Api>, Extension(role): Extension<Role>) -> Reply<Json<Overview>> {
    let catalog = api.worker.catalog();
    let versions: Vec<_> = catalog.contracts.values().map(|contract| version(&api, &catalog, contract, role)).collect();
    let versions = stream::iter(versions).buffered(VERSIONS_AT_ONCE).try_collect().await?;
    Ok(Json(Overview { wiring: api.worker.wiring(&catalog).await?, versions }))
}

async fn version(api: &Api, catalog: &Catalog, contract: &Contract, role: Role) -> Reply<Value> {
    let mut status = version_status(api, catalog, contract, role).await?;
    add_life(catalog, contract, &mut status);
    (status["name"], status["from"]) = (json!(contract.name()), json!(contract.from()));
    Ok(status)
}
