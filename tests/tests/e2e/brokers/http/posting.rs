use std::cell::RefCell;

use futures_util::future::join_all;
use lockgate_tests::{LogKind, Reply, Worker, on_both_logs, unique};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Consumer, post, texts, worker_with};

on_both_logs!(no_post_that_was_answered_is_lost_to_a_kill);

async fn no_post_that_was_answered_is_lost_to_a_kill(log: LogKind) {
    let (mut worker, topic) = (Worker::start(log).await, unique("posts"));
    let consumer = Consumer::new(&worker, &topic, "app").await;
    let answered = RefCell::new(Vec::<(u32, u32)>::new());
    for round in 0..2 {
        let (goal, route) = (answered.borrow().len() + 100, format!("/topics/{topic}/messages"));
        let write = async |writer: u32| {
            for number in 0.. {
                let request = worker.request(Method::POST, &route).body(format!("{writer} {number}"));
                let Ok(reply) = request.send().await else { return };
                assert_eq!(reply.status(), 200);
                answered.borrow_mut().push((writer, number));
            }
        };
        let strike = async {
            lockgate_tests::eventually("posts", async || answered.borrow().len() >= goal).await;
            worker.kill().await;
        };
        tokio::join!(join_all((round * 8..round * 8 + 8).map(&write)), strike);
        worker.restart().await;
    }
    post(&worker, &topic, texts(["99 0"])).await;
    let stored = consumer.drain(&worker).await;
    let numbers = |message: &Value| {
        let (writer, number) = message["value"].as_str().unwrap().split_once(' ').unwrap();
        (writer.parse::<u32>().unwrap(), number.parse::<u32>().unwrap())
    };
    let mut stored: Vec<_> = stored.iter().map(numbers).collect();
    assert_eq!(answered.borrow().iter().find(|post| !stored.contains(post)), None);
    stored.sort_by_key(|(writer, _)| *writer);
    assert!(stored.is_sorted_by(|one, next| one < next), "a writer's posts are out of order or repeated");
}

#[tokio::test]
async fn a_bad_post_is_refused_whole_and_fails_no_other() {
    let (worker, topic) = (Worker::start(LogKind::Kafka).await, unique("posts"));
    let (consumer, route) = (Consumer::new(&worker, &topic, "app").await, format!("/topics/{topic}/batch"));
    let batch = async |second: Value| worker.post(&route, json!({"messages": [{"value": "one"}, second]})).await;
    let (large, good) = tokio::join!(batch(json!({"value": "x".repeat(2 << 20)})), batch(json!({"value": "two"})));
    assert!(large.refusal(413).starts_with("Message 1 has 2097152 bytes"));
    assert_eq!(good.expect(200), json!({"accepted": 2}));
    for bad in [json!({}), json!({"value": 1.5}), json!({"value": {"base64": "!"}}), json!({"value": "", "ky": ""})] {
        assert!(batch(bad).await.refusal(400).starts_with("Nothing was stored, since message 1"));
    }
    assert_eq!(consumer.drain(&worker).await.len(), 2);
    let saved = "\u{feff}{\"messages\": [{\"value\": 1, \"id\": 7, \"headers\": {\"new\": true}}]}\r\n";
    Reply::of(worker.request(Method::POST, &route).body(saved)).await.expect(200);
    let message = &consumer.drain(&worker).await[0];
    assert_eq!([&message["value"], &message["id"], &message["headers"]["new"]], ["1", "7", "true"]);

    let contract = unique("people");
    let schema = json!({"type": "record", "name": "Person", "fields": [{"name": "id", "type": "int"}]});
    worker
        .put_contract(json!({"name": contract, "version": 1, "from": "db.public.t", "key": ["id"], "schema": schema}))
        .await
        .success();
    let group = worker.group_id().expect("it is on Kafka");
    for topic in [
        &format!("{group}-state"),
        &format!("{group}-offsets"),
        &format!("{contract}.v1"),
        "__consumer_offsets",
        "a%20b",
    ] {
        worker.post(&format!("/topics/{topic}/messages"), json!(1)).await.refusal(400);
        worker.put(&format!("/topics/{topic}/consumers/app"), Value::Null).await.refusal(400);
    }
}

#[tokio::test]
async fn a_full_log_pushes_back_until_its_consumer_reads_or_goes() {
    let worker = worker_with(&[("log.max.backlog.bytes", "1048576")]).await;
    let (reader, idler) = (Consumer::new(&worker, "t", "reader").await, Consumer::new(&worker, "t", "idler").await);
    let send = async || worker.request(Method::POST, "/topics/t/messages").body("x".repeat(600_000)).send().await;
    for status in [200, 200] {
        assert_eq!(send().await.unwrap().status(), status);
    }
    let full = send().await.unwrap();
    assert_eq!((full.status().as_u16(), full.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert_eq!(reader.drain(&worker).await.len(), 2);
    assert!(worker.post("/topics/t/messages", json!(1)).await.refusal(429).contains(&idler.0));
    worker.delete(&idler.0).await.expect(204);
    assert_eq!(send().await.unwrap().status(), 200);
    assert_eq!(worker.get("/consumers").await.expect(200), json!([{"topic": "t", "name": "reader", "lag": 1}]));
}

#[tokio::test]
async fn a_programs_role_reaches_its_own_topics_and_nothing_else() {
    let till = [("api.users.till.role", "messages"), ("api.users.till.token", "t1"), ("api.users.till.topics", "s.*")];
    let worker = worker_with(&till).await;
    let call = async |route: &str| {
        let (method, path) = route.split_once(' ').unwrap();
        Reply::of(worker.request(method.parse().unwrap(), path).bearer_auth("t1").body("{}")).await.status
    };
    for (route, status) in [
        ("PUT /topics/sales/consumers/till", 201),
        ("POST /topics/sales/messages", 200),
        ("POST /topics/sales/consumers/till/pull", 200),
        ("GET /topics/sales/consumers", 200),
        ("DELETE /topics/sales/consumers/till", 204),
        ("POST /topics/prices/messages", 403),
        ("PUT /topics/prices/consumers/till", 403),
        ("GET /topics/sales/records", 403),
        ("GET /consumers", 403),
        ("GET /subjects", 403),
        ("POST /connectors", 403),
    ] {
        assert_eq!(call(route).await, status, "{route}");
    }
    worker.post("/topics/sales/messages", json!(1)).await.refusal(401);
    let page = worker.request(Method::POST, "/topics/sales/messages").header("origin", "https://shop.example");
    Reply::of(page.bearer_auth("t1")).await.refusal(403);
}
