use lockgate_tests::{Database, LogKind, Reply, Worker, on_both_logs, same_table, unique};
use reqwest::Method;
use serde_json::{Value, json};

use super::shop;

const SOURCE_CLASS: &str = "io.debezium.connector.postgresql.PostgresConnector";

on_both_logs!(a_connector_goes_through_its_whole_life, everything_survives_a_restart);

async fn a_connector_goes_through_its_whole_life(log: LogKind) {
    let (shop, worker) = (shop().await, Worker::start(log).await);
    let (topic, path) = (shop.topic("items"), "/connectors/shop%20items");
    let body = json!({"name": " shop items ", "config": shop.source_config(json!({"tasks.max": 1}))});
    let created = worker.request(Method::POST, "/connectors/").json(&body).send().await.unwrap();
    assert_eq!((created.status().as_u16(), created.headers()["location"].to_str().unwrap()), (201, path));
    assert!(worker.post("/connectors", body).await.refusal(409).contains("already exists"));
    assert_eq!(worker.get("/connectors").await.expect(200), json!(["shop items"]));
    let info = worker.get(path).await.expect(200);
    assert_eq!((&info["type"], &info["config"]["tasks.max"]), (&json!("source"), &json!("1")));
    assert_eq!(info["tasks"], json!([{"connector": "shop items", "task": 0}]));
    worker.wait_for_records(&topic, 1).await;

    let states = async || {
        let status = worker.get(&format!("{path}/status")).await.expect(200);
        json!([status["connector"]["state"], status["tasks"][0]["state"]])
    };
    worker.put(&format!("{path}/pause"), Value::Null).await.expect(202);
    assert_eq!(states().await, json!(["PAUSED", "PAUSED"]));
    shop.execute("insert into items values (2, 'buoy')").await;
    worker.put(&format!("{path}/stop"), Value::Null).await.expect(204);
    assert_eq!(states().await, json!(["STOPPED", null]));
    assert_eq!(worker.tail(&topic).await.len(), 1);
    worker.put(&format!("{path}/resume"), Value::Null).await.expect(202);
    assert_eq!(states().await, json!(["RUNNING", "RUNNING"]));
    worker.wait_for_records(&topic, 2).await;

    worker.post(&format!("{path}/restart"), Value::Null).await.expect(204);
    worker.post(&format!("{path}/restart?includeTasks=True&onlyFailed=False"), Value::Null).await.expect(202);
    worker.post(&format!("{path}/tasks/0/restart"), Value::Null).await.expect(204);
    worker.get(&format!("{path}/tasks/1/status")).await.refusal(404);
    let no_tombstones = shop.source_config(json!({"tombstones.on.delete": false}));
    worker.put(&format!("{path}/config"), no_tombstones.clone()).await.expect(200);
    worker.delete(path).await.expect(204);
    worker.get(&format!("{path}/status")).await.refusal(404);

    shop.execute("delete from items where id = 1; insert into items values (3, 'cleat')").await;
    worker.put(&format!("{path}/config"), no_tombstones).await.expect(201);
    let records = worker.wait_for_records(&topic, 4).await;
    let operations: Vec<_> = records.iter().map(|record| &record["value"]["op"]).collect();
    assert_eq!(operations, ["r", "c", "d", "c"], "a new connector inherits the offsets of its name");
}

async fn everything_survives_a_restart(log: LogKind) {
    let (shop, copy, mut worker) = (shop().await, Database::new().await, Worker::start(log).await);
    let name = unique("items");
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": name, "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    worker.put_contract(contract).await.expect(201);
    worker.create("source", shop.source_config(json!({"contracts": name, "contracts.raw": true}))).await;
    let sink = copy.sink_config(json!({"topics": shop.topic("items")}));
    worker.post("/connectors", json!({"name": "sink", "config": sink, "initial_state": "paused"})).await.expect(201);
    worker.wait_for_contract(&name, 1, "active").await;
    let state = async |worker: &Worker| {
        let mut replies = Vec::new();
        for path in ["/connectors?expand=info", "/subjects", "/schemas/ids/1", &format!("/contracts/{name}/versions/1")]
        {
            replies.push(worker.get(path).await.expect(200));
        }
        replies
    };
    let before = state(&worker).await;

    assert!(worker.stop().await.success());
    shop.execute("insert into items values (2, 'buoy')").await;
    worker.restart().await;
    assert_eq!(state(&worker).await, before);
    assert_eq!(worker.status("sink").await["connector"]["state"], "PAUSED");
    worker.resume_connector("sink").await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    assert_eq!(worker.tail(&shop.topic("items")).await.len(), 2);
    assert_eq!(worker.tail(&format!("{name}.v1")).await.len(), 2);
    worker
        .eventually("the sink's offsets", async || {
            let offsets = worker.get("/connectors/sink/offsets").await.expect(200);
            offsets["offsets"][0]["offset"]["kafka_offset"].as_i64() >= Some(2)
        })
        .await;
}

#[tokio::test]
async fn a_bad_config_gets_every_problem_named() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let config = shop.source_config(json!({
        "database.hostname": null,
        "database.hostnme": "127.0.0.1",
        "database.port": "fifty",
        "snapshot.mode": "intial",
        "transforms": "unwrap",
        "errors.tolerance": "some",
        "max.queue.size": 8192,
        "name": "bad",
    }));
    let message = worker.put_connector("bad", config.clone()).await.refusal(400);
    for expected in [
        "6 error(s)",
        "database.hostnme: unknown option; did you mean database.hostname?",
        "database.hostname: is required",
        "database.port: \"fifty\" is not a whole number",
        "did you mean \"initial\"?",
        "transforms.unwrap.type: is required",
        "errors.tolerance: \"some\" is not one of none, all",
    ] {
        assert!(message.contains(expected), "{expected} is not in: {message}");
    }
    assert_eq!(worker.get("/connectors").await.expect(200), json!([]));

    let validate = async |config| worker.put("/connector-plugins/Postgres/config/validate", config).await.expect(200);
    let verdict = validate(config).await;
    let has_errors = |option: &&Value| option["value"]["errors"] != json!([]) && option["definition"].is_object();
    assert_eq!(verdict["error_count"], 6);
    assert_eq!(verdict["configs"].as_array().unwrap().iter().filter(has_errors).count(), 6);
    assert_eq!(validate(shop.source_config(json!({"name": "good"}))).await["error_count"], 0);
    assert_eq!(
        validate(shop.source_config(json!({"name": "good", "database.dbname": "none"}))).await["error_count"],
        1
    );

    let unknown = worker.put_connector("bad", json!({"connector.class": "PostgressConnector"})).await.refusal(400);
    assert!(unknown.contains("Failed to find any class that implements Connector"), "{unknown}");
    assert!(unknown.contains("did you mean PostgresConnector?"), "{unknown}");
    let renamed = worker.put_connector("a", shop.source_config(json!({"name": "b"}))).await.refusal(400);
    assert!(renamed.contains("named a, but its config says b"), "{renamed}");
    let broken = Reply::of(worker.request(Method::POST, "/connectors").body("{\"name\": ")).await.refusal(400);
    assert!(broken.contains("not JSON") && broken.contains("column 9"), "{broken}");
    Reply::of(worker.request(Method::POST, "/connectors").body(vec![b' '; (16 << 20) + 1])).await.refusal(413);
    worker.get("/connectorz").await.refusal(404);
    worker.delete("/connectors").await.refusal(405);
}

#[tokio::test]
async fn plugins_describe_their_options() {
    let worker = Worker::start(LogKind::Embedded).await;
    let plugins = worker.get("/connector-plugins").await.expect(200);
    let kinds: Vec<_> =
        plugins.as_array().unwrap().iter().map(|plugin| json!([plugin["class"], plugin["type"]])).collect();
    for kind in [
        json!([SOURCE_CLASS, "source"]),
        json!(["io.debezium.connector.jdbc.JdbcSinkConnector", "sink"]),
        json!(["io.confluent.connect.jdbc.JdbcSinkConnector", "sink"]),
        json!(["io.debezium.connector.mongodb.MongoDbConnector", "source"]),
        json!(["com.mongodb.kafka.connect.MongoSourceConnector", "source"]),
        json!(["com.mongodb.kafka.connect.MongoSinkConnector", "sink"]),
        json!(["org.apache.kafka.connect.file.FileStreamSourceConnector", "source"]),
        json!(["org.apache.kafka.connect.file.FileStreamSinkConnector", "sink"]),
    ] {
        assert!(kinds.contains(&kind), "{kind}");
    }
    let options = worker.get(&format!("/connector-plugins/{SOURCE_CLASS}/config")).await.expect(200);
    let password = options.as_array().unwrap().iter().find(|option| option["name"] == "database.password").unwrap();
    assert_eq!(password["type"], "PASSWORD");
    assert_eq!(worker.get("/").await.expect(200)["version"], "4.3.0");
}

#[tokio::test]
async fn a_slot_has_one_owner() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    worker.create("first", shop.source_config(json!({}))).await;
    let message =
        worker.put_connector("second", shop.source_config(json!({"topic.prefix": "other"}))).await.refusal(409);
    assert!(message.contains("first") && message.contains(shop.name()), "{message}");
}

#[tokio::test]
async fn resetting_offsets_takes_a_new_snapshot_and_sweeps_what_was_deleted_meanwhile() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    worker.put_contract(contract).await.expect(201);
    worker.create("source", shop.source_config(json!({"contracts": "items"}))).await;
    worker.wait_for_contract("items", 1, "active").await;
    let without_contracts = worker.put_connector("source", shop.source_config(json!({"contracts": ""}))).await;
    assert!(without_contracts.refusal(400).contains("every column would go to raw topics"));
    assert!(worker.delete("/connectors/source/offsets").await.refusal(400).contains("stop the connector first"));

    worker.stop_connector("source").await;
    let drop_slot = format!("select pg_drop_replication_slot('{}')", shop.name());
    worker.eventually("the slot to be free", async || shop.try_rows(&drop_slot).await).await;
    shop.execute("update items set id = 2").await;
    worker.delete("/connectors/source/offsets").await.expect(200);
    assert_eq!(worker.get("/connectors/source/offsets").await.expect(200), json!({"offsets": []}));
    worker.resume_connector("source").await;
    let records = worker.wait_for_records("items.v1", 3).await;
    let rows: Vec<_> = records.iter().map(|record| json!([record["key"]["id"], record["value"]["id"]])).collect();
    assert_eq!(rows, [json!([1, 1]), json!([2, 2]), json!([1, null])]);
}
