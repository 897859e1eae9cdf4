//! A received message as a record.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fe2o3_amqp::types::messaging::annotations::{Annotations, OwnedKey};
use fe2o3_amqp::types::messaging::{ApplicationProperties, Header, Properties};
use fe2o3_amqp::types::primitives::{SimpleValue, Symbol, Value};
use lockgate_connector::Message;
use lockgate_messaging::{HeaderValue, Metadata, names, now_ms};

use super::body::{Form, payload_of};
use super::values::{header_of, text_of_id};
use super::{AmqpMessage, DEFAULT_PRIORITY, JMS_TEXT, JMS_TYPE, activemq, annotation, own};
use crate::broker::Broker;

/// The starts of annotations that are about the way through one broker, and would be wrong or be obeyed in another.
const BROKERS_OWN: &[&str] = &[
    "x-acquired-count",
    "x-cc",
    "x-delivery-count",
    "x-exchange",
    "x-opt-delivery-",
    "x-opt-enqueue",
    "x-opt-jms-dest",
    "x-opt-jms-reply-to",
    "x-opt-lock",
    "x-opt-message-state",
    "x-opt-scheduled-enqueue-time",
    "x-opt-sequence-number",
    "x-routing-key",
    "x-stream-offset",
];
/// ActiveMQ's note to the consumer that it has chosen for a group.
const FIRST_OF_GROUP: &str = "JMSXGroupFirstForConsumer";
/// The year 9999, which is how Service Bus says never.
const NEVER_MS: i64 = 253_370_764_800_000;

type Result<T> = std::result::Result<T, serde_amqp::Error>;

pub fn record_of(message: AmqpMessage, topic: &Arc<str>, broker: Broker) -> Result<Message> {
    let was_jms = broker == Broker::ActiveMq && annotation(&message, activemq::FROM_JMS).is_some();
    let mut metadata = Metadata::default();
    let mut key = read_properties(message.header, message.properties, broker, &mut metadata);
    let mut annotations = message.message_annotations.map(|annotations| annotations.0).unwrap_or_default();
    let is_jms_text = annotations.get(&OwnedKey::from(JMS_TYPE)) == Some(&Value::Byte(JMS_TEXT));
    if is_jms_text {
        annotations.shift_remove(&OwnedKey::from(JMS_TYPE));
    }
    let (form, mut value) = payload_of(message.body)?.unzip();
    if was_jms && form == Some(Form::Data) && activemq::is_stored_as_text(metadata.content_type.as_deref()) {
        value = value.map(activemq::as_sent);
    }
    metadata.is_text = form.map(|form| form == Form::Text || (form == Form::Data && is_jms_text));
    metadata.headers.extend(form.and_then(Form::name).map(|name| text_header(own::BODY, name)));
    read_annotations(annotations, own::ANNOTATION_PREFIX, &mut metadata)?;
    read_annotations(message.footer.map(|footer| footer.0).unwrap_or_default(), own::FOOTER_PREFIX, &mut metadata)?;
    if let Some(properties) = message.application_properties {
        key = read_headers(properties, &mut metadata)?.or(key);
    }
    Ok(Message { topic: topic.clone(), key, value, headers: metadata.into_headers() })
}

fn text_header(name: &str, text: impl Into<String>) -> (String, HeaderValue) {
    (name.to_owned(), HeaderValue::Text(text.into()))
}

/// Returns the key.
fn read_properties(
    header: Option<Header>,
    properties: Option<Properties>,
    broker: Broker,
    metadata: &mut Metadata,
) -> Option<Bytes> {
    let (header, properties) = (header.unwrap_or_default(), properties.unwrap_or_default());
    let (id, id_type) = properties.message_id.map(text_of_id).unzip();
    let (correlation_id, correlation_id_type) = properties.correlation_id.map(text_of_id).unzip();
    (metadata.id, metadata.correlation_id) = (id, correlation_id);
    metadata.reply_to = properties.reply_to.map(|address| match address.strip_prefix("queue://") {
        Some(queue) if broker == Broker::ActiveMq => queue.to_owned(),
        _ => address,
    });
    metadata.content_type = properties.content_type.map(Symbol::into_inner);
    metadata.content_encoding = properties.content_encoding.map(Symbol::into_inner);
    metadata.subject = properties.subject;
    // In JMS it ranks above 1 to 3, which a message without any would not elsewhere.
    metadata.priority =
        Some(header.priority.0).filter(|priority| *priority != DEFAULT_PRIORITY || broker == Broker::ActiveMq);
    metadata.created_ms = properties.creation_time.map(|time| time.milliseconds());
    let absolute = properties.absolute_expiry_time.map(|time| time.milliseconds()).filter(|time| *time > 0);
    // Zero is JMS's "never", but RabbitMQ's "now or not at all".
    let is_never = |ttl: &u32| *ttl == u32::MAX || (*ttl == 0 && broker != Broker::RabbitMq);
    let relative = header.ttl.filter(|ttl| !is_never(ttl)).map(|ttl| now_ms() + i64::from(ttl));
    metadata.expires_ms = absolute.or(relative).filter(|time| *time < NEVER_MS);
    let user = properties.user_id.map(|user| HeaderValue::from_plain(Some(&user.into_vec().into()), None));
    let more = [
        id_type.flatten().map(|name| text_header(own::ID_TYPE, name)),
        correlation_id_type.flatten().map(|name| text_header(own::CORRELATION_ID_TYPE, name)),
        user.map(|user| (own::USER_ID.to_owned(), user)),
        properties.group_sequence.map(|number| text_header(own::GROUP_SEQUENCE, number.to_string())),
        properties.reply_to_group_id.map(|id| text_header(own::REPLY_TO_GROUP_ID, id)),
    ];
    metadata.headers.extend(more.into_iter().flatten());
    properties.group_id.map(Bytes::from)
}

/// Numeric keys are reserved, and none is defined.
fn read_annotations(annotations: Annotations, prefix: &str, metadata: &mut Metadata) -> Result<()> {
    for (key, value) in annotations {
        if let OwnedKey::Symbol(name) = key
            && !BROKERS_OWN.iter().any(|start| name.as_str().starts_with(start))
        {
            metadata.headers.push((format!("{prefix}{}", name.as_str()), header_of(value)?));
        }
    }
    Ok(())
}

/// Undoes what a sink did with the parts that the broker had no room for, and returns the key if it is one of them.
fn read_headers(
    ApplicationProperties(mut properties): ApplicationProperties,
    into: &mut Metadata,
) -> Result<Option<Bytes>> {
    let types: Option<BTreeMap<String, String>> = match properties.get(names::TYPES) {
        Some(SimpleValue::String(types)) => serde_json::from_str(types).ok(),
        _ => None,
    };
    if types.is_some() {
        properties.shift_remove(names::TYPES);
    }
    properties.shift_remove(FIRST_OF_GROUP);
    let mut key = None;
    for (name, value) in properties {
        let type_name = types.as_ref().and_then(|types| types.get(&name));
        let value = match (header_of(value.into())?, type_name) {
            (HeaderValue::Text(text), Some(name)) => HeaderValue::parse(name, &text).unwrap_or(HeaderValue::Text(text)),
            (value, _) => value,
        };
        match value {
            HeaderValue::Text(text) if into.take(&name, &text) => {}
            value if name == own::KEY => key = value.into_plain(),
            value => match name.strip_prefix(own::ESCAPE_PREFIX) {
                Some(name) => into.headers.push((name.to_owned(), value)),
                None => into.headers.push((name, value)),
            },
        }
    }
    Ok(key)
}
