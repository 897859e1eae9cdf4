//! The options of mongo-kafka's sink, and two more.

use lockgate_connector::{Kind, OptionSpec};
use lockgate_debezium::placeholder::DEFAULT_PLACEHOLDER;
use lockgate_debezium::truncates::ROUTED_OPTION;

use crate::mongo_kafka_options;

pub const OVERRIDE_PREFIX: &str = "topic.override.";

macro_rules! class {
    ($name:literal) => {
        concat!("com.mongodb.kafka.connect.sink.", $name)
    };
}

const MAPPERS: &[&str] =
    &[class!("namespace.mapping.DefaultNamespaceMapper"), class!("namespace.mapping.FieldPathNamespaceMapper")];
const ID_STRATEGIES: &[&str] = &[
    class!("processor.id.strategy.BsonOidStrategy"),
    class!("processor.id.strategy.UuidStrategy"),
    class!("processor.id.strategy.KafkaMetaDataStrategy"),
    class!("processor.id.strategy.FullKeyStrategy"),
    class!("processor.id.strategy.ProvidedInKeyStrategy"),
    class!("processor.id.strategy.ProvidedInValueStrategy"),
    class!("processor.id.strategy.UuidProvidedInKeyStrategy"),
    class!("processor.id.strategy.UuidProvidedInValueStrategy"),
    class!("processor.id.strategy.PartialKeyStrategy"),
    class!("processor.id.strategy.PartialValueStrategy"),
];
const WRITE_MODELS: &[&str] = &[
    class!("writemodel.strategy.DefaultWriteModelStrategy"),
    class!("writemodel.strategy.ReplaceOneDefaultStrategy"),
    class!("writemodel.strategy.InsertOneDefaultStrategy"),
    class!("writemodel.strategy.UpdateOneDefaultStrategy"),
    class!("writemodel.strategy.UpdateOneTimestampsStrategy"),
    class!("writemodel.strategy.DeleteOneDefaultStrategy"),
    class!("writemodel.strategy.ReplaceOneBusinessKeyStrategy"),
    class!("writemodel.strategy.UpdateOneBusinessKeyTimestampStrategy"),
    class!("writemodel.strategy.DeleteOneBusinessKeyStrategy"),
];
const DELETE_MODELS: &[&str] = &[
    class!("writemodel.strategy.DeleteOneDefaultStrategy"),
    class!("writemodel.strategy.DeleteOneTombstoneBusinessKeyStrategy"),
];
const HANDLERS: &[&str] = &[
    class!("cdc.mongodb.ChangeStreamHandler"),
    class!("cdc.debezium.mongodb.ChangeStreamHandler"),
    class!("cdc.debezium.mongodb.MongoDbHandler"),
    class!("cdc.debezium.rdbms.RdbmsHandler"),
    class!("cdc.debezium.rdbms.postgres.PostgresHandler"),
    class!("cdc.debezium.rdbms.mysql.MysqlHandler"),
];
const PROJECTION: Kind = Kind::Choice(&["none", "AllowList", "BlockList", "WhiteList", "BlackList"]);
const COUNT: Kind = Kind::Int { min: 0, max: i32::MAX as i64 };
const TRANSFORM: &str = "change the values in a contract, since no Java class can be loaded";
const ENCRYPT: &str = "encrypt the fields before they reach the topic";

/// What `topic.override.<topic>.` can stand before.
pub const OF_TOPIC: &[OptionSpec] = &[
    OptionSpec::new("database", Kind::Text, "The database to write to."),
    OptionSpec::new("collection", Kind::Text, "By default the topic's name; <name>_v<version> on a contract."),
    OptionSpec::new("namespace.mapper", Kind::Choice(MAPPERS), "What names a record's collection.").default(MAPPERS[0]),
    OptionSpec::new("namespace.mapper.key.database.field", Kind::Text, "The key's field that names the database."),
    OptionSpec::new("namespace.mapper.key.collection.field", Kind::Text, "The key's field that names the collection."),
    OptionSpec::new("namespace.mapper.value.database.field", Kind::Text, "The value's field that names the database."),
    OptionSpec::new(
        "namespace.mapper.value.collection.field",
        Kind::Text,
        "The value's field that names the collection.",
    ),
    OptionSpec::new("namespace.mapper.error.if.invalid", Kind::Bool, "Whether a record without that field is refused.")
        .default("false"),
    OptionSpec::new("change.data.capture.handler", Kind::Choice(HANDLERS), "Reads the records as change events."),
    OptionSpec::new(
        "change.data.capture.handler.keyless.changes",
        Kind::Bool,
        "Whether it applies updates and deletes of a table without a key.",
    )
    .default("false"),
    OptionSpec::new("change.data.capture.handler.remove.null.values", Kind::Bool, "Whether it leaves out null fields.")
        .default("false"),
    OptionSpec::new(
        "delete.on.null.values",
        Kind::Bool,
        "Whether a tombstone deletes its document; true on a contract and with a handler. Otherwise the first one asks.",
    ),
    OptionSpec::new(
        "truncate.enabled",
        Kind::Bool,
        "Whether a drop, rename or truncate event empties the collection. Unset, the first one asks.",
    ),
    ROUTED_OPTION,
    OptionSpec::new("unavailable.value.placeholder", Kind::Text, "What the source sends for an unchanged large value.")
        .default(DEFAULT_PLACEHOLDER),
    OptionSpec::new("writemodel.strategy", Kind::Choice(WRITE_MODELS), "How a value is written.")
        .default(WRITE_MODELS[0]),
    OptionSpec::new("delete.writemodel.strategy", Kind::Choice(DELETE_MODELS), "How a tombstone finds its document.")
        .default(DELETE_MODELS[0]),
    OptionSpec::new("document.id.strategy", Kind::Choice(ID_STRATEGIES), "Where `_id` comes from; a contract's key.")
        .default(ID_STRATEGIES[0]),
    OptionSpec::new("document.id.strategy.overwrite.existing", Kind::Bool, "Whether it replaces a value's own `_id`.")
        .default("false"),
    OptionSpec::new("document.id.strategy.uuid.format", Kind::Choice(&["string", "binary"]), "For UuidStrategy.")
        .default("string"),
    OptionSpec::new("document.id.strategy.partial.key.projection.type", PROJECTION, "For PartialKeyStrategy."),
    OptionSpec::new("document.id.strategy.partial.key.projection.list", Kind::List, "For PartialKeyStrategy."),
    OptionSpec::new("document.id.strategy.partial.value.projection.type", PROJECTION, "For PartialValueStrategy."),
    OptionSpec::new("document.id.strategy.partial.value.projection.list", Kind::List, "For PartialValueStrategy."),
    OptionSpec::new("post.processor.chain", Kind::List, "The steps that edit a record.")
        .default(class!("processor.DocumentIdAdder")),
    OptionSpec::new("key.projection.type", PROJECTION, "For PartialKeyStrategy, unless it has its own.")
        .default("none"),
    OptionSpec::new("key.projection.list", Kind::List, "The paths for a key projector."),
    OptionSpec::new("value.projection.type", PROJECTION, "For PartialValueStrategy, unless it has its own.")
        .default("none"),
    OptionSpec::new("value.projection.list", Kind::List, "The paths for a value projector."),
    OptionSpec::new("field.renamer.mapping", Kind::Text, "For RenameByMapping: [{oldName, newName}].").default("[]"),
    OptionSpec::new("field.renamer.regexp", Kind::Text, "For RenameByRegExp: [{regexp, pattern, replace}].")
        .default("[]"),
    OptionSpec::new("timeseries.timefield", Kind::Text, "Makes the collection a time series over this field."),
    OptionSpec::new("timeseries.metafield", Kind::Text, "The field that tells one series from another."),
    OptionSpec::new("timeseries.granularity", Kind::Choice(&["seconds", "minutes", "hours"]), "The usual interval."),
    OptionSpec::new(
        "timeseries.expire.after.seconds",
        Kind::Int { min: 0, max: i64::MAX },
        "0 keeps all measurements.",
    )
    .default("0"),
    OptionSpec::new("timeseries.timefield.auto.convert", Kind::Bool, "Whether a number or text there becomes a date.")
        .default("false"),
    OptionSpec::new(
        "timeseries.timefield.auto.convert.date.format",
        Kind::Text,
        "A Java pattern; by default ISO 8601.",
    ),
    OptionSpec::new("timeseries.timefield.auto.convert.locale.language.tag", Kind::Text, "Only English is supported."),
    OptionSpec::new("max.batch.size", COUNT, "The most writes in one command; 0 for no limit.").default("0"),
    OptionSpec::new("rate.limiting.every.n", COUNT, "After how many commands to rest.").default("0"),
    OptionSpec::new("rate.limiting.timeout", COUNT, "How many milliseconds to rest.").default("0"),
    OptionSpec::new(
        "mongo.errors.tolerance",
        Kind::Choice(&["none", "data", "all"]),
        "With none, a record that the sink refuses stops the task whatever errors.tolerance says.",
    ),
    OptionSpec::refused("field.value.transformer").instead(TRANSFORM),
    OptionSpec::refused("field.value.transformer.fields").instead(TRANSFORM),
    OptionSpec::new(
        "bulk.write.ordered",
        Kind::Bool,
        "Whether keys that may spread a document's change events over partitions stop the task.",
    )
    .default("true"),
    OptionSpec::tuning("max.num.retries"),
    OptionSpec::tuning("retries.defer.timeout"),
];

/// Declared for the whole connector elsewhere, and open to overrides too.
pub const OF_ERRORS: &[OptionSpec] = &[
    OptionSpec::new("errors.tolerance", Kind::Choice(&["none", "data", "all"]), ""),
    OptionSpec::tuning("errors.log.enable"),
    OptionSpec::tuning("mongo.errors.log.enable"),
];

const OF_CONNECTOR: &[OptionSpec] = &[
    OptionSpec::new("topic.override.*", Kind::Text, "topic.override.<topic>.<option> sets an option for one topic."),
    OptionSpec::refused("csfle.enabled").default("false").instead(ENCRYPT),
    OptionSpec::refused("csfle.key.vault.namespace").instead(ENCRYPT),
    OptionSpec { kind: Kind::Secret, ..OptionSpec::refused("csfle.local.master.key").instead(ENCRYPT) },
    OptionSpec::refused("csfle.schema.map").instead(ENCRYPT),
    OptionSpec::tuning("csfle.bypass.query.analysis"),
];

pub fn specs() -> Vec<OptionSpec> {
    [&mongo_kafka_options::common(), OF_TOPIC, OF_CONNECTOR].concat()
}
