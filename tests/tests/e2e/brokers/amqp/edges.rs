//! The story of `examples/edge-and-hub`: two edge sites, and an ActiveMQ hub that goes down.

use std::fs;
use std::ops::Range;

use lockgate_tests::{ActiveMq, LogKind, Worker, WorkerOptions, repository};
use serde_json::{Value, json};

struct Edge {
    site: &'static str,
    worker: Worker,
    /// What its local consumer has pulled.
    received: Vec<String>,
}

impl Edge {
    async fn start(site: &'static str, hub: &ActiveMq) -> Self {
        let example = repository().join("examples/edge-and-hub");
        let properties = fs::read_to_string(example.join("worker.properties")).unwrap();
        let properties: Vec<_> = properties.lines().filter_map(|line| line.split_once('=')).collect();
        let options = WorkerOptions { properties: &properties, env: &[("HUB_URI", &hub.uri())], broker: None };
        let worker = Worker::start_with(LogKind::Embedded, options).await;
        worker.cli(&["apply", example.join(site).to_str().unwrap()]).await.success();
        worker.put("/topics/incoming/consumers/till", Value::Null).await.success();
        Self { site, worker, received: Vec::new() }
    }

    fn texts(&self, numbers: Range<usize>) -> Vec<String> {
        numbers.map(|number| format!("{} {number}", self.site)).collect()
    }

    async fn post(&self, texts: Vec<String>) {
        super::post(&self.worker, "outgoing", texts).await;
    }

    async fn pull(&mut self) {
        let route = |action| format!("/topics/incoming/consumers/till/{action}");
        let pulled = self.worker.post(&route("pull?max=1000"), Value::Null).await.expect(200);
        let messages = pulled["messages"].as_array().unwrap();
        self.received.extend(messages.iter().map(|message| message["value"].as_str().unwrap().to_owned()));
        if !messages.is_empty() {
            self.worker.post(&route("ack"), json!({"receipt": pulled["receipt"]})).await.expect(204);
        }
        self.worker.assert_no_task_failed().await;
    }

    async fn pull_until(&mut self, text: &str) {
        let arrives = async || {
            self.pull().await;
            self.received.iter().any(|other| other == text)
        };
        lockgate_tests::eventually(text, arrives).await;
    }

    /// All but the other site's probes.
    fn arrivals(&self) -> Vec<String> {
        let is_probe = |text: &str| text.ends_with("probe") && !text.starts_with(self.site);
        self.received.iter().filter(|text| !is_probe(text)).cloned().collect()
    }
}

#[tokio::test]
async fn two_edges_outlast_their_hub() {
    let hub = ActiveMq::start().await;
    let (mut north, mut south) = tokio::join!(Edge::start("north", &hub), Edge::start("south", &hub));
    // A subscription gets what is published once it exists.
    let both_hear = async || {
        for edge in [&mut north, &mut south] {
            edge.post(vec![format!("{} probe", edge.site)]).await;
            edge.pull().await;
        }
        !north.received.is_empty() && !south.received.is_empty()
    };
    lockgate_tests::eventually("both subscriptions", both_hear).await;

    tokio::join!(north.post(north.texts(0..100)), south.post(south.texts(0..100)));
    hub.kill().await;
    tokio::join!(north.post(north.texts(100..200)), south.post(south.texts(100..200)));
    let is_waiting = async || north.worker.status("to-hub").await["tasks"][0]["waiting"].is_string();
    north.worker.eventually("the outage to show", is_waiting).await;
    north.worker.restart().await;
    tokio::join!(north.post(north.texts(200..300)), south.post(south.texts(200..300)));

    // The hub keeps the north's messages for the south, which is down when they come.
    south.worker.kill().await;
    hub.start_again().await;
    let has_drained = async || north.worker.get("/connectors/to-hub/backlog").await.body["messages"] == 0;
    north.worker.eventually("the north to drain", has_drained).await;
    south.worker.restart().await;
    tokio::join!(north.pull_until("south 299"), south.pull_until("north 299"));

    // These follow any echo through the hub's topic.
    tokio::join!(north.post(north.texts(300..301)), south.post(south.texts(300..301)));
    tokio::join!(north.pull_until("south 300"), south.pull_until("north 300"));
    assert_eq!(north.arrivals(), south.texts(0..301));
    assert_eq!(south.arrivals(), north.texts(0..301));
}
