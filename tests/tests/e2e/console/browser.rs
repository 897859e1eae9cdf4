//! Sets the stage for `tests/browser`, which uses the console in headless Chromium, and checks what that has done.

use lockgate_tests::{Database, LogKind, amend, browser_python, eventually, run_unhurried};
use serde_json::json;

use crate::contracts::shop::*;

/// A connector's name, and a customer's.
const MARKUP: &str = r#"<img src=x onerror="alert(1)">/#?%"#;

const USERS: &str = "api.users.ada.role=admin\napi.users.ada.password=pw:öf-ada\n\
                     api.users.grafana.role=read-only\napi.users.grafana.token=reader-token\n\
                     api.users.pipeline.role=ci\napi.users.pipeline.token=ci-token\n";

#[tokio::test]
async fn an_operator_diagnoses_a_stop_mends_it_and_cuts_a_reader_over() {
    let (mut shop, picky) = tokio::join!(Shop::open(LogKind::Embedded, 3), Database::new());
    shop.contract = "customers".to_owned();
    shop.put(shop.version(3, &[field("full_name", "string"), optional("email", "string")], json!({}))).await;
    shop.publish(shop.names(2), json!({})).await;
    let billing = shop.sink("billing", 2).await;
    picky
        .execute("create table customers_v2 (id bigint primary key, name text constraint plain check (name !~ '<'))")
        .await;
    let lenient =
        json!({"contracts": "customers@2", "errors.tolerance": "all", "keyed.message.batch.mode": "passthrough"});
    shop.worker.create(MARKUP, picky.bare_sink_config(lenient)).await;
    shop.db
        .execute(&format!(
            "insert into customers values (9007199254740993, '{MARKUP}'), (5, '<b>old</b>');
             update customers set full_name = 'new' where id = 5"
        ))
        .await;
    shop.worker.eventually("the newer row", async || picky.count("customers_v2 where name = 'new'").await == 1).await;
    picky.execute("alter table customers_v2 drop constraint plain").await;
    shop.db.execute("alter table customers rename email to mail; update customers set mail = 'x' where id = 1").await;
    shop.worker.wait_for_failure(SOURCE).await;

    shop.worker.stop().await;
    shop.worker.write_file(
        "worker.properties",
        &format!("{}files.writable.paths={}\n", USERS, shop.worker.folder().display()),
    );
    shop.worker.restart().await;
    let mended = steps(json!([{"rename": {"mail": "email"}}]));
    let stage = json!({
        "url": shop.worker.url(),
        "folder": shop.worker.folder(),
        "markup": MARKUP,
        "mended": shop.version(3, &[field("full_name", "string"), optional("email", "string")], mended),
        "sink": amend(billing.bare_sink_config(json!({})), json!({"connector.class": null})),
    });
    let (passed, said) = run_unhurried(browser_python().args(["tests/browser/story.py", &stage.to_string()]));
    assert!(passed, "{said}");

    assert_eq!(picky.lines("select name from customers_v2 where id > 3 order by id").await, ["new", MARKUP]);
    let mended_row = "select 1 from customers_v3 where email = 'x'";
    eventually("the reader's new table", async || billing.try_rows(mended_row).await.is_ok_and(|rows| rows.len() == 1))
        .await;
}
