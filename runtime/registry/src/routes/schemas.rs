//! `/schemas`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use serde_json::json;
use utoipa_axum::routes;

use super::exchange::{Answer, Params, reply, reply_text};
use super::forms;
use super::{Api, Routes, describe, describe_schema};
use crate::built_in::{Code, Entry, Refusal, Version};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list))
        .routes(routes!(types))
        .routes(routes!(by_id))
        .routes(routes!(bare))
        .routes(routes!(subjects))
        .routes(routes!(versions))
        .routes(routes!(by_guid))
        .routes(routes!(ids_of_guid))
}

/// List the schema types
#[utoipa::path(get, path = "/schemas/types", responses((status = 200, body = [String])))]
async fn types() -> Response {
    reply(&json!(["AVRO"]))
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

/// List the versions of all subjects
#[utoipa::path(
    get, path = "/schemas", params(("subjectPrefix" = Option<String>, Query), ("latestOnly" = Option<bool>, Query),
    ("deleted" = Option<bool>, Query), ("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)),
    responses((status = 200, body = [forms::Version]))
)]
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

/// Show a schema
#[utoipa::path(
    get, path = "/schemas/ids/{id}", params(("fetchMaxId" = Option<bool>, Query)),
    responses((status = 200, body = forms::Schema))
)]
async fn by_id(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, entry) = api.by_id(&id)?;
    let mut body = describe_schema(id, &entry);
    if params.flag("fetchMaxId") {
        body["maxId"] = api.registry.catalog().highest_id().into();
    }
    Ok(reply(&body))
}

/// Show a schema alone
#[utoipa::path(get, path = "/schemas/ids/{id}/schema", responses((status = 200, body = Value)))]
async fn bare(State(api): State<Api>, Path(id): Path<String>) -> Answer {
    Ok(reply_text(api.by_id(&id)?.1.source.schema.clone()))
}

/// List the subjects that have a schema
#[utoipa::path(
    get, path = "/schemas/ids/{id}/subjects",
    params(("deleted" = Option<bool>, Query), ("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)),
    responses((status = 200, body = [String]))
)]
async fn subjects(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.by_id(&id)?;
    let catalog = api.registry.catalog();
    let mut subjects: Vec<_> = catalog.uses(id, params.wide_scope()).map(|version| &*version.subject).collect();
    subjects.dedup();
    params.page(subjects.into_iter())
}

/// List the versions that have a schema
#[utoipa::path(
    get, path = "/schemas/ids/{id}/versions",
    params(("deleted" = Option<bool>, Query), ("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)),
    responses((status = 200, body = [forms::Place]))
)]
async fn versions(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.by_id(&id)?;
    let place = |version: &Version| json!({"subject": version.subject, "version": version.number});
    params.page(api.registry.catalog().uses(id, params.wide_scope()).map(place))
}

/// Show a schema by its GUID
#[utoipa::path(get, path = "/schemas/guids/{guid}", responses((status = 200, body = forms::Schema)))]
async fn by_guid(State(api): State<Api>, Path(guid): Path<String>) -> Answer {
    api.by_guid(&guid).map(|(id, entry)| reply(&describe_schema(id, &entry)))
}

/// Give the id of a GUID
#[utoipa::path(get, path = "/schemas/guids/{guid}/ids", responses((status = 200, body = [forms::Id])))]
async fn ids_of_guid(State(api): State<Api>, Path(guid): Path<String>) -> Answer {
    api.by_guid(&guid).map(|(id, _)| reply(&json!([{"context": ".", "id": id}])))
}
