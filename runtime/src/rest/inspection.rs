//! A closer look at a topic or a contract, which changes nothing.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::json;
use utoipa_axum::routes;

use super::reply::{Body, Query, Reply, limit, parameter};
use super::{Api, Routes};
use crate::worker::Refusal;
use crate::worker::comparison::Comparison;
use crate::worker::preview::Previews;
use crate::worker::records::Latest;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(latest)).routes(routes!(compare)).routes(routes!(preview))
}

/// Show a topic's newest records
#[utoipa::path(
    get, path = "/topics/{topic}/latest", params(("limit" = Option<u32>, Query)),
    responses((status = 200, body = Latest))
)]
async fn latest(State(api): State<Api>, Path(topic): Path<String>, query: Query) -> Reply<Json<Latest>> {
    api.worker.latest_records(&topic, limit(&query)?).await.map(Json)
}

/// Compare two versions
#[utoipa::path(
    get, path = "/contracts/{name}/comparison", params(("old" = u32, Query), ("new" = u32, Query)),
    responses((status = 200, body = Comparison))
)]
async fn compare(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Json<Comparison>> {
    let versions = parameter(&query, "old")?.zip(parameter(&query, "new")?);
    let (old, new) = versions.ok_or_else(|| Refusal::Invalid("Name two versions, as in ?old=2&new=3".to_owned()))?;
    let catalog = api.worker.catalog();
    Ok(Json(Comparison::of(catalog.contract(&name, old)?, catalog.contract(&name, new)?)))
}

/// Show what each version makes of a `row`, a `document`, or else a row of its table
#[utoipa::path(
    post, path = "/contracts/{name}/preview", request_body = Object, responses((status = 200, body = Previews))
)]
async fn preview(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Previews>> {
    api.worker.preview(&name, Some(body).filter(|body| *body != json!({}))).await.map(Json)
}
