use std::collections::BTreeSet;

use futures_util::future::join_all;
use lockgate_tests::{Database, Kafka, KafkaOptions, Reply, WorkerOptions, eventually, unique};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{cluster, record, spread_over};
use crate::rest::shop;

#[tokio::test]
async fn a_write_to_any_worker_is_read_at_once_on_every_other() {
    let (workers, copy) = (cluster::<3>(WorkerOptions::default()).await, Database::new().await);
    let listed = workers[2].get("/cluster").await.expect(200);
    assert_eq!((&listed["leader"], listed["workers"].as_array().unwrap().len()), (&json!(workers[0].id()), 3));
    for round in 0..9 {
        let (writer, reader) = (&workers[round % 3], &workers[(round + 1 + round / 3) % 3]);
        let config = copy.sink_config(json!({"topics": format!("topic-{round}")}));
        writer.put_connector("a sink", config).await.expect(if round == 0 { 201 } else { 200 });
        assert_eq!(reader.get("/connectors/a%20sink/config").await.expect(200)["topics"], format!("topic-{round}"));

        let schema = record(json!([{"name": format!("field{round}"), "type": "int"}]));
        let id =
            writer.post(&format!("/subjects/subject{round}/versions"), schema.clone()).await.expect(200)["id"].clone();
        assert_eq!(reader.post(&format!("/subjects/subject{round}"), schema).await.expect(200)["id"], id);
        writer.delete(&format!("/subjects/subject{round}")).await.expect(200);
        reader.get(&format!("/subjects/subject{round}/versions")).await.expect(404);
        writer.delete(&format!("/subjects/subject{round}?permanent=true")).await.expect(200);
        reader.get(&format!("/schemas/ids/{id}")).await.expect(404);
    }
    workers[1].put("/connectors/a%20sink/pause", Value::Null).await.expect(202);
    assert_eq!(workers[2].get("/connectors/a%20sink/status").await.body["tasks"][0]["state"], "PAUSED");
    workers[2].delete("/connectors/a%20sink").await.expect(204);
    workers[1].get("/connectors/a%20sink").await.expect(404);

    workers[1].put("/admin/loggers/root?scope=cluster", json!({"level": "WARN"})).await.expect(204);
    assert_eq!(workers[2].get("/admin/loggers/root").await.expect(200)["level"], "WARN");
}

#[tokio::test]
async fn concurrent_writes_keep_ids_and_revisions_apart() {
    let workers = cluster::<3>(WorkerOptions::default()).await;
    let register = async |subject: String, n: usize, kind: &str| {
        let schema = record(json!([{"name": format!("field{n}"), "type": kind}]));
        workers[n % 3].post(&format!("/subjects/{subject}/versions"), schema).await
    };
    let replies = join_all((0..12).map(|n| register(format!("own{n}"), n, "int"))).await;
    let ids: Vec<u64> = replies.into_iter().map(|reply| reply.expect(200)["id"].as_u64().unwrap()).collect();
    assert_eq!(BTreeSet::from_iter(&ids).len(), 12);
    for (n, id) in ids.iter().enumerate() {
        let schema = workers[(n + 1) % 3].get(&format!("/schemas/ids/{id}")).await.expect(200);
        assert!(schema["schema"].as_str().unwrap().contains(&format!("\"field{n}\"")), "{schema}");
    }

    let passed = |replies: Vec<Reply>| replies.iter().filter(|reply| reply.status < 300).count();
    assert_eq!(passed(join_all((0..6).map(|n| register("shared".into(), n, "long"))).await), 1);

    // Each fits the first revision, and none fits another.
    let contract = |extra: Option<Value>| {
        let fields = Value::from_iter([json!({"name": "id", "type": "int"})].into_iter().chain(extra));
        let schema = json!({"type": "record", "name": "Item", "fields": fields});
        json!({"name": "items", "version": 1, "topic": workers[0].id().replace(':', "."), "from": "a.b.c", "key": ["id"], "schema": schema})
    };
    workers[1].put_contract(contract(None)).await.expect(201);
    let revise = |(worker, kind)| {
        let extra = json!({"name": "extra", "type": ["null", kind], "default": null});
        lockgate_tests::Rest::put_contract(worker, contract(Some(extra)))
    };
    let rivals = workers.iter().map(|worker| &**worker).zip(["int", "string", "boolean"]);
    assert_eq!(passed(join_all(rivals.map(revise)).await), 1);
}

#[tokio::test]
async fn workers_sign_their_calls_and_pass_the_callers_role_on() {
    let properties =
        [("api.token", "the-admins-token"), ("api.users.ci.role", "ci"), ("api.users.ci.token", "the-token-of-ci")];
    let [leader, follower] = cluster(WorkerOptions { properties: &properties, ..Default::default() }).await;
    let send = async |worker: &lockgate_tests::Worker, token: &str, path: &str, body: Value| {
        Reply::of(worker.request(Method::POST, path).bearer_auth(token).json(&body)).await
    };
    send(&follower, "the-token-of-ci", "/subjects/a/versions", record(json!([]))).await.expect(200);
    send(&follower, "the-token-of-ci", "/apply", json!({"connectors": [{"name": "x"}]})).await.expect(403);
    send(&follower, "a-guess", "/subjects/b/versions", record(json!([]))).await.expect(401);

    // A URL parser would resolve these before they were sent.
    for path in [r"/subjects/a\..\..\connectors\x/versions", "/subjects/%2e%2E/versions"] {
        let (mut socket, mut answer) = (tokio::net::TcpStream::connect(follower.id()).await.unwrap(), String::new());
        let request = format!("POST {path} HTTP/1.0\r\nAuthorization: Bearer the-token-of-ci\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        assert!(answer.contains("A path cannot have"), "{answer}");
    }
    send(&leader, "the-admins-token", "/cluster/calls/1", json!("Progress")).await.expect(403);
    let forged = leader.request(Method::GET, "/connectors").header("lockgate-claim", r#"["admin",""]"#);
    Reply::of(forged.header("lockgate-signature", "AAAA")).await.expect(401);
}

#[tokio::test]
async fn a_schema_that_another_workers_task_writes_cannot_be_erased() {
    let workers = cluster::<2>(WorkerOptions::default()).await;
    let shops = [shop().await, shop().await];
    for (name, shop) in ["one", "two"].iter().zip(&shops) {
        workers[0].create(name, shop.source_config(json!({}))).await;
    }
    spread_over(&[&workers[0], &workers[1]]).await;
    for shop in &shops {
        workers[1].wait_for_records(&shop.topic("items"), 1).await;
        let subject = format!("/subjects/{}-value", shop.topic("items"));
        workers[1].delete(&subject).await.expect(200);
        let refusal = workers[1].delete(&format!("{subject}?permanent=true&force=true")).await.expect(422);
        assert!(refusal["message"].as_str().unwrap().contains("a running connector writes"), "{refusal}");
    }
}

#[tokio::test]
async fn without_kafka_reads_go_on_while_no_worker_can_be_ahead() {
    let broker = Kafka::start(KafkaOptions::default()).await;
    let [leader, follower] = cluster(WorkerOptions { broker: Some(&broker), ..Default::default() }).await;
    let subject = format!("/subjects/{}/versions", unique("subject"));
    let id = follower.post(&subject, record(json!([]))).await.expect(200)["id"].clone();
    follower.get(&subject).await.expect(200);
    broker.stop().await;
    eventually("a read", async || follower.get(&subject).await.body == json!([1])).await;
    leader.kill().await;
    assert!(follower.get(&subject).await.refusal(503).contains("may be behind"));
    follower.get(&format!("/schemas/ids/{id}")).await.expect(200);
    follower.get("/health").await.expect(200);

    broker.start_again().await;
    eventually("a write", async || follower.post("/subjects/other/versions", record(json!([]))).await.status == 200)
        .await;
}

#[tokio::test]
async fn a_database_that_hangs_holds_up_no_other_change() {
    let [worker] = cluster(WorkerOptions::default()).await;
    let (silent, copy) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Database::new().await);
    let hanging = copy.source_config(json!({"database.port": silent.local_addr().unwrap().port()}));
    let meanwhile = async {
        let _connection = silent.accept().await.unwrap();
        worker.create("sink", copy.sink_config(json!({"topics": "none"}))).await;
    };
    tokio::select! {
        reply = worker.put_connector("source", hanging) => panic!("it ended first: {}", reply.body),
        () = meanwhile => {}
    }
}
