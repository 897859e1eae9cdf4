//! Debezium on Kafka Connect, exactly once, with Confluent's Avro converter.

use std::process::Command;

use lockgate_tests::{Kafka, LogKind, Process, Rest, Worker, class_path, eventually, free_port, scratch_folder};
use serde_json::json;
use tempfile::TempDir;

use crate::runs::{Phase, raw_topic};
use crate::timing::{Subject, Timing, delete_topics};
use crate::workload::Workload;

const JVM: &[&str] = &["-Xmx2g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];

pub struct Connect {
    process: Process,
    rest: Rest,
    kafka: Kafka,
    options: Vec<(String, String)>,
    _registry: Worker,
    _folder: TempDir,
}

impl Connect {
    pub async fn start(kafka: &Kafka, options: &[(String, String)]) -> Self {
        let (registry, folder, port) = (Worker::start(LogKind::Embedded).await, scratch_folder(), free_port());
        let mut properties = format!(
            "bootstrap.servers={}\ngroup.id=connect\nlisteners=http://127.0.0.1:{port}\n\
             exactly.once.source.support=enabled\nplugin.discovery=service_load\n",
            kafka.bootstrap_servers()
        );
        for store in ["config", "offset", "status"] {
            properties += &format!("{store}.storage.topic=connect-{store}\n{store}.storage.replication.factor=1\n");
        }
        properties += "offset.storage.partitions=1\nstatus.storage.partitions=1\n";
        for side in ["key", "value"] {
            properties += &format!("{side}.converter=io.confluent.connect.avro.AvroConverter\n");
            properties += &format!("{side}.converter.schema.registry.url={}\n", registry.url());
        }
        std::fs::write(folder.path().join("connect.properties"), properties).expect("the properties");
        let mut java = Command::new("java");
        java.current_dir(folder.path()).args(JVM).arg(format!("-Djava.io.tmpdir={}", folder.path().display()));
        java.args(["-cp", &class_path(&["connect", "debezium-postgres", "avro-converter"])]);
        java.args(["org.apache.kafka.connect.cli.ConnectDistributed", "connect.properties"]);
        let process = Process::spawn("Kafka Connect", java, &folder.path().join("log"), libc::SIGKILL);
        let rest = Rest::new(format!("http://127.0.0.1:{port}"));
        eventually("Kafka Connect to start", async || {
            process.assert_running();
            rest.request(reqwest::Method::GET, "/health").send().await.is_ok_and(|reply| reply.status() == 200)
        })
        .await;
        Self { process, rest, kafka: kafka.clone(), options: options.to_vec(), _registry: registry, _folder: folder }
    }

    pub async fn run(&self, orders: &Workload, phase: Phase) -> Timing {
        let run = orders.new_run(phase).await;
        let topics = [raw_topic(&run)];
        self.kafka.create_topic(&topics[0], 1, &[]).await;
        let tuning = json!({
            "exactly.once.support": "required",
            "transaction.boundary": "interval",
            "transaction.boundary.interval.ms": "500",
            "extended.headers.enabled": "false",
            "max.batch.size": "8192",
            "max.queue.size": "32768",
            "poll.interval.ms": "10",
            "snapshot.fetch.size": "10240",
            "producer.override.compression.type": "lz4",
            "producer.override.batch.size": "524288",
            "producer.override.linger.ms": "50",
        });
        self.rest.create(&run, orders.source_config(&run, phase, tuning, &self.options)).await;
        let subject = Subject { rest: &self.rest, process: &self.process };
        let timing = subject.time_topics(&self.kafka, &topics, orders.rows).await;
        self.rest.delete(&format!("/connectors/{run}")).await.success();
        orders.end_run(&run).await;
        delete_topics(&self.kafka, &topics).await;
        timing
    }
}
