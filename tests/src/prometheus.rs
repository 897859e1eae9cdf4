//! A Prometheus that scrapes workers with the config in `examples/monitoring`.

use std::fs;
use std::process::Command;

use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;

use crate::tools::installed;
use crate::{Process, Reply, Rest, Worker, eventually, free_port, repository, scratch_folder};

pub struct Prometheus {
    _process: Process,
    rest: Rest,
    _folder: TempDir,
}

impl Prometheus {
    pub async fn start(workers: &[&Worker]) -> Prometheus {
        let (folder, address) = (scratch_folder(), format!("127.0.0.1:{}", free_port()));
        let example =
            |name| fs::read_to_string(repository().join("examples/monitoring").join(name)).expect("an example");
        let targets: Vec<_> = workers.iter().map(|worker| worker.id()).collect();
        let config = example("prometheus.yaml").replace("15s", "2s").replace("127.0.0.1:8083", &targets.join("\", \""));
        fs::write(folder.path().join("prometheus.yml"), config).expect("room on the disk");
        fs::write(folder.path().join("alerts.yaml"), example("alerts.yaml")).expect("room on the disk");
        let mut command = Command::new(installed("prometheus/bin/prometheus"));
        command.current_dir(folder.path()).arg(format!("--web.listen-address={address}"));
        let process = Process::spawn("Prometheus", command, &folder.path().join("log"), libc::SIGKILL);
        let rest = Rest::new(format!("http://{address}"));
        let is_ready = async || {
            process.assert_running();
            rest.request(Method::GET, "/-/ready").send().await.is_ok_and(|reply| reply.status().is_success())
        };
        eventually("Prometheus to start", is_ready).await;
        Prometheus { _process: process, rest, _folder: folder }
    }

    /// The series that a query yields now.
    pub async fn query(&self, query: &str) -> Vec<Value> {
        let reply = Reply::of(self.rest.request(Method::GET, "/api/v1/query").query(&[("query", query)])).await;
        reply.expect(200)["data"]["result"].as_array().expect("a vector").clone()
    }

    pub async fn wait_for(&self, query: &str) -> Vec<Value> {
        eventually(query, async || Some(self.query(query).await).filter(|series| !series.is_empty())).await
    }
}
