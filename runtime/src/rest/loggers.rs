//! `/admin/loggers`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use super::Api;
use super::reply::{Body, Query, Reply};
use crate::logging::{self, Level, Logger};
use crate::worker::Refusal;

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/admin/loggers", get(async || Json(logging::loggers())))
        .route("/admin/loggers/{name}", get(show).put(set_level))
}

async fn show(Path(name): Path<String>) -> Reply<Json<Logger>> {
    logging::logger(&name).map(Json).ok_or_else(|| Refusal::NotFound(format!("Logger {name} not found.")))
}

async fn set_level(Path(name): Path<String>, query: Query, Body(body): Body) -> Reply<Response> {
    let missing = || Refusal::Invalid("Desired 'level' parameter was not specified in request.".to_owned());
    let level = body["level"].as_str().ok_or_else(missing)?;
    let level = Level::parse(level).ok_or_else(|| Refusal::NotFound(format!("invalid log level '{level}'.")))?;
    let changed = logging::set_level(&name, level).map_err(Refusal::Invalid)?;
    Ok(match query.get("scope") {
        Some(scope) if scope.eq_ignore_ascii_case("cluster") => StatusCode::NO_CONTENT.into_response(),
        _ => Json(changed).into_response(),
    })
}
