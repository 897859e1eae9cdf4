//! A queue source and a sink that are built on the public connector API alone, run by a real worker
//! on the embedded log.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockgate_connector::{
    Completion, Config, Connector, Error, Event, Message, Outcome, Plugin, Result, Role, Sink, SinkBatch,
    SinkConnector, SinkContext, Source, SourceBatch, SourceConnector, SourceContext, async_trait,
};
use lockgate_log::ReadFrom;
use lockgate_schemas::{Bytes, Value};
use serde_json::json;

use crate::config::Settings;
use crate::worker::{Proposal, ProposedConnector, TargetState, Worker};

const MESSAGES: usize = 100;
const TOO_LARGE: usize = 13;
const REFUSED: usize = 40;
const RETRIED: usize = 60;
const OUTAGE_AT: usize = 80;

#[derive(Default)]
struct World {
    acknowledged: Vec<usize>,
    rejected: Vec<usize>,
    delivered: Vec<usize>,
    /// The messages at which the sink has already stumbled.
    stumbled: BTreeSet<usize>,
}

static WORLD: Mutex<World> = Mutex::new(World {
    acknowledged: Vec::new(),
    rejected: Vec::new(),
    delivered: Vec::new(),
    stumbled: BTreeSet::new(),
});

struct Queue {
    next: usize,
}

#[async_trait]
impl SourceConnector for Queue {
    fn partition(&self) -> serde_json::Value {
        json!({"queue": "numbers"})
    }

    async fn open(&self, _: SourceContext) -> Result<Box<dyn Source>> {
        Ok(Box::new(Queue { next: 0 }))
    }
}

#[async_trait]
impl Source for Queue {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        if self.next == MESSAGES {
            return Ok(None);
        }
        let tags = self.next..self.next + 25;
        self.next = tags.end;
        let message = |tag: usize| {
            let body = if tag == TOO_LARGE { vec![0; 4096] } else { vec![tag as u8] };
            Event::Message(Message {
                topic: "numbers".into(),
                key: None,
                value: Some(Bytes::from(body)),
                headers: Vec::new(),
            })
        };
        let events = tags.clone().map(message).collect();
        let receipt = move |undelivered: &[(usize, Outcome)]| {
            let mut world = WORLD.lock().unwrap();
            for (index, tag) in tags.enumerate() {
                match undelivered.iter().any(|(refused, _)| *refused == index) {
                    true => world.rejected.push(tag),
                    false => world.acknowledged.push(tag),
                }
            }
        };
        Ok(Some(SourceBatch { events, receipt: Some(Box::new(receipt)), ..SourceBatch::default() }))
    }
}

struct Collector;

#[async_trait]
impl SinkConnector for Collector {
    async fn open(&self, _: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Collector))
    }
}

#[async_trait]
impl Sink for Collector {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        Ok(Box::pin(async move {
            let mut world = WORLD.lock().unwrap();
            for (index, record) in batch.records.iter().enumerate() {
                let Value::Bytes(body) = &record.value.as_ref().unwrap().value else { panic!("not bytes") };
                let outcome = match usize::from(body[0]) {
                    REFUSED => Outcome::Refused("not this one".to_owned()),
                    RETRIED if world.stumbled.insert(RETRIED) => Outcome::Retry,
                    OUTAGE_AT if world.stumbled.insert(OUTAGE_AT) => return Err(Error::Transient("down".to_owned())),
                    tag => {
                        world.delivered.push(tag);
                        continue;
                    }
                };
                let rest = (index + 1..batch.records.len()).map(|later| (later, Outcome::Retry));
                return Ok([(index, outcome)].into_iter().chain(rest).collect());
            }
            Ok(Vec::new())
        }))
    }
}

fn config(pairs: &[(&str, &str)]) -> Config {
    pairs.iter().map(|(option, value)| (option.to_string(), value.to_string())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_learns_the_fate_of_each_message_and_its_sink_gets_all_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = |class, role, configure| Plugin { class, role, options: Vec::new(), configure }.into();
    let plugins = vec![
        plugin("Queue", Role::Source, |_| Connector::Source(Arc::new(Queue { next: 0 }))),
        plugin("Collector", Role::Sink, |_| Connector::Sink(Arc::new(Collector))),
    ];
    let settings = Settings::read(config(&[("data.dir", folder.path().to_str().unwrap())])).unwrap();
    let worker = Worker::open(&settings, String::new(), plugins).await.unwrap();
    let connector = |name: &str, own: (&str, &str)| ProposedConnector {
        name: name.to_owned(),
        config: config(&[
            ("connector.class", name),
            ("errors.tolerance", "all"),
            ("value.converter", "ByteArrayConverter"),
            own,
        ]),
        initial_state: TargetState::Running,
    };
    let connectors = vec![
        connector("Queue", ("topic.creation.default.max.message.bytes", "2048")),
        connector("Collector", ("topics", "numbers")),
    ];
    worker.apply(Proposal { connectors, ..Proposal::default() }).await.unwrap();

    let finished = async {
        while WORLD.lock().unwrap().delivered.last() != Some(&(MESSAGES - 1)) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    worker.run_until(finished).await;

    let world = std::mem::take(&mut *WORLD.lock().unwrap());
    let all_but = |left_out: &[usize]| (0..MESSAGES).filter(|tag| !left_out.contains(tag)).collect::<Vec<_>>();
    assert_eq!(world.acknowledged, all_but(&[TOO_LARGE]));
    assert_eq!(world.rejected, [TOO_LARGE]);
    // This sink keeps no offsets, so the outage may repeat messages.
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(world.delivered)), all_but(&[TOO_LARGE, REFUSED]));
    for topic in ["Queue.dead-letters", "Collector.dead-letters"] {
        assert!(worker.services.log.watermarks(topic).await.unwrap()[0].end >= 1, "{topic}");
    }
    let from = [(("Queue.dead-letters".into(), 0), ReadFrom::Start)].into();
    let mut reader = worker.services.log.reader(&from, 1 << 20).await.unwrap();
    let letters = reader.poll(Duration::from_secs(60)).await.unwrap();
    assert_eq!(letters[0].value.as_deref(), Some(&[0; 4096][..]));
}
