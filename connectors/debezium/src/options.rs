//! The options that every Debezium source has.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_schemas::{Op, avro};

use crate::{names, signals};

const SKIPPED: &str = "skipped.operations";
const TOMBSTONES: &str = "tombstones.on.delete";
const SCHEMA_NAMES: &str = "schema.name.adjustment.mode";

const REFUSED: &[&str] = &[
    "converters",
    "notification.enabled.channels",
    "post.processors",
    "signal.kafka.topic",
    "snapshot.mode.configuration.based.*",
    "snapshot.mode.custom.name",
    "snapshot.query.mode.custom.name",
    "transaction.metadata.factory",
];

const ONLY_THE_DEFAULT: &[(&str, &str)] = &[
    ("event.converting.failure.handling.mode", "fail"),
    ("event.processing.failure.handling.mode", "fail"),
    ("extended.headers.enabled", "false"),
    ("provide.transaction.metadata", "false"),
    ("sanitize.field.names", "false"),
    ("signal.enabled.channels", "source"),
    ("skip.messages.without.change", "false"),
    ("snapshot.query.mode", "select_all"),
];

const TUNING: &[&str] = &[
    "connection.validation.timeout.ms",
    "custom.metric.tags",
    "custom.sanitize.pattern",
    "errors.max.retries",
    "executor.shutdown.timeout.ms",
    "guardrail.collections.*",
    "heartbeat.interval.ms",
    "heartbeat.topics.prefix",
    "incremental.snapshot.allow.schema.changes",
    "incremental.snapshot.watermarking.strategy",
    "internal.advanced.metrics.enable",
    "internal.custom.retriable.exception",
    "internal.log.position.check.enable",
    "internal.offset.activity.monitor.interval.ms",
    "legacy.snapshot.max.threads",
    "max.batch.size",
    "max.queue.size",
    "max.queue.size.in.bytes",
    "notification.sink.topic.name",
    "openlineage.integration.*",
    "poll.dispatch.interval.ms",
    "poll.interval.ms",
    "query.fetch.size",
    "queue.provider.type",
    "retriable.restart.connector.wait.ms",
    "signal.emit.failure.*",
    "signal.poll.interval.ms",
    "snapshot.delay.ms",
    "snapshot.fetch.size",
    "snapshot.locking.mode",
    "snapshot.locking.mode.custom.name",
    "snapshot.max.threads.multiplier",
    "statistics.metrics.enabled",
    "streaming.delay.ms",
    "topic.cache.size",
    "topic.heartbeat.name",
    "topic.heartbeat.prefix",
    "topic.transaction",
];

/// All but `topic.prefix`, whose help and aliases are each connector's own, and [`EnvelopeOptions::SPECS`].
pub fn specs() -> Vec<OptionSpec> {
    let skipped = "Operations to leave out of raw topics: c, u, d, t, or none.";
    let mut specs = vec![
        OptionSpec::new(SKIPPED, Kind::List, skipped).default("none"),
        OptionSpec::new(
            signals::OPTION,
            Kind::Text,
            "The table or collection whose rows ask for incremental snapshots.",
        ),
    ];
    specs.extend(unhonoured(REFUSED, ONLY_THE_DEFAULT, TUNING));
    specs
}

/// Declares options that are refused, that are refused unless they have one value, and that only tune the original.
pub fn unhonoured(
    refused: &'static [&str],
    only_the_default: &'static [(&str, &str)],
    tuning: &'static [&str],
) -> impl Iterator<Item = OptionSpec> {
    let refused = refused.iter().map(|name| OptionSpec::refused(name));
    let only_the_default = only_the_default.iter().map(|(name, default)| OptionSpec::refused(name).default(default));
    refused.chain(only_the_default).chain(tuning.iter().map(|name| OptionSpec::tuning(name)))
}

/// An option that goes into each topic's name, such as `topic.prefix`.
pub fn topic_part(options: &Options, option: &str) -> String {
    let part = options.text(option);
    if !part.chars().all(names::is_topic_character) {
        options.reject(option, "may hold only letters, digits, '.', '_' and '-'");
    }
    part.to_owned()
}

pub fn skipped_operations(options: &Options) -> Vec<Op> {
    let read = |code: &str| {
        let all = [Op::Create, Op::Update, Op::Delete, Op::Truncate];
        let op = all.into_iter().find(|op| op.code().eq_ignore_ascii_case(code));
        if op.is_none() && !code.eq_ignore_ascii_case("none") {
            options.reject(SKIPPED, format!("\"{code}\" is not one of c, u, d, t, none"));
        }
        op
    };
    options.list(SKIPPED).into_iter().filter_map(read).collect()
}

#[derive(Debug, Clone, Copy)]
pub struct EnvelopeOptions {
    pub tombstones: bool,
    adjusts_schema_names: bool,
}

impl EnvelopeOptions {
    pub const SPECS: [OptionSpec; 2] = [
        OptionSpec::new(TOMBSTONES, Kind::Bool, "Whether a tombstone follows each delete.").default("true"),
        OptionSpec::new(
            SCHEMA_NAMES,
            Kind::Choice(&["none", "avro"]),
            "Whether `_` replaces what Avro forbids in schema names.",
        )
        .default("none"),
    ];

    pub fn read(options: &Options) -> Self {
        Self { tombstones: options.flag(TOMBSTONES), adjusts_schema_names: options.text(SCHEMA_NAMES) == "avro" }
    }

    /// What the names of a topic's schemas start with.
    pub fn schema_prefix(&self, topic: &str) -> String {
        if self.adjusts_schema_names { avro::adjust_full_name(&names::ascii(topic)) } else { topic.to_owned() }
    }
}
