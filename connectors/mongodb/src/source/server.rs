//! The deployment: what it is, its clock, its collections, and reads from it.

use std::time::Duration;

use futures_util::TryStreamExt;
use lockgate_connector::Error;
use lockgate_schemas::nearest;
use mongodb::Client;
use mongodb::bson::{Document, RawArrayBuf, RawBson, RawDocumentBuf, doc, rawdoc};
use mongodb::options::RunCursorCommandOptions;
use serde_json::Value as Json;

use super::cursor::{Cursor, Fault, Freshness, Result};
use super::scope::{Name, Scope, is_internal_database};
use super::settings::Watch;
use super::token::cluster_time;
use crate::connection::{UNAUTHORIZED, classify};

/// MongoDB 6.0, which brought pre- and post-images.
const OLDEST_WIRE_VERSION: i32 = 17;
/// How long a change stream waits for an event before it answers with its place alone.
const AWAIT_TIME: Duration = Duration::from_millis(500);

pub(super) struct Listed {
    pub name: Name,
    /// The first half of its UUID, in hexadecimal.
    pub id: String,
    pub images: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    pub collections: Vec<Listed>,
    /// About the views and time series that the settings name.
    pub warnings: Vec<String>,
}

pub(super) struct Server {
    client: Client,
    pub scope: Scope,
    /// `None` behind `mongos`.
    pub replica_set: Option<String>,
    /// Who is logged in, and in which database.
    user: Option<(String, String)>,
}

async fn admin(client: &Client, command: Document) -> mongodb::error::Result<Document> {
    client.database("admin").run_command(command).await
}

impl Server {
    pub async fn connect(scope: Scope) -> lockgate_connector::Result<Self> {
        let client = scope.settings.connection.connect().await?;
        let hello = admin(&client, doc! { "hello": 1 }).await.map_err(classify)?;
        let replica_set = hello.get_str("setName").ok().map(str::to_owned);
        let refusal = if hello.get_i32("maxWireVersion").is_ok_and(|version| version < OLDEST_WIRE_VERSION) {
            "the server is older than MongoDB 6.0; upgrade it"
        } else if replica_set.is_none() && hello.get_str("msg").ok() != Some("isdbgrid") {
            "the server is a standalone mongod, which has no change streams; restart it with --replSet rs0 and run \
             rs.initiate(), which makes it a replica set of one"
        } else {
            let status = admin(&client, doc! { "connectionStatus": 1 }).await.map_err(classify)?;
            return Ok(Self { client, scope, replica_set, user: user_in(&status) });
        };
        Err(Error::Fatal(refusal.to_owned()))
    }

    /// The cluster time of the latest write.
    pub async fn now(&self) -> Result<u64> {
        let hello = admin(&self.client, doc! { "hello": 1 }).await?;
        let time = match self.replica_set {
            Some(_) => {
                hello.get_document("lastWrite").and_then(|last| last.get_document("opTime")?.get_timestamp("ts"))
            }
            None => hello.get_document("$clusterTime").and_then(|clock| clock.get_timestamp("clusterTime")),
        };
        let unknown = |_| Error::Transient("the server does not tell its cluster time yet".to_owned()).into();
        time.map(cluster_time).map_err(unknown)
    }

    /// Waits until a majority has all up to `time`, so that no rollback can put another write there.
    pub async fn settle(&self, time: u64) -> Result<()> {
        let Name { database, collection } = self.scope.watched();
        let or = |name: String, any: &str| if name.is_empty() { any.to_owned() } else { name };
        // The collection need not exist.
        let name = Name { database: or(database, "admin"), collection: or(collection, "lockgate") };
        match self.has_documents(&name, Freshness::After(time)).await {
            // Only a copy can do without the right to read every database, and that has no stream to join.
            Err(Fault { code: Some(UNAUTHORIZED), .. }) if !self.scope.streams() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub async fn has_documents(&self, name: &Name, freshness: Freshness) -> Result<bool> {
        let stages = [rawdoc! { "$limit": 1 }, rawdoc! { "$project": { "_id": 1 } }];
        Ok(!self.aggregate(name, &stages, freshness, 2).await?.next().await?.documents.is_empty())
    }

    /// From the collection's metadata, so it may be off.
    pub async fn count(&self, name: &Name) -> Result<u64> {
        Ok(self
            .client
            .database(&name.database)
            .collection::<Document>(&name.collection)
            .estimated_document_count()
            .await?)
    }

    /// The captured collections that exist.
    pub async fn list(&self) -> Result<Listing> {
        let watched = self.scope.watched();
        if !watched.database.is_empty() {
            return self.list_in([watched]).await;
        }
        let databases = self.client.list_database_names().authorized_databases(true).await?;
        self.list_in(databases.iter().filter(|name| !is_internal_database(name)).map(|name| Name::new(name, ""))).await
    }

    /// What the watched name may be a typo of, as far as the user may see.
    pub async fn near_name(&self) -> Option<Name> {
        let Name { database, collection } = Some(self.scope.watched()).filter(|name| !name.database.is_empty())?;
        let databases = self.client.list_database_names().authorized_databases(true).await.ok()?;
        if !databases.contains(&database) {
            return Some(Name::new(nearest(&database, databases.iter().map(String::as_str))?, &collection));
        }
        let names = self.client.database(&database).list_collection_names().await.ok()?;
        let others = names.iter().map(String::as_str).filter(|name| !collection.is_empty() && *name != collection);
        Some(Name::new(&database, nearest(&collection, others)?))
    }

    /// The captured ones among these collections, or in these databases.
    pub async fn list_in(&self, places: impl IntoIterator<Item = Name>) -> Result<Listing> {
        let mut listing = Listing::default();
        for Name { database, collection } in Vec::from_iter(places) {
            let filter = if collection.is_empty() {
                rawdoc! {}
            } else {
                rawdoc! { "name": collection }
            };
            let handle = self.client.database(&database);
            let command = rawdoc! { "listCollections": 1, "filter": filter };
            let mut entries = handle.run_raw_cursor_command(command).await?.with_type::<RawDocumentBuf>();
            while let Some(entry) = entries.try_next().await? {
                let (name, kind) = (Name::new(&database, entry.get_str("name")?), entry.get_str("type")?);
                if kind == "collection" && self.scope.captures(&name) {
                    let uuid = entry.get_document("info")?.get_binary("uuid")?.bytes;
                    let images = entry.get_document("options")?.get_document("changeStreamPreAndPostImages");
                    let images = images.and_then(|images| images.get_bool("enabled")).unwrap_or(false);
                    listing.collections.push(Listed { name, id: hex::encode(&uuid[..uuid.len() / 2]), images });
                } else if self.scope.names(&name) {
                    let kind = if kind == "timeseries" { "time series" } else { kind };
                    let warning = format!("{name} is a {kind}, which has no change stream, so it is not captured");
                    listing.warnings.push(warning);
                }
            }
        }
        listing.collections.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listing)
    }

    pub async fn aggregate(
        &self,
        name: &Name,
        stages: &[RawDocumentBuf],
        freshness: Freshness,
        batch_size: usize,
    ) -> Result<Cursor> {
        self.open(name, stages, freshness, batch_size, None).await
    }

    /// `stages` begin with `$changeStream`.
    pub async fn watch(&self, stages: &[RawDocumentBuf], batch_size: usize) -> Result<Cursor> {
        self.open(&self.scope.watched(), stages, Freshness::After(0), batch_size, Some(AWAIT_TIME)).await
    }

    async fn open(
        &self,
        name: &Name,
        stages: &[RawDocumentBuf],
        freshness: Freshness,
        batch_size: usize,
        await_time: Option<Duration>,
    ) -> Result<Cursor> {
        let target = if name.collection.is_empty() { RawBson::Int32(1) } else { name.collection.as_str().into() };
        let command = rawdoc! {
            "aggregate": target,
            "pipeline": stages.iter().collect::<RawArrayBuf>(),
            "cursor": { "batchSize": batch_size as i32 },
            "readConcern": freshness.read_concern(),
        };
        let mut options = RunCursorCommandOptions::default();
        options.selection_criteria = self.client.selection_criteria().cloned();
        (options.batch_size, options.max_time) = (Some(batch_size as u32), await_time);
        let database = self.client.database(if name.database.is_empty() { "admin" } else { &name.database });
        Ok(Cursor(database.run_raw_cursor_command(command).with_options(options).batch().await?))
    }

    /// Says how to grant a privilege that is missing.
    pub fn explain(&self, fault: Fault) -> Error {
        if fault.code != Some(UNAUTHORIZED) {
            return fault.error;
        }
        let Some((user, home)) = &self.user else {
            return Error::Fatal("MongoDB asks for a login; give the connector a user with the `read` role".to_owned());
        };
        let quoted = |text: &str| Json::from(text).to_string();
        let grant = |role: &str, database: &str| {
            let (home, user, database) = (quoted(home), quoted(user), quoted(database));
            format!("db.getSiblingDB({home}).grantRolesToUser({user}, [{{role: \"{role}\", db: {database}}}])")
        };
        Error::Fatal(match &self.scope.settings.watch {
            Watch::Deployment => format!(
                "user {user} may not read and watch every database; run {}, or {}",
                grant("readAnyDatabase", "admin"),
                self.scope.settings.dialect.wording().watch_one_database
            ),
            Watch::Database(database) | Watch::Collection(database, _) => format!(
                "user {user} lacks find, changeStream or listCollections in database {database}; run {}",
                grant("read", database)
            ),
        })
    }
}

fn user_in(status: &Document) -> Option<(String, String)> {
    let users = status.get_document("authInfo").ok()?.get_array("authenticatedUsers").ok()?;
    let user = users.first()?.as_document()?;
    Some((user.get_str("user").ok()?.to_owned(), user.get_str("db").ok()?.to_owned()))
}
