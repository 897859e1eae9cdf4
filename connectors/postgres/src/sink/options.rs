//! Reads the options of either class.

use lockgate_connector::Options;
use lockgate_debezium::placeholder::read_placeholder;
use lockgate_debezium::truncates::ROUTED_OPTION;
use lockgate_schemas::Bytes;

use super::classes::{Class, Vendor};
use super::jdbc_url::Target;
use super::naming::Naming;
use super::time_zone::TimeZone;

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
    pub class: &'static Class,
    pub target: Target,
    pub insert_mode: InsertMode,
    /// Whether the config says what becomes of an update. If not, the first one stops the task.
    pub updates_decided: bool,
    /// `None` if the config does not say. Then the first delete stops the task.
    pub deletes: Option<bool>,
    pub truncates: Option<bool>,
    pub routed_truncates: bool,
    pub key_mode: KeyMode,
    /// The config asks for no key, so each of a contract's events is a new row.
    pub appends_events: bool,
    pub key_fields: Vec<String>,
    pub naming: Naming,
    pub creates: bool,
    pub evolves: bool,
    /// The topics whose tables have to exist when a task starts.
    pub validated_topics: Vec<String>,
    /// Whether a batch may be reduced to the last state of each row.
    pub folds: bool,
    pub time_zone: Option<TimeZone>,
    pub fields: FieldFilter,
    pub placeholder: Bytes,
}

impl SinkOptions {
    pub fn read(options: &Options, class: &'static Class) -> Self {
        let (on_contract, is_debezium) = (options.is_set("contracts"), class.vendor == Vendor::Debezium);
        let choice = |name, for_contract| match on_contract && !options.is_set(name) {
            true => for_contract,
            false => options.text(name),
        };
        let said = |name| options.is_set(name).then(|| options.flag(name));
        let list = |name| options.list(name).into_iter().map(str::to_owned).collect();
        let insert_mode = match choice("insert.mode", "upsert") {
            "upsert" => InsertMode::Upsert,
            "update" => InsertMode::Update,
            _ => InsertMode::Insert,
        };
        let key_mode = match choice(class.key_mode, "record_key") {
            "kafka" => KeyMode::Kafka,
            "record_key" => KeyMode::RecordKey,
            "record_value" => KeyMode::RecordValue,
            "record_header" => KeyMode::RecordHeader,
            _ => KeyMode::None,
        };
        let appends = insert_mode == InsertMode::Insert && options.is_set("insert.mode");
        let deletes_by_contract = on_contract && key_mode == KeyMode::RecordKey;
        // Confluent's sink stops at a tombstone that it is not told to apply.
        let skips_deletes = appends && (is_debezium || on_contract);
        let deletes = said("delete.enabled").or(skips_deletes.then_some(false)).or(deletes_by_contract.then_some(true));
        let [creates, evolves] = match class.vendor {
            Vendor::Debezium => [choice("schema.evolution", "basic") == "basic"; 2],
            Vendor::Confluent => ["auto.create", "auto.evolve"].map(|name| said(name).unwrap_or(on_contract)),
        };
        // A transform may send a topic anywhere.
        let validates = options.text("schema.evolution") == "validate-only" && !options.is_set("transforms");
        let target = read_target(options, class);
        let read = Self {
            class,
            insert_mode,
            updates_decided: on_contract || options.is_set("insert.mode"),
            deletes,
            truncates: said("truncate.enabled").or(deletes),
            routed_truncates: options.flag(ROUTED_OPTION.name),
            key_mode,
            appends_events: !options.is_set(class.key_mode) && (appends || !options.is_set("insert.mode")),
            key_fields: list(class.key_fields),
            naming: Naming::read(options, class, &target.settings.dbname),
            target,
            creates,
            evolves,
            validated_topics: if validates { list("topics") } else { Vec::new() },
            folds: !is_debezium || options.text("keyed.message.batch.mode") != "passthrough",
            time_zone: TimeZone::read(options, class.time_zone, on_contract || !is_debezium),
            fields: FieldFilter::read(options, class),
            placeholder: read_placeholder(options),
        };
        read.check_modes(options, is_debezium);
        read
    }

    fn check_modes(&self, options: &Options, is_debezium: bool) {
        let Class { key_mode, key_fields, .. } = self.class;
        if self.insert_mode == InsertMode::Upsert && self.deletes.is_none() && is_debezium {
            options.reject(
                "delete.enabled",
                "is required with insert.mode=upsert: true deletes the rows that the source deletes, false keeps them",
            );
        }
        let (deletes, names) = (self.deletes == Some(true), self.key_fields.len());
        match self.key_mode {
            KeyMode::None if self.insert_mode != InsertMode::Insert && !deletes => {
                options.reject(key_mode, "must name a key, such as record_key, to upsert or update by");
            }
            KeyMode::Kafka if deletes => options.reject(key_mode, "cannot be kafka with delete.enabled=true"),
            KeyMode::RecordValue if deletes && !is_debezium => {
                options.reject(key_mode, "must be record_key with delete.enabled=true");
            }
            KeyMode::None | KeyMode::Kafka if names > 0 && is_debezium => {
                options.reject(key_fields, format!("needs {key_mode} to be record_key, record_value or record_header"));
            }
            KeyMode::Kafka if !matches!(names, 0 | 3) => {
                options.reject(key_fields, "must name three columns: for the topic, the partition and the offset");
            }
            _ => {}
        }
    }
}

fn read_target(options: &Options, class: &Class) -> Target {
    let mut target = Target::new(options.text(class.user), options.get("connection.password"));
    let is_parameter = |option: &str| options.spec_of(option).is_some_and(|spec| spec.name == "connection.*");
    for (name, value) in options.with_prefix("connection.") {
        let option = format!("connection.{name}");
        if is_parameter(&option)
            && let Err(problem) = target.read_parameter(&name, value.trim())
        {
            options.reject(&option, problem);
        }
    }
    match options.get("connection.url").map(|url| target.read_url(url)) {
        Some(Err(problem)) => options.reject("connection.url", problem),
        _ if target.settings.user.is_empty() => {
            options.reject(class.user, "is required, unless connection.url has a user parameter");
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
    fn read(options: &Options, class: &Class) -> Self {
        let includes = options.is_set(class.include_list);
        if includes && options.is_set("field.exclude.list") {
            options.reject("field.exclude.list", format!("cannot be set together with {}", class.include_list));
        }
        let listed = options.list(if includes { class.include_list } else { "field.exclude.list" });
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
    use lockgate_connector::{Config, Kind, OptionSpec};

    use super::super::classes::{CONFLUENT, DEBEZIUM};
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> (SinkOptions, Vec<String>) {
        read_as(&DEBEZIUM, pairs)
    }

    fn read_as(class: &'static Class, pairs: &[(&str, &str)]) -> (SinkOptions, Vec<String>) {
        let mut specs = class.specs();
        specs.extend(["contracts", "topics", "transforms"].map(|name| OptionSpec::new(name, Kind::List, "")));
        let url = [("connection.url", "jdbc:postgresql://db/shop?user=app")];
        let config: Config = url.iter().chain(pairs).map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let options = Options::new(&specs, &config);
        let read = SinkOptions::read(&options, class);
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
    fn each_class_has_its_own_names_and_defaults() {
        let upsert = [("insert.mode", "upsert"), ("pk.mode", "record_key"), ("auto.create", "true")];
        let (options, problems) = read_as(&CONFLUENT, &upsert);
        assert_eq!(problems, [""; 0]);
        assert_eq!((options.deletes, options.creates, options.evolves), (None, true, false));
        assert_eq!([&options, &read(&[]).0].map(|options| options.naming.identifier("Id")), ["Id", "id"]);
        assert_eq!(read(&upsert[1..]).1, ["auto.create", "pk.mode"]);
        assert_eq!(read_as(&CONFLUENT, &[("primary.key.mode", "kafka")]).1, ["primary.key.mode"]);
        assert_eq!(read_as(&CONFLUENT, &[("pk.mode", "kafka"), ("pk.fields", "a,b")]).1, ["pk.fields"]);
        assert_eq!(read_as(&CONFLUENT, &[("connection.sslmode", "maybe")]).1, ["connection.sslmode"]);
    }

    #[test]
    fn field_lists_may_name_a_topic() {
        let filter = read(&[("field.exclude.list", "secret, orders:note")]).0.fields;
        assert!(!filter.keeps("users", "secret") && !filter.keeps("orders", "note") && filter.keeps("users", "note"));
    }
}
