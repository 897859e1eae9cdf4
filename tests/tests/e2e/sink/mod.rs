//! The Postgres sink, fed by the Postgres source unless a test needs records that only others write.

mod adoption;
mod copying;
mod envelopes;
mod faults;
mod modes;
mod new_columns;
mod offsets;
mod order;
mod refusals;
mod rows;
mod tables;
mod tasks;
mod values;

use lockgate_tests::{Database, LogKind, Worker, amend, same_table, unique};
use serde_json::{Value, json};

/// Text of 12,800 bytes that Postgres cannot compress into its row.
const LARGE: &str = "(select string_agg(md5(n::text), '') from generate_series(1, 400) n)";
/// A column for a target table, which gets the start of the statement that inserts its row.
const NOTES_VERB: &str = "verb text default left(current_query(), 4)";

struct Pipeline {
    worker: Worker,
    shop: Database,
    copy: Database,
    /// The sink's name.
    sink: String,
}

impl Pipeline {
    /// Captures a new database that `setup` has filled. No sink runs yet, so what is written before
    /// it starts reaches it in one batch.
    async fn capturing(setup: &str) -> Self {
        Self::capturing_with(LogKind::Embedded, setup, json!({})).await
    }

    async fn capturing_with(log: LogKind, setup: &str, source_options: Value) -> Self {
        let (worker, shop, copy) = (Worker::start(log).await, Database::new().await, Database::new().await);
        shop.execute(&format!("{setup}; create table marks (id serial primary key)")).await;
        worker.create("source", shop.source_config(source_options)).await;
        let pipeline = Self { worker, shop, copy, sink: unique("sink") };
        // The first mark may be part of the snapshot, which is in no order.
        pipeline.captured().await;
        pipeline.captured().await;
        pipeline
    }

    /// Waits until the log has all that was committed.
    async fn captured(&self) {
        let marks = self.shop.value("insert into marks default values returning id").await;
        self.worker.wait_for_records(&self.shop.topic("marks"), marks.parse().unwrap()).await;
    }

    async fn write(&self, sql: &str) {
        self.shop.execute(sql).await;
        self.captured().await;
    }

    fn sink_config(&self, tables: &[&str], options: Value) -> Value {
        let topics: Vec<_> = tables.iter().map(|table| self.shop.topic(table)).collect();
        amend(self.copy.sink_config(json!({"topics": topics.join(",")})), options)
    }

    fn url_with(&self, parameters: &str) -> String {
        format!("{}?{parameters}", self.copy.bare_sink_config(json!({}))["connection.url"].as_str().unwrap())
    }

    /// Creates or changes the sink.
    async fn sink(&self, tables: &[&str], options: Value) {
        self.worker.put_connector(&self.sink, self.sink_config(tables, options)).await.success();
    }

    async fn restart_sink(&self) {
        self.worker.post(&format!("/connectors/{}/restart?includeTasks=true", self.sink), Value::Null).await.success();
        self.worker.wait_for_task(&self.sink, "RUNNING").await;
    }

    /// Waits until the sink has failed with a trace that holds each of `words`, and returns it.
    async fn fails_with(&self, words: &[&str]) -> String {
        let trace = self.worker.wait_for_failure(&self.sink).await;
        assert!(words.iter().all(|word| trace.contains(word)), "not all of {words:?} in: {trace}");
        trace
    }

    async fn ends_equal(&self, table: &str) {
        self.worker.eventually(table, async || same_table(&self.shop, &self.copy, table).await).await;
    }

    async fn shows(&self, query: &str, expected: &[&str]) {
        shows(&self.worker, &self.copy, query, expected).await;
    }
}

/// Waits until a query gives these rows, each in the form `1|anna|NULL`.
async fn shows(worker: &Worker, database: &Database, query: &str, expected: &[&str]) {
    let check = async || {
        database.try_rows(query).await?;
        let found = database.lines(query).await;
        if found == expected { Ok(()) } else { Err(format!("{found:?} instead of {expected:?}")) }
    };
    worker.eventually(query, check).await;
}

/// The statements that an error tells its reader to run.
fn advised(text: &str) -> &str {
    let statements = text.split_once("run: ").unwrap_or_else(|| panic!("no statement in: {text}")).1;
    &statements[..=statements.rfind(';').expect("a whole statement")]
}
