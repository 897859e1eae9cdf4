//! One task's hold on the rows that it has taken.
//!
//! A task holds an advisory lock for as long as its session lives, and writes the lock's key into `claimed_by`. A
//! row whose lock nobody holds is free. So a claim needs no open transaction and no renewal, and ends with the session.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Error, Outcome, Receipt, Result, SourceContext};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Row, Statement};

use super::table::Table;
use crate::connection::{Session, SilenceWatch, classify};

/// The most rows in a batch.
const BATCH_ROWS: usize = 2000;
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);
/// The time-out frees the claims of a worker that is frozen or cut off. A queue's statistics are always out of date,
/// and must not talk the planner out of its index. Row security becomes an error, since it would hide rows in silence.
const SETUP: &str = "SET idle_session_timeout = '60s'; SET enable_seqscan = off; SET enable_bitmapscan = off; \
                     SET jit = off; SET default_transaction_isolation = 'read committed'; SET row_security = off";

/// Rows to delete, and rows to let go.
type Settlement = (Vec<i64>, Vec<i64>);

pub struct Claims {
    pub session: Arc<Session>,
    watch: SilenceWatch,
    take: Statement,
    settlements: mpsc::UnboundedSender<Settlement>,
    /// It outlives this until the last receipts are settled, and ends sooner only with an error.
    settler: JoinHandle<Result<()>>,
}

/// The queues that have rows share a batch evenly, in rows and in bytes. A row that is over the budget comes alone.
/// The table may have any name and further columns, so none of them must hide a name of ours.
fn take_sql(table: &str, key: i64) -> String {
    let is_free = format!(
        "CASE WHEN claimed_by IS NULL THEN true WHEN claimed_by = {key} THEN false \
         ELSE pg_try_advisory_xact_lock_shared(claimed_by) END"
    );
    format!(
        "WITH lockgate_busy AS MATERIALIZED (
             SELECT name FROM unnest($1::text[]) wanted (name), LATERAL (
                 SELECT FROM {table} own WHERE queue = wanted.name AND {is_free} ORDER BY priority DESC, id LIMIT 1) first
         ), found AS (
             SELECT id, size, row_number() OVER (PARTITION BY name ORDER BY priority DESC, id) AS turn
             FROM lockgate_busy busy, LATERAL (
                 SELECT id, priority, coalesce(octet_length(payload), 0)::bigint + coalesce(octet_length(key), 0)
                     + octet_length(headers::text) AS size
                 FROM {table} own WHERE queue = busy.name AND {is_free} ORDER BY priority DESC, id
                 LIMIT (SELECT {BATCH_ROWS} / greatest(count(*), 1) FROM lockgate_busy) FOR UPDATE SKIP LOCKED) head
         ), fitting AS (
             SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY turn, id) - size AS before FROM found) sums
             WHERE before < $2::bigint
         ), taken AS (
             UPDATE {table} SET claimed_by = {key} WHERE id = ANY (ARRAY(SELECT id FROM fitting)) RETURNING *
         )
         SELECT id, queue, key, payload, headers::text, message_id, priority,
             CASE WHEN isfinite(expires_at) THEN floor(extract(epoch FROM expires_at) * 1000)::bigint END AS expires_ms,
             coalesce(expires_at <= now(), false) AS has_expired
         FROM taken ORDER BY priority DESC, id"
    )
}

impl Claims {
    pub async fn open(table: &Table, context: &SourceContext) -> Result<Self> {
        // A successor has the same key, so it waits for its predecessor's rows and does not overtake them.
        let digest = Sha256::digest(format!("{}/{}", context.tenure.owner(), context.share.index));
        let key = i64::from_be_bytes(digest[..8].try_into().expect("eight bytes")) & i64::MAX;
        let (session, watch) = table.open().await?;
        let (session, name) = (Arc::new(session), table.quoted());
        let start = format!(
            "{SETUP}; LISTEN {}; SET LOCAL lock_timeout = '5s'; SELECT pg_advisory_lock({key})",
            table.channel()
        );
        session.batch_execute(&start).await.map_err(|error| match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Error::Transient("its last session still holds its rows".to_owned()),
            _ => classify(error),
        })?;
        // Also in queues that it no longer takes from, where our lock would keep the rows from everyone else.
        let release = format!("UPDATE {name} SET claimed_by = NULL WHERE claimed_by = {key}");
        session.batch_execute(&release).await.map_err(classify)?;
        let settle = format!(
            "WITH delivered AS (DELETE FROM {name} WHERE id = ANY ($1))
             UPDATE {name} SET claimed_by = NULL WHERE id = ANY ($2)"
        );
        let settle = session.prepare(&settle).await.map_err(classify)?;
        let take = session.prepare(&take_sql(&name, key)).await.map_err(classify)?;
        let (settlements, inbox) = mpsc::unbounded_channel();
        let settler = tokio::spawn(settle_all(session.clone(), watch.clone(), settle, inbox));
        Ok(Self { session, watch, take, settlements, settler })
    }

    pub async fn take(&mut self, queues: &[&str], bytes: usize) -> Result<Vec<Row>> {
        if self.settler.is_finished() {
            (&mut self.settler).await.map_err(|error| Error::Fatal(error.to_string()))??;
        }
        self.watch
            .over(async { self.session.query(&self.take, &[&queues, &(bytes as i64)]).await.map_err(classify) })
            .await
    }

    pub fn delete(&self, ids: Vec<i64>) {
        // If the session has ended, the rows are free again.
        let _ = self.settlements.send((ids, Vec::new()));
    }

    /// For the rows of a batch's events. One that was refused has become a dead letter.
    pub fn receipt(&self, mut ids: Vec<i64>) -> Receipt {
        let settlements = self.settlements.clone();
        Box::new(move |undelivered| {
            let again = undelivered.iter().filter(|(_, outcome)| *outcome == Outcome::Retry);
            let mut again: Vec<i64> = again.map(|(index, _)| ids[*index]).collect();
            again.sort_unstable();
            ids.retain(|id| again.binary_search(id).is_err());
            let _ = settlements.send((ids, again));
        })
    }
}

/// With nothing to settle, it still shows that the worker lives.
async fn settle_all(
    session: Arc<Session>,
    watch: SilenceWatch,
    settle: Statement,
    mut inbox: mpsc::UnboundedReceiver<Settlement>,
) -> Result<()> {
    loop {
        let mut settlements = Vec::new();
        if let Ok(0) = tokio::time::timeout(SIGN_OF_LIFE, inbox.recv_many(&mut settlements, usize::MAX)).await {
            return Ok(());
        }
        let (delivered, again): (Vec<_>, Vec<_>) = settlements.into_iter().unzip();
        watch
            .over(async { session.execute(&settle, &[&delivered.concat(), &again.concat()]).await.map_err(classify) })
            .await?;
    }
}
