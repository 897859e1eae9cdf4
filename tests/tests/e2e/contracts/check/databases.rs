//! `lockgate check --connector`, with no worker.

use lockgate_tests::{Database, MongoDatabase, amend, scratch_folder};
use mongodb::bson::doc;
use serde_json::json;

use super::{assert_mentions, check_in, field, findings, items, record, said, steps, write};

#[tokio::test]
async fn a_migration_of_a_table_is_refused_on_a_scratch_copy() {
    let (db, scratch) = (Database::new().await, scratch_folder());
    db.execute(
        "create table items (secret text, id bigint primary key, name text);
         insert into items select 'private', n, 'private' || n from generate_series(1, 5000) n",
    )
    .await;
    let contract = amend(items(1, &[field("id", "long"), field("name", "string")]), json!({"from": db.topic("items")}));
    let derived = amend(items(2, &[field("id", "long")]), json!({"from": "items@1"}));
    write(scratch.path(), "contracts/1.json", &contract.to_string());
    write(scratch.path(), "contracts/2.json", &derived.to_string());
    write(scratch.path(), "shop.json", &db.source_config(json!({"contracts": "items"})).to_string());
    let check = async |options: &[&str], code| {
        said(check_in(scratch.path(), &[&["contracts", "--connector", "shop.json"], options].concat()).await, code)
    };
    assert_eq!(check(&[], 0).await.matches("tried on a sample of 1000: 1000 fit").count(), 2);

    db.execute("update items set name = null where id > 4995").await;
    let output = check(&["--all"], 1).await;
    assert_mentions(
        &output,
        &["5 did not fit: field `name`", "(as in id=4996; id=4997; id=4998)", "all 5000: 4995 fit"],
    );
    assert!(!output.contains("private"), "{output}");
    let tolerant = amend(contract.clone(), json!({"on_misfit": "dead-letter"}));
    write(scratch.path(), "tolerant.json", &tolerant.to_string());
    let output = check_in(scratch.path(), &["tolerant.json", "--connector", "shop.json", "--all"]).await;
    assert_mentions(&said(output, 0), &["5 did not fit", "dead letters"]);

    db.execute("alter table items rename name to title").await;
    assert_mentions(&check(&[], 1).await, &["items@1 (contracts/1.json): refused", "`name`"]);
    db.execute("alter table items rename to things").await;
    assert_mentions(&check(&[], 1).await, &["does not capture"]);
    let made = "select pubname::text from pg_publication
                union all select slot_name::text from pg_replication_slots where database = current_database()";
    assert_eq!(db.lines(made).await, [""; 0]);
}

#[tokio::test]
async fn documents_that_do_not_fit_are_listed_by_cause() {
    let (db, scratch) = (MongoDatabase::new().await, scratch_folder());
    let document = |n: i32| match n % 1000 {
        1 => doc! { "_id": n, "sizes": [1, "private"], "n": 1 },
        2 => doc! { "_id": n, "sizes": ["private"], "n": 1 },
        3 if n < 1000 => doc! { "_id": n, "n": 1 },
        _ => doc! { "_id": n, "sizes": [1], "n": n % 10 },
    };
    db.documents("items").insert_many((0..3000).map(document)).await.unwrap();
    let sizes = json!({"name": "sizes", "type": {"type": "array", "items": "int"}});
    let contract =
        amend(items(1, &[]), json!({"from": db.topic("items"), "schema": record(&[field("id", "long"), sizes])}));
    let contract = amend(contract, steps(json!([{"filter": "row.n != 0"}, {"rename": {"_id": "id"}}])));
    write(scratch.path(), "items.json", &contract.to_string());
    let check = async |options: &[&str]| {
        check_in(scratch.path(), &[&["items.json", "--connector", "shop.json", "--json"], options].concat()).await
    };
    for source in [db.debezium_config(json!({"contracts": "items"})), db.mongo_kafka_config(json!({}))] {
        write(scratch.path(), "shop.json", &json!({"name": "shop", "config": source}).to_string());
        let found = findings(check(&["--all"]).await, 1)[0].take();
        assert_eq!(found["tried"], json!({"rows": 3000, "filtered": 300, "misfits": 7, "complete": true}));
        let [wrong, absent] = &found["reasons"].as_array().unwrap()[..] else { panic!("{found}") };
        assert_eq!((&wrong["count"], &wrong["ids"]), (&json!(6), &json!(["_id 1", "_id 2", "_id 1001"])));
        assert_mentions(wrong["cause"].as_str().unwrap(), &["`sizes[]` is a BSON string"]);
        assert_eq!((&absent["count"], &absent["ids"]), (&json!(1), &json!(["_id 3"])));
        assert!(!found.to_string().contains("private"), "{found}");
    }
    db.documents("items").update_many(doc! {}, doc! { "$set": { "sizes": [2] } }).await.unwrap();
    let tried = findings(check(&["--sample", "50"]).await, 0)[0]["tried"].take();
    assert_eq!((&tried["rows"], &tried["complete"]), (&json!(50), &json!(false)));
    db.documents("items").drop().await.unwrap();
    assert_mentions(&said(check(&[]).await, 2), &["does not exist"]);
    assert_eq!(db.list_collection_names().await.unwrap(), [""; 0]);
}
