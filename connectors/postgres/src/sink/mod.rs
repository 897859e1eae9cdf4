//! The Postgres sink, configured as Debezium's JDBC sink is.
//!
//! A batch goes through these steps: `route` finds each record's table and `plan`, `order` restores
//! the order that constraints need, `fold` reduces the records to a few statements over the
//! texts that `render` writes, and `writer` commits them together with the `offsets`.

mod cells;
mod column_kind;
mod evolution;
mod fold;
mod form;
mod jdbc_url;
mod key_change;
mod layout;
mod lossless;
mod naming;
mod offsets;
mod options;
mod order;
mod plan;
mod refusal;
mod render;
mod route;
mod sql;
mod table;
mod time_text;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_connector::{
    Completion, Connector, Error, Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext, SinkOffsets,
    SinkTopic,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use crate::connection::{Session, classify};
use offsets::OffsetStore;
use options::SinkOptions;
use writer::Writer;

/// A task that is cut off inside a transaction must not hold its locks against its successor for
/// ever; compiling costs more than any of our statements; money has the database's own scale; and a
/// commit has to be durable.
const SESSION_SETUP: &str = "SET idle_in_transaction_session_timeout = '2min'; SET jit = off; \
    SET lc_monetary TO DEFAULT; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

pub fn plugin() -> Plugin {
    Plugin {
        class: "io.debezium.connector.jdbc.JdbcSinkConnector",
        role: Role::Sink,
        options: options::SPECS.to_vec(),
        configure: |options| Connector::Sink(Arc::new(PostgresConnector(Arc::new(SinkOptions::read(options))))),
    }
}

struct PostgresConnector(Arc<SinkOptions>);

impl PostgresConnector {
    async fn session(&self) -> Result<Session> {
        let session = self.0.target.settings.session().await?;
        session.batch_execute(SESSION_SETUP).await.map_err(classify)?;
        for (name, value) in &self.0.target.session_settings {
            let set = session.execute("SELECT set_config($1, $2, false)", &[name, value]).await;
            set.map_err(|error| classify(error).context(format_args!("cannot set {name} as connection.url asks")))?;
        }
        Ok(session)
    }
}

#[async_trait]
impl SinkConnector for PostgresConnector {
    async fn check(&self) -> Result<()> {
        offsets::check(&*self.session().await?).await
    }

    fn keeps_offsets(&self) -> bool {
        true
    }

    fn target_of(&self, topic: &SinkTopic) -> Option<String> {
        self.0.naming.only_table(topic).map(|table| format!("table {table}"))
    }

    async fn stored_offsets(&self, context: SinkContext) -> Result<Option<SinkOffsets>> {
        offsets::read(&*self.session().await?, context).await.map(Some)
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let session = self.session().await?;
        let (store, claims) = OffsetStore::open(&session, context).await?;
        let (stored_offsets, reset_advice) = (store.offsets().clone(), store.reset_advice());
        let writer = Arc::new(Mutex::new(Writer::new(session, self.0.clone(), store, claims).await?));
        Ok(Box::new(PostgresSink { writer, writing: None, stored_offsets, reset_advice }))
    }
}

struct PostgresSink {
    writer: Arc<Mutex<Writer>>,
    writing: Option<AbortHandle>,
    stored_offsets: SinkOffsets,
    reset_advice: String,
}

#[async_trait]
impl Sink for PostgresSink {
    fn stored_offsets(&self) -> Option<SinkOffsets> {
        Some(self.stored_offsets.clone())
    }

    fn reset_advice(&self) -> Option<String> {
        Some(self.reset_advice.clone())
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let mut writer = self.writer.clone().lock_owned().await;
        let task = tokio::spawn(async move { writer.write(&batch).await });
        self.writing = Some(task.abort_handle());
        Ok(Box::pin(async { task.await.map_err(|error| Error::Fatal(format!("the write was cut short: {error}")))? }))
    }
}

impl Drop for PostgresSink {
    fn drop(&mut self) {
        if let Some(writing) = &self.writing {
            writing.abort();
        }
    }
}
