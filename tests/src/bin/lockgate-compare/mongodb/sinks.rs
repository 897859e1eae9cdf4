//! Both sinks read one topic, each into a database of its own.

use futures_util::TryStreamExt;
use lockgate_tests::{Mongo, MongoDatabase, Original, unique};
use mongodb::bson::{RawDocumentBuf, doc};
use rdkafka::Message;
use serde_json::json;

use super::sink_cases::{Input, SinkCase};
use super::sources::Run;
use crate::record::{Outcome, Record};
use crate::stage::{Connector, Side, Stage};

pub async fn run(stage: &Stage, cases: &[SinkCase], sides: &[Side], sources: &[Run<'_>]) -> Vec<Outcome> {
    if !cases.is_empty() {
        eprintln!("starting {} sinks", cases.len() * sides.len());
    }
    let (mut started, mut outcomes) = (Vec::new(), Vec::new());
    for case in cases {
        let Some(topic) = input_topic(stage, case, sources).await else {
            let failed =
                |_| Outcome { case: case.name.clone(), records: Vec::new(), failure: Some("it had no input".into()) };
            outcomes.extend(sides.iter().map(failed));
            continue;
        };
        let last = stage.kafka.read_committed(&topic).await.last().map_or(0, Message::offset);
        for &side in sides {
            let database = Mongo::shared().await.database().await;
            let config = database.sink_config(json!({"topics": topic}));
            let config = stage.amended(lockgate_tests::amend(config, case.options.clone()));
            let connector = Connector::create(stage.worker(side, Original::MongoKafka).await, config).await;
            started.push((case, last, database, connector));
        }
    }
    for (case, last, database, mut connector) in started {
        connector.wait_until(&format!("{} to finish", case.name), async |sink| sink.next_offset().await > last).await;
        connector.delete().await;
        let records = documents(&database, case.generated).await.expect("the target is read");
        outcomes.push(Outcome { case: case.name.clone(), records, failure: connector.failure });
    }
    outcomes
}

/// `None` if the source that should have written it did not.
async fn input_topic(stage: &Stage, case: &SinkCase, sources: &[Run<'_>]) -> Option<String> {
    match &case.input {
        Input::Records(records) => {
            let topic = unique("input");
            stage.kafka.create_topic(&topic, 1, &[]).await;
            let text = |part: &serde_json::Value| (!part.is_null()).then(|| part.to_string());
            stage.kafka.produce(&topic, records.iter().map(|(key, value)| (text(key), text(value)))).await;
            Some(topic)
        }
        Input::Captured { by, collection } => {
            let source = sources.iter().find(|run| run.case.name == *by).expect("a source case of that name");
            source.topics.names(&stage.kafka).await.into_iter().find(|it| it.ends_with(&format!(".{collection}")))
        }
    }
}

/// In the order of their inserts, which pairs those with a generated `_id`.
async fn documents(database: &MongoDatabase, generated: &[&str]) -> mongodb::error::Result<Vec<Record>> {
    let mut records = Vec::new();
    for name in database.list_collection_names().await? {
        let documents: Vec<RawDocumentBuf> = database.collection(&name).find(doc! {}).await?.try_collect().await?;
        records.extend(documents.iter().map(|document| Record::of_document(&name, document, generated)));
    }
    Ok(records)
}
