//! Between RabbitMQ and the clouds: the story of `examples/rabbitmq-sqs-bridge`, and what a message keeps on the way.

use std::collections::BTreeSet;
use std::fs;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use lockgate_tests::{Azurite, RabbitMq, Vhost, repository};

use super::*;

/// A shop on RabbitMQ, and a warehouse on SQS that answers each order with a shipment.
struct Trade {
    shop: Vhost,
    warehouse: Aws,
    ordered: Vec<String>,
    /// What has reached the warehouse, and what has come back to the shop.
    orders: Vec<String>,
    shipments: Vec<String>,
}

impl Trade {
    async fn order(&mut self, count: usize) {
        let new = numbers(self.ordered.len() + count).split_off(self.ordered.len());
        self.shop.publish("orders", &new).await;
        self.ordered.extend(new);
    }

    async fn work(&mut self) {
        let taken = self.warehouse.drain("orders").await;
        self.warehouse.send("shipments", &bodies(&taken)).await;
        self.orders.extend(taken.into_iter().filter_map(|order| order.body));
        let shipments = self.shop.try_drain("shipments").await.unwrap_or_default();
        self.shipments.extend(shipments.into_iter().map(|shipment| String::from_utf8(shipment.data).unwrap()));
    }

    async fn settle(&mut self, worker: &Worker) {
        let all_shipped = async || {
            self.work().await;
            let (ordered, shipped) = (BTreeSet::from_iter(&self.ordered), BTreeSet::from_iter(&self.shipments));
            if ordered == shipped { Ok(()) } else { Err(format!("{} of {}", shipped.len(), ordered.len())) }
        };
        worker.eventually("a shipment for each order", all_shipped).await;
    }
}

#[tokio::test]
async fn orders_go_to_sqs_and_shipments_come_back_through_an_outage_and_a_kill() {
    let (warehouse, rabbit) = tokio::join!(Aws::start(), RabbitMq::shared());
    let (mut worker, shop) = tokio::join!(worker_at(&warehouse), rabbit.vhost());
    let example = fs::read_to_string(repository().join("examples/rabbitmq-sqs-bridge/bridge.json")).unwrap();
    let mut example: Value = serde_json::from_str(&example).unwrap();
    example["config"]["uri"] = shop.uri().into();
    worker.write_file("bridge.json", &example.to_string());
    worker.cli(&["apply", "bridge.json"]).await.success();
    worker.eventually("the shop's queue", async || shop.try_inspect("orders").await).await;

    let asked = BasicProperties::default().with_correlation_id("c-1".into()).with_reply_to("shipments".into());
    shop.try_publish("", "orders", [([0, 255], asked)]).await.unwrap();
    let declared = async || warehouse.has("orders").await && warehouse.has("shipments").await;
    worker.eventually("the warehouse's queues", declared).await;
    let order = collect(&worker, &warehouse, "orders", 1).await.remove(0);
    assert_eq!(order.body(), Some("AP8="));
    for (name, text) in [("body", "base64"), ("correlation.id", "c-1"), ("reply.to", "shipments")] {
        assert_eq!(attribute(&order, &format!("lockgate.{name}")), Some(("String", text)));
    }
    let correlation = order.message_attributes().unwrap()["lockgate.correlation.id"].clone();
    let answer = warehouse.sqs.send_message().queue_url(warehouse.url("shipments")).message_body("shipped");
    answer.message_attributes("lockgate.correlation.id", correlation).send().await.unwrap();
    let first = async || shop.try_drain("shipments").await.ok()?.pop();
    let shipment = worker.eventually("the answer", first).await;
    assert_eq!((&shipment.data[..], shipment.properties.correlation_id()), (&b"shipped"[..], &Some("c-1".into())));

    let mut trade = Trade { shop, warehouse, ordered: Vec::new(), orders: Vec::new(), shipments: Vec::new() };
    trade.order(50).await;
    trade.settle(&worker).await;
    assert_eq!([&trade.orders, &trade.shipments].map(|all| sorted(all.clone())), [numbers(50), numbers(50)]);

    trade.warehouse.cut();
    trade.order(100).await;
    wait_for_outage(&worker, "bridge").await;
    trade.warehouse.mend();
    let is_under_way = async || {
        trade.work().await;
        trade.orders.len() > 50
    };
    worker.eventually("the bridge to go on", is_under_way).await;
    trade.order(100).await;
    worker.kill().await;
    trade.order(50).await;
    worker.restart().await;
    trade.settle(&worker).await;
    assert!(worker.try_tail("bridge.dead-letters").await.is_err(), "an outage is no poison");

    trade.shop.publish("orders", ["x".repeat((1 << 20) + 1)]).await;
    trade.order(1).await;
    trade.settle(&worker).await;
    let letters = worker.wait_for_records("bridge.dead-letters", 1).await;
    assert!(letters[0]["headers"].to_string().contains("SQS queue orders takes 1048576"), "{}", letters[0]["headers"]);
}

/// `cloud` has the options of both the sink and the source, whose classes start with `family`.
async fn assert_a_message_comes_back_whole(family: &str, cloud: Value, of_sink: Value) {
    let (worker, rabbit) = tokio::join!(worker(), RabbitMq::shared());
    let vhost = rabbit.vhost().await;
    tokio::join!(vhost.declare("out"), vhost.declare("back"));
    let of_rabbit = |class, queue| json!({"connector.class": class, "uri": vhost.uri(), "queue": queue});
    let of_cloud = |role| amend(cloud.clone(), json!({"connector.class": format!("{family}{role}")}));
    let there = relay_to("far", &amend(of_cloud("Sink"), of_sink));
    worker.create("there", amend(of_rabbit("RabbitMqSource", "out"), there)).await;
    worker.create("back", amend(of_cloud("Source"), relay_to("near", &of_rabbit("RabbitMqSink", "back")))).await;

    let mut headers = FieldTable::default();
    for (name, value) in [
        ("text", AMQPValue::LongString("é".into())),
        ("empty", AMQPValue::LongString("".into())),
        ("with space", AMQPValue::Boolean(true)),
        ("small", AMQPValue::ShortShortInt(-1)),
        ("int", AMQPValue::LongInt(7)),
        ("long", AMQPValue::LongLongInt(i64::MIN)),
        ("double", AMQPValue::Double(0.1)),
        ("decimal", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 150 })),
        ("time", AMQPValue::Timestamp(1_800_000_000)),
        ("bytes", AMQPValue::ByteArray(vec![0, 255].into())),
        ("null", AMQPValue::Void),
        ("list", AMQPValue::FieldArray(vec![AMQPValue::LongInt(1), AMQPValue::Void].into())),
    ] {
        headers.insert(name.into(), value);
    }
    headers.insert("table".into(), AMQPValue::FieldTable(headers.clone()));
    let sent = BasicProperties::default()
        .with_delivery_mode(2)
        .with_message_id("m-1".into())
        .with_correlation_id("c-1".into())
        .with_reply_to("answers".into())
        .with_content_type("application/octet-stream".into())
        .with_content_encoding("identity".into())
        .with_type("order".into())
        .with_app_id("shop".into())
        .with_priority(5)
        .with_timestamp(1_700_000_000)
        .with_expiration("3600000".into())
        .with_headers(headers);
    let payload: Vec<u8> = (0..=255).collect();
    vhost.try_publish("", "out", [(&payload, sent.clone())]).await.unwrap();

    let back = worker.eventually("it to come back", async || vhost.drain("back").await.pop()).await;
    let life = back.properties.expiration().clone().unwrap();
    assert!((3_000_000..=3_600_000).contains(&life.as_str().parse::<u32>().unwrap()), "{life}");
    assert_eq!((back.data, back.properties), (payload, sent.with_expiration(life)));
}

#[tokio::test]
async fn a_message_comes_back_whole_from_sqs() {
    let aws = Aws::start().await;
    let cloud = aws.config(json!({"queue": aws.queue("").await}));
    assert_a_message_comes_back_whole("Sqs", cloud, json!({"body.encoding": "base64-if-needed"})).await;
}

#[tokio::test]
async fn a_message_comes_back_whole_from_an_azure_envelope() {
    let server = Azurite::shared().await;
    let cloud =
        json!({"connection.string": server.connection_string(), "queue": server.queue().await, "envelope": true});
    assert_a_message_comes_back_whole("AzureQueue", cloud, json!({})).await;
}
