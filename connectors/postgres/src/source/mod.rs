//! Captures Postgres: a parallel snapshot, then the pgoutput stream, with re-reads beside it.
//!
//! `setup` finds the tables and makes the publication and slot. `snapshot`, `stream` and `reread`
//! each yield rows, `task` takes turns among them, and `offset` is all that survives a restart.

mod catalog;
mod columns;
mod config;
mod copy;
mod debezium_offset;
mod heartbeat;
mod keyset;
mod offset;
mod partial;
mod reread;
mod rewrites;
mod sample;
mod scope;
mod setup;
mod shape;
mod signals;
mod snapshot;
mod stream;
mod table_info;
mod task;
mod visibility;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use lockgate_connector::{
    Adopted, Backlog, Connector, Needs, Place, Plugin, RawView, Result, Role, Signal, Source, SourceConnector,
    SourceContext,
};
use lockgate_schemas::{Change, Table};
use serde_json::{Value as Json, json};

use crate::envelope;
use catalog::Catalog;
use config::Config;
use scope::Scope;
use shape::Shapes;

pub fn plugin() -> Plugin {
    Plugin {
        class: "io.debezium.connector.postgresql.PostgresConnector",
        role: Role::Source,
        options: config::specs(),
        configure: |options| Connector::Source(Arc::new(PostgresSource(Arc::new(Config::read(options))))),
    }
}

struct PostgresSource(Arc<Config>);

impl PostgresSource {
    async fn catalog(&self, needs: Needs) -> Result<Catalog> {
        Catalog::connect(Arc::new(self.scope(needs).await?)).await
    }

    async fn scope(&self, needs: Needs) -> Result<Scope> {
        Ok(Scope { config: self.0.clone(), needs, connection: setup::find_primary(&self.0).await? })
    }
}

#[async_trait]
impl SourceConnector for PostgresSource {
    fn partition(&self) -> Json {
        json!({ "server": self.0.common.topics.prefix })
    }

    fn shown_offset(&self, stored: &Json) -> Result<Json> {
        Ok(debezium_offset::shown(&offset::Offset::parse(stored.clone())?))
    }

    async fn adopt_offset(&self, given: Json, stored: Option<&Json>, needs: &Needs) -> Result<Adopted> {
        let given = debezium_offset::DebeziumOffset::parse(&given)?;
        let stored = stored.cloned().map(offset::Offset::parse).transpose()?;
        setup::adopt(&self.catalog(needs.clone()).await?, given, stored).await
    }

    fn exclusive_resource(&self) -> Option<String> {
        let mut hosts: Vec<_> = self.0.hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        hosts.sort_unstable();
        self.0.streams().then(|| format!("replication slot \"{}\" on {}", self.0.slot, hosts.join(", ")))
    }

    async fn describe(&self) -> Result<Vec<Arc<Table>>> {
        let catalog = self.catalog(Needs { raw: true, ..Needs::default() }).await?;
        let mut shapes = Shapes::load(&catalog).await?;
        let mut tables = Vec::new();
        for table in catalog.used_tables().await?.tables {
            tables.push(shapes.of_table(&catalog, &table).await?.table.clone());
        }
        Ok(tables)
    }

    async fn sample(
        &self,
        topic: &str,
        needs: &Needs,
        limit: Option<usize>,
    ) -> Result<BoxStream<'static, Result<Change>>> {
        sample::rows(self.catalog(needs.clone()).await?, topic, limit).await
    }

    async fn check(&self, needs: &Needs) -> Result<()> {
        setup::check(&self.catalog(needs.clone()).await?).await
    }

    async fn backlog(&self) -> Option<Backlog> {
        setup::retained_wal(&self.catalog(Needs::default()).await.ok()?).await
    }

    async fn estimated_rows(&self, needs: &Needs) -> Result<BTreeMap<String, u64>> {
        self.catalog(needs.clone()).await?.estimated_rows().await
    }

    fn place(&self, offset: &Json, topic: &str) -> Option<Place> {
        let offset::Offset { position, ledger, .. } = offset::Offset::parse(offset.clone()).ok()?;
        let oid = ledger.entries().get(topic).map(|entry| entry.oid).filter(|oid| *oid != 0);
        let table = oid.map(|oid| format!("{} {} {oid}", position.system, self.0.connection.dbname));
        Some(Place { position, table, counts_alike: true })
    }

    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
        let Config { common, view, .. } = &*self.0;
        common.view(table, || envelope::view(view, &common.topics.prefix, table))
    }

    fn signal_topic(&self) -> Option<&str> {
        self.0.common.signal_topic.as_deref()
    }

    fn read_signal(&self, key: &[u8], value: &[u8], tables: &[Arc<Table>]) -> Option<Signal> {
        self.0.common.read_signal(key, value, tables)
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let mut scope = self.scope(context.needs.clone()).await?;
        scope.connection.application_name = setup::task_name(context.tenure.owner());
        let silence = crate::connection::SilenceWatch::new(&scope.connection, None);
        let opening = async { task::Task::open(Catalog::connect(Arc::new(scope)).await?, context).await };
        Ok(Box::new(silence.over(Box::pin(opening)).await?))
    }
}
