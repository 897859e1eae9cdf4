//! A connection to the outbox.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lockgate_connector::{Destination, Error, FailedEvent, Result, async_trait};
use lockgate_outbox::{Content, Counts, Fence, Head, Lease, MAX_KEY_BYTES, Readiness, Skip, Store, Verdicts};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};

use super::Outbox;
use super::metadata::headers_of;
use super::table::Table;
use crate::connection::{CONNECT_TIMEOUT, Session, SilenceWatch, classify};

/// An outbox swings between empty and huge, faster than its statistics, so a plan must be right for both. Row security
/// becomes an error, since it would hide events or drop their notes in silence.
const SETUP: &str = "SET default_transaction_isolation = 'read committed'; SET enable_seqscan = off; \
    SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off; SET row_security = off";
/// Bounds the time for which a statement holds its locks.
const SETTLED_AT_ONCE: i64 = 5000;

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct PostgresStore {
    session: Session,
    watch: SilenceWatch,
    table: Table,
    statements: Mutex<HashMap<String, Statement>>,
    first_since: FirstSince,
}

/// For each destination, the `seq` of the first `SENT` event that it is owed. Finding it reads the history, so it
/// outlasts a connection. Under one lease no further event becomes `SENT` without the destination.
pub type FirstSince = Arc<Mutex<HashMap<String, Option<i64>>>>;

impl PostgresStore {
    pub(super) async fn open(outbox: &Outbox) -> Result<Self> {
        let session = outbox.settings.session().await?;
        let set_up = async {
            let table = Table::find(&session, outbox).await?;
            session.batch_execute(SETUP).await.map_err(classify)?;
            Ok::<_, Error>((table, session.query_one("SELECT pg_backend_pid()", &[]).await.map_err(classify)?))
        };
        let (table, backend) = timeout(CONNECT_TIMEOUT, set_up).await.map_err(|_| outbox.settings.silent())??;
        let watch = SilenceWatch::new(&outbox.settings, Some(backend.get(0)));
        Ok(Self { session, watch, table, statements: Mutex::default(), first_since: outbox.first_since.clone() })
    }

    async fn prepared(&self, sql: String) -> Result<Statement> {
        let mut statements = self.statements.lock().await;
        if let Some(statement) = statements.get(&sql) {
            return Ok(statement.clone());
        }
        let statement = self.session.prepare(&sql).await.map_err(classify)?;
        Ok(statements.entry(sql).or_insert(statement).clone())
    }

    async fn query(&self, sql: String, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let query = async { self.session.query(&self.prepared(sql).await?, parameters).await.map_err(classify) };
        self.watch.over(query).await
    }

    async fn execute(&self, sql: String, parameters: Parameters<'_>) -> Result<u64> {
        let query = async { self.session.execute(&self.prepared(sql).await?, parameters).await.map_err(classify) };
        self.watch.over(query).await
    }
}

fn content_of(row: &Row) -> Result<Content, String> {
    if row.get::<_, Option<i32>>(5).is_some_and(|bytes| bytes as usize > MAX_KEY_BYTES) {
        return Err(format!("its key has more than {MAX_KEY_BYTES} bytes"));
    }
    Ok(Content {
        topic: row.get::<_, Option<String>>(1).unwrap_or_default(),
        body: Bytes::from(row.get::<_, Option<String>>(2).ok_or("it has no body")?),
        metadata: headers_of(row.get(3))?,
        created_ms: row.get(4),
    })
}

#[async_trait]
impl Store for PostgresStore {
    type Value = String;

    async fn prepare(&mut self) -> Result<Readiness> {
        if let Some(channel) = &self.table.channel {
            self.execute(format!("LISTEN {channel}"), &[]).await?;
        }
        Ok(Readiness { announces: self.table.channel.is_some(), warnings: self.table.warnings.clone() })
    }

    async fn announced(&self) -> Result<()> {
        self.session.notified().await;
        Ok(())
    }

    async fn lease(&self) -> Result<Option<Lease>> {
        Ok(self.query(self.table.lease(), &[]).await?.first().map(|row| Lease {
            format: row.get(0),
            owner: row.get(1),
            holder: row.get(2),
            epoch: row.get(3),
            destinations: row.get(4),
            until_ms: row.get(5),
        }))
    }

    async fn take_lease(&self, lease: &Lease, time: Duration, cut_short: bool) -> Result<()> {
        let (Lease { format, owner, holder, epoch, destinations, .. }, seconds) = (lease, time.as_secs_f64());
        let parameters: Parameters = &[format, owner, holder, epoch, destinations, &seconds, &cut_short];
        self.execute(self.table.take_lease(), parameters).await.map(drop)
    }

    async fn renew_lease(&self, fence: &Fence, time: Duration) -> Result<Option<i64>> {
        let rows = self.query(self.table.renew_lease(), &[&fence.holder, &fence.epoch, &time.as_secs_f64()]).await?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    async fn heads(&self, to: &Destination, skip: &Skip<String>, limit: usize) -> Result<Vec<Head<String>>> {
        let (limit, first) = (limit as i64, self.first_since.lock().await.get(&to.name).copied().flatten());
        let rows =
            self.query(self.table.heads(), &[&to.name, &skip.ids, &skip.keys, &limit, &first, &to.since_ms]).await?;
        let head = |row: &Row| Head {
            id: row.get(0),
            name: row.get(0),
            key: row.get::<_, Option<String>>(1).map(|key| (key.clone(), key)),
            attempts: row.get::<_, i32>(2) as u32,
            bytes: row.get::<_, i64>(3) as usize,
        };
        Ok(rows.iter().map(head).collect())
    }

    async fn load(&self, ids: Vec<String>) -> Result<HashMap<String, Result<Content, String>>> {
        let rows = self.query(self.table.load(), &[&ids]).await?;
        Ok(rows.into_iter().map(|row| (row.get(0), content_of(&row))).collect())
    }

    async fn record(&self, to: &Destination, fence: &Fence, verdicts: Verdicts<String>) -> Result<()> {
        let (Fence { holder, epoch, .. }, name) = (fence, &to.name);
        let ids: Vec<_> = verdicts.delivered.into_iter().flatten().collect();
        if !ids.is_empty() {
            self.execute(self.table.delivered(), &[holder, epoch, name, &ids, &to.all]).await?;
        }
        let refused = verdicts.refused.into_iter().map(|it| (it.id, it.attempts as i32, it.is_last, it.reason));
        let (ids, attempts, are_last, reasons): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = refused.collect();
        if !ids.is_empty() {
            self.execute(self.table.refused(), &[holder, epoch, name, &ids, &attempts, &are_last, &reasons]).await?;
        }
        Ok(())
    }

    async fn catch_up(&self, to: &Destination, _fence: &Fence) -> Result<()> {
        if let Some(since_ms) = to.since_ms {
            let first = self.query(self.table.first_since(), &[&to.name, &since_ms]).await?[0].get(0);
            self.first_since.lock().await.insert(to.name.clone(), first);
        }
        Ok(())
    }

    async fn settle(&self, to: &Destination, fence: &Fence) -> Result<()> {
        let parameters: Parameters = &[&fence.holder, &fence.epoch, &to.all, &SETTLED_AT_ONCE];
        while self.execute(self.table.settle(), parameters).await? >= SETTLED_AT_ONCE as u64 {}
        Ok(())
    }

    async fn failed(&self, after: Option<&str>, limit: usize) -> Result<Vec<FailedEvent>> {
        let rows = self.query(self.table.failed(after.is_none(), limit), &[&after]).await?;
        let event =
            |it: &Row| FailedEvent { id: it.get(0), topic: it.get(1), processed: it.get(2), reasons: it.get(3) };
        Ok(rows.iter().map(event).collect())
    }

    async fn resend(&self, ids: Option<&[String]>) -> Result<u64> {
        self.execute(self.table.resend(), &[&ids]).await
    }

    async fn count(&self, limit: u64) -> Result<Counts> {
        let limit = limit as i64;
        let pending: i64 = self.query(self.table.count(), &[&"PENDING", &limit]).await?[0].get(0);
        let failed: i64 = self.query(self.table.count(), &[&"FAILED", &limit]).await?[0].get(0);
        Ok(Counts { pending: pending as u64, failed: failed as u64 })
    }
}
