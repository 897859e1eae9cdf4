//! `/openapi.json`. The harness also holds every reply that a test gets to it.

use lockgate_tests::{Description, LogKind, Reply, Worker, run, validator};
use reqwest::Method;
use serde_json::{Value, json};

use crate::security::start;

fn operations(document: &Value) -> Vec<(Method, &str, &Value)> {
    let items = document["paths"].as_object().unwrap().iter();
    let methods = items.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |method| (path, method)));
    methods.map(|(path, (method, it))| (method.to_uppercase().parse().unwrap(), path.as_str(), it)).collect()
}

#[tokio::test]
async fn it_is_valid_and_the_check_of_replies_can_fail() {
    let worker = Worker::start(LogKind::Embedded).await;
    let document = worker.get("/openapi.json").await.expect(200);
    let mut command = validator("openapi-spec-validator");
    command.arg(worker.write_file("openapi.json", &document.to_string()));
    run(command).await.success();
    for (method, path, operation) in operations(&document) {
        assert!(operation["summary"].is_string() && operation["tags"][0].is_string(), "{method} {path}: {operation}");
    }

    let description = Description::new(&document);
    let check = |status, body| description.check(&Method::GET, "/connectors/a/topics?b", &Reply { status, body });
    assert_eq!(check(200, json!({"a": {"topics": ["c"]}})), Ok(()));
    assert!(check(200, json!({"a": {"topics": [1]}})).is_err());
    assert!(check(202, json!({"a": {"topics": []}})).is_err());
    assert!(check(404, json!({"error_code": 404})).is_err());
}

#[tokio::test]
async fn every_operation_is_served_to_the_roles_that_it_names() {
    let users = [
        ("api.users.a.role", "admin"),
        ("api.users.a.token", "token-of-admin"),
        ("api.users.b.role", "read-only"),
        ("api.users.b.token", "token-of-read-only"),
        ("api.users.c.role", "ci"),
        ("api.users.c.token", "token-of-ci"),
    ];
    let worker = start(&users, &[]).await;
    let document = Reply::of(worker.request(Method::GET, "/openapi.json")).await.expect(200);
    let description = Description::new(&document);
    for (method, template, operation) in operations(&document) {
        let path = template.replace("{topic}", "_none").replace("{version}", "1").replace(['{', '}'], "");
        let security = operation["security"].as_array().unwrap();
        let request = || worker.request(method.clone(), &path).json(&json!({}));
        assert_eq!(Reply::of(request()).await.status == 401, !security.is_empty(), "{method} {path}");
        for role in ["read-only", "ci", "admin"] {
            let reply = Reply::of(request().bearer_auth(format!("token-of-{role}"))).await;
            let said = format!("{role}: {method} {path}: {reply:?}");
            assert_eq!(
                reply.status != 403,
                security.is_empty() || security.contains(&json!({"token": [role]})),
                "{said}"
            );
            assert!(reply.status != 405 && reply.status < 500 && !said.contains("There is no route"), "{said}");
            assert_eq!(description.check(&method, &path, &reply), Ok(()), "{said}");
        }
    }
}
