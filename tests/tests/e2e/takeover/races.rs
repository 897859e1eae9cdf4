//! What a real Kafka Connect does not do on request, so a stand-in with one sink does it.

use lockgate_tests::{Database, LogKind, Output, Worker};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{import, state};

const OFFSETS: &str = "/connectors/sink/offsets";

struct Scene {
    worker: Worker,
    config: Value,
    topic: String,
    _databases: [Database; 2],
}

impl Scene {
    async fn new() -> Self {
        let (shop, copy, worker) =
            (Database::new().await, Database::new().await, Worker::start(LogKind::Embedded).await);
        let topic = shop.topic("items");
        shop.execute("create table items (id int primary key); insert into items values (1), (2)").await;
        worker.create("source", shop.source_config(json!({}))).await;
        worker.wait_for_records(&topic, 2).await;
        Self { worker, config: copy.sink_config(json!({"topics": topic})), topic, _databases: [shop, copy] }
    }

    fn at(&self, offset: i64) -> Value {
        let partition = json!({"kafka_partition": 0, "kafka_topic": self.topic});
        json!({"offsets": [{"partition": partition, "offset": {"kafka_offset": offset}}]})
    }

    /// Gives the state in which the sink is left there.
    async fn move_from(&self, mut state: &'static str, mut offsets: impl AsyncFnMut() -> Value) -> (Output, &str) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let cluster = self.worker.get("/").await.expect(200)["kafka_cluster_id"].take();
        let serve = async {
            loop {
                let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
                let request = lines.next_line().await.unwrap().unwrap();
                while lines.next_line().await.unwrap().is_some_and(|header| !header.is_empty()) {}
                let body = match request.split(' ').nth(1).unwrap() {
                    "/" => json!({"version": "4.0.0", "kafka_cluster_id": cluster}),
                    "/connectors" => json!(["sink"]),
                    "/connectors/sink" => json!({"config": self.config, "type": "sink"}),
                    "/connectors/sink/status" => json!({"connector": {"state": state}, "tasks": []}),
                    OFFSETS => offsets().await,
                    change => {
                        state = if change.ends_with("/stop") { "STOPPED" } else { "RUNNING" };
                        Value::Null
                    }
                };
                let answer = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
                lines.get_mut().write_all(answer.as_bytes()).await.unwrap();
            }
        };
        let arguments = ["--move"];
        let output = tokio::select! {
            output = import(&self.worker, &address, &arguments) => output,
            never = serve => never,
        };
        (output, state)
    }
}

#[tokio::test]
async fn a_namesake_without_offsets_has_not_moved() {
    let scene = Scene::new().await;
    let sink = json!({"name": "sink", "config": scene.config, "initial_state": "STOPPED"});
    scene.worker.post("/connectors", sink).await.expect(201);
    let (refused, _) = scene.move_from("STOPPED", async || scene.at(1)).await;
    assert!(!refused.status.success() && refused.stdout.contains("here without any"), "{refused:?}");
    assert!(scene.move_from("STOPPED", async || json!({"offsets": []})).await.0.success().contains("already moved"));
    scene.worker.patch(OFFSETS, scene.at(1)).await.expect(200);
    assert!(scene.move_from("STOPPED", async || scene.at(1)).await.0.success().contains("already moved"));
}

#[tokio::test]
async fn a_sink_stays_stopped_until_it_has_a_late_commit() {
    let (scene, mut asked) = (Scene::new().await, 0);
    let group = async || {
        for verb in ["resume", "pause"] {
            let refusal = scene.worker.put(&format!("/connectors/sink/{verb}"), Value::Null).await.refusal(400);
            assert!(refusal.contains("lockgate.import.unfinished"), "{refusal}");
        }
        asked += 1;
        // The group is shared, so what is set here replaces the late commit.
        let set_here = scene.worker.get(OFFSETS).await.expect(200);
        if set_here["offsets"] == json!([]) { scene.at(asked.min(2)) } else { set_here }
    };
    scene.move_from("PAUSED", group).await.0.success();
    assert_eq!(scene.worker.get(OFFSETS).await.expect(200), scene.at(2));
}

#[tokio::test]
async fn a_failed_move_is_undone_unless_another_has_finished_it() {
    let scene = Scene::new().await;
    assert_eq!(scene.move_from("RUNNING", async || scene.at(99)).await.1, "RUNNING");
    assert_eq!(state(&scene.worker, "sink").await, "absent");

    let finish_and_fail = async || {
        scene.worker.patch("/connectors/sink/config", json!({"lockgate.import.unfinished": null})).await.expect(200);
        scene.worker.resume_connector("sink").await;
        Value::Null
    };
    let (output, there) = scene.move_from("RUNNING", finish_and_fail).await;
    assert!(!output.status.success() && there == "STOPPED", "{output:?}");
    scene.worker.wait_for_task("sink", "RUNNING").await;
}
