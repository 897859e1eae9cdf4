//! `lockgate outbox`.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, items, send, text};

/// The most that the worker lists, or takes, at once.
const PAGE: usize = 1000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the FAILED events, each with its latest reason
    Failed(Arguments),
    /// Send FAILED events again, to the destinations that lack them
    Resend(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The outbox's connector
    connector: String,
    /// Only these events; without any, all that are FAILED
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Failed(arguments) => list(arguments).await?,
        Command::Resend(arguments) => resend(arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// An application wrote these texts, so none may steer the terminal.
fn line_of(event: &Value) -> String {
    let reason = items(&event["failedReasons"]).last().map(text).unwrap_or_default();
    [text(&event["id"]), text(&event["topic"]), reason].map(|part| part.replace(char::is_control, " ")).join("\t")
}

async fn list(Arguments { connector, ids, client }: Arguments) -> anyhow::Result<()> {
    let (limit, mut after, mut is_empty) = (PAGE.to_string(), None::<String>, true);
    loop {
        let query: Vec<_> = [("limit", &*limit)].into_iter().chain(after.as_deref().map(|id| ("after", id))).collect();
        let page: Value = client.get(&["connectors", &connector, "outbox", "failed"], &query).await?.json().await?;
        let is_meant = |event: &&Value| ids.is_empty() || ids.iter().any(|id| event["id"] == *id);
        for event in items(&page["events"]).iter().filter(is_meant) {
            writeln!(std::io::stdout(), "{}", if client.json { event.to_string() } else { line_of(event) })?;
            is_empty = false;
        }
        match page["next"].as_str() {
            Some(next) if after.as_deref() != Some(next) => after = Some(next.to_owned()),
            _ => break,
        }
    }
    if is_empty {
        eprintln!("No FAILED events.");
    }
    Ok(())
}

async fn resend(Arguments { connector, ids, client }: Arguments) -> anyhow::Result<()> {
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let orders = ids.chunks(PAGE).map(|ids| json!({"ids": ids})).chain(ids.is_empty().then(|| json!({"all": true})));
    let mut resent = 0;
    for order in orders {
        let request = client.request(Method::POST, &["connectors", &connector, "outbox", "resend"])?;
        resent += send(request.json(&order)).await?.json::<Value>().await?["resent"].as_u64().unwrap_or_default();
    }
    let line = if client.json { json!({"resent": resent}).to_string() } else { format!("{resent} made PENDING.") };
    writeln!(std::io::stdout(), "{line}")?;
    let missed = ids.len().saturating_sub(resent as usize);
    ensure!(missed == 0, "{missed} of the ids named no FAILED event; `lockgate outbox failed {connector}` lists them");
    Ok(())
}
