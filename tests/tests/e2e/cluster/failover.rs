use lockgate_tests::{
    Database, Failpoints, LogKind, MongoDatabase, Trip, Worker, WorkerOptions, eventually, same_documents, same_table,
};
use mongodb::bson::doc;
use serde_json::json;

use super::{cluster, record, spread_over};
use crate::rest::shop;

/// Shops, each with a source and with a sink into its copy.
struct Pipelines(Vec<(Database, Database)>, u32);

impl Pipelines {
    async fn start(worker: &Worker, count: usize) -> Self {
        let mut pairs = Vec::new();
        for n in 0..count {
            let (shop, copy) = (shop().await, Database::new().await);
            worker.create(&format!("source{n}"), shop.source_config(json!({}))).await;
            worker.create(&format!("sink{n}"), copy.sink_config(json!({"topics": shop.topic("items")}))).await;
            pairs.push((shop, copy));
        }
        // From here on every row is streamed, and so comes exactly once.
        for (shop, _) in &pairs {
            worker.wait_for_records(&shop.topic("items"), 1).await;
        }
        Self(pairs, 1)
    }

    async fn flow(&mut self, worker: &Worker) {
        self.1 += 1;
        for (shop, _) in &self.0 {
            shop.execute(&format!("insert into items values ({}, 'buoy')", self.1)).await;
        }
        for (shop, copy) in &self.0 {
            worker.eventually("the copy", async || same_table(shop, copy, "items").await).await;
            assert_eq!(worker.tail(&shop.topic("items")).await.len(), self.1 as usize);
        }
    }
}

#[tokio::test]
async fn a_join_and_a_leave_stop_only_the_tasks_that_move() {
    let [first, second] = cluster(WorkerOptions::default()).await;
    let mut pipelines = Pipelines::start(&second, 3).await;
    pipelines.flow(&first).await;
    // A task that is started again counts from zero.
    let before = eventually("the counts", async || {
        let tasks = spread_over(&[&first, &second]).await;
        if tasks.values().all(|task| task["records"] == 2) { Ok(tasks) } else { Err(json!(tasks)) }
    })
    .await;

    let third = first.another().await;
    let joined = spread_over(&[&third, &first, &second]).await;
    let changed = Vec::from_iter(joined.iter().filter(|(name, task)| before[*name] != **task).map(|(_, task)| task));
    assert!(changed.len() == 2 && changed.iter().all(|task| task["worker_id"] == third.id()), "{changed:?}");

    assert!(first.stop().await.success());
    let left = spread_over(&[&second, &third]).await;
    for (name, task) in joined.iter().filter(|(_, task)| task["worker_id"] == second.id()) {
        assert_eq!(left[name], *task);
    }
    pipelines.flow(&third).await;
}

#[tokio::test]
async fn a_rolling_restart_and_a_kill_need_no_operator() {
    let mut workers = cluster::<3>(WorkerOptions::default()).await;
    let mut pipelines = Pipelines::start(&workers[1], 2).await;
    for n in 0..3 {
        assert!(workers[n].stop().await.success());
        workers[(n + 1) % 3].post(&format!("/subjects/during{n}/versions"), record(json!([]))).await.expect(200);
        workers[n].restart().await;
        pipelines.flow(&workers[n]).await;
    }
    let leader = workers[0].get("/cluster").await.body["leader"].clone();
    let (killed, left): (Vec<&Worker>, Vec<&Worker>) = workers.iter().partition(|worker| leader == worker.id());
    killed[0].kill().await;
    // It waits for the election.
    left[0].post("/subjects/afterwards/versions", record(json!([]))).await.expect(200);
    spread_over(&left).await;
    pipelines.flow(left[1]).await;
    assert_eq!(left[1].get("/subjects").await.expect(200).as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn a_frozen_leader_comes_back_to_the_present() {
    let [leader, other] = cluster(WorkerOptions::default()).await;
    let mut pipelines = Pipelines::start(&leader, 2).await;
    spread_over(&[&leader, &other]).await;
    leader.process().signal(libc::SIGSTOP);
    spread_over(&[&other]).await;
    pipelines.flow(&other).await;
    let [one, two] = ["one", "two"].map(|name| record(json!([{"name": name, "type": "int"}])));
    let taken = other.post("/subjects/one/versions", one).await.expect(200)["id"].clone();

    let thaw = async {
        // Both requests are then waiting in its socket.
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        leader.process().signal(libc::SIGCONT);
    };
    let (read, written, ()) =
        tokio::join!(leader.get("/subjects/one/versions"), leader.post("/subjects/two/versions", two), thaw);
    assert_eq!(read.expect(200), json!([1]));
    assert_ne!(written.expect(200)["id"], taken);
    spread_over(&[&leader, &other]).await;
    pipelines.flow(&leader).await;
}

#[tokio::test]
async fn a_late_write_to_mongodb_is_mended() {
    let (points, shop, copy) = (Failpoints::new(), MongoDatabase::new().await, MongoDatabase::new().await);
    let [first, second] = cluster(WorkerOptions { env: &[points.env()], ..Default::default() }).await;
    let set = async |n: i32| {
        shop.documents("items").replace_one(doc! {"_id": 1}, doc! {"n": n}).upsert(true).await.unwrap();
    };
    let is_copied = async || same_documents(&shop, "items", &copy, "items").await;
    set(1).await;
    first.create("source", shop.debezium_config(json!({}))).await;
    let handler = "com.mongodb.kafka.connect.sink.cdc.debezium.mongodb.ChangeStreamHandler";
    let sink = json!({"topics": shop.topic("items"), "collection": "items", "change.data.capture.handler": handler});
    first.create("sink", copy.sink_config(sink)).await;
    eventually("the copy", is_copied).await;

    points.arm("sink.send.before", Trip::Freeze, 1);
    set(2).await;
    let frozen = points.wait_for("sink.send.before").await;
    let (frozen, other) = if frozen == first.process().id() { (&first, &second) } else { (&second, &first) };
    spread_over(&[other]).await;
    set(3).await;
    eventually("the successor's copy", is_copied).await;

    frozen.process().signal(libc::SIGCONT);
    eventually("the worker to notice", async || frozen.log().contains("having it go back")).await;
    spread_over(&[frozen, other]).await;
    eventually("the copy to be mended", is_copied).await;
}

#[tokio::test]
async fn of_two_workers_with_one_address_the_older_ends() {
    let properties = [("rest.advertised.port", "1")];
    let older =
        Worker::start_with(LogKind::Kafka, WorkerOptions { properties: &properties, ..Default::default() }).await;
    let newer = older.another().await;
    assert!(!older.process().wait().await.success());
    assert!(older.log().contains("rest.advertised.host.name"), "{}", older.log());
    eventually("a write", async || newer.post("/subjects/a/versions", record(json!([]))).await.status == 200).await;
}
