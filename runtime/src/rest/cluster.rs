//! The workers, this one's health, and the calls between them.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::forms;
use super::forwarding::FromPeer;
use super::reply::{Body, error_reply};
use super::{Api, Routes};
use crate::worker::{CALL_PATH, id_of};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(live))
        .routes(routes!(workers))
        .route(CALL_PATH, axum::routing::post(answer))
}

/// Tell that this worker is alive
#[utoipa::path(get, path = "/health/live", responses((status = 200, body = forms::Health)))]
async fn live() -> Json<Value> {
    Json(json!({"status": "alive"}))
}

/// Tell whether this worker is ready
///
/// It stays healthy through an outage of Kafka, which a restart would not mend.
#[utoipa::path(
    get, path = "/health", responses((status = 200, body = forms::Health), (status = 503, body = forms::Health))
)]
async fn health(State(api): State<Api>) -> (StatusCode, Json<Value>) {
    let (code, status, message) = match api.worker.is_ready() {
        true => (StatusCode::OK, "healthy", "Worker has completed startup and is ready to handle requests."),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting", "The worker is joining or leaving its cluster."),
    };
    (code, Json(json!({"status": status, "message": message})))
}

/// List the workers
#[utoipa::path(get, path = "/cluster", responses((status = 200, body = forms::Cluster)))]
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
