//! Captures MongoDB: a parallel copy, then the change stream, with re-reads beside it.
//!
//! One capture serves two dialects. Each reads its own options into [`Settings`], and gives changes
//! its own raw form. `setup` finds where to start. `copy`, `stream` and `reread` each yield
//! documents, `task` takes turns among them, and `offset` is all that survives a restart.

mod capture;
mod copy;
mod cursor;
pub mod debezium;
pub mod mongo_kafka;
mod offset;
mod option_values;
mod original_offset;
mod reread;
mod sample;
mod scan;
mod scope;
mod server;
pub mod settings;
mod setup;
mod signals;
mod stream;
mod task;
mod token;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use lockgate_connector::{
    Adopted, Backlog, Connector, Needs, Place, RawView, Result, Signal, Source, SourceConnector, SourceContext,
};
use lockgate_schemas::{Change, Table};
use serde_json::Value as Json;

use original_offset::OffsetShape;
use scope::Scope;
use server::Server;
use settings::{CopyMode, Settings};

pub fn connector(settings: Settings) -> Connector {
    Connector::Source(Arc::new(MongoSource { settings: Arc::new(settings), stored_time: Arc::default() }))
}

struct MongoSource {
    settings: Arc<Settings>,
    /// The cluster time of the last offset that a task read or stored; 0 before that.
    stored_time: Arc<AtomicU64>,
}

impl MongoSource {
    fn scope(&self, needs: Needs) -> Scope {
        Scope { settings: self.settings.clone(), needs }
    }

    async fn server(&self, needs: Needs) -> Result<Server> {
        Server::connect(self.scope(needs)).await
    }
}

#[async_trait]
impl SourceConnector for MongoSource {
    fn partition(&self) -> Json {
        self.settings.dialect.partition()
    }

    fn shown_partition(&self) -> Json {
        match self.settings.dialect.offset_shape() {
            OffsetShape::Debezium => self.partition(),
            OffsetShape::MongoKafka(name) => serde_json::json!({"ns": name}),
        }
    }

    fn shown_offset(&self, stored: &Json) -> Result<Json> {
        Ok(self.settings.dialect.offset_shape().show(&offset::Offset::parse(stored.clone())?))
    }

    async fn adopt_offset(&self, given: Json, stored: Option<&Json>, needs: &Needs) -> Result<Adopted> {
        let given = self.settings.dialect.offset_shape().read(&given)?;
        let stored = stored.cloned().map(offset::Offset::parse).transpose()?;
        let server = self.server(needs.clone()).await?;
        setup::adopt(&server, given, stored).await.map_err(|fault| server.explain(fault))
    }

    async fn describe(&self) -> Result<Vec<Arc<Table>>> {
        let server = self.server(Needs::default()).await?;
        let listing = server.list().await.map_err(|fault| server.explain(fault))?;
        let table = |found: &server::Listed| server.scope.table(&found.name, found.images);
        Ok(listing.collections.iter().map(table).collect())
    }

    fn table_to_come(&self, topic: &str) -> Option<Arc<Table>> {
        let scope = self.scope(Needs::default());
        scope.name_behind(topic).map(|name| scope.table(&name, false))
    }

    fn place(&self, offset: &Json, topic: &str) -> Option<Place> {
        let (offset, scope) = (offset::Offset::parse(offset.clone()).ok()?, self.scope(Needs::default()));
        let has_topic = |name: &str| {
            name.split_once('.').is_some_and(|(database, name)| scope.topic(&scope::Name::new(database, name)) == topic)
        };
        let found = offset.ledger.entries().iter().find(|(name, entry)| has_topic(name) && !entry.id.is_empty());
        let table = found.map(|(name, entry)| format!("{} {name} {}", offset.origin.replica_set, entry.id));
        // A connector counts only the changes that it captures.
        Some(Place { position: offset.position, table, counts_alike: false })
    }

    async fn sample(&self, topic: &str, _: &Needs, limit: Option<usize>) -> Result<BoxStream<'static, Result<Change>>> {
        let server = self.server(Needs::default()).await?;
        sample::documents(&server, topic, limit).await.map_err(|fault| server.explain(fault))
    }

    async fn check(&self, needs: &Needs) -> Result<()> {
        setup::check(&self.server(needs.clone()).await?).await
    }

    async fn backlog(&self) -> Option<Backlog> {
        let stored = self.stored_time.load(Ordering::Relaxed);
        if stored == 0 || self.settings.copy == CopyMode::Only {
            return None;
        }
        let note = setup::oplog_left(&self.server(Needs::default()).await.ok()?, stored).await?;
        Some(Backlog { note, ..Backlog::default() })
    }

    async fn estimated_rows(&self, needs: &Needs) -> Result<BTreeMap<String, u64>> {
        let server = self.server(needs.clone()).await?;
        let mut estimates = BTreeMap::new();
        for found in server.list().await.map_err(|fault| server.explain(fault))?.collections {
            let topic = server.scope.topic(&found.name);
            if needs.uses_table(&topic) {
                let count = server.count(&found.name).await.map_err(|fault| server.explain(fault))?;
                *estimates.entry(topic).or_default() += count;
            }
        }
        Ok(estimates)
    }

    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
        self.settings.dialect.raw_view(table)
    }

    fn signal_topic(&self) -> Option<&str> {
        self.settings.dialect.debezium()?.signal_topic.as_deref()
    }

    fn read_signal(&self, key: &[u8], value: &[u8], tables: &[Arc<Table>]) -> Option<Signal> {
        self.settings.dialect.debezium()?.read_signal(key, value, tables)
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let stored = context.offset.map(offset::Offset::parse).transpose()?;
        self.stored_time.store(stored.as_ref().map_or(0, |stored| stored.position.commit), Ordering::Relaxed);
        let server = Arc::new(self.server(context.needs).await?);
        let task =
            task::Task::open(server.clone(), stored, context.buffer_bytes, context.recover, self.stored_time.clone())
                .await;
        Ok(Box::new(task.map_err(|fault| server.explain(fault))?))
    }
}
