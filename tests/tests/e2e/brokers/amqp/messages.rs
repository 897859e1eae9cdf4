//! What becomes of bodies and properties on ActiveMQ, and of messages that it does not take.

use fe2o3_amqp::types::messaging::{AmqpSequence, AmqpValue, ApplicationProperties, Body, Data, MessageId, Properties};
use fe2o3_amqp::types::primitives::{OrderedMap, SimpleValue, Timestamp, Value};
use lockgate_tests::amqp::{Amqp, Consumer, durable, send};
use lockgate_tests::{ActiveMq, LogKind, RabbitMq, Worker, unique};
use serde_json::json;

#[tokio::test]
async fn jms_reads_text_bytes_and_maps_as_they_were_after_a_restart() {
    let (broker, worker) = tokio::join!(ActiveMq::start(), Worker::start(LogKind::Embedded));
    worker.create("in", broker.config("AmqpSource", json!({"queue": "sent -> copied"}))).await;
    worker.create("out", broker.config("AmqpSink", json!({"topics": "copied", "uri": broker.jms_uri()}))).await;
    broker.jms("sent", "send").await;
    worker
        .eventually("the copies", async || {
            worker.get("/connectors/out/offsets").await.body["offsets"][0]["offset"]["kafka_offset"] == 3
        })
        .await;
    worker.stop().await;
    broker.restart().await;
    let bodies = ["text grüß", "bytes 706c61696e", "map 12"];
    let expected = bodies.map(|body| format!("{body}|persistent|order-7|queue://replies|sample|7|int 3\n"));
    assert_eq!(broker.jms("copied", "3").await, expected.concat());
}

fn data(bytes: &[u8]) -> Data {
    Data(bytes.to_vec().into())
}

/// A message for each kind of body and of id, with every type of property.
fn samples() -> Vec<Amqp> {
    let list = || vec![Value::Int(1), Value::String("two".into())];
    let map = OrderedMap::from_iter([(Value::from("total"), Value::Long(12))]);
    let bodies = [
        Body::Data(vec![data(&[0, 255])].into()),
        Body::Data(vec![data(b"one"), data(b"two")].into()),
        Body::Value(AmqpValue(Value::Map(map))),
        Body::Value(AmqpValue(Value::Binary(vec![7; 600_000].into()))),
        Body::Value(AmqpValue(Value::Null)),
        Body::Sequence(vec![AmqpSequence(list())].into()),
        Body::Value(AmqpValue(Value::Double(0.5.into()))),
    ];
    let ids = [
        MessageId::Ulong(7),
        MessageId::Uuid([7; 16].into()),
        MessageId::Binary(vec![0, 255].into()),
        MessageId::String("order:17".into()),
    ];
    let values = [
        SimpleValue::Null,
        SimpleValue::Bool(true),
        SimpleValue::Ubyte(200),
        SimpleValue::Ushort(2),
        SimpleValue::Uint(3),
        SimpleValue::Ulong(u64::MAX),
        SimpleValue::Byte(-1),
        SimpleValue::Short(-2),
        SimpleValue::Int(-3),
        SimpleValue::Long(i64::MIN),
        SimpleValue::Float(0.1.into()),
        SimpleValue::Double(0.1.into()),
        SimpleValue::Decimal64([1; 8].into()),
        SimpleValue::Char('é'),
        SimpleValue::Timestamp(Timestamp::from_milliseconds(5)),
        SimpleValue::Uuid([9; 16].into()),
        SimpleValue::Binary(vec![0, 255].into()),
        SimpleValue::String("grüß".into()),
        SimpleValue::Symbol("name".into()),
    ];
    let mut headers: OrderedMap<_, _> =
        values.into_iter().zip(0..).map(|(value, n)| (format!("h{n}"), value)).collect();
    headers.insert("JMS_AMQP_NATIVE".into(), SimpleValue::Bool(true));
    let sample = |(body, id): (_, MessageId)| {
        let mut message = durable(body);
        message.header.as_mut().unwrap().priority = 200.into();
        message.application_properties = Some(ApplicationProperties(headers.clone()));
        message.properties = Some(Properties {
            message_id: Some(id.clone()),
            correlation_id: Some(id),
            subject: Some("created".into()),
            reply_to: Some("replies".into()),
            content_type: Some("application/x-sample".into()),
            content_encoding: Some("identity".into()),
            absolute_expiry_time: Some(Timestamp::from_milliseconds(200_000_000_000_000)),
            creation_time: Some(Timestamp::from_milliseconds(1_700_000_000_000)),
            group_id: Some("customer-1".into()),
            group_sequence: Some(3),
            reply_to_group_id: Some("desk-2".into()),
            ..Properties::default()
        });
        message
    };
    bodies.into_iter().zip(ids.into_iter().cycle()).map(sample).collect()
}

#[tokio::test]
async fn every_body_and_property_comes_back_through_activemq() {
    send_from_rabbitmq_and_back(ActiveMq::uri).await;
}

#[tokio::test]
async fn every_body_and_property_comes_back_through_the_jms_transformer() {
    send_from_rabbitmq_and_back(ActiveMq::jms_uri).await;
}

async fn send_from_rabbitmq_and_back(uri_of: fn(&ActiveMq) -> String) {
    let (broker, rabbit) = tokio::join!(ActiveMq::shared(), RabbitMq::shared());
    let (worker, vhost) = (Worker::start(LogKind::Embedded).await, rabbit.vhost().await);
    let (there, on_rabbit) = (unique("there"), |class, more| super::rabbitmq::config(&vhost, class, more));
    vhost.declare("start").await;
    vhost.declare("end").await;
    worker.create("a", on_rabbit("AmqpSource", json!({"queue": "start"}))).await;
    worker
        .create("b", broker.config("AmqpSink", json!({"topics": "start", "queue": there, "uri": uri_of(&broker)})))
        .await;
    worker.create("c", broker.config("AmqpSource", json!({"queue": there, "topic": "end"}))).await;
    worker.create("d", on_rabbit("AmqpSink", json!({"topics": "end"}))).await;

    let sent = samples();
    send(&vhost.uri(), "/queues/start", sent.clone()).await;
    let consumer = Consumer::start(&vhost.uri(), "/queues/end");
    worker.wait_for_records("end", sent.len()).await;
    for (found, sent) in consumer.wait_for(sent.len()).await.into_iter().zip(sent) {
        assert_eq!(found.properties, sent.properties);
        let headers = |message: &Amqp| message.application_properties.clone().unwrap().0.into_inner();
        assert_eq!(headers(&found), headers(&sent));
        assert!(
            found.body == sent.body,
            "{:.200} is not {:.200}",
            format!("{:?}", found.body),
            format!("{:?}", sent.body)
        );
        assert_eq!(found.header.map(|header| (header.durable, header.priority.0)), Some((true, 200)));
    }
}

#[tokio::test]
async fn json_with_emoji_passes_activemq_unchanged() {
    const JSON: &str = "{\"mood\": \"\u{1f600}\"}";
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (from, as_text, as_bytes) = (unique("from"), unique("text"), unique("bytes"));
    let properties = Properties::builder().content_type("application/json").build();
    let message = Amqp { properties: Some(properties), ..durable(Body::Data(vec![data(JSON.as_bytes())].into())) };
    send(&broker.jms_uri(), &from, [message]).await;
    worker.create("in", broker.config("AmqpSource", json!({"queue": from, "topic": "t"}))).await;

    let binary = Value::Binary(JSON.as_bytes().to_vec().into());
    for (queue, body, value) in [(as_text, "auto", Value::from(JSON)), (as_bytes, "bytes", binary)] {
        let sink = json!({"topics": "t", "queue": queue, "body": body, "uri": broker.jms_uri()});
        worker.create(body, broker.config("AmqpSink", sink)).await;
        assert_eq!(Consumer::start(&broker.uri(), &queue).wait_for(1).await[0].body, Body::Value(AmqpValue(value)));
    }
}
