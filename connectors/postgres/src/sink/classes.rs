//! The two classes that the sink answers to, each with its own names and defaults for the options.

use lockgate_connector::{Kind, OptionSpec};
use lockgate_debezium::placeholder::DEFAULT_PLACEHOLDER;
use lockgate_debezium::truncates::ROUTED_OPTION;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Debezium,
    Confluent,
}

/// The options that the classes name differently, and the settings that advice quotes.
pub struct Class {
    pub vendor: Vendor,
    pub name: &'static str,
    pub user: &'static str,
    pub key_mode: &'static str,
    pub key_fields: &'static str,
    pub table_format: &'static str,
    pub include_list: &'static str,
    pub time_zone: &'static str,
    pub to_create: &'static str,
    pub to_evolve: &'static str,
    pub to_keep_capitals: &'static str,
    own_specs: &'static [OptionSpec],
}

impl Class {
    pub fn specs(&self) -> Vec<OptionSpec> {
        [OF_BOTH, self.own_specs].concat()
    }
}

pub const DEBEZIUM: Class = Class {
    vendor: Vendor::Debezium,
    name: "io.debezium.connector.jdbc.JdbcSinkConnector",
    user: "connection.username",
    key_mode: "primary.key.mode",
    key_fields: "primary.key.fields",
    table_format: "collection.name.format",
    include_list: "field.include.list",
    time_zone: "use.time.zone",
    to_create: "schema.evolution=basic",
    to_evolve: "schema.evolution=basic",
    to_keep_capitals: "quote.identifiers=true",
    own_specs: OF_DEBEZIUM,
};

pub const CONFLUENT: Class = Class {
    vendor: Vendor::Confluent,
    name: "io.confluent.connect.jdbc.JdbcSinkConnector",
    user: "connection.user",
    key_mode: "pk.mode",
    key_fields: "pk.fields",
    table_format: "table.name.format",
    include_list: "fields.whitelist",
    time_zone: "db.timezone",
    to_create: "auto.create=true",
    to_evolve: "auto.evolve=true",
    to_keep_capitals: "quote.sql.identifiers=always",
    own_specs: OF_CONFLUENT,
};

pub const PASSTHROUGH_NAMING: &str = "io.debezium.sink.naming.PassthroughCollectionNamingStrategy";
const DEFAULT_NAMING: &str = "io.debezium.sink.naming.DefaultCollectionNamingStrategy";

const USER_HELP: &str = "The user, unless the URL names one.";
const KEY_MODE_HELP: &str = "Where the key columns come from; record_key on a contract.";
const TIME_ZONE_HELP: &str = "The zone in which an instant is written to a column without a zone, and in which a \
                              timestamp without a zone is read for a column with one.";

const OF_BOTH: &[OptionSpec] = &[
    OptionSpec::new("connection.url", Kind::Text, "jdbc:postgresql://host:port/database").required(),
    OptionSpec::new("connection.password", Kind::Secret, "The user's password."),
    OptionSpec::new(
        "insert.mode",
        Kind::Choice(&["insert", "upsert", "update"]),
        "How rows are written; upsert on a contract.",
    )
    .default("insert"),
    OptionSpec::new("delete.enabled", Kind::Bool, "Whether deletes and tombstones delete rows; true on a contract."),
    OptionSpec::new("truncate.enabled", Kind::Bool, "Whether truncates empty the table; by default as delete.enabled."),
    ROUTED_OPTION,
    OptionSpec::new("field.exclude.list", Kind::List, "Fields to leave out, each as [topic:]field."),
    OptionSpec::new("unavailable.value.placeholder", Kind::Text, "What the source sends for an unchanged large value.")
        .default(DEFAULT_PLACEHOLDER),
    OptionSpec::tuning("batch.size"),
];

const OF_DEBEZIUM: &[OptionSpec] = &[
    OptionSpec::new("connection.username", Kind::Text, USER_HELP),
    OptionSpec::new(
        "primary.key.mode",
        Kind::Choice(&["none", "kafka", "record_key", "record_value", "record_header"]),
        KEY_MODE_HELP,
    )
    .default("none"),
    OptionSpec::new("primary.key.fields", Kind::List, "The key's fields or headers; by default all of them."),
    OptionSpec::new(
        "collection.name.format",
        Kind::Text,
        "[schema.]table, with ${topic} and ${source.<field>}; <name>_v<version> on a contract.",
    )
    .default("${topic}")
    .aliases(&["table.name.format"]),
    OptionSpec::new(
        "collection.naming.strategy",
        Kind::Choice(&[
            DEFAULT_NAMING,
            PASSTHROUGH_NAMING,
            "io.debezium.connector.jdbc.naming.DefaultTableNamingStrategy",
        ]),
        "By default a topic's dots become underscores; with the passthrough strategy a dot names the schema.",
    )
    .default(DEFAULT_NAMING)
    .aliases(&["table.naming.strategy"]),
    OptionSpec::new(
        "column.naming.strategy",
        Kind::Choice(&[
            "io.debezium.connector.jdbc.naming.DefaultColumnNamingStrategy",
            "io.debezium.sink.naming.DefaultColumnNamingStrategy",
        ]),
        "A column is named after its field. For other names, use the ReplaceField transform.",
    ),
    OptionSpec::new(
        "schema.evolution",
        Kind::Choice(&["none", "basic", "validate-only"]),
        "With basic, tables are created, extended and widened; with validate-only, those of `topics` must exist at \
         the start. basic on a contract.",
    )
    .default("none"),
    OptionSpec::new("quote.identifiers", Kind::Bool, "Whether names keep their capitals.").default("false"),
    OptionSpec::new("field.include.list", Kind::List, "The only fields to write, each as [topic:]field."),
    OptionSpec::new("use.time.zone", Kind::Text, TIME_ZONE_HELP).default("UTC").aliases(&["database.time_zone"]),
    OptionSpec::new(
        "keyed.message.batch.mode",
        Kind::Choice(&["deduplication", "passthrough"]),
        "With passthrough each record is a statement of its own, so that triggers see every state of a row.",
    )
    .default("deduplication"),
    OptionSpec::tuning("use.reduction.buffer"),
    OptionSpec::tuning("enable.sces"),
    OptionSpec::tuning("flush.max.retries"),
    OptionSpec::tuning("flush.retry.delay.ms"),
    OptionSpec::tuning("connection.provider"),
    OptionSpec::tuning("connection.pool.*"),
    OptionSpec::tuning("connection.restart.on.errors"),
    OptionSpec::tuning("dialect.*"),
    OptionSpec::tuning("hibernate.*"),
    OptionSpec::refused("hibernate.default_schema").instead("name the schema in collection.name.format"),
    OptionSpec::refused("hibernate.jdbc.time_zone").instead("set use.time.zone"),
    OptionSpec::refused("hibernate.connection.*").instead("put it into connection.url"),
    OptionSpec::refused("collection.naming.*").instead("set collection.name.format, or use the RegexRouter transform"),
    OptionSpec::refused("column.naming.*").instead("use the ReplaceField transform"),
    OptionSpec::refused("collection.table.format").default("${table}").instead("set collection.name.format"),
    OptionSpec::refused("cloud.events.schema.name.pattern")
        .default(r".*CloudEvents\.Envelope$")
        .instead("take the envelope out of its CloudEvent with the ExtractField transform"),
    // The other class's names.
    OptionSpec::refused("connection.user").instead("this class calls it connection.username"),
    OptionSpec::refused("pk.mode").instead("this class calls it primary.key.mode"),
    OptionSpec::refused("pk.fields").instead("this class calls it primary.key.fields"),
    OptionSpec::refused("auto.create").instead("set schema.evolution=basic").default("false"),
    OptionSpec::refused("auto.evolve").instead("set schema.evolution=basic").default("false"),
    OptionSpec::refused("fields.whitelist").instead("this class calls it field.include.list"),
    OptionSpec::refused("quote.sql.identifiers").instead("set quote.identifiers"),
    OptionSpec::refused("db.timezone").instead("this class calls it use.time.zone").default("UTC"),
];

const OF_CONFLUENT: &[OptionSpec] = &[
    OptionSpec::new("connection.user", Kind::Text, USER_HELP),
    OptionSpec::new("connection.*", Kind::Text, "A parameter of the driver, as connection.url takes them."),
    OptionSpec { kind: Kind::Secret, ..OptionSpec::refused("connection.sslpassword").instead("decrypt the key") },
    OptionSpec::new("pk.mode", Kind::Choice(&["none", "kafka", "record_key", "record_value"]), KEY_MODE_HELP)
        .default("none"),
    OptionSpec::new(
        "pk.fields",
        Kind::List,
        "The key's fields, by default all of them; with pk.mode=kafka, the columns for topic, partition and offset.",
    ),
    OptionSpec::new(
        "table.name.format",
        Kind::Text,
        "[schema.]table, with ${topic}, whose dots count too; <name>_v<version> on a contract.",
    )
    .default("${topic}"),
    OptionSpec::new("auto.create", Kind::Bool, "Whether missing tables are created; true on a contract.")
        .default("false"),
    OptionSpec::new("auto.evolve", Kind::Bool, "Whether tables are extended and widened; true on a contract.")
        .default("false"),
    OptionSpec::new("quote.sql.identifiers", Kind::Choice(&["always", "never"]), "Whether names keep their capitals.")
        .default("always"),
    OptionSpec::new("fields.whitelist", Kind::List, "The only fields to write, besides the key's."),
    OptionSpec::new("db.timezone", Kind::Text, TIME_ZONE_HELP).default("UTC"),
    OptionSpec::new("dialect.name", Kind::Choice(&["PostgreSqlDatabaseDialect"]), "The target is always Postgres."),
    OptionSpec::tuning("date.timezone"),
    OptionSpec::tuning("table.types"),
    OptionSpec::tuning("max.retries"),
    OptionSpec::tuning("retry.backoff.ms"),
    OptionSpec::tuning("connection.attempts"),
    OptionSpec::tuning("connection.backoff.ms"),
    OptionSpec::tuning("trim.sensitive.log"),
    OptionSpec::tuning("mssql.use.merge.holdlock"),
    OptionSpec::refused("replace.null.with.default")
        .default("false")
        .instead("NULL stays NULL; for defaults, set it on the converter or on a transform"),
    OptionSpec::refused("timestamp.fields.list").instead("use the TimestampConverter transform"),
    OptionSpec::refused("jdbc.credentials.provider.*").instead("take the password from a config provider"),
    // The other class's names.
    OptionSpec::refused("connection.username").instead("this class calls it connection.user"),
    OptionSpec::refused("primary.key.mode").instead("this class calls it pk.mode"),
    OptionSpec::refused("primary.key.fields").instead("this class calls it pk.fields"),
    OptionSpec::refused("collection.name.format").instead("this class calls it table.name.format"),
    OptionSpec::refused("schema.evolution").instead("set auto.create and auto.evolve").default("none"),
    OptionSpec::refused("field.include.list").instead("this class calls it fields.whitelist"),
    OptionSpec::refused("quote.identifiers").instead("set quote.sql.identifiers"),
    OptionSpec::refused("use.time.zone").instead("this class calls it db.timezone").default("UTC"),
];
