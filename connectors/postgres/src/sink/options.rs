//! The options of Debezium's JDBC sink.

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::placeholder::{DEFAULT_PLACEHOLDER, read_placeholder};
use lockgate_schemas::Bytes;

use super::jdbc_url::Target;
use super::naming::Naming;

pub const SPECS: &[OptionSpec] = &[
    OptionSpec::new("connection.url", Kind::Text, "jdbc:postgresql://host:port/database").required(),
    OptionSpec::new("connection.username", Kind::Text, "The user, unless the URL names one."),
    OptionSpec::new("connection.password", Kind::Secret, "The user's password."),
    OptionSpec::new(
        "insert.mode",
        Kind::Choice(&["insert", "upsert", "update"]),
        "How rows are written; upsert on a contract.",
    )
    .default("insert"),
    OptionSpec::new(
        "primary.key.mode",
        Kind::Choice(&["none", "kafka", "record_key", "record_value", "record_header"]),
        "Where the key columns come from; record_key on a contract.",
    )
    .default("none"),
    OptionSpec::new("primary.key.fields", Kind::List, "The key's fields; by default all of the record key's."),
    OptionSpec::new("delete.enabled", Kind::Bool, "Whether deletes and tombstones delete rows; true on a contract."),
    OptionSpec::new("truncate.enabled", Kind::Bool, "Whether truncates empty the table; by default as delete.enabled."),
    OptionSpec::new(
        "collection.name.format",
        Kind::Text,
        "[schema.]table, with ${topic} and ${source.<field>}; <name>_v<version> on a contract.",
    )
    .default("${topic}")
    .aliases(&["table.name.format"]),
    OptionSpec::new(
        "schema.evolution",
        Kind::Choice(&["none", "basic", "validate-only"]),
        "With basic, tables are created, extended and widened; basic on a contract.",
    )
    .default("none"),
    OptionSpec::new("quote.identifiers", Kind::Bool, "Whether names keep their capitals.").default("false"),
    OptionSpec::new("field.include.list", Kind::List, "The only fields to write, each as [topic:]field."),
    OptionSpec::new("field.exclude.list", Kind::List, "Fields to leave out, each as [topic:]field."),
    OptionSpec::new("unavailable.value.placeholder", Kind::Text, "What the source sends for an unchanged large value.")
        .default(DEFAULT_PLACEHOLDER),
    OptionSpec::tuning("batch.size"),
    OptionSpec::tuning("use.reduction.buffer"),
    OptionSpec::tuning("flush.max.retries"),
    OptionSpec::tuning("flush.retry.delay.ms"),
    OptionSpec::tuning("connection.provider"),
    OptionSpec::tuning("connection.pool.*"),
    OptionSpec::tuning("connection.restart.on.errors"),
    OptionSpec::tuning("dialect.*"),
    OptionSpec::tuning("hibernate.*"),
    OptionSpec::refused("hibernate.default_schema"),
    OptionSpec::refused("hibernate.connection.*"),
    OptionSpec::refused("use.time.zone").default("UTC").aliases(&["database.time_zone"]),
    OptionSpec::refused("collection.naming.strategy")
        .default("io.debezium.sink.naming.DefaultCollectionNamingStrategy"),
    OptionSpec::refused("table.naming.strategy")
        .default("io.debezium.connector.jdbc.naming.DefaultTableNamingStrategy"),
    OptionSpec::refused("column.naming.strategy")
        .default("io.debezium.connector.jdbc.naming.DefaultColumnNamingStrategy"),
    OptionSpec::refused("collection.naming.*"),
    OptionSpec::refused("column.naming.*"),
    OptionSpec::refused("collection.table.format").default("${table}"),
    OptionSpec::refused("cloud.events.schema.name.pattern"),
    // Confluent's names for the options above.
    OptionSpec::refused("connection.user"),
    OptionSpec::refused("pk.mode"),
    OptionSpec::refused("pk.fields"),
    OptionSpec::refused("auto.create").default("false"),
    OptionSpec::refused("auto.evolve").default("false"),
    OptionSpec::refused("fields.whitelist"),
    OptionSpec::refused("quote.sql.identifiers"),
    OptionSpec::refused("db.timezone").default("UTC"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InsertMode {
    Insert,
    Upsert,
    Update,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyMode {
    None,
    Kafka,
    RecordKey,
    RecordValue,
    RecordHeader,
}

pub struct SinkOptions {
    pub target: Target,
    pub insert_mode: InsertMode,
    /// Whether the config says what becomes of an update. If not, the first one stops the task.
    pub updates_decided: bool,
    /// `None` if the config does not say. Then the first delete stops the task.
    pub deletes: Option<bool>,
    pub truncates: Option<bool>,
    pub key_mode: KeyMode,
    /// The config asks for no key, so each of a contract's events is a new row.
    pub appends_events: bool,
    pub key_fields: Vec<String>,
    pub naming: Naming,
    pub evolves: bool,
    pub fields: FieldFilter,
    pub placeholder: Bytes,
}

impl SinkOptions {
    pub fn read(options: &Options) -> Self {
        let on_contract = options.is_set("contracts");
        let choice = |name, for_contract| match on_contract && !options.is_set(name) {
            true => for_contract,
            false => options.text(name),
        };
        let said = |name| options.is_set(name).then(|| options.flag(name));
        let insert_mode = match choice("insert.mode", "upsert") {
            "upsert" => InsertMode::Upsert,
            "update" => InsertMode::Update,
            _ => InsertMode::Insert,
        };
        let key_mode = match choice("primary.key.mode", "record_key") {
            "kafka" => KeyMode::Kafka,
            "record_key" => KeyMode::RecordKey,
            "record_value" => KeyMode::RecordValue,
            "record_header" => KeyMode::RecordHeader,
            _ => KeyMode::None,
        };
        let appends = insert_mode == InsertMode::Insert && options.is_set("insert.mode");
        let deletes_by_contract = on_contract && key_mode == KeyMode::RecordKey;
        let deletes = said("delete.enabled").or(appends.then_some(false)).or(deletes_by_contract.then_some(true));
        let read = Self {
            target: read_target(options),
            insert_mode,
            updates_decided: on_contract || options.is_set("insert.mode"),
            deletes,
            truncates: said("truncate.enabled").or(deletes),
            key_mode,
            appends_events: !options.is_set("primary.key.mode") && (appends || !options.is_set("insert.mode")),
            key_fields: options.list("primary.key.fields").into_iter().map(str::to_owned).collect(),
            naming: Naming::read(options),
            evolves: choice("schema.evolution", "basic") == "basic",
            fields: FieldFilter::read(options),
            placeholder: read_placeholder(options),
        };
        read.check_modes(options);
        read
    }

    fn check_modes(&self, options: &Options) {
        if self.insert_mode == InsertMode::Upsert && self.deletes.is_none() {
            options.reject(
                "delete.enabled",
                "is required with insert.mode=upsert: true deletes the rows that the source deletes, false keeps them",
            );
        }
        let deletes = self.deletes == Some(true);
        match self.key_mode {
            KeyMode::None if self.insert_mode != InsertMode::Insert && !deletes => {
                options.reject("primary.key.mode", "must name a key, such as record_key, to upsert or update by");
            }
            KeyMode::Kafka | KeyMode::RecordValue | KeyMode::RecordHeader if deletes => {
                options.reject("primary.key.mode", "must be record_key with delete.enabled=true");
            }
            KeyMode::RecordHeader if self.key_fields.is_empty() => {
                options.reject("primary.key.fields", "must name the headers with primary.key.mode=record_header");
            }
            KeyMode::None | KeyMode::Kafka if !self.key_fields.is_empty() => options
                .reject("primary.key.fields", "needs primary.key.mode to be record_key, record_value or record_header"),
            _ => {}
        }
    }
}

fn read_target(options: &Options) -> Target {
    let mut target = Target::new(options.text("connection.username"), options.get("connection.password"));
    match options.get("connection.url").map(|url| target.read_url(url)) {
        Some(Err(problem)) => options.reject("connection.url", problem),
        _ if target.settings.user.is_empty() => {
            options.reject("connection.username", "is required, unless connection.url has a user parameter");
        }
        _ => {}
    }
    target
}

pub struct FieldFilter {
    /// Whether the listed fields are those to write, or those to leave out.
    includes: bool,
    listed: Vec<String>,
}

impl FieldFilter {
    fn read(options: &Options) -> Self {
        let includes = options.is_set("field.include.list");
        if includes && options.is_set("field.exclude.list") {
            options.reject("field.exclude.list", "cannot be set together with field.include.list");
        }
        let listed = options.list(if includes { "field.include.list" } else { "field.exclude.list" });
        Self { includes, listed: listed.into_iter().map(str::to_owned).collect() }
    }

    pub fn keeps(&self, topic: &str, field: &str) -> bool {
        let names = |entry: &String| {
            entry == field || entry.split_once(':').is_some_and(|(of, name)| (of.trim(), name.trim()) == (topic, field))
        };
        self.listed.iter().any(names) == self.includes
    }
}

#[cfg(test)]
mod tests {
    use lockgate_connector::Config;

    use super::*;

    fn read(pairs: &[(&str, &str)]) -> (SinkOptions, Vec<String>) {
        let specs = [SPECS, &[OptionSpec::new("contracts", Kind::List, "")]].concat();
        let url = [("connection.url", "jdbc:postgresql://db/shop?user=app")];
        let config: Config = url.iter().chain(pairs).map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let options = Options::new(&specs, &config);
        let read = SinkOptions::read(&options);
        (read, options.into_problems().into_iter().map(|problem| problem.option).collect())
    }

    #[test]
    fn a_contract_needs_no_further_options() {
        let (options, problems) = read(&[("contracts", "customers@2")]);
        assert_eq!(problems, [""; 0]);
        assert_eq!((options.insert_mode, options.key_mode), (InsertMode::Upsert, KeyMode::RecordKey));
        assert_eq!((options.deletes, options.evolves), (Some(true), true));
    }

    #[test]
    fn an_upsert_sink_must_say_whether_it_deletes_and_truncates_follow() {
        let upsert = [("insert.mode", "upsert"), ("primary.key.mode", "record_key")];
        assert_eq!(read(&upsert).1, ["delete.enabled"]);
        assert_eq!(read(&[upsert[0], upsert[1], ("delete.enabled", "true")]).0.truncates, Some(true));
        assert_eq!(read(&[("insert.mode", "insert")]).0.deletes, Some(false));
        assert_eq!(read(&[]).0.deletes, None);
    }

    #[test]
    fn field_lists_may_name_a_topic() {
        let filter = read(&[("field.exclude.list", "secret, orders:note")]).0.fields;
        assert!(!filter.keeps("users", "secret") && !filter.keeps("orders", "note") && filter.keeps("users", "note"));
    }
}
