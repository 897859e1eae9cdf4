//! `lockgate pause`, `resume`, `stop`, `restart` and `delete`.

use std::io::Write;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, send};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Pause connectors; a source's database keeps their changes meanwhile
    Pause(Connectors),
    /// Let paused or stopped connectors go on
    Resume(Connectors),
    /// Stop connectors, so that their offsets can be changed
    Stop(Connectors),
    /// Start connectors' tasks again from their offsets
    Restart(Connectors),
    /// Delete connectors; their topics and offsets stay
    Delete(Connectors),
}

#[derive(clap::Args)]
pub struct Connectors {
    #[arg(required = true, value_name = "CONNECTOR")]
    names: Vec<String>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let (Connectors { names, client }, method, verb, effect) = match command {
        Command::Pause(it) => (it, Method::PUT, Some("pause"), "paused"),
        Command::Resume(it) => (it, Method::PUT, Some("resume"), "resumed"),
        Command::Stop(it) => (it, Method::PUT, Some("stop"), "stopped"),
        Command::Restart(it) => (it, Method::POST, Some("restart"), "restarted"),
        Command::Delete(it) => (it, Method::DELETE, None, "deleted"),
    };
    // A mistyped name changes nothing.
    for name in &names {
        client.get(&["connectors", name], &[]).await?;
    }
    for name in &names {
        let note = if verb.is_none() { what_stays(&client, name).await } else { None };
        let path: Vec<&str> = ["connectors", name].into_iter().chain(verb).collect();
        send(client.request(method.clone(), &path)?).await?;
        let line = match client.json {
            true => json!({"name": name, "effect": effect, "note": note}).to_string(),
            false => format!("connector {name} {effect}{}", note.map(|note| format!("\n  {note}")).unwrap_or_default()),
        };
        writeln!(std::io::stdout(), "{line}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A slot that nobody reads fills its database's disk.
async fn what_stays(client: &Client, name: &str) -> Option<String> {
    let backlog: Value = client.get(&["connectors", name, "backlog"], &[]).await.ok()?.json().await.ok()?;
    let note = backlog["note"].as_str().filter(|_| backlog["bytes"].is_u64())?;
    Some(format!("{note}, and more with every write: drop it with pg_drop_replication_slot, unless {name} comes back"))
}
