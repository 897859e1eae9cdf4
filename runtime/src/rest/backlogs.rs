//! What waits for a connector, and how large its tables are.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::json;
use utoipa_axum::routes;

use super::reply::Reply;
use super::{Api, Routes};
use crate::config::{Configured, scrub};
use crate::task::needs_of;
use crate::worker::{Backlog, Catalog, Refusal};

const AGE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(backlog)).routes(routes!(estimates))
}

fn configured<'a>(catalog: &'a Catalog, name: &str) -> Reply<&'a Arc<Configured>> {
    let invalid = |cause| Refusal::Conflict(format!("The config of connector {name} is not valid: {cause}"));
    catalog.connector(name)?.configured.as_ref().map_err(invalid)
}

/// Show what waits for a connector
#[utoipa::path(get, path = "/connectors/{name}/backlog", responses((status = 200, body = Backlog)))]
async fn backlog(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    let catalog = api.worker.catalog();
    Ok(Json(json!(api.worker.backlog_of(configured(&catalog, &name)?, AGE, PATIENCE).await)))
}

/// Estimate the rows of each of a source's tables
#[utoipa::path(get, path = "/connectors/{name}/estimates", responses((status = 200, body = BTreeMap<String, u64>)))]
async fn estimates(State(api): State<Api>, Path(name): Path<String>) -> Reply {
    let catalog = api.worker.catalog();
    let connector = configured(&catalog, &name)?;
    let job = connector.source().ok_or_else(|| Refusal::Invalid(format!("Connector {name} is not a source")))?;
    let needs = needs_of(job, &catalog.contracts_of(connector));
    match tokio::time::timeout(PATIENCE, job.connector.estimated_rows(&needs)).await {
        Ok(Ok(rows)) => Ok(Json(json!(rows))),
        Ok(Err(error)) => Err(Refusal::Unavailable(scrub(&error.to_string()))),
        Err(_) => Err(Refusal::Unavailable(format!("The database of connector {name} is slow to answer; try again"))),
    }
}
