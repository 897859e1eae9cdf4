//! Inserts each batch with one statement.

use std::sync::Arc;

use futures_util::FutureExt;
use lockgate_connector::{
    Completion, Connector, Kind, OptionSpec, Options, Outcome, Plugin, Result, Role, Sink, SinkBatch, SinkConnector,
    SinkContext, SinkRecord, async_trait,
};
use lockgate_messaging::{Metadata, Template};
use tokio_postgres::Statement;

use super::row::Columns;
use super::table::Table;
use crate::connection::{Session, SilenceWatch, classify, is_full};

/// The server drops the connection over a statement of a gigabyte, which would look like an outage.
const MAX_STATEMENT_BYTES: usize = 128 << 20;
/// A row is confirmed only once it would outlast a crash.
const DURABLE: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

const OPTIONS: &[OptionSpec] =
    &[OptionSpec::new("queue", Kind::Text, "The queue to add to. `${topic}` stands for a record's topic.")
        .default(Template::SAME_AS_TOPIC)];

pub fn plugin() -> Plugin {
    Plugin {
        class: "PostgresQueueSink",
        role: Role::Sink,
        options: Table::options(OPTIONS),
        configure: |options| Connector::Sink(Arc::new(QueueSink::read(options))),
    }
}

struct QueueSink {
    table: Table,
    queue: Template,
}

impl QueueSink {
    fn read(options: &Options) -> Self {
        Self { table: Table::read(options), queue: Template::read(options, "queue") }
    }
}

#[async_trait]
impl SinkConnector for QueueSink {
    async fn check(&self) -> Result<()> {
        self.table.check(&["INSERT"]).await
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, _context: SinkContext) -> Result<Box<dyn Sink>> {
        let (session, watch) = self.table.open().await?;
        session.batch_execute(DURABLE).await.map_err(classify)?;
        let sql = format!(
            "INSERT INTO {} (queue, key, payload, headers, message_id, priority, expires_at)
             SELECT queue, key, payload, headers::json, message_id, priority,
                 to_timestamp(expires_ms / 1000) + expires_ms % 1000 * interval '1 ms'
             FROM unnest($1::text[], $2::bytea[], $3::bytea[], $4::text[], $5::text[], $6::smallint[], $7::bigint[])
                 WITH ORDINALITY AS given (queue, key, payload, headers, message_id, priority, expires_ms, place)
             ORDER BY place",
            self.table.quoted()
        );
        let insert = session.prepare(&sql).await.map_err(classify)?;
        Ok(Box::new(Running(Arc::new(Inserter { session, watch, insert, queue: self.queue.clone() }))))
    }
}

struct Running(Arc<Inserter>);

#[async_trait]
impl Sink for Running {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let inserter = self.0.clone();
        Ok(async move { inserter.watch.over(inserter.deliver(&batch)).await }.boxed())
    }
}

struct Inserter {
    session: Session,
    watch: SilenceWatch,
    insert: Statement,
    queue: Template,
}

/// The classes of a bad value, of a constraint that was added to the table, and of a size limit.
fn blames_a_row(error: &tokio_postgres::Error) -> bool {
    !is_full(error)
        && error.code().is_some_and(|state| ["22", "23", "54"].iter().any(|class| state.code().starts_with(class)))
}

impl Inserter {
    /// Inserts as long a start of the batch as it can, halving it until a row that is at fault stands alone.
    async fn deliver(&self, batch: &SinkBatch) -> Result<Vec<(usize, Outcome)>> {
        let (records, mut bytes, mut columns) = (&batch.records, 0, Vec::new());
        for record in records.iter() {
            let own = Columns::of(Metadata::from_headers(&record.headers));
            let parts = [record.key_bytes(), record.payload()].into_iter().flatten();
            bytes += own.headers.len() + parts.map(|part| part.len()).sum::<usize>();
            match bytes > MAX_STATEMENT_BYTES {
                true if columns.is_empty() => {
                    return Ok(batch.refuse(0, format!("it has {bytes} bytes, and a row takes {MAX_STATEMENT_BYTES}")));
                }
                true => break,
                false => columns.push(own),
            }
        }
        while !columns.is_empty() {
            match self.insert(&records[..columns.len()], &columns).await {
                Ok(()) => break,
                Err(error) if !blames_a_row(&error) => return Err(classify(error)),
                Err(_) if columns.len() > 1 => columns.truncate(columns.len() / 2),
                // The server's detail would quote the row.
                Err(error) => return Ok(batch.refuse(0, error.as_db_error().map_or("", |it| it.message()).to_owned())),
            }
        }
        Ok((columns.len()..records.len()).map(|index| (index, Outcome::Retry)).collect())
    }

    async fn insert(&self, records: &[SinkRecord], columns: &[Columns]) -> Result<(), tokio_postgres::Error> {
        let queues: Vec<_> = records.iter().map(|record| self.queue.fill(&record.topic.name)).collect();
        let keys: Vec<_> = records.iter().map(|record| record.key_bytes().map(|key| &key[..])).collect();
        let payloads: Vec<_> = records.iter().map(|record| record.payload().map(|payload| &payload[..])).collect();
        let headers: Vec<_> = columns.iter().map(|row| &row.headers).collect();
        let ids: Vec<_> = columns.iter().map(|row| &row.message_id).collect();
        let priorities: Vec<_> = columns.iter().map(|row| row.priority).collect();
        let expiries: Vec<_> = columns.iter().map(|row| row.expires_ms).collect();
        let values =
            [&queues as _, &keys as _, &payloads as _, &headers as _, &ids as _, &priorities as _, &expiries as _];
        self.session.execute(&self.insert, &values).await.map(drop)
    }
}
