//! `POST /topics/{topic}/messages` and `/batch`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use bytes::Bytes;
use lockgate_http::headers::{KEY, TOMBSTONE, of_request, unescaped};
use lockgate_log::RecordBuffer;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Desk;
use super::appender::Unposted;
use super::forms::Posted;
use crate::rest::forms;
use crate::worker::Refusal;

const MAX_BATCH_MESSAGES: usize = 10_000;
/// Kafka's limit on a record leaves room for this many.
const MAX_HEADERS: usize = 100;

struct Post {
    topic: Arc<str>,
    records: RecordBuffer,
}

impl Post {
    fn to(topic: String) -> Self {
        Self { topic: topic.into(), records: RecordBuffer::default() }
    }

    fn add<'a>(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>,
    ) -> Result<(), Refusal> {
        let records = &mut self.records;
        if headers.map(|(name, value)| records.push_header(name.as_bytes(), value)).count() > MAX_HEADERS {
            return Err(self.fault(format_args!("has more than {MAX_HEADERS} headers")));
        }
        let (key, value) = (key.map(|key| records.store(key)), value.map(|value| records.store(value)));
        // Kafka would spread those without a key over the partitions, and lose their order.
        records.push(&self.topic, key.is_none().then_some(0), key, value);
        Ok(())
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Refusal {
        Refusal::Invalid(format!("Nothing was stored, since message {} {cause}", self.records.len()))
    }

    async fn store(self, desk: &Desk) -> Result<Json<Value>, Unposted> {
        let accepted = self.records.len();
        desk.open_topic(&self.topic).await?;
        if accepted > 0 {
            desk.appender.append(self.records).await?;
        }
        Ok(Json(json!({"accepted": accepted})))
    }
}

/// Store the body as one message
#[utoipa::path(
    post, path = "/topics/{topic}/messages", request_body(content = String, content_type = "*/*"),
    responses((status = 200, body = forms::Accepted))
)]
pub async fn one(
    State(desk): State<Arc<Desk>>,
    Path(topic): Path<String>,
    request: HeaderMap,
    body: Bytes,
) -> Result<Json<Value>, Unposted> {
    let (mut post, key, headers) = (Post::to(topic), request.get(KEY).map(unescaped), of_request(&request));
    let is_tombstone = body.is_empty() && request.get(TOMBSTONE).is_some_and(|flag| flag == "true");
    let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_deref()));
    post.add(key.as_deref(), (!is_tombstone).then_some(&body), headers)?;
    post.store(&desk).await
}

/// Store all of these messages, or none
#[utoipa::path(
    post, path = "/topics/{topic}/batch", request_body = forms::Batch,
    responses((status = 200, body = forms::Accepted))
)]
pub async fn batch(
    State(desk): State<Arc<Desk>>,
    Path(topic): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, Unposted> {
    let mut post = Post::to(topic);
    add_batch(&mut post, &body)?;
    post.store(&desk).await
}

fn add_batch(post: &mut Post, body: &[u8]) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch<'a> {
        #[serde(borrow)]
        messages: Vec<&'a RawValue>,
    }
    let malformed =
        |error| Refusal::Invalid(format!(r#"The body must be {{"messages": [{{"value": "…"}}]}}: {error}"#));
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let Batch { messages } = serde_json::from_slice(body).map_err(malformed)?;
    if messages.len() > MAX_BATCH_MESSAGES {
        let count = messages.len();
        return Err(Refusal::Invalid(format!("A batch takes {MAX_BATCH_MESSAGES} messages, not {count}; split it")));
    }
    for message in messages {
        let message: Posted =
            serde_json::from_str(message.get()).map_err(|error| post.fault(format_args!("is malformed: {error}")))?;
        let payload = message.payload().map_err(|cause| post.fault(cause))?;
        post.add(message.key.as_ref().map(|key| &*key.0), payload, message.headers())?;
    }
    Ok(())
}
