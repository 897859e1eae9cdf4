use lockgate_tests::{LogKind, amend, on_both_logs};
use serde_json::json;

use super::shop::*;

on_both_logs!(a_misfit_keeps_its_last_record_until_its_row_is_read_again);

const LETTERS: &str = "source.dead-letters";

async fn a_misfit_keeps_its_last_record_until_its_row_is_read_again(log: LogKind) {
    let shop = Shop::open(log, 0).await;
    let lenient = |changes| amend(amend(shop.names(2), json!({"on_misfit": "dead-letter"})), changes);
    shop.db.execute("insert into customers values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')").await;
    shop.put(shop.version(3, &[optional("email", "string")], json!({}))).await;
    shop.publish(lenient(json!({})), json!({})).await;
    shop.db
        .execute(
            "update customers set full_name = null, email = 'private@example.com' where id = 2;
             update customers set full_name = null, id = 30 where id = 3;
             update customers set full_name = 'e' where id = 4",
        )
        .await;

    let letters = shop.worker.wait_for_records(LETTERS, 2).await;
    assert_eq!(story(&letters), ["2 gone", "30 gone"]);
    assert_eq!(letters[0]["headers"]["lockgate.contract"], shop.id(2));
    assert_mentions(&letters[0]["headers"].to_string(), &["lockgate.position", "field `name`", "id=2"]);
    assert!(!format!("{letters:?}{}", shop.worker.log()).contains("private@"));
    shop.wait_until_equal(3, "select id, email from customers").await;
    shop.wait_until_equal(2, "select * from (values (1, 'a'), (2, 'b'), (4, 'e')) v (id, name)").await;

    // The sweep takes the row that is now filtered, and spares the one that still does not fit.
    shop.put(lenient(steps(json!([{"filter": "row.id != 1"}, {"rename": {"full_name": "name"}}])))).await;
    shop.wait_until_active(2).await;
    assert_eq!(shop.worker.tail(LETTERS).await.len(), 4);
    shop.wait_until_equal(2, "select * from (values (2, 'b'), (4, 'e')) v (id, name)").await;

    shop.db.execute("truncate customers; insert into customers values (5, null), (6, 'f')").await;
    shop.wait_until_equal(2, "select 6 as id, 'f' as name").await;
    let mended = steps(json!([{"set": {"name": "has(row.full_name) ? row.full_name : '?'"}}]));
    shop.put(lenient(amend(mended, json!({"backfill": false})))).await;
    assert!(shop.worker.cli(&["contract", "backfill", &shop.id(2)]).await.status.success());
    shop.wait_until_equal(2, "select id, coalesce(full_name, '?') as name from customers").await;

    shop.db.execute("alter table customers drop full_name; insert into customers values (7)").await;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["no chain is left"]);
}
