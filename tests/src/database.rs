use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::tools::installed;
use crate::{PASSWORD, Postgres, run, unique};

/// Each value in Postgres's text form.
pub type Rows = Vec<Vec<Option<String>>>;

/// A database for one test, dropped afterwards with its slots. Its unique name is also its source's
/// slot, publication and topic prefix.
pub struct Database {
    server: Postgres,
    name: String,
    session: Mutex<Option<Arc<Client>>>,
}

impl Database {
    /// On the shared server.
    pub async fn new() -> Database {
        Postgres::shared().await.database().await
    }

    pub(crate) async fn create(server: Postgres, options: &str) -> Database {
        let name = unique("db");
        let sql = format!("create database {name} {options}");
        server.connect("postgres").await.batch_execute(&sql).await.expect("a new database");
        Database { server, name, session: Mutex::default() }
    }

    /// Its copy on a standby.
    pub fn on(&self, server: &Postgres) -> Database {
        Database { server: server.clone(), name: self.name.clone(), session: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn server(&self) -> &Postgres {
        &self.server
    }

    /// The raw topic of a table in the schema `public`.
    pub fn topic(&self, table: &str) -> String {
        format!("{}.public.{table}", self.name)
    }

    /// A superuser's session, apart from the one that the methods below share.
    pub async fn connect(&self) -> Client {
        self.server.connect(&self.name).await
    }

    pub async fn try_connect(&self) -> Result<Client, tokio_postgres::Error> {
        self.server.try_connect(&self.name).await
    }

    async fn session(&self) -> Arc<Client> {
        let open = self.session.lock().unwrap().clone();
        if let Some(open) = open
            && open.check_connection().await.is_ok()
        {
            return open;
        }
        let new = Arc::new(self.connect().await);
        *self.session.lock().unwrap() = Some(new.clone());
        new
    }

    /// Several statements in one call are one transaction.
    pub async fn execute(&self, sql: &str) {
        self.rows(sql).await;
    }

    pub async fn rows(&self, sql: &str) -> Rows {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{error}\nin: {sql}"))
    }

    /// Runs any statements; the error is the server's message.
    pub async fn try_rows(&self, sql: &str) -> Result<Rows, String> {
        let messages = self.session().await.simple_query(sql).await;
        let messages = messages.map_err(|error| error.as_db_error().map_or(error.to_string(), ToString::to_string))?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    /// Each row as `psql` would show it, such as `1|anna|NULL`.
    pub async fn lines(&self, sql: &str) -> Vec<String> {
        self.rows(sql).await.iter().map(|row| show_row(row)).collect()
    }

    /// The only row of a query, in the form of [`Database::lines`].
    pub async fn value(&self, sql: &str) -> String {
        let mut lines = self.lines(sql).await;
        assert_eq!(lines.len(), 1, "not one row from {sql}: {lines:?}");
        lines.remove(0)
    }

    /// `select count(*) from` this; 0 while the table does not exist.
    pub async fn count(&self, from: &str) -> u64 {
        match self.try_rows(&format!("select count(*) from {from}")).await {
            Ok(rows) => show_row(&rows[0]).parse().expect("a count"),
            Err(error) if error.starts_with("ERROR: relation") && error.contains("does not exist") => 0,
            Err(error) => panic!("cannot count {from}: {error}"),
        }
    }

    /// A client program such as `psql` or `pg_dump`, set to reach this database. Pass it to [`run`].
    pub fn client_program(&self, name: &str) -> Command {
        let mut command = Command::new(installed(&format!("postgres/bin/{name}")));
        command.env("PGHOST", self.server.folder()).env("PGPORT", self.server.port().to_string());
        command.env("PGUSER", "postgres").env("PGDATABASE", &self.name);
        command
    }

    /// Runs a script or a dump with `psql`.
    pub async fn load(&self, script: &Path) {
        let mut psql = self.client_program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file"]).arg(script);
        run(psql).await.success();
    }

    /// An ordinary Debezium config that captures every table, with `changes` as in [`amend`].
    pub fn source_config(&self, changes: Value) -> Value {
        let config = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.server.port().to_string(),
            "database.user": "postgres",
            "database.password": PASSWORD,
            "database.dbname": self.name,
            "plugin.name": "pgoutput",
            "slot.name": self.name,
            "publication.name": self.name,
            "topic.prefix": self.name,
        });
        amend(config, changes)
    }

    /// An ordinary Debezium JDBC config that upserts and deletes by key, in tables that it creates and
    /// names after the source's. `changes` must add `topics` or `topics.regex`.
    pub fn sink_config(&self, changes: Value) -> Value {
        let mirror = json!({
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
            "schema.evolution": "basic",
            "collection.name.format": "${source.table}",
        });
        amend(self.bare_sink_config(mirror), changes)
    }

    /// The class and the connection alone, which is all that a sink of `contracts` needs.
    pub fn bare_sink_config(&self, changes: Value) -> Value {
        let config = json!({
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "connection.url": format!("jdbc:postgresql://127.0.0.1:{}/{}", self.server.port(), self.name),
            "connection.username": "postgres",
            "connection.password": PASSWORD,
        });
        amend(config, changes)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The caller's runtime can be neither blocked on nor relied on to go on running.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(remove(&self.server, &self.name)))));
    }
}

/// Dropping a database drops its idle slots. It is best effort, since the server may be down.
async fn remove(server: &Postgres, name: &str) {
    let Ok(client) = server.try_connect("postgres").await else { return };
    if client.batch_execute("select pg_current_wal_lsn()").await.is_err() {
        // It is a standby.
        return;
    }
    let evict = format!("select pg_terminate_backend(active_pid) from pg_replication_slots where database = '{name}'");
    for _ in 0..50 {
        let _ = client.batch_execute(&evict).await;
        if client.batch_execute(&format!("drop database if exists {name} with (force)")).await.is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Sets each member of `changes` in `config`; a null removes it.
pub fn amend(mut config: Value, changes: Value) -> Value {
    let (Some(members), Value::Object(changes)) = (config.as_object_mut(), changes) else {
        panic!("a config and its changes are JSON objects");
    };
    for (name, value) in changes {
        match value {
            Value::Null => members.shift_remove(&name),
            value => members.insert(name, value),
        };
    }
    config
}

pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(crate) fn show_row(row: &[Option<String>]) -> String {
    row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
}
