//! An outbox in either database, behind the form that its events have in MongoDB.

use mongodb::Collection;
use mongodb::bson::{DateTime, Document, doc, serialize_to_document};
use serde_json::{Value, json};

use crate::{Database, Mongo, MongoDatabase, MongoOptions, PASSWORD, Postgres, PostgresOptions, amend, repository};

const INSERT: &str = "
    INSERT INTO outbox (id, topic, key, body, metadata, created_at)
    SELECT (e ->> '_id')::uuid, e ->> 'topic', e ->> 'key', e #> '{event,body}', e #> '{event,metadata}',
        coalesce((e ->> 'createdAt')::timestamptz, clock_timestamp())
    FROM jsonb_array_elements($1::text::jsonb) e";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutboxKind {
    Postgres,
    Mongo,
}

pub enum Outbox {
    Postgres(Database),
    Mongo(MongoDatabase),
}

impl Outbox {
    /// On the shared server.
    pub async fn new(kind: OutboxKind) -> Outbox {
        match kind {
            OutboxKind::Postgres => Outbox::in_postgres(Database::new().await).await,
            OutboxKind::Mongo => Outbox::Mongo(MongoDatabase::new().await),
        }
    }

    /// On a server of its own.
    pub async fn alone(kind: OutboxKind) -> Outbox {
        match kind {
            OutboxKind::Postgres => {
                Outbox::in_postgres(Postgres::start(PostgresOptions::default()).await.database().await).await
            }
            OutboxKind::Mongo => Outbox::Mongo(Mongo::start(MongoOptions::default()).await.database().await),
        }
    }

    async fn in_postgres(database: Database) -> Outbox {
        database.load(&repository().join("examples/outbox/outbox.sql")).await;
        Outbox::Postgres(database)
    }

    /// The class and the connection, with `changes` as in [`amend`].
    pub fn config(&self, changes: Value) -> Value {
        let config = match self {
            Outbox::Postgres(database) => json!({
                "connector.class": "PostgresOutboxSource",
                "database.hostname": "127.0.0.1",
                "database.port": database.server().port(),
                "database.user": "postgres",
                "database.password": PASSWORD,
                "database.dbname": database.name(),
            }),
            Outbox::Mongo(database) => database.sink_config(json!({"connector.class": "MongoOutboxSource"})),
        };
        amend(config, changes)
    }

    /// Later events have lower ids, so that order cannot come from those.
    pub fn id(number: u64) -> String {
        format!("00000000-0000-0000-0000-{:012}", 999_999_999_999 - number)
    }

    /// An event with the body `{"n": number}`. `changes` may add a `key`, and a `createdAt` in RFC 3339.
    pub fn event(number: u64, changes: Value) -> Value {
        let event = json!({
            "_id": Outbox::id(number),
            "topic": "events",
            "event": {"body": {"n": number}, "metadata": {}},
            "notification": {"status": "PENDING", "attempts": 0, "failedReasons": [], "processedBrokers": []},
        });
        amend(event, changes)
    }

    pub fn document(event: &Value) -> Document {
        let mut document = serialize_to_document(event).expect("an object");
        if let Some(time) = event["createdAt"].as_str() {
            document.insert("createdAt", DateTime::parse_rfc3339_str(time).expect("a time"));
        }
        document
    }

    fn events(database: &MongoDatabase) -> Collection<Document> {
        database.documents("outbox")
    }

    pub async fn insert(&self, events: impl IntoIterator<Item = Value>) {
        let events: Vec<_> = events.into_iter().collect();
        match self {
            Outbox::Postgres(database) => {
                database.connect().await.execute(INSERT, &[&json!(events).to_string()]).await.expect("new rows");
            }
            Outbox::Mongo(database) => {
                Outbox::events(database).insert_many(events.iter().map(Outbox::document)).await.expect("new documents");
            }
        }
    }

    /// Its `status`, `attempts`, `failedReasons` and `processedBrokers`, the last sorted.
    pub async fn notification(&self, number: u64) -> Value {
        let id = Outbox::id(number);
        let mut found: Value = match self {
            Outbox::Postgres(database) => {
                let select = format!(
                    "SELECT jsonb_build_object('status', status, 'attempts', attempts, 'failedReasons', failed_reasons,
                        'processedBrokers', processed_brokers) FROM outbox WHERE id = '{id}'"
                );
                serde_json::from_str(&database.value(&select).await).expect("JSON")
            }
            Outbox::Mongo(database) => {
                let event = Outbox::events(database).find_one(doc! {"_id": id}).await.expect("MongoDB answers");
                json!(event.expect("the event exists").get("notification"))
            }
        };
        found["processedBrokers"].as_array_mut().into_iter().for_each(|names| names.sort_by_key(Value::to_string));
        let parts = ["status", "attempts", "failedReasons", "processedBrokers"];
        parts.into_iter().map(|part| (part, found[part].take())).collect()
    }

    pub async fn count(&self, status: &str) -> u64 {
        self.count_where(&format!("status = '{status}'"), doc! {"notification.status": status}).await
    }

    /// How many events are `PENDING` though `destination` has them.
    pub async fn count_pending_at(&self, destination: &str) -> u64 {
        let filter = doc! {"notification.status": "PENDING", "notification.processedBrokers": destination};
        self.count_where(&format!("status = 'PENDING' AND '{destination}' = ANY (processed_brokers)"), filter).await
    }

    async fn count_where(&self, condition: &str, filter: Document) -> u64 {
        match self {
            Outbox::Postgres(database) => database.count(&format!("outbox WHERE {condition}")).await,
            Outbox::Mongo(database) => Outbox::events(database).count_documents(filter).await.expect("a count"),
        }
    }

    pub async fn set_status(&self, number: u64, status: &str) {
        let id = Outbox::id(number);
        match self {
            Outbox::Postgres(database) => {
                database.execute(&format!("UPDATE outbox SET status = '{status}' WHERE id = '{id}'")).await
            }
            Outbox::Mongo(database) => {
                let change = doc! {"$set": {"notification.status": status}};
                Outbox::events(database).update_one(doc! {"_id": id}, change).await.expect("an update");
            }
        }
    }

    /// Of a server of its own.
    pub async fn restart_server(&self) {
        match self {
            Outbox::Postgres(database) => {
                database.server().crash().await;
                database.server().start_again().await;
            }
            Outbox::Mongo(database) => {
                database.server().stop().await;
                database.server().start_again().await;
            }
        }
    }
}

/// Turns each `async fn name(kind: OutboxKind)` into the tests `name::postgres` and `name::mongo`.
#[macro_export]
macro_rules! on_both_outboxes {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn postgres() {
                super::$name($crate::OutboxKind::Postgres).await
            }

            #[tokio::test]
            async fn mongo() {
                super::$name($crate::OutboxKind::Mongo).await
            }
        }
    )+};
}
