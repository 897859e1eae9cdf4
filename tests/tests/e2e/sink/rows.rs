//! Folding, order, keyless tables and truncates.

use lockgate_tests::{Database, LogKind, Worker, amend, on_both_logs};
use serde_json::{Value, json};

use super::{LARGE, Pipeline, shows};

on_both_logs!(a_mixed_workload_ends_equal);

async fn a_mixed_workload_ends_equal(log: LogKind) {
    let setup = "create table items (id int primary key, n int, note text);
        create table pairs (a int, b text, primary key (b, a));
        create table events (kind text not null, n numeric, at json);
        alter table events replica identity full;
        insert into items select n, n, 'first' from generate_series(1, 250) n;
        insert into pairs values (1, '23'), (12, '3');
        insert into events select 'same', 1, '{}' from generate_series(1, 5)";
    let p = Pipeline::capturing_with(log, setup, json!({})).await;
    let churn = |seed: f32| {
        format!(
            "select setseed({seed});
            do $$ declare k int; begin for step in 1..600 loop
                k := (random() * 20)::int;
                case (random() * 8)::int
                when 0 then delete from items where id = k;
                when 1 then insert into items values (k, step, null) on conflict (id) do update set n = step;
                when 2 then update items set id = k + 1 where id = k and not exists (select from items where id = k + 1);
                when 3 then insert into pairs values (k, 'x') on conflict do nothing;
                when 4 then delete from pairs where a = k and b = 'x';
                when 5 then update events set n = k % 3 where ctid = (select ctid from events order by random() limit 1);
                when 6 then delete from events where ctid = (select ctid from events order by random() limit 1);
                else insert into events values ('same', nullif(k % 3, 2), '{{}}');
                end case;
            end loop; end $$"
        )
    };
    p.write(&format!("update items set id = id + 1000; {}", churn(0.1))).await;
    p.sink(&["items", "pairs", "events"], json!({})).await;
    for seed in [0.2, 0.3, 0.4] {
        for table in ["items", "pairs", "events"] {
            p.ends_equal(table).await;
        }
        p.write(&churn(seed)).await;
    }
    p.write("insert into pairs values (1, '23') on conflict do nothing; truncate events; insert into events values ('last')").await;
    for table in ["items", "pairs", "events"] {
        p.ends_equal(table).await;
    }
}

#[tokio::test]
async fn large_values_survive_updates_and_key_changes_that_the_source_cannot_read_again() {
    let p = Pipeline::capturing("create table docs (id int primary key, n int, body text not null)").await;
    p.sink(&["docs"], json!({})).await;
    p.write(&format!("insert into docs select id, 0, {LARGE} from generate_series(1, 3) id")).await;
    p.ends_equal("docs").await;
    p.write(&format!(
        "insert into docs values (4, 0, {LARGE}); update docs set n = 1; update docs set id = 11 where id = 1;
         update docs set id = 21 where id = 11; update docs set id = 12 where id = 2; delete from docs where id in (12, 3)"
    ))
    .await;
    p.ends_equal("docs").await;
}

#[tokio::test]
async fn a_unique_value_passes_from_row_to_row_within_a_batch() {
    let table = "create table users (id int primary key, handle text unique)";
    let p = Pipeline::capturing(&format!("{table}; insert into users values (1, 'x'), (5, 'a'), (6, 'b')")).await;
    p.copy.execute(table).await;
    p.sink(&["users"], json!({"schema.evolution": "none"})).await;
    p.ends_equal("users").await;
    p.write(
        "delete from users where id = 1; insert into users values (2, 'x');
         update users set handle = 'swapping' where id = 5; update users set handle = 'a' where id = 6;
         update users set handle = 'b' where id = 5",
    )
    .await;
    p.ends_equal("users").await;
}

#[tokio::test]
async fn foreign_keys_hold_and_nothing_cascades_that_did_not_in_the_source() {
    // The names sort children first.
    let tables = "create table c_users (id int primary key);
        create table b_orders (id int primary key, owner int references c_users on delete cascade on update cascade);
        create table a_lines (id int primary key, of int references b_orders on delete cascade)";
    let names = ["a_lines", "b_orders", "c_users"];
    let p = Pipeline::capturing(tables).await;
    p.copy.execute(tables).await;
    p.write(
        "insert into c_users values (1), (2), (3); insert into b_orders values (10, 1), (20, 2), (30, 3);
         insert into a_lines values (100, 10), (200, 20), (300, 30)",
    )
    .await;
    for step in [
        "insert into c_users values (4); update b_orders set owner = 4 where id = 10; delete from c_users where id = 1;
         update c_users set id = 22 where id = 2; delete from c_users where id = 3",
        "truncate c_users cascade; insert into c_users values (9)",
        "",
    ] {
        p.sink(&names, json!({})).await;
        p.worker.resume_connector(&p.sink).await;
        for table in names {
            p.ends_equal(table).await;
        }
        p.worker.stop_connector(&p.sink).await;
        p.write(step).await;
    }
}

#[tokio::test]
async fn a_child_without_its_parent_is_refused_unless_the_url_turns_the_checks_off() {
    let tables =
        "create table users (id int primary key); create table orders (id int primary key, owner int references users)";
    let p = Pipeline::capturing(&format!("{tables}; insert into users values (1); insert into orders values (10, 1)"))
        .await;
    p.copy.execute(tables).await;
    p.sink(&["orders"], json!({})).await;
    let option = "options=-c%20session_replication_role=replica";
    p.fails_with(&["id=10", "foreign key", option]).await;
    p.sink(&["orders"], json!({"connection.url": p.url_with(option)})).await;
    p.worker.wait_for_task(&p.sink, "RUNNING").await;
    p.ends_equal("orders").await;
}

#[tokio::test]
async fn truncates_follow_deletes_and_need_a_topic_of_one_partition() {
    let setup = "create table items (id int primary key); insert into items values (1), (2)";
    let p = Pipeline::capturing(setup).await;
    p.write("truncate items; insert into items values (3), (4); delete from items where id = 4").await;
    p.sink(&["items"], json!({})).await;
    let keeping = json!({"delete.enabled": "false", "collection.name.format": "kept"});
    p.worker.create("keeping", p.sink_config(&["items"], keeping)).await;
    p.ends_equal("items").await;
    p.shows("select id from kept order by id", &["1", "2", "3", "4"]).await;
    p.worker.create("shared", p.sink_config(&["marks"], json!({"collection.name.format": "shared"}))).await;
    p.shows("select count(*) from shared", &["3"]).await;
    p.worker
        .put_connector("shared", p.sink_config(&["items"], json!({"collection.name.format": "shared"})))
        .await
        .success();
    assert!(p.worker.wait_for_failure("shared").await.contains("also holds the rows of topic"));

    let partitioned =
        json!({"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1"});
    let p = Pipeline::capturing_with(LogKind::Kafka, setup, partitioned).await;
    p.sink(&["items"], json!({})).await;
    p.ends_equal("items").await;
    p.write("truncate items").await;
    p.fails_with(&["cannot truncate", "3 partitions", "truncate.enabled=false"]).await;
    assert_eq!(p.copy.count("items").await, 2);
}

#[tokio::test]
async fn each_mode_does_what_it_says_and_none_is_guessed() {
    let p = Pipeline::capturing("create table items (id int primary key, n int, secret text)").await;
    p.write("insert into items values (1, 1, 's'), (2, 2, 's'); update items set n = 10 where id = 1; delete from items where id = 2").await;
    p.copy
        .execute("create table updated (id int primary key, n int, secret text); insert into updated values (1)")
        .await;
    let unsaid = json!({"insert.mode": null, "primary.key.mode": null, "delete.enabled": null});
    for (table, options) in [
        ("history", json!({"insert.mode": "insert", "primary.key.mode": "kafka", "field.exclude.list": "secret"})),
        ("by_value", json!({"primary.key.mode": "record_value", "primary.key.fields": "n"})),
        ("updated", json!({"insert.mode": "update", "field.include.list": "n"})),
    ] {
        let options = amend(options, json!({"collection.name.format": table, "delete.enabled": "false"}));
        p.worker.create(table, p.sink_config(&["items"], options)).await;
    }
    let topic = p.shop.topic("items");
    let history = [format!("{topic}|0|0|1|1"), format!("{topic}|0|1|2|2"), format!("{topic}|0|2|1|10")];
    p.shows("select * from history order by 3", &history.each_ref().map(String::as_str)).await;
    p.shows("select id, n from by_value order by n", &["1|1", "2|2", "1|10"]).await;
    p.shows("select * from updated", &["1|10|NULL"]).await;

    p.sink(&["items"], unsaid).await;
    p.fails_with(&["is an update", "insert.mode=upsert"]).await;
    assert_eq!(p.copy.count("items").await, 2);
    let silent = p.sink_config(&["items"], json!({"delete.enabled": null}));
    assert!(p.worker.put_connector("silent", silent).await.refusal(400).contains("delete.enabled"));
}

#[tokio::test]
async fn a_contract_needs_only_the_connection() {
    let worker = Worker::start(LogKind::Embedded).await;
    let (shop, copy) = (Database::new().await, Database::new().await);
    shop.execute(
        "create table customers (id int primary key, name text, tags text[], joined timestamptz, credit numeric(8,2));
         insert into customers values (1, 'anna', '{a,b}', '2024-01-02 03:04:05.678901+00', 1.5),
                                      (2, '__debezium_unavailable_value', '{}', '1969-01-01 00:00+00', 0), (3, 'gone', '{}', now(), 0)",
    )
    .await;
    let mut fields = vec![
        json!({"name": "id", "type": "long"}),
        json!({"name": "name", "type": ["null", "string"], "default": null}),
        json!({"name": "tags", "type": {"type": "array", "items": ["null", "string"]}}),
        json!({"name": "joined", "type": {"type": "long", "logicalType": "timestamp-micros"}}),
    ];
    let contract = |fields: &[Value]| {
        let schema = json!({"type": "record", "name": "Customer", "fields": fields});
        json!({"name": "customers", "version": 2, "from": shop.topic("customers"), "key": ["id"], "schema": schema})
    };
    worker.put_contract(contract(&fields)).await.success();
    worker.create("source", shop.source_config(json!({"contracts": "customers"}))).await;
    worker.create("sink", copy.bare_sink_config(json!({"contracts": "customers@2"}))).await;
    shows(&worker, &copy, "select count(*) from customers_v2", &["3"]).await;

    shop.execute("delete from customers where id = 3").await;
    let credit = json!({"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2});
    fields.push(json!({"name": "credit", "type": ["null", credit], "default": null}));
    worker.put_contract(contract(&fields)).await.success();
    let rows = [
        r#"1|anna|["a", "b"]|2024-01-02 03:04:05.678901|1.50|jsonb"#,
        "2|__debezium_unavailable_value|[]|1969-01-01 00:00:00|0.00|jsonb",
    ];
    let query =
        "select id, name, tags, joined at time zone 'UTC', credit, pg_typeof(tags) from customers_v2 order by id";
    shows(&worker, &copy, query, &rows).await;
}
