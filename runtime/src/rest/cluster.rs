//! The workers, this one's health, and the calls between them.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::Api;
use super::forwarding::FromPeer;
use super::reply::{Body, error_reply};
use crate::worker::{CALL_PATH, id_of};

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/health", get(health))
        .route("/health/live", get(live))
        .route("/cluster", get(workers))
        .route(CALL_PATH, post(answer))
}

async fn live() -> Json<Value> {
    Json(json!({"status": "alive"}))
}

/// It stays healthy through an outage of Kafka, which a restart would not mend.
async fn health(State(api): State<Api>) -> (StatusCode, Json<Value>) {
    let (code, status, message) = match api.worker.is_ready() {
        true => (StatusCode::OK, "healthy", "Worker has completed startup and is ready to handle requests."),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting", "The worker is joining or leaving its cluster."),
    };
    (code, Json(json!({"status": status, "message": message})))
}

async fn workers(State(api): State<Api>) -> Json<Value> {
    let placement = api.worker.catalog().placement.clone();
    let loads = placement.loads(|_, slot| !slot.recalled);
    let workers = Value::from_iter(loads.iter().map(|(url, tasks)| json!({"id": id_of(url), "tasks": tasks})));
    Json(json!({"leader": id_of(&placement.leader), "workers": workers}))
}

async fn answer(State(api): State<Api>, peer: Option<Extension<FromPeer>>, Body(call): Body) -> Response {
    match (peer, serde_json::from_value(call)) {
        (None, _) => error_reply(StatusCode::FORBIDDEN, "Only the workers of this cluster may call this".to_owned()),
        (_, Err(_)) => error_reply(StatusCode::BAD_REQUEST, "This release does not know that call".to_owned()),
        (_, Ok(call)) => Json(api.worker.answer(call).await).into_response(),
    }
}
