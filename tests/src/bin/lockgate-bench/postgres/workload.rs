//! The table that every run reads, as rows and as a backlog of WAL.

use std::time::Instant;

use lockgate_tests::{Database, Postgres, amend, eventually, unique};
use serde_json::{Value, json};

use super::runs::Phase;
use crate::timing::Timing;

pub const PUBLICATION: &str = "orders";
const SCHEMA: &str = include_str!("orders.sql");

pub struct Workload {
    pub database: Database,
    pub rows: u64,
}

impl Workload {
    pub async fn create(server: &Postgres, rows: u64) -> Self {
        // The procedure inserts a hundred at a time.
        let rows = rows.next_multiple_of(100);
        eprintln!("inserting {rows} orders");
        let database = server.database().await;
        database.execute(&format!("{SCHEMA}; create publication {PUBLICATION} for table orders")).await;
        database
            .execute(&format!("select pg_create_logical_replication_slot('{}', 'pgoutput')", database.name()))
            .await;
        for statement in [&format!("call fill_orders({rows})"), "vacuum (freeze, analyze) orders", "checkpoint"] {
            database.execute(statement).await;
        }
        Self { database, rows }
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
            "snapshot.mode": if phase == Phase::Stream { "no_data" } else { "initial" },
        }));
        amend(amend(shared, own), given.iter().cloned().collect())
    }

    /// An empty table like `orders`, in a database of its own.
    pub async fn target(&self) -> Database {
        let target = self.database.server().database().await;
        target.execute(SCHEMA).await;
        target.execute("checkpoint").await;
        target
    }

    /// What the server takes to upsert the rows when it has them at hand already, with nothing to parse.
    pub async fn bare_upsert(&self) -> Timing {
        self.database.execute("create table copy (like orders including all); checkpoint").await;
        let started = Instant::now();
        self.database
            .execute("insert into copy select * from orders on conflict (id) do update set note = excluded.note")
            .await;
        let timing = Timing::bare(self.rows, started.elapsed());
        self.database.execute("drop table copy").await;
        timing
    }

    /// Two versions of all twelve columns: one by name, and one with a rename and a computed field.
    pub fn contracts(&self, run: &str) -> [Value; 2] {
        let optional = |name: &str, kind: Value| json!({"name": name, "type": ["null", kind], "default": null});
        let version = |version: u32, total: &str, status: &str, chains: Value| {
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
                "name": run, "version": version, "from": format!("{run}.public.orders"), "key": ["id"], "backfill": false,
                "schema": {"type": "record", "name": "Order", "fields": fields}, "chains": chains,
            })
        };
        let steps = json!([{"rename": {"total": "amount"}}, {"set": {"label": "row.gift ? row.status + ' gift' : row.status"}}]);
        [
            version(2, "total", "status", json!([{"steps": []}])),
            version(3, "amount", "label", json!([{"steps": steps}])),
        ]
    }
}
