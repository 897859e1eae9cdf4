use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::process::read_text;
use crate::tools::{installed, worker_command};
use crate::{
    Database, Kafka, Output, Process, Rest, eventually, free_port, lockgate_binary, run, scratch_folder, unique,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogKind {
    Embedded,
    Kafka,
}

#[derive(Clone, Copy, Default)]
pub struct WorkerOptions<'a> {
    /// For `worker.properties`. With any `listeners.https.*`, the worker speaks HTTPS.
    pub properties: &'a [(&'a str, &'a str)],
    pub env: &'a [(&'a str, &'a str)],
    /// With `LogKind::Kafka`, in place of the shared broker.
    pub broker: Option<&'a Kafka>,
}

/// A `lockgate run` with state of its own. It has the methods of [`Rest`] too.
pub struct Worker {
    process: Process,
    rest: Rest,
    launch: Launch,
}

struct Launch {
    binary: PathBuf,
    arguments: Vec<String>,
    env: Vec<(String, String)>,
    folder: TempDir,
}

impl Launch {
    async fn start(&self) -> Process {
        let (stdout, log) = (self.folder.path().join("stdout"), self.folder.path().join("log"));
        fs::write(&stdout, "").expect("an empty file");
        let mut command = worker_command(&self.binary);
        command.current_dir(self.folder.path()).args(&self.arguments).envs(self.env.clone());
        let process = Process::spawn_with_stdout("the worker", command, &stdout, &log, libc::SIGKILL);
        eventually("the worker to listen", async || {
            process.assert_running();
            read_text(&stdout).contains("listening on ")
        })
        .await;
        process
    }
}

impl Worker {
    pub async fn start(log: LogKind) -> Worker {
        Worker::start_with(log, WorkerOptions::default()).await
    }

    pub async fn start_with(log: LogKind, options: WorkerOptions<'_>) -> Worker {
        Worker::start_binary(&lockgate_binary(), log, options).await
    }

    /// For a worker that was built with other plugins.
    pub async fn start_binary(binary: &Path, log: LogKind, options: WorkerOptions<'_>) -> Worker {
        let folder = scratch_folder();
        let line = |(name, value): &(&str, &str)| format!("{name}={}\n", value.replace('\\', r"\\"));
        let properties: String = options.properties.iter().map(line).collect();
        fs::write(folder.path().join("worker.properties"), properties).expect("the properties");

        let has_tls = options.properties.iter().any(|(name, _)| name.starts_with("listeners.https."));
        let url = format!("{}://127.0.0.1:{}", if has_tls { "https" } else { "http" }, free_port());
        let mut arguments = ["run", "worker.properties", "--listen", &url].map(String::from).to_vec();
        match log {
            LogKind::Embedded => arguments.extend(["--data-dir", "data"].map(String::from)),
            LogKind::Kafka => {
                let broker = match options.broker {
                    Some(broker) => broker.clone(),
                    None => Kafka::shared().await,
                };
                let flags = ["--bootstrap-servers", broker.bootstrap_servers(), "--group-id", &unique("workers")];
                arguments.extend(flags.map(String::from));
            }
        }
        let env = options.env.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let launch = Launch { binary: binary.to_owned(), arguments, env, folder };
        Worker { process: launch.start().await, rest: Rest::of_lockgate(url), launch }
    }

    /// A further member of this worker's cluster, with the same properties.
    pub async fn another(&self) -> Worker {
        let (folder, address) = (scratch_folder(), format!("127.0.0.1:{}", free_port()));
        fs::copy(self.folder().join("worker.properties"), folder.path().join("worker.properties")).expect("a copy");
        let own = |text: &str| text.replace(self.id(), &address);
        let arguments = self.launch.arguments.iter().map(|argument| own(argument)).collect();
        let launch = Launch { binary: self.launch.binary.clone(), arguments, env: self.launch.env.clone(), folder };
        Worker { process: launch.start().await, rest: Rest::of_lockgate(own(self.url())), launch }
    }

    /// Its `worker_id`.
    pub fn id(&self) -> &str {
        self.url().rsplit('/').next().expect("an address")
    }

    /// That of its cluster, on Kafka.
    pub fn group_id(&self) -> Option<&str> {
        self.launch.arguments.iter().skip_while(|argument| *argument != "--group-id").nth(1).map(String::as_str)
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        self.process.stop(libc::SIGKILL).await;
    }

    /// An orderly shutdown, by SIGTERM.
    pub async fn stop(&self) -> ExitStatus {
        self.process.stop(libc::SIGTERM).await
    }

    /// Starts it again on the same port and state, after a `kill -9` if it still runs.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.process = self.launch.start().await;
    }

    /// For signals, CPU time and peak memory.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// All that it has logged, in earlier runs too.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Where the worker and its commands run. The embedded log is in `data` there.
    pub fn folder(&self) -> &Path {
        self.launch.folder.path()
    }

    /// Writes a file under [`Worker::folder`], and returns its path.
    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().expect("a file name")).expect("a folder");
        fs::write(&path, text).expect("a file");
        path
    }

    /// Runs a client command such as `["status", "--json"]` against this worker.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        let mut command = worker_command(&self.launch.binary);
        command.current_dir(self.folder()).env("LOCKGATE_URL", self.url()).args(arguments);
        run(command).await
    }

    /// Runs a line of Bash in its folder, with its `lockgate` and the harness's `psql` on the path.
    pub async fn shell(&self, line: &str) -> Output {
        let own = [self.launch.binary.parent().expect("a folder").to_owned(), installed("postgres/bin")];
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&path))).expect("plain folders");
        let mut command = worker_command(Path::new("bash"));
        command.current_dir(self.folder()).env("LOCKGATE_URL", self.url()).env("PATH", path).args(["-c", line]);
        run(command).await
    }

    /// A source's offset as it is stored, and not in the original's shape. Null if it has none.
    pub async fn own_offset(&self, source: &str) -> Value {
        let shown = self.get(&format!("/connectors/{source}/offsets")).await.expect(200);
        serde_json::from_str(shown["offsets"][0]["offset"]["lockgate"].as_str().unwrap_or("null")).expect("JSON text")
    }

    /// All of a topic, as `lockgate tail` prints it: `{topic, partition, offset, key, value, headers}`.
    pub async fn tail(&self, topic: &str) -> Vec<Value> {
        self.try_tail(topic).await.unwrap_or_else(|error| panic!("cannot tail {topic}: {error}"))
    }

    pub async fn try_tail(&self, topic: &str) -> Result<Vec<Value>, String> {
        let output = self.cli(&["tail", topic, "--from-start", "--to-end"]).await;
        if output.status.success() { Ok(output.json_lines()) } else { Err(output.stderr) }
    }

    /// Waits until a topic has at least `count` records, and returns all that it has. No task may fail meanwhile.
    pub async fn wait_for_records(&self, topic: &str, count: usize) -> Vec<Value> {
        self.eventually(&format!("{count} records in {topic}"), async || {
            let records = self.try_tail(topic).await?;
            if records.len() >= count { Ok(records) } else { Err(format!("it has {}", records.len())) }
        })
        .await
    }

    /// Waits until the database's slot is confirmed past all that has been written.
    pub async fn wait_for_slot(&self, db: &Database) {
        let end = db.value("select pg_current_wal_flush_lsn()").await;
        let confirmed =
            format!("pg_replication_slots where slot_name = '{}' and confirmed_flush_lsn >= '{end}'", db.name());
        self.eventually("the slot to catch up", async || db.count(&confirmed).await == 1).await;
    }
}

impl Deref for Worker {
    type Target = Rest;

    fn deref(&self) -> &Rest {
        &self.rest
    }
}
