use std::io::Write;
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use lockgate_connector::Config;
use lockgate_registry::Subjects;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, items, send, text};
use super::connector_files::{DECLARED_STATE, verb_for};
use super::files::{Documents, Selection};
use crate::worker::ApprovedSchemas;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Selection,
    /// Register schemas in this registry, with no worker; LOCKGATE_REGISTRY_USER_INFO holds user:password
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { files, registry, client }: Arguments) -> anyhow::Result<ExitCode> {
    let documents = files.load().map_err(|faults| anyhow!("nothing was applied\n{faults:#}"))?;
    let outcomes: Value = match registry {
        Some(url) => register_in(url, documents).await?,
        None => apply_on(&client, &documents).await?,
    };
    let mut out = std::io::stdout().lock();
    if client.json {
        writeln!(out, "{outcomes}")?;
        return Ok(ExitCode::SUCCESS);
    }
    for outcome in items(&outcomes) {
        writeln!(out, "{} {} {}", text(&outcome["kind"]), text(&outcome["name"]), text(&outcome["effect"]))?;
        for note in items(&outcome["notes"]) {
            writeln!(out, "  {}", text(note))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn apply_on(client: &Client, documents: &Documents) -> anyhow::Result<Value> {
    let outcomes = send(client.request(Method::POST, &["apply"])?.json(&documents.to_json())).await?.json().await?;
    for connector in &documents.connectors {
        if let Some(state) = connector[DECLARED_STATE].as_str() {
            send(client.request(Method::PUT, &["connectors", text(&connector["name"]), verb_for(state)])?).await?;
        }
    }
    Ok(outcomes)
}

async fn register_in(url: String, documents: Documents) -> anyhow::Result<Value> {
    if !documents.contracts.is_empty() || !documents.connectors.is_empty() {
        bail!("--registry takes only .avsc files; contracts and connectors go to a worker, with --url");
    }
    let registry = outside_registry(&url)?;
    let (approved, outcomes) = ApprovedSchemas::review(&registry, documents.schemas).await?;
    approved.register(&registry).await?;
    Ok(json!(outcomes))
}

pub fn outside_registry(url: &str) -> anyhow::Result<Subjects> {
    let mut config = Config::from([("schema.registry.url".to_owned(), url.to_owned())]);
    config.extend(std::env::var("LOCKGATE_REGISTRY_USER_INFO").map(|login| ("basic.auth.user.info".to_owned(), login)));
    Ok(Subjects::outside(&config)?)
}
