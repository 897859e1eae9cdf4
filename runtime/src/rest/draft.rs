//! `/connectors/{name}/draft`, which only reads.

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};

use super::Api;
use super::reply::{Body, Reply};
use crate::draft::{Draft, Note};
use crate::worker::Refusal;

pub fn routes() -> Router<Api> {
    Router::new().route("/connectors/{name}/draft", post(draft))
}

async fn draft(State(api): State<Api>, Path(name): Path<String>, Body(body): Body) -> Reply<Json<Draft>> {
    let malformed = |error| Refusal::Invalid(format!("The body must be like {{\"from\": \"customers\"}}: {error}"));
    let request = serde_json::from_value(body).map_err(malformed)?;
    let catalog = api.worker.catalog();
    let configured = catalog.connector(&name)?.configured.as_ref().map_err(|cause| Refusal::Invalid(cause.clone()))?;
    let source = configured.source().ok_or_else(|| Refusal::Invalid(format!("{name} is a sink; name a source")))?;
    let mut draft = crate::draft::draft(&*source.connector, &configured.contracts, &request).await?;
    if catalog.versions_of(&draft.name).any(|contract| contract.version() == draft.version) {
        let message = format!(
            "{}@{} exists, and applying this draft would revise it. For a new version, draft with another number",
            draft.name, draft.version
        );
        draft.notes.push(Note { message, fields: Vec::new() });
    }
    Ok(Json(draft))
}
