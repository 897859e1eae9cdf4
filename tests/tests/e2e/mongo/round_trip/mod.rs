//! Collections go through the log into other databases, under concurrent writes, while the worker is killed and
//! the primary steps down. They must end byte-equal.
//!
//! To run this on other data, set `LOCKGATE_TEST_DOCUMENTS` to the absolute path of a file with one Extended JSON
//! document on each line. `--nocapture` shows the counts.

mod writers;

use std::{env, fs};

use lockgate_tests::{
    LogKind, Mongo, MongoDatabase, MongoOptions, Worker, WorkerOptions, amend, every_bson_type, on_both_logs,
    same_documents,
};
use mongodb::bson::{RawDocumentBuf, doc, rawdoc};
use serde_json::{Value, json};

use writers::Writers;

const COLLECTIONS: [&str; 2] = ["events", "types"];
const SOURCES_APP: &str = "sources";

on_both_logs!(collections_end_byte_equal_through_kills_and_step_downs);
async fn collections_end_byte_equal_through_kills_and_step_downs(log: LogKind) {
    let mut trip = Trip::load(log).await;
    let writers = Writers::start(&trip.source, &COLLECTIONS).await;
    trip.kill_during_the_copy().await;
    for step_down in [true, false, true, false] {
        trip.wait_for_flow().await;
        if step_down {
            trip.source.server().step_down().await;
            trip.wait_for_flow().await;
        }
        trip.worker.restart().await;
    }
    trip.wait_for_flow().await;
    let written = writers.stop().await;

    for collection in COLLECTIONS {
        // Equal collections alone would not show that changes which cancel out have all arrived.
        trip.source.documents(collection).insert_one(doc! {"_id": "the last"}).await.unwrap();
        for Route { name, target, .. } in &trip.routes {
            let same = async || same_documents(&trip.source, collection, target, collection).await;
            trip.worker.eventually(&format!("{collection} through {name} to be equal"), same).await;
        }
        let documents = trip.source.raw_documents(collection).await.len();
        println!("{log:?}: {documents} documents of {collection} are equal on each of {} routes", trip.routes.len());
    }
    trip.worker.assert_no_task_failed().await;
    println!("{written} writes were made meanwhile");
}

fn events() -> Vec<RawDocumentBuf> {
    let Some(file) = env::var_os("LOCKGATE_TEST_DOCUMENTS") else {
        let event =
            |number: i32| rawdoc! {"_id": number, "actor": {"+1": number, "name": "é"}, "body": "x".repeat(4000)};
        return (0..800).map(event).collect();
    };
    let parse = |line: &str| {
        let mut bytes = Vec::new();
        lockgate_schemas::bson::read_json(line.as_bytes(), &mut bytes).expect("Extended JSON");
        RawDocumentBuf::from_bytes(bytes).expect("a document")
    };
    fs::read_to_string(file).expect("LOCKGATE_TEST_DOCUMENTS names a text file").lines().map(parse).collect()
}

/// One source, and the sink that reads it into a database of its own.
struct Route {
    name: &'static str,
    source: Value,
    sink: Value,
    target: MongoDatabase,
}

struct Trip {
    worker: Worker,
    source: MongoDatabase,
    routes: Vec<Route>,
}

impl Trip {
    async fn load(log: LogKind) -> Trip {
        let server = Mongo::start(MongoOptions { members: 3, ..Default::default() }).await;
        let source = server.database().await;
        source.enable_images("types").await;
        source.insert_raw("types", every_bson_type()).await;
        source.insert_raw("events", events()).await;

        let uri = format!("{}&appName={SOURCES_APP}", server.uri());
        let own = json!({
            "connection.uri": uri,
            "startup.mode": "copy_existing",
            "change.stream.full.document": "updateLookup",
        });
        let bytes = "org.apache.kafka.connect.converters.ByteArrayConverter";
        let as_bytes = json!({"key.converter": bytes, "value.converter": bytes});
        let as_bson = amend(as_bytes.clone(), json!({"output.format.key": "bson", "output.format.value": "bson"}));
        let mut routes = Vec::new();
        for (name, config, handler, sink) in [
            (
                "debezium",
                source.debezium_config(json!({"mongodb.connection.string": uri})),
                "debezium.mongodb",
                json!({}),
            ),
            ("json", source.mongo_kafka_config(own.clone()), "mongodb", json!({})),
            ("bson", source.mongo_kafka_config(amend(own.clone(), as_bson)), "mongodb", as_bytes),
        ] {
            let (prefix, target) = (format!("{}-{name}", source.name()), server.database().await);
            let topics = COLLECTIONS.map(|collection| format!("{prefix}.{}.{collection}", source.name()));
            let mut sink = target.sink_config(sink);
            sink["topics"] = topics.join(",").into();
            sink["change.data.capture.handler"] =
                format!("com.mongodb.kafka.connect.sink.cdc.{handler}.ChangeStreamHandler").into();
            for (topic, collection) in topics.iter().zip(COLLECTIONS) {
                sink[format!("topic.override.{topic}.collection")] = collection.into();
            }
            let source = amend(config, json!({"topic.prefix": prefix, "topic.creation.default.partitions": "2"}));
            routes.push(Route { name, source, sink, target });
        }
        // Small queues make a copy take many reads.
        let options = WorkerOptions { properties: &[("task.buffer.bytes", "1048576")], ..Default::default() };
        Trip { worker: Worker::start_with(log, options).await, source, routes }
    }

    fn connector(&self, route: &Route, role: &str) -> String {
        format!("{}-{}-{role}", self.source.name(), route.name)
    }

    /// Each source in turn is put with its reads slowed, and killed once a part of its copy is in the log.
    async fn kill_during_the_copy(&mut self) {
        for at in 0..self.routes.len() {
            let route = &self.routes[at];
            let (name, source) = (route.name, self.connector(route, "source"));
            self.worker.create(&self.connector(route, "sink"), route.sink.clone()).await;
            self.slow_reads(true).await;
            self.worker.create(&source, route.source.clone()).await;
            let topic = format!("{}.{}.events", route.source["topic.prefix"].as_str().unwrap(), self.source.name());
            let copied = async || self.worker.try_tail(&topic).await.map_or(0, |records| records.len());
            self.worker.eventually("a part of the copy", async || copied().await > 0).await;
            self.worker.restart().await;
            let offsets = self.worker.own_offset(&source).await;
            assert_eq!(offsets["copying"], true, "{name} finished its copy: {offsets}");
            self.slow_reads(false).await;
        }
    }

    async fn slow_reads(&self, slow: bool) {
        let data = doc! {
            "failCommands": ["find", "aggregate", "getMore"],
            "appName": SOURCES_APP,
            "blockConnection": true,
            "blockTimeMS": 500,
        };
        let mode = if slow { "alwaysOn" } else { "off" };
        let command = doc! {"configureFailPoint": "failCommand", "mode": mode, "data": data};
        self.source.client().database("admin").run_command(command).await.unwrap();
    }

    /// Until every sink has written something new.
    async fn wait_for_flow(&self) {
        for route in &self.routes {
            let sink = self.connector(route, "sink");
            let sunk = async || self.worker.status(&sink).await["tasks"][0]["records"].as_u64().unwrap_or(0);
            let earlier = sunk().await;
            self.worker.eventually(&format!("changes to flow through {sink}"), async || sunk().await > earlier).await;
        }
    }
}
