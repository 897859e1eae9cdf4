//! The queue table, used by the connectors and by plain SQL.

use std::fs;
use std::time::Instant;

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{
    Database, LogKind, PASSWORD, Postgres, PostgresOptions, Worker, amend, lockgate_binary, repository,
};
use serde_json::{Value, json};

/// The manual's statements: the table, a send and a take.
fn manual() -> [String; 3] {
    let page = fs::read_to_string(repository().join("docs/postgres-queue.md")).unwrap();
    let blocks = page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
    blocks.collect::<Vec<_>>().try_into().unwrap()
}

fn config(database: &Database, class: &str, changes: Value) -> Value {
    let config = json!({
        "connector.class": class,
        "database.hostname": "127.0.0.1",
        "database.port": database.server().port(),
        "database.user": "postgres",
        "database.password": PASSWORD,
        "database.dbname": database.name(),
    });
    amend(config, changes)
}

fn bridge(from: &Database, source: Value, to: &Database, sink: Value) -> Value {
    let sink = config(to, "PostgresQueueSink", sink);
    let nested = sink.as_object().unwrap().iter().map(|(name, value)| (format!("relay.to.{name}"), value.clone()));
    amend(config(from, "PostgresQueueSource", amend(source, json!({"relay": "to"}))), nested.collect())
}

async fn with_table(database: Database) -> Database {
    database.execute(&manual()[0]).await;
    database
}

struct Queue(Database);

impl Queue {
    async fn start() -> Self {
        Self(with_table(Postgres::start(PostgresOptions::default()).await.database().await).await)
    }

    async fn crash(&self) {
        self.0.server().crash().await;
        self.0.server().start_again().await;
    }
}

impl SourceSystem for Queue {
    fn config(&self) -> Value {
        config(&self.0, "PostgresQueueSource", json!({"queue": "kit"}))
    }

    fn topic(&self) -> String {
        "kit".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        let insert = "INSERT INTO lockgate_queue (queue, payload) SELECT 'kit', unnest($1::text[])::bytea";
        self.0.connect().await.execute(insert, &[&texts]).await.unwrap();
    }

    async fn restart_broker(&self) {
        self.crash().await;
    }
}

impl SinkSystem for Queue {
    fn config(&self) -> Value {
        config(&self.0, "PostgresQueueSink", json!({}))
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some("forbidden".to_owned())
    }

    async fn read(&self) -> Vec<String> {
        self.0.lines("SELECT convert_from(payload, 'UTF8') FROM lockgate_queue ORDER BY id").await
    }

    async fn restart_broker(&self) {
        self.crash().await;
    }
}

#[tokio::test]
async fn the_source_passes_the_kit() {
    Kit::new(lockgate_binary()).check_source(&Queue::start().await).await;
}

#[tokio::test]
async fn the_sink_passes_the_kit() {
    let queue = Queue::start().await;
    queue.0.execute("ALTER TABLE lockgate_queue ADD CHECK (payload <> 'forbidden')").await;
    Kit::new(lockgate_binary()).check_sink(&queue).await;
}

#[tokio::test]
async fn rows_cross_whole_by_priority_and_plain_sql_takes_them() {
    let [ddl, send, take] = manual();
    assert_eq!(ddl, fs::read_to_string(repository().join("connectors/postgres/src/queue/table.sql")).unwrap());
    let (from, to) = (with_table(Database::new().await).await, Database::new().await);
    let rows = r#"INSERT INTO lockgate_queue (queue, key, payload, headers, priority, expires_at) VALUES
        ('it''s', NULL, NULL, '{}', 0, NULL),
        ('it''s', '\x00', '\x00ff', '{"a":"1","a":null,"n":7,"b":["bytes","/w=="],"lockgate.reply.to":"r"}', 9,
            '9000-01-01 00:00:00.123Z'),
        ('it''s', '', '', '{}', 0, NULL),
        ('it''s', NULL, 'expired', '{}', 0, '2000-01-01'),
        ('another', NULL, 'stays', '{}', 0, NULL)"#;
    from.execute(rows).await;
    from.execute("ALTER TABLE lockgate_queue ADD name text DEFAULT 'of the user', ADD size int").await;
    let columns = "SELECT key, payload, headers, message_id, priority, expires_at";
    let live = "queue = 'it''s' AND payload IS DISTINCT FROM 'expired'";
    let sent = from.rows(&format!("{columns} FROM lockgate_queue WHERE {live} ORDER BY priority DESC, id")).await;

    let worker = Worker::start(LogKind::Embedded).await;
    let (source, table) = (json!({"queue": "it's -> odd, orders"}), r#"public."Their ""queue""""#);
    let sink = json!({"table": r#"public.Their "queue""#});
    let refusal = worker.put_connector("bridge", bridge(&from, source.clone(), &to, sink.clone())).await.refusal(400);
    assert!(refusal.contains("declare=true"), "{refusal}");
    worker.create("bridge", bridge(&from, source, &to, amend(sink, json!({"declare": true})))).await;
    worker.eventually("the rows to go", async || from.count("lockgate_queue").await == 1).await;
    assert_eq!(to.rows(&format!("{columns} FROM {table} WHERE queue = 'odd' ORDER BY id")).await, sent);
    assert_eq!(from.value("SELECT queue FROM lockgate_queue").await, "another");

    // Without a notification, a row would cross only with each second's look.
    let (started, mut count) = (Instant::now(), 0);
    while count < 10 || count < started.elapsed().as_secs() + 3 {
        assert!(count < 100, "an insert does not wake the source");
        from.execute(&send).await;
        count += 1;
        worker.eventually("a row", async || to.count(&format!("{table} WHERE queue = 'orders'")).await == count).await;
    }
    let taken = to.rows(&take.replace("lockgate_queue", table)).await;
    assert_eq!((taken.len(), taken[0][1].as_deref(), taken[0][2].as_deref()), (10, Some("hello"), Some("a")));
}

#[tokio::test]
async fn tasks_compete_and_hold_rows_through_a_stall_without_a_transaction() {
    let server = Postgres::start(PostgresOptions::default()).await;
    let (from, to) = (with_table(server.database().await).await, with_table(server.database().await).await);
    let (late, stall) = (from.connect().await, to.connect().await);
    late.batch_execute("BEGIN; INSERT INTO lockgate_queue (queue, payload) VALUES ('orders', 'late')").await.unwrap();
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("bridge", bridge(&from, json!({"queue": "orders", "tasks.max": 3}), &to, json!({}))).await;
    let locks =
        "pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory' AND datname = current_database()";
    worker.eventually("three tasks", async || from.count(locks).await == 3).await;

    stall.batch_execute("BEGIN; LOCK lockgate_queue IN SHARE MODE").await.unwrap();
    from.execute(
        "INSERT INTO lockgate_queue (queue, payload) SELECT 'orders', n::text::bytea FROM generate_series(1, 7000) n",
    )
    .await;
    worker.eventually("claims", async || from.count("lockgate_queue WHERE claimed_by IS NOT NULL").await == 7000).await;
    assert_eq!(from.rows(&manual()[2]).await.len(), 0, "a program took rows that were claimed");
    let busy =
        "pg_stat_activity WHERE datname = current_database() AND application_name = 'lockgate' AND state <> 'idle'";
    worker.eventually("idle sessions", async || from.count(busy).await == 0).await;

    stall.batch_execute("COMMIT").await.unwrap();
    worker.eventually("the rows to go", async || from.count("lockgate_queue").await == 0).await;
    late.batch_execute("COMMIT").await.unwrap();
    worker.eventually("the row with the first id", async || to.count("lockgate_queue").await >= 7001).await;
    assert_eq!(to.value("SELECT count(*) || ' ' || count(DISTINCT payload) FROM lockgate_queue").await, "7001 7001");
}

#[tokio::test]
async fn rows_of_a_queue_that_it_no_longer_takes_from_are_let_go() {
    let (from, to) = (with_table(Database::new().await).await, with_table(Database::new().await).await);
    let (worker, stall, [_, send, take]) = (Worker::start(LogKind::Embedded).await, to.connect().await, manual());
    from.execute(&send).await;
    worker.create("bridge", bridge(&from, json!({"queue": "orders, invoices"}), &to, json!({}))).await;
    worker.eventually("a first row to cross", async || from.count("lockgate_queue").await == 0).await;
    stall.batch_execute("BEGIN; LOCK lockgate_queue IN SHARE MODE").await.unwrap();
    from.execute(&send).await;
    let claimed = async || from.count("lockgate_queue WHERE claimed_by IS NOT NULL").await;
    worker.eventually("a claim", async || claimed().await == 1).await;
    worker.put_connector("bridge", config(&from, "PostgresQueueSource", json!({"queue": "invoices"}))).await.success();
    worker.eventually("the claim to end", async || claimed().await == 0).await;
    assert_eq!(from.rows(&take).await.len(), 1);
}

#[tokio::test]
async fn a_table_of_another_kind_or_format_is_refused() {
    let (database, worker) = (with_table(Database::new().await).await, Worker::start(LogKind::Embedded).await);
    database.execute("CREATE TABLE other (); COMMENT ON TABLE lockgate_queue IS 'Lockgate queue, format 2'").await;
    for (table, cause) in [("other", "is no queue table"), ("lockgate_queue", "has format 2"), ("a.b.c", "schema.name")]
    {
        let source = config(&database, "PostgresQueueSource", json!({"queue": "q", "table": table, "declare": true}));
        let refusal = worker.put_connector("source", source).await.refusal(400);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_server_with_no_room_for_notifications_is_an_outage_and_no_poison() {
    let settings = &[("max_notify_queue_pages", "64")];
    let server = Postgres::start(PostgresOptions { settings, ..Default::default() }).await;
    let (queue, worker) = (with_table(server.database().await).await, Worker::start(LogKind::Embedded).await);
    let laggard = queue.connect().await;
    for statement in ["LISTEN filler", "BEGIN"] {
        laggard.batch_execute(statement).await.unwrap();
    }
    while queue.try_rows("SELECT pg_notify('filler', repeat('x', 7000))").await.is_ok() {}
    worker.post("/topics/orders/batch", json!({"messages": [{"value": "kept"}]})).await.success();
    worker
        .create("sink", config(&queue, "PostgresQueueSink", json!({"topics": "orders", "errors.tolerance": "all"})))
        .await;
    let waits = async || worker.status("sink").await["tasks"][0]["waiting"].to_string().contains("NOTIFY queue");
    worker.eventually("the outage", waits).await;
    drop(laggard);
    // Only this frees the room while no notification gets through.
    let has_room = async || queue.value("SELECT pg_notification_queue_usage() < 0.5").await == "t";
    worker.eventually("room", has_room).await;
    worker.eventually("the message", async || queue.count("lockgate_queue").await == 1).await;
}
