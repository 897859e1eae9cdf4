//! Kafka Connect itself, to run the Java connectors beside ours.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::tools::cache;
use crate::{Kafka, Process, Rest, class_path, eventually, free_port, scratch_folder, unique};

pub const WITHOUT_MONGO_KAFKA: &str =
    "mongo-kafka was not run: Maven could not fetch it, and LOCKGATE_MONGO_KAFKA names no folder with its jars.";

/// A Java connector. Each gets a worker of its own, with all its jars on the class path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Original {
    DebeziumPostgres,
    DebeziumMongo,
    MongoKafka,
    MirrorMaker,
    /// Connect's own file source and sink.
    FileStream,
}

impl Original {
    pub fn is_available(self) -> bool {
        self != Self::MongoKafka || mongo_kafka_jars().is_some()
    }

    fn class_path(self) -> String {
        match self {
            Self::DebeziumPostgres => class_path(&["connect", "debezium-postgres"]),
            Self::DebeziumMongo => class_path(&["connect-4.3", "debezium-mongodb"]),
            Self::MirrorMaker => class_path(&["mirror"]),
            Self::FileStream => class_path(&["connect-4.3", "connect-file"]),
            Self::MongoKafka => {
                format!("{}:{}/*", class_path(&["connect"]), mongo_kafka_jars().expect(WITHOUT_MONGO_KAFKA).display())
            }
        }
    }
}

fn mongo_kafka_jars() -> Option<PathBuf> {
    match env::var_os("LOCKGATE_MONGO_KAFKA").filter(|folder| !folder.is_empty()) {
        Some(given) => Some(fs::canonicalize(given).expect("LOCKGATE_MONGO_KAFKA names a folder")),
        None => Some(cache().join("mongo-kafka")).filter(|folder| folder.with_extension("stamp").exists()),
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ConnectOptions<'a> {
    /// Adds Confluent's Avro converter.
    pub avro: bool,
    pub jvm: &'a [&'a str],
    /// For the worker, over the defaults.
    pub properties: &'a [(&'a str, &'a str)],
}

/// One distributed worker, whose sources write in transactions. It has the methods of [`Rest`] too.
pub struct KafkaConnect {
    process: Process,
    rest: Rest,
    _folder: TempDir,
}

impl KafkaConnect {
    pub async fn start(kafka: &Kafka, original: Original, options: ConnectOptions<'_>) -> Self {
        let (folder, port, group) = (scratch_folder(), free_port(), unique("connect"));
        let mut properties = format!(
            "bootstrap.servers={}\ngroup.id={group}\nlisteners=http://127.0.0.1:{port}\n\
             exactly.once.source.support=enabled\nconsumer.isolation.level=read_committed\n\
             plugin.discovery=service_load\noffset.storage.partitions=1\nstatus.storage.partitions=1\n\
             key.converter=org.apache.kafka.connect.json.JsonConverter\n\
             value.converter=org.apache.kafka.connect.json.JsonConverter\n",
            kafka.bootstrap_servers()
        );
        for store in ["config", "offset", "status"] {
            properties += &format!("{store}.storage.topic={group}-{store}\n{store}.storage.replication.factor=1\n");
        }
        properties.extend(options.properties.iter().map(|(name, value)| format!("{name}={value}\n")));
        fs::write(folder.path().join("connect.properties"), properties).expect("the properties");

        let mut java = Command::new("java");
        java.current_dir(folder.path()).args(options.jvm).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        java.arg(format!("-Djava.io.tmpdir={}", folder.path().display()));
        let converter = options.avro.then(|| format!(":{}", class_path(&["avro-converter"])));
        java.args(["-cp", &(original.class_path() + &converter.unwrap_or_default())]);
        java.args(["org.apache.kafka.connect.cli.ConnectDistributed", "connect.properties"]);
        let process = Process::spawn("Kafka Connect", java, &folder.path().join("log"), libc::SIGKILL);
        let rest = Rest::new(format!("http://127.0.0.1:{port}"));
        eventually("Kafka Connect to start", async || {
            process.assert_running();
            rest.request(reqwest::Method::GET, "/health").send().await.is_ok_and(|reply| reply.status() == 200)
        })
        .await;
        Self { process, rest, _folder: folder }
    }

    pub fn process(&self) -> &Process {
        &self.process
    }
}

impl Deref for KafkaConnect {
    type Target = Rest;

    fn deref(&self) -> &Rest {
        &self.rest
    }
}
