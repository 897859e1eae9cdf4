//! Records that cannot be written, and constraints between documents.

use futures_util::join;
use mongodb::bson::doc;

use super::*;

#[tokio::test]
async fn each_bad_record_is_a_dead_letter_and_the_rest_is_written() {
    let worker = worker().await;
    let feed = Feed::new(&worker).await;
    feed.db.run_command(doc! {"create": COLLECTION, "validator": {"n": {"$gte": 0}}}).await.unwrap();
    let deep = format!(r#"{{_id: 900, n: 1, a: {}1{}}}"#, "[".repeat(185), "]".repeat(185));
    let bad = [
        (r#"{"_id": 7, "n": -1, "card": "s3cret"}"#, "_id 7: the collection's validator"),
        (r#"{"_id": {"$gt": 0}, "n": 1}"#, "no `_id` with a field `$gt`"),
        (r#"{"_id": {"$regularExpression": {"pattern": ".*", "options": ""}}, "n": 1}"#, "of type regex"),
        (r#"{"_id": 8, "card": "s3cret", "n": "#, "the value cannot be a document"),
        ("[1]", "of type array"),
        (&deep, "180"),
    ];
    let good = |n: i32| format!(r#"{{"_id": {n}, "n": {n}}}"#);
    feed.send_values(
        (0..600).flat_map(|n| [Some(good(n)), (n % 100 == 99).then(|| bad[n as usize / 100].0.to_owned())]).flatten(),
    )
    .await;
    feed.sink(json!({"errors.tolerance": "all", "mongo.errors.tolerance": "data"})).await;
    feed.holds(&(0..600).map(|n| doc! {"_id": n, "n": n}).collect::<Vec<_>>()).await;
    let letters = feed.dead_letters().await;
    assert_eq!(letters.iter().map(|letter| letter.0).collect::<Vec<_>>(), [100, 201, 302, 403, 504, 605]);
    for ((_, cause), (_, words)) in letters.iter().zip(bad) {
        assert!(cause.contains(words) && !cause.contains("s3cret"), "{cause}");
    }
}

#[tokio::test]
async fn a_unique_index_takes_values_that_change_hands_also_on_a_replay() {
    let worker = worker().await;
    let feed = Feed::new(&worker).await;
    feed.make_unique("mail").await;
    let put = |id: i32, mail: &str| (json!({"_id": id}).to_string(), json!({"mail": mail}).to_string());
    let delete = |id: i32| (json!({"_id": id}).to_string(), String::new());
    feed.send([
        put(1, "x"),
        delete(1),
        put(2, "x"),
        put(3, "y"),
        put(2, "spare"),
        put(3, "x"),
        put(2, "y"),
        put(4, "spare"),
    ])
    .await;
    feed.sink(keyed(json!({}))).await;
    feed.holds(&[doc! {"_id": 2, "mail": "y"}, doc! {"_id": 3, "mail": "x"}, doc! {"_id": 4, "mail": "spare"}]).await;
    feed.replays_alike().await;

    feed.send([put(5, "s3cret"), put(6, "s3cret")]).await;
    let trace = feed.fails_with(&["offset 9", "_id 6", "(mail) in a unique index"]).await;
    assert!(!trace.contains("s3cret"), "{trace}");
}

#[tokio::test]
async fn what_could_lose_a_change_stops_the_task_and_names_the_way_out() {
    let worker = worker().await;
    let stops = async |records: &[(&str, &str)], options: Value, words: &[&str]| {
        let feed = Feed::new(&worker).await;
        feed.send(records.iter().copied()).await;
        feed.sink(options).await;
        feed.fails_with(words).await;
        feed
    };
    let one = r#"{"_id": 1}"#;
    let tombstone = async {
        let feed =
            stops(&[(one, one), (one, "")], json!({"errors.tolerance": "all"}), &["delete.on.null.values"]).await;
        feed.sink(json!({"delete.on.null.values": "false"})).await;
        worker.wait_for_task(&feed.name, "RUNNING").await;
        feed.holds(&[doc! {"_id": 1}]).await;
    };
    let inserts = json!({"writemodel.strategy": write_model("InsertOneDefault")});
    let strict = json!({"errors.tolerance": "all", "mongo.errors.tolerance": "none"});
    let full_key = json!({"document.id.strategy": id_strategy("FullKey")});
    let (other_id, twice, junk, keyless) =
        ([(one, r#"{"_id": 2}"#)], [("", one), ("", r#"{"_id": 1, "a": 1}"#)], [("", "junk")], [("", "{}")]);
    let taken_position = async {
        let feed = Feed::new(&worker).await;
        feed.db.documents(COLLECTION).insert_one(doc! {"_id": format!("{}#0#0", feed.name)}).await.unwrap();
        feed.send_values([r#"{"of": "a topic that was made anew"}"#]).await;
        feed.sink(amend(inserts.clone(), json!({"document.id.strategy": id_strategy("KafkaMetaData")}))).await;
        feed.fails_with(&["another document has this `_id`"]).await;
    };
    let through_text = async {
        let records = [("", r#"{"_id": 1, "a": "s3cret"}"#), ("", r#"{"_id": 1, "a.b": 1}"#)];
        let updates = json!({"writemodel.strategy": write_model("UpdateOneDefault")});
        let feed = stops(&records, updates, &["Cannot create field"]).await;
        assert!(!feed.fails_with(&[]).await.contains("s3cret"));
    };
    join!(
        tombstone,
        taken_position,
        through_text,
        stops(&other_id, keyed(json!({})), &["a tombstone would miss", "overwrite.existing"]),
        stops(&twice, inserts.clone(), &["offset 1", "another document has this `_id`"]),
        stops(&junk, strict, &["offset 0", "mongo.errors.tolerance"]),
        stops(&keyless, full_key, &["no key"]),
    );
}
