use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{anyhow, bail};
use lockgate_connector::Config;
use lockgate_registry::Subjects;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, items, send, text};
use super::connector_files::{DECLARED_STATE, verb_for};
use super::files::{Documents, Selection};
use super::progress::wait_until_filled;
use super::{check, lines};
use crate::worker::ApprovedSchemas;
use crate::worker::finding::Grade;

const LOCATING_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Selection,
    /// Register schemas in this registry, with no worker; LOCKGATE_REGISTRY_USER_INFO holds user:password
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Show the progress until the files' contracts are filled; exits with 1 if one fails
    #[arg(long, conflicts_with = "registry")]
    wait: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { files, registry, wait, client }: Arguments) -> anyhow::Result<ExitCode> {
    let documents = files.load().map_err(|faults| anyhow!("nothing was applied\n{faults:#}"))?;
    let outcomes: Value = match registry {
        Some(url) => register_in(url, documents).await?,
        None => apply_on(&client, &documents).await?,
    };
    print(&outcomes, client.json)?;
    if wait {
        let contracts = items(&outcomes).iter().filter(|outcome| outcome["kind"] == "contract");
        let versions: Vec<&str> = contracts.map(|outcome| text(&outcome["name"])).collect();
        wait_until_filled(&client, versions.clone()).await?;
        if !versions.is_empty() && !client.json {
            writeln!(std::io::stdout(), "Nothing is left to fill. `lockgate status` shows how it goes on.")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(outcomes: &Value, as_json: bool) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    if as_json {
        return writeln!(out, "{outcomes}");
    }
    for outcome in items(outcomes) {
        writeln!(out, "{} {} {}", text(&outcome["kind"]), text(&outcome["name"]), text(&outcome["effect"]))?;
        for note in items(&outcome["notes"]) {
            writeln!(out, "  {}", text(note))?;
        }
    }
    Ok(())
}

async fn apply_on(client: &Client, documents: &Documents) -> anyhow::Result<Value> {
    let outcomes = match send(client.request(Method::POST, &["apply"])?.json(&documents.to_json())).await {
        Ok(reply) => reply.json().await?,
        Err(refusal) => bail!("{refusal}{}", places_at_fault(client, documents).await),
    };
    for connector in &documents.connectors {
        if let Some(state) = connector[DECLARED_STATE].as_str() {
            send(client.request(Method::PUT, &["connectors", text(&connector["name"]), verb_for(state)])?).await?;
        }
    }
    Ok(outcomes)
}

/// A refusal is only words. A check of the same files tells what they are about.
async fn places_at_fault(client: &Client, documents: &Documents) -> String {
    let asked = tokio::time::timeout(LOCATING_TIME, check::on_worker(client, documents)).await;
    let mut findings = asked.ok().and_then(Result::ok).unwrap_or_default();
    findings.retain(|finding| finding.verdict >= Grade::Refused);
    lines::locate(&mut findings, &documents.origins);
    let places: BTreeSet<_> = findings.iter().flat_map(|it| &it.reasons).filter_map(check::report::place).collect();
    places.iter().map(|place| format!("\n  at {place}")).collect()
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
