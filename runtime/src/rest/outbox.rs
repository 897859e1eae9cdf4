//! Lists an outbox's failed events, and has them sent again.

use axum::Json;
use axum::extract::{Path, State};
use lockgate_connector::FailedEvent;
use serde::Deserialize;
use serde_json::json;
use utoipa_axum::routes;

use super::forms;
use super::reply::{Body, Query, Reply};
use super::{Api, Routes};
use crate::config::scrub;
use crate::worker::Refusal;

const USUAL_PAGE: usize = 100;
const MAX_EVENTS: usize = 1000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(failed)).routes(routes!(resend))
}

/// List an outbox's failed events
#[utoipa::path(
    get, path = "/connectors/{name}/outbox/failed",
    params(("limit" = Option<u32>, Query), ("after" = Option<String>, Query)),
    responses((status = 200, body = forms::FailedEvents))
)]
async fn failed(State(api): State<Api>, Path(name): Path<String>, query: Query) -> Reply {
    let limit = query.get("limit").map_or(Some(USUAL_PAGE), |limit| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=MAX_EVENTS).contains(limit));
    let limit = limit.ok_or_else(|| Refusal::Invalid(format!("limit must be from 1 to {MAX_EVENTS}")))?;
    let events = api.worker.failed_events(&name, query.get("after").map(String::as_str), limit).await?;
    let shown = |FailedEvent { id, topic, processed, reasons }: &FailedEvent| {
        let reasons: Vec<_> = reasons.iter().map(|reason| scrub(reason)).collect();
        json!({"id": id, "topic": topic, "processedBrokers": processed, "failedReasons": reasons})
    };
    let next = events.get(limit - 1).map(|last| &last.id);
    Ok(Json(json!({"events": events.iter().map(shown).collect::<Vec<_>>(), "next": next})))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Resend {
    ids: Option<Vec<String>>,
    /// It must be said, so that a list that was left out by mistake sends nothing.
    #[serde(default)]
    all: bool,
}

/// Have an outbox's failed events sent again
#[utoipa::path(
    post, path = "/connectors/{name}/outbox/resend", request_body = Resend,
    responses((status = 200, body = forms::Resent))
)]
async fn resend(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply {
    let ids = match serde_json::from_value(body) {
        Ok(Resend { ids: None, all: true }) => None,
        Ok(Resend { ids: Some(ids), all: false }) if ids.len() <= MAX_EVENTS => Some(ids),
        _ => {
            let form = format!("{{\"ids\": [\"…\"]}}, with at most {MAX_EVENTS} strings, or {{\"all\": true}}");
            return Err(Refusal::Invalid(format!("The body must be {form}")));
        }
    };
    Ok(Json(json!({"resent": api.worker.resend(&name, ids.as_deref()).await?})))
}
