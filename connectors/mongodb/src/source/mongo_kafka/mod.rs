//! The dialect of `com.mongodb.kafka.connect.MongoSourceConnector`: its options, its topics, and
//! the change event itself as the record.

mod event;
mod form;
mod options;
mod schema;
mod startup;
mod topics;
mod view;

use std::sync::Arc;

use lockgate_connector::{Error, Options, Plugin, RawView, Result, Role};
use lockgate_schemas::Table;
use mongodb::bson::Document;
use serde_json::{Value as Json, json};

use self::startup::{CopyRules, Startup};
use self::topics::Topics;
use self::view::{Publishing, View};
use super::option_values;
use super::settings::{Dialect, ExpandedEvents, FullDocument, OffsetShape, PreImages, Settings, Watch, Wording};
use crate::connection::Connection;

pub fn plugin() -> Plugin {
    Plugin {
        class: "com.mongodb.kafka.connect.MongoSourceConnector",
        role: Role::Source,
        options: options::specs(),
        configure: |options| super::connector(settings(options)),
    }
}

fn settings(options: &Options) -> Settings {
    let watch = match (options.get("database"), options.get("collection")) {
        (Some(database), Some(collection)) => Watch::Collection(database.to_owned(), collection.to_owned()),
        (Some(database), None) => Watch::Database(database.to_owned()),
        (None, collection) => {
            if collection.is_some() {
                options.reject("collection", "needs its database; set database too");
            }
            Watch::Deployment
        }
    };
    let full_document = match options.get("change.stream.full.document") {
        _ if options.flag("publish.full.document.only") => FullDocument::Lookup,
        Some("updateLookup") => FullDocument::Lookup,
        Some("whenAvailable") => FullDocument::WhenAvailable,
        Some("required") => FullDocument::Required,
        _ => FullDocument::Off,
    };
    let pre_images = match options.get("change.stream.full.document.before.change") {
        Some("whenAvailable") => PreImages::WhenAvailable,
        Some("required") => PreImages::Required,
        _ => PreImages::Off,
    };
    let expanded_events = match full_document {
        _ if options.flag("change.stream.show.expanded.events") => ExpandedEvents::On,
        // An update may come with its description alone, which must then have one meaning.
        FullDocument::Off | FullDocument::WhenAvailable => ExpandedEvents::ForPaths,
        FullDocument::Lookup | FullDocument::Required => ExpandedEvents::Off,
    };
    let pipeline = option_values::pipeline(options, "pipeline");
    let asked = event::Asked::new(full_document, pre_images, expanded_events, &pipeline);
    let startup = Startup::read(options, &pipeline);
    let dialect = MongoKafka {
        partition: options.text("offset.partition.name").to_owned(),
        shown_partition: shown_partition(options),
        watch: watch.clone(),
        topics: Arc::new(Topics::read(options)),
        copy: startup.rules,
        publishing: Arc::new(Publishing::read(options, asked)),
    };
    Settings {
        connection: Connection::read(options, "connection.uri"),
        watch,
        pipeline,
        full_document,
        pre_images,
        expanded_events,
        copy: startup.mode,
        start_at: startup.start_at,
        copy_readers: startup.readers,
        dialect: Box::new(dialect),
    }
}

/// As the original names it: by the hosts, sorted, and what is watched.
fn shown_partition(options: &Options) -> String {
    if options.is_set("offset.partition.name") {
        return options.text("offset.partition.name").to_owned();
    }
    let (scheme, rest) = options.text("connection.uri").trim().split_once("://").unwrap_or_default();
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let mut hosts: Vec<&str> = authority.rsplit('@').next().unwrap_or_default().split(',').collect();
    hosts.sort_unstable();
    let collection = options.get("collection").map(|name| format!(".{name}")).unwrap_or_default();
    format!("{scheme}://{}/{}{collection}", hosts.join(","), options.text("database"))
}

struct MongoKafka {
    partition: String,
    shown_partition: String,
    watch: Watch,
    topics: Arc<Topics>,
    copy: CopyRules,
    publishing: Arc<Publishing>,
}

impl Dialect for MongoKafka {
    /// The original's holds the hosts and the namespace, so that editing either skips changes.
    fn partition(&self) -> Json {
        json!({"ns": self.partition})
    }

    fn offset_shape(&self) -> OffsetShape {
        OffsetShape::MongoKafka(self.shown_partition.clone())
    }

    fn wording(&self) -> Wording {
        Wording {
            pipeline: "pipeline",
            watch_one_database: "set database",
            copy_when_needed: "set startup.mode=when_needed",
        }
    }

    fn captures(&self, _database: &str, _collection: &str) -> bool {
        true
    }

    fn shares_topics(&self) -> bool {
        // No character of a name is replaced, so only the topic options can make two alike.
        true
    }

    fn topic(&self, database: &str, collection: &str) -> String {
        match &self.watch {
            Watch::Collection(watched, collection) if database.is_empty() => self.topics.name(watched, collection),
            _ => self.topics.name(database, collection),
        }
    }

    fn copy_pipeline(&self, database: &str, collection: &str) -> Option<Vec<Document>> {
        self.copy.pipeline(database, collection)
    }

    fn admits_rereads(&self, database: &str, collection: &str) -> Result<()> {
        if self.copy.pipeline(database, collection).is_some_and(|stages| stages.is_empty()) {
            return Ok(());
        }
        Err(Error::Fatal(format!(
            "a re-read would publish all of {database}.{collection}, past pipeline and the options under \
             startup.mode.copy.existing; copy it with another connector"
        )))
    }

    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
        if table.database.is_empty() && !matches!(self.watch, Watch::Collection(..)) {
            return Err(Error::Fatal("pipeline removes `ns`, which names an event's topic; keep that field".into()));
        }
        topics::check(table)?;
        Ok(Box::new(View::new(table, self.publishing.clone(), self.topics.clone())))
    }
}

#[cfg(test)]
mod tests;
