//! Takes rows in the order of their priority and id, and deletes them once they are delivered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lockgate_connector::{
    Backlog, Connector, Demand, Error, Event, Kind, Message, Needs, OptionSpec, Options, Plugin, Result, Role, Source,
    SourceBatch, SourceConnector, SourceContext, async_trait,
};
use lockgate_messaging::Route;
use serde_json::{Value as Json, json};
use tokio_postgres::Row;

use super::claims::Claims;
use super::row::Columns;
use super::table::Table;
use crate::connection::classify;

/// No notification tells of a row that another has let go.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("queue", Kind::List, "The queues to take from, each as `name` or `from -> to`.").required(),
    Route::TOPIC,
    OptionSpec::new("when.consumers", Kind::Bool, "Takes from a queue only while a destination has consumers for it.")
        .default("false"),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "PostgresQueueSource",
        role: Role::Source,
        options: Table::options(OPTIONS),
        configure: |options| Connector::Source(Arc::new(QueueSource::read(options))),
    }
}

struct QueueSource {
    table: Table,
    /// Each queue's topic.
    topics: HashMap<String, Arc<str>>,
    follows_demand: bool,
}

impl QueueSource {
    fn read(options: &Options) -> Self {
        if options.is_set("contracts") {
            options.reject("contracts", "a queue's messages cannot fill a contract; remove it");
        }
        let topics = Route::read(options, "queue", |name| name).into_iter().map(|it| (it.from, it.topic)).collect();
        Self { table: Table::read(options), topics, follows_demand: options.flag("when.consumers") }
    }
}

#[async_trait]
impl SourceConnector for QueueSource {
    fn partition(&self) -> Json {
        json!({"source": "postgres-queue"})
    }

    fn shares_work(&self) -> bool {
        true
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        self.table.check(&["SELECT", "UPDATE", "DELETE"]).await
    }

    async fn backlog(&self) -> Option<Backlog> {
        let sql = format!("SELECT count(*) FROM {} WHERE queue = ANY ($1)", self.table.quoted());
        let session = self.table.session().await.ok()?;
        let count: i64 =
            session.query_one(&sql, &[&Vec::from_iter(self.topics.keys())]).await.map_err(classify).ok()?.get(0);
        Some(Backlog { note: format!("{count} messages wait in the table"), bytes: None, messages: Some(count as u64) })
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        if self.follows_demand && context.demand.is_none() {
            let why = "when.consumers needs a relay whose every destination can tell of its consumers; remove it";
            return Err(Error::Fatal(why.to_owned()));
        }
        Ok(Box::new(Taking {
            claims: Claims::open(&self.table, &context).await?,
            topics: self.topics.clone(),
            // A batch is held twice: as rows, and as messages.
            batch_bytes: (context.buffer_bytes / 2).max(1),
            demand: context.demand.filter(|_| self.follows_demand),
        }))
    }
}

struct Taking {
    claims: Claims,
    topics: HashMap<String, Arc<str>>,
    batch_bytes: usize,
    demand: Option<Arc<dyn Demand>>,
}

impl Taking {
    async fn take(&mut self) -> Result<Vec<Row>> {
        let mut queues = Vec::new();
        for (queue, topic) in &self.topics {
            match &self.demand {
                Some(demand) if !demand.has_consumers(topic).await? => {}
                _ => queues.push(queue.as_str()),
            }
        }
        self.claims.take(&queues, self.batch_bytes).await
    }

    fn event_of(&self, row: &Row) -> Result<Event, tokio_postgres::Error> {
        let bytes = |name| Ok(row.try_get::<_, Option<&[u8]>>(name)?.map(Bytes::copy_from_slice));
        let topic = self.topics[row.try_get::<_, &str>("queue")?].clone();
        let message = Message { topic, key: bytes("key")?, value: bytes("payload")?, headers: Vec::new() };
        let columns = Columns {
            message_id: row.try_get("message_id")?,
            priority: row.try_get("priority")?,
            expires_ms: row.try_get("expires_ms")?,
            headers: row.try_get("headers")?,
        };
        Ok(match columns.into_metadata() {
            Ok(metadata) => Event::Message(Message { headers: metadata.into_headers(), ..message }),
            Err(why) => {
                let id: i64 = row.try_get("id")?;
                Event::Unreadable(Box::new(message), format!("the headers of row {id} do not read: {why}"))
            }
        })
    }
}

#[async_trait]
impl Source for Taking {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        loop {
            let rows = self.take().await?;
            if rows.is_empty() {
                let _ = tokio::time::timeout(LOOK_INTERVAL, self.claims.session.notified()).await;
                continue;
            }
            let (expired, live): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.get("has_expired"));
            let ids = |rows: &[&Row]| rows.iter().map(|row| row.get("id")).collect();
            if !expired.is_empty() {
                self.claims.delete(ids(&expired));
            }
            if !live.is_empty() {
                let events = live.iter().map(|row| self.event_of(row)).collect::<Result<_, _>>().map_err(classify)?;
                let receipt = Some(self.claims.receipt(ids(&live)));
                return Ok(Some(SourceBatch { events, receipt, ..SourceBatch::default() }));
            }
        }
    }
}
