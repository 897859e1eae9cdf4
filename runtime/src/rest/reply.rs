//! Requests and errors in Kafka Connect's shapes.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::worker::Refusal;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

pub type Reply<T = Json<Value>> = Result<T, Refusal>;

/// The message is not scrubbed here: it may repeat what the caller sent, and a mask would confirm a guessed secret.
pub fn error_body(status: StatusCode, message: String) -> Value {
    json!({"error_code": status.as_u16(), "message": message})
}

pub fn error_reply(status: StatusCode, message: String) -> Response {
    (status, Json(error_body(status, message))).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) | Self::Unanswered(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        error_reply(status, self.to_string())
    }
}

/// A JSON body, whatever content type the caller gave it.
pub struct Body(pub Value);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let bytes = bytes::Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|rejection| error_reply(rejection.status(), rejection.body_text()))?;
        let json = crate::config::decode_text(&bytes)
            .and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
        json.map(Self).map_err(|cause| Refusal::Invalid(format!("The body is not JSON: {cause}")).into_response())
    }
}

/// `shape` is an example, for the refusal.
pub fn read_body<T: DeserializeOwned>(body: Value, shape: &str) -> Reply<T> {
    serde_json::from_value(body).map_err(|error| Refusal::Invalid(format!("The body must be like {shape}: {error}")))
}

/// `None` if the query lacks it.
pub fn parameter<T: FromStr<Err: Display>>(query: &Query, name: &str) -> Reply<Option<T>> {
    let parse = |text: &String| text.parse().map_err(|error| Refusal::Invalid(format!("{name}={text}: {error}")));
    query.get(name).map(parse).transpose()
}

/// How many items to list.
pub fn limit(query: &Query) -> Reply<usize> {
    match parameter(query, "limit")?.unwrap_or(DEFAULT_LIMIT) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        _ => Err(Refusal::Invalid(format!("limit must be from 1 to {MAX_LIMIT}"))),
    }
}

pub type Query = axum::extract::Query<HashMap<String, String>>;

/// Clients spell booleans in any case.
pub fn flag(query: &Query, name: &str) -> Option<bool> {
    query.get(name).map(|value| value.is_empty() || value.eq_ignore_ascii_case("true"))
}
