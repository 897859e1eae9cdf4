//! The handling modes, and the values at the edges of what they hold.

use lockgate_tests::{Database, LogKind, Postgres, Worker, same_table};
use serde_json::{Value, json};

use super::{capture, with_schemas};

#[tokio::test]
async fn each_mode_gives_debeziums_name_and_value() {
    let shop = Database::new().await;
    shop.execute(
        "create extension hstore;
         create table t (id int primary key, n numeric(5, 2), d date, t time, t3 time(3), ts timestamp, b bytea,
                         i interval, h hstore, z timetz);
         insert into t values (1, 1.5, '1970-01-03', '00:00:01.000002', '00:00:01', '1969-12-31 23:59:59.9995',
                               '\\xfbff', '1 year 2 mons 3 days 04:05:06.78', 'a=>1', '01:00+02')",
    )
    .await;
    let (time, connect) = ("time.precision.mode", "org.apache.kafka.connect.data");
    let cases = [
        (time, "adaptive", "n", format!("{connect}.Decimal"), json!("AJY=")),
        (time, "adaptive", "t3", "io.debezium.time.Time".into(), json!(1000)),
        (time, "adaptive", "i", "io.debezium.time.MicroDuration".into(), json!(37_091_106_780_000_i64)),
        (time, "adaptive", "z", "io.debezium.time.ZonedTime".into(), json!("23:00:00Z")),
        (time, "adaptive_time_microseconds", "t3", "io.debezium.time.MicroTime".into(), json!(1_000_000)),
        (time, "microseconds", "ts", "io.debezium.time.MicroTimestamp".into(), json!(-500)),
        (time, "nanoseconds", "t", "io.debezium.time.NanoTime".into(), json!(1_000_002_000)),
        (time, "nanoseconds", "ts", "io.debezium.time.NanoTimestamp".into(), json!(-500_000)),
        (time, "connect", "d", format!("{connect}.Date"), json!(2)),
        (time, "connect", "t", format!("{connect}.Time"), json!(1000)),
        (time, "connect", "ts", format!("{connect}.Timestamp"), json!(-1)),
        (time, "isostring", "d", "io.debezium.time.IsoDate".into(), json!("1970-01-03Z")),
        (time, "isostring", "t", "io.debezium.time.IsoTime".into(), json!("00:00:01.000002Z")),
        (time, "isostring", "ts", "io.debezium.time.IsoTimestamp".into(), json!("1969-12-31T23:59:59.9995Z")),
        ("decimal.handling.mode", "double", "n", "double".into(), json!(1.5)),
        ("decimal.handling.mode", "string", "n", "string".into(), json!("1.50")),
        ("binary.handling.mode", "base64", "b", "string".into(), json!("+/8=")),
        ("binary.handling.mode", "base64-url-safe", "b", "string".into(), json!("-_8=")),
        ("binary.handling.mode", "hex", "b", "string".into(), json!("fbff")),
        ("interval.handling.mode", "string", "i", "io.debezium.time.Interval".into(), json!("P1Y2M3DT4H5M6.78S")),
        ("hstore.handling.mode", "map", "h", "map".into(), json!({"a": "1"})),
    ];
    let worker = Worker::start(LogKind::Embedded).await;
    for (n, cases) in cases.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).enumerate() {
        let (option, mode, name) = (cases[0].0, cases[0].1, format!("{}_{n}", shop.name()));
        let config = with_schemas(json!({option: mode, "slot.name": name, "topic.prefix": name}));
        worker.create(&name, shop.source_config(config)).await;
        let record = &worker.wait_for_records(&format!("{name}.public.t"), 1).await[0]["value"];
        let fields = record["schema"]["fields"][1]["fields"].as_array().unwrap();
        for (_, _, column, name, value) in cases {
            let field = fields.iter().find(|field| field["field"] == *column).unwrap();
            assert_eq!(field.get("name").unwrap_or(&field["type"]), name, "{column} with {option}={mode}");
            assert_eq!(&record["payload"]["after"][column], value, "{column} with {option}={mode}");
        }
        worker.stop_connector(&name).await;
    }
}

#[tokio::test]
async fn far_and_infinite_times_and_the_two_nulls_reach_the_target() {
    let (shop, copy) = (Database::new().await, Database::new().await);
    for database in [&shop, &copy] {
        let table = "create table t (id int primary key, d date, ts timestamp, ms timestamp(3), tz timestamptz,
                                     j jsonb, f float8)";
        database.execute(table).await;
    }
    shop.execute(
        "insert into t select id, at::date, at::timestamp, at::timestamp, at::timestamptz, j::jsonb, f::float8
         from (values (1, '0044-03-15 BC', null, 'NaN'), (2, '20231-01-01', 'null', '-0'),
                      (3, 'infinity', '\"\"', 'Infinity'), (4, '-infinity', '[null]', '5e-324')) as v (id, at, j, f)",
    )
    .await;
    let worker = capture(&shop, json!({})).await;
    worker.create("sink", copy.sink_config(json!({"topics": shop.topic("t")}))).await;

    let records = worker.wait_for_records(&shop.topic("t"), 4).await;
    let column = |name| records.iter().map(|record| record["value"]["after"][name].clone()).collect::<Value>();
    let (infinity, negative_infinity) = (9223372036825200000_i64, -9223372036832400000_i64);
    assert_eq!(column("d"), json!([-735160, 6669693, i32::MAX, i32::MIN]));
    assert_eq!(column("ts"), json!([-63517824000000000_i64, 576261475200000000_i64, infinity, negative_infinity]));
    assert_eq!(column("ms"), json!([-63517824000000_i64, 576261475200000_i64, infinity, negative_infinity]));
    let far = ["-0043-03-15T00:00:00.000000Z", "+20231-01-01T00:00:00.000000Z", "infinity", "-infinity"];
    assert_eq!(column("tz"), json!(far));
    assert_eq!(column("j"), json!([null, "null", "\"\"", "[null]"]));
    worker.eventually("the rows", async || copy.count("t").await == 4).await;
    same_table(&shop, &copy, "t").await.unwrap();
}

#[tokio::test]
async fn nan_stops_the_task_until_a_mode_can_hold_it() {
    let (shop, copy) = (Database::new().await, Database::new().await);
    for database in [&shop, &copy] {
        database.execute("create table prices (id int primary key, amount numeric(12, 2), huge numeric)").await;
    }
    shop.execute("insert into prices values (1, 1, 1)").await;
    let worker = capture(&shop, with_schemas(json!({}))).await;
    worker.wait_for_records(&shop.topic("prices"), 1).await;
    shop.execute("insert into prices values (7, 'NaN', '-Infinity'), (8, 2, 10::numeric ^ 2000 + 0.5)").await;

    let trace = worker.wait_for_failure("source").await;
    for part in ["public.prices", "\"amount\"", "id=7", "decimal.handling.mode=string"] {
        assert!(trace.contains(part), "{trace}");
    }
    let mended = shop.source_config(with_schemas(json!({"decimal.handling.mode": "string"})));
    worker.put_connector("source", mended).await.success();
    worker.wait_for_task("source", "RUNNING").await;
    let records = worker.wait_for_records(&shop.topic("prices"), 3).await;
    assert_eq!(records[1]["value"]["payload"]["after"], json!({"id": 7, "amount": "NAN", "huge": "NEGATIVE_INFINITY"}));

    worker.create("sink", copy.sink_config(with_schemas(json!({"topics": shop.topic("prices")})))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "prices").await).await;
}

#[tokio::test]
async fn a_value_that_no_form_holds_is_refused_by_name() {
    for (ty, value, cause) in [
        ("int[]", "{{1,2},{3,4}}", "several dimensions"),
        ("int[]", "[3:4]={1,2}", "does not start at 1"),
        ("timestamp", "294276-01-01", "out of the range"),
        ("interval", "178000000 years", "interval.handling.mode=string"),
    ] {
        let shop = Database::new().await;
        shop.execute(&format!("create table t (id text primary key, odd {ty}); insert into t values ('k', '{value}')"))
            .await;
        let trace = capture(&shop, json!({})).await.wait_for_failure("source").await;
        assert!(["public.t", "\"odd\"", "id=\"k\"", cause].iter().all(|part| trace.contains(part)), "{trace}");
    }
}

#[tokio::test]
async fn types_and_labels_made_while_streaming_pass() {
    let shop = Database::new().await;
    shop.execute(
        "create type mood as enum ('sad');
         create table t (id int primary key, m mood, ms mood[]); insert into t values (1, 'sad', '{}')",
    )
    .await;
    let worker = capture(&shop, json!({})).await;
    worker.wait_for_records(&shop.topic("t"), 1).await;
    shop.execute("alter type mood add value 'NULL'").await;
    shop.execute("insert into t values (2, 'NULL', '{NULL,\"NULL\"}')").await;
    worker.wait_for_records(&shop.topic("t"), 2).await;
    shop.execute("create domain day as date; alter table t add d day[]; insert into t (id, d) values (3, '{epoch}')")
        .await;
    let records = worker.wait_for_records(&shop.topic("t"), 3).await;
    assert_eq!(records[1]["value"]["after"], json!({"id": 2, "m": "NULL", "ms": [null, "NULL"]}));
    assert_eq!(records[2]["value"]["after"]["d"], json!([0]));
}

#[tokio::test]
async fn a_latin1_database_arrives_as_utf8() {
    let server = Postgres::shared().await;
    let shop = server.database_with("encoding 'LATIN1' locale 'C' template template0").await;
    shop.execute("create table t (id int primary key, name text); insert into t values (1, 'Åsa')").await;
    let worker = capture(&shop, json!({})).await;
    worker.wait_for_records(&shop.topic("t"), 1).await;
    shop.execute("insert into t values (2, 'Åsa')").await;
    for record in worker.wait_for_records(&shop.topic("t"), 2).await {
        assert_eq!(record["value"]["after"]["name"], "Åsa");
    }
}

#[tokio::test]
async fn infinities_come_back_from_every_time_mode() {
    let table = "create table t (id int primary key, d date, t time, ts timestamp)";
    let shop = Database::new().await;
    shop.execute(table).await;
    shop.execute("insert into t values (1, 'infinity', '24:00', '-infinity'), (2, '-infinity', '0:00', 'infinity')")
        .await;
    for mode in ["connect", "nanoseconds", "isostring"] {
        let copy = Database::new().await;
        copy.execute(table).await;
        let worker = capture(&shop, json!({"time.precision.mode": mode, "slot.name": copy.name()})).await;
        worker.create("sink", copy.sink_config(json!({"topics": shop.topic("t")}))).await;
        worker.eventually(mode, async || copy.count("t").await == 2).await;
        assert_eq!(same_table(&shop, &copy, "t").await, Ok(()), "{mode}");
    }
}
