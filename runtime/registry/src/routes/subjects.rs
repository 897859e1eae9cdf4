//! `/subjects` and `/compatibility`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use lockgate_schemas::avro::AvroSchema;
use serde_json::json;

use super::exchange::{Answer, Members, Params, reply, reply_text, version_number};
use super::{Api, describe};
use crate::built_in::{self, Code, Deletion, Refusal, Registration, Scope, Version};

type VersionPath = Path<(String, String)>;

pub(super) fn routes() -> Router<Api> {
    Router::new()
        .route("/subjects", get(subjects))
        .route("/subjects/{subject}", post(look_up).delete(delete_subject))
        .route("/subjects/{subject}/metadata", get(with_metadata))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version).delete(delete_version))
        .route("/subjects/{subject}/versions/{version}/schema", get(bare_version))
        .route("/subjects/{subject}/versions/{version}/referencedby", get(referenced_by))
        .route("/compatibility/subjects/{subject}/versions", post(check_against_subject))
        .route("/compatibility/subjects/{subject}/versions/{version}", post(check_against_version))
}

impl Api {
    fn version(&self, Path((subject, version)): VersionPath, scope: Scope) -> Result<Version, Refusal> {
        let subject = self.subject(&subject);
        self.registry.catalog().version(&subject, version_number(&version)?, scope)
    }

    async fn delete(&self, subject: &str, version: Option<Option<u32>>, params: &Params) -> Result<Vec<u32>, Refusal> {
        let subject = self.subject(subject);
        let names = self.registry.catalog().names_of(&subject);
        names.iter().try_for_each(|name| self.require_unowned(name))?;
        let (permanent, force) = (params.flag("permanent"), params.flag("force"));
        self.in_charge()?.delete(Deletion { subject, version, permanent, force }).await
    }

    async fn verdict(&self, new: Registration, history: Vec<Arc<AvroSchema>>, params: Params) -> Answer {
        let level = self.in_charge()?.catalog().level(&new.subject);
        let reasons = built_in::check(level, new.entry.schema.clone(), history).await?;
        let mut body = json!({"is_compatible": reasons.is_empty()});
        if params.flag("verbose") {
            body["messages"] = reasons.iter().map(ToString::to_string).collect();
        }
        Ok(reply(&body))
    }
}

async fn subjects(State(api): State<Api>, params: Params) -> Answer {
    let catalog = api.registry.catalog();
    params.page(catalog.subjects(params.scope()).filter(|subject| subject.starts_with(params.subject_prefix())))
}

async fn versions(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    let (subject, scope) = (api.subject(&subject), params.scope());
    let catalog = api.registry.catalog();
    catalog.require(&subject, if scope == Scope::Live { scope } else { Scope::All })?;
    params.page(catalog.versions(&subject, scope).map(|version| version.number))
}

async fn version(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    Ok(reply(&describe(&api.version(path, params.wide_scope())?)))
}

async fn bare_version(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    Ok(reply_text(api.version(path, params.wide_scope())?.entry.source.schema.clone()))
}

async fn referenced_by(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    let target = api.version(path, Scope::Live)?;
    let ids: BTreeSet<_> = api.registry.catalog().referrers(&target, Scope::Live).map(|version| version.id).collect();
    params.page(ids.into_iter())
}

async fn with_metadata(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    let subject = api.subject(&subject);
    api.registry.catalog().require(&subject, params.wide_scope())?;
    Err(Code::SchemaNotFound.because("no schema has such metadata, since this registry keeps none"))
}

async fn look_up(State(api): State<Api>, Path(subject): Path<String>, params: Params, body: Members) -> Answer {
    let Registration { subject, entry, .. } = api.submission(&subject, &params, body).await?;
    Ok(reply(&describe(&api.registry.catalog().look_up(&subject, &entry, params.wide_scope())?)))
}

async fn register(State(api): State<Api>, Path(subject): Path<String>, params: Params, body: Members) -> Answer {
    let registry = api.in_charge()?;
    Ok(reply(&describe(&registry.register(api.submission(&subject, &params, body).await?).await?)))
}

async fn delete_subject(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    Ok(reply(&json!(api.delete(&subject, None, &params).await?)))
}

async fn delete_version(State(api): State<Api>, Path((subject, version)): VersionPath, params: Params) -> Answer {
    Ok(reply(&json!(api.delete(&subject, Some(version_number(&version)?), &params).await?[0])))
}

async fn check_against_subject(
    State(api): State<Api>,
    Path(subject): Path<String>,
    params: Params,
    body: Members,
) -> Answer {
    let new = api.submission(&subject, &params, body).await?;
    let history = api.registry.catalog().history(&new.subject);
    api.verdict(new, history, params).await
}

async fn check_against_version(
    State(api): State<Api>,
    Path((subject, version)): VersionPath,
    params: Params,
    body: Members,
) -> Answer {
    let (number, new) = (version_number(&version)?, api.submission(&subject, &params, body).await?);
    let history = match (api.in_charge()?.catalog().version(&new.subject, number, Scope::Live), number) {
        (Ok(version), _) => vec![version.entry.schema.clone()],
        (Err(_), None) => Vec::new(),
        (Err(refusal), Some(_)) => return Err(Code::VersionNotFound.because(refusal.message)),
    };
    api.verdict(new, history, params).await
}
