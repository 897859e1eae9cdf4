//! `/schemas`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use serde_json::json;

use super::exchange::{Answer, Params, reply, reply_text};
use super::{Api, describe, describe_schema};
use crate::built_in::{Code, Entry, Refusal, Version};

pub(super) fn routes() -> Router<Api> {
    Router::new()
        .route("/schemas", get(list))
        .route("/schemas/types", get(async || reply(&json!(["AVRO"]))))
        .route("/schemas/ids/{id}", get(by_id))
        .route("/schemas/ids/{id}/schema", get(bare))
        .route("/schemas/ids/{id}/subjects", get(subjects))
        .route("/schemas/ids/{id}/versions", get(versions))
        .route("/schemas/guids/{guid}", get(by_guid))
        .route("/schemas/guids/{guid}/ids", get(ids_of_guid))
}

impl Api {
    /// `id` is what the path's `name` was found to mean.
    fn entry(&self, name: &str, id: Option<u32>) -> Result<(u32, Arc<Entry>), Refusal> {
        let found = id.and_then(|id| Some((id, self.registry.catalog().entry(id)?)));
        found.ok_or_else(|| Code::SchemaNotFound.because(format!("schema {name} not found")))
    }

    fn by_id(&self, id: &str) -> Result<(u32, Arc<Entry>), Refusal> {
        self.entry(id, id.parse().ok())
    }

    fn by_guid(&self, guid: &str) -> Result<(u32, Arc<Entry>), Refusal> {
        self.entry(guid, guid.parse().ok().and_then(|guid| self.registry.catalog().id_of_guid(guid)))
    }
}

async fn list(State(api): State<Api>, params: Params) -> Answer {
    let (catalog, scope) = (api.registry.catalog(), params.wide_scope());
    let is_latest = |version: &Version| {
        catalog.versions(&version.subject, scope).next_back().is_some_and(|last| last.number == version.number)
    };
    let wanted = |version: &&Version| {
        version.subject.starts_with(params.subject_prefix()) && (!params.flag("latestOnly") || is_latest(version))
    };
    params.page(catalog.all_versions(scope).filter(wanted).map(describe))
}

async fn by_id(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, entry) = api.by_id(&id)?;
    let mut body = describe_schema(id, &entry);
    if params.flag("fetchMaxId") {
        body["maxId"] = api.registry.catalog().highest_id().into();
    }
    Ok(reply(&body))
}

async fn bare(State(api): State<Api>, Path(id): Path<String>) -> Answer {
    Ok(reply_text(api.by_id(&id)?.1.source.schema.clone()))
}

async fn subjects(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.by_id(&id)?;
    let catalog = api.registry.catalog();
    let mut subjects: Vec<_> = catalog.uses(id, params.wide_scope()).map(|version| &*version.subject).collect();
    subjects.dedup();
    params.page(subjects.into_iter())
}

async fn versions(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.by_id(&id)?;
    let place = |version: &Version| json!({"subject": version.subject, "version": version.number});
    params.page(api.registry.catalog().uses(id, params.wide_scope()).map(place))
}

async fn by_guid(State(api): State<Api>, Path(guid): Path<String>) -> Answer {
    api.by_guid(&guid).map(|(id, entry)| reply(&describe_schema(id, &entry)))
}

async fn ids_of_guid(State(api): State<Api>, Path(guid): Path<String>) -> Answer {
    api.by_guid(&guid).map(|(id, _)| reply(&json!([{"context": ".", "id": id}])))
}
