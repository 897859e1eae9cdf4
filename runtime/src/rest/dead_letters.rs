//! Dead letters: how many are open, what they hold, and what becomes of them.

use axum::Json;
use axum::extract::{Path, State};
use utoipa_axum::routes;

use super::reply::{Body, Query, Reply, flag, limit, parameter, read_body};
use super::{Api, Routes};
use crate::worker::letters::{Choice, Count, Listing, Receipts};

const SHAPE: &str = r#"{"letters": ["0-17"]} or {"all": true}"#;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(counts)).routes(routes!(list)).routes(routes!(replay)).routes(routes!(dismiss))
}

/// Count each connector's open dead letters
#[utoipa::path(get, path = "/dead-letters", responses((status = 200, body = [Count])))]
async fn counts(State(api): State<Api>) -> Reply<Json<Vec<Count>>> {
    api.worker.dead_letter_counts().await.map(Json)
}

/// List a connector's dead letters
#[utoipa::path(
    get, path = "/connectors/{name}/dead-letters",
    params(("limit" = Option<u32>, Query), ("from" = Option<String>, Query), ("settled" = Option<bool>, Query)),
    responses((status = 200, body = Listing))
)]
async fn list(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Json<Listing>> {
    let (from, open_only) = (parameter(&query, "from")?.unwrap_or_default(), flag(&query, "settled") != Some(true));
    api.worker.dead_letters(&name, from, open_only, limit(&query)?).await.map(Json)
}

/// Send dead letters again
#[utoipa::path(
    post, path = "/connectors/{name}/dead-letters/replay", request_body = Choice,
    responses((status = 200, body = Receipts))
)]
async fn replay(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Receipts>> {
    let choice = read_body(body, SHAPE)?;
    api.worker.control().await.replay_letters(&name, &choice).await.map(Json)
}

/// Dismiss dead letters
#[utoipa::path(
    post, path = "/connectors/{name}/dead-letters/dismiss", request_body = Choice,
    responses((status = 200, body = Receipts))
)]
async fn dismiss(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Receipts>> {
    let choice = read_body(body, SHAPE)?;
    api.worker.control().await.dismiss_letters(&name, &choice).await.map(Json)
}
