//! A connection to the outbox.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use lockgate_connector::{Destination, Error, FailedEvent, Result, async_trait};
use lockgate_outbox::{Content, Counts, Fence, Head, LEASES, Lease, Readiness, Skip, Store, Verdicts};
use lockgate_schemas::Bson as Raw;
use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::change_stream::ChangeStream;
use mongodb::options::{DatabaseOptions, Hint, ReadConcern, ReadPreference, SelectionCriteria, WriteConcern};
use mongodb::{Collection, Database, IndexModel};
use tokio::sync::Mutex;

use super::Outbox;
use super::event::id_of;
use super::lease::Leases;
use super::notification::{self, PROCESSED, STATUS, TOO_LATE, WAITING, in_time};
use crate::connection::{can_pass, classify, unquoted};

/// Without a limit, a missing majority would look like a task at work.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);
/// Of a few kilobytes each, in a command of at most 16 MiB.
const STATEMENTS_IN_A_COMMAND: usize = 1000;

pub struct MongoStore {
    pub(super) outbox: Outbox,
    pub(super) events: Collection<RawDocumentBuf>,
    /// A standalone server has none, and so neither snapshots nor change streams.
    pub(super) has_oplog: bool,
    pub(super) hint: Option<Hint>,
    database: Database,
    leases: Leases,
    inserts: Option<Mutex<ChangeStream<RawDocumentBuf>>>,
}

/// Whatever the connection string says: a lease must outlast an election, and a snapshot shows only such writes.
fn write_concern() -> WriteConcern {
    let mut concern = WriteConcern::majority();
    concern.w_timeout = Some(CONFIRMATION_TIME);
    concern
}

/// The statement that settles the unfinished events among `events`.
fn settling(mut events: Document, to: &Destination, fence: &Fence) -> (Document, Vec<Document>) {
    events.insert(STATUS, doc! {"$in": [null, "PENDING", "FAILED"]});
    events.insert("$expr", doc! {"$and": [in_time(fence), notification::is_unsettled(&to.all)]});
    (events, notification::update(&to.all, None))
}

/// Makes a warning of a fault that will not pass.
fn or_warn<T>(outcome: mongodb::error::Result<T>, warnings: &mut Vec<String>, what: &str) -> Result<Option<T>> {
    match outcome.map_err(classify) {
        Err(Error::Fatal(cause)) => {
            warnings.push(format!("{what}: {cause}"));
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl MongoStore {
    pub(super) async fn open(outbox: Outbox) -> Result<Self> {
        let options = DatabaseOptions::builder()
            .selection_criteria(SelectionCriteria::ReadPreference(ReadPreference::Primary))
            .read_concern(ReadConcern::local())
            .write_concern(write_concern());
        let database = outbox.connection.connect().await?.database_with_options(&outbox.database, options.build());
        let hello = database.run_command(doc! {"hello": 1}).await.map_err(classify)?;
        Ok(Self {
            events: database.collection(&outbox.collection),
            has_oplog: hello.contains_key("setName") || hello.get_str("msg").is_ok_and(|role| role == "isdbgrid"),
            hint: None,
            leases: Leases { collection: database.collection(LEASES), outbox: outbox.collection.clone() },
            inserts: None,
            database,
            outbox,
        })
    }

    /// Makes it if it is missing.
    async fn index(&self) -> mongodb::error::Result<Hint> {
        let keys = self.outbox.index();
        // The first listing fails if there is no collection yet.
        let indexes: Vec<_> = match self.events.list_indexes().await {
            Ok(indexes) => indexes.try_collect().await?,
            Err(_) => Vec::new(),
        };
        // One that is still being built is listed too, and only asking for it again waits for that.
        let made = self.events.create_index(IndexModel::builder().keys(keys.clone()).build()).await.map(drop);
        let is_whole = |index: &IndexModel| {
            index.options.as_ref().is_none_or(|it| it.partial_filter_expression.is_none() && it.sparse != Some(true))
        };
        let exists = indexes.iter().any(|index| index.keys.keys().eq(keys.keys()) && is_whole(index));
        made.or_else(|error| if exists { Ok(()) } else { Err(error) }).map(|()| Hint::Keys(keys))
    }

    /// In order, and up to the first that fails.
    async fn update(&self, statements: impl Iterator<Item = (Document, Vec<Document>)>) -> Result<()> {
        let mut statements =
            statements.map(|(filter, update)| doc! {"q": filter, "u": update, "multi": true}).peekable();
        while statements.peek().is_some() {
            let command = doc! {
                "update": &self.outbox.collection,
                "updates": statements.by_ref().take(STATEMENTS_IN_A_COMMAND).collect::<Vec<_>>(),
                "writeConcern": {"w": "majority", "wtimeout": CONFIRMATION_TIME.as_millis() as i64},
            };
            let reply = self.database.run_command(command).await.map_err(classify)?;
            let fault = reply.get_array("writeErrors").ok().and_then(|faults| faults.first()?.as_document());
            if let Some(fault) = fault.or(reply.get_document("writeConcernError").ok()) {
                let (code, cause) = (fault.get_i32("code").unwrap_or(0), fault.get_str("errmsg").unwrap_or_default());
                if code == TOO_LATE {
                    return Err(Error::Transient("a write has reached MongoDB after its lease had expired".to_owned()));
                }
                let text = format!("cannot write an event's notification: {} (MongoDB error {code})", unquoted(cause));
                return Err(if can_pass(code) { Error::Transient(text) } else { Error::Fatal(text) });
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Store for MongoStore {
    type Value = Bson;

    async fn prepare(&mut self) -> Result<Readiness> {
        let mut warnings = Vec::new();
        let advice = format!("every read may scan the outbox, until it has the index {}", self.outbox.index());
        self.hint = or_warn(self.index().await, &mut warnings, &advice)?;
        if self.has_oplog {
            let stages = [doc! {"$match": {"operationType": "insert"}}, doc! {"$project": {"_id": 1}}];
            let events = self.events.clone_with_type::<Document>();
            // A change stream takes no other read concern.
            let stream = events.watch().pipeline(stages).read_concern(ReadConcern::majority()).await;
            let stream = or_warn(stream, &mut warnings, "there is no change stream, so the outbox is polled")?;
            self.inserts = stream.map(|stream| Mutex::new(stream.with_type()));
        }
        Ok(Readiness { announces: self.inserts.is_some(), warnings })
    }

    async fn announced(&self) -> Result<()> {
        let Some(inserts) = &self.inserts else { return std::future::pending().await };
        // The stream is no position, so whatever ends it, a new one will do.
        match inserts.lock().await.try_next().await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(Error::Transient("its change stream has ended".to_owned())),
            Err(error) => Err(Error::Transient(classify(error).to_string())),
        }
    }

    async fn lease(&self) -> Result<Option<Lease>> {
        self.leases.read().await
    }

    async fn take_lease(&self, lease: &Lease, time: Duration, cut_short: bool) -> Result<()> {
        self.leases.take(lease, time, cut_short).await
    }

    async fn renew_lease(&self, fence: &Fence, time: Duration) -> Result<Option<i64>> {
        self.leases.renew(fence, time).await
    }

    async fn heads(&self, to: &Destination, skip: &Skip<Bson>, limit: usize) -> Result<Vec<Head<Bson>>> {
        let mut heads = self.scan(to, skip, limit).await?;
        if !self.has_oplog && !heads.is_empty() {
            // A second scan finds what was inserted behind the first.
            let again = self.scan(to, skip, limit).await?;
            heads.truncate(heads.iter().zip(&again).take_while(|(first, second)| first.id == second.id).count());
        }
        Ok(heads)
    }

    async fn load(&self, ids: Vec<Bson>) -> Result<HashMap<String, Result<Content, String>>> {
        let mut contents = HashMap::with_capacity(ids.len());
        let all = ids.len() as u32 + 1;
        let find = self.events.find(doc! {"_id": {"$in": ids}}).projection(self.outbox.content_projection());
        let mut documents = find.batch_size(all).await.map_err(classify)?;
        while let Some(document) = documents.try_next().await.map_err(classify)? {
            let document = Raw::from(document);
            contents.insert(id_of(&document)?.1, self.outbox.content_of(&document).map_err(|cause| cause.to_string()));
        }
        Ok(contents)
    }

    async fn record(&self, to: &Destination, fence: &Fence, verdicts: Verdicts<Bson>) -> Result<()> {
        let statement = |ids: Vec<Bson>, change| {
            let filter = doc! {"_id": {"$in": ids}, PROCESSED: {"$ne": &to.name}, "$expr": in_time(fence)};
            (filter, notification::update(&to.all, Some(change)))
        };
        let delivered = verdicts.delivered.into_iter().map(|ids| statement(ids, notification::delivered(&to.name)));
        let refused = verdicts.refused.into_iter().map(|refusal| {
            let change = notification::refused(&to.name, &refusal);
            statement(vec![refusal.id], change)
        });
        self.update(delivered.chain(refused)).await
    }

    async fn catch_up(&self, to: &Destination, fence: &Fence) -> Result<()> {
        let lacked = doc! {PROCESSED: {"$ne": &to.name}};
        // It is harmless from any relay, so it needs no fence.
        let recalled = to.since_ms.map(|since_ms| {
            let made = notification::made_since(&self.outbox.time, since_ms);
            let filter = doc! {STATUS: "SENT", WAITING: {"$ne": &to.name}, "$and": [&lacked, made]};
            (filter, notification::recalled(&to.name))
        });
        self.update([settling(lacked, to, fence)].into_iter().chain(recalled)).await
    }

    async fn settle(&self, to: &Destination, fence: &Fence) -> Result<()> {
        self.update([settling(doc! {}, to, fence)].into_iter()).await
    }

    async fn failed(&self, after: Option<&str>, limit: usize) -> Result<Vec<FailedEvent>> {
        self.list_failed(after, limit).await
    }

    async fn resend(&self, ids: Option<&[String]>) -> Result<u64> {
        self.make_pending(ids).await
    }

    async fn count(&self, limit: u64) -> Result<Counts> {
        let count = async |filter| self.events.count_documents(filter).limit(limit).await.map_err(classify);
        let pending = count(doc! {STATUS: "PENDING"}).await? + count(doc! {STATUS: null}).await?;
        Ok(Counts { pending, failed: count(doc! {STATUS: "FAILED"}).await? })
    }
}
