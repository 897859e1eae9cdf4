//! What the server's catalog says about the captured tables, as of now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::successors;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Statement, ToStatement};

use super::config::Config;
use super::scope::Scope;
use super::table_info::{ColumnInfo, TableInfo};
use crate::connection::{Session, classify};

/// No name of a user's can stand in for a built-in one, and row security fails a read rather than
/// hiding rows from it.
pub(super) const SESSION_SETUP: &str = "SET search_path = pg_catalog; SET row_security = off; SET jit = off; \
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'";
const OLDEST_VERSION: u32 = 14;

/// For a statement written from the catalog: one that DDL overtook succeeds when it is written anew.
pub(super) fn classify_read(error: tokio_postgres::Error) -> Error {
    // A table, column or schema is gone; or another has made the publication, or added the table to it.
    let overtaken =
        error.code().is_some_and(|code| matches!(code.code(), "42P01" | "42703" | "3F000" | "42710" | "23505"));
    match classify(error) {
        Error::Fatal(text) if overtaken => Error::Transient(text),
        error => error,
    }
}

pub(super) struct UsedTables {
    pub tables: Vec<TableInfo>,
    /// Partitioned tables that are asked for although none of their partitions is.
    pub silent_roots: Vec<String>,
}

#[derive(Deserialize)]
struct Listed {
    oid: u32,
    namespace: String,
    name: String,
    partitioned: bool,
    logged: bool,
    parent: Option<u32>,
}

/// A connection, and the scope through which it sees the database.
pub(super) struct Catalog {
    pub session: Session,
    pub scope: Arc<Scope>,
    /// The server's major version.
    pub version: u32,
    describe: Statement,
}

impl Catalog {
    pub async fn connect(scope: Arc<Scope>) -> Result<Self> {
        let session = scope.connection.session().await?;
        session.batch_execute(SESSION_SETUP).await.map_err(classify)?;
        // A read that we give up would otherwise run to its end, and keep its locks. Some platforms refuse this.
        let _ = session.batch_execute("SET client_connection_check_interval = '2s'").await;
        let row = session.query_one("SELECT current_setting('server_version_num')::oid", &[]).await;
        let version = row.map_err(classify)?.get::<_, u32>(0) / 10_000;
        if version < OLDEST_VERSION {
            return Err(Error::Fatal(format!(
                "the server is Postgres {version}; capture needs {OLDEST_VERSION} or later"
            )));
        }
        let describe = session.prepare(include_str!("tables.sql")).await.map_err(classify)?;
        Ok(Self { session, scope, version, describe })
    }

    pub fn config(&self) -> &Config {
        &self.scope.config
    }

    pub async fn execute(&self, statements: &str) -> Result<()> {
        self.session.batch_execute(statements).await.map_err(classify_read)
    }

    /// Runs a query whose one column is JSON text.
    pub async fn documents<T: DeserializeOwned>(
        &self,
        query: &(impl ToStatement + Sync + ?Sized),
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<T>> {
        let rows = self.session.query(query, parameters).await.map_err(classify)?;
        // A name that is looked up while its object is being dropped comes back null.
        let unreadable = |error| Error::Transient(format!("the catalog gave an unexpected answer: {error}"));
        rows.iter().map(|row| serde_json::from_str(row.get(0)).map_err(unreadable)).collect()
    }

    /// [`Self::documents`] for a query of exactly one row.
    pub async fn document<T: DeserializeOwned>(&self, query: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<T> {
        let document = self.documents(query, parameters).await?.pop();
        document.ok_or_else(|| Error::Transient("the catalog gave no answer".to_owned()))
    }

    pub async fn tables(&self, oids: &[u32]) -> Result<Vec<TableInfo>> {
        let mut tables: Vec<TableInfo> = self.documents(&self.describe, &[&oids]).await?;
        tables.iter_mut().for_each(|table| table.apply(&self.scope));
        Ok(tables)
    }

    pub async fn table(&self, oid: u32) -> Result<Option<TableInfo>> {
        Ok(self.tables(&[oid]).await?.pop())
    }

    /// Whether the server can stream this column, given a publication that asks for it.
    pub fn can_stream(&self, column: &ColumnInfo) -> bool {
        !column.generated || (column.stored && self.version >= 18)
    }

    /// By topic, from the server's statistics. A table that was never analysed has only its count of live rows.
    pub async fn estimated_rows(&self) -> Result<BTreeMap<String, u64>> {
        const ESTIMATES: &str = "SELECT oid, CASE WHEN reltuples > 0 THEN reltuples::int8 ELSE pg_stat_get_live_tuples(oid) END \
            FROM pg_class WHERE oid = ANY ($1)";
        let tables = self.used_tables().await?.tables;
        let oids: Vec<u32> = tables.iter().flat_map(TableInfo::storage).collect();
        let rows = self.session.query(ESTIMATES, &[&oids]).await.map_err(classify)?;
        let sizes: HashMap<u32, i64> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let mut estimates = BTreeMap::new();
        for table in tables {
            let rows: i64 = table.storage().iter().filter_map(|oid| sizes.get(oid)).sum();
            *estimates.entry(table.topic).or_default() += rows.max(0) as u64;
        }
        Ok(estimates)
    }

    pub async fn used_tables(&self) -> Result<UsedTables> {
        let query = "
            SELECT json_build_object(
                'oid', c.oid::int8, 'namespace', n.nspname, 'name', c.relname, 'partitioned', c.relkind = 'p',
                'logged', c.relpersistence = 'p',
                'parent', (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition))::text
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
                AND n.nspname NOT IN ('pg_catalog', 'information_schema')";
        let listed: Vec<Listed> = self.documents(query, &[]).await?;
        let by_oid: HashMap<u32, &Listed> = listed.iter().map(|table| (table.oid, table)).collect();
        let ancestors = |table: &Listed| {
            let parent = |table: &Listed| by_oid.get(&table.parent?).copied();
            successors(parent(table), move |table| parent(table))
        };
        let (scope, via_root) = (&self.scope, self.config().via_root);
        let is_named = |table: &Listed| {
            self.config().tables.has_include_list()
                || scope.needs.tables.contains_key(&scope.topic(&table.namespace, &table.name))
        };
        let is_covered = |table: &Listed| ancestors(table).any(|above| scope.captures(&above.namespace, &above.name));
        // An unlogged table cannot be streamed, which is a fault only if someone asked for it.
        let wanted = listed.iter().filter(|table| scope.uses(&table.namespace, &table.name));
        let (roots, tables): (Vec<_>, Vec<_>) = wanted
            .filter(|table| (table.logged || is_named(table)) && !(via_root && is_covered(table)))
            .partition(|table| table.partitioned && !via_root);

        let heard: HashSet<u32> = tables.iter().flat_map(|table| ancestors(table)).map(|above| above.oid).collect();
        let parents: HashSet<u32> = listed.iter().filter_map(|table| table.parent).collect();
        let silent = |root: &&Listed| is_named(root) && parents.contains(&root.oid) && !heard.contains(&root.oid);
        let silent_roots = roots.into_iter().filter(silent).map(|root| format!("{}.{}", root.namespace, root.name));
        let silent_roots = silent_roots.collect();
        let oids: Vec<u32> = tables.iter().map(|table| table.oid).collect();
        let mut tables = self.tables(&oids).await?;
        // One may have been renamed between the two queries.
        tables.retain(|table| scope.uses(&table.namespace, &table.name));
        Ok(UsedTables { tables, silent_roots })
    }
}
