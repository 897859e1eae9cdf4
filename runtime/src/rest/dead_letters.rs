//! Dead letters: how many are open, what they hold, and what becomes of them.

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::Api;
use super::reply::{Body, Query, Reply, flag, limit, parameter, read_body};
use crate::worker::letters::{Count, Listing, Receipts};

const SHAPE: &str = r#"{"letters": ["0-17"]} or {"all": true}"#;

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/dead-letters", get(counts))
        .route("/connectors/{name}/dead-letters", get(list))
        .route("/connectors/{name}/dead-letters/replay", post(replay))
        .route("/connectors/{name}/dead-letters/dismiss", post(dismiss))
}

async fn counts(State(api): State<Api>) -> Reply<Json<Vec<Count>>> {
    api.worker.dead_letter_counts().await.map(Json)
}

async fn list(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply<Json<Listing>> {
    let (from, open_only) = (parameter(&query, "from")?.unwrap_or_default(), flag(&query, "settled") != Some(true));
    api.worker.dead_letters(&name, from, open_only, limit(&query)?).await.map(Json)
}

async fn replay(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Receipts>> {
    let choice = read_body(body, SHAPE)?;
    api.worker.control().await.replay_letters(&name, &choice).await.map(Json)
}

async fn dismiss(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Receipts>> {
    let choice = read_body(body, SHAPE)?;
    api.worker.control().await.dismiss_letters(&name, &choice).await.map(Json)
}
