//! The MongoDB part: which runs there are, and what each is held against.

mod bare;
mod documents;
mod runs;

use clap::{Parser, ValueEnum};
use lockgate_tests::{Kafka, Original, WITHOUT_MONGO_KAFKA, name_and_value};

use crate::chosen;
use crate::report::{BARE, Comparison, Report};
use crate::timing::delete_topics;
use documents::Workload;
use runs::Bench;

#[derive(Parser)]
pub struct Arguments {
    /// Which to run; all by default
    jobs: Vec<Job>,
    /// Only these contenders
    #[arg(long, value_delimiter = ',')]
    by: Vec<Contender>,
    /// The sizes of the documents
    #[arg(long, value_delimiter = ',', default_value = "1,50", value_parser = clap::value_parser!(u16).range(1..=500))]
    kilobytes: Vec<u16>,
    /// Gives each a field that nests this many levels
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=90))]
    depth: u8,
    /// How much each run moves
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u64).range(1..=4000))]
    megabytes: u64,
    /// Another option for the Java connectors
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    java: Vec<(String, String)>,
    /// Another option for Lockgate's connectors
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    lockgate: Vec<(String, String)>,
}

/// The sink is last, since its writes would lengthen the oplog that the streams read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Job {
    Stream,
    Copy,
    Sink,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Contender {
    /// With mongo-kafka's options and records
    Lockgate,
    MongoKafka,
    /// With Debezium's options and records
    LockgateDebezium,
    Debezium,
    /// As mongo-kafka with output.format.value=bson
    LockgateBson,
    MongoKafkaBson,
    /// Lockgate with two contract versions
    Contracts,
    Bare,
}

impl Job {
    fn title(self, kilobytes: u16) -> String {
        let job = match self {
            Self::Stream => "Streaming a backlog",
            Self::Copy => "First copy",
            Self::Sink => "Kafka into MongoDB",
        };
        format!("{job}, {kilobytes} KB")
    }

    fn takes(self, contender: Contender) -> bool {
        self != Self::Sink || matches!(contender, Contender::Lockgate | Contender::MongoKafka | Contender::Bare)
    }

    fn target(self) -> &'static str {
        match self {
            Self::Stream | Self::Sink => "2x or 85%; 1/5 of the CPU; 100 MB",
            Self::Copy => "4x; 1/5 of the CPU; 100 MB",
        }
    }
}

impl Contender {
    fn title(self) -> &'static str {
        match self {
            Self::Lockgate => "Lockgate as mongo-kafka",
            Self::MongoKafka => "mongo-kafka",
            Self::LockgateDebezium => "Lockgate as Debezium",
            Self::Debezium => "Debezium",
            Self::LockgateBson => "Lockgate, BSON",
            Self::MongoKafkaBson => "mongo-kafka, BSON",
            Self::Contracts => "Lockgate, two contract versions",
            Self::Bare => BARE,
        }
    }

    fn original(self) -> Option<Original> {
        match self {
            Self::MongoKafka | Self::MongoKafkaBson => Some(Original::MongoKafka),
            Self::Debezium => Some(Original::DebeziumMongo),
            _ => None,
        }
    }

    /// For one of Lockgate's: the Java contenders that also write JSON, or also BSON.
    fn peers(self) -> Option<&'static [Self]> {
        match self {
            Self::Lockgate | Self::LockgateDebezium => Some(&[Self::MongoKafka, Self::Debezium]),
            Self::LockgateBson => Some(&[Self::MongoKafkaBson]),
            Self::Contracts => Some(&[]),
            _ => None,
        }
    }
}

pub async fn run(kafka: &Kafka, arguments: Arguments, repeats: u8) -> Report {
    let mut heading =
        format!("{} MB of documents; medians of {repeats} runs, and the highest peak.", arguments.megabytes);
    let (contenders, absent): (Vec<_>, Vec<_>) = chosen(&arguments.by)
        .into_iter()
        .partition(|contender| contender.original().is_none_or(Original::is_available));
    if !absent.is_empty() {
        heading = format!("{heading}\n{WITHOUT_MONGO_KAFKA}");
    }
    let mut report = Report::new(heading, "document", "the faster Java connector");
    let bench = Bench::new(kafka, arguments.java, arguments.lockgate);
    for (round, &kilobytes) in arguments.kilobytes.iter().enumerate() {
        let count = (arguments.megabytes << 10) / u64::from(kilobytes);
        let orders = Workload::create(kilobytes.into(), arguments.depth, count).await;
        for job in chosen(&arguments.jobs) {
            let title = job.title(kilobytes);
            let contenders: Vec<_> = contenders.iter().copied().filter(|&contender| job.takes(contender)).collect();
            let input = if job == Job::Sink { Some(bench.sink_input(&orders).await) } else { None };
            let run = async |contender| match &input {
                Some(topic) => bench.sink(&orders, contender, topic).await,
                None => bench.source(&orders, contender, job).await,
            };
            // The first contender warms up the broker, whoever it is.
            let is_cold =
                |&(at, contender): &(usize, &Contender)| round == 0 && (at == 0 || contender.original().is_some());
            for (_, &contender) in contenders.iter().enumerate().filter(is_cold) {
                eprintln!("warming up, {}: {}", contender.title(), run(contender).await);
            }
            for _ in 0..repeats {
                for &contender in &contenders {
                    report.add(&title, contender.title(), run(contender).await);
                }
            }
            if let Some(topic) = input {
                delete_topics(kafka, &[topic]).await;
            }
            for (ours, peers) in contenders.iter().filter_map(|ours| Some((ours.title(), ours.peers()?))) {
                let target = if peers.is_empty() { "" } else { job.target() };
                report.compare(Comparison {
                    job: title.clone(),
                    ours,
                    peers: peers.iter().map(|peer| peer.title()).collect(),
                    target,
                });
            }
        }
    }
    report
}
