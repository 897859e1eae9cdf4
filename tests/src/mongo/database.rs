use std::ops::Deref;

use futures_util::TryStreamExt;
use mongodb::Collection;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use serde_json::{Value, json};

use crate::{Mongo, amend, unique};

/// A database for one test, with a client of its own. Its unique name is also its source's topic prefix.
pub struct MongoDatabase {
    server: Mongo,
    database: mongodb::Database,
}

impl MongoDatabase {
    /// On the shared server.
    pub async fn new() -> MongoDatabase {
        Mongo::shared().await.database().await
    }

    pub(super) fn create(server: Mongo) -> MongoDatabase {
        MongoDatabase { database: server.client().database(&unique("db")), server }
    }

    pub fn server(&self) -> &Mongo {
        &self.server
    }

    pub fn documents(&self, collection: &str) -> Collection<Document> {
        self.collection(collection)
    }

    /// Makes the server keep pre- and post-images of a collection, which is created if need be.
    pub async fn enable_images(&self, collection: &str) {
        let exists = self.list_collection_names().await.expect("the collections").iter().any(|name| name == collection);
        let verb = if exists { "collMod" } else { "create" };
        let command = doc! {verb: collection, "changeStreamPreAndPostImages": {"enabled": true}};
        self.run_command(command).await.expect("images are enabled");
    }

    pub async fn insert_raw(&self, collection: &str, documents: impl IntoIterator<Item = RawDocumentBuf>) {
        let inserted = self.collection::<RawDocumentBuf>(collection).insert_many(documents).await;
        inserted.unwrap_or_else(|error| panic!("cannot insert into {collection}: {error}"));
    }

    /// All of a collection as it is stored, in the order of `_id`.
    pub async fn raw_documents(&self, collection: &str) -> Vec<RawDocumentBuf> {
        let read = async || self.collection(collection).find(doc! {}).sort(doc! {"_id": 1}).await?.try_collect().await;
        read().await.unwrap_or_else(|error| panic!("cannot read {collection}: {error}"))
    }

    /// The raw topic of a collection, under either config below.
    pub fn topic(&self, collection: &str) -> String {
        format!("{0}.{0}.{collection}", self.name())
    }

    /// An ordinary Debezium config that captures this database, with `changes` as in [`amend`].
    pub fn debezium_config(&self, changes: Value) -> Value {
        let config = json!({
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": self.server.uri(),
            "database.include.list": self.name(),
            "topic.prefix": self.name(),
        });
        amend(config, changes)
    }

    /// The same for MongoDB's own connector.
    pub fn mongo_kafka_config(&self, changes: Value) -> Value {
        let config = json!({
            "connector.class": "com.mongodb.kafka.connect.MongoSourceConnector",
            "connection.uri": self.server.uri(),
            "database": self.name(),
            "topic.prefix": self.name(),
        });
        amend(config, changes)
    }

    /// The class, the connection and the database. `changes` must say what to read.
    pub fn sink_config(&self, changes: Value) -> Value {
        let config = json!({
            "connector.class": "com.mongodb.kafka.connect.MongoSinkConnector",
            "connection.uri": self.server.uri(),
            "database": self.name(),
        });
        amend(config, changes)
    }
}

impl Deref for MongoDatabase {
    type Target = mongodb::Database;

    fn deref(&self) -> &mongodb::Database {
        &self.database
    }
}

/// Whether two collections hold the same bytes. The error shows the first difference.
pub async fn same_documents(
    source: &MongoDatabase,
    source_collection: &str,
    target: &MongoDatabase,
    target_collection: &str,
) -> Result<(), String> {
    let (found, expected) =
        (target.raw_documents(target_collection).await, source.raw_documents(source_collection).await);
    let Some(at) = (0..expected.len().max(found.len())).find(|&at| expected.get(at) != found.get(at)) else {
        return Ok(());
    };
    Err(format!(
        "{} documents in {source_collection}, {} in {target_collection}; number {at} differs\n  source: {:.1500}\n  target: {:.1500}",
        expected.len(),
        found.len(),
        show(expected.get(at)),
        show(found.get(at)),
    ))
}

fn show(document: Option<&RawDocumentBuf>) -> String {
    match document.map(|raw| Document::try_from(raw.as_ref())) {
        Some(Ok(document)) => format!("{document:?}"),
        Some(Err(error)) => error.to_string(),
        None => "nothing".to_owned(),
    }
}
