//! `/admin/loggers`.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::Routes;
use super::forms;
use super::reply::{Body, Query, Reply};
use crate::logging::{self, Level, Logger};
use crate::worker::Refusal;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list)).routes(routes!(show, set_level))
}

/// List the loggers
#[utoipa::path(get, path = "/admin/loggers", responses((status = 200, body = BTreeMap<String, Logger>)))]
async fn list() -> Json<BTreeMap<String, Logger>> {
    Json(logging::loggers())
}

/// Show a logger
#[utoipa::path(get, path = "/admin/loggers/{name}", responses((status = 200, body = Logger)))]
async fn show(Path(name): Path<String>) -> Reply<Json<Logger>> {
    logging::logger(&name).map(Json).ok_or_else(|| Refusal::NotFound(format!("Logger {name} not found.")))
}

/// Set a logger's level, on this worker or with `scope=cluster` on all
#[utoipa::path(
    put, path = "/admin/loggers/{name}", params(("scope" = Option<String>, Query)), request_body = forms::NewLevel,
    responses((status = 200, body = [String]), (status = 204))
)]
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
