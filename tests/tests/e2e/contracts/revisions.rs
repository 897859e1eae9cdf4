use lockgate_tests::{LogKind, amend, on_both_logs};
use serde_json::json;

use super::shop::*;

on_both_logs!(a_revision_is_backfilled_if_it_changes_what_rows_yield);

async fn a_revision_is_backfilled_if_it_changes_what_rows_yield(log: LogKind) {
    let shop = Shop::open(log, 20).await;
    shop.db.execute("alter table customers replica identity full").await;
    shop.publish(shop.names(2), json!({})).await;

    let mut documented = shop.names(2);
    documented["schema"]["doc"] = "For billing".into();
    shop.put(documented).await;
    shop.db.execute("update customers set full_name = 'Ada' where id = 1").await;
    shop.wait_until_active(2).await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 21);

    let fewer_rows = steps(json!([{"filter": "!row.email.startsWith('1')"}, {"rename": {"full_name": "name"}}]));
    shop.put(shop.version(2, &[field("name", "string"), optional("email", "string")], fewer_rows)).await;
    shop.wait_until_equal(2, "select id, full_name as name, email from customers where email not like '1%'").await;
    shop.wait_until_active(2).await;
    let key_versions = shop.worker.get(&format!("/subjects/{}-key/versions", shop.topic(2))).await.expect(200);
    assert_eq!(key_versions, json!([1]));
}

#[tokio::test]
async fn a_breaking_revision_is_refused_with_its_fields() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(shop.names(2), json!({})).await;
    let mut narrow_key = amend(shop.names(2), json!({"compatibility": "NONE"}));
    narrow_key["schema"]["fields"][0] = field("id", "int");
    for (revision, expected) in [
        (shop.version(2, &[field("email", "string")], json!({})), &["name", "email", "version 3"][..]),
        (amend(shop.names(2), json!({"topic": format!("{}.other", shop.contract)})), &["topic"]),
        (amend(shop.names(2), json!({"key": ["id", "name"]})), &["key"]),
        (narrow_key, &["key"]),
    ] {
        assert_mentions(&shop.worker.put_contract(revision).await.refusal(409), expected);
    }

    assert_eq!(shop.worker.put_contract(shop.names(2)).await.expect(200)["effect"], "unchanged");
    shop.db.execute("insert into customers values (2, 'Ada')").await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 2);
}
