//! Trying new rows with `COPY` first changes no outcome.

use serde_json::json;

use super::{NOTES_VERB, Pipeline};

const ITEMS: &str = "create table items (id int primary key, name text);
    insert into items select n, 'item ' || n from generate_series(1, 200) n";
const SUMMARY: &str = "select verb, count(*), count(*) filter (where name = 'item ' || id) from items group by 1";

async fn into_table(key: &str, more: &str) -> Pipeline {
    let p = Pipeline::capturing(ITEMS).await;
    p.copy.execute(&format!("create table items (id int {key}, name text, {NOTES_VERB}); {more}")).await;
    p
}

#[tokio::test]
async fn a_row_that_is_stored_already_is_updated() {
    let p = into_table("primary key", "insert into items values (150, 'old', 'INSE')").await;
    p.sink(&["items"], json!({})).await;
    p.shows(SUMMARY, &["INSE|200|200"]).await;
}

#[tokio::test]
async fn updates_and_deletes_beside_the_new_rows_are_applied() {
    let p = into_table("primary key", "").await;
    p.sink(&["items"], json!({})).await;
    p.shows(SUMMARY, &["COPY|200|200"]).await;
    p.worker.stop_connector(&p.sink).await;
    p.write(
        "update items set name = 'changed' where id <= 10; delete from items where id between 11 and 30;
         insert into items select n, 'item ' || n from generate_series(21, 300) n on conflict do nothing;
         update items set name = 'changed' where id = 300",
    )
    .await;
    p.worker.resume_connector(&p.sink).await;
    p.shows(SUMMARY, &["COPY|290|279"]).await;
}

#[tokio::test]
async fn a_missing_unique_index_still_stops_the_task() {
    let p = into_table("", "insert into items values (150, 'old')").await;
    p.sink(&["items"], json!({})).await;
    p.fails_with(&["unique"]).await;
    assert_eq!(p.copy.count("items").await, 1);
}

#[tokio::test]
async fn a_bad_row_is_refused_alone() {
    let p = into_table("primary key check (id <> 150)", "").await;
    p.sink(&["items"], json!({"errors.tolerance": "all"})).await;
    p.shows(SUMMARY, &["INSE|199|199"]).await;
}

#[tokio::test]
async fn a_rule_is_not_bypassed() {
    let rule =
        "create table seen (id int); create rule see as on insert to items do also insert into seen values (new.id)";
    let p = into_table("", rule).await;
    p.sink(&["items"], json!({"insert.mode": "insert"})).await;
    p.shows("select count(*) from seen", &["200"]).await;
}
