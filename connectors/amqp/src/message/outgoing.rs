//! A record as a message to send. What the broker has no room for, or would change, goes as an application property.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;
use fe2o3_amqp::types::messaging::annotations::Annotations;
use fe2o3_amqp::types::messaging::{
    ApplicationProperties, Body, Footer, Header, MessageAnnotations, Priority, Properties,
};
use fe2o3_amqp::types::primitives::{OrderedMap, SimpleValue, Symbol, Timestamp, Value};
use lockgate_messaging::{HeaderValue, Metadata, names};

use super::body::{Form, body_of, has_several_sections};
use super::values::{id_of_text, value_of};
use super::{AmqpMessage, DEFAULT_PRIORITY, JMS_TEXT, JMS_TYPE, activemq, own};
use crate::broker::Broker;

const SERVICE_BUS_MAX_ID: usize = 128;
/// In UTF-16 units, of up to three bytes each. It cannot store a longer id or name than 32 KiB.
const ACTIVEMQ_MAX_NAME: usize = 10_000;
const JMS_MAX_PRIORITY: u8 = 9;
/// ActiveMQ obeys properties whose names start so: one could make a message transient, or put it in another's group.
const ACTIVEMQ_ORDERS: &[&str] = &[
    "AMQ_SCHEDULED_",
    "JMSCorrelationID",
    "JMSDeliveryMode",
    "JMSExpiration",
    "JMSPriority",
    "JMSRedelivered",
    "JMSReplyTo",
    "JMSTimestamp",
    "JMSType",
    "JMSXDeliveryCount",
    "JMSXGroup",
    "JMS_AMQP_",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BodyChoice {
    AsItCame,
    Text,
    Bytes,
}

/// `None` if it has expired by `now_ms`.
pub fn message_of(
    (key, payload): (Option<&Bytes>, Option<&Bytes>),
    mut metadata: Metadata,
    (broker, choice): (Broker, BodyChoice),
    now_ms: i64,
) -> Result<Option<AmqpMessage>, String> {
    let life_ms = metadata.expires_ms.map(|moment| moment.saturating_sub(now_ms));
    if life_ms.is_some_and(|life| life <= 0) {
        return Ok(None);
    }
    if let Some((name, _)) = metadata.headers.iter().find(|(name, _)| !fits_name(name, broker)) {
        return Err(format!("the name of its header {name:.40}… is too long for ActiveMQ"));
    }
    let highest = if broker == Broker::ActiveMq { JMS_MAX_PRIORITY } else { u8::MAX };
    let header = Header {
        durable: true,
        priority: Priority(metadata.priority.unwrap_or(DEFAULT_PRIORITY).min(highest)),
        ttl: life_ms.and_then(|life| life.try_into().ok()),
        ..Header::default()
    };
    metadata.priority.take_if(|priority| *priority != DEFAULT_PRIORITY && *priority <= highest);

    // RabbitMQ takes no other keys.
    let mut annotations = take_annotations(&mut metadata, own::ANNOTATION_PREFIX, "x-", broker);
    let footer = take_annotations(&mut metadata, own::FOOTER_PREFIX, "", broker);
    let mut form = take_form(&mut metadata, payload, choice)?;
    // Their own clients expect a data section, and would see a value's encoding or nothing.
    if form == Form::Text && matches!(broker, Broker::RabbitMq | Broker::ServiceBus) {
        form = Form::Data;
        annotations.insert(JMS_TYPE.into(), Value::Byte(JMS_TEXT));
    }
    if (broker, form) == (Broker::ActiveMq, Form::Data) && activemq::is_stored_as_text(metadata.content_type.as_deref())
    {
        form = match payload.and_then(|payload| str::from_utf8(payload).ok()) {
            Some(_) if choice == BodyChoice::Bytes => Form::Binary,
            Some(text) if activemq::would_recode(text) => Form::Text,
            // A source would take it for recoded text.
            None if payload.is_some_and(|payload| activemq::as_sent(payload.clone()) != payload) => Form::Binary,
            _ => Form::Data,
        };
    }
    let mut body = payload.map_or(Ok(Body::Empty), |payload| body_of(form, payload))?;
    if let Some(payload) = payload.filter(|_| broker == Broker::ActiveMq && has_several_sections(&body)) {
        // ActiveMQ would keep the first section and drop the others.
        metadata.headers.extend(form.name().map(|name| (own::BODY.to_owned(), HeaderValue::Text(name.to_owned()))));
        body = body_of(Form::Data, payload)?;
    }
    let properties = take_properties(&mut metadata, key, broker);
    Ok(Some(AmqpMessage {
        header: Some(header),
        delivery_annotations: None,
        message_annotations: (!annotations.is_empty()).then_some(MessageAnnotations(annotations)),
        properties: Some(properties),
        application_properties: application_properties(metadata, broker),
        body,
        footer: (!footer.is_empty()).then_some(Footer(footer)),
    }))
}

fn take_text(metadata: &mut Metadata, name: &str) -> Option<String> {
    metadata.headers.extract_if(.., |(other, _)| other == name).last().map(|(_, value)| value.text())
}

fn take_form(metadata: &mut Metadata, payload: Option<&Bytes>, choice: BodyChoice) -> Result<Form, String> {
    let (named, is_text) = (take_text(metadata, own::BODY), metadata.is_text.take());
    let is_utf8 = || payload.is_none_or(|payload| str::from_utf8(payload).is_ok());
    match (named.as_deref().and_then(Form::named), choice) {
        (Some(Form::Sections), _) => Ok(Form::Sections),
        (_, BodyChoice::Text) if is_utf8() => Ok(Form::Text),
        (_, BodyChoice::Text) => Err("the payload is not UTF-8, which body=text needs".to_owned()),
        (Some(form), BodyChoice::AsItCame) => Ok(form),
        (None, BodyChoice::AsItCame) if is_text == Some(true) && is_utf8() => Ok(Form::Text),
        _ => Ok(Form::Data),
    }
}

fn fits_name(text: &str, broker: Broker) -> bool {
    broker != Broker::ActiveMq || text.encode_utf16().count() <= ACTIVEMQ_MAX_NAME
}

fn take_properties(metadata: &mut Metadata, key: Option<&Bytes>, broker: Broker) -> Properties {
    let fits = |id: &str| match broker {
        Broker::ServiceBus => id.encode_utf16().count() <= SERVICE_BUS_MAX_ID,
        _ => fits_name(id, broker),
    };
    let group_id = key.and_then(|key| str::from_utf8(key).ok()).filter(|key| !key.is_empty() && fits(key));
    if let (Some(key), None) = (key, group_id) {
        metadata.headers.push((own::KEY.to_owned(), HeaderValue::Bytes(key.clone())));
    }
    let id = metadata.id.take_if(|id| fits(id));
    let correlation_id = metadata.correlation_id.take_if(|id| fits_name(id, broker));
    let mut typed = |id: Option<String>, name| Some(id_of_text(id?, take_text(metadata, name).as_deref()));
    let (message_id, correlation_id) = (typed(id, own::ID_TYPE), typed(correlation_id, own::CORRELATION_ID_TYPE));
    // ActiveMQ parses it as a destination, and a failure there would turn the body into the whole encoded message.
    let is_address = |address: &mut String| {
        let is_odd = address.trim().is_empty() || address.contains([',', '?']);
        fits_name(address, broker) && !(broker == Broker::ActiveMq && is_odd)
    };
    Properties {
        message_id,
        correlation_id,
        subject: metadata.subject.take_if(|subject| fits_name(subject, broker)),
        reply_to: metadata.reply_to.take_if(is_address),
        content_type: metadata.content_type.take_if(|text| text.is_ascii()).map(Symbol::from),
        content_encoding: metadata.content_encoding.take_if(|text| text.is_ascii()).map(Symbol::from),
        absolute_expiry_time: metadata.expires_ms.take().map(Timestamp::from_milliseconds),
        creation_time: metadata.created_ms.take().map(Timestamp::from_milliseconds),
        group_id: group_id.map(str::to_owned),
        group_sequence: take_text(metadata, own::GROUP_SEQUENCE).and_then(|number| number.parse().ok()),
        reply_to_group_id: take_text(metadata, own::REPLY_TO_GROUP_ID),
        ..Properties::default()
    }
}

/// The value, if the broker keeps it as it is. ActiveMQ stores messages as JMS ones, and changes other types.
fn kept(header: &HeaderValue, broker: Broker) -> Option<Value> {
    use HeaderValue::{Bool, F32, F64, I8, I16, I32, I64, Null, Text};
    let is_jms = matches!(header, Null | Text(_) | Bool(_) | I8(_) | I16(_) | I32(_) | I64(_) | F32(_) | F64(_));
    if is_jms || broker != Broker::ActiveMq { value_of(header) } else { None }
}

fn take_annotations(metadata: &mut Metadata, prefix: &str, start: &str, broker: Broker) -> Annotations {
    let mut annotations = Annotations::new();
    metadata.headers.retain(|(name, value)| {
        let name = name.strip_prefix(prefix).filter(|name| name.starts_with(start) && name.is_ascii());
        let Some((name, value)) = name.and_then(|name| Some((name, kept(value, broker)?))) else { return true };
        annotations.insert(Symbol::from(name).into(), value);
        false
    });
    annotations
}

/// A value that cannot keep its type goes as text, and one more property lists those types.
fn application_properties(mut rest: Metadata, broker: Broker) -> Option<ApplicationProperties> {
    let (mut properties, mut types) = (OrderedMap::new(), BTreeMap::new());
    for (mut name, header) in mem::take(&mut rest.headers) {
        let is_order = || name.is_empty() || ACTIVEMQ_ORDERS.iter().any(|start| name.starts_with(start));
        if broker == Broker::ActiveMq && is_order() {
            name.insert_str(0, own::ESCAPE_PREFIX);
        }
        let value = kept(&header, broker).and_then(|value| SimpleValue::try_from(value).ok());
        match value {
            Some(_) => types.remove(&name),
            None => types.insert(name.clone(), header.type_name()),
        };
        properties.insert(name, value.unwrap_or_else(|| SimpleValue::String(header.text())));
    }
    for (name, text) in rest.into_headers() {
        properties.insert(name, SimpleValue::String(String::from_utf8_lossy(&text.unwrap_or_default()).into_owned()));
    }
    if !types.is_empty() {
        properties.insert(names::TYPES.to_owned(), SimpleValue::String(serde_json::json!(types).to_string()));
    }
    (!properties.is_empty()).then_some(ApplicationProperties(properties))
}
