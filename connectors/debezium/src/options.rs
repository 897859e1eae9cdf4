//! The options that every Debezium source has.

use lockgate_connector::{Kind, OptionSpec, Options};

use crate::names::{Adjustment, Topics};
use crate::{Common, signals, snapshots};

const TOMBSTONES: &str = "tombstones.on.delete";
const SCHEMA_NAMES: &str = "schema.name.adjustment.mode";

const REFUSED: &[OptionSpec] = &[
    OptionSpec::refused("converters").instead("convert the column with a transform or a contract"),
    OptionSpec::refused("post.processors").instead("remove it: a large unchanged value is read again without one"),
    OptionSpec::refused("snapshot.mode.custom.name").instead("choose another snapshot.mode"),
    OptionSpec::refused("snapshot.query.mode").default("select_all").instead("override the snapshot's query"),
    OptionSpec::refused("snapshot.query.mode.custom.name").instead("override the snapshot's query"),
    OptionSpec::refused("transaction.metadata.factory")
        .default("io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory"),
    OptionSpec::refused("event.processing.failure.handling.mode")
        .default("fail")
        .instead("set errors.tolerance=all, which keeps a dead letter of each record that it passes over"),
    OptionSpec::refused("notification.enabled.channels").instead("`lockgate reread` and the status show the progress"),
    OptionSpec::refused("sanitize.field.names").default("false").instead("set field.name.adjustment.mode=avro"),
];

const TUNING: &[&str] = &[
    "connection.validation.timeout.ms",
    "custom.metric.tags",
    "custom.sanitize.pattern",
    "errors.max.retries",
    "executor.shutdown.timeout.ms",
    "guardrail.collections.*",
    "heartbeat.topics.prefix",
    "incremental.snapshot.allow.schema.changes",
    "incremental.snapshot.watermarking.strategy",
    "internal.advanced.metrics.enable",
    "internal.custom.retriable.exception",
    "internal.legacy.snapshot.max.threads",
    "internal.log.position.check.enable",
    "internal.offset.activity.monitor.interval.ms",
    "legacy.snapshot.max.threads",
    "max.batch.size",
    "max.queue.size",
    "max.queue.size.in.bytes",
    "memory.management.*",
    "notification.sink.topic.name",
    "openlineage.integration.*",
    "poll.dispatch.interval.ms",
    "poll.interval.ms",
    "query.fetch.size",
    "queue.provider.type",
    "retriable.restart.connector.wait.ms",
    "signal.emit.failure.*",
    "signal.kafka.groupId",
    "signal.kafka.poll.timeout.ms",
    "signal.poll.interval.ms",
    "signal.processor.semaphore.wait.ms",
    "signal.synchronous.batch.size",
    "snapshot.delay.ms",
    "snapshot.fetch.size",
    "snapshot.locking.mode",
    "snapshot.locking.mode.custom.name",
    "snapshot.max.threads.multiplier",
    "statistics.metrics.enabled",
    "streaming.delay.ms",
    "topic.cache.size",
];

/// All but `topic.prefix`, whose help and aliases are each connector's own, and [`EnvelopeOptions::SPECS`].
/// The first of the topic naming `strategies` is the default.
pub fn specs(strategies: &'static [&'static str]) -> Vec<OptionSpec> {
    let mut specs =
        [&Common::SPECS[..], &Topics::specs(strategies), &snapshots::SPECS, &signals::SPECS, REFUSED].concat();
    specs.extend(unhonoured(&[], &[], TUNING));
    specs.push(OptionSpec { kind: Kind::Secret, ..OptionSpec::tuning("signal.consumer.*") });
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

#[derive(Debug, Clone, Copy)]
pub struct EnvelopeOptions {
    pub tombstones: bool,
    schema_names: Adjustment,
}

impl EnvelopeOptions {
    pub const SPECS: [OptionSpec; 2] = [
        OptionSpec::new(TOMBSTONES, Kind::Bool, "Whether a tombstone follows each delete.").default("true"),
        Adjustment::spec(
            SCHEMA_NAMES,
            "Whether `_`, or an escape such as `_u00f6`, replaces what Avro forbids in schema names.",
        ),
    ];

    pub fn read(options: &Options) -> Self {
        Self { tombstones: options.flag(TOMBSTONES), schema_names: Adjustment::read(options, SCHEMA_NAMES) }
    }

    /// What the names of a topic's schemas start with.
    pub fn schema_prefix(&self, topic: &str) -> String {
        self.schema_names.schema_name(topic)
    }
}
