//! The built-in registry's REST API.

mod exchange;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::Method;
use axum::routing::{get, post};
use lockgate_schemas::avro::{AvroSchema, Compatibility};
use serde_json::json;

use self::exchange::{Answer, MAX_BODY_BYTES, Members, Params, Submitted, reply, version_number};
use crate::built_in::{self, BuiltIn, Code, Identity, Refusal, Version};

#[derive(Clone)]
struct Api {
    registry: Arc<BuiltIn>,
    /// The outside registry that the worker uses in this one's place.
    replaced_by: Option<Arc<str>>,
}

pub(crate) fn router(registry: Arc<BuiltIn>, replaced_by: Option<&str>) -> Router {
    let config = get(get_level).put(put_level).delete(delete_level);
    Router::new()
        .route("/subjects", get(subjects))
        .route("/subjects/{subject}", post(look_up))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .route("/subjects/{subject}/versions/{version}/schema", get(bare_version))
        .route("/schemas/types", get(async || reply(&json!(["AVRO"]))))
        .route("/schemas/ids/{id}", get(schema))
        .route("/schemas/ids/{id}/schema", get(bare_schema))
        .route("/schemas/ids/{id}/subjects", get(subjects_of_schema))
        .route("/schemas/ids/{id}/versions", get(versions_of_schema))
        .route("/compatibility/subjects/{subject}/versions", post(check_against_subject))
        .route("/compatibility/subjects/{subject}/versions/{version}", post(check_against_version))
        .route("/config", config.clone())
        .route("/config/{subject}", config)
        .method_not_allowed_fallback(async |method: Method| {
            Code::MethodNotAllowed.because(format!("{method} is not supported on this route"))
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Api { registry, replaced_by: replaced_by.map(Arc::from) })
}

impl Api {
    /// For writes, and for checks, which would pass against a history that is no longer the real one.
    fn in_charge(&self) -> Result<&Arc<BuiltIn>, Refusal> {
        match &self.replaced_by {
            None => Ok(&self.registry),
            Some(url) => Err(Code::NotPermitted.because(format!(
                "this worker's schema.registry.url names the registry at {url}, so its own is read-only; send the \
                 request there, or remove that setting"
            ))),
        }
    }

    fn schema(&self, id: &str) -> Result<(u32, Arc<AvroSchema>), Refusal> {
        let found = id.parse().ok().and_then(|id| Some((id, self.registry.catalog().schema(id)?)));
        found.ok_or_else(|| Code::SchemaNotFound.because(format!("schema {id} not found")))
    }

    fn version(&self, subject: &str, version: &str) -> Result<Version, Refusal> {
        self.registry.catalog().version(subject, version_number(version)?)
    }

    async fn verdict(&self, subject: &str, new: Submitted, history: Vec<Arc<AvroSchema>>, params: Params) -> Answer {
        let level = self.in_charge()?.catalog().level(Some(subject));
        let reasons = built_in::check(level, new.schema, history).await?;
        let mut body = json!({"is_compatible": reasons.is_empty()});
        if params.flag("verbose") {
            body["messages"] = reasons.iter().map(ToString::to_string).collect();
        }
        Ok(reply(&body))
    }
}

fn describe(subject: &str, version: &Version) -> Answer {
    let schema = version.schema.json.to_string();
    Ok(reply(&json!({"subject": subject, "version": version.number, "id": version.id, "schema": schema})))
}

async fn subjects(State(api): State<Api>, params: Params) -> Answer {
    // Java's client asks for all subjects as those of every context.
    let prefix = params.text("subjectPrefix").trim_start_matches(":*:");
    params.page(api.registry.catalog().subjects().filter(|subject| subject.starts_with(prefix)))
}

async fn versions(State(api): State<Api>, Path(subject): Path<String>, params: Params) -> Answer {
    params.page(api.registry.catalog().versions(&subject)?.map(|version| version.number))
}

async fn version(State(api): State<Api>, Path((subject, version)): Path<(String, String)>) -> Answer {
    describe(&subject, &api.version(&subject, &version)?)
}

async fn bare_version(State(api): State<Api>, Path((subject, version)): Path<(String, String)>) -> Answer {
    Ok(reply(&api.version(&subject, &version)?.schema.json))
}

async fn look_up(State(api): State<Api>, Path(subject): Path<String>, submitted: Submitted) -> Answer {
    let identity = Identity::of(&submitted.schema);
    describe(&subject, &api.registry.catalog().look_up(&subject, &identity)?)
}

async fn register(State(api): State<Api>, Path(subject): Path<String>, submitted: Submitted) -> Answer {
    if submitted.is_import {
        return Err(Code::NotPermitted.because("the IMPORT mode is not supported; leave out id and version"));
    }
    let version = api.in_charge()?.register(&subject, submitted.schema).await?;
    Ok(reply(&json!({"id": version.id})))
}

async fn schema(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let mut body = json!({"schema": api.schema(&id)?.1.json.to_string()});
    if params.flag("fetchMaxId") {
        body["maxId"] = api.registry.catalog().highest_id().into();
    }
    Ok(reply(&body))
}

async fn bare_schema(State(api): State<Api>, Path(id): Path<String>) -> Answer {
    Ok(reply(&api.schema(&id)?.1.json))
}

async fn subjects_of_schema(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.schema(&id)?;
    params.page(api.registry.catalog().uses(id).map(|(subject, _)| subject))
}

async fn versions_of_schema(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Answer {
    let (id, _) = api.schema(&id)?;
    params.page(api.registry.catalog().uses(id).map(|(subject, number)| json!({"subject": subject, "version": number})))
}

async fn check_against_subject(
    State(api): State<Api>,
    Path(subject): Path<String>,
    params: Params,
    submitted: Submitted,
) -> Answer {
    let history = api.registry.catalog().history(&subject);
    api.verdict(&subject, submitted, history, params).await
}

async fn check_against_version(
    State(api): State<Api>,
    Path((subject, version)): Path<(String, String)>,
    params: Params,
    submitted: Submitted,
) -> Answer {
    let number = version_number(&version)?;
    let history = match (api.in_charge()?.catalog().version(&subject, number), number) {
        (Ok(version), _) => vec![version.schema],
        (Err(_), None) => Vec::new(),
        (Err(refusal), Some(_)) => return Err(Code::VersionNotFound.because(refusal.message)),
    };
    api.verdict(&subject, submitted, history, params).await
}

async fn get_level(State(api): State<Api>, subject: Option<Path<String>>, params: Params) -> Answer {
    let catalog = api.registry.catalog();
    let subject = subject.as_ref().map(|subject| subject.as_str());
    match subject {
        Some(name) if catalog.own_level(subject).is_none() && !params.flag("defaultToGlobal") => {
            Err(no_own_level(Code::NoSubjectLevel, name))
        }
        _ => describe_level(catalog.level(subject)),
    }
}

async fn put_level(State(api): State<Api>, subject: Option<Path<String>>, Members(members): Members) -> Answer {
    if let Some((name, _)) = members.iter().find(|(name, value)| *name != "compatibility" && **value != false) {
        return Err(Code::Unsupported.because(format!("{name} is not supported; only compatibility can be set")));
    }
    let level = members.get("compatibility").and_then(|level| level.as_str()).unwrap_or_default();
    let level: Compatibility = level.parse().map_err(|message: String| Code::InvalidLevel.because(message))?;
    api.in_charge()?.set_level(subject.map(|Path(subject)| subject), Some(level)).await?;
    Ok(reply(&json!({"compatibility": level})))
}

async fn delete_level(State(api): State<Api>, subject: Option<Path<String>>) -> Answer {
    let subject = subject.map(|Path(subject)| subject);
    match (api.in_charge()?.set_level(subject.clone(), None).await?, subject) {
        (Some(removed), _) => describe_level(removed),
        (None, Some(subject)) => Err(no_own_level(Code::SubjectNotFound, &subject)),
        (None, None) => describe_level(api.registry.catalog().level(None)),
    }
}

fn describe_level(level: Compatibility) -> Answer {
    Ok(reply(&json!({"compatibilityLevel": level})))
}

fn no_own_level(code: Code, subject: &str) -> Refusal {
    code.because(format!("subject {subject} has no compatibility level of its own"))
}
