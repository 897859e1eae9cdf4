//! `/subjects` and `/compatibility`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, State};
use serde_json::json;
use utoipa_axum::routes;

use super::exchange::{Answer, Members, Params, reply, reply_text, version_number};
use super::forms;
use super::{Api, Routes, describe};
use crate::built_in::{self, Code, Deletion, Refusal, Registration, Scope, Version};

type VersionPath = Path<(String, String)>;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(subjects))
        .routes(routes!(look_up, delete_subject))
        .routes(routes!(with_metadata))
        .routes(routes!(versions, register))
        .routes(routes!(version, delete_version))
        .routes(routes!(bare_version))
        .routes(routes!(referenced_by))
        .routes(routes!(check_against_subject))
        .routes(routes!(check_against_version))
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

    async fn verdict(&self, new: Registration, history: Vec<Arc<built_in::Entry>>, params: Params) -> Answer {
        let level = self.in_charge()?.catalog().level(&new.subject);
        let reasons = built_in::check(level, new.entry, history, |entry| entry.schema()).await?;
        let mut body = json!({"is_compatible": reasons.is_empty()});
        if params.flag("verbose") {
            body["messages"] = reasons.iter().map(ToString::to_string).collect();
        }
        Ok(reply(&body))
    }
}

/// List the subjects
#[utoipa::path(
    get, path = "/subjects", params(("subjectPrefix" = Option<String>, Query), ("deletedOnly" = Option<bool>, Query),
    ("deleted" = Option<bool>, Query), ("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)),
    responses((status = 200, body = [String]))
)]
async fn subjects(State(api): State<Api>, params: Params) -> Answer {
    let catalog = api.registry.catalog();
    params.page(catalog.subjects(params.scope()).filter(|subject| subject.starts_with(params.subject_prefix())))
}

/// List a subject's versions
#[utoipa::path(
    get, path = "/subjects/{subject}/versions", params(("deletedOnly" = Option<bool>, Query),
    ("deleted" = Option<bool>, Query), ("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)),
    responses((status = 200, body = [u32]))
)]
async fn versions(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    let (subject, scope) = (api.subject(&subject), params.scope());
    let catalog = api.registry.catalog();
    catalog.require(&subject, if scope == Scope::Live { scope } else { Scope::All })?;
    params.page(catalog.versions(&subject, scope).map(|version| version.number))
}

/// Show a version, by its number or as `latest`
#[utoipa::path(
    get, path = "/subjects/{subject}/versions/{version}", params(("deleted" = Option<bool>, Query)),
    responses((status = 200, body = forms::Version))
)]
async fn version(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    Ok(reply(&describe(&api.version(path, params.wide_scope())?)))
}

/// Show a version's schema alone
#[utoipa::path(
    get, path = "/subjects/{subject}/versions/{version}/schema", params(("deleted" = Option<bool>, Query)),
    responses((status = 200, body = Value))
)]
async fn bare_version(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    Ok(reply_text(api.version(path, params.wide_scope())?.entry.source.schema.clone()))
}

/// List the ids of the schemas that refer to a version
#[utoipa::path(
    get, path = "/subjects/{subject}/versions/{version}/referencedby",
    params(("offset" = Option<u32>, Query), ("limit" = Option<i32>, Query)), responses((status = 200, body = [u32]))
)]
async fn referenced_by(State(api): State<Api>, path: VersionPath, params: Params) -> Answer {
    let target = api.version(path, Scope::Live)?;
    let ids: BTreeSet<_> = api.registry.catalog().referrers(&target, Scope::Live).map(|version| version.id).collect();
    params.page(ids.into_iter())
}

/// Find a version by its metadata, which none has here
#[utoipa::path(get, path = "/subjects/{subject}/metadata", responses((status = 404, body = forms::Refusal)))]
async fn with_metadata(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    let subject = api.subject(&subject);
    api.registry.catalog().require(&subject, params.wide_scope())?;
    Err(Code::SchemaNotFound.because("no schema has such metadata, since this registry keeps none"))
}

/// Find the version that has a schema
#[utoipa::path(
    post, path = "/subjects/{subject}", params(("normalize" = Option<bool>, Query), ("deleted" = Option<bool>, Query)),
    request_body = forms::Submission, responses((status = 200, body = forms::Version))
)]
async fn look_up(State(api): State<Api>, Path(subject): Path<String>, params: Params, body: Members) -> Answer {
    let Registration { subject, entry, .. } = api.submission(&subject, &params, body).await?;
    Ok(reply(&describe(&api.registry.catalog().look_up(&subject, &entry, params.wide_scope())?)))
}

/// Register a schema
#[utoipa::path(
    post, path = "/subjects/{subject}/versions", params(("normalize" = Option<bool>, Query)),
    request_body = forms::Submission, responses((status = 200, body = forms::Version))
)]
async fn register(State(api): State<Api>, Path(subject): Path<String>, params: Params, body: Members) -> Answer {
    let registry = api.in_charge()?;
    Ok(reply(&describe(&registry.register(api.submission(&subject, &params, body).await?).await?)))
}

/// Delete a subject
#[utoipa::path(
    delete, path = "/subjects/{subject}", params(("permanent" = Option<bool>, Query), ("force" = Option<bool>, Query)),
    responses((status = 200, body = [u32]))
)]
async fn delete_subject(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    Ok(reply(&json!(api.delete(&subject, None, &params).await?)))
}

/// Delete a version
#[utoipa::path(
    delete, path = "/subjects/{subject}/versions/{version}",
    params(("permanent" = Option<bool>, Query), ("force" = Option<bool>, Query)), responses((status = 200, body = u32))
)]
async fn delete_version(State(api): State<Api>, Path((subject, version)): VersionPath, params: Params) -> Answer {
    Ok(reply(&json!(api.delete(&subject, Some(version_number(&version)?), &params).await?[0])))
}

/// Check a schema as registering would
#[utoipa::path(
    post, path = "/compatibility/subjects/{subject}/versions", params(("verbose" = Option<bool>, Query)),
    request_body = forms::Submission, responses((status = 200, body = forms::Verdict))
)]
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

/// Check a schema against one version
#[utoipa::path(
    post, path = "/compatibility/subjects/{subject}/versions/{version}", params(("verbose" = Option<bool>, Query)),
    request_body = forms::Submission, responses((status = 200, body = forms::Verdict))
)]
async fn check_against_version(
    State(api): State<Api>,
    Path((subject, version)): VersionPath,
    params: Params,
    body: Members,
) -> Answer {
    let (number, new) = (version_number(&version)?, api.submission(&subject, &params, body).await?);
    let history = match (api.in_charge()?.catalog().version(&new.subject, number, Scope::Live), number) {
        (Ok(version), _) => vec![version.entry],
        (Err(_), None) => Vec::new(),
        (Err(refusal), Some(_)) => return Err(Code::VersionNotFound.because(refusal.message)),
    };
    api.verdict(new, history, params).await
}
