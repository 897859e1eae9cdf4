//! Connectors in the forms in which people keep them.

use lockgate_tests::{Database, LogKind, Worker, amend};
use serde_json::{Value, json};

fn lines(config: &Value, line: impl Fn(&str, &str) -> String) -> String {
    config.as_object().unwrap().iter().map(|(option, value)| line(option, value.as_str().unwrap())).collect()
}

#[tokio::test]
async fn every_form_gives_the_same_connector() {
    let (copy, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let config = copy.sink_config(json!({"topics.regex": r"shop\..*", "tasks.max": "2"}));
    let in_spec = amend(config.clone(), json!({"connector.class": null, "tasks.max": null}));
    let strimzi = |name: &str, state: &str| {
        format!(
            "---\napiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaConnector\nmetadata:\n  name: {name}\nspec:\n  \
             class: {}\n  tasksMax: 2\n  autoRestart: {{enabled: true}}\n  {state}\n  config:\n{}",
            config["connector.class"],
            lines(&in_spec, |option, value| format!("    {option}: {value}\n"))
        )
    };
    let properties = lines(&config, |option, value| format!("{option} = {}\r\n", value.replace('\\', r"\\")));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n";
    for (file, text) in [
        ("wrapped.json", json!([{"name": "a", "config": config}]).to_string()),
        ("b.json", config.to_string()),
        ("sink.properties", format!("\u{feff}# The copy\r\nname: c\r\n{properties}")),
        ("worker.properties", "bootstrap.servers=kafka:9092\n".to_owned()),
        ("flat.yml", format!("name: d\n{}", lines(&config, |option, value| format!("{option}: {value}\n")))),
        ("strimzi.yaml", format!("{secret}{}{}", strimzi("e", "state: stopped"), strimzi("f", "pause: true"))),
    ] {
        worker.write_file(&format!("connectors/{file}"), &text);
    }
    let checked = worker.cli(&["check", "connectors"]).await.success();
    assert_eq!(worker.get("/connectors").await.expect(200), json!([]), "{checked}");
    worker.cli(&["apply", "connectors"]).await.success();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let expected = amend(config.clone(), json!({"name": name, "connection.password": "********"}));
        assert_eq!(worker.get(&format!("/connectors/{name}/config")).await.expect(200), expected);
    }
    let state = async |name| worker.status(name).await["connector"]["state"].take();
    assert_eq!([state("e").await, state("f").await], ["STOPPED", "PAUSED"]);

    let apply = async |text: String| {
        worker.write_file("one.yaml", &text);
        worker.cli(&["apply", "one.yaml"]).await
    };
    apply(strimzi("e", "state: running")).await.success();
    assert_eq!(state("e").await, "RUNNING");
    assert!(apply(strimzi("e", "stat: paused")).await.stderr.contains("spec.stat is unknown; did you mean state?"));

    let patch = json!({"tasks.max": null, "batch.size": 10});
    let patched = worker.patch("/connectors/a/config", patch).await.expect(200);
    assert_eq!((patched["config"].get("tasks.max"), &patched["config"]["batch.size"]), (None, &json!("10")));
    worker.patch("/connectors/z/config", json!({})).await.refusal(404);
}
