//! The config that makes a connector do here what it does in Kafka Connect.

use anyhow::bail;
use lockgate_connector::Config;

const CONVERTERS: [&str; 3] = ["key.converter", "value.converter", "header.converter"];

/// Those of the worker's client settings that decide what is written or read.
const PRODUCER_SETTINGS: [&str; 4] = ["compression.", "max.request.size", "partitioner.", "interceptor.classes"];
const CONSUMER_SETTINGS: [&str; 2] = ["auto.offset.reset", "interceptor.classes"];

const NULL_BECOMES_DEFAULT: &str = "NULL becomes the column's default";
const REPLACES_NULL: [&str; 10] = [
    "Cast",
    "ExtractField",
    "Flatten",
    "HeaderFrom",
    "InsertField",
    "MaskField",
    "ReplaceField",
    "SetSchemaMetadata",
    "TimestampConverter",
    "ValueToKey",
];

/// An option, the original's default where ours is another, and what that does.
type Original = (&'static str, &'static str, &'static str);

const DEBEZIUM: [Original; 2] = [
    ("skipped.operations", "t", "truncates are not published"),
    ("extended.headers.enabled", "true", "records have Debezium's context headers"),
];
const POSTGRES: [Original; 2] = [
    ("event.converting.failure.handling.mode", "warn", "a value that does not fit its type becomes null"),
    ("include.unknown.datatypes", "false", "columns of unknown types are left out"),
];
const JDBC_SINK: [Original; 2] =
    [("delete.enabled", "false", "deletes are skipped"), ("truncate.enabled", "false", "truncates are skipped")];
const DOCUMENTS_ONLY: [Original; 1] =
    [("publish.full.document.only.tombstone.on.delete", "false", "deletes are not published")];
const REPLACING_NULL: Original = ("replace.null.with.default", "true", NULL_BECOMES_DEFAULT);
const DROPPING_TRUNCATES: Original = ("drop.truncates", "true", "truncates are dropped");
const OUTBOX_EXPANSION: [Original; 2] = [
    ("table.json.payload.null.behavior", "ignore", "a payload's nulls are left out"),
    ("table.json.payload.empty.array.behavior", "ignore", "a payload's empty arrays are left out"),
];

pub struct Translation {
    pub config: Config,
    /// Each thing that was changed, or that will differ all the same. They quote no value that could be a secret.
    pub notes: Vec<String>,
}

/// `Cast` for `org.apache.kafka.connect.transforms.Cast$Value`.
fn simple_name(class: &str) -> &str {
    class.trim().rsplit('.').next().and_then(|name| name.split('$').next()).unwrap_or_default()
}

fn value_of<'a>(config: &'a Config, option: &str) -> Option<&'a str> {
    config.get(option).map(|value| value.trim()).filter(|value| !value.is_empty())
}

fn is(config: &Config, option: &str, value: &str) -> bool {
    value_of(config, option).is_some_and(|given| given.eq_ignore_ascii_case(value))
}

/// Whether the config itself expects the slot to run ahead of the offset.
pub fn trusts_slot(config: &Config) -> bool {
    is(config, "lsn.flush.mode", "connector_and_driver")
        || ["trust_slot", "trust_greater_lsn"].iter().any(|value| is(config, "offset.mismatch.strategy", value))
}

impl Translation {
    pub fn new(
        config: Config,
        is_source: bool,
        worker: Option<&Config>,
        set: &[(String, String)],
    ) -> anyhow::Result<Self> {
        if is(&config, "slot.drop.on.stop", "true") {
            bail!(
                "stopping it would drop its replication slot, and the changes in that; it has slot.drop.on.stop=true"
            );
        }
        let mut this = Self { config, notes: Vec::new() };
        match worker {
            Some(worker) => {
                CONVERTERS.iter().for_each(|converter| this.inherit_converter(converter, worker));
                this.inherit_client(is_source, worker);
            }
            None => this.notes.push("what it inherits from Connect's worker is not known without --worker-file".into()),
        }
        if this.config.remove("offsets.storage.topic").is_some() {
            this.notes.push("offsets.storage.topic is dropped; its offsets are kept with the worker's".to_owned());
        }
        this.config.extend(set.iter().cloned());
        if let Some(missing) = CONVERTERS[..2].iter().find(|converter| value_of(&this.config, converter).is_none()) {
            bail!(
                "it takes {missing} from Connect's worker file, which REST does not show; pass that with --worker-file"
            );
        }
        this.keep_connector_defaults();
        CONVERTERS[..2].iter().for_each(|converter| this.keep_converter_defaults(converter));
        this.keep_transform_defaults();
        this.note_what_remains(is_source, worker);
        for (option, _) in set.iter().filter(|(_, value)| value.is_empty()) {
            this.config.remove(option);
        }
        Ok(this)
    }

    /// Connect reads a connector's options for a converter only if the connector names its class too.
    fn inherit_converter(&mut self, converter: &str, worker: &Config) {
        if value_of(&self.config, converter).is_some() {
            return;
        }
        let prefix = format!("{converter}.");
        for (option, _) in self.config.extract_if(.., |option, _| option.starts_with(&prefix)) {
            self.notes
                .push(format!("{option} is dropped: Connect ignores it, since the connector sets no {converter}"));
        }
        let Some(class) = value_of(worker, converter) else { return };
        let inherited = worker.iter().filter(|(option, _)| *option == converter || option.starts_with(&prefix));
        self.config.extend(inherited.map(|(option, value)| (option.clone(), value.clone())));
        self.notes.push(format!("{converter} is the worker file's {}, with its options", simple_name(class)));
    }

    fn inherit_client(&mut self, is_source: bool, worker: &Config) {
        let (client, settings) =
            if is_source { ("producer.", &PRODUCER_SETTINGS[..]) } else { ("consumer.", &CONSUMER_SETTINGS[..]) };
        for (setting, value) in worker.iter().filter_map(|(key, value)| Some((key.strip_prefix(client)?, value))) {
            let option = format!("{client}override.{setting}");
            if settings.iter().any(|start| setting.starts_with(start)) && !self.config.contains_key(&option) {
                self.notes.push(format!("{option} is the worker file's {client}{setting}"));
                self.config.insert(option, value.clone());
            }
        }
    }

    fn keep(&mut self, option: &str, value: &str, effect: &str) {
        if !self.config.contains_key(option) {
            self.config.insert(option.to_owned(), value.to_owned());
            self.notes.push(format!("{option}={value} keeps the original's default: {effect}"));
        }
    }

    fn class(&self) -> &str {
        simple_name(value_of(&self.config, "connector.class").unwrap_or_default()).trim_end_matches("Connector")
    }

    fn keep_connector_defaults(&mut self) {
        let is_confluents = value_of(&self.config, "connector.class").is_some_and(|it| it.starts_with("io.confluent."));
        let defaults = match self.class() {
            "Postgres" => [DEBEZIUM, POSTGRES].concat(),
            "MongoDb" => DEBEZIUM.to_vec(),
            "JdbcSink" if !is_confluents => JDBC_SINK.to_vec(),
            "MongoSource" if is(&self.config, "publish.full.document.only", "true") => DOCUMENTS_ONLY.to_vec(),
            _ => Vec::new(),
        };
        defaults.into_iter().for_each(|(option, value, effect)| self.keep(option, value, effect));
    }

    fn keep_converter_defaults(&mut self, converter: &str) {
        match simple_name(value_of(&self.config, converter).unwrap_or_default()).trim_end_matches("Converter") {
            "Json" => self.keep(&format!("{converter}.replace.null.with.default"), "true", NULL_BECOMES_DEFAULT),
            "Avro" => {
                self.keep(&format!("{converter}.ignore.default.for.nullables"), "false", NULL_BECOMES_DEFAULT);
                self.notes.push(format!(
                    "{converter} goes on using the registry in its schema.registry.url, so schema ids keep their meaning"
                ));
            }
            _ => {}
        }
    }

    fn keep_transform_defaults(&mut self) {
        for alias in self.config.get("transforms").cloned().unwrap_or_default().split(',').map(str::trim) {
            let class = value_of(&self.config, &format!("transforms.{alias}.type")).unwrap_or_default();
            let expands = is(&self.config, &format!("transforms.{alias}.table.expand.json.payload"), "true");
            let defaults = match simple_name(class) {
                "ExtractNewRecordState" => vec![REPLACING_NULL, DROPPING_TRUNCATES],
                "EventRouter" if expands => OUTBOX_EXPANSION.to_vec(),
                class if REPLACES_NULL.contains(&class) => vec![REPLACING_NULL],
                _ => Vec::new(),
            };
            for (option, value, effect) in defaults {
                self.keep(&format!("transforms.{alias}.{option}"), value, effect);
            }
        }
    }

    /// The differences that no option undoes.
    fn note_what_remains(&mut self, is_source: bool, worker: Option<&Config>) {
        let config = &self.config;
        let remaining = [
            (
                is_source && !worker.is_some_and(|worker| is(worker, "exactly.once.source.support", "enabled")),
                "records are written in transactions; after a crash, only a read_committed consumer sees none twice",
            ),
            (
                is(config, "errors.tolerance", "all")
                    && value_of(config, "errors.deadletterqueue.topic.name").is_none(),
                "a bad record is not dropped, but goes to a dead-letter topic named after the connector",
            ),
            (self.class() == "Postgres", "unchanged large values and generated columns come with their values"),
            (self.class() == "JdbcSink", "its offsets are kept in the target's table lockgate_offsets"),
            (self.class() == "MongoSink", "NULL stays null, and does not become its field's default"),
        ];
        self.notes.extend(remaining.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(lines: &str) -> Config {
        let pairs = lines.split_whitespace().filter_map(|line| line.split_once('='));
        pairs.map(|(option, value)| (option.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn spells_out_what_was_inherited_or_a_default() {
        let worker = config(
            "key.converter=a.JsonConverter key.converter.schemas.enable=false value.converter=a.JsonConverter \
             value.converter.schemas.enable=false producer.compression.type=lz4 producer.sasl.jaas.config=hunter2",
        );
        let own = "connector.class=a.MongoDbConnector value.converter=a.AvroConverter transforms=t transforms.t.type=a.Cast$Key";
        let original = config(&format!("{own} key.converter.decimal.format=NUMERIC"));
        assert!(Translation::new(original.clone(), true, None, &[]).is_err());
        let set = [("extended.headers.enabled".to_owned(), String::new())];
        let translation = Translation::new(original, true, Some(&worker), &set).unwrap();
        let added = "key.converter=a.JsonConverter key.converter.schemas.enable=false skipped.operations=t \
                     key.converter.replace.null.with.default=true value.converter.ignore.default.for.nullables=false \
                     transforms.t.replace.null.with.default=true producer.override.compression.type=lz4";
        assert_eq!(translation.config, config(&format!("{own} {added}")));
    }
}
