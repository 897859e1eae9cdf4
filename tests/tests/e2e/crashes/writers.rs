//! Concurrent writers that keep their own account of what they committed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use lockgate_tests::{Database, eventually};
use tokio::task::JoinSet;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::tables::Table;

const WRITERS: usize = 2;
/// Leaves an unoptimised worker the time to catch up.
const PAUSE: Duration = Duration::from_millis(25);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub transaction: i64,
    pub table: String,
    pub op: String,
    pub key: String,
}

#[derive(Clone)]
struct Statement {
    table: String,
    sql: String,
}

#[derive(Default)]
struct Progress {
    statements_run: AtomicUsize,
    stopping: AtomicBool,
}

pub struct Writers {
    tasks: JoinSet<Vec<Change>>,
    progress: Arc<Progress>,
    statements: usize,
}

impl Writers {
    pub async fn start(database: &Database, tables: &[Table]) -> Writers {
        let mut statements = Vec::new();
        for table in tables {
            statements
                .extend(table.small_changes().into_iter().map(|sql| Statement { table: table.name.clone(), sql }));
        }
        let (mut tasks, progress) = (JoinSet::new(), Arc::new(Progress::default()));
        for _ in 0..WRITERS {
            tasks.spawn(write(connect(database).await, statements.clone(), progress.clone()));
            statements.reverse();
        }
        Writers { tasks, progress, statements: statements.len() }
    }

    /// Waits while they run about every statement once more each.
    pub async fn round(&self) {
        let run = || self.progress.statements_run.load(Ordering::Relaxed);
        let goal = run() + WRITERS * self.statements;
        eventually("a round of writes", async || run() >= goal).await
    }

    pub async fn stop(self) -> Vec<Change> {
        self.progress.stopping.store(true, Ordering::Relaxed);
        self.tasks.join_all().await.concat()
    }
}

pub async fn insert_in_one_transaction(database: &Database, table: &Table, rows: u64) -> Vec<Change> {
    let statement = Statement { table: table.name.clone(), sql: table.insert(rows) };
    transact(&mut connect(database).await, &[&statement], true).await.unwrap()
}

/// Without triggers and foreign keys any row may change, and none changes but those that a statement returns.
async fn connect(database: &Database) -> Client {
    let client = database.connect().await;
    client.batch_execute("set session_replication_role = replica").await.unwrap();
    client
}

async fn write(mut client: Client, statements: Vec<Statement>, progress: Arc<Progress>) -> Vec<Change> {
    let (mut statements, mut committed) = (statements.iter().cycle(), Vec::new());
    for turn in (0..).take_while(|_| !progress.stopping.load(Ordering::Relaxed)) {
        let batch: Vec<_> = statements.by_ref().take(1 + turn % 4).collect();
        match transact(&mut client, &batch, turn % 7 != 6).await {
            Ok(changes) => committed.extend(changes),
            // The other writer has moved a chosen row to another partition.
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
            Err(error) => panic!("a writer failed: {error:?}"),
        }
        progress.statements_run.fetch_add(batch.len(), Ordering::Relaxed);
        tokio::time::sleep(PAUSE).await;
    }
    committed
}

async fn transact(
    client: &mut Client,
    statements: &[&Statement],
    commit: bool,
) -> Result<Vec<Change>, tokio_postgres::Error> {
    let open = client.transaction().await?;
    let transaction = open.query_one("select txid_current()", &[]).await?.get(0);
    let mut changes = Vec::new();
    for Statement { table, sql } in statements {
        let rows = open.query(sql, &[]).await?;
        changes.extend(rows.iter().map(|row| Change {
            transaction,
            table: table.clone(),
            op: row.get(0),
            key: row.get(1),
        }));
    }
    if commit { open.commit().await.map(|()| changes) } else { open.rollback().await.map(|()| Vec::new()) }
}
