//! `lockgate contract diff`.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use lockgate_schemas::avro::{AvroSchema, NodeId, Shape};
use lockgate_transforms::{Contract, Verdict};
use serde::Serialize;
use serde_json::json;

use crate::cli::check::report::{details, one_line};
use crate::cli::client::Client;
use crate::cli::files::{Documents, Selection, label_of};
use crate::task::version_id;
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

/// A field that one version lacks, or has with another type or default.
#[derive(Serialize)]
struct FieldChange {
    path: String,
    old: Option<String>,
    new: Option<String>,
}

pub async fn run(Arguments { old, new, files, client }: Arguments) -> anyhow::Result<ExitCode> {
    let documents = (!files.is_empty()).then(|| Selection { paths: files, subject: None }.load()).transpose()?;
    let (old, new) = (find(&old, documents.as_ref(), &client).await?, find(&new, documents.as_ref(), &client).await?);
    let finding = Finding::of_verdict(version_id(&new), Verdict::between(&old, &new));
    let (from, to, fields) = (version_id(&old), version_id(&new), changes(old.value_schema(), new.value_schema()));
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
    for FieldChange { path, old, new } in fields {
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

/// What is inside a field that came or went is not listed.
fn changes(old: &AvroSchema, new: &AvroSchema) -> Vec<FieldChange> {
    let [old, new] = [old, new].map(|schema| {
        let mut fields = Vec::new();
        list_fields(schema, schema.root, "", &mut fields);
        fields
    });
    let [in_old, in_new] = [&old, &new].map(|fields| fields.iter().cloned().collect::<HashMap<_, _>>());
    let mut changes: Vec<FieldChange> = Vec::new();
    for (path, _) in old.iter().chain(new.iter().filter(|(path, _)| !in_old.contains_key(path))) {
        let (old, new) = (in_old.get(path).cloned(), in_new.get(path).cloned());
        let is_inside = |outer: &FieldChange| {
            (outer.old.is_none() || outer.new.is_none())
                && path
                    .strip_prefix(&outer.path)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '{']))
        };
        if old != new && !changes.last().is_some_and(is_inside) {
            changes.push(FieldChange { path: path.clone(), old, new });
        }
    }
    changes
}

/// Each path with its type and default. A contract's schema has no recursion.
fn list_fields(schema: &AvroSchema, node: NodeId, path: &str, found: &mut Vec<(String, String)>) {
    match &schema.node(node).shape {
        Shape::Array(items) => list_fields(schema, *items, &format!("{path}[]"), found),
        Shape::Map(values) => list_fields(schema, *values, &format!("{path}{{}}"), found),
        Shape::Union(branches) => branches.iter().for_each(|branch| list_fields(schema, *branch, path, found)),
        Shape::Record { fields, .. } => {
            for field in fields {
                let path = if path.is_empty() { field.name.clone() } else { format!("{path}.{}", field.name) };
                let default = field.default.as_ref().map(|default| format!(", default {default}")).unwrap_or_default();
                found.push((path.clone(), format!("{}{default}", type_of(schema, field.node))));
                list_fields(schema, field.node, &path, found);
            }
        }
        _ => {}
    }
}

fn type_of(schema: &AvroSchema, node: NodeId) -> String {
    let node = schema.node(node);
    match &node.shape {
        Shape::Array(inner) | Shape::Map(inner) => format!("{} of ({})", node.describe(), type_of(schema, *inner)),
        Shape::Union(branches) => {
            branches.iter().map(|branch| type_of(schema, *branch)).collect::<Vec<_>>().join(" or ")
        }
        Shape::Enum { symbols, .. } => format!("{} ({})", node.describe(), symbols.join(", ")),
        _ => node.describe(),
    }
}
