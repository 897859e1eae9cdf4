//! Many connectors on three workers, beside Kafka Connect: start-up, idle cost, the API and failover.
//!
//! Each connector is a Postgres source with a slot of its own. Both runtimes call a task running
//! before it works, so it counts only once Postgres shows its slot in use.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use lockgate_tests::{
    ConnectOptions, Database, Kafka, KafkaConnect, LogKind, Original, Postgres, PostgresOptions, Process, Reply, Rest,
    Worker, WorkerOptions, eventually, eventually_within, unique,
};
use serde_json::{Value, json};

use crate::report::{percentile, side_by_side};

const WORKERS: usize = 3;
const LIMIT: Duration = Duration::from_secs(600);
const SETTLING: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(10);
const API_CALLS: usize = 21;
const CREATIONS_AT_ONCE: usize = 12;
/// The heap starts small, so that the memory is what the connectors need.
const JVM: &[&str] = &["-Xms256m", "-Xmx2g", "-XX:+UseParallelGC"];
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

#[derive(clap::Parser)]
pub struct Arguments {
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(3..=2000))]
    connectors: u16,
    /// Connect's scheduled.rebalance.max.delay.ms, whose default adds five minutes to each failover
    #[arg(long, default_value_t = 0)]
    rebalance_delay_ms: u32,
    /// Leave Kafka Connect out
    #[arg(long)]
    alone: bool,
}

enum Member {
    Lockgate(Box<Worker>),
    Connect(Box<KafkaConnect>),
}

impl Member {
    fn rest(&self) -> &Rest {
        match self {
            Self::Lockgate(worker) => worker,
            Self::Connect(worker) => worker,
        }
    }

    fn process(&self) -> &Process {
        match self {
            Self::Lockgate(worker) => worker.process(),
            Self::Connect(worker) => worker.process(),
        }
    }
}

struct Run<'a> {
    kafka: &'a Kafka,
    arguments: &'a Arguments,
    database: Database,
    group: String,
    figures: Vec<(&'static str, String)>,
}

pub async fn run(kafka: &Kafka, arguments: Arguments) -> String {
    let count = usize::from(arguments.connectors);
    let mut columns = vec![("Lockgate", Run::new(kafka, &arguments).await.measure(false).await)];
    if !arguments.alone {
        columns.push(("Kafka Connect", Run::new(kafka, &arguments).await.measure(true).await));
    }
    format!(
        "\n{count} idle Postgres sources on {WORKERS} workers. Connect has `scheduled.rebalance.max.delay.ms={}`.\n{}",
        arguments.rebalance_delay_ms,
        side_by_side(&columns)
    )
}

impl<'a> Run<'a> {
    async fn new(kafka: &'a Kafka, arguments: &'a Arguments) -> Self {
        let room = |each: usize| (each * usize::from(arguments.connectors) + 50).to_string();
        let settings =
            [("max_connections", &*room(4)), ("max_wal_senders", &room(2)), ("max_replication_slots", &room(2))];
        let postgres = Postgres::start(PostgresOptions { settings: &settings, ..PostgresOptions::default() }).await;
        let database = postgres.database().await;
        database.execute("create table items (id int primary key); create publication items for table items").await;
        Self { kafka, arguments, database, group: unique("connect"), figures: Vec::new() }
    }

    fn count(&self) -> usize {
        self.arguments.connectors.into()
    }

    fn note(&mut self, what: &'static str, figure: String) {
        eprintln!("{what}: {figure}");
        self.figures.push((what, figure));
    }

    async fn measure(mut self, is_connect: bool) -> Vec<(&'static str, String)> {
        let seconds = |time: Duration| format!("{:.1}", time.as_secs_f64());
        let members = if is_connect { self.start_connect().await } else { self.start_lockgate().await };
        let began = Instant::now();
        self.create_connectors(&members).await;
        self.wait_until_running(&members, &BTreeSet::new(), 0).await;
        self.note("Creating them all, s", seconds(began.elapsed()));
        self.give_each_an_offset().await;
        let time = self.fail_over(&members, libc::SIGTERM).await;
        self.note("Failover after SIGTERM, s", seconds(time));

        // All at once, so that none takes over from another meanwhile.
        join_all(members.iter().map(|member| member.process().stop(libc::SIGTERM))).await;
        eventually("the slots to be free", async || self.senders().await.is_empty()).await;
        let began = Instant::now();
        let members = self.start_again(members).await;
        self.wait_until_running(&members, &BTreeSet::new(), 0).await;
        self.note("Restart of all three, to every task running, s", seconds(began.elapsed()));

        tokio::time::sleep(SETTLING).await;
        let cpu = || members.iter().map(|member| member.process().cpu_time()).sum::<Duration>();
        let (began, before, broker_before) = (Instant::now(), cpu(), self.kafka.process().cpu_time());
        tokio::time::sleep(IDLE).await;
        let percent = |time: Duration| format!("{:.0}", 100.0 * time.div_duration_f64(began.elapsed()));
        self.note("Idle CPU of the workers, % of a core", percent(cpu() - before));
        self.note("Idle CPU of the broker, % of a core", percent(self.kafka.process().cpu_time() - broker_before));
        let total = |field| members.iter().map(|member| member.process().status(field)).sum::<u64>();
        self.note("Idle memory of the workers, MB", (total("VmRSS") / 1024).to_string());
        self.note("Threads of the workers", total("Threads").to_string());
        self.note("One connector's status, median ms", latency(&members, "/connectors/source-0/status").await);
        self.note("Every connector's status, median ms", latency(&members, "/connectors?expand=status").await);

        let time = self.fail_over(&members, libc::SIGKILL).await;
        self.note("Failover after kill -9, s", seconds(time));
        self.figures
    }

    async fn start_lockgate(&self) -> Vec<Member> {
        let options = WorkerOptions { broker: Some(self.kafka), ..WorkerOptions::default() };
        let first = Worker::start_with(LogKind::Kafka, options).await;
        let others = join_all((1..WORKERS).map(|_| first.another())).await;
        [first].into_iter().chain(others).map(|worker| Member::Lockgate(worker.into())).collect()
    }

    async fn start_connect(&self) -> Vec<Member> {
        let [configs, offsets, status] =
            ["configs", "offsets", "status"].map(|store| format!("{}-{store}", self.group));
        let properties = [
            ("group.id", &*self.group),
            ("config.storage.topic", &configs),
            ("offset.storage.topic", &offsets),
            ("status.storage.topic", &status),
            ("scheduled.rebalance.max.delay.ms", &self.arguments.rebalance_delay_ms.to_string()),
        ];
        let options = ConnectOptions { avro: false, jvm: JVM, properties: &properties };
        let workers =
            join_all((0..WORKERS).map(|_| KafkaConnect::start(self.kafka, Original::DebeziumPostgres, options)));
        workers.await.into_iter().map(|worker| Member::Connect(worker.into())).collect()
    }

    async fn start_again(&self, mut members: Vec<Member>) -> Vec<Member> {
        if matches!(members[0], Member::Connect(_)) {
            return self.start_connect().await;
        }
        let restarts = members.iter_mut().filter_map(|member| match member {
            Member::Lockgate(worker) => Some(worker.restart()),
            Member::Connect(_) => None,
        });
        join_all(restarts).await;
        members
    }

    async fn create_connectors(&self, members: &[Member]) {
        let create = async |index: usize| {
            let name = format!("{}_{index}", self.database.name());
            let config = self.database.source_config(json!({
                "slot.name": name,
                "topic.prefix": name,
                "publication.name": "items",
                "publication.autocreate.mode": "disabled",
                "snapshot.mode": "no_data",
                "topic.creation.default.partitions": "1",
                "topic.creation.default.replication.factor": "1",
                "key.converter": JSON,
                "value.converter": JSON,
            }));
            // Connect refuses a write during a rebalance.
            eventually_within(LIMIT, "a connector to be accepted", async || {
                let reply =
                    members[index % WORKERS].rest().put_connector(&format!("source-{index}"), config.clone()).await;
                assert_ne!(reply.status, 400, "{}", reply.body);
                if reply.status < 300 { Ok(()) } else { Err(reply.body) }
            })
            .await
        };
        stream::iter(0..self.count()).for_each_concurrent(CREATIONS_AT_ONCE, create).await;
    }

    async fn give_each_an_offset(&self) {
        self.database.execute("insert into items values (1)").await;
        let prefix = format!("{}_", self.database.name());
        eventually_within(LIMIT, "each connector's topic", async || {
            self.kafka.topics().await.iter().filter(|topic| topic.starts_with(&prefix)).count() >= self.count()
        })
        .await;
        tokio::time::sleep(SETTLING).await;
    }

    /// The processes that stream from a slot.
    async fn senders(&self) -> BTreeSet<String> {
        let streaming = "select pid from pg_stat_replication where state in ('catchup', 'streaming')";
        self.database.lines(streaming).await.into_iter().collect()
    }

    /// Until all stream, `moved` of them other than through `before`, and each of `members` has its share.
    async fn wait_until_running(&self, members: &[Member], before: &BTreeSet<String>, moved: usize) {
        eventually_within(LIMIT, "every task to run", async || {
            let senders = self.senders().await;
            if senders.len() != self.count() || senders.difference(before).count() < moved {
                return Err(format!("{} are streaming", senders.len()));
            }
            let tasks = running_tasks(members[0].rest()).await;
            let shares: Vec<usize> = members.iter().map(|member| share_of(member, &tasks)).collect();
            let is_even = shares.iter().all(|share| share + 1 >= self.count() / members.len());
            if is_even && shares.iter().sum::<usize>() == self.count() { Ok(()) } else { Err(format!("{tasks:?}")) }
        })
        .await
    }

    /// Ends the last worker, and times the others until its tasks run there.
    async fn fail_over(&self, members: &[Member], signal: i32) -> Duration {
        let (victim, others) = members.split_last().expect("three workers");
        let (before, moved) = (self.senders().await, share_of(victim, &running_tasks(victim.rest()).await));
        let began = Instant::now();
        victim.process().signal(signal);
        self.wait_until_running(others, &before, moved).await;
        began.elapsed()
    }
}

/// By worker id.
async fn running_tasks(rest: &Rest) -> BTreeMap<String, usize> {
    let (connectors, mut counts) = (rest.get("/connectors?expand=status").await.body, BTreeMap::new());
    for connector in connectors.as_object().into_iter().flat_map(|all| all.values()) {
        let task: &Value = &connector["status"]["tasks"][0];
        assert!(task["state"] != "FAILED", "{}", task["trace"]);
        if let Some(worker) = task["worker_id"].as_str().filter(|_| task["state"] == "RUNNING") {
            *counts.entry(worker.to_owned()).or_default() += 1;
        }
    }
    counts
}

fn share_of(member: &Member, tasks: &BTreeMap<String, usize>) -> usize {
    tasks.get(member.rest().url().trim_start_matches("http://")).copied().unwrap_or(0)
}

/// Over all the workers in turn.
async fn latency(members: &[Member], path: &str) -> String {
    let mut times = Vec::new();
    for member in members.iter().cycle().take(API_CALLS) {
        let began = Instant::now();
        Reply::of(member.rest().request(reqwest::Method::GET, path)).await.success();
        times.push(began.elapsed());
    }
    format!("{:.1}", percentile(&mut times, 50))
}
