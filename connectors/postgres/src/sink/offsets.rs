//! The sink's offsets, kept in the target.
//!
//! What must hold: rows and the offsets that cover them commit in one transaction, and only the
//! task that opened last can commit. Each transaction starts by updating the connector's row under
//! the epoch that its task took. That locks the row, so a newer task's `open` waits for it and then
//! reads what it committed, and each later update by the older task finds no row. An epoch is at
//! least the id of the transaction that took it, so none comes back after the row is deleted.

use std::collections::BTreeMap;

use lockgate_connector::{Error, Result, SinkContext, SinkOffsets};
use tokio_postgres::{Client, Statement};

use super::evolution::run_ddl;
use super::naming::{ClaimedTables, Claims, TableName};
use super::table;
use crate::connection::{classify, quote_identifier, quote_literal};

pub const TABLE: &str = "lockgate_offsets";
const FORMAT: i32 = 1;

/// The next offset, by topic and then partition.
type Stored = BTreeMap<String, BTreeMap<i32, i64>>;

/// Finds the table, and gives the statement that creates it if it is missing.
async fn locate(client: &Client) -> Result<(TableName, Option<String>)> {
    let place = table::locate(client, &TableName { schema: None, name: TABLE.to_owned() }).await?;
    let name = place.name;
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {name} (connector text PRIMARY KEY, format integer NOT NULL, \
         log_id text NOT NULL, epoch bigint NOT NULL, offsets jsonb NOT NULL, tables jsonb NOT NULL)"
    );
    let allowed = "SELECT current_user::text, CASE WHEN $1::oid IS NULL THEN has_schema_privilege($2::text, 'CREATE') \
                   ELSE (SELECT bool_and(has_table_privilege($1, verb)) \
                         FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE']) verb) END";
    let row = client.query_one(allowed, &[&place.oid, &name.schema]).await.map_err(classify)?;
    let create = place.oid.is_none().then_some(create);
    if row.get(1) {
        return Ok((name, create));
    }
    let user = quote_identifier(row.get(0));
    let create = create.map(|create| format!("{create}; ")).unwrap_or_default();
    Err(Error::Fatal(format!(
        "user {user} lacks the privilege to keep the sink's offsets in {name}; run: \
         {create}GRANT SELECT, INSERT, UPDATE ON {name} TO {user};"
    )))
}

pub async fn check(client: &Client) -> Result<()> {
    locate(client).await.map(drop)
}

fn flattened(stored: Stored) -> SinkOffsets {
    let mut offsets = SinkOffsets::new();
    for (topic, partitions) in stored {
        offsets.extend(partitions.into_iter().map(|(partition, next)| ((topic.as_str().into(), partition), next)));
    }
    offsets
}

/// Fences no task.
pub async fn read(client: &Client, SinkContext { connector, log_id, .. }: SinkContext) -> Result<SinkOffsets> {
    let (table, None) = locate(client).await? else { return Ok(SinkOffsets::new()) };
    let query = format!("SELECT offsets::text, format = $2 AND log_id = $3 FROM {table} WHERE connector = $1");
    let row = client.query_opt(&query, &[&connector, &FORMAT, &log_id]).await.map_err(classify)?;
    let Some(row) = row else { return Ok(SinkOffsets::new()) };
    let text = row.try_get(0).ok().filter(|_| row.try_get(1).unwrap_or(false));
    text.and_then(|text| serde_json::from_str(text).ok()).map(flattened).ok_or_else(|| {
        Error::Fatal(format!("the offsets in {table} are of another log or release, or damaged; see the task's trace"))
    })
}

pub struct OffsetStore {
    table: TableName,
    connector: String,
    epoch: i64,
    offsets: SinkOffsets,
    update: Statement,
}

impl OffsetStore {
    /// Fences earlier tasks. A row that belongs to another log or release is left as it is.
    pub async fn open(client: &Client, context: SinkContext) -> Result<(Self, Claims)> {
        let SinkContext { connector, log_id, .. } = context;
        let (table, create) = locate(client).await?;
        if let Some(create) = create {
            run_ddl(client, &create).await?;
        }
        let unusable = |error| classify(error).context(format_args!("cannot use {table}"));
        let take = format!(
            "INSERT INTO {table} AS o (connector, format, log_id, epoch, offsets, tables) \
             VALUES ($1, $2, $3, txid_current(), '{{}}', '{{}}') \
             ON CONFLICT (connector) DO UPDATE SET epoch = CASE WHEN (o.format, o.log_id) = ($2, $3) \
             THEN greatest(o.epoch + 1, excluded.epoch) ELSE o.epoch END \
             RETURNING format, log_id, epoch, jsonb_build_array(offsets, tables)::text"
        );
        let row = client.query_one(&take, &[&connector, &FORMAT, &log_id]).await.map_err(unusable)?;
        let update = format!(
            "UPDATE {table} SET offsets = $3::text::jsonb, tables = coalesce($4::text::jsonb, tables) \
             WHERE connector = $1 AND epoch = $2"
        );
        let update = client.prepare(&update).await.map_err(unusable)?;
        let (format, stored_log): (i32, &str) = (row.try_get(0).map_err(unusable)?, row.try_get(1).map_err(unusable)?);
        let (epoch, stored) = (row.try_get(2).map_err(unusable)?, row.try_get(3).map_err(unusable)?);
        let mut store = Self { table, connector, epoch, offsets: SinkOffsets::new(), update };

        let table = &store.table;
        if format != FORMAT {
            return Err(Error::Fatal(format!(
                "the offsets in {table} have format {format}, and this release reads only {FORMAT}; run a newer one"
            )));
        }
        if stored_log != log_id {
            return Err(Error::Fatal(format!(
                "the offsets in {table} belong to another log ({stored_log}; this one is {log_id}), so they mean \
                 nothing here. If that log is gone for good, {}",
                store.reset_advice()
            )));
        }
        let (stored, tables): (Stored, ClaimedTables) = serde_json::from_str(stored).map_err(|error| {
            Error::Fatal(format!("the offsets in {table} are damaged ({error}); {}", store.reset_advice()))
        })?;
        store.offsets = flattened(stored);
        let forgetting = format!("UPDATE {} SET tables = '{{}}' {};", store.table, store.own_row());
        Ok((store, Claims::new(tables, forgetting)))
    }

    pub fn offsets(&self) -> &SinkOffsets {
        &self.offsets
    }

    fn own_row(&self) -> String {
        format!("WHERE connector = {}", quote_literal(&self.connector).trim_start())
    }

    pub fn reset_advice(&self) -> String {
        format!(
            "to read every topic from its beginning, run this in the target and restart the connector: \
             DELETE FROM {} {};",
            self.table,
            self.own_row()
        )
    }

    /// Writes the offsets as they will be after `moved`, in the open transaction.
    pub async fn stage(&self, client: &Client, moved: &SinkOffsets, tables: Option<&ClaimedTables>) -> Result<()> {
        let mut stored = Stored::new();
        for ((topic, partition), next) in self.offsets.iter().chain(moved) {
            stored.entry(topic.to_string()).or_default().insert(*partition, *next);
        }
        let stored = serde_json::json!(stored).to_string();
        let tables = tables.map(|tables| serde_json::json!(tables).to_string());
        match client.execute(&self.update, &[&self.connector, &self.epoch, &stored, &tables]).await {
            Ok(1) => Ok(()),
            Ok(_) if lockgate_failpoints::fencing_is_off() => Ok(()),
            Ok(_) => Err(Error::Fatal(format!(
                "this task is fenced: a newer task of connector {} has opened the target, or its row in {} was \
                 deleted; make sure that one worker runs it, then restart it",
                self.connector, self.table
            ))),
            Err(error) => Err(classify(error).context(format_args!("cannot store the offsets in {}", self.table))),
        }
    }

    pub fn committed(&mut self, moved: SinkOffsets) {
        self.offsets.extend(moved);
    }
}
