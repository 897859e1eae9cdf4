//! `init`, and the commands that look after connectors.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockgate_tests::{
    Database, LogKind, MongoDatabase, PASSWORD, Postgres, PostgresOptions, Process, Worker, eventually, lockgate,
    repository, run, validator,
};
use mongodb::bson::doc;
use serde_json::{Value, json};

use crate::contracts::shop::{SOURCE, Shop, assert_mentions};

fn address_of(db: &Database) -> String {
    format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/{}", db.server().port(), db.name())
}

#[tokio::test]
async fn init_writes_files_that_stream_a_postgres_database() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), Database::new());
    db.execute(
        "create table items (id int primary key, name text); insert into items values (1, 'a');
         create schema sales; create table sales.items (id int primary key, \"Password\" text);
         create table paid (id int primary key) partition by range (id);
         create table paid_1 partition of paid default; insert into paid values (7);
         create table scratch (note text)",
    )
    .await;
    let said = worker.cli(&["init", &address_of(&db), "--out", "shop"]).await.success();
    assert_mentions(&said, &["items, paid, sales.items", "Left out public.scratch", "lockgate apply --wait shop"]);
    assert_mentions(&said, &["must stay private, such as sales.items.Password."]);
    assert!(!said.contains(PASSWORD), "{said}");
    let source = worker.folder().join("shop/source.json");
    assert_eq!(fs::metadata(source).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(db.count("pg_publication").await, 0);

    worker.cli(&["apply", "--wait", "shop"]).await.success();
    assert_eq!(worker.tail("items.v1").await[0]["value"], json!({"id": 1, "name": "a"}));
    assert_eq!(worker.tail("paid.v1").await[0]["value"], json!({"id": 7}));
    db.execute("delete from scratch; insert into sales.items values (2)").await;
    worker.wait_for_records("sales.items.v1", 1).await;

    assert_mentions(&worker.cli(&["init", &address_of(&db), "--out", "shop"]).await.stderr, &["not empty", "--out"]);
    assert_mentions(&worker.cli(&["init", &address_of(&db), "--tables", "itms"]).await.stderr, &["did you mean items"]);
    let said = worker.cli(&["delete", db.name()]).await.success();
    assert_mentions(&said, &["deleted", &format!("lockgate_{}", db.name()), "pg_drop_replication_slot"]);
}

#[tokio::test]
async fn a_renamed_column_is_mended_as_the_messages_say() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), Database::new());
    db.execute("create table users (id int primary key, email text); create table old_users (id int primary key)")
        .await;
    worker.cli(&["init", &address_of(&db), "--name", "shop"]).await.success();
    worker.cli(&["apply", "shop"]).await.success();
    worker.cli(&["contract", "draft", "public.users", "--version", "2", "--out", "shop/contracts"]).await.success();
    assert_mentions(&worker.cli(&["apply", "--wait", "shop"]).await.success(), &["Nothing is left to fill"]);
    db.execute("alter table users rename email to email_address; insert into users values (1, 'a')").await;
    let trace = worker.wait_for_failure("shop").await;
    assert_mentions(&trace, &["contract users@1 does not fit", "users@2 does not fit the table either"]);

    let status = worker.cli(&["status"]).await.stdout;
    let states = status.lines().filter(|line| line.contains(".v")).filter_map(|line| line.split_whitespace().nth(2));
    assert_eq!(Vec::from_iter(states), ["stalled", "failed", "failed"]);
    for command in ["check", "apply"] {
        assert_eq!(worker.cli(&[command, "shop"]).await.success().matches("it has stopped shop").count(), 2);
    }
    let waited = worker.cli(&["apply", "--wait", "shop"]).await.stderr;
    assert_mentions(&waited, &["old_users@1 is stalled, since shop has stopped"]);

    let line = trace.split('`').find(|part| part.starts_with("chains:")).unwrap();
    for file in [1, 2].map(|version| worker.folder().join(format!("shop/contracts/users.v{version}.yaml"))) {
        fs::write(&file, fs::read_to_string(&file).unwrap() + line).unwrap();
    }
    worker.cli(&["apply", "--wait", "shop"]).await.success();
    assert_eq!(worker.wait_for_records("users.v2", 1).await[0]["value"], json!({"id": 1, "email": "a"}));
}

#[tokio::test]
async fn init_names_what_the_server_lacks_and_writes_nothing() {
    let server = Postgres::start(PostgresOptions { settings: &[("wal_level", "replica")], ..Default::default() }).await;
    let (db, folder) = (server.database().await, lockgate_tests::scratch_folder());
    db.execute("create table items (id int primary key)").await;
    let mut command = lockgate();
    command.current_dir(folder.path()).env("PGPASSWORD", PASSWORD);
    command.args(["init", &address_of(&db).replace(&format!(":{PASSWORD}@"), "@")]);
    assert_mentions(&run(command).await.stderr, &["nothing was written", "wal_level"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn init_writes_files_that_stream_a_mongodb_database() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new());
    db.documents("orders").insert_one(doc! {"_id": 1, "total": 2.5}).await.unwrap();
    let uri = db.debezium_config(json!({}))["mongodb.connection.string"].as_str().unwrap().to_owned();
    let (hosts, options) = uri.split_once("/?").unwrap_or((uri.trim_end_matches('/'), ""));
    let address = format!("{hosts}/{}?{options}", db.name());
    worker.cli(&["init", address.trim_end_matches('?'), "--name", "shop"]).await.success();
    worker.cli(&["apply", "--wait", "shop"]).await.success();
    assert_eq!(worker.tail("orders.v1").await[0]["value"]["total"], 2.5);
}

#[tokio::test]
async fn connectors_are_steered_and_watched() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let worker = &shop.worker;
    shop.publish(shop.names(2), json!({})).await;
    let (mut command, shown) = (lockgate(), worker.folder().join("watched"));
    command.env_remove("NO_COLOR").args(["status", "--watch", "--url", worker.url()]);
    let _watching = Process::spawn("status", command, &shown, libc::SIGKILL);

    assert_mentions(&worker.cli(&["pause", SOURCE, "sauce"]).await.stderr, &["sauce", "not found"]);
    assert_eq!(worker.status(SOURCE).await["connector"]["state"], "RUNNING");
    for (verb, state) in [("stop", "STOPPED"), ("pause", "PAUSED"), ("resume", "RUNNING"), ("restart", "RUNNING")] {
        worker.cli(&[verb, SOURCE]).await.success();
        assert_eq!(worker.status(SOURCE).await["connector"]["state"], state);
    }
    shop.db.execute("insert into customers (full_name) values (null)").await;
    let has_failed = async || fs::read_to_string(&shown).ok().filter(|text| text.contains("source stopped:"));
    let watched = eventually("the failure to be shown", has_failed).await;
    assert_mentions(&watched, &["A SECOND", "LAG", "FAILED"]);
    assert!(!watched.contains('\x1b'), "a pipe gets no colour");
    let deleted = worker.cli(&["delete", SOURCE, "--json"]).await.json_lines();
    assert_eq!(deleted[0]["effect"], "deleted");
    assert_eq!(worker.get("/connectors").await.expect(200), Value::Array(Vec::new()));
}

#[tokio::test]
async fn apply_points_at_the_line() {
    let worker = Worker::start(LogKind::Embedded).await;
    let class = "io.debezium.connector.postgresql.PostgresConnector";
    let contract = "name: a\nversion: 1\nfrom: s.public.a\nkey: [id]\nschema: {type: record, name: A, fields: [{name: id, type: int}]}\n";
    let files = [
        (
            "a.json",
            format!(
                "\u{feff}{{\"name\": \"a\", \"config\": {{\r\n\t\"connector.class\": \"{class}\",\r\n\t\"database.port\": \"x\"}}}}"
            ),
            3,
        ),
        ("b.properties", format!("name=b\n\nconnector.class={class}\n database.port = x\n"), 4),
        ("c.yaml", format!("{contract}---\nname: c\nconfig:\n  connector.class: {class}\n  database.port: x\n"), 10),
        ("d.yaml", format!("{contract}on_misfit: shrug\n---\nname: d\nconfig: {{connector.class: {class}}}\n"), 6),
    ];
    for (name, text, line) in files {
        worker.write_file(name, &text);
        assert_mentions(&worker.cli(&["apply", name]).await.stderr, &[&format!("{name}:{line}")]);
    }
}

#[tokio::test]
async fn bash_completes_commands() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(lockgate contract cu); COMP_CWORD=2
        _lockgate lockgate cu contract; echo "${COMPREPLY[@]}""#;
    let mut bash = std::process::Command::new("bash");
    bash.args(["-c", script]).arg(lockgate_tests::lockgate_binary());
    assert_eq!(run(bash).await.success(), "cutover\n");
}

#[tokio::test]
async fn the_schema_for_editors_takes_the_examples_and_marks_a_typo() {
    let worker = Worker::start(LogKind::Embedded).await;
    let schema = worker.write_file("contract.schema.json", &worker.cli(&["contract", "schema"]).await.success());
    let check = async |files: Vec<std::path::PathBuf>| {
        let mut command = validator("check-jsonschema");
        command.arg("--schemafile").arg(&schema).args(files);
        run(command).await
    };
    let example = |name| repository().join(format!("examples/{name}.yaml"));
    let names = ["postgres/contracts/customers.v2", "mongodb/contracts/customers.v2", "mongodb/contracts/customers.v3"];
    check(names.map(example).to_vec()).await.success();
    let mistyped = fs::read_to_string(example(names[0])).unwrap().replace("rename", "renam");
    assert_mentions(&check(vec![worker.write_file("typo.yaml", &mistyped)]).await.stdout, &["'renam' was unexpected"]);
}
