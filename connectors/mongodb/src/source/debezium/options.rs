//! The source's options, under Debezium's names.

use std::collections::BTreeMap;

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::Common;
use lockgate_debezium::options::{self as common, EnvelopeOptions};
use lockgate_debezium::patterns::Patterns;
use lockgate_debezium::signals::{self, SignalTable};
use lockgate_debezium::snapshots::{self, SnapshotMode};
use lockgate_schemas::bson::{JsonMode, JsonStyle};
use mongodb::bson::{Bson, Document, Timestamp, doc};

use super::Debezium;
use super::field_lists::FieldLists;
use super::namespaces::Namespaces;
use super::view::Form;
use crate::connection::Connection;
use crate::source::option_values;
use crate::source::scope::is_internal_database;
use crate::source::settings::{CopyMode, ExpandedEvents, FullDocument, PreImages, Settings, Watch};
use crate::source::token::timestamp;

pub(super) const PIPELINE: &str = "cursor.pipeline";
const URI: &str = "mongodb.connection.string";
const PIPELINE_ORDER: &str = "cursor.pipeline.order";
const OVERSIZE: &str = "cursor.oversize.handling.mode";
const TARGET: &str = "capture.target";
const START: &str = "capture.start.op.time";
const OVERRIDES: &str = "snapshot.collection.filter.overrides";
const THREADS: &str = "snapshot.max.threads";

const fn text(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, help)
}

const fn list(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::List, help)
}

/// The first is the default.
const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Choice(choices), help).default(choices[0])
}

const HONOURED: &[OptionSpec] = &[
    text("topic.prefix", "Starts each topic's name: <prefix>.<database>.<collection>.")
        .aliases(&["mongodb.name"])
        .required(),
    OptionSpec::new(URI, Kind::Secret, "A replica set or a sharded cluster.").required(),
    text("mongodb.user", "Takes the place of the user in the connection string."),
    OptionSpec::new("mongodb.password", Kind::Secret, "That user's password."),
    text("mongodb.authsource", "The database in which mongodb.user is defined.").default("admin"),
    OptionSpec::new("mongodb.ssl.enabled", Kind::Bool, "Use TLS, whatever the connection string says.")
        .default("false"),
    choice("capture.scope", &["deployment", "database", "collection"], "What the change stream is opened on."),
    text(TARGET, "The database, or the database.collection, of capture.scope."),
    list("database.include.list", "Patterns for the databases to capture.").aliases(&["database.whitelist"]),
    list("database.exclude.list", "Patterns for the databases to leave out.").aliases(&["database.blacklist"]),
    list("collection.include.list", "Patterns for the database.collection names to capture.")
        .aliases(&["collection.whitelist"]),
    list("collection.exclude.list", "Patterns for the database.collection names to leave out.")
        .aliases(&["collection.blacklist"]),
    choice("filters.match.mode", &["regex", "literal"], "Whether those four lists hold patterns or names."),
    list("field.exclude.list", "Fields to leave out of raw topics, each as database.collection.path.")
        .aliases(&["field.blacklist"]),
    list("field.renames", "Fields to rename on raw topics, each as database.collection.path:name."),
    choice(
        "capture.mode",
        &[
            "change_streams_update_full",
            "change_streams",
            "change_streams_update_full_with_pre_image",
            "change_streams_with_pre_image",
        ],
        "Whether an update has the whole document (update_full), and a change the old one (with_pre_image).",
    ),
    choice(
        "capture.mode.full.update.type",
        &["lookup", "post_image"],
        "An update's document is the one found when the event is read, or its stored post-image.",
    ),
    OptionSpec::new(
        START,
        Kind::Int { min: -1, max: i64::MAX },
        "The cluster time at which a first start without a snapshot begins: seconds * 4294967296 + increment.",
    )
    .default("-1"),
    text(PIPELINE, "A JSON array of stages that change events pass on the server."),
    choice(
        PIPELINE_ORDER,
        &["internal_first", "user_first", "user_only"],
        "Whether the database and collection lists apply before that pipeline, or only after it.",
    ),
    choice(OVERSIZE, &["fail", "split", "skip"], "An event over 16 MiB always arrives whole; skip is refused."),
    list(OVERRIDES, "The database.collection names of which a snapshot reads only a part."),
    text("snapshot.collection.filter.overrides.*", "The query for one of those collections, in JSON."),
    OptionSpec::new(THREADS, Kind::Int { min: 1, max: 64 }, "How many ranges a snapshot reads at once."),
    choice(
        "json.serialization.mode",
        &["legacy", "strict", "extended", "relaxed"],
        "The Extended JSON of documents. legacy is strict, with relaxed updatedFields.",
    ),
];

const KEY_STORE: &str = "convert it to PEM, and name it as tlsCertificateKeyFile in mongodb.connection.string";
const TRUST_STORE: &str = "convert it to PEM, and name it as tlsCAFile in mongodb.connection.string";

const REFUSED: &[OptionSpec] = &[
    OptionSpec::refused("mongodb.ssl.keystore").instead(KEY_STORE),
    OptionSpec::refused("mongodb.ssl.truststore").instead(TRUST_STORE),
    OptionSpec::refused("mongodb.ssl.invalid.hostname.allowed")
        .default("false")
        .instead("connect by a name that is in the server's certificate"),
    OptionSpec::refused("mongodb.authentication.class")
        .default("io.debezium.connector.mongodb.connection.DefaultMongoDbAuthProvider")
        .instead("give the login in mongodb.connection.string"),
    OptionSpec::refused("mongodb.hosts").instead("give the hosts in mongodb.connection.string"),
];

const ONLY_THE_DEFAULT: &[(&str, &str)] = &[
    ("mongodb.connection.mode", "sharded"),
    ("sourceinfo.struct.maker", "io.debezium.connector.mongodb.MongoDbSourceInfoStructMaker"),
    ("provide.transaction.metadata", "false"),
    ("skip.messages.without.change", "false"),
];

const TOPIC_NAMING: &[&str] =
    &["io.debezium.schema.DefaultTopicNamingStrategy", "io.debezium.schema.DefaultUnicodeTopicNamingStrategy"];

/// Some of these mean nothing in the original either: for documents, or without an option that is refused.
const TUNING: &[&str] = &[
    "binary.handling.mode",
    "cursor.max.await.time.ms",
    "cursor.oversize.skip.threshold",
    "event.converting.failure.handling.mode",
    "field.name.adjustment.mode",
    "incremental.snapshot.chunk.size",
    "internal.mongodb.allow.offset.invalidation",
    "mongodb.connect.timeout.ms",
    "mongodb.heartbeat.frequency.ms",
    "mongodb.poll.interval.ms",
    "mongodb.server.selection.timeout.ms",
    "mongodb.socket.timeout.ms",
    "mongodb.ssl.keystore.type",
    "mongodb.ssl.truststore.type",
    "mongodb.task.id",
];

pub(super) fn specs() -> Vec<OptionSpec> {
    let secret = |name, advice| OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(name).instead(advice) };
    let mut specs = [HONOURED, &EnvelopeOptions::SPECS, REFUSED].concat();
    specs.push(secret("mongodb.ssl.keystore.password", KEY_STORE));
    specs.push(secret("mongodb.ssl.truststore.password", TRUST_STORE));
    specs.extend(common::unhonoured(&[], ONLY_THE_DEFAULT, TUNING));
    specs.extend(common::specs(TOPIC_NAMING));
    specs
}

pub(super) fn read(options: &Options) -> Settings {
    let mode = options.text("capture.mode");
    let full_document = match (mode.contains("update_full"), options.text("capture.mode.full.update.type")) {
        (false, _) => FullDocument::Off,
        (true, "post_image") => FullDocument::WhenAvailable,
        (true, _) => FullDocument::Lookup,
    };
    let pre_images = if mode.ends_with("with_pre_image") { PreImages::WhenAvailable } else { PreImages::Off };
    let copy = match SnapshotMode::read(options) {
        SnapshotMode::NoData => CopyMode::Never,
        SnapshotMode::WhenNeeded => CopyMode::WhenNeeded,
        SnapshotMode::InitialOnly => CopyMode::Only,
        SnapshotMode::Always => CopyMode::Always,
        SnapshotMode::Initial => CopyMode::Initial,
    };
    if options.text(OVERSIZE) == "skip" {
        options.reject(OVERSIZE, "skip would lose changes; remove it, since an event over 16 MiB arrives whole");
    }
    let mut pipeline = option_values::pipeline(options, PIPELINE);
    let has_pipeline = !pipeline.is_empty();
    if has_pipeline {
        pipeline.insert(0, doc! { "$match": { "operationType": { "$ne": "dropDatabase" } } });
    }
    let watch = watch(options);
    let dialect = Debezium {
        common: Common::read(options, "mongodb"),
        namespaces: Namespaces::read(options),
        has_pipeline,
        filters_first: !has_pipeline || options.text(PIPELINE_ORDER) == "internal_first",
        copied: Patterns::read(options, snapshots::INCLUDED),
        copy_filters: copy_filters(options),
        fields: FieldLists::read(options),
        signals: signal_collection(options, &watch),
        form: form(options, full_document, pre_images),
    };
    // The server's filter lets more through than the lists do, which only an event's own `ns` puts right.
    if dialect.filters_first && !dialect.namespaces.admits_all() && pipeline.iter().any(may_set_namespace) {
        let advice = "choose the collections in a first $match stage, and set cursor.pipeline.order=user_first";
        options.reject(PIPELINE, format!("may change `ns`, by which the lists choose events after it; {advice}"));
    }
    Settings {
        connection: Connection::read(options, URI)
            .with_login(options.get("mongodb.user"), options.get("mongodb.password"), options.get("mongodb.authsource"))
            .with_tls(options.flag("mongodb.ssl.enabled")),
        watch,
        pipeline,
        full_document,
        pre_images,
        expanded_events: ExpandedEvents::Off,
        copy,
        start_at: start_at(options, copy),
        copy_readers: options.get(THREADS).and_then(|threads| threads.parse().ok()),
        dialect: Box::new(dialect),
    }
}

fn form(options: &Options, full_document: FullDocument, pre_images: PreImages) -> Form {
    let compact = |mode| JsonStyle { mode, compact: true };
    let (documents, updated_fields) = match options.text("json.serialization.mode") {
        "strict" => (compact(JsonMode::Strict), None),
        "extended" => (compact(JsonMode::Canonical), None),
        "relaxed" => (compact(JsonMode::Relaxed), None),
        _ => (compact(JsonMode::Strict), Some(JsonStyle { mode: JsonMode::Relaxed, compact: false })),
    };
    Form {
        envelope: EnvelopeOptions::read(options),
        documents,
        updated_fields: updated_fields.unwrap_or(documents),
        whole_updates: full_document != FullDocument::Off,
        pre_images: pre_images != PreImages::Off,
    }
}

/// `database.collection`, of which only the collection may hold dots.
fn split_namespace(name: &str) -> Option<(&str, &str)> {
    name.split_once('.').filter(|(database, collection)| !database.is_empty() && !collection.is_empty())
}

fn watch(options: &Options) -> Watch {
    let target = options.text(TARGET);
    let fault = match (options.text("capture.scope"), split_namespace(target)) {
        ("database", _) if !target.is_empty() && !target.contains('.') => return Watch::Database(target.to_owned()),
        ("database", _) => "must be a database's name, since capture.scope is database",
        ("collection", Some((database, collection))) => return Watch::Collection(database.into(), collection.into()),
        ("collection", None) => "must be database.collection, since capture.scope is collection",
        _ if target.is_empty() => return Watch::Deployment,
        _ => "has no effect on a whole deployment; set capture.scope to database or collection, or remove it",
    };
    options.reject(TARGET, fault);
    Watch::Deployment
}

fn signal_collection(options: &Options, watch: &Watch) -> Option<SignalTable> {
    let table = SignalTable::read(options, "database.collection")?;
    let is_watched = match watch {
        Watch::Deployment => !is_internal_database(&table.namespace),
        Watch::Database(database) => *database == table.namespace,
        Watch::Collection(database, collection) => table.is(database, collection),
    };
    if !is_watched {
        options.reject(signals::OPTION, "is outside what is watched; choose a collection within capture.scope");
    }
    Some(table)
}

fn start_at(options: &Options, copy: CopyMode) -> Option<Timestamp> {
    let start = timestamp(u64::try_from(options.int(START)).ok()?);
    if start.time == 0 {
        options.reject(START, "is a cluster time, not seconds; multiply the seconds since 1970 by 4294967296");
    } else if copy != CopyMode::Never {
        options.reject(START, "has no effect after a snapshot; set snapshot.mode=no_data, or remove it");
    }
    Some(start)
}

fn copy_filters(options: &Options) -> BTreeMap<String, Document> {
    let read = |(name, option): (&str, String)| Some((name.to_owned(), option_values::query(options, &option)?));
    snapshots::overrides(options, OVERRIDES, "database.collection").into_iter().filter_map(read).collect()
}

fn may_set_namespace(stage: &Document) -> bool {
    let is_namespace = |path: &str| path.split('.').next() == Some("ns");
    let only_chooses = |value: &Bson| matches!(value, Bson::Boolean(_) | Bson::Int32(_) | Bson::Int64(_));
    stage.iter().any(|(name, body)| match (name.as_str(), body) {
        ("$set" | "$addFields", Bson::Document(fields)) => fields.keys().any(|path| is_namespace(path)),
        ("$project", Bson::Document(fields)) => {
            fields.iter().any(|(path, value)| is_namespace(path) && !only_chooses(value))
        }
        (name, _) => matches!(name, "$replaceRoot" | "$replaceWith"),
    })
}
