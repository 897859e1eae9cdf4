use lockgate_tests::{Database, LogKind, amend, on_both_logs};
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(a_layer_reads_every_revision_of_its_base);

fn layer(definition: Value) -> Value {
    amend(definition, json!({"materialize": false}))
}

async fn a_layer_reads_every_revision_of_its_base(log: LogKind) {
    let shop = Shop::open(log, 0).await;
    shop.db.execute("insert into customers values (1, 'a', 'old'), (2, 'b', null), (3, 'c', null)").await;
    shop.publish(shop.names(3), json!({})).await;
    let renamed = json!({"name": "title", "type": "string", "aliases": ["name"]});
    let email = json!({"name": "email", "type": "string", "default": "none"});
    let revision = shop.version(3, &[renamed, email], steps(json!([{"rename": {"full_name": "title"}}])));
    shop.put(amend(revision, json!({"backfill": false, "compatibility": "BACKWARD"}))).await;
    let shouting = |title: &str| {
        let chain = json!([{"filter": "row.title != 'hide'"}, {"set": {"name": format!("{title} + ':' + row.email")}}]);
        layer(shop.derived(2, 3, &[field("name", "string")], steps(chain)))
    };
    shop.put(shouting("row.title.upperAscii()")).await;
    let target = shop.sink("reader", 2).await;
    shop.db
        .execute(
            "delete from customers where id = 2; update customers set full_name = 'hide', email = 'x' where id = 3;
             insert into customers values (4, 'd', 'new')",
        )
        .await;
    shop.wait_for_table(&target, 2, "id, name", &["1 A:none", "4 D:new"]).await;
    let expected = ["1=A:none", "2=B:none", "3=C:none", "2 gone", "3 gone", "4=D:new"];
    assert_eq!(story(&shop.worker.tail(&shop.id(2)).await), expected);
    assert_eq!(story(&shop.records(2).await), expected);
    assert!(!shop.worker.get("/subjects").await.expect(200).to_string().contains(&shop.topic(2)));
    let status = shop.status(2).await;
    assert_eq!(
        [&status["state"], &status["topic"], &status["reads"]],
        [&json!("active"), &json!(null), &json!(shop.topic(3))]
    );

    shop.put(shouting("row.title")).await;
    shop.db.execute("insert into customers values (5, 'e', 'new')").await;
    shop.wait_for_table(&target, 2, "id, name", &["1 A:none", "4 D:new", "5 e:new"]).await;

    let both = target.bare_sink_config(json!({"contracts": format!("{},{}", shop.id(2), shop.id(3))}));
    assert_mentions(&shop.worker.put_connector("both", both).await.refusal(400), &["a sink of its own"]);
    let json = target.bare_sink_config(json!({"contracts": shop.id(2), "value.converter": JSON}));
    assert_mentions(&shop.worker.put_connector("json", json).await.refusal(400), &["always Avro"]);
    let source = shop.source_config(json!({"contracts": shop.id(2)}));
    assert_mentions(&shop.worker.put_connector(SOURCE, source).await.refusal(400), &["only a sink"]);
}

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

#[tokio::test]
async fn a_layer_over_a_raw_topic_stops_at_a_misfit_or_lets_it_go() {
    let shop = Shop::open(LogKind::Embedded, 0).await;
    shop.worker.create(SOURCE, shop.db.source_config(json!({}))).await;
    shop.db.execute("insert into customers values (1, 'a'), (2, 'b')").await;
    shop.worker.wait_for_records(&shop.db.topic("customers"), 2).await;
    shop.db
        .execute(
            "delete from customers where id = 2; alter table customers add tier int;
             insert into customers values (3, null, 'private@example.com'), (4, 'd', null)",
        )
        .await;
    let chain = steps(json!([{"filter": "has(row.after)"}, {"rename": {"after.full_name": "name"}}]));
    let flat = layer(shop.version(1, &[field("name", "string")], chain));
    shop.put(flat.clone()).await;
    let target = shop.sink("reader", 1).await;
    assert_mentions(&shop.worker.wait_for_failure("reader").await, &[&shop.id(1), "id=3", "offset 4"]);
    assert_eq!(target.lines(&format!("select name from {}_v1", shop.contract)).await, ["a"]);
    assert_mentions(&shop.worker.try_tail(&shop.id(1)).await.unwrap_err(), &["id=3"]);

    shop.put(amend(flat, json!({"on_misfit": "dead-letter"}))).await;
    shop.wait_for_table(&target, 1, "id, name", &["1 a", "4 d"]).await;
    let letters = shop.worker.tail("reader.dead-letters").await;
    assert_eq!(story(&letters), ["3 gone"]);
    assert!(letters[0]["value"].is_null() && letters[0]["headers"]["__connect.errors.offset"] == "4");
}

#[tokio::test]
async fn a_layer_reads_json_without_schemas_through_its_sinks_converters() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let converters = json!({
        "key.converter": JSON, "key.converter.schemas.enable": "false",
        "value.converter": JSON, "value.converter.schemas.enable": "false",
    });
    let chain = json!([{"filter": "has(row.after)"}, {"rename": {"_id.id": "id", "after.full_name": "name"}}]);
    shop.put(layer(shop.version(1, &[field("name", "string")], steps(chain)))).await;
    shop.worker.create(SOURCE, shop.db.source_config(converters.clone())).await;
    let target = Database::new().await;
    shop.worker.create("reader", target.bare_sink_config(amend(converters, json!({"contracts": shop.id(1)})))).await;
    shop.wait_for_table(&target, 1, "id, name", &["1 First1 Last1", "2 First2 Last2"]).await;
    shop.db.execute("delete from customers where id = 1").await;
    shop.wait_for_table(&target, 1, "id, name", &["2 First2 Last2"]).await;
    assert_eq!(story(&shop.worker.tail(&shop.id(1)).await)[2], "1 gone");
}
