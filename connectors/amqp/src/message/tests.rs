use bytes::Bytes;
use fe2o3_amqp::types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp::types::messaging::{AmqpSequence, AmqpValue, Body, Data};
use fe2o3_amqp::types::primitives::Value;
use lockgate_messaging::{HeaderValue, Metadata};

use super::body::{Form, body_of, payload_of};
use super::*;
use crate::broker::Broker;

const BROKERS: [Broker; 4] = [Broker::ActiveMq, Broker::ServiceBus, Broker::RabbitMq, Broker::Other];

/// Through the reader that a message of several frames gets.
fn over_the_wire(message: AmqpMessage) -> AmqpMessage {
    let bytes = serde_amqp::to_vec(&Serializable(message)).unwrap();
    serde_amqp::from_reader::<Deserializable<AmqpMessage>>(&bytes[..]).unwrap().0
}

#[test]
fn every_part_comes_back_from_every_broker() {
    use HeaderValue::*;
    let table = Table(vec![("a".into(), List(vec![I8(-1), Null]))]);
    let character = values::header_of(Value::Char('é')).unwrap();
    let id = Uuid("0191e8a0-7c3b-7def-8123-456789abcdef".into());
    let values = [Null, Bytes([0, 255][..].into()), U64(u64::MAX), Decimal("1.50".into()), Timestamp(1), table, id];
    let mut headers: Vec<_> = values.into_iter().zip(1..).map(|(value, n)| (format!("h{n}"), value)).collect();
    headers.extend([
        ("JMSDeliveryMode".into(), I32(1)),
        ("character".into(), character),
        (own::CORRELATION_ID_TYPE.into(), Text("ulong".into())),
        (format!("{}x-opt-a", own::ANNOTATION_PREFIX), U8(1)),
        (format!("{}sum", own::FOOTER_PREFIX), Bytes([1][..].into())),
    ]);
    headers.sort_by(|a, b| a.0.cmp(&b.0));
    for (broker, priority) in BROKERS.into_iter().zip([200, 4, 0, 9]) {
        let metadata = Metadata {
            id: Some("i".repeat(20_000)),
            correlation_id: Some("7".into()),
            reply_to: Some("a,b".into()),
            content_type: Some("text/é".into()),
            priority: Some(priority),
            expires_ms: Some(200_000_000_000_000),
            routing_key: Some("k".into()),
            is_text: Some(true),
            headers: headers.clone(),
            ..Metadata::default()
        };
        let (key, payload) = (bytes::Bytes::from_static(&[255]), bytes::Bytes::from("grüß"));
        let sent = message_of((Some(&key), Some(&payload)), metadata.clone(), (broker, BodyChoice::AsItCame), 0);
        let record = record_of(over_the_wire(sent.unwrap().unwrap()), &"t".into(), broker).unwrap();
        let mut found = Metadata::from_headers(&record.headers);
        found.headers.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!((record.key, record.value, found), (Some(key), Some(payload), metadata), "{broker:?}");
    }
}

#[test]
fn other_bodies_pass_as_their_sections() {
    let data = |byte| Data(vec![byte].into());
    let list = || vec![Value::Int(1), Value::Binary(vec![2].into()), Value::String("x".into())];
    let bodies = [
        Body::Value(AmqpValue(Value::List(list()))),
        Body::Data(vec![data(1), data(2)].into()),
        Body::Sequence(vec![AmqpSequence(list()), AmqpSequence(Vec::new())].into()),
    ];
    for body in bodies {
        let sections = Bytes::from(serde_amqp::to_vec(&body).unwrap());
        let message = AmqpMessage::from(body_of(Form::Sections, &sections).unwrap());
        assert_eq!(payload_of(over_the_wire(message).body).unwrap(), Some((Form::Sections, sections.clone())));
        assert!(body_of(Form::Sections, &[&sections[..], b"!"].concat()).is_err());
    }
    assert!(body_of(Form::Sections, b"{}").is_err());
}

#[test]
fn an_expired_message_is_not_revived() {
    let metadata = Metadata { expires_ms: Some(10), ..Metadata::default() };
    let at = |now| message_of((None, None), metadata.clone(), (Broker::Other, BodyChoice::AsItCame), now).unwrap();
    assert_eq!(at(3).unwrap().header.unwrap().ttl, Some(7));
    assert_eq!(at(10), None);
}

#[test]
fn the_defaults_of_jms_are_no_expiry_and_a_middle_priority() {
    let sent = message_of((None, None), Metadata::default(), (Broker::ActiveMq, BodyChoice::AsItCame), 0);
    let mut message = sent.unwrap().unwrap();
    message.header.as_mut().unwrap().ttl = Some(0);
    let found = Metadata::from_headers(&record_of(message, &"t".into(), Broker::ActiveMq).unwrap().headers);
    assert_eq!((found.expires_ms, found.priority), (None, Some(4)));
}
