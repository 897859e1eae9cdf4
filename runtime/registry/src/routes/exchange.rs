//! Requests and replies in the shapes that Confluent's clients use.

use std::collections::HashMap;

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Map, Value as Json, json};

use crate::built_in::{Code, Refusal, Scope};

pub(super) const MAX_BODY_BYTES: usize = 8 << 20;

/// We answer in the first.
const MEDIA_TYPES: [&str; 4] = [
    "application/vnd.schemaregistry.v1+json",
    "application/vnd.schemaregistry+json",
    "application/json",
    "application/octet-stream",
];

pub(super) type Answer = Result<Response, Refusal>;

pub(super) fn reply(body: &Json) -> Response {
    reply_text(body.to_string())
}

pub(super) fn reply_text(json: String) -> Response {
    ([(CONTENT_TYPE, MEDIA_TYPES[0])], json).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.code as u16;
        let status = StatusCode::from_u16(if code < 1000 { code } else { code / 100 });
        let body = json!({"error_code": code, "message": self.message});
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), reply(&body)).into_response()
    }
}

/// A request's query string.
pub(super) struct Params(HashMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let Query(params) =
            Query::try_from_uri(&parts.uri).map_err(|error| Code::BadRequest.because(error.body_text()))?;
        Ok(Self(params))
    }
}

impl Params {
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Python's client writes `True`.
    pub fn flag(&self, name: &str) -> bool {
        self.text(name).eq_ignore_ascii_case("true")
    }

    /// Python's client writes `deleted_only`.
    pub fn scope(&self) -> Scope {
        if self.flag("deletedOnly") || self.flag("deleted_only") { Scope::Deleted } else { self.wide_scope() }
    }

    /// For routes that have no `deletedOnly`.
    pub fn wide_scope(&self) -> Scope {
        if self.flag("deleted") { Scope::All } else { Scope::Live }
    }

    /// Java's client asks for all subjects as those of every context.
    pub fn subject_prefix(&self) -> &str {
        plain_subject(self.text("subjectPrefix").trim_start_matches(":*:"))
    }

    /// The part of a list that `offset` and `limit` ask for; a negative limit is none.
    pub fn page(&self, items: impl Iterator<Item = impl Into<Json>>) -> Answer {
        let count = |name| match self.text(name) {
            "" => Ok(None),
            text => match text.parse::<i64>() {
                Ok(number) => Ok(usize::try_from(number).ok()),
                Err(_) => Err(Code::BadRequest.because(format!("{name} must be a whole number"))),
            },
        };
        let limit = count("limit")?;
        Ok(reply(&items.skip(count("offset")?.unwrap_or(0)).take(limit.unwrap_or(usize::MAX)).collect()))
    }
}

/// A request's JSON object, without the members that are null or empty.
pub(super) struct Members(pub Map<String, Json>);

impl<S: Send + Sync> FromRequest<S> for Members {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        if let Some(header) = request.headers().get(CONTENT_TYPE) {
            let media_type = header.to_str().unwrap_or_default().split(';').next().unwrap_or_default().trim();
            if !MEDIA_TYPES.iter().any(|known| known.eq_ignore_ascii_case(media_type)) {
                return Err(Code::UnsupportedMediaType.because("send Content-Type: application/json"));
            }
        }
        let body = Bytes::from_request(request, state).await.map_err(|error| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Code::TooLarge.because(format!("the body is over {MAX_BODY_BYTES} bytes")),
            _ => Code::BadRequest.because(error.body_text()),
        })?;
        let mut members: Map<_, _> = serde_json::from_slice(&body)
            .map_err(|error| Code::BadRequest.because(format!("the body must be a JSON object: {error}")))?;
        members.retain(|_, value| ![Json::Null, json!([]), json!({})].contains(value));
        Ok(Self(members))
    }
}

/// A subject without the prefix of the default context.
pub(super) fn plain_subject(name: &str) -> &str {
    name.strip_prefix(":.:").unwrap_or(name)
}

/// `None` for the latest.
pub(super) fn version_number(text: &str) -> Result<Option<u32>, Refusal> {
    match text.parse::<i32>() {
        Ok(number @ 1..) => Ok(Some(number.unsigned_abs())),
        Ok(-1) => Ok(None),
        _ if text.eq_ignore_ascii_case("latest") => Ok(None),
        _ => Err(Code::InvalidVersion.because(format!("a version is a number from 1 to {}, or latest", i32::MAX))),
    }
}
