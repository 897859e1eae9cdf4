//! Creating and widening tables, their names, and tables that the sink did not create.

use serde_json::json;

use super::{Pipeline, advised};

const SHAPE: &str = "select attname, format_type(atttypid, atttypmod), attnotnull, atthasdef from pg_attribute
    where attrelid = 'items'::regclass and attnum > 0 order by attnum";

#[tokio::test]
async fn a_table_is_created_and_then_follows_its_source() {
    let p = Pipeline::capturing(
        "create table items (name text not null, id int primary key, price numeric(5,2), old int not null);
         insert into items values ('first', 1, 1.5, 7)",
    )
    .await;
    p.sink(&["items"], json!({})).await;
    p.shows(SHAPE, &["name|text|t|f", "id|integer|t|f", "price|numeric(5,2)|f|f", "old|integer|t|f"]).await;
    // The registry takes a decimal's new scale for a breaking change.
    let subject = format!("/config/{}-value", p.shop.topic("items"));
    p.worker.put(&subject, json!({"compatibility": "NONE"})).await.success();
    p.write(
        "insert into items values ('before', 2, 2, 7);
         alter table items alter id type bigint, alter price type numeric(12,4), alter name drop not null, drop old;
         alter table items add status text not null default 'it''s new', add stock int default 5;
         insert into items values (null, 5000000000, 12345678.1234, 'sold', null)",
    )
    .await;
    p.ends_equal("items").await;
    let shape = [
        "name|text|f|f",
        "id|bigint|t|f",
        "price|numeric(12,4)|f|f",
        "old|integer|f|f",
        "status|text|f|t",
        "stock|integer|f|t",
    ];
    assert_eq!(p.copy.lines(SHAPE).await, shape);
}

#[tokio::test]
async fn without_evolution_each_error_gives_the_statement_that_mends_it() {
    let p =
        Pipeline::capturing("create table items (id int primary key, n int); insert into items values (1, 1)").await;
    let mend = async |words: &[&str]| {
        p.copy.execute(advised(&p.fails_with(words).await)).await;
        p.restart_sink().await;
        p.ends_equal("items").await;
    };
    p.sink(&["items"], json!({"schema.evolution": "none"})).await;
    mend(&["does not exist", "schema.evolution=basic"]).await;
    p.shop.execute("alter table items add note text; insert into items values (2, 2, 'x')").await;
    mend(&["no column \"note\""]).await;
    p.shop.execute("alter table items alter n type bigint; insert into items values (3, 5000000000)").await;
    mend(&["column \"n\"", "id=3", "out of range"]).await;

    // A fault of the table stops the task, rather than turning every record into a dead letter.
    p.sink(&["items"], json!({"schema.evolution": "none", "errors.tolerance": "all"})).await;
    p.copy.execute("alter table items drop constraint items_pkey").await;
    p.shop.execute("insert into items values (4)").await;
    mend(&["unique index"]).await;
    p.copy
        .execute("alter table items add extra int not null default 0; alter table items alter extra drop default")
        .await;
    p.shop.execute("insert into items values (5)").await;
    mend(&["\"extra\"", "NOT NULL"]).await;
    p.copy.execute("alter table items alter n type date using null").await;
    p.shop.execute("insert into items values (6, 6)").await;
    p.fails_with(&["column \"n\"", "make the column bigint"]).await;
}

#[tokio::test]
async fn a_table_of_the_user_s_own_keeps_its_ways() {
    let p = Pipeline::capturing(
        "create table items (id int primary key, serial int, n int, twice int generated always as (n * 2) stored);
         insert into items values (1, 11, 1), (200, 12, 2)",
    )
    .await;
    p.copy
        .execute(
            "create table items (id int generated always as identity primary key, serial int generated always as identity,
                n int, twice int generated always as (n * 2) stored, origin text not null default 'copied', loud text not null)
                partition by range (id);
             create table low partition of items for values from (0) to (100);
             create table high partition of items default;
             create function shout() returns trigger language plpgsql as $$ begin new.loud := new.n || '!'; return new; end $$;
             create trigger shout before insert or update on items for each row execute function shout()",
        )
        .await;
    p.sink(&["items"], json!({"schema.evolution": "none"})).await;
    p.ends_equal("items").await;
    p.write("update items set n = 5 where id = 200; update items set id = 300 where id = 1").await;
    p.shows("select * from high order by id", &["200|12|5|10|copied|5!", "300|11|1|2|copied|1!"]).await;
    p.shop.execute("update items set serial = 99 where id = 200").await;
    p.fails_with(&["column \"serial\"", "id=200", "GENERATED ALWAYS"]).await;
}

#[tokio::test]
async fn a_table_that_inherits_from_the_target_keeps_its_rows() {
    let tables = "create table items (id int primary key, n int); create table events (n int)";
    let p = Pipeline::capturing(&format!(
        "{tables}; alter table events replica identity full;
         insert into items values (1, 1), (2, 2), (3, 3); insert into events values (1), (2)"
    ))
    .await;
    p.copy
        .execute(&format!(
            "{tables}; create table old_items () inherits (items); create table old_events () inherits (events);
             insert into items values (1, 0); insert into old_items values (1, 0), (2, 0), (3, 0);
             insert into old_events values (1), (2), (9)"
        ))
        .await;
    p.sink(&["items", "events"], json!({})).await;
    let own = "select id, n from only items union all select null, n from only events order by 1, 2";
    p.shows(own, &["1|1", "2|2", "3|3", "NULL|1", "NULL|2"]).await;
    p.write("delete from items where id = 2; delete from events where n = 1; update events set n = 5").await;
    p.shows(own, &["1|1", "3|3", "NULL|5"]).await;
    p.sink(&["items", "events"], json!({"insert.mode": "update"})).await;
    p.write("update items set n = 7").await;
    p.shows(own, &["1|7", "3|7", "NULL|5"]).await;
    p.write("truncate items, events").await;
    p.shows(own, &[]).await;
    assert_eq!(p.copy.lines("table old_items order by id").await, ["1|0", "2|0", "3|0"]);
    assert_eq!(p.copy.lines("table old_events order by n").await, ["1", "2", "9"]);
}

#[tokio::test]
async fn a_table_that_is_altered_under_the_sink_is_read_anew() {
    let p = Pipeline::capturing("create table items (id int primary key, n numeric); insert into items values (1, 1)")
        .await;
    p.copy.execute("create table items (id int primary key, n numeric(5,0))").await;
    p.sink(&["items"], json!({"schema.evolution": "none"})).await;
    p.ends_equal("items").await;
    p.copy.execute("alter table items alter n type numeric").await;
    p.write("insert into items values (2, 2.5)").await;
    p.ends_equal("items").await;
    p.copy.execute("alter table items alter n type numeric(5,1)").await;
    p.shop.execute("insert into items values (3, 3.25)").await;
    p.fails_with(&["id=3", "round"]).await;
}

#[tokio::test]
async fn each_table_has_a_claim_that_outlasts_its_task_until_it_is_forgotten() {
    let p = Pipeline::capturing(
        r#"create table other (id int primary key); insert into other values (1);
           create table "Items" (id int primary key); insert into "Items" values (2);
           create table items (id int primary key); insert into items values (3)"#,
    )
    .await;
    p.sink(&["other", "Items"], json!({})).await;
    p.shows("select id from other union select id from items order by id", &["1", "2"]).await;
    assert_eq!(p.copy.count("lockgate_offsets where target <> ''").await, 2);

    p.sink(&["other", "items"], json!({})).await;
    let trace = p.fails_with(&["would both go to"]).await;
    p.copy.execute(super::advised(&trace)).await;
    p.restart_sink().await;
    p.shows("select id from items order by id", &["2", "3"]).await;
}

#[tokio::test]
async fn names_stay_names_and_are_never_merged() {
    let p = Pipeline::capturing(
        r#"create table "Order" ("Id" int primary key, "select" text); insert into "Order" values (1, 'x');
           create table "order" (id int primary key); insert into "order" values (2);
           create table twins (id int primary key, "Name" text, name text); insert into twins values (1, 'A', 'a')"#,
    )
    .await;
    p.copy.execute("create schema mine").await;
    let url = p.url_with("currentSchema=mine");
    p.sink(&["Order"], json!({"connection.url": url, "collection.name.format": null})).await;
    let folded = format!("select id, \"select\" from mine.{}_public_order", p.shop.name());
    p.shows(&folded, &["1|x"]).await;
    let quoted = json!({"quote.identifiers": "true", "collection.name.format": "New \"one\"; --.${source.table}"});
    p.worker.create("quoted", p.sink_config(&["Order", "twins"], quoted)).await;
    p.shows(r#"select "Id", "Name", name from "New ""one""; --"."Order", "New ""one""; --".twins"#, &["1|A|a"]).await;

    p.sink(&["order"], json!({"connection.url": url, "collection.name.format": null})).await;
    p.fails_with(&["public.Order", "public.order", "would both go to"]).await;
    p.worker.create("twins", p.sink_config(&["twins"], json!({}))).await;
    assert!(p.worker.wait_for_failure("twins").await.contains("fields Name and name would both go to column"));
    assert_eq!(p.copy.lines(&folded).await, ["1|x"]);
}
