//! The converters' options, and how a connector's combine with the worker's.

use lockgate_connector::{Config, Kind, OptionSpec, Options, Problem, nearest};
use lockgate_schemas::avro::{AvroSchema, Shape};
use lockgate_schemas::json;

use super::Side;
use super::plain::Plain;
use super::primitive::Primitive;
use crate::outside::{Address, address_options};

const AVRO: &str = "io.confluent.connect.avro.AvroConverter";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";
const BYTE_ARRAY: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";
const SIMPLE: &str = "org.apache.kafka.connect.storage.SimpleHeaderConverter";
const PRIMITIVES: [(&str, Primitive); 6] = [
    ("org.apache.kafka.connect.converters.BooleanConverter", Primitive::Boolean),
    ("org.apache.kafka.connect.converters.ShortConverter", Primitive::Short),
    ("org.apache.kafka.connect.converters.IntegerConverter", Primitive::Integer),
    ("org.apache.kafka.connect.converters.LongConverter", Primitive::Long),
    ("org.apache.kafka.connect.converters.FloatConverter", Primitive::Float),
    ("org.apache.kafka.connect.converters.DoubleConverter", Primitive::Double),
];

/// `default`, and the classes that serve keys, values and headers alike.
fn classes(default: &'static str) -> Vec<&'static str> {
    [default, JSON, STRING, BYTE_ARRAY].into_iter().chain(PRIMITIVES.map(|(class, _)| class)).collect()
}

const BY_TOPIC: &str = "io.confluent.kafka.serializers.subject.TopicNameStrategy";
const BY_RECORD: &str = "io.confluent.kafka.serializers.subject.RecordNameStrategy";
const BY_TOPIC_AND_RECORD: &str = "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy";

macro_rules! plain_options {
    ($prefix:expr) => {
        [
            OptionSpec::new(
                concat!($prefix, "schemas.enable"),
                Kind::Bool,
                "JSON: whether each message carries its schema.",
            )
            .default("true"),
            OptionSpec::new(
                concat!($prefix, "decimal.format"),
                Kind::Choice(&["BASE64", "NUMERIC"]),
                "JSON: how to write decimals.",
            )
            .default("BASE64"),
            OptionSpec::new(
                concat!($prefix, "converter.encoding"),
                Kind::Choice(&["UTF-8", "UTF8"]),
                "String: the encoding.",
            )
            .aliases(&[concat!($prefix, "encoding")]),
        ]
    };
}

macro_rules! side_options {
    ($side:literal) => {{
        macro_rules! name {
            ($name:expr) => {
                concat!($side, ".converter.", $name)
            };
        }
        let own = [
            OptionSpec::new(
                concat!($side, ".converter"),
                Kind::Text,
                "AvroConverter, JsonConverter, StringConverter, ByteArrayConverter, or one for a number or a boolean, \
                 such as LongConverter. Unset: the worker's, or Avro.",
            ),
            OptionSpec::new(name!("auto.register.schemas"), Kind::Bool, "Avro: whether to register new schemas.")
                .default("true"),
            OptionSpec::new(
                name!(concat!($side, ".subject.name.strategy")),
                Kind::Text,
                "Avro: TopicNameStrategy, RecordNameStrategy or TopicRecordNameStrategy.",
            )
            .default(BY_TOPIC),
            OptionSpec::new(
                name!("resolve.versions"),
                Kind::Bool,
                "Avro, in a sink: whether to follow the aliases and defaults of the subject's other versions.",
            )
            .default("true"),
            OptionSpec::new(
                name!("replace.null.with.default"),
                Kind::Bool,
                "JSON: whether a null becomes its field's default.",
            )
            .default("false"),
            OptionSpec::new(
                name!("ignore.default.for.nullables"),
                Kind::Bool,
                "Avro: with false, a null becomes its field's default.",
            )
            .default("true"),
            OptionSpec::refused(name!("use.latest.version")).default("false"),
            OptionSpec::refused(name!("use.latest.with.metadata")),
            OptionSpec::refused(name!("use.schema.id")).default("-1"),
            OptionSpec::refused(name!("use.schema.guid")),
            OptionSpec::refused(name!("connect.meta.data")).default("true"),
            OptionSpec::refused(name!("enhanced.avro.schema.support")).default("false"),
            OptionSpec::refused(name!("generalized.sum.type.support")).default("false"),
            OptionSpec::refused(name!("flatten.singleton.unions")).default("true"),
            OptionSpec::refused(name!("discard.type.doc.default")).default("false"),
            OptionSpec::refused(name!("allow.optional.map.keys")).default("false"),
            OptionSpec::refused(name!("avro.remove.java.properties")).default("false"),
            OptionSpec::refused(name!("context.name.strategy")),
            OptionSpec::refused(name!(concat!($side, ".schema.id.serializer"))),
            OptionSpec::refused(name!("schema.content")),
            OptionSpec::refused(name!("proxy.*")),
            OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(name!("rule.*")) },
            OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(name!("ssl.*")) },
            OptionSpec::tuning(name!("plugin.version")),
            OptionSpec::tuning(name!("normalize.schemas")),
            OptionSpec::tuning(name!("scrub.invalid.names")),
            OptionSpec::tuning(name!("schemas.cache.*")),
            OptionSpec::tuning(name!("max.schemas.per.subject")),
        ];
        own.into_iter().chain(plain_options!(name!(""))).chain(address_options!(name!("")))
    }};
}

pub fn converter_options() -> Vec<OptionSpec> {
    let headers = [
        OptionSpec::new(
            "header.converter",
            Kind::Text,
            "SimpleHeaderConverter, or any key converter but Avro. Unset: the worker's, or SimpleHeaderConverter.",
        ),
        OptionSpec::refused("header.converter.replace.null.with.default").default("false"),
        OptionSpec::tuning("header.converter.plugin.version"),
    ];
    side_options!("key")
        .chain(side_options!("value"))
        .chain(headers)
        .chain(plain_options!("header.converter."))
        .collect()
}

/// Each class, with Connect's name for its kind, and its options without their prefix.
pub fn converter_classes() -> Vec<(&'static str, &'static str, Vec<OptionSpec>)> {
    let options_of = |class: &str| {
        let label = match class {
            JSON => "JSON",
            STRING => "String",
            _ => "Avro",
        };
        // An option's help starts with the format that it is for; those of the registry's address do not.
        let format_of = |spec: &OptionSpec| ["JSON", "String"].into_iter().find(|it| spec.help.starts_with(it));
        let is_own =
            |spec: &OptionSpec| [AVRO, JSON, STRING].contains(&class) && format_of(spec).unwrap_or("Avro") == label;
        let bare = |spec: OptionSpec| {
            Some(OptionSpec { name: spec.name.strip_prefix("value.converter.")?, aliases: &[], ..spec })
        };
        side_options!("value").filter(is_own).filter_map(bare).collect()
    };
    let of_kind = |default, kind| classes(default).into_iter().map(move |class| (class, kind, options_of(class)));
    of_kind(AVRO, "converter").chain(of_kind(SIMPLE, "header_converter")).collect()
}

/// A converter's format, with the settings that apply to it.
#[derive(Clone)]
pub(super) enum Format {
    Avro { auto_register: bool, resolves: bool, strategy: Strategy },
    Plain(Plain),
}

/// What a schema's subject is named after.
#[derive(Clone, Copy)]
pub(super) enum Strategy {
    Topic,
    Record,
    TopicAndRecord,
}

impl Strategy {
    /// `None` if it needs a record's name, and the schema is no record.
    pub fn subject(self, topic: &str, side: Side, schema: &AvroSchema) -> Option<String> {
        match (self, &schema.node(schema.root).shape) {
            (Self::Topic, _) => Some(format!("{topic}-{side}")),
            (Self::Record, Shape::Record { name, .. }) => Some(name.full.clone()),
            (Self::TopicAndRecord, Shape::Record { name, .. }) => Some(format!("{topic}-{}", name.full)),
            _ => None,
        }
    }
}

impl Format {
    pub const DEFAULT: Self = Self::Avro { auto_register: true, resolves: true, strategy: Strategy::Topic };
}

/// A connector's options lie over the worker's, unless it names the class: then it inherits none.
pub(super) fn resolve<T>(connector: &Options, class: &str, worker: &Config, read: impl Fn(&Options) -> T) -> T {
    let mut merged = Config::new();
    if !connector.is_set(class) {
        // The worker's credentials are for the worker's registry, and never go to another address.
        let url = format!("{class}.schema.registry.url");
        let keeps_credentials = connector.spec_of(&url).is_some()
            && !connector.is_set(&format!("{class}.basic.auth.user.info"))
            && connector.get(&url).is_none_or(|own| worker.get(&url).is_some_and(|url| url.trim() == own));
        let is_inherited = |key: &str| key.starts_with(class) && (keeps_credentials || !key.contains(".basic.auth."));
        merged.extend(worker.clone().into_iter().filter(|(key, _)| is_inherited(key)));
    }
    for (rest, value) in connector.with_prefix(class).into_iter().filter(|(_, value)| !value.trim().is_empty()) {
        merged.insert(format!("{class}{rest}"), value);
    }
    let specs = converter_options();
    // Faults in single values were reported with the connector's config, or when the worker started.
    let reported = Options::new(&specs, &merged).into_problems();
    let options = Options::new(&specs, &merged);
    let settings = read(&options);
    for problem in options.into_problems().into_iter().filter(|problem| !reported.contains(problem)) {
        connector.reject(&problem.option, problem.message);
    }
    settings
}

pub(crate) fn worker_problems(worker: &Config) -> Vec<Problem> {
    let specs = converter_options();
    let options = Options::new(&specs, worker);
    read(&options, Side::Key);
    read(&options, Side::Value);
    read_headers(&options);
    options.into_problems()
}

/// Also tells whether defaults take the place of nulls.
pub(super) fn read(options: &Options, side: Side) -> (Format, bool, Vec<Address>) {
    let name = |option: &str| format!("{side}.converter.{option}");
    let named = class(options, &format!("{side}.converter"), &classes(AVRO));
    if let Some(plain) = named.and_then(|class| plain(options, class, &name(""))) {
        let fills_defaults = named == Some(JSON) && options.flag(&name("replace.null.with.default"));
        return (Format::Plain(plain), fills_defaults, Vec::new());
    }
    let strategy = name(&format!("{side}.subject.name.strategy"));
    let strategy = match class(options, &strategy, &[BY_TOPIC, BY_RECORD, BY_TOPIC_AND_RECORD]) {
        Some(BY_RECORD) => Strategy::Record,
        Some(BY_TOPIC_AND_RECORD) => Strategy::TopicAndRecord,
        _ => Strategy::Topic,
    };
    let format = Format::Avro {
        auto_register: options.flag(&name("auto.register.schemas")),
        resolves: options.flag(&name("resolve.versions")),
        strategy,
    };
    (format, !options.flag(&name("ignore.default.for.nullables")), Address::read(options, &name("")))
}

pub(super) fn read_headers(options: &Options) -> (&'static str, Option<Plain>) {
    let class = class(options, "header.converter", &classes(SIMPLE)).unwrap_or(SIMPLE);
    (class, plain(options, class, "header.converter."))
}

fn plain(options: &Options, class: &str, prefix: &str) -> Option<Plain> {
    Some(match class {
        JSON => Plain::Json(json::Options {
            schemas: options.flag(&format!("{prefix}schemas.enable")),
            decimals_as_numbers: options.text(&format!("{prefix}decimal.format")) == "NUMERIC",
        }),
        STRING => Plain::String,
        BYTE_ARRAY => Plain::ByteArray,
        _ => Plain::Primitive(PRIMITIVES.into_iter().find(|(known, _)| *known == class)?.1),
    })
}

/// The class that `option` names: in full, by its simple name, or by that without `Converter`.
fn class(options: &Options, option: &str, classes: &[&'static str]) -> Option<&'static str> {
    let given = options.get(option)?;
    let simple = |class: &'static str| class.rsplit('.').next().unwrap_or(class);
    let found = classes.iter().copied().find(|&class| {
        [class, simple(class), simple(class).trim_end_matches("Converter")]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(given))
    });
    if found.is_none() {
        let advice = match nearest(given, classes.iter().flat_map(|&class| [class, simple(class)])) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("use one of {}", classes.join(", ")),
        };
        options.reject(option, format!("\"{given}\" is not supported; {advice}"));
    }
    found
}
