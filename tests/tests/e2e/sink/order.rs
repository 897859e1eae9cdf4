//! Records that are read from several partitions are applied in the source's order.

use lockgate_tests::LogKind;
use serde_json::json;

use super::Pipeline;

#[tokio::test]
async fn one_refused_record_takes_no_children_of_other_rows_with_it() {
    // The names sort children first.
    let tables = "create table b_users (id int primary key, n int);
        create table a_orders (id int primary key, owner int references b_users)";
    let p = Pipeline::capturing(tables).await;
    p.copy.execute(&format!("{tables}; alter table b_users add check (n <> 13)")).await;
    p.write(
        "do $$ begin for k in 1..40 loop
            insert into b_users values (k, k);
            if k <> 13 then insert into a_orders values (k, k); end if;
        end loop; end $$",
    )
    .await;
    p.sink(&["a_orders", "b_users"], json!({"errors.tolerance": "all"})).await;
    p.ends_equal("a_orders").await;
    assert_eq!(p.copy.count("b_users").await, 39);

    // Each record was written once, and the offsets are past them all.
    let offset = |table| format!("offsets #>> '{{{},0}}'", p.shop.topic(table));
    p.shows(
        &format!("select {}, {} from lockgate_offsets where task = 0", offset("a_orders"), offset("b_users")),
        &["39|40"],
    )
    .await;
    let letters = p.worker.wait_for_records(&format!("{}.dead-letters", p.sink), 1).await;
    assert_eq!(letters.iter().map(|letter| &letter["key"]).collect::<Vec<_>>(), [&json!({"id": 13})]);
}

#[tokio::test]
async fn a_unique_value_passes_between_partitions_within_a_batch() {
    let table = "create table users (id int primary key, handle text unique)";
    let partitioned =
        json!({"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1"});
    let setup = format!("{table}; insert into users select n, 'h' || n from generate_series(1, 12) n");
    let p = Pipeline::capturing_with(LogKind::Kafka, &setup, partitioned).await;
    p.copy.execute(table).await;
    p.sink(&["users"], json!({})).await;
    p.ends_equal("users").await;

    // Held up with one batch in hand and one read ahead, the sink gets all that follows in a third.
    let holder = p.copy.connect().await;
    holder.batch_execute("begin; lock users").await.unwrap();
    p.write("insert into users values (21)").await;
    p.shows("select count(*) from pg_locks where relation = 'users'::regclass and not granted", &["1"]).await;
    p.write("insert into users values (22)").await;
    p.write(
        "update users set handle = 'first' where id = 1;
         do $$ begin
            for k in 2..12 loop update users set handle = 'h' || k - 1 where id = k; end loop;
            for k in 1..12 loop update users set id = k + 100 where id = k; end loop;
            update users set handle = 'swapping' where id = 102;
            update users set handle = 'h1' where id = 101;
            update users set handle = 'first' where id = 102;
         end $$",
    )
    .await;
    p.captured().await;
    holder.batch_execute("commit").await.unwrap();
    p.ends_equal("users").await;
}
