//! What is carried.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use serde_json::json;

use super::{bridge, wait_for_consumers, wait_for_count};

fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    BTreeMap::from(entries.map(|(name, value)| (name.into(), value))).into()
}

fn headers_of_every_type() -> FieldTable {
    use AMQPValue::*;
    let inner = table([("n", ShortInt(1)), ("at", Timestamp(5)), ("none", Void), ("empty", FieldTable(table([])))]);
    table([
        ("void", Void),
        ("bool", Boolean(true)),
        ("i8", ShortShortInt(i8::MIN)),
        ("u8", ShortShortUInt(u8::MAX)),
        ("i16", ShortInt(i16::MIN)),
        ("u16", ShortUInt(u16::MAX)),
        ("i32", LongInt(i32::MIN)),
        ("u32", LongUInt(u32::MAX)),
        ("i64", LongLongInt(9_007_199_254_740_993)),
        ("f32", Float(0.1)),
        ("f64", Double(-1e-300)),
        ("decimal", DecimalValue(self::DecimalValue { scale: 3, value: 1250 })),
        ("timestamp", Timestamp(1_800_000_000)),
        ("tëxt", LongString("grüße".into())),
        ("digits", LongString("7".into())),
        ("empty", LongString("".into())),
        ("bytes", ByteArray([0, 255][..].into())),
        ("readable bytes", ByteArray(b"7"[..].into())),
        ("list", FieldArray(vec![LongInt(1), LongString("two".into()), FieldTable(inner.clone())].into())),
        ("table", FieldTable(inner)),
    ])
}

#[tokio::test]
async fn bodies_properties_and_headers_pass_a_relay_and_the_log() {
    let (worker, old, new) = bridge().await;
    let full = BasicProperties::default()
        .with_message_id("m-1".into())
        .with_correlation_id("c-1".into())
        .with_reply_to("answers".into())
        .with_content_type("application/x-order".into())
        .with_content_encoding("gzip".into())
        .with_type("order.placed".into())
        .with_app_id("shop".into())
        .with_cluster_id("east".into())
        .with_priority(7)
        .with_timestamp(1_800_000_000)
        .with_headers(headers_of_every_type());
    let messages: [(Vec<u8>, _); 4] = [
        ((0..=255).collect(), full),
        (Vec::new(), BasicProperties::default()),
        // Several frames, and a producer that counts nanoseconds.
        (vec![0xce; 300_000], BasicProperties::default().with_timestamp(1_800_000_000_000_000_000)),
        (b"{}".to_vec(), BasicProperties::default().with_priority(0).with_message_id("".into())),
    ];
    for queue in ["relayed", "logged"] {
        tokio::join!(old.declare(queue), new.declare(queue));
        old.try_publish("", queue, messages.clone()).await.unwrap();
    }
    worker.create("relay", old.relay_config(&new, json!({"queue": "relayed"}))).await;
    worker.create("in", json!({"connector.class": "RabbitMqSource", "uri": old.uri(), "queue": "logged"})).await;
    worker.create("out", json!({"connector.class": "RabbitMqSink", "uri": new.uri(), "topics": "logged"})).await;

    let sent = messages.map(|(body, properties)| (body, properties.with_delivery_mode(2)));
    for queue in ["relayed", "logged"] {
        wait_for_count(&worker, &new, queue, sent.len()).await;
        for (arrived, (body, properties)) in new.drain(queue).await.iter().zip(&sent) {
            assert_eq!(arrived.properties, *properties, "{queue}");
            assert!(arrived.data == *body, "{queue} has changed a body of {} bytes", body.len());
        }
        wait_for_count(&worker, &old, queue, 0).await;
    }
    let headers = &worker.tail("logged").await[0]["headers"];
    assert_eq!([&headers["lockgate.message.id"], &headers["i64"]], ["m-1", "9007199254740993"], "{headers}");
}

#[tokio::test]
async fn a_message_gains_no_life_no_sender_and_no_copies() {
    let (worker, old, new) = bridge().await;
    let expiring = [("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", "late")];
    tokio::join!(
        old.declare("orders"),
        new.declare_with("orders", &expiring),
        new.declare("late"),
        new.declare("other")
    );
    let copy_to = AMQPValue::FieldArray(vec![AMQPValue::LongString("other".into())].into());
    let properties = BasicProperties::default()
        .with_expiration("3600000".into())
        .with_user_id("tester".into())
        .with_headers(table([("CC", copy_to.clone())]));
    old.try_publish("", "orders", [("live", properties)]).await.unwrap();
    worker.create("in", json!({"connector.class": "RabbitMqSource", "uri": old.uri(), "queue": "orders"})).await;
    worker.wait_for_records("orders", 1).await;
    // A waiting consumer gets even a message with no time to live.
    let brief = BasicProperties::default().with_expiration("0".into());
    let is_logged = async || {
        old.try_publish("", "orders", [("expired", brief.clone())]).await.unwrap();
        worker.tail("orders").await.len() > 1
    };
    worker.eventually("a message that expires in the log", is_logged).await;
    old.publish("orders", ["last"]).await;

    worker.create("out", json!({"connector.class": "RabbitMqSink", "uri": new.uri(), "topics": "orders"})).await;
    let logged = worker
        .eventually("the last", async || {
            let all = worker.tail("orders").await;
            all.last().is_some_and(|last| last.to_string().contains("last")).then_some(all.len())
        })
        .await;
    worker.eventually("all to be sent", async || worker.status("out").await["tasks"][0]["records"] == logged).await;
    let arrived = new.drain("orders").await;
    assert_eq!([&arrived[0].data, &arrived[1].data], [b"live", b"last"]);
    wait_for_count(&worker, &new, "late", logged - 2).await;
    let properties = &arrived[0].properties;
    let life: u32 = properties.expiration().as_ref().unwrap().as_str().parse().unwrap();
    assert!((3_000_000..3_600_000).contains(&life), "{life}");
    let headers = table([("lockgate.cc", copy_to), ("lockgate.user.id", AMQPValue::LongString("tester".into()))]);
    assert_eq!((properties.user_id(), properties.headers()), (&None, &Some(headers)));
    assert_eq!(new.depth("other").await, 0);
}

#[tokio::test]
async fn a_copy_is_routed_by_its_cc_again() {
    let (worker, old, new) = bridge().await;
    new.declare("audit").await;
    new.bind("audit", "amq.topic", "audit").await;
    let options = json!({"exchange": "amq.topic", "copy.queue": "copies", "relay.to.exchange": "amq.topic"});
    worker.create("relay", old.relay_config(&new, options)).await;
    wait_for_consumers(&worker, &old, "copies", 1).await;
    let headers = table([("CC", AMQPValue::FieldArray(vec![AMQPValue::LongString("audit".into())].into()))]);
    old.try_publish("amq.topic", "paid", [("", BasicProperties::default().with_headers(headers.clone()))])
        .await
        .unwrap();
    wait_for_count(&worker, &new, "audit", 1).await;
    let copy = &new.drain("audit").await[0];
    assert_eq!((copy.routing_key.as_str(), copy.properties.headers()), ("paid", &Some(headers)));
}
