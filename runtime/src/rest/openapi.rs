//! `/openapi.json`: what the handlers say of themselves, and what holds for all of them.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa_axum::router::OpenApiRouter;

use super::access::Role;
use super::forms::Refusal;
use super::permissions::{is_public, permits};
use crate::VERSION;

/// By a path's first segment.
const TAGS: [(&str, &[&str]); 5] = [
    ("Connectors", &["connectors", "connector-plugins", "dead-letters"]),
    ("Contracts", &["contracts", "apply", "check"]),
    ("Topics", &["topics", "consumers"]),
    ("Schema registry", &["subjects", "schemas", "compatibility", "config", "mode"]),
    ("Operations", &["", "admin", "cluster", "health", "metrics", "overview", "session"]),
];

pub fn described(routes: OpenApiRouter) -> Router {
    let (router, description) = routes.split_for_parts();
    let mut document = json!(description);
    document["info"] = json!({"title": "Lockgate", "version": VERSION, "license": {"name": env!("CARGO_PKG_LICENSE")}});
    document["components"]["schemas"]["Refusal"] = json!(Refusal::schema());
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}, "password": {"type": "http", "scheme": "basic"}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(operation, method, path);
        }
    }
    let text = bytes::Bytes::from(document.to_string());
    router.route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], text)))
}

fn complete(operation: &mut Value, method: &str, path: &str) {
    let segments = || path.split('/').skip(1);
    let words: Vec<&str> = [method].into_iter().chain(segments().map(|it| it.trim_matches(['{', '}']))).collect();
    operation["operationId"] = json!(words.join("_").replace('-', "_").trim_end_matches('_'));
    operation["tags"] = TAGS.iter().filter(|(_, firsts)| firsts.contains(&words[1])).map(|(tag, _)| *tag).collect();

    let in_path = segments().filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    operation["parameters"] =
        in_path.chain(operation["parameters"].as_array().into_iter().flatten().cloned()).collect();

    for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        response["description"] = json!(status.parse().ok().and_then(|status: StatusCode| status.canonical_reason()));
    }
    let refusal = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}});
    operation["responses"]["default"] = json!({"description": "A refusal", "content": refusal});

    let method = method.to_ascii_uppercase().parse().expect("OpenAPI knows only HTTP's methods");
    let roles = [Role::Admin, Role::ReadOnly, Role::Ci, Role::Messages];
    let roles = roles.into_iter().filter(|role| !is_public(path) && permits(*role, &method, path));
    operation["security"] = roles.flat_map(|role| [json!({"token": [role]}), json!({"password": [role]})]).collect();
}
