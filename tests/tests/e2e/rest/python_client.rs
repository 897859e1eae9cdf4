//! The command line of the PyPI package `kafka-connect-py`.

use lockgate_tests::{LogKind, Worker, python, run};
use serde_json::{Value, json};

use super::shop;

#[tokio::test]
async fn runs_every_command() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    // It prints a failure and exits with 0, so only JSON or nothing counts as success.
    let kc = async |arguments: &[&str]| {
        let mut command = python();
        command.args(["-c", "from kafka_connect.cli import cli; cli()", "--url", worker.url()]).args(arguments);
        let printed = run(command).await.success();
        let json = if printed.is_empty() { "null" } else { &printed };
        serde_json::from_str::<Value>(json).unwrap_or_else(|_| panic!("{arguments:?}: {printed}"))
    };
    let config = shop.source_config(json!({"name": "shop"}));
    assert!(kc(&["info"]).await["kafka_cluster_id"].is_string());
    assert!(kc(&["list-plugins"]).await.to_string().contains("PostgresConnector"));
    assert_eq!(kc(&["validate-config", "PostgresConnector", "-d", &config.to_string()]).await["error_count"], 0);
    assert_eq!(kc(&["create", "-d", &json!({"name": "shop", "config": config}).to_string()]).await["type"], "source");
    assert_eq!(kc(&["list", "--state", "running"]).await, json!(["shop"]));
    assert_eq!(kc(&["list", "--expand", "info"]).await["shop"]["info"], kc(&["get", "shop"]).await);

    let mut shown = kc(&["config", "shop"]).await;
    shown["tombstones.on.delete"] = json!("false");
    assert_eq!(kc(&["update", "shop", "-d", &shown.to_string()]).await["config"], shown);
    assert_eq!(kc(&["list-tasks", "shop"]).await[0]["id"], json!({"connector": "shop", "task": 0}));
    kc(&["pause", "--all"]).await;
    assert_eq!(kc(&["status", "shop"]).await["connector"]["state"], "PAUSED");
    kc(&["resume", "shop"]).await;
    assert_eq!(kc(&["restart", "shop", "--include-tasks"]).await["name"], "shop");
    kc(&["restart", "--all", "--only-failed"]).await;
    kc(&["restart-task", "shop", "0"]).await;
    worker.wait_for_task("shop", "RUNNING").await;
    assert_eq!(kc(&["task-status", "shop", "0"]).await["state"], "RUNNING");

    shop.execute("insert into items values (2, 'buoy')").await;
    let topics = async || kc(&["list-topics", "shop"]).await["shop"]["topics"].take();
    worker.eventually("the topic", async || topics().await == json!([shop.topic("items")])).await;
    worker.stop_connector("shop").await;
    kc(&["reset-topics", "shop"]).await;
    assert_eq!(topics().await, json!([]));
    kc(&["delete", "shop"]).await;
    assert_eq!(kc(&["list"]).await, json!([]));
}
