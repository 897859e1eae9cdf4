//! How much a request may hold, and how long it may take to arrive.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use serde_json::Value;

pub const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
const MAX_PROPOSED: usize = 5_000;

/// A body that declares too great a length is refused unread.
pub async fn with_whole_body(request: Request) -> Result<Request, (StatusCode, String)> {
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("A body must be whole, and within {MAX_BODY_BYTES} bytes"));
    let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, format!("The body did not arrive within {BODY_TIME:?}"));
    let (parts, body) = request.into_parts();
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(BODY_TIME, to_bytes(body, MAX_BODY_BYTES)).await.map_err(too_slow)?;
    Ok(Request::from_parts(parts, Body::from(bytes.map_err(|_| too_large())?)))
}

pub fn check_proposal(body: &Value) -> Result<(), String> {
    let lists = body.as_object().into_iter().flat_map(|members| members.values()).filter_map(Value::as_array);
    match lists.map(Vec::len).sum::<usize>() {
        ..=MAX_PROPOSED => Ok(()),
        count => Err(format!("One call takes {MAX_PROPOSED} schemas, contracts and connectors, not {count}; split it")),
    }
}
