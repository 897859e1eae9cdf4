//! The Postgres sink, configured as Debezium's or Confluent's JDBC sink is.
//!
//! A batch goes through these steps: `route` finds each record's table and `plan`, `order` restores
//! the order that constraints need, `fold` reduces the records to a few statements over the
//! texts that `render` writes, and `writer` commits them together with the `offsets`.

mod cells;
mod claims;
mod classes;
mod column_kind;
mod copy;
mod evolution;
mod flat_topics;
mod fold;
mod form;
mod jdbc_url;
mod key_change;
mod layout;
mod lossless;
mod naming;
mod offsets;
mod op;
mod options;
mod order;
mod plan;
mod refusal;
mod render;
mod route;
mod session;
mod sql;
mod table;
mod time_text;
mod time_zone;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_connector::{
    Completion, Connector, Error, Options, Overwrites, Plugin, Result, Role, Sink, SinkBatch, SinkConnector,
    SinkContext, SinkOffsets, SinkTopic,
};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tracing::Instrument;

use crate::connection::SilenceWatch;
use classes::{CONFLUENT, Class, DEBEZIUM};
use flat_topics::FlatTopics;
use offsets::OffsetStore;
use options::{KeyMode, SinkOptions};
use writer::Writer;

pub fn plugin() -> Plugin {
    plugin_of(&DEBEZIUM, |options| configure(options, &DEBEZIUM))
}

pub fn confluent_plugin() -> Plugin {
    plugin_of(&CONFLUENT, |options| configure(options, &CONFLUENT))
}

fn plugin_of(class: &Class, configure: fn(&Options) -> Connector) -> Plugin {
    Plugin { class: class.name, role: Role::Sink, options: class.specs(), configure }
}

fn configure(options: &Options, class: &'static Class) -> Connector {
    Connector::Sink(Arc::new(PostgresConnector(Arc::new(SinkOptions::read(options, class)))))
}

struct PostgresConnector(Arc<SinkOptions>);

#[async_trait]
impl SinkConnector for PostgresConnector {
    async fn check(&self) -> Result<()> {
        let (session, _) = session::open(&self.0.target, None).await?;
        if let Some(zone) = &self.0.time_zone {
            zone.check(&session).await?;
        }
        offsets::check(&session).await
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn keeps_offsets(&self) -> bool {
        true
    }

    fn target_of(&self, topic: &SinkTopic) -> Option<String> {
        self.0.naming.only_table(topic).map(|table| format!("table {table}"))
    }

    fn overwrites(&self, topic: &SinkTopic) -> Overwrites {
        let SinkOptions { key_mode, key_fields, deletes, truncates, appends_events, .. } = &*self.0;
        let removes_rows = [deletes, truncates].contains(&&Some(true));
        match key_mode {
            _ if topic.events && *appends_events => Overwrites::Nothing,
            KeyMode::None | KeyMode::Kafka if !removes_rows => Overwrites::Nothing,
            KeyMode::RecordKey if key_fields.is_empty() => Overwrites::SameKey,
            _ => Overwrites::Anything,
        }
    }

    async fn stored_offsets(&self, context: SinkContext) -> Result<Option<SinkOffsets>> {
        let (session, silence) = session::open(&self.0.target, None).await?;
        silence.over(offsets::read(&session, context)).await.map(Some)
    }

    async fn replace_offsets(&self, context: SinkContext, old: Option<SinkOffsets>, new: SinkOffsets) -> Result<()> {
        let (session, silence) = session::open(&self.0.target, Some(&context)).await?;
        silence.over(offsets::replace(&session, context, old, new)).await
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let (session, silence) = session::open(&self.0.target, Some(&context)).await?;
        let opening = async {
            evolution::validate(&session, &self.0).await?;
            let flat_topics = FlatTopics::recall(&context.memos)?;
            let store = OffsetStore::open(&session, context).await?;
            let (stored_offsets, reset_advice) = (store.offsets().clone(), store.tenure.rows.reset_advice());
            let writer = Arc::new(Mutex::new(Writer::new(session, self.0.clone(), store, flat_topics).await?));
            Ok(PostgresSink { writer, writing: None, silence: silence.clone(), stored_offsets, reset_advice })
        };
        Ok(Box::new(silence.over(opening).await?))
    }
}

struct PostgresSink {
    writer: Arc<Mutex<Writer>>,
    writing: Option<AbortHandle>,
    silence: SilenceWatch,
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

    fn take_memo(&mut self) -> Option<serde_json::Value> {
        self.writer.try_lock().ok()?.take_memo()
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let (mut writer, silence) = (self.writer.clone().lock_owned().await, self.silence.clone());
        let task = tokio::spawn(async move { silence.over(writer.write(&batch)).await }.in_current_span());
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
