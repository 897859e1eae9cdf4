//! The built-in registry's REST API.

mod exchange;
mod forms;
mod schemas;
mod settings;
mod subjects;
mod submission;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::Method;
use axum::routing::{delete, get, post};
use serde_json::{Value as Json, json};
use utoipa_axum::router::OpenApiRouter;

use self::exchange::{Answer, MAX_BODY_BYTES, Params, plain_subject, reply};
use crate::built_in::{BuiltIn, Code, Entry, Refusal, Version};

/// The Confluent Platform release whose API this is.
const API_VERSION: &str = "8.1.0";

/// Names the contract version that a subject belongs to, if any.
pub(crate) type Owners = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone)]
struct Api {
    registry: Arc<BuiltIn>,
    /// The outside registry that the worker uses in this one's place.
    replaced_by: Option<Arc<str>>,
    owners: Owners,
}

type Routes = OpenApiRouter<Api>;

pub(crate) fn router(registry: Arc<BuiltIn>, replaced_by: Option<&str>, owners: Owners) -> OpenApiRouter {
    let no_associations = async || -> Answer {
        Err(Code::Unsupported.because("associations are not supported; name subjects with a subject name strategy"))
    };
    let version = json!({"version": API_VERSION, "commitId": concat!("lockgate-", env!("CARGO_PKG_VERSION"))});
    let (router, description) =
        Routes::new().merge(subjects::routes()).merge(schemas::routes()).merge(settings::routes()).split_for_parts();
    // These only keep Confluent's clients content, and are not described.
    let router = router
        .route("/contexts", get(async |params: Params| params.page(["."].into_iter())))
        .route("/v1/metadata/id", get(cluster))
        .route("/v1/metadata/version", get(async move || reply(&version)))
        // Serializers ask this first, and on an empty list name the subject after the topic.
        .route("/associations/resources/{namespace}/{name}", get(async || reply(&json!([]))))
        .route("/associations/resources/{namespace}", delete(no_associations).get(async || reply(&json!([]))))
        .route("/associations", post(no_associations).put(no_associations))
        .method_not_allowed_fallback(async |method: Method| {
            Code::MethodNotAllowed.because(format!("{method} is not supported on this route"))
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Api { registry, replaced_by: replaced_by.map(Arc::from), owners });
    OpenApiRouter::with_openapi(description).merge(router.into())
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

    /// The subject that a name in a path stands for.
    fn subject(&self, name: &str) -> String {
        self.registry.catalog().resolve(plain_subject(name))
    }

    /// A contract's revisions are checked against its subject's history, which therefore has to stay.
    fn require_unowned(&self, subject: &str) -> Result<(), Refusal> {
        (self.owners)(subject).map_or(Ok(()), |owner| {
            Err(Code::StillInUse.because(format!(
                "subject {subject} belongs to contract {owner}, which needs all its versions; to break with them, \
                 publish the contract's next version"
            )))
        })
    }
}

fn describe_schema(id: u32, entry: &Entry) -> Json {
    let mut body = json!({"id": id, "guid": entry.guid.to_string(), "schemaType": "AVRO"});
    if !entry.source.references.is_empty() {
        body["references"] = json!(entry.source.references);
    }
    body["schema"] = entry.source.schema.as_str().into();
    body
}

fn describe(version: &Version) -> Json {
    let mut body = describe_schema(version.id, &version.entry);
    (body["subject"], body["version"]) = (json!(version.subject), json!(version.number));
    if version.deleted {
        body["deleted"] = true.into();
    }
    body
}

async fn cluster(State(api): State<Api>) -> Answer {
    let clusters = json!({"kafka-cluster": api.registry.log_id(), "schema-registry-cluster": "lockgate"});
    Ok(reply(&json!({"scope": {"path": [], "clusters": clusters}, "id": ""})))
}
