//! Requests and replies in the shapes that Confluent's clients use.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use lockgate_schemas::avro::AvroSchema;
use serde_json::{Map, Value as Json, json};

use crate::built_in::{Code, Refusal};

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
    ([(CONTENT_TYPE, MEDIA_TYPES[0])], body.to_string()).into_response()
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

    /// The part of a list that `offset` and `limit` ask for; a negative limit is none.
    pub fn page(&self, items: impl Iterator<Item = impl Into<Json>>) -> Answer {
        let count = |name| match self.text(name) {
            "" => Ok(None),
            text => match text.parse::<i64>() {
                Ok(number) => Ok(usize::try_from(number).ok()),
                Err(_) => Err(Code::BadRequest.because(format!("{name} must be a whole number"))),
            },
        };
        // Nothing is ever deleted.
        let limit = if self.flag("deletedOnly") { Some(0) } else { count("limit")? };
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

/// The schema in a request to register, look up or check one.
pub(super) struct Submitted {
    pub schema: Arc<AvroSchema>,
    /// Whether the request chooses its own id or version.
    pub is_import: bool,
}

impl<S: Send + Sync> FromRequest<S> for Submitted {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let (mut parts, body) = request.into_parts();
        let params = Params::from_request_parts(&mut parts, state).await?;
        let Members(members) = Members::from_request(Request::from_parts(parts, body), state).await?;
        let invalid = |message: &str| Code::InvalidSchema.because(message);
        if params.flag("normalize") {
            return Err(Code::Unsupported.because("normalize is not supported; leave it out"));
        }
        if members.get("schemaType").is_some_and(|kind| kind != "AVRO") {
            return Err(invalid("only the schemaType AVRO is supported"));
        }
        if members.contains_key("references") {
            return Err(invalid("references are not supported; define the types in the schema itself"));
        }
        let extras = ["metadata", "ruleSet", "schemaTagsToAdd", "schemaTagsToRemove"];
        if let Some(extra) = extras.into_iter().find(|extra| members.contains_key(*extra)) {
            return Err(Code::Unsupported.because(format!("{extra} is not supported; leave it out")));
        }
        let text = members.get("schema").and_then(Json::as_str);
        let text = text.ok_or_else(|| invalid("the body needs \"schema\": the schema's JSON as a string"))?;
        let schema = AvroSchema::parse(text).map_err(|error| invalid(&format!("invalid schema: {error}")))?;
        let is_chosen = |name| members.get(name).and_then(Json::as_i64).is_some_and(|number| number > 0);
        Ok(Self { schema: Arc::new(schema), is_import: is_chosen("id") || is_chosen("version") })
    }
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
