//! `lockgate check`: says what the files would change, and changes nothing.

mod against;
mod database;
mod git;
mod local;
pub mod report;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::builder::RangedU64ValueParser;
use lockgate_connector::AnyPlugin;
use lockgate_schemas::avro::Compatibility;
use reqwest::Method;

use self::against::Past;
use self::local::Local;
use super::apply::outside_registry;
use super::client::{Client, send};
use super::files::{Documents, Faults, Origin, Selection};
use super::lines;
use crate::config::{Plugins, scrub};
use crate::draft::DEFAULT_SAMPLE;
use crate::worker::finding::{Finding, Grade, Objection};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if all is well, 1 if something is breaking or refused, and 2 if it could not check."
)]
pub struct Arguments {
    #[command(flatten)]
    files: Selection,
    /// Compare with the files at this git branch, tag or commit, with no server
    #[arg(long, value_name = "GIT_REF", conflicts_with = "registry")]
    against: Option<String>,
    /// With --against, the level for schemas that no contract names [default: BACKWARD]
    #[arg(long, value_name = "LEVEL", requires = "against")]
    compatibility: Option<Compatibility>,
    /// Compare with this registry, with no worker; LOCKGATE_REGISTRY_USER_INFO holds user:password
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Try the chains on the database of the source in this file, with no worker; may be repeated
    #[arg(long, value_name = "FILE")]
    connector: Vec<PathBuf>,
    /// With --connector, how many rows or documents to try [default: 1000]
    #[arg(long, value_name = "N", requires = "connector", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    sample: Option<usize>,
    /// With --connector, try every row or document
    #[arg(long, requires = "connector", conflicts_with = "sample")]
    all: bool,
    /// Also print GitHub annotations [default: in GitHub Actions, unless --json]
    #[arg(long, conflicts_with = "json")]
    github: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(arguments: Arguments, plugins: Vec<AnyPlugin>) -> ExitCode {
    let findings = check(&arguments, &Plugins::new(plugins)).await.unwrap_or_else(unchecked);
    let outcome = match findings.iter().map(|finding| finding.verdict).max() {
        Some(Grade::Breaking | Grade::Refused) => report::Outcome::Failed,
        Some(Grade::Unchecked) => report::Outcome::Unchecked,
        _ => report::Outcome::Passed,
    };
    let annotate = arguments.github || std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true");
    // The exit code must tell the outcome even if nobody reads on.
    _ = match arguments.client.json {
        true => report::json(&findings, outcome),
        false => report::text(&findings, outcome, annotate),
    };
    ExitCode::from(outcome as u8)
}

async fn check(arguments: &Arguments, plugins: &Plugins) -> anyhow::Result<Vec<Finding>> {
    let Arguments { files, against, registry, connector, client, .. } = arguments;
    let past = against.as_deref().map(|name| Past::read(name, files)).transpose()?;
    let documents = if past.is_some() { files.load_existing()? } else { files.load()? };
    refuse_repeats(&documents)?;
    let sources = database::sources(connector, plugins)?;
    let mut findings = if past.is_none() && registry.is_none() && sources.is_empty() {
        on_worker(client, &documents).await?
    } else {
        let local = Local::new(&documents, past.as_ref())?;
        let mut findings = match (&past, registry) {
            (Some(past), _) => past.compare(&local, files, arguments.compatibility.unwrap_or(Compatibility::Backward)),
            (None, Some(url)) => local.compare_with(&outside_registry(url)?).await?,
            (None, None) => local.validate(),
        };
        if !sources.is_empty() {
            let limit = (!arguments.all).then(|| arguments.sample.unwrap_or(DEFAULT_SAMPLE));
            database::try_contracts(&sources, &local, limit, &mut findings).await;
        }
        findings
    };
    if findings.is_empty() {
        bail!("found no schema or contract to check; connectors are checked only against a worker");
    }
    lines::locate(&mut findings, &documents.origins);
    Ok(findings)
}

pub async fn on_worker(client: &Client, documents: &Documents) -> anyhow::Result<Vec<Finding>> {
    Ok(send(client.request(Method::POST, &["check"])?.json(&documents.to_json())).await?.json().await?)
}

fn refuse_repeats(documents: &Documents) -> Result<(), Faults> {
    let mut names = HashSet::new();
    let repeats = documents.origins.iter().filter(|origin| !names.insert((origin.kind, &origin.name)));
    let fault = |origin: &Origin| (origin.file.clone(), format!("{} is given twice; keep one", origin.name));
    Some(Faults(repeats.map(fault).collect())).filter(|faults| !faults.0.is_empty()).map_or(Ok(()), Err)
}

fn unchecked(error: anyhow::Error) -> Vec<Finding> {
    let of_file = |(file, cause): (PathBuf, String)| {
        let objection = Objection {
            line: lines::of_fault(&file, &cause),
            file: Some(file.clone()),
            ..Objection::new(scrub(&cause))
        };
        Finding { file: Some(file), ..Finding::error(Grade::Unchecked, objection) }
    };
    match error.downcast::<Faults>() {
        Ok(faults) => faults.0.into_iter().map(of_file).collect(),
        Err(error) => {
            vec![Finding::error(Grade::Unchecked, Objection::new(scrub(&format!("{error:#}"))))]
        }
    }
}
