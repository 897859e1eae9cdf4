use std::collections::BTreeMap;

use bytes::Bytes;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lockgate_messaging::{HeaderValue, Metadata, names};

use super::{APP_ID, BCC, CC, CLUSTER_ID, KEY, RAW_TIMESTAMP, USER_ID, values};

/// A quorum queue's note on one delivery, and no part of the message.
const DELIVERY_COUNT: &str = "x-delivery-count";

/// All of a delivery but its body.
pub struct Incoming {
    pub metadata: Metadata,
    pub key: Option<Bytes>,
}

/// How often a quorum queue has taken it back.
pub fn deliveries_before(delivery: &Delivery) -> i64 {
    let headers = delivery.properties.headers().as_ref().filter(|_| delivery.redelivered);
    headers.and_then(|headers| headers.inner().get(DELIVERY_COUNT)?.as_long_long_int()).unwrap_or(0)
}

impl Incoming {
    /// A copy from an exchange keeps its routing key.
    pub fn read(delivery: &Delivery, is_copy: bool, now_ms: i64) -> Self {
        let mut incoming = Self { metadata: Metadata::default(), key: None };
        let properties = &delivery.properties;
        if let Some(headers) = properties.headers() {
            incoming.read_headers(headers);
        }
        let metadata = &mut incoming.metadata;
        for (part, property) in [
            (&mut metadata.id, properties.message_id()),
            (&mut metadata.correlation_id, properties.correlation_id()),
            (&mut metadata.reply_to, properties.reply_to()),
            (&mut metadata.content_type, properties.content_type()),
            (&mut metadata.content_encoding, properties.content_encoding()),
            (&mut metadata.subject, properties.kind()),
        ] {
            *part = property.as_ref().map(ShortString::to_string).or(part.take());
        }
        metadata.priority = properties.priority().or(metadata.priority);
        // The header has the milliseconds too.
        metadata.created_ms = metadata.created_ms.or(properties.timestamp().and_then(values::millis));
        // How long it has been in the queue is not told.
        let life = properties.expiration().as_ref().and_then(|millis| millis.as_str().parse().ok());
        metadata.expires_ms = life.map(|life| now_ms.saturating_add(life)).or(metadata.expires_ms);
        // One that was put back in our own queue came through no exchange, and has its key in a header.
        if is_copy && !delivery.exchange.is_empty() {
            metadata.routing_key = Some(delivery.routing_key.to_string());
        }
        let text = |property: &Option<ShortString>| property.as_ref().map(|text| HeaderValue::Text(text.to_string()));
        for (name, value) in [
            (APP_ID, text(properties.app_id())),
            (USER_ID, text(properties.user_id())),
            (CLUSTER_ID, text(properties.cluster_id())),
            (RAW_TIMESTAMP, properties.timestamp().filter(|raw| values::millis(*raw).is_none()).map(HeaderValue::U64)),
        ] {
            if let Some(value) = value {
                metadata.headers.retain(|(other, _)| other != name);
                metadata.headers.push((name.to_owned(), value));
            }
        }
        incoming
    }

    fn read_headers(&mut self, headers: &FieldTable) {
        let types = headers.inner().get(names::TYPES).and_then(AMQPValue::as_long_string);
        let types: Option<BTreeMap<String, String>> = types.and_then(|it| serde_json::from_slice(it.as_bytes()).ok());
        for (name, value) in headers {
            let mut value = values::read(value);
            if let Some(type_name) = types.as_ref().and_then(|types| types.get(name.as_str())) {
                value = HeaderValue::parse(type_name, &value.text()).unwrap_or(value);
            }
            let name = [CC, BCC].iter().find(|(_, ours)| *ours == name.as_str()).map_or(name.as_str(), |(own, _)| own);
            match (name, value) {
                (DELIVERY_COUNT, _) => {}
                (names::TYPES, _) if types.is_some() => {}
                (KEY, key @ (HeaderValue::Text(_) | HeaderValue::Bytes(_))) => self.key = key.into_plain(),
                (_, HeaderValue::Text(text)) if self.metadata.take(name, &text) => {}
                (_, value) => self.metadata.headers.push((name.to_owned(), value)),
            }
        }
    }
}
