use lockgate_tests::{Reply, Worker, amend, eventually, python, run};
use reqwest::Method;
use serde_json::{Value, json};

use super::{assert_has, assert_lacks, cli, refusal_to_start, start};
use crate::rest::shop;

const USERS: [(&str, &str); 7] = [
    ("api.users.ada.role", "admin"),
    ("api.users.ada.password", "pw:of-ada"),
    ("api.users.ada.token", "admin-token"),
    ("api.users.grafana.role", "Read-Only"),
    ("api.users.grafana.token", "reader-token"),
    ("api.users.pipeline.role", "ci"),
    ("api.users.pipeline.token", "ci-token"),
];

async fn call(worker: &Worker, token: &str, route: &str, body: &Value) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let request = worker.request(method.parse().unwrap(), path).bearer_auth(token);
    Reply::of(if method == "GET" { request } else { request.json(body) }).await
}

#[tokio::test]
async fn each_role_may_do_its_own_work_and_no_other() {
    let (shop, worker) = (shop().await, start(&USERS, &[]).await);
    let source = shop.source_config(json!({"name": "shop"}));
    call(&worker, "admin-token", "PUT /connectors/shop/config", &source).await.expect(201);
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    let (submission, none) = (json!({"schema": schema.to_string()}), json!({}));
    let (contracts, connectors) = (json!({"contracts": [contract]}), json!({"connectors": [source]}));
    let tail = format!("GET /topics/{}/records?to_end", shop.topic("items"));

    for (route, body, reader_may, ci_may) in [
        ("POST /subjects/item/versions", &submission, false, true),
        ("POST /contracts/items/versions/1/check", &contract, false, true),
        ("PUT /contracts/items/versions/1", &contract, false, true),
        ("POST /check", &contracts, false, true),
        ("POST /apply", &contracts, false, true),
        ("GET /", &none, true, true),
        ("GET /contracts/items/", &none, true, true),
        ("GET /schemas/ids/1", &none, true, true),
        ("POST /subjects/item", &submission, true, true),
        ("POST /compatibility/subjects/item/versions/latest", &submission, true, true),
        ("GET /connectors?expand=status&expand=info", &none, true, false),
        ("GET /connectors/shop/config", &none, true, false),
        ("GET /admin/loggers", &none, true, false),
        ("GET /session", &none, true, true),
        ("GET /contracts/items/comparison?old=1&new=1", &none, true, true),
        ("GET /overview", &none, true, false),
        ("GET /dead-letters", &none, true, false),
        ("GET /connectors/shop/dead-letters", &none, false, false),
        ("POST /connectors/shop/dead-letters/replay", &none, false, false),
        ("GET /topics/items.v1/latest", &none, false, false),
        ("POST /contracts/items/preview", &none, false, false),
        ("POST /check", &connectors, false, false),
        ("POST /apply", &connectors, false, false),
        ("PUT /connector-plugins/Postgres/config/validate", &source, false, false),
        ("PUT /connectors/shop/config", &source, false, false),
        ("PUT /connectors/shop/stop", &none, false, false),
        ("DELETE /connectors/shop", &none, false, false),
        (tail.as_str(), &none, false, false),
        ("POST /connectors/shop/draft", &json!({"from": "items"}), false, false),
        ("POST /contracts/items/versions/1/retire", &none, false, false),
        ("PUT /config/item", &json!({"compatibility": "NONE"}), false, false),
        ("DELETE /subjects/item", &none, false, false),
        ("PUT /admin/loggers/root", &json!({"level": "OFF"}), false, false),
        ("GET /connectors/shop/not-yet-a-route", &none, false, false),
    ] {
        for (token, may) in [("reader-token", reader_may), ("ci-token", ci_may)] {
            let Reply { status, body } = call(&worker, token, route, body).await;
            assert!(if may { status < 300 } else { status == 403 }, "{token}, {route}: {status} {body}");
        }
    }
    assert_has(&worker.log(), "PUT /contracts/items/versions/1: 201 Created user=\"pipeline\"");

    worker.write_file("items.json", &contract.to_string());
    cli(&worker, &[("LOCKGATE_TOKEN", "ci-token")], &["check", "items.json"]).await.success();
    cli(&worker, &[("LOCKGATE_TOKEN", "reader-token")], &["status"]).await.success();
    let refused = cli(&worker, &[("LOCKGATE_TOKEN", "reader-token")], &["apply", "items.json"]).await;
    assert_has(&refused.stderr, "The role read-only may not POST /apply");
}

#[tokio::test]
async fn a_password_goes_with_its_user_and_a_token_with_any() {
    let worker = start(&USERS, &[]).await;
    let get = || worker.request(Method::GET, "/connectors");
    let basic = |user: &str, password: &str| Reply::of(get().basic_auth(user, Some(password)));
    basic("ada", "pw:of-ada").await.expect(200);
    basic("anyone", "reader-token").await.expect(200);
    basic("ada", "ci-token").await.refusal(403);
    for (user, password) in [("grafana", "pw:of-ada"), ("grafana", ""), ("ada", "pw")] {
        basic(user, password).await.refusal(401);
    }
    Reply::of(get().bearer_auth("pw:of-ada")).await.refusal(401);
    cli(&worker, &[("LOCKGATE_USER_INFO", "ada:pw:of-ada")], &["status"]).await.success();

    let by_name = || get().bearer_auth("admin-token").header("host", "connect.example.com");
    Reply::of(by_name().header("origin", "https://connect.example.com")).await.expect(200);
    Reply::of(by_name().header("origin", "https://example.com")).await.refusal(403);
    Reply::of(by_name().header("origin", "null")).await.refusal(403);
    Reply::of(worker.request(Method::GET, "/health").header("host", "pod.example.com")).await.expect(200);

    let mut script = python();
    script.args(["tests/confluent/log_in.py", worker.url(), "pipeline:ci-token", "grafana:reader-token"]);
    run(script).await.success();
}

#[tokio::test]
async fn a_user_that_is_not_whole_keeps_the_worker_from_starting() {
    let said = refusal_to_start(
        "api.token=shared-1\napi.users.a.role=ci\napi.users.a.token=shared-1\n\
         api.users.b.role=root\napi.users.b.password=hidden-2\napi.users.c.role=admin\napi.users.c.pasword=hidden-3",
    )
    .await;
    for wanted in ["a: shares a token", "b.role: must be admin, read-only, ci", "c: needs a .password", "c.pasword"] {
        assert_has(&said, wanted);
    }
    ["shared-1", "hidden-"].iter().for_each(|secret| assert_lacks(&said, secret));
}

#[tokio::test]
async fn ci_can_neither_test_a_guess_nor_read_a_trace() {
    let (shop, worker) = (shop().await, start(&USERS, &[]).await);
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    let guessing = amend(contract.clone(), json!({"name": "wrong-token admin-token"}));
    let refusal = call(&worker, "ci-token", "PUT /contracts/items/versions/1", &guessing).await.refusal(400);
    assert_has(&refusal, "wrong-token admin-token");
    let guessing = json!({"contracts": [amend(contract.clone(), json!({"topic": "wrong-token admin-token"}))]});
    assert_lacks(&call(&worker, "ci-token", "POST /check", &guessing).await.body.to_string(), "********");

    call(&worker, "ci-token", "PUT /contracts/items/versions/1", &contract).await.expect(201);
    let source = shop.source_config(json!({"name": "shop", "contracts": "items"}));
    call(&worker, "admin-token", "PUT /connectors/shop/config", &source).await.expect(201);
    let status =
        async |token| call(&worker, token, "GET /contracts/items", &json!({})).await.body["versions"][0].clone();
    eventually("the snapshot", async || status("ci-token").await["state"] == "active").await;
    shop.execute("alter table items alter id type text; insert into items (id) values ('x')").await;
    eventually("the failure", async || status("ci-token").await["state"] == "failed").await;
    assert_eq!(status("ci-token").await["error"], "its publisher, shop, has failed");
    assert_has(status("reader-token").await["error"].as_str().unwrap(), "items@1");
}
