//! The sink's offsets, kept in the target: a row for each task, and one for the connector as a whole.
//! The rows that name a `target` are those of [`super::claims`].
//!
//! What must hold: rows and the offsets that cover them commit in one transaction, and of the tasks
//! that were ever given a partition, only the one that opened last can commit. Each transaction starts
//! by updating its task's row under the epoch that the task took. That locks the row, so a successor
//! reads what it committed, and each later update by the older task finds no row. Tasks open one at a
//! time, under the lock on the connector's row. One that finds rows for another number of tasks replaces
//! them all, which fences them all. An epoch is at least the id of the transaction that took it, so
//! none comes back after its row is deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result, Share, SinkContext, SinkOffsets};
use tokio_postgres::{Client, Row, Statement};

use super::evolution::run_ddl;
use super::naming::TableName;
use super::table::Locator;
use crate::connection::{classify, quote_identifier, quote_literal};

pub const TABLE: &str = "lockgate_offsets";
/// In the column `task`, a row of the connector as a whole.
pub const WHOLE_CONNECTOR: i32 = -1;
const FORMAT: i32 = 1;

/// The next offset, by topic and then partition.
type Stored = BTreeMap<String, BTreeMap<i32, i64>>;

fn to_text<'a>(offsets: impl Iterator<Item = (&'a (Arc<str>, i32), &'a i64)>) -> String {
    let mut stored = Stored::new();
    for ((topic, partition), next) in offsets {
        stored.entry(topic.to_string()).or_default().insert(*partition, *next);
    }
    serde_json::json!(stored).to_string()
}

/// Finds the table, and gives the statement that creates it if it is missing.
async fn locate(client: &Client) -> Result<(TableName, Option<String>)> {
    let locator = Locator::new(client).await?;
    let place = locator.locate(client, &TableName { schema: None, name: TABLE.to_owned() }).await?;
    let name = place.name;
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {name} (connector text, task integer, target text DEFAULT '', \
         format integer NOT NULL, log_id text NOT NULL, epoch bigint NOT NULL, offsets jsonb NOT NULL, \
         topics jsonb NOT NULL DEFAULT '{{}}', PRIMARY KEY (connector, task, target))"
    );
    let allowed = "SELECT current_user::text, CASE WHEN $1::oid IS NULL THEN has_schema_privilege($2::text, 'CREATE') \
                   ELSE (SELECT bool_and(has_table_privilege($1, verb)) \
                         FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) verb) END";
    let row = client.query_one(allowed, &[&place.oid, &name.schema]).await.map_err(classify)?;
    let create = place.oid.is_none().then_some(create);
    if row.get(1) {
        return Ok((name, create));
    }
    let user = quote_identifier(row.get(0));
    let create = create.map(|create| format!("{create}; ")).unwrap_or_default();
    Err(Error::Fatal(format!(
        "user {user} lacks the privilege to keep the sink's offsets in {name}; run: \
         {create}GRANT SELECT, INSERT, UPDATE, DELETE ON {name} TO {user};"
    )))
}

pub async fn check(client: &Client) -> Result<()> {
    locate(client).await.map(drop)
}

/// Those of all tasks. It fences none.
pub async fn read(client: &Client, context: SinkContext) -> Result<SinkOffsets> {
    let (table, None) = locate(client).await? else { return Ok(SinkOffsets::new()) };
    let rows = Rows::of(table, context);
    let query =
        format!("SELECT offsets::text, format, log_id FROM {} WHERE connector = $1 AND target = ''", rows.table);
    let found = client.query(&query, &[&rows.connector]).await.map_err(|error| rows.unusable(error))?;
    found.iter().try_for_each(|row| rows.check_format(row).and_then(|()| rows.check_log(row)))?;
    rows.offsets_in(&found)
}

/// Fences all tasks. `old` is `None` for offsets that [`read`] refuses, as those of another log.
pub async fn replace(client: &Client, context: SinkContext, old: Option<SinkOffsets>, new: SinkOffsets) -> Result<()> {
    let (rows, whole) = Rows::lock(client, context).await?;
    let (removed, epoch) = rows.remove_tasks(client).await?;
    if rows.check_log(&whole).and_then(|()| rows.offsets_in(&removed)).ok() != old {
        return Err(Error::Transient(format!("the offsets in {} have moved meanwhile; try again", rows.table)));
    }
    rows.add_tasks(client, 1, epoch, &new).await?;
    let adopt = format!("UPDATE {} SET log_id = $2 WHERE connector = $1", rows.table);
    client.execute(&adopt, &[&rows.connector, &rows.log_id]).await.map_err(|error| rows.unusable(error))?;
    client.batch_execute("COMMIT").await.map_err(classify)
}

/// One connector's rows.
#[derive(Clone)]
pub struct Rows {
    pub table: TableName,
    pub connector: String,
    log_id: String,
}

impl Rows {
    fn of(table: TableName, SinkContext { connector, log_id, .. }: SinkContext) -> Self {
        Self { table, connector, log_id }
    }

    /// Begins a transaction, and gives the connector's row. After an error the session is to be dropped.
    async fn lock(client: &Client, context: SinkContext) -> Result<(Self, Row)> {
        let (table, create) = locate(client).await?;
        if let Some(create) = create {
            run_ddl(client, &create).await?;
        }
        let rows = Self::of(table, context);
        let lock = format!(
            "INSERT INTO {} AS o (connector, task, format, log_id, epoch, offsets) \
             VALUES ($1, {WHOLE_CONNECTOR}, {FORMAT}, $2, 0, '{{}}') \
             ON CONFLICT (connector, task, target) DO UPDATE SET epoch = o.epoch RETURNING format, log_id",
            rows.table
        );
        client.batch_execute("BEGIN").await.map_err(classify)?;
        let row = client.query_one(&lock, &[&rows.connector, &rows.log_id]).await;
        let row = row.map_err(|error| rows.unusable(error))?;
        rows.check_format(&row)?;
        Ok((rows, row))
    }

    /// What they held, and an epoch past all of theirs.
    async fn remove_tasks(&self, client: &Client) -> Result<(Vec<Row>, i64)> {
        let remove =
            format!("DELETE FROM {} WHERE connector = $1 AND task >= 0 RETURNING offsets::text, epoch", self.table);
        let removed = client.query(&remove, &[&self.connector]).await.map_err(|error| self.unusable(error))?;
        let last_epoch = removed.iter().filter_map(|row| row.try_get::<_, i64>("epoch").ok()).max();
        Ok((removed, last_epoch.unwrap_or(0).saturating_add(1)))
    }

    async fn add_tasks(&self, client: &Client, count: usize, epoch: i64, offsets: &SinkOffsets) -> Result<()> {
        let of_task = |index| {
            let share = Share { index, count };
            to_text(offsets.iter().filter(|((topic, partition), _)| share.holds(topic, *partition)))
        };
        let dealt: Vec<String> = (0..count).map(of_task).collect();
        let add = format!(
            "INSERT INTO {} (connector, task, format, log_id, epoch, offsets) \
             SELECT $1::text, nth - 1, {FORMAT}, $2::text, greatest($3::bigint, txid_current()), held::jsonb \
             FROM unnest($4::text[]) WITH ORDINALITY dealt (held, nth)",
            self.table
        );
        let added = client.execute(&add, &[&self.connector, &self.log_id, &epoch, &dealt]).await;
        added.map(drop).map_err(|error| self.unusable(error))
    }

    fn check_format(&self, row: &Row) -> Result<()> {
        match row.try_get("format").map_err(|error| self.unusable(error))? {
            FORMAT => Ok(()),
            format => Err(Error::Fatal(format!(
                "the offsets in {} have format {format}, and this release reads only {FORMAT}; run a newer one",
                self.table
            ))),
        }
    }

    fn check_log(&self, row: &Row) -> Result<()> {
        let stored: &str = row.try_get("log_id").map_err(|error| self.unusable(error))?;
        if stored == self.log_id {
            return Ok(());
        }
        Err(Error::Fatal(format!(
            "the offsets in {} belong to another log ({stored}; this one is {}), so they mean nothing here. If that \
             log is gone for good, {}",
            self.table,
            self.log_id,
            self.reset_advice()
        )))
    }

    fn offsets_in(&self, rows: &[Row]) -> Result<SinkOffsets> {
        let mut offsets = SinkOffsets::new();
        for row in rows {
            let text = row.try_get("offsets").map_err(|error| self.unusable(error))?;
            for (topic, partitions) in serde_json::from_str::<Stored>(text).map_err(|error| self.damaged(&error))? {
                offsets
                    .extend(partitions.into_iter().map(|(partition, next)| ((topic.as_str().into(), partition), next)));
            }
        }
        Ok(offsets)
    }

    pub fn damaged(&self, error: &serde_json::Error) -> Error {
        Error::Fatal(format!("the sink's rows in {} are damaged ({error}); {}", self.table, self.reset_advice()))
    }

    pub fn unusable(&self, error: tokio_postgres::Error) -> Error {
        classify(error).context(format_args!("cannot use {}", self.table))
    }

    /// For statements that an operator is to run.
    pub fn condition(&self) -> String {
        format!("WHERE connector = {}", quote_literal(&self.connector).trim_start())
    }

    pub fn reset_advice(&self) -> String {
        format!(
            "to read every topic from its beginning, run this in the target and restart the connector: \
             DELETE FROM {} {};",
            self.table,
            self.condition()
        )
    }
}

/// One task's right to write.
#[derive(Clone)]
pub struct Tenure {
    pub rows: Rows,
    pub share: Share,
    pub epoch: i64,
}

impl Tenure {
    /// As SQL: the task's row, while it is its own. The connector's name is `$1`.
    pub fn own_row(&self) -> String {
        format!("connector = $1 AND task = {} AND epoch = {}", self.share.index, self.epoch)
    }

    pub fn lost(&self) -> Error {
        Error::Transient(format!(
            "this task is fenced: a newer task of connector {} has opened the target, or its rows in {} were changed",
            self.rows.connector, self.rows.table
        ))
    }
}

pub struct OffsetStore {
    pub tenure: Tenure,
    offsets: SinkOffsets,
    update: Statement,
}

impl OffsetStore {
    /// Fences earlier tasks. Rows that belong to another log or release are left as they are.
    pub async fn open(client: &Client, context: SinkContext) -> Result<Self> {
        let share = context.share;
        let (rows, whole) = Rows::lock(client, context).await?;
        rows.check_log(&whole)?;
        let (table, unusable) = (&rows.table, |error| rows.unusable(error));
        let is_dealt = format!(
            "SELECT count(*) = {0} AND coalesce(max(task), 0) < {0} FROM {table} WHERE connector = $1 AND task >= 0",
            share.count
        );
        if !client.query_one(&is_dealt, &[&rows.connector]).await.map_err(unusable)?.get::<_, bool>(0) {
            let (removed, epoch) = rows.remove_tasks(client).await?;
            rows.add_tasks(client, share.count, epoch, &rows.offsets_in(&removed)?).await?;
        }
        let take = format!(
            "UPDATE {table} SET epoch = greatest(epoch + 1, txid_current()) WHERE connector = $1 AND task = {} \
             RETURNING offsets::text, epoch",
            share.index
        );
        let own = client.query_one(&take, &[&rows.connector]).await.map_err(unusable)?;
        let (epoch, offsets) = (own.try_get("epoch").map_err(unusable)?, rows.offsets_in(&[own])?);
        client.batch_execute("COMMIT").await.map_err(unusable)?;
        let tenure = Tenure { rows: rows.clone(), share, epoch };
        let update = format!("UPDATE {table} SET offsets = $2::text::jsonb WHERE {}", tenure.own_row());
        Ok(Self { update: client.prepare(&update).await.map_err(unusable)?, tenure, offsets })
    }

    pub fn offsets(&self) -> &SinkOffsets {
        &self.offsets
    }

    /// Writes the offsets as they will be after `moved`, in the open transaction.
    pub async fn stage(&self, client: &Client, moved: &SinkOffsets) -> Result<()> {
        let (rows, stored) = (&self.tenure.rows, to_text(self.offsets.iter().chain(moved)));
        match client.execute(&self.update, &[&rows.connector, &stored]).await {
            Ok(1) => Ok(()),
            Ok(_) if lockgate_failpoints::fencing_is_off() => Ok(()),
            Ok(_) => Err(self.tenure.lost()),
            Err(error) => Err(classify(error).context(format_args!("cannot store the offsets in {}", rows.table))),
        }
    }

    pub fn committed(&mut self, moved: SinkOffsets) {
        self.offsets.extend(moved);
    }
}
