//! What the server's catalog says about the captured tables, as of now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::successors;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_debezium::masks::Mask;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Statement, ToStatement};

use super::config::Config;
use super::scope::Scope;
use crate::connection::{Session, classify, quote_identifier};

/// No name of a user's can stand in for a built-in one, and row security fails a read rather than
/// hiding rows from it.
pub(super) const SESSION_SETUP: &str = "SET search_path = pg_catalog; SET row_security = off; SET jit = off; \
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'";
const OLDEST_VERSION: u32 = 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Identity {
    #[serde(rename = "d")]
    PrimaryKey,
    #[serde(rename = "i")]
    Index,
    #[serde(rename = "f")]
    Full,
    #[serde(rename = "n")]
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct TableInfo {
    pub oid: u32,
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub topic: String,
    pub partitioned: bool,
    pub partition: bool,
    pub logged: bool,
    pub identity: Identity,
    /// Changes when the table is rewritten.
    pub file: u32,
    /// How many enum values have been renamed in the whole database. The count lags by seconds, and a crash resets it.
    pub enum_renames: u64,
    pub owned: bool,
    /// We may use its schema.
    pub reachable: bool,
    pub readable: bool,
    pub hides_rows: bool,
    pub columns: Vec<ColumnInfo>,
    /// The unique ones over non-null columns, the primary key first.
    pub indexes: Vec<Index>,
    /// By column name, the text that `ADD COLUMN` gave the rows before it. A rewrite forgets it.
    pub missing_values: HashMap<String, String>,
    pub leaves: Vec<Leaf>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct ColumnInfo {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub typmod: i32,
    /// The transaction that last changed its definition.
    pub defined_in: u32,
    pub not_null: bool,
    pub generated: bool,
    pub stored: bool,
    pub readable: bool,
    pub default: Option<String>,
    pub domain: bool,
    /// What the text of its values depends on, at any depth of its type, in order: each enum value with
    /// its oid, and each attribute of a composite type with 0.
    #[serde(default)]
    pub labels: Vec<(u32, String)>,
    /// As SQL, with no length limit and no domain round it.
    pub base_type: String,
    /// As SQL: where the operators that compare this type are.
    pub operator_schema: String,
    /// It passes the column lists.
    #[serde(skip)]
    pub shown: bool,
    /// A mask keeps its values secret.
    #[serde(skip)]
    pub hidden: bool,
    /// An output or a key needs its values.
    #[serde(skip)]
    pub used: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct Index {
    pub name: String,
    pub primary: bool,
    /// Old rows hold just these columns.
    pub identity: bool,
    pub numbers: Vec<i16>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct Leaf {
    pub oid: u32,
    /// As SQL.
    pub name: String,
    pub identity: Identity,
    pub logged: bool,
    pub file: u32,
}

impl ColumnInfo {
    /// Of the labels up to this oid. It is stored, so how it is made must not change.
    pub fn digest_of_labels(&self, highest: u32) -> u64 {
        let labels = self.labels.iter().take_while(|(oid, _)| *oid <= highest);
        let bytes = labels.flat_map(|(oid, name)| oid.to_be_bytes().into_iter().chain(name.bytes()).chain([0]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |digest, byte| (digest ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
    }
}

impl TableInfo {
    pub fn sql_name(&self) -> String {
        sql_name(&self.namespace, &self.name)
    }

    /// What the options' patterns are matched against.
    pub fn name_of(&self, column: &ColumnInfo) -> String {
        format!("{}.{}.{}", self.namespace, self.name, column.name)
    }

    /// For `FROM`: its own rows, without those of tables that inherit from it.
    pub fn rows(&self) -> String {
        if self.partitioned { self.sql_name() } else { format!("ONLY {}", self.sql_name()) }
    }

    /// Keeps DDL off it until the transaction ends. `LOCK` leaves the indexes alone, which spares
    /// the server's lock table, but needs the right to read every column.
    pub fn lock_statement(&self) -> String {
        match self.readable {
            true => format!("LOCK {} IN ACCESS SHARE MODE", self.rows()),
            false => format!("SELECT FROM {} LIMIT 0", self.rows()),
        }
    }

    /// The tables that hold its rows.
    pub fn storage(&self) -> Vec<u32> {
        if self.partitioned { self.leaves.iter().map(|leaf| leaf.oid).collect() } else { vec![self.oid] }
    }

    pub fn column(&self, number: i16) -> Option<&ColumnInfo> {
        let index = self.columns.binary_search_by_key(&number, |column| column.number).ok()?;
        Some(&self.columns[index])
    }

    pub fn columns_of<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a ColumnInfo> {
        index.numbers.iter().filter_map(|number| self.column(*number))
    }

    pub fn used_columns(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().filter(|column| column.used)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }

    pub fn identity_index(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.identity)
    }

    /// The key that rows are looked up and paged by. The stream must tell of each change to it.
    pub fn row_key(&self) -> Option<&Index> {
        let plain =
            |index: &&Index| self.columns_of(index).all(|column| column.shown && !column.hidden && !column.generated);
        self.identity_index().or(self.primary_key()).or_else(|| self.indexes.iter().find(plain))
    }

    /// Whether a row that is read twice would count twice downstream.
    pub fn is_keyless(&self, scope: &Scope) -> bool {
        if scope.needs.raw { self.primary_key().is_none() } else { self.row_key().is_none() }
    }

    fn apply(&mut self, scope: &Scope) {
        self.topic = scope.topic(&self.namespace, &self.name);
        let mut indexes = std::mem::take(&mut self.indexes);
        indexes.retain(|index| self.columns_of(index).all(|column| column.not_null));
        self.indexes = indexes;
        for column in &mut self.columns {
            column.shown = scope.shows(&self.namespace, &self.name, &column.name);
            column.hidden =
                column.shown && scope.mask(&self.namespace, &self.name, &[&column.name]).is_some_and(Mask::hides);
        }
        if self.columns.iter().all(|column| column.labels.is_empty()) {
            self.enum_renames = 0;
        }
        let key = self.row_key().map(|key| key.numbers.clone()).unwrap_or_default();
        for column in self.columns.iter_mut().filter(|column| column.shown) {
            column.used = key.contains(&column.number) || scope.needs.uses_column(&self.topic, &column.name);
        }
    }
}

impl std::fmt::Display for TableInfo {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "table {}.{}", self.namespace, self.name)
    }
}

pub(super) fn sql_name(namespace: &str, name: &str) -> String {
    format!("{}.{}", quote_identifier(namespace), quote_identifier(name))
}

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
