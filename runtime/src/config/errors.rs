//! How a connector retries its outages, and what it tells of its bad records.

use std::time::Duration;

use lockgate_connector::{Config, Kind, OptionSpec, Options};

const AVRO: &str = "io.confluent.connect.avro.AvroConverter";

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(
        "errors.retry.timeout",
        Kind::Int { min: -1, max: i64::MAX },
        "For how many milliseconds the outage of a converter or transform, such as of its registry, is retried \
         before the task fails; -1 for ever. Other outages are always waited out.",
    )
    .default("-1"),
    OptionSpec::new(
        "errors.retry.delay.max.ms",
        Kind::Int { min: 0, max: i64::MAX },
        "The longest pause between two attempts in an outage.",
    )
    .default("3000"),
    OptionSpec::new("errors.log.enable", Kind::Bool, "Whether each dead letter is logged, with its stage and cause.")
        .default("false"),
    OptionSpec::new(
        "errors.log.include.messages",
        Kind::Bool,
        "Whether that line also gives the record's topic, partition, offset and timestamp.",
    )
    .default("false"),
];

pub struct ErrorPolicy {
    pub retry_timeout: Option<Duration>,
    pub longest_delay: Duration,
    pub logs: bool,
    pub logs_places: bool,
    /// The classes of the key and value converters, for reports to name.
    pub converters: [String; 2],
}

impl ErrorPolicy {
    pub(super) fn read(options: &Options, worker: &Config) -> Self {
        let millis = |name| u64::try_from(options.int(name)).ok().map(Duration::from_millis);
        let class = |option: &str| {
            // A contract's topic is Avro, whatever the worker's converters.
            let inherited = worker.get(option).filter(|_| !options.is_set("contracts")).map(|class| class.trim());
            options.get(option).or(inherited).unwrap_or(AVRO).to_owned()
        };
        Self {
            retry_timeout: millis("errors.retry.timeout"),
            longest_delay: millis("errors.retry.delay.max.ms").unwrap_or_default(),
            logs: options.flag("errors.log.enable"),
            logs_places: options.flag("errors.log.include.messages"),
            converters: ["key.converter", "value.converter"].map(class),
        }
    }
}
