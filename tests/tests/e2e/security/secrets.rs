use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockgate_tests::{Database, PASSWORD, Worker, amend};
use serde_json::{Value, json};

use super::{ENV, assert_has, assert_lacks, start};
use crate::rest::shop;

const SECRET: &str = "Zq7left/Zq7right@Zq7end";

async fn with_secret() -> Worker {
    let properties = [
        ("config.providers", "env"),
        ("config.providers.env.class", ENV),
        ("config.providers.env.param.allowlist.pattern", "DB_PASS"),
    ];
    start(&properties, &[("DB_PASS", SECRET), ("LOCKGATE_LOG", "trace")]).await
}

#[tokio::test]
async fn a_malformed_uri_shows_only_its_placeholder() {
    let worker = with_secret().await;
    for (class, option, uri) in [
        ("MongoSink", "connection.uri", "mongodb://app:${env:DB_PASS}@127.0.0.1:port/"),
        ("MongoSink", "connection.uri", "mongodb://app:${env:DB_PASS}:port"),
        ("MongoSink", "connection.uri", "mongodb://127.0.0.1:port/?${env:DB_PASS}:port"),
        ("MongoDb", "mongodb.connection.string", "${env:DB_PASS}://127.0.0.1:port"),
        ("JdbcSink", "connection.url", "jdbc:postgresql://127.0.0.1:${env:DB_PASS}/shop"),
        ("JdbcSink", "value.converter.schema.registry.url", "http://app:${env:DB_PASS}@127.0.0.1:port"),
    ] {
        let config = json!({"name": "bad", "connector.class": class, "topics": "items", option: uri});
        let refusal = worker.put_connector("bad", config.clone()).await.refusal(400);
        assert_has(&refusal, option);
        let validation = worker.put(&format!("/connector-plugins/{class}/config/validate"), config.clone()).await;
        let check = worker.post("/check", json!({"connectors": [config]})).await;
        assert_lacks(
            &format!("{refusal}{}{}{}", validation.expect(200), check.expect(200), worker.log()).to_lowercase(),
            "zq7",
        );
    }
}

#[tokio::test]
async fn what_a_server_repeats_stays_out_of_status_dead_letters_and_the_most_verbose_log() {
    let (shop, copy, worker) = (shop().await, Database::new().await, with_secret().await);
    copy.execute(&format!(
        "create table items (id int primary key, name text);
         create function refuse() returns trigger language plpgsql as $$ begin
             raise notice 'the row is %', new;
             raise exception 'got {SECRET}, Zq7left%%2fZq7right%%40Zq7end and {PASSWORD}';
         end $$;
         create trigger refuse before insert on items for each row execute function refuse()"
    ))
    .await;
    worker.create("source", shop.source_config(json!({}))).await;
    let sink = copy.sink_config(json!({"topics": shop.topic("items"), "connection.password": "${env:DB_PASS}"}));
    worker.create("sink", sink.clone()).await;
    let scrubbed = "got ${env:DB_PASS}, ${env:DB_PASS} and ********";
    assert_has(&worker.wait_for_failure("sink").await, scrubbed);
    let tasks = worker.get("/connectors/sink/tasks").await.expect(200);
    assert_eq!(tasks[0]["config"]["connection.password"], "${env:DB_PASS}");

    worker.put_connector("sink", amend(sink, json!({"errors.tolerance": "all"}))).await.expect(200);
    worker.wait_for_task("sink", "RUNNING").await;
    let letters = worker.wait_for_records("sink.dead-letters", 1).await;
    assert_has(&letters[0]["headers"].to_string(), scrubbed);
    assert_has(&worker.log(), scrubbed);
    for hidden in ["Zq7", PASSWORD, "anchor"] {
        assert_lacks(&format!("{}{}", letters[0]["headers"], worker.log()), hidden);
    }
}

#[tokio::test]
async fn a_config_that_is_put_back_restarts_nothing_and_a_stray_mask_is_refused() {
    let (shop, mut worker) = (shop().await, start(&[], &[]).await);
    let config = shop.source_config(json!({"name": "shop"}));
    worker.create("shop", config.clone()).await;
    worker.wait_for_records(&shop.topic("items"), 1).await;
    let sender = format!("select active_pid from pg_replication_slots where slot_name = '{}' and active", shop.name());
    let before = worker.eventually("the stream", async || shop.lines(&sender).await.pop()).await;
    let shown = worker.get("/connectors/shop/config").await.expect(200);
    assert_eq!(shown["database.password"], "********");
    for again in [&shown, &config] {
        worker.put_connector("shop", again.clone()).await.expect(200);
        assert_eq!(worker.post("/apply", json!({"connectors": [again]})).await.expect(200)[0]["effect"], "unchanged");
    }
    let validation = worker.put("/connector-plugins/Postgres/config/validate", shown.clone()).await.expect(200);
    assert_eq!(validation["error_count"], 0);
    shop.execute("insert into items values (2, 'buoy')").await;
    worker.wait_for_records(&shop.topic("items"), 2).await;
    assert_eq!(shop.value(&sender).await, before);

    let copied = worker.put_connector("copy", amend(shown.clone(), json!({"name": Value::Null}))).await;
    assert_has(&copied.refusal(400), "database.password: holds ********");
    worker.put_connector("shop", amend(shown, json!({"database.hostname": "localhost"}))).await.expect(200);
    assert_has(&worker.log(), "shop is given another database.hostname, and keeps its stored database.password");

    worker.kill().await;
    let data = worker.folder().join("data");
    let mode = |name: &str| fs::metadata(data.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "log.sqlite", "log.sqlite-wal"].map(mode), [0o700, 0o600, 0o600]);
    fs::set_permissions(data.join("log.sqlite"), fs::Permissions::from_mode(0o644)).unwrap();
    worker.restart().await;
    assert_eq!(mode("log.sqlite"), 0o600);
}
