//! A sink that asks for its records again in an order of its own, run by a real worker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockgate_connector::{
    Completion, Config, Connector, Outcome, Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext,
    async_trait,
};
use lockgate_log::{RecordBuffer, TopicSpec, WriterOptions};

use crate::config::Settings;
use crate::worker::{Proposal, ProposedConnector, TargetState, Worker};

/// Each write, as its records and then its offsets.
static WRITES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Reordering;

#[async_trait]
impl SinkConnector for Reordering {
    async fn open(&self, _: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Reordering))
    }
}

#[async_trait]
impl Sink for Reordering {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let records: Vec<_> =
            batch.records.iter().map(|record| format!("{}{}", record.topic.name, record.offset)).collect();
        let offsets: Vec<_> = batch.offsets.iter().map(|((topic, _), next)| format!("{topic}={next}")).collect();
        let outcomes = match records.join(" ").as_str() {
            "a0 a1 a2 b0 b1 b2" => vec![(3, true), (4, false), (0, false), (1, false), (5, false), (2, false)],
            "a0 a1" => vec![(0, true), (1, false)],
            _ => Vec::new(),
        };
        WRITES.lock().unwrap().push(format!("{} | {}", records.join(" "), offsets.join(" ")));
        let outcome = |(index, is_bad)| (index, if is_bad { Outcome::Refused("bad".into()) } else { Outcome::Retry });
        Ok(Box::pin(std::future::ready(Ok(outcomes.into_iter().map(outcome).collect()))))
    }
}

fn config(pairs: &[(&str, &str)]) -> Config {
    pairs.iter().map(|(option, value)| (option.to_string(), value.to_string())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn records_are_offered_again_in_the_order_of_their_outcomes() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = Plugin {
        class: "Reordering",
        role: Role::Sink,
        options: Vec::new(),
        configure: |_| Connector::Sink(Arc::new(Reordering)),
    };
    let settings = Settings::read(config(&[("data.dir", folder.path().to_str().unwrap())])).unwrap();
    let worker = Worker::open(&settings, String::new(), vec![plugin.into()]).await.unwrap();
    let (log, mut records) = (&worker.services.log, RecordBuffer::default());
    for topic in ["a", "b"] {
        log.ensure_topic(topic, &TopicSpec::default()).await.unwrap();
        (0..3).for_each(|_| records.push(&topic.into(), None, None, None));
    }
    let mut writer = log.writer("w", WriterOptions { buffer_bytes: 1 << 20, producer: [].into() }).await.unwrap();
    writer.append(&records).and_then(|()| writer.commit(None)).unwrap();

    let sink = ProposedConnector {
        name: "sink".to_owned(),
        config: config(&[("connector.class", "Reordering"), ("errors.tolerance", "all"), ("topics", "a,b")]),
        initial_state: TargetState::Running,
    };
    worker.apply(Proposal { connectors: vec![sink], ..Proposal::default() }).await.unwrap();
    let expected = ["a0 a1 a2 b0 b1 b2 | a=3 b=3", "b1 | b=2", "a0 a1 | a=2", "a1 | a=2", "b2 a2 | a=3 b=3"];
    let finished = async {
        while WRITES.lock().unwrap().len() < expected.len() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    worker.run_until(finished).await;
    assert_eq!(*WRITES.lock().unwrap(), expected);
}
