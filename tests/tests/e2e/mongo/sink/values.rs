//! Records that are no change events: their forms, ids, post processors and write models.

use futures_util::join;
use lockgate_tests::{MongoDatabase, every_bson_type, same_documents};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Decimal128, Regex, Timestamp, doc};
use serde_json::json;

use super::*;

#[tokio::test]
async fn reads_json_strings_maps_structs_and_bson() {
    let worker = worker().await;
    let at = DateTime::from_millis(1_714_521_600_000);
    let dates = [
        r#"{"_id": 1, "at": {"$date": "2024-05-01T00:00:00Z"}}"#,
        r#"{"_id": 2, "at": {"$date": {"$numberLong": "1714521600000"}}}"#,
        r#"{"_id": 3, "at": {"$date": 1714521600000}}"#,
    ];
    let strings = async {
        let feed = Feed::new(&worker).await;
        feed.send_values(dates).await;
        feed.sink(json!({})).await;
        feed.holds(&[1, 2, 3].map(|id| doc! {"_id": id, "at": at})).await;
    };
    let maps = async {
        let feed = Feed::new(&worker).await;
        feed.send_values(dates).await;
        feed.sink(json!({"value.converter": JSON, "value.converter.schemas.enable": "false"})).await;
        feed.holds(&[1_i64, 2, 3].map(|id| doc! {"_id": id, "at": at})).await;
    };
    let structs = async {
        let feed = Feed::new(&worker).await;
        let fields = json!([
            {"field": "n", "type": "int32", "optional": true, "default": 7},
            {"field": "_id", "type": "int64"},
            {"field": "at", "type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"},
            {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        ]);
        let payload = json!({"n": null, "_id": 1, "at": at.timestamp_millis(), "price": "AJY="});
        feed.send_values([json!({"schema": {"type": "struct", "fields": fields}, "payload": payload})]).await;
        feed.sink(json!({"value.converter": JSON})).await;
        feed.holds(&[doc! {"_id": 1_i64, "n": null, "at": at, "price": "1.50".parse::<Decimal128>().unwrap()}]).await;
    };
    let bytes = async {
        let (feed, source) = (Feed::new(&worker).await, MongoDatabase::new().await);
        source.insert_raw("all", every_bson_type()).await;
        let odd = doc! {"_id": "odd", "$a": 1, "b.c": "$b", "": {"$gt": 1}, "t": Timestamp { time: 0, increment: 0 }};
        source.run_command(doc! {"insert": "all", "documents": [odd], "bypassEmptyTsReplacement": true}).await.unwrap();
        feed.send(source.raw_documents("all").await.into_iter().map(|raw| (Vec::new(), raw.into_bytes()))).await;
        feed.sink(json!({"value.converter": BYTES})).await;
        feed.drained().await;
        same_documents(&source, "all", &feed.db, COLLECTION).await.unwrap();
        // They are then replacements, and not inserts.
        feed.db.documents(COLLECTION).update_many(doc! {}, doc! {"$set": {"stale": true}}).await.unwrap();
        feed.send(source.raw_documents("all").await.into_iter().map(|raw| (Vec::new(), raw.into_bytes()))).await;
        feed.drained().await;
        same_documents(&source, "all", &feed.db, COLLECTION).await.unwrap();
    };
    join!(strings, maps, structs, bytes);
}

#[tokio::test]
async fn each_id_strategy_gives_the_same_id_on_a_replay() {
    let worker = worker().await;
    const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";
    let ids = async |strategy: &str, options: Value| {
        let feed = Feed::new(&worker).await;
        let record = (format!(r#"{{"_id": "{UUID}", "shop": {{"n": 1, "m": 2}}}}"#), r#"{"a": 1, "b": 2}"#.to_owned());
        feed.send([record.clone(), record]).await;
        feed.sink(amend(json!({"document.id.strategy": id_strategy(strategy)}), options)).await;
        feed.replays_alike().await;
        let documents = feed.documents().await;
        assert!(documents.iter().all(|found| without_id(found.clone()) == doc! {"a": 1, "b": 2}), "{documents:?}");
        (documents.iter().map(|found| found.get("_id").unwrap().clone()).collect::<Vec<_>>(), feed.name)
    };
    let partial = |side: &str, kind: &str, list: &str| {
        let option = |part| format!("document.id.strategy.partial.{side}.projection.{part}");
        json!({option("type"): kind, option("list"): list})
    };
    let inserts = json!({"writemodel.strategy": write_model("InsertOneDefault")});
    let (oids, inserted, texts, binaries, places, full, provided, uuid, of_key, of_value) = join!(
        ids("BsonOid", json!({})),
        ids("BsonOid", inserts),
        ids("Uuid", json!({})),
        ids("Uuid", json!({"document.id.strategy.uuid.format": "Binary"})),
        ids("KafkaMetaData", json!({})),
        ids("FullKey", json!({})),
        ids("ProvidedInKey", json!({})),
        ids("UuidProvidedInKey", json!({})),
        ids("PartialKey", partial("key", "AllowList", "shop.n")),
        ids("PartialValue", partial("value", "BlockList", "a")),
    );
    assert!(
        matches!((&oids.0[..], &inserted.0[..]), ([Bson::ObjectId(one), _], [Bson::ObjectId(other), _]) if one != other)
    );
    assert!(matches!(&texts.0[..], [Bson::String(id), _] if id.len() == 36));
    assert!(matches!(&binaries.0[..], [Bson::Binary(id), _] if id.subtype == BinarySubtype::Uuid));
    assert_eq!(places.0, [0, 1].map(|offset| Bson::from(format!("{}#0#{offset}", places.1))));
    assert_eq!(full.0, [doc! {"_id": UUID, "shop": {"n": 1, "m": 2}}.into()]);
    assert_eq!(provided.0, [UUID.into()]);
    assert_eq!(uuid.0, [Binary { subtype: BinarySubtype::Uuid, bytes: (0..16).map(|n| n * 0x11).collect() }.into()]);
    assert_eq!((of_key.0, of_value.0), (vec![doc! {"shop": {"n": 1}}.into()], vec![doc! {"b": 2}.into()]));
}

#[tokio::test]
async fn post_processors_edit_the_value_in_their_order() {
    let worker = worker().await;
    let processed = async |steps: &[&str], options: Value| {
        let feed = Feed::new(&worker).await;
        feed.send_values([
            r#"{"a": 1, "secret_1": 2, "b": {"x": 1, "y": null}, "c": [{"x": 1, "y": 2}, null], "d": null}"#,
        ])
        .await;
        let chain: Vec<_> = steps.iter().map(|step| class(&format!("processor.{step}"))).collect();
        feed.sink(amend(json!({"post.processor.chain": chain.join(",")}), options)).await;
        let found = without_id(feed.documents().await.remove(0));
        (found, feed.name)
    };
    let renames = json!({
        "value.projection.list": "c,d",
        "field.renamer.mapping": r#"[{"oldName": "value.a", "newName": "z"}, {"oldName": "value.b.x", "newName": "w"}]"#,
        "field.renamer.regexp": r#"[{"regexp": "^value\\..*", "pattern": "^secret_(\\d)", "replace": "s$1s"}]"#,
    });
    let (allowed, blocked, renamed, placed) = join!(
        processed(&["AllowListValueProjector"], json!({"value.projection.list": "a, b.**, c.y"})),
        processed(
            &["BlockListValueProjector", "NullFieldValueRemover"],
            json!({"value.projection.list": "secret*, c.x"})
        ),
        processed(
            &["BlockListValueProjector", "field.renaming.RenameByMapping", "field.renaming.RenameByRegExp"],
            renames
        ),
        processed(&["AllowListValueProjector", "KafkaMetaAdder"], json!({"value.projection.list": "a"})),
    );
    assert_eq!(bson(&allowed.0), bson(&doc! {"a": 1, "b": {"x": 1, "y": null}, "c": [{"y": 2}, null]}));
    assert_eq!(bson(&blocked.0), bson(&doc! {"a": 1, "b": {"x": 1}, "c": [{"y": 2}, null]}));
    assert_eq!(bson(&renamed.0), bson(&doc! {"b": {"y": null, "w": 1}, "z": 1, "s1s": 2}));
    let time = placed.0.get_i64("CREATE_TIME").unwrap();
    assert_eq!(placed.0, doc! {"a": 1, "topic-partition-offset": format!("{}-0-0", placed.1), "CREATE_TIME": time});
}

#[tokio::test]
async fn write_models_update_insert_and_delete_alike_on_a_replay() {
    let worker = worker().await;
    let (one, two) = (r#"{"_id": 1}"#, r#"{"_id": 2}"#);
    let written = async |model: &str, records: &[(&str, &str)]| {
        let feed = Feed::new(&worker).await;
        feed.send(records.iter().copied()).await;
        feed.sink(keyed(json!({"writemodel.strategy": write_model(model)}))).await;
        feed.replays_alike().await;
        feed.documents().await
    };
    let changes = [(one, r#"{"a": 1}"#), (two, r#"{"a": 1}"#), (one, r#"{"b": 2}"#), (two, "")];
    let reinserts = [(one, r#"{"a": 1}"#), (two, r#"{"a": 1}"#), (one, ""), (one, r#"{"b": 2}"#)];
    let (replaced, updated, mut stamped, inserted) = join!(
        written("ReplaceOneDefault", &changes),
        written("UpdateOneDefault", &changes),
        written("UpdateOneTimestamps", &changes),
        written("InsertOneDefault", &reinserts),
    );
    assert_eq!((replaced, updated), (vec![doc! {"_id": 1, "b": 2}], vec![doc! {"_id": 1, "a": 1, "b": 2}]));
    let mut stamp = |name| *stamped[0].remove(name).unwrap().as_datetime().unwrap();
    assert!(stamp("_insertedTS") <= stamp("_modifiedTS"));
    assert_eq!(stamped, [doc! {"_id": 1, "a": 1, "b": 2}]);
    assert_eq!(inserted, [doc! {"_id": 1, "b": 2}, doc! {"_id": 2, "a": 1}]);
}

#[tokio::test]
async fn a_business_key_is_a_value_and_never_a_query() {
    let worker = worker().await;
    let feed = Feed::new(&worker).await;
    let any =
        |pattern: &str| Bson::from(Regex { pattern: pattern.try_into().unwrap(), options: "".try_into().unwrap() });
    let record = |code: Bson, n: i32| {
        (bson(&doc! {"shop": {"code": &code}, "other": n}), bson(&doc! {"shop": {"code": code}, "n": n}))
    };
    let tombstone = |code: Bson| (bson(&doc! {"shop": {"code": code}}), Vec::new());
    feed.send([record("a".into(), 1), record("b".into(), 2), record("c".into(), 3), record("a".into(), 4)]).await;
    feed.send([tombstone(any(".*")), tombstone(doc! {"$ne": 1}.into()), tombstone("b".into())]).await;
    feed.send([record(any("."), 5)]).await;
    feed.sink(json!({
        "key.converter": BYTES, "value.converter": BYTES, "delete.on.null.values": "true",
        "document.id.strategy": id_strategy("PartialKey"), "key.projection.type": "BlockList", "key.projection.list": "other",
        "writemodel.strategy": write_model("ReplaceOneBusinessKey"),
        "delete.writemodel.strategy": write_model("DeleteOneTombstoneBusinessKey"),
    }))
    .await;
    feed.replays_alike().await;
    let expected =
        [(Bson::from("a"), 4), ("c".into(), 3), (any("."), 5)].map(|(code, n)| doc! {"shop": {"code": code}, "n": n});
    assert_eq!(feed.documents().await.into_iter().map(without_id).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn keeps_the_order_of_ids_that_only_mongodb_takes_for_equal() {
    let worker = worker().await;
    let ordered = async |count: i32, collation: Option<Document>, spell: fn(i32, usize) -> Bson| {
        let feed = Feed::new(&worker).await;
        let mut create = doc! {"create": COLLECTION};
        create.extend(collation.map(|collation| ("collation".to_owned(), collation.into())));
        feed.db.run_command(create).await.unwrap();
        // Each is written, deleted under a second spelling, and every other one written under a third.
        let records = (0..count).flat_map(|n| {
            let key = |spelling| bson(&doc! {"_id": spell(n, spelling)});
            [(key(0), bson(&doc! {"old": n})), (key(1), Vec::new()), (key(2), bson(&doc! {"n": n}))]
                .into_iter()
                .take(2 + n as usize % 2)
        });
        feed.send(records).await;
        feed.sink(keyed(json!({"key.converter": BYTES, "value.converter": BYTES}))).await;
        feed.holds(&(1..count).step_by(2).map(|n| doc! {"_id": spell(n, 2), "n": n}).collect::<Vec<_>>()).await;
    };
    join!(
        ordered(600, None, |n, spelling| [Bson::Int32(n), Bson::Int64(n.into()), Bson::Double(n.into())][spelling]
            .clone()),
        ordered(20, Some(doc! {"locale": "en", "strength": 1}), |n, spelling| format!(
            "{}{n:03}",
            ["a", "A", "á"][spelling]
        )
        .into()),
    );
}

#[tokio::test]
async fn a_time_series_is_created_and_takes_each_measurement_once() {
    let worker = worker().await;
    let feed = Feed::with(&worker, MongoDatabase::new().await, 2).await;
    // Every other one has an `_id` of its own, which they share.
    let measure = |n: i32| {
        let id = if n % 2 == 0 { r#""_id": "a", "# } else { "" };
        (n.to_string(), format!(r#"{{{id}"n": {n}, "at": "2024-05-01 00:00:{n:02}", "sensor": {{"b": 1, "a": 2}}}}"#))
    };
    feed.send((0..20).map(measure)).await;
    feed.sink(json!({
        "timeseries.timefield": "at", "timeseries.metafield": "sensor", "timeseries.granularity": "minutes",
        "timeseries.timefield.auto.convert": "true",
    }))
    .await;
    feed.drained().await;
    feed.replay().await;
    feed.send((20..30).map(measure)).await;
    let mut found: Vec<_> =
        feed.documents().await.iter().map(|each| each.get_datetime("at").unwrap().timestamp_millis()).collect();
    found.sort_unstable();
    assert_eq!(found, (0..30).map(|n| 1_714_521_600_000 + n * 1000).collect::<Vec<_>>());
    let listed =
        feed.db.run_command(doc! {"listCollections": 1, "filter": {"name": COLLECTION}}).await.unwrap().to_string();
    assert!(listed.contains(r#""metaField": "sensor""#) && listed.contains("minutes"), "{listed}");
}
