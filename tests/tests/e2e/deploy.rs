//! Three workers with the settings of the files in `deploy/`, as processes on loopback.

use std::fs;

use lockgate_tests::{Kafka, LogKind, Reply, Worker, WorkerOptions, eventually, repository};
use reqwest::Method;
use serde_json::Value;

const TOKEN: &str = "a-token-for-every-worker";

fn documents(file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(repository().join("deploy").join(file)).unwrap()).unwrap()
}

#[tokio::test]
async fn the_kubernetes_settings_make_a_cluster_that_passes_its_probes() {
    let documents = documents("kubernetes.yaml");
    let of_kind = |kind| documents.iter().find(|document| document["kind"] == kind).unwrap();
    let (settings, deployment) = (&of_kind("ConfigMap")["data"]["worker.properties"], &of_kind("Deployment")["spec"]);
    let container = &deployment["template"]["spec"]["containers"][0];
    let properties: Vec<_> = settings.as_str().unwrap().lines().map(|line| line.split_once('=').unwrap()).collect();
    let env = container["env"].as_array().unwrap().iter().map(|variable| {
        let supplied = if variable["valueFrom"]["fieldRef"].is_object() { "127.0.0.1" } else { TOKEN };
        (variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap_or(supplied))
    });
    let options = WorkerOptions { properties: &properties, env: &env.collect::<Vec<_>>(), ..WorkerOptions::default() };
    let first = Worker::start_with(LogKind::Kafka, options).await;
    let others = tokio::join!(first.another(), first.another());

    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        others.0.get(container[probe]["httpGet"]["path"].as_str().unwrap()).await.expect(200);
    }
    first.get("/cluster").await.expect(401);
    let has_all = async || {
        let cluster = Reply::of(others.1.request(Method::GET, "/cluster").bearer_auth(TOKEN)).await.expect(200);
        deployment["replicas"] == cluster["workers"].as_array().unwrap().len()
    };
    eventually("every replica", has_all).await;
}

#[tokio::test]
async fn the_compose_command_starts_a_worker() {
    let (compose, kafka) = (documents("compose.yaml").remove(0), Kafka::shared().await);
    let (folder, address) = (lockgate_tests::scratch_folder(), format!("127.0.0.1:{}", lockgate_tests::free_port()));
    let group = lockgate_tests::unique("compose");
    let on_loopback = compose["services"]["worker-2"]["command"].as_array().unwrap().iter().map(|argument| {
        match argument.as_str().unwrap() {
            "0.0.0.0:8083" => &address,
            "kafka:9092" => kafka.bootstrap_servers(),
            "lockgate" => &group,
            other => other,
        }
    });
    let mut command = lockgate_tests::lockgate();
    command.args(on_loopback).env("LOCKGATE_TOKEN", TOKEN);
    let worker = lockgate_tests::Process::spawn("the worker", command, &folder.path().join("log"), libc::SIGKILL);
    let is_ready = async || {
        worker.assert_running();
        worker.log().contains(&format!("listening on http://{address}"))
    };
    eventually("the worker", is_ready).await;
}
