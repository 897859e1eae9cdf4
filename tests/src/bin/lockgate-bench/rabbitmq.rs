//! The RabbitMQ part: a relay from one broker to another, beside the shovel plugin.

use std::fmt::Write;
use std::time::Duration;

use clap::Parser;
use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use lockgate_tests::{
    LogKind, RabbitMq, RabbitMqOptions, Vhost, Worker, WorkerOptions, amend, eventually, name_and_value,
};
use serde_json::{Value, json};

use crate::report::{Comparison, OURS, Report};
use crate::timing::{Subject, Timing, peaks_in_a_stall};

const PEER: &str = "Shovel";
const QUEUE: &str = "orders";
const LOAD_BYTES: u64 = 2 << 20;

#[derive(Parser)]
pub struct Arguments {
    /// The sizes of the messages
    #[arg(long, value_delimiter = ',', default_value = "200,20000", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    bytes: Vec<u64>,
    /// The most messages that a run moves
    #[arg(long, default_value_t = 200_000)]
    messages: u64,
    /// The most that a run moves
    #[arg(long, default_value_t = 600)]
    megabytes: u64,
    #[arg(long, default_value = "classic", value_parser = ["classic", "quorum"])]
    queue_type: String,
    /// What the shovel is tried with
    #[arg(long, value_delimiter = ',', default_value = "1000,8000")]
    shovel_prefetch: Vec<u16>,
    /// How long the destination is frozen
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(2..=50))]
    stall_seconds: u64,
    /// Another option for Lockgate's connector
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    lockgate: Vec<(String, String)>,
    /// Another property for Lockgate's worker
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    worker: Vec<(String, String)>,
}

/// A shovel runs in one of the brokers, and reaches that one's queue without a socket.
#[derive(Clone, Copy)]
struct Shovel {
    is_in_source: bool,
    /// `local` bypasses even the broker's channels.
    near_protocol: &'static str,
    prefetch: u16,
}

impl std::fmt::Display for Shovel {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = if self.is_in_source { "source" } else { "destination" };
        write!(out, "in the {place}, `{}` there, prefetch {}", self.near_protocol, self.prefetch)
    }
}

struct Bench<'a> {
    from: &'a Vhost,
    to: &'a Vhost,
    arguments: &'a Arguments,
    bytes: u64,
    messages: u64,
}

impl Bench<'_> {
    /// Makes both queues anew, and fills the first with persistent messages.
    async fn load(&self) {
        for vhost in [self.from, self.to] {
            vhost.delete(QUEUE).await;
            vhost.declare_with(QUEUE, &[("x-queue-type", &self.arguments.queue_type)]).await;
        }
        let (body, step) = (vec![b'x'; self.bytes as usize], LOAD_BYTES / self.bytes.max(100));
        let message = |id: u64| (&body, BasicProperties::default().with_message_id(id.to_string().into()));
        for start in (0..self.messages).step_by(step as usize) {
            let messages = (start..self.messages.min(start + step)).map(message);
            self.from.try_publish("", QUEUE, messages).await.expect("the source takes the messages");
        }
    }

    /// Waits until all are acknowledged, and have arrived once.
    async fn check(&self) {
        eventually("the source to run empty", async || self.from.unsettled(QUEUE).await == 0).await;
        assert_eq!(self.to.depth(QUEUE).await as u64, self.messages, "messages were lost or repeated");
    }

    /// Also gives the CPU of both brokers, in µs a message.
    async fn time(&self, worker: &Worker, start: impl Future) -> (Timing, f64) {
        let brokers_cpu = || self.from.server.process().cpu_time() + self.to.server.process().cpu_time();
        let (channel, before) = (self.to.channel().await, brokers_cpu());
        let arrived = async || {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue = channel.queue_declare(QUEUE.into(), passive, Default::default()).await;
            u64::from(queue.expect("the destination answers").message_count())
        };
        let start = async {
            start.await;
            eventually("the run to begin", async || arrived().await > 0).await;
        };
        let subject = Subject::of(worker);
        let (timing, ()) = tokio::join!(subject.time(self.messages, &arrived, &arrived), start);
        let cpu = (brokers_cpu() - before).as_secs_f64() * 1e6 / self.messages as f64;
        self.check().await;
        (timing, cpu)
    }

    async fn worker(&self) -> Worker {
        let properties: Vec<_> = self.arguments.worker.iter().map(|(name, value)| (&**name, &**value)).collect();
        Worker::start_with(LogKind::Embedded, WorkerOptions { properties: &properties, ..Default::default() }).await
    }

    fn relay_config(&self) -> Value {
        let config = self.from.relay_config(self.to, json!({"queue": QUEUE}));
        amend(config, self.arguments.lockgate.iter().cloned().collect())
    }

    async fn relay(&self) -> (Timing, f64) {
        let ((), worker) = tokio::join!(self.load(), self.worker());
        self.time(&worker, worker.create("relay", self.relay_config())).await
    }

    async fn shovel(&self, Shovel { is_in_source, near_protocol, prefetch }: Shovel) -> (Timing, f64) {
        // The clock wants a worker. This one stays idle, and its figures are left out.
        let ((), idle) = tokio::join!(self.load(), self.worker());
        let (home, near) = if is_in_source { (self.from, "src") } else { (self.to, "dest") };
        let mut definition = json!({
            "src-uri": self.from.uri(),
            "src-queue": QUEUE,
            "src-predeclared": true,
            "dest-uri": self.to.uri(),
            "dest-queue": QUEUE,
            "dest-predeclared": true,
            "ack-mode": "on-confirm",
        });
        // No host means no socket. `local` never has one, and needs the user.
        if near_protocol != "local" {
            definition[format!("{near}-uri")] = format!("amqp:///{}", home.name).into();
        }
        definition[format!("{near}-protocol")] = near_protocol.into();
        if definition["src-protocol"] != "local" {
            definition["src-prefetch-count"] = prefetch.into();
        }
        let name = format!(r#"<<"{}">>, <<"shovel">>, <<"run">>"#, home.name);
        let start = format!(
            "application:set_env(rabbitmq_shovel, max_local_shovel_credit, {prefetch}),
             ok = rabbit_runtime_parameters:parse_set({name}, <<{:?}>>, none)",
            definition.to_string()
        );
        let (timing, cpu) = self.time(&idle, home.server.eval(&start)).await;
        home.server.eval(&format!(r#"ok = rabbit_runtime_parameters:clear({name}, <<"test">>)"#)).await;
        (Timing { cpu_us_per_row: None, peak_megabytes: None, ..timing }, cpu)
    }

    /// Tries each once, which also warms up the brokers.
    async fn best_shovel(&self) -> Shovel {
        let mut tried = Vec::new();
        for &prefetch in &self.arguments.shovel_prefetch {
            for (is_in_source, near_protocol) in
                [(true, "amqp091"), (true, "local"), (false, "amqp091"), (false, "local")]
            {
                let shovel = Shovel { is_in_source, near_protocol, prefetch };
                let (timing, _) = self.shovel(shovel).await;
                eprintln!("trying the shovel {shovel}: {timing}");
                tried.push((timing.rows_per_second, shovel));
            }
        }
        tried.into_iter().max_by(|one, other| one.0.total_cmp(&other.0)).expect("a prefetch").1
    }

    async fn stall(&self) -> [u64; 2] {
        let ((), worker) = tokio::join!(self.load(), self.worker());
        worker.create("relay", self.relay_config()).await;
        let length = Duration::from_secs(self.arguments.stall_seconds);
        let peaks = peaks_in_a_stall(&worker, "relay", &self.to.server.process(), length).await;
        self.check().await;
        peaks
    }
}

pub async fn run(arguments: Arguments, repeats: u8) -> String {
    let options = RabbitMqOptions { plugins: &["rabbitmq_shovel"], full_speed: true, ..Default::default() };
    let start = async || RabbitMq::start(options).await.vhost().await;
    let (from, to) = tokio::join!(start(), start());
    let heading = format!("Between {} queues; medians of {repeats} runs, and the highest peak.", arguments.queue_type);
    let mut report = Report::new(heading, "message", "the shovel");
    let mut details = format!(
        "\n| Job | The fastest shovel | Brokers' CPU, µs a message, with {OURS} | With the shovel | \
         Peak MB halfway through a stall of {} s | At its end |\n|---|---|--:|--:|--:|--:|\n",
        arguments.stall_seconds
    );
    for &bytes in &arguments.bytes {
        let messages = arguments.messages.min((arguments.megabytes << 20) / bytes);
        let bench = Bench { from: &from, to: &to, arguments: &arguments, bytes, messages };
        let (job, shovel) = (format!("{messages} messages of {bytes} bytes"), bench.best_shovel().await);
        let mut brokers_cpu = [0.0; 2];
        for _ in 0..repeats {
            let runs = [(OURS, bench.relay().await), (PEER, bench.shovel(shovel).await)];
            for ((runner, (timing, cpu)), mean) in runs.into_iter().zip(&mut brokers_cpu) {
                report.add(&job, runner, timing);
                *mean += cpu / f64::from(repeats);
            }
        }
        let ([ours, theirs], [halfway, end]) = (brokers_cpu, bench.stall().await);
        let _ = writeln!(details, "| {job} | {shovel} | {ours:.0} | {theirs:.0} | {halfway} | {end} |");
        report.compare(Comparison { job, ours: OURS, peers: vec![PEER], target: "1x; the aim is 2x" });
    }
    format!("{report}{details}")
}
