use std::collections::BTreeMap;

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString, is_sendable_short_string};
use lockgate_messaging::{HeaderValue, Metadata, names};

use super::{APP_ID, BCC, CC, CLUSTER_ID, KEY, RAW_TIMESTAMP, values};
use crate::queues;

const PERSISTENT: u8 = 2;
/// The longest `expiration` that the broker takes: ten years.
const LONGEST_LIFE_MS: i64 = 315_360_000_000;
/// The broker closes the channel of a publisher who names it without consuming it.
const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

type Setter = fn(BasicProperties, ShortString) -> BasicProperties;

/// What fits no property becomes a header. A message that is `rerouted` goes to an exchange under the key that it
/// was first published with, so there its `CC` means what it meant then. An error is the cause of a refusal.
pub fn properties(
    mut metadata: Metadata,
    key: Option<&[u8]>,
    rerouted: bool,
    now_ms: i64,
) -> Result<BasicProperties, String> {
    let mut properties = place(&mut metadata, now_ms);
    let (mut table, mut types) = (BTreeMap::new(), BTreeMap::new());
    for (name, value) in std::mem::take(&mut metadata.headers) {
        let name = match (name.as_str(), &value) {
            (APP_ID, HeaderValue::Text(id)) if is_sendable_short_string(id) => {
                properties = properties.with_app_id(id.as_str().into());
                continue;
            }
            (CLUSTER_ID, HeaderValue::Text(id)) if is_sendable_short_string(id) => {
                properties = properties.with_cluster_id(id.as_str().into());
                continue;
            }
            (RAW_TIMESTAMP, HeaderValue::U64(raw)) => {
                properties = properties.with_timestamp(*raw);
                continue;
            }
            (name, HeaderValue::List(_)) if name == CC.0 && rerouted => name,
            (name, _) => [CC, BCC].iter().find(|(own, _)| *own == name).map_or(name, |(_, ours)| ours),
        };
        let unfit = |cause| format!("its header {name:.40} cannot be sent: {cause}");
        let (written, is_same_type) = values::write(&value, 0).map_err(unfit)?;
        if !is_same_type {
            types.insert(name.to_owned(), value.type_name());
        }
        table.insert(queues::name(name).map_err(unfit)?, written);
    }
    let types = (!types.is_empty()).then(|| Bytes::from(serde_json::json!(types).to_string()));
    for (name, text) in metadata.into_headers().into_iter().chain(types.map(|it| (names::TYPES.to_owned(), Some(it)))) {
        table.insert(name.into(), AMQPValue::LongString(text.unwrap_or_default().into()));
    }
    if let Some(key) = key {
        let is_text = str::from_utf8(key).is_ok();
        table.insert(
            KEY.into(),
            if is_text { AMQPValue::LongString(key.into()) } else { AMQPValue::ByteArray(key.into()) },
        );
    }
    Ok(if table.is_empty() { properties } else { properties.with_headers(FieldTable::from(table)) })
}

/// Takes each part that has a property.
fn place(metadata: &mut Metadata, now_ms: i64) -> BasicProperties {
    let mut properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
    let texts: [(&mut Option<String>, Setter); 6] = [
        (&mut metadata.id, BasicProperties::with_message_id),
        (&mut metadata.correlation_id, BasicProperties::with_correlation_id),
        (&mut metadata.reply_to, BasicProperties::with_reply_to),
        (&mut metadata.content_type, BasicProperties::with_content_type),
        (&mut metadata.content_encoding, BasicProperties::with_content_encoding),
        (&mut metadata.subject, BasicProperties::with_type),
    ];
    for (part, set) in texts {
        if let Some(text) = part.take_if(|text| is_sendable_short_string(text) && text != DIRECT_REPLY_TO) {
            properties = set(properties, text.into());
        }
    }
    if let Some(priority) = metadata.priority.take() {
        properties = properties.with_priority(priority);
    }
    if let Some(Ok(millis)) = metadata.created_ms.map(u64::try_from) {
        properties = properties.with_timestamp(millis / 1000);
        metadata.created_ms.take_if(|millis| values::seconds(*millis).is_some());
    }
    if let Some(expires_ms) = metadata.expires_ms.take() {
        let life = expires_ms.saturating_sub(now_ms).clamp(0, LONGEST_LIFE_MS);
        properties = properties.with_expiration(life.to_string().into());
    }
    properties
}
