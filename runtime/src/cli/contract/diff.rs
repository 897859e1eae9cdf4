//! `lockgate contract diff`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use lockgate_transforms::Contract;
use serde_json::json;

use crate::cli::check::report::{details, one_line};
use crate::cli::client::Client;
use crate::cli::files::{Documents, Selection, label_of};
use crate::task::version_id;
use crate::worker::comparison::{Comparison, FieldPair};
use crate::worker::finding::{Finding, Grade};
use crate::worker::revision;

#[derive(clap::Args)]
pub struct Arguments {
    /// The version that readers have, such as customers@2
    old: String,
    /// The version to compare with it, such as customers@3
    new: String,
    /// Take both from these files or folders, with no worker
    #[arg(long, value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { old, new, files, client }: Arguments) -> anyhow::Result<ExitCode> {
    let documents = (!files.is_empty()).then(|| Selection { paths: files, subject: None }.load()).transpose()?;
    let (old, new) = (find(&old, documents.as_ref(), &client).await?, find(&new, documents.as_ref(), &client).await?);
    let Comparison { finding, mut fields } = Comparison::of(&old, &new);
    fields.retain(|field| field.old != field.new);
    let (from, to) = (version_id(&old), version_id(&new));
    let mut out = std::io::stdout().lock();
    if client.json {
        let Finding { verdict, reasons, .. } = finding;
        writeln!(out, "{}", json!({"old": from, "new": to, "verdict": verdict, "reasons": reasons, "fields": fields}))?;
        return Ok(ExitCode::SUCCESS);
    }
    let verdict = match finding.verdict {
        Grade::Breaking => "breaking",
        Grade::Compatible => "compatible; they could share a topic",
        _ => "unchanged",
    };
    writeln!(out, "{from} to {to}: {verdict}")?;
    details(&finding, &mut out)?;
    if !fields.is_empty() {
        writeln!(out, "Fields:")?;
    }
    for FieldPair { path, old, new } in fields {
        let line = match (old, new) {
            (Some(old), Some(new)) => format!("~ {path}: {old} -> {new}"),
            (Some(old), None) => format!("- {path}: {old}"),
            (None, new) => format!("+ {path}: {}", new.unwrap_or_default()),
        };
        writeln!(out, "  {}", one_line(&line))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn find(label: &str, documents: Option<&Documents>, client: &Client) -> anyhow::Result<Contract> {
    let parts = label.split_once('@').filter(|(name, version)| !name.is_empty() && version.parse::<u32>().is_ok());
    let (name, version) = parts.with_context(|| format!("`{label}` names no version; write it like customers@2"))?;
    let definition = match documents {
        None => client.get(&["contracts", name, "versions", version], &[]).await?.json().await?,
        Some(Documents { contracts, .. }) => {
            let known = || contracts.iter().map(label_of).collect::<Vec<_>>().join(", ");
            let found = contracts.iter().find(|definition| label_of(definition) == label).cloned();
            found.ok_or_else(|| anyhow!("the files have no {label}, only [{}]", known()))?
        }
    };
    Ok(revision::parse(definition)?)
}
