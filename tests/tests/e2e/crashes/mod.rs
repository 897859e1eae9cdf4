//! A whole database goes through the log into another, under concurrent writes, while the worker is killed.
//!
//! To run this on other data, set `LOCKGATE_TEST_DUMPS` to the absolute path of a folder of `.sql`
//! files, which are loaded in the order of their names. Each table of the schema `public` needs rows,
//! and an integer in its primary key. `--nocapture` shows the counts.

mod consumer;
mod tables;
mod valve;
mod writers;

use std::path::PathBuf;
use std::{env, fs};

use lockgate_tests::{Database, LogKind, Worker, on_both_logs, repository, same_table};
use serde_json::json;

use consumer::Consumed;
use tables::Table;
use valve::Valve;
use writers::{Change, Writers, insert_in_one_transaction};

on_both_logs!(killing_the_worker_loses_and_repeats_nothing);
async fn killing_the_worker_loses_and_repeats_nothing(log: LogKind) {
    let mut pipeline = Pipeline::load(log).await;
    let racing = pipeline.connect_under_writes().await;
    let mut written = pipeline.kill_during_the_snapshot().await;
    written.extend(pipeline.kill_inside_a_streamed_transaction().await);
    written.extend(pipeline.kill_in_full_flow().await);

    let consumed = Consumed::read(log, &pipeline.worker, &pipeline.source, &pipeline.tables).await;
    consumed.assert_each_once(&racing, &written);
    let [creates, updates, deletes] = ["c", "u", "d"].map(|op| consumed.count(op));
    assert!(creates > 0 && updates > 0 && deletes > 0);
    println!(
        "{log:?}: {} tables equal, {} rows at first and {} at last; {} snapshot records; \
         {} changes streamed once each ({creates} c, {updates} u, {deletes} d)",
        pipeline.tables.len(),
        pipeline.first_rows(),
        pipeline.rows_in_target().await,
        consumed.snapshot_rows,
        consumed.changes.len(),
    );
}

fn dumps() -> Vec<PathBuf> {
    let Some(folder) = env::var_os("LOCKGATE_TEST_DUMPS") else {
        return vec![repository().join("tests/tests/e2e/crashes/library.sql")];
    };
    let files = fs::read_dir(folder).expect("LOCKGATE_TEST_DUMPS names a folder").map(|entry| entry.unwrap().path());
    let mut dumps: Vec<_> = files.filter(|file| file.extension().is_some_and(|end| end == "sql")).collect();
    assert!(!dumps.is_empty(), "LOCKGATE_TEST_DUMPS holds no .sql file");
    dumps.sort();
    dumps
}

/// Each step returns the changes that were committed during it.
struct Pipeline {
    worker: Worker,
    valve: Valve,
    source: Database,
    target: Database,
    tables: Vec<Table>,
}

impl Pipeline {
    async fn load(log: LogKind) -> Pipeline {
        let (source, target) = (Database::new().await, Database::new().await);
        for dump in dumps() {
            source.load(&dump).await;
        }
        let (tables, valve) = (Table::prepare_all(&source).await, Valve::before(source.server()).await);
        Pipeline { worker: Worker::start(log).await, valve, source, target, tables }
    }

    /// Ends once the snapshot has begun, so that every later change must be streamed.
    async fn connect_under_writes(&self) -> Vec<Change> {
        let writers = self.start_writers().await;
        let source = json!({
            "database.port": self.valve.port().to_string(),
            "database.sslmode": "disable",
            "publish.via.partition.root": "true",
            "snapshot.range.bytes": "32768",
            "topic.creation.default.partitions": "2",
        });
        self.worker.create("source", self.source.source_config(source)).await;
        let topics = format!(r"{}\.public\..*", self.source.name());
        self.worker.create("sink", self.target.sink_config(json!({"topics.regex": topics}))).await;
        self.valve.pass(1).await;
        writers.stop().await
    }

    /// The valve lets only five eighths of the rows out of Postgres before the kill.
    async fn kill_during_the_snapshot(&mut self) -> Vec<Change> {
        let (writers, eighth) = (self.start_writers().await, self.first_rows() / 8);
        for at_least in [1, 2 * eighth] {
            self.valve.pass(2 * eighth).await;
            self.worker.eventually("part of the snapshot", async || self.rows_in_target().await >= at_least).await;
        }
        // The last eighth is on its way to the log when the worker dies.
        self.valve.pass(eighth).await;
        self.worker.kill().await;
        let copied = self.rows_in_target().await;
        assert!((2 * eighth..=5 * eighth).contains(&copied), "{copied} of {} rows", self.first_rows());
        println!("killed with {copied} of the snapshot's {} rows in the target", self.first_rows());

        writers.round().await;
        self.worker.restart().await;
        let offsets = self.worker.get("/connectors/source/offsets").await.expect(200);
        assert_eq!(offsets["offsets"][0]["offset"]["snapshot"], "INITIAL", "the snapshot is unfinished: {offsets}");
        self.valve.open();
        writers.round().await;
        self.settle(writers).await
    }

    /// Part of the transaction is committed to the log, and Postgres will send all of it again.
    async fn kill_inside_a_streamed_transaction(&mut self) -> Vec<Change> {
        let table = self.tables.iter().max_by_key(|table| table.rows).expect("a table");
        let (before, size) = (self.target.count(&table.quoted).await, table.rows / 2);
        self.valve.shut();
        let mut written = insert_in_one_transaction(&self.source, table, size).await;
        let writers = self.start_writers().await;
        self.valve.pass(size / 2).await;
        self.worker
            .eventually("part of the transaction", async || self.target.count(&table.quoted).await > before)
            .await;
        self.valve.pass(size / 4).await;
        self.worker.kill().await;
        let copied = self.target.count(&table.quoted).await - before;
        assert!(copied < size, "{copied} of {size} rows");
        println!("killed with {copied} of a transaction's {size} rows in the target");

        self.valve.open();
        self.worker.restart().await;
        written.extend(self.settle(writers).await);
        written
    }

    /// Nothing is held here, so the kills fall wherever the source and the sink happen to be.
    async fn kill_in_full_flow(&mut self) -> Vec<Change> {
        let writers = self.start_writers().await;
        for _ in 0..3 {
            let earlier = self.records_sunk().await;
            self.worker.eventually("changes to flow", async || self.records_sunk().await > earlier).await;
            writers.round().await;
            self.worker.restart().await;
        }
        self.settle(writers).await
    }

    async fn start_writers(&self) -> Writers {
        Writers::start(&self.source, &self.tables).await
    }

    /// Stops the writers, and waits until every table is equal.
    async fn settle(&self, writers: Writers) -> Vec<Change> {
        let mut written = writers.stop().await;
        // Equal tables alone would not show that changes which cancel out have been streamed.
        written.extend(insert_in_one_transaction(&self.source, &self.tables[0], 1).await);
        for table in &self.tables {
            let same = async || same_table(&self.source, &self.target, &table.quoted).await;
            self.worker.eventually("equal tables", same).await;
        }
        written
    }

    fn first_rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).sum()
    }

    async fn rows_in_target(&self) -> u64 {
        let mut rows = 0;
        for table in &self.tables {
            rows += self.target.count(&table.quoted).await;
        }
        rows
    }

    async fn records_sunk(&self) -> u64 {
        self.worker.status("sink").await["tasks"][0]["records"].as_u64().unwrap_or(0)
    }
}
