//! A network has come to rest when each link has passed or left out every message of the site that it reads.

use lapin::{BasicProperties, ExchangeKind};
use lockgate_tests::{Kafka, LogKind, RabbitMq, Vhost, Worker, amend, unique};
use serde_json::{Value, json};

use super::{wait_for_consumers, wait_for_total};

const JUDGED: &[&str] = &["records", "left_out"];

/// It has the exchange `events`, and the queue `app` gets all of that.
struct Site {
    name: &'static str,
    vhost: Vhost,
}

impl Site {
    async fn new(name: &'static str) -> Self {
        let vhost = RabbitMq::shared().await.vhost().await;
        vhost.declare_exchange("events", ExchangeKind::Topic).await;
        vhost.declare("app").await;
        vhost.bind("app", "events", "#").await;
        Self { name, vhost }
    }

    /// The body is the site's name and the key.
    async fn publish(&self, key: &str) {
        let message = (format!("{} {key}", self.name), BasicProperties::default());
        self.vhost.try_publish("events", key, [message]).await.unwrap();
    }

    async fn link(&self, worker: &Worker, other: &Site, more: Value) {
        let mut options = json!({
            "exchange": "events",
            "copy.queue": other.name,
            "relay.to.exchange": "events",
            "link.from": self.name,
            "link.to": other.name,
        });
        let is_two_way = more["link.two.way"] == true;
        if is_two_way {
            options["link.back.copy.queue"] = self.name.into();
        }
        worker.create(&unique("link"), self.vhost.relay_config(&other.vhost, amend(options, more))).await;
        wait_for_consumers(worker, &self.vhost, other.name, 1).await;
        if is_two_way {
            wait_for_consumers(worker, &other.vhost, self.name, 1).await;
        }
    }

    async fn received(&self) -> Vec<String> {
        let mut bodies = self.vhost.drain_text("app").await;
        bodies.sort();
        bodies
    }
}

async fn sites() -> [Site; 3] {
    [Site::new("a").await, Site::new("b").await, Site::new("c").await]
}

#[tokio::test]
async fn a_mesh_gives_every_site_each_message_once() {
    let (worker, [a, b, c]) = tokio::join!(Worker::start(LogKind::Embedded), sites());
    for (one, other) in [(&a, &b), (&b, &c), (&c, &a)] {
        one.link(&worker, other, json!({"link.two.way": true})).await;
    }
    for site in [&a, &b, &c] {
        site.publish("k").await;
    }
    wait_for_total(&worker, JUDGED, 6 * 3).await;
    for site in [&a, &b, &c] {
        assert_eq!(site.received().await, ["a k", "b k", "c k"]);
    }
}

#[tokio::test]
async fn a_ring_is_no_loop_at_any_hop_limit() {
    let (worker, [a, b, c]) = tokio::join!(Worker::start(LogKind::Embedded), sites());
    for (one, next) in [(&a, &b), (&b, &c), (&c, &a)] {
        one.link(&worker, next, json!({"link.max.hops": 16})).await;
    }
    for site in [&a, &b, &c] {
        site.publish("k").await;
    }
    wait_for_total(&worker, JUDGED, 3 * 3).await;
    for site in [&a, &b, &c] {
        assert_eq!(site.received().await, ["a k", "b k", "c k"]);
    }
}

#[tokio::test]
async fn spokes_hear_each_other_through_a_hub_but_not_themselves() {
    let (worker, [hub, b, c]) = tokio::join!(Worker::start(LogKind::Embedded), sites());
    for spoke in [&b, &c] {
        let options = json!({"link.two.way": true, "link.back.max.hops": 2, "link.exclude": r"local\..*"});
        spoke.link(&worker, &hub, options).await;
    }
    for (site, key) in [(&hub, "k"), (&b, "k"), (&c, "k"), (&b, "local.k")] {
        site.publish(key).await;
    }
    wait_for_total(&worker, JUDGED, 4 * 3 + 1).await;
    assert_eq!(hub.received().await, ["a k", "b k", "c k"]);
    assert_eq!(b.received().await, ["a k", "b k", "b local.k", "c k"]);
    let at_c = c.vhost.drain("app").await;
    let from_b = at_c.iter().find(|it| it.data == b"b k").unwrap();
    let sites = &from_b.properties.headers().as_ref().unwrap().inner()["lockgate.sites"];
    assert_eq!((at_c.len(), sites.as_long_string().unwrap().as_bytes()), (3, &b"b,a,c"[..]));
    assert_eq!(from_b.routing_key.as_str(), "k");
}

#[tokio::test]
async fn a_concentrator_collects_what_it_includes_and_passes_none_of_it_on() {
    let (worker, [centre, b, c]) = tokio::join!(Worker::start(LogKind::Embedded), sites());
    b.link(&worker, &centre, json!({"link.include": "sales"})).await;
    c.link(&worker, &centre, json!({"link.two.way": true})).await;
    for (site, key) in [(&b, "sales"), (&b, "sales.tax"), (&c, "stock"), (&centre, "prices")] {
        site.publish(key).await;
    }
    wait_for_total(&worker, JUDGED, 2 + 2 + 3).await;
    assert_eq!(centre.received().await, ["a prices", "b sales", "c stock"]);
    assert_eq!(b.received().await, ["b sales", "b sales.tax"]);
    assert_eq!(c.received().await, ["a prices", "c stock"]);
}

#[tokio::test]
async fn edges_that_store_and_forward_get_each_others_messages_and_not_their_own() {
    let hub = Site::new("hub").await;
    let start = async |edge: &str| {
        let worker = Worker::start(LogKind::Embedded).await;
        let at_hub = json!({"uri": hub.vhost.uri(), "exchange": "events"});
        let up = json!({"connector.class": "RabbitMqSink", "topics": "events", "link.from": edge, "link.to": "hub"});
        let down = json!({
            "connector.class": "RabbitMqSource",
            "copy.queue": edge,
            "link.from": "hub",
            "link.to": edge,
            "link.max.hops": 2,
        });
        worker.create("up", amend(at_hub.clone(), up)).await;
        worker.create("down", amend(at_hub, down)).await;
        wait_for_consumers(&worker, &hub.vhost, edge, 1).await;
        worker
    };
    let edges: [Worker; 2] = tokio::join!(start("edge1"), start("edge2")).into();
    for (number, edge) in edges.iter().enumerate() {
        edge.post("/topics/events/messages", json!(number)).await.expect(200);
    }
    for edge in &edges {
        wait_for_total(edge, JUDGED, 4).await;
        assert_eq!(edge.tail("events").await.len(), 2);
    }
    assert_eq!(hub.received().await, ["0", "1"]);
    let at_second = edges[1].tail("events").await;
    assert!(at_second.iter().any(|it| it["headers"]["lockgate.sites"] == "edge1,hub,edge2"), "{at_second:?}");
}

#[tokio::test]
async fn a_two_way_link_between_kafka_topics_has_no_echo() {
    let (worker, kafka) = (Worker::start(LogKind::Kafka).await, Kafka::shared().await);
    let (east, west) = (unique("east"), unique("west"));
    for topic in [&east, &west] {
        worker.post(&format!("/topics/{topic}/messages"), json!(topic)).await.expect(200);
    }
    let config = json!({
        "connector.class": "KafkaSource",
        "bootstrap.servers": kafka.bootstrap_servers(),
        "topics": format!("{east} -> {west}"),
        "relay": "to",
        "relay.to.connector.class": "KafkaSink",
        "relay.to.bootstrap.servers": kafka.bootstrap_servers(),
        "link.from": "east",
        "link.to": "west",
        "link.two.way": true,
    });
    worker.create("link", config).await;
    wait_for_total(&worker, JUDGED, 4).await;
    for (topic, sites) in [(&east, "west,east"), (&west, "east,west")] {
        let records = worker.tail(topic).await;
        assert_eq!((records.len(), &records[1]["headers"]["lockgate.sites"]), (2, &json!(sites)));
    }
}
