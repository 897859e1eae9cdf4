//! What a comparison with Debezium cannot show of its options: restarts, refusals and leaks.

use lockgate_tests::Kafka;

use super::*;

const PEOPLE: &str = "
    create table people (id int primary key, ssn text not null default 'SECRET-default', bio text, age int);
    alter table people alter bio set storage external;
    insert into people values (1, 'SECRET-1', repeat('SECRET', 2000), 30), (2, 'SECRET-2', null, 40)";

#[tokio::test]
async fn a_masked_value_shows_nowhere() {
    let db = Database::new().await;
    db.execute(PEOPLE).await;
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(contract(&db, "people", 1, &["id"], &[("id", "int"), ("ssn", "string")])).await.success();
    let options = json!({
        "contracts": "people",
        "contracts.raw": "true",
        "column.mask.hash.v2.SHA-256.with.salt.x": "public.people.ssn",
        "column.mask.with.3.chars": "public.people.(bio|added), public.poeple.ssn",
        "message.key.columns": "public.people:ssn",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    });
    worker.create(SOURCE, db.source_config(options)).await;
    wait_for_stream(&worker, &db).await;
    db.execute("update people set age = 31 where id = 1").await;
    db.execute("alter table people replica identity full, add added text default 'SECRET-added'").await;
    db.execute("update people set ssn = 'SECRET-3' where id = 2; delete from people where id = 2").await;
    worker
        .cli(&["reread", SOURCE, "people", "--filter", "select id, ssn as bio from people", "--wait"])
        .await
        .success();
    let failed = worker.cli(&["reread", SOURCE, "people", "--filter", "ssn::int > 0", "--wait"]).await;
    assert!(!failed.status.success() && format!("{failed:?}").contains("masked value"), "{failed:?}");

    let raw = worker.wait_for_records(&db.topic("people"), 9).await;
    let hash = db.value("select encode(sha256('xSECRET-1'), 'hex')").await;
    let last = &raw[8]["value"]["payload"]["after"];
    assert_eq!(last, &json!({"id": 1, "ssn": hash, "bio": "***", "age": 31, "added": "***"}));
    let published = worker.wait_for_records("people.v1", 5).await;
    assert_eq!((&raw[0]["key"]["ssn"], &published[0]["value"]["ssn"]), (&json!(hash), &json!(hash)));
    let status = worker.status(SOURCE).await;
    assert!(status.to_string().contains("public.poeple.ssn of a mask matches no"), "{status}");
    let everything = format!("{raw:?} {published:?} {failed:?} {status} {} {}", offset(&worker).await, worker.log());
    assert!(!everything.contains("SECRET"), "{everything}");
}

#[tokio::test]
async fn options_that_a_table_cannot_follow_are_refused() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), Database::new());
    db.execute(PEOPLE).await;
    worker.put_contract(contract(&db, "people", 1, &["id"], &[("id", "int")])).await.success();
    for (options, cause) in [
        (json!({"column.mask.with.3.chars": "public.people.id"}), "in the key"),
        (json!({"column.mask.with.3.chars": "public.people.age"}), "integer and not text"),
        (json!({"message.key.columns": "public.people:age", "column.exclude.list": ".*age"}), "leave out"),
        (json!({"replica.identity.autoset.values": "public.people:INDEX none"}), "no unique index"),
        (json!({"replica.identity.autoset.values": "public.people:NOTHING"}), "no replica identity"),
        (json!({"contracts": "people", "snapshot.include.collection.list": "public.other"}), "needs every row"),
        (json!({"contracts": "people", "provide.transaction.metadata": "true"}), "contracts.raw=true"),
    ] {
        let refusal = worker.put_connector(SOURCE, db.source_config(options)).await.refusal(400);
        assert!(refusal.contains(cause), "{refusal}");
    }
    let escape = "select * from people) chosen) to '/nowhere' --";
    for (query, cause) in [("select id from people", "each captured column"), (escape, "one SELECT")] {
        let options = json!({
            "snapshot.select.statement.overrides": "public.people",
            "snapshot.select.statement.overrides.public.people": query,
        });
        worker.create(SOURCE, db.source_config(options)).await;
        let trace = worker.wait_for_failure(SOURCE).await;
        assert!(trace.contains(cause), "{trace}");
        worker.delete(&format!("/connectors/{SOURCE}")).await.expect(204);
    }
}

#[tokio::test]
async fn a_transaction_is_counted_once_across_a_restart() {
    const ROWS: usize = 6000;
    let db = Database::new().await;
    db.execute("create table items (id int primary key, name text)").await;
    let mut worker = braked_worker(&db).await;
    worker.create(SOURCE, db.source_config(json!({"provide.transaction.metadata": "true"}))).await;
    wait_for_stream(&worker, &db).await;
    db.execute("select pg_logical_emit_message(false, 'outside', '')").await;
    db.execute(&format!(
        "select pg_logical_emit_message(true, 'first', '');
         insert into items values (-1); update items set id = 0;
         insert into items select n, repeat('x', 500) from generate_series(1, {ROWS}) n;
         select pg_logical_emit_message(true, 'last', '')"
    ))
    .await;
    wait_for_brake(&worker, SOURCE).await;
    worker.restart().await;
    release_brake(&worker).await;

    let bounds = worker.wait_for_records(&format!("{}.transaction", db.name()), 2).await;
    let total = ROWS as u64 + 5;
    let told = |record: &Value| json!([record["value"]["status"], record["value"]["event_count"]]);
    assert_eq!(bounds.iter().map(told).collect::<Value>(), json!([["BEGIN", null], ["END", total]]));
    let order = |record: &Value| record["value"]["transaction"]["total_order"].as_u64();
    let messages = worker.tail(&format!("{}.message", db.name())).await;
    assert_eq!(messages.iter().map(order).collect::<Vec<_>>(), [None, Some(1), Some(total)]);
    assert!(worker.tail(&db.topic("items")).await.iter().filter_map(order).eq(2..total));
}

#[tokio::test]
async fn every_start_takes_a_snapshot_on_request_and_loses_no_delete() {
    let db = Database::new().await;
    db.execute(PEOPLE).await;
    db.execute("create table log (line text); insert into log values ('a')").await;
    let options = json!({"snapshot.mode": "always", "replica.identity.autoset.values": "public.log:full"});
    let mut worker = capture(&db, options).await;
    converge(&worker, &db, "log").await;
    worker.stop().await;
    db.execute("delete from people where id = 1; insert into log values ('b')").await;
    worker.restart().await;
    converge(&worker, &db, "log").await;
    let people = converge(&worker, &db, "people").await;
    assert_eq!(people.iter().filter_map(|record| record["value"]["op"].as_str()).collect::<String>(), "rrrd");
}

#[tokio::test]
async fn a_late_table_gets_what_the_snapshot_would_have_read() {
    let db = Database::new().await;
    db.execute("create table beats (at timestamptz primary key)").await;
    let options = json!({
        "snapshot.include.collection.list": "public.people",
        "snapshot.select.statement.overrides": "public.people",
        "snapshot.select.statement.overrides.public.people": "SELECT * FROM people WHERE age > 35;",
        "heartbeat.interval.ms": "200",
        "heartbeat.action.query": "insert into beats values (clock_timestamp())",
    });
    let worker = capture(&db, options).await;
    db.execute(PEOPLE).await;
    assert_eq!(worker.wait_for_records(&db.topic("people"), 1).await[0]["key"], json!({"id": 2}));
    worker.wait_for_records(&db.topic("beats"), 2).await;
    let beats = worker.wait_for_records(&format!("__debezium-heartbeat.{}", db.name()), 2).await;
    assert_eq!(beats[0]["key"], json!({"serverName": db.name()}));
}

#[tokio::test]
async fn signals_come_from_a_topic_once_each() {
    let (mut worker, db, kafka) = tokio::join!(Worker::start(LogKind::Kafka), Database::new(), Kafka::shared());
    db.execute(PEOPLE).await;
    let topic = format!("{}-signal", db.name());
    let signal = async |key: &str, id: u32| {
        let filter = format!("select * from people where id = {id}");
        let conditions = json!([{"data-collection": "public.people", "filter": filter}]);
        let data =
            json!({"data-collections": ["public.people"], "type": "blocking", "additional-conditions": conditions});
        let value = json!({"type": "execute-snapshot", "data": data}).to_string();
        kafka.produce(&topic, [(Some(key), Some("not JSON")), (Some(key), Some(value.as_str()))]).await;
    };
    let options = json!({"snapshot.mode": "no_data", "signal.enabled.channels": "source,kafka"});
    worker.create(SOURCE, db.source_config(options)).await;
    wait_for_stream(&worker, &db).await;
    signal("another connector", 2).await;
    signal(db.name(), 1).await;
    worker.wait_for_records(&db.topic("people"), 1).await;
    worker.stop().await;
    signal(db.name(), 2).await;
    worker.restart().await;
    let records = worker.wait_for_records(&db.topic("people"), 2).await;
    assert_eq!(records.iter().map(|record| record["key"]["id"].clone()).collect::<Value>(), json!([1, 2]));
}
