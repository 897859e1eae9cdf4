//! `lockgate check` and `lockgate contract diff`, against a worker and a registry.

mod databases;
mod git;

use std::fs;
use std::path::Path;

use lockgate_tests::{LogKind, Output, Worker, amend, lockgate, on_both_logs, run, scratch_folder};
use serde_json::{Value, json};

use super::shop::*;

fn write(folder: &Path, name: &str, text: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

async fn check_in(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = lockgate();
    command.current_dir(folder).env_remove("GITHUB_ACTIONS").arg("check").args(arguments);
    // No repository that holds the test's folder counts.
    command.env("GIT_CEILING_DIRECTORIES", scratch_folder().path().parent().unwrap());
    run(command).await
}

/// All that it printed, given that it ended with `code`.
#[track_caller]
fn said(output: Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    output.stdout + &output.stderr
}

#[track_caller]
fn findings(output: Output, code: i32) -> Value {
    serde_json::from_str::<Value>(&said(output, code)).unwrap()["findings"].take()
}

on_both_logs!(a_worker_gives_the_verdicts_that_apply_acts_on);

async fn a_worker_gives_the_verdicts_that_apply_acts_on(log: LogKind) {
    let shop = Shop::open(log, 1).await;
    shop.publish(shop.names(2), json!({})).await;
    let check = async |definition: &Value, code| {
        shop.worker.write_file("project/customers.json", &format!("{definition:#}"));
        findings(shop.worker.cli(&["check", "project", "--json"]).await, code)[0].take()
    };
    assert_eq!(check(&shop.names(2), 0).await["verdict"], "unchanged");
    assert_eq!(check(&shop.names(3), 0).await["verdict"], "new");
    let renaming = || steps(json!([{"rename": {"full_name": "name"}}]));
    let wider = check(&shop.version(2, &[field("name", "string"), optional("email", "string")], renaming()), 0).await;
    assert_eq!((&wider["verdict"], &wider["backfill"]), (&json!("compatible"), &json!(true)));

    let breaking = shop.version(2, &[field("email", "string")], json!({}));
    let (found, conflict) = (check(&breaking, 1).await, shop.worker.put_contract(breaking).await.refusal(409));
    assert_eq!((&found["verdict"], &found["next_version"]), (&json!("breaking"), &json!(3)));
    let reasons = found["reasons"].as_array().unwrap();
    let told: Vec<_> = reasons.iter().map(|reason| json!([reason["path"], reason["breaks"]])).collect();
    assert_eq!(told, [json!(["email", "new readers"]), json!(["name", "old readers"])]);
    for reason in reasons {
        assert_mentions(&conflict, &[reason["cause"].as_str().unwrap(), reason["mend"].as_str().unwrap()]);
    }

    let unfit = check(&shop.version(3, &[field("phone", "string")], json!({})), 1).await;
    assert_eq!(unfit["verdict"], "refused");
    assert_mentions(unfit["reasons"][0]["cause"].as_str().unwrap(), &["phone"]);

    let with_example = |name| {
        amend(shop.names(2), json!({"examples": [{"row": {"id": 1, "full_name": "Ada"}, "expect": {"name": name}}]}))
    };
    assert_eq!(check(&with_example("Eve"), 1).await["reasons"][0]["example"], 1);
    assert_mentions(&shop.worker.put_contract(with_example("Eve")).await.refusal(400), &["example 1", "\"Eve\""]);
    let passing = check(&with_example("Ada"), 0).await;
    assert_eq!((&passing["backfill"], &passing["examples_passed"]), (&json!(false), &json!(1)));

    assert_eq!(shop.worker.put_contract(shop.names(2)).await.expect(200)["effect"], "unchanged");
    assert_eq!(shop.worker.get(&format!("/subjects/{}-value/versions", shop.topic(2))).await.expect(200), json!([1]));
    shop.worker.get(&format!("/contracts/{}/versions/3", shop.contract)).await.expect(404);
}

#[tokio::test]
async fn what_does_not_answer_is_not_breaking() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    let source = |changes| json!({"name": "shop", "config": shop.source_config(changes)}).to_string();
    let check = async |options: &[&str]| shop.worker.cli(&[&["check", "project"], options].concat()).await;
    shop.worker.write_file("project/customers.json", &shop.names(2).to_string());
    shop.worker.write_file("project/shop.json", &source(json!({})));
    assert_mentions(&said(check(&[]).await, 0), &["connector shop (project/shop.json): new"]);
    assert_eq!(shop.worker.get("/connectors").await.expect(200), json!([]));

    shop.worker.write_file("project/shop.json", &source(json!({"contracts": "nothing"})));
    assert_mentions(&said(check(&[]).await, 1), &["connector shop (project/shop.json): refused", "has not been put"]);
    shop.worker.write_file("project/shop.json", &source(json!({"database.dbname": "no_such_database"})));
    assert_mentions(&said(check(&[]).await, 2), &["no_such_database", "Could not check"]);
    assert_mentions(&said(check(&["--connector", "project/shop.json"]).await, 2), &["no_such_database"]);
    shop.worker.kill().await;
    assert_mentions(&said(check(&[]).await, 2), &["no worker answers"]);
    assert_eq!(findings(check(&["--registry", shop.worker.url(), "--json"]).await, 2)[0]["verdict"], "unchecked");
}

fn record(fields: &[Value]) -> Value {
    json!({"type": "record", "name": "Item", "fields": fields})
}

fn items(version: u32, fields: &[Value]) -> Value {
    json!({"name": "items", "version": version, "from": "shop.public.items", "key": ["id"], "schema": record(fields)})
}

#[tokio::test]
async fn a_registry_judges_schemas_as_a_worker_does() {
    let (worker, id) = (Worker::start(LogKind::Embedded).await, field("id", "long"));
    let write = |fields: &[Value]| {
        worker.write_file("project/orders-value.avsc", &record(fields).to_string());
        worker.write_file("project/items.json", &items(1, fields).to_string());
    };
    let expect = async |code, verdict: &str| {
        for options in [&[][..], &["--registry", worker.url()]] {
            let found = findings(worker.cli(&[&["check", "project", "--json"], options].concat()).await, code);
            assert_eq!([&found[0]["verdict"], &found[1]["verdict"]], [verdict; 2], "{options:?}: {found}");
        }
    };
    write(&[id.clone(), field("name", "string")]);
    expect(0, "new").await;
    worker.cli(&["apply", "project"]).await.success();
    expect(0, "unchanged").await;
    write(&[id.clone(), field("name", "string"), optional("note", "string")]);
    expect(0, "compatible").await;
    write(&[id, field("name", "int")]);
    expect(1, "breaking").await;

    let rekeyed = amend(items(1, &[field("id", "long"), field("name", "string")]), json!({"key": ["name"]}));
    worker.write_file("rekeyed.json", &rekeyed.to_string());
    let output = worker.cli(&["check", "rekeyed.json", "--registry", worker.url()]).await;
    assert_mentions(&said(output, 1), &["key: all readers break"]);
}

#[tokio::test]
async fn diff_shows_the_verdict_and_the_fields() {
    let worker = Worker::start(LogKind::Embedded).await;
    let home = json!({"name": "home", "type": {"type": "record", "name": "Home", "fields": [field("zip", "int")]}});
    let (id, name) = (field("id", "long"), field("name", "string"));
    let versions = [vec![id.clone(), name.clone()], vec![id.clone(), name, optional("note", "string")], vec![id, home]];
    for (fields, version) in versions.iter().zip(1..) {
        worker.write_file(&format!("project/{version}.json"), &items(version, fields).to_string());
    }
    let diff = async |arguments: &[&str]| worker.cli(&[&["contract", "diff"], arguments].concat()).await;
    let from_files = diff(&["items@1", "items@3", "--files", "project"]).await.success();
    assert_mentions(&from_files, &["items@1 to items@3: breaking", "name: old readers", "home: new readers"]);
    assert!(from_files.ends_with("Fields:\n  - name: string\n  + home: record Home\n"), "{from_files}");
    worker.cli(&["apply", "project"]).await.success();
    assert_eq!(diff(&["items@1", "items@3"]).await.success(), from_files);
    let compatible = diff(&["items@1", "items@2", "--json"]).await.json_lines().remove(0);
    assert_eq!(compatible["verdict"], "compatible");
    assert_eq!(compatible["fields"], json!([{"path": "note", "old": null, "new": "null or string, default null"}]));
    assert_mentions(&said(diff(&["items@1", "items@4"]).await, 1), &["items@4 not found"]);
    assert_mentions(&said(diff(&["items", "items@2"]).await, 1), &["names no version"]);
}
