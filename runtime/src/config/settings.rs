//! The worker's own settings.

use std::path::PathBuf;

use lockgate_connector::{Config, Kind, OptionSpec, Options, Problem};

use super::api::{self, ApiSettings};
use super::cluster::{self, ClusterSettings};
use super::{files, providers, worker_file};

const MEBIBYTE: i64 = 1 << 20;

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("data.dir", Kind::Text, "The embedded log's folder.").default("lockgate-data"),
    OptionSpec::new(
        "log.max.backlog.bytes",
        Kind::Int { min: 1, max: i64::MAX },
        "How much the embedded log holds for a sink before it slows the source.",
    )
    .default("10737418240"),
    OptionSpec::new("bootstrap.servers", Kind::Text, "Kafka brokers, in place of the embedded log."),
    OptionSpec::new(
        "group.id",
        Kind::Text,
        "Workers with the same one form a cluster. It starts the names of the internal topics.",
    )
    .default("lockgate"),
    OptionSpec::new(
        "task.buffer.bytes",
        Kind::Int { min: MEBIBYTE, max: 2048 * MEBIBYTE },
        "Shared out among a task's queues.",
    )
    .default("16777216"),
    OptionSpec::new("schema.registry.url", Kind::Text, "An outside registry, in place of the built-in one."),
];

#[derive(Clone)]
pub struct Settings {
    pub api: ApiSettings,
    pub cluster: ClusterSettings,
    pub data_dir: PathBuf,
    pub max_backlog_bytes: u64,
    pub bootstrap_servers: Option<String>,
    pub group_id: String,
    pub task_buffer_bytes: usize,
    /// Everything as given, for the converters and the Kafka clients.
    pub config: Config,
}

impl Settings {
    pub(super) fn options() -> Vec<OptionSpec> {
        [
            OPTIONS,
            cluster::OPTIONS,
            files::OPTIONS,
            worker_file::OPTIONS,
            &api::options(),
            &lockgate_registry::converter_options(),
        ]
        .concat()
    }

    pub fn read(config: Config) -> Result<Self, Vec<Problem>> {
        let specs = Self::options();
        let config = providers::resolve_for_worker(&specs, &config)?;
        let options = Options::new(&specs, &config);
        files::read(&options);
        worker_file::check(&options, &config);
        if options.is_set("bootstrap.servers") && options.is_set("data.dir") {
            options.reject("data.dir", "a worker on Kafka stores nothing in a folder; drop it or bootstrap.servers");
        }
        let api = ApiSettings::read(&options);
        let settings = Self {
            cluster: ClusterSettings::read(&options, &api),
            api,
            data_dir: options.text("data.dir").into(),
            max_backlog_bytes: options.int("log.max.backlog.bytes") as u64,
            bootstrap_servers: options.get("bootstrap.servers").map(str::to_owned),
            group_id: options.text("group.id").to_owned(),
            task_buffer_bytes: options.int("task.buffer.bytes") as usize,
            config: config.clone(),
        };
        let problems = options.into_problems();
        if problems.is_empty() { Ok(settings) } else { Err(problems) }
    }
}
