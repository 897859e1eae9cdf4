//! `/contracts`, and `/apply`, which puts schemas, contracts and connectors together.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use lockgate_schemas::avro::AvroSchema;
use lockgate_transforms::Contract;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::access::{ProposalBody, Role};
use super::connectors::proposed_connector;
use super::forms;
use super::reply::{Body, Reply};
use super::{Api, Routes};
use crate::task::{StoredOffset, VersionState, offset_key};
use crate::worker::finding::Finding;
use crate::worker::{Catalog, Effect, Outcome, Proposal, ProposedSchema, Refusal, suggestion};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list))
        .routes(routes!(show))
        .routes(routes!(definition, put_version))
        .routes(routes!(check_version))
        .routes(routes!(apply))
        .routes(routes!(check))
}

/// List the contracts
#[utoipa::path(get, path = "/contracts", responses((status = 200, body = [String])))]
async fn list(State(api): State<Api>) -> Json<Value> {
    Json(json!(api.worker.catalog().contract_names()))
}

/// Show a contract's versions and their readers
#[utoipa::path(get, path = "/contracts/{name}", responses((status = 200, body = forms::ContractStatus)))]
async fn show(State(api): State<Api>, Extension(role): Extension<Role>, Path(name): Path<String>) -> Reply {
    let catalog = api.worker.catalog();
    let mut versions = Vec::new();
    let contracts: Vec<&Contract> = catalog.versions_of(&name).map(|contract| &**contract).collect();
    let groups = api.worker.groups_reading(&contracts).await;
    for contract in contracts {
        let mut status = version_status(&api, &catalog, contract, role).await?;
        super::life::describe(&api, &catalog, contract, groups.as_deref().unwrap_or_default(), &mut status).await?;
        versions.push(status);
    }
    if versions.is_empty() {
        return Err(Refusal::NotFound(format!(
            "Contract {name} not found{}",
            suggestion(&name, catalog.contract_names())
        )));
    }
    let mut contract = json!({"name": name, "versions": versions});
    if let Err(cause) = groups {
        contract["warning"] = json!(format!("consumer groups are not listed: {cause}"));
    }
    Ok(Json(contract))
}

pub async fn version_status(api: &Api, catalog: &Catalog, contract: &Contract, role: Role) -> Reply<Value> {
    let mut status = json!({"version": contract.version(), "topic": contract.topic(), "state": "unpublished"});
    if !contract.materialize() {
        (status["topic"], status["reads"]) = (Value::Null, json!(contract.read_topic()));
    }
    // A layer is as far on as the version whose topic it reads.
    let Some(contract) = contract.stored() else {
        status["state"] = json!("active");
        return Ok(status);
    };
    let publisher = catalog.publisher_of(contract).and_then(|publisher| Some((&publisher.name, publisher.source()?)));
    let Some((name, job)) = publisher else { return Ok(status) };
    (status["publisher"], status["from"]) = (json!(name), json!(contract.from()));
    let stored = StoredOffset::load(&*api.worker.services.log, &offset_key(name, job)).await?;
    if let Some(backfill) = stored.backfill_of(contract)? {
        status["backfill"] = backfill;
    }
    let failure = api.worker.failure_of(name).await;
    if failure.as_ref().is_some_and(|cause| !crate::worker::blames(cause, &crate::task::version_id(contract))) {
        status["stalled"] = json!(true);
    }
    let state = match failure {
        // That role may not read a connector's status.
        Some(_) if role == Role::Ci => VersionState::Failed(format!("its publisher, {name}, has failed")),
        Some(cause) => VersionState::Failed(cause),
        None => stored.state_of(contract)?,
    };
    status["state"] = json!(match state {
        VersionState::Backfilling => "backfilling",
        VersionState::Active => "active",
        VersionState::Failed(cause) => {
            status["error"] = json!(cause);
            "failed"
        }
    });
    Ok(status)
}

/// Show a version's definition
#[utoipa::path(get, path = "/contracts/{name}/versions/{version}", responses((status = 200, body = forms::Contract)))]
async fn definition(State(api): State<Api>, Path((name, version)): Path<(String, String)>) -> Reply {
    let catalog = api.worker.catalog();
    let contract = catalog.versions_of(&name).find(|contract| contract.version().to_string() == version);
    let missing = || Refusal::NotFound(format!("Contract {name}@{version} not found"));
    contract.map(|contract| Json(contract.definition().clone())).ok_or_else(missing)
}

/// The body may leave out the name and version, but not contradict the path.
fn proposal_of(name: String, version: String, mut body: Value) -> Reply<Proposal> {
    let fields = body.as_object_mut().ok_or_else(|| Refusal::Invalid("A contract must be a JSON object".to_owned()))?;
    for (field, in_path) in [("name", name), ("version", version)] {
        let in_body = fields.entry(field).or_insert_with(|| json!(in_path));
        if in_body.as_str().map_or_else(|| in_body.to_string(), |text| text.trim().to_owned()) != in_path {
            return Err(Refusal::Invalid(format!("The path has the {field} {in_path}, but the body has {in_body}")));
        }
    }
    Ok(Proposal { contracts: vec![body], ..Proposal::default() })
}

/// Publish or revise a version
#[utoipa::path(
    put, path = "/contracts/{name}/versions/{version}", request_body = forms::Contract,
    responses((status = 200, body = Outcome), (status = 201, body = Outcome))
)]
async fn put_version(
    State(api): State<Api>,
    Path((name, version)): Path<(String, String)>,
    Body(body): Body,
) -> Reply<(StatusCode, Json<Value>)> {
    let outcomes = api.worker.apply(proposal_of(name, version, body)?).await?;
    let status = if outcomes[0].effect == Effect::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(json!(outcomes[0]))))
}

/// Answer as putting the version would, and change nothing
#[utoipa::path(
    post, path = "/contracts/{name}/versions/{version}/check", request_body = forms::Contract,
    responses((status = 200, body = Outcome))
)]
async fn check_version(
    State(api): State<Api>,
    Path((name, version)): Path<(String, String)>,
    Body(body): Body,
) -> Reply {
    let outcomes = api.worker.check(proposal_of(name, version, body)?).await?;
    Ok(Json(json!(outcomes[0])))
}

fn proposed_schema(body: &Value) -> Reply<ProposedSchema> {
    let (Some(subject), Some(text)) = (body["subject"].as_str(), body["schema"].as_str()) else {
        return Err(Refusal::Invalid("A schema is {\"subject\", \"schema\"}, with its JSON as a string".to_owned()));
    };
    let invalid = |error| Refusal::Invalid(format!("The schema for subject {subject} is invalid: {error}"));
    Ok(ProposedSchema { subject: subject.to_owned(), schema: AvroSchema::parse(text).map_err(invalid)? })
}

/// Put schemas, contracts and connectors, if all pass their checks
#[utoipa::path(post, path = "/apply", request_body = forms::Proposal, responses((status = 200, body = [Outcome])))]
async fn apply(State(api): State<Api>, ProposalBody(body): ProposalBody) -> Reply {
    Ok(Json(json!(api.worker.apply(whole_proposal(&body)?).await?)))
}

/// Give a verdict on each schema, contract and connector, and change nothing
#[utoipa::path(post, path = "/check", request_body = forms::Proposal, responses((status = 200, body = [Finding])))]
async fn check(State(api): State<Api>, ProposalBody(body): ProposalBody) -> Reply {
    Ok(Json(json!(api.worker.dry_run(whole_proposal(&body)?).await?)))
}

fn whole_proposal(body: &Value) -> Reply<Proposal> {
    const LISTS: [&str; 3] = ["schemas", "contracts", "connectors"];
    let is_list = |(name, list): (&String, &Value)| LISTS.contains(&name.as_str()) && list.is_array();
    if !body.as_object().is_some_and(|members| members.iter().all(is_list)) {
        return Err(Refusal::Invalid(format!("The body must be an object with any of the lists {}", LISTS.join(", "))));
    }
    let [schemas, contracts, connectors] = LISTS.map(|name| body[name].as_array().into_iter().flatten());
    Ok(Proposal {
        expects: None,
        schemas: schemas.map(proposed_schema).collect::<Reply<_>>()?,
        contracts: contracts.cloned().collect(),
        connectors: connectors.map(proposed_connector).collect::<Reply<_>>()?,
    })
}
