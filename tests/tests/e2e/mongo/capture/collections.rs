use super::*;

#[tokio::test]
async fn a_watched_collection_is_followed_through_drops_and_renames() {
    let db = MongoDatabase::new().await;
    fill(&db, "items", [1]).await;
    let (mut worker, topic) = (capture(&db, json!({"collection": "items"})).await, db.topic("items"));
    db.documents("items").drop().await.unwrap();
    wait_for_warning(&worker, "items was dropped").await;
    worker.wait_for_records(&topic, 2).await;

    // The stored position is the drop, where a stream on this collection ends.
    worker.kill().await;
    fill(&db, "items", [2]).await;
    rename(&db, "items", "aside").await;
    fill(&db, "aside", [3]).await;
    fill(&db, "items", [4]).await;
    worker.restart().await;
    worker.wait_for_records(&topic, 5).await;
    rename(&db, "aside", "items").await;
    wait_for_warning(&worker, "aside was renamed to").await;
    worker.wait_for_records(&topic, 8).await;
    fill(&db, "items", [5]).await;
    worker.wait_for_records(&topic, 9).await;
    db.drop().await.unwrap();
    fill(&db, "items", [6]).await;

    let expected = [
        "copy 1", "drop", "insert 2", "rename", "insert 4", "rename", "copy 2", "copy 3", "insert 5", "drop",
        "insert 6",
    ];
    assert_eq!(summary(&worker.wait_for_records(&topic, expected.len()).await), expected);
}

#[tokio::test]
async fn a_contract_follows_its_collection_through_a_swap_and_a_drop() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "items", 0..50).await;
    fill(&db, "next", 40..90).await;
    publish(&worker, &db, "items", json!({})).await;
    rename(&db, "next", "items").await;
    converge_contract(&worker, &db, 1, "items").await;

    db.drop().await.unwrap();
    wait_for_warning(&worker, "items was dropped, so its contracts are emptied").await;
    converge_contract(&worker, &db, 1, "items").await;
    fill(&db, "items", [7]).await;
    count_up(&db, "items", doc! {}).await;
    converge_contract(&worker, &db, 1, "items").await;
}

#[tokio::test]
async fn a_wider_watch_brings_the_existing_documents_and_a_narrower_one_keeps_its_place() {
    let db = MongoDatabase::new().await;
    fill(&db, "a", [1]).await;
    fill(&db, "b", 0..500).await;
    let worker = capture(&db, json!({"collection": "a"})).await;
    fill(&db, "a", [2]).await;
    worker.wait_for_records(&db.topic("a"), 2).await;
    worker.stop_connector(SOURCE).await;
    fill(&db, "a", [3]).await;
    fill(&db, "born", [1]).await;
    worker.put_connector(SOURCE, config(&db, json!({}))).await.success();
    worker.resume_connector(SOURCE).await;
    assert_eq!(converge(&worker, &db, "b").await.len(), 500);

    fill(&db, "b", [500]).await;
    worker.wait_for_records(&db.topic("b"), 501).await;
    worker.stop_connector(SOURCE).await;
    fill(&db, "a", [4]).await;
    // The stored token is of an event that the new stream does not hold.
    let only_a = json!({"pipeline": r#"[{"$match": {"ns.coll": "a"}}]"#});
    worker.put_connector(SOURCE, config(&db, only_a)).await.success();
    worker.resume_connector(SOURCE).await;
    assert_eq!(
        summary(&worker.wait_for_records(&db.topic("a"), 4).await),
        ["copy 1", "insert 2", "insert 3", "insert 4"]
    );
    assert_eq!(summary(&worker.tail(&db.topic("born")).await), ["insert 1"]);
}

#[tokio::test]
async fn what_could_not_work_is_refused_with_the_way_out() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "items", [1]).await;
    fill(&db, "others", [1]).await;
    db.run_command(doc! {"create": "seen", "viewOn": "items"}).await.unwrap();
    worker.put_contract(contract(&db, "items", 1)).await.success();
    let shared = json!({format!("{}.others", db.name()): format!("{}.items", db.name())}).to_string();
    let cases: [(Value, &[&str]); 5] = [
        (
            json!({"contracts": db.name(), "pipeline": r#"[{"$match": {}}]"#}),
            &["pipeline could hide changes", "`filter`"],
        ),
        (
            json!({"contracts": db.name(), "topic.namespace.map": shared}),
            &["others would share topic", "a contract reads"],
        ),
        (json!({"change.stream.full.document": "required"}), &["2 prerequisites", r#"collMod: "others""#]),
        (json!({"pipeline": r#"[{"$group": {"_id": 1}}]"#}), &["refuses the change stream", "$group"]),
        (json!({"collection": "seen"}), &["refuses the change stream", "view"]),
    ];
    for (changes, words) in cases {
        assert_mentions(&worker.put_connector(SOURCE, config(&db, changes)).await.refusal(400), words);
    }
}

#[tokio::test]
async fn a_collection_whose_topic_is_taken_waits_until_it_has_its_own() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "a_b", [1]).await;
    db.run_command(doc! {"create": "a_view", "viewOn": "a_b"}).await.unwrap();
    let included = json!({"collection.include.list": format!(r"{}\.a.*", db.name())});
    worker.create(SOURCE, db.debezium_config(included)).await;
    wait_for_warning(&worker, "a_view is a view").await;
    wait_for_stream(&worker).await;
    fill(&db, "a b", [2]).await;
    wait_for_warning(&worker, "a b is not captured").await;
    let refusal = worker.put_connector("another", db.debezium_config(json!({}))).await.refusal(400);
    assert_mentions(&refusal, &["would share topic", "exclude or rename one"]);

    rename(&db, "a b", "a_c").await;
    assert_eq!(worker.wait_for_records(&db.topic("a_c"), 1).await[0]["key"], json!({"id": "2"}));
    assert_eq!(worker.tail(&db.topic("a_b")).await.len(), 1);
}

#[tokio::test]
async fn a_source_that_captures_nothing_says_so_until_it_does() {
    let db = MongoDatabase::new().await;
    fill(&db, "items", [1]).await;
    let worker = capture(&db, json!({"database": db.name().to_uppercase()})).await;
    wait_for_warning(&worker, &format!("watching {}; is {} meant?", db.name().to_uppercase(), db.name())).await;
    worker.put_connector(SOURCE, config(&db, json!({"collection": "item"}))).await.success();
    wait_for_warning(&worker, &format!("is {}.items meant?", db.name())).await;

    fill(&db, "item", [1]).await;
    worker.wait_for_records(&db.topic("item"), 1).await;
    let status = worker.status(SOURCE).await.to_string();
    assert!(!status.contains("no collection is captured"), "{status}");
}
