//! Holds a worker's replies to its own OpenAPI description, so that every test tests that too.

use boon::{Compiler, SchemaIndex, Schemas};
use reqwest::Method;
use serde_json::Value;

use crate::Reply;

const URL: &str = "urn:lockgate:openapi";

pub struct Description {
    schemas: Schemas,
    responses: Vec<Response>,
}

struct Response {
    method: String,
    path: String,
    /// A number, or `default`.
    status: String,
    body: Body,
}

enum Body {
    Empty,
    Json(SchemaIndex),
    Other,
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn fits(template: &str, path: &str) -> bool {
    let (wanted, given) = (template.split('/'), path.split('/'));
    wanted.clone().count() == given.clone().count()
        && wanted.zip(given).all(|(wanted, given)| wanted == given || (wanted.starts_with('{') && !given.is_empty()))
}

impl Description {
    pub fn new(document: &Value) -> Self {
        let (mut compiler, mut schemas, mut responses) = (Compiler::new(), Schemas::new(), Vec::new());
        compiler.add_resource(URL, document.clone()).expect("a URL");
        for (path, item) in members(&document["paths"]) {
            let escaped = path.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
            for (method, operation) in members(item) {
                for (status, response) in members(&operation["responses"]) {
                    let place = format!("{URL}#/paths/{escaped}/{method}/responses/{status}/content/application~1json");
                    let body = match response.get("content").map(|content| content.get("application/json")) {
                        None => Body::Empty,
                        Some(None) => Body::Other,
                        Some(Some(_)) => {
                            let schema = compiler.compile(&format!("{place}/schema"), &mut schemas);
                            Body::Json(schema.unwrap_or_else(|error| panic!("{method} {path}: {error:#}")))
                        }
                    };
                    responses.push(Response {
                        method: method.clone(),
                        path: path.clone(),
                        status: status.clone(),
                        body,
                    });
                }
            }
        }
        Self { schemas, responses }
    }

    /// A route that is not described passes.
    pub fn check(&self, method: &Method, target: &str, reply: &Reply) -> Result<(), String> {
        let path = target.split('?').next().unwrap_or_default();
        let is_of_route = |it: &&Response| it.method.eq_ignore_ascii_case(method.as_str()) && fits(&it.path, path);
        let described: Vec<&Response> = self.responses.iter().filter(is_of_route).collect();
        let with_status = |status: &str| described.iter().find(|response| response.status == status);
        let response =
            with_status(&reply.status.to_string()).or(with_status("default").filter(|_| reply.status >= 400));
        match response.map(|response| &response.body) {
            None if described.is_empty() => Ok(()),
            None => Err("the status is not described".to_owned()),
            Some(Body::Empty) if !reply.body.is_null() => Err("it should have no body".to_owned()),
            Some(Body::Empty | Body::Other) => Ok(()),
            Some(Body::Json(schema)) => {
                self.schemas.validate(&reply.body, *schema).map_err(|error| format!("{error:#}"))
            }
        }
    }
}
