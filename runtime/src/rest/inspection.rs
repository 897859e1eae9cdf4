//! A closer look at a topic or a contract, which changes nothing.

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::Api;
use super::reply::{Body, Query, Reply, limit, parameter};
use crate::worker::Refusal;
use crate::worker::comparison::Comparison;
use crate::worker::preview::Previews;
use crate::worker::records::Latest;

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/topics/{topic}/latest", get(latest))
        .route("/contracts/{name}/comparison", get(compare))
        .route("/contracts/{name}/preview", post(preview))
}

async fn latest(State(api): State<Api>, Path(topic): Path<String>, query: Query) -> Reply<Json<Latest>> {
    api.worker.latest_records(&topic, limit(&query)?).await.map(Json)
}

async fn compare(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Json<Comparison>> {
    let versions = parameter(&query, "old")?.zip(parameter(&query, "new")?);
    let (old, new) = versions.ok_or_else(|| Refusal::Invalid("Name two versions, as in ?old=2&new=3".to_owned()))?;
    let catalog = api.worker.catalog();
    Ok(Json(Comparison::of(catalog.contract(&name, old)?, catalog.contract(&name, new)?)))
}

async fn preview(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Previews>> {
    api.worker.preview(&name, Some(body).filter(|body| *body != json!({}))).await.map(Json)
}
