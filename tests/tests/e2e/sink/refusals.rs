//! One bad record stops the task just before it, or becomes a dead letter.

use lockgate_tests::{LogKind, on_both_logs};
use serde_json::json;

use super::Pipeline;

#[tokio::test]
async fn the_task_stops_at_the_bad_record_and_goes_on_from_it() {
    let p = Pipeline::capturing("create table items (id int primary key, n int)").await;
    p.write("insert into items select n, n from generate_series(1, 1000) n").await;
    p.copy.execute("create table items (id int, n int constraint lucky check (n <> 613))").await;
    p.sink(&["items"], json!({"insert.mode": "insert"})).await;
    p.fails_with(&["offset 612", "\"items\"", "id=613", "lucky"]).await;
    assert_eq!(p.copy.value("select count(*), max(id) from items").await, "612|612");
    p.copy.execute("alter table items drop constraint lucky").await;
    p.restart_sink().await;
    p.ends_equal("items").await;
}

on_both_logs!(bad_records_become_dead_letters_and_the_rest_is_written);

async fn bad_records_become_dead_letters_and_the_rest_is_written(log: LogKind) {
    let columns = [
        ("price", "numeric(5,2)", "1.005", "round"),
        ("total", "numeric(5,2)", "1000", "overflow"),
        ("code", "varchar(3)", "abcd", "too long"),
        ("label", "short", "abcd", "too long"),
        ("ref", "uuid", "not one", "invalid input"),
        ("words", "tsvector", "''open", "syntax error"),
        ("doc", "jsonb", "{\"a\": \"\\u0000\"}", "Unicode"),
        ("at", "timestamp(0)", "2024-01-01 00:00:00.5", "round"),
        ("span", "interval day", "1 day 01:00", "round"),
        ("prices", "numeric(5,2)[]", "{1.005}", "round"),
        ("handle", "text unique deferrable", "taken", "duplicate key"),
        ("mood", "text", "grumpy", "no grumps"),
    ];
    let source: Vec<_> = columns.iter().map(|(name, ..)| format!("{name} text")).collect();
    let target: Vec<_> = columns.iter().map(|(name, ty, ..)| format!("{name} {ty}")).collect();
    let table = |columns: &[String]| format!("create table items (id int primary key, {})", columns.join(", "));
    let p = Pipeline::capturing_with(log, &table(&source), json!({})).await;
    p.copy
        .execute(&format!(
            "create domain short as varchar(3); {}; insert into items (id, handle) values (-1, 'taken');
             create function moody() returns trigger language plpgsql as $$ begin raise 'no grumps'; end $$;
             create trigger moody before insert on items for each row when (new.mood = 'grumpy') execute function moody()",
            table(&target)
        ))
        .await;
    let inserts = columns.iter().enumerate().map(|(at, (name, _, value, _))| {
        let id = at * 100;
        format!(
            "insert into items (id, {name}) values ({id}, '{value}');
             insert into items (id) select generate_series({id} + 1, {id} + 99);"
        )
    });
    p.write(&inserts.collect::<String>()).await;
    p.sink(&["items"], json!({"errors.tolerance": "all"})).await;
    p.shows("select count(*), count(*) filter (where id % 100 = 0) from items where id >= 0", &["1188|0"]).await;

    let letters = p.worker.wait_for_records(&format!("{}.dead-letters", p.sink), columns.len()).await;
    assert_eq!(letters.len(), columns.len());
    let originals = p.worker.tail(&p.shop.topic("items")).await;
    for (at, (letter, (name, _, _, cause))) in letters.iter().zip(columns).enumerate() {
        let header = |name: &str| letter["headers"][format!("__connect.errors.{name}")].as_str().unwrap();
        assert_eq!(letter["key"], json!({"id": at * 100}));
        assert_eq!((header("topic"), header("stage")), (&*p.shop.topic("items"), "TASK_PUT"));
        assert_eq!(header("offset"), originals[at * 100]["offset"].to_string());
        let message = header("exception.message");
        assert!(message.contains(cause) && message.contains(&format!("id={}", at * 100)), "{message}");
        assert!(name == "mood" || message.contains(name), "{message}");
    }
}

#[tokio::test]
async fn a_keyless_change_that_finds_no_row_is_not_passed_over() {
    let setup =
        "create table events (n int); alter table events replica identity full; insert into events values (1), (2)";
    let p = Pipeline::capturing(setup).await;
    p.sink(&["events"], json!({"insert.mode": null, "primary.key.mode": null})).await;
    p.ends_equal("events").await;
    p.copy.execute("delete from events where n = 2").await;
    p.shop.execute("update events set n = n + 10").await;
    p.fails_with(&["\"events\"", "no stored row equals"]).await;
    assert_eq!(p.copy.lines("table events").await, ["11"]);
}
