//! The script in the manual.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::{open, register, serve};

/// Whether it succeeded, from a registry that gives two versions at a time.
async fn import(versions: &[Json], new: &str) -> bool {
    let versions = versions.to_vec();
    let page = async move |Query(params): Query<HashMap<String, String>>| {
        let offset = params.get("offset").map_or(0, |offset| offset.parse().unwrap());
        axum::Json(versions.iter().skip(offset).take(2).cloned().collect::<Json>())
    };
    let old = serve(Router::new().route("/schemas", get(page))).await;
    let manual = include_str!("../../../../docs/registry.md");
    let script = manual.split_once("```bash\n").unwrap().1.split_once("```").unwrap().0;
    let run = Command::new("bash").args(["-c", script]).envs([("OLD", &*old), ("NEW", new)]).output();
    run.await.unwrap().status.success()
}

#[tokio::test]
async fn an_import_takes_every_page_and_gives_out_no_id_until_it_is_whole() {
    let registry = open(&Arc::default(), &[]).await;
    let new = serve(registry.routes(|_| None)).await;
    // The last is longer than a command's argument may be.
    let version = |id: usize| {
        let schema = json!({"type": "int", "doc": "x".repeat(id * 30_000)}).to_string();
        json!({"subject": format!("s/{id}"), "version": 1, "id": id, "schema": schema})
    };
    let mut versions: Vec<_> = (1..=5).map(version).collect();
    versions[3]["schemaType"] = "PROTOBUF".into();
    assert!(!import(&versions, &new).await);
    assert!(register(&registry, "new", "New").await.is_err());

    versions[3] = version(4);
    assert!(import(&versions, &new).await, "it needs curl and jq");
    for id in 1..=5 {
        assert_eq!(registry.history(&format!("s/{id}")).await.unwrap().len(), 1);
    }
    assert_eq!(register(&registry, "new", "New").await, Ok(6));
}
