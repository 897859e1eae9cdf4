//! `MongoOutboxSource`: a collection as an outbox.

mod event;
mod failed;
mod lease;
mod notification;
mod scan;
mod store;

use lockgate_connector::{Kind, OptionSpec, Options, Plugin, Result, Role, async_trait};
use lockgate_outbox::{Database, LEASES};
use lockgate_schemas::bson::JsonMode;

use crate::connection::Connection;
use store::MongoStore;

const SPECS: &[OptionSpec] = &[
    OptionSpec::new("connection.uri", Kind::Secret, "The MongoDB connection string.").required(),
    OptionSpec::new("database", Kind::Text, "The database that has the outbox.").required(),
    OptionSpec::new("collection", Kind::Text, "The outbox.").default("outbox"),
    OptionSpec::new(
        "key.field",
        Kind::Text,
        "An event's key: a path such as event.metadata.tenant, or a field of the body.",
    )
    .default("key"),
    OptionSpec::new("time.field", Kind::Text, "The path of the date at which an event was made.").default("createdAt"),
    OptionSpec::new("order.field", Kind::Text, "The path that events are sent in the order of. Unset, time.field."),
    OptionSpec::new(
        "json.format",
        Kind::Choice(&["relaxed", "canonical", "simplified"]),
        "How a body's BSON types are written: as Extended JSON, or \"simplified\" to plain strings.",
    )
    .default("relaxed"),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "MongoOutboxSource",
        role: Role::Source,
        options: lockgate_outbox::specs(SPECS),
        configure: |options| lockgate_outbox::source(options, Outbox::read(options)),
    }
}

#[derive(Clone)]
struct Outbox {
    connection: Connection,
    database: String,
    collection: String,
    /// The first of them that has a value is the key.
    key_paths: Vec<String>,
    time: String,
    order: String,
    json: JsonMode,
}

impl Outbox {
    fn read(options: &Options) -> Self {
        let path = |option| {
            let path = options.text(option);
            if path.split('.').any(|part| part.is_empty() || part.starts_with('$') || part.contains('\0')) {
                options.reject(option, "must be field names with dots between them, as in event.body.userId");
            }
            path.to_owned()
        };
        if options.text("collection") == LEASES {
            options.reject("collection", "is where the leases are kept; name the outbox");
        }
        let (key, time) = (path("key.field"), path("time.field"));
        let key_paths = match key.split_once('.') {
            Some(("event", _)) => vec![key],
            Some(("body" | "metadata", _)) => vec![format!("event.{key}")],
            _ if options.is_set("key.field") => vec![key.clone(), format!("event.body.{key}")],
            _ => vec![key],
        };
        Self {
            connection: Connection::read(options, "connection.uri"),
            database: options.text("database").to_owned(),
            collection: options.text("collection").to_owned(),
            key_paths,
            order: if options.is_set("order.field") { path("order.field") } else { time.clone() },
            time,
            json: match options.text("json.format") {
                "canonical" => JsonMode::Canonical,
                "simplified" => JsonMode::Simplified,
                _ => JsonMode::Relaxed,
            },
        }
    }
}

#[async_trait]
impl Database for Outbox {
    type Store = MongoStore;

    fn name(&self) -> String {
        format!("{}.{}", self.database, self.collection)
    }

    async fn connect(&self) -> Result<MongoStore> {
        MongoStore::open(self.clone()).await
    }
}
