//! `lockgate check --against`, with no server.

use std::fs;
use std::path::Path;
use std::process::Command;

use lockgate_tests::{run, scratch_folder};
use serde_json::json;

use super::{assert_mentions, check_in, findings, said, write};

const CONTRACT: &str = "name: customers
version: 2
from: shop.public.customers
key: [id]
schema: ../types/customer.avsc
";
const CUSTOMER: &str = r#"{
	"type": "record", "name": "Customer",
	"fields": [
		{"name": "id", "type": "long"},
		{"name": "homes", "type": {"type": "array", "items": {"type": "record", "name": "Home", "fields": [
			{"name": "id", "type": "long"},
			{"name": "zip", "type": "int"}
		]}}},
		{"name": "owes", "type": "Money"}
	]
}"#;
const MONEY: &str = r#"{"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}"#;

async fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments);
    run(command).await.success()
}

async fn commit(folder: &Path) {
    git(folder, &["add", "."]).await;
    git(folder, &["commit", "-m", "A change"]).await;
}

/// With `api/` committed on `main`.
async fn start(folder: &Path) {
    write(folder, "api/contracts/customers.yaml", CONTRACT);
    write(folder, "api/types/customer.avsc", CUSTOMER);
    write(folder, "api/types/money.avsc", MONEY);
    git(folder, &["init", "-b", "main"]).await;
    commit(folder).await;
}

fn retyped() -> String {
    CUSTOMER.replace(r#""int""#, r#""string""#)
}

async fn verdicts(folder: &Path, paths: &[&str], code: i32) -> Vec<String> {
    let found = findings(check_in(folder, &[paths, &["--against", "main", "--json"]].concat()).await, code);
    let line =
        |one: &serde_json::Value| format!("{} {}", one["name"].as_str().unwrap(), one["verdict"].as_str().unwrap());
    found.as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn a_breaking_change_is_found_at_its_line_from_any_folder() {
    let scratch = scratch_folder();
    let top = scratch.path();
    start(top).await;
    assert_eq!(verdicts(top, &["api"], 0).await, ["money unchanged", "customers@2 unchanged"]);
    write(top, "api/types/customer.avsc", &retyped());
    let output = said(check_in(&top.join("api/contracts"), &["..", "--against", "main", "--github"]).await, 1);
    assert_mentions(
        &output,
        &[
            "homes[].zip: old readers cannot read new data: the type changed from int to string",
            "mend: keep int, and add a new field for string",
            "publish the change as version 3",
            "\n::error file=api/types/customer.avsc,line=7,title=contract customers@2%3A breaking::homes[].zip: ",
            "%0AMend: keep int",
        ],
    );
    write(top, "api/types/customer.avsc", CUSTOMER);
    write(top, "api/types/money.avsc", &MONEY.replace("long", "double"));
    assert_eq!(verdicts(top, &["api"], 1).await, ["money compatible", "customers@2 breaking"]);
    assert_eq!(verdicts(top, &["api/types/money.avsc", "--compatibility", "full"], 1).await, ["money breaking"]);
    assert_eq!(git(top, &["status", "--porcelain"]).await, " M api/types/money.avsc\n");

    write(top, "api/contracts/customers.yaml", &format!("{CONTRACT}backfill: false\n"));
    write(top, "staging/contracts/customers.yaml", CONTRACT);
    write(top, "staging/types/customer.avsc", &retyped());
    write(top, "staging/types/money.avsc", MONEY);
    assert_eq!(verdicts(top, &["staging"], 0).await, ["money new", "customers@2 new"]);
}

#[tokio::test]
async fn moving_renaming_or_deleting_a_file_hides_nothing() {
    let scratch = scratch_folder();
    let top = scratch.path();
    start(top).await;
    git(top, &["checkout", "-b", "change"]).await;
    fs::rename(top.join("api"), top.join("public")).unwrap();
    fs::rename(top.join("public/contracts/customers.yaml"), top.join("public/contracts/people.yml")).unwrap();
    assert_eq!(verdicts(top, &["public"], 0).await, ["money unchanged", "customers@2 unchanged"]);
    write(top, "public/types/customer.avsc", &retyped());
    commit(top).await;
    assert_eq!(verdicts(top, &["public"], 1).await, ["money unchanged", "customers@2 breaking"]);
    assert_eq!(verdicts(top, &["api"], 0).await, ["money removed", "customers@2 removed"]);

    write(top, "public/contracts/people.yml", &CONTRACT.replace("version: 2", "version: 3"));
    assert_eq!(verdicts(top, &["."], 0).await, ["money unchanged", "customers@3 new", "customers@2 removed"]);
    write(top, "public/contracts/people.yml", &CONTRACT.replace("version: 2", "version: 3\ntopic: customers.v2"));
    assert_mentions(&said(check_in(top, &[".", "--against", "main"]).await, 1), &["belongs to customers@2"]);

    fs::remove_dir_all(top.join("public")).unwrap();
    write(top, "cash.avsc", &MONEY.replace("long", "string"));
    assert_mentions(&said(check_in(top, &["cash.avsc", "--against", "main"]).await, 0), &[": new", "--subject money"]);
    assert_eq!(verdicts(top, &["cash.avsc", "--subject", "money"], 1).await, ["money breaking"]);
}

#[tokio::test]
async fn a_ref_is_only_ever_a_commits_name() {
    let scratch = scratch_folder();
    let (top, clone) = (&scratch.path().join("origin"), &scratch.path().join("clone"));
    start(top).await;
    for name in ["--output=written", "--all", "", "mian", "main:api", "main..main", "^main", "main\nmain"] {
        let output = said(check_in(top, &["api", &format!("--against={name}")]).await, 2);
        assert!(output.contains("is none") || output.contains("has no commit"), "{output}");
    }
    assert_eq!(git(top, &["status", "--porcelain"]).await, "");
    assert_mentions(&said(check_in(top, &["apii", "--against", "main"]).await, 2), &["apii does not exist"]);
    write(scratch.path(), "money.avsc", MONEY);
    assert_mentions(&said(check_in(top, &["../money.avsc", "--against", "main"]).await, 2), &["git repository"]);

    git(top, &["checkout", "-b", "change"]).await;
    write(top, "api/types/customer.avsc", &retyped());
    commit(top).await;
    git(scratch.path(), &["clone", "--depth=1", &format!("file://{}", top.display()), "clone"]).await;
    assert_mentions(&said(check_in(clone, &["api", "--against", "origin/main"]).await, 2), &["git fetch --depth=1"]);
    git(clone, &["fetch", "--depth=1", "origin", "main"]).await;
    assert_mentions(&said(check_in(clone, &["api", "--against", "FETCH_HEAD"]).await, 1), &["homes[].zip"]);
}

#[tokio::test]
async fn what_cannot_be_read_is_never_taken_for_new() {
    let scratch = scratch_folder();
    let (top, file) = (scratch.path(), "api/contracts/customers.yaml");
    start(top).await;
    for (broken, line, code_once_mended) in
        [("chains: [{steps: [{filter: '('}]}]\n", 6, 0), ("\nbackfil: true\n", 7, 2), ("topic: a: b\n", 6, 2)]
    {
        write(top, file, &format!("{CONTRACT}{broken}"));
        let found = findings(check_in(top, &["api", "--against", "main", "--json"]).await, 2);
        assert_eq!((&found[0]["file"], &found[0]["reasons"][0]["line"]), (&json!(file), &json!(line)), "{found}");
        commit(top).await;
        write(top, file, CONTRACT);
        said(check_in(top, &["api", "--against", "main"]).await, code_once_mended);
    }
    write(top, "api/contracts/twin.yaml", CONTRACT);
    assert_mentions(&said(check_in(top, &["api", "--against", "main"]).await, 2), &["customers@2 is given twice"]);
}

#[tokio::test]
async fn examples_and_derived_versions_need_no_server() {
    let scratch = scratch_folder();
    let (top, file) = (scratch.path(), "100%, b.yaml");
    let both = |chains: &str, expected: &str| {
        format!(
            r#"name: items
version: 2
from: shop.public.items
key: [id]
schema: {{type: record, name: Item, fields: [{{name: id, type: long}}, {{name: title, type: string}}]}}
chains: {chains}
---
name: items
version: 1
from: items@2
key: [id]
schema: {{type: record, name: Item, fields: [{{name: id, type: long}}, {{name: name, type: string}}]}}
chains: [{{steps: [{{rename: {{title: name}}}}]}}]
examples:
  - {{row: {{id: 1, title: A}}, expect: {{name: A}}}}
  - {{name: "odd\n::error::50%", row: {{id: 1, title: B}}, expect: {{name: {expected}}}}}
"#
        )
    };
    write(top, file, &both("null", "B"));
    start(top).await;
    assert_eq!(verdicts(top, &[file], 0).await, ["items@2 unchanged", "items@1 unchanged"]);
    write(top, file, &both("[{steps: [{set: {title: row.title.trim()}}]}]", "B"));
    let output = said(check_in(top, &[file, "--against", "main"]).await, 0);
    assert_eq!(output.matches("it will be backfilled").count(), 2, "{output}");

    write(top, file, &both("null", "C"));
    let output = said(check_in(top, &[file, "--against", "main", "--github"]).await, 1);
    let commands: Vec<_> = output.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    let expected = "::error file=100%25%2C b.yaml,line=16,title=contract items@1%3A refused::example 2 \
                    (odd%0A::error::50%25): field `name`: expected \"C\", but it is \"B\"";
    assert_eq!(commands, [expected]);
}
