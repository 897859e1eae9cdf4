//! The options that the runtime adds to every connector's own.

use lockgate_connector::{Kind, OptionSpec, Plugin, Role};

const COUNT_OR_DEFAULT: Kind = Kind::Int { min: -1, max: 10_000 };

const COMMON: &[OptionSpec] = &[
    OptionSpec::new("name", Kind::Text, "The connector's name."),
    OptionSpec::new("connector.class", Kind::Text, "Which plugin runs it.").required(),
    OptionSpec::new(
        "tasks.max",
        Kind::Int { min: 1, max: 1000 },
        "How many tasks share a sink's partitions, or a source's messages. A database's source has one.",
    )
    .default("1"),
    OptionSpec::new(
        "errors.tolerance",
        Kind::Choice(&["none", "all"]),
        "Whether a bad record stops the task or goes to the dead-letter topic.",
    )
    .default("none"),
    OptionSpec::new("errors.deadletterqueue.topic.name", Kind::Text, "By default `<name>.dead-letters`."),
    OptionSpec::new(
        "errors.deadletterqueue.topic.replication.factor",
        COUNT_OR_DEFAULT,
        "-1 takes the broker's default.",
    )
    .default("-1"),
    OptionSpec::new(
        "errors.deadletterqueue.context.headers.enable",
        Kind::Bool,
        "Whether a dead letter's headers say where it came from and why.",
    )
    .default("true"),
    OptionSpec::new("producer.override.*", Kind::Text, "Kafka producer settings for this connector."),
    OptionSpec::new("transforms", Kind::List, "The aliases of the transforms to apply to each record, in order."),
    OptionSpec::new(
        "transforms.*",
        Kind::Text,
        "`<alias>.type`, `.predicate`, `.negate`, and the class's own options.",
    ),
    OptionSpec::new("predicates", Kind::List, "The aliases of the predicates that transforms can name."),
    OptionSpec::new("predicates.*", Kind::Text, "`<alias>.type`, and the class's own options."),
    OptionSpec::new("admin.override.*", Kind::Text, "Kafka client settings for creating this connector's topics."),
    OptionSpec::tuning("tasks.max.enforce"),
    OptionSpec::tuning("config.action.reload"),
    OptionSpec::tuning("connector.plugin.version"),
];

const SOURCE: &[OptionSpec] = &[
    OptionSpec::new("contracts", Kind::List, "The contracts to publish: `name` for every version, `name@2` for one."),
    OptionSpec::new("contracts.raw", Kind::Bool, "Whether raw topics are written beside the contracts.")
        .default("false"),
    OptionSpec::new("topic.creation.default.partitions", COUNT_OR_DEFAULT, "-1 takes the broker's default.")
        .default("-1"),
    OptionSpec::new("topic.creation.default.replication.factor", COUNT_OR_DEFAULT, "-1 takes the broker's default.")
        .default("-1"),
    OptionSpec::new("topic.creation.default.*", Kind::Text, "Settings for the raw topics that the connector creates."),
    OptionSpec::new("topic.creation.groups", Kind::List, "Groups of topics with other settings; the first that fits."),
    OptionSpec::new(
        "topic.creation.*",
        Kind::Text,
        "After a group's name: `include` and `exclude` (regexes), `partitions`, `replication.factor`, topic settings.",
    ),
    OptionSpec::refused("offsets.storage.topic")
        .instead("all offsets are in the worker's topic: remove it, and carry them over with `lockgate import`"),
    OptionSpec::new(
        "transaction.boundary",
        Kind::Choice(&["poll", "interval"]),
        "Under either, a transaction ends when the source is idle, or after half a second.",
    )
    .default("poll"),
    OptionSpec::tuning("transaction.boundary.interval.ms"),
    OptionSpec::tuning("topic.creation.enable"),
    OptionSpec::new(
        "exactly.once.support",
        Kind::Choice(&["requested", "required"]),
        "Under either, records and their offset commit together.",
    )
    .default("requested"),
];

const SINK: &[OptionSpec] = &[
    OptionSpec::new("topics", Kind::List, "The topics to read."),
    OptionSpec::new("topics.regex", Kind::Text, "Reads every topic whose whole name matches."),
    OptionSpec::new("contracts", Kind::List, "The contract versions to read, as `name@2`."),
    super::payload::FORMAT,
    OptionSpec::new("consumer.override.*", Kind::Text, "Kafka consumer settings for this connector."),
    OptionSpec::new("consumer.override.group.id", Kind::Text, "The group of its offsets; by default `connect-<name>`."),
    OptionSpec::new(
        "consumer.override.auto.offset.reset",
        Kind::Text,
        "Where it starts without an offset: `earliest` (the default), `latest`, or `none` to fail.",
    ),
];

/// Everything that a connector of this plugin can be given. A plugin may declare one of the
/// runtime's options again, to give it another name.
pub fn all_options(plugin: &Plugin) -> Vec<OptionSpec> {
    let of_role = match plugin.role {
        Role::Source => &[SOURCE, super::relay::OPTIONS, super::link::OF_SOURCES].concat(),
        Role::Sink => SINK,
    };
    let mut options =
        [COMMON, super::errors::OPTIONS, super::link::OPTIONS, of_role, &lockgate_registry::converter_options()]
            .concat();
    options.retain(|common| plugin.options.iter().all(|own| own.name != common.name));
    options.extend(&plugin.options);
    options
}
