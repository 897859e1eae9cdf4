//! `lockgate run`, `apply`, `status` and `tail`, as typed.

mod connector_files;
mod first_steps;
mod tutorial;

use std::fs;

use lockgate_tests::{Database, LogKind, Process, Worker, eventually, free_port, lockgate, run, scratch_folder};
use serde_json::{Value, json};

use crate::rest::shop;

const SCHEMA: &str = r#"{"type": "record", "name": "Item", "fields": [
    {"name": "id", "type": "long"}, {"name": "label", "type": ["null", "string"], "default": null}]}"#;

fn contract(shop: &Database) -> String {
    let from = shop.topic("items");
    format!(
        "name: items\nversion: 1\nfrom: {from}\nkey: [id]\nschema: items.avsc\nchains:\n  - steps:\n      - rename: {{name: label}}\n"
    )
}

fn write_project(worker: &Worker, shop: &Database, copy: &Database) {
    worker.write_file("project/contracts/items.avsc", SCHEMA);
    worker.write_file("project/contracts/items.yaml", &contract(shop));
    let source = json!({"name": "source", "config": shop.source_config(json!({"contracts": "items"}))});
    worker.write_file("project/source.json", &source.to_string());
    worker.write_file(
        "project/a-sink.json",
        &copy.bare_sink_config(json!({"name": "sink", "contracts": "items@1"})).to_string(),
    );
    worker.write_file("project/README.md", "Not for Lockgate.");
}

#[tokio::test]
async fn apply_status_and_tail_show_a_whole_pipeline() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    write_project(&worker, &shop, &copy);
    let applied = worker.cli(&["apply", "project", "project/source.json"]).await.success();
    assert_eq!(applied, "contract items@1 created\nconnector sink created\nconnector source created\n");
    worker.eventually("the copy", async || copy.count("items_v1").await == 1).await;
    assert_eq!(worker.cli(&["apply", "project"]).await.success(), applied.replace("created", "unchanged"));

    let status = worker.cli(&["status"]).await.success();
    let rows: Vec<Vec<&str>> = status.lines().map(|line| line.split_whitespace().collect()).collect();
    let source = rows.iter().find(|row| row.starts_with(&["source", "source", "RUNNING", "1", "0"]));
    assert_eq!(source.and_then(|row| row.last()), Some(&worker.id()), "{status}");
    assert!(rows.iter().any(|row| row.starts_with(&["items@1", "items.v1", "active", "source"])), "{status}");
    assert_eq!(worker.cli(&["status", "--json"]).await.json_lines()[0]["contracts"][0]["name"], "items");

    let record = worker.tail("items.v1").await.remove(0);
    assert_eq!(
        json!([record["topic"], record["partition"], record["offset"], record["key"], record["value"]]),
        json!(["items.v1", 0, 0, {"id": 1}, {"id": 1, "label": "anchor"}])
    );
    assert!(record["headers"]["lockgate.position"].is_string());
    assert_eq!(worker.cli(&["tail", "items.v1", "--to-end"]).await.success(), "");
    assert!(worker.cli(&["tail", "items.v2"]).await.stderr.contains("did you mean items.v1?"));

    let (mut follow, printed) = (lockgate(), worker.folder().join("followed"));
    follow.args(["tail", "items.v1", "--from-start", "--url", worker.url()]);
    let follower = Process::spawn("tail", follow, &printed, libc::SIGKILL);
    eventually("the old record", async || follower.log().contains("anchor")).await;
    shop.execute("insert into items values (2, 'buoy')").await;
    eventually("the new record", async || follower.log().contains("buoy")).await;

    shop.execute("alter table items drop name; insert into items values (3)").await;
    worker.wait_for_failure("source").await;
    let status = worker.cli(&["status"]).await;
    assert!(!status.status.success() && status.stdout.contains("source stopped: "), "{status:?}");
}

#[tokio::test]
async fn apply_changes_nothing_unless_everything_passes() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    for (file, content, expected) in [
        ("contracts/items.yaml", contract(&shop).replace("{name:", "{nmae:"), "nmae"),
        ("contracts/items.yaml", contract(&shop).replace("chains", "chain"), "items.yaml"),
        ("contracts/items.yaml", contract(&shop).replace("items.avsc", "gone.avsc"), "gone.avsc"),
        ("contracts/items.yaml", contract(&shop).replace("key: [id]", "key: [id"), "items.yaml"),
        ("contracts/items.yaml", contract(&shop).replace(".public.items", ".public.item"), "did you mean"),
        ("source.json", r#"{"name": "source", "config": {"#.to_owned(), "source.json"),
        ("source.json", r#"{"name": "source"}"#.to_owned(), "neither a connector"),
        ("a-sink.json", copy.bare_sink_config(json!({"name": "sink", "contracts": "items@2"})).to_string(), "items@2"),
    ] {
        write_project(&worker, &shop, &copy);
        worker.write_file(&format!("project/{file}"), &content);
        let output = worker.cli(&["apply", "project"]).await;
        assert!(!output.status.success() && output.stderr.contains(expected), "{expected}: {output:?}");
        for path in ["/connectors", "/contracts", "/subjects"] {
            assert_eq!(worker.get(path).await.expect(200), json!([]));
        }
    }
}

#[tokio::test]
async fn files_as_windows_saves_them_mean_the_same() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    write_project(&worker, &shop, &copy);
    worker.cli(&["apply", "project"]).await.success();
    let utf8 = |text: String| text.into_bytes();
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [utf8, utf16] {
        write_project(&worker, &shop, &copy);
        for file in ["contracts/items.avsc", "contracts/items.yaml", "source.json"] {
            let path = worker.folder().join("project").join(file);
            let text = fs::read_to_string(&path).unwrap().replace('\n', "\r\n").replace("version: 1", "version: '1'");
            fs::write(&path, encode(format!("\u{feff}\r\n{text}\r\n\r\n"))).unwrap();
        }
        let outcomes = worker.cli(&["apply", "project", "--json"]).await.json_lines().remove(0);
        let effects: Vec<&Value> = outcomes.as_array().unwrap().iter().map(|outcome| &outcome["effect"]).collect();
        assert_eq!(effects, ["unchanged"; 3]);
    }
}

#[tokio::test]
async fn a_connectors_values_in_yaml_stay_as_typed() {
    let (copy, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let config = copy.sink_config(json!({"name": "sink", "topics": "none"}));
    let lines: String =
        config.as_object().unwrap().iter().map(|(option, value)| format!("{option}: {value}\n")).collect();
    worker.write_file("sink.yaml", &format!("{lines}team: 007\ncountry: no\ndesk: 1_2\n"));
    worker.cli(&["apply", "sink.yaml"]).await.success();
    let stored = worker.get("/connectors/sink/config").await.expect(200);
    assert_eq!([&stored["team"], &stored["country"], &stored["desk"]], ["007", "no", "1_2"]);
    worker.write_file("sink.yaml", &format!("{lines}release: 1.10\n"));
    assert!(worker.cli(&["apply", "sink.yaml"]).await.stderr.contains("release: must be text in quotes"));
}

#[tokio::test]
async fn run_names_what_is_wrong_with_its_settings() {
    let folder = scratch_folder();
    fs::write(folder.path().join("worker.properties"), "\u{feff}bootstrap.server = a\r\ntask.buffer.bytes=1\r\n")
        .unwrap();
    let mut command = lockgate();
    command.current_dir(folder.path()).args(["run", "worker.properties"]);
    let error = run(command).await.stderr;
    assert!(error.contains("did you mean bootstrap.servers?") && error.contains("task.buffer.bytes: \"1\""), "{error}");

    let worker = Worker::start(LogKind::Embedded).await;
    let mut second = lockgate();
    second.current_dir(worker.folder()).args(["run", "--data-dir", "data", "--listen", "127.0.0.1:0"]);
    let output = run(second).await;
    assert!(!output.status.success() && output.stderr.contains("another worker"), "{output:?}");
}

#[tokio::test]
async fn a_client_says_when_no_worker_answers() {
    let mut command = lockgate();
    command.args(["status", "--url", &format!("127.0.0.1:{}", free_port())]);
    let output = run(command).await;
    assert!(!output.status.success() && output.stderr.contains("start one with `lockgate run`"), "{output:?}");
}
