//! The source's options, under mongo-kafka's names.

use lockgate_connector::{Kind, OptionSpec};

use super::form::{DEFAULT_JSON, EXTENDED_JSON, SIMPLIFIED_JSON};
use crate::mongo_kafka_options;

const FORMATS: &[&str] = &["json", "bson", "schema"];

const fn text(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, help)
}

const fn flag(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Bool, help)
}

const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Choice(choices), help)
}

const STREAM: &[OptionSpec] = &[
    text("database", "The database to watch; unset, all of them."),
    text("collection", "The collection to watch; unset, all of them."),
    text("pipeline", "A JSON array of stages that change events pass, copied ones too.").default("[]"),
    choice(
        "change.stream.full.document",
        &["default", "updateLookup", "whenAvailable", "required"],
        "Whether an update's event holds the document: as it is when the event is read, or its post-image.",
    ),
    choice(
        "change.stream.full.document.before.change",
        &["default", "off", "whenAvailable", "required"],
        "Whether an event holds the document's pre-image.",
    ),
    flag("change.stream.show.expanded.events", "Also publish events such as create and createIndexes.")
        .default("false"),
    OptionSpec::refused("collation").instead("remove it, and have pipeline match text with $regex or $in"),
    text("offset.partition.name", "Names the stored position. A new name starts afresh, as startup.mode says.")
        .default("mongodb"),
];

const STARTUP: &[OptionSpec] = &[
    choice(
        "startup.mode",
        &["latest", "timestamp", "copy_existing", "when_needed"],
        "Where a first start begins: now, at a time, or with a copy of what exists. when_needed also copies \
         whenever the position is no longer in the oplog.",
    ),
    flag("copy.existing", "Stands for startup.mode=copy_existing, unless startup.mode is set.").default("false"),
    text(
        "startup.mode.timestamp.start.at.operation.time",
        "Seconds since 1970, an ISO 8601 instant, or {\"$timestamp\": {\"t\": 30, \"i\": 0}}.",
    ),
    text("startup.mode.copy.existing.namespace.regex", "Copies only where this is found in database.collection.")
        .aliases(&["copy.existing.namespace.regex"]),
    text("startup.mode.copy.existing.pipeline", "A JSON array of stages that copied documents pass first.")
        .aliases(&["copy.existing.pipeline"]),
    OptionSpec::new(
        "startup.mode.copy.existing.max.threads",
        Kind::Int { min: 1, max: 1024 },
        "How many ranges are copied at once.",
    )
    .aliases(&["copy.existing.max.threads"]),
];

const TOPICS: &[OptionSpec] = &[
    text("topic.prefix", "Starts each topic's name."),
    text("topic.suffix", "Ends each topic's name."),
    text("topic.separator", "Joins the prefix, database, collection and suffix.").default("."),
    text("topic.namespace.map", "A JSON object of topics, by namespace, database, /regex or *."),
    OptionSpec::refused("topic.mapper")
        .default("com.mongodb.kafka.connect.source.topic.mapping.DefaultTopicMapper")
        .instead("name topics with topic.namespace.map"),
];

const RECORDS: &[OptionSpec] = &[
    flag("publish.full.document.only", "The value is the document, looked up for an update, and not the event.")
        .default("false"),
    flag(
        "publish.full.document.only.tombstone.on.delete",
        "Whether a delete then becomes a tombstone. Unset, it does; false drops deletes.",
    ),
    flag("change.stream.document.key.as.key", "The key is the event's documentKey, and not its resume token.")
        .default("true"),
    choice("output.format.key", FORMATS, "A string of JSON, bytes, or a record of output.schema.key.").default("json"),
    choice("output.format.value", FORMATS, "A string of JSON, bytes, or a record of output.schema.value.")
        .default("json"),
    choice("output.json.formatter", &[DEFAULT_JSON, EXTENDED_JSON, SIMPLIFIED_JSON], "How BSON is written as JSON.")
        .default(DEFAULT_JSON),
    text("output.schema.key", "An Avro record that is filled from the event, as by a field documentKey._id.")
        .default(r#"{"type": "record", "name": "keySchema", "fields": [{"name": "_id", "type": "string"}]}"#),
    text("output.schema.value", "An Avro record that is filled from the value.")
        .default(include_str!("schema/change_stream.avsc")),
    flag("output.schema.infer.value", "Each value has its own schema, in place of output.schema.value.")
        .default("false"),
    choice(
        "errors.tolerance",
        &["none", "all"],
        "Whether a bad record stops the task or goes to the dead-letter topic.",
    )
    .default("none")
    .aliases(&["mongo.errors.tolerance"]),
    text("errors.deadletterqueue.topic.name", "By default `<name>.dead-letters`.")
        .aliases(&["mongo.errors.deadletterqueue.topic.name"]),
];

const TUNING: &[&str] = &[
    "batch.size",
    "copy.existing.allow.disk.use",
    "copy.existing.queue.size",
    "heartbeat.interval.ms",
    "heartbeat.topic.name",
    "poll.await.time.ms",
    "poll.max.batch.size",
    "startup.mode.copy.existing.allow.disk.use",
    "startup.mode.copy.existing.queue.size",
];

pub(super) fn specs() -> Vec<OptionSpec> {
    let mut specs = [&mongo_kafka_options::common(), STREAM, STARTUP, TOPICS, RECORDS].concat();
    specs.extend(TUNING.iter().map(|name| OptionSpec::tuning(name)));
    specs
}
