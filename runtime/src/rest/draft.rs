//! `/connectors/{name}/draft`, which only reads.

use axum::Json;
use axum::extract::{Path, State};
use utoipa_axum::routes;

use super::reply::{Body, Reply};
use super::{Api, Routes};
use crate::draft::{Draft, Note, Request};
use crate::worker::Refusal;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(draft))
}

/// Draft a contract from one of a source's tables, and change nothing
#[utoipa::path(
    post, path = "/connectors/{name}/draft", request_body = Request, responses((status = 200, body = Draft))
)]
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
