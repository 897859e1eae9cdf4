//! Each kind of dead letter, sent again.

use lockgate_tests::{Database, LogKind, MongoDatabase, Worker, amend, on_both_logs};
use mongodb::bson::doc;
use serde_json::{Value, json};

use crate::contracts::shop::*;

on_both_logs!(a_sinks_letters_go_to_it_alone_and_never_over_a_newer_row);

const ITEMS: &str = "select concat_ws(' ', id, stock) from items order by id";

async fn letters(worker: &Worker, name: &str, query: &str) -> Value {
    worker.get(&format!("/connectors/{name}/dead-letters{query}")).await.expect(200)
}

async fn wait_for_letters(worker: &Worker, name: &str, count: usize) -> Vec<Value> {
    let found =
        async || letters(worker, name, "").await["letters"].as_array().filter(|all| all.len() == count).cloned();
    worker.eventually(&format!("{count} open letters of {name}"), found).await
}

async fn replay(worker: &Worker, name: &str, choice: Value) -> Value {
    worker.post(&format!("/connectors/{name}/dead-letters/replay"), choice).await.expect(200)["letters"].take()
}

/// In the order of their text, since partitions have none.
fn outcomes(receipts: &Value) -> Vec<&str> {
    let mut all: Vec<_> = receipts.as_object().unwrap().values().map(|it| it["outcome"].as_str().unwrap()).collect();
    all.sort();
    all
}

async fn wait_for_items(worker: &Worker, copy: &Database, rows: &[&str]) {
    let has_them =
        async || Some(copy.lines(ITEMS).await).filter(|found| found != rows).map_or(Ok(()), |it| Err(it.join(", ")));
    worker.eventually(&format!("the rows {rows:?}"), has_them).await;
}

/// A sink's offsets pass a letter only after that is durable.
async fn wait_until_passed(worker: &Worker, records: i64) {
    let has_passed =
        async || worker.get("/connectors/copy/offsets").await.body["offsets"][0]["offset"]["kafka_offset"] == records;
    worker.eventually("the sink to pass them", has_passed).await;
}

/// A source of `items`, and a sink `copy` whose table takes no negative stock.
async fn picky_copy(log: LogKind, source: Value, sink: Value) -> (Worker, Database, Database) {
    let (worker, shop, copy) = tokio::join!(Worker::start(log), Database::new(), Database::new());
    shop.execute("create table items (id int primary key, stock int); insert into items values (0, 0)").await;
    copy.execute("create table items (id int primary key, stock int constraint picky check (stock >= 0))").await;
    worker.create("shop", shop.source_config(source)).await;
    let lenient = json!({"topics": shop.topic("items"), "errors.tolerance": "all"});
    worker.create("copy", copy.sink_config(amend(lenient, sink))).await;
    wait_for_items(&worker, &copy, &["0 0"]).await;
    (worker, shop, copy)
}

async fn a_sinks_letters_go_to_it_alone_and_never_over_a_newer_row(log: LogKind) {
    let partitions =
        json!({"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1"});
    let one_by_one = json!({"tasks.max": "2", "keyed.message.batch.mode": "passthrough"});
    let (mut worker, shop, copy) = picky_copy(log, partitions, one_by_one).await;
    shop.execute(
        "insert into items values (1, -1), (2, -2), (3, -3), (4, 4);
         update items set stock = 20 where id = 2; update items set stock = -30 where id = 3",
    )
    .await;
    let open = wait_for_letters(&worker, "copy", 4).await;
    wait_for_items(&worker, &copy, &["0 0", "2 20", "4 4"]).await;
    let has_passed = async || worker.get("/connectors/copy/backlog").await.body["messages"] == 0;
    worker.eventually("the sink to pass its letters", has_passed).await;
    let of_row = |id: i32| open.iter().find(|letter| letter["key"] == format!(r#"{{"id":{id}}}"#)).unwrap();
    assert_mentions(&of_row(1).to_string(), &["picky", "TASK_PUT", "deliver", r#"\"stock\":-1"#]);
    let first_page = letters(&worker, "copy", "?limit=3").await;
    let rest = letters(&worker, "copy", &format!("?from={}", first_page["next"].as_str().unwrap())).await;
    assert_eq!((&rest["letters"], &rest["next"]), (&json!([open[3]]), &Value::Null));

    let all = json!({"all": true});
    assert_eq!(outcomes(&replay(&worker, "copy", all.clone()).await), ["failed", "failed", "failed", "held"]);
    copy.execute("alter table items drop constraint picky").await;
    let (records, offsets) =
        (worker.tail(&shop.topic("items")).await, worker.get("/connectors/copy/offsets").await.body);
    let receipts = replay(&worker, "copy", all).await;
    assert_eq!(outcomes(&receipts), ["held", "sent", "sent", "sent"]);
    let [sent, held] = [1, 2].map(|id| of_row(id)["id"].as_str().unwrap());
    assert_mentions(receipts[held]["reason"].as_str().unwrap(), &["newer record with the same key"]);
    assert_eq!(copy.lines(ITEMS).await, ["0 0", "1 -1", "2 20", "3 -30", "4 4"]);
    assert_eq!(worker.tail(&shop.topic("items")).await, records);
    if log == LogKind::Embedded {
        // On Kafka they may yet pass the marker of a transaction.
        assert_eq!(worker.get("/connectors/copy/offsets").await.body, offsets);
        worker.restart().await;
    }

    let counts = worker.get("/dead-letters").await.expect(200);
    assert_eq!(counts, json!([{"connector": "copy", "topic": "copy.dead-letters", "open": 1, "more": false}]));
    let again = replay(&worker, "copy", json!({"letters": [sent]})).await;
    assert_mentions(&again.to_string(), &["held", "sent again before"]);
    assert_eq!(outcomes(&replay(&worker, "copy", json!({"letters": [held], "force": true})).await), ["sent"]);
    shop.execute("insert into items values (5, 5)").await;
    wait_for_items(&worker, &copy, &["0 0", "1 -1", "2 -2", "3 -30", "4 4", "5 5"]).await;
    assert_eq!(letters(&worker, "copy", "").await["letters"], json!([]));
    assert_eq!(letters(&worker, "copy", "?settled").await["letters"][3]["state"], "sent");

    let route = "/connectors/copy/dead-letters/replay";
    assert_mentions(&worker.post(route, json!({"letters": ["0-999"]})).await.refusal(404), &["0-999"]);
    let too_many: Vec<_> = (0..1001).map(|offset| format!("0-{offset}")).collect();
    assert_mentions(&worker.post(route, json!({"letters": too_many})).await.refusal(400), &["up to 1000"]);
    for bad in [json!({}), json!({"letters": ["x"]}), json!({"all": true, "froce": true})] {
        worker.post(route, bad).await.refusal(400);
    }
    worker.stop_connector("copy").await;
    assert_mentions(&worker.post(route, json!({"all": true})).await.refusal(409), &["resume it"]);
}

#[tokio::test]
async fn a_letter_is_held_where_no_key_can_tell_and_after_an_attempt_that_broke_off() {
    let by_value = json!({"primary.key.mode": "record_value", "primary.key.fields": "id", "delete.enabled": "false"});
    let (worker, shop, copy) = picky_copy(LogKind::Embedded, json!({}), by_value).await;
    shop.execute("insert into items values (1, -1), (2, 2), (3, -3)").await;
    wait_for_letters(&worker, "copy", 2).await;
    wait_until_passed(&worker, 4).await;
    copy.execute(
        "alter table items drop constraint picky;
         create function hang_up() returns trigger language plpgsql as
            'begin perform pg_terminate_backend(pg_backend_pid()); perform pg_sleep(1); return new; end';
         create trigger hang_up before insert on items for each row execute function hang_up()",
    )
    .await;
    let receipts = replay(&worker, "copy", json!({"all": true})).await;
    assert_mentions(&receipts["0-0"].to_string(), &["held", "no key tells"]);
    assert_eq!(receipts["0-1"]["outcome"], "unsure");

    copy.execute("drop trigger hang_up on items").await;
    assert_mentions(&replay(&worker, "copy", json!({"letters": ["0-1"]})).await.to_string(), &["held", "broke off"]);
    worker.post("/connectors/copy/dead-letters/dismiss", json!({"letters": ["0-0"]})).await.expect(200);
    assert_eq!(outcomes(&replay(&worker, "copy", json!({"all": true, "force": true})).await), ["sent"]);
    assert_eq!(copy.lines(ITEMS).await, ["0 0", "2 2", "3 -3"]);
}

#[tokio::test]
async fn the_letter_of_a_key_change_does_not_bring_a_deleted_row_back() {
    let (worker, shop, copy) = picky_copy(LogKind::Embedded, json!({"tombstones.on.delete": "false"}), json!({})).await;
    copy.execute("create table parts (item int references items); insert into parts values (0)").await;
    shop.execute("update items set id = 1").await;
    wait_for_letters(&worker, "copy", 1).await;
    shop.execute("delete from items").await;
    wait_until_passed(&worker, 4).await;
    copy.execute("drop table parts").await;
    assert_eq!(outcomes(&replay(&worker, "copy", json!({"all": true})).await), ["held"]);
    assert_eq!(copy.lines(ITEMS).await, ["0 0"]);
}

/// This sink has no offsets of its own, so its group tells what it has been given.
#[tokio::test]
async fn a_letter_does_not_replace_a_newer_document() {
    let (shop, db) = tokio::join!(Shop::open(LogKind::Embedded, 0), MongoDatabase::new());
    db.run_command(doc! {"create": "copy", "validator": {"name": {"$ne": "bad"}}}).await.unwrap();
    shop.publish(shop.names(2), json!({})).await;
    let lenient = json!({"contracts": shop.id(2), "collection": "copy", "errors.tolerance": "all"});
    shop.worker.create("copy", db.sink_config(lenient)).await;
    shop.db.execute("insert into customers values (1, 'bad'), (2, 'bad')").await;
    wait_for_letters(&shop.worker, "copy", 2).await;
    shop.db.execute("update customers set full_name = 'good' where id = 2").await;
    wait_until_passed(&shop.worker, 3).await;
    db.run_command(doc! {"collMod": "copy", "validator": {}}).await.unwrap();
    assert_eq!(outcomes(&replay(&shop.worker, "copy", json!({"all": true})).await), ["held", "sent"]);
    for (id, name) in [(1, "bad"), (2, "good")] {
        assert_eq!(db.documents("copy").count_documents(doc! {"id": id, "name": name}).await.unwrap(), 1);
    }
}

/// A role that may not see rows can read it.
#[tokio::test]
async fn the_status_of_a_sink_shows_a_refused_rows_key_and_not_the_row() {
    let (worker, shop, _copy) = picky_copy(LogKind::Embedded, json!({}), json!({"errors.tolerance": "none"})).await;
    shop.execute("insert into items values (1, -7654321)").await;
    let trace = worker.wait_for_failure("copy").await;
    assert_mentions(&trace, &["id=1", "picky"]);
    assert!(!format!("{trace}{}", worker.log()).contains("7654321"), "{trace}");
}

#[tokio::test]
async fn the_commands_list_send_and_dismiss_letters() {
    let (worker, shop, copy) = picky_copy(LogKind::Embedded, json!({}), json!({})).await;
    let run =
        async |words: &str| worker.cli(&Vec::from_iter(["dead-letters"].into_iter().chain(words.split(' ')))).await;
    assert_eq!(run("list").await.success(), "No dead letters.\n");
    shop.execute("insert into items values (1, -1), (2, -2), (3, -3)").await;
    wait_for_letters(&worker, "copy", 3).await;
    shop.execute("update items set stock = 20 where id = 2").await;
    wait_until_passed(&worker, 5).await;
    assert_eq!(run("list").await.success(), "CONNECTOR  OPEN  TOPIC\ncopy       3     copy.dead-letters\n");
    assert_mentions(&run("list copy").await.success(), &["0-0 waiting", "offset 1", r#"key: {"id":1}"#, "picky"]);

    let refused = run("replay copy 0-0").await;
    assert_eq!(refused.status.code(), Some(1));
    assert_mentions(&refused.stdout, &["0-0 failed", "picky"]);
    copy.execute("alter table items drop constraint picky").await;
    assert_eq!(run("dismiss copy 0-2").await.success(), "1 dismissed.\n");
    let partly = run("replay copy --all").await;
    assert_eq!(partly.status.code(), Some(1));
    assert_mentions(&partly.stdout, &["0-1 held: the sink has since had a newer", "1 held, 1 sent", "--force"]);
    assert_eq!(copy.lines(ITEMS).await, ["0 0", "1 -1", "2 20"]);
    assert_eq!(run("replay copy 0-1 --force --json").await.json_lines()[0]["letters"]["0-1"]["outcome"], "sent");
    assert_eq!(copy.lines(ITEMS).await, ["0 0", "1 -1", "2 -2"]);

    assert_eq!(run("replay copy --all").await.success(), "No letter was open.\n");
    assert_eq!(run("list copy").await.success(), "No open dead letters.\n");
    let settled = run("list copy --settled --json").await.json_lines();
    assert_eq!(Vec::from_iter(settled.iter().map(|letter| &letter["state"])), ["sent", "sent", "dismissed"]);
    assert_mentions(&run("replay copy 17").await.stderr, &["as in 0-17"]);
    assert_mentions(&run("list cpy").await.stderr, &["cpy", "not found"]);
}

#[tokio::test]
async fn sending_all_of_a_sources_letters_backfills_once_however_many_they_are() {
    let shop = Shop::open(LogKind::Embedded, 0).await;
    shop.publish(amend(shop.names(2), json!({"on_misfit": "dead-letter"})), json!({})).await;
    shop.db.execute("insert into customers (id) select generate_series(1, 1100)").await;
    let listed = async || shop.worker.cli(&["dead-letters", "list", SOURCE, "--json"]).await.json_lines();
    let from = async |id: &str| Some(listed().await).is_some_and(|all| all.len() == 1100 && all[0]["id"] == id);
    shop.worker.eventually("every letter", async || from("0-0").await).await;
    let route = format!("/connectors/{SOURCE}/dead-letters/replay");
    let reply = shop.worker.post(&route, json!({"all": true})).await.expect(200);
    assert_eq!((reply["notes"].as_array().unwrap().len(), &reply["next"]), (1, &Value::Null));
    shop.worker.eventually("a new letter for each row", async || from("0-1100").await).await;
    let said = shop.worker.cli(&["dead-letters", "dismiss", SOURCE, "--all"]).await.success();
    assert_eq!(said, "1100 dismissed.\n");
}

#[tokio::test]
async fn a_misfit_is_read_again_from_its_table_or_its_topic() {
    let shop = Shop::open(LogKind::Embedded, 0).await;
    let lenient = |version| amend(version, json!({"on_misfit": "dead-letter", "backfill": false}));
    let mended = || steps(json!([{"set": {"name": "has(row.full_name) ? row.full_name : '?'"}}]));
    let layer = |email: &str| {
        let chains = steps(json!([{"set": {"email": email}}]));
        amend(
            lenient(shop.derived(4, 3, &[field("email", "string")], chains)),
            json!({"materialize": false, "backfill": null}),
        )
    };
    shop.put(shop.version(3, &[optional("email", "string")], json!({}))).await;
    shop.put(lenient(amend(shop.names(5), json!({"kind": "events", "backfill": null})))).await;
    shop.put(layer("row.email")).await;
    shop.publish(lenient(shop.names(2)), json!({})).await;
    let target = shop.sink("mailer", 4).await;
    shop.db.execute("insert into customers values (1, null, null), (2, 'b', 'b@example.com')").await;

    wait_for_letters(&shop.worker, "mailer", 1).await;
    shop.wait_for_table(&target, 4, "id, email", &["2 b@example.com"]).await;
    assert_eq!(outcomes(&replay(&shop.worker, "mailer", json!({"all": true})).await), ["failed"]);
    shop.put(layer("has(row.email) ? row.email : 'none'")).await;
    assert_eq!(outcomes(&replay(&shop.worker, "mailer", json!({"all": true})).await), ["sent"]);
    shop.wait_for_table(&target, 4, "id, email", &["1 none", "2 b@example.com"]).await;

    wait_for_letters(&shop.worker, SOURCE, 2).await;
    shop.put(lenient(amend(shop.names(2), mended()))).await;
    assert_eq!(outcomes(&replay(&shop.worker, SOURCE, json!({"all": true})).await), ["failed", "sent"]);
    shop.wait_until_equal(2, "select id, coalesce(full_name, '?') as name from customers").await;
    let left = wait_for_letters(&shop.worker, SOURCE, 1).await;
    assert_mentions(left[0]["obstacle"].as_str().unwrap(), &["would repeat every event"]);
    assert_eq!(shop.records(5).await.len(), 1);
}
