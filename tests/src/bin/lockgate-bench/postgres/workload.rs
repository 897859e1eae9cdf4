//! The tables that a run reads, as rows and as a backlog of WAL.

use lockgate_tests::{Database, Kafka, Postgres, amend, eventually, unique};
use serde_json::{Value, json};

use super::runs::Phase;
use super::shapes::{Script, Shape};
use crate::timing::{Subject, Timing, create_topics, end_of};

pub const PUBLICATION: &str = "orders";
const MARKS: &str = "create table marks (id serial primary key)";

pub struct Workload {
    pub database: Database,
    pub script: Script,
    pub rows: u64,
}

impl Workload {
    /// The backlog starts and ends with a row in `marks`.
    pub async fn create(server: &Postgres, shape: Shape, rows: u64) -> Self {
        let (script, database) = (shape.script(rows), server.database().await);
        eprintln!("making {} changes: {}", script.changes, shape.title());
        let slot = format!("select pg_create_logical_replication_slot('{}', 'pgoutput')", database.name());
        let (publication, mark) =
            (format!("create publication {PUBLICATION} for all tables"), "insert into marks default values");
        for statement in [&script.schema, MARKS, &script.seed, &publication, &slot, mark, &script.load, mark] {
            database.execute(statement).await;
        }
        database.execute("vacuum (freeze, analyze) orders").await;
        database.execute("checkpoint").await;
        Self { database, rows: script.changes, script }
    }

    /// Creates a run's topics, with `orders` as the one for that table. That of `marks` comes last.
    pub async fn topics(&self, kafka: &Kafka, run: &str, orders: String) -> Vec<String> {
        let others = self.script.tables[1..].iter().map(String::as_str).chain(["marks"]);
        let topics: Vec<_> = [orders].into_iter().chain(others.map(|table| format!("{run}.public.{table}"))).collect();
        create_topics(kafka, &topics).await;
        topics
    }

    /// Times a run into its [`Self::topics`], and counts the records: of many topics, in every hundredth.
    pub async fn time_topics(&self, subject: &Subject<'_>, kafka: &Kafka, topics: &[String]) -> Timing {
        let (marks, topics) = topics.split_last().expect("a topic for the marks");
        if topics.len() == 1 {
            return subject.time_topics(kafka, topics, self.rows).await;
        }
        let [written, committed] = ["read_uncommitted", "read_committed"].map(|level| end_of(kafka, marks, level));
        // Both marks, and a transaction's marker.
        let timing = subject.time_span(self.rows, async || written() > 0, async || committed() >= 3).await;
        for topic in topics.iter().step_by(100) {
            subject.check_topic(kafka, topic, self.rows / topics.len() as u64).await;
        }
        timing
    }

    /// Times a run into a [`Self::target`], which must end up equal.
    pub async fn time_mirror(&self, subject: &Subject<'_>, target: &Database) -> Timing {
        let marks = async || target.count("marks").await;
        let timing = subject.time_span(self.rows, async || marks().await > 0, async || marks().await > 1).await;
        self.check(target).await;
        timing
    }

    pub async fn check(&self, target: &Database) {
        for table in &self.script.tables {
            let digest = format!("select (count(*), sum(hashtext(whole::text)))::text from {table} whole");
            assert_eq!(target.value(&digest).await, self.database.value(&digest).await, "{table}");
        }
    }

    /// A name for one run's slot and topics. To stream, the slot is a copy of one from before the inserts.
    pub async fn new_run(&self, phase: Phase) -> String {
        let (name, template) = (unique("run"), self.database.name());
        if phase == Phase::Stream {
            self.database.execute(&format!("select pg_copy_logical_replication_slot('{template}', '{name}')")).await;
        }
        name
    }

    pub async fn end_run(&self, name: &str) {
        let drop =
            format!("select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = '{name}'");
        eventually("the slot to be free", async || self.database.try_rows(&drop).await).await;
    }

    /// The config that both systems get, then `own` options, then those from the command line.
    pub fn source_config(&self, run: &str, phase: Phase, own: Value, given: &[(String, String)]) -> Value {
        let shared = self.database.source_config(json!({
            "slot.name": run,
            "topic.prefix": run,
            "publication.name": PUBLICATION,
            "publication.autocreate.mode": "disabled",
            "database.sslmode": "disable",
            "tombstones.on.delete": "false",
            "snapshot.mode": if phase == Phase::Stream { "no_data" } else { "initial" },
        }));
        amend(amend(shared, own), given.iter().cloned().collect())
    }

    /// The tables as they were before the backlog, in a database of their own.
    pub async fn target(&self) -> Database {
        let target = self.database.server().database().await;
        for statement in [&self.script.schema, MARKS, &self.script.seed, "analyze orders", "checkpoint"] {
            target.execute(statement).await;
        }
        target
    }

    /// Two versions of all twelve columns: one by name, and one with a rename and a computed field.
    pub fn contracts(&self, run: &str) -> [Value; 2] {
        let optional = |name: &str, kind: Value| json!({"name": name, "type": ["null", kind], "default": null});
        let version = |total: &str, status: &str, chains: Value| {
            let fields = json!([
                {"name": "id", "type": "long"},
                {"name": "customer_id", "type": "int"},
                {"name": "reference", "type": {"type": "string", "logicalType": "uuid"}},
                {"name": status, "type": "string"},
                {"name": "email", "type": "string"},
                {"name": total, "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}},
                optional("weight_kg", json!("double")),
                {"name": "gift", "type": "boolean"},
                {"name": "placed_at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
                optional("ship_on", json!({"type": "int", "logicalType": "date"})),
                optional("attributes", json!("string")),
                optional("note", json!("string")),
            ]);
            json!({
                "name": run, "from": format!("{run}.public.orders"), "key": ["id"], "backfill": false,
                "schema": {"type": "record", "name": "Order", "fields": fields}, "chains": chains,
            })
        };
        let steps = json!([{"rename": {"total": "amount"}}, {"set": {"label": "row.gift ? row.status + ' gift' : row.status"}}]);
        [version("total", "status", json!([{"steps": []}])), version("amount", "label", json!([{"steps": steps}]))]
    }
}
