//! One run of one contender. Lockgate and its original get the same config, and the original its tuning too.

use lockgate_tests::{Kafka, LogKind, MongoDatabase, Original, amend, same_documents, unique};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::documents::{ORDERS, Workload, contracts};
use super::{Contender, Job, bare};
use crate::new_worker;
use crate::peer::{Peer, debezium_tuning, sink_tuning, source_tuning};
use crate::timing::{Subject, Timing, delete_topics};

const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";
const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub struct Bench {
    kafka: Kafka,
    java_options: Value,
    lockgate_options: Value,
    peers: [OnceCell<Peer>; 3],
}

impl Bench {
    pub fn new(kafka: &Kafka, java: Vec<(String, String)>, lockgate: Vec<(String, String)>) -> Self {
        let [java_options, lockgate_options] = [java, lockgate].map(Value::from_iter);
        Self { kafka: kafka.clone(), java_options, lockgate_options, peers: Default::default() }
    }

    async fn time(
        &self,
        contender: Contender,
        config: Value,
        contracts: &[Value],
        time: impl AsyncFnOnce(Subject<'_>) -> Timing,
    ) -> Timing {
        if let Some(original) = contender.original() {
            let peer = self.peers[original as usize].get_or_init(|| Peer::start(&self.kafka, original)).await;
            return peer.run(amend(config, self.java_options.clone()), time).await;
        }
        let worker = new_worker(&self.kafka, LogKind::Kafka).await;
        for contract in contracts {
            worker.put_contract(contract.clone()).await.expect(201);
        }
        worker.create(&unique("run"), amend(config, self.lockgate_options.clone())).await;
        time(Subject::of(&worker)).await
    }

    pub async fn source(&self, orders: &Workload, contender: Contender, job: Job) -> Timing {
        if contender == Contender::Bare {
            return if job == Job::Stream { bare::stream(orders).await } else { bare::find(orders).await };
        }
        let run = unique("run");
        let mut config = source_config(orders, contender, job, &run);
        let (mut topics, mut versions) = (vec![raw_topic(orders, &run)], Vec::new());
        if contender == Contender::Contracts {
            versions = contracts(&run, &topics[0], job == Job::Copy).into();
            topics = vec![format!("{run}.v2"), format!("{run}.v3")];
            config["contracts"] = run.into();
        } else {
            self.kafka.create_topic(&topics[0], 1, &[]).await;
        }
        let time = async |subject: Subject<'_>| subject.time_topics(&self.kafka, &topics, orders.count()).await;
        let timing = self.time(contender, config, &versions, time).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }

    /// A topic of all documents, as mongo-kafka's JSON.
    pub async fn sink_input(&self, orders: &Workload) -> String {
        let (worker, run) = (new_worker(&self.kafka, LogKind::Kafka).await, unique("run"));
        let topic = raw_topic(orders, &run);
        self.kafka.create_topic(&topic, 1, &[]).await;
        let config = source_config(orders, Contender::Lockgate, Job::Copy, &run);
        worker.create(&run, amend(config, json!({"publish.full.document.only": "true"}))).await;
        Subject::of(&worker).check_topic(&self.kafka, &topic, orders.count()).await;
        topic
    }

    pub async fn sink(&self, orders: &Workload, contender: Contender, topic: &str) -> Timing {
        let target = orders.database.server().database().await;
        target.create_collection(ORDERS).await.expect("a new collection");
        orders.checkpoint().await;
        let timing = if contender == Contender::Bare {
            bare::upsert(orders, &target).await
        } else {
            let count = async || target.documents(ORDERS).estimated_document_count().await.expect("a count");
            let time = async |subject: Subject<'_>| subject.time(orders.count(), count, count).await;
            self.time(contender, sink_config(orders, contender, topic, &target), &[], time).await
        };
        same_documents(&orders.database, ORDERS, &target, ORDERS).await.expect("every document arrived unchanged");
        mongodb::Database::drop(&target).await.expect("the target is dropped");
        timing
    }
}

fn raw_topic(orders: &Workload, run: &str) -> String {
    format!("{run}.{}.{ORDERS}", orders.database.name())
}

fn source_config(orders: &Workload, contender: Contender, job: Job, run: &str) -> Value {
    let config = match contender {
        Contender::LockgateDebezium | Contender::Debezium => debezium_config(orders, job),
        Contender::LockgateBson | Contender::MongoKafkaBson => {
            let bson = json!({"output.format.key": "bson", "output.format.value": "bson", "key.converter": BYTES, "value.converter": BYTES});
            mongo_kafka_config(orders, job, bson)
        }
        Contender::Contracts => mongo_kafka_config(orders, job, json!({})),
        _ => mongo_kafka_config(orders, job, json!({"key.converter": STRING, "value.converter": STRING})),
    };
    let batch = orders.batch();
    let tuning = match contender.original() {
        Some(Original::MongoKafka) => {
            let batches = json!({
                "poll.max.batch.size": batch.to_string(),
                "poll.await.time.ms": "50",
                "startup.mode.copy.existing.queue.size": (4 * batch).to_string(),
            });
            amend(source_tuning(), batches)
        }
        Some(_) => amend(debezium_tuning(batch), json!({"cursor.max.await.time.ms": "50"})),
        None => json!({}),
    };
    amend(amend(config, tuning), json!({"topic.prefix": run}))
}

fn debezium_config(orders: &Workload, job: Job) -> Value {
    let config = orders.database.debezium_config(json!({
        "capture.scope": "collection",
        "capture.target": format!("{}.{ORDERS}", orders.database.name()),
        "filters.match.mode": "literal",
    }));
    let start = u64::from(orders.start.time) << 32 | u64::from(orders.start.increment);
    let replay = json!({"snapshot.mode": "no_data", "capture.start.op.time": start.to_string()});
    if job == Job::Stream { amend(config, replay) } else { config }
}

fn mongo_kafka_config(orders: &Workload, job: Job, output: Value) -> Value {
    let start = json!({"$timestamp": {"t": orders.start.time, "i": orders.start.increment}});
    let startup = match job {
        Job::Stream => {
            json!({"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": start.to_string()})
        }
        _ => json!({"startup.mode": "copy_existing"}),
    };
    amend(amend(orders.database.mongo_kafka_config(json!({"collection": ORDERS})), startup), output)
}

fn sink_config(orders: &Workload, contender: Contender, topic: &str, target: &MongoDatabase) -> Value {
    let config = target.sink_config(json!({
        "topics": topic,
        "collection": ORDERS,
        "key.converter": STRING,
        "value.converter": STRING,
        "document.id.strategy": "com.mongodb.kafka.connect.sink.processor.id.strategy.ProvidedInValueStrategy",
        // Or the original logs a warning for each document.
        "document.id.strategy.overwrite.existing": "true",
    }));
    if contender.original().is_some() { amend(config, sink_tuning(orders.batch())) } else { config }
}
