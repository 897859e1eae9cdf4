use lockgate_tests::{
    LogKind, PASSWORD, Postgres, PostgresOptions, Reply, Worker, WorkerOptions, lockgate, run, scratch_folder,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::with_items;

#[tokio::test]
async fn a_worker_without_credentials_does_not_start_off_loopback() {
    let folder = scratch_folder();
    let mut command = lockgate();
    command.current_dir(folder.path()).args(["run", "--listen", "0.0.0.0:0"]);
    let output = run(command).await;
    assert!(!output.status.success());
    assert!(output.stderr.contains("needs credentials") && output.stderr.contains("LOCKGATE_TOKEN"), "{output:?}");
}

#[tokio::test]
async fn a_token_guards_every_route_but_health() {
    let options = WorkerOptions { properties: &[("api.token", "sesame")], ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    worker.get("/health").await.expect(200);
    for path in ["/", "/connectors", "/contracts", "/subjects"] {
        let request = || worker.request(Method::GET, path);
        Reply::of(request()).await.refusal(401);
        Reply::of(request().bearer_auth("sesam")).await.refusal(401);
        Reply::of(request().bearer_auth("sesame")).await.expect(200);
        Reply::of(request().basic_auth("anyone", Some("sesame"))).await.expect(200);
    }
    assert!(worker.cli(&["status"]).await.stderr.contains("LOCKGATE_TOKEN"));
    let mut status = lockgate();
    status.args(["status", "--url", worker.url()]).env("LOCKGATE_TOKEN", "sesame");
    run(status).await.success();
}

#[tokio::test]
async fn a_web_page_cannot_drive_a_loopback_worker() {
    let worker = Worker::start(LogKind::Embedded).await;
    let with = |name, value| Reply::of(worker.request(Method::GET, "/connectors").header(name, value));
    with("origin", "https://example.com").await.refusal(403);
    with("host", "rebound.example.com:8083").await.refusal(403);
    with("host", "localhost:8083").await.expect(200);
}

#[tokio::test]
async fn secrets_stay_out_of_replies_and_logs() {
    let server = Postgres::start(PostgresOptions { auth: Some("scram-sha-256"), ..PostgresOptions::default() }).await;
    let (shop, copy) = (with_items(server.database().await).await, server.database().await);
    let worker = Worker::start(LogKind::Embedded).await;
    let url = format!("jdbc:postgresql://127.0.0.1:{}/{}?password={PASSWORD}", server.port(), copy.name());
    let source = shop.source_config(json!({"name": "source"}));
    let sink =
        copy.sink_config(json!({"topics": shop.topic("items"), "connection.url": url, "connection.password": null}));
    let mut replies = vec![
        worker.put("/connector-plugins/Postgres/config/validate", source.clone()).await.expect(200),
        worker.put_connector("source", source).await.expect(201),
        worker.put_connector("sink", sink).await.expect(201),
        worker
            .put_connector("bad", copy.sink_config(json!({"connection.url": format!("jdbc:?password={PASSWORD}")})))
            .await
            .expect(400),
    ];
    worker.eventually("the copy", async || copy.count("items").await == 1).await;

    for name in ["source", "sink"] {
        let mut shown = worker.get(&format!("/connectors/{name}/config")).await.expect(200);
        worker.eventually("its count", async || worker.status(name).await["tasks"][0]["records"] == 1).await;
        worker.put_connector(name, shown.clone()).await.expect(200);
        assert_eq!(worker.status(name).await["tasks"][0]["records"], 1, "the same config restarts nothing");
        shown["errors.log.enable"] = json!("true");
        replies.push(worker.put_connector(name, shown).await.expect(200));
        replies.push(worker.get(&format!("/connectors/{name}/tasks")).await.expect(200));
    }
    shop.execute("insert into items values (2, 'buoy')").await;
    worker.eventually("a row under the kept secrets", async || copy.count("items").await == 2).await;

    shop.execute("alter role postgres password 'changed'").await;
    worker.post("/connectors/source/restart", Value::Null).await.expect(204);
    assert!(worker.wait_for_failure("source").await.contains("password authentication failed"));
    replies.push(worker.get("/connectors?expand=status&expand=info").await.expect(200));
    worker.stop_connector("source").await;
    assert!(!format!("{replies:?}{}", worker.log()).contains(PASSWORD));
}
