//! `lockgate contract backfill`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::{Value, json};

use crate::cli::client::{Client, text};
use crate::cli::progress::{Read, version_status};
use crate::cli::reread::{Steering, progress};

#[derive(clap::Args)]
pub struct Arguments {
    /// The version, as in customers@2
    #[arg(value_name = "NAME@N")]
    version: String,
    #[command(flatten)]
    steering: Steering,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { version: id, steering, client }: Arguments) -> anyhow::Result<ExitCode> {
    let (name, version) = id.rsplit_once('@').with_context(|| format!("name a version, as in {id}@1"))?;
    let path = ["contracts", name, "versions", version, "backfill"];
    let order = steering.action().map(|action| json!({"action": action, "rate": steering.rate}));
    let published = version_status(&client, &id).await?;
    let running = |status: &Value| (status["state"] == "running").then(|| Read::of_version(&id, &published, status));
    let status = steering.send(&client, &path, order, text(&published["publisher"]), running).await?;
    let mut out = std::io::stdout();
    if client.json {
        writeln!(out, "{status}")?;
    } else {
        writeln!(out, "{id}: {}", progress(&status))?;
        let remarks = ["error", "standstill", "gap"].map(|field| text(&status[field]));
        remarks.iter().filter(|remark| !remark.is_empty()).try_for_each(|remark| writeln!(out, "{remark}"))?;
    }
    Ok(steering.exit_code([&status]))
}
